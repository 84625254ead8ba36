"""`check`: prove each rule on the given rows, or break it with a replayed witness."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import pandas as pd

from paribus.core.aliases import Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError, amount, listing, warn
from paribus.core.isolation import isolated
from paribus.data.feature import is_movable
from paribus.data.neighbourhoods import axis_for
from paribus.data.schema import SchemaLike
from paribus.ir.output import Output
from paribus.models.registry import adapt
from paribus.questions.check import on_rows
from paribus.questions.check.everywhere import on_all_inputs
from paribus.questions.check.result import CheckReport
from paribus.questions.check.rules import (
    Rule,
    Rules,
    Scope,
    as_rules,
    default_output,
    in_scope,
    is_declared,
    require_known_levels,
)
from paribus.questions.check.tallies import Tally, curves_of, with_status
from paribus.study.opening import open_study
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike, plan_of, settings_of
from paribus.study.study import Study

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
    scope: Scope | None = None,
    time_limit: float = 10.0,
) -> CheckReport:
    """Test rules such as "risk never rises with income" on every row of X, or on all inputs.

    Each rule is proved, broken with a witness that is replayed through the model, or left
    undecided. A rule's own output and scale come before the arguments of those names.

    Parameters
    ----------
    {model, X}
    rules : path, Rule or list of Rule
        The rules, or a TOML file that holds them.
    {engine, output, scale, schema, rng, n_jobs, progress}
    scope : {"rows", "all"}, optional
        The scope of every rule, in place of its own. With "all", a rule is about every input that
        the schema allows.
    time_limit : float, default=10.0
        The seconds that the search may take for each rule about all inputs. One that is then
        neither proved nor broken is undecided.

    Returns
    -------
    CheckReport
        One line per `rule`. Its main columns are `status` ("passed", "failed" or "undecided"),
        `violations`, `rows`, `skipped`, `worst`, `bound` and `guarantee`. `CheckReport` describes
        them all.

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
    question = CheckQuestion(in_scope(as_rules(rules), scope), engine, time_limit)
    model = adapt(model)
    output = default_output(question.rules, model, output)
    study = open_study(
        model, X, output, scale, schema, rng, n_jobs, progress, features=question.features
    )
    return question.validated(study)(study)


@dataclass(frozen=True)
class CheckQuestion:
    """The question, apart from the rows that it is put to.

    Rules about all inputs need no more rows than the schema does. They are `settled` by
    `validated`, so that the partitions of a large table share one answer.
    """

    result: ClassVar[type[CheckReport]] = CheckReport
    rules: list[Rule]
    engine: EngineLike = "auto"
    time_limit: float = 10.0
    notes: tuple[str, ...] = ()
    settled: Mapping[int, Tally] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        amount("time_limit", self.time_limit)

    @property
    def features(self) -> list[object]:
        return [rule.feature for rule in self.rules]

    def validated(self, study: Study) -> "CheckQuestion":
        plan_of(self.engine, WHOLE_RANGE_QUERIES)
        rules, notes = self._movable(study)
        for number, rule in enumerate(rules, 1):
            try:
                _require_fitting(study, rule)
            except InputError as error:
                raise InputError(f"Rule {number} ({rule.name}): ", *error.args) from error
        settled = {
            at: self._tally(study, rule) for at, rule in enumerate(rules) if rule.scope == "all"
        }
        return replace(self, rules=rules, notes=tuple(notes), settled=settled)

    def _movable(self, study: Study) -> tuple[list[Rule], list[str]]:
        """The rules in the table's names, without declared ones on features that never move."""
        names = study.table.rows.names, study.adapter.names
        pairs = [(old, old._for_columns(*names)) for old in self.rules]
        still = {axis.name for axis in study.table.columns if not is_movable(axis.feature)}
        skipped = [old.feature for old, rule in pairs if is_declared(old) and rule.feature in still]
        if not 0 < len(skipped) < len(pairs):
            return [rule for _, rule in pairs], []
        kept = [rule for old, rule in pairs if old.feature not in skipped]
        return kept, [warn(_NEVER_MOVED.format(listing(skipped)))]

    def __call__(self, study: Study) -> CheckReport:
        tallies = [self.settled.get(at) or self._tally(study, r) for at, r in enumerate(self.rules)]
        provenance = study.provenance(
            [
                *self.notes,
                *study.cautions([axis for each in tallies for axis in each.axes]),
                *(note for each in tallies for note in each.notes),
            ],
            rules=[rule.recorded() for rule in self.rules],
            **settings_of(self.engine, plan_of(self.engine, WHOLE_RANGE_QUERIES)),
            **({"time_limit": self.time_limit} if self.settled else {}),
        )
        provenance["output"] = "; ".join(dict.fromkeys(each.line["output"] for each in tallies))
        table = with_status(pd.DataFrame([each.line for each in tallies], dtype=object), self.rules)
        tables = {"main": table, "curves": curves_of(tallies)}
        return CheckReport(tables, provenance, [each.worst for each in tallies])

    def _tally(self, study: Study, rule: Rule) -> Tally:
        study = study.about(_output_of(study, rule))
        for key in ("tolerance", "cutoff", "limit"):
            study.require_reachable(f"The {key} of {rule.name!r}", getattr(rule, key) or 0)
        if rule.scope == "all":
            return on_all_inputs(study, rule, self.engine, self.time_limit)
        if rule.feature is None:
            return on_rows.against_a_limit(study, rule)
        return on_rows.along_a_feature(study, rule, self.engine)


def _require_fitting(study: Study, rule: Rule) -> None:
    require_known_levels(rule, study.described, study.schema)
    axis = None if rule.feature is None else axis_for(study.table, rule.feature)
    if axis and not axis.ordered and axis.feature.ranks is None and rule.expect != "flat":
        if not study.table.kind.is_table and not axis.path:
            raise InputError(
                f"The alternatives of {axis.name!r} have no order, so it can only be 'flat'. Only "
                "a Delete, or an Insert of one phrase, has a direction."
            )
        raise InputError(
            f"{rule.feature!r} is a category, so it can only be 'flat'. If its levels "
            "have an order, list them from low to high in a schema, with ordered=True."
        )
    if axis and rule.between and (axis.path or not axis.ordered):
        raise InputError(
            f"between needs a column of amounts, which {axis.name!r} is not. Remove it."
        )
    if _output_of(study, rule).column is None:
        raise InputError("The model has several classes. Name one with output.")
    if rule.scope != "all":
        return
    if not study.table.kind.is_table or (axis and axis.path):
        raise InputError("Only the columns of a table have the scope 'all'. Use the scope 'rows'.")
    for name in map(str, rule.where or ()):
        if name not in map(str, study.table.rows.names):
            raise InputError(
                f"The model does not take {name!r}, so a filter on it narrows none of its inputs. "
                "Remove it from where, or use the scope 'rows'."
            )


def _output_of(study: Study, rule: Rule) -> Output:
    return study.output_on(rule.scale or study.output.scale, rule.output)
