import dataclasses
import re
from typing import Annotated, Any

from paribus.cli import flags
from paribus.cli.flags import flag
from paribus.core.errors import InputError

_CUT_OFF = re.compile(r"(above|below|>=|<)[\s:=(]*([+-]?[\d.].*?)(%?)\)?", re.IGNORECASE)


def _wanted(text: str) -> Any:
    from paribus.questions.recourse.verb import Above, Below

    if not (found := _CUT_OFF.fullmatch(text.strip())):
        return text
    try:
        threshold = float(found[2] + "e-2" * len(found[3]))
    except ValueError as error:
        if found[1].isalpha():
            raise InputError(f"--want has {found[2]!r} for a number. Write it as 0.3.") from error
        return text  # A class such as "<=50K".
    return (Above if found[1].lower() in ("above", ">=") else Below)(threshold)


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    want: Annotated[str, flag("A class, above:T (at least T) or below:T.", "WHAT")],
    by: Annotated[str | None, flag("Also summarise by this column.", "NAME")] = None,
    writing: flags.StreamFlags,
    choosing: flags.FeatureFlags,
    engines: flags.EngineFlags,
    asking: flags.ModelFlags,
    reading: flags.TableFlags,
) -> None:
    """Find the smallest change that gets what is wanted."""
    from paribus.cli.inputs import Inputs, features_of
    from paribus.cli.running import Run, deliver, require_destinations
    from paribus.data.neighbourhoods import position_of
    from paribus.questions.recourse.verb import RecourseQuestion, output_for
    from paribus.study.study import Study

    require_destinations(writing, given=(model, data, asking.schema))
    wanted = _wanted(want)
    asking = dataclasses.replace(asking, output=output_for(wanted, asking.output))
    engine = engines.chosen()

    def prepare(study: Study) -> RecourseQuestion:
        if by is not None:
            position_of(by, study.given.names, "column for --by:")
        return RecourseQuestion(
            wanted, features_of(choosing, study.table.rows, reading.image_size), engine
        )

    settings = "recourse", want, choosing, engine
    result = Run(Inputs(model, asking, reading), data, writing, prepare, settings, by)()
    deliver(result, writing, by=by)
