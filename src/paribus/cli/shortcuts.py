from typing import Annotated

from paribus.cli import flags
from paribus.cli.flags import flag


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    output_flags: flags.OutputFlags,
    passes: Annotated[int, flag("The most queries for each input (200).", "N")] = 200,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
) -> None:
    """Find the places in images, or the words in texts, that each class rests on."""
    from paribus.cli.inputs import Inputs
    from paribus.cli.running import deliver, require_destinations
    from paribus.core.errors import InputError
    from paribus.questions.shortcuts.verb import shortcuts

    for name in ("scale", "schema"):
        if getattr(model_flags, name) is not None:
            raise InputError(f"shortcuts asks about the predicted class. Leave --{name} out.")
    require_destinations(output_flags, given=(model, data))
    inputs = Inputs(model, model_flags, table_flags)
    found = shortcuts(
        inputs.adapter,
        inputs.noted(inputs.texts(data) if inputs.holds_texts(data) else inputs.rows(data)),
        column=table_flags.text_column,
        output=model_flags.output,
        passes=passes,
        rng=model_flags.rng,
        progress=model_flags.progress,
    )
    deliver(found, output_flags)
