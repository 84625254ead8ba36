"""A comparison's page, for the terminal and for a report."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.questions.compare import wording
from paribus.report.page import Form, Listing, Page, Picture, Section
from paribus.report.text import counted, interval, number, who
from paribus.study.groups import described
from paribus.study.result import Tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 25
_REGIONS = (
    "Every input that the schema allows and that meets a region's conditions is swapped that way, "
    "whatever its other features are. These are a few such regions, and not all."
)
_EFFECTS = (
    "An effect is the mean range of the output as the feature alone moves, by a tenth of its span "
    "or to any level. Reversed counts the rows in which the two models go opposite ways."
)


def page(
    tables: Tables, provenance: Record, groups: tuple[str, pd.DataFrame] | None, full: bool
) -> Page:
    lines, effects = tables["main"], tables["effects"]
    lead = [*wording.verdict(provenance), *wording.about_rows(lines, provenance)]
    sections = [
        *_witness(tables, provenance),
        *_regions(tables.get("regions")),
        *([] if groups is None else [_groups(*groups, full)]),
        *_effects(effects, full),
    ]
    lead += wording.about_effects(effects)
    if not full:
        return Page("Comparison", lead, sections)
    return Page("How the new model differs from the old", lead, sections).then(
        _rows(lines, provenance), _every_row(lines, provenance["settings"]["cutoff"])
    )


def _drawn(name: str, *arguments: Any) -> Callable[[], "Figure"]:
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
    return [Section("The input with the largest change", [sentence], shown if len(shown) else None)]


def _regions(regions: pd.DataFrame | None) -> list[Section]:
    if regions is None or regions.empty:
        return []
    sentences = [
        f"Swapped {each['swap']} ({counted(each['rows'], 'row')} here): {each['conditions']}."
        for each in regions.to_dict("records")
    ]
    return [Section("Where the decisions differ", [_REGIONS, *sentences])]


def _groups(name: str, summary: pd.DataFrame, full: bool) -> Section:
    lines = summary.to_dict("records")
    shown = summary[["group", "rows"]]
    shown = shown.assign(**{"mean change": list(map(_mean_change, lines))})
    if "swap_in" in summary:
        shown = shown.assign(**{way: summary[f"swap_{way}"] for way in ("in", "out")})
        shown = shown.assign(swapped=list(map(_swapped, lines)))
    about = f"{described(summary['group'].rename(name))} Brackets hold 95% intervals."
    caption = "The mean change in each group, with its 95% interval."
    pictures = [Picture(_drawn("groups", summary), caption)] * full
    return Section(f"By {name}", [about], shown, pictures)


def _mean_change(line: Record) -> str:
    mean, low, high = (number(line[key], 2) for key in ("mean_change", "change_low", "change_high"))
    return f"{mean} ({low} to {high})" if low else mean


def _swapped(line: Record) -> str:
    return interval(line["share_swapped"], line["share_low"], line["share_high"])


def _effects(effects: pd.DataFrame, full: bool) -> list[Section]:
    chosen = effects if full else effects[effects["change"] != "same"]
    if chosen.empty:
        return []
    shown = chosen[["feature", "change"]].astype(str)
    for role in ("old", "new"):
        sizes = chosen[f"{role}_effect"].map(lambda size: number(size, 2))
        shown[role] = sizes + " " + chosen[f"{role}_direction"]
    shown["reversed"] = [
        f"{a:,} of {b:,}" for a, b in zip(chosen["reversed"], chosen["rows"], strict=True)
    ]
    if (effects["guarantee"] != "exact").any():
        shown["guarantee"] = chosen["guarantee"]
    picture = Picture(_drawn("effects", effects), "Each feature's effect in both models.")
    title = "Each feature's effect" if full else "Effects that changed"
    return [Section(title, [_EFFECTS] * full, shown, [picture] * full)]


def _rows(lines: pd.DataFrame, provenance: Record) -> Section:
    cutoff = provenance["settings"]["cutoff"]
    stays = np.zeros(len(lines), bool) if cutoff is None else lines["swap"] == ""
    shown = lines.iloc[np.lexsort((-lines["change"].abs(), stays))[:_MOST_ROWS]]
    texts = {
        role: [wording.beside(each, cutoff) for each in shown[role]] for role in ("old", "new")
    }
    shown = shown.assign(row=shown["row"].map(str), id=shown["id"].map(str), **texts)
    about = (
        f"The {counted(len(shown), 'row')} with the largest changes, of {len(lines):,}"
        + ", and swapped rows first" * (cutoff is not None)
        + "."
    )
    caption = "Each row's new output against its old one. Rows on the diagonal did not change."
    picture = Picture(_drawn("outputs", lines, cutoff, provenance["output"]), caption)
    return Section("The rows", [about], shown, [picture])


def _every_row(lines: pd.DataFrame, cutoff: float | None) -> Section:
    def texts() -> Iterator[str]:
        for line in lines.itertuples():
            old, new = (wording.beside(each, cutoff) for each in (line.old, line.new))
            swap = getattr(line, "swap", "")
            yield f"{who(line.row, line.id)}: {old} to {new}" + f", swapped {swap}" * bool(swap)

    return Section(
        "Each row", listing=Listing(len(lines), [Form("The old output, and the new.", texts)])
    )
