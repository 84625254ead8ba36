"""ONNX models, asked through onnxruntime."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from paribus.core.arrays import Array, dense
from paribus.core.errors import ModelError, NotExactError
from paribus.core.model import FLOAT32_EPSILON, Adapter
from paribus.core.reading import Reading
from paribus.models.categories import Levels, as_pandas
from paribus.models.onnx_graph import read_graph

_DTYPES = {"float": np.float32, "double": np.float64, "string": object, "bool": np.bool_}
_LABEL_LISTS = ("classlabels_strings", "classlabels_ints", "classlabels_int64s")


def adapt(model: Any) -> Adapter:
    if isinstance(model, onnxruntime.InferenceSession):
        data, path = model._model_bytes, model._model_path
        return Onnx(onnx.load_from_string(data) if data else onnx.load(path), model)
    return Onnx(model)


def load(path: Path) -> Any:
    model = onnx.load(path)
    onnx.checker.check_model(model)
    return model


class Onnx(Adapter):
    """One input takes the whole table, or each column has an input of its own name."""

    scales: tuple[str, ...] = ("value",)
    epsilon = FLOAT32_EPSILON

    def __init__(self, obj: Any, session: Any = None) -> None:
        super().__init__(obj)
        if session is not None:
            self.session = session
        self.inputs = [
            (each.name, each.type[7:-1], each.shape) for each in self.session.get_inputs()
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
        self.output = scored[0]
        self.is_classifier = len(outputs) > 1 and "probabilit" in self.output
        if self.is_classifier:
            self.scales, self.classes = ("probability",), self._classes()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "session"}

    @cached_property
    def session(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        return onnxruntime.InferenceSession(self.serialised(), options, ["CPUExecutionProvider"])

    def _classes(self) -> tuple[Any, ...] | None:
        nodes = self.obj.graph.node
        lists = [each for node in nodes for each in node.attribute if each.name in _LABEL_LISTS]
        stored = [each for each in self.obj.graph.initializer if each.name == "classes"]
        labels = [onnx.helper.get_attribute_value(each) for each in lists]
        labels += [onnx.numpy_helper.to_array(each).tolist() for each in stored]
        return tuple(map(_text, labels[0])) if labels else None

    def scores(self, rows: Any, scale: str) -> Any:
        feed, count = self._feed(as_pandas(rows)), len(rows)
        size, parts = self.fixed_batch or count, []
        for start in range(0, count, size):
            chosen = np.minimum(np.arange(start, start + size), count - 1)
            batch = {name: values[chosen] for name, values in feed.items()}
            (part,) = self.session.run([self.output], batch)
            parts.append(
                pd.DataFrame(part)[list(self.classes or part[0])]
                if isinstance(part, list)
                else part
            )
        return np.concatenate(parts)[:count]

    def _feed(self, rows: Any) -> dict[str, Array]:
        if len(self.inputs) == 1:
            return {self.inputs[0][0]: _cast(rows, self.inputs[0][1])}
        frame = pd.DataFrame(rows)
        return {
            name: _cast(frame.iloc[:, at], kind).reshape(-1, *[1] * (len(shape) - 1))
            for at, (name, kind, shape) in enumerate(self.inputs)
        }

    def levels(self, named: bool) -> Levels:
        texts = (at for at, (_, kind, _) in enumerate(self.inputs) if kind == "string")
        return dict.fromkeys(texts, ()) if self.names else {}

    @property
    def numeric(self) -> frozenset[int]:
        kinds = [kind for _, kind, _ in self.inputs] * (1 if self.names else self.width or 0)
        return frozenset(at for at, kind in enumerate(kinds) if kind != "string")

    def read(self, rows: Any) -> Reading:
        name, kind, _ = self.inputs[0]
        if len(self.inputs) > 1 or kind not in ("float", "double"):
            raise NotExactError("the ONNX graph does not take a single tensor of floats")
        shape = (self.fixed_batch or 1, *dense(rows).shape[1:])
        network, link = read_graph(self.obj, name, shape, self.output)
        return Reading(network, {self.scales[0]: link}, _flattened)

    @property
    def description(self) -> str:
        return "an ONNX model"

    def serialised(self) -> bytes:
        return bytes(self.obj.SerializeToString())


def _text(label: Any) -> Any:
    return label.decode() if isinstance(label, bytes) else label


def _flattened(rows: Any) -> Array:
    return dense(rows).reshape(len(rows), -1)


def _cast(values: Any, kind: str) -> Array:
    if kind == "string":
        cells = np.asarray(values, dtype=object)
        return np.where(pd.isna(cells), "", cells.astype(str)).astype(object)
    numbers = dense(values)
    if "int" in kind and not (numbers == np.floor(numbers)).all():
        raise ValueError(f"an input of type {kind} can't take blanks or fractions")
    return numbers.astype(_DTYPES.get(kind, kind))
