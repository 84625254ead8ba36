"""The setting with which a model's own library would keep its rules in training."""

from collections.abc import Mapping, Sequence

import numpy as np

from paribus.core.aliases import Record
from paribus.core.arrays import Name
from paribus.data.spelling import key
from paribus.engines.intervals import Range, direction_of
from paribus.ir.decisions import DECISION
from paribus.ir.output import Output
from paribus.ir.wants import Below, Between
from paribus.models.policies.policy import PolicyAdapter
from paribus.questions.check.rules import Rule, axes_of
from paribus.study.study import Study

_SIGNS = {"never-increases": -1, "never-decreases": 1}


def training_of(study: Study, rules: Sequence[Rule], outputs: Mapping[int, Output]) -> Record:
    """One `setting`, and the positions of the `rules` that it keeps, of those with `outputs`.

    It keeps the constraints that the model declares too, unless a rule says otherwise.
    """
    adapter, signs, kept = study.adapter.scorer or study.adapter, dict[int, int](), list[int]()
    for at, output in outputs.items():
        own = _signs(study, rules[at], output)
        agrees = all(signs.get(column, sign) == sign for column, sign in own.items())
        if own and agrees and adapter.constrained(own):
            signs, kept = signs | own, [*kept, at]
    setting = adapter.constrained({**adapter.monotone, **signs}) if kept else ""
    return {"rules": kept, "setting": setting}


def _signs(study: Study, rule: Rule, output: Output) -> dict[int, int]:
    """For each column that moves. Nothing if one turns both ways, or has no order."""
    domain = study.table.domain
    is_policy = study.adapter.scorer is not None and output.scale == DECISION
    sign = _SIGNS.get(rule.expect, 0) * (_of_policy(study, output) if is_policy else _of(output))
    if not sign or not study.table.kind.is_table:
        return {}

    def ranges(column: Name) -> Range:
        return Range.between(*np.array(domain.axes[int(column)].bounds)[:, None])

    signs: dict[int, int] = {}
    for axis in axes_of(study.table, rule):
        if not axis.ordered or axis.path:
            return {}
        formulas = {at: e for at, e in domain.formulas.items() if axis.column in e.columns}
        ways = {at: direction_of(each, axis.column, ranges) for at, each in formulas.items()}
        for column, way in (ways | {axis.column: 1}).items():
            if not way or signs.setdefault(column, sign * way) != sign * way:
                return {}
    tested = {key(name) for each in study.adapter.knock_out_columns.values() for name in each}
    if is_policy and any(key(domain.axes[column].name) in tested for column in signs):
        return {}  # A knock-out may break the rule, however the model is trained.
    return signs


def _of(output: Output) -> int:
    """1 if it rises with the score that constraints are about, -1 if it falls, and else 0."""
    if output.scale == "points" or len(output.classes) != (2 if output.is_classifier else 1):
        return 0
    return -1 if output.is_classifier and output.column == 0 else 1


def _of_policy(study: Study, output: Output) -> int:
    """The same for a policy's decision."""
    policy = study.adapter
    if not isinstance(policy, PolicyAdapter) or isinstance(policy.approve, Between):
        return 0
    if policy.scorer.is_classifier and not policy.scorer.classes:
        return 0
    score = policy.judged(len(policy.scorer.classes or ()) or 1)
    return _of(output) * _of(score) * (-1 if isinstance(policy.approve, Below) else 1)
