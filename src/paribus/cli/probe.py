from paribus.cli import flags


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    group_flags: flags.GroupFlags,
    output_flags: flags.StreamFlags,
    feature_flags: flags.FeatureFlags,
    radius: flags.Radius = 0.1,
    delta: flags.Deltas = None,
    tolerance: flags.Tolerance = None,
    engine_flags: flags.EngineFlags,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
) -> None:
    """Find what the output does when one feature moves."""
    from paribus.cli.features import edits_of, features_of
    from paribus.cli.inputs import Inputs
    from paribus.cli.running import Run, deliver, require_destinations
    from paribus.questions.probe.verb import ProbeQuestion

    require_destinations(output_flags, given=(model, data, model_flags.schema))
    settings = radius, flags.amounts("--delta", delta), tolerance, engine_flags.chosen()
    inputs = Inputs(model, model_flags, table_flags, edits_of(feature_flags), group_flags)
    run = Run(
        inputs,
        data,
        output_flags,
        lambda study: ProbeQuestion(
            features_of(feature_flags, study.table.rows, inputs.picture), *settings
        ),
        ("probe", feature_flags, settings, *inputs.change_hashes),
    )
    deliver(run(), output_flags)
