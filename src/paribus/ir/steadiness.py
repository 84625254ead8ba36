"""Asking a model twice, since no verdict means anything unless a row has one answer.

An answer that changes with the rest of the batch, as a dynamically quantised network's does, is
taken to be the one that the row gets alone. An answer that changes by itself is refused.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from paribus.core import draws
from paribus.core.aliases import TableLike, TensorFunction
from paribus.core.arrays import Array
from paribus.core.errors import ModelError, NotExactError, first_line
from paribus.data.rows import Rows, as_rows
from paribus.ir.adapter import FLOAT32_EPSILON, Adapter
from paribus.ir.answers import numbers_of
from paribus.ir.decisions import DECISION
from paribus.ir.parsed import ParsedModel
from paribus.ir.torch_view import TorchView
from paribus.ir.wrapper import Wrapper

Ask = Callable[[Adapter, Rows, str], Array]

_ALONE = "The model's answer for a row depends on the rest of its batch, so each was asked alone."
_SHARE = 32
"""One row in this many is asked again, which is then the cost of the check."""
_FIRST_CALLS = 16
"""These are checked however small they are, so that a small job is checked too."""
_FIRST_CALLS_ALONE = 2
"""In these, a row is also asked alone. A sample alone could share the batch's extremes."""
_REPEATS = 12
"""Of a sample that differs. A fair coin would show the same side 1 time in 2,048."""


def last_places(epsilon: float) -> float:
    """Float64 gets more than 32 units, since nobody will miss them; half precision gets fewer."""
    return 4 * epsilon if epsilon > FLOAT32_EPSILON else max(32 * epsilon, 1e-12)


class RowByRow(Wrapper):
    """A model that is given one row at a time."""

    def __init__(self, inner: Adapter) -> None:
        super().__init__(inner)
        self.notes = (*inner.notes, _ALONE)

    def _each(self, rows: TableLike) -> Iterator[TableLike]:
        if isinstance(rows, list):
            return ([text] for text in rows)
        whole = as_rows(rows)
        return (whole.take(np.array([at])).native for at in range(len(whole)))

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        answers = [numbers_of(self, Wrapper.scores(self, row, scale)) for row in self._each(rows)]
        return np.array([each.ravel() for each in answers])

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        answers = []
        for row in self._each(rows):
            if (answer := self.inner.predicts(row, column)) is None:
                return None
            answers.append(answer)
        return np.concatenate(answers)

    def read(self, rows: TableLike) -> ParsedModel:
        raise NotExactError("the model mixes the rows of a batch")

    def differentiable(self, scale: str) -> TensorFunction | None:
        if (whole := self.inner.differentiable(scale)) is None:
            return None

        def by_row(rows: Any) -> Any:
            answers = [whole(row) for row in rows.split(1)]
            joined = answers[0].new_empty(len(answers), *answers[0].shape[1:])
            for at, answer in enumerate(answers):
                joined[at] = answer[0]
            return joined

        return by_row

    def torch_view(self, rows: TableLike) -> TorchView | None:
        return None  # Whoever got the layers would run them on batches.


