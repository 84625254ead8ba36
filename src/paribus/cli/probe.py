from paribus.cli import flags


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    writing: flags.Streaming,
    choosing: flags.Choosing,
    radius: flags.Radius = 0.1,
    delta: flags.Deltas = None,
    tolerance: flags.Tolerance = None,
    engines: flags.Engine,
    asking: flags.Asking,
    reading: flags.Reading,
) -> None:
    """Find what the output does when one feature moves."""
    from paribus.cli.inputs import Inputs, features_of
    from paribus.cli.running import Run, hand_over, require_destinations
    from paribus.questions.probe import Probe

    require_destinations(writing, given=(model, data, asking.schema))
    settings = radius, flags.amounts("--delta", delta), tolerance, engines.chosen()
    run = Run(
        Inputs(model, asking, reading),
        data,
        writing,
        lambda study: Probe(features_of(choosing, study.table.rows, reading.image_size), *settings),
        ("probe", choosing, settings),
    )
    hand_over(run(), writing)
