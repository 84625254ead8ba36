"""What is known of each row and each given reason, and its counts for each feature."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from paribus.core.errors import listing
from paribus.questions.reasons.flips import Flips
from paribus.questions.reasons.given import Named, axes_of
from paribus.questions.reasons.ranking import GUARANTEES
from paribus.questions.reasons.refusals import Refusals
from paribus.questions.reasons.ways import wants_approval
from paribus.study.gate import Side
from paribus.study.result import Tables

_GIVEN = {"row": np.int64, "rank": np.int64, "feature": object, "flips": bool, "missing": bool}
_UNSOUND = ["against_sense", "narrow"]


def rows_of(flips: Flips) -> pd.DataFrame:
    """For each row of X: whether it is `refused`, how many features `can_flip` that, and how many
    of those only `against_sense` or in a `narrow` range."""
    whole, rows = flips.refusals.whole, flips.refusals.rows
    counts = {name: np.zeros(len(whole.table), np.int64) for name in ("can_flip", *_UNSOUND)}
    refused, codes = np.zeros(len(whole.table), bool), np.zeros(len(whole.table), np.int64)
    if len(rows):
        for name, cells in zip(counts, (flips.can, flips.against_sense, flips.narrow), strict=True):
            counts[name][rows] = cells.sum(axis=1)
        refused[rows], codes[rows] = True, np.where(flips.can, 0, flips.codes).max(axis=1)
    columns = {"id": whole.ids, "refused": refused, **counts, "guarantee": GUARANTEES.take(codes)}
    return pd.DataFrame(columns, pd.RangeIndex(len(refused)))


def unsound(flips: Flips) -> pd.DataFrame:
    """For each feature, the rows that it flips only against sense, and only in a narrow range."""
    lines = []
    if len(flips.refusals.rows):
        counts = flips.against_sense.sum(axis=0), flips.narrow.sum(axis=0)
        lines = list(zip((axis.name for axis in flips.refusals.axes), *counts, strict=True))
    table = pd.DataFrame(lines, columns=["feature", *_UNSOUND], dtype=object)
    return table.astype(dict.fromkeys(_UNSOUND, np.int64))


def knock_outs(refusals: Refusals) -> dict[str, pd.DataFrame]:
    """For each of a policy's knock-outs: the rows that it `declines`, and those that it `alone`
    declines, since their score suffices and no other one fires. Other models have no table."""
    study, native = refusals.whole, refusals.whole.table.rows.native
    if not wants_approval(refusals.aim) or not (fired := study.adapter.knock_outs(native)):
        return {}
    fires = np.array(list(fired.values()))
    # A knock-out may keep rows from a model that can't score them. Those have no answer here.
    scores = Side(study.table.rows, lambda rows, _: study.adapter.standing(rows.native).suffices)
    only = fires & (fires.sum(axis=0) == 1)
    alone = [int((scores.answers(np.flatnonzero(each)) == 1).sum()) for each in only]
    counts = {"feature": list(fired), "declines": fires.sum(axis=1), "alone": alone}
    return {"knock-outs": added([pd.DataFrame(counts)])}


def judged(given: Named, flips: Flips) -> dict[str, pd.DataFrame]:
    """The `given` reasons, and the features `left_out` although they can flip the decision."""
    refusals = flips.refusals
    places = {name: axes_of(name, refusals) for names in given.values() for name in names}
    if unmoved := [name for name, axes in places.items() if not axes]:
        refusals.notes.append(
            f"Given reasons that are held fixed are not counted: {listing(unmoved)}."
        )
    lines, left_out = [], []
    for row, names in given.items():
        at, position = np.searchsorted(refusals.rows, row), refusals.whole.table.positions[row]
        can, missing = flips.can[at], np.isnan(refusals.own[at])
        lines += [
            (position, rank, name, can[own].any(), missing[own].any())
            for rank, name in enumerate(names, 1)
            if (own := places[name])
        ]
        covered = {each for name in names for each in places[name]}
        left_out += [
            (position, refusals.axes[each].name)
            for each in np.flatnonzero(can)
            if each not in covered
        ]
    rest = pd.DataFrame(left_out, columns=["row", "feature"], dtype=object)
    return {
        "given": pd.DataFrame(lines, columns=list(_GIVEN), dtype=object).astype(_GIVEN),
        "left_out": rest.astype({"row": np.int64}),
    }


def by_feature(lines: pd.DataFrame) -> pd.DataFrame:
    """How often each feature is a reason."""
    lines = lines[lines["feature"].notna()]
    is_feature = ~lines["knock_out"] if "knock_out" in lines else True
    marks = {
        "first": lines["rank"] == 1,
        "reason": lines["rank"] > 0,
        "flips": lines["flips"],
        "not_actionable": ~lines["actionable"],
        "missing": lines["value"].isna() & lines["level"].isna() & is_feature,
    }
    return added([pd.DataFrame({"feature": lines["feature"], **marks})])


def given_by_feature(tables: Tables) -> pd.DataFrame:
    given, rest = tables["given"], tables["left_out"]
    marks = {"given": 1, "can't flip": ~given["flips"], "missing": given["missing"], "left out": 0}
    left_out = dict.fromkeys(marks, 0) | {"left out": 1}
    return added([given[["feature"]].assign(**marks), rest[["feature"]].assign(**left_out)])


def added(counts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The sums for each feature, with the largest first."""
    kinds = dict.fromkeys(counts[0], np.int64) | {"feature": object}
    lines = pd.concat([each.astype(kinds) for each in counts], ignore_index=True)
    sums = lines.groupby("feature", sort=False).sum().reset_index().astype(kinds)
    # Ties go by name, so that the order does not depend on how the table was cut.
    sums = sums.sort_values("feature", key=lambda names: names.map(str))
    return sums.sort_values(list(sums)[1:3], ascending=False, kind="stable", ignore_index=True)
