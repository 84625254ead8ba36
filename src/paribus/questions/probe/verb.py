"""`probe`: what the output does when one feature moves a little and all else stays equal."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Array, Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import warn
from paribus.core.isolation import isolated
from paribus.data.columns import as_days, plain
from paribus.data.neighbourhoods import Delta, Features, around, choose_axes
from paribus.data.schema import SchemaLike
from paribus.engines.lines.bounds.rooms import Verdicts
from paribus.engines.lines.curves import STATISTICS, Curves, anchored_statistics
from paribus.questions.probe import consequences, levels
from paribus.questions.probe.result import Findings
from paribus.questions.probe.tallies import VERDICTS
from paribus.report.text import counted
from paribus.study import cells
from paribus.study.opening import open_study
from paribus.study.solver import EngineLike, LineSolver
from paribus.study.study import FEW_ROWS, Study

_ALONG_PATHS = (
    "Each answer covers its own path. Flat along a path does not prove that the model ignores "
    "those pixels: a Noise changes each of them on its own."
)
_ROUGH_TOLERANCE = (
    "The tolerance rests on the outputs of only {}. To compare runs, pass tolerance=."
)


@isolated
@shared_parameters
def probe(
    model: ModelLike,
    X: TableLike,
    *,
    features: Features = None,
    radius: float = 0.1,
    delta: Delta = None,
    tolerance: float | None = None,
    engine: EngineLike = "auto",
    output: Level | None = None,
    scale: Scale | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Findings:
    """For each row and feature, find what the output does when that feature moves a little.

    All other features stay as they are. Trees, linear models and piecewise linear networks are
    read, so that the answer covers the whole neighbourhood. Smooth networks are bounded. Any other
    model is queried. Each answer states its guarantee.

    Parameters
    ----------
    {model, X, features, radius, delta, tolerance, engine}
    {output, scale, schema, rng, n_jobs, progress}

    Returns
    -------
    Findings
        One line per row and feature. Its main columns are `prediction`; `left` and `right`, the
        ends of the neighbourhood; `lowest` and `highest`, the extremes of the output there; `rise`
        and `fall`, the most that it goes up and down as the feature grows; `verdict` ("flat",
        "increasing", "decreasing", "mixed", "varies", "missing" or "untested"); and `guarantee`
        ("exact", "bounded" or "sampled"). `Findings` describes them all.

    Raises
    ------
    InputError
        If an argument or the data can't be used.
    ModelError
        If the model can't be asked, or answers differently when asked twice.
    NotExactError
        If `engine="exact"` and no exact answer can be had.

    Examples
    --------
    >>> import paribus
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X = paribus.credit_data()[0][["Age", "Amount"]].head(100)
    >>> model = DecisionTreeRegressor().fit(X, X["Amount"] > 820)
    >>> findings = paribus.probe(model, X)
    >>> findings.to_frame()[["row", "feature", "rise", "verdict", "guarantee"]].head(2)
       row feature  rise     verdict guarantee
    0    0     Age   0.0        flat     exact
    1    0  Amount   1.0  increasing     exact
    >>> findings.witness(0, "Amount").outputs
    (0.0, 1.0)
    """
    study = open_study(model, X, output, scale, schema, rng, n_jobs, progress, features=features)
    return ProbeQuestion(features, radius, delta, tolerance, engine)(study)


@dataclass(frozen=True)
class ProbeQuestion:
    """The question, apart from the rows that it is put to."""

    result: ClassVar[type[Findings]] = Findings
    features: Features = None
    radius: float = 0.1
    delta: Delta = None
    tolerance: float | None = None
    engine: EngineLike = "auto"

    def __call__(self, study: Study) -> Findings:
        tolerance = study.tolerance(self.tolerance)
        axes = choose_axes(study.table, self.features, takes_changes=True)
        near = around(study.table, axes, self.radius, self.delta, study.seed)
        allowance = 0.0 if study.is_coarse else study.rounding
        solver = LineSolver(study, near, self.engine, room=Verdicts(tolerance + allowance / 2))
        statistics, error_bound, more = _answers(solver)
        certified = (error_bound > 0) & np.isin(np.arange(len(axes)), solver.certified)
        error_bound[certified] += study.rounding / 2  # The extremes are anchored at the prediction.
        delta = self.delta
        notes = [
            *study.cautions(axes),
            *solver.notes,
            *_open_verdicts(statistics[certified], error_bound[certified], tolerance + allowance),
            *_rounding_notes(study, statistics, tolerance),
        ]
        if self.tolerance is None and len(study.reference) < FEW_ROWS:
            notes = [*notes, _ROUGH_TOLERANCE.format(counted(len(study.reference), "row"))]
        if study.table.kind.is_pictured and any(each.path and not each.change for each in axes):
            notes.append(_ALONG_PATHS)
        changes = [axis.change.record for axis in axes if axis.change]
        provenance = study.provenance(
            notes,
            radius=float(self.radius),
            delta={str(k): as_days(plain(v), False) for k, v in delta.items()}
            if isinstance(delta, Mapping)
            else delta and as_days(plain(delta), False),
            tolerance=tolerance,
            rounding=allowance,
            **solver.settings(),
            **({"changes": changes} if changes else {}),
            **({"channels": list(channels)} if (channels := study.table.kind.channels) else {}),
        )
        limit = tolerance + allowance
        kept = {}
        if not study.table.kind.is_table:  # The model has given all of their answers already.
            kept["levels"] = levels.sums_of(solver, levels.usual_axes(solver))
        lines = partial(findings_of, solver, statistics, error_bound, limit)
        return Findings(
            lambda: {"main": lines().assign(**more), **kept},
            provenance,
            solver,
            study.described,
        )


def _answers(solver: LineSolver) -> tuple[Array, Array, dict[str, pd.Series]]:
    """The statistics, their error bound, and the columns that only images and texts have."""
    if solver.study.table.kind.is_table:
        return *solver.run(anchored_statistics, len(STATISTICS)), {}
    both, error_bound = solver.run(_with_extremes, len(STATISTICS) + 2)
    return both[:, :, :-2], error_bound, consequences.columns(solver, both[:, :, -2:])


def _with_extremes(curves: Curves) -> Array:
    return np.hstack([anchored_statistics(curves), consequences.extremes(curves)])


def _open_verdicts(statistics: Array, error_bound: Array, limit: float) -> list[str]:
    moves = statistics[:, 2:4]
    count = ((moves <= limit) & (moves + error_bound[:, None] > limit)).any(axis=1).sum()
    note = (
        f"The bounds leave {count:,} of {counted(len(moves), 'verdict')} open: there a rise or a "
        "fall is within the tolerance, but not once its error_bound is added."
    )
    return [note] if count else []


def _rounding_notes(study: Study, statistics: Array, tolerance: float) -> list[str]:
    """A note if the model's rounding, and not the tolerance, sets what can be told from none."""
    if study.rounding <= tolerance:
        return []
    sizes = statistics[:, :, 1] - statistics[:, :, 0]
    small = (sizes > tolerance + study.rounding / 16) & (sizes <= tolerance + study.rounding)
    if not (study.is_coarse or small.any()):
        return []
    note = (
        f"The model's own rounding can move the output by up to {study.rounding:.2g}, which is "
        f"more than the tolerance of {tolerance:.2g}. A verdict says nothing about smaller "
        "changes: run the model in a higher precision, or pass a larger tolerance."
    )
    warn(note)
    return [note]


