"""Recourse in plain sentences."""

import decimal
import itertools
import math
from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from paribus.core.aliases import Record
from paribus.core.arrays import Name
from paribus.core.guarantee import Guarantee
from paribus.report.text import (
    answer,
    called,
    counted,
    exactly,
    is_decision,
    joined,
    noun,
    number,
    position,
    printable,
    value_of,
    who,
)

_LIKENESS = {
    True: ["The changed row is like accepted ones in the data."],
    False: ["The changed row is unlike any accepted one in the data."],
    None: [],  # A result of an earlier release does not say.
}
_COSTS = {
    "percentile": "A change costs its shift in the feature's percentile, from 0 to 1.",
    "span": "A change costs its share of the feature's span.",
}
_MOST_DAYS = 36_500
"""A range of times is told for a century at most, since a calendar has ends."""


def sentences(lines: Sequence[Record], provenance: Record) -> list[str]:
    """All that is known of one row."""
    first = lines[0]
    opening = (
        f"{_row(first)}: the {noun(provenance['output'])} is "
        f"{_output(first['prediction'], provenance)}. "
        f"Wanted: {wanted(provenance)}."
    )
    if first["status"] == "already":
        return [printable(opening + " It has that already.")]
    advice = _plans if "lower_bound" in first else _single_changes
    told = advice(lines, provenance)
    if advice is _plans and first["status"] == "found":
        told[-1] += f" {about_costs(provenance)}"
    return list(map(printable, [opening, *told]))


def about_costs(provenance: Record) -> str:
    """They have no unit, so say what they measure."""
    return f"{_COSTS[provenance['settings']['cost']]} A change of category costs 1."


def in_brief(lines: Sequence[Record], provenance: Record) -> str:
    """One paragraph, for a list of rows whose heading says what is wanted."""
    first = lines[0]
    if "lower_bound" in first:
        advice = _plans(lines, provenance)
    else:
        statuses = {line["status"] for line in lines}
        none = (
            "No one change was seen to do" if "not_found" in statuses else "No one change will do"
        )
        unless = ", short of filling in a missing value" if "missing" in statuses else ""
        advice = [_advice([each], provenance) for each in _found(lines)] or [
            f"{none}{lasting(provenance)}{unless}."
        ]
    now = "now" if is_decision(provenance["output"]) else "now at"
    return f"{_row(first)}, {now} {_output(first['prediction'], provenance)}. " + " ".join(advice)


def in_short(lines: Sequence[Record]) -> str:
    """The lines of one plan, or the one line of a row that has none."""
    first, none = lines[0], {"impossible": "none", "not_found": "none found"}
    if first["status"] != "found":
        return f"{who(first['row'], first['id'])}: {none.get(first['status'], 'none unfilled')}"
    moves = (
        f"{called(line['feature'])} "
        + (exactly(line["new_value"]) if line["new_level"] is None else position(line["new_level"]))
        for line in lines
    )
    return f"{who(first['row'], first['id'])}: {'; '.join(moves)}"


def _row(line: Record) -> str:
    return "R" + who(line["row"], line["id"])[1:]


def wanted(provenance: Record) -> str:
    """With the margin and the other models."""
    settings = provenance["settings"]
    parts, margin = [], float(settings.get("margin", 0))
    if others := len(settings.get("also", ())):
        parts.append(f"under {counted(others, 'other model')} too")
    if margin:
        how_far = (
            "any further" if math.isinf(margin) else f"up to {100 * margin:g}% of its span further"
        )
        parts.append(f"even if each amount goes {how_far} than advised")
    want = str(settings["want"])
    return f"{want}. A plan must work {', '.join(parts)}" if parts else want


def lasting(provenance: Record) -> str:
    """What else a plan must do, as words to follow "gets there".

    Each claim that there is no plan needs them, since one that does less may well exist.
    """
    settings = provenance["settings"]
    text, margin = "", float(settings.get("margin", 0))
    if others := len(settings.get("also", ())):
        text += f" under this model and {counted(others, 'other')} at once"
    if margin:
        how_far = "any" if math.isinf(margin) else f"up to {100 * margin:g}% of its span"
        text += f" and still works if each amount goes {how_far} further"
    return text


def how_many(provenance: Record) -> str:
    most = provenance["settings"].get("max_changes", 1)
    return {None: "any number of features", 1: "one feature"}.get(most, f"up to {most} features")


def _output(value: float, provenance: Record) -> str:
    return answer(provenance["output"], value, provenance["settings"].get("cut_offs", ()))


def _plans(lines: Sequence[Record], provenance: Record) -> list[str]:
    if lines[0]["status"] != "found":
        return [_no_plan(lines[0], provenance)]
    plans = [list(own) for _, own in itertools.groupby(lines, lambda line: line["option"])]
    texts = [_advice(plan, provenance, _cost(plan, plan is plans[0], provenance)) for plan in plans]
    return texts if len(texts) == 1 else [f"Option {at}: {own}" for at, own in enumerate(texts, 1)]


def _cost(lines: Sequence[Record], is_first: bool, provenance: Record) -> str:
    plan = "such plan" if lasting(provenance) else "plan"
    first, cost = lines[0], f"It costs {number(sum(line['cost'] for line in lines), 3)}"
    if first["guarantee"] == Guarantee.EXACT:
        return f"{cost}, and no {plan} costs less." if is_first else f"{cost}."
    if first["guarantee"] == Guarantee.BOUNDED and first["lower_bound"] > 0:
        other = plan if is_first else f"further {plan}"
        return f"{cost}, and no {other} costs less than {_floor(first['lower_bound'])}."
    return f"{cost}, and a cheaper plan may exist."


