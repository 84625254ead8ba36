"""ONNX models, asked through onnxruntime."""

import copy
import math
import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import ModelError, NotExactError, first_line
from paribus.ir.adapter import FLOAT32_EPSILON, Adapter, Threshold
from paribus.ir.network import Network, agrees, scattered
from paribus.ir.parsed import Dependence, ParsedModel
from paribus.models.categories import Levels
from paribus.models.estimator import predicted
from paribus.models.onnx import tabular
from paribus.models.onnx.feed import Feed, Input, Tensors, batches, cast, count_of
from paribus.models.onnx.graph import read_graph
from paribus.models.onnx.labels import Decider, as_labels
from paribus.models.onnx.margins import Margins, margins_of
from paribus.models.onnx.operators import ENSEMBLES, session_of
from paribus.models.onnx.parts import Subgraph, needed

_COARSE = {"FLOAT16": 2.0**-10, "BFLOAT16": 2.0**-7, "FLOAT8E4": 2.0**-3, "FLOAT8E5": 2.0**-2}
_STALE = "the session does not answer as the file that it was made from now does"
_LABEL_TYPES = ("tensor(int", "tensor(uint", "tensor(string", "tensor(bool")
_TIE = 1e-4
"""Where the two best scores are closer than this, rounding may pick either class."""


class _StaleError(NotExactError):
    """No other way of reading the graph would be any more right."""


def adapt(model: onnx.ModelProto) -> Adapter:
    if isinstance(model, onnxruntime.InferenceSession):
        return OnnxAdapter(_source(model), model)
    if not isinstance(model, onnx.ModelProto):
        raise ModelError(
            f"A {type(model).__name__} is not a model. Pass an ONNX model or an InferenceSession."
        )
    return OnnxAdapter(model)


def _source(session: onnxruntime.InferenceSession) -> onnx.ModelProto:
    """The model that a session says it was made from, or an empty one if that can't be had."""
    try:
        data, path = session._model_bytes, session._model_path
        return onnx.load_from_string(data) if data else onnx.load(path)
    except Exception:  # The file is gone, or is in onnxruntime's own format.
        return onnx.ModelProto()


def load(path: Path) -> onnx.ModelProto:
    model = onnx.load(path)
    onnx.checker.check_model(model)
    return model


