"""Running a question in memory or in partitions, and handing over its result."""

import dataclasses
import hashlib
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from paribus.cli.flags import OutputFlags, StreamFlags
from paribus.cli.inputs import Inputs
from paribus.core.errors import InputError, count
from paribus.core.isolation import muted
from paribus.core.version import __version__
from paribus.data.rows import Rows
from paribus.files import images, saved
from paribus.files.atomic import require_writable
from paribus.files.tables import TableFile, joined
from paribus.report import terminal
from paribus.report.text import counted, printable
from paribus.streaming import partitions
from paribus.streaming.folders import Folder, require_same, work_of
from paribus.streaming.streamable import Question
from paribus.streaming.survey import ReferenceSample, reference_rows, without_rows
from paribus.study.result import Result, require_report, write_report
from paribus.study.study import Study

_PARTITION_CELLS = 1_000_000
_MOST_CELLS_IN_A_FILE = 10_000_000


def is_folder(path: Path | None) -> bool:
    return path is not None and (path.is_dir() or not path.suffix)


def asks_to_stream(flags: StreamFlags) -> bool:
    return is_folder(flags.save) or bool(flags.scheduler) or flags.partition_rows is not None


def rows_unless_large(inputs: Inputs, data: Path) -> Rows | None:
    """None for a table that is streamed without being asked."""
    if images.is_array(data) or inputs.are_texts:
        return inputs.rows(data)
    table = inputs.table(data)
    head = _head(inputs.groups.pieces(table), most := reference_rows(len(table.columns.names)))
    if sum(map(len, head)) > most:
        return None
    return inputs.cleaned(inputs.as_rows(joined(head)), data)


def require_destinations(
    output_flags: OutputFlags, *others: Path | None, given: tuple[str | Path | None, ...]
) -> None:
    """Refuse now what could not be written later, or would overwrite an input."""
    taken = {Path(each).resolve() for each in given if each}
    for path in filter(None, (output_flags.save, output_flags.report, *others)):
        if path.resolve() in taken:
            raise InputError(f"Writing {path} would overwrite another file of this run. Rename it.")
        taken.add(path.resolve())
        if path is output_flags.report:
            require_report(path)
        elif path is not output_flags.save:
            require_writable(path)
        elif not (isinstance(output_flags, StreamFlags) and is_folder(path)):
            saved.require_destination(path)


def deliver(result: Result, output_flags: OutputFlags, **details: object) -> None:
    """`details` go to the result's page."""
    if output_flags.save is not None and not output_flags.save.is_dir():
        result.save(output_flags.save)
    with result._labelled():
        if output_flags.report is not None:
            write_report(output_flags.report, result._shown(True, **details), result._provenance)
        print(terminal.render(result._shown(False, **details), result.notes))


