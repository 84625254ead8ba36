"""A comparison in plain sentences."""

import decimal
import math

import pandas as pd

from paribus.core.aliases import Record
from paribus.core.errors import listing
from paribus.questions.compare import tallies
from paribus.questions.compare.affected import EVERY_ROW
from paribus.questions.compare.outcomes import AUC
from paribus.report.text import answer, called, counted, is_decision, number, outcome, share, who
from paribus.study.breakdown import estimate
from paribus.study.result import Tables

WAYS = {"in": "swapped in", "out": "swapped out", "gains": "gains", "loses": "loses"}
_PLURALS = {"in": "are swapped in", "out": "are swapped out", "gains": "gain", "loses": "lose"}
_PLURALS |= {"rises": "rise", "falls": "fall"}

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


def is_but_for_rounding(provenance: Record) -> bool:
    """A streamed verdict has NaN for None."""
    return bool(pd.notna(provenance["difference"].get("but_for_rounding")))


def verdict(provenance: Record) -> list[str]:
    found, settings = provenance["difference"], provenance["settings"]
    output, tolerance = provenance["output"], settings["tolerance"]
    worst, limit = beside(found["worst"], tolerance), f"the tolerance of {number(tolerance, 3)}"
    if found.get("by_decision"):
        return [
            f"The models differ in their decisions, although no change of the {output} above "
            f"{limit} was found."
        ]
    if found["status"] == "different" and provenance["scale"] == "decision":
        return ["The models differ in their decisions."]
    if settings["scope"] == "rows":
        if found["status"] != "different" and found["worst"] > tolerance:
            return ["The models agree on these rows, but for those that lie on the cut-off."]
        if found["status"] == "different":
            return [f"The models differ: on these rows, the {output} changes by up to {worst}."]
        return [
            f"The models agree on these rows: the {output} changes by {worst} at most, within "
            f"{limit}. That says nothing about other inputs."
        ]
    if found["status"] == "equivalent" and provenance["scale"] == "decision" and found["bound"] < 1:
        return [
            "The models are equivalent. It is proved that they decide alike on every input that "
            "the schema allows."
        ]
    if is_but_for_rounding(provenance):
        there = f"one input changes it by {worst}"
        if found["status"] == "undecided":
            there = "no difference was found, but none is ruled out"
        return [
            "The models agree everywhere except within rounding of thresholds. It is proved that "
            f"no other input that the schema allows changes the {output} by more than "
            f"{upward(found['but_for_rounding'], tolerance)}, within {limit}. Between a threshold "
            f"and its copy in float32, {there}."
        ]
    if found["status"] == "equivalent":
        where = " near these rows" if settings["scope"] == "near" else ""
        return [
            f"The models are equivalent{where}. "
            f"It is proved that no input {_inputs(settings)} changes "
            f"the {output} by more than {upward(found['bound'], tolerance)}, within {limit}."
        ]
    if found["status"] == "undecided" and found["worst"] > tolerance:
        return ["Undecided: the models were seen to decide differently only on the cut-off."]
    if provenance["scale"] == "decision":
        return [
            "Undecided: no input was found that the models decide differently, but it is not "
            "proved that there is none."
        ]
    if found["status"] == "different":
        first = f"The models differ: one input changes the {output} by {worst}, above {limit}."
    else:
        first = f"Undecided: the largest change of the {output} found is {worst}, within {limit}."
    text = f"{first} {_about_bound(found, settings)}"
    if found["refused"]:
        text += " One model fails on a level that the other takes: see the notes."
    elif found["status"] == "undecided" and found["bound"] <= tolerance:
        text += " It is not proved that they decide alike."
    return [text]


def _inputs(settings: Record) -> str:
    if settings["scope"] == "all":
        return "that the schema allows"
    moving = f" in {listing(settings['moving'], 5, called)}" if settings["moving"] else ""
    return f"that differs from a row{moving} by up to {100 * settings['around']:g}% of each span"


def _about_bound(found: Record, settings: Record) -> str:
    if math.isinf(found["bound"]):
        return "Nothing is proved about other inputs, and the notes say why."
    bound = upward(found["bound"], settings["tolerance"])
    proved = f"no input {_inputs(settings)} changes it by more than {bound}."
    if found["finished"]:
        return f"It is proved that {proved}"
    return f"The search stopped before it could settle the largest change, but {proved}"


