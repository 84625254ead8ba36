"""Whether a changed applicant is like any accepted one in the data.

Amounts are measured in spans. Another level, or a code or a missing value in place of an amount,
counts as one span. A changed row is like an accepted one if it lies no further from the nearest of
those than nearly all of them lie from their own nearest.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.core import draws
from paribus.core.arrays import Array, blocks
from paribus.data.feature import is_movable
from paribus.engines.regions.plans.limits import Limits
from paribus.questions.recourse.aims import Aim

_MOST_ACCEPTED = 2_000
"""So many accepted rows stand for all. Each costs a multiplication for each cell of each plan."""
_NEARLY_ALL = 0.95
_CELLS = 2_000_000
"""Of the distances that are held at once."""
_FAR = 1e6
"""An amount so many spans away is unlike any other, and larger ones could overflow."""


@dataclass(frozen=True)
class Likeness:
    aim: Aim

    @cached_property
    def _accepted(self) -> Array:
        study = self.aim.deciding
        rows = np.flatnonzero(self.aim.goal.met(study.reference_outputs))
        return np.asarray(
            study.reference.values[rows[draws.sample(len(rows), _MOST_ACCEPTED, study.seed)]]
        )

    @cached_property
    def _points(self) -> Array:
        return self._placed(self._accepted)

    @cached_property
    def _usual(self) -> float:
        """The squared distance within which nearly all accepted rows have another."""
        if len(self._points) < 2:
            return 0.0
        distances = self._distances(self._points)
        np.fill_diagonal(distances, np.inf)
        return float(np.quantile(distances.min(axis=1), _NEARLY_ALL))

    def __call__(self, limits: Limits, rows: Array, plans: Array) -> Array:
        is_like, domain = np.zeros(len(rows), dtype=bool), limits.domain
        if not len(self._accepted) or limits.axes[0].path:
            return is_like
        for part in blocks(len(rows), _CELLS // len(self._accepted)):
            some = rows[part]
            values, changes = limits.table.values[some], limits.changes(some, plans[part])
            for column, formula in domain.formulas.items():
                values[:, column] = domain.evaluated(formula, some, changes)
            for column, new in changes.items():
                values[:, column] = new
            is_like[part] = self._distances(self._placed(values)).min(axis=1) <= self._usual + 1e-9
        return is_like

    def _distances(self, points: Array) -> Array:
        """Squared, to each accepted row."""
        distances = points @ (-2 * self._points.T)
        distances += np.square(self._points).sum(axis=1)
        distances += np.square(points).sum(axis=1)[:, None]
        return np.asarray(distances)

    def _placed(self, values: Array) -> Array:
        """In a space whose plain distances are the ones meant."""
        table, parts = self.aim.deciding.table, [np.empty((len(values), 0))]
        for axis in table.columns:
            x, known = values[:, axis.column], self._accepted[:, axis.column]
            if axis.ordered and (is_movable(axis.feature) or axis.feature.derived):
                is_amount, are_amounts = (
                    ~np.isnan(v) & ~np.isin(v, axis.lattice.holes) for v in (x, known)
                )
                middle = (
                    np.median(known[are_amounts & np.isfinite(known)])
                    if (are_amounts & np.isfinite(known)).any()
                    else 0
                )
                spans = np.clip((x - middle) / (axis.feature.span or 1), -_FAR, _FAR)
                parts += [np.where(is_amount, spans, 0.0), ~is_amount]
            elif is_movable(axis.feature):
                same = np.nan_to_num(x, nan=-1)[:, None] == np.unique(np.nan_to_num(known, nan=-1))
                parts += [np.sqrt(0.5) * same, np.sqrt(0.5) * ~same.any(axis=1)]
        return np.column_stack(parts)
