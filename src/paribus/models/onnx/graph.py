"""Reading an ONNX graph into a Network."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from paribus.core.aliases import Record
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir import links
from paribus.ir.network import Network
from paribus.models.onnx.curved import CurvedSteps
from paribus.models.onnx.operators import LINEAR, Operators, initializers, inlined
from paribus.models.onnx.parts import needed
from paribus.models.onnx.steps import MIXES, Varying

_MOVES = (
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather", "Concat"),
    *("Pad", "Split", "Expand", "Tile"),
)
_LINKS = {"Sigmoid": links.sigmoid, "Softmax": links.softmax, "LogSoftmax": links.log_softmax}
_BATCHES = (3, 1, 2, 4_099)
"""Sizes of batch to work shapes out for. Units are followed in the first, where rows can mix."""


@dataclass(frozen=True)
class _Sized:
    """A constant that depends on the size of the batch: its value for each of `_BATCHES`."""

    values: list[Array]


def read_graph(
    model: onnx.ModelProto, source: str, shape: tuple[int, ...], batch: int | None, result: str
) -> tuple[Network, links.Link]:
    """`shape` is that of one row, and `batch` the size that the graph insists on."""
    model = inlined(model)
    reader = _GraphReader(Operators(model), (batch,) if batch else _BATCHES, shape)
    known: dict[str, Any] = {**initializers(model.graph), "": None, source: Varying(0, (1, *shape))}
    for node in needed(model.graph.node, result, given=[source]):
        made = reader.apply(node, [_known(known, name) for name in node.input])
        # A classifier's first result is its label, which is not read.
        names = node.output[-1:] if node.op_type in LINEAR else node.output
        known.update((name, each) for name, each in zip(names, made, strict=False) if name)
    final = _known(known, result)
    if not isinstance(final, Varying):
        raise NotExactError("the ONNX graph's output does not depend on its input")
    return reader.steps.builder.finish(final.number), final.link or links.identity


def _known(known: dict[str, Any], name: str) -> Any:
    if name not in known:
        raise NotExactError(f"the ONNX graph uses {name!r}, such as a mask or an index, unread")
    return known[name]


def _is_one(value: object) -> bool:
    """For the other class's probability, since 1 - sigmoid(z) is sigmoid(-z)."""
    return isinstance(value, np.ndarray) and bool(np.all(value == 1))


def _settled(values: list[Array]) -> Array | _Sized:
    return values[0] if all(np.array_equal(values[0], each) for each in values) else _Sized(values)


def _per_row(constant: Any) -> Any:
    """A constant with a line for each row, such as `zeros_like` makes, as one such line."""
    if not isinstance(constant, _Sized):
        return constant
    line = constant.values[1]
    for size, each in zip(_BATCHES, constant.values, strict=True):
        if not line.ndim or each.shape != (size, *line.shape[1:]) or (each != line).any():
            raise NotExactError("the ONNX graph computes with the size of the batch")
    return line


