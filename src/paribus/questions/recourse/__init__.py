"""`recourse`: the smallest change that gets what is wanted."""
