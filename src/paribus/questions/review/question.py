"""The questions of a review, which are all put to one study of the model."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from paribus.attribution.methods.registry import METHODS
from paribus.core.aliases import Level, ModelLike, Provenance, TableLike
from paribus.core.errors import Argument, InputError, amount
from paribus.core.isolation import muted
from paribus.data.learning.formulas import Formula
from paribus.data.rows import as_rows
from paribus.data.totals import without_totals
from paribus.engines.first_run import compiling_ahead
from paribus.files.saved import file_hash
from paribus.ir.adapter import Adapter
from paribus.ir.decisions import DECISION
from paribus.ir.output import Output, choose_output
from paribus.ir.wants import Between, CutOff, Want, output_for
from paribus.models.policies.policy import CLASSES
from paribus.models.policies.public import Policy
from paribus.questions.audit.result import Audit
from paribus.questions.audit.tasks import as_tasks
from paribus.questions.audit.verb import audit_of
from paribus.questions.check.result import CheckReport
from paribus.questions.check.rules import Rule, default_output
from paribus.questions.check.verb import CheckQuestion
from paribus.questions.compare.facts import Facts, PerRow
from paribus.questions.compare.pair import offered_to, open_pair
from paribus.questions.compare.question import CompareQuestion
from paribus.questions.probe.verb import ProbeQuestion
from paribus.questions.reasons.verb import MARGIN, ReasonsQuestion
from paribus.questions.recourse import warm_up
from paribus.questions.recourse.aims import aim_of
from paribus.questions.recourse.verb import RecourseQuestion
from paribus.questions.review import inputs
from paribus.questions.review.result import Review
from paribus.streaming.streamable import Question
from paribus.study.breakdown import reference_among
from paribus.study.groups import Grouping, Groups, labels_of, require_same_rows
from paribus.study.opening import NOT_TAKEN, open_study
from paribus.study.result import Reference, Result
from paribus.study.study import Study

_MAX_CHANGES = 3
"""More is no advice that an applicant would follow."""
_PLAN_SHARE = 1 / 40
"""Of the time limit, for each row's plan."""
_ERROR = 0.02
"""Of each span: about what rounding and a stale record do to an amount."""
_STABILITY_ROWS = 1_000
"""These many give a share to within three points, at a cost that does not grow with the table."""
_DECIDING = ("recourse", "reasons")


@dataclass(frozen=True)
class _Checking:
    """Rules mean what they do in `check`: they are about its `output`, whatever is wanted."""

    result = CheckReport
    question: CheckQuestion
    output: Output

    def __call__(self, study: Study) -> CheckReport:
        return self.question(study.about(self.output))


