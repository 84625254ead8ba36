"""The files of a review: its document, and beside that the saved result of each verb."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from paribus.core.aliases import Record
from paribus.core.errors import InputError
from paribus.files import atomic, ownership, saved
from paribus.streaming import folders
from paribus.study.result import Result, require_report

VERBS = ("check", "compare", "probe", "recourse", "reasons", "audit", "stability", "shortcuts")
ON_A_SAMPLE = ("audit", "stability")
"""A streamed review puts these to some rows only, and keeps them in its index."""
INDEX, FOLDERS = "review.parquet", "folders"
"""The file of a streamed review, and the key under which its provenance names the folders."""
_DOCUMENT = "document"
"""The key under which a result's provenance names the document that it was written beside."""


def beside(document: Path, verbs: Iterable[str] = VERBS) -> dict[str, Path]:
    return {verb: document.with_name(f"{document.stem}.{verb}.parquet") for verb in verbs}


def require_room(document: Path, verbs: Iterable[str]) -> None:
    """The user names the document alone, so no other file of theirs may be in the way."""
    require_report(document)
    for file in beside(document, verbs).values():
        atomic.require_writable(file)
        if os.path.lexists(file) and not _belongs(file, document):
            raise InputError(
                f"Writing {document} would overwrite {file.name}, which is no part of an earlier "
                "review of that name. Move that file, or give the document another name."
            )


def _belongs(file: Path, document: Path) -> bool:
    """Whether it is a result that was written with this document."""
    try:
        written_with = saved.read(file, with_main=False).provenance.get(_DOCUMENT)
    except InputError:
        return False
    if written_with == document.name:
        return True
    with contextlib.suppress(OSError):  # Results of release 0.2, and renamed ones, do not name it.
        return f"SHA-256 {saved.file_hash(file)}".encode() in document.read_bytes()
    return False


def require_own_index(folder: Path) -> None:
    def is_own(index: Path) -> bool:
        with contextlib.suppress(InputError):
            return FOLDERS in saved.read(index, with_main=False).provenance
        return False

    if folder.is_dir():
        ownership.require_own(folder / INDEX, "the index of a streamed review", is_own)


def require_only_results(work: Path) -> None:
    """The folder of an unfinished review is renamed at the end, with all that is in it."""
    own = {*VERBS, INDEX}
    names = (each.name.removesuffix(atomic.PARTIAL) for each in work.glob("[!.]*"))
    if work.is_file() or not own.issuperset(names):
        raise InputError(f"{work} is in the way. Remove it, or save to another folder.")


def write_index(folder: Path, review: Result, parts: Mapping[str, Result]) -> str:
    """Finish the folder of a streamed review, in which each streamed verb has one of its own.

    Returns the hash of its index, which has those of their manifests.
    """
    hashes = {
        verb: folders.manifest_hash(folder / verb) for verb in parts if verb not in ON_A_SAMPLE
    }
    tables = {
        f"{verb}/{name}": table
        for verb in ON_A_SAMPLE
        if verb in parts
        for name, table in parts[verb]._stored().items()
    }
    provenance = review._provenance | {FOLDERS: hashes}
    saved.write(folder / INDEX, saved.Saved(review._kind, provenance, {**review._tables, **tables}))
    return saved.file_hash(folder / INDEX)


def folders_of(index: Path, provenance: Record) -> dict[str, Path]:
    """Where the results of a streamed review are, if they still are those that it was made of."""
    for verb, digest in provenance[FOLDERS].items():
        if folders.manifest_hash(index.with_name(verb)) != digest:
            raise InputError(
                f"{index.with_name(verb)} is no longer the result that was reviewed. Repeat the "
                "command that made the review."
            )
    return {verb: index.with_name(verb) for verb in provenance[FOLDERS]}


def write(
    document: Path, parts: Mapping[str, Result], text: Callable[[Mapping[str, str]], str]
) -> None:
    """All or none. `text` makes the document from each saved file's name and hash."""
    require_room(document, parts)
    files = beside(document, parts)
    unused = beside(document, [verb for verb in VERBS if verb not in parts]).values()
    outdated = [file for file in unused if file.is_file() and _belongs(file, document)]
    with atomic.together([*files.values(), document], removing=outdated) as staged:
        for verb, file in files.items():
            part = parts[verb]
            provenance = part._provenance | {_DOCUMENT: document.name}
            saved.write(staged[file], saved.Saved(part._kind, provenance, part._stored()))
        hashes = {file.name: saved.file_hash(staged[file]) for file in files.values()}
        staged[document].write_text(ownership.REPORT.sealed(text(hashes)), encoding="utf-8")
