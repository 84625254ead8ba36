"""Recourse in plain sentences."""

import decimal
import itertools
import math
from collections.abc import Sequence

from paribus.core.aliases import Record
from paribus.core.arrays import Name
from paribus.core.guarantee import Guarantee
from paribus.report.text import (
    beside,
    called,
    counted,
    exactly,
    joined,
    number,
    position,
    printable,
    who,
)


def sentences(lines: Sequence[Record], provenance: Record) -> list[str]:
    """All that is known of one row."""
    first = lines[0]
    opening = (
        f"{_row(first)}: the {provenance['output']} is {_output(first['prediction'], provenance)}. "
        f"Wanted: {provenance['settings']['want']}."
    )
    if first["status"] == "already":
        return [printable(opening + " It has that already.")]
    advice = _plans if "lower_bound" in first else _single_changes
    return list(map(printable, [opening, *advice(lines, provenance)]))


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
        unless = ", short of filling in a missing value" * ("missing" in statuses)
        advice = [_suggestion(each, provenance) for each in _found(lines)] or [f"{none}{unless}."]
    return f"{_row(first)}, now at {_output(first['prediction'], provenance)}. " + " ".join(advice)


def in_short(lines: Sequence[Record]) -> str:
    """The lines of one plan, or the one line of a row that has none."""
    first, none = lines[0], {"impossible": "none", "not_found": "none found"}
    if first["status"] != "found":
        return f"{who(first['row'], first['id'])}: {none.get(first['status'], 'none unfilled')}"
    moves = (
        f"{line['feature']} "
        + (exactly(line["new_value"]) if line["new_level"] is None else position(line["new_level"]))
        for line in lines
    )
    return f"{who(first['row'], first['id'])}: {'; '.join(moves)}"


def _row(line: Record) -> str:
    return "R" + who(line["row"], line["id"])[1:]


def how_many(provenance: Record) -> str:
    most = provenance["settings"].get("max_changes", 1)
    return {None: "any number of features", 1: "one feature"}.get(most, f"up to {most} features")


def _output(value: float, provenance: Record) -> str:
    return beside(value, provenance["settings"].get("cut_offs", ()))


def _plans(lines: Sequence[Record], provenance: Record) -> list[str]:
    if lines[0]["status"] != "found":
        return [_no_plan(lines[0], provenance)]
    plans = [list(own) for _, own in itertools.groupby(lines, lambda line: line["option"])]
    return [
        f"Option {at}: " * (len(plans) > 1) + _plan(plan, provenance, at == 1)
        for at, plan in enumerate(plans, 1)
    ]


def _plan(lines: Sequence[Record], provenance: Record, is_first: bool) -> str:
    first, moves = lines[0], [_change(line, exactly(line["new_value"])) for line in lines]
    text = joined(moves)
    cost = f"It costs {number(sum(line['cost'] for line in lines), 3)}"
    if first["guarantee"] == Guarantee.EXACT:
        cost += ", and no plan costs less" * is_first
    elif first["guarantee"] == Guarantee.BOUNDED:
        other = "" if is_first else " further"
        cost += f", and no{other} plan costs less than {_floor(first['lower_bound'])}"
    else:
        cost += ", and a cheaper plan may exist"
    gives = _output(first["new_prediction"], provenance)
    return f"{text[0].upper()}{text[1:]}, which gives {gives}. {cost}."


def _no_plan(line: Record, provenance: Record) -> str:
    none = f"No allowed change of {how_many(provenance)} gets there"
    if line["status"] == "impossible":
        return f"{none}. That is proved."
    if line["status"] == "missing":
        return f"{none}, short of replacing a missing value or a special code."
    if line["guarantee"] == Guarantee.BOUNDED and math.isfinite(line["lower_bound"]):
        return f"No plan was found, and none costs less than {_floor(line['lower_bound'])}."
    return "No plan was found, which does not prove that there is none."


def _floor(bound: float) -> str:
    return number(float(decimal.Context(3, decimal.ROUND_FLOOR).create_decimal(bound)), 3)


def _change(line: Record, new: str) -> str:
    name, is_level = called(line["feature"]), line["level"] is not None
    old = position(line["level"] if is_level else line["value"])
    if line["new_level"] is not None:
        return f"change {name} from {old} to {position(line['new_level'])}"
    if math.isnan(line["value"]):
        return f"fill in {name} with {new}"
    verb = "raise" if line["new_value"] > line["value"] else "lower"
    return f"{verb} {name} from {exactly(line['value']) if old == new else old} to {new}"


def _found(lines: Sequence[Record]) -> list[Record]:
    found = (line for line in lines if line["status"] == "found")
    return sorted(found, key=lambda line: line["cost"])


def _single_changes(lines: Sequence[Record], provenance: Record) -> list[str]:
    parts = [_suggestion(line, provenance) for line in _found(lines)]
    queries = provenance["settings"].get("queries", "the")
    others = {
        "impossible": "No allowed value of any one of these gets there",
        "not_found": f"No way was seen in {queries} queries for",
        "missing": "Missing, so not tried",
    }
    for status, words in others.items():
        if names := [line["feature"] for line in lines if line["status"] == status]:
            if status != "missing":
                names = [f"{name} ({limits_of(name, provenance)})" for name in names]
            parts.append(f"{words}: {', '.join(map(str, names))}.")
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
    more = [text.format(entry[key]) for key, text in words.items() if key in entry]
    return ", ".join([_range(entry), *(each.removesuffix(".0") for each in more)])


def _range(entry: Record) -> str:
    if "moves" in entry:
        return " or ".join(f"{old!r} to {new!r}" for old, new in entry["moves"]) or "no moves"
    if entry["kind"] == "categorical":
        return counted(len(entry.get("levels", ())), "level")
    if entry["kind"] == "date":
        return f"{entry.get('low', 'any date')} to {entry.get('high', 'any date')}"
    low, high = position(float(entry.get("low", "-inf"))), position(float(entry.get("high", "inf")))
    return f"{low} to {high}"


def _rounded_inward(value: float, inward: float) -> float:
    """Six digits, rounded toward `inward`, since every value on that side holds."""
    if math.isinf(value):
        return value
    rounding = decimal.ROUND_CEILING if inward > value else decimal.ROUND_FLOOR
    digits = max(6, len(str(int(abs(value)))))
    short = float(decimal.Context(digits, rounding).create_decimal(repr(value)))
    return short if min(value, inward) <= short <= max(value, inward) else value


def _suggestion(line: Record, provenance: Record) -> str:
    first, last = float(line["new_value"]), float(line["holds_until"])
    holds = ""
    if line["new_level"] is None and not math.isnan(last):
        seen = ", as far as the queries saw"
        if line["guarantee"] == Guarantee.EXACT:
            first, seen = _rounded_inward(first, last), ""
            last = _rounded_inward(last, first)
        until = "at this value only" if first == last else f"until {exactly(last)}"
        holds = f" That holds {'from there on' if math.isinf(last) else until}{seen}."
    move, gives = _change(line, exactly(first)), _output(line["new_prediction"], provenance)
    return f"{move[0].upper()}{move[1:]}, which gives {gives}.{holds}"
