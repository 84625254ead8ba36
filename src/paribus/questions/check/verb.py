"""`check`: prove each rule on the given rows, or break it with a replayed witness."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, ModelLike, Record, Scale, TableLike
from paribus.core.arrays import Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError, listing, warn
from paribus.core.guarantee import Guarantee
from paribus.core.isolation import isolated
from paribus.data.feature import is_movable
from paribus.data.neighbourhoods import around, axis_for
from paribus.data.schema import SchemaLike
from paribus.ir.output import Output, choose_output, choose_scale
from paribus.models.registry import adapt
from paribus.questions.check import plots
from paribus.questions.check.result import CheckReport, WorstCase
from paribus.questions.check.rules import (
    EXPECTATIONS,
    Rule,
    Rules,
    as_rules,
    default_output,
    is_declared,
    require_known_levels,
)
from paribus.questions.check.tallies import with_status
from paribus.questions.check.violations import Violation, violation_size, within_rounding
from paribus.study.opening import open_study
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike, Solver
from paribus.study.study import Study
from paribus.study.witness import witness_of

_NEVER_MOVED = (
    "The constraints on {} are not tested, since the schema lets none of those move alone."
)


@isolated
@shared_parameters
def check(
    model: ModelLike,
    X: TableLike,
    rules: Rules,
    *,
    engine: EngineLike = "auto",
    output: Level | None = None,
    scale: Scale | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> CheckReport:
    """Test rules such as "risk never rises with income" on every row of X.

    Each rule is proved on these rows, broken with a witness that is replayed through the model, or
    left undecided. A rule's own output and scale come before the arguments of those names.

    Parameters
    ----------
    {model, X}
    rules : path, Rule or list of Rule
        The rules, or a TOML file that holds them.
    {engine, output, scale, schema, rng, n_jobs, progress}

    Returns
    -------
    CheckReport
        One line per `rule`. Its main columns are `status` ("passed", "failed" or "undecided"),
        `violations`, `rows`, `skipped`, `worst` and `guarantee`. `CheckReport` describes them all.

    Raises
    ------
    InputError
        If a rule, an argument or the data can't be used. A rule that fails raises nothing: see
        `CheckReport.raise_for_failures`.
    NotExactError
        If `engine="exact"` and no exact answer can be had.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> rule = paribus.Rule("Age", "never-increases", name="age never hurts")
    >>> report = paribus.check(lambda X: X["Age"] / 100, X, [rule])
    >>> report.to_frame()[["rule", "status", "violations"]]
                  rule  status  violations
    0  age never hurts  failed         100
    """
    question, model = CheckQuestion(as_rules(rules), engine), adapt(model)
    output = default_output(question.rules, model, output)
    study = open_study(model, X, output, scale, schema, rng, n_jobs, progress)
    return question.validated(study)(study)


@dataclass(frozen=True)
class CheckQuestion:
    """The question, apart from the rows that it is put to."""

    result: ClassVar[type[CheckReport]] = CheckReport
    rules: list[Rule]
    engine: EngineLike = "auto"
    notes: tuple[str, ...] = ()

    def validated(self, study: Study) -> "CheckQuestion":
        rules = [
            rule._for_columns(study.table.rows.names, study.adapter.names) for rule in self.rules
        ]
        still = {axis.name for axis in study.table.columns if not is_movable(axis.feature)}
        skipped = [
            old.feature
            for old, rule in zip(self.rules, rules, strict=True)
            if is_declared(old) and rule.feature in still
        ]
        if (
            notes := [warn(_NEVER_MOVED.format(listing(skipped)))]
            if skipped and len(skipped) < len(rules)
            else []
        ):
            rules = [
                rule
                for old, rule in zip(self.rules, rules, strict=True)
                if old.feature not in skipped
            ]
        for number, rule in enumerate(rules, 1):
            try:
                require_known_levels(rule, study.described)
                axis = axis_for(study.table, rule.feature)
                if not axis.ordered and axis.feature.ranks is None and rule.expect != "flat":
                    raise InputError(
                        f"{rule.feature!r} is a category, so it can only be 'flat'. If its levels "
                        "have an order, list them from low to high in a schema, with ordered=True."
                    )
                if _output_of(study, rule).column is None:
                    raise InputError("The model has several classes. Name one with output.")
            except InputError as error:
                raise InputError(f"Rule {number} ({rule.name}): ", *error.args) from error
        return replace(self, rules=rules, notes=tuple(notes))

    def __call__(self, study: Study) -> CheckReport:
        lines, worst, solvers = zip(*(self._tally(study, rule) for rule in self.rules), strict=True)
        provenance = study.provenance(
            [
                *self.notes,
                *study.cautions([solver.neighbourhoods.axes[0] for solver in solvers]),
                *(note for solver in solvers for note in solver.notes),
            ],
            rules=[rule.recorded() for rule in self.rules],
            **solvers[0].settings(),
        )
        provenance["output"] = "; ".join(dict.fromkeys(line["output"] for line in lines))
        table = with_status(pd.DataFrame(list(lines), dtype=object), self.rules)
        return CheckReport({"main": table}, provenance, list(worst))

    def _tally(self, study: Study, rule: Rule) -> tuple[Record, WorstCase | None, Solver]:
        study = study.about(_output_of(study, rule))
        study.warn_if_percentage(f"The tolerance of {rule.name!r}", rule.tolerance)
        study.warn_if_percentage(f"The cutoff of {rule.name!r}", rule.cutoff or 0)
        axis = axis_for(study.table, rule.feature)
        neighbourhoods = around(study.table, [axis], rule.radius, rule.delta, study.seed)
        selected = rule.selects(study.described)
        tested = selected & (neighbourhoods.askable & ~neighbourhoods.single)[:, 0]
        if not axis.ordered and rule.expect != "flat":
            tested &= neighbourhoods.value[:, 0] < len(axis.feature.levels)
        solver, limit = (
            Solver(study, neighbourhoods, self.engine, WHOLE_RANGE_QUERIES),
            rule.tolerance + study.rounding,
        )
        forbidden = EXPECTATIONS[rule.expect]
        answers, bound = solver.run(Violation(forbidden, rule.cutoff), 4, tested[:, None])
        found, bound = answers[tested, 0], bound[tested, 0]
        size, flips = found.T[:2]
        rounded = within_rounding(solver, rule, np.flatnonzero(tested), found)
        broken, witness, row, worst = size > limit, None, None, None
        if broken.any():
            row = int(np.flatnonzero(tested)[size.argmax()])
            curve = solver.curve(row, 0)
            assert curve is not None
            witness = witness_of(curve, study.oracle, forbidden)
            witness = (
                witness
                if violation_size(rule, witness) > rule.tolerance + study.rounding / 2
                else None
            )
            worst = (
                WorstCase(witness, plots.violation_curve(curve, witness, rule.name))
                if witness
                else None
            )
        line = {
            "rule": rule.name,
            "feature": axis.name,
            "scope": "rows",
            "violations": int(broken.sum()),
            "rows": int(tested.sum()),
            "skipped": int((selected & ~tested).sum()),
            "worst": size.max() if len(size) else np.nan,
            "guarantee": Guarantee.of(bound).value,
            "output": study.output.words(),
            "unproved": int((~broken & ~rounded & ~(size + bound <= limit)).sum()),
            "flips": np.nan if rule.cutoff is None else flips[broken].sum(),
            "low": neighbourhoods.left[tested].min() if axis.ordered and tested.any() else np.nan,
            "high": neighbourhoods.right[tested].max() if axis.ordered and tested.any() else np.nan,
            "witness_row": witness and witness.row,
            "witness_id": witness and study.ids[[row]].tolist()[0],
            "witness_from": witness and witness.values[0],
            "witness_to": witness and witness.values[1],
            "output_from": witness.outputs[0] if witness else np.nan,
            "output_to": witness.outputs[1] if witness else np.nan,
            "in_bulk": witness and witness.in_bulk,
            "within_rounding": int(rounded.sum()),
        }
        return line, worst, solver


def _output_of(study: Study, rule: Rule) -> Output:
    scale = choose_scale(study.adapter, rule.scale) if rule.scale else study.output.scale
    default = study.output
    label = (
        rule.output
        if rule.output is not None or default.column is None
        else default.classes[default.column]
    )
    return choose_output(study.adapter, label, scale, len(default.classes))
