"""The questions that a model is asked directly: probe, recourse and check."""
