"""Numbers and users' text, made fit to print."""

import math
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from paribus.report.labels import is_amount, label_of

_DECISION = "decision for "
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """Text with its control characters spelt out, so that no terminal or XML reader obeys them."""
    return _CONTROL.sub(lambda found: repr(found.group())[1:-1], str(text))


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return ""
    if math.isfinite(value) and 1_000 <= abs(value) < 1e15:
        return f"{value:,.0f}" if digits <= 4 or value == round(value) else f"{value:,.2f}"
    text = f"{value + 0.0:.{digits}g}"
    return f"{value:,.0f}" if "e+" in text and abs(value) < 1e15 else text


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
    return exactly(value) if isinstance(value, float | np.floating) else repr(value)


def amount(value: object) -> str:
    """As `position`, for a value that is known to be no level: whole numbers get commas too."""
    return plain_year(f"{value:,}") if type(value) is int else position(value)


def with_commas(value: object) -> str:
    """As `amount`, for a value that is known to be no year either."""
    return re.sub(r"^(-?\d)(?=\d{3}(\.\d+)?$)", r"\1,", amount(value))


def value_of(feature: object, value: object) -> str:
    """An amount is written as outputs are, so that 1,100 stands beside 1,692."""
    return with_commas(value) if is_amount(feature) else position(value)


def plain_year(text: str) -> str:
    """Four digits may be a year, so a feature's value has no comma until it has five."""
    return re.sub(r"^(-?\d),(?=\d{3}(?!,))", r"\1", text)


def beside(value: float, cuts: Sequence[float], digits: int = 3) -> str:
    """So many digits, or as many as keep it on its own side of every cut-off."""
    for text in (number(value, digits), *(f"{value:,.{more}g}" for more in range(digits + 1, 18))):
        shown = float(text.replace(",", "") or "nan")
        sides = (((shown > cut, shown < cut), (value > cut, value < cut)) for cut in cuts)
        if all(a == b for a, b in sides) and ("e+" not in text or abs(value) >= 1e15):
            break
    return text


def who(row: object, label: object) -> str:
    """A row by its position, and by its id if that is something else."""
    return f"row {row}" if str(label) == str(row) else f"row {row} ({label})"


def called(feature: object) -> str:
    """A feature's label or name, for a sentence. An array's features have only numbers."""
    label = label_of(feature)
    return label if isinstance(label, str) else f"feature {label}"


def share(part: float, whole: float) -> str:
    """A percentage that is 0% or 100% only when it is exactly that."""
    fraction = part / whole if whole else 0.0
    if 0 < fraction <= 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}" + ("" if count == 1 else "s")


def witness_sentence(
    feature: object,
    values: Sequence[object],
    outputs: Sequence[float],
    output: str,
    in_bulk: bool,
    cuts: Sequence[float] = (),
) -> str:
    a, b = (value_of(feature, value) for value in values)
    output, before, after = told_apart(output, outputs, cuts)
    return printable(
        f"With {called(feature)} at {a}, the {output} is {before}; at {b} it is {after}."
        + ("" if in_bulk else " Few real cases have such values.")
    )


def edit_sentence(
    edited: str, outputs: Sequence[float], output: str, cuts: Sequence[float] = ()
) -> str:
    output, before, after = told_apart(output, outputs, cuts)
    return printable(f'The {output} goes from {before} to {after} with this edit: "{edited}"')


def is_decision(output: str) -> bool:
    """Whether these words, which are all that a stored result has, name an output of 0 or 1."""
    return output.startswith(_DECISION)


def outcome(words: str) -> str:
    """A class in words. That of a policy needs no "class" before it."""
    return "approved" if words == "class 'approved'" else words


def noun(output: str) -> str:
    return "decision" if is_decision(output) else output


def answer(output: str, value: float, cuts: Sequence[float] = (), digits: int = 3) -> str:
    """One of a model's answers: a number, or a decision in words."""
    if not is_decision(output):
        return beside(value, cuts, digits)
    which = outcome(output.removeprefix(_DECISION))
    if value:
        return which
    return "refused" if which == "approved" else f"not {which}"


def leading_to(output: str, value: float) -> str:
    """A decision as a noun."""
    said = answer(output, value)
    return {"approved": "approval", "refused": "refusal"}.get(said, said)


def as_numbers(output: str) -> list[str]:
    """For a table that treats a decision as a number: which way is up. Nothing for a score."""
    if not is_decision(output):
        return []
    yes, no = answer(output, 1), answer(output, 0)
    return [
        f"Here the output is the decision: 1 for {yes}, and 0 for {no}. So what raises or "
        f"increases it leads to {leading_to(output, 1)}."
    ]


def told_apart(
    output: str, outputs: Sequence[float], cuts: Sequence[float]
) -> tuple[str, str, str]:
    """What to call the output, and two of its values with the digits that show a difference."""
    digits = 3 if abs(outputs[1] - outputs[0]) > 0.01 * abs(outputs[0]) else 7
    before, after = (answer(output, each, cuts, digits) for each in outputs)
    return noun(output), before, after


def exactly(value: "float | np.floating[Any]") -> str:
    """A feature's value with all its digits, so that typing it back gives that very value.

    Each value that a reader may try is printed so. To keep it short, choose a short one first, by
    `Lattice.shortest`; and for a float32 column, pass it through `Lattice.written`.
    """
    digits = Decimal(str(value))
    if not digits.is_finite() or (value and not 1e-12 <= abs(float(value)) < 1e21):
        return str(value)
    return plain_year(f"{digits.copy_abs() if not value else digits:,f}".removesuffix(".0"))


def joined(texts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))


def rate(part: int, whole: int, low: float, high: float) -> str:
    """A share with its count, and its interval in brackets."""
    return f"{part:,} of {whole:,}: {interval(part / whole, low, high)}" if whole else ""


def interval(part: float, low: float, high: float) -> str:
    """A share, with its interval in brackets."""
    return "" if math.isnan(part) else f"{share(part, 1)} ({100 * low:.1f} to {high:.1%})"
