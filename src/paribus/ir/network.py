"""The one form that every network is read into.

Values are float64 matrices with one flattened input per row. Value 0 is the network's input,
value i + 1 is the result of step i, and the last value holds the raw scores.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from paribus.core.arrays import Array
from paribus.ir.functions import Function
from paribus.ir.links import Link

_WIDEST_LAYER = 2_048


@dataclass(frozen=True)
class Affine:
    """A linear map of some values, plus a constant. `pull` is its transpose.

    `spread` is the same map with the size of each coefficient, but for its sign and a constant.
    """

    inputs: tuple[int, ...]
    push: Callable[..., Array]
    pull: Callable[[Array], Sequence[Array]]
    spread: Callable[..., Array] | None = None


@dataclass(frozen=True)
class Activation:
    """Clips each unit to [low, high], but keeps `leak` times its shortfall below `low`."""

    inputs: tuple[int, ...]
    low: float = 0.0
    high: float = np.inf
    leak: Array | float = 0.0

    def push(self, value: Array) -> Array:
        crooked = np.clip(value, self.low, self.high)
        if np.any(self.leak):
            crooked += self.leak * np.minimum(value - self.low, 0)
        return crooked

    def slope(self, value: Array) -> Array:
        return np.where(value <= self.low, self.leak, value < self.high)


@dataclass(frozen=True)
class Smooth:
    """A curved function of each unit."""

    inputs: tuple[int, ...]
    function: Function

    def push(self, value: Array) -> Array:
        return self.function(value)


@dataclass(frozen=True)
class Product:
    """Of two values, unit by unit, or with a `shape` (count, n, k, m) as stacks of matrices."""

    inputs: tuple[int, ...]
    shape: tuple[int, ...] = ()

    def push(self, a: Array, b: Array) -> Array:
        if not self.shape:
            return np.asarray(a * b)
        _, n, k, m = self.shape
        return np.asarray(a.reshape(-1, n, k) @ b.reshape(-1, k, m)).reshape(len(a), -1)


@dataclass(frozen=True)
class Softmax:
    """Over each run of `size` units."""

    inputs: tuple[int, ...]
    size: int

    def push(self, value: Array) -> Array:
        shares = special.softmax(value.reshape(-1, self.size), axis=1)
        return np.asarray(shares).reshape(value.shape)


Step = Affine | Activation | Smooth | Product | Softmax


@dataclass(frozen=True)
class Layer:
    """`x @ weights + bias`, then a ReLU that keeps `leak` of each negative unit (1: no ReLU)."""

    weights: Array
    bias: Array
    leak: Array


@dataclass(frozen=True)
class Unfolded:
    """A network that has a link folded into it, so that lines can be followed through that.

    `outer(network(x))` is `whole(linear(x))`, which is the form that can be searched over regions.
    """

    outer: Link
    linear: "Network"
    whole: Link


@dataclass(frozen=True)
class Network:
    steps: tuple[Step, ...]
    widths: tuple[int, ...]
    unfolded: Unfolded | None = None

    @property
    def is_linear(self) -> bool:
        return all(isinstance(step, Affine) for step in self.steps)

    @property
    def is_piecewise_linear(self) -> bool:
        return not self.curve

    @property
    def curve(self) -> str:
        """Why it is not piecewise linear, if it is not."""
        curved = (step for step in self.steps if not isinstance(step, Affine | Activation))
        names = dict.fromkeys(type(getattr(step, "function", step)).__name__ for step in curved)
        words = (re.sub("(?<=.)(?=[A-Z])", " ", name).lower() for name in names)
        return f"the network is curved ({', '.join(words)})" if names else ""

    def clipping(self, low: float | Array, high: float | Array) -> "Network":
        """The same, for inputs that saturate: all at the same ends, or each at its own."""
        width = self.widths[0]
        builder = NetworkBuilder(width)
        if not np.ndim(low):
            clipped = builder.activation(0, float(low), float(high))
            return builder.finish(builder.inline(self, clipped))
        terms = {0: selection(np.arange(width), width)}
        for sign, ends in ((-1.0, np.asarray(low)), (1.0, np.asarray(high))):
            if len(bounded := np.flatnonzero(np.isfinite(ends))):
                chosen = sign * selection(bounded, width)
                excess = builder.activation(builder.linear({0: chosen}, -sign * ends[bounded]))
                terms[excess] = -chosen.T
        return builder.finish(builder.inline(self, builder.linear(terms)))

    def values(self, inputs: Array) -> list[Array]:
        values = [inputs]
        for step in self.steps:
            values.append(step.push(*(values[source] for source in step.inputs)))
        return values

    def __call__(self, inputs: Array) -> Array:
        return self.values(inputs)[-1]

    def gradient(self, inputs: Array, weights: Array) -> Array:
        """For each input, the gradient of its raw scores' sum under its row of `weights`."""
        values = self.values(inputs)
        owed = {len(self.steps): weights}
        for number, step in reversed(list(enumerate(self.steps, 1))):
            if (due := owed.pop(number, None)) is None:
                continue
            shares = _pulled(step, due, [values[source] for source in step.inputs], values[number])
            for source, share in zip(step.inputs, shares, strict=True):
                owed[source] = owed[source] + share if source in owed else share
        return owed.get(0, np.zeros_like(inputs))

    @cached_property
    def layers(self) -> list[Layer] | None:
        """The same function as plain dense layers, if it is a narrow chain of ReLU-like steps."""
        chain = all(step.inputs == (number,) for number, step in enumerate(self.steps))
        if not chain or max(self.widths) > _WIDEST_LAYER:
            return None
        layers, basis = [], _basis(self.widths[0])
        for step, width in zip(self.steps, self.widths[1:], strict=True):
            if isinstance(step, Affine):
                basis = step.push(basis)
            elif isinstance(step, Activation) and (step.low, step.high) == (0, np.inf):
                layers.append(_layer(basis, step.leak))
                basis = _basis(width)
            else:
                return None
        return [*layers, _layer(basis, 1.0)]