@dataclass(frozen=True)
class ReviewQuestion:
    """`output` is the one that the user named, if any. Without a `want`, there is no decision."""

    want: Want | None
    rules: list[Rule] | None
    output: Level | None
    time_limit: float
    y: PerRow = None

    def __post_init__(self) -> None:
        amount("time_limit", self.time_limit)

    def about(self, model: Adapter, has_previous: bool, scale: str | None) -> Self:
        """What is wanted of a policy goes without saying."""
        if self.y is not None and not has_previous:
            raise InputError(
                "The real outcomes show what a new model gains or loses. Give ",
                Argument("previous"),
                " too, or leave them out.",
            )
        is_policy = model.scorer is not None and model.classes == CLASSES
        if self.want is None and is_policy and scale in (None, DECISION):
            return replace(self, want=CLASSES[1])
        return self

    def verbs(self, has_previous: bool) -> list[str]:
        """Those that are put to every row of a table."""
        is_asked = {"check": self.rules is not None, "compare": has_previous, "probe": True}
        is_asked |= dict.fromkeys(["recourse", "reasons"], self.want is not None)
        return [verb for verb, asked in is_asked.items() if asked]

    @property
    def comparing(self) -> CompareQuestion:
        return CompareQuestion(self.want, Facts(self.y), scope="all", time_limit=self.time_limit)

    def prepared(self, verb: str, study: Study) -> Question:
        """What "check", "probe", "recourse" or "reasons" asks of rows like these."""
        if self.want is not None:
            aim_of(self.want, study)  # What can't be wanted is refused before any work.
        if verb == "check":
            rules, own = self.rules or [], study.output
            label = default_output(rules, study.adapter, self.output)
            output = choose_output(study.adapter, label, own.scale, study.scores.shape[1])
            question = CheckQuestion(rules, time_limit=self.time_limit)
            return _Checking(question.validated(study.about(output)), output)
        keys: dict[str, Any] = {"margin": MARGIN, "time_limit": self.time_limit * _PLAN_SHARE}
        if verb == "recourse":
            return RecourseQuestion(self.want, max_changes=_MAX_CHANGES, **keys)
        if verb == "reasons":
            return ReasonsQuestion(self.want, **keys)
        return ProbeQuestion()

    def audit(self, study: Study) -> Audit:
        is_tree = not METHODS["tree_shap"].why_unsupported(study.unrelated())
        return audit_of(study, ProbeQuestion(), as_tasks(None), "tree_shap" if is_tree else "shap")

    def stability(self, study: Study) -> dict[str, Result]:
        """Whether small errors in the data change decisions. Nothing if there are none."""
        if self.want is None:
            return {}
        study = thinned(study, _STABILITY_ROWS, "Stability is tested")
        if not isinstance(self.want, CutOff | Between):
            study = study.deciding(self.want)
        elif study.output.scale != study.adapter.scales[0]:  # A policy decides by its usual score.
            return {}
        elif study.output.scale != DECISION:
            study = _behind(self.want, study)
        rule = Rule(expect="flat", scope="near", scale=DECISION, around=_ERROR, name="Stability")
        return {"stability": CheckQuestion([rule], "auto", self.time_limit).validated(study)(study)}

    def in_memory(
        self,
        model: Adapter,
        previous: ModelLike | None,
        X: TableLike,
        by: "Groups | None",
        reference: Reference,
        files: Mapping[str, Path],
        **shared: Any,
    ) -> Review:
        if not inputs.is_table(model, X, self.rules or ()):
            asked = self.want, self.rules, self.y, self.time_limit
            parts = inputs.asked(model, previous, X, *asked, output=self.output, **shared)
            return self._of_inputs(parts, files)._grouped(by, reference)
        output, given = output_for(self.want, self.output), without_totals(as_rows(X))
        aside = [self.y] if isinstance(self.y, str) else []
        study = open_study(model, offered_to([model], given, aside), output, **shared)
        verbs = self.verbs(previous is not None)
        deciding = {verb: self.prepared(verb, study) for verb in verbs if verb in _DECIDING}
        labels, shared["rng"] = _labels(study, by, reference), study.seed

        @compiling_ahead(warm_up.__name__, study.n_jobs)
        def of_a_table() -> dict[str, Result]:
            parts: dict[str, Result] = {}
            if self.rules is not None:
                parts["check"] = self.prepared("check", study)(study)
            if previous is not None:
                pair = open_pair(previous, model, given, output, aside=aside, **shared)
                pair.new.refutations.extend(study.refutations)
                parts["compare"] = self.comparing(pair)
            audit = self.audit(study)
            parts["probe"] = audit.findings
            parts |= {verb: question(study) for verb, question in deciding.items()}
            return parts | {"audit": audit} | self.stability(study)

        names = None if labels is None else list(labels)
        review = self.assembled(study, study.unless_refuted(of_a_table), names, files)
        return review._grouped(labels, reference)

    def assembled(
        self,
        study: Study,
        parts: Mapping[str, Result],
        by: list[str] | None,
        files: Mapping[str, Path],
    ) -> Review:
        """`files` names where the inputs came from, by their role. `study` may be of a sample."""
        # The comparison's list is that of the previous model, and may have the outcomes in it.
        notes = [n for part in parts.values() for n in part.notes if not n.startswith(NOT_TAKEN)]
        provenance = study.provenance(
            notes,
            want=None if self.want is None else aim_of(self.want, study).words,
            by=by and ", ".join(by),
            time_limit=float(self.time_limit),
        )
        whole = parts["probe"]._provenance
        provenance |= {key: whole[key] for key in ("rows", "data_hash", "streamed") if key in whole}
        provenance |= _about_columns(study) | _about_decision(self.want, study)
        return Review._of(parts, provenance | _origin(files))

    def _of_inputs(self, parts: Mapping[str, Result], files: Mapping[str, Path]) -> Review:
        notes = dict.fromkeys(note for part in parts.values() for note in part.notes)
        settings = {"want": None, "by": None, "time_limit": float(self.time_limit)}
        own = {"inputs": True, "notes": list(notes), "settings": settings}
        return Review._of(parts, parts["shortcuts"].provenance | own | _origin(files))


