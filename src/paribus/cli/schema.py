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
    from paribus.streaming.survey import ReferenceSample

    require_destinations(flags.OutputFlags(), save, given=(data,))
    if save is not None:
        ownership.SCHEMA.require_room(save)
    inputs, survey = Inputs(None, flags.ModelFlags(), table_flags), ReferenceSample()
    for piece in [] if images.is_array(data) else inputs.table(data).pieces():
        survey.add(piece)
    for note in survey.totals.notes(str(data)):
        warn(note)
    text = Schema.infer(survey.rows if survey.count else inputs.rows(data, main=False)).to_toml()
    if save is None:
        print(text, end="")
    else:
        ownership.SCHEMA.write(save, text)
