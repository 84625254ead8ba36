"""The folder of a streamed result. It has another name until it is whole, so no reader can take
a part for all. docs/files.md describes it."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import InputError
from paribus.files.atomic import PARTIAL, make_folder, write_text

VERSION = 1
_MANIFEST = "_paribus.json"


def manifest_of(folder: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((folder / _MANIFEST).read_bytes())
        version = manifest["version"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{folder} is not a folder of results. Name another.") from error
    if version != VERSION:
        raise InputError(f"{folder} has format version {version!r}. Upgrade Paribus.")
    return manifest


def parts_of(folder: Path) -> list[Path]:
    """The parts of a finished folder."""
    count = manifest_of(folder).get("parts")
    parts = [_part(folder, number) for number in range(count or 0)]
    if not parts or not all(part.exists() for part in parts):
        raise InputError(f"{folder} is unfinished or lacks a part. Run its command again.")
    return parts


def _part(folder: Path, number: int) -> Path:
    return folder / f"part-{number:06}.parquet"


class Folder:
    """`identity` says what is being computed. Work on anything else is never mixed in."""

    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path, self.identity = path.resolve(), json.loads(json.dumps(identity))
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, and this result is a folder. Name another.")
        used = path.is_dir() and any(path.iterdir())
        self.work = self.path if used else self.path.with_name(self.path.name + PARTIAL)
        if used or (self.work / _MANIFEST).exists():
            self._require_same(manifest_of(self.work)["identity"])
        elif self.work.is_dir() and any(self.work.glob("[!.]*")):
            raise InputError(f"{self.work} is in the way. Remove it, or save to another folder.")
        else:
            make_folder(self.work)
            self._write_manifest()
        make_folder(self.work / "_input")
        for leftover in self.work.rglob(f".*{PARTIAL}"):
            leftover.unlink(missing_ok=True)

    def _require_same(self, earlier: dict[str, Any]) -> None:
        for key, value in self.identity.items():
            if value is None or earlier.get(key) != value:
                raise self._other(key)

    def _other(self, what: str) -> InputError:
        return InputError(
            f"{self.work} holds a run with {'other' if what.endswith('s') else 'another'} {what}, "
            "so it can't be resumed. Remove it, or save to another folder."
        )

    def require_answers(self, answers: Array, rounding: float) -> None:
        """A function keeps its hash when the model that it wraps is trained anew."""
        manifest = manifest_of(self.work)
        earlier = np.array(manifest.get("answers", answers))
        if earlier.shape != answers.shape or (np.abs(earlier - answers) > rounding).any():
            raise self._other("model")
        if "answers" not in manifest:
            self._write_manifest(**manifest | {"answers": answers.tolist()})

    def _write_manifest(self, **more: Any) -> None:
        manifest = {"format": "paribus", "version": VERSION, "identity": self.identity, **more}
        write_text(self.work / _MANIFEST, json.dumps(manifest, indent=1))

    def part(self, number: int) -> Path:
        return _part(self.work, number)

    def input(self, number: int) -> Path:
        """Where a partition's rows wait for whichever process works on them."""
        return self.work / "_input" / f"{number:06}.arrow"

    def abandon(self) -> None:
        """After a failure: keep the finished parts, and leave nothing if there are none."""
        is_empty = self.work != self.path and not any(self.work.glob("part-*"))
        shutil.rmtree(self.work if is_empty else self.work / "_input", ignore_errors=True)

    def finish(self, parts: int) -> None:
        shutil.rmtree(self.work / "_input", ignore_errors=True)
        for leftover in self.work.glob(f".*{PARTIAL}"):
            leftover.unlink(missing_ok=True)
        self._write_manifest(**manifest_of(self.work) | {"parts": parts})
        if self.work != self.path:
            if self.path.is_dir():
                self.path.rmdir()
            self.work.rename(self.path)
