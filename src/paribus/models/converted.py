"""A model that is asked itself, and read from an equivalent."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array
from paribus.core.errors import ModelError, NotExactError
from paribus.core.isolation import muted
from paribus.data.rows import Rows, as_rows
from paribus.ir import links
from paribus.ir.adapter import Adapter, Threshold
from paribus.ir.decisions import DECISION, on_scale
from paribus.ir.output import predict_scores
from paribus.ir.parsed import ParsedModel
from paribus.ir.placed import Placed
from paribus.ir.wrapper import Wrapper


class Unconverted(Wrapper):
    """A model whose converter gave no equivalent, for this `reason`."""

    def __init__(self, asked: Adapter, reason: str) -> None:
        super().__init__(asked)
        self.reason = reason

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> Adapter:
        return Unconverted(_met(self, rows, scale, output), self.reason)

    def read(self, rows: TableLike) -> ParsedModel:
        raise NotExactError(self.reason)


def _met(model: Wrapper, rows: Rows, scale: str | None, output: Level) -> Adapter:
    """What is asked, with any classes that the user has since given to the whole."""
    asked = copy.copy(model.inner)
    asked.classes = model.classes
    return asked.meeting(rows, scale, output)


class Converted(Wrapper):
    """Every answer is that of `inner`. What it does not say of its columns, `equivalent` does."""

    def __init__(self, asked: Adapter, equivalent: Adapter) -> None:
        super().__init__(asked)
        self.equivalent = equivalent
        if asked.names is None and asked.width in (None, equivalent.width):
            self.names, self.width = equivalent.names, equivalent.width
        if asked.is_classifier and asked.classes is None:
            self.classes = equivalent.classes
        self.missing_value = equivalent.missing_value

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> Adapter:
        equivalent = self.equivalent.meeting(rows, None, None)
        names, taken = self.inner.names or rows.names, rows
        if rows.named and equivalent.names is not None and {*equivalent.names} <= {*names}:
            own = _selected(rows, equivalent.names) if self.inner.names is None else None
            if own is not None and self._takes(own):
                taken = own
            else:  # It needs other columns than its equivalent does, or another order.
                equivalent = Placed(equivalent, names, True, [*map(names.index, equivalent.names)])
        return Converted(_met(self, taken, scale, output), equivalent)

    def _takes(self, rows: Rows) -> bool:
        try:
            with muted():
                self.inner.scores(rows.take(np.zeros(2, np.int64)).native, self.scales[0])
        except Exception:  # The user's model may raise anything.
            return False
        return True

    @property
    def epsilon(self) -> float:  # type: ignore[override]
        return max(self.inner.epsilon, self.equivalent.epsilon)

    def read(self, rows: TableLike) -> ParsedModel:
        if self.equivalent.width not in (None, rows.shape[1]):
            raise NotExactError(f"the equivalent of {self.description} takes other columns")
        try:
            parsed = self.equivalent.read(copy.deepcopy(rows))
            if self.scales == (DECISION,) and self.equivalent.is_classifier:
                parsed = on_scale(self.equivalent, parsed, rows, DECISION)
            elif self.scales[0] not in self.equivalent.scales:
                own = {self.scales[0]: self._closest_link(parsed, as_rows(rows))}
                parsed = replace(parsed, links={**parsed.links, **own})
        except (ModelError, ValueError, TypeError, KeyError) as error:
            raise NotExactError(f"the equivalent of {self.description} fails ({error})") from error
        return parsed.supplied()

    def _closest_link(self, parsed: ParsedModel, rows: Rows) -> links.Link:
        """A function does not say on which of the equivalent's scales it answers."""
        own = predict_scores(self.inner, rows, self.scales[0])
        gaps: list[tuple[float, links.Link]] = []
        for scale in (each for each in self.equivalent.scales if each in parsed.links):
            link, read = parsed.links[scale], parsed.scores(lambda: rows.native, scale)
            if read.shape[1] == 2 and own.shape[1] == 1:
                link, read = links.SelectedColumns(link, np.array([1])), read[:, 1:]
            if read.shape[1] == own.shape[1] or (self.is_classifier and read.shape[1] == 1):
                gaps.append((float(np.abs(read[:, -1] - own[:, -1]).max()), link))
        if not gaps:
            raise NotExactError(f"the equivalent of {self.description} has other outputs")
        return min(gaps, key=lambda each: each[0])[1]

    def threshold(self, column: int) -> Threshold | None:
        if (own := self.inner.threshold(column)) is not None:
            return own
        theirs = self.equivalent.threshold(column) if self.equivalent.is_classifier else None
        return theirs if theirs is not None and theirs.scale in self.scales else None

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        asked = copy.copy(self.inner)
        asked.classes = self.classes
        return asked.predicts(rows, column)

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        return self.equivalent.trees_for_shap(rows)

    def levels(self, named: bool) -> Mapping[int, tuple[Level, ...]]:
        return {**self.equivalent.levels(named), **self.inner.levels(named)}

    @property
    def special(self) -> Mapping[int, tuple[float, ...]]:
        return self.equivalent.special

    @property
    def hashed(self) -> Mapping[int, float]:
        return self.equivalent.hashed

    @property
    def numeric(self) -> frozenset[int]:
        return self.equivalent.numeric

    @property
    def monotone(self) -> Mapping[int, int]:
        return self.equivalent.monotone

    def constrained(self, signs: Mapping[int, int]) -> str:
        return self.equivalent.constrained(signs)


def _selected(rows: Rows, names: tuple[Any, ...]) -> Rows:
    return rows.select([rows.names.index(name) for name in names])