def thinned(study: Study, most: int, what: str) -> Study:
    """Evenly drawn rows, with a note on `what` is done with them."""
    if len(study.table) <= most:
        return study
    rows = np.linspace(0, len(study.table) - 1, most).astype(np.int64)
    given = study.given.take(rows)
    given.labels = study.ids[rows]
    note = f"{what} on {most:,} rows drawn from X."
    return replace(study, notes=(*study.notes, note)).on(given, np.arange(most))


def _behind(want: CutOff | Between, study: Study) -> Study:
    """About the decision that a cut-off makes of the score."""
    own = study.output
    label = own.classes[own.column or 0] if len(own.classes) > 1 else None
    policy = Policy(study.adapter, approve=want, output=label)
    with muted():  # What is said of the rows has been said once.
        opened = open_study(policy, study.given, None, None, study.schema, study.seed, study.n_jobs)
    opened.refutations.extend(study.refutations)
    return replace(opened, notes=study.notes)


def _origin(files: Mapping[str, Path]) -> Provenance:
    hashes = {
        role: {"name": path.name, "hash": file_hash(path) if path.is_file() else None}
        for role, path in files.items()
    }
    return {"files": hashes, "date": datetime.date.today().isoformat()}


def _about_columns(study: Study) -> Provenance:
    """The columns of which something was `learnt` from rows, and those that are `doubted`."""
    adopted = study.schema._learnt.adopted
    own = {each.column if isinstance(each, Formula) else each.columns[0] for each in adopted}
    learnt = [name for name, each in study.schema.items() if own & {name, *each.columns}]
    doubted = [axis.name for axis in study.table.columns if study.doubts([axis])]
    return {"learnt": list(map(str, learnt)), "doubted": list(map(str, doubted))}


def _about_decision(want: Want | None, study: Study) -> Provenance:
    """For a class that is wanted: the one other class, and the model's own threshold."""
    if want is None or isinstance(want, CutOff | Between):
        return {}
    aim, classes, about = aim_of(want, study), study.output.classes, dict[str, Any]()
    if len(others := [f"class {each!r}" for each in classes]) == 2 and aim.words in others:
        about["other_class"] = others[1 - others.index(aim.words)]
    if aim.column is not None and (own := study.adapter.threshold(aim.column)) is not None:
        about["threshold"] = own.value if own.scale == "probability" else None
    return about


def _labels(study: Study, by: "Groups | None", reference: Reference) -> pd.DataFrame | None:
    """Found first, so that a wrong name costs no work."""
    if by is None:
        if reference is not None:
            raise InputError("A reference is one of the groups. Give ", Argument("by"), " too.")
        return None
    require_same_rows(by, study.ids)
    labels = labels_of(by, lambda: study.described, len(study.table))
    if reference is not None:
        reference_among(reference, Grouping.of(labels).groups)
    return labels
