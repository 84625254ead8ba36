"""Taking enclosures through a whole network, in float64."""

from collections.abc import Callable
from functools import partial

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.engines.lines.bounds import enclosures
from paribus.engines.lines.bounds.enclosures import Enclosure
from paribus.ir.network import Activation, Affine, Network, Product, Smooth, Step

_WIDEST_MATRIX = 1_024
"""Up to this width, an affine step is written out as a matrix of at most 8 MB."""
_MAGNIFIED = 2.0**40
"""A step's linear part is what it adds to its result for 0. Scaled so, no bias can round it."""


class Propagator:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.rules = [self._rule(step, network.widths[at]) for at, step in self._numbered]
        self.last_use = {source: at for at, step in self._numbered for source in step.inputs}

    @property
    def _numbered(self) -> list[tuple[int, Step]]:
        return list(enumerate(self.network.steps, 1))

    def __call__(self, inputs: Enclosure) -> Enclosure:
        known = {0: inputs}
        for (at, step), rule in zip(self._numbered, self.rules, strict=True):
            known[at] = rule(*(known[source] for source in step.inputs))
            for source in set(step.inputs):
                if self.last_use[source] == at:
                    del known[source]
        return known[len(self.rules)]

    def _rule(self, step: Step, width: int) -> Callable[..., Enclosure]:
        if isinstance(step, Affine):
            return _affine(step, [self.network.widths[source] for source in step.inputs], width)
        if isinstance(step, Activation):
            return partial(enclosures.clipped, step)
        if isinstance(step, Smooth):
            return partial(enclosures.through, step.function)
        if isinstance(step, Product):
            return partial(enclosures.product, step.push)
        return partial(enclosures.softmax, size=step.size)


def _affine(step: Affine, widths: list[int], width: int) -> Callable[..., Enclosure]:
    """A small, full step becomes a matrix. Any other is run as it is, on each part."""
    zeros = [np.zeros((1, each)) for each in widths]
    bias, is_small = step.push(*zeros), len(widths) == 1 and max(*widths, width) <= _WIDEST_MATRIX
    if is_small:
        matrix = (step.push(_MAGNIFIED * np.eye(widths[0])) - bias) / _MAGNIFIED
        if step.spread is None or np.count_nonzero(matrix) > matrix.size / 8:
            return partial(Enclosure.times, matrix=matrix, bias=bias)
    if step.spread is None:
        raise NotExactError("the network resizes by cubics, and is not piecewise linear")
    return partial(_pushed, step, bias, step.spread(*zeros))


def _pushed(step: Affine, bias: Array, spread_bias: Array, *sources: Enclosure) -> Enclosure:
    assert step.spread is not None
    values = step.push(*(each.value for each in sources))
    both = step.push(*(_MAGNIFIED * np.vstack(each[1:3]) for each in sources)) - bias
    remainder = step.spread(*(_MAGNIFIED * each.remainder for each in sources)) - spread_bias
    slope, curvature = np.split(both / _MAGNIFIED, 2)
    return Enclosure(values, slope, curvature, np.abs(remainder) / _MAGNIFIED)
