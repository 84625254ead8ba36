"""`review`: every question that a validator signs for, put to one model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from paribus.attribution.methods.registry import METHODS
from paribus.core.aliases import Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import Argument, InputError, amount
from paribus.core.isolation import isolated
from paribus.data.schema import SchemaLike
from paribus.files.saved import file_hash
from paribus.ir.wants import Want, output_for
from paribus.questions.audit.verb import audit
from paribus.questions.check.rules import Rules, as_rules
from paribus.questions.check.verb import check
from paribus.questions.compare.verb import compare
from paribus.questions.reasons.verb import reasons
from paribus.questions.recourse.aims import aim_of
from paribus.questions.recourse.verb import recourse
from paribus.questions.review.result import Review
from paribus.study.breakdown import reference_among
from paribus.study.groups import Grouping, Groups, labels_of, require_same_rows
from paribus.study.opening import open_study
from paribus.study.result import Reference, Result
from paribus.study.study import Study

_MAX_CHANGES = 3
_PLAN_SHARE = 1 / 40
"""Of the time limit, for each row's plan."""


@isolated
@shared_parameters
def review(
    model: ModelLike,
    X: TableLike,
    *,
    want: Want,
    rules: Rules | None = None,
    previous: ModelLike | None = None,
    by: "Groups | None" = None,
    reference: Reference = None,
    time_limit: float = 10.0,
    output: Level | None = None,
    scale: Scale | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Review:
    """Question a model in every way that a validator signs for, for one document.

    It runs `check`, `probe`, `recourse` with up to three changes, `reasons`, `compare` over all
    inputs, and an `audit` of SHAP. It computes nothing of its own.

    Parameters
    ----------
    {model, X}
    want : class label, Above, Below or Between
        The decision that applicants want, as for `recourse`.
    rules : path, Rule or list of Rule, default=None
        The rules to test. They mean what they do in `check`, whatever is wanted.
    previous : model, default=None
        The model that this one replaces.
    {by, reference}
    time_limit : float, default=10.0
        The seconds for each search over all inputs. One row's plan gets a fortieth of that.
    {output, scale, schema, rng, n_jobs, progress}

    Returns
    -------
    Review
        One line for each finding, failures first. Its `report(path)` writes the document, and
        `results` holds what each verb returned.

    Raises
    ------
    InputError
        If an argument or the data can't be used. A rule that fails raises nothing: see `passed`.

    Examples
    --------
    >>> import paribus
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X = paribus.credit_data()[0][["Age", "Amount"]].head(100)
    >>> model = DecisionTreeRegressor().fit(X, X["Age"] > 40)
    >>> rule = paribus.Rule("Age", "flat")
    >>> found = paribus.review(model, X, want=paribus.Above(0.5), rules=rule)
    >>> found.to_frame()[["topic", "status"]].head(1)
       topic  status
    0  rules  failed
    """
    files = {"Rules": rules, "Schema": schema}
    named = {role: Path(each) for role, each in files.items() if isinstance(each, str | PathLike)}
    shared = {"scale": scale, "schema": schema, "rng": rng, "n_jobs": n_jobs, "progress": progress}
    question = ReviewQuestion(want, rules, previous, by, reference, time_limit, output, named)
    return question(model, X, **shared)


@dataclass(frozen=True)
class ReviewQuestion:
    """`files` names where the inputs came from, by their role."""

    want: Want
    rules: Rules | None
    previous: ModelLike | None
    by: "Groups | None"
    reference: Reference
    time_limit: float
    output: Level | None
    files: Mapping[str, Path] = field(default_factory=dict)

    def __call__(self, model: ModelLike, X: TableLike, **shared: Any) -> Review:
        limit, want = amount("time_limit", self.time_limit), self.want
        rules = None if self.rules is None else as_rules(self.rules)
        study = open_study(model, X, output_for(want, self.output), **shared)
        if not study.table.columns:
            raise InputError("A review needs a table. For images, use audit.")
        aim, labels = aim_of(want, study), self._labels(study)
        shared["rng"] = study.seed
        parts: dict[str, Result] = {}
        if rules is not None:
            parts["check"] = check(model, X, rules, time_limit=limit, output=self.output, **shared)
        shared["output"] = output_for(want, self.output)
        if self.previous is not None:
            keys: dict[str, Any] = {"want": want, "scope": "all"}
            parts["compare"] = compare(self.previous, model, X, time_limit=limit, **keys, **shared)
        method = "shap" if METHODS["tree_shap"].why_unsupported(study.unrelated()) else "tree_shap"
        scored = audit(model, X, methods=method, **shared)  # type: ignore[arg-type]
        shared |= {"want": want, "time_limit": limit * _PLAN_SHARE}
        parts |= {
            "probe": scored.findings,
            "recourse": recourse(model, X, max_changes=_MAX_CHANGES, **shared),
            "reasons": reasons(model, X, **shared),
            "audit": scored,
        }
        notes = [note for part in parts.values() for note in part.notes]
        by = None if labels is None else ", ".join(labels)
        provenance = study.provenance(notes, want=aim.words, by=by, time_limit=limit)
        provenance["files"] = {
            role: {"name": path.name, "hash": file_hash(path) if path.is_file() else None}
            for role, path in self.files.items()
        }
        return Review._of(parts, provenance)._grouped(labels, self.reference)

    def _labels(self, study: Study) -> pd.DataFrame | None:
        """Found first, so that a wrong name costs no work."""
        if self.by is None:
            if self.reference is not None:
                raise InputError("A reference is one of the groups. Give ", Argument("by"), " too.")
            return None
        require_same_rows(self.by, study.ids)
        labels = labels_of(self.by, lambda: study.described, len(study.table))
        if self.reference is not None:
            reference_among(self.reference, Grouping.of(labels).groups)
        return labels
