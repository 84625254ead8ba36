"""How well a score tells a null from its alternative. Rows are the independent units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_curve

from paribus.core.arrays import Array
from paribus.engines.kernel import kernel

FOLDS = 5
_ROC_POINTS = 200
_FEW_ROWS = 5


@dataclass(frozen=True)
class LabelledScores:
    """One entry per scored cell. `group` is what `auc_within` averages over."""

    truth: Array
    score: Array
    row: Array
    group: Array
    fold: Array

    @property
    def has_both(self) -> bool:
        return bool(self.truth.any() and not self.truth.all())

    def cutoffs(self) -> Array:
        """For each cell, the cut-off that is most accurate on the other folds."""
        found = np.zeros(len(self.score))
        for fold in np.unique(self.fold):
            others = self.fold != fold
            if others.any():
                found[~others] = _best_cutoff(self.truth[others], self.score[others])
        return found

    def statistics(self, rejected: Array, seed: int) -> dict[str, Any]:
        truth = self.truth
        line: dict[str, Any] = dict.fromkeys(("auc", "auc_low", "auc_high", "auc_within"), np.nan)
        line |= {
            "sensitivity": _mean(rejected[truth]),
            "specificity": _mean(~rejected[~truth]),
            "accuracy": _mean(rejected == truth),
            "majority": max(_mean(truth), _mean(~truth)),
            "n": len(truth),
        }
        if not self.has_both:
            return line | {"verdict": "undefined"}
        low, high = self.interval(seed)
        groups = [self.group == group for group in np.unique(self.group)]
        within = [_auc(truth[g], self.score[g]) for g in groups if 0 < truth[g].sum() < g.sum()]
        # A bootstrap of a handful of rows has no width to speak of, whatever the truth.
        enough = min(len(np.unique(self.row[side])) for side in (truth, ~truth)) >= _FEW_ROWS
        verdict = "above_chance" if low > 0.5 else "below_chance" if high < 0.5 else "inconclusive"
        return line | {
            "auc": _auc(truth, self.score),
            "auc_low": low,
            "auc_high": high,
            "auc_within": _mean(np.array(within)),
            "verdict": verdict if enough else "inconclusive",
        }

    def interval(self, seed: int) -> tuple[float, float]:
        """The 95% percentile interval of the AUC, over resamples of whole rows."""
        order = np.argsort(self.score, kind="stable")
        rows, row = np.unique(self.row[order], return_inverse=True)
        ends = np.append(self.score[order][1:] != self.score[order][:-1], True)
        rng, resamples = np.random.default_rng(seed), 1_000 if len(order) < 200_000 else 400
        aucs = _resampled_aucs(
            rng, resamples, len(rows), row.astype(np.int32), self.truth[order], ends
        )
        low, high = np.nanpercentile(aucs, [2.5, 97.5])
        return float(low), float(high)

    def roc(self) -> dict[str, Array]:
        false_alarms, hits, thresholds = roc_curve(self.truth, self.score)
        kept = np.unique(np.searchsorted(hits + false_alarms, np.linspace(0, 2, _ROC_POINTS)))
        kept = kept if len(hits) > _ROC_POINTS else np.arange(len(hits))
        return {
            "threshold": thresholds[kept],
            "sensitivity": hits[kept],
            "specificity": 1 - false_alarms[kept],
        }


def _mean(values: Array) -> float:
    return float(values.mean()) if len(values) else np.nan


def _auc(truth: Array, score: Array) -> float:
    """scikit-learn's takes ten times as long to check its input, and an audit needs hundreds."""
    nulls, others = np.sort(score[~truth]), score[truth]
    wins = sum(np.searchsorted(nulls, others, side).sum() for side in ("left", "right"))
    return float(wins / (2 * len(nulls) * len(others)))


def _best_cutoff(truth: Array, score: Array) -> float:
    distinct, place = np.unique(score, return_inverse=True)
    gain = np.append(0, np.cumsum(np.bincount(place, np.where(truth, -1, 1))))
    candidates = np.concatenate([[-np.inf], distinct[:-1] / 2 + distinct[1:] / 2, [np.inf]])
    return float(candidates[gain.argmax()])


@kernel
def _resampled_aucs(
    rng: np.random.Generator, resamples: int, rows: int, row: Array, truth: Array, ends: Array
) -> Array:
    """The cells are sorted by score once; a resample only changes how often each row counts.
    `ends` marks the last cell of each run of equal scores."""
    aucs, counts = np.empty(resamples), np.empty(rows)
    for resample in range(resamples):
        counts[:] = 0
        for drawn in rng.integers(0, rows, rows):
            counts[drawn] += 1
        wins = positives = negatives = tied_positives = tied_negatives = 0.0
        for cell in range(len(row)):
            tied_positives += counts[row[cell]] * truth[cell]
            tied_negatives += counts[row[cell]] * (1 - truth[cell])
            if ends[cell]:
                wins += tied_positives * (negatives + tied_negatives / 2)
                positives, negatives = positives + tied_positives, negatives + tied_negatives
                tied_positives = tied_negatives = 0.0
        aucs[resample] = wins / (positives * negatives)
    return aucs
