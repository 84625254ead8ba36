"""A result of `recourse` as a page."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.arrays import Name
from paribus.questions.recourse import tables, wording
from paribus.report.page import INFERRED_FROM_X, Page, Section
from paribus.report.text import called, counted, share
from paribus.study.result import Tables

EXAMPLES = 5
_MOST_CHARACTERS = 6_000_000
_MOST_NUMBERS, _BINS = 12, 5
_NO_LIMITS = (
    "No feature is frozen or has a direction, so the advice may be to change an age or to take on "
    "debt. Say what people can change: schema.edit(name, frozen=True) or edit(name, "
    'direction="up"). In a schema file, write frozen = true or direction = "up".'
)
_COSTS = {
    "percentile": "A change costs its shift in the feature's percentile, from 0 to 1.",
    "span": "A change costs its share of the feature's span.",
}


def page(digest: Tables, provenance: Record, full: bool, by: Name | None) -> Page:
    """The digest's examples are some or all of the lines."""
    lines, total = digest["examples"], digest["summary"].iloc[0]
    notice = [_NO_LIMITS] * _is_unlimited(provenance)
    if provenance["rows"] == 1:
        return Page("Recourse", notice + wording.sentences(lines.to_dict("records"), provenance))
    sections = [_groups(digest["groups"], by)] if "groups" in digest else []
    if "sizes" in digest and len(digest["sizes"]):
        sections.append(Section("The cheapest plans, by size", table=digest["sizes"]))
    sections.append(_features(digest["features"], provenance))
    if full:
        sections += _rows(lines, provenance)
    title = "The cheapest changes that get what is wanted" if full else "Recourse"
    return Page(title, notice + _lead(total, digest.get("sizes"), provenance), sections)


def _is_unlimited(provenance: Record) -> bool:
    asked = provenance["settings"].get("features")
    entries = provenance["schema"]
    limited = any(each.get("frozen") or each.get("direction") for each in entries)
    return not limited and (not asked or any(each["name"] in asked for each in entries))


def _lead(total: pd.Series, sizes: pd.DataFrame | None, provenance: Record) -> list[str]:
    settings, needing = provenance["settings"], total["rows"] - total["already"]
    lead = [
        f"Wanted: {settings['want']}. Of {counted(total['rows'], 'row')}, "
        f"{total['already']:,} have that already, and {needing:,} do not."
    ]
    how = "any one of the features below within its range"
    how = how if sizes is None else "any plan within the limits below"
    where = "the queries made" if sizes is None else "the search"
    outcomes = {
        "found": f"can get there by changing {wording.how_many(provenance)}",
        "impossible": f"provably can't, by {how}",
        "not_found": f"showed no way in {where}, which proves nothing",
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
            f"Of their plans, {proved:,} ({share(proved, total['found'])}) are proved to be the "
            f"cheapest. {_COSTS[settings['cost']]} Another level costs 1."
        )
    if settings.get("constraints"):
        lead.append(f"The constraints: {'; '.join(settings['constraints'])}.")
    if total["impossible"] and INFERRED_FROM_X in provenance["notes"]:
        lead.append("The ranges are those of these rows. A schema can allow more.")
    return lead


def _groups(groups: pd.DataFrame, by: Name | None) -> Section:
    known = groups[groups["group"].notna()]
    labels = known["group"].infer_objects()
    said = f"Each group is the rows with one value of {called(by)}."
    if labels.dtype.kind in "iuf":
        before = (known["rows"].cumsum() - known["rows"]) / known["rows"].sum()
        bins = np.arange(len(known))
        if len(known) > _MOST_NUMBERS:
            bins = (before * _BINS).astype(int).to_numpy()
            said = f"Each group is the rows within one range of {called(by)}."
        ends = labels.groupby(bins).agg(["min", "max"]).to_numpy()
        known = tables.totals(known.assign(group=bins))
        known["group"] = [" to ".join(dict.fromkeys(f"{x:.10g}" for x in each)) for each in ends]
    table = pd.concat([known, groups[groups["group"].isna()].assign(group="(missing)")])
    without = "The share without a plan is among those that need one."
    return Section(f"By {by}", [f"{said} {without}"], table)


def _features(features: pd.DataFrame, provenance: Record) -> Section:
    title = "Each feature, among the rows that need a change"
    if "plans" in features:
        title, names = "Each feature, in the cheapest plans", provenance["settings"]["features"]
        every = pd.Index(names, dtype=object, name="feature")
        features = features.set_index("feature").reindex(every, fill_value=0).reset_index()
    if "plans" in features or len(features) > 30:
        features = features.sort_values(features.columns[1], ascending=False, kind="stable")
    features = features.copy()
    limits = [wording.limits_of(name, provenance) for name in features["feature"]]
    features.insert(1, "range", limits)
    return Section(title, table=features)


def _each_row(lines: pd.DataFrame) -> Iterator[list[Record]]:
    names = list(lines.columns)
    records = (dict(zip(names, each, strict=True)) for each in lines.itertuples(index=False))
    return (list(own) for _, own in itertools.groupby(records, lambda line: line["row"]))


def _rows(lines: pd.DataFrame, provenance: Record) -> list[Section]:
    """Every row that the lines hold, as far as a page can, for the browser's own search."""
    already = lines["status"] == "already"
    done = [wording.who(own[0]) for own in _each_row(lines[already].drop_duplicates("row"))]
    room, briefs = _MOST_CHARACTERS, []
    for own in _each_row(lines[~already]):
        briefs.append(wording.in_brief(own, provenance))
        if (room := room - len(briefs[-1])) < 0:
            break
    fits = np.cumsum([len(each) + 2 for each in done]) < room + _MOST_CHARACTERS // 3
    done = [each.removeprefix("Row ") for each in itertools.compress(done, fits)]
    guide = (
        f"Each row is given with its id, its {provenance['output']}, and its plans from the "
        "cheapest. Use the browser's search to find one."
    )
    if (rest := provenance["rows"] - len(briefs) - len(done)) > 0:
        guide += (
            f" This page leaves out {counted(rest, 'row')}. A saved result has them all: "
            "paribus.load(path).explain(id=...)."
        )
    sections = [Section("Each row that needs a change", [guide, *briefs])]
    return sections + [Section("The rows that need no change", [", ".join(done)])] * bool(done)
