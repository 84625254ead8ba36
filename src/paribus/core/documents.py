"""Reading the TOML files that users write, with errors that give the place and the nearest name."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from paribus.core.aliases import FilePath
from paribus.core.errors import InputError, suggestion
from paribus.core.formats import Document, Format


class StrictDocument(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


S = TypeVar("S", bound=StrictDocument)


def read_text(path: FilePath) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check the path.") from error


def parse_toml(text: str, place: str, kind: Format) -> Document:
    """The document, at the latest version of its format."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{place} is not valid TOML: {error}. Correct that line.") from error
    if "version" not in document:
        raise InputError(
            f"{place} has no version. Add `version = {kind.version}` as its first line."
        )
    return kind.upgraded(document, place)


def validate(section: type[S], data: Mapping[str, Any], place: str) -> S:
    for key in data:
        if key not in section.model_fields:
            hint = suggestion(key, list(section.model_fields))
            raise InputError(f"{place}: unknown key {key!r}. {hint}")
    try:
        return section.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        if problem["type"] == "missing":
            raise InputError(f"{place}: the key {key!r} is missing. Add it.") from error
        raise InputError(f"{place}: {key} is {data[key]!r}. {problem['msg']}.") from error
