"""`forge`: the impossibility theorem's counterexample, built on the user's own model."""

import dataclasses
import math
import numbers
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from paribus.attribution import differentiation
from paribus.attribution.job import as_one_or_more, choose_background
from paribus.core import draws
from paribus.core.aliases import Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Array, Seed, spread
from paribus.core.errors import Argument, InputError, one_of
from paribus.core.guarantee import Guarantee
from paribus.core.isolation import isolated
from paribus.data import paths
from paribus.data.changes import refuse_changes
from paribus.data.neighbourhoods import Delta, FeatureLike
from paribus.data.rows import Rows, as_rows
from paribus.data.schema import Schema, SchemaLike
from paribus.ir.decisions import DECISION
from paribus.ir.network import Network
from paribus.ir.parsed import Dependence, ParsedModel
from paribus.models.registry import adapt
from paribus.questions.forge import terms
from paribus.questions.forge.line import AddedTerm, Line
from paribus.questions.forge.model import LINEAR_LINKS, TwinModel
from paribus.questions.forge.result import Twin, TwinCallable, TwinContext, most_exact
from paribus.questions.forge.terms import PiecewiseLinear, ReferenceRows
from paribus.questions.probe.result import Findings
from paribus.questions.probe.verb import ProbeQuestion
from paribus.study.opening import open_study
from paribus.study.study import Study

ShapeLike: TypeAlias = Literal["increasing", "decreasing", "flat"] | Callable[[float], float] | None
_SIGNS = {"increasing": 1.0, "decreasing": -1.0, "flat": 0.0}
_RAMPS = {"shap": 0.05, "ig": 0.125}
"""As shares of the neighbourhood. A numerical integral needs gentler slopes to converge."""


