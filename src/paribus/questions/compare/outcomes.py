"""Both models against what really happened: how well each predicts, and who gains and loses.

Both answer for the same rows, so an interval for their difference is paired. It comes from each
row's influence on that difference, which for the AUC is the method of DeLong and others (1988).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from paribus.core.arrays import Array
from paribus.study import intervals

PERFORMANCE = ("measure", "rows", "old", "new", "change", "change_low", "change_high")
OUTCOMES = ("decision", "rows", "mean", "mean_low", "mean_high")
AUC = "AUC"
_LEAST_CHANCE = 1e-15
"""A probability of 0 for what happened would make the deviance infinite."""


class Estimate(NamedTuple):
    """To first order, the error of the `value` is the mean of the rows' `influence`."""

    value: float
    influence: Array

    def interval(self) -> tuple[float, float]:
        sums = {
            name: [each.sum()] for name, each in intervals.mean_terms("", self.influence).items()
        }
        _, low, high = intervals.mean("", pd.DataFrame(sums))
        return self.value + float(low[0]), self.value + float(high[0])


def _mean(values: Array, weight: Array) -> Estimate:
    mean = float(np.average(values, weights=weight))
    return Estimate(mean, weight * (values - mean) / weight.mean())


def _auc(y: Array, score: Array, weight: Array) -> Estimate:
    """A row's placement is the share of the other class that it is ranked rightly against."""
    ranks = np.unique(score, return_inverse=True)[1]
    influence, area = np.zeros(len(y)), np.nan
    for own in (y == 1, y == 0):
        others = np.bincount(ranks, weight * ~own) / weight[~own].sum()
        below = (others.cumsum() - others / 2)[ranks[own]]
        area, placed = _mean(below if y[own][0] else 1 - below, weight[own])
        influence[own] = placed * len(y) / np.sqrt(own.sum() * max(own.sum() - 1, 1))
    return Estimate(area, influence)


def _binomial(y: Array, mean: Array) -> Array:
    return np.asarray(-2 * np.log(np.where(y == 1, mean, 1 - mean).clip(_LEAST_CHANCE)))


def _poisson(y: Array, mean: Array) -> Array:
    return np.asarray(2 * (special.xlogy(y, y / mean) - y + mean))


def _gamma(y: Array, mean: Array) -> Array:
    return np.asarray(2 * (y / mean - np.log(y / mean) - 1))


def _normal(y: Array, mean: Array) -> Array:
    return np.asarray((y - mean) ** 2)


def _deviance(y: Array, scores: Array) -> tuple[str, Callable[[Array, Array], Array]] | None:
    """That of the family which the outcomes and both models' outputs belong to."""
    if _is_binary(y):
        return ("binomial deviance", _binomial) if 0 <= scores.min() <= scores.max() <= 1 else None
    if y.min() < 0 or scores.min() <= 0:
        return "squared error", _normal
    return ("Poisson deviance", _poisson) if y.min() == 0 else ("gamma deviance", _gamma)


def _is_binary(y: Array) -> bool:
    return bool(np.isin(y, (0, 1)).all())


def _known(lines: pd.DataFrame) -> pd.DataFrame:
    lines = lines.assign(weight=lines.get("weight", 1.0))
    return lines[lines["y"].notna() & (lines["weight"] > 0)]


def tables(lines: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Those that these lines have the columns for."""
    if "y" not in lines:
        return {}
    found = {"performance": performance(lines)}
    return found | ({"outcomes": outcomes(lines)} if "decision" in lines else {})


def performance(lines: pd.DataFrame) -> pd.DataFrame:
    """From the rows whose outcome is known."""
    known = _known(lines)
    y, weight = known["y"].to_numpy(), known["weight"].to_numpy()
    scores = np.array([known.get(f"score_{role}", known[role]) for role in ("old", "new")])
    measures = {}
    if _is_binary(y) and 0 < y.sum() < len(y):
        measures[AUC] = [_auc(y, each, weight) for each in scores]
    is_decision = np.isin(scores, (0, 1)).all(axis=1).any()
    if len(y) and not is_decision and (family := _deviance(y, scores)):
        measures[family[0]] = [_mean(family[1](y, each), weight) for each in scores]
    table = []
    for name, (old, new) in measures.items():
        change = Estimate(new.value - old.value, new.influence - old.influence)
        table.append((name, len(y), old.value, new.value, change.value, *change.interval()))
    return pd.DataFrame(table, columns=PERFORMANCE)


def outcomes(lines: pd.DataFrame) -> pd.DataFrame:
    """The mean outcome, by which of the models give a row what is wanted."""
    old, new = lines["approved_old"], lines["approved_new"]
    sides = {"gains": new & ~old, "loses": old & ~new, "both": old & new, "neither": ~old & ~new}
    table, is_binary = [], _is_binary(_known(lines)["y"].to_numpy())
    for name, chosen in sides.items():
        known = _known(lines[chosen])
        y, weight = known["y"].to_numpy(), known["weight"].to_numpy()
        if not len(y):
            table.append((name, 0, np.nan, np.nan, np.nan))
            continue
        mean = _mean(y, weight)
        low, high = mean.interval()
        if is_binary:  # As many rows of equal weight as would give the same variance.
            count = np.array(weight.sum() ** 2 / (weight**2).sum())
            low, high = map(float, intervals.wilson(mean.value * count, count))
        table.append((name, len(y), mean.value, low, high))
    return pd.DataFrame(table, columns=OUTCOMES)
