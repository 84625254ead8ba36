"""Writing files so that they appear whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from paribus.core.errors import InputError

PARTIAL = ".partial"


def require_writable(path: Path) -> None:
    """Refuse a destination now, before any work that would be lost."""
    if not path.parent.is_dir():
        raise InputError(f"Can't write {path}: there is no folder {path.parent}. Create it first.")
    if path.is_dir():
        raise InputError(f"Can't write {path}: it is a folder. Give a file name.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Can't write {path}: its folder is read-only. Choose another place.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden file to write, which takes the place of `path` once it is complete."""
    require_writable(path)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(
            f"Can't write {path}: {error.strerror or error}. Free some space, or choose "
            "another place."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Can't make the folder {path}: {error.strerror}. Choose another place."
        ) from error
