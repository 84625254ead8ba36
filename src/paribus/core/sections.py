"""A dataclass from a section of a user's file, so that its fields are declared only once."""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from paribus.core.aliases import Record
from paribus.core.errors import InputError, suggestion

T = TypeVar("T")
_STRICT = ConfigDict(strict=True, arbitrary_types_allowed=True)


def from_section(kind: type[T], section: Record, place: str, **types: Any) -> T:
    """`types` replaces the declared type of fields that a file writes in another way."""
    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    for key in section:
        if key not in fields:
            raise InputError(f"{place}: unknown key {key!r}. {suggestion(key, list(fields))}")
    for key, field in fields.items():
        if key not in section and field.default is dataclasses.MISSING:
            raise InputError(f"{place}: the key {key!r} is missing. Add it.")
    given = {
        key: _checked(types.get(key, fields[key].type), key, section, place) for key in section
    }
    try:
        return kind(**given)
    except InputError as error:
        raise InputError(f"{place}: ", *error.args) from error


@cache
def _adapter(declared: Any) -> TypeAdapter[object]:
    return TypeAdapter(declared, config=_STRICT)


def _checked(declared: Any, key: str, section: Mapping[str, Any], place: str) -> object:
    """The class checks its options itself, since it can suggest the nearest one."""
    value = tuple(section[key]) if isinstance(section[key], list) else section[key]
    if any(get_origin(each) is Literal for each in (declared, *get_args(declared))):
        return value
    try:
        return _adapter(declared).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].replace("tuple", "list")
        raise InputError(f"{place}: {key} is {section[key]!r}. {problem}.") from error
