"""Engines turn a model and neighbourhoods into curves. None knows a library by name."""
