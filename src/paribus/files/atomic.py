"""Writing files so that they appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
        raise _failure(path, error) from error
    finally:
        partial.unlink(missing_ok=True)


def _failure(path: Path, error: OSError) -> InputError:
    return InputError(
        f"Can't write {path}: {error.strerror or error}. Free some space, or choose another place."
    )


@contextmanager
def together(paths: Sequence[Path], removing: Sequence[Path] = ()) -> Iterator[dict[Path, Path]]:
    """A hidden file to write for each of these in one folder. They take their places, all or none.

    The last is the one that the user named. The files `removing` go at the same time.
    """
    for path in paths:
        require_writable(path)
    hidden = paths[-1].with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    staged = {path: hidden / "new" / path.name for path in paths}
    moves = [
        (path, hidden / f"old.{path.name}") for path in [*paths, *removing] if os.path.lexists(path)
    ]
    moves = [*reversed(moves), *((new, path) for path, new in staged.items())]
    try:
        (hidden / "new").mkdir(parents=True)
        yield staged
        for file in staged.values():
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        _move_all(moves)
    except BaseException as error:
        shutil.rmtree(hidden / "new", ignore_errors=True)
        with suppress(OSError):  # It stays if an earlier file could not be put back.
            hidden.rmdir()
        cause = error.__cause__ if isinstance(error, InputError) else error
        if isinstance(cause, OSError):
            raise _failure(paths[-1], cause) from cause
        raise
    shutil.rmtree(hidden, ignore_errors=True)


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Renaming needs no free space, so what was done can be undone."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                target.replace(source)
        raise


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