@isolated
def forge(
    model: ModelLike,
    x: TableLike,
    feature: FeatureLike,
    *,
    background: TableLike,
    attribution: float | None = None,
    shape: ShapeLike = None,
    method: Literal["shap", "ig"] = "shap",
    radius: float = 0.1,
    delta: Delta = None,
    output: Level | None = None,
    scale: Scale | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Twin:
    """Build a twin of the model that differs from it in one feature's attribution or effect.

    The twin is the model plus a term in that feature, so no other feature's attribution moves.
    Give `attribution`, `shape` or both. What is left out stays as it is in the original.

    Parameters
    ----------
    model : estimator, booster, torch module, ONNX model, function or Model
        The original. It is not changed.
    x : frame or array
        The one row at which the twin is built, such as ``X[[0]]`` or ``X.iloc[[0]]``.
    feature : str, int, Patch or Overlay
        A numeric column, or for an image a path.
    background : frame, array or str
        The rows that the attribution is measured against, or the name of a baseline, as in
        `attribute`. Some of them must lie outside the feature's neighbourhood.
    attribution : float, optional
        The value that `method` is to give the feature in the twin.
    shape : {"increasing", "decreasing", "flat"} or callable, optional
        What the twin's output does on the feature's neighbourhood. A callable takes a value of
        the feature and returns the output there.
    method : {"shap", "ig"}, default "shap"
        The attribution method: SHAP or Integrated Gradients.
    radius : float, default 0.1
        How far the neighbourhood reaches to each side, as a share of the feature's span.
    delta : float or mapping, optional
        The same in the feature's own units. It takes the place of `radius`.
    output : label, optional
        The class or column to follow. By default the second of two classes, or of more the
        predicted one.
    scale : {"probability", "raw"}, optional
        The scale of the twin's output. By default "raw", where the model has that.
    schema : Schema, path, frame or array, optional
        The features' kinds and bounds, or rows to infer them from. By default the background.
    rng : int or numpy.random.Generator, optional
        The seed of whatever is drawn at random.
    n_jobs : int, optional
        The number of threads.
    progress : bool, default False
        Whether to show progress bars.

    Returns
    -------
    Twin
        The twin as `Twin.model`, with its attribution and how many reference rows it changes.

    Raises
    ------
    InputError
        If the feature has no order, is missing or can't move in this row, or if no background
        lies outside its neighbourhood.

    Examples
    --------
    The model rises with feature 0. Near the row its twin falls, with the same SHAP value.

    >>> import numpy as np, paribus
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> model = LinearRegression().fit(X, X.sum(axis=1))
    >>> twin = paribus.forge(model, X[[0]], 0, background=X, shape="decreasing")
    >>> paribus.probe(twin.model, X[[0]], features=[0], schema=X).to_frame()["verdict"].tolist()
    ['decreasing']
    >>> line = twin.to_frame().iloc[0]
    >>> bool(line["attribution"] == line["twin_attribution"])
    True
    """
    _require_a_target(attribution, shape, method)
    refuse_changes(feature)
    scale = scale or ("raw" if "raw" in adapt(model).scales else None)
    if schema is None and not isinstance(background, str | None):
        axes = [len(getattr(each, "shape", ())) for each in (x, background)]
        one_image = axes[0] > max(2, axes[1]) and len(x) == 1
        schema = background = as_one_or_more(background, as_rows(x) if one_image else None)
    row = _one_row(x, schema)
    study = open_study(model, row, output, scale, schema, rng, n_jobs, progress, needs_schema=False)
    if study.output.scale == DECISION or study.adapter.scorer is not None:
        raise InputError(
            "A twin adds a term to a score, and a decision is none. Forge a twin of the model "
            "that gives the score, on one of its own scales."
        )
    if study.relater is not None:
        alone = "A twin moves one column alone, so formulas and groups are not followed."
        study = dataclasses.replace(study, notes=(alone,))
    study = study.unrelated()
    study = dataclasses.replace(study, table=study.table.unsaturated())
    findings = ProbeQuestion([feature], radius, delta)(study)
    cell, axis = findings.to_frame().iloc[0], findings._context.neighbourhoods.axes[0]
    line = Line(study.oracle, study.table, axis, int(study.columns[0]))
    baseline = choose_background(study, background)
    baselines = line.position(baseline.of(study.table.values[0], study.table))
    _require_background_outside(line, cell, baselines)

    ramp = _RAMPS[method] * (cell["right"] - cell["left"])
    term, notes = _shape_term(study, line, findings, shape, ramp)
    original = most_exact(study, method, baseline)
    original.warn()
    before = float(original.values[0, _touched(line)].sum())
    wanted = before if attribution is None else float(attribution)
    # A term t moves the feature's attribution by t(x) - E t(X), and moves no other.
    mean = term(np.array([cell["value"]]))[0] - term(baselines).mean() - (wanted - before)
    reference_rows = _reference_rows(study, line, term, baselines)
    correction = terms.correction(
        mean, baselines, cell["left"], cell["right"], ramp, reference_rows
    )
    term = AddedTerm(line, (term.offset + correction).simplified(), term.gate)

    twin = _model(study, term)
    context = TwinContext(study, twin, term, findings, baseline, method, _touched(line))
    targets = {
        "method": method,
        "shape": shape if isinstance(shape, str | None) else "as given",
        "attribution": None if attribution is None else wanted,
    }
    provenance = study.provenance(
        [*findings.notes, *notes, *original.notes],
        **targets,
        radius=float(radius),
        background=baseline.record,
    )
    provenance["output"] = study.output.words(line.column)
    return Twin(context.tables(before, wanted), provenance, context)


def _require_a_target(attribution: float | None, shape: ShapeLike, method: str) -> None:
    one_of("method", method, list(_RAMPS))
    if attribution is None and shape is None:
        raise InputError(
            "The twin would be the model itself. Give ",
            Argument("attribution"),
            ", ",
            Argument("shape"),
            ", or both.",
        )
    if not callable(shape):
        one_of("shape", shape, [*_SIGNS, None])
    finite = isinstance(attribution, numbers.Real) and math.isfinite(attribution)
    if attribution is not None and not finite:
        raise InputError(f"attribution is {attribution!r}. Give a finite number.")


def _one_row(x: TableLike, schema: SchemaLike) -> Rows:
    has_rows = not isinstance(schema, Schema | str | None) and hasattr(schema, "shape")
    rows = as_rows(as_one_or_more(x, as_rows(schema) if has_rows else None), "x")
    if len(rows) != 1:
        raise InputError(f"x has {len(rows)} rows. Give one, such as X[[0]] or X.iloc[[0]].")
    return rows


def _touched(line: Line) -> Array:
    """The cells of a row whose attributions add up to the feature's."""
    if line.axis.path is None:
        return line.direction > 0
    return paths.weights(line.axis.line, line.table.shape).ravel() > 0


def _require_background_outside(line: Line, cell: pd.Series, baselines: Array) -> None:
    name = repr(line.axis.name)
    if not line.axis.ordered:
        raise InputError(
            f"{name} has no order, so its neighbourhood is all its values, and nothing lies "
            "outside it to hide a correction. Choose a numeric feature."
        )
    if cell["verdict"] == "missing":
        raise InputError(f"{name} is missing in this row. Choose a row in which it has a value.")
    if cell["verdict"] == "untested" or not line.direction.any():
        raise InputError(f"{name} can't move in this row. Give a schema with wider bounds.")
    if not ((baselines < cell["left"]) | (baselines > cell["right"])).any():
        raise InputError(
            f"The theorem needs background outside the neighbourhood, but every value of {name} "
            f"there lies within {cell['left']:.6g} to {cell['right']:.6g}. Use a smaller radius "
            "or delta, or a wider background."
        )


def _output_spread(study: Study) -> float:
    outputs = np.append(study.reference_outputs, study.predictions)
    return spread(outputs) or max(1.0, float(np.abs(outputs).max()))


def _shape_term(
    study: Study, line: Line, findings: Findings, shape: ShapeLike, ramp: float
) -> tuple[AddedTerm, list[str]]:
    """The term `k`. A named shape is a straight line through the row's own prediction."""
    cell, notes = findings.to_frame().iloc[0], list[str]()
    ends = np.array([cell["left"], cell["right"]])
    if shape is None:
        return AddedTerm(line, terms.constant(ends[0], ends[1], 0)), notes
    if callable(shape):
        wanted, error = terms.interpolated(shape, [*ends, cell["value"]], line.axis.lattice)
        if error > 1e-6 * np.ptp(wanted.y):
            notes.append(f"The twin follows the shape to within about {error:.1g}.")
    else:
        rise = _SIGNS[shape] * max(cell["highest"] - cell["lowest"], 0.1 * _output_spread(study))
        wanted = PiecewiseLinear(
            ends, cell["prediction"] + rise * (ends - cell["value"]) / np.ptp(ends)
        )
    if cell["guarantee"] != Guarantee.EXACT or not _is_piecewise_linear(study, line):
        return AddedTerm(line, wanted.tapered(ramp), terms.constant(*ends).tapered(ramp)), notes
    curve = findings.curve(0, line.axis.name).drop_duplicates("value")
    own = PiecewiseLinear(curve["value"].to_numpy(), curve["prediction"].to_numpy())
    return AddedTerm(line, (wanted + own * -1).tapered(ramp)), notes


def _is_piecewise_linear(study: Study, line: Line) -> bool:
    parsed = study.parsed
    return (
        isinstance(parsed, ParsedModel)
        and isinstance(parsed.structure, Network)
        and parsed.structure.is_piecewise_linear
        and parsed.links[study.output.scale] in LINEAR_LINKS
        and all(
            each.shape <= Dependence.AFFINE for each in parsed.inputs_of(line.axis.column).values()
        )
    )


def _reference_rows(
    study: Study, line: Line, shaping: AddedTerm, baselines: Array
) -> ReferenceRows:
    """Some reference rows, and the baselines: a spike on one that is no such row is not free."""
    rows = draws.sample(len(study.reference), 2_000, study.seed)
    u = line.position(study.reference.values[rows])
    outputs = study.outputs_of(study.reference_scores[rows], line.column) + shaping(u)
    unseen = np.setdiff1d(baselines, u)
    u, outputs = np.append(u, unseen), np.append(outputs, np.full(len(unseen), np.nan))
    return ReferenceRows(u, outputs, _output_spread(study), study.output.scale == "probability")


def _model(study: Study, term: AddedTerm) -> TwinCallable:
    if not differentiation.is_torch(study) or study.adapter.declared is not None:
        return TwinModel(term)
    from paribus.questions.forge.torch_model import TwinModule

    return TwinModule(term)
