"""All that an audit scores: methods, attributions that the user brings, and direct queries."""

import dataclasses
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.attribution import differentiation
from paribus.attribution.attribute import Attributions, explain
from paribus.attribution.job import Background
from paribus.attribution.methods.registry import METHODS, MethodLike, resolve
from paribus.core import draws
from paribus.core.aliases import (
    TableLike,
)
from paribus.core.arrays import Array
from paribus.core.errors import InputError
from paribus.data import paths
from paribus.data.kinds import TEXTS
from paribus.data.table import Axis
from paribus.engines.lines.curves import STATISTICS, Curves
from paribus.engines.lines.queries import BatchPredictor, Queries
from paribus.questions.audit.precomputed import Precomputed
from paribus.study.solver import LineSolver
from paribus.study.study import Study

Methods = Sequence[MethodLike | Queries] | Mapping[str, MethodLike | Queries] | MethodLike | None


@dataclass(frozen=True)
class MethodScores:
    """`values` and `offsets` have a line for each of `rows` and a column per axis.

    Direct queries have no baseline, and so no offsets; they measure `sizes` apart from directions.
    `pixels` keeps an image's attributions before they are summed.
    """

    name: str
    rows: Array
    values: Array
    offsets: Array | None = None
    sizes: Array | None = None
    seconds: float = np.nan
    evaluations: float = np.nan
    pixels: Array | None = None


