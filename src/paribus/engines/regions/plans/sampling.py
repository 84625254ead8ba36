"""A search that only asks the model. It finds good plans, and proves nothing about others.

A beam of unfinished plans grows by one change at a time, over a grid of each feature. The cheapest
plans that work are then drawn towards the row by bisection, and their changes are traded against
each other. All rows go through the model together.
"""

from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.engines.regions.plans.limits import changes_in, repeats
from paribus.engines.regions.plans.replay import ALL_VALUES, SIGHT, Replay, least_of_each

_BEAM = _FINALISTS = 3
"""The unfinished plans that each row keeps, by each of two merits, and the finished ones."""
_MOST_CHANGES = 12
"""Each further change costs as many queries as the first, and nobody follows a longer plan."""
_CELLS = 4_000_000
"""About 32 MB of plans at a time."""
_TRADES = (0.0, 0.5, 0.8, 1.25, 2.0, 4.0)
"""The factors by which one change is scaled, while the others make up for it."""


def sampled_plans(
    replay: Replay, max_changes: int, earlier: Array, points: int, guesses: Array
) -> Array:
    """Each row's cheapest plan that was seen, with about `points` values tried for a feature.

    `guesses` has some plans for each row, of shape (rows, plans, axes). They find the way where no
    single change moves the output at all.
    """
    count, width = replay.limits.own.shape
    plans = np.full((count, width), np.nan)
    each_row = 2 * _BEAM * width * width * (max(points, ALL_VALUES) if width == 1 else points)
    for part in blocks(count, max(1, _CELLS // each_row)):
        search = _Beam(replay.take(part), earlier[part], points)
        rows, found = search.cheapest(min(max_changes, width, _MOST_CHANGES), guesses[part])
        plans[part[rows]] = found
    return plans


def tries_everything(replay: Replay) -> Array:
    """The rows for which the search asks about every plan there is."""
    limits = replay.limits
    if len(limits.axes) > 1 or not limits.moves:
        return np.full(len(limits.own), len(limits.axes) == 1)
    moves = limits.moves[0]
    if limits.margin:  # Then every value that a margin can hold must be asked about.
        return np.asarray(limits.axes[0].lattice.count(*limits.bounds(0)) <= ALL_VALUES)
    return np.asarray(moves.count <= ALL_VALUES)


@dataclass(frozen=True)
class _Beam:
    replay: Replay
    earlier: Array
    points: int

    def cheapest(self, max_changes: int, guesses: Array) -> tuple[Array, Array]:
        rows, plans = self._working(max_changes)
        owner = np.setdiff1d(np.arange(len(guesses)), rows).repeat(guesses.shape[1])
        guessed = guesses[owner, np.arange(len(owner)) % guesses.shape[1]]
        works = self.replay.works(owner, guessed) & ~repeats(guessed, self.earlier[owner])
        owner, guessed = self._least(owner[works], guessed[works], _FINALISTS)
        rows, plans = np.concatenate([rows, owner]), np.concatenate([plans, guessed])
        plans = self._drawn_in(rows, plans, 10)
        for _ in range(2):
            rows, plans = self._least(rows, plans, 1)
            rows, plans = self._traded(rows, plans)
        rows, plans = self._least(rows, plans, 1)
        return rows, self._drawn_in(rows, plans, 24)

    def _cost(self, rows: Array, plans: Array) -> Array:
        return np.asarray(self.replay.limits.costs(rows, plans).sum(axis=1))

    def _least(self, rows: Array, plans: Array, n: int) -> tuple[Array, Array]:
        """Each row's cheapest plans, of which no two change the same features."""
        cost = self._cost(rows, plans)
        best = least_of_each(_kinds(rows, plans), cost)
        best = best[least_of_each(rows[best], cost[best], n)]
        return rows[best], plans[best]

    def _grid(self, at: int) -> Array:
        """The values to try for each row. They are dense near its own, and NaN where barred."""
        limits = self.replay.limits
        ruler, rows = limits.rulers[at], np.arange(len(limits.own))
        if not ruler.axis.ordered:
            allowed = limits.levels(at)
            return np.where(allowed, np.arange(allowed.shape[1]), np.nan)
        moves, far = limits.moves[at], SIGHT * ruler.span
        own = np.nan_to_num(moves.own, nan=ruler.middle)
        ends = np.nan_to_num([moves.low, moves.high]) - own
        ends = np.where(np.isinf(ruler.axis.bounds)[:, None], np.clip(ends, -far, far), ends)
        shares = np.linspace(0, 1, max(2, self.points // 3) + 1) ** 2
        grid = [own[:, None] + end[:, None] * shares for end in ends]
        if len(ruler.knots):
            spread = np.interp(np.linspace(0, 1, len(shares)), ruler.marks, ruler.knots)
            grid.append(np.tile(spread, (len(own), 1)))
        if len(limits.axes) == 1 and (is_few := moves.count <= ALL_VALUES).any():
            x = moves.up(moves.low)
            for _ in range(int(moves.count[is_few].max())):
                grid.append(x[:, None])
                x = moves.up(np.nextafter(x, np.inf))
        wide = np.hstack(grid)
        x = limits.nearest(at, rows.repeat(wide.shape[1]), wide.ravel()).reshape(wide.shape)
        x.sort(axis=1)
        x[:, 1:][x[:, 1:] == x[:, :-1]] = np.nan
        return x

    def _working(self, max_changes: int) -> tuple[Array, Array]:
        count, width = self.replay.limits.own.shape
        grids = [self._grid(at) for at in range(width)]
        values = np.hstack(grids)
        axis_of = np.repeat(np.arange(width), [grid.shape[1] for grid in grids])
        rows, plans = np.arange(count), np.full((count, width), np.nan)
        start, budget = self.replay.shortfalls(rows, plans), np.full(count, np.inf)
        found = [(rows[:0], plans[:0])]
        for _ in range(max_changes):
            parent, place = np.nonzero(~np.isnan(values[rows]) & np.isnan(plans)[:, axis_of])
            rows, plans = rows[parent], plans[parent]
            plans[np.arange(len(rows)), axis_of[place]] = values[rows, place]
            cost = self._cost(rows, plans)
            useful = (cost < 1.5 * budget[rows]) & ~repeats(plans, self.earlier[rows])
            rows, plans, cost = rows[useful], plans[useful], cost[useful]
            short = self.replay.shortfalls(rows, plans)
            works = short <= 0
            found.append(self._least(rows[works], plans[works], _FINALISTS))
            np.minimum.at(budget, rows[works], cost[works])
            going = np.flatnonzero(~works & np.isfinite(short) & (cost < budget[rows]))
            gain = start[rows[going]] - short[going]
            kinds = _kinds(rows[going], plans[going])
            keys = (-gain, -gain / np.sqrt(cost[going] + 1e-3))
            chosen = [_promising(rows[going], kinds, key) for key in keys]
            going = going[np.unique(np.concatenate(chosen))]
            rows, plans = rows[going], plans[going]
        rows, plans = map(np.concatenate, zip(*found, strict=True))
        return self._least(rows, plans, _FINALISTS)

    def _amounts(self, rows: Array, plans: Array) -> Array:
        limits = self.replay.limits
        ordered = np.array([axis.ordered for axis in limits.axes])
        return np.asarray(~np.isnan(plans) & ~np.isnan(limits.own[rows]) & ordered)

    def _scaled(self, rows: Array, plans: Array, chosen: Array, factor: Array) -> Array:
        """With the `chosen` changes multiplied by a factor."""
        limits, plans = self.replay.limits, plans.copy()
        for at in np.flatnonzero(chosen.any(axis=0)).tolist():
            some = np.flatnonzero(chosen[:, at])
            own = limits.own[rows[some], at]
            moved = own + factor[some] * (plans[some, at] - own)
            plans[some, at] = limits.nearest(at, rows[some], moved)
        return plans

    def _shrunk(self, rows: Array, plans: Array, chosen: Array, halvings: int) -> Array:
        """The `chosen` changes as small as bisection finds them to work."""
        best, some = plans.copy(), np.flatnonzero(chosen.any(axis=1))
        rows, plans, chosen = rows[some], plans[some], chosen[some]
        # On a slope, leave room for the rounding of any other batch.
        rounding = max(judge.rounding for judge in self.replay.judges)
        room = rounding * np.asarray((chosen & self.replay.limits.fine).any(axis=1))
        no, yes = np.zeros(len(some)), np.ones(len(some))
        for _ in range(halvings):
            middle = (no + yes) / 2
            tried = self._scaled(rows, plans, chosen, middle)
            works = ((tried == best[some]) | np.isnan(best[some])).all(axis=1)
            works[~works] = self.replay.shortfalls(rows[~works], tried[~works]) <= -room[~works]
            best[some[works]] = tried[works]
            no, yes = np.where(works, no, middle), np.where(works, middle, yes)
        return best

    def _drawn_in(self, rows: Array, plans: Array, halvings: int) -> Array:
        """One change after another, the dearest first."""
        order = np.argsort(-self.replay.limits.costs(rows, plans), axis=1, kind="stable")
        for at in order.T[: changes_in(plans).max(initial=0)]:
            chosen = self._amounts(rows, plans) & (at[:, None] == np.arange(plans.shape[1]))
            plans = self._shrunk(rows, plans, chosen, halvings)
        return plans

    def _traded(self, rows: Array, plans: Array) -> tuple[Array, Array]:
        """These plans, and others in which one change is scaled and the rest make up for it."""
        amounts = self._amounts(rows, plans)
        parent, at = np.nonzero(amounts & (amounts.sum(axis=1) > 1)[:, None])
        factor = np.tile(_TRADES, len(parent))
        parent, at = parent.repeat(len(_TRADES)), at.repeat(len(_TRADES))
        owner, one = rows[parent], at[:, None] == np.arange(plans.shape[1])
        rest = amounts[parent] & ~one
        tried = self._scaled(owner, plans[parent], one, factor)
        tried = self._scaled(owner, tried, rest, np.where(factor < 1, 4.0, 1.0))
        works = self.replay.works(owner, tried)
        tried = self._shrunk(owner[works], tried[works], rest[works], 10)
        return np.concatenate([rows, owner[works]]), np.concatenate([plans, tried])


def _kinds(rows: Array, plans: Array) -> Array:
    """A number for each row and set of changed features."""
    flags = np.packbits(~np.isnan(plans), axis=1)
    kinds = rows
    for byte in flags.T:
        kinds = np.unique(kinds * 256 + byte, return_inverse=True)[1]
    return kinds


def _promising(rows: Array, kinds: Array, key: Array) -> Array:
    best = least_of_each(kinds, key)
    return np.asarray(best[least_of_each(rows[best], key[best], _BEAM)])
