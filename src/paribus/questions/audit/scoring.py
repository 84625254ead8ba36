"""Scoring methods against the findings, task by task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from paribus.core.arrays import Array
from paribus.questions.audit import by_group
from paribus.questions.audit.scores import MethodScores
from paribus.questions.audit.statistics import FOLDS, LabelledScores
from paribus.questions.audit.tasks import Task
from paribus.questions.probe.result import Findings
from paribus.study import cells

_KEYS = ["task", "method", "reading"]
_CASE = [
    "row",
    "id",
    "feature",
    "value",
    "level",
    "attribution",
    "trend",
    "lowest",
    "highest",
    "verdict",
]
_CASES = 25


@dataclass(frozen=True)
class _Scored:
    line: dict[str, Any]
    roc: pd.DataFrame
    cases: pd.DataFrame
    counts: pd.DataFrame


class Scorer:
    def __init__(self, findings: Findings, tasks: Sequence[Task], seed: int) -> None:
        limit = findings.tolerance + findings._settings["rounding"]
        self.lines, self.tasks, self.seed = findings.to_frame().assign(tolerance=limit), tasks, seed
        rows = findings._provenance["rows"]
        self.width = len(self.lines) // rows
        self.folds = (np.random.default_rng(seed).permutation(rows) % FOLDS).repeat(self.width)
        self.features = np.tile(np.arange(self.width), rows)

    def tables(
        self, all_scores: Sequence[MethodScores], constant: bool = True
    ) -> dict[str, pd.DataFrame]:
        scored = []
        for task in self.tasks:
            truth = task.truth(self.lines)
            scored += [
                each
                for method_scores in all_scores
                for each in self._readings(task, truth, method_scores)
            ]
            scored += [self._constant(task, truth)] if constant else []
        return {
            "main": pd.DataFrame([each.line for each in scored]),
            "roc": pd.concat([each.roc for each in scored], ignore_index=True),
            "cases": pd.concat([each.cases for each in scored], ignore_index=True),
            "counts": pd.concat([each.counts for each in scored], ignore_index=True),
        }

    def _readings(self, task: Task, truth: Array, method_scores: MethodScores) -> Iterator[_Scored]:
        cell = (method_scores.rows[:, None] * self.width + np.arange(self.width)).ravel()
        readings = dict(task.readings())
        values, offsets = method_scores.values, method_scores.offsets
        if offsets is None:  # Queries measure the change itself, so one reading says it all.
            readings = dict([next(iter(readings.items()))])
            values = (
                method_scores.sizes
                if "magnitude" in readings and method_scores.sizes is not None
                else values
            )
            offsets = np.ones_like(values)
        lines = self.lines.iloc[cell].assign(attribution=values.ravel(), offset=offsets.ravel())
        for name, reading in readings.items():
            keys = dict(zip(_KEYS, (task.name, method_scores.name, name), strict=True))
            costs = {
                "seconds": method_scores.seconds,
                "evaluations": float(method_scores.evaluations),
            }
            score = task.applied(reading, lines, np.float64)
            yield self._score(
                keys, costs, lines, truth[cell], score, self.features[cell], task.cutoff
            )

    def _constant(self, task: Task, truth: Array) -> _Scored:
        """Each feature's share of alternatives in the other folds, as its rank among the features.

        The shares themselves are lowest in the folds that hold the most alternatives, which would
        score below chance. Every fold has the same ranks to give out.
        """
        place, shape = self.features * FOLDS + self.folds, (self.width, FOLDS)
        hits, known = (
            np.bincount(place, marked, np.prod(shape)).reshape(shape)
            for marked in (truth == 1, truth >= 0)
        )
        others = np.maximum(known.sum(axis=1, keepdims=True) - known, 1)
        shares = (hits.sum(axis=1, keepdims=True) - hits) / others
        scored = pd.DataFrame(shares[known.any(axis=1)], np.flatnonzero(known.any(axis=1)))
        ranks = scored.rank().reindex(range(self.width)).to_numpy().ravel()[place]
        cutoffs = (scored.to_numpy() <= 0.5).sum(axis=0)[self.folds] + 0.5
        keys = dict(zip(_KEYS, (task.name, "constant", next(iter(task.readings()))), strict=True))
        costs = {"seconds": 0.0, "evaluations": 0.0}
        lines = self.lines.assign(attribution=shares.ravel()[place] - 0.5)
        found = self._score(keys, costs, lines, truth, ranks, place, cutoffs)
        verdict = found.line["verdict"]
        # The interval does not see that the ranks were fitted. Where features are alike, one that
        # leads in the other folds tends to trail in this one, and a lucky one lifts all folds.
        if verdict == "below_chance" or (verdict == "above_chance" and _are_alike(hits, known)):
            found.line["verdict"] = "inconclusive"
        return found

    def _score(
        self,
        keys: dict[str, str],
        costs: dict[str, float],
        lines: pd.DataFrame,
        truth: Array,
        score: Array,
        group: Array,
        cutoff: Array | float | None,
    ) -> _Scored:
        used = (truth >= 0) & np.isfinite(score)
        lines = lines[used]
        labelled = LabelledScores(
            truth[used] == 1,
            score[used],
            lines["row"].to_numpy(),
            group[used],
            self.folds[lines.index],
        )
        cutoffs = labelled.cutoffs() if cutoff is None else np.full(len(used), cutoff)[used]
        rejected = labelled.score > cutoffs
        statistics = labelled.statistics(rejected, self.seed)
        verdict = statistics.pop("verdict")
        line = {
            **keys,
            **statistics,
            "excluded": int((~used).sum()),
            "verdict": verdict,
            "guarantee": cells.weakest(self.lines["guarantee"]),
            **costs,
        }
        points = (
            labelled.roc()
            if labelled.has_both
            else dict.fromkeys(("threshold", "sensitivity", "specificity"), np.empty(0))
        )
        roc = pd.DataFrame(points).assign(**keys)[[*_KEYS, *points]]
        return _Scored(
            line,
            roc,
            _worst(lines, labelled, cutoffs, rejected).assign(**keys)[[*_KEYS, *_CASE, "severity"]],
            by_group.counts(", ".join(keys.values()), labelled.row, rejected == labelled.truth),
        )


def _are_alike(hits: Array, known: Array) -> bool:
    """Whether the features' shares of alternatives may all be the same, by a chi-squared test."""
    counts = np.column_stack([hits.sum(axis=1), (known - hits).sum(axis=1)])[known.any(axis=1)]
    return bool(stats.chi2_contingency(counts).pvalue > 0.025)


def _worst(
    lines: pd.DataFrame, labelled: LabelledScores, cutoffs: Array, rejected: Array
) -> pd.DataFrame:
    """The wrong answers that are both confident and about a large effect."""
    confidence = pd.Series(np.abs(labelled.score - cutoffs)).rank(pct=True).to_numpy()
    effect = (lines["highest"] - lines["lowest"]).to_numpy()
    if not labelled.score.min(initial=0) >= 0:
        effect = lines["trend"].abs().fillna(0).to_numpy()
    wrong = lines.assign(severity=confidence * effect)[rejected != labelled.truth]
    return wrong.nlargest(_CASES, "severity")
