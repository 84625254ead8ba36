"""Reading an ONNX graph of piecewise-linear operations into a Network."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from scipy import sparse

from paribus.core import links
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.core.network import Builder, Network, pooling_windows, selection

_MOVES = (
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather"),
    *("Concat", "Pad", "Split", "Expand", "Dropout"),
)
_LINKS = {"Sigmoid": links.sigmoid, "Softmax": links.softmax, "LogSoftmax": links.log_softmax}
_MOST_ENTRIES = 50_000_000


@dataclass(frozen=True)
class _Value:
    """A tensor that depends on the input: its value in the network, and its shape for one row."""

    number: int
    shape: tuple[int, ...]
    link: links.Link | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def units(self) -> Array:
        return np.arange(self.size).reshape(self.shape)


def read_graph(
    model: Any, source: str, shape: tuple[int, ...], result: str
) -> tuple[Network, links.Link]:
    reader = _Reader(model, shape)
    known: dict[str, Any] = {"": None, source: _Value(0, (1, *shape[1:]))}
    known |= {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    for node in _needed(model.graph.node, result):
        made = reader.apply(node, [known[name] for name in node.input])
        known.update(zip(node.output, made, strict=False))
    final = known[result]
    if not isinstance(final, _Value):
        raise NotExactError("the ONNX graph's output does not depend on its input")
    return reader.builder.finish(final.number), final.link or links.identity


def _needed(nodes: Any, result: str) -> list[Any]:
    wanted, kept = {result}, []
    for node in reversed(nodes):
        if wanted & set(node.output):
            wanted |= set(node.input) - {""}
            kept.append(node)
    return kept[::-1]


def _is_one(value: Any) -> bool:
    """For the other class's probability, since 1 - sigmoid(z) is sigmoid(-z)."""
    return not isinstance(value, _Value) and bool(np.all(value == 1))


