"""Whether each of two models gives a row what is wanted, by its own threshold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paribus.core.aliases import Level, Provenance
from paribus.core.arrays import Array
from paribus.core.errors import InputError, NotExactError
from paribus.data.rows import Rows
from paribus.ir.adapter import Threshold
from paribus.ir.decisions import DECISION, total_of
from paribus.ir.output import Output, class_position, predict_scores
from paribus.ir.wants import Above, Between, CutOff, Want, ends_of, words_of
from paribus.questions.compare.pair import NEGLIGIBLE, Pair, scoring_output
from paribus.study.study import Study

_SAME_THRESHOLD = 1e-6
"""Relative: a threshold that an export keeps in float32 is still the same one."""


@dataclass(frozen=True)
class ByCutOff:
    """Both models are held to the same ends, on the `output` that is compared."""

    want: CutOff | Between
    output: Output
    tolerance: float

    def approved(self, pair: Pair) -> Array:
        low, high = ends_of(self.want)
        return np.asarray((low <= pair.outputs) & (pair.outputs <= high))

    def are_ties(self, rows: Rows, gaps: Array) -> Array:
        return np.asarray(gaps <= self.tolerance)

    @property
    def record(self) -> Provenance:
        marks = list(map(float, vars(self.want).values()))
        wanted = f"a {self.output.words()} {words_of(self.want)}"
        return {"wanted": wanted, "thresholds": None, "marks": [marks, marks]}


@dataclass(frozen=True)
class OwnDecision:
    """One model's own `predict`. `output` is 1 where that gives what is wanted."""

    study: Study
    output: Output
    tolerance: float

    @cached_property
    def threshold(self) -> Threshold | None:
        """On the score behind it. None where the highest of several decides, or it is not known."""
        adapter, column = self.study.adapter, self.output.column
        score = scoring_output(self.study)
        while adapter.scorer is not None:
            approve = getattr(adapter.obj, "approve", None)
            if isinstance(approve, CutOff) and score.column is not None:
                above = isinstance(approve, Above) == bool(column)
                return Threshold(score.scale, score.column, approve.threshold, above)
            is_nested = adapter.scorer.scorer is not None
            classes = (adapter.scorer.classes or ()) if is_nested else score.classes
            if approve is None or isinstance(approve, Between) or len(classes) != 2:
                return None
            approved = class_position(approve, classes)
            adapter, column = adapter.scorer, approved if column else 1 - approved
        assert column is not None
        try:
            own = adapter.threshold(column)
        except NotExactError:
            return None
        if own is None and len(score.classes) == 2:
            own = Threshold(score.scale, 1, total_of(score.scale) / 2).for_class(column)
        return None if own is None or own.scale == DECISION else own

    @property
    def picks_the_highest(self) -> bool:
        adapter = self.study.adapter
        return (
            self.threshold is None
            and len(self.output.classes) > 2
            and DECISION not in adapter.scales
        )

    @property
    def on_the_output(self) -> Threshold | None:
        """The same threshold, for the score of the class that is compared."""
        own, output = self.threshold, self.study.output
        if own is None or own.column == output.column or own.scale == "points":
            return own
        if len(output.classes) != 2:
            return None
        return Threshold(own.scale, 1 - own.column, total_of(own.scale) - own.value, not own.above)

    @property
    def slack(self) -> float:
        """So near to the threshold, a score is as good as on it."""
        if self.threshold is None:  # Each of the two best scores may move.
            is_compared = scoring_output(self.study) == self.study.output
            return 2 * (self.tolerance if is_compared else NEGLIGIBLE)
        if self.threshold.scale == self.study.output.scale:
            return self.tolerance
        return NEGLIGIBLE * max(1.0, abs(self.threshold.value))

    def labels(self, rows: Rows) -> Array:
        """For a model of several classes: the one that each row gets."""
        decisions = predict_scores(self.study.adapter, rows, DECISION)
        return np.asarray(np.array(self.output.classes, dtype=object)[decisions.argmax(axis=1)])

    def approved(self, rows: Rows) -> Array:
        decisions = predict_scores(self.study.adapter, rows, DECISION)
        return np.asarray(self.output.pick(decisions, self.output.columns(decisions)) > 0.5)

    def are_ties(self, rows: Rows) -> Array:
        adapter, threshold, score = self.study.adapter, self.threshold, scoring_output(self.study)
        if threshold is not None:
            scores = predict_scores(adapter, rows, threshold.scale)
            own = replace(score, scale=threshold.scale).widen(scores)[:, threshold.column]
            ties = np.abs(own - threshold.value) <= self.slack
        elif self.picks_the_highest:
            scores = np.sort(predict_scores(adapter, rows, score.scale))
            ties = scores[:, -1] - scores[:, -2] <= self.slack
        else:
            return np.zeros(len(rows), bool)
        for fires in adapter.knock_outs(rows.native).values():
            ties &= ~fires
        return np.asarray(ties)