class OnnxAdapter(Adapter):
    """One input takes the whole table, or each column has an input of its own name."""

    scales: tuple[str, ...] = ("value",)
    epsilon = FLOAT32_EPSILON
    given = False
    """Whether the session is the user's own."""
    asked: Tensors | None = None
    """Some rows that the session has taken."""
    margins: Margins | None = None
    label: str | None = None
    """A classifier's output of labels, which is its decision."""

    def __init__(
        self, obj: onnx.ModelProto, session: onnxruntime.InferenceSession | None = None
    ) -> None:
        super().__init__(obj)
        if session is not None:
            self.session, self.given = session, True
        self.inputs = [
            Input(each.name, each.type[7:-1], each.shape) for each in self.session.get_inputs()
        ]
        shape = self.inputs[0][2]
        self.fixed_batch = (
            shape[0] if shape and isinstance(shape[0], int) and shape[0] > 0 else None
        )
        if len(self.inputs) > 1:
            self.names, self.width = tuple(name for name, _, _ in self.inputs), len(self.inputs)
        elif len(shape) == 2 and isinstance(shape[1], int):
            self.width = shape[1]
        outputs = self.session.get_outputs()
        scored = [each.name for each in outputs if "float" in each.type or "double" in each.type]
        if not scored:
            raise ModelError("The ONNX model has no output of floats. Export its scores too.")
        self.output = next((name for name in scored if "probabilit" in name), scored[0])
        self.epsilon = _epsilon(obj, [*self.session.get_inputs(), *outputs], self.output)
        self.is_classifier = len(outputs) > 1 and "probabilit" in self.output
        if self.is_classifier:
            labels = [each.name for each in outputs if each.type.startswith(_LABEL_TYPES)]
            self.label = min(labels, key=lambda name: "label" not in name, default=None)
            self.classes = self._zipped or self._classes()
            self.scales = ("raw",) if self._leaves_the_unit_range() else ("probability",)
        found = margins_of(obj, self.output) if self.scales == ("probability",) else None
        if found and (self.label or not found.decides):
            self.scales, self.margins = ("probability", "raw"), found

    @property
    def feed(self) -> Feed:
        return Feed([Input(*each) for each in self.inputs], self.fixed_batch)

    def __getstate__(self) -> dict[str, object]:
        """A session can't be pickled, so a worker makes its own from the graph."""
        if self.given and not self._is_its_graph(self.asked or self.feed.made_up()):
            raise ModelError(f"{_STALE.capitalize()}. Pass the model itself, or a new session.")
        state = {key: value for key, value in vars(self).items() if key != "session"}
        return {**state, "given": False, "asked": None}

    def __copy__(self) -> "OnnxAdapter":
        made = object.__new__(type(self))
        vars(made).update(vars(self))
        return made

    @cached_property
    def session(self) -> onnxruntime.InferenceSession:
        try:
            return session_of(self.obj.SerializeToString())
        except Exception as error:
            raise ModelError(
                f"onnxruntime can't run the ONNX model ({first_line(error)}). Upgrade it, or pass "
                "an InferenceSession that can."
            ) from error

    def _leaves_the_unit_range(self) -> bool:
        """Exporters give the name "probabilities" to a classifier's margins too."""
        if (trial := self._trial()) is None:  # Nothing is clipped, whatever the scale.
            return False
        scores, _ = trial
        return bool(((scores < -1e-3) | (scores > 1 + 1e-3)).any())

    def _is_its_graph(self, feed: Tensors) -> bool:
        """A session's file may have been rewritten since, and its options can replace weights."""
        try:
            own = self._run(self.session, feed)
            fresh = self._run(session_of(self.obj.SerializeToString()), feed)
        except Exception:
            return False
        slack = 64 * self.epsilon * np.abs(np.nan_to_num(own)).max(axis=-1, keepdims=True)
        return own.shape == fresh.shape and not (np.abs(own - fresh) > slack).any()

    def _classes(self) -> tuple[Level, ...] | None:
        """What the output of labels calls them. The parts of a graph may number them otherwise."""
        (shape,) = (each.shape for each in self.session.get_outputs() if each.name == self.output)
        trial = self._trial()
        width = trial[0].shape[1] if trial else next(reversed(shape), None)
        with suppress(NotExactError):
            count = max(width, 2) if isinstance(width, int) else 0
            if (decider := self._decider) and (classes := decider.classes(count, trial)):
                return classes
        if self.label is None or trial is None:
            return None
        # Otherwise a class is called what the row is that scores highest for it.
        surest = as_labels(self._labels(trial[1])[self._widened(trial[0]).argmax(axis=0)])
        return tuple(surest) if len(set(surest)) == len(surest) else None

    def _widened(self, scores: Array) -> Array:
        total = float(self.scales[0] == "probability")
        return np.hstack([total - scores, scores]) if scores.shape[1] == 1 else scores

    @property
    def _decider(self) -> Decider | None:
        return Decider.of(self.obj, self.feed, self.label) if self.label else None

    def _trial(self) -> tuple[Array, Tensors] | None:
        """The scores of some rows, and those rows. An encoder may take none that are made up."""
        for rows in filter(None, (self.feed.made_up(), self.asked)):
            with suppress(Exception):
                return self._run(self.session, rows).reshape(count_of(rows), -1), rows
        return None

    def threshold(self, column: int) -> Threshold | None:
        if self.margins and self.margins.decides:
            return Threshold("raw", 1, 0.0).for_class(column)
        if self.label is None or (trial := self._trial()) is None:
            return None
        scores, rows = trial
        if (decider := self._decider) and (own := decider.threshold(scores, rows)):
            return replace(own, scale=self.scales[0]).for_class(column)
        if self._picks_the_best(scores, rows) and not (decider and decider.is_comparison):
            return None
        raise NotExactError(f"the rule behind the ONNX model's output {self.label!r} is not read")

    def _picks_the_best(self, scores: Array, rows: Tensors) -> bool:
        scores, labels = self._widened(scores), self._labels(rows)
        classes = self.classes or range(scores.shape[1])
        picked = np.column_stack([labels == each for each in classes])
        return bool((picked & (scores >= scores.max(axis=1)[:, None] - _TIE)).any(axis=1).all())

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        if self.label is None:
            return None
        labels = [self._labels(batch) for batch in batches(self.feed(rows), self.fixed_batch)]
        classes = self.classes or range(max(2, np.size(self.scores(rows, self.scales[0])[0])))
        return predicted(np.concatenate(labels)[: len(rows)], np.array(classes, object), column)

    def _labels(self, batch: Tensors) -> Array:
        (labels,) = self.session.run([self.label], batch)
        return np.asarray(labels).reshape(count_of(batch), -1)[:, 0]

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        tensors, count = self.feed(rows), len(rows)
        if self.margins and scale == "raw":
            margins = self._margins(tensors)[:, int(self.margins.single) :]
            if not self.margins.decides:
                return margins
            # Which class a positive score stands for differs among onnxruntime's operators.
            return np.where(np.asarray(self.predicts(rows, 1)), 1, -1) * np.abs(margins[:, 0])
        parts = []
        for batch in batches(tensors, self.fixed_batch):
            parts.append(self._run(self.session, batch))
        if self.asked is None:
            self.asked = {
                name: each[: self.fixed_batch or 64].copy() for name, each in batch.items()
            }
        return np.concatenate(parts)[:count]

    @cached_property
    def _margins(self) -> Subgraph:
        assert self.margins is not None
        samples = self.feed.made_up()
        if self.given and not self._is_its_graph(self.asked or samples):
            raise ModelError(f"{_STALE.capitalize()}. Pass the model itself, or a new session.")
        return Subgraph(
            self.margins.model(self.obj), samples, [self.margins.result], self.fixed_batch
        )

    def _run(self, session: onnxruntime.InferenceSession, feed: Tensors) -> Array:
        (scores,) = session.run([self.output], feed)
        if not isinstance(scores, list):
            return np.asarray(scores)
        return np.asarray(pd.DataFrame(scores)[list(self._zipped or scores[0])])

    @cached_property
    def _zipped(self) -> tuple[Level, ...]:
        """The keys of a ZipMap in the order of its columns. The maps themselves come sorted."""
        nodes = [n for n in needed(self.obj.graph.node, self.output) if n.op_type == "ZipMap"]
        lists = [onnx.helper.get_attribute_value(each) for n in nodes for each in n.attribute]
        return tuple(as_labels(lists))

    def levels(self, named: bool) -> Levels:
        texts = (at for at, (_, kind, _) in enumerate(self.inputs) if kind == "string")
        return {**dict.fromkeys(texts if self.names else (), ()), **self._encoded_levels}

    def takes_codes(self, column: int, levels: Sequence[Level], is_ordered: bool) -> bool:
        """It can take no text. Levels that are numbers could be meant as they are, unless its
        trees test the column only as LightGBM tests codes."""
        if column not in self.numeric:
            return False
        if any(isinstance(level, str) for level in levels):
            return True
        trees = [node for node in self.obj.graph.node if node.op_type in ENSEMBLES]
        if len(trees) != 1 or not self._takes_floats or trees[0].input[0] != self.inputs[0][0]:
            return False
        own = {each.name: onnx.helper.get_attribute_value(each) for each in trees[0].attribute}
        lists = (own.get(f"nodes_{name}", ()) for name in ("featureids", "modes", "values"))
        nodes = zip(*lists, strict=False)
        tests = [(mode, value) for at, mode, value in nodes if at == column and mode != b"LEAF"]
        if is_ordered:
            return all(
                mode == b"BRANCH_LEQ" and _is_cut(value, len(levels)) for mode, value in tests
            )
        return all(mode == b"BRANCH_EQ" and value in range(len(levels)) for mode, value in tests)

    @cached_property
    def _encoded_levels(self) -> Levels:
        kinds = {node.op_type for node in self.obj.graph.node}
        if not kinds & {"OneHotEncoder", "LabelEncoder", "CategoryMapper"} or not self.width:
            return {}
        try:
            return tabular.encoded_levels(self.obj, self.feed, self.output)
        except NotExactError:
            return {}

    @property
    def numeric(self) -> frozenset[int]:
        kinds = [kind for _, kind, _ in self.inputs] * (1 if self.names else self.width or 0)
        return frozenset(at for at, kind in enumerate(kinds) if kind != "string") - set(
            self._encoded_levels
        )

    def read(self, rows: TableLike) -> ParsedModel:
        if not self.obj.graph.node:
            raise NotExactError("the graph behind the ONNX session can't be found")
        kinds = {node.op_type for node in needed(self.obj.graph.node, self.output)}
        if kinds & set(ENSEMBLES):
            return tabular.read_trees(self._reader(rows), self.scales, self.is_classifier)
        has_core = bool(kinds & set(tabular.CORES)) and np.ndim(rows) == 2
        try:
            whole = self._read_whole(rows)
        except NotExactError as error:
            if isinstance(error, _StaleError) or not has_core:
                raise
            refusal = error
        else:
            return self._straightened(whole, rows) if has_core and _is_curved(whole) else whole
        try:
            return tabular.read_network(self._reader(rows), self.scales[0], self.epsilon)
        except NotExactError as error:
            raise (refusal if self._takes_floats else error) from None

    def _straightened(self, whole: ParsedModel, rows: TableLike) -> ParsedModel:
        """A curve that only prepares a column, as a logarithm may, can be followed exactly."""
        try:
            parsed = tabular.read_network(self._reader(rows), self.scales[0], self.epsilon)
        except NotExactError:
            return whole
        is_known = any(each.shape != Dependence.UNKNOWN for each in parsed.inputs or ())
        return parsed if is_known and not _is_curved(parsed) else whole

    @property
    def _takes_floats(self) -> bool:
        return len(self.inputs) == 1 and self.inputs[0][1] in ("float", "double")

    def _reader(self, rows: TableLike) -> tabular.Reader:
        tensors = self.feed(rows)
        if self.given and not all(map(self._is_its_graph, self._trials(tensors))):
            raise _StaleError(_STALE)
        return tabular.Reader(self.obj, self.feed, tensors, self.output)

    def _trials(self, tensors: Tensors) -> Iterator[Tensors]:
        """The user's rows, then rows with their floats scattered, if the session takes those."""
        yield next(batches(tensors, self.fixed_batch))
        far = next(batches(tensors, self.fixed_batch or 500))
        for at, (name, values) in enumerate(far.items()):
            if values.dtype.kind == "f":
                moved = np.roll(scattered(values[0].ravel(), len(values)), at, axis=0)
                far[name] = moved.astype(values.dtype).reshape(values.shape)
        try:
            self._run(self.session, far)
        except Exception:  # An encoder may refuse numbers that it does not know.
            return
        yield far

    def _read_whole(self, rows: TableLike) -> ParsedModel:
        """The graph as one network, from its input on."""
        name, kind, _ = self.inputs[0]
        if not self._takes_floats:
            raise NotExactError("the ONNX graph does not take a single tensor of floats")
        shape = dense(rows).shape[1:]
        count = self.fixed_batch or int(np.clip(2**16 // math.prod(shape), 2, 500))
        inputs = cast(scattered(_flattened(rows)[0], count), kind)
        feed = {name: inputs.reshape(count, *shape)}
        if self.given and not self._is_its_graph(feed):
            raise _StaleError(_STALE)
        network, link = read_graph(self.obj, name, shape, self.fixed_batch, self.output)
        try:
            own = self._run(self.session, feed).reshape(count, -1)
        except Exception as error:
            raise NotExactError(f"the ONNX model failed ({first_line(error)})") from error
        some = slice(max(2, 2**21 // sum(network.widths)))
        if not agrees(network, link, inputs[some].astype(np.float64), own[some], self.epsilon):
            raise NotExactError("onnxruntime's answers are not those of the graph as it was read")
        return ParsedModel(network, {self.scales[0]: link}, _flattened)

    @property
    def description(self) -> str:
        return "an ONNX model"

    def serialised(self) -> bytes:
        if not self.obj.graph.node:
            raise pickle.PicklingError("The graph behind the ONNX session can't be found.")
        # Loading weights from a file of their own leaves a mark on each, which saving does not.
        bare = copy.deepcopy(self.obj)
        for each in bare.graph.initializer:
            each.ClearField("data_location")
        return bytes(bare.SerializeToString(deterministic=True))


def _epsilon(model: onnx.ModelProto, ends: list[onnxruntime.NodeArg], output: str) -> float:
    """The coarsest type that the input takes on its way, and float32 at the least."""
    kinds = [each.type[7:-1].upper() for each in ends]
    moving = {each.name for each in ends}
    inner = [node for function in model.functions for node in function.node]
    for node in [*needed(model.graph.node, output), *inner]:
        if moving & set(node.input) or node in inner:
            moving.update(node.output)
            casts = [
                each.i for each in node.attribute if (node.op_type, each.name) == ("Cast", "to")
            ]
            kinds += map(onnx.TensorProto.DataType.Name, casts)
    return max(_COARSE.get(kind[:8], FLOAT32_EPSILON) for kind in kinds)


def _flattened(rows: TableLike) -> Array:
    return dense(rows).reshape(len(rows), -1)


def _is_curved(parsed: ParsedModel) -> bool:
    return isinstance(parsed.structure, Network) and not parsed.structure.is_piecewise_linear


def _is_cut(value: float, codes: int) -> bool:
    """LightGBM cuts midway between two codes, next to 0, or past all numbers for missing values."""
    is_past = value >= float(np.finfo(np.float32).max)
    return is_past or round(2 * value, 6) in range(2 * codes - 2)
