"""From what is wanted of a model's output to what its sums of trees must reach."""

from dataclasses import dataclass, replace

import numpy as np

from paribus.core.errors import NotExactError
from paribus.engines.regions.plans.replay import Judge
from paribus.engines.regions.readout import Margin, Readout, readout_of
from paribus.engines.regions.space import Additive
from paribus.ir import links
from paribus.ir.parsed import Composite


@dataclass(frozen=True)
class Demand:
    """The `parts` must add up to enough. A single part counts by its mix alone, and each of
    several through its function.

    Below `needed` the model surely fails, and from `safe` on it surely succeeds. In between, its
    own rounding decides. It `loses_ties` against a class that comes first.
    """

    parts: list[Margin]
    needed: float
    safe: float
    loses_ties: bool = False


Clause = list[Demand]
"""At least one of them must be reached."""


def clauses_of(model: Additive, judge: Judge) -> list[Clause]:
    """For each way through the model's gates: another way is taken, or this one will do."""
    output, goal = judge.oracle.output, judge.goal
    rounding = 0.0 if output.scale == "decision" else judge.rounding
    if output.lead:
        return [[each] for each in _leading(model, judge)]
    clauses = []
    for way in readout_of(model, output).ways():
        elsewhere = [_at_least(each.times(-1.0), -0.5, -0.5) for each in way.when]
        if way.value.is_constant and way.when:
            if not goal.met(np.array(way.value.constant)):
                clauses.append(elsewhere)
            continue
        for sign, end in ((1.0, goal.low), (-1.0, goal.high)):
            if np.isfinite(end):
                levels = sign * end - rounding, sign * end + rounding
                clauses.append([*elsewhere, _at_least(way.value.times(sign), *levels)])
    return sorted(clauses, key=len)


def _leading(model: Additive, judge: Judge) -> list[Demand]:
    """The class must score at least as high as each of its rivals."""
    output, blur = replace(judge.oracle.output, lead=False), 2 * judge.rounding
    own, count, parsed = output.column or 0, len(output.classes), model.parsed
    if count == 2 and output.scale == "probability":
        return [_at_least(readout_of(model, output).times(2.0, -1.0), -blur, blur)]
    if parsed.links[output.scale] is links.softmax and not isinstance(parsed.structure, Composite):
        scores, blur = list(map(Readout, np.eye(count))), count * blur
    else:
        scores = [readout_of(model, replace(output, column=at)) for at in range(count)]
    return [
        replace(_at_least(scores[own] - scores[at], -blur, blur), loses_ties=at < own)
        for at in range(count)
        if at != own
    ]


def _at_least(readout: Readout, needed: float, safe: float) -> Demand:
    """The two levels are pulled back through each function that surrounds the sums."""
    if margin := readout.single():
        return Demand([margin], margin.least(needed, 1), margin.least(safe, -1))
    if len(readout.parts) == 1 and not readout.weights.any():
        factor, rising, inner = readout.parts[0]
        outer = Readout(np.ones(1)).then(rising).times(factor, readout.constant).single()
        assert outer is not None
        return _at_least(
            inner.times(outer.weights[0]), outer.least(needed, 1), outer.least(safe, -1)
        )
    terms = [Readout(0 * readout.weights, 0.0, (part,)) for part in readout.parts]
    if readout.weights.any():
        terms.append(Readout(readout.weights))
    parts = [part for each in terms if (part := each.single())]
    if len(parts) < len(terms):
        raise NotExactError("how the model combines its raw scores can't be bounded")
    return Demand(parts, needed - readout.constant, safe - readout.constant)
