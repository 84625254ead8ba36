"""The engine for any model: ask it, in large batches."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal, get_args

import numpy as np

from paribus.core import draws, limits
from paribus.core.arrays import Array, Name, blocks, starts_of
from paribus.core.errors import InputError, amount, count, one_of
from paribus.core.pickling import public
from paribus.data.domain import Axis
from paribus.data.paths import Noise
from paribus.data.rows import Rows
from paribus.engines.lines.curves import Batch, Curves, Interpolation
from paribus.ir.output import Oracle, batch_size

Design = Literal["grid", "uniform"]


@public
@dataclass(frozen=True)
class Queries:
    """The engine that asks the model at `n` points of each neighbourhood, and never reads it.

    Categories, listed values, and integers with few values are asked in full.

    Parameters
    ----------
    n : int
        The number of points.
    design : {"grid", "uniform"}, default="grid"
        A grid is even and includes both ends. A uniform design draws its points at random, and
        asks both ends as well.
    lipschitz : float or dict, default=None
        The most that the output can change per unit of a feature: one number, or one for each
        feature that has such a bound. It turns the guarantee "sampled" into "bounded".

    Examples
    --------
    >>> import numpy as np
    >>> import paribus
    >>> X = np.linspace(0, 1, 100)[:, None]
    >>> engine = paribus.Queries(20, lipschitz=1)
    >>> paribus.probe(lambda X: np.sin(X[:, 0]), X, engine=engine).summary()["guarantee"].item()
    'bounded'
    """

    n: int
    design: Design = "grid"
    lipschitz: float | Mapping[Name, float] | None = None

    def __post_init__(self) -> None:
        one_of("design", self.design, get_args(Design))
        count("n", self.n, least=2 if self.design == "grid" else 1)
        limits.within("Queries per neighbourhood", self.n, limits.QUERIES, "Choose a smaller n.")
        bounds = (
            self.lipschitz.values() if isinstance(self.lipschitz, Mapping) else [self.lipschitz]
        )
        for bound in bounds:
            if bound is not None:
                amount("lipschitz", bound)

    def sensitivity(self, effect: float, width: float) -> float:
        """The least chance that these queries see a change of a given size.

        Parameters
        ----------
        effect : float
            How far the output departs from the prediction somewhere on the interval.
        width : float
            The whole width of the interval: twice delta, unless the bounds cut it.

        Returns
        -------
        float
            A probability. For a grid it is 0 or 1.

        Raises
        ------
        InputError
            Unless `lipschitz` is one number.

        Examples
        --------
        >>> import paribus
        >>> paribus.Queries(2, "uniform", lipschitz=1).sensitivity(effect=0.25, width=1)
        0.75
        """
        share = _share(effect, width, self.lipschitz)
        if self.design == "grid":
            return float(self.n >= _grid_size(share))
        return 1 - (1 - min(1.0, share)) ** self.n

    @classmethod
    def for_sensitivity(
        cls,
        sensitivity: float,
        effect: float,
        width: float,
        *,
        lipschitz: float,
        design: Design = "grid",
    ) -> "Queries":
        """The fewest queries that see a change of a given size with a given chance.

        Parameters
        ----------
        sensitivity : float
            That chance, above 0. It can be 1 for a grid.
        effect : float
            How far the output departs from the prediction somewhere on the interval.
        width : float
            The whole width of the interval: twice delta, unless the bounds cut it.
        lipschitz : float
            The most that the output can change per unit of the feature.
        design : {"grid", "uniform"}, default="grid"
            A grid is even and includes both ends. A uniform design draws its points at random, and
            asks both ends as well.

        Returns
        -------
        Queries
            With the smallest `n` whose `sensitivity(effect, width)` reaches that chance.

        Examples
        --------
        >>> import paribus
        >>> paribus.Queries.for_sensitivity(0.95, 0.05, 1, lipschitz=1, design="uniform").n
        29
        """
        share = _share(effect, width, lipschitz)
        certain = design == "grid" or share >= 1
        if not 0 < amount("sensitivity", sensitivity) <= 1 or (sensitivity == 1 and not certain):
            raise InputError(
                f"sensitivity is {sensitivity!r}. Give a number below 1, or 1 with design='grid'."
            )
        if certain:
            return cls(_grid_size(share) if design == "grid" else 1, design, lipschitz)
        needed = math.log1p(-sensitivity) / math.log1p(-share)
        return cls(max(1, math.ceil(needed - 1e-9)), design, lipschitz)

    def bound_for(self, name: Name) -> float | None:
        """The Lipschitz constant of one feature.

        Parameters
        ----------
        name : str or int
            The feature.

        Returns
        -------
        float or None
            None if it has none.

        Examples
        --------
        >>> import paribus
        >>> paribus.Queries(20, lipschitz={"Age": 0.5}).bound_for("Age")
        0.5
        """
        return self.lipschitz.get(name) if isinstance(self.lipschitz, Mapping) else self.lipschitz


def _share(effect: float, width: float, lipschitz: object) -> float:
    """The share of the interval on which the narrowest possible bump differs from the rest."""
    if lipschitz is None or isinstance(lipschitz, Mapping):
        raise InputError("A sensitivity needs one Lipschitz constant. Pass lipschitz=.")
    return 2 * amount("effect", effect) / (amount("lipschitz", lipschitz) * amount("width", width))


def _grid_size(share: float) -> int:
    """The spacing must be under the bump's width, not equal to it."""
    return math.floor(1 / share + 1e-9) + 2


