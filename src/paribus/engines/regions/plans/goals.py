"""From what is wanted of a model's output to what its sums of trees must reach."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.data.lattice import Lattice
from paribus.engines.regions.plans.replay import Goal
from paribus.engines.regions.readout import Readout, readout_of
from paribus.engines.regions.space import Additive
from paribus.ir import links
from paribus.ir.output import Output
from paribus.ir.parsed import Composite

Function = Callable[[Array], Array]
_FAR = 1e30


@dataclass(frozen=True)
class Condition:
    """The `parts` must add up to enough. Each is a mix of the raw scores, and a rising function of
    that unless it is the only one.

    Below `needed` the model surely fails, and from `safe` on it surely succeeds. In between, its
    own rounding decides. `output` gives the output from the total, where that is known.
    """

    parts: list[tuple[Array, Function | None]]
    needed: float
    safe: float
    output: Function | None = None


def conditions_of(model: Additive, output: Output, goal: Goal, rounding: float) -> list[Condition]:
    if output.lead:
        return _leading(model, output, rounding)
    readout, found = readout_of(model, output), []
    for sign, end in ((1.0, goal.low), (-1.0, goal.high)):
        if np.isfinite(end):
            found.append(_at_least(readout.times(sign), sign * end, rounding, sign))
    return found


def _leading(model: Additive, output: Output, rounding: float) -> list[Condition]:
    """The class must score at least as high as each of its rivals."""
    own, count, parsed = output.column or 0, len(output.classes), model.parsed
    rivals = [at for at in range(count) if at != own]
    if count == 2 and output.scale == "probability":
        lead = readout_of(model, replace(output, lead=False)).times(2.0, -1.0)
        return [_at_least(lead, 0.0, 2 * rounding, 1.0)]
    if parsed.links[output.scale] is links.softmax and not isinstance(parsed.structure, Composite):
        scores, rounding = list(map(Readout, np.eye(count))), count * rounding
    else:
        scores = [readout_of(model, replace(output, lead=False, column=at)) for at in range(count)]
    return [_at_least(scores[own] + scores[at].times(-1.0), 0.0, 2 * rounding) for at in rivals]


def _at_least(readout: Readout, least: float, rounding: float, sign: float = 0.0) -> Condition:
    """With a `sign`, the readout is the output times that."""
    parts, rising = _parts(readout)
    needed, safe = _inverse(rising, np.array([least - rounding, least + rounding]))
    known = sign and len(parts) == 1
    return Condition(parts, needed, safe, (lambda x: sign * rising(x)) if known else None)


def _parts(
    readout: Readout, sign: float = 1.0
) -> tuple[list[tuple[Array, Function | None]], Function]:
    """Parts, and `sign` times the readout as a rising function of their total."""
    readout = readout.times(sign)
    if not readout.parts:
        return [(readout.weights, None)], lambda x: x + readout.constant
    if len(readout.parts) == 1 and not readout.weights.any():
        factor, rising, inner = readout.parts[0]
        way = float(np.sign(factor))
        parts, function = _parts(inner, way)
        return parts, lambda x: readout.constant + factor * rising(way * function(x), int(way))
    parts = [(readout.weights, links.identity)] if readout.weights.any() else []
    for part in readout.parts:
        own, function = _parts(Readout(0 * readout.weights, 0.0, (part,)))
        if len(own) > 1:
            raise NotExactError("how the model combines its raw scores can't be bounded")
        parts.append((own[0][0], function))
    return parts, lambda x: x + readout.constant


def _inverse(rising: Function, levels: Array) -> Array:
    """The least totals that reach these levels. Outside its domain a function is beyond them all,
    as a logarithm is."""

    def reaches(which: Array, x: Array) -> Array:
        with np.errstate(all="ignore"):
            y = rising(x)
        return np.where(np.isnan(y), x > 0, y >= levels[which])

    every, far = np.arange(len(levels)), np.full(len(levels), _FAR)
    found = Lattice().bisect(-far, far, reaches)
    return np.where(reaches(every, far), found, np.inf)
