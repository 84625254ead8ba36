"""Looking for a high value near each row by asking the model. That never proves anything."""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.near.search import Ends, Judge

_GROUPS = 16
"""A round tries both ends of so many groups of places, one group at a time."""
_DRAWS = 16
"""And so many random points: corners of the box, and points inside it."""
QUERIES = 2 * _GROUPS + _DRAWS + 1
"""For each row, in one round."""


def climbed(ends: Ends, start: Array, judge: Judge, rounds: int, seed: int) -> tuple[Array, Array]:
    """The best point found from each `start`, and its value. The `judge` rounds the points that it
    is given to real inputs, in place. The draws are the same for each row.

    All the moves that help alone are also made together, which finds the best corner of a model
    that is nearly linear in so small a box.
    """
    rng, rows, best = np.random.default_rng(seed), np.arange(len(start)), start.copy()
    moves = np.isfinite(ends.high - ends.low) & (ends.low < ends.high)
    low, high = np.where(moves, ends.low, start), np.where(moves, ends.high, start)
    value, width = judge(best, rows), start.shape[1]
    for _ in range(rounds):
        groups = np.arange(min(_GROUPS, width))[:, None] == rng.permutation(width) % _GROUPS
        shares = rng.random((_DRAWS, 1, width))
        shares[: _DRAWS // 2] = shares[: _DRAWS // 2].round()
        changes = rng.random(shares.shape) < np.resize([1.0, 0.3], (_DRAWS, 1, 1))
        drawn = np.where(
            changes & moves, (low * (1 - shares) + high * shares).clip(low, high), best
        )
        alone = [np.where(groups[:, None] & moves, end, best) for end in (low, high)]
        tried = np.concatenate([*alone, drawn])
        values = judge(tried.reshape(-1, width), np.tile(rows, len(tried))).reshape(len(tried), -1)
        down, up = values[: 2 * len(groups)].reshape(2, len(groups), -1)[:, groups.argmax(axis=0)]
        helps = (np.maximum(down, up) > value).T & moves
        together = np.where(helps, np.where((up > down).T, high, low), best)
        values = np.vstack([value, values, judge(together, rows)])
        chosen = values.argmax(axis=0)
        best = np.concatenate([best[None], tried, together[None]])[chosen, rows]
        value = values[chosen, rows]
    return best, value
