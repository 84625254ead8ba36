"""A classifier's output of labels: what the graph calls each class, and how it picks one."""

import math
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from paribus.core.aliases import Level
from paribus.core.arrays import Array
from paribus.ir.adapter import Threshold
from paribus.models.onnx.feed import Feed, Tensors
from paribus.models.onnx.parts import Subgraph, needed

_CLASSIFIERS = ("TreeEnsembleClassifier", "LinearClassifier", "SVMClassifier")
_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def as_labels(values: object) -> list[Level]:
    cells = np.array(values, object).ravel().tolist()
    return [each.decode() if isinstance(each, bytes) else each for each in cells]


@dataclass(frozen=True)
class Decider:
    """The node that picks a class. All that follows it, up to the `output`, only names the pick."""

    model: onnx.ModelProto
    feed: Feed
    output: str
    node: onnx.NodeProto

    @classmethod
    def of(cls, model: onnx.ModelProto, feed: Feed, output: str) -> "Decider | None":
        inputs = {each.name for each in feed.inputs}
        for node in reversed(needed(model.graph.node, output)):
            if node.op_type in ("ArgMax", *_CLASSIFIERS, *_COMPARISONS):
                later = needed(model.graph.node, output, given=node.output[:1])
                if not any(inputs.intersection(each.input) for each in later):
                    return cls(model, feed, output, node)
        return None

    @property
    def is_comparison(self) -> bool:
        return self.node.op_type in _COMPARISONS

    def classes(self, width: int, trial: tuple[Array, Tensors] | None) -> tuple[Level, ...] | None:
        """The label of each of `width` columns of scores. A `trial` is some rows' scores."""
        settings = {each.name: helper.get_attribute_value(each) for each in self.node.attribute}
        shape: tuple[int, ...] = (self.feed.batch or 1,)
        if self.node.op_type in _CLASSIFIERS:
            picks = as_labels([own for key, own in settings.items() if "classlabels" in key])
        elif not self.is_comparison:
            picks, shape = list(range(width)), (*shape, 1) if settings.get("keepdims", 1) else shape
        elif trial and (threshold := self.threshold(*trial)):
            picks = [(column == threshold.column) == threshold.above for column in (0, 1)]
            shape = self._value(self.node.output[0], trial[1]).shape
        else:
            return None
        kind = object if picks and isinstance(picks[0], str) else None
        filled = [{self.node.output[0]: np.full(shape, each, kind)} for each in picks]
        if not filled:
            return None
        naming = Subgraph(self.model, filled[0], [self.output])
        labels = tuple(as_labels(naming.run(each)[self.output])[0] for each in filled)
        return labels if len(set(labels)) == len(labels) else None

    def threshold(self, scores: Array, rows: Tensors) -> Threshold | None:
        """Where a comparison holds, if it is of one of two classes' probability with a constant."""
        if not self.is_comparison or scores.shape[1] > 2:
            return None
        sides = [self._value(name, rows).ravel() for name in self.node.input]
        for at, (own, other) in enumerate([sides, sides[::-1]]):
            equal = [np.array_equal(own, column) for column in scores.T]
            if True in equal and self._is_constant(self.node.input[1 - at]):
                above = self.node.op_type.startswith("Greater") != bool(at)
                value = float(other[0])
                if above != self.node.op_type.endswith("OrEqual"):  # As a test of >= or <.
                    value = math.nextafter(value, math.inf)
                return Threshold("probability", int(equal[-1]), value, above)
        return None

    def _is_constant(self, name: str) -> bool:
        used = {name, *(each for n in needed(self.model.graph.node, name) for each in n.input)}
        return not used.intersection(each.name for each in self.feed.inputs)

    def _value(self, name: str, rows: Tensors) -> Array:
        for stored in self.model.graph.initializer:
            if stored.name == name:
                return np.asarray(onnx.numpy_helper.to_array(stored))
        return Subgraph(self.model, rows, [name]).run(rows)[name]
