"""Certified bounds along a line through a network that is not piecewise linear."""
