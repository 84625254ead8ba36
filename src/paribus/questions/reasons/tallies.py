"""What is known of each row and each given reason, and its sums by group."""

import numpy as np
import pandas as pd

from paribus.core.errors import listing
from paribus.core.guarantee import Guarantee
from paribus.questions.reasons.given import Named, axes_of
from paribus.questions.reasons.refusals import Refusals
from paribus.study import cells
from paribus.study.intervals import clustered, wilson

_GIVEN = {"row": np.int64, "rank": np.int64, "feature": object, "flips": bool, "missing": bool}


def rows_of(refusals: Refusals) -> pd.DataFrame:
    """For each row of X: whether it is `refused`, and how many features `can_flip` that."""
    refused, can_flip, codes = np.zeros((3, len(refusals.whole.table)), np.int64)
    if len(rows := refusals.rows):
        refused[rows], can_flip[rows] = 1, refusals.flips.sum(axis=1)
        unsettled = np.where(refusals.flips, 0, refusals.nearest[1])
        codes[rows] = Guarantee.codes(unsettled).max(axis=1)
    guarantee = pd.Index([each.value for each in Guarantee]).take(codes)
    columns = {"refused": refused > 0, "can_flip": can_flip, "guarantee": guarantee}
    return pd.DataFrame({"id": refusals.whole.ids, **columns}, pd.RangeIndex(len(refused)))


def judged(given: Named, refusals: Refusals) -> dict[str, pd.DataFrame]:
    """The `given` reasons, and the features `left_out` although they can flip the decision."""
    places = {name: axes_of(name, refusals) for names in given.values() for name in names}
    if unmoved := [name for name, axes in places.items() if not axes]:
        refusals.notes.append(
            f"Given reasons that are held fixed are not counted: {listing(unmoved)}."
        )
    lines, left_out = [], []
    if given:
        flips, study = refusals.flips, refusals.study
        missing = np.isnan([study.table.position_on(axis) for axis in refusals.axes]).T
        for row, names in given.items():
            at = np.searchsorted(refusals.rows, row)
            lines += [
                (row, rank, name, flips[at, own].any(), missing[at, own].any())
                for rank, name in enumerate(names, 1)
                if (own := places[name])
            ]
            covered = {each for name in names for each in places[name]}
            left_out += [
                (row, refusals.axes[each].name)
                for each in np.flatnonzero(flips[at])
                if each not in covered
            ]
    rest = pd.DataFrame(left_out, columns=["row", "feature"], dtype=object)
    return {
        "given": pd.DataFrame(lines, columns=list(_GIVEN), dtype=object).astype(_GIVEN),
        "left_out": rest.astype({"row": np.int64}),
    }


def with_given(rows: pd.DataFrame, given: pd.DataFrame, left_out: pd.DataFrame) -> pd.DataFrame:
    def counts(lines: pd.DataFrame) -> np.ndarray:
        return np.bincount(lines["row"], minlength=len(rows))

    return rows.assign(
        given=counts(given),
        cannot_flip=counts(given[~given["flips"]]),
        missing=counts(given[given["missing"]]),
        left_out=counts(left_out) > 0,
        all_left_out=rows["tested"] & (rows["can_flip"] > 0) & (counts(given[given["flips"]]) == 0),
    )


def summarise(rows: pd.DataFrame, groups: pd.Series | None) -> pd.DataFrame:
    labels = pd.Series(["all"] * len(rows)) if groups is None else groups
    by = rows.groupby(labels.to_numpy() if groups is None else labels.array, observed=True)
    return pd.DataFrame([{"group": str(name), **_summary(own)} for name, own in by])


def _summary(rows: pd.DataFrame) -> dict[str, object]:
    refused, single = int(rows["refused"].sum()), int((rows["can_flip"] > 0).sum())
    line: dict[str, object] = {"rows": len(rows), "refused": refused, "no_single": refused - single}
    if "given" in rows:
        given, cannot, left_out = (int(rows[n].sum()) for n in ("given", "cannot_flip", "left_out"))
        tested = int(rows["tested"].sum())
        low, high = clustered(rows["cannot_flip"].to_numpy(), rows["given"].to_numpy())
        line |= {
            "tested": tested,
            "given": given,
            "cannot_flip": cannot,
            "share_cannot_flip": cannot / given if given else np.nan,
            "cannot_flip_low": low,
            "cannot_flip_high": high,
            "missing": int(rows["missing"].sum()),
            "left_out": left_out,
            "share_left_out": left_out / tested if tested else np.nan,
        }
        low, high = map(float, wilson(np.array(left_out), np.array(tested)))
        line |= {"left_out_low": low, "left_out_high": high}
        line["all_left_out"] = int(rows["all_left_out"].sum())
    return line | {"guarantee": cells.weakest(rows["guarantee"])}


def by_feature(lines: pd.DataFrame) -> pd.DataFrame:
    """How often each feature is a reason, with the commonest first reason at the top."""
    lines = lines[lines["feature"].notna()]
    marks = {
        "first": lines["rank"] == 1,
        "reason": lines["rank"] > 0,
        "flips": lines["flips"],
        "not_actionable": ~lines["actionable"],
        "missing": lines["value"].isna() & lines["level"].isna(),
    }
    counts = pd.DataFrame(marks).groupby(lines["feature"], sort=False).sum().reset_index()
    return counts.sort_values(["first", "reason"], ascending=False, kind="stable")