class _GraphReader:
    def __init__(
        self, operators: Operators, batches: tuple[int, ...], shape: tuple[int, ...]
    ) -> None:
        self.operators, self.batches, self.batch = operators, batches, batches[0]
        self.steps = CurvedSteps(operators, (self.batch, *shape))

    def apply(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Any]:
        kind, moving = node.op_type, [each for each in inputs if isinstance(each, Varying)]
        if any(each.type in (each.GRAPH, each.GRAPHS) for each in node.attribute):
            raise NotExactError(f"the ONNX graph branches or loops ({kind})")
        if not moving:
            return self._constants(node, inputs)
        settings = self.operators.settings(node)
        if kind in ("Shape", "Size"):
            return [self._measured(kind, settings, moving[0])]
        if kind in ("Identity", "ZipMap", "Cast") or self._is_idle_dropout(kind, inputs):
            return [inputs[0]]
        if kind in _MOVES:
            return self._moved(node, settings, inputs, moving)
        return [self._computed(node, settings, list(map(_per_row, inputs)), moving)]

    def _constants(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Any]:
        if not any(isinstance(each, _Sized) for each in inputs):
            return self.operators.constant(node, inputs)
        results = [
            self.operators.constant(node, [_at(each, at) for each in inputs])
            for at in range(len(self.batches))
        ]
        return [_settled(list(values)) for values in zip(*results, strict=True)]

    def _measured(self, kind: str, settings: Record, x: Varying) -> Array | _Sized:
        shapes = [np.array([size, *x.shape[1:]], np.int64) for size in self.batches]
        part = slice(settings.get("start"), settings.get("end"))
        return _settled([each[part] if kind == "Shape" else each.prod() for each in shapes])

    def _is_idle_dropout(self, kind: str, inputs: list[Any]) -> bool:
        if kind != "Dropout":
            return False
        training = inputs[2] if len(inputs) > 2 else None
        if any(isinstance(each, Varying | _Sized) for each in inputs[1:]) or np.any(training):
            raise NotExactError("the ONNX graph uses Dropout in training mode")
        return True

    def _computed(
        self, node: onnx.NodeProto, settings: Record, inputs: list[Any], moving: list[Varying]
    ) -> Varying:
        kind = node.op_type
        if kind == "Sub" and _is_one(inputs[0]) and moving[0].link is links.sigmoid:
            return replace(self.steps.scaled(moving[0], -inputs[0]), link=links.sigmoid)
        if kind == "Normalizer":
            if settings.get("norm") != b"L1" or not moving[0].sums_to_one:
                raise NotExactError("the ONNX graph's Normalizer changes the scores")
            return moving[0]
        inputs = list(map(self.steps.unlinked, inputs))
        if kind in _LINKS:
            if kind != "Sigmoid" and not self._spans_a_row(settings, inputs[0]):
                raise NotExactError("the ONNX graph has a softmax over a part of a row")
            x: Varying = inputs[0]
            return replace(x, link=_LINKS[kind], sums_to_one=kind == "Softmax")
        if kind == "BatchNormalization" and len(node.output) > 1:
            raise NotExactError("the ONNX graph uses BatchNormalization in training mode")
        return self.steps.apply(kind, settings, inputs)

    def _spans_a_row(self, settings: Record, x: Varying) -> bool:
        """Before opset 13 a softmax takes in all the axes from its own on."""
        old = self.operators.opsets[""] < 13
        axis = settings.get("axis", 1 if old else -1) % len(x.shape)
        over = math.prod(x.shape[axis:]) if old else x.shape[axis]
        return bool(over == x.size and (axis or self.batch == 1))

    def _moved(
        self, node: onnx.NodeProto, settings: Record, inputs: list[Any], moving: list[Varying]
    ) -> list[Any]:
        """Where units go is found by running the operation on their numbers, counted from 1."""
        data = inputs if node.op_type == "Concat" else inputs[:1]
        rest, sized = inputs[len(data) :], node.op_type in ("Reshape", "Expand")
        if len(moving) != len(data) or moving[0] is not data[0]:
            raise NotExactError(f"the ONNX graph uses {node.op_type} in a way that is not read")
        rest = [_at(each, 0) if sized else _per_row(each) for each in rest]
        node, rest, filling = _unfilled(node, settings, rest)
        offsets = np.cumsum([1] + [each.size for each in moving])
        numbered = [
            np.concatenate([each.units + low + row * offsets[-1] for row in range(self.batch)])
            for each, low in zip(moving, offsets, strict=False)
        ]
        results = self.operators.run(node, [each.astype(np.float64) for each in numbered] + rest)
        indices = (self._of_one_row(whole, offsets[-1]) for whole in results)
        return [self._picked(index, moving, offsets, filling) for index in indices]

    def _of_one_row(self, whole: Array, stride: int) -> Array:
        if whole.shape[:1] != (self.batch,) or not whole.size:
            raise NotExactError(MIXES)
        index = whole[:1].astype(np.int64)
        expected = [np.where(index > 0, index + row * stride, 0) for row in range(self.batch)]
        if not np.array_equal(whole, np.concatenate(expected)) or index.max() >= stride:
            raise NotExactError(MIXES)
        return index

    def _picked(
        self, index: Array, moving: list[Varying], offsets: Array, filling: float
    ) -> Varying:
        if len(moving) == 1 and np.array_equal(index.ravel(), moving[0].units.ravel() + 1):
            return replace(moving[0], shape=index.shape, sums_to_one=False)
        used = {each.link for each in moving}
        if used != {None} and (used != {links.sigmoid} or not index.all()):
            moving = list(map(self.steps.unlinked, moving))
        parts = [
            (each, np.where((index >= low) & (index < low + each.size), index - low, -1), 1)
            for each, low in zip(moving, offsets, strict=False)
        ]
        made = self.steps.combined(parts, np.where(index == 0, filling, 0))
        return replace(made, link=moving[0].link)


def _at(constant: Any, at: int) -> Any:
    return constant.values[at] if isinstance(constant, _Sized) else constant


def _unfilled(
    node: onnx.NodeProto, settings: Record, rest: list[Any]
) -> tuple[onnx.NodeProto, list[Any], float]:
    """A Pad that fills with 0, which numbers no unit, and what it really fills with."""
    if node.op_type != "Pad":
        return node, rest, 0.0
    given = rest[1] if len(rest) > 1 else None
    filling = settings.get("value", 0.0) if given is None else given.item()
    kept = {name: value for name, value in settings.items() if name != "value"}
    bare = onnx.helper.make_node("Pad", node.input, node.output, **kept)
    return bare, [None if at == 1 else each for at, each in enumerate(rest)], float(filling)
