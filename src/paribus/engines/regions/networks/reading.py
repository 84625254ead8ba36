"""Models with a network in them, read into one space."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.core.errors import NotExactError, RefutedError
from paribus.engines.lines.selfcheck import allowed_gap
from paribus.engines.regions.networks.bounder import NetworkBounder
from paribus.engines.regions.networks.circuit import unit_roundoff
from paribus.engines.regions.networks.enclosure import BoxEnclosure
from paribus.engines.regions.networks.frames import Frame, TableFrame
from paribus.engines.regions.networks.program import NetworkProgram, Sums, is_smooth
from paribus.engines.regions.networks.rows import NetworkRows
from paribus.engines.regions.networks.tuning import Heads
from paribus.engines.regions.networks.units import Interval
from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.readout import readout_of
from paribus.engines.regions.region import Region
from paribus.engines.regions.relaxation import Relaxation, Score
from paribus.engines.regions.selfcheck import MOST_ROUNDING
from paribus.engines.regions.space import Space
from paribus.ir.output import Output

_BLOCK_UNITS = 2**19
"""The self-check encloses so many units at once."""
_SIZING_ROWS = 256


@dataclass(frozen=True)
class Networks:
    """A `search.Reading`, with each model's score and the unit roundoff of its arithmetic."""

    space: Space
    scores: Sequence[Score]
    roundoffs: Sequence[float]

    @classmethod
    def of(cls, space: Space, outputs: Sequence[Output], epsilons: Sequence[float]) -> Self:
        both = zip(space.models, outputs, strict=True)
        scores = [Score(model, readout_of(model, output)) for model, output in both]
        return cls(space, scores, list(map(unit_roundoff, epsilons)))

    def frame(self, region: Region) -> Frame:
        return TableFrame(region, [fed for each in self.scores for fed in each.model.networks])

    def bounders(self, objective: Objective, region: Region) -> list[NetworkBounder]:
        """One for each sign."""
        rounds_changes = self._allowances is None
        program = NetworkProgram(
            region, self.frame(region), self.scores, self.roundoffs, rounds_changes
        )
        return NetworkBounder.each(program, objective)

    def row_bounders(self, objective: Objective, region: Region) -> list[NetworkRows]:
        return list(map(NetworkRows, self.bounders(objective, region)))

    @cached_property
    def _alone(self) -> list[NetworkProgram]:
        """Each model over the whole space, with the rows that the schema does not allow."""
        region = Region(self.space, [np.ones(len(each), bool) for each in self.space.coordinates])
        frame, both = self.frame(region), zip(self.scores, self.roundoffs, strict=True)
        return [NetworkProgram(region, frame, [score], [roundoff]) for score, roundoff in both]

    @cached_property
    def _allowances(self) -> list[float] | None:
        """For two models, how far each may be off anywhere, if that is little. Then their search
        can end as soon as only that is left. Otherwise each box allows for its own rounding."""
        if len(self.scores) < 2 or not all(is_smooth(each.readout) for each in self.scores):
            return None
        rows = self.space.positions_of(self.space.table)[:_SIZING_ROWS]
        with np.errstate(all="ignore"):
            found = list(map(_allowance, self._alone))
            size = np.fmax.reduce(np.abs(self._alone[0].outputs(self._alone[0].raws(rows)))[0])
        return found if sum(found) <= MOST_ROUNDING * size else None

    def checked_rounding(
        self, model: int, positions: Array, answers: Array, epsilon: float, size: float
    ) -> float:
        """See `selfcheck.checked_rounding`. Where the bounds already allow for the rounding, it is
        only what was seen of that, which the gate needs."""
        seen = checked(self._alone[model], positions, answers, epsilon, size)
        return seen if self._allowances is None else max(seen, self._allowances[model])


def _allowance(program: NetworkProgram) -> float:
    """The most that a model's output can change through rounding alone."""
    (score,), spans = program.scores, program.frame.root
    sums = Sums(program, Relaxation(program.region, score, score))
    found = sums.bounded(spans, BoxEnclosure.of(program.circuit, program.frame.ranges(spans)))
    changes = list(sums.twins)
    found.total[:, changes] = found.rounding[:, changes] / 2  # It counts two copies.
    return float(sums.bound(found.total)[0])


def checked(
    program: NetworkProgram, positions: Array, answers: Array, epsilon: float, size: float
) -> float:
    """Twice the largest error at these positions, of a program with one copy.

    Raises `RefutedError` if an answer is further off than its rounding can explain.
    """
    positions, answers = positions[~np.isnan(answers)], answers[~np.isnan(answers)]
    if not len(answers):
        raise NotExactError("the model refuses the inputs by which the reading is checked")
    count = max(1, _BLOCK_UNITS // max(1, int(program.circuit.starts[-1])))
    with np.errstate(all="ignore"):
        read = program.outputs(program.raws(positions))[0]
        parts = [_range_at(program, positions[each]) for each in blocks(len(positions), count)]
        low, high = np.hstack(parts)
        beyond = np.fmax(np.fmax(low - answers, answers - high), 0)
    allowed = allowed_gap(epsilon, 1.0) * np.maximum(np.abs(answers), max(size, 1))
    if (beyond > allowed).any():
        at = np.argmax(beyond > allowed)
        raise RefutedError(
            f"the self-check failed: what was read from the model gives {read[at]:.9g} where the "
            f"model itself gives {answers[at]:.9g}"
        )
    errors = np.abs(read - answers) if is_smooth(program.scores[0].readout) else beyond
    return 2 * min(float(np.fmax.reduce(errors, initial=0)), MOST_ROUNDING * size)


def _range_at(program: NetworkProgram, positions: Array) -> Array:
    """The least and the most that the model's own arithmetic can give."""
    (score,), (copy,), variables = program.scores, program.copies, program.frame.at(positions)
    enclosure = BoxEnclosure.of(program.circuit, Interval(variables, variables))
    box, trees = np.arange(len(positions)), program.of_trees(score, positions)

    def mix(weights: Array) -> tuple[Array, Array]:
        if not weights.any():
            return np.zeros(len(box)), np.zeros(len(box))
        head = copy.raw.mapped(np.array([-weights, weights]))
        fall, top = (Heads(enclosure, head, box, 0 * box + at).planes().top for at in (0, 1))
        return trees @ weights - fall, trees @ weights + top

    return np.array(score.readout.range(mix))
