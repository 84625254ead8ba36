"""The sizes beyond which input is refused at once. docs/models.md lists them for users."""

from paribus.core.errors import InputError

CELLS = 200_000_000
LEVELS = 10_000
TREES = 200_000
TREE_DEPTH = 2_000
TREE_NODES = 50_000_000
QUERIES = 1_000_000
PIECES = 20_000
PIECES_TIMES_UNITS = 1_000_000_000
"""A line through a network with more pieces than either allows is asked by queries instead."""
SEGMENTS_TIMES_UNITS = 2**27
FEWEST_SEGMENTS = 32
"""A smooth network whose units leave it fewer segments a line is asked by queries too."""


def within(what: str, size: int, limit: int, remedy: str) -> None:
    if size > limit:
        raise InputError(f"{what}: {size:,} is past the limit of {limit:,}. {remedy}")
