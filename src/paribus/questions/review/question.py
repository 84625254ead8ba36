"""The questions of a review, which are all put to one study of the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from paribus.attribution.methods.registry import METHODS
from paribus.core.aliases import Level, ModelLike, TableLike
from paribus.core.errors import Argument, InputError, amount
from paribus.engines.first_run import compiling_ahead
from paribus.files.saved import file_hash
from paribus.ir.output import Output, choose_output
from paribus.ir.wants import Want, output_for
from paribus.models.registry import adapt
from paribus.questions.audit.result import Audit
from paribus.questions.audit.tasks import as_tasks
from paribus.questions.audit.verb import audit_of
from paribus.questions.check.result import CheckReport
from paribus.questions.check.rules import Rule, default_output
from paribus.questions.check.verb import CheckQuestion
from paribus.questions.compare.pair import open_pair
from paribus.questions.compare.question import CompareQuestion
from paribus.questions.probe.verb import ProbeQuestion
from paribus.questions.reasons.verb import MARGIN, ReasonsQuestion
from paribus.questions.recourse import warm_up
from paribus.questions.recourse.aims import aim_of
from paribus.questions.recourse.verb import RecourseQuestion
from paribus.questions.review.result import Review
from paribus.streaming.streamable import Question
from paribus.study.breakdown import reference_among
from paribus.study.groups import Grouping, Groups, labels_of, require_same_rows
from paribus.study.opening import open_study
from paribus.study.result import Reference, Result
from paribus.study.study import Study

_MAX_CHANGES = 3
"""More is no advice that an applicant would follow."""
_PLAN_SHARE = 1 / 40
"""Of the time limit, for each row's plan."""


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
    """`output` is the one that the user named, if any."""

    want: Want
    rules: list[Rule] | None
    output: Level | None
    time_limit: float

    def __post_init__(self) -> None:
        amount("time_limit", self.time_limit)

    @property
    def comparing(self) -> CompareQuestion:
        return CompareQuestion(self.want, scope="all", time_limit=self.time_limit)

    def prepared(self, verb: str, study: Study) -> Question:
        """What "check", "probe", "recourse" or "reasons" asks of rows like these."""
        if not study.table.columns:
            raise InputError("A review needs a table. For images, use audit.")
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

    def in_memory(
        self,
        model: ModelLike,
        previous: ModelLike | None,
        X: TableLike,
        by: "Groups | None",
        reference: Reference,
        files: Mapping[str, Path],
        **shared: Any,
    ) -> Review:
        output, adapter = output_for(self.want, self.output), adapt(model)
        study = open_study(adapter, X, output, **shared)
        plans, reasons = (self.prepared(verb, study) for verb in ("recourse", "reasons"))
        labels, shared["rng"] = _labels(study, by, reference), study.seed

        @compiling_ahead(warm_up.__name__, study.n_jobs)
        def asked() -> dict[str, Result]:
            parts: dict[str, Result] = {}
            if self.rules is not None:
                parts["check"] = self.prepared("check", study)(study)
            if previous is not None:
                pair = open_pair(previous, adapter, study.given, output, **shared)
                pair.new.refutations.extend(study.refutations)
                parts["compare"] = self.comparing(pair)
            audit = self.audit(study)
            parts |= {"probe": audit.findings, "recourse": plans(study)}
            return parts | {"reasons": reasons(study), "audit": audit}

        names = None if labels is None else list(labels)
        review = self.assembled(study, study.unless_refuted(asked), names, files)
        return review._grouped(labels, reference)

    def assembled(
        self,
        study: Study,
        parts: Mapping[str, Result],
        by: list[str] | None,
        files: Mapping[str, Path],
    ) -> Review:
        """`files` names where the inputs came from, by their role. `study` may be of a sample."""
        provenance = study.provenance(
            [note for part in parts.values() for note in part.notes],
            want=aim_of(self.want, study).words,
            by=by and ", ".join(by),
            time_limit=float(self.time_limit),
        )
        provenance |= {key: parts["probe"]._provenance[key] for key in ("rows", "data_hash")}
        provenance["files"] = {
            role: {"name": path.name, "hash": file_hash(path) if path.is_file() else None}
            for role, path in files.items()
        }
        return Review._of(parts, provenance)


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
