"""The ONNX operators that are piecewise linear, each as steps of a Network."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import onnx
from scipy import sparse

from paribus.core.aliases import Record
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir import links
from paribus.ir.network import NetworkBuilder, selection
from paribus.ir.pooling import pooling_windows
from paribus.models.onnx.operators import Operators

MIXES = "the ONNX graph mixes the rows of a batch"
_MOST_ENTRIES = 50_000_000
_TRANSFORMS = {b"NONE": None, b"LOGISTIC": links.sigmoid, b"SOFTMAX": links.softmax}


@dataclass(frozen=True)
class Varying:
    """A tensor that depends on the input: its value in the network, and its shape for one row."""

    number: int
    shape: tuple[int, ...]
    link: links.Link | None = None
    sums_to_one: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def units(self) -> Array:
        return np.arange(self.size).reshape(self.shape)


class NetworkSteps:
    """Each method named after an operator takes the node's attributes and inputs."""

    def __init__(self, operators: Operators, shape: tuple[int, ...]) -> None:
        self.operators, self.batch = operators, shape[0]
        self.builder = NetworkBuilder(math.prod(shape[1:]))

    def apply(self, kind: str, settings: Record, inputs: list[Any]) -> Varying:
        """Only sums, products and extremes take the input anywhere but in their first place."""
        anywhere = kind in ("Add", "Sub", "Mul", "Sum", "Max", "Min")
        if not anywhere and any(isinstance(each, Varying) for each in inputs[1:]):
            raise NotExactError(f"the ONNX graph uses {kind} in a way that is not read")
        made: Varying = getattr(self, f"_{kind.lower()}")(settings, *inputs)
        return made

    def combined(self, parts: list[tuple[Varying, Array, Any]], bias: Any) -> Varying:
        """The sum of each value's units at an index, times a factor, plus a bias, broadcast."""
        shapes = [np.shape(array) for _, *arrays in parts for array in arrays]
        shape = np.broadcast_shapes(np.shape(bias), *shapes)
        shifted = self.batch > 1 and any(index.ndim != len(shape) for _, index, _ in parts)
        if shape[0] != 1 or shifted:
            raise NotExactError(MIXES)
        terms: dict[int, Any] = {}
        for value, index, factor in parts:
            flat = [np.broadcast_to(array, shape).ravel() for array in (index, factor)]
            term = selection(flat[0], value.size, flat[1])
            terms[value.number] = terms[value.number] + term if value.number in terms else term
        offset = np.broadcast_to(bias, shape).ravel().astype(np.float64)
        return Varying(self.builder.linear(terms, offset), shape)

    def scaled(self, x: Varying, factor: Array | float, bias: Array | float = 0) -> Varying:
        return self.combined([(x, x.units, factor)], bias)

    def _add(self, _: Record, a: Any, b: Any, sign: int = 1) -> Varying:
        terms = [(a, 1), (b, sign)]
        parts = [(each, each.units, factor) for each, factor in terms if isinstance(each, Varying)]
        constants = (factor * each for each, factor in terms if not isinstance(each, Varying))
        return self.combined(parts, sum(constants))

    def _sub(self, settings: Record, a: Any, b: Any) -> Varying:
        return self._add(settings, a, b, -1)

    def _sum(self, settings: Record, *terms: Any) -> Varying:
        first, *rest = sorted(terms, key=lambda each: not isinstance(each, Varying))
        return cast(Varying, functools.reduce(functools.partial(self._add, settings), rest, first))

    def _max(self, settings: Record, *terms: Any, sign: int = 1) -> Varying:
        """max(a, b) is a + relu(b - a), and min(a, b) is a - relu(a - b)."""
        best, *rest = sorted(terms, key=lambda each: not isinstance(each, Varying))
        for other in rest:
            excess = self._activated(self._sub(settings, *(other, best)[::sign]))
            best = self._add(settings, best, excess, sign)
        return cast(Varying, best)

    def _min(self, settings: Record, *terms: Any) -> Varying:
        return self._max(settings, *terms, sign=-1)

    def _mul(self, _: Record, a: Any, b: Any) -> Varying:
        return self.scaled(a, b) if isinstance(a, Varying) else self.scaled(b, a)

    def _div(self, _: Record, x: Varying, divisor: Array) -> Varying:
        return self.scaled(x, 1 / divisor.astype(np.float64))

    def _neg(self, _: Record, x: Varying) -> Varying:
        return self.scaled(x, -1)

    def _scaler(self, settings: Record, x: Varying) -> Varying:
        if len(x.shape) != 2 or len(settings) != 2:
            raise NotExactError("the ONNX graph uses Scaler in a way that is not read")
        scale = np.array(settings["scale"])
        return self.scaled(x, scale, -scale * settings["offset"])

    def _batchnormalization(self, settings: Record, x: Varying, *constants: Array) -> Varying:
        per_channel = (-1,) + (1,) * (len(x.shape) - 2)
        scale, bias, mean, variance = (c.astype(np.float64).reshape(per_channel) for c in constants)
        factor = scale / np.sqrt(variance + settings.get("epsilon", float(np.float32(1e-5))))
        return self.scaled(x, factor, bias - mean * factor)

    def _matmul(self, _: Record, x: Varying, weights: Array) -> Varying:
        if weights.ndim > 2 or len(x.shape) < 2:
            raise NotExactError("the ONNX graph uses MatMul in a way that is not read")
        matrix: Any = weights.astype(np.float64).reshape(len(weights), -1)
        if x.size > len(weights):
            matrix = sparse.kron(sparse.eye_array(x.size // len(weights)), matrix, format="csr")
        return Varying(self.builder.linear({x.number: matrix}), (*x.shape[:-1], *weights.shape[1:]))

    def _linearregressor(self, settings: Record, x: Varying) -> Varying:
        if settings.get("post_transform", b"NONE") != b"NONE":
            raise NotExactError("the ONNX graph's LinearRegressor has a post_transform")
        return self._linear(settings, x, settings.get("targets", 1))

    def _linearclassifier(self, settings: Record, x: Varying) -> Varying:
        """Exporters write a binary model as two opposite scores."""
        bias, transform = settings.get("intercepts", ()), settings.get("post_transform", b"NONE")
        if len(bias) < 2 or transform not in _TRANSFORMS:
            raise NotExactError("the ONNX graph uses LinearClassifier in a way that is not read")
        scores, link = self._linear(settings, x, len(bias)), _TRANSFORMS[transform]
        terms = np.column_stack([np.reshape(settings["coefficients"], (len(bias), -1)), bias])
        opposite = len(bias) == 2 and not terms.sum(axis=0).any()
        whole = link is links.softmax or (link is links.sigmoid and opposite)
        return replace(scores, link=link, sums_to_one=whole)

    def _linear(self, settings: Record, x: Varying, width: int) -> Varying:
        weights, bias = np.array(settings["coefficients"]), settings.get("intercepts", [0] * width)
        if len(x.shape) != 2 or weights.size != width * x.size or len(bias) != width:
            raise NotExactError("the ONNX graph's linear model does not fit its input")
        matrix = weights.reshape(width, -1).T
        return Varying(self.builder.linear({x.number: matrix}, np.array(bias, float)), (1, width))

    def _gemm(
        self, settings: Record, x: Varying, weights: Array, bias: Array | None = None
    ) -> Varying:
        product = self._matmul(settings, x, weights.T if settings.get("transB") else weights)
        offset = 0 if bias is None else settings.get("beta", 1) * bias.astype(np.float64)
        return self.scaled(product, settings.get("alpha", 1), offset)

    def _activated(
        self, x: Varying, low: float = 0, high: float = np.inf, leak: Array | float = 0
    ) -> Varying:
        if np.shape(leak)[: -len(x.shape) + 1 or None] not in ((), (1,)):
            raise NotExactError(MIXES)
        leaks = np.broadcast_to(leak, x.shape).ravel().astype(np.float64)
        return Varying(self.builder.activation(x.number, float(low), float(high), leaks), x.shape)

    def _relu(self, _: Record, x: Varying) -> Varying:
        return self._activated(x)

    def _abs(self, _: Record, x: Varying) -> Varying:
        return self._activated(x, leak=-1)

    def _leakyrelu(self, settings: Record, x: Varying) -> Varying:
        return self._activated(x, leak=settings.get("alpha", np.float32(0.01)))

    def _prelu(self, _: Record, x: Varying, slope: Array) -> Varying:
        return self._activated(x, leak=slope)

    def _clip(
        self, settings: Record, x: Varying, low: Array | None = None, high: Array | None = None
    ) -> Varying:
        least = settings.get("min", -np.inf) if low is None else low.item()
        return self._activated(
            x, least, settings.get("max", np.inf) if high is None else high.item()
        )

    def _windows(
        self, settings: Record, x: Varying, kernel: Sequence[int]
    ) -> tuple[Array, tuple[int, ...]]:
        """The units under each window, and the sizes of the axes that the windows leave."""
        axes, sizes = len(kernel), np.array(x.shape[2:])
        stride, gap = (np.array(settings.get(key, [1] * axes)) for key in ("strides", "dilations"))
        reach, pads = (np.array(kernel) - 1) * gap + 1, settings.get("pads", [0] * 2 * axes)
        before, total = np.array(pads[:axes]), np.add(pads[:axes], pads[axes:])
        if (mode := settings.get("auto_pad", b"")).startswith(b"SAME"):
            total = np.maximum(0, (-(-sizes // stride) - 1) * stride + reach - sizes)
            before = (total + (mode == b"SAME_LOWER")) // 2
        elif mode == b"VALID":
            before, total = 0 * before, 0 * total
        room = sizes + total - reach
        pooled = (-(-room // stride) if settings.get("ceil_mode") else room // stride) + 1
        pooled -= bool(settings.get("ceil_mode")) & ((pooled - 1) * stride >= sizes + before)
        pooled = np.maximum(pooled, 1)  # onnxruntime lets a lone window overhang its input.
        geometry = [np.asarray(each).tolist() for each in (pooled, kernel, stride, before, gap)]
        return pooling_windows(x.shape, *geometry), tuple(geometry[0])

    def _weighted(
        self, x: Varying, windows: Array, weights: Array | float, bias: Array | float = 0.0
    ) -> int:
        """For each row of `windows`, the weighted sum of its units."""
        outputs, taps = np.nonzero(windows >= 0)
        entries = np.broadcast_to(weights, windows.shape)[outputs, taps].astype(np.float64)
        matrix = sparse.csr_array(
            (entries, (windows[outputs, taps], outputs)), (x.size, len(windows))
        )
        return self.builder.linear({x.number: matrix}, bias)

    def _conv(
        self, settings: Record, x: Varying, kernels: Array, bias: Array | None = None
    ) -> Varying:
        windows, pooled = self._windows(settings, x, kernels.shape[2:])
        groups, places, filters = settings.get("group", 1), math.prod(pooled), len(kernels)
        if kernels.size * places > _MOST_ENTRIES:
            raise NotExactError("the ONNX graph's convolutions are too large to read")
        by_group = windows.reshape(groups, -1, places, windows.shape[1]).swapaxes(1, 2)
        taps = np.repeat(by_group, filters // groups, axis=0).reshape(filters * places, -1)
        weights = np.repeat(kernels.reshape(filters, -1), places, axis=0)
        offset = 0.0 if bias is None else np.repeat(bias.astype(np.float64), places)
        return Varying(self._weighted(x, taps, weights, offset), (1, filters, *pooled))

    def _maxpool(self, settings: Record, x: Varying) -> Varying:
        windows, pooled = self._windows(settings, x, settings["kernel_shape"])
        # The last and the first unit under each window tell where onnxruntime puts it.
        ends = windows.max(axis=1), -np.where(windows < 0, x.size, windows).min(axis=1)
        for sign, end in zip((1, -1), ends, strict=True):
            if not np.array_equal(self._pooled("MaxPool", settings, sign * x.units), end):
                raise NotExactError("the ONNX graph uses MaxPool in a way that is not read")
        return Varying(self.builder.maximum(x.number, windows), (*x.shape[:2], *pooled))

    def _averagepool(self, settings: Record, x: Varying) -> Varying:
        windows, pooled = self._windows(settings, x, settings["kernel_shape"])
        # Whether a window's overhang counts varies, so the divisors come from onnxruntime itself.
        shares, inside = self._pooled("AveragePool", settings, np.ones(x.shape)), windows >= 0
        if len(shares) != len(windows) or not (shares > 0).all():
            raise NotExactError("the ONNX graph uses AveragePool in a way that is not read")
        weights = 1 / np.round(inside.sum(axis=1) / shares)[:, None]
        return Varying(self._weighted(x, windows, weights), (*x.shape[:2], *pooled))

    def _pooled(self, kind: str, settings: Record, values: Array) -> Array:
        node = onnx.helper.make_node(kind, ["x"], ["y"], **settings)
        return self.operators.run(node, [values.astype(np.float32)])[0].ravel()

    def _reduced(self, settings: Record, x: Varying, axes: Any, how: str) -> Varying:
        axes = np.ravel(settings.get("axes", []) if axes is None else axes).astype(np.int64)
        if not len(axes) and settings.get("noop_with_empty_axes"):
            return x
        over = sorted(set((axes % len(x.shape)).tolist()))
        if 0 in over or not over:
            raise NotExactError(MIXES)
        shape = x.units.sum(axis=tuple(over), keepdims=bool(settings.get("keepdims", 1))).shape
        windows = np.moveaxis(x.units, over, range(-len(over), 0)).reshape(math.prod(shape), -1)
        if how == "max":
            return Varying(self.builder.maximum(x.number, windows), shape)
        return Varying(
            self._weighted(x, windows, 1 if how == "sum" else 1 / windows.shape[1]), shape
        )

    def _reducemean(self, settings: Record, x: Varying, axes: Any = None) -> Varying:
        return self._reduced(settings, x, axes, "mean")

    def _reducesum(self, settings: Record, x: Varying, axes: Any = None) -> Varying:
        return self._reduced(settings, x, axes, "sum")

    def _reducemax(self, settings: Record, x: Varying, axes: Any = None) -> Varying:
        return self._reduced(settings, x, axes, "max")

    def _globalaveragepool(self, _: Record, x: Varying) -> Varying:
        return self._reducemean({}, x, range(2, len(x.shape)))

    def _globalmaxpool(self, _: Record, x: Varying) -> Varying:
        return self._reducemax({}, x, range(2, len(x.shape)))
