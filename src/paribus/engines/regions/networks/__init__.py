"""The bounder for networks: linear bounds over boxes of real numbers (Zhang and others, 2018)."""
