"""`attribute`: run an attribution method on the same output that `probe` studies."""

import dataclasses
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from paribus.attribution.completeness import Sums
from paribus.attribution.job import (
    Background,
    ExplanationJob,
    Method,
    MethodOutput,
    choose_background,
)
from paribus.attribution.methods.registry import METHODS, MethodLike, resolve
from paribus.core.arrays import Array, Seed, blocks
from paribus.core.errors import InputError, count, warn
from paribus.core.isolation import isolated
from paribus.report.page import Page, Section
from paribus.report.progress import track
from paribus.report.text import counted, number
from paribus.study import cells
from paribus.study.result import Result
from paribus.study.study import Study, open_study


class Attributions(Result):
    """One line per row and feature. An image's features are its numbers, by flat position."""

    _kind = "attributions"

    def _array(self, column: str) -> Array:
        shape = self._provenance["rows"], *self._settings["shape"]
        return np.array(self._tables["main"][column], dtype=np.float64).reshape(shape)

    @property
    def values(self) -> Array:
        """The attributions, in the shape of the rows."""
        return self._array("attribution")

    @property
    def residuals(self) -> Array:
        """Each row's sum of attributions, minus its output, plus the background's mean output.
        It is 0 for a complete method."""
        return self._array("residual").reshape(self._provenance["rows"], -1)[:, 0]

    def _page(self, full: bool) -> Page:
        table = self._tables["main"]
        lead = (
            f"{self._settings['method']} on the {self.output}, for "
            f"{counted(self._provenance['rows'], 'row')}. The largest completeness residual is "
            f"{number(float(np.abs(self.residuals).max()), 2)}."
        )
        sizes = table["attribution"].abs().groupby(table["feature"], sort=False).mean()
        largest = sizes.nlargest(30).rename("mean_magnitude").reset_index()
        return Page("Attributions", [lead], [Section("The largest", table=largest)])


@isolated
def attribute(
    model: Any,
    X: Any,
    *,
    method: MethodLike = "shap",
    background: Any = None,
    steps: int | None = None,
    samples: int | None = None,
    output: Any = None,
    scale: str | None = None,
    schema: Any = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Attributions:
    """Attribute each row's output to its features.

    `method` is "shap", "tree_shap", "tree_shap_path", "ig", "ig_exact", "gradient", "smoothgrad",
    "lime", or a function `method(predict, X, background)`. `background` is rows, "zero", "mean",
    "minimum" or (for images) "blur"; by default, 100 rows drawn from the reference data. `steps`
    is for "ig", and `samples` for "shap", "smoothgrad" and "lime".
    """
    name, chosen = resolve(method)
    study = open_study(model, X, output, scale, schema, rng, n_jobs, progress, needs_schema=False)
    baseline = choose_background(study, background)
    found = explain(study, np.arange(len(study.table)), name, chosen, baseline, steps, samples)
    found.warn()
    table = study.table
    names = table.kind.cell_names(table.rows.names, table.values.shape[1])
    means = baseline.means(table).copy()
    means[:, list(table.levels)] = np.nan
    frame = pd.DataFrame(
        {
            **cells.keys(study, names),
            "attribution": found.values.ravel(),
            "baseline": means.ravel(),
            "residual": found.residuals.repeat(len(names)),
        }
    )
    provenance = study.provenance(
        found.notes,
        method=name,
        background=baseline.record,
        steps=steps,
        samples=samples,
        shape=list(table.shape),
        seconds=found.seconds,
        evaluations=found.evaluations,
        caveats=found.caveats,
    )
    return Attributions(
        {"main": frame},
        provenance | {"output": found.study.output.words(), "scale": found.study.output.scale},
    )


@dataclass(frozen=True)
class Explanation:
    """`study` is that of the output which was really explained. `evaluations` are per row.
    The `caveats` are among the `notes`."""

    study: Study
    values: Array
    residuals: Array
    seconds: float
    evaluations: float
    notes: list[str]
    caveats: list[str]

    def warn(self) -> None:
        for ambiguous in self.caveats:
            warn(ambiguous)


def explain(
    study: Study,
    rows: Array,
    name: str,
    method: Method,
    background: Background,
    steps: int | None = None,
    samples: int | None = None,
) -> Explanation:
    if reason := method.why_unsupported(study):
        raise InputError(
            f"{name} does not fit this model: {reason}. Choose another, such as 'shap'."
        )
    steps = None if steps is None else count("steps", steps, least=2)
    samples = None if samples is None else count("samples", samples, least=2)
    columns = study.columns[rows]
    size = (
        max(1, len(rows) // 20) if method.slow and method is not METHODS["tree_shap"] else len(rows)
    )
    groups = [np.flatnonzero(columns == column) for column in np.unique(columns)]
    parts = [group[block] for group in groups for block in blocks(len(group), size)]
    jobs = [
        ExplanationJob(
            study, study.table.take(rows[part]), background, int(columns[part[0]]), steps, samples
        )
        for part in parts
    ]
    if name in ("shap", "tree_shap"):
        import shap  # noqa: F401 - its import is not the method's cost
    start = time.perf_counter()
    results = [method.run(job) for job in track(jobs, len(jobs), name, study.progress)]
    seconds, evaluations = (
        time.perf_counter() - start,
        sum(job.evaluations for job in jobs) / len(rows),
    )
    notes = [note for result in results for note in result.notes]
    if results[0].raw:
        study = study.about(dataclasses.replace(study.output, scale="raw"))
        notes.append(f"{name} explains the raw score, since that is what the trees add up to.")
    order = np.argsort(np.concatenate(parts))
    values = np.vstack([result.values for result in results])[order]
    expected = np.concatenate([_expected(study, *pair) for pair in zip(jobs, results, strict=True)])
    sums = Sums(study, rows, np.nansum(values, axis=1), study.predictions[rows] - expected[order])
    whole = ExplanationJob(study, study.table.take(rows), background, int(columns[0]))
    caveats = [
        f"{name} {ambiguous}" for ambiguous in _caveats(method, whole, values, sums) if ambiguous
    ]
    residuals = sums.sums - sums.gaps
    return Explanation(
        study, values, residuals, seconds, evaluations or np.nan, notes + caveats, caveats
    )


def _expected(study: Study, job: ExplanationJob, result: MethodOutput) -> Array:
    if result.expected is None:
        return dataclasses.replace(job, study=study).expected()
    return np.full(len(job.table), result.expected)


def _caveats(method: Method, job: ExplanationJob, values: Array, sums: Sums) -> list[str]:
    if method not in METHODS.values():
        # A user's method need not add up, so it is doubted only if it adds up to something else.
        return [sums.of_another_output() or sums.of_another_baseline(job.background.is_drawn)]
    incomplete = method.complete and sums.incomplete(method.complete, method.allowance)
    return [*method.caveats(job, values), incomplete]
