"""`attribute`: run an attribution method on the same output that `probe` studies."""

import dataclasses
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.attribution.completeness import AttributionSums
from paribus.attribution.job import (
    Background,
    BackgroundLike,
    ExplanationJob,
    Method,
    MethodOutput,
    choose_background,
)
from paribus.attribution.methods.registry import METHODS, MethodLike, resolve
from paribus.core.aliases import (
    Level,
    ModelLike,
    Provenance,
    Scale,
    TableLike,
)
from paribus.core.arrays import Array, Seed, blocks
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError, count, warn
from paribus.core.isolation import isolated
from paribus.data.schema import SchemaLike
from paribus.report.page import Page, Section
from paribus.report.progress import track
from paribus.report.text import called, counted, joined, number
from paribus.study import cells
from paribus.study.breakdown import Breakdown, estimate
from paribus.study.intervals import mean, mean_terms
from paribus.study.opening import open_study
from paribus.study.result import Result
from paribus.study.study import Study


class Attributions(Result):
    """What `attribute` returns: one line per row and feature.

    An image's features are its numbers, by flat position.

    Notes
    -----
    The columns of `to_frame()`:

    - `row`, `id`: the position in X, and its index label.
    - `feature`, and its `attribution`.
    - `baseline`: the background's mean of the feature, if it is a number.
    - `residual`: the row's completeness residual, as in `residuals`.

    Examples
    --------
    >>> import numpy as np
    >>> import paribus
    >>> X = np.array([[1.0, 2.0], [3.0, 5.0]])
    >>> found = paribus.attribute(lambda X: X @ [2, -1], X, method="gradient", background="zero")
    >>> found.to_frame()[["row", "feature", "attribution"]].head(2).round(3)
       row  feature  attribution
    0    0        0          2.0
    1    0        1         -1.0
    """

    _kind = "attributions"

    def _array(self, column: str) -> Array:
        shape = self._provenance["rows"], *self._settings["shape"]
        return np.array(self._tables["main"][column], dtype=np.float64).reshape(shape)

    @property
    def values(self) -> Array:
        """The attributions, as an array.

        Returns
        -------
        ndarray
            In the shape of X.

        Examples
        --------
        >>> import numpy as np
        >>> import paribus
        >>> X = np.array([[1.0, 2.0], [3.0, 5.0]])
        >>> def model(X):
        ...     return X @ [2, -1]
        >>> found = paribus.attribute(model, X, method="gradient", background="zero")
        >>> found.values.round(3).tolist()
        [[2.0, -1.0], [2.0, -1.0]]
        """
        return self._array("attribution")

    @property
    def residuals(self) -> Array:
        """How far each row's attributions are from adding up.

        Returns
        -------
        ndarray of shape (n_rows,)
            The sum of the attributions, minus the output, plus the background's mean output.
            It is 0 for a complete method.

        Examples
        --------
        >>> import numpy as np
        >>> import paribus
        >>> X = np.array([[1.0, 2.0], [3.0, 5.0]])
        >>> def model(X):
        ...     return X @ [2, -1]
        >>> found = paribus.attribute(model, X, method="gradient", background="zero")
        >>> found.residuals.round(3).tolist()
        [1.0, 0.0]
        """
        return self._array("residual").reshape(self._provenance["rows"], -1)[:, 0]

    def _counts(self) -> pd.DataFrame:
        lines = self._tables["main"]
        terms = mean_terms("size", lines["attribution"].abs().to_numpy())
        return pd.DataFrame({"row": lines["row"], "item": lines["feature"], "rows": 1, **terms})

    @staticmethod
    def _group_sections(breakdown: Breakdown, provenance: Provenance, full: bool) -> list[Section]:
        sums = breakdown.sums
        size, low, high = mean("size", sums)
        lines = sums[["item", "rows"]].rename(columns={"item": "feature"})
        lines.insert(1, "group", breakdown.keys(sums["place"])["group"])
        lines["mean magnitude"] = list(map(estimate, size, np.maximum(low, 0), high))
        overall = pd.Series(size).groupby(pd.factorize(sums["item"])[0]).transform("sum")
        shown = lines.iloc[np.argsort(-overall.to_numpy(), kind="stable")]
        return [
            Section(breakdown.title, [breakdown.meaning, "Brackets hold 95% intervals."], shown)
        ]

    def _page(self, full: bool) -> Page:
        table = self._tables["main"]
        lead = (
            f"{self._settings['method']} on the {self.output}, for "
            f"{counted(self._provenance['rows'], 'row')}. The largest completeness residual, by "
            "which a row's values miss adding up to its output, is "
            f"{number(float(np.abs(self.residuals).max()), 2)}."
        )
        sizes = table["attribution"].abs().groupby(table["feature"], sort=False).mean()
        largest = sizes.nlargest(30).rename("mean_magnitude").reset_index()
        answer = (
            f"The largest attributions go to {joined(list(map(called, largest['feature'][:3])))}."
        )
        return Page("Attributions", [answer, lead], [Section("The largest", table=largest)])


