"""A twin in plain sentences."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from paribus.core.aliases import Record
from paribus.report.page import Page, Picture, Section
from paribus.report.text import called, counted, number, position, share

_METHODS = {"shap": "SHAP", "ig": "Integrated Gradients"}
_EFFECTS = {
    "increasing": "raises",
    "decreasing": "lowers",
    "flat": "does not change",
    "mixed": "both raises and lowers",
    "as given": "has the given effect on",
}
CAPTION = (
    "The original and its twin, with every other feature as it is in this row. The shaded band is "
    "the neighbourhood. What the twin adds far from it sets the attribution."
)


def sentences(line: pd.Series, provenance: Record) -> list[str]:
    settings, name = provenance["settings"], called(line["feature"])
    method, shape = _METHODS[settings["method"]], settings["shape"]
    near = (
        f"Between {position(line['left'])} and {position(line['right'])}, more {name} "
        f"{_EFFECTS[line['verdict']]} the original's {provenance['output']}"
    )
    near += f". It {_EFFECTS[shape]} the twin's." if shape else ", and the twin does just the same."
    old, new = number(line["attribution"], 3), number(line["twin_attribution"], 3)
    given = f"{method} gives {name} {old} in the original and {new} in the twin."
    given += " No other feature's attribution moves."
    if settings["attribution"] is None:
        given = f"Yet {method} gives every feature the same value in both: {old} for {name}."
    changed = (
        f"Of {counted(line['rows'], 'reference row')}, the twin answers differently for "
        f"{line['changed']:,} ({share(line['changed'], line['rows'])}), by "
        f"{number(line['mean_change'], 2)} on average and {number(line['max_change'], 2)} at most."
    )
    if line["outside_unit"] > 0:
        changed += f" For {line['outside_unit']:,.0f} its probability leaves [0, 1]; on the raw "
        changed += "scale that can't happen."
    elif line["outside_unit"] == 0:
        changed += " No probability leaves [0, 1]."
    return [near, given, changed]


def page(
    line: pd.Series,
    provenance: Record,
    verified: pd.DataFrame | None,
    plot: Callable[[], Any] | None,
) -> Page:
    sections = [Section("Both models", pictures=[Picture(plot, CAPTION)])] if plot else []
    if verified is not None:
        own = verified.dropna(subset="twin_verdict").iloc[0]
        told = (
            f"Attributions, computed anew. Asked directly, the original is "
            f"{own['original_verdict']} in {called(own['feature'])} "
            f"({own['original_guarantee']}), and the twin is {own['twin_verdict']} "
            f"({own['twin_guarantee']})."
        )
        if provenance["settings"]["method"] == "ig":
            told += " captum integrates in steps, so its values are a little off."
        table = verified[["feature", "original", "twin", "wanted"]]
        sections.append(Section("The check", [told], table))
    what = (
        "A twin is a copy of the model with one term added, built to show what "
        f"{_METHODS[provenance['settings']['method']]} can't tell you. This one is about row "
        f"{line['id']}, in which {called(line['feature'])} is {position(line['value'])}."
    )
    return Page("A twin of the model", [what, *sentences(line, provenance)], sections)
