"""From the command line's words to several models, and the one table that all are asked about."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paribus.cli.flags import GroupFlags, ModelFlags, TableFlags
from paribus.cli.inputs import Inputs
from paribus.core.arrays import Array
from paribus.core.errors import InputError
from paribus.data.rows import Rows, as_rows
from paribus.data.spelling import key
from paribus.files.tables import Expected, Options
from paribus.models.function import FunctionAdapter
from paribus.questions.compare.pair import Pair, open_pair
from paribus.questions.recourse.others import open_together
from paribus.study.study import Study


def _inputs_of(model: str, model_flags: ModelFlags, table_flags: TableFlags) -> Inputs:
    """--returns and --classes are for a model that does not say itself what it gives."""
    bare = Inputs(model, dataclasses.replace(model_flags, returns=None, classes=None), table_flags)
    assert bare.adapter is not None
    is_declared = model_flags.returns or model_flags.classes
    if is_declared and not bare.adapter.is_classifier:
        return Inputs(model, model_flags, table_flags)
    return bare


def _united(first: Expected, second: Expected) -> Expected:
    if first.names is None or second.names is None:
        return first
    names = {key(name): name for name in first.names}
    names |= {key(name): name for name in second.names if key(name) not in names}
    levels, numeric, in_schema = dict(first.levels), set(first.numeric), set(first.in_schema)
    for own, name in enumerate(second.names):
        at, known = list(names).index(key(name)), second.levels.get(own)
        is_new = at >= len(first.names)
        if known is not None and (is_new or levels.get(at)):
            levels[at] = tuple(dict.fromkeys([*levels.get(at, ()), *known]))
        if is_new and own in second.numeric:
            numeric.add(at)
        if is_new and own in second.in_schema:
            in_schema.add(at)
    every = list(names.values())
    return Expected(every, len(every), frozenset(numeric), levels, frozenset(in_schema))


class SharedInputs(Inputs):
    """Reads each file once, for the columns of all. Those `aside` are read, and go to none.

    `output` is the class to compare, or a pair of them. `data` is the file of rows.
    """

    def __init__(
        self,
        models: Sequence[str],
        model_flags: ModelFlags,
        table_flags: TableFlags,
        group_flags: GroupFlags,
        aside: Sequence[str] = (),
        output: object = None,
        data: Path | None = None,
    ) -> None:
        self.aside, self.output, self.data = list(aside), output, data
        dropped = [name for name in table_flags.drop or () if key(name) not in map(key, aside)]
        table_flags = dataclasses.replace(table_flags, drop=dropped or None)
        super().__init__(None, model_flags, table_flags, (), group_flags)
        self.each = [_inputs_of(each, model_flags, table_flags) for each in models]
        # A column is read as a model that names it says.
        self._named_first = sorted(self.each, key=lambda each: each.expected.names is None)
        self.adapter = self._named_first[0].adapter

    @property
    def model_hash(self) -> str | None:
        hashes = [each.model_hash or "" for each in self.each]
        return "".join(hashes) if all(hashes) else None

    @cached_property
    def expected(self) -> Expected:
        return reduce(_united, (each.expected for each in self._named_first))

    def options(self, main: bool) -> Options:
        options, named = super().options(main), set(map(key, self.expected.names or ()))
        aside = [name for name in self.aside if key(name) not in named]
        held_back = [*options.held_back, *aside] if main else []
        return dataclasses.replace(options, drop=[*options.drop, *aside], held_back=held_back)

    def _is_aside(self, name: object) -> bool:
        return key(name) in map(key, self.aside)

    def _answers(self, frame: pd.DataFrame) -> Array | None:
        frame = self.groups.for_the_model(frame)
        answers = []
        for each in self._named_first:
            named = set(map(key, each.expected.names or ()))
            own = [name for name in frame if key(name) in named or not self._is_aside(name)]
            if each.expected.names is None and each.expected.width not in (None, len(own)):
                continue  # It will get the other's columns.
            if (answer := each._answers(frame[own])) is None:
                return None
            answers.append(answer.reshape(len(frame), -1))
        return np.hstack([np.zeros((len(frame), 0)), *answers])

    def as_rows(self, frame: pd.DataFrame) -> Rows:
        own = super().as_rows(frame)
        lacking = [name for name in frame if self._is_aside(name) and name not in own.names]
        return as_rows(frame[[*own.names, *lacking]]) if lacking else own

    @property
    def are_texts(self) -> bool:
        """A .txt file may be a table too, and is one for a function, which does not say."""
        if any(each.are_texts for each in self._named_first):
            return True
        return self.data is not None and all(
            each.holds_texts(self.data)
            and each.expected.width is None
            and not isinstance(each.adapter, FunctionAdapter)
            for each in self._named_first
        )

    def rows(self, path: Path, main: bool = True) -> Rows:
        return self.texts(path, main) if self.are_texts else super().rows(path, main)

    def picture(self, path: Path) -> Array:
        first, *others = (each.picture(path) for each in self.each)
        if any(
            own.shape != first.shape or not np.allclose(own, first, atol=1e-4) for own in others
        ):
            raise InputError(
                "The two models cut other frames from a picture. In Python, compare two functions "
                "that each prepare the pictures in their own way."
            )
        return first

    def _array(self, path: Path) -> Rows:
        for each in self._named_first[
            1:
        ]:  # Each settles whether it still has to prepare the pixels.
            each._array(path)
        return super()._array(path)


class PairInputs(SharedInputs):
    pair: Pair

    @property
    def old(self) -> Inputs:
        return self.each[0]

    @property
    def new(self) -> Inputs:
        return self.each[1]

    def study(self, rows: Rows) -> Study:
        """The old model's. `pair` then has both."""
        shared: dict[str, Any] = {**self.shared, "output": self.output, "aside": self.aside}
        self.pair = open_pair(self.old.adapter, self.new.adapter, self.noted(rows), **shared)
        self.others = (self.pair.new,)
        return self.pair.old


class AlsoInputs(SharedInputs):
    """For `recourse` under several models."""

    def study(self, rows: Rows) -> Study:
        """The first model's. `others` then has the rest."""
        adapters = [each.adapter for each in self.each]
        first, *others = open_together(adapters, self.noted(rows), **self.shared)
        self.others = tuple(others)
        return first
