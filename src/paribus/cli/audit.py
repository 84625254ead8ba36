from pathlib import Path
from typing import Annotated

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
    writing: flags.OutputFlags,
    choosing: flags.FeatureFlags,
    radius: flags.Radius = 0.1,
    delta: flags.Deltas = None,
    tolerance: flags.Tolerance = None,
    engines: flags.EngineFlags,
    asking: flags.ModelFlags,
    reading: flags.TableFlags,
) -> None:
    """Score attribution methods against what the model really does."""
    from paribus.attribution.audit.verb import audit
    from paribus.cli.inputs import Inputs, features_of
    from paribus.cli.running import deliver, require_destinations

    files = {}
    for given in attributions or ():
        name, _, file = ("", "", given) if Path(given).exists() else given.rpartition("=")
        files[name or Path(file).stem] = Path(file)
    require_destinations(writing, given=(model, data, asking.schema, background, *files.values()))
    inputs = Inputs(model, asking, reading)
    rows, baseline = inputs.rows(data), inputs.background(background)
    result = audit(
        inputs.adapter,
        inputs.noted(rows),
        methods=_listed(methods),
        attributions={name: inputs.numbers(file) for name, file in files.items()} or None,
        background=baseline,
        tasks=_listed(tasks),
        sample=sample,
        features=features_of(choosing, rows, reading.image_size),
        radius=radius,
        delta=flags.amounts("--delta", delta),
        tolerance=tolerance,
        engine=engines.chosen(),
        **inputs.shared,
    )
    deliver(result, writing)


def _listed(given: list[str] | None) -> list[str] | None:
    return [name.strip() for each in given or () for name in each.split(",")] or None
