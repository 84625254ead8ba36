"""`check`: prove each rule on the given rows, or break it with a replayed witness."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, ModelLike, Record, Scale, TableLike
from paribus.core.arrays import Name, Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError, NotExactError, amount
from paribus.core.isolation import isolated
from paribus.data.domain import Axis
from paribus.data.feature import is_movable
from paribus.data.schema import SchemaLike
from paribus.files.features import PathFile
from paribus.ir.output import Output
from paribus.models.registry import adapt
from paribus.questions.check import on_rows
from paribus.questions.check.everywhere import on_all_inputs, with_rows
from paribus.questions.check.near import near_the_rows
from paribus.questions.check.result import CheckReport
from paribus.questions.check.rules import (
    Rule,
    Rules,
    Scope,
    as_rules,
    axes_of,
    default_output,
    default_scale,
    in_scope,
    is_declared,
    require_known_levels,
)
from paribus.questions.check.tallies import Tally, details_of, untested, with_status
from paribus.questions.check.training import training_of
from paribus.study.opening import open_study
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike, plan_of, settings_of
from paribus.study.study import Study
from paribus.study.vicinity import moving_axes

_NEVER_MOVED = (
    "The model declares this constraint, but {name!r} never moves alone, so it was not tested. "
    "Write rules for the features that it follows from, or let it move in the schema."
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
    around: float | None = None,
    moving: Sequence[Name] | None = None,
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
    scope : {"rows", "near", "all"}, optional
        The scope of every rule, in place of its own. With "near", a rule is about every input near
        a row of X, and with "all" about every input that the schema allows.
    time_limit : float, default=10.0
        The work that the search may do for each rule about all inputs, in seconds of an idle core.
        A rule that is then neither proved nor broken is undecided, on any machine. With the scope
        "near", each row may do a hundredth of that work.
    around : float, optional
    moving : list, optional
        For every rule with the scope "near", in place of its own: see `Rule`.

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
    question = CheckQuestion(in_scope(as_rules(rules), scope, around, moving), engine, time_limit)
    model = adapt(model)
    output = default_output(question.rules, model, output)
    on_scale = default_scale(question.rules, scale)
    study = open_study(
        model, X, output, on_scale, schema, rng, n_jobs, progress, features=question.features
    )
    return question.validated(study)(study)


@dataclass(frozen=True)
class CheckQuestion:
    """The question, apart from the rows that it is put to.

    Rules about all inputs are `settled` by `validated`, so that the partitions of a large table
    share one search. `settled_on` is the digest of the rows that took part in it. They are void
    once the reading is refuted, unless it `was_refuted` by then. Declared rules on
    features that never move are `untestable`.
    """

    result: ClassVar[type[CheckReport]] = CheckReport
    rules: list[Rule]
    engine: EngineLike = "auto"
    time_limit: float = 10.0
    untestable: frozenset[int] = frozenset()
    settled: Mapping[int, Tally] = field(default_factory=dict, repr=False)
    training: Record | None = field(default=None, repr=False)
    settled_on: str | None = field(default=None, repr=False)
    was_refuted: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        amount("time_limit", self.time_limit)

    @property
    def features(self) -> list[object]:
        return [each for rule in self.rules for each in rule._features]

    def validated(self, study: Study) -> "CheckQuestion":
        plan_of(self.engine, WHOLE_RANGE_QUERIES)
        names = study.table.rows.names, study.adapter.names
        rules = [_with_picture(rule, study)._for_columns(*names) for rule in self.rules]
        still = {axis.name for axis in study.table.columns if not is_movable(axis.feature)}
        untestable = frozenset(
            at
            for at, own in enumerate(self.rules)
            if is_declared(own) and rules[at].feature in still
        )
        for at, rule in enumerate(rules):
            try:
                if at not in untestable:
                    _require_fitting(study, rule)
            except InputError as error:
                raise InputError(f"Rule {at + 1} ({rule.name}): ", *error.args) from error
        question = replace(self, rules=rules, untestable=untestable)
        of_all = [at for at, rule in enumerate(rules) if rule.scope == "all"]
        settled = study.unless_refuted(lambda: {at: question._tally(study, at) for at in of_all})
        digest = study.table.rows.digest() if settled else None
        outputs = {at: _output_of(study, r) for at, r in enumerate(rules) if at not in untestable}
        training = training_of(study, rules, outputs)
        return replace(
            question,
            settled=settled,
            settled_on=digest,
            training=training,
            was_refuted=bool(study.refutations),
        )

    def _tallies(self, study: Study) -> list[Tally]:
        if self.settled and study.refutations and not self.was_refuted:
            return replace(self, settled={}, settled_on=None)._tallies(study)
        is_settled = self.settled_on is not None and self.settled_on == study.table.rows.digest()
        return [
            self.settled[at] if is_settled and at in self.settled else self._tally(study, at)
            for at in range(len(self.rules))
        ]

    def __call__(self, study: Study) -> CheckReport:
        tallies = study.unless_refuted(lambda: self._tallies(study))
        provenance = study.provenance(
            [
                *study.cautions([axis for each in tallies for axis in each.axes]),
                *(note for each in tallies for note in each.notes),
            ],
            rules=[rule.recorded() for rule in self.rules],
            **settings_of(self.engine, plan_of(self.engine, WHOLE_RANGE_QUERIES)),
            **(
                {"time_limit": self.time_limit}
                if any(rule.scope != "rows" for rule in self.rules)
                else {}
            ),
        )
        provenance["output"] = "; ".join(dict.fromkeys(each.line["output"] for each in tallies))
        table = with_status(pd.DataFrame([each.line for each in tallies], dtype=object), self.rules)
        tables = {"main": table, **details_of(tallies)}
        provenance["training"] = self.training
        return CheckReport(tables, provenance, [each.worst for each in tallies], study.described)

    def _tally(self, study: Study, at: int) -> Tally:
        rule = self.rules[at]
        study = study.about(_output_of(study, rule))
        for key in (
            ("cutoff", "limit") if rule._objective.is_share else ("tolerance", "cutoff", "limit")
        ):
            study.require_reachable(f"The {key} of {rule.name!r}", getattr(rule, key) or 0)
        if at in self.untestable:
            return untested(study, rule, [], _NEVER_MOVED.format(name=rule.recorded()["feature"]))
        if doubts := study.doubts(axes := axes_of(study.table, rule)):
            return untested(study, rule, axes, " ".join(doubts))
        if rule.scope == "near":
            return near_the_rows(study, rule, self.engine, self.time_limit)
        if at in self.settled:
            return with_rows(
                self.settled[at],
                study,
                rule,
                on_rows.tally(study, rule, self.engine, self.time_limit),
            )
        return self._unless_guessed(study, rule, self._decided(study, rule))

    def _decided(self, study: Study, rule: Rule) -> Tally:
        if rule.scope == "all":
            return on_all_inputs(study, rule, self.engine, self.time_limit)
        return on_rows.tally(study, rule, self.engine, self.time_limit)

    def _unless_guessed(self, study: Study, rule: Rule, tally: Tally) -> Tally:
        """What is proved within guessed bounds stands only if it also holds without them."""
        cases = 1 if rule.scope == "all" else tally.line["rows"]
        if tally.open == cases or not (guesses := study.guesses(tally.axes)):
            return tally
        wider = study.unguessed(tally.axes)
        with suppress(InputError, NotExactError):
            cases = cases if wider is None else self._decided(wider, rule).open
        if cases <= tally.open:
            return tally
        return tally.but(unproved=tally.line["unproved"] + cases - tally.open, remark=guesses[0])


def _with_picture(rule: Rule, study: Study) -> Rule:
    if isinstance(file := rule.feature, PathFile):
        return replace(rule, feature=file.read(study.table.shape))
    return rule


def _require_fitting(study: Study, rule: Rule) -> None:
    require_known_levels(rule, study.described, study.schema)
    axes = axes_of(study.table, rule)
    for axis in axes:
        _require_movable(study, rule, axis)
    if axes[1:] and (any(axis.path for axis in axes) or not study.table.kind.is_table):
        raise InputError("Only the columns of a table move together. Give each a rule of its own.")
    if rule.within:
        _require_pairs_within(
            rule.within, [axis for axis in axes if axis.ordered and not axis.path]
        )
    if _output_of(study, rule).column is None and not rule._is_stability:
        raise InputError("The model has several classes. Name one with output.")
    if rule.scope == "near":
        moving_axes(study.table, rule.moving)
        if any(axis.path for axis in axes):
            raise InputError("A path or a change has no scope 'near'. Use the scope 'rows'.")
    if rule.scope != "all":
        return
    if not study.table.kind.is_table or any(axis.path for axis in axes):
        raise InputError("Only the columns of a table have the scope 'all'. Use the scope 'rows'.")
    for name in map(str, rule.where or ()):
        if name not in map(str, study.table.rows.names):
            raise InputError(
                f"The model does not take {name!r}, so a filter on it narrows none of its inputs. "
                "Remove it from where, or use the scope 'rows'."
            )


def _require_movable(study: Study, rule: Rule, axis: Axis) -> None:
    if not axis.ordered and axis.feature.ranks is None and rule.expect != "flat":
        if axis.change:
            raise InputError(
                f"The values of {axis.name!r} have no order with the unchanged input, so it can "
                "only be 'flat'. For a direction, give it one value, or a range with between."
            )
        if not study.table.kind.is_table and not axis.path:
            raise InputError(
                f"The alternatives of {axis.name!r} have no order, so it can only be 'flat'. Only "
                "a Delete, or an Insert of one phrase, has a direction."
            )
        raise InputError(
            f"{axis.name!r} is a category, so it can only be 'flat'. If its levels "
            "have an order, list them from low to high in a schema, with ordered=True."
        )
    if axis.change and (rule.radius or rule.delta):
        raise InputError(f"{axis.name!r} has values of its own. Remove the radius or the delta.")
    if rule.between and (axis.path or not axis.ordered):
        raise InputError(
            f"between needs a column of amounts, which {axis.name!r} is not. Remove it."
        )


def _require_pairs_within(within: float, amounts: list[Axis]) -> None:
    if not amounts:
        raise InputError("within needs a column of amounts among the rule's features. Remove it.")
    for axis in amounts:
        listed = axis.lattice.listed
        step = np.diff(listed).min() if listed[1:] else float(axis.lattice.integer)
        if within < step:
            raise InputError(
                f"No two values of {axis.name!r} lie within {within:g}. Give at least {step:g}."
            )


def _output_of(study: Study, rule: Rule) -> Output:
    return study.output_on(rule.scale or study.output.scale, rule.output)
