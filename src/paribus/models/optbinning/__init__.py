"""optbinning: scorecards, and the binned variables that they are made of."""
