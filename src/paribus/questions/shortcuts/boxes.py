"""The search among the rectangles of images, or the windows of sequences.

Overlapping windows are screened on a few trials each. The best of a class are raced on more, and
the winners are shifted and cut down to the part that does the work.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.data import paths
from paribus.data.places import PASTED, REMOVED, Box, BoxContents
from paribus.data.rows import ArrayRows, Rows
from paribus.questions.shortcuts.trials import Half, TrialPairs, Trials, strength
from paribus.report.progress import track
from paribus.study.study import Study

_PARTS = 4
"""A window is a quarter of each side. A larger one would carry the object itself."""
_SCREENING_SHARE = 0.45
"""Of the search's queries."""
_TRIALS = 48
"""Of a class and a place. They tell a share to within about 0.07."""
_RACED, _KEPT = 6, 3
_WORTH_REFINING = 0.15
"""Below this strength, the trials can't tell one box from the next."""
_CUT_KEEPS = 0.97
"""The share of a box's strength that a part of it must keep, to take its place."""
_WHOLE_MARK_GAIN, _WHOLE_MARK_AREA = 0.9, 1 / 6
"""A mark that is larger than a window, and works only whole, must gain so much on so little."""


class BoxTrials(Trials[Box]):
    def __init__(self, study: Study, half: Half, rng: np.random.Generator) -> None:
        super().__init__(study, half, rng)
        rows = study.table.rows
        assert isinstance(rows, ArrayRows)
        self.rows, self.shape = rows, study.table.shape
        self.plane = paths.plane_of(self.shape)
        self.budget = 0

    def pasted(self, place: Box, pairs: TrialPairs) -> Rows:
        return self._mixed(place, pairs.members, pairs.others)

    def removed(self, place: Box, pairs: TrialPairs) -> Rows:
        return self._mixed(place, pairs.others, pairs.members)

    def _mixed(self, box: Box, inside: Array, outside: Array) -> Rows:
        data = self.rows.data
        return self.rows.holding(np.where(box.mask(self.shape), data[inside], data[outside]))

    def name_of(self, place: Box) -> str:
        return self.rows.kind.box_name(place, self.shape)

    def spread(self, place: Box, pairs: TrialPairs) -> float:
        contents = self.rows.data[np.unique(pairs.members)][:, place.mask(self.shape)]
        return float(np.abs(contents - np.median(contents, axis=0)).mean())

    def function_of(self, place: Box, pairs: TrialPairs, gained: Array) -> BoxContents:
        """The most typical of the members whose place won most often, and of the others."""
        wins = pd.Series(gained).groupby(pairs.members).mean()
        donors = {PASTED: wins.index[wins == wins.max()], REMOVED: np.unique(pairs.others)}
        mask = place.mask(self.shape)
        contents = {level: _typical(self.rows.data[own][:, mask]) for level, own in donors.items()}
        return BoxContents(place, self.shape, contents)

    def picked(self, labels: list[int], budget: int) -> list[tuple[int, Box]]:
        self.budget, windows = budget, list(dict.fromkeys(self._windows()))
        each = int(_SCREENING_SHARE * budget / len(windows) / max(len(labels), 2))
        gained, lost = self._screened(labels, windows, min(each, _TRIALS))
        self.maps = pd.DataFrame(
            {"label": label, **box._asdict(), "lost": lost[at, row], "gained": gained[at, row]}
            for row, label in enumerate(labels)
            for at, box in enumerate(windows)
        )
        # Racing may take a third of what is left, at two queries for each trial.
        count = min(_TRIALS, max(budget - self.asked, 0) // (6 * _RACED * len(labels)))
        trials = {label: self.half.pairs(label, _TRIALS, self.rng) for label in labels}
        winners = [
            (own, label, box)
            for label, screened in zip(labels, strength(gained, lost).T, strict=True)
            for own, box in self._raced(windows, screened, trials[label].part(slice(count)))
        ]
        winners.sort(key=lambda winner: -winner[0])
        found = [
            (label, box)
            for row, label in enumerate(labels)
            for box in self._whole_mark(windows, gained[:, row], lost[:, row], trials[label])
        ]
        for own, label, box in track(winners, len(winners), "Refining", self.study.progress):
            if own >= _WORTH_REFINING:
                box = self._cut_down(self._shifted(box, trials[label]), trials[label])
            if not any(each == label and _are_alike(box, other) for each, other in found):
                found.append((label, box))
        return found

    def _windows(self) -> Iterator[Box]:
        """Those that overlap by half, and strips along the edges, where captions and frames lie."""
        height, width = self.plane
        if not self.rows.kind.is_pictured:
            for channels in [*((at, at + 1) for at in range(width)), (0, width)]:
                yield from (Box(*steps, *channels) for steps in _stretches(height))
            return
        for down, across in itertools.product(_stretches(height), _stretches(width)):
            yield Box(*down, *across)
        tall, wide = self._strides
        yield from (Box(0, tall, 0, width), Box(height - tall, height, 0, width))
        yield from (Box(0, height, 0, wide), Box(0, height, width - wide, width))

    @property
    def _strides(self) -> tuple[int, int]:
        return math.ceil(self.plane[0] / _PARTS / 2), math.ceil(self.plane[1] / _PARTS / 2)

    def _screened(self, labels: list[int], windows: list[Box], count: int) -> tuple[Array, Array]:
        """The gain and the loss of each window and class. One mixed input tells of two classes:
        that of its place may be gained, and that of its rest may be lost."""
        own = [self.half.pairs(label, count, self.rng) for label in labels]
        if len(labels) == 1:  # No other class's trials tell of its loss.
            own.append(TrialPairs(-1, own[0].others, own[0].members))
        pairs = TrialPairs(-1, *(np.concatenate([each[side] for each in own]) for side in (1, 2)))
        progress = track(windows, len(windows), "Trying places", self.study.progress)
        after = np.array([self.after_pasting(box, pairs) for box in progress])
        giving, taking = self.half.classes[pairs.members], self.half.classes[pairs.others]

        def shares(events: Array, classes: Array) -> Array:
            belongs = classes[:, None] == np.array(labels)
            return np.asarray(events.astype(float) @ belongs / np.maximum(belongs.sum(axis=0), 1))

        return shares(after == giving, giving), shares(after != taking, taking)

    def _raced(
        self, windows: list[Box], screened: Array, pairs: TrialPairs
    ) -> list[tuple[float, Box]]:
        """The strongest windows that don't overlap."""
        best = np.argsort(-screened, kind="stable")[:_RACED]
        strengths = screened[best]
        if len(pairs.members):
            strengths = (strengths + [self.strength(windows[at], pairs) for at in best]) / 2
        kept: list[tuple[float, Box]] = []
        for at in np.argsort(-strengths, kind="stable"):
            box = windows[best[at]]
            is_new = not any(box.shared(other) for _, other in kept)
            if is_new and (strengths[at] > 0 or not kept):
                kept.append((float(strengths[at]), box))
        return kept[:_KEPT]

    def _whole_mark(
        self, windows: list[Box], gained: Array, lost: Array, pairs: TrialPairs
    ) -> Iterator[Box]:
        """Where taking any of some windows loses the class and pasting none of them gains it, the
        mark may be larger than a window. It then lies within them all together."""
        if lost.max() < _WHOLE_MARK_GAIN or gained.max() >= lost.max() / 2:
            return
        needed = [box for box, own in zip(windows, lost, strict=True) if own >= _WHOLE_MARK_GAIN]
        low, high = np.min(needed, axis=0).tolist(), np.max(needed, axis=0).tolist()
        hull = Box(low[0], high[1], low[2], high[3])
        if self._affords(pairs) and self.gain(hull, pairs) >= _WHOLE_MARK_GAIN:
            box = self._cut_down(hull, pairs)
            if box.area <= _WHOLE_MARK_AREA * math.prod(self.plane):
                yield box

    def _affords(self, pairs: TrialPairs) -> bool:
        return self.asked + 2 * len(pairs.members) <= self.budget

    def _strength(self, box: Box, pairs: TrialPairs) -> float:
        """By its gain alone, a box would shrink to the part of a mark that is enough to paste."""
        return self.strength(box, pairs) if self._affords(pairs) else -np.inf

    def _shifted(self, box: Box, pairs: TrialPairs) -> Box:
        """By half a stride, for a mark that lies across two windows."""
        best = self._strength(box, pairs)
        for axis in range(2 if self.rows.kind.is_pictured else 1):
            start, reach = box, math.ceil(self._strides[axis] / 2)
            for step in (-reach, reach):
                sides = list(start)
                sides[2 * axis] += step
                sides[2 * axis + 1] += step
                is_inside = sides[2 * axis] >= 0 and sides[2 * axis + 1] <= self.plane[axis]
                if is_inside and (own := self._strength(Box(*sides), pairs)) > best:
                    box, best = Box(*sides), own
        return box

    def _cut_down(self, box: Box, pairs: TrialPairs) -> Box:
        """From each side, half is cut off if that loses nothing, and else a quarter, and so on."""
        if not (enough := _CUT_KEEPS * self._strength(box, pairs)) > 0:
            return box
        for side in range(4):
            axis, inwards = side // 2, -1 if side % 2 else 1
            finest = max(1, self.plane[axis] // 32)
            cut = (box[2 * axis + 1] - box[2 * axis]) // 2
            while cut >= finest:
                sides = list(box)
                sides[side] += inwards * cut
                if self._strength(Box(*sides), pairs) >= enough:
                    box = Box(*sides)
                    cut = min(cut, (box[2 * axis + 1] - box[2 * axis]) // 2)
                else:
                    cut //= 2
        return box


def _stretches(length: int) -> list[tuple[int, int]]:
    size = math.ceil(length / _PARTS)
    starts = np.unique(np.linspace(0, length - size, 2 * _PARTS - 1).round().astype(int))
    return [(start, start + size) for start in starts.tolist()]


def _are_alike(first: Box, second: Box) -> bool:
    return 2 * first.shared(second) >= min(first.area, second.area)


def _typical(contents: Array) -> Array:
    """The one nearest to their median. A mean of several would be no picture that exists."""
    away = np.abs(contents - np.median(contents, axis=0)).sum(axis=1)
    return np.asarray(contents[away.argmin()])
