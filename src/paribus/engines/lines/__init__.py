"""Engines that answer along one feature of each row."""
