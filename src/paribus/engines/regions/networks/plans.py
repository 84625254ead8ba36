"""The cheapest plans under a model with a network in it, and a cost that no plan is below.

A box of plans is closed once the network can't meet the goal in it for less than the best plan so
far. All rows are searched in step, so that the bounder gets large batches. Only the model itself
says that a plan works.
"""

from dataclasses import dataclass, replace

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.engines.regions.networks.bounder import NetworkBounder
from paribus.engines.regions.networks.frames import TableFrame
from paribus.engines.regions.networks.plan_boxes import Choices, PlanBoxes
from paribus.engines.regions.networks.program import NetworkProgram
from paribus.engines.regions.networks.reading import Networks
from paribus.engines.regions.networks.spans import Spans
from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.plans.limits import changes_in, repeats
from paribus.engines.regions.plans.proving import Plans
from paribus.engines.regions.plans.replay import ALL_VALUES, Judge, Replay, least_of_each
from paribus.engines.regions.pool import joined, taken
from paribus.engines.regions.readout import POSITIVE, Readout, readout_of
from paribus.engines.regions.region import Region
from paribus.engines.regions.relaxation import Score
from paribus.engines.regions.space import Additive
from paribus.engines.work import Budget
from paribus.ir import links
from paribus.ir.parsed import Composite

GAP_SHARE = 0.005
"""Where amounts have many values, a search ends with the lower bound this close to the plan."""
_SAME_COST = 1e-9
_ROWS_IN_STEP, _BOXES_IN_STEP = 32, 128
"""So many rows are searched side by side, each with up to so many boxes in a step."""
_MOST_STEPS = 300
"""A step costs a row at least one such part of its work."""
_AXIS_WORK = 2e3
"""For each axis of each box."""
_SHARES = np.array([0, 0.25, 0.5, 0.75, 1])[:, None, None]
"""Plans are tried at these shares of the way from a box's cheapest corner to its best."""
_ASKED = 3
"""In a step, the model is asked about so many of a row's cheapest new plans."""


def _margin(model: Additive, judge: Judge) -> Readout:
    """At least 0 wherever the model may meet the goal."""
    output, goal = judge.oracle.output, judge.goal
    slack = 0.0 if output.scale == "decision" else judge.rounding
    if output.lead:
        own, count = output.column or 0, len(output.classes)
        scores = [readout_of(model, replace(output, column=at, lead=False)) for at in range(count)]
        is_plain = not isinstance(model.parsed.structure, Composite)
        if is_plain and model.parsed.links[output.scale] is links.softmax:
            scores, slack = list(map(Readout, np.eye(count))), count * slack
        needs = [(scores[own] - e).times(1.0, 2 * slack) for e in scores if e is not scores[own]]
        if count == 2 and output.scale == "probability" and scores[own].parts:
            needs = [scores[own].times(2.0, 2 * slack - 1)]
    else:
        score, ends = readout_of(model, output), ((1.0, goal.low), (-1.0, goal.high))
        needs = [score.times(sign, slack - sign * end) for sign, end in ends if np.isfinite(end)]
    if len(needs) == 1:
        return needs[0]
    shortfalls = (each.times(-1.0).then(POSITIVE).times(-1.0) for each in needs)
    return sum(shortfalls, Readout(0 * needs[0].weights))


@dataclass(frozen=True)
class NetworkPlanner:
    """For the first judge of a replay. What is cheapest for that one bounds the cost for all."""

    bounder: NetworkBounder
    frame: TableFrame
    time_limit: float

    @classmethod
    def of(cls, reading: Networks, judge: Judge, time_limit: float) -> "NetworkPlanner":
        space, (model,) = reading.space, reading.space.models
        region = Region(space, [np.ones(len(each), bool) for each in space.coordinates])
        frame = TableFrame(region, model.networks)
        program = NetworkProgram(
            region, frame, [Score(model, _margin(model, judge))], reading.roundoffs
        )
        return cls(NetworkBounder.each(program, Objective((1,)))[0], frame, time_limit)

    def improve(self, replay: Replay, plans: Plans, most: int, earlier: Array) -> None:
        """Make the `plans` that are not proved cheaper, and give them a lower bound."""
        search = _Search(self, replay, Choices(replay.limits, most, earlier), plans)
        rows = np.flatnonzero(~plans.proved)
        with np.errstate(all="ignore"):
            for block in blocks(len(rows), _ROWS_IN_STEP):
                search.run(rows[block])


