"""The exact engine for piecewise-linear networks."""
