"""The torch operations that are smooth, or products of two values, each as steps of a Network."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir import functions, layers
from paribus.ir.network import NetworkBuilder
from paribus.models.torch.operations import Call, not_rowwise

_FUNCTIONS = {
    "tanh": functions.Tanh(),
    "sigmoid": functions.Sigmoid(),
    "exp": functions.Exp(),
    "log": functions.Log(),
    "sin": functions.Sine(),
    "sqrt": functions.Power(0.5),
    "rsqrt": functions.Power(-0.5),
    "reciprocal": functions.Power(-1),
}
_LAYERS: dict[str, Callable[[NetworkBuilder, int], int]] = {
    "silu": layers.silu,
    "mish": layers.mish,
    "erf": layers.erf,
    "hardswish": layers.hard_swish,
}
_ATTENTION = (
    "_scaled_dot_product_flash_attention_for_cpu",
    "_scaled_dot_product_efficient_attention",
)
_FLOAT32_SOFTPLUS = 17
"""From this threshold on, the step in a softplus is too small for float32 to hold."""


@dataclass(frozen=True)
class Curved:
    """Adds the steps of one operation. Each method named after one gives its result's value."""

    builder: NetworkBuilder
    call: Call
    sources: tuple[int, ...]
    output: torch.Tensor
    batch: int

    def added(self) -> int | None:
        """None for an operation that is not one of these."""
        name = self.call.name
        if name in _FUNCTIONS:
            return self.builder.smooth(self._value(0), _FUNCTIONS[name])
        if name in _LAYERS:
            return _LAYERS[name](self.builder, self._value(0))
        name = "attention" if name in _ATTENTION else name.strip("_").removeprefix("safe_")
        method: Callable[[], int] | None = getattr(self, f"_of_{name}", None)
        return method and method()

    def _unread(self) -> NotExactError:
        return NotExactError(f"the network uses {self.call.name} in a way that is not read")

    def _value(self, position: int) -> int:
        if not self.call.moves(position):
            raise self._unread()
        return int(self.sources[self.call.args[position].number])

    def _shape(self, position: int) -> tuple[int, ...]:
        """That of one row's part of an argument, which has the rows along its first axis."""
        self._value(position)
        shape = self.call.shapes[self.call.args[position].number]
        if not shape or shape[0] % self.batch:
            raise not_rowwise(self.call.name)
        return (shape[0] // self.batch, *shape[1:])

    def _units(self, position: int) -> Array:
        shape = self._shape(position)
        return np.arange(math.prod(shape)).reshape(shape)

    def _axis(self, axis: int) -> int:
        if not (axis := axis % len(self._shape(0))):
            raise not_rowwise(self.call.name)
        return axis

    def _constant(self, position: int, name: str, default: float) -> Array | float:
        given = self.call.argument(position, name)
        if given is not None and not isinstance(given, torch.Tensor | int | float):
            raise self._unread()
        return default if given is None else np.asarray(given, np.float64)

    def _broadcast(self, position: int) -> int:
        units, shape = self._units(position), self.output.shape
        if units.ndim != len(shape) or len(units) * self.batch != shape[0]:
            raise not_rowwise(self.call.name)
        every = np.broadcast_to(units, (len(units), *shape[1:]))
        return layers.picked(self.builder, self._value(position), every)

    def _of_mul(self) -> int:
        a, b = self._broadcast(0), self._broadcast(1)
        return self.builder.smooth(a, functions.Power(2)) if a == b else self.builder.product(a, b)

    def _of_div(self) -> int:
        if self.call.kwargs.get("rounding_mode"):
            raise self._unread()
        inverse = self.builder.smooth(self._broadcast(1), functions.Power(-1))
        return self.builder.product(self._broadcast(0), inverse)

    def _of_bmm(self) -> int:
        shape = (*self._shape(0), self._shape(1)[2])
        return self.builder.product(self._value(0), self._value(1), shape)

    def _of_pow(self) -> int:
        if not isinstance(exponent := self.call.args[1], int | float):
            raise self._unread()
        return self.builder.smooth(self._value(0), functions.Power(exponent))

    def _of_cos(self) -> int:
        shifted = layers.scaled(self.builder, self._value(0), 1, math.pi / 2)
        return self.builder.smooth(shifted, functions.Sine())

    def _of_log1p(self) -> int:
        shifted = layers.scaled(self.builder, self._value(0), 1, 1)
        return self.builder.smooth(shifted, functions.Log())

    def _of_gelu(self) -> int:
        by_tanh = self.call.kwargs.get("approximate", "none") != "none"
        return layers.gelu(self.builder, self._value(0), by_tanh)

    def _of_elu(self) -> int:
        names = "alpha", "scale", "input_scale"
        alpha, scale, inner = (self.call.argument(at, name, 1) for at, name in enumerate(names, 1))
        if inner <= 0:
            raise self._unread()
        return layers.elu(self.builder, self._value(0), alpha, scale, inner)

    def _of_celu(self) -> int:
        if (alpha := self.call.argument(1, "alpha", 1)) <= 0:
            raise self._unread()
        return layers.elu(self.builder, self._value(0), alpha, 1, 1 / alpha)

    def _of_softplus(self) -> int:
        beta, threshold = self.call.argument(1, "beta", 1), self.call.argument(2, "threshold", 20)
        if threshold >= _FLOAT32_SOFTPLUS and self.call.moving[0].dtype != torch.float64:
            threshold = math.inf
        return self._softplus(beta, threshold)

    def _of_log_sigmoid_forward(self) -> int:
        return self._softplus(-1, math.inf)

    def _softplus(self, beta: float, threshold: float) -> int:
        inner = layers.scaled(self.builder, self._value(0), beta)
        curved = self.builder.smooth(inner, functions.Softplus(threshold))
        return layers.scaled(self.builder, curved, 1 / beta)

    def _of_glu(self) -> int:
        halves = np.split(self._units(0), 2, self._axis(self.call.argument(1, "dim", -1)))
        kept, gate = (layers.picked(self.builder, self._value(0), half) for half in halves)
        return self.builder.product(kept, self.builder.smooth(gate, functions.Sigmoid()))

    def _of_softmax(self) -> int:
        axis = self._axis(self.call.args[1])
        return layers.softmax(self.builder, self._value(0), self._units(0), axis)

    def _of_log_softmax(self) -> int:
        return self.builder.smooth(self._of_softmax(), functions.Log())

    def _of_native_layer_norm(self) -> int:
        over = self.call.args[1]
        self._axis(-len(over))
        return self._normalised(math.prod(over), 2, over, self.call.args[4])

    def _of_native_group_norm(self) -> int:
        channels, pixels, groups, epsilon = self.call.args[4:8]
        each = (channels, *[1] * (len(self._shape(0)) - 2))
        return self._normalised(channels * pixels // groups, 1, each, epsilon)

    def _normalised(self, size: int, at: int, shape: tuple[int, ...], epsilon: float) -> int:
        """The weight, of this `shape`, is the argument `at`, and the bias the next."""
        given = self._constant(at, "weight", 1), self._constant(at + 1, "bias", 0)
        factor, bias = (
            np.broadcast_to(np.resize(each, shape), self._shape(0)).ravel() for each in given
        )
        standard = layers.normalised(self.builder, self._value(0), size, epsilon)
        return layers.scaled(self.builder, standard, factor, bias)

    def _of_attention(self) -> int:
        builder, (query, key, value) = self.builder, map(self._shape, range(3))
        names = (each.name for each in self.call.op._schema.arguments)
        given = dict(zip(names, self.call.args, strict=False)) | self.call.kwargs
        masks = given.get("attn_mask"), given.get("attn_bias")
        is_masked = given.get("is_causal") or any(each is not None for each in masks)
        if is_masked or given.get("dropout_p") or not query[:2] == key[:2] == value[:2]:
            raise NotExactError("the network uses attention with a mask, dropout or shared keys")
        heads, (asking, size), asked = query[0] * query[1], query[2:], key[2]
        keys = layers.picked(builder, self._value(1), self._units(1).swapaxes(2, 3))
        scale = size**-0.5 if given.get("scale") is None else given["scale"]
        queries = layers.scaled(builder, self._value(0), scale)
        scores = builder.product(queries, keys, (heads, asking, size, asked))
        units = np.arange(heads * asking * asked).reshape(-1, asked)
        shares = layers.softmax(builder, scores, units, 1)
        return builder.product(shares, self._value(2), (heads, asking, asked, value[3]))
