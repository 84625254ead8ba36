"""A prompt whose fields are filled from the columns of a row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from paribus.core.errors import InputError, first_line

_PART = re.compile(r"\{\{|\}\}|\{(?P<name>\w[\w .\-/]*)(?::(?P<format>[^{}\s]*))?\}")
"""A doubled brace or a field, as for `str.format`. Other braces, such as those of JSON, stay."""


@dataclass(frozen=True)
class Prompt:
    """It is filled in one pass, so that braces in a cell stay text."""

    text: str

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.fields:
            raise InputError(
                f"The prompt {self.text!r} has no field. Put the name of a column of X in braces, "
                'as in "Is this spam? {message}".'
            )

    @cached_property
    def fields(self) -> tuple[str, ...]:
        names = (found["name"] for found in _PART.finditer(self.text))
        return tuple(dict.fromkeys(filter(None, names)))

    def filled(self, columns: Sequence[Sequence[object]]) -> list[str]:
        """One text for each row, from a column for each of the `fields`."""
        rows = (dict(zip(self.fields, cells, strict=True)) for cells in zip(*columns, strict=True))
        return list(map(self._filled, rows))

    def _filled(self, row: dict[str, object]) -> str:
        def part(found: re.Match[str]) -> str:
            name = found["name"]
            return _written(name, row[name], found["format"] or "") if name else found[0][0]

        return _PART.sub(part, self.text)


def _written(name: str, cell: object, form: str) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        raise InputError(
            f"The prompt needs {name!r}, which is missing in a row. Fill it with what the model "
            'should read there, such as "unknown".'
        )
    try:
        return format(cell, form)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The prompt can't write {cell!r} as {{{name}:{form}}} ({first_line(error)}). Change "
            "that format."
        ) from error