class Watch:
    """Asks a model, and asks again about a sample of the rows, in another batch.

    `adapter` becomes a `RowByRow` once that is seen to matter. `noise` is the largest gap that was
    put down to rounding, as a share of the largest score.
    """

    def __init__(self, adapter: Adapter, ask: Ask) -> None:
        self.adapter, self.ask = adapter, ask
        self.calls = self.unchecked = 0
        self.size = self.noise = 0.0

    def scores(self, rows: Rows, scale: str) -> Array:
        scores = self.ask(self.adapter, rows, scale)
        if self.adapter.is_steady:
            return scores
        self.calls, self.unchecked = self.calls + 1, self.unchecked + len(rows)
        least = rows.kind.budget.repeated_rows
        if self.calls > _FIRST_CALLS and self.unchecked < _SHARE * least:
            return scores
        chosen = _suspects(scores, max(least, self.unchecked // _SHARE))
        self.unchecked, self.size = 0, max(self.size, float(np.abs(scores).max()))
        samples = [chosen[::-1]]
        if self.calls <= _FIRST_CALLS_ALONE and len(rows) > 1:
            samples += [chosen[:1], chosen[-1:]] if rows.kind.is_table else [chosen[:1]]
        for sample in samples:
            if self._agrees(rows.take(sample), scale, scores[sample]):
                continue
            if scale != DECISION or not self._is_on_the_cut_off(rows, sample):
                return self._row_by_row(rows, scale, scores, sample)
        return scores

    def _is_on_the_cut_off(self, rows: Rows, sample: Array) -> bool:
        """Whether decisions differ only as rounding tips them: the score behind them is steady,
        and the same batch always gets the same."""
        scale = next((each for each in self.adapter.scales if each != DECISION), None)
        if scale is None:
            return False
        some = rows.take(sample)
        repeats = [self.ask(self.adapter, some, DECISION) for _ in range(_REPEATS)]
        if any(_gap(each, repeats[0]) for each in repeats):
            return False
        scores = self.ask(self.adapter, rows, scale)[sample]
        allowed = self._allowed(scores) * max(1.0, float(np.abs(scores).max()))
        return _gap(self.ask(self.adapter, some, scale), scores) <= allowed

    def _agrees(self, rows: Rows, scale: str, scores: Array) -> bool:
        try:
            again = self.ask(self.adapter, rows, scale)
        except ModelError:  # Some take no batch of one row, which a `squeeze` makes a vector.
            return True
        gap = _gap(again, scores)
        if gap > self._allowed(scores):
            return False
        self.noise = max(self.noise, gap / self.size if gap else 0.0)
        return True

    def _allowed(self, scores: Array) -> float:
        """Any model may work in float32 inside, where the order of a sum depends on the batch."""
        epsilon = max(self.adapter.epsilon, float(np.finfo(scores.dtype).eps), FLOAT32_EPSILON)
        return 8 * last_places(epsilon) * max(self.size, 0.1)

    def _row_by_row(self, rows: Rows, scale: str, scores: Array, sample: Array) -> Array:
        """For a sample that got other answers than in its batch."""
        some = rows.take(sample)
        repeats = [self.ask(self.adapter, some, scale) for _ in range(_REPEATS)]
        gaps = [_gap(each, repeats[0]) for each in repeats]
        gap = max(*gaps, _gap(self.ask(self.adapter, rows, scale), scores))
        if gap > self._allowed(scores) or isinstance(self.adapter, RowByRow):
            raise self._refusal(f"by up to {max(gap, _gap(repeats[0], scores[sample])):.3g}")
        alone = RowByRow(self.adapter)
        try:
            scores = self.ask(alone, rows, scale)
        except ModelError as error:
            raise self._refusal(f"and one row alone gives {first_line(error)}") from error
        self.adapter = alone
        return scores

    def _refusal(self, how: str) -> ModelError:
        return ModelError(
            f"{self.adapter.description} answers differently when asked twice about the same rows "
            f"({how}), so no verdict would mean anything. Switch off its randomness, or pass a "
            "function that gives the chance of each answer, whatever the other rows are."
        )


def _gap(first: Array, second: Array) -> float:
    return float(np.abs(first - second).max()) if first.shape == second.shape else np.inf


def _suspects(scores: Array, count: int) -> Array:
    """The positions of about `count` rows: half at random, and half those that stand out most.

    Rows that follow each other mostly lie on one line, where a random answer is a spike.
    """
    if len(scores) <= count:
        return np.arange(len(scores))
    own = scores[:, -1]
    spikes = np.abs(own[:-2] - 2 * own[1:-1] + own[2:])
    half = count // 2
    largest = 1 + np.argpartition(-spikes, half - 1)[:half]
    return np.union1d(largest, draws.sample(len(scores), count - half, 0))
