"""Noticing a line of totals among the rows."""

from paribus.core.rows import Rows


def suspected_totals(given: Rows) -> list[str]:
    """A note for rows that look like sums of the others."""
    return []