def _pulled(step: Step, due: Array, x: list[Array], y: Array) -> Sequence[Array]:
    """One step of back-propagation, where the step takes `x` to `y`."""
    if isinstance(step, Affine):
        return step.pull(due)
    if isinstance(step, Activation):
        return [due * step.slope(x[0])]
    if isinstance(step, Smooth):
        return [due * step.function.derivatives(x[0], y)[0]]
    if isinstance(step, Softmax):
        means = (due * y).reshape(len(y), -1, step.size).sum(axis=2).repeat(step.size, axis=1)
        return [y * (due - means)]
    if not step.shape:
        return [due * x[1], due * x[0]]
    _, n, k, m = step.shape
    a, b, due = x[0].reshape(-1, n, k), x[1].reshape(-1, k, m), due.reshape(-1, n, m)
    return [each.reshape(len(y), -1) for each in (due @ b.mT, a.mT @ due)]


def scattered(row: Array, count: int) -> Array:
    """Inputs around `row`, each at its own distance: from far away down to a tenth of its size."""
    distances = np.resize([30, 1, 0.1, 5, 1_000], count)[:, None]
    row = np.where(np.isfinite(row), row, 0)
    noise = np.random.default_rng(count).uniform(-1, 1, (count, len(row)))
    return np.asarray(row + distances * noise * np.maximum(np.abs(row), 1))


def agrees(network: Network, link: Link, inputs: Array, own: Array, epsilon: float) -> bool:
    """Whether a library's `own` answers are the network's, wherever they have not overflowed.

    Rounding grows with the largest value on the way, which may cancel before the end.
    """
    with np.errstate(all="ignore"):
        values = network.values(inputs)
        read = link(values[-1])
        if read.shape != own.shape:
            return False
        size = np.max([np.abs(value).max(axis=1) for value in values], axis=0)[:, None]
        slack = min(max(500 * epsilon, 1e-10), 8 * max(epsilon, 1e-4)) * np.maximum(size, 1)
        spread = np.maximum(np.abs(link(values[-1] + slack) - read), slack)
        kept = np.isfinite(own) & (size < (6e4 if epsilon > 1e-4 else 1e38))
        return bool((np.abs(read - own) <= spread)[kept].all())


def _basis(width: int) -> Array:
    return np.vstack([np.zeros(width), np.eye(width)])


def _layer(image: Array, leak: Array | float) -> Layer:
    leaks = np.broadcast_to(leak, image.shape[1]).astype(np.float64)
    return Layer(np.ascontiguousarray(image[1:] - image[0]), image[0].copy(), leaks)


