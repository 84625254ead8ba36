"""What is known of each row and each given reason, and its sums by group."""

import numpy as np
import pandas as pd

from paribus.core.errors import listing
from paribus.core.guarantee import Guarantee
from paribus.questions.reasons.given import Named, axes_of
from paribus.questions.reasons.refusals import Refusals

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
