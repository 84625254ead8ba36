"""Numbers and users' text, made fit to print."""

import math
import re
from collections.abc import Sequence
from datetime import datetime, timedelta

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """Text with its control characters spelt out, so that no terminal or XML reader obeys them."""
    return _CONTROL.sub(lambda found: repr(found.group())[1:-1], str(text))


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return ""
    if math.isfinite(value) and 1_000 <= abs(value) < 1e15:
        return f"{value:,.0f}" if digits <= 4 or value == round(value) else f"{value:,.2f}"
    return f"{value + 0.0:.{digits}g}"


def cell(value: object) -> str:
    if isinstance(value, float):
        return number(value, 3)
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else printable(value)


def position(value: object) -> str:
    """A feature's value or level, for a sentence."""
    if value is None or value != value:
        return "missing"
    if isinstance(value, datetime | timedelta):
        return str(value).removesuffix(" 00:00:00")
    return number(value, 6) if isinstance(value, float) else repr(value)


def called(feature: object) -> str:
    """A feature's name, for a sentence. An array's features have only numbers."""
    return feature if isinstance(feature, str) else f"feature {feature}"


def share(part: float, whole: float) -> str:
    """A percentage that is 0% or 100% only when it is exactly that."""
    fraction = part / whole if whole else 0.0
    if 0 < fraction <= 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def witness_sentence(
    feature: object, values: Sequence[object], outputs: Sequence[float], output: str, in_bulk: bool
) -> str:
    a, b = (position(value) for value in values)
    if a == b and values[0] != values[1]:
        a, b = map(repr, values)
    digits = 3 if abs(outputs[1] - outputs[0]) > 0.01 * abs(outputs[0]) else 7
    return printable(
        f"With {called(feature)} at {a}, the {output} is {number(outputs[0], digits)}; at {b} it "
        f"is {number(outputs[1], digits)}."
        + ("" if in_bulk else " This lies outside the bulk of the data.")
    )
