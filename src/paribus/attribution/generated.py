"""Random models at the scale of some data, on which methods and theorems are tried."""

import numpy as np

from paribus.core.arrays import Array
from paribus.ir.forest import LEAF, Forest, Tree
from paribus.ir.network import dense_network
from paribus.models.generated import GeneratedAdapter

_UNITS = 8


def network(rng: np.random.Generator, centre: Array, scale: Array) -> GeneratedAdapter:
    """A ReLU network in which all features interact."""
    sizes = [(len(centre), 2 * _UNITS), (2 * _UNITS, _UNITS), (_UNITS, 1)]
    weights = [rng.normal(size=size) * np.sqrt(2 / size[0]) for size in sizes]
    biases = [rng.normal(size=size[1]) / 2 for size in sizes]
    weights[0] /= scale[:, None]
    biases[0] -= centre @ weights[0]
    return GeneratedAdapter(dense_network(weights, biases))


def additive_network(
    rng: np.random.Generator, centre: Array, scale: Array
) -> tuple[GeneratedAdapter, list[GeneratedAdapter]]:
    """A sum of one ReLU network per feature, and those one-feature networks."""
    width = len(centre)
    first = rng.normal(size=(width, _UNITS)) / scale[:, None]
    bias = rng.normal(size=(width, _UNITS)) - centre[:, None] * first
    last, zero = rng.normal(size=(width, _UNITS, 1)), np.zeros(1)
    apart = (np.eye(width)[:, :, None] * first).reshape(width, -1)
    whole = dense_network([apart, last.reshape(-1, 1)], [bias.ravel(), zero])
    parts = (dense_network([first[[j]], last[j]], [bias[j], zero]) for j in range(width))
    return GeneratedAdapter(whole), list(map(GeneratedAdapter, parts))


def _tree(features: Array, thresholds: Array, values: Array) -> Tree:
    """A full tree of depth 2, from its three tests and four leaves."""
    left = np.array([1, 3, 5, 0, 0, 0, 0])
    tests = np.append(features, [LEAF] * 4), np.append(thresholds, np.zeros(4))
    return Tree(*tests, left, left + 1, np.ones(7, bool), np.append(np.zeros(3), values))


def forest(rng: np.random.Generator, centre: Array, scale: Array) -> GeneratedAdapter:
    trees = [
        _tree(tested, rng.normal(centre[tested], scale[tested]), rng.normal(size=4))
        for tested in rng.integers(len(centre), size=(4 * len(centre), 3))
    ]
    return GeneratedAdapter(Forest.of(trees, np.zeros(1), len(centre)))


def additive_forest(
    rng: np.random.Generator, centre: Array, scale: Array
) -> tuple[GeneratedAdapter, list[GeneratedAdapter]]:
    width, zero = len(centre), np.zeros(1)
    drawn = [(rng.normal(centre[j], scale[j], 3), rng.normal(size=4)) for j in range(width)]
    whole = Forest.of([_tree(np.full(3, j), *each) for j, each in enumerate(drawn)], zero, width)
    parts = (Forest.of([_tree(np.zeros(3), *each)], zero, 1) for each in drawn)
    return GeneratedAdapter(whole), list(map(GeneratedAdapter, parts))
