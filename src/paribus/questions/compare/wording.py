"""A comparison in plain sentences."""

import decimal
import math

import pandas as pd

from paribus.core.aliases import Record
from paribus.core.errors import listing
from paribus.report.text import called, counted, number, share, who

_EFFECTS = {
    "reversed": "reversed",
    "added": "new",
    "removed": "gone",
    "stronger": "stronger",
    "weaker": "weaker",
}


def beside(value: float, mark: float | None, digits: int = 3) -> str:
    """With as many digits as it takes to stay on its own side of the mark."""
    while mark is not None and digits < 17:
        short = float(f"{value:.{digits}g}")
        if (short > mark, short < mark) == (value > mark, value < mark):
            break
        digits += 1
    return number(value, digits) if abs(value) < 1_000 and digits < 17 else _long(value, digits)


def _long(value: float, digits: int) -> str:
    digits = max(digits, len(f"{abs(value):.0f}"))
    return f"{float(f'{value:.{digits}g}'):,}".removesuffix(".0")


def upward(value: float, mark: float) -> str:
    """A bound stays one when it is rounded up."""
    for digits in range(3, 18):
        short = float(decimal.Context(digits, decimal.ROUND_CEILING).create_decimal(repr(value)))
        if (short > mark) == (value > mark):
            break
    return _long(short, 17)


def exactly(value: object) -> str:
    """A value with all its digits, since the last one can be what parts two models."""
    if value is None or value != value:
        return "missing"
    return repr(value).removesuffix(".0") if isinstance(value, int | float) else _label(value)


def _label(value: object) -> str:
    return repr(value) if isinstance(value, str) else str(value).removesuffix(" 00:00:00")


def verdict(provenance: Record) -> list[str]:
    found, settings = provenance["difference"], provenance["settings"]
    output, tolerance = provenance["output"], settings["tolerance"]
    worst, limit = beside(found["worst"], tolerance), f"the tolerance of {number(tolerance, 3)}"
    if found.get("by_decision"):
        return [
            "The models differ: each decides by its own threshold or rules, and some decisions "
            f"change. The largest change of the {output} found is {worst}, within {limit}."
        ]
    if settings["scope"] == "rows":
        if found["status"] == "different":
            return [f"The models differ: on these rows, the {output} changes by up to {worst}."]
        return [
            f"The models agree on these rows: the {output} changes by {worst} at most, within "
            f"{limit}. That says nothing about other inputs."
        ]
    if found["status"] == "equivalent":
        return [
            "The models are equivalent. It is proved that no input that the schema allows changes "
            f"the {output} by more than {upward(found['bound'], tolerance)}, within {limit}."
        ]
    if found["status"] == "different":
        first = f"The models differ: one input changes the {output} by {worst}, above {limit}."
    else:
        first = f"Undecided: the largest change of the {output} found is {worst}, within {limit}."
    refused = " One model fails on a level that the other takes: see the notes." * found["refused"]
    return [f"{first} {_about_bound(found, settings)}{refused}"]


def _about_bound(found: Record, settings: Record) -> str:
    if math.isinf(found["bound"]):
        return "Nothing is proved about other inputs, and the notes say why."
    bound = upward(found["bound"], settings["tolerance"])
    proved = f"no input that the schema allows changes it by more than {bound}."
    if found["finished"]:
        return f"It is proved that {proved}"
    return f"The search stopped before it could settle the largest change, but {proved}"


def about_rows(lines: pd.DataFrame, provenance: Record) -> list[str]:
    settings, change = provenance["settings"], lines["change"]
    rises, falls = ((sign * change > settings["tolerance"]).sum() for sign in (1, -1))
    sentences = [f"None of the {counted(len(lines), 'row')} changes by more than the tolerance."]
    if rises or falls:
        sentences = [
            f"Of {counted(len(lines), 'row')}, it rises for {rises:,} and falls for {falls:,}. The "
            f"mean change is {number(change.mean(), 3)}, and half of the rows move by "
            f"{number(change.abs().median(), 3)} or less."
        ]
    if changed := provenance["difference"].get("decisions_changed"):
        sentences.append(
            f"By each model's own threshold, the decision changes for {changed:,} of "
            f"{counted(len(lines), 'row')} ({share(changed, len(lines))})."
        )
    if settings["cutoff"] is not None:
        sentences.append(_about_swaps(lines, settings["cutoff"]))
    return sentences


def _about_swaps(lines: pd.DataFrame, cutoff: float) -> str:
    swap_in, swap_out = ((lines["swap"] == way).sum() for way in ("in", "out"))
    if not (swapped := swap_in + swap_out):
        return f"No row changes sides at the cut-off of {exactly(cutoff)}."
    return (
        f"At the cut-off of {exactly(cutoff)}, the decision changes for {swapped:,} of "
        f"{counted(len(lines), 'row')} ({share(swapped, len(lines))}): {swap_in:,} swapped in "
        f"(newly at or above it), and {swap_out:,} swapped out (now below it)."
    )


def about_effects(effects: pd.DataFrame) -> list[str]:
    parts = [
        f"{word} for {listing(names, 5, called)}"
        for change, word in _EFFECTS.items()
        if (names := effects.loc[effects["change"] == change, "feature"].tolist())
    ]
    if parts:
        return [f"A feature's effect is {'; '.join(parts)}."]
    return ["No feature's effect changed much in size or direction."] * bool(len(effects))


def about_witness(lines: pd.DataFrame, changes: pd.DataFrame, provenance: Record) -> str:
    found, cutoff = provenance["difference"], provenance["settings"]["cutoff"]
    row = who(found["near"], lines["id"].iloc[found["near"]])
    digits = next((n for n in range(3, 17) if len({f"{y:.{n}g}" for y in found["outputs"]}) > 1), 3)
    old, new = (beside(each, cutoff, digits) for each in found["outputs"])
    what = f", with {counted(len(changes), 'feature')} changed as below" * bool(len(changes))
    if found.get("by_decision"):
        gives = "new" if found["outputs"][1] else "old"
        return f"It is {row}{what}. Only the {gives} model decides for the class under study."
    return f"It is {row}{what}. The old model's own answer is {old}, and the new one's is {new}."
