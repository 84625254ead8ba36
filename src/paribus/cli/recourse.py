import dataclasses
import re
from typing import Annotated, Any

from paribus.cli import flags
from paribus.cli.flags import flag

_CUT_OFF = re.compile(
    r"(above|below|>=|<)[\s:=(]*([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\)?", re.IGNORECASE
)


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    want: Annotated[str, flag("A class, above:T (at least T) or below:T.", "WHAT")],
    by: Annotated[str | None, flag("Also summarise by this column.", "NAME")] = None,
    writing: flags.Streaming,
    choosing: flags.Choosing,
    engines: flags.Engine,
    asking: flags.Asking,
    reading: flags.Reading,
) -> None:
    """Find the smallest change that gets what is wanted."""
    from paribus.cli.inputs import Inputs, features_of
    from paribus.cli.running import Run, hand_over, require_destinations
    from paribus.core.neighbourhoods import position_of
    from paribus.questions.options import Recourse
    from paribus.questions.recourse import Above, Below, Seek, output_for
    from paribus.questions.study import Study

    require_destinations(writing, given=(model, data, asking.schema))
    wanted: Any = want
    if found := _CUT_OFF.fullmatch(want.strip()):
        wanted = (Above if found[1].lower() in ("above", ">=") else Below)(float(found[2]))
    asking = dataclasses.replace(asking, output=output_for(wanted, asking.output))
    engine = engines.chosen()

    def prepare(study: Study) -> Seek:
        if by is not None:
            position_of(by, study.given.names, "column for --by:")
        return Seek(wanted, features_of(choosing, study.table.rows), engine)

    settings = "recourse", want, choosing, engine
    result = Run(Inputs(model, asking, reading), data, writing, prepare, settings, by)()
    hand_over(result, writing, **({"by": by} if isinstance(result, Recourse) else {}))
