"""The cheapest changes of several features that bring a row to a goal."""
