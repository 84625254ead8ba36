"""The exact engine for tree ensembles."""
