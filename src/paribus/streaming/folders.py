"""The folder of a streamed result. It has another name until it is whole, so no reader can take
a part for all. docs/files.md describes it."""

import contextlib
import hashlib
import json
import shutil
import statistics
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.core.errors import InputError
from paribus.files import saved
from paribus.files.atomic import PARTIAL, make_folder, write_text
from paribus.files.migrations import FOLDER

_MANIFEST = "_paribus.json"
_REMEDY = "Repeat the command that made it, which mends the folder."


def _manifest(folder: Path) -> dict[str, Any] | None:
    """None if it is missing or damaged."""
    try:
        manifest: dict[str, Any] = json.loads((folder / _MANIFEST).read_bytes())
        if "version" not in manifest:
            return None
        manifest = FOLDER.upgraded(manifest, folder)
        np.array(manifest.get("answers", 0), np.float64)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError):
        return None
    identity, hashes, parts = (manifest.get(key) for key in ("identity", "hashes", "parts"))
    whole = isinstance(identity, dict) and "table" in identity
    whole &= isinstance(hashes, dict | None) and isinstance(parts, int | None)
    return manifest if whole else None


def manifest_of(folder: Path) -> dict[str, Any]:
    if (manifest := _manifest(folder)) is not None:
        return manifest
    if _found(folder):
        raise InputError(f"{folder / _MANIFEST} is missing or damaged. {_REMEDY}")
    raise InputError(f"{folder} is not a folder of results. Name another.")


def manifest_hash(folder: Path) -> str:
    """It stands for the whole result, since the manifest has the hash of each part."""
    manifest_of(folder)
    return saved.file_hash(folder / _MANIFEST)


def read_parts(folder: Path) -> list[saved.Saved]:
    """The parts of a finished folder, if each is the one that its run wrote there."""
    manifest = manifest_of(folder)
    if (count := manifest.get("parts") or 0) < 1:
        raise InputError(f"{folder} is unfinished. Run its command again.")
    found, hashes = _found(folder), manifest.get("hashes")
    paths = [_part(folder, number) for number in range(min(count, len(found) + 1))]
    for path in paths:
        if not path.is_file():
            raise InputError(f"{folder} lacks a part, {path.name}. {_REMEDY}")
        if hashes is not None and hashes.get(path.name) != saved.file_hash(path):
            raise _wrong(path)
    if surplus := sorted(found - set(paths)):
        raise InputError(f"{surplus[0]} is no part of this result. {_REMEDY}")
    parts = list(map(_read_part, paths))
    if hashes is None:
        _require_one_run(paths, parts)
    return parts


def _wrong(part: Path) -> InputError:
    return InputError(f"{part} is damaged, out of place or from another run. {_REMEDY}")


def _read_part(path: Path) -> saved.Saved:
    try:
        return saved.read(path)
    except InputError as error:
        raise _wrong(path) from error


def _require_one_run(paths: list[Path], parts: list[saved.Saved]) -> None:
    """Where the manifest has no hashes, the parts must agree, and their rows must follow on."""
    keys = ("output", "scale", "schema", "requirements", "settings", "seed", "model", "model_hash")
    runs = [repr([part.kind, *map(part.provenance.get, keys)]) for part in parts]
    usual, first = statistics.mode(runs), 0
    for path, part, run in zip(paths, parts, runs, strict=True):
        main, end = part.tables["main"], first + part.provenance["rows"]
        rows = main.get("row", main.get("witness_row", pd.Series())).dropna()
        if run != usual or not rows.between(first, end - 1).all():
            raise _wrong(path)
        first = end


def _found(folder: Path) -> set[Path]:
    return set(folder.glob("part-*.parquet"))


def _part(folder: Path, number: int) -> Path:
    return folder / f"part-{number:06}.parquet"


class OtherRunError(InputError):
    """A folder holds work on something else. `what` is the first thing that differs."""

    what = ""


def other(folder: Path, what: str, kind: str = "run") -> OtherRunError:
    error = OtherRunError(
        f"{folder} holds a {kind} with {'other' if what.endswith('s') else 'another'} {what}, "
        "so it can't be resumed. Remove it, or save to another folder."
    )
    error.what = what
    return error