def _advice(lines: Sequence[Record], provenance: Record, *cost: str) -> str:
    """The changes of one plan, what they give, and whether anyone like that was accepted."""
    first, moves = lines[0], list(map(_change, lines))
    gives = f"gives {_output(first['new_prediction'], provenance)}"
    if is_decision(provenance["output"]):
        gives = "changes the decision"
    if not any(map(_has_range, lines)):
        text = f"{joined(moves)}, which {gives}."
    else:
        seen = ", as far as the queries saw" if first["guarantee"] == Guarantee.SAMPLED else ""
        text = f"{', and '.join(moves)}{seen}. The smallest such change {gives}."
    return " ".join([text[0].upper() + text[1:], *cost, *_LIKENESS[first.get("like_accepted")]])


def _no_plan(line: Record, provenance: Record) -> str:
    none = f"No allowed change of {how_many(provenance)} gets there{lasting(provenance)}"
    if line["status"] == "impossible":
        return f"{none}. That is proved."
    if line["status"] == "missing":
        return f"{none}, short of replacing a missing value or a special code."
    if line["guarantee"] == Guarantee.BOUNDED and 0 < line["lower_bound"] < math.inf:
        none = f"none that gets there{lasting(provenance)}" if lasting(provenance) else "none"
        return f"No plan was found, and {none} costs less than {_floor(line['lower_bound'])}."
    return "No plan was found, which does not prove that there is none."


def _floor(bound: float) -> str:
    return number(float(decimal.Context(3, decimal.ROUND_FLOOR).create_decimal(bound)), 3)


def _has_range(line: Record) -> bool:
    return bool(abs(line["holds_until"] - line["new_value"]) > 0)


def _change(line: Record) -> str:
    name, new = called(line["feature"]), _new(line, line["new_value"])
    old = _present(line["value"]) if line["level"] is None else position(line["level"])
    if math.isnan(line["new_value"]):
        return f"change {name} from {old} to {new}"
    if math.isnan(line["value"]):
        return f"fill in {name} with {new}"
    is_up = line["new_value"] > line["value"]
    verb = "move" if line["new_level"] is not None else "raise" if is_up else "lower"
    if not _has_range(line):
        return f"{verb} {name} from {old} to {new}"
    if math.isinf(line["holds_until"]):
        return f"{verb} {name} to {new} or {'more' if is_up else 'less'} (now {old})"
    low, high = (_new(line, end) for end in sorted([line["new_value"], line["holds_until"]]))
    return f"{verb} {name} to between {low} and {high} (now {old})"


def _new(line: Record, x: float) -> str:
    """A new value, or the end of its range. A time is in days, and also a level."""
    level = line["new_level"]
    if level is None:
        return exactly(x)
    if x == line["new_value"] or math.isnan(x):
        return position(level)
    days = min(max(x - line["new_value"], -_MOST_DAYS), _MOST_DAYS)
    return position(level + timedelta(days=days))


def _present(value: float) -> str:
    """A float32 has digits that nobody typed."""
    is_single = value % 1 and abs(value) < 1e7 and float(np.float32(value)) == value
    return position(np.float32(value) if is_single and len(repr(value)) > 12 else value)


def _found(lines: Sequence[Record]) -> list[Record]:
    found = (line for line in lines if line["status"] == "found")
    return sorted(found, key=lambda line: line["cost"])


def _single_changes(lines: Sequence[Record], provenance: Record) -> list[str]:
    parts = [_advice([line], provenance) for line in _found(lines)]
    others = {
        "impossible": f"No allowed value of any one of these gets there{lasting(provenance)}",
        "not_found": "No way was seen, which proves nothing, for",
        "missing": "Missing, so not tried",
    }
    for status, words in others.items():
        if names := [line["feature"] for line in lines if line["status"] == status]:
            limited = (f"{called(name)} ({limits_of(name, provenance)})" for name in names)
            listed = map(called, names) if status == "missing" else limited
            parts.append(f"{words}: {', '.join(listed)}.")
    return parts


def limits_of(name: Name, provenance: Record) -> str:
    """What the schema allows a feature. A path is not in it."""
    entry = next((each for each in provenance["schema"] if each["name"] == name), None)
    if entry is None or entry.get("frozen"):
        return "its path" if entry is None else "frozen"
    words = {
        "direction": "{} only",
        "step": "in steps of {}",
        "max_change": "by at most {}",
        "fill": "may be filled in",
        "weight": "weight {}",
    }
    if entry.get("step") == "round":
        words["step"] = "in round amounts"
    more = [text.format(entry[key]) for key, text in words.items() if key in entry]
    return ", ".join([_range(entry), *(each.removesuffix(".0") for each in more)])


def _range(entry: Record) -> str:
    if "moves" in entry:
        return " or ".join(f"{old!r} to {new!r}" for old, new in entry["moves"]) or "no moves"
    if entry["kind"] == "categorical":
        return counted(len(entry.get("levels", ())), "level")
    if entry["kind"] == "date":
        return f"{entry.get('low', 'any date')} to {entry.get('high', 'any date')}"
    ends = float(entry.get("low", "-inf")), float(entry.get("high", "inf"))
    low, high = (value_of(entry["name"], end) for end in ends)
    return f"{low} to {high}"
