"""What every verb does first: bind a model, rows, a schema and an output to an engine."""