def require_same(work: Path, identity: dict[str, Any]) -> None:
    """Only a manifest that can be read objects."""
    if (manifest := _manifest(work)) is not None:
        for key, value in json.loads(json.dumps(identity)).items():
            if value is None or manifest["identity"].get(key) != value:
                raise other(work, key)


def work_of(path: Path) -> Path:
    """Where the work for this folder goes. One that is in use is mended in place."""
    path = path.resolve()
    return path if path.is_dir() and any(path.iterdir()) else path.with_name(path.name + PARTIAL)


def publish(work: Path, path: Path) -> None:
    if work != (path := path.resolve()):
        if path.is_dir():
            path.rmdir()
        work.rename(path)


class Folder:
    """`identity` says what is being computed. Work on anything else is never mixed in."""

    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path, self.identity = path.resolve(), json.loads(json.dumps(identity))
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, and this result is a folder. Name another.")
        self.work = work_of(path)
        self.run = hashlib.sha256(json.dumps(self.identity).encode()).hexdigest()
        if _manifest(self.work) is None and self._made_the_parts():
            self._write_manifest()
        elif self.work == self.path or (self.work / _MANIFEST).exists():
            self._require_same()
        elif self.work.is_dir() and any(self.work.glob("[!.]*")):
            raise InputError(f"{self.work} is in the way. Remove it, or save to another folder.")
        else:
            make_folder(self.work)
            self._write_manifest()
        make_folder(self.work / "_input")
        for leftover in self.work.rglob(f".*{PARTIAL}"):
            leftover.unlink(missing_ok=True)
        self.hashes: dict[str, str] = {
            name: digest
            for name, digest in (manifest_of(self.work).get("hashes") or {}).items()
            if (part := self.work / name).is_file() and saved.file_hash(part) == digest
        }

    def _made_the_parts(self) -> bool:
        """Each part names its run, which tells whose folder it is when the manifest can't."""
        runs = []
        for part in _found(self.work):
            with contextlib.suppress(InputError):
                runs.append(saved.read(part, with_main=False).provenance.get("run"))
        return 2 * runs.count(self.run) > len(runs)

    def _require_same(self) -> None:
        if _manifest(self.work) is None and _found(self.work):
            raise InputError(
                f"{self.work / _MANIFEST} is missing or damaged, and the parts there may be "
                "another run's. Remove the folder, or save to another."
            )
        manifest_of(self.work)
        require_same(self.work, self.identity)

    def require_answers(self, answers: Array, rounding: float) -> None:
        """A function keeps its hash when the model that it wraps is trained anew."""
        manifest = manifest_of(self.work)
        earlier = np.array(manifest.get("answers", answers))
        if earlier.shape != answers.shape or (np.abs(earlier - answers) > rounding).any():
            raise other(self.work, "model")
        if "answers" not in manifest:
            self._write_manifest(**manifest | {"answers": answers.tolist()})

    def _write_manifest(self, **more: object) -> None:
        header = {"format": "paribus", "version": FOLDER.version, "identity": self.identity}
        write_text(self.work / _MANIFEST, json.dumps(header | more, indent=1))

    def part(self, number: int) -> Path:
        return _part(self.work, number)

    def is_done(self, number: int) -> bool:
        return self.part(number).name in self.hashes

    def clear(self, count: int) -> None:
        """Remove all but the sound parts. Until it is finished again, nobody can load it."""
        names = (self.part(number).name for number in range(count))
        self.hashes = {name: self.hashes[name] for name in names if name in self.hashes}
        self._update(parts=None)
        for part in _found(self.work):
            if part.name not in self.hashes:
                part.unlink()

    def record(self, part: Path, digest: str) -> None:
        self.hashes[part.name] = digest
        self._update()

    def _update(self, **more: object) -> None:
        manifest = manifest_of(self.work) | {"hashes": dict(sorted(self.hashes.items())), **more}
        self._write_manifest(**{key: each for key, each in manifest.items() if each is not None})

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
        self._update(parts=parts)
        publish(self.work, self.path)
