from pathlib import Path
from typing import Annotated

from paribus.cli import flags
from paribus.cli.flags import flag


def command(
    data: flags.DataArgument,
    *,
    save: Annotated[Path | None, flag("Write it to a file instead.", "FILE.toml")] = None,
    table_flags: flags.TableFlags,
) -> None:
    """Print the schema that a table implies, as TOML to edit."""
    from paribus.cli.inputs import Inputs
    from paribus.cli.running import require_destinations
    from paribus.core.errors import warn
    from paribus.data.schema import Schema
    from paribus.files import images, ownership
    from paribus.streaming.survey import surveyed, without_rows

    require_destinations(flags.OutputFlags(), save, given=(data,))
    if save is not None:
        ownership.SCHEMA.require_room(save)
    inputs = Inputs(None, flags.ModelFlags(), table_flags)
    if images.is_array(data):
        schema = Schema.infer(inputs.rows(data, main=False))
    else:
        table = inputs.table(data)
        survey = surveyed(table.pieces())
        if totals := inputs.leave_out(survey.totals, data):
            survey = surveyed(without_rows(table.pieces(), totals))
        schema = Schema.infer(survey.rows)
        while survey.add_exceptions(schema, without_rows(table.pieces(), totals)):
            schema = Schema.infer(survey.rows)
    for doubt in schema._doubts:
        warn(doubt)
    text = schema.to_toml()
    if save is None:
        print(text, end="")
    else:
        ownership.SCHEMA.write(save, text)
