"""Following each element through the operators that stand before and after a model in ONNX.

The graph is run once on a few rows, which gives every constant, type and shape. Only dependence is
worked out here, and never a value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from paribus.core.aliases import Level, Record
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir.parsed import Dependence, ModelInput
from paribus.models.onnx import cells
from paribus.models.onnx.cells import Cell
from paribus.models.onnx.feed import Tensors, count_of
from paribus.models.onnx.operators import ENSEMBLES, LINEAR, Operators
from paribus.models.onnx.steps import MIXES

_RESHAPES = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_PICKS = ("Gather", "ArrayFeatureExtractor", "Slice", "Split", "Transpose")
_REDUCTIONS = ("ArgMax", "ArgMin", "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
_ROWWISE = (*ENSEMBLES, *LINEAR, "Normalizer", "Softmax", "LogSoftmax", "MatMul")
_ENCODERS = ("OneHotEncoder", "LabelEncoder", "CategoryMapper")
_ELEMENTWISE = (
    *("Add", "Sub", "Mul", "Div", "Sum", "Neg", "Abs", "Min", "Max", "Clip", "Relu", "Pow"),
    *("Exp", "Log", "Sqrt", "Sigmoid", "Tanh", "Floor", "Ceil", "Round", "Reciprocal", "Sign"),
    *("Not", "And", "Or", "Where", "IsNaN", "Scaler", "Binarizer", *cells.COMPARISONS),
)
_BY_BATCH = "the ONNX graph computes with the size of the batch"
_CONSTANT = -1


@dataclass(frozen=True)
class Traced:
    """A tensor's cells, and the row of the batch that each comes from."""

    cells: Array
    rows: Array

    def moved(self, move: Callable[[Array], Array]) -> "Traced":
        return Traced(move(self.cells), move(self.rows))


