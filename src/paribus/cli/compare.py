import dataclasses
from typing import Annotated

import typer

from paribus.cli import flags
from paribus.cli.check import FAILED, UNDECIDED
from paribus.cli.flags import flag
from paribus.cli.recourse import wanted_in

_MODEL = "model: a file, or module:object."


def command(
    old: Annotated[str, typer.Argument(metavar="OLD", help=f"The old {_MODEL}")],
    new: Annotated[str, typer.Argument(metavar="NEW", help=f"The new {_MODEL}")],
    data: flags.DataArgument,
    *,
    want: Annotated[
        str | None,
        flag("What a row gains or loses: a class, above:T, below:T or between:A:B.", "WHAT"),
    ] = None,
    y: Annotated[str | None, flag("The column of real outcomes.", "NAME")] = None,
    weight: Annotated[str | None, flag("The column of weights, such as exposure.", "NAME")] = None,
    cutoff: Annotated[float | None, flag("Count the rows that change sides here.", "T")] = None,
    scope: Annotated[
        str, flag("rows (the default), near them, or all that the schema allows.", "SCOPE")
    ] = ("rows"),
    around: flags.Around = None,
    moving: flags.Moving = None,
    tolerance: flags.Tolerance = None,
    time_limit: Annotated[
        float, flag("How long to search beyond the rows; 60 by default.", "SECONDS")
    ] = (60.0),
    new_output: Annotated[
        str | None, flag("The new model's label for the class of --output.", "CLASS")
    ] = None,
    group_flags: flags.ApprovalFlags,
    output_flags: flags.StreamFlags,
    engine_flags: flags.EngineFlags,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
) -> None:
    """Find where a new model differs from an old one, or prove that it does not.

    Exit status: 0 no difference above the tolerance, 1 they differ, 3 undecided.
    """
    from paribus.cli.features import columns_of
    from paribus.cli.pairs import PairInputs
    from paribus.cli.running import Run, deliver, require_destinations
    from paribus.data.spelling import key
    from paribus.ir.wants import output_for
    from paribus.questions.compare.facts import Facts
    from paribus.questions.compare.question import CompareQuestion, Prepared
    from paribus.study.study import Study

    require_destinations(output_flags, given=(old, new, data, model_flags.schema))
    wanted, engine = None if want is None else wanted_in(want), engine_flags.chosen()
    facts = Facts(y, weight)
    question = CompareQuestion(
        wanted, facts, cutoff, scope, tolerance, time_limit, engine, around, moving
    )
    output: object = output_for(wanted, model_flags.output)
    output = output if new_output is None else (output, new_output)
    aside = [] if y is None else [y]
    if weight is not None and key(weight) in map(key, table_flags.drop or ()):
        aside.append(weight)
    inputs = PairInputs((old, new), model_flags, table_flags, group_flags, aside, output, data)

    def prepared(study: Study) -> Prepared:
        own = dataclasses.replace(question, moving=columns_of(moving, study.table.rows) or None)
        return Prepared(own, dataclasses.replace(inputs.pair, old=study))

    result = Run(
        inputs,
        data,
        output_flags,
        prepared,
        ("compare", question, new_output),
        needs_all_lines=y is not None,
        names_groups=True,
    )()
    deliver(result, output_flags)
    status = result.provenance["difference"]["status"]
    if status in ("different", "undecided"):
        raise typer.Exit(FAILED if status == "different" else UNDECIDED)