@isolated
@shared_parameters
def attribute(
    model: ModelLike,
    X: TableLike,
    *,
    method: MethodLike = "shap",
    background: BackgroundLike = None,
    steps: int | None = None,
    samples: int | None = None,
    output: Level | None = None,
    scale: Scale | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Attributions:
    """Attribute each row's output to its features.

    The output is the one that `probe` studies, so the two can be compared. A warning says so if
    attributions that should add up do not.

    Parameters
    ----------
    {model, X}
    method : str or callable, default="shap"
        "shap", "tree_shap", "tree_shap_path", "ig" (Integrated Gradients), "ig_exact", "gradient",
        "smoothgrad", "lime"; one of captum's classes, or an instance of one; or a function
        `method(predict, X, background)` that returns one attribution per cell of `X`.
    {background}
    steps : int, default=None
        The steps of the integral, for "ig".
    samples : int, default=None
        The coalitions of "shap", or the random draws of "smoothgrad" and "lime".
    {output, scale, schema, rng, n_jobs, progress}

    Returns
    -------
    Attributions
        One line per row and feature, with the columns `row`, `id`, `feature`, `attribution`,
        `baseline` and `residual`. Its `values` have the shape of `X`.

    Raises
    ------
    InputError
        If the method does not fit the model, or needs a library that is not installed.

    Examples
    --------
    >>> import numpy as np
    >>> import paribus
    >>> X = np.array([[1.0, 2.0], [3.0, 5.0]])
    >>> found = paribus.attribute(lambda X: X @ [2, -1], X, method="gradient", background="zero")
    >>> found.values.round(3).tolist()
    [[2.0, -1.0], [2.0, -1.0]]
    """
    name, chosen = resolve(method)
    study = open_study(
        model, X, output, scale, schema, rng, n_jobs, progress, needs_schema=False
    ).unrelated()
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
        doubts=found.caveats,  # The key that saved results have.
    )
    return Attributions(
        {"main": frame},
        provenance | {"output": found.study.output.words(), "scale": found.study.output.scale},
        given=study.described,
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
        for caveat in self.caveats:
            warn(caveat)


def require_fit(study: Study, name: str, method: Method) -> None:
    if reason := method.why_unsupported(study):
        raise InputError(
            f"{name} does not fit this model: {reason}. Choose another, such as 'shap'."
        )


def explain(
    study: Study,
    rows: Array,
    name: str,
    method: Method,
    background: Background,
    steps: int | None = None,
    samples: int | None = None,
) -> Explanation:
    require_fit(study, name, method)
    steps = None if steps is None else count("steps", steps, least=2)
    samples = None if samples is None else count("samples", samples, least=2)
    columns = study.columns[rows]
    size = max(1, len(rows) // 20) if method.slow and not method.whole else len(rows)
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
        study = study.about(study.output_on("raw"))
        notes.append(f"{name} explains the raw score, since that is what the trees add up to.")
    elif (scale := results[0].own_scale) and scale != study.output.scale:
        study = study.about(dataclasses.replace(study.output, scale=scale))
        notes.append(f"{name} explains the {study.output.words()}, which the module itself gives.")
    order = np.argsort(np.concatenate(parts))
    values = np.vstack([result.values for result in results])[order]
    expected = _expected(study, jobs, results)
    sums = AttributionSums(
        study, rows, np.nansum(values, axis=1), study.predictions[rows] - expected[order]
    )
    whole = ExplanationJob(study, study.table.take(rows), background, int(columns[0]))
    caveats = [f"{name} {caveat}" for caveat in _caveats(method, whole, values, sums) if caveat]
    residuals = sums.sums - sums.gaps
    return Explanation(
        study, values, residuals, seconds, evaluations or np.nan, notes + caveats, caveats
    )


def _expected(study: Study, jobs: list[ExplanationJob], results: list[MethodOutput]) -> Array:
    """For the jobs' rows in turn. A background that they share is asked about once a class."""
    parts, by_column = [], dict[int, float]()
    for job, result in zip(jobs, results, strict=True):
        known = by_column.get(job.column) if result.expected is None else result.expected
        if known is not None:
            parts.append(np.full(len(job.table), known))
            continue
        parts.append(dataclasses.replace(job, study=study).expected())
        if job.background.values is not None:
            by_column[job.column] = parts[-1][0]
    return np.concatenate(parts)


def _caveats(
    method: Method, job: ExplanationJob, values: Array, sums: AttributionSums
) -> list[str]:
    if method not in METHODS.values():
        # A user's method need not add up, so it gets a caveat only if it adds up to something else.
        return [sums.of_another_output() or sums.of_another_baseline(job.background.is_drawn)]
    incomplete = method.complete and sums.incomplete(method.complete, method.allowance)
    return [*method.caveats(job, values), incomplete]
