import re
from pathlib import Path
from typing import Annotated, Any

from paribus.cli import flags
from paribus.cli.flags import flag
from paribus.core.errors import InputError


def command(
    model: flags.ModelArgument,
    data: flags.DataArgument,
    *,
    row: Annotated[int, flag("The row's position in DATA, from 0.", "N")],
    feature: Annotated[
        str, flag("A numeric feature; for images, a mask file or ROW,COLUMN.", "NAME")
    ],
    attribution: Annotated[float | None, flag("What the feature shall get.", "NUMBER")] = None,
    shape: Annotated[
        str | None,
        flag("increasing, decreasing or flat. With neither flag, the model's opposite.", "SHAPE"),
    ] = None,
    method: Annotated[str, flag("shap (the default) or ig.", "NAME")] = "shap",
    background: flags.BackgroundFlag = None,
    radius: flags.Radius = 0.1,
    delta: flags.Deltas = None,
    save_model: Annotated[Path | None, flag("Write the twin, as .pt2 or .pkl.", "FILE")] = None,
    output_flags: flags.OutputFlags,
    model_flags: flags.ModelFlags,
    table_flags: flags.TableFlags,
) -> None:
    """Build a twin of the model that an attribution can't tell from it."""
    import numpy as np

    from paribus.cli.features import features_of
    from paribus.cli.inputs import Inputs, one_row
    from paribus.cli.running import deliver, require_destinations
    from paribus.files.ownership import is_twin, require_own
    from paribus.questions.forge.verb import forge
    from paribus.questions.probe.verb import probe
    from paribus.study.cells import local_row

    require_destinations(
        output_flags, save_model, given=(model, data, model_flags.schema, background)
    )
    if save_model is not None:
        require_own(save_model, "a twin", is_twin)
    inputs = Inputs(model, model_flags, table_flags)
    rows, baseline = inputs.rows(data), inputs.background(background)
    x = one_row(rows, local_row(row, np.arange(len(rows))))
    feature_flags = flags.FeatureFlags([feature])
    if not rows.kind.has_columns:
        is_pixel = re.fullmatch(r"[\d, ]+", feature)
        feature_flags = (
            flags.FeatureFlags(pixel=[feature])
            if is_pixel
            else flags.FeatureFlags(patch=[Path(feature)])
        )
    chosen = features_of(feature_flags, rows, inputs.picture) or []
    if len(chosen) != 1:
        raise InputError(f"--feature is {feature!r}. Name one feature.")
    shared: dict[str, Any] = inputs.shared | {
        "radius": radius,
        "delta": flags.amounts("--delta", delta),
    }
    shared["schema"] = rows if inputs.schema is None else inputs.schema
    if attribution is None and shape is None:
        trend = probe(inputs.adapter, x, features=chosen, **shared).to_frame()["trend"].iloc[0]
        shape = "decreasing" if trend > 0 else "increasing"
    if background is None and inputs.written is not None:
        raise InputError(
            "A schema file holds no rows to draw a background from. Give --background."
        )
    wishes: dict[str, Any] = {"attribution": attribution, "shape": shape, "method": method}
    twin = forge(
        inputs.adapter, inputs.noted(x), chosen[0], background=baseline, **wishes, **shared
    )
    verified = twin.verify()
    if save_model is not None:
        twin.save_model(save_model)
    deliver(twin, output_flags, verified=verified)
