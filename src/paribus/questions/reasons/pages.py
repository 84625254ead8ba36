"""Reasons as a page."""

import itertools
from collections.abc import Iterator

import pandas as pd

from paribus.core.aliases import Record
from paribus.core.errors import listing
from paribus.questions.reasons import tallies, wording
from paribus.report.page import Form, Listing, Page, Section
from paribus.report.text import beside, called, counted, share, who
from paribus.study.result import Tables

_METHODS = {
    "best-case": "Features that can flip the decision alone come first, by the smallest change.",
    **{
        method: f"Features are ranked by the mean gain with the values of {others}."
        for method, others in wording.OTHERS.items()
    },
}
_FEATURES = (
    "Each count is a number of refused rows: those for which the feature is the first reason or "
    "any, and among these, where it alone flips the decision, where the applicant can't make the "
    "change, and where its value is missing."
)


def page(tables: Tables, total: pd.Series, provenance: Record, full: bool) -> Page:
    """`total` is the summary of all rows."""
    lines, sections = tables["main"], []
    features = tallies.by_feature(lines)
    if len(lines):
        sections.append(Section("Each feature", [_FEATURES] * full, features))
    if len(lines) and "given" in tables:
        sections.append(Section("The given reasons, by feature", table=_given(tables)))
    if len(lines) and full:
        sections.append(Section("Each refused row", listing=_listing(tables, provenance)))
    title = "The principal reasons for each refusal" if full else "Reasons"
    return Page(title, _lead(total, features, provenance), sections)


def _lead(total: pd.Series, features: pd.DataFrame, provenance: Record) -> list[str]:
    settings, refused = provenance["settings"], total["refused"]
    lead = [f"Wanted: {settings['want']}. Refused: {refused:,} of {counted(total['rows'], 'row')}."]
    if not refused:
        return lead
    lead += [f"Each has up to {counted(settings['n'], 'reason')}. {_METHODS[settings['method']]}"]
    lead += [commonest(features, refused)] * bool(len(features))
    can = "can" if total["guarantee"] == "exact" else "was seen to"
    if stuck := total["no_single"]:
        lead.append(f"For {stuck:,} ({share(stuck, refused)}), no single feature {can} flip it.")
    if "given" in total:
        cannot = "can't" if total["guarantee"] == "exact" else "were not seen to"
        given, wrong = total["given"], total["cannot_flip"]
        lead += [
            f"Of {counted(given, 'given reason')}, {wrong:,} ({share(wrong, given)}) {cannot} "
            f"change the decision alone, and {total['missing']:,} "
            f"({share(total['missing'], given)}) are missing values.",
            f"In {total['left_out']:,} of {counted(total['tested'], 'refused row')} "
            f"({share(total['left_out'], total['tested'])}), a feature that can was left out. In "
            f"{total['all_left_out']:,}, all were.",
        ]
    return [*lead, "This describes the model, and is no legal advice."]


def commonest(features: pd.DataFrame, refused: int) -> str:
    leading = features[features["first"] > 0].head(3)
    pairs = zip(leading["feature"], leading["first"], strict=True)
    named = ", ".join(f"{called(name)} ({share(count, refused)})" for name, count in pairs)
    return f"The commonest first reasons for a refusal: {named}."


def _given(tables: Tables) -> pd.DataFrame:
    given = tables["given"]
    counts = {
        "given": given["feature"].value_counts(),
        "can't flip": given["feature"][~given["flips"]].value_counts(),
        "missing": given["feature"][given["missing"]].value_counts(),
        "left out": tables["left_out"]["feature"].value_counts(),
    }
    names = pd.Index(pd.unique(pd.concat([given, tables["left_out"]])["feature"]), name="feature")
    table = pd.DataFrame({key: each.reindex(names, fill_value=0) for key, each in counts.items()})
    return table.sort_values("given", ascending=False, kind="stable").reset_index()


def _each_row(lines: pd.DataFrame) -> Iterator[list[Record]]:
    records = (dict(zip(lines, each, strict=True)) for each in lines.itertuples(index=False))
    return (list(own) for _, own in itertools.groupby(records, lambda line: line["row"]))


def sentences(own: list[Record]) -> list[str]:
    return [
        f"{line['rank']}. " + f"[{line['code']}] " * (line["code"] is not None) + line["sentence"]
        for line in own
    ]


def _listing(tables: Tables, provenance: Record) -> Listing:
    lines, cuts = tables["main"], provenance["settings"]["cut_offs"]

    def faults() -> dict[int, str]:
        if "given" not in tables:
            return {}
        given, told = tables["given"], dict[int, str]()
        parts = {"Given, but can't flip": given[~given["flips"]], "Left out": tables["left_out"]}
        for words, part in parts.items():
            for row, names in part.groupby("row")["feature"]:
                told[row] = told.get(row, "") + f" {words}: {listing(names, len(names), called)}."
        return told

    def whole() -> Iterator[str]:
        told = faults()
        for own in _each_row(lines):
            row, output = own[0]["row"], beside(own[0]["prediction"], cuts)
            opening = f"{who(row, own[0]['id'])}, at {output}:"
            yield " ".join([opening, *sentences(own)]) + told.get(row, "")

    def short() -> Iterator[str]:
        for own in _each_row(lines[["row", "id", "feature", "flips"]]):
            names = (f"{line['feature']}{'*' * line['flips']}" for line in own)
            reasons = ", ".join(names) if own[0]["feature"] is not None else "none"
            yield f"{who(own[0]['row'], own[0]['id'])}: {reasons}"

    brief = "Each row has its reasons. Those with a star can flip the decision alone."
    forms = [
        Form(f"Each row has its {provenance['output']}, and its reasons.", whole),
        Form(f"{brief} A saved result has their sentences.", short),
    ]
    return Listing(lines["row"].nunique(), forms)