class QueryEngine:
    """Levels and listed values are asked in full, and so are at most `budget` whole numbers."""

    def __init__(self, oracle: Oracle, plan: Queries, budget: int, seed: int) -> None:
        self.oracle, self.plan, self.budget, self.seed = oracle, plan, budget, seed

    def curves(self, batch: Batch, wanted: Array) -> Iterator[Curves]:
        """The curves of the cells that `wanted` marks."""
        predictor = BatchPredictor(self.oracle, batch)
        axes = list(compress(enumerate(batch.neighbourhoods.axes), np.asarray(wanted.any(axis=0))))
        # One block's points along an axis are about one batch for the model.
        points = max(min(len(axis.lattice.listed) or np.inf, self.plan.n + 2) for _, axis in axes)
        for block in blocks(len(batch), max(8, batch_size(batch.table.rows) // int(points))):
            for at, axis in axes:
                rows = block[wanted[block, at]]
                most = max(self.budget, len(axis.feature.levels), len(axis.lattice.listed))
                for part in blocks(len(rows), 2_000_000 // most):
                    method = self._along if axis.ordered else self._levels
                    yield method(predictor, rows[part], at, axis)

    def _levels(self, predictor: "BatchPredictor", rows: Array, at: int, axis: Axis) -> Curves:
        """The row itself comes first, then each other level, or each random draw."""
        batch = predictor.batch
        value = batch.neighbourhoods.value[rows, at, None]
        is_noise = isinstance(axis.path, Noise)
        options = np.arange(self.plan.n + 1.0 if is_noise else float(len(axis.feature.levels)))
        x = np.hstack([value, np.broadcast_to(options, (len(rows), len(options)))])
        kept = np.hstack([np.ones_like(value, bool), options != value])
        if axis.column in predictor.domain.tied:
            kept[kept] = predictor.domain.allows(rows[np.nonzero(kept)[0]], {axis.column: x[kept]})
        owner, place = np.nonzero(kept)
        x, y = x[kept], batch.predictions[rows][owner]
        y[place > 0] = predictor(rows[owner[place > 0]], axis, x[place > 0])
        starts, where = starts_of(kept.sum(axis=1)), np.full(len(rows), at)
        points = starts, x, y, Interpolation.LEVELS
        exact: Array | bool = not is_noise
        if axis.change:
            exact = ~np.isin(batch.table.positions[rows], list(axis.change.random_rows))
        return Curves(batch, rows, where, *points, exact=exact, asked=True)

    def _along(self, predictor: "BatchPredictor", rows: Array, at: int, axis: Axis) -> Curves:
        batch, lattice, each = predictor.batch, axis.lattice, np.arange(len(rows))
        left, right = batch.neighbourhoods.left[rows, at], batch.neighbourhoods.right[rows, at]
        in_full = is_asked_in_full(axis, left, right, self.budget)
        shares = self._shares(batch.table.positions[rows], at if axis.path else axis.column)
        spaced = left[:, None] * (1 - shares) + right[:, None] * shares
        spaced = lattice.nearest(np.clip(spaced, left[:, None], right[:, None])[~in_full].ravel())
        owner, x = lattice.within(left[in_full], right[in_full])
        owner = np.append(each[in_full][owner], each[~in_full].repeat(shares.shape[1]))
        order = np.argsort(owner, kind="stable")
        points = owner[order], np.append(x, spaced)[order]
        curves = _through(batch, rows, at, *points, lambda own, x: predictor(rows[own], axis, x))
        return replace(curves, exact=in_full, asked=True)

    def _shares(self, positions: Array, key: int) -> Array:
        """Where to ask, from 0 at the left end to 1 at the right."""
        if self.plan.design == "grid":
            return np.linspace(0, 1, self.plan.n)[None]
        drawn = np.sort(draws.uniform(self.seed, positions[:, None], key, np.arange(self.plan.n)))
        return np.column_stack([np.zeros(len(drawn)), drawn, np.ones(len(drawn))])


def is_asked_in_full(axis: Axis, left: Array, right: Array, budget: int) -> Array:
    return np.asarray(axis.lattice.count(left, right) <= max(budget, len(axis.lattice.listed)))


def at_listed_values(steps: Curves) -> Curves:
    """From steps along one axis, which were read as if it took every value."""
    batch, at = steps.batch, int(steps.axis[0])
    owner, x = batch.neighbourhoods.axes[at].lattice.within(steps.x[steps.starts[:-1]], steps.right)
    rounding = batch.predictions[steps.row] - steps.y[steps.own]

    def read(owner: Array, x: Array) -> Array:
        y = steps.y[steps.located(owner, x)]
        is_own = y == steps.y[steps.own[owner]]
        return np.where(is_own, batch.predictions[steps.row[owner]], y + rounding[owner])

    return _through(batch, steps.row, at, owner, x, read)


def _through(
    batch: Batch, rows: Array, at: int, owner: Array, x: Array, output: Callable[..., Array]
) -> Curves:
    """Curves through the rows' own values, and those of these points that exist.

    The points are in order, each with its `owner` among the rows. `output` takes both.
    """
    axis, value = batch.neighbourhoods.axes[at], batch.neighbourhoods.value[rows, at]
    each, own = np.arange(len(rows)), batch.predictions[rows]
    kept = batch.table.domain.allows(rows[owner], {axis.column: x})
    if axis.lattice.listed:  # They are few, so the row's own would be a large part of the cost.
        kept &= x != value[owner]
    owner, x = owner[kept], x[kept]
    y = output(owner, x)
    trend = _mean_trend(owner, x - value[owner], y, own) if axis.lattice.listed else None
    places = np.searchsorted(owner, each) + np.bincount(owner[x < value[owner]], None, len(rows))
    owner, x, y = (np.insert(a, places, b) for a, b in ((owner, each), (x, value), (y, own)))
    new = np.append(True, (x[1:] != x[:-1]) | (owner[1:] != owner[:-1]))
    points = starts_of(np.bincount(owner[new])), x[new], y[new], Interpolation.POINTS
    return Curves(batch, rows, np.full(len(rows), at), *points, trend=trend)


def _mean_trend(owner: Array, shift: Array, y: Array, own: Array) -> Array:
    """Each listed value counts alike, however far it is from the next."""
    above, below = (
        np.bincount(owner, side * (y - own[owner]), len(own))
        / np.maximum(np.bincount(owner, side, len(own)), 1)
        for side in (shift > 0, shift < 0)
    )
    return np.asarray(above - below)


class BatchPredictor:
    """Asks for moved rows. The repeated rows are kept, since the next axis often needs the same."""

    def __init__(self, oracle: Oracle, batch: Batch) -> None:
        self.oracle, self.batch, self.domain = oracle, batch, batch.table.domain
        self.kept: tuple[Array, Rows] | None = None

    def __call__(self, rows: Array, axis: Axis, x: Array) -> Array:
        y = np.empty(len(rows))
        for part in blocks(len(rows), batch_size(self.batch.table.rows)):
            y[part] = self.oracle(
                self._moved(rows[part], axis, x[part]), self.batch.columns[rows[part]]
            )
        return y

    def _moved(self, rows: Array, axis: Axis, x: Array) -> Rows:
        table = self.batch.table
        if axis.path:
            return table.moved(rows, axis, x)
        if self.kept is None or not np.array_equal(self.kept[0], rows):
            self.kept = rows, table.rows.take(rows)
        return self.kept[1].replace({axis.column: table.cells(axis.column, x)})
