"""What every other package shares: errors, limits, the guarantee and array helpers."""
