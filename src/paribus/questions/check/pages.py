"""A check's page: each rule's outcome, and for a broken one where it breaks and what to do."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.questions.check import near_pages, tallies, wording
from paribus.report.curves import curves_picture, restored
from paribus.report.page import Page, Picture, Section
from paribus.report.text import counted, is_decision, joined, share
from paribus.study.result import Tables
from paribus.study.witness import inputs_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WHERE, COUNTEREXAMPLE = "Where it breaks: {}", "The counterexample: {}"
_COLUMNS = ["rule", "status", "violations", "rows", "skipped", "worst", "guarantee"]
_COLUMNS_OF_ALL = ["rule", "scope", "status", "worst", "bound", "guarantee"]
_STATUSES = ("failed", "undecided", "passed")
_MOST_CURVES, _MOST_DETAILS = 100, 20
"""A page draws so many rules' curves, and gives so many a section of their own."""
_MOST_PAIRS, _MOST_IN_TERMINAL = 12, 3
"""Of the pairs of levels in a figure, and of the ranges in a sentence."""
_CAPTION = (
    "The dot is where the feature starts: for a rule about the rows, at the row's own value. The "
    "rule is broken across the shaded band, which can lie far from it."
)
_BY_RANGE = "The share of the tested rows for which a move between these values breaks the rule."
_BY_PAIR = (
    "The share of the tested rows for which these two values break the rule most. Each row counts "
    "only for its worst pair, though other pairs may break the rule too."
)
_DERIVED_DIGITS = 6
_TRAINING = (
    "The model's library can keep {} in training. Give this setting to the estimator that learns "
    "the trees, train again, and check again:"
)


def page(tables: Tables, provenance: Record, full: bool) -> Page:
    table, rules = tables["main"], provenance["settings"]["rules"]
    table = table.assign(rule=table["rule"].map(wording.titled))
    counts = table["status"].value_counts()
    tally = ", ".join(f"{counts[status]} {status}" for status in _STATUSES if status in counts)
    order = np.argsort(pd.Index(_STATUSES).get_indexer(table["status"]), kind="stable")
    results, failed = (
        wording.outcomes(tables["main"], provenance),
        np.flatnonzero(table["status"] == "failed"),
    )
    columns = _COLUMNS_OF_ALL if (table["scope"] == "all").any() else _COLUMNS
    sections = [Section("Each rule", table=table.iloc[order][columns])]
    for at in np.flatnonzero(table["scope"] == "near")[:_MOST_DETAILS].tolist():
        own, rule = _of_rule(tables, at), rules[at]
        sections += near_pages.sections(
            table["rule"].iloc[at], own, rule, provenance["schema"], full
        )
    for at in failed[:_MOST_DETAILS].tolist() if "violations" in tables else ():
        own, name = _of_rule(tables, at), table["rule"].iloc[at]
        by_pair = bool(pd.isna(table["low"].iloc[at])) and not own["breaks"]["place"].any()
        sections += _where(table.iloc[at].to_dict(), rules[at], own, by_pair, full)
        if full or table["scope"].iloc[at] != "rows":  # At a terminal, the row of X is at hand.
            sections += _inputs(results[at], name, own["inputs"], provenance["schema"])
    sections += _training(table, provenance.get("training") or {"rules": []})
    if full:
        sections += _curves(tables)
    lead = [results[at].shown for at in order]
    return Page(f"Check of {counted(len(table), 'rule')}: {tally}", lead, sections)


def _of_rule(tables: Tables, at: int) -> Tables:
    return {name: each[each["rule"] == at] for name, each in tables.items() if "rule" in each}


def _where(line: Record, rule: Record, own: Tables, by_pair: bool, full: bool) -> Iterator[Section]:
    name, breaks, broken = line["rule"], own["breaks"], tallies.flips(own).sum()
    # All pairs of levels that change a decision tie, so the one that was kept says nothing.
    if breaks.empty or (by_pair and is_decision(line["output"])):
        return
    tested = int((own["tested"]["last"] - own["tested"]["first"] + 1).sum())
    most = breaks.sort_values("rows", ascending=False, kind="stable").head(_MOST_IN_TERMINAL)
    places = [
        f"{values} ({share(rows, tested)})"
        for values, rows in zip(most["values"], most["rows"], strict=True)
    ]
    places = [each if each.startswith(("below", "above")) else f"from {each}" for each in places]
    told = [f"Of the {counted(tested, 'tested row')}, it breaks most often {joined(places)}."]
    if by_pair:
        told[0] += " Each row counts for its worst pair only, or for one of those that tie."
    if flips := wording.about_flips(line, rule, broken, "the model's own decision"):
        told.append(f"It is broken for {counted(broken['rows'], 'row')}. {flips}")
    shown = breaks if breaks["place"].nunique() > 1 else breaks.head(_MOST_PAIRS)
    draw = partial(_bars, shown["values"].tolist(), (100 * shown["rows"] / tested).tolist(), name)
    caption = _BY_PAIR if by_pair else _BY_RANGE
    yield Section(WHERE.format(name), told, pictures=[Picture(draw, caption)] if full else [])


def _bars(labels: list[str], percentages: list[float], title: str) -> "Figure":
    from paribus.report.charts import shares_of_rows

    return shares_of_rows(labels, percentages, title)


def _inputs(
    outcome: wording.RuleOutcome, name: str, inputs: pd.DataFrame, schema: list[Record]
) -> Iterator[Section]:
    if inputs.empty:
        return
    formulas = {each["name"]: each["derived"] for each in schema if each.get("derived")}
    amounts = {each["name"] for each in schema if each["kind"] == "integer"}
    lines, rounded = [], []
    for feature, first, second in inputs[["feature", "first", "second"]].itertuples(index=False):
        short = (_short(first), _short(second)) if feature in formulas else (first, second)
        lines.append((feature, *short))
        if short != (first, second):
            rounded.append(f"{feature} is {formulas[feature]}")
    shown = inputs_table(lines, amounts)
    told = "To see it, give the model this input"
    told += ", and then the same with the changes." if "changed to" in shown else "."
    if rounded:
        told += f" Some are shown rounded, so work those out in full: {'; '.join(rounded)}."
    yield Section(COUNTEREXAMPLE.format(name), [f"{outcome.example} {told}"], shown)


def _short(value: object) -> object:
    """Only for a derived column, whose formula gives back all its digits."""
    is_number = isinstance(value, float) and np.isfinite(value)
    return float(f"{value:.{_DERIVED_DIGITS}g}") if is_number else value


def _training(table: pd.DataFrame, training: Record) -> list[Section]:
    kept = table.iloc[training["rules"]]
    if not (kept["status"] == "failed").any():
        return []
    rules = joined([repr(name) for name in kept["rule"]])
    return [Section("Training with the rules", [_TRAINING.format(rules), training["setting"]])]


def _curves(tables: Tables) -> list[Section]:
    curves = restored(tables.get("curves"))
    curves = [dataclasses.replace(each, title=wording.titled(each.title)) for each in curves]
    if not curves:
        return []
    cut = f"The first {_MOST_CURVES} of {len(curves):,} are drawn. All are in words above."
    pictures = curves_picture(curves[:_MOST_CURVES], _CAPTION)
    told = [cut] if len(curves) > _MOST_CURVES else []
    return [Section("The worst case of each broken rule", told, pictures=pictures)]