class Tracer:
    """`values` has every tensor of one run. The elements of `sources` are numbered as columns."""

    def __init__(self, operators: Operators, values: Tensors, sources: Tensors) -> None:
        self.operators, self.values, self.count = operators, values, count_of(sources)
        self.traced: dict[str, Traced] = {}
        self.sized: set[str] = set()
        """The constants that depend on the size of the batch."""
        self.filled: set[str] = set()
        """Those of them that repeat one value."""
        self.levels: dict[int, dict[Level, None]] = {}
        self.parsed_text: set[int] = set()
        first = 0
        for name, sample in sources.items():
            width = sample.size // self.count
            line = [
                _column(first + at, cells.TensorColumn(name, at), sample.dtype)
                for at in range(width)
            ]
            self.traced[name], first = self._repeated(line, sample.shape), first + width

    def follow(self, nodes: Sequence[onnx.NodeProto]) -> "Tracer":
        for node in nodes:
            if any(name in self.traced for name in node.input):
                self._apply(node, self.operators.settings(node, tabular=True))
            else:
                self._constant(node)
        return self

    def line(self, name: str) -> list[object]:
        """The cells of one row of a tensor in which each row comes from that row alone."""
        if name not in self.traced:
            raise NotExactError("a part of the ONNX graph does not depend on its input")
        tensor = self.traced[name]
        if not self._is_by_row(tensor.rows):
            raise NotExactError(MIXES)
        first, *others = tensor.cells.reshape(self.count, -1).tolist()
        if any(other != first for other in others):
            raise NotExactError(MIXES)
        return list(first)

    def _is_by_row(self, rows: Array) -> bool:
        if rows.shape[:1] != (self.count,):
            return False
        lines = rows.reshape(self.count, -1)
        return bool(((lines == np.arange(self.count)[:, None]) | (lines == _CONSTANT)).all())

    def _repeated(self, line: Sequence[object], shape: tuple[int, ...]) -> Traced:
        every = np.tile(np.array(line, dtype=object), self.count).reshape(shape)
        return Traced(every, np.arange(self.count).repeat(len(line)).reshape(shape))

    def _constant(self, node: onnx.NodeProto) -> None:
        if not self.operators.is_repeatable(node):
            self.operators.settings(node, tabular=True)
        if self.sized & set(node.input):
            self.sized.update(node.output)
            if node.op_type == "ConstantOfShape":
                self.filled.update(node.output)

    def _operand(self, name: str) -> Traced:
        if name in self.traced:
            return self.traced[name]
        return _fixed(self.values[name])

    def _apply(self, node: onnx.NodeProto, settings: Record) -> None:
        kind = node.op_type
        if kind == "Shape":
            self.sized.update(node.output)
            return
        sized = self.sized & set(node.input)
        if sized - (self.filled if kind in _ELEMENTWISE else set()) and kind != "Reshape":
            raise NotExactError(_BY_BATCH)
        self._note_text(node)
        if kind in _ELEMENTWISE:
            made = [self._elementwise(kind, self._operands(node, settings), node.output[0])]
        elif kind == "Concat":
            parts, axis = list(map(self._operand, node.input)), settings["axis"]
            every, rows = [each.cells for each in parts], [each.rows for each in parts]
            made = [Traced(np.concatenate(every, axis), np.concatenate(rows, axis))]
        elif node.input[0] not in self.traced and kind in _PICKS[:2]:
            made = [self._looked_up(node)]
        elif any(name in self.traced for name in node.input[1:]):
            raise _unread(kind)
        else:
            made = self._of_one(node, settings, self.traced[node.input[0]])
        for name, each in zip(node.output, made, strict=True):
            if name:
                self.traced[name] = _shaped(each, self.values[name].shape, kind)

    def _of_one(self, node: onnx.NodeProto, settings: Record, x: Traced) -> list[Traced]:
        """An operator that takes the input in its first place only."""
        kind, result = node.op_type, node.output[-1]
        if kind in _RESHAPES:
            return [x]
        if kind in _PICKS:
            return self._picked(node, settings, x)
        if kind in _REDUCTIONS:
            return [self._reduced(node, settings, x)]
        if kind in _ROWWISE:
            return self._rowwise(node, settings, x)
        if kind in _ENCODERS:
            return [self._encoded(node, settings, x)]
        if kind == "Cast":
            old, new = self.values[node.input[0]].dtype, self.values[result].dtype
            return [self._each(x, result, lambda cell: cells.converted(cell, old, new))]
        if kind == "Imputer":
            floats = "imputed_value_floats" in settings
            replaced = settings.get("replaced_value_float", 0.0) if floats else 0.0
            return [self._each(x, result, lambda cell: cells.imputed(cell, replaced))]
        raise NotExactError(f"the ONNX graph uses {kind}, which is not read")

    def _operands(self, node: onnx.NodeProto, settings: Record) -> list[Traced]:
        """Its inputs, then the attributes that act as further ones."""
        names = ("offset", "scale", "min", "max")
        given = [settings[name] for name in names if name in settings]
        if node.op_type == "Scaler" and len(given) != 2:
            raise _unread("Scaler")
        if node.op_type == "Binarizer":
            given = [settings.get("threshold", 0.0)]
        operands = [self._operand(name) for name in node.input if name]
        return operands + [_fixed(np.array(each)) for each in given]

    def _elementwise(self, kind: str, operands: list[Traced], result: str) -> Traced:
        dtype = self.values[result].dtype
        rows = _one_row(np.stack(np.broadcast_arrays(*(each.rows for each in operands)), -1))

        def rule(group: Sequence[object], place: cells.TensorColumn) -> object:
            made = cells.calculated(kind, group, place, dtype)
            filled_in = kind == "Where" and dtype == object and isinstance(group[1], str)  # noqa: E721
            return group[2] if filled_in and _is_text(group[2], made) else made

        return self._computed([each.cells for each in operands], rows, result, rule)

    def _each(self, x: Traced, result: str, rule: Callable[[Cell], object]) -> Traced:
        def of_group(group: Sequence[object], _: cells.TensorColumn) -> object:
            return rule(group[0]) if isinstance(group[0], Cell) else None

        return self._computed([x.cells], x.rows, result, of_group)

    def _computed(
        self,
        operands: list[Array],
        rows: Array,
        result: str,
        rule: Callable[[Sequence[object], cells.TensorColumn], object],
    ) -> Traced:
        """A place can be named only in a tensor whose rows are those of the batch."""
        groups = zip(*(np.broadcast_to(each, rows.shape).ravel() for each in operands), strict=True)
        by_row, width = self._is_by_row(rows), max(rows.size // self.count, 1)
        made, values = np.empty(rows.size, dtype=object), self.values[result].ravel().tolist()
        for at, group in enumerate(groups):
            cell = rule(group, place := cells.TensorColumn(result, at % width))
            if not isinstance(cell, Cell):
                made[at] = values[at]
            elif by_row:
                made[at] = replace(cell, place=place)
            else:
                made[at] = Cell(ModelInput.mixing([cell.input], MIXES))
        return Traced(made.reshape(rows.shape), rows)

    def _picked(self, node: onnx.NodeProto, settings: Record, x: Traced) -> list[Traced]:
        """Where cells go is found by running the operator on their numbers."""
        rest = [self.values[name] if name else None for name in node.input[1:]]
        if node.op_type == "ArrayFeatureExtractor":
            axes = [-1]
        elif node.op_type == "Slice":
            listed = rest[2] if len(rest) > 2 else settings.get("axes")
            axes = [0] if listed is None else list(listed)
            if listed is None and len(settings.get("starts") or self.values[node.input[1]]) > 1:
                axes = [0, 1]
        else:
            axes = [] if node.op_type == "Transpose" else [settings.get("axis", 0)]
        for axis in axes:
            _one_row(np.moveaxis(x.rows, axis, -1))
        numbers = np.arange(x.rows.size).reshape(x.rows.shape)
        if node.op_type in _PICKS[:2]:
            indices = [np.take(numbers, self.values[node.input[1]], axes[0])]
        else:
            indices = self.operators.run(node, [numbers, *rest])
        return [Traced(x.cells.ravel()[index], x.rows.ravel()[index]) for index in indices]

    def _looked_up(self, node: onnx.NodeProto) -> Traced:
        """The input picks from a constant list."""
        index = self.traced[node.input[1]]
        if self.values[node.input[0]].ndim != 1:
            raise _unread(node.op_type)
        index = _shaped(index, self.values[node.output[0]].shape, node.op_type)
        return self._each(index, node.output[0], lambda x: cells.combined(node.op_type, [x]))

    def _reduced(self, node: onnx.NodeProto, settings: Record, x: Traced) -> Traced:
        if node.op_type.startswith("Arg"):
            axes = [settings.get("axis", 0)]
        else:
            given = len(node.input) > 1 and node.input[1]
            axes = list(self.values[node.input[1]] if given else settings.get("axes", []))
        if len(axes) != 1:
            raise _unread(node.op_type)
        shape = self.values[node.output[0]].shape
        x = x.moved(lambda each: np.moveaxis(each, axes[0], -1).reshape(*shape, -1))
        return self._computed(
            list(np.moveaxis(x.cells, -1, 0)),
            _one_row(x.rows),
            node.output[0],
            lambda group, _: cells.combined(node.op_type, group),
        )

    def _rowwise(self, node: onnx.NodeProto, settings: Record, x: Traced) -> list[Traced]:
        """Each result depends on all of its row."""
        batched = any(self.values[name].ndim > 2 for name in node.input)
        if x.rows.ndim != 2 or batched or settings.get("axis", 1) not in (1, -1):
            raise _unread(node.op_type)
        cell = cells.combined(node.op_type, self.line(node.input[0]))
        samples = [self.values[name] for name in node.output]
        return [self._repeated([cell] * (each.size // self.count), each.shape) for each in samples]

    def _encoded(self, node: onnx.NodeProto, settings: Record, x: Traced) -> Traced:
        kind, result = node.op_type, node.output[0]
        is_text = self.values[node.input[0]].dtype == object
        keys = _keys(settings, is_text)
        if is_text or (kind == "OneHotEncoder" and not settings.get("zeros", 1)):
            for cell in x.cells.ravel():
                if isinstance(cell, Cell) and cell.verbatim:
                    self.levels.setdefault(min(cell.input.sources), {}).update(dict.fromkeys(keys))
        numbers = [float(key) for key in keys if isinstance(key, int | float)]
        if kind != "OneHotEncoder":
            return self._each(x, result, lambda cell: cells.stepped(kind, cell, numbers))
        # It truncates a float, so that all values up to the next whole number are alike.
        edges = [number + step for number in numbers for step in (-1, 0, 1)]
        steps = np.frompyfunc(
            lambda cell: cells.stepped(kind, cell, edges) if isinstance(cell, Cell) else None, 1, 1
        )
        every = Traced(steps(x.cells), x.rows)
        return every.moved(lambda each: np.repeat(each[..., None], len(keys), axis=-1))

    def _note_text(self, node: onnx.NodeProto) -> None:
        """Text that is parsed or compared may matter beyond the levels that an encoder lists."""
        if node.op_type in ("Cast", "Equal") and self.values[node.output[0]].dtype != object:
            for name in set(node.input) & set(self.traced):
                if self.values[name].dtype == object:
                    every = self.traced[name].cells.ravel()
                    self.parsed_text.update(
                        *(c.input.sources for c in every if isinstance(c, Cell))
                    )


def _column(column: int, place: cells.TensorColumn, dtype: np.dtype) -> Cell:
    own = ModelInput(frozenset([column]))
    if dtype in (np.float32, np.float64, np.int64):
        return Cell(own, place, verbatim=True, rounded=dtype == np.float32)
    if dtype == np.int32:  # Its ends can be reached.
        return Cell(own.through(Dependence.MONOTONE), place, verbatim=True)
    reason = f"the ONNX graph takes it as {'text' if dtype.kind == 'O' else dtype}"
    return Cell(own.through(Dependence.UNKNOWN, reason=reason), verbatim=True)


def _is_text(kept: object, made: object) -> bool:
    """Whether a Where only fills in gaps in one column of text, which then keeps its levels."""
    if not isinstance(kept, Cell) or not isinstance(made, Cell):
        return False
    return kept.input.shape == Dependence.UNKNOWN and kept.input.sources == made.input.sources


def _fixed(value: Array) -> Traced:
    return Traced(value.astype(object), np.full(value.shape, _CONSTANT))


def _one_row(rows: Array) -> Array:
    """The row that all the elements along the last axis come from."""
    last = rows.max(axis=-1, keepdims=True)
    if ((rows != last) & (rows != _CONSTANT)).any():
        raise NotExactError(MIXES)
    return np.asarray(last[..., 0])


def _shaped(x: Traced, shape: tuple[int, ...], kind: str) -> Traced:
    if x.rows.size != np.prod(shape):
        raise _unread(kind)
    return x.moved(lambda each: np.asarray(each).reshape(shape))


def _keys(settings: Record, is_text: bool) -> list[Level]:
    """The values that an encoder tells apart."""
    if "keys_tensor" in settings:
        return list(onnx.numpy_helper.to_array(settings["keys_tensor"]).tolist())
    names = ("cats_strings", "keys_strings") if is_text else ("cats_int64s", "keys_int64s")
    keys = [key for name in (*names, "keys_floats") for key in settings.get(name, ())]
    return [key.decode() if isinstance(key, bytes) else key for key in keys]


def _unread(kind: str) -> NotExactError:
    return NotExactError(f"the ONNX graph uses {kind} in a way that is not read")
