"""`compare`: where a new model differs from an old one."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Literal, get_args

import pandas as pd

from paribus.core.aliases import Level, ModelLike, Provenance, Scale, TableLike
from paribus.core.arrays import Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError, amount, one_of
from paribus.core.isolation import isolated
from paribus.data.schema import SchemaLike
from paribus.questions.compare.effects import effects_of
from paribus.questions.compare.everywhere import Extent, everywhere, on_rows
from paribus.questions.compare.pair import Pair, open_pair
from paribus.questions.compare.result import Comparison
from paribus.questions.compare.thresholds import by_decision
from paribus.study import groups
from paribus.study.solver import NEAR_QUERIES, EngineLike, plan_of, settings_of

Scope = Literal["rows", "all"]
_ANY_FLIP = 0.5
"""The tolerance for decisions, which are 0 or 1."""
_DECISIONS_OPEN = (
    "The scores are equivalent, but the models decide by other rules, and it is not proved that no "
    "decision changes. Compare them with scale='decision' to see why."
)


@isolated
@shared_parameters
def compare(
    old: ModelLike,
    new: ModelLike,
    X: TableLike,
    *,
    cutoff: float | None = None,
    by: "groups.Groups | None" = None,
    scope: Scope = "rows",
    tolerance: float | None = None,
    time_limit: float = 60.0,
    engine: EngineLike = "auto",
    output: Level | tuple[Level, Level] | None = None,
    scale: Scale | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Find how a new model's output differs from an old one's, on some rows or on every input.

    The two may come from different libraries. Their columns are matched by name, and their classes
    and levels by label.

    Parameters
    ----------
    old, new : estimator, booster, module, callable or Model
        Two models, each of any kind that `probe` takes. They are never changed.
    X : DataFrame, array, sparse matrix or tensor
        The rows to compare them on, with every column that either takes.
    cutoff : float, default=None
        A row reaches it where its output is at least this. Rows that reach it in one model only
        are counted as swapped.
    by : str, int or array-like, default=None
        Groups for the summary: a column of X, or one label per row. Numbers with more than 12
        values are cut into five ranges.
    scope : {"rows", "all"}, default="rows"
        "all" also searches every input that the schema allows for the largest difference. For
        trees, scorecards and linear models that ends in a proof.
    tolerance : float, default=None
        The difference that counts as none. By default 0.0001 for a probability, and otherwise
        0.0001 of the span of the old model's output. That covers rounding in float32.
    time_limit : float, default=60.0
        The work that the search over all inputs may do, in seconds of an idle core. It then gives
        both ends: the largest difference found, and one that none exceeds.
    {engine}
    output : class label, int or a pair of them, default=None
        The class to compare, by its label. By default the old model's second of two. Where the
        models label it differently, give the old one's label and the new one's.
    {scale, schema, rng, n_jobs, progress}

    Returns
    -------
    Comparison
        One line per row, with its `old` and `new` output, their `change`, and with a cut-off
        `swap`: "in" if it newly reaches the cut-off, and "out" if it no longer does.

    Raises
    ------
    InputError
        If an argument or the data can't be used, or the models' columns, classes or scales can be
        matched in more than one way.
    ModelError
        If a model can't be asked, or answers differently when asked twice.
    NotExactError
        If `engine="exact"` and no exact answer can be had.

    Examples
    --------
    >>> import paribus
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X = paribus.credit_data()[0][["Age", "Amount"]].head(200)
    >>> old = DecisionTreeRegressor().fit(X, X["Amount"] > 1000)
    >>> new = DecisionTreeRegressor().fit(X, X["Amount"] > 1200)
    >>> comparison = paribus.compare(old, new, X, cutoff=0.5, scope="all")
    >>> comparison.worst, comparison.equivalent
    (1.0, False)
    >>> set(comparison.to_frame()["swap"]) == {"", "out"}
    True
    """
    question = CompareQuestion(cutoff, by, scope, tolerance, time_limit, engine)
    return question(open_pair(old, new, X, output, scale, schema, rng, n_jobs, progress))


