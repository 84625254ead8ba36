"""Rows, schemas and the ways to move a row. Nothing here knows a model."""
