"""Reasons in plain sentences."""

import math

from paribus.core.aliases import Record
from paribus.report.text import exactly, joined, number, position, printable

OTHERS = {"near-cutoff": "applicants just above the cut-off", "population": "all applicants"}
_VALUES = {"up": "A higher value", "down": "A lower value", None: "Another value"}


def sentence(line: Record, method: str, output: str) -> str:
    """`line` is one of the result's, with further facts from `ranking.lines_of`."""
    if (feature := line["about"]) is None:
        return _no_reason(line, output)
    state = position(line["value"] if line["level"] is None else line["level"])
    parts = [f"{line['name']} is {state}."]
    moves = f"{'raise' if line['way'] > 0 else 'lower'} the {output} by"
    gain = number(line["gain"], 2)
    if method in OTHERS and line["gain"] > 0:
        parts.append(f"The values of {OTHERS[method]} would {moves} {gain} on average.")
    if line["flips"]:
        parts.append(_flip(line))
    elif line["plan"]:
        kind = "cheapest" if line["guarantee"] == "exact" else "best-known"
        parts += [_not_alone(line), f"The {kind} plan changes {joined(line['plan'])}."]
    else:
        if method not in OTHERS:
            helps = line["helps"] if line["gain"] < line["effect"] else None
            parts.append(f"{_VALUES[helps]} could {moves} up to {gain}.")
        parts.append(_not_alone(line))
    if feature.frozen:
        parts.append("The applicant can't change it.")
    elif not line["actionable"] and state != "missing":
        parts.append("That change is outside the applicant's limits.")
    return printable(" ".join(parts))


def knock_out(name: str) -> str:
    return printable(f'Refused by the rule "{name}", whatever the score.')


def _not_alone(line: Record) -> str:
    cannot = "can't" if line["guarantee"] == "exact" else "was not seen to"
    return _none_alone(line) if line["is_stuck"] else f"Alone, it {cannot} change the decision."


def _none_alone(line: Record) -> str:
    return f"No single feature {'can' if line['is_proved'] else 'was seen to'} change the decision."


def _no_reason(line: Record, output: str) -> str:
    if not line["is_stuck"]:
        return "No feature was found that helps in a way that makes sense and lasts."
    return (
        f"{_none_alone(line)} None improves the {output} in the way that it ought to, and no plan "
        "was found."
    )


def _flip(line: Record) -> str:
    new = exactly(line["new_value"]) if line["new_level"] is None else position(line["new_level"])
    is_amount = line["about"].numeric and not math.isnan(line["value"])
    text = f"{'At' if is_amount else 'If it were'} {new}, the decision would change"
    if line["narrow"]:
        return f"{text}, but only within a narrow range: a little further on, it changes back."
    if not line["against_sense"]:
        return f"{text}."
    if line["helps"] is None:
        return f"{text}, but that goes against sense: on average, this change does harm."
    return f"{text}, but that goes against sense: {_VALUES[line['helps']].lower()} ought to help."
