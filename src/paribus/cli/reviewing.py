"""A review of a table of any size. Each verb streams in turn, to a folder of its own."""

import dataclasses
import functools
import gc
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from paribus.cli.flags import StreamFlags
from paribus.cli.inputs import Inputs
from paribus.cli.pairs import PairInputs
from paribus.cli.running import Run
from paribus.core.errors import InputError
from paribus.files import atomic, ownership
from paribus.questions.compare.question import Prepared
from paribus.questions.review import files, groups
from paribus.questions.review.question import ReviewQuestion, thinned
from paribus.questions.review.result import Review
from paribus.streaming.streamable import Question
from paribus.study.result import Result
from paribus.study.study import Study

_AUDITED_ROWS = 2_000
"""SHAP is computed for 100 rows. These many are plenty for what it is measured against."""


def streamed(
    question: ReviewQuestion,
    inputs: Inputs,
    data: Path,
    folder: Path,
    flags: StreamFlags,
    sources: Mapping[str, Path],
) -> Review:
    """Writes the folder and the document. The review that is returned has only their totals."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and this result is a folder. Name another.")
    files.require_own_index(folder)
    own = inputs.new if isinstance(inputs, PairInputs) else inputs
    if question.y is not None:  # The outcomes are for the comparison alone.
        dropped = [*(own.table_flags.drop or ()), question.y]
        own.table_flags = dataclasses.replace(own.table_flags, drop=dropped)
    own.groups, parts, samples = inputs.groups, dict[str, Result](), list[Study]()

    def prepare(verb: str, study: Study) -> Question:
        if verb == "compare":
            assert isinstance(inputs, PairInputs)
            return Prepared(question.comparing, dataclasses.replace(inputs.pair, old=study))
        samples[:] = [study]
        return question.prepared(verb, study)

    atomic.make_folder(folder)
    verbs = question.verbs(own is not inputs)
    # The document lists each row once: by its plan, or else by its effects.
    unlisted = ["compare", "probe"] if "recourse" in verbs and own.written else ["compare"]
    for verb in verbs:
        asked = question if verb == "check" else dataclasses.replace(question, rules=None)
        parts[verb] = Run(
            inputs if verb == "compare" else own,
            data,
            dataclasses.replace(flags, save=folder / verb),
            functools.partial(prepare, verb),
            ("review", verb, asked),
            lines=verb != "check",
            needs_all_lines=verb == "compare" and question.y is not None,
            is_grouped=verb in groups.grouped_verbs(verbs),
            is_listed=verb not in unlisted,
        )()
        gc.collect()  # What one verb has left must not add to the peak of the next.
        pa.default_memory_pool().release_unused()
    parts["audit"] = question.audit(thinned(samples[0], _AUDITED_ROWS, "SHAP is audited"))
    parts |= question.stability(samples[0])
    by = list(map(str, inputs.groups.by)) if inputs.groups.by else None
    review = question.assembled(samples[0], parts, by, sources)
    assert flags.report is not None
    ownership.REPORT.write(
        flags.report, review._document(files.write_folder(folder, review, parts))
    )
    return review
