"""Reasons in plain sentences."""

import math

from paribus.core.aliases import Record
from paribus.data.feature import Feature
from paribus.report.text import called, exactly, joined, number, position, printable

OTHERS = {"near-cutoff": "applicants just above the cut-off", "population": "all applicants"}


def label_of(feature: Feature) -> str:
    return feature.label or called(feature.name)


def state(line: Record) -> str:
    """The feature's value, to follow "is"."""
    return position(line["value"] if line["level"] is None else line["level"])


def sentence(line: Record, method: str, output: str) -> str:
    alone = "No single feature " + ("can" if line["is_proved"] else "was seen to")
    alone += " change the decision."
    if (feature := line["about"]) is None:
        return f"{alone} None improves the {output} on its own, and no plan was found."
    name, effect = label_of(feature), number(line["effect"], 2)
    parts = [f"{name} is {state(line)}."]
    moves = f"{'raise' if line['way'] > 0 else 'lower'} the {output}"
    if method in OTHERS and line["effect"] > 0:
        parts.append(f"The values of {OTHERS[method]} would {moves} by {effect} on average.")
    if line["flips"]:
        parts.append(f"{_turning(line)}, the decision would change.")
    elif line["plan"]:
        parts.append(f"{alone} The cheapest plan changes {joined(line['plan'])}.")
        parts[-1] = parts[-1].replace("cheapest", "best-known", line["guarantee"] != "exact")
    else:
        parts += [f"Another value could {moves} by up to {effect}."] * (method not in OTHERS)
        enough = "can't" if line["guarantee"] == "exact" else "was not seen to"
        parts.append(alone if line["is_stuck"] else f"Alone, it {enough} change the decision.")
    if feature.frozen:
        parts.append("The applicant can't change it.")
    elif not line["actionable"] and state(line) != "missing":
        parts.append("That change is outside the applicant's limits.")
    return printable(" ".join(parts))


def _turning(line: Record) -> str:
    new = exactly(line["new_value"]) if line["new_level"] is None else position(line["new_level"])
    is_amount = line["about"].numeric and not math.isnan(line["value"])
    return f"At {new}" if is_amount else f"If it were {new}"
