"""Putting a question to a table of any size, one partition at a time."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from paribus.core.aliases import Provenance
from paribus.data.rows import as_rows
from paribus.files import saved
from paribus.files.atomic import replacing
from paribus.report.progress import track
from paribus.report.text import counted
from paribus.streaming import folders, memory
from paribus.streaming.cluster import Part, Task, on_dask
from paribus.streaming.folders import Folder
from paribus.streaming.streamable import Question
from paribus.streaming.survey import ReferenceSample, partitions
from paribus.study.breakdown import Breakdown
from paribus.study.groups import Grouping
from paribus.study.result import Result, Tables
from paribus.study.study import Study

_LISTED_CELLS = 900_000
_RELEASE_EVERY = 4
"""Partitions. Each may leave 20 MB behind, and a release takes a fifth of a second."""


@dataclass(frozen=True)
class PartitionTask:
    """What every partition needs. `study` is of the survey's rows, and holds the model.

    `others` are the same of any further models that the question asks. If it `names_groups`, each
    line has its row's `group`.
    """

    study: Study
    question: Question
    grouping: Grouping | None
    keeps_lines: bool
    others: tuple[Study, ...] = ()
    needs_all_lines: bool = False
    is_listed: bool = True
    names_groups: bool = False
    run_id: str = ""

    @property
    def listed_rows(self) -> float:
        """A page lists the partitions that begin within these, since all may not fit in memory."""
        if self.needs_all_lines:
            return np.inf
        return _LISTED_CELLS // len(self.study.given.names) if self.is_listed else 0

    def run(self, source: Path, first: int, target: Path) -> Part:
        if target.exists():  # Dask runs a task again if its worker died before reporting back.
            return target, saved.file_hash(target)
        return _store(self.answer(source, first), source, target)

    def digest_in(self, part: Path, first: int) -> saved.Saved:
        """A stored part, with its lines only if a page lists them."""
        if first < self.listed_rows:
            return saved.read(part)
        return saved.read(part, with_main=False, emptied=self.question.result._per_row)

    def in_turn(self, tasks: Iterable[Task]) -> Iterator[Part]:
        """Each part with its hash. One is written while the next is worked out."""
        with ThreadPoolExecutor(1) as writer:
            waiting: list[Future[Part]] = []
            for source, first, target in tasks:
                try:
                    found = self.answer(source, first)
                finally:  # Also if this one fails, the last is kept.
                    yield from (each.result() for each in waiting)
                waiting = [writer.submit(_store, found, source, target)]
                del found
            yield from (each.result() for each in waiting)

    def answer(self, source: Path, first: int) -> saved.Saved:
        like = self.study.given.data
        frame = pd.read_feather(source).astype(like.dtypes.to_dict())
        frame.index = frame.index.astype(str if like.index.dtype == object else like.index.dtype)
        result = self.question(self.study.on(as_rows(frame), first + np.arange(len(frame))))
        if self.grouping is not None and self.names_groups:
            result = result._naming(self.grouping)
        names = [name for name in ("main", *result._per_row) if name in result._tables]
        most = None if self.keeps_lines or first < self.listed_rows else 0
        tables = {name: result._tables[name][:most] for name in names} | dict(result._digest())
        provenance = result._provenance | {"run": self.run_id}
        if self.grouping is not None:
            breakdown = Breakdown.of(self.grouping, result._counts())
            tables, provenance = tables | breakdown.tables, provenance | breakdown.provenance
        return saved.Saved(result._kind, provenance, tables)


def _store(found: saved.Saved, source: Path, target: Path) -> Part:
    saved.write(target, found)
    source.unlink(missing_ok=True)
    return target, saved.file_hash(target)


def stage(pieces: Iterable[pd.DataFrame], folder: Folder, size: int) -> ReferenceSample:
    """Survey the table, and set aside the rows of each partition that is still to do."""
    survey = ReferenceSample()
    for number, rows in enumerate(partitions(pieces, size)):
        survey.add(rows)
        if not folder.is_done(number):
            with replacing(folder.input(number)) as partial:
                _storable(rows).to_feather(partial, compression="uncompressed")
    pa.default_memory_pool().release_unused()
    return survey


def _storable(rows: pd.DataFrame) -> pd.DataFrame:
    """Where pieces of a file disagree on whether a column is text, it is."""
    mixed = [name for name, column in rows.items() if _is_mixed(column)]
    rows = rows.astype(dict.fromkeys(mixed, "string"))
    return rows.set_axis(rows.index.astype(str)) if _is_mixed(rows.index) else rows


def _is_mixed(cells: pd.Series | pd.Index) -> bool:
    return bool(cells.dtype == "object" and pd.api.types.infer_dtype(cells).startswith("mixed"))


def stream(
    work: PartitionTask, folder: Folder, rows: int, size: int, scheduler: str | None
) -> Result:
    """Do what the folder lacks, finish it, and return the digest of the whole."""
    count, study = -(-rows // size), work.study
    # The model is known by its means over runs of rows, and by some rows on their own.
    studies, count_of_runs = (study, *work.others), min(64, len(study.predictions))
    runs = [run for each in studies for run in np.array_split(each.predictions, count_of_runs)]
    answers = np.array([[run.mean(), run[0]] for run in runs])
    folder.require_answers(answers.ravel(), 8 * max(each.rounding for each in studies))
    folder.clear(count)
    tasks = [
        (folder.input(number), number * size, folder.part(number))
        for number in range(count)
        if not folder.is_done(number)
    ]
    quiet = dataclasses.replace(study, progress=False, n_jobs=1 if scheduler else study.n_jobs)
    work = dataclasses.replace(work, study=quiet, run_id=folder.run)
    done = on_dask(work.run, tasks, scheduler) if scheduler else work.in_turn(tasks)
    kept = count - len(tasks)
    what = f"Partitions ({kept:,} were done already)" if kept else "Partitions"
    for number, (part, digest) in enumerate(track(done, len(tasks), what, study.progress), 1):
        folder.record(part, digest)
        if number % _RELEASE_EVERY == 0:
            memory.release()
    parts = [work.digest_in(folder.part(at), at * size) for at in range(count)]
    provenance = _provenance(parts, folder.identity)
    digests = [part.tables for part in parts]
    whole = with_groups(work.question.result._merged(digests, provenance), digests)
    with replacing(folder.work / "_summary.csv") as partial:
        saved.write_csv(partial, whole.to_frame())
    folder.finish(count)
    return whole


def with_groups(whole: Result, parts: Sequence[Tables]) -> Result:
    """The result of all the parts, with their groups if they were counted."""
    kept = (Breakdown.stored_in(tables, whole._provenance) for tables in parts)
    breakdowns = [each for each in kept if each is not None]
    return whole._keeping(Breakdown.merged(breakdowns)) if breakdowns else whole


def _provenance(parts: list[saved.Saved], identity: dict[str, Any]) -> Provenance:
    notes = dict.fromkeys(note for part in parts for note in part.provenance["notes"])
    return {key: each for key, each in parts[0].provenance.items() if key != "run"} | {
        "rows": sum(part.provenance["rows"] for part in parts),
        "data_hash": identity["table"],
        "streamed": True,  # So that hash is the file's, and not that of the rows as they were read.
        "notes": [*notes, f"The table was streamed in {counted(len(parts), 'partition')}."],
    }


def gathered(path: Path) -> tuple[str, list[Tables], Provenance]:
    """The kind of a finished folder's result, each part's tables, and the whole's provenance."""
    parts = folders.read_parts(path)
    provenance = _provenance(parts, folders.manifest_of(path)["identity"])
    return parts[0].kind, [part.tables for part in parts], provenance