@dataclass(frozen=True)
class CompareQuestion:
    """The question, apart from the models that it is put to."""

    cutoff: float | None
    by: "groups.Groups | None"
    scope: str
    tolerance: float | None
    time_limit: float
    engine: EngineLike = "auto"

    def __post_init__(self) -> None:
        one_of("scope", self.scope, get_args(Scope))
        amount("time_limit", self.time_limit)
        plan_of(self.engine, NEAR_QUERIES)
        cutoff = 0.0 if self.cutoff is None else self.cutoff
        is_number = isinstance(cutoff, numbers.Real) and not isinstance(cutoff, bool)
        if not (is_number and math.isfinite(cutoff)):
            raise InputError(f"cutoff is {cutoff!r}. Give a finite number on the output's scale.")

    def __call__(self, pair: Pair) -> Comparison:
        cutoff = None if self.cutoff is None else float(self.cutoff)
        pair.old.require_reachable("The cut-off", cutoff or 0)
        given = self.tolerance
        tolerance = pair.negligible if given is None else pair.old.tolerance(given)
        lines = _lines(pair, cutoff)
        if self.by is not None:
            lines["group"] = groups.groups_of(self.by, pair.old.described, len(lines))
        effects, notes = effects_of(pair, self.engine)
        extent = on_rows(pair)
        if self.scope == "all":
            extent = everywhere(pair, cutoff, tolerance, self.engine, self.time_limit)
        answer = self._answer(pair, extent, tolerance)
        if deciding := by_decision(pair, tolerance):
            extent, answer = self._with_decisions(deciding, extent, answer)
        found = extent.found
        tables = {"main": lines, "effects": effects, "witness": found.frame}
        tables |= {"changes": found.changes}
        tables |= {} if extent.regions is None else {"regions": extent.regions}
        provenance = pair.old.provenance(
            [*pair.notes, *notes, *extent.notes],
            scope=self.scope,
            cutoff=cutoff,
            by=None if self.by is None else groups.name_of(self.by),
            tolerance=tolerance,
            time_limit=float(self.time_limit) if self.scope == "all" else None,
            **settings_of(self.engine, plan_of(self.engine, NEAR_QUERIES)),
        )
        provenance |= _about_models(pair) | {"difference": answer}
        return Comparison(tables, provenance, pair.old.described)

    def _with_decisions(
        self, deciding: Pair, extent: Extent, answer: Provenance
    ) -> tuple[Extent, Provenance]:
        """Where the scores agree, the decisions give the verdict and its witness."""
        answer = answer | {"decisions_changed": int(deciding.gaps.sum())}
        if answer["status"] == "different":
            return extent, answer
        own = on_rows(deciding)
        if self.scope == "all" and not own.found.gap:
            own = everywhere(deciding, None, _ANY_FLIP, self.engine, self.time_limit)
        if own.found.gap:
            shown = {"outputs": [own.found.old, own.found.new], "near": own.found.near}
            answer |= {"status": "different", "by_decision": True, **shown}
            return replace(extent, found=own.found), answer
        if answer["status"] == "equivalent" and own.bound > _ANY_FLIP:
            answer["status"] = "undecided"
            extent = replace(extent, notes=[*extent.notes, _DECISIONS_OPEN])
        return extent, answer

    def _answer(self, pair: Pair, extent: Extent, tolerance: float) -> Provenance:
        found = extent.found
        if found.gap > tolerance:
            status = "different"
        elif self.scope == "rows":
            status = "same on rows"
        else:
            status = "equivalent" if extent.bound <= tolerance and not pair.refused else "undecided"
        return {
            "status": status,
            "worst": found.gap,
            "bound": float(extent.bound),
            "finished": bool(extent.finished),
            "outputs": [found.old, found.new],
            "near": found.near,
            "refused": pair.refused,
        }


def _lines(pair: Pair, cutoff: float | None) -> pd.DataFrame:
    old, new = (each.predictions for each in pair.studies)
    columns = {"row": pair.table.positions, "id": pair.old.ids, "old": old, "new": new}
    lines = pd.DataFrame(columns | {"change": new - old})
    if cutoff is not None:
        lines["swap"] = pd.Index(["out", "", "in"]).take(1 + (new >= cutoff) - (old >= cutoff))
    return lines


def _about_models(pair: Pair) -> Provenance:
    models = {
        role: {
            "model": getattr(study.adapter, "inner", study.adapter).description,
            "output": study.output.words(),
            "model_hash": study.adapter.digest(),
        }
        for role, study in zip(("old", "new"), pair.studies, strict=True)
    }
    return {"models": models} | {
        name: ", ".join(f"{each[name] or 'unknown'} ({role})" for role, each in models.items())
        for name in ("model", "model_hash")
    }