class NetworkBuilder:
    """Adds steps one at a time. Each method returns the number of the value that it makes."""

    def __init__(self, width: int) -> None:
        self.steps: list[Step] = []
        self.widths = [width]

    def inline(self, network: Network, source: int) -> int:
        """Add a whole network, with `source` as its input."""
        made = [source]
        for step, width in zip(network.steps, network.widths[1:], strict=True):
            made.append(self.add(replace(step, inputs=tuple(made[i] for i in step.inputs)), width))
        return made[-1]

    def add(self, step: Step, width: int) -> int:
        self.steps.append(step)
        self.widths.append(width)
        return len(self.steps)

    def linear(self, terms: dict[int, Any], bias: Array | float = 0.0) -> int:
        """The sum of `value @ matrix` over the terms, plus `bias`. Matrices may be sparse."""
        matrices = list(terms.values())

        def push(*values: Array) -> Array:
            return np.asarray(sum(map(_times, values, matrices)) + bias)

        def pull(due: Array) -> list[Array]:
            return [_times(due, matrix.T) for matrix in matrices]

        def spread(*values: Array) -> Array:
            return np.asarray(sum(map(_times, values, map(abs, matrices))))

        return self.add(Affine(tuple(terms), push, pull, spread), matrices[0].shape[1])

    def smooth(self, source: int, function: Function) -> int:
        return self.add(Smooth((source,), function), self.widths[source])

    def product(self, a: int, b: int, shape: tuple[int, ...] = ()) -> int:
        width = shape[0] * shape[1] * shape[3] if shape else self.widths[a]
        return self.add(Product((a, b), shape), width)

    def activation(
        self, source: int, low: float = 0.0, high: float = np.inf, leak: Array | float = 0.0
    ) -> int:
        if (low, high) == (-np.inf, np.inf):
            return source
        return self.add(Activation((source,), low, high, leak), self.widths[source])

    def maximum(self, source: int, windows: Array) -> int:
        """The largest unit of each row of `windows`, by rounds of max(a, b) = a + relu(b - a)."""
        windows = np.where(windows < 0, windows.max(axis=1, keepdims=True), windows)
        while True:
            if windows.shape[1] % 2:
                windows = np.column_stack([windows, windows[:, -1]])
            source = self._larger(source, windows[:, 0::2].ravel(), windows[:, 1::2].ravel())
            windows = np.arange(self.widths[source]).reshape(len(windows), -1)
            if windows.shape[1] == 1:
                return source

    def _larger(self, source: int, a: Array, b: Array) -> int:
        pick_a, pick_b = (selection(index, self.widths[source]) for index in (a, b))
        gap = Affine(
            (source,),
            lambda value: value.take(b, axis=1) - value.take(a, axis=1),
            lambda due: [_times(due, (pick_b - pick_a).T)],
            lambda value: value.take(b, axis=1) + value.take(a, axis=1),
        )
        excess = self.activation(self.add(gap, len(a)))
        larger = Affine(
            (source, excess),
            lambda value, extra: value.take(a, axis=1) + extra,
            lambda due: [_times(due, pick_a.T), due],
        )
        return self.add(replace(larger, spread=larger.push), len(a))

    def finish(self, result: int) -> Network:
        """The network that ends at `result`, without the steps that it does not depend on."""
        needed = {0, result}
        for number in range(result, 0, -1):
            if number in needed:
                needed.update(self.steps[number - 1].inputs)
        renumbered = {old: new for new, old in enumerate(sorted(needed))}
        steps = [self.steps[old - 1] for old in renumbered if old]
        moved = (replace(step, inputs=tuple(renumbered[i] for i in step.inputs)) for step in steps)
        return Network(tuple(moved), tuple(self.widths[old] for old in renumbered))


def _times(value: Array, matrix: Any) -> Array:
    return np.ascontiguousarray(value @ matrix)


def selection(index: Array, width: int, scale: Array | float = 1.0) -> Any:
    """The sparse matrix that picks these units, times `scale`. An index of -1 picks 0."""
    from scipy import sparse

    used = np.flatnonzero(index >= 0)
    entries = np.broadcast_to(scale, index.shape)[used].astype(np.float64)
    return sparse.csr_array((entries, (index[used], used)), shape=(width, len(index)))


def dense_network(
    weights: Sequence[Array], biases: Sequence[Array], leak: float | Function = 0.0
) -> Network:
    """Dense layers with a ReLU of this leak, or this function, between each two."""
    builder, value = NetworkBuilder(len(weights[0])), 0
    for number, (matrix, bias) in enumerate(zip(weights, biases, strict=True)):
        if number and isinstance(leak, Function):
            value = builder.smooth(value, leak)
        elif number and not isinstance(leak, Function) and leak != 1:
            value = builder.activation(value, leak=leak)
        value = builder.linear({value: np.array(matrix, np.float64)}, np.array(bias, np.float64))
    return builder.finish(value)
