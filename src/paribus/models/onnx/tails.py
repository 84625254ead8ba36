"""What follows the trees in an ONNX graph, such as a vote's mean or a stack's last model."""

from dataclasses import dataclass

import numpy as np
import onnx

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir import links
from paribus.models.onnx.ensembles import BOTH_CLASSES
from paribus.models.onnx.feed import Tensors, count_of
from paribus.models.onnx.parts import Subgraph, needed

_IDLE = ("Identity", "Reshape", "Flatten", "Cast")
_AFFINE = (
    *(*_IDLE, "Squeeze", "Unsqueeze", "Concat", "Slice", "Split", "Transpose", "Gather", "Scaler"),
    *("ArrayFeatureExtractor", "Add", "Sub", "Sum", "Neg", "ReduceSum", "ReduceMean"),
)
_PRODUCTS = ("Mul", "Div", "MatMul")
"""These are affine if one factor, or the divisor, is a constant."""
_NAMED = {"Sigmoid": links.sigmoid, "Exp": links.exp, "Softmax": links.softmax}
_TRANSFORMS = {b"NONE": links.identity, b"LOGISTIC": links.sigmoid, b"SOFTMAX": links.softmax}
_CONTINUOUS = (
    *(*_AFFINE, *_PRODUCTS, *_NAMED, "LinearRegressor", "LinearClassifier", "Normalizer", "Abs"),
    *("Min", "Max", "Clip", "Relu", "Tanh", "LogSoftmax", "ReduceMax", "ReduceMin"),
)
"""After any other operator, a sum in float64 may fall on another side than onnxruntime's own."""


@dataclass(frozen=True, eq=False)
class _Evaluated:
    """Runs a part of the graph on columns that hold tensors like the `samples`, side by side."""

    part: Subgraph
    samples: Tensors

    def __call__(self, columns: Array) -> Array:
        if not len(columns):
            return self.part(self.samples)[:0]
        ends = np.cumsum([each.shape[1] for each in self.samples.values()])[:-1]
        pieces = zip(self.samples.items(), np.hsplit(columns, ends), strict=True)
        return self.part({name: own.astype(sample.dtype) for (name, sample), own in pieces})


@dataclass(frozen=True)
class Tail:
    """The `nodes` that lead from the trees' `scores` to the `result`. `values` holds one run."""

    model: onnx.ModelProto
    values: Tensors
    scores: Tensors
    nodes: list[onnx.NodeProto]
    result: str
    batch: int | None

    @classmethod
    def of(
        cls,
        model: onnx.ModelProto,
        values: Tensors,
        made: Tensors,
        scores: Tensors,
        result: str,
        batch: int | None,
    ) -> "Tail | None":
        """None if it makes a jump, or uses any of what the trees have `made` but their scores."""
        moving, nodes = set(made), []
        for node in needed(model.graph.node, result, given=made):
            if taken := moving & set(node.input):
                moving.update(node.output)
                zero = any(each.s in (b"PROBIT", b"SOFTMAX_ZERO") for each in node.attribute)
                floats = all(values[name].dtype.kind == "f" for name in taken)
                if node.op_type not in _CONTINUOUS or zero or not floats:
                    return None
                nodes.append(node)
        if result not in moving - (set(made) - set(scores)):
            return None
        return cls(model, values, scores, nodes, result, batch)

    def after(self, link: links.Link, scale: str) -> links.Link:
        """The whole link of one ensemble; if it can, by a name that the quickest engines know."""
        acting = [node.op_type for node in self.nodes if node.op_type not in _IDLE]
        if len(acting) == 1 and acting[0] in _NAMED and link is links.identity:
            return _NAMED[acting[0]]
        if acting:
            return links.chained(link, self.link())
        is_pair = isinstance(link, links.Chained) and link.second is BOTH_CLASSES.get(scale)
        return link.first if isinstance(link, links.Chained) and is_pair else link

    def link(self) -> links.Link:
        """From all the scores. Where an operator has no link, onnxruntime runs the whole tail."""
        try:
            return self._read()
        except NotExactError:
            return self._run(self.scores, self.result)

    def _run(self, known: Tensors, name: str) -> _Evaluated:
        return _Evaluated(Subgraph(self.model, known, [name], self.batch), dict(known))

    def _read(self) -> links.Link:
        """Each curved node adds its results to the columns. What it takes is affine in those."""
        known, moving, every = dict(self.scores), set(self.scores), slice(None)
        link: links.Link = links.identity
        for node in self.nodes:
            taken = [name in moving for name in node.input]
            moving.update(node.output)
            is_scaling = sum(taken) == 1 and (taken[0] or node.op_type != "Div")
            if node.op_type not in _AFFINE and not (node.op_type in _PRODUCTS and is_scaling):
                more = links.SideBySide(((every, links.identity), (every, self._of(node, known))))
                link = links.chained(link, more)
                known[node.output[-1]] = self.values[node.output[-1]]
        return links.chained(link, self._affine(known, self.result))

    def _of(self, node: onnx.NodeProto, known: Tensors) -> links.Link:
        settings = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        kind, made = node.op_type, self.values[node.output[-1]]
        if made.ndim != 2 or len(made) != count_of(self.scores):
            raise NotExactError(f"{kind} does not give a table")
        taken, width = [self._affine(known, name) for name in node.input], made.shape[1]
        if kind in _NAMED:
            return links.chained(taken[0], _NAMED[kind])
        if kind == "Div":
            wide = (links.chained(each, links.Straight(np.ones(width))) for each in taken)
            halves = links.SideBySide(tuple((slice(None), each) for each in wide))
            return links.chained(halves, links.quotient)
        if kind == "Normalizer" and settings.get("norm") == b"L1" and self._adds_up(node.input[0]):
            return taken[0]
        transform = _TRANSFORMS.get(settings.get("post_transform", b"NONE"))
        is_plain = transform is links.identity or kind == "LinearClassifier"
        if transform and is_plain and len(settings.get("intercepts", ())) == width:
            weights = np.reshape(settings["coefficients"], (width, -1)).T
            line = links.Weighted(
                weights, links.Straight(intercept=np.array(settings["intercepts"]))
            )
            return links.chained(taken[0], line, transform)
        raise NotExactError(f"{kind} has no link")

    def _adds_up(self, name: str) -> bool:
        """Whether the tensor comes straight from a softmax."""
        makers = (node for node in self.nodes if name in node.output)
        return any(each.s == b"SOFTMAX" for node in makers for each in node.attribute)

    def _affine(self, known: Tensors, name: str) -> links.Link:
        width = sum(each.shape[1] for each in known.values())
        if not any(needed(self.nodes, name, given=known)) and name not in known:
            return self._constant(name, width)
        link = links.measured(self._run(known, name), width)
        if not np.isfinite(link.weights).all():
            raise NotExactError("it overflows")
        return link

    def _constant(self, name: str, width: int) -> links.Link:
        value = np.asarray(self.values[name], np.float64)
        if value.size > 1 and value.size != value.shape[-1]:
            raise NotExactError("a constant has several rows")
        return links.Weighted(
            np.zeros((width, value.size)), links.Straight(intercept=value.ravel())
        )
