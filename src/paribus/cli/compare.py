import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paribus.cli import flags
from paribus.cli.check import FAILED, UNDECIDED
from paribus.cli.flags import flag
from paribus.core.errors import InputError

if TYPE_CHECKING:
    from paribus.cli.inputs import Inputs
    from paribus.data.rows import Rows

_MODEL = "model: a file, or module:object."


def command(
    old: Annotated[str, typer.Argument(metavar="OLD", help=f"The old {_MODEL}")],
    new: Annotated[str, typer.Argument(metavar="NEW", help=f"The new {_MODEL}")],
    data: flags.DataArgument,
    *,
    cutoff: Annotated[float | None, flag("Count the rows that change sides here.", "T")] = None,
    by: Annotated[str | None, flag("A column to sum up the changes by.", "NAME")] = None,
    scope: Annotated[str, flag("rows (the default), or all that the schema allows.", "SCOPE")] = (
        "rows"
    ),
    tolerance: flags.Tolerance = None,
    time_limit: Annotated[
        float, flag("How long to search all inputs; 60 by default.", "SECONDS")
    ] = (60.0),
    new_output: Annotated[
        str | None, flag("The new model's label for the class of --output.", "CLASS")
    ] = None,
    output_flags: flags.OutputFlags,
    engine_flags: flags.EngineFlags,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
) -> None:
    """Find where a new model differs from an old one, or prove that it does not.

    Exit status: 0 no difference above the tolerance, 1 they differ, 3 undecided.
    """
    from paribus.cli.running import deliver, require_destinations
    from paribus.questions.compare.pair import open_pair
    from paribus.questions.compare.verb import CompareQuestion

    require_destinations(output_flags, given=(old, new, data, model_flags.schema))
    question = CompareQuestion(cutoff, by, scope, tolerance, time_limit, engine_flags.chosen())
    both = [inputs_of(each, model_flags, table_flags) for each in (old, new)]
    shared = both[0].shared
    if new_output is not None:
        shared["output"] = model_flags.output, new_output
    if model_flags.schema is not None and both[0].written is None:
        shared["schema"] = read_for_both(both, model_flags.schema, main=False)
    result = question(
        open_pair(both[0].adapter, both[1].adapter, read_for_both(both, data), **shared)
    )
    deliver(result, output_flags)
    status = result.provenance["difference"]["status"]
    if status in ("different", "undecided"):
        raise typer.Exit(FAILED if status == "different" else UNDECIDED)


def inputs_of(
    model: str,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
    group_flags: flags.GroupFlags | None = None,
) -> "Inputs":
    """--returns and --classes are for a model that does not say itself what it gives."""
    from paribus.cli.inputs import Inputs

    bare = Inputs(
        model,
        dataclasses.replace(model_flags, returns=None, classes=None),
        table_flags,
        (),
        group_flags,
    )
    assert bare.adapter is not None
    declared = model_flags.returns or model_flags.classes
    return (
        Inputs(model, model_flags, table_flags, (), group_flags)
        if declared and not bare.adapter.is_classifier
        else bare
    )


def read_for_both(both: "list[Inputs]", path: Path, main: bool = True) -> "Rows":
    """The file as each model reads it, joined. A column is that of a model that names it."""
    from paribus.data.rows import as_rows
    from paribus.data.spelling import key
    from paribus.files import images

    if images.is_array(path):
        return both[0].noted(both[0].rows(path, main))
    ordered = sorted(both, key=lambda each: each.adapter is None or each.adapter.names is None)
    first, second = (each.noted(each.rows(path, main)) for each in ordered)
    if len(first) != len(second):
        raise InputError(f"The two models find other rows in {path}. Give --header-line N.")
    settled = set(map(key, ordered[0].expected.names or first.names))
    frame, places = first.data.copy(), {key(name): name for name in first.names}
    for name in ordered[1].expected.names or ():
        if key(name) not in settled:
            own = next(each for each in second.names if key(each) == key(name))
            frame = frame.rename(columns={places.get(key(name)): own})
            frame[own] = second.data[own].array
    rows = as_rows(frame)
    rows.notes = tuple(dict.fromkeys([*first.notes, *second.notes]))
    return rows
