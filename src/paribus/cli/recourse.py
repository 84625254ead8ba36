import dataclasses
import re
from typing import TYPE_CHECKING, Annotated, cast

from paribus.cli import flags
from paribus.cli.flags import flag
from paribus.core.errors import InputError

if TYPE_CHECKING:
    from paribus.engines.regions.plans.limits import Cost
    from paribus.ir.wants import Want

_CUT_OFF = re.compile(r"(above|below|>=|<)[\s:=(]*([+-]?[\d.].*?)(%?)\)?", re.IGNORECASE)
_BETWEEN = re.compile(r"between[\s:=(]+(.*?)\)?", re.IGNORECASE)


def wanted_in(text: str) -> "Want":
    from paribus.ir.wants import Above, Below, Between

    if found := _BETWEEN.fullmatch(text.strip()):
        try:
            low, high = (float(end.replace("%", "e-2")) for end in re.split("[:,]", found[1]))
        except ValueError as error:
            raise InputError(f"--want is {text!r}. Write it as between:0.2:0.4.") from error
        return Between(low, high)
    if not (found := _CUT_OFF.fullmatch(text.strip())):
        return text
    try:
        threshold = float(found[2] + "e-2" * len(found[3]))
    except ValueError as error:
        if found[1].isalpha():
            raise InputError(f"--want has {found[2]!r} for a number. Write it as 0.3.") from error
        return text  # A class such as "<=50K".
    return (Above if found[1].lower() in ("above", ">=") else Below)(threshold)


def _most_changes(text: str) -> int | None:
    if text.lower() in ("any", "none"):
        return None
    if not text.isdecimal() or not int(text):
        raise InputError(f"--max-changes is {text!r}. Give a whole number, 1 or more, or 'any'.")
    return int(text)


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    want: flags.Want,
    max_changes: Annotated[str, flag("The most features in a plan (1), or any.", "N")] = "1",
    options: Annotated[int, flag("The most plans for each row (1).", "N")] = 1,
    cost: Annotated[str, flag("percentile (the default) or span.", "COST")] = "percentile",
    constraints: Annotated[
        list[str] | None, flag('Such as "Amount <= Price". Repeat it for more.', "TEXT")
    ] = None,
    margin: Annotated[
        float, flag("Plans hold if amounts go this share of their span further, or inf.", "SHARE")
    ] = 0.0,
    also: Annotated[
        list[str] | None, flag("Plans work under this model too. Repeat it for more.", "MODEL")
    ] = None,
    time_limit: Annotated[
        float, flag("The seconds of work for proving one plan (2).", "SECONDS")
    ] = 2.0,
    group_flags: flags.ApprovalFlags,
    output_flags: flags.StreamFlags,
    feature_flags: flags.FeatureFlags,
    engine_flags: flags.EngineFlags,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
) -> None:
    """Find the cheapest changes that get what is wanted."""
    from paribus.cli.features import features_of
    from paribus.cli.inputs import Inputs
    from paribus.cli.pairs import AlsoInputs
    from paribus.cli.running import Run, deliver, require_destinations
    from paribus.ir.wants import output_for
    from paribus.questions.recourse.verb import RecourseQuestion
    from paribus.study.study import Study

    require_destinations(output_flags, given=(model, *(also or ()), data, model_flags.schema))
    wanted = wanted_in(want)
    output = cast("str | None", output_for(wanted, model_flags.output))
    model_flags = dataclasses.replace(model_flags, output=output)
    engine = engine_flags.chosen()
    most, texts = _most_changes(max_changes), constraints or ()
    question = RecourseQuestion(
        wanted, None, engine, most, options, cast("Cost", cost), texts, time_limit, margin
    )
    if also:
        inputs: Inputs = AlsoInputs([model, *also], model_flags, table_flags, group_flags)
    else:
        inputs = Inputs(model, model_flags, table_flags, group_flags=group_flags)

    def prepare(study: Study) -> RecourseQuestion:
        features = features_of(feature_flags, study.table.rows, inputs.picture)
        return dataclasses.replace(question, features=features, also=inputs.others)

    settings = "recourse", question, feature_flags
    deliver(Run(inputs, data, output_flags, prepare, settings)(), output_flags)
