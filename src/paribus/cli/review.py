import dataclasses
from pathlib import Path
from typing import Annotated, cast

import typer

from paribus.cli import flags
from paribus.cli.check import FAILED, UNDECIDED
from paribus.cli.flags import flag, switch
from paribus.cli.recourse import wanted_in
from paribus.core.errors import InputError


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    want: Annotated[
        str | None, flag("What applicants want: a class, above:T, below:T or between:A:B.", "WHAT")
    ] = None,
    rules: Annotated[Path | None, flag("A TOML file of rules.", "FILE.toml")] = None,
    declared: Annotated[
        bool, switch("--declared", "Test the monotone constraints that the model declares.")
    ] = False,
    previous: Annotated[str | None, flag("The model that this one replaces.", "MODEL")] = None,
    y: Annotated[str | None, flag("The column of real outcomes, with --previous.", "NAME")] = None,
    group_flags: flags.ApprovalFlags,
    time_limit: Annotated[
        float, flag("The seconds for each search over all inputs (10).", "SECONDS")
    ] = 10.0,
    report: Annotated[
        Path, flag("The document (review.html). Saved results go beside it.", "FILE.html")
    ] = Path("review.html"),
    save: Annotated[
        Path | None, flag("Also write all results to one file, or stream to a folder.", "PATH")
    ] = None,
    partition_rows: flags.PartitionRows = None,
    scheduler: flags.Scheduler = None,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
) -> None:
    """Write one document that a validator can sign.

    Exit status: 0 done, 1 a rule failed, 3 a rule is undecided.
    """
    from paribus.cli import reviewing
    from paribus.cli.inputs import Inputs
    from paribus.cli.pairs import PairInputs
    from paribus.cli.running import (
        asks_to_stream,
        deliver,
        is_folder,
        require_destinations,
        rows_unless_large,
    )
    from paribus.ir.wants import output_for
    from paribus.questions.check.rules import Rule, as_rules
    from paribus.questions.review.files import ON_A_SAMPLE, beside, require_room
    from paribus.questions.review.question import ReviewQuestion
    from paribus.report.text import printable

    paths = {"Model": model, "Previous model": previous, "Data": data}
    paths |= {"Schema": model_flags.schema, "Rules": rules}
    files = {role: Path(each) for role, each in paths.items() if each}
    written = flags.StreamFlags(save, report, partition_rows, scheduler)
    require_destinations(written, *beside(report).values(), given=tuple(paths.values()))
    streams, is_one_file = asks_to_stream(written), save is not None and not is_folder(save)
    if streams and is_one_file:
        raise InputError("A review in one file is made in memory. To stream, give --save a folder.")
    wanted, chosen = None if want is None else wanted_in(want), as_rules(rules) if rules else []
    output = cast("str | None", output_for(wanted, model_flags.output))
    own = dataclasses.replace(model_flags, output=output)
    if previous is None:
        inputs = new = Inputs(model, own, table_flags, group_flags=group_flags)
        old = None
    else:
        aside = [] if y is None else [y]
        inputs = PairInputs((previous, model), own, table_flags, group_flags, aside, output, data)
        old, new = inputs.old.adapter, inputs.new
    chosen += Rule.declared(new.adapter) if declared else []
    question = ReviewQuestion(wanted, chosen or None, model_flags.output, time_limit, y)
    assert new.adapter is not None
    question = question.about(new.adapter, old is not None, model_flags.scale)
    rows = None
    if not streams:
        require_room(report, [*question.verbs(old is not None), *ON_A_SAMPLE])
    if inputs.are_texts or (previous is None and new.holds_texts(data) and not new.expected.width):
        rows = inputs.texts(data)
    elif not streams:
        rows = inputs.rows(data) if is_one_file else rows_unless_large(inputs, data)
    if rows is None:
        folder = save or report.with_name(f"{report.stem}-results")
        result = reviewing.streamed(question, inputs, data, folder, written, files)
        deliver(result, flags.OutputFlags())
        print(f"\nThe document is in {printable(report)}, and the results in {printable(folder)}.")
    else:
        shared = {name: each for name, each in inputs.shared.items() if name != "output"}
        groups = inputs.groups.by, group_flags.reference
        result = question.in_memory(new.adapter, old, inputs.noted(rows), *groups, files, **shared)
        result.report(report)
        deliver(result, flags.OutputFlags(save))
        print(f"\nThe document is in {printable(report)}, with the saved results beside it.")
    if not result.passed:
        raise typer.Exit(FAILED if "failed" in result.to_frame()["status"].array else UNDECIDED)
