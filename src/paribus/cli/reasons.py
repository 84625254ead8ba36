import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from paribus.cli import flags
from paribus.cli.flags import flag
from paribus.cli.recourse import wanted_in

if TYPE_CHECKING:
    from paribus.cli.inputs import Inputs
    from paribus.questions.reasons.given import Given
    from paribus.questions.reasons.ranking import Method


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    want: flags.Want,
    n: Annotated[int, flag("The most reasons for one row (4).", "N")] = 4,
    method: Annotated[
        str, flag("best-case (the default), near-cutoff or population.", "NAME")
    ] = "best-case",
    margin: Annotated[
        float, flag("How long a flip must last, as a share of the span (0.1).", "SHARE")
    ] = 0.1,
    given: Annotated[
        str | None,
        flag(
            "A file of today's reasons or of attributions, or a method such as tree_shap.", "WHAT"
        ),
    ] = None,
    time_limit: Annotated[float, flag("The seconds for proving one plan (2).", "SECONDS")] = 2.0,
    group_flags: flags.ApprovalFlags,
    output_flags: flags.StreamFlags,
    engine_flags: flags.EngineFlags,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
) -> None:
    """Find the principal reasons for each refusal, and test those given today."""
    from paribus.cli.inputs import Inputs
    from paribus.cli.running import Run, content_hash, deliver, require_destinations
    from paribus.ir.wants import output_for
    from paribus.questions.reasons.verb import ReasonsQuestion

    file = Path(given) if given and (Path(given).exists() or Path(given).suffix) else None
    require_destinations(output_flags, given=(model, data, model_flags.schema, given))
    wanted = wanted_in(want)
    output = cast("str | None", output_for(wanted, model_flags.output))
    model_flags = dataclasses.replace(model_flags, output=output)
    inputs = Inputs(model, model_flags, table_flags, group_flags=group_flags)
    sent = _read_given(file, inputs) if file else given
    question = ReasonsQuestion(
        wanted, n, cast("Method", method), margin, sent, time_limit, engine_flags.chosen()
    )
    settings = "reasons", question, content_hash(file) if file else given
    deliver(Run(inputs, data, output_flags, lambda study: question, settings)(), output_flags)


def _read_given(path: Path, inputs: "Inputs") -> "Given":
    """Its ids are under the name that the data's have, or under "id"."""
    from paribus.data.spelling import key
    from paribus.files import images
    from paribus.files.tables import joined
    from paribus.questions.reasons.matching import GivenTable

    if images.is_array(path):
        return images.read_array(path)
    headings = set(map(key, inputs.beside(path).format.header.cells))
    names = (inputs.table_flags.id_column, "id")
    id_column = next((name for name in names if name and key(name) in headings), None)
    table = inputs.beside(path, id_column)
    cells = joined(list(table.pieces()))
    if table.columns.ids is None:
        return GivenTable(cells)
    if id_column and "feature" in headings:
        others = [name for name in cells if key(name) != "id"]
        return GivenTable(cells[others].assign(id=cells.index))
    return GivenTable(cells, cells.index)
