"""Findings as a page."""

from collections.abc import Iterator
from functools import partial
from itertools import starmap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.questions.probe import levels, tallies, wording
from paribus.report.curves import curves_picture, restored
from paribus.report.page import Form, Listing, Page, Picture, Section
from paribus.report.text import as_numbers, called, counted, number, who
from paribus.study.result import Tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STRONGEST = 3
_LARGEST = 30
_CHANGES = (
    "The output for a row as it is, and the furthest that a change takes it. Changes after which "
    "another class comes out on top are first."
)
_TERMS = (
    "The features that matter most come first. Each count is a number of rows. Increasing and "
    "decreasing mean that the output moves one way only as the feature grows, mixed that it moves "
    "both ways, and varies that a category matters. The range is the highest minus the lowest "
    "output in the neighbourhood."
)
_REVERSALS = (
    "A reversal is a stretch near a row's own value on which a feature works against its usual "
    "direction, by more than the change that counts as none (the tolerance). The usual direction "
    "is the one in which the changes of all rows add up to more."
)
_LARGEST_REVERSAL = (
    "The largest reversal. The dot is the row as it is, and the shaded band is the values near its "
    "own."
)
_CURVES = (
    "For each of the features that matter most, one row for which it matters a good deal. "
    "The dot is the row as it is, and the shaded band is its neighbourhood."
)


def page(digest: Tables, provenance: Record, full: bool) -> Page:
    """The digest's `lines` are those of all rows, or of the first."""
    summary = digest["summary"].sort_values("mean_range", ascending=False, kind="stable")
    reversals = tallies.reversals(summary, digest["moves"])
    lead = wording.lead(summary, reversals, provenance, 5 if full else 3)
    lead[-1:-1] = wording.new_classes(digest["lines"])
    sums, features = digest.get("levels"), summary["feature"].tolist()
    if sums is not None and {"edits", "changes"} & set(provenance["settings"]):
        moving = summary.loc[summary["varies"] > 0, "feature"].head(_STRONGEST).tolist()
        lead[-1:-1] = levels.sentences(sums, moving, provenance)
    used = [
        n for n in summary if summary[n].dtype.kind != "i" or n == "feature" or summary[n].any()
    ]
    table = summary[used].drop(columns="rows")
    if not full:
        return Page("Findings", lead, [Section("", table=table)])

    def draw() -> "Figure":
        from paribus.report.charts import verdicts

        return verdicts(summary)

    picture = Picture(draw, "The verdicts of each feature, with the most influential at the top.")
    curves = curves_picture(restored(digest.get("curves")), _CURVES)
    sections = [
        Section("Each feature", [_TERMS, *as_numbers(provenance["output"])], table, [picture]),
        *([] if sums is None else levels.sections(sums, features, provenance)),
        *_largest_changes(digest["lines"], provenance["rows"]),
        *_reversals(reversals, digest.get("reversal"), provenance["output"]),
    ]
    if curves:
        sections.append(Section("Response curves", pictures=curves))
    sections.append(Section("Each row", listing=_listing(digest["lines"], reversals, provenance)))
    return Page("What the model does when one thing changes", lead, sections)


def _reversals(reversals: pd.DataFrame, curves: pd.DataFrame | None, output: str) -> list[Section]:
    """`curves` has that of the largest reversal in each partition."""
    if reversals.empty:
        return []
    if curves is not None:
        feature, worst = reversals[["feature", "worst"]].iloc[0]
        curves = curves[(curves["feature"] == str(feature)) & (curves["row"] == worst[0][0])]
    pictures = curves_picture(restored(curves), _LARGEST_REVERSAL)
    return [Section("Reversals", [_REVERSALS, *as_numbers(output)], _shown(reversals), pictures)]


def _largest_changes(lines: pd.DataFrame, rows: int) -> list[Section]:
    """For images and texts. Those that change the top class come first."""
    if "edited" not in lines and "new_class" not in lines:
        return []
    moved = lines[~lines["verdict"].isin(["flat", "untested"]) | _changes_class(lines)]
    down, up = (moved[end] - moved["prediction"] for end in ("lowest", "highest"))
    table = pd.DataFrame(
        {
            "row": list(starmap(who, moved[["row", "id"]].to_numpy())),
            "feature": moved["feature"],
            **moved.filter(["edited"]),
            "before": moved["prediction"],
            "after": moved["lowest"].where(-down >= up, moved["highest"]),
            **moved.filter(["new_class"]),
        }
    )
    order = np.lexsort((-np.maximum(-down, up), ~_changes_class(moved)))[:_LARGEST]
    if table.empty:
        return []
    listed, guide = lines["row"].nunique(), [_CHANGES]
    if len(order) < len(table) or listed < rows:
        which = "the first " if listed < rows else ""
        guide.append(
            f"These are {len(order)} of the {counted(len(table), 'change')} to "
            f"{which}{counted(listed, 'row')}. A saved result has them all."
        )
    return [Section("The largest changes", guide, table.iloc[order])]


def _changes_class(lines: pd.DataFrame) -> pd.Series:
    return lines.reindex(columns=["new_class"])["new_class"].notna()


def _shown(reversals: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "feature": reversals["feature"].map(str),
            "more of it usually": reversals["way"].map({"rise": "lowers", "fall": "raises"}),
            "rows with a reversal": reversals["rows"],
            "largest": reversals["size"],
            "the largest are in": [", ".join(starmap(who, each)) for each in reversals["worst"]],
        }
    )


def _listing(lines: pd.DataFrame, reversals: pd.DataFrame, provenance: Record) -> Listing:
    opening = f"Each row has its {provenance['output']}"
    guides = {
        _STRONGEST: f"{opening}, the features that move it most and how far, and its reversals.",
        1: f"{opening}, and the feature that can move it most. A saved result has the others.",
        0: f"{opening}. A saved result has its findings.",
    }
    forms = [Form(guide, partial(_texts, lines, reversals, n)) for n, guide in guides.items()]
    return Listing(provenance["rows"], forms)


def _texts(lines: pd.DataFrame, reversals: pd.DataFrame, most: int) -> Iterator[str]:
    if lines.empty:
        return
    size = (lines["highest"] - lines["lowest"]).where(lines["verdict"] != "flat").fillna(0)
    size = size.to_numpy().reshape(lines["row"].nunique(), -1)
    features, against = lines["feature"][: size.shape[1]], np.zeros(size.shape)
    for way in tallies.WAYS if most == _STRONGEST else ():
        chosen = features.isin(reversals.loc[reversals["way"] == way, "feature"]).to_numpy()
        against += tallies.sizes(lines, way) * chosen
    names, order = list(map(called, features)), np.argsort(-size, kind="stable")[:, :most]
    rows = lines[["row", "id", "prediction"]][:: size.shape[1]].itertuples(index=False)
    each_row = enumerate(zip(rows, size, order, against, strict=True))
    for row_at, ((row, label, output), own, places, turns) in each_row:
        told = [f"{names[at]} {number(own[at], 2)}" for at in places if own[at]]
        if told and most == _STRONGEST and "edited" in lines:
            told[0] += f" ({lines['edited'].iloc[row_at * len(names) + places[0]]})"
        moved = ", ".join(told)
        back = [f"{names[at]} {number(turns[at], 2)}" for at in turns.nonzero()[0]]
        turned = f"{counted(len(back), 'reversal')}: {', '.join(back)}" if back else ""
        yield ". ".join(filter(None, [f"{who(row, label)}: {number(output, 3)}", moved, turned]))
