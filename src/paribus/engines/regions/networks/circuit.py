"""Networks as layers of units, each a function of one affine sum, with a bound on its rounding.

Node 0 holds the variables of a search, and node k + 1 the units of `layers[k]`. A layer may read
any earlier node. Affine steps that follow each other are multiplied out, but the rounding is that
of the model's own steps: a sum of n products, added in any order, is off by at most n roundings of
the sum of their sizes (Higham, 2002, section 3.1).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from paribus.core.arrays import Array, blocks, starts_of
from paribus.core.errors import NotExactError
from paribus.ir import functions
from paribus.ir.adapter import FLOAT64_EPSILON
from paribus.ir.network import Activation, Affine, Network, Product, Smooth, Softmax, Step

Matrix = Any
"""Dense or sparse, with one line for each unit that it makes."""
MOST_UNITS = 100_000
"""A step's matrix is found one unit at a time, which takes minutes beyond this."""
_BLOCK_NUMBERS = 2**22
_SPARSE_FROM, _SPARSE_SHARE = 2**16, 0.05
"""A matrix with more entries, of which a smaller share is not 0, is quicker when sparse."""
_SCALING_ROUNDINGS = 6
"""To scale one number, a batch norm subtracts, takes a root, divides, multiplies and adds."""
_FUNCTION_ROUNDINGS = 16
"""A library's tanh or exp is taken to be off by no more, of its value or of 1."""


def unit_roundoff(epsilon: float) -> float:
    """For a model of this precision. In float64 it has room for the rounding of the bounds too."""
    return max(epsilon / 2, 4 * FLOAT64_EPSILON)


def _compact(matrix: Matrix) -> Matrix:
    size = math.prod(matrix.shape)
    count = matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix)
    if size > _SPARSE_FROM and count < _SPARSE_SHARE * size:
        return sparse.csr_array(matrix)
    return dense(matrix)


def dense(matrix: Matrix) -> Array:
    return np.ascontiguousarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _added(*parts: Mapping[int, Matrix]) -> dict[int, Matrix]:
    total: dict[int, Matrix] = {}
    for part in parts:
        for node, matrix in part.items():
            total[node] = _compact(total[node] + matrix if node in total else matrix)
    return total


@dataclass(frozen=True, eq=False)
class Linear:
    """`bias` plus each node's values under its `weights`. The model's own result is off by at most
    `bias_error` plus the sizes of those values under `errors`."""

    weights: Mapping[int, Matrix]
    bias: Array
    errors: Mapping[int, Matrix]
    bias_error: Array

    @classmethod
    def constant(cls, bias: Array) -> "Linear":
        return cls({}, bias, {}, np.zeros(len(bias)))

    def __len__(self) -> int:
        return len(self.bias)

    def __add__(self, other: "Linear") -> "Linear":
        weights, errors = _added(self.weights, other.weights), _added(self.errors, other.errors)
        return Linear(weights, self.bias + other.bias, errors, self.bias_error + other.bias_error)

    def __call__(self, values: Sequence[Array]) -> Array:
        return applied(self.weights, values) + self.bias

    def mapped(self, matrix: Matrix, roundoff: float = 0.0) -> "Linear":
        """Under a further matrix, whose terms are each off by the share `roundoff`."""
        size = abs(matrix)
        errors = {node: (1 + roundoff) * each for node, each in self.errors.items()}
        if roundoff:
            errors = _added(errors, {node: roundoff * each for node, each in self.sizes.items()})
        return Linear(
            {node: _compact(matrix @ each) for node, each in self.weights.items()},
            matrix @ self.bias,
            {node: _compact(size @ each) for node, each in errors.items()},
            size @ ((1 + roundoff) * self.bias_error + roundoff * np.abs(self.bias)),
        )

    def scaled(self, factor: Array | float, plus: Array | float = 0.0) -> "Linear":
        scaled = self.mapped(sparse.diags_array(factor * np.ones(len(self)), format="csr"))
        return replace(scaled, bias=scaled.bias + plus)

    @cached_property
    def sizes(self) -> dict[int, Matrix]:
        return {node: abs(each) for node, each in self.weights.items()}

    @cached_property
    def signed(self) -> dict[int, tuple[Matrix, Matrix]]:
        """Each matrix's positive entries, and its negative ones."""
        sizes = self.sizes
        return {at: ((w + sizes[at]) / 2, (w - sizes[at]) / 2) for at, w in self.weights.items()}

    @cached_property
    def entries(self) -> int:
        return sum(each.size for each in self.weights.values())


def applied(matrices: Mapping[int, Matrix], values: Sequence[Array]) -> Array:
    total = np.zeros((len(values[0]), 1))
    for node, matrix in matrices.items():
        total = total + values[node] @ matrix.T
    return total


@dataclass(frozen=True, eq=False)
class Units:
    """A curved `function` of each of the sums, or else a ReLU that keeps `leak` (at most 1)."""

    sums: Linear
    leak: Array
    function: functions.Function | None = None

    def __call__(self, x: Array) -> Array:
        return np.maximum(x, self.leak * x) if self.function is None else self.function(x)


