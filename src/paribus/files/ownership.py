"""Which files Paribus may replace: empty ones, and those that it wrote and nobody has changed.

A text that people may edit ends in a *seal*, a comment with the hash of all that precedes it.
"""

import hashlib
import os
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from paribus.core.errors import InputError
from paribus.files import atomic

_SEAL = "Written by Paribus, which replaces this file only while it is unchanged: {}"
_DIGITS = 16
"""Of the hash. It tells of edits, and is no defence against forgery."""
TWIN_MARK = "paribus"
"""The name of an extra file in the torch program of a twin."""


def require_own(path: Path, what: str, is_own: Callable[[Path], bool]) -> None:
    """Refuse a destination that can't be written, or where something would be lost."""
    atomic.require_writable(path)
    try:
        if not os.path.lexists(path) or (path.is_file() and (_is_empty(path) or is_own(path))):
            return
    except OSError:  # What can't be read can't be known to be ours.
        pass
    raise InputError(
        f"Writing {path} would overwrite a file that is not {what} as Paribus wrote it. Remove "
        "that file, or choose another name."
    )


def _is_empty(path: Path) -> bool:
    return not path.stat().st_size


def starts_like(path: Path, pattern: bytes) -> bool:
    """Whether a regular expression matches within the file's first few lines."""
    with path.open("rb") as file:
        return re.search(pattern, file.read(1_024)) is not None


def is_twin(path: Path) -> bool:
    """A pickle names the class of its object first."""
    if not zipfile.is_zipfile(path):
        return starts_like(path, rb"(?s)\A.{0,60}paribus(:TwinModel|\.attribution\.forged)")
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith(f"/{TWIN_MARK}") for name in archive.namelist())


@dataclass(frozen=True)
class SealedText:
    """A kind of file. `comment` wraps its seal. `earlier` finds one from before there were any."""

    what: str
    comment: str
    earlier: bytes | None = None

    def sealed(self, text: str) -> str:
        text = text if text.endswith("\n") else text + "\n"
        digest = hashlib.sha256(text.replace("\r\n", "\n").encode()).hexdigest()[:_DIGITS]
        return f"{text}{self.comment.format(_SEAL.format(digest))}\n"

    def require_room(self, path: Path) -> None:
        require_own(path, self.what, self._is_own)

    def write(self, path: Path, text: str) -> None:
        self.require_room(path)
        atomic.write_text(path, self.sealed(text))

    def _is_own(self, path: Path) -> bool:
        # Git and Windows change the ends of lines, which is no edit.
        text = path.read_bytes().decode(errors="replace").replace("\r\n", "\n")
        if _SEAL.format("") not in text:
            return self.earlier is not None and starts_like(path, self.earlier)
        return text == self.sealed(text[: text.rfind("\n", 0, -1) + 1])


REPORT = SealedText(
    "a report",
    "<!-- {} -->",
    rb"(?s)default-src 'none'; style-src 'unsafe-inline'; img-src data:.*<style>.*--ink:",
)
JUNIT = SealedText("a JUnit file", "<!-- {} -->", rb'<testsuite [^>]*name="paribus check"')
SCHEMA = SealedText("a schema", "# {}")
