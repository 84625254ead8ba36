from pathlib import Path
from typing import Annotated, cast

from paribus.cli import flags
from paribus.cli.flags import flag


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    methods: Annotated[list[str] | None, flag("By default, all that fit the model.", "A,B")] = None,
    attributions: Annotated[
        list[str] | None, flag("A table or .npy file of your own attributions.", "[NAME=]FILE")
    ] = None,
    tasks: Annotated[list[str] | None, flag("recourse, spurious, or both.", "A,B")] = None,
    background: flags.BackgroundFlag = None,
    sample: Annotated[int | None, flag("The rows on which slow methods run.", "N")] = None,
    group_flags: flags.GroupFlags,
    output_flags: flags.OutputFlags,
    feature_flags: flags.FeatureFlags,
    radius: flags.Radius = 0.1,
    delta: flags.Deltas = None,
    tolerance: flags.Tolerance = None,
    engine_flags: flags.EngineFlags,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
) -> None:
    """Score attribution methods against what the model really does."""
    from paribus.cli.features import edits_of, features_of
    from paribus.cli.inputs import Inputs
    from paribus.cli.running import deliver, require_destinations
    from paribus.questions.audit.scores import Methods
    from paribus.questions.audit.tasks import Tasks
    from paribus.questions.audit.verb import audit

    files = {}
    for given in attributions or ():
        name, _, file = ("", "", given) if Path(given).exists() else given.rpartition("=")
        files[name or Path(file).stem] = Path(file)
    require_destinations(
        output_flags, given=(model, data, model_flags.schema, background, *files.values())
    )
    inputs = Inputs(model, model_flags, table_flags, edits_of(feature_flags), group_flags)
    rows, baseline = inputs.rows(data), inputs.background(background)
    result = audit(
        inputs.adapter,
        inputs.noted(rows),
        methods=cast(Methods, _listed(methods)),
        attributions={name: inputs.numbers(file) for name, file in files.items()} or None,
        background=baseline,
        tasks=cast(Tasks, _listed(tasks)),
        sample=sample,
        features=features_of(feature_flags, rows, inputs.picture),
        radius=radius,
        delta=flags.amounts("--delta", delta),
        tolerance=tolerance,
        engine=engine_flags.chosen(),
        **inputs.shared,
    )
    deliver(inputs.groups.applied(result), output_flags)


def _listed(given: list[str] | None) -> list[str] | None:
    return [name.strip() for each in given or () for name in each.split(",")] or None
