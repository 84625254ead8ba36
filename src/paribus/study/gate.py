"""The gate: no negative claim leaves before the user's own model has had a chance to refute it.

A witness is its own evidence, since the model confirms it. A claim that no input does something
("passed", "equivalent", "impossible") rests on what was read from the model. So whoever makes one
names the inputs most likely to contradict it, and the gate puts those to the very object that the
user passed. It never uses a formula that the reader shares. It can only refute, and never prove.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import ModelError, RefutedError, listing
from paribus.core.isolation import muted
from paribus.data.columns import plain
from paribus.data.rows import Rows
from paribus.ir.output import Oracle

Refutes = Callable[[Array], Array]
"""From the model's answers, one line for each side and one column for each candidate, to whether
each candidate contradicts the claim. It brings its own allowance for the model's rounding."""

_MOST_HALVINGS = 3
"""A batch that the model refuses is halved so often, which costs at most 15 calls."""
_MOST_ASKED_ALONE = 8
"""If so many suspects are cleared when asked alone, the others are taken for rounding as well."""


@dataclass(frozen=True)
class Side:
    """One input for each candidate, and how the user's model is asked about them.

    A claim about single inputs has one side. A claim about a change, or about two models, has two.
    `ask` takes some of the rows, and their positions in `rows`.
    """

    rows: Rows
    ask: Callable[[Rows, Array], Array]

    @classmethod
    def of(cls, oracle: Oracle, rows: Rows, columns: Array | None = None) -> "Side":
        """The output under study. `columns` is needed where each row follows its own class."""
        followed = np.full(len(rows), oracle.output.column) if columns is None else columns
        return cls(rows, lambda some, which: oracle(some, followed[which]))

    def answers(self, which: Array | None = None, halvings: int = _MOST_HALVINGS) -> Array:
        """With NaN for the inputs that the model refuses, and perhaps for some beside those."""
        rows = self.rows if which is None else self.rows.take(which)
        which = np.arange(len(rows)) if which is None else which
        if not len(which):
            return np.empty(0)
        try:
            with muted():
                return np.asarray(self.ask(rows, which), np.float64)
        except ModelError:
            if not halvings or len(which) == 1:
                return np.full(len(which), np.nan)
        first, found = _safer_half(rows), np.empty(len(which))
        for part in (first, ~first):
            found[part] = self.answers(which[part], halvings - 1)
        return found


def attack(claim: str, sides: Sequence[Side], refutes: Refutes) -> Array:
    """Raise `RefutedError` if any candidate contradicts the claim; else return the answers.

    `claim` completes the sentence "the model itself contradicts the claim that ...". An input that
    the model refuses refutes nothing. A suspect is asked again alone, since its place in a batch
    can change how it is rounded.
    """
    answers = np.array([side.answers() for side in sides])
    for suspect in np.flatnonzero(_contradictions(answers, refutes))[:_MOST_ASKED_ALONE]:
        alone = np.array([suspect])
        answers[:, alone] = [side.answers(alone) for side in sides]
        if _contradictions(answers, refutes)[suspect]:
            raise _refutation(claim, [side.rows.take(alone) for side in sides], answers[:, suspect])
    return answers


def _contradictions(answers: Array, refutes: Refutes) -> Array:
    return np.asarray(refutes(answers) & ~np.isnan(answers).any(axis=0))


def _refutation(claim: str, inputs: list[Rows], answers: Array) -> RefutedError:
    found = " and ".join(
        f"{answer:.9g}{_described(rows)}" for rows, answer in zip(inputs, answers, strict=True)
    )
    error = RefutedError(f"the model itself contradicts the claim that {claim}: it gives {found}")
    error.counterexample = tuple(rows.shown for rows in inputs)
    return error


def _described(row: Rows) -> str:
    if not row.kind.is_table:
        return ""
    cells = (f"{name}={plain(row.column(at).iloc[0])!r}" for at, name in enumerate(row.names))
    return f" for ({listing(cells, shown=str)})"


def _safer_half(rows: Rows) -> Array:
    """Models mostly refuse infinite or missing values, so those rows are set apart first."""
    infinite, missing = np.zeros((2, len(rows)), dtype=bool)
    for at in range(len(rows.names) if rows.kind.is_table else 0):
        column = rows.column(at)
        missing |= column.isna().to_numpy(bool)
        if column.dtype.kind == "f":
            infinite |= np.isinf(column.to_numpy(np.float64, na_value=np.nan))
    for doubtful in (infinite, missing):
        if doubtful.any() and not doubtful.all():
            return ~doubtful
    return np.arange(len(rows)) < len(rows) / 2