class _Reader:
    def __init__(self, model: Any, shape: tuple[int, ...]) -> None:
        self.builder = Builder(math.prod(shape[1:]))
        self.batch = shape[0]
        self.opsets = {each.domain: each.version for each in model.opset_import}

    def apply(self, node: Any, inputs: list[Any]) -> list[Any]:
        kind = node.op_type
        settings = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        moving = [each for each in inputs if isinstance(each, _Value)]
        if any(each.type == each.GRAPH for each in node.attribute):
            raise NotExactError(f"the ONNX graph branches or loops ({kind})")
        if not moving:
            return self._run(node, inputs)
        if kind == "Shape":
            return self._run(node, [np.empty((self.batch, *moving[0].shape[1:]), np.bool_)])
        if kind == "ZipMap" or (kind == "Cast" and settings["to"] in (1, 11)):
            return moving
        if kind in _MOVES:
            return self._moved(node, inputs, moving)
        if kind == "Sub" and _is_one(inputs[0]) and moving[0].link is links.sigmoid:
            return [replace(self._scaled(moving[0], -inputs[0]), link=links.sigmoid)]
        if any(each.link for each in moving):
            raise NotExactError("the ONNX graph goes on after a sigmoid or a softmax")
        if kind in _LINKS:
            over = moving[0].shape[settings.get("axis", -1)]
            if kind != "Sigmoid" and over != moving[0].size:
                raise NotExactError("the ONNX graph has a softmax inside it")
            return [_Value(moving[0].number, moving[0].shape, _LINKS[kind])]
        first_only = len(moving) == 1 and moving[0] is inputs[0]
        if kind not in _OPERATIONS or not (first_only or kind in ("Add", "Sub", "Mul")):
            raise NotExactError(f"the ONNX graph uses {kind}, which is not read")
        return [getattr(self, f"_{kind.lower()}")(settings, *inputs)]

    def _run(self, node: Any, inputs: list[Any]) -> list[Any]:
        feed = dict(zip(node.input, inputs, strict=True))
        return list(ReferenceEvaluator(node, opsets=self.opsets).run(None, feed))

    def _moved(self, node: Any, inputs: list[Any], moving: list[_Value]) -> list[_Value]:
        """Where units go is found by running the operation on their numbers, counted from 1."""
        data = inputs if node.op_type == "Concat" else inputs[:1]
        padded_with = inputs[2] if node.op_type == "Pad" and len(inputs) > 2 else None
        training = node.op_type == "Dropout" and len(inputs) > 2 and np.any(inputs[2])
        if len(moving) != len(data) or moving[0] is not data[0] or np.any(padded_with) or training:
            raise NotExactError(f"the ONNX graph uses {node.op_type} in a way that is not read")
        offsets = np.cumsum([1] + [each.size for each in moving])
        numbered = [
            np.repeat(each.units + offset, self.batch, axis=0).astype(np.float64)
            for each, offset in zip(moving, offsets, strict=False)
        ]
        made, results = [], self._run(node, numbered + inputs[len(data) :])
        for whole in results if node.op_type == "Split" else results[:1]:
            if len(whole) != self.batch:
                raise NotExactError("the ONNX graph mixes the rows of a batch")
            index = whole[:1].astype(np.int64)
            if len(moving) == 1 and np.array_equal(index.ravel(), moving[0].units.ravel() + 1):
                made.append(_Value(moving[0].number, index.shape, moving[0].link))
            elif (used := {each.link for each in moving}) != {None} and (
                used != {links.sigmoid} or node.op_type == "Pad"
            ):
                raise NotExactError("the ONNX graph goes on after a sigmoid or a softmax")
            else:
                parts = [
                    (each, np.where((index >= low) & (index < low + each.size), index - low, -1), 1)
                    for each, low in zip(moving, offsets, strict=False)
                ]
                made.append(replace(self._combined(parts, 0), link=moving[0].link))
        return made

    def _combined(self, parts: list[tuple[_Value, Array, Any]], bias: Any) -> _Value:
        """The sum of each value's units at an index, times a factor, plus a bias, broadcast."""
        shapes = [np.shape(array) for _, *arrays in parts for array in arrays]
        shape = np.broadcast_shapes(np.shape(bias), *shapes)
        if shape[0] != 1:
            raise NotExactError("the ONNX graph mixes the rows of a batch")
        terms: dict[int, Any] = {}
        for value, index, factor in parts:
            flat = [np.broadcast_to(array, shape).ravel() for array in (index, factor)]
            term = selection(flat[0], value.size, flat[1])
            terms[value.number] = terms[value.number] + term if value.number in terms else term
        offset = np.broadcast_to(bias, shape).ravel().astype(np.float64)
        return _Value(self.builder.linear(terms, offset), shape)

    def _scaled(self, x: _Value, factor: Any, bias: Any = 0) -> _Value:
        return self._combined([(x, x.units, factor)], bias)

    def _add(self, _: Any, a: Any, b: Any, sign: int = 1) -> _Value:
        terms = [(a, 1), (b, sign)]
        parts = [(each, each.units, factor) for each, factor in terms if isinstance(each, _Value)]
        constants = (factor * each for each, factor in terms if not isinstance(each, _Value))
        return self._combined(parts, sum(constants))

    def _sub(self, settings: Any, a: Any, b: Any) -> _Value:
        return self._add(settings, a, b, -1)

    def _mul(self, _: Any, a: Any, b: Any) -> _Value:
        if isinstance(a, _Value) and isinstance(b, _Value):
            raise NotExactError("the ONNX graph multiplies two values that depend on its input")
        return self._scaled(a, b) if isinstance(a, _Value) else self._scaled(b, a)

    def _div(self, _: Any, x: _Value, divisor: Array) -> _Value:
        return self._scaled(x, 1 / divisor.astype(np.float64))

    def _neg(self, _: Any, x: _Value) -> _Value:
        return self._scaled(x, -1)

    def _scaler(self, settings: Any, x: _Value) -> _Value:
        scale = np.array(settings["scale"])
        return self._scaled(x, scale, -scale * settings["offset"])

    def _batchnormalization(self, settings: Any, x: _Value, *constants: Array) -> _Value:
        per_channel = (-1,) + (1,) * (len(x.shape) - 2)
        scale, bias, mean, variance = (c.astype(np.float64).reshape(per_channel) for c in constants)
        factor = scale / np.sqrt(variance + settings.get("epsilon", 1e-5))
        return self._scaled(x, factor, bias - mean * factor)

    def _matmul(self, _: Any, x: _Value, weights: Array) -> _Value:
        if weights.ndim != 2:
            raise NotExactError("the ONNX graph uses MatMul in a way that is not read")
        matrix: Any = weights.astype(np.float64)
        if x.size > len(weights):
            matrix = sparse.kron(sparse.eye_array(x.size // len(weights)), matrix, format="csr")
        return _Value(self.builder.linear({x.number: matrix}), (*x.shape[:-1], weights.shape[1]))

    def _gemm(self, settings: Any, x: _Value, weights: Array, bias: Any = None) -> _Value:
        if settings.get("transA"):
            raise NotExactError("the ONNX graph mixes the rows of a batch")
        product = self._matmul(settings, x, weights.T if settings.get("transB") else weights)
        offset = 0 if bias is None else settings.get("beta", 1) * bias.astype(np.float64)
        return self._scaled(product, settings.get("alpha", 1), offset)

    def _bent(self, x: _Value, low: float = 0, high: float = np.inf, leak: Any = 0) -> _Value:
        leaks = np.broadcast_to(leak, x.shape).ravel().astype(np.float64)
        return _Value(self.builder.bend(x.number, float(low), float(high), leaks), x.shape)

    def _relu(self, _: Any, x: _Value) -> _Value:
        return self._bent(x)

    def _abs(self, _: Any, x: _Value) -> _Value:
        return self._bent(x, leak=-1)

    def _leakyrelu(self, settings: Any, x: _Value) -> _Value:
        return self._bent(x, leak=settings.get("alpha", 0.01))

    def _prelu(self, _: Any, x: _Value, slope: Array) -> _Value:
        return self._bent(x, leak=slope)

    def _clip(self, settings: Any, x: _Value, low: Any = None, high: Any = None) -> _Value:
        low = settings.get("min", -np.inf) if low is None else low.item()
        return self._bent(x, low, settings.get("max", np.inf) if high is None else high.item())

    def _windows(self, settings: Any, x: _Value, kernel: Any) -> tuple[Array, tuple[int, ...]]:
        """The units under each window, and the sizes of the axes that the windows leave."""
        axes, sizes = len(kernel), np.array(x.shape[2:])
        stride, gap = (np.array(settings.get(key, [1] * axes)) for key in ("strides", "dilations"))
        reach, pads = (np.array(kernel) - 1) * gap + 1, settings.get("pads", [0] * 2 * axes)
        before, total = np.array(pads[:axes]), np.add(pads[:axes], pads[axes:])
        if (mode := settings.get("auto_pad", b"")).startswith(b"SAME"):
            total = np.maximum(0, (-(-sizes // stride) - 1) * stride + reach - sizes)
            before = (total + (mode == b"SAME_LOWER")) // 2
        room = sizes + total - reach
        pooled = (-(-room // stride) if settings.get("ceil_mode") else room // stride) + 1
        pooled -= bool(settings.get("ceil_mode")) & ((pooled - 1) * stride >= sizes + before)
        geometry = [np.asarray(each).tolist() for each in (pooled, kernel, stride, before, gap)]
        return pooling_windows(x.shape, *geometry), tuple(geometry[0])

    def _weighted(self, x: _Value, windows: Array, weights: Any, bias: Any = 0.0) -> int:
        """For each row of `windows`, the weighted sum of its units."""
        outputs, taps = np.nonzero(windows >= 0)
        entries = np.broadcast_to(weights, windows.shape)[outputs, taps].astype(np.float64)
        matrix = sparse.csr_array(
            (entries, (windows[outputs, taps], outputs)), (x.size, len(windows))
        )
        return self.builder.linear({x.number: matrix}, bias)

    def _conv(self, settings: Any, x: _Value, kernels: Array, bias: Any = None) -> _Value:
        windows, pooled = self._windows(settings, x, kernels.shape[2:])
        groups, places, filters = settings.get("group", 1), math.prod(pooled), len(kernels)
        if kernels.size * places > _MOST_ENTRIES:
            raise NotExactError("the ONNX graph's convolutions are too large to read")
        by_group = windows.reshape(groups, -1, places, windows.shape[1]).swapaxes(1, 2)
        taps = np.repeat(by_group, filters // groups, axis=0).reshape(filters * places, -1)
        weights = np.repeat(kernels.reshape(filters, -1), places, axis=0)
        offset = 0.0 if bias is None else np.repeat(bias.astype(np.float64), places)
        return _Value(self._weighted(x, taps, weights, offset), (1, filters, *pooled))

    def _maxpool(self, settings: Any, x: _Value) -> _Value:
        windows, pooled = self._windows(settings, x, settings["kernel_shape"])
        return _Value(self.builder.maximum(x.number, windows), (*x.shape[:2], *pooled))

    def _averagepool(self, settings: Any, x: _Value) -> _Value:
        windows, pooled = self._windows(settings, x, settings["kernel_shape"])
        counted = (windows >= 0) | bool(settings.get("count_include_pad"))
        weights = 1 / counted.sum(axis=1, keepdims=True)
        return _Value(self._weighted(x, windows, weights), (*x.shape[:2], *pooled))

    def _reducemean(self, settings: Any, x: _Value, axes: Any = None, top: bool = False) -> _Value:
        over = (
            np.array(settings.get("axes", [0]) if axes is None else axes) % len(x.shape)
        ).tolist()
        if 0 in over or not over:
            raise NotExactError("the ONNX graph mixes the rows of a batch")
        summed = x.units.sum(axis=tuple(over), keepdims=True)
        shape = (summed if settings.get("keepdims", 1) else summed.squeeze(tuple(over))).shape
        windows = np.moveaxis(x.units, over, range(-len(over), 0)).reshape(math.prod(shape), -1)
        if top:
            return _Value(self.builder.maximum(x.number, windows), shape)
        return _Value(self._weighted(x, windows, 1 / windows.shape[1]), shape)

    def _reducemax(self, settings: Any, x: _Value, axes: Any = None) -> _Value:
        return self._reducemean(settings, x, axes, top=True)

    def _globalaveragepool(self, _: Any, x: _Value) -> _Value:
        return self._reducemean({}, x, range(2, len(x.shape)))

    def _globalmaxpool(self, _: Any, x: _Value) -> _Value:
        return self._reducemax({}, x, range(2, len(x.shape)))


_OPERATIONS = (
    *("Add", "Sub", "Mul", "Div", "Neg", "Scaler", "BatchNormalization", "MatMul", "Gemm", "Conv"),
    *("Relu", "Abs", "LeakyRelu", "PRelu", "Clip", "MaxPool", "AveragePool", "ReduceMean"),
    *("ReduceMax", "GlobalAveragePool", "GlobalMaxPool"),
)
