"""Policies and segments: models that are made of other models, and of conditions on a row."""