@dataclass(eq=False)
class Circuit:
    """Its first variables each range over an interval. Then come sets of flags, of which exactly
    one is 1: set i lies from `flags[i]` up to `flags[i + 1]`."""

    flags: Array
    layers: list[Units] = field(default_factory=list)

    @property
    def starts(self) -> Array:
        """Where each layer's units begin, among all units end to end."""
        return starts_of(np.array([len(each.sums) for each in self.layers], np.int64))

    def values(self, variables: Array) -> list[Array]:
        """Those of every node."""
        values = [variables]
        for layer in self.layers:
            values.append(layer(layer.sums(values)))
        return values

    def add(self, network: Network, inputs: Linear, roundoff: float) -> Linear:
        """Add the layers of a network that takes these inputs, and return its raw scores."""
        if max(network.widths) > MOST_UNITS:
            raise NotExactError(f"a step of the network has more than {MOST_UNITS:,} units")
        writer, values = _Writer(self, roundoff), [inputs]
        for step, width in zip(network.steps, network.widths[1:], strict=True):
            values.append(writer.step(step, [values[each] for each in step.inputs], width))
        return values[-1]


@dataclass(frozen=True)
class _Writer:
    circuit: Circuit
    roundoff: float

    def step(self, step: Step, given: list[Linear], width: int) -> Linear:
        match step:
            case Affine():
                return self._affine(step, given, width)
            case Activation(_, low, high, leak):
                value = given[0]
                if low > -np.inf:
                    value = self._relu(value.scaled(1.0, -low), leak).scaled(1.0, low)
                if high < np.inf:  # Nested like this, every slope keeps its sign.
                    value = self._relu(value.scaled(-1.0, high), 0.0).scaled(-1.0, high)
                return value
            case Smooth(_, function):
                return self._smooth(given[0], function)
            case Product(_, shape):
                a, b = given
                return self._matrix_product(a, b, shape) if shape else self._product(a, b)
            case Softmax(_, size):
                runs = _picking(np.arange(width) // size, width // size)
                odds = self._smooth(given[0], functions.Exp()).mapped(runs.T, self._share(size))
                logs = self._smooth(odds, functions.Log()).mapped(-runs, self.roundoff)
                return self._smooth(given[0] + logs, functions.Exp())

    def _share(self, roundings: float) -> float:
        return math.expm1(roundings * self.roundoff)

    def _affine(self, step: Affine, given: list[Linear], width: int) -> Linear:
        bias = step.push(*(np.zeros((1, len(each))) for each in given))[0].astype(np.float64)
        matrices = _matrices(step, width, max(width, *map(len, given)))
        terms = np.sum([np.diff(each.indptr) for each in matrices], axis=0).max(initial=0)
        if all((np.abs(each.data) == 1).all() for each in matrices):  # It only picks and adds.
            roundings = max(terms - 1, 0) + bias.any()
        else:
            roundings = terms + 1 if terms > 1 else _SCALING_ROUNDINGS
        share = self._share(roundings)
        total = Linear({}, bias, {}, share * np.abs(bias))
        for value, matrix in zip(given, matrices, strict=True):
            total += value.mapped(_compact(matrix), share)
        return total

    def _units(self, units: Units, share: float, error: float = 0.0) -> Linear:
        self.circuit.layers.append(units)
        node, count = len(self.circuit.layers), len(units.sums)
        same = sparse.eye_array(count, format="csr")
        return Linear({node: same}, np.zeros(count), {node: share * same}, np.full(count, error))

    def _relu(self, value: Linear, leak: Array | float) -> Linear:
        """One that is steeper below 0 than above is a plain one, turned over."""
        leak = leak * np.ones(len(value))
        share, is_steep = self.roundoff if leak.any() else 0.0, leak > 1
        if not is_steep.any():
            return self._units(Units(value, leak), share)
        turned = Units(value.scaled(1 - 2 * is_steep), leak / np.where(is_steep, leak**2, 1))
        return self._units(turned, share).scaled(np.where(is_steep, -leak, 1))

    def _smooth(self, value: Linear, function: functions.Function) -> Linear:
        share = error = self._share(_FUNCTION_ROUNDINGS)
        if isinstance(function, functions.Softplus):  # Its small step counts as an error.
            function, error = functions.Softplus(), error + math.exp(-function.threshold)
        return self._units(Units(value, np.zeros(len(value)), function), share, error)

    def _product(self, a: Linear, b: Linear) -> Linear:
        """As a difference of squares."""
        both = a + b, a + b.scaled(-1.0)
        plus, minus = (self._smooth(each, functions.Power(2)) for each in both)
        return plus.scaled(0.25) + minus.scaled(-0.25)

    def _matrix_product(self, a: Linear, b: Linear, shape: tuple[int, ...]) -> Linear:
        if math.prod(shape) > MOST_UNITS:
            raise NotExactError(f"a product in the network has more than {MOST_UNITS:,} terms")
        count, n, k, m = shape
        stack, row, inner, column = np.indices(shape).reshape(4, -1)
        left = a.mapped(_picking((stack * n + row) * k + inner, len(a)))
        right = b.mapped(_picking((stack * k + inner) * m + column, len(b)))
        adding = _picking((stack * n + row) * m + column, count * n * m).T
        return self._product(left, right).mapped(adding, self._share(k))


def _picking(units: Array, width: int) -> Matrix:
    return sparse.csr_array(sparse.eye_array(width, format="csr")[units])


def _matrices(step: Affine, width: int, widest: int) -> list[Matrix]:
    """One for each input. Its transpose gives a step's coefficients without any rounding."""
    parts = []
    for block in blocks(width, max(1, _BLOCK_NUMBERS // widest)):
        lines = step.pull(np.eye(len(block), width, block[0]))
        parts.append([sparse.csr_array(np.asarray(each, np.float64)) for each in lines])
    return [sparse.csr_array(sparse.vstack(each)) for each in zip(*parts, strict=True)]
