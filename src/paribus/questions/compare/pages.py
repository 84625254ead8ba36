"""A comparison's page, for the terminal and for a report."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from paribus.core.aliases import Record
from paribus.questions.compare import tallies, wording
from paribus.report.page import Form, Listing, Page, Picture, Section
from paribus.report.text import as_numbers, beside, counted, interval, number, share, who
from paribus.study.breakdown import estimate
from paribus.study.result import Tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CONDITIONS = 4
"""A region with more is left to `regions()`: nobody can read it, and it seldom holds two rows."""
_PERFORMANCE = (
    "A higher AUC is better, and so is a lower deviance or error. Brackets hold the 95% interval "
    "of the change, with both models judged on the same rows."
)
OUTCOME_TITLES = ("How well each predicts", "What became of them")
_SCATTERED = "No few conditions single out those who change sides better than chance would."
_OUTCOMES = "Only rows with a known outcome count. Brackets hold 95% intervals."
_SIDES = {
    "gains": "those who gain",
    "loses": "those who lose",
    "both": "get it from both models",
    "neither": "get it from neither",
}
_REGIONS = (
    "Every input that the schema allows and that meets a region's conditions is swapped that way, "
    "whatever its other features are. These are a few such regions, and not all."
)
_EFFECTS = (
    "An effect is the mean range of the output as the feature alone moves, by a tenth of its span "
    "or to any level. Beside it is the direction that prevails over all rows."
)
_CHANGES = (
    "The change is 'reversed' if that direction has turned, or if most rows go opposite ways in "
    "the two models. It can turn without any such row, where the models respond in different rows. "
    "It is 'added' or 'removed' if only one model uses the feature, and 'same' if the effect keeps "
    "about its size, even though a few rows go opposite ways."
)


def page(tables: Tables, provenance: Record, full: bool) -> Page:
    """`tables` has the digest too. Of a streamed table, "main" may have only the first lines."""
    effects = tables["effects"]
    lead = [*wording.verdict(provenance), *wording.about_rows(tables, provenance)]
    lead += [*wording.about_performance(tables), *wording.about_effects(effects)]
    sections = [
        *_affected(tables, provenance),
        *_outcomes(tables, provenance),
        *_bands(tables.get("bands"), "weight" in tables["main"], full),
        *_witness(tables, provenance),
        *_regions(tables.get("regions")),
        *_effects(effects, provenance["output"], full),
    ]
    if not full:
        return Page("Comparison", lead, sections)
    return Page("How the new model differs from the old", lead, sections).then(
        _rows(tables, provenance), _every_row(tables["main"], provenance)
    )


def _affected(tables: Tables, provenance: Record) -> list[Section]:
    affected = tables.get("affected")
    if affected is None:
        return []
    totals = tables["totals"]
    changed = totals.filter(["gains", "loses", "swap_in", "swap_out"]).to_numpy().any()
    if affected.empty:
        return [Section("Who is affected", [_SCATTERED])] if changed else []
    sentences = [wording.about_affected(each, provenance) for each in affected.to_dict("records")]
    return [Section("Who is affected", sentences)]


def _outcomes(tables: Tables, provenance: Record) -> list[Section]:
    if "performance" not in tables:
        return []
    measures, sections = tables["performance"], []
    if len(measures):
        changes = measures[["change", "change_low", "change_high"]].itertuples(index=False)
        shown = measures[["measure", "rows"]].assign(
            **{role: measures[role].map(number) for role in ("old", "new")},
            change=[estimate(*each) for each in changes],
        )
        sections.append(Section(OUTCOME_TITLES[0], [_PERFORMANCE], shown))
    if "outcomes" in tables:
        sides, words = tables["outcomes"], provenance["outcome"]
        form = interval if words.startswith("share") else estimate
        means = [form(*each) for each in sides[["mean", "mean_low", "mean_high"]].to_numpy()]
        shown = pd.DataFrame({"who": sides["decision"].map(_SIDES), "rows": sides["rows"]})
        sections.append(Section(OUTCOME_TITLES[1], [_OUTCOMES], shown.assign(**{words: means})))
    return sections


def _bands(bands: pd.DataFrame | None, is_weighted: bool, full: bool) -> list[Section]:
    if bands is None or not bands["weight"].sum():
        return []
    names = [wording.band(low, high) for low, high in zip(bands["low"], bands["high"], strict=True)]
    what, total = f"share of the {'weight' if is_weighted else 'rows'}", bands["weight"].sum()
    shown = pd.DataFrame({"change": names, "rows": bands["rows"]})
    shown[what] = [share(each, total) for each in bands["weight"]]
    picture = Picture(
        drawn("bands", names, bands["weight"] / total, what), f"The {what} in each band."
    )
    return [Section("Percentage changes", [], shown[bands["rows"] > 0], [picture] if full else [])]


def drawn(name: str, *arguments: Any) -> Callable[[], "Figure"]:
    """matplotlib loads only when a page is written."""

    def draw() -> "Figure":
        from paribus.questions.compare import plots

        figure: Figure = getattr(plots, name)(*arguments)
        return figure

    return draw


def _witness(tables: Tables, provenance: Record) -> list[Section]:
    if provenance["difference"]["status"] != "different":
        return []
    changes = tables["changes"]
    sentence = wording.about_witness(tables["main"], changes, provenance)
    shown = pd.DataFrame(
        {
            "feature": changes["feature"].map(str),
            "in the row": changes["in_row"].map(wording.exactly),
            "changed to": changes["in_witness"].map(wording.exactly),
        }
    )
    title = "The input with the largest change"
    if provenance["difference"].get("by_decision"):
        title = "An input that they decide differently"
    return [Section(title, [sentence], shown if len(shown) else None)]


def _regions(regions: pd.DataFrame | None) -> list[Section]:
    if regions is None:
        return []
    if (regions := regions[regions["conditions"].str.count("; ") < _MOST_CONDITIONS]).empty:
        return []
    sentences = [
        f"Swapped {each['swap']} ({counted(each['rows'], 'row')} here): {each['conditions']}."
        for each in regions.to_dict("records")
    ]
    return [Section("Where the decisions differ", [_REGIONS, *sentences])]


def _effects(effects: pd.DataFrame, output: str, full: bool) -> list[Section]:
    chosen = effects if full else effects[effects["change"] != "same"]
    if chosen.empty:
        return []
    shown = chosen[["feature", "change"]].astype(str)
    for role in ("old", "new"):
        sizes = chosen[f"{role}_effect"].map(lambda size: number(size, 2))
        shown[role] = sizes + " " + chosen[f"{role}_direction"]
    shown["rows that go opposite ways"] = [
        f"{a:,} of {b:,}" for a, b in zip(chosen["reversed"], chosen["rows"], strict=True)
    ]
    if (effects["guarantee"] != "exact").any():
        shown["guarantee"] = chosen["guarantee"]
    picture = Picture(drawn("effects", effects), "Each feature's effect in both models.")
    title = "Each feature's effect" if full else "Effects that changed"
    guide = [_EFFECTS, _CHANGES, *as_numbers(output)]
    return [Section(title, guide if full else [], shown, [picture] if full else [])]


def _rows(tables: Tables, provenance: Record) -> Section:
    lines, shown, marks = tables["main"], tables["largest"], wording.marks(provenance)
    texts = {
        role: [beside(each, own) for each in shown[role]]
        for role, own in zip(("old", "new"), marks, strict=True)
    }
    shown = shown.assign(row=shown["row"].map(str), id=shown["id"].map(str), **texts)
    about = f"The {counted(len(shown), 'row')} with the largest changes, of {provenance['rows']:,}."
    if tallies.shown_way(lines, provenance):
        about += " Those that change sides come first."
    if provenance["scale"] == "decision" and "decision" in shown:
        changed = shown.loc[shown["decision"] != "", ["row", "id", "decision"]]
        about = f"{counted(len(changed), 'row')} whose decision changes. A saved result has all."
        return Section("The rows", [about], changed if len(changed) else None)
    if provenance["scale"] == "decision":
        return Section("The rows", [about], shown)
    caption = "Each row's new output against its old one. Rows on the diagonal did not change."
    if len(lines) < provenance["rows"]:
        caption += f" These are the first {len(lines):,}."
    return Section(
        "The rows", [about], shown, [Picture(drawn("outputs", lines, provenance), caption)]
    )


def _every_row(lines: pd.DataFrame, provenance: Record) -> Section:
    name, (old_marks, new_marks) = tallies.shown_way(lines, provenance), wording.marks(provenance)

    def texts() -> Iterator[str]:
        for line in lines.itertuples():
            old, new = beside(line.old, old_marks), beside(line.new, new_marks)
            text = f"{who(line.row, line.id)}: {old} to {new}"
            way = getattr(line, name) if name else ""
            yield f"{text}, {wording.WAYS[way]}" if way else text

    form = Form("The old output, and the new.", texts)
    return Section("Each row", listing=Listing(provenance["rows"], [form]))
