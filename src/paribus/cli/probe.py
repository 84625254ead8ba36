from paribus.cli import flags


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    writing: flags.StreamFlags,
    choosing: flags.FeatureFlags,
    radius: flags.Radius = 0.1,
    delta: flags.Deltas = None,
    tolerance: flags.Tolerance = None,
    engines: flags.EngineFlags,
    asking: flags.ModelFlags,
    reading: flags.TableFlags,
) -> None:
    """Find what the output does when one feature moves."""
    from paribus.cli.inputs import Inputs, features_of
    from paribus.cli.running import Run, deliver, require_destinations
    from paribus.questions.probe.verb import ProbeQuestion

    require_destinations(writing, given=(model, data, asking.schema))
    settings = radius, flags.amounts("--delta", delta), tolerance, engines.chosen()
    run = Run(
        Inputs(model, asking, reading),
        data,
        writing,
        lambda study: ProbeQuestion(
            features_of(choosing, study.table.rows, reading.image_size), *settings
        ),
        ("probe", choosing, settings),
    )
    deliver(run(), writing)