class MethodRunner:
    """Makes the methods for one probe."""

    def __init__(
        self, solver: LineSolver, study: Study, background: Background, sample: int
    ) -> None:
        self.solver, self.study, self.background = solver, study, background
        self.everything = np.arange(len(self.study.table))
        self.sample = draws.sample(len(self.everything), sample, self.study.seed + 1)
        self.notes: list[str] = []

    def methods(self, methods: Methods) -> list[MethodScores]:
        if methods is None:
            return self._fitting()
        if isinstance(methods, Mapping):
            return [
                dataclasses.replace(self._method(each), name=name) for name, each in methods.items()
            ]
        single = isinstance(methods, str | Queries) or not isinstance(methods, Iterable)
        chosen: Any = [methods] if single else methods
        return [self._method(method) for method in chosen]

    def _fitting(self) -> list[MethodScores]:
        study = self.study
        reasons = {name: method.why_unsupported(study) for name, method in METHODS.items()}
        if not (differentiation.is_torch(study) or differentiation.ParsedNetwork.of(study)):
            for name in ("ig", "gradient", "smoothgrad"):
                reasons[name] = reasons[name] or "the model is not known to have a gradient"
        if not study.table.kind.budget.exact_integrals and not reasons["ig_exact"]:
            reasons["ig_exact"] = "a path between two images has too many pieces"
        return self._those_that_run(reasons)

    def _those_that_run(self, reasons: Mapping[str, str]) -> list[MethodScores]:
        """Of the methods with no reason to be left out."""
        all_scores, left_out = [], dict[str, list[str]]()
        for name, reason in reasons.items():
            if not reason:
                try:
                    all_scores.append(self._method(name))
                    continue
                except InputError as error:
                    reason = str(error).rstrip(".")
            left_out.setdefault(reason, []).append(name)
        self.notes += [
            f"Left out {', '.join(names)}: {reason}." for reason, names in left_out.items()
        ]
        return all_scores

    def _method(self, method: MethodLike | str | Queries) -> MethodScores:
        if isinstance(method, Queries):
            return self.queries(method)
        name, chosen = resolve(method)
        rows = self.sample if chosen.slow else self.everything
        table = self.study.table
        # About the paper's 500 coalitions, a quarter of shap's own default.
        samples = 500 + 2 * table.shape[0] if name == "shap" and table.columns else None
        found = explain(self.study, rows, name, chosen, self.background, samples=samples)
        self.notes += found.notes
        found.warn()
        self._note_sample(rows)
        made = self._of_cells(name, rows, found.values, self.background.means(self.study.table))
        return dataclasses.replace(made, seconds=found.seconds, evaluations=found.evaluations)

    def _note_sample(self, rows: Array) -> None:
        if len(rows) < len(self.everything):
            self.notes.append(
                "To save time, the slower attribution methods explained only "
                f"a sample of {len(rows):,} of {len(self.everything):,} rows."
            )

    def _of_cells(self, name: str, rows: Array, values: Array, means: Array) -> MethodScores:
        """From a value per cell of the table. A path's score is the sum over its pixels, where
        each pixel of an overlay counts by how far, and which way, the overlay moves it."""
        table = self.study.table
        flat, scores, offsets = table.values[rows], [], []
        away = flat - means[rows]
        for axis in self.solver.neighbourhoods.axes:
            if axis.path is None and axis.column >= values.shape[1]:
                # A group has the sum of its columns. The model does not take any other such axis.
                own = [
                    at for at, name in enumerate(table.rows.names) if name in axis.feature.columns
                ]
                scores.append(values[:, own].sum(axis=1) if own else np.full(len(rows), np.nan))
                offsets.append(np.full(len(rows), np.nan))
            elif axis.path is None:
                scores.append(values[:, axis.column])
                offsets.append(away[:, axis.column] if axis.ordered else np.full(len(rows), np.nan))
            else:
                step = table.direction(axis, rows)
                weight = step if isinstance(axis.path, paths.Overlay) else step > 0
                scores.append(np.sum(values * weight, axis=1, where=weight != 0))
                offsets.append((away * np.abs(step)).sum(axis=1))
        pixels = None if table.columns else values
        return MethodScores(
            name, rows, np.column_stack(scores), np.column_stack(offsets), pixels=pixels
        )

    def _explained_axes(self) -> list[Axis]:
        axes = self.solver.neighbourhoods.axes
        return axes if self.solver.study.relater is None else self.study.table.axes

    def precomputed(self, name: str, given: Attributions | TableLike) -> MethodScores:
        table, means, costs = self.study.table, self.background.means(self.study.table), {}
        reader = Precomputed(
            self.study, self._explained_axes(), self.background, f"attributions[{name!r}]"
        )
        values = reader.cells(given)
        self.notes += reader.notes
        if isinstance(given, Attributions):
            costs = {key: given._settings[key] for key in ("seconds", "evaluations")}
            baselines = given._array("baseline").reshape(len(values), -1)
            means = baselines if baselines.shape == table.values.shape else means
        return dataclasses.replace(self._of_cells(name, self.everything, values, means), **costs)

    def two_queries(self) -> MethodScores:
        """The output at the right end minus that at the left; for a category, two of its levels."""
        batch, neighbourhoods, start = (
            self.solver.batch,
            self.solver.neighbourhoods,
            time.perf_counter(),
        )
        predictor, values = (
            BatchPredictor(self.study.oracle, batch),
            np.full(neighbourhoods.value.shape, np.nan),
        )
        for at, axis in enumerate(neighbourhoods.axes):
            rows = np.flatnonzero(neighbourhoods.askable[:, at] & ~neighbourhoods.single[:, at])
            last = len(axis.feature.levels) - 1.0 if axis.path is None else 1.0
            pair = [float(last > 1 and batch.table.kind is TEXTS), last]  # Two alternatives.
            ends = (
                [neighbourhoods.left[rows, at], neighbourhoods.right[rows, at]]
                if axis.ordered
                else np.outer(pair, np.ones(len(rows)))
            )
            values[rows, at] = predictor(rows, axis, ends[1]) - predictor(rows, axis, ends[0])
        seconds = time.perf_counter() - start
        return MethodScores(
            "two_queries",
            self.everything,
            values,
            None,
            np.abs(values),
            seconds,
            2 * len(neighbourhoods.axes),
        )

    def queries(self, plan: Queries) -> MethodScores:
        start, neighbourhoods = time.perf_counter(), self.solver.neighbourhoods
        statistics, _ = LineSolver(self.solver.study, neighbourhoods, plan).run(
            Curves.statistics, len(STATISTICS)
        )
        asked = plan.n + 2 * (plan.design == "uniform")
        cost = sum(
            len(axis.feature.levels) - 1 if axis.feature.levels else asked
            for axis in neighbourhoods.axes
        )
        sizes, seconds = statistics[:, :, 1] - statistics[:, :, 0], time.perf_counter() - start
        return MethodScores(
            f"queries_{plan.n}", self.everything, statistics[:, :, 4], None, sizes, seconds, cost
        )
