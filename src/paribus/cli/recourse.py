import dataclasses
import re
from typing import TYPE_CHECKING, Annotated, cast

from paribus.cli import flags
from paribus.cli.flags import flag
from paribus.core.errors import InputError

if TYPE_CHECKING:
    from paribus.questions.recourse.verb import Want

_CUT_OFF = re.compile(r"(above|below|>=|<)[\s:=(]*([+-]?[\d.].*?)(%?)\)?", re.IGNORECASE)


def _wanted(text: str) -> "Want":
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
    output_flags: flags.StreamFlags,
    feature_flags: flags.FeatureFlags,
    engine_flags: flags.EngineFlags,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
) -> None:
    """Find the smallest change that gets what is wanted."""
    from paribus.cli.inputs import Inputs, features_of
    from paribus.cli.running import Run, deliver, require_destinations
    from paribus.data.neighbourhoods import position_of
    from paribus.questions.recourse.verb import RecourseQuestion, output_for
    from paribus.study.study import Study

    require_destinations(output_flags, given=(model, data, model_flags.schema))
    wanted = _wanted(want)
    output = cast("str | None", output_for(wanted, model_flags.output))
    model_flags = dataclasses.replace(model_flags, output=output)
    engine = engine_flags.chosen()

    def prepare(study: Study) -> RecourseQuestion:
        if by is not None:
            position_of(by, study.given.names, "column for --by:")
        return RecourseQuestion(
            wanted, features_of(feature_flags, study.table.rows, table_flags.image_size), engine
        )

    settings = "recourse", want, feature_flags, engine
    result = Run(
        Inputs(model, model_flags, table_flags), data, output_flags, prepare, settings, by
    )()
    deliver(result, output_flags, by=by)