def findings_of(
    solver: LineSolver, statistics: Array, error_bound: Array, limit: float
) -> pd.DataFrame:
    study, neighbourhoods, shape = solver.study, solver.neighbourhoods, error_bound.shape
    by_name = dict(
        zip(STATISTICS, np.moveaxis(statistics, 2, 0).reshape(len(STATISTICS), -1), strict=True)
    )
    if study.output.scale == "probability":
        # Only our own rounding is undone: some models' "probabilities" really leave [0, 1].
        lowest, highest = by_name["lowest"], by_name["highest"]
        lowest[(lowest < 0) & (lowest >= -study.rounding)] = 0
        highest[(highest > 1) & (highest <= 1 + study.rounding)] = 1
    verdict = (by_name["rise"] > limit) + np.int8(2) * (by_name["fall"] > limit)
    unordered = np.flatnonzero(
        np.tile([not axis.ordered for axis in neighbourhoods.axes], len(study.table))
    )
    varies = by_name["highest"][unordered] - by_name["lowest"][unordered] > limit
    verdict[unordered[varies]] = VERDICTS.index("varies")
    verdict[neighbourhoods.single.ravel()] = VERDICTS.index("untested")
    verdict[~neighbourhoods.askable.ravel()] = VERDICTS.index("missing")
    words = [study.output.words(column) for column in range(len(study.output.classes))]
    value, level = cells.values_and_levels(study.table, neighbourhoods.axes, neighbourhoods.value)
    ends: Any = neighbourhoods.left, neighbourhoods.right
    if len(unordered):
        ends = np.where([axis.ordered for axis in neighbourhoods.axes], ends, np.nan)
    guarantee = cells.guarantee_column(error_bound, neighbourhoods.askable)
    error_bound[~neighbourhoods.askable] = np.nan
    columns = {
        **cells.keys(study, [axis.name for axis in neighbourhoods.axes]),
        "value": value,
        "level": level,
        "output": cells.labelled(words, np.broadcast_to(study.columns[:, None], shape)),
        "prediction": study.predictions.repeat(len(neighbourhoods.axes)),
        "left": ends[0].ravel(),
        "right": ends[1].ravel(),
        **by_name,
        "verdict": cells.labelled(VERDICTS, verdict.reshape(shape)),
        "guarantee": guarantee,
        "error_bound": error_bound.ravel(),
    }
    return pd.DataFrame(columns, copy=False)
