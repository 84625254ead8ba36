"""Searching a small box about each of many rows."""