@dataclasses.dataclass(frozen=True)
class Run:
    """`prepare` makes the question for a study. `settings` is all else that shapes the answer.

    A result with `lines` has some for each row, so a large one can only be saved as a folder.
    If it `needs_all_lines`, as a ranking does, they are all read back at the end. For a page that
    does not show them, a streamed result need not be grouped, nor any row of it be listed.
    """

    inputs: Inputs
    data: Path
    output_flags: StreamFlags
    prepare: Callable[[Study], Question]
    settings: tuple[object, ...]
    lines: bool = True
    needs_all_lines: bool = False
    is_grouped: bool = True
    is_listed: bool = True
    names_groups: bool = False
    partition_cells: int = _PARTITION_CELLS

    def _study_of(self, survey: ReferenceSample) -> Study:
        rows = self.inputs.as_rows(survey.rows)
        rows.is_clean = True
        return self.inputs.study(rows)

    def __call__(self) -> Result:
        output_flags = self.output_flags
        asked = asks_to_stream(output_flags)
        is_lines = self.inputs.changes and self.inputs.holds_texts(self.data)
        if images.is_array(self.data) or self.inputs.are_texts or is_lines:
            if asked:
                raise InputError(
                    "Only tables are streamed. Save to a .csv, .parquet or .json file."
                )
            return self._in_memory(self.inputs.rows(self.data))
        table = self.inputs.table(self.data)
        pieces, width = self.inputs.groups.pieces(table), len(table.columns.names)
        suffix = output_flags.save.suffix.lower() if output_flags.save and self.lines else ""
        one_file = suffix in (".csv", ".json")
        most = _MOST_CELLS_IN_A_FILE // width if one_file else reference_rows(width)
        head = [] if asked else _head(pieces, most)
        if not asked and sum(map(len, head)) <= most:
            return self._in_memory(
                self.inputs.cleaned(self.inputs.as_rows(joined(head)), self.data)
            )
        if one_file:
            raise InputError(
                f"A {suffix} file takes a result of up to {most:,} rows of this table, made in "
                "memory. To stream, give --save a folder."
            )
        size, pieces = self._partition_rows(table), itertools.chain(head, pieces)
        if output_flags.save and (suffix or is_folder(output_flags.save)):
            return self._streamed(table, pieces, output_flags.save, size, keep=True)
        with tempfile.TemporaryDirectory(prefix="paribus-") as scratch:
            return self._streamed(table, pieces, Path(scratch, "result"), size, keep=False)

    def _partition_rows(self, table: TableFile) -> int:
        if (asked := self.output_flags.partition_rows) is not None:
            return count("--partition-rows", asked)
        return max(100, self.partition_cells // len(table.columns.names))

    def require_resumable(self) -> None:
        """Refuse now, and without writing, a folder that holds another run."""
        assert self.output_flags.save is not None
        size = self._partition_rows(self.inputs.table(self.data))
        require_same(work_of(self.output_flags.save), self._identity(size))

    def _in_memory(self, rows: Rows) -> Result:
        study = self.inputs.study(rows)
        return self.inputs.groups.applied(self.prepare(study)(study))

    def _streamed(
        self, table: TableFile, pieces: Iterator[pd.DataFrame], path: Path, size: int, keep: bool
    ) -> Result:
        folder = Folder(path, self._identity(size) if keep else {"table": content_hash(self.data)})
        try:
            survey = partitions.stage(pieces, folder, size)
            totals = self.inputs.leave_out(survey.totals, self.data)

            def again() -> Iterator[pd.DataFrame]:
                return without_rows(map(self.inputs.groups.for_the_model, table.pieces()), totals)

            if totals:
                survey = partitions.stage(again(), folder, size)
            study = self._study_of(survey)
            while survey.add_exceptions(study.schema, again()):
                with muted():
                    study = self._study_of(survey)
            if survey.count > len(survey.rows) and self.inputs.schema is None:
                note = f"Spans and the tolerance come from {len(survey.rows):,} rows drawn from X."
                study = dataclasses.replace(study, notes=(*study.notes, note))
            study = dataclasses.replace(study, streamed_rows=survey.count)
            study.table.positions = survey.positions
            groups = self.inputs.groups
            grouping = groups.grouping() if groups.flags.by and self.is_grouped else None
            question, others = self.prepare(study), self.inputs.others
            work = partitions.PartitionTask(
                study,
                question,
                grouping,
                keep,
                others,
                self.needs_all_lines,
                self.is_listed,
                self.names_groups,
            )
            kept = len(folder.hashes)
            whole = partitions.stream(work, folder, survey.count, size, self.output_flags.scheduler)
            if kept:  # It is no note, since the result is the same either way.
                print(
                    f"Kept from an earlier run in {printable(path)}: {counted(kept, 'partition')}."
                )
            return whole
        except BaseException:
            folder.abandon()
            raise

    def _identity(self, size: int) -> dict[str, Any]:
        inputs = self.inputs
        model_flags = dataclasses.replace(
            inputs.model_flags, n_jobs=None, progress=False, schema=None
        )
        settings = repr((self.settings, inputs.groups.asked, model_flags, inputs.table_flags, size))
        if inputs.table_flags.no_header:
            settings += " without a header"
        if model_flags.inputs or model_flags.key:
            settings += f" called with {model_flags.inputs} for {model_flags.key}"
        return {
            "model": inputs.model_hash,
            "table": content_hash(self.data),
            "schema": content_hash(inputs.model_flags.schema)
            if inputs.model_flags.schema
            else "inferred",
            "settings": settings,
            "version of Paribus": __version__,
        }


def _head(pieces: Iterator[pd.DataFrame], most: int) -> list[pd.DataFrame]:
    head: list[pd.DataFrame] = []
    while sum(map(len, head)) <= most and (piece := next(pieces, None)) is not None:
        head.append(piece)
    return head


def content_hash(path: Path) -> str:
    if not path.is_dir():
        return saved.file_hash(path)
    files = sorted(file for file in path.rglob("*") if file.is_file())
    return hashlib.sha256("".join(map(saved.file_hash, files)).encode()).hexdigest()