@dataclass(frozen=True)
class ByClass:
    old: OwnDecision
    new: OwnDecision

    @property
    def is_one_rule(self) -> bool:
        """Whether equal outputs make equal decisions."""
        if self.other_classes:
            return False
        if self.old.study.output.scale == DECISION:
            return True
        if any(DECISION in each.study.adapter.scales for each in (self.old, self.new)):
            return False  # A policy has rules besides its threshold.
        return self._have_one_threshold is True

    @property
    def _have_one_threshold(self) -> bool | None:
        """None where theirs can't be compared."""
        old, new = self.old.on_the_output, self.new.on_the_output
        if old is None or new is None or (old.scale, old.above) != (new.scale, new.above):
            return None
        return abs(old.value - new.value) <= _SAME_THRESHOLD * max(1.0, abs(old.value))

    @property
    def other_classes(self) -> list[Level]:
        """Of three or more that both models have: all but the one that is compared."""
        own = self.old.study.output
        if len(own.classes) < 3 or set(own.classes) != set(self.new.output.classes):
            return []
        return [each for at, each in enumerate(own.classes) if at != own.column]

    def relabelled(self, rows: Rows) -> Array:
        """The rows that get another of several classes, and not just by a tie."""
        if not self.other_classes:
            return np.zeros(len(rows), bool)
        differ = np.asarray(self.old.labels(rows) != self.new.labels(rows))
        if differ.any():
            differ[differ] = ~self.are_ties(rows.take(np.flatnonzero(differ)), np.empty(0))
        return differ

    def approved(self, pair: Pair) -> Array:
        return np.array([each.approved(pair.table.rows) for each in (self.old, self.new)])

    def are_ties(self, rows: Rows, gaps: Array) -> Array:
        if self._have_one_threshold is False:
            return np.zeros(len(rows), bool)
        return np.asarray(self.old.are_ties(rows) & self.new.are_ties(rows))

    @property
    def record(self) -> Provenance:
        """`thresholds` are as the user set them, and `marks` the same on the compared output."""
        both, output = (self.old, self.new), self.old.output
        thresholds = [each.threshold.value for each in both if each.threshold]
        shown = [(each.on_the_output, each.study.output.scale) for each in both]
        return {
            "wanted": f"class {output.classes[output.column or 0]!r}",
            "thresholds": thresholds if len(thresholds) == 2 else None,
            "marks": [[own.value] if own and own.scale == scale else [] for own, scale in shown],
        }

    def deciding(self, pair: Pair) -> Pair:
        """The same rows, by the decisions."""
        return replace(
            pair, old=pair.old.about(self.old.output), new=pair.new.about(self.new.output)
        )


def deciding_of(want: Want | None, pair: Pair, tolerance: float) -> ByCutOff | ByClass | None:
    """Without `want`, it is the class that two classifiers are compared on."""
    if isinstance(want, CutOff | Between):
        pair.old.require_sensible(want)
        return ByCutOff(want, pair.old.output, tolerance)
    if not all(each.adapter.is_classifier for each in pair.studies):
        if want is None:
            return None
        raise InputError(f"A model has no class {want!r}. Give want=Above(t) or Below(t).")
    old, new = (each.output_on(DECISION) for each in pair.studies)
    if isinstance(want, tuple):
        old, new = (s.output_on(DECISION, own) for s, own in zip(pair.studies, want, strict=True))
    elif want is not None and (wanted := pair.old.output_on(DECISION, want)) != old:
        old, new = wanted, _other_class(new, want, len(old.classes))
    return ByClass(OwnDecision(pair.old, old, tolerance), OwnDecision(pair.new, new, tolerance))


def _other_class(output: Output, label: Level, count: int) -> Output:
    """Of two classes it is the one that is not compared, whatever the new model calls it."""
    if count == len(output.classes) == 2 and output.column is not None:
        return replace(output, column=1 - output.column)
    return replace(output, column=class_position(label, output.classes))
