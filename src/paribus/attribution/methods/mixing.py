"""A forest's outputs for mixtures of a row and the background, without asking it about each."""

from dataclasses import dataclass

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

    def outputs(self, job: ExplanationJob, row: int, present: Array) -> Array | None:
        """By coalition and baseline, or None if the model does not bear out the last coalition."""
        output, count = job.study.output, len(self.baselines)
        width = sum(len(each.trees.forest.base) for each in self.members)
        y = np.empty((len(present), count))
        for part in blocks(len(present), min(COALITIONS, max(64, _FLOATS // (count * width)))):
            raws = (each.raw(row, present[part]) for each in self.members)
            scores = self.parsed.linked(raws, output.scale)
            y[part] = output.pick(scores, np.full(len(scores), job.column)).reshape(-1, count)
        asked = np.isnan(y)  # Where the model's own rounding decides.
        asked[-1] |= len(present) > 1
        coalition, baseline = np.nonzero(asked)
        for part in blocks(len(coalition), _FLOATS // present.shape[1]):
            cells = coalition[part], baseline[part]
            own = job.at(
                np.where(present[cells[0]], job.table.values[row], self.baselines[cells[1]])
            )
            size = max(float(np.abs(own).max()), float(output.is_classifier))
            if (np.abs(own - y[cells]) > allowed_gap(job.study.epsilon, size)).any():
                return None
            y[cells] = np.where(np.isnan(y[cells]), own, y[cells])
        job.evaluations += y.size - len(coalition)
        return y
