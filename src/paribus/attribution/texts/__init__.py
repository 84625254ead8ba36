"""Attributions to the tokens or words of a text, for `audit`."""
