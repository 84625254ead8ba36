"""Lookup tables as balanced trees, for models that add up one entry of each table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import InputError
from paribus.ir.forest import LEAF, Tree


@dataclass(frozen=True)
class Dimension:
    """One axis of a table, whose entry 0 is for a missing value of the forest's input `source`.

    With ascending `cuts`, the entries that follow are for `x < cuts[0]`, and so on up to
    `x >= cuts[-1]`. Without them the input is a category's code, which is its entry.
    """

    source: int
    cuts: Array | None = None


def lookup_tree(dimensions: Sequence[Dimension], table: Array) -> Tree:
    """`table` has an axis for each dimension, and a last one for the raw scores."""
    edges = []
    for axis, each in enumerate(dimensions):
        table, kept = _without_repeats(table, axis, each.cuts)
        edges.append(kept)
    low, middle, axes, left = _halved(table.shape[:-1])
    sources = np.array([each.source for each in dimensions])
    threshold, sets = np.zeros(len(axes)), dict[int, Array]()
    for axis, each in enumerate(dimensions):
        nodes = np.flatnonzero(axes == axis)
        if each.cuts is None:
            sets |= {node: np.arange(low[node, axis], middle[node]) for node in nodes.tolist()}
        else:
            threshold[nodes] = edges[axis][middle[nodes]]
    is_leaf = axes == LEAF
    value = table[tuple(low.T)] * is_leaf[:, None]
    feature = np.where(is_leaf, LEAF, sources[axes])
    return Tree(feature, threshold, left, left + 1, np.ones(len(axes), bool), value, sets=sets)


def _without_repeats(table: Array, axis: int, cuts: Array | None) -> tuple[Array, Array]:
    """The table with equal neighbours merged, and the value at which each entry starts."""
    if cuts is None:
        return table, np.empty(0)
    # No number is below minus infinity, so only a missing value goes left of the first bin.
    starts = np.concatenate([[np.nan, -np.inf], cuts])
    lines = np.moveaxis(table, axis, 0).reshape(len(starts), -1)
    kept = np.append(True, (lines[1:] != lines[:-1]).any(axis=1))
    return table.compress(kept, axis), starts[kept]


def _halved(shape: tuple[int, ...]) -> tuple[Array, Array, Array, Array]:
    """Halve a box of entries down to single ones, a whole level of the tree at a time.

    For each node: its first entry, where and along which axis it is halved, and its left child.
    """
    low, high = np.zeros((1, len(shape)), np.int64), np.array([shape])
    levels, count = [], 0
    while len(low):
        count += len(low)
        wide = high - low > 1
        splits, axis = wide.any(axis=1), wide.argmax(axis=1)
        middle = (low + high)[np.arange(len(low)), axis] // 2
        left = count + 2 * (np.cumsum(splits) - 1)
        levels.append((low, middle, np.where(splits, axis, LEAF), left))
        low, high = low[splits].repeat(2, axis=0), high[splits].repeat(2, axis=0)
        lefts = np.arange(0, len(low), 2)
        high[lefts, axis[splits]] = low[lefts + 1, axis[splits]] = middle[splits]
    first, middle, axis, left = map(np.concatenate, zip(*levels, strict=True))
    return first, middle, axis, left


def no_training_counts(description: str) -> InputError:
    return InputError(
        f"{description} is made of tables, and has no trees whose training counts could be "
        "followed. Choose another method."
    )
