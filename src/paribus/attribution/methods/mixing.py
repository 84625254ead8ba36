"""A forest's outputs for mixtures of a row and the background, without asking it about each."""

from dataclasses import dataclass, field

import numpy as np

from paribus.attribution.job import ExplanationJob
from paribus.core.arrays import Array, blocks
from paribus.core.errors import InputError, NotExactError
from paribus.engines.lines.selfcheck import allowed_gap
from paribus.engines.lines.trees.coalitions import COALITIONS, mixed_scores
from paribus.engines.lines.trees.fixed_point import FixedPointForest
from paribus.engines.pullback import carefully
from paribus.ir.forest import Forest
from paribus.ir.parsed import ParsedModel, Unread

_FLOATS = 2**22
_MOST_SIDES = 2**28


class _Member:
    """One forest, with the way that each of the job's rows and baselines goes at each node."""

    def __init__(self, parsed: ParsedModel, job: ExplanationJob, baselines: Array) -> None:
        if not isinstance(parsed.structure, Forest) or not parsed.is_per_column:
            raise NotExactError("it is no forest on single columns")
        self.trees = FixedPointForest(parsed.structure)
        forest, values = self.trees.forest, np.vstack([job.table.values, baselines])
        if len(forest.nodes) * len(values) > _MOST_SIDES:
            raise NotExactError("it is too large")
        sources = [min(each.sources) for each in parsed.inputs or ()] or range(values.shape[1])
        self.columns = np.array(sources)[forest.held][forest.nodes[:, 0] >> 1]
        encoded = carefully(parsed.encode, job.study.table.decode(values).native)
        sides = self.trees.sides(np.arange(len(forest.nodes)), encoded[:, forest.held])
        right = np.unpackbits(sides.view(np.uint8), axis=1, count=len(values), bitorder="little")
        self.own, self.others = np.split(np.ascontiguousarray(right.T), [len(job.table)])

    def raw(self, row: int, present: Array) -> Array:
        raw = mixed_scores(self.trees, self.own[row], self.others, self.columns, present)
        return raw.reshape(-1, raw.shape[2])


@dataclass(frozen=True)
class Mixer:
    parsed: ParsedModel
    members: list[_Member]
    baselines: Array
    unchecked: list[tuple[Array, Array]] = field(default_factory=list)
    """Some mixtures with the outputs that were read for them, for `is_borne_out`."""

    @classmethod
    def of(cls, job: ExplanationJob) -> "Mixer | None":
        """None unless the model is made of forests, each input of which comes from one column."""
        study, baselines = job.study, job.background.values
        try:
            if baselines is None or isinstance(study.parsed, Unread) or study.refutation:
                return None
            members = [_Member(leaf, job, baselines) for leaf in study.parsed.leaves]
        except (NotExactError, InputError):
            return None
        return cls(study.parsed, members, baselines)

    def outputs(self, job: ExplanationJob, row: int, present: Array) -> Array:
        """By coalition and baseline. They count only if the mixer `is_borne_out` afterwards."""
        output, count = job.study.output, len(self.baselines)
        width = sum(len(each.trees.forest.base) for each in self.members)
        y = np.empty((len(present), count))
        for part in blocks(len(present), min(COALITIONS, max(64, _FLOATS // (count * width)))):
            raws = (each.raw(row, present[part]) for each in self.members)
            scores = self.parsed.linked(raws, output.scale)
            y[part] = output.pick(scores, np.full(len(scores), job.column)).reshape(-1, count)
        own = job.table.values[row]
        coalition, baseline = np.nonzero(np.isnan(y))  # Where the model's own rounding decides.
        for part in blocks(len(coalition), _FLOATS // present.shape[1]):
            cells = coalition[part], baseline[part]
            y[cells] = job.at(np.where(present[cells[0]], own, self.baselines[cells[1]]))
        job.evaluations += y.size - len(coalition)
        if len(present) > 1:
            self.unchecked.append((np.where(present[-1], own, self.baselines), y[-1].copy()))
        return y

    def is_borne_out(self, job: ExplanationJob) -> bool:
        """By the model, at each row's last coalition. All go in one call, as each has its cost."""
        if not self.unchecked:
            return True
        mixtures, read = map(np.stack, zip(*self.unchecked, strict=True))
        asked = job.at(mixtures.reshape(read.size, -1)).reshape(read.shape)
        job.evaluations -= read.size  # They were counted when they were read.
        sizes = np.maximum(np.abs(asked).max(axis=1), float(job.study.output.is_classifier))
        gaps = [allowed_gap(job.study.epsilon, float(size)) for size in sizes]
        return not (np.abs(asked - read).max(axis=1) > gaps).any()