class _Search:
    """`best` is the cost of each row's cheapest plan under the first judge."""

    def __init__(
        self, planner: NetworkPlanner, replay: Replay, choices: Choices, plans: Plans
    ) -> None:
        self.bounder, self.geometry = planner.bounder, planner.frame.geometry
        self.replay, self.choices, self.plans, self.limits = replay, choices, plans, replay.limits
        space, every = self.geometry.space, np.arange(len(plans.new))
        self.places = np.array([space.at(axis.column) for axis in self.limits.axes])
        self.points = space.positions_of(self.limits.table)
        self.best = np.where(plans.found, self.limits.costs(every, plans.new).sum(axis=1), np.inf)
        self.paid = self.best.copy()
        counts = [each.count for each in self.limits.moves.values()]
        self.gaps = GAP_SHARE * np.any(np.reshape(counts, (-1, len(every))) > ALL_VALUES, axis=0)
        self.work = Budget.of(planner.time_limit).limit
        self.box_work = self.bounder.box_work + _AXIS_WORK * len(self.places)

    @property
    def budgets(self) -> Array:
        """Only a plan that costs no more is worth finding."""
        return np.asarray(self.best * (1 - self.gaps) - _SAME_COST)

    def run(self, rows: Array) -> None:
        waiting = self.choices.narrowed(self.choices.roots(rows), self.budgets)
        spent, unsettled = np.zeros(len(self.best)), np.full(len(self.best), np.inf)
        while len(waiting.rows):
            costs = self.choices.least_costs(waiting).sum(axis=1)
            is_open = costs <= self.budgets[waiting.rows]
            is_stopped = is_open & (spent >= self.work)[waiting.rows]
            np.minimum.at(unsettled, waiting.rows[is_stopped], costs[is_stopped])
            waiting, costs = taken(waiting, is_open & ~is_stopped), costs[is_open & ~is_stopped]
            chosen = least_of_each(waiting.rows, costs, _BOXES_IN_STEP)
            counts = np.bincount(waiting.rows[chosen], minlength=len(spent))
            spent += (counts > 0) * np.maximum(counts * self.box_work, self.work / _MOST_STEPS)
            rest = taken(waiting, np.delete(np.arange(len(costs)), chosen))
            waiting = joined([rest, self._step(taken(waiting, chosen))]) if len(chosen) else rest
        is_whole = np.isinf(unsettled) & ((self.gaps == 0) | np.isinf(self.best))
        lower = np.where(is_whole, self.best, np.minimum(self.budgets, unsettled).clip(0))
        self.plans.lower[rows] = lower[rows]
        self.plans.proved[rows] = (is_whole & (self.paid <= self.best))[rows]

    def _step(self, boxes: PlanBoxes) -> PlanBoxes:
        """The children of the boxes that stay open."""
        own = self.limits.own[boxes.rows]
        # A missing amount and those that may fill it in make no range together.
        is_unfilled = boxes.stays & boxes.can_move & np.isnan(own)
        first = np.asarray(is_unfilled.any(axis=1))
        children = [
            self.choices.split(
                taken(boxes, first), is_unfilled[first].argmax(axis=1), own[first, 0]
            )
        ]
        if len((boxes := taken(boxes, ~first)).rows):
            children.append(self._bounded(boxes))
        return self.choices.narrowed(joined(children), self.budgets)

    def _spans(self, boxes: PlanBoxes) -> Spans:
        own, is_derived = self.points[boxes.rows], self.geometry.region.is_derived
        own[:, self.places] = np.where(boxes.stays, own[:, self.places], boxes.low)
        low, high = np.where(is_derived, -np.inf, own), np.where(is_derived, np.inf, own)
        low[:, self.places], high[:, self.places] = self.choices.hull(boxes)
        return self.geometry.around(own, low, high)

    def _bounded(self, boxes: PlanBoxes) -> PlanBoxes:
        def losses(which: Array, slopes: Array, spans: Spans) -> Array:
            some, at = taken(boxes, which), np.s_[:, self.places]
            planes = slopes[:, :, self.places].swapaxes(0, 1) * spans.has_amounts[at]
            ends = spans.low[at], spans.high[at]
            return np.array([self.choices.losses(some, e, *ends, self.budgets) for e in planes]).T

        seen = self.bounder.narrow(self._spans(boxes), -np.finfo(float).tiny, losses)
        boxes, are_amounts = taken(boxes, seen.which), seen.spans.has_amounts[:, self.places]
        low, high = (each[:, self.places] for each in (seen.spans.low, seen.spans.high))
        np.maximum(boxes.low, low, out=boxes.low, where=are_amounts)
        np.minimum(boxes.high, high, out=boxes.high, where=are_amounts)
        own = self.limits.own[boxes.rows]
        boxes.stays[are_amounts & ((own < low) | (own > high))] = False
        is_wide = boxes.is_wide
        self._try(boxes, seen.corners[:, self.places], np.asarray(~is_wide.any(axis=1)))
        middles = np.where(
            are_amounts,
            self.geometry.middles(seen.spans)[:, self.places],
            boxes.low / 2 + boxes.high / 2,
        )
        axes = np.where(is_wide, seen.scores[:, self.places], -1).argmax(axis=1)
        split = np.flatnonzero(is_wide.any(axis=1) & (boxes.stays | boxes.can_move).all(axis=1))
        return self.choices.split(taken(boxes, split), axes[split], middles[split, axes[split]])

    def _try(self, boxes: PlanBoxes, corners: Array, is_single: Array) -> None:
        """Some plans of each box. The model is always asked about a box that is a single plan."""
        limits, nearest = self.limits, self.choices.nearest(boxes)
        tried = nearest + _SHARES * (corners - nearest)
        tried[:, :, list(self.choices.levels)] = nearest[:, list(self.choices.levels)]
        tried[0] = nearest
        rows, tried = np.tile(boxes.rows, len(_SHARES)), tried.reshape(-1, nearest.shape[1])
        for at in limits.moves:
            tried[:, at] = limits.nearest(at, rows, tried[:, at])
        costs, sizes = limits.costs(rows, tried).sum(axis=1), changes_in(tried)
        is_new = (costs < self.best[rows] - _SAME_COST) & (sizes > 0) & (sizes <= self.choices.most)
        is_new &= ~repeats(tried, self.choices.earlier[rows]) & limits.allows(rows, tried)
        new = np.flatnonzero(is_new)
        new = new[self.bounder.values(self._points(rows[new], tried[new])) >= 0]
        asked = new[least_of_each(rows[new], costs[new], _ASKED)]
        if len(asked := np.union1d(asked, np.flatnonzero(is_single & is_new[: len(is_single)]))):
            self._adopt(rows[asked], tried[asked], costs[asked])

    def _points(self, rows: Array, plans: Array) -> Array:
        points = self.points[rows]
        points[:, self.places] = np.where(np.isnan(plans), points[:, self.places], plans)
        return self.geometry.region.completed(points)

    def _adopt(self, rows: Array, plans: Array, costs: Array) -> None:
        meets = self.replay.misses(rows, plans) <= 0
        np.minimum.at(self.best, rows[meets[0]], costs[meets[0]])
        works = np.flatnonzero(meets.all(axis=0) & (costs < self.paid[rows]))
        works = works[least_of_each(rows[works], costs[works])]
        self.plans.new[rows[works]], self.paid[rows[works]] = plans[works], costs[works]
