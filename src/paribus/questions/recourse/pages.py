"""A result of `recourse` as a page."""

import itertools
from collections.abc import Iterator

import pandas as pd

from paribus.core.aliases import Record
from paribus.questions.recourse import tables, wording
from paribus.report.page import INFERRED_FROM_X, Form, Listing, Page, Section
from paribus.report.text import counted, noun, share, who
from paribus.study.result import Tables

_SHORT = (
    "Each row has the new values of its cheapest plan. 'None' is proved, 'none found' is not, and "
    "'none unfilled' leaves missing values as they are. A saved result explains each row in full."
)
_NO_LIMITS = (
    "No feature is frozen or has a direction, so the advice may be to change an age or to take on "
    "debt. Say what people can change: schema.edit(name, frozen=True) or edit(name, "
    'direction="up"). In a schema file, write frozen = true or direction = "up".'
)
_LIMITS = ("frozen", "direction", "max_change", "moves")


def page(digest: Tables, provenance: Record, full: bool) -> Page:
    """The digest's `lines` are those of all rows, or of the first."""
    lines, total = digest["lines"], digest["summary"].iloc[0]
    notice = [] if has_limits(provenance) else [_NO_LIMITS]
    if provenance["rows"] == 1:
        return Page("Recourse", notice + wording.sentences(lines.to_dict("records"), provenance))
    sections = []
    if "sizes" in digest and len(digest["sizes"]):
        sections.append(Section("The cheapest plans, by size", table=digest["sizes"]))
    sections.append(_features(digest["features"], provenance))
    if full:
        sections += _rows(lines, total, provenance)
    title = "The cheapest changes that get what is wanted" if full else "Recourse"
    return Page(title, _lead(total, digest.get("sizes"), provenance) + notice, sections)


def has_limits(provenance: Record) -> bool:
    """Whether anyone has said what can be changed."""
    asked = provenance["settings"].get("features")
    entries = provenance["schema"]
    limited = any(each.get(key) for each in entries for key in _LIMITS)
    return limited or bool(asked and not any(each["name"] in asked for each in entries))


def _lead(total: pd.Series, sizes: pd.DataFrame | None, provenance: Record) -> list[str]:
    settings, needing = provenance["settings"], total["rows"] - total["already"]
    lead = [
        f"Wanted: {wording.wanted(provenance)}. Of {counted(total['rows'], 'row')}, "
        f"{total['already']:,} have what is wanted already, and {needing:,} do not."
    ]
    how = "any one of the features below within its range"
    how = how if sizes is None else "any plan within the limits below"
    if lasting := wording.lasting(provenance):
        how += f" that gets there{lasting}"
    outcomes = {
        "found": f"can get there by changing {wording.how_many(provenance)}",
        "impossible": f"provably can't, by {how}",
        "not_found": "showed no way in the search, which proves nothing",
        "missing": (
            "can't by the values that they have, but filling in a missing value was not tried"
        ),
    }
    lead += [
        f"{total[key]:,} of those ({share(total[key], needing)}) {words}."
        for key, words in outcomes.items()
        if total[key]
    ]
    if sizes is not None and total["found"]:
        proved = sizes["proved_cheapest"].sum()
        lead.append(
            f"Of the plans found, {proved:,} ({share(proved, total['found'])}) are proved to be "
            f"the cheapest. {wording.about_costs(provenance)}"
        )
    if settings.get("constraints"):
        lead.append(f"The constraints: {'; '.join(settings['constraints'])}.")
    if total["impossible"] and INFERRED_FROM_X in provenance["notes"]:
        lead.append("The ranges are those of these rows. A schema can allow more.")
    return lead


def _features(features: pd.DataFrame, provenance: Record) -> Section:
    title = "Each feature, among the rows that need a change"
    if "plans" in features:
        title, names = "Each feature, in the cheapest plans", provenance["settings"]["features"]
        every = pd.Index(names, dtype=object, name="feature")
        features = features.set_index("feature").reindex(every, fill_value=0).reset_index()
    features = features.sort_values(features.columns[1], ascending=False, kind="stable")
    limits = [wording.limits_of(name, provenance) for name in features["feature"]]
    features.insert(1, "range", limits)
    return Section(title, table=features)


def _each_row(lines: pd.DataFrame) -> Iterator[list[Record]]:
    names = list(lines.columns)
    records = (dict(zip(names, each, strict=True)) for each in lines.itertuples(index=False))
    return (list(own) for _, own in itertools.groupby(records, lambda line: line["row"]))


def _rows(lines: pd.DataFrame, total: pd.Series, provenance: Record) -> list[Section]:
    already = lines["status"] == "already"
    needing, done = lines[~already], lines[already].drop_duplicates("row")

    def whole() -> Iterator[str]:
        return (wording.in_brief(own, provenance) for own in _each_row(needing))

    def short() -> Iterator[str]:
        plans = tables.as_plans(needing, tables.frozen_in(provenance)) if len(needing) else needing
        first = plans["option"] == plans.groupby("row")["option"].transform("first")
        return map(wording.in_short, _each_row(plans[first]))

    def ids() -> Iterator[str]:
        return itertools.starmap(who, done[["row", "id"]].itertuples(index=False))

    guide = f"Each row has its {noun(provenance['output'])}, and its plans from the cheapest."
    brief = f"Wanted: {wording.wanted(provenance)}. {_SHORT}"
    listings = {
        "Each row that needs a change": Listing(
            total["rows"] - total["already"], [Form(guide, whole), Form(brief, short)]
        ),
        "The rows that need no change": Listing(
            total["already"], [Form("These have what is wanted.", ids)]
        ),
    }
    return [Section(title, listing=each) for title, each in listings.items() if each.total]