def marks(provenance: Record) -> list[list[float]]:
    """For each model, where its output makes a row change sides."""
    settings, decisions = provenance["settings"], provenance.get("decisions")
    if settings["cutoff"] is not None and settings.get("want") is None:
        return [[settings["cutoff"]]] * 2
    return list(decisions["marks"]) if decisions else [[], []]


def about_rows(tables: Tables, provenance: Record) -> list[str]:
    totals = tables["totals"].to_dict("records")[0]
    rows = counted(totals["rows"], "row")
    moves = [f"None of the {rows} changes by more than the tolerance."]
    if totals["rises"] or totals["falls"]:
        moves = [
            f"Of {rows}, it rises for {totals['rises']:,} and falls for {totals['falls']:,}. The "
            f"mean change is {number(totals['change'] / totals['rows'], 3)}, and half of the rows "
            f"move by {number(tallies.median_size(tables['sizes']), 3)} or less."
        ]
        if totals.get("total_old"):
            what = "weighted total" if "weight" in tables["main"] else "total"
            change = 100 * (totals["total_new"] / totals["total_old"] - 1)
            moves[0] += f" The {what} changes by {percent(change)}."
    if is_but_for_rounding(provenance):
        affected = totals["rises"] + totals["falls"]
        moves = [f"That affects {affected:,} of the {rows} given."]
    elif provenance["scale"] == "decision" and "gains" in totals:
        moves = []
    if "near_broken" in totals:
        broken, still_open = totals["near_broken"], totals["near_open"]
        moves.append(
            f"They differ by more than the tolerance near {broken:,} of the {rows}, are proved not "
            f"to near {totals['rows'] - broken - still_open:,}, and {still_open:,} are open."
        )
    return [*moves, *about_decisions(totals, provenance)]


def about_decisions(totals: Record, provenance: Record) -> list[str]:
    """From one point of view: that of `want`, or else of the cut-off, or else of the class."""
    settings, sentences = provenance["settings"], []
    has_swaps = settings["cutoff"] is not None and settings.get("want") is None
    if has_swaps:
        sentences.append(_about_swaps(totals, settings["cutoff"]))
    if "gains" in totals and (not has_swaps or provenance["difference"].get("by_decision")):
        sentences.append(_about_gains(totals, provenance))
    return sentences


def _about_gains(totals: Record, provenance: Record) -> str:
    decisions, rows = provenance["decisions"], totals["rows"]
    gains, loses, before = totals["gains"], totals["loses"], totals["approved_old"]
    start, wanted = _at_thresholds(decisions["thresholds"]), decisions["wanted"]
    wanted = "approval" if outcome(wanted) == "approved" else wanted
    if not (changed := gains + loses) and provenance["difference"].get("by_decision"):
        return f"No row gains or loses {wanted}: the same {before:,} get it."
    if not changed:
        return f"{start} decision changes for no row: the same {before:,} get {wanted}."
    has = "approved" if wanted == "approval" else "given it"
    text = (
        f"{start} decision changes for {changed:,} of {counted(rows, 'row')} "
        f"({share(changed, rows)}): {gains:,} {_verb('gains', gains)} {wanted}, and {loses:,} "
        f"{_verb('loses', loses)} it. That makes {totals['approved_new']:,} {has}, against "
        f"{before:,} before."
    )
    if ties := provenance["difference"]["ties"]:
        text += f" In {ties:,} of the changes, both lie on the cut-off, within the tolerance."
    return text


def _verb(way: str, rows: int) -> str:
    if rows != 1:
        return _PLURALS[way]
    return f"is {WAYS[way]}" if way in ("in", "out") else way


def _at_thresholds(thresholds: list[float] | None) -> str:
    if thresholds is None:
        return "The"
    old, new = (f"{each:.6g}" for each in thresholds)
    if old == new:
        return f"At the cut-off of {old}, the"
    return f"At the old cut-off of {old} and the new one of {new}, the"


def _about_swaps(totals: Record, cutoff: float) -> str:
    swap_in, swap_out, rows = totals["swap_in"], totals["swap_out"], totals["rows"]
    if not (swapped := swap_in + swap_out):
        return f"No row changes sides at the cut-off of {exactly(cutoff)}."
    return (
        f"At the cut-off of {exactly(cutoff)}, the decision changes for {swapped:,} of "
        f"{counted(rows, 'row')} ({share(swapped, rows)}): {swap_in:,} swapped in "
        f"(newly at or above it), and {swap_out:,} swapped out (now below it)."
    )


