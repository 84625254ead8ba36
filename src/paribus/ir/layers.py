"""The smooth layers that libraries share, each as steps of a Network.

Every function takes the builder and the number of a value, and returns the number of its result.
"""

import math

import numpy as np
from scipy import sparse

from paribus.core.arrays import Array
from paribus.ir import functions
from paribus.ir.network import NetworkBuilder, Softmax, selection


def scaled(builder: NetworkBuilder, x: int, factor: Array | float, bias: Array | float = 0) -> int:
    if np.all(factor == 1) and not np.any(bias):
        return x
    width = builder.widths[x]
    return builder.linear({x: selection(np.arange(width), width, factor)}, bias)


def picked(builder: NetworkBuilder, x: int, units: Array) -> int:
    """These units, in this order."""
    if np.array_equal(units.ravel(), np.arange(builder.widths[x])):
        return x
    return builder.linear({x: selection(units.ravel(), builder.widths[x])})


def hard_sigmoid(builder: NetworkBuilder, x: int, slope: float = 1 / 6, middle: float = 0.5) -> int:
    return builder.activation(scaled(builder, x, slope, middle), 0, 1)


def hard_swish(builder: NetworkBuilder, x: int) -> int:
    return builder.product(x, hard_sigmoid(builder, x))


def silu(builder: NetworkBuilder, x: int) -> int:
    return builder.product(x, builder.smooth(x, functions.Sigmoid()))


def gelu(builder: NetworkBuilder, x: int, by_tanh: bool = False) -> int:
    if not by_tanh:
        return builder.product(x, builder.smooth(x, functions.NormalCdf()))
    same = sparse.eye_array(builder.widths[x], format="csr") * math.sqrt(8 / math.pi)
    inner = builder.linear({x: same, builder.smooth(x, functions.Power(3)): 0.044715 * same})
    return builder.product(x, builder.smooth(inner, functions.Sigmoid()))


def mish(builder: NetworkBuilder, x: int) -> int:
    gate = builder.smooth(builder.smooth(x, functions.Softplus()), functions.Tanh())
    return builder.product(x, gate)


def erf(builder: NetworkBuilder, x: int) -> int:
    below = builder.smooth(scaled(builder, x, math.sqrt(2)), functions.NormalCdf())
    return scaled(builder, below, 2, -1)


def elu(
    builder: NetworkBuilder, x: int, alpha: float, scale: float = 1, input_scale: float = 1
) -> int:
    """`scale * x` above 0, and `scale * alpha * expm1(input_scale * x)` below it."""
    inner = builder.smooth(scaled(builder, x, input_scale), functions.Elu(alpha * input_scale))
    return scaled(builder, inner, scale / input_scale)


def softmax(builder: NetworkBuilder, x: int, units: Array, axis: int) -> int:
    """Along one axis of `units`, which numbers them in their shape."""
    order = np.moveaxis(units, axis, -1).ravel()
    shares = builder.add(Softmax((picked(builder, x, order),), units.shape[axis]), len(order))
    return picked(builder, shares, np.argsort(order))


def normalised(builder: NetworkBuilder, x: int, size: int, epsilon: float) -> int:
    """Each run of `size` units, less its mean, over its standard deviation."""
    width = builder.widths[x]
    each = selection(np.arange(width) // size, width // size)
    mean = builder.linear({x: each.T / size})
    centred = builder.linear({x: sparse.eye_array(width, format="csr"), mean: -each})
    variance = builder.linear({builder.smooth(centred, functions.Power(2)): each.T / size}, epsilon)
    inverse = builder.smooth(variance, functions.Power(-0.5, floor=epsilon))
    return builder.product(centred, builder.linear({inverse: each}))
