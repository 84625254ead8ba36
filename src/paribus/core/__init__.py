"""The terms that every other package shares: schema, tables, outputs, forests and networks."""
