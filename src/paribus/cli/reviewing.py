"""A review of a table of any size. Each verb streams in turn, to a folder of its own."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path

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
from paribus.streaming import folders, memory
from paribus.streaming.streamable import Question
from paribus.study.result import Result
from paribus.study.study import Study

_AUDITED_ROWS = 2_000
"""SHAP is computed for 100 rows. These many are plenty for what it is measured against."""
_PARTITION_CELLS = 500_000
"""Half the usual, since a review also keeps each verb's totals and listed rows."""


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
    work = folders.work_of(folder)
    files.require_own_index(work)
    if work != folder.resolve():
        files.require_only_results(work)
    own = inputs.new if isinstance(inputs, PairInputs) else inputs
    if question.y is not None:  # The outcomes are for the comparison alone.
        dropped = [*(own.table_flags.drop or ()), question.y]
        own.table_flags = dataclasses.replace(own.table_flags, drop=dropped)
    own.groups, samples = inputs.groups, list[Study]()

    def prepare(verb: str, study: Study) -> Question:
        if verb == "compare":
            assert isinstance(inputs, PairInputs)
            return Prepared(question.comparing, dataclasses.replace(inputs.pair, old=study))
        samples[:] = [study]
        return question.prepared(verb, study)

    verbs = question.verbs(own is not inputs)
    # The document lists each row once: by its plan, or else by its effects.
    unlisted = ["compare", "probe"] if "recourse" in verbs and own.written else ["compare"]
    runs = {}
    for verb in verbs:
        asked = question if verb == "check" else dataclasses.replace(question, rules=None)
        runs[verb] = Run(
            inputs if verb == "compare" else own,
            data,
            dataclasses.replace(flags, save=work / verb),
            functools.partial(prepare, verb),
            ("review", verb, asked),
            lines=verb != "check",
            needs_all_lines=verb == "compare" and question.y is not None,
            is_grouped=verb in groups.grouped_verbs(verbs),
            is_listed=verb not in unlisted,
            partition_cells=_PARTITION_CELLS,
        )
    parts = _results(runs, work)
    parts["audit"] = question.audit(thinned(samples[0], _AUDITED_ROWS, "SHAP is audited"))
    parts |= question.stability(samples[0])
    by = list(map(str, inputs.groups.by)) if inputs.groups.by else None
    review = question.assembled(samples[0], parts, by, sources)
    assert flags.report is not None
    document = review._document(
        {f"{folder.name}/{files.INDEX}": files.write_index(work, review, parts)}
    )
    folders.publish(work, folder)
    ownership.REPORT.write(flags.report, document)
    return review


def _results(runs: Mapping[str, Run], work: Path) -> dict[str, Result]:
    """Whatever the folder holds is checked before anything is added to it."""
    # The comparison is known by both models, so it can tell which differs only after the others.
    verbs = sorted(runs, key=lambda verb: verb == "compare")
    begun = [verb for verb in verbs if folders.work_of(work / verb).is_dir()]
    parts = {}
    try:
        for verb in begun:
            runs[verb].require_resumable()
        atomic.make_folder(work)
        # Only its answers show that a function wraps a retrained model, so these go first.
        for verb in dict.fromkeys([*begun, *runs]):
            parts[verb] = runs[verb]()
            memory.release()
    except folders.OtherRunError as error:
        own = {
            ("check", "settings"): "rules or settings",
            ("compare", "model"): "model or previous model",
        }
        raise folders.other(work, own.get((verb, error.what), error.what), "review") from error
    finally:
        if work.is_dir() and not any(work.iterdir()):
            work.rmdir()
    return {verb: parts[verb] for verb in runs}