def about_affected(line: Record, provenance: Record) -> str:
    verb, least = _verb(line["way"], line["rows"]), provenance["least_percent"]
    if least and line["way"] in ("rises", "falls"):
        verb += f" by more than {least:g}%"
    conditions, others = line["conditions"].replace("; ", " and "), line["total"] - line["rows"]
    if conditions == EVERY_ROW:
        return f"{line['rows']:,} of all {counted(line['covered'], 'row')} {verb}."
    rest = f"Elsewhere, {others:,} more {'does' if others == 1 else 'do'}."
    return f"Where {conditions}, {line['rows']:,} of {counted(line['covered'], 'row')} {verb}. " + (
        rest if others else "No other row does."
    )


def about_performance(tables: Tables) -> list[str]:
    """By the first measure."""
    if "performance" not in tables:
        return []
    if tables["performance"].empty:
        return ["Too few outcomes are known to say how well the models predict."]
    line = tables["performance"].to_dict("records")[0]
    measure, low, high = line["measure"], line["change_low"], line["change_high"]
    if not line["change"]:
        return [f"The {measure} is {number(line['old'])} for both."]
    judged = "that may be chance"
    if low > 0 or high < 0:
        is_better = (low > 0) == (measure == AUC)
        judged = f"the new model predicts {'better' if is_better else 'worse'}"
    return [
        f"The {measure} goes from {number(line['old'])} to {number(line['new'])}, a change of "
        f"{estimate(line['change'], low, high)}: {judged}."
    ]


def about_outcomes(tables: Tables, provenance: Record, is_weighted: bool) -> list[str]:
    """What became of the rows whose decision changes, where that is known."""
    words, sides = provenance["outcome"], tables.get("outcomes", pd.DataFrame())
    lines = [
        e for e in sides.to_dict("records") if e["decision"] in ("gains", "loses") and e["rows"]
    ]
    if not lines:
        return []
    told, is_share = [], words.startswith("share")
    for each in lines:
        whom = f"the {each['rows']:,} who {_verb(each['decision'], each['rows'])}"
        if is_share and not is_weighted:
            told.append(f"{round(each['mean'] * each['rows']):,} of {whom}")
        else:
            told.append(
                f"{share(each['mean'], 1) if is_share else number(each['mean'], 3)} for {whom}"
            )
    if is_share and not is_weighted:
        return [f"The {words.removeprefix('share whose ')} for {' and '.join(told)}."]
    return [f"The {words} is {' and '.join(told)}."]


def percent(change: float) -> str:
    return "" if math.isnan(change) else f"{change:+.1f}%"


def band(low: float, high: float) -> str:
    if math.isinf(low):
        return f"below {high:+g}%"
    return f"above {low:+g}%" if math.isinf(high) else f"{low:+g}% to {high:+g}%"


def about_effects(effects: pd.DataFrame) -> list[str]:
    parts = [
        f"{word} for {listing(names, 5, called)}"
        for change, word in _EFFECTS.items()
        if (names := effects.loc[effects["change"] == change, "feature"].tolist())
    ]
    if parts:
        return [f"A feature's effect is {'; '.join(parts)}."]
    return ["No feature's effect changed much in size or direction."] if len(effects) else []


def about_witness(lines: pd.DataFrame, changes: pd.DataFrame, provenance: Record) -> str:
    found, cutoff = provenance["difference"], provenance["settings"]["cutoff"]
    # A result of release 0.2 does not keep the id apart.
    label = found["near_id"] if "near_id" in found else lines["id"].iloc[found["near"]]
    text = f"It is {who(found['near'], label)}"
    if len(changes):
        text += f", with {counted(len(changes), 'feature')} changed as below"
    if found.get("are_decisions"):
        role = "new" if found["outputs"][1] else "old"
        return f"{text}. Only the {role} model gives it {provenance['decisions']['wanted']}."
    digits = next((n for n in range(3, 17) if len({f"{y:.{n}g}" for y in found["outputs"]}) > 1), 3)
    old, new = (beside(each, cutoff, digits) for each in found["outputs"])
    if is_decision(provenance["output"]):
        old, new = (answer(provenance["output"], each) for each in found["outputs"])
    return f"{text}. The old model's own answer is {old}, and the new one's is {new}."
