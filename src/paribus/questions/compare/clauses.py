"""Knock-outs and segments that only one of two policies has.

They are often written for cases that are too rare to be among the rows: a higher amount, another
level, a missing value. Agreeing on inputs like the rows then says nothing about them.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from paribus.core.errors import listing
from paribus.data.conditions import Condition, Less, Missing, Test
from paribus.data.expression import Expression
from paribus.data.spelling import key
from paribus.study.study import Study


def blind_spots(old: Study, new: Study, is_inferred: bool) -> list[str]:
    """One sentence with the remedy, if such a clause may act on inputs that no search covers."""
    if not (unshared := _unshared(old, new)):
        return []
    if is_inferred:
        return [
            f"What the models do where {_texts(unshared)} may differ in cases that the rows don't "
            "show, so nothing is proved about all inputs. Give a schema that states every bound "
            "and level that can occur, and not just those of these rows."
        ]
    complete = _never_missing(old)
    if unseen := [each for each in unshared if _asks_if_missing(each, complete)]:
        return [
            f"What the models do where {_texts(unseen)} may differ, and the rows have no such "
            "missing value, so nothing is proved about all inputs. Add a row that has one."
        ]
    return []


def _texts(conditions: list[Condition]) -> str:
    return listing(dict.fromkeys(each.text for each in conditions), 4)


def _unshared(old: Study, new: Study) -> list[Condition]:
    """The conditions of one model that the other lacks, or has in another role."""
    ours, theirs = old.adapter.clauses, new.adapter.clauses
    if not ours and not theirs:
        return []
    rows = old.table.rows
    whole = {key(name) for at, name in enumerate(rows.names) if rows.column(at).dtype.kind in "iu"}
    plain = partial(_with_ends_included, whole)
    first, second = (
        [(each.condition.mapped(plain).tree, each.role) for each in side] for side in (ours, theirs)
    )
    return [
        clause.condition
        for clause, effect in zip([*ours, *theirs], [*first, *second], strict=True)
        if effect not in first or effect not in second
    ]


def _with_ends_included(whole: set[str], test: Test) -> Test:
    """For a column of an integer dtype, `> 3` is `>= 4`."""
    if not isinstance(test, Less) or not test.strict:
        return test
    match test.left, test.right:
        case Expression("number", value=low), Expression("column", name=name) if key(name) in whole:
            return replace(test, left=Expression.number(np.floor(low) + 1), strict=False)
        case Expression("column", name=name), Expression("number", value=top) if key(name) in whole:
            return replace(test, right=Expression.number(np.ceil(top) - 1), strict=False)
    return test


def _never_missing(study: Study) -> set[str]:
    rows = study.table.rows
    return {key(name) for at, name in enumerate(rows.names) if rows.column(at).notna().all()}


def _asks_if_missing(condition: Condition, complete: set[str]) -> bool:
    formulas = (test.formula for test in condition.tests if isinstance(test, Missing))
    return any(key(name) in complete for each in formulas for name in each.columns)
