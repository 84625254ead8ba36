"""ONNX graphs of three parts: preprocessing, tree ensembles or a network, and what follows.

onnxruntime itself runs the first part and the last.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir import links
from paribus.ir.forest import Forest, StepFunction
from paribus.ir.network import agrees, scattered
from paribus.ir.parsed import (
    Composed,
    Composite,
    Dependence,
    Encoder,
    Member,
    ModelInput,
    ParsedModel,
)
from paribus.models.onnx.cells import Cell, TensorColumn
from paribus.models.onnx.ensembles import Ensemble
from paribus.models.onnx.feed import Feed, Tensors, batches
from paribus.models.onnx.graph import read_graph
from paribus.models.onnx.operators import ENSEMBLES, LINEAR, Operators, initializers, inlined
from paribus.models.onnx.parts import Subgraph, needed
from paribus.models.onnx.tails import Tail
from paribus.models.onnx.tracing import Tracer

CORES = (*LINEAR, "MatMul", "Gemm")
_SAMPLE_ROWS = 7


@dataclass(frozen=True, eq=False)
class Front:
    """Rows, as the preprocessing leaves them."""

    feed: Feed
    part: Subgraph

    def __call__(self, rows: TableLike) -> Array:
        inputs = self.part(self.feed(rows))
        if not np.isposinf(inputs).any():
            return inputs
        # What overflows must still lie below an infinite threshold, which stands for "always".
        return np.minimum(inputs.astype(np.float64), np.finfo(np.float64).max)


def scores_of(model: onnx.ModelProto, output: str) -> str:
    """The tensor that an output is made from, which a ZipMap only labels."""
    nodes = needed(model.graph.node, output)
    return str(next((node.input[0] for node in nodes if node.op_type == "ZipMap"), output))


class Reader:
    """`tensors` holds some rows that the graph takes."""

    def __init__(self, model: onnx.ModelProto, feed: Feed, tensors: Tensors, output: str) -> None:
        self.model, self.feed = inlined(model), feed
        self.operators, self.result = Operators(self.model), scores_of(self.model, output)
        self.nodes = needed(self.model.graph.node, self.result)
        self.sample = next(batches(tensors, feed.batch or _SAMPLE_ROWS))
        self.fronts: dict[str, Front] = {}

    @cached_property
    def values(self) -> Tensors:
        """Every tensor of one run."""
        if any(a.type in (a.GRAPH, a.GRAPHS) for node in self.nodes for a in node.attribute):
            raise NotExactError("the ONNX graph branches or loops")
        stored = initializers(self.model.graph)
        names = [name for node in self.nodes for name in node.output if name]
        values = Subgraph(self.model, self.sample, names).run(self.sample)
        if not all(isinstance(each, np.ndarray) for each in values.values()):
            raise NotExactError("the ONNX graph uses sequences or maps, which are not read")
        return stored | values

    def first(self, kinds: Sequence[str]) -> list[onnx.NodeProto]:
        """The nodes of these kinds that no other such node comes before."""
        found, later = [], set[str]()
        for node in self.nodes:
            follows = bool(later & set(node.input))
            if follows or node.op_type in kinds:
                later.update(node.output)
                if not follows:
                    found.append(node)
        return found

    def traced(self, sources: Tensors, *results: str) -> Tracer:
        nodes = needed(self.nodes, *results, given=sources)
        bypassing = set(self.sample) - set(sources)
        if any(bypassing & set(node.input) for node in nodes):
            raise NotExactError("the ONNX graph uses its input beside its trees too")
        return Tracer(self.operators, self.values, sources).follow(nodes)

    def front(self, *names: str) -> Front:
        return Front(self.feed, Subgraph(self.model, self.sample, names, self.feed.batch))

    def inputs(self, tracer: Tracer, name: str, exactly: bool = False) -> list[ModelInput]:
        """`exactly` says that the thresholds on this tensor don't allow for float32."""
        if self.values[name].ndim != 2:
            raise NotExactError("the ONNX model does not take a table of rows and columns")
        return [self._input(cell, exactly) for cell in tracer.line(name)]

    def _input(self, cell: object, exactly: bool) -> ModelInput:
        if not isinstance(cell, Cell):
            return ModelInput(frozenset())
        own = cell.input.through(Dependence.AFFINE) if exactly and cell.rounded else cell.input
        return own.measured(self._from_rows)

    def _from_rows(self, place: Encoder) -> Encoder:
        assert isinstance(place, TensorColumn)
        if place.name not in self.fronts:
            self.fronts[place.name] = self.front(place.name)
        return Composed(self.fronts[place.name], place)


def read_trees(reader: Reader, scales: Sequence[str], is_classifier: bool) -> ParsedModel:
    """A Forest or several, where sums stand for the trees. Else only their thresholds count."""
    nodes, values = reader.first(ENSEMBLES), reader.values
    front = reader.traced(reader.sample, *(node.input[0] for node in nodes))
    made = {name: values[name] for node in nodes for name in node.output if name}
    reader.traced(made, reader.result).line(reader.result)
    inputs, ensembles = {}, []
    for node in nodes:
        name, settings = node.input[0], reader.operators.settings(node, tabular=True)
        inputs[name] = reader.inputs(front, name, exactly=values[name].dtype == np.float64)
        ensembles.append(Ensemble(node.op_type, settings, len(inputs[name]), values[name].dtype))
    scores = {node.output[-1]: values[node.output[-1]] for node in nodes}
    tail = Tail.of(reader.model, values, made, scores, reader.result, reader.feed.batch)
    sums = [] if tail is None else [_summed(reader, *p) for p in zip(nodes, ensembles, strict=True)]
    read = [each for each in sums if each]
    if tail is None or len(read) < len(nodes):
        return _steps(reader, nodes, ensembles, inputs, scales)
    fronts = {name: reader.front(name) for name in inputs}
    members = [
        ParsedModel(forest, {"raw": link}, fronts[node.input[0]], inputs[node.input[0]])
        for node, (forest, link) in zip(nodes, read, strict=True)
    ]
    if len(members) > 1:
        whole = Composite(tuple(Member(each, "raw") for each in members))
        return ParsedModel(whole, {scales[0]: tail.link()})
    link = tail.after(read[0][1], scales[0] if is_classifier else "value")
    return replace(members[0], links=dict.fromkeys(scales[1:], links.identity) | {scales[0]: link})


def _summed(
    reader: Reader, node: onnx.NodeProto, ensemble: Ensemble
) -> tuple[Forest, links.Link] | None:
    name = node.input[0]
    part = Subgraph(reader.model, {name: reader.values[name]}, [node.output[-1]])
    return ensemble.summed(lambda inputs: part({name: inputs}))


def _steps(
    reader: Reader,
    nodes: list[onnx.NodeProto],
    ensembles: list[Ensemble],
    inputs: dict[str, list[ModelInput]],
    scales: Sequence[str],
) -> ParsedModel:
    cuts: dict[str, list[list[Array]]] = {name: [] for name in inputs}
    for node, ensemble in zip(nodes, ensembles, strict=True):
        cuts[node.input[0]].append(ensemble.cuts())
    joined = [np.unique(np.concatenate(c)) for own in cuts.values() for c in zip(*own, strict=True)]
    every = [each for own in inputs.values() for each in own]
    by_scale = dict.fromkeys(scales, links.identity)
    return ParsedModel(StepFunction(joined), by_scale, reader.front(*inputs), every)


def read_network(reader: Reader, scale: str, epsilon: float) -> ParsedModel:
    """A linear model or a network that starts from the one table that the preprocessing makes."""
    names = {node.input[0] for node in reader.first(CORES)}
    if len(names) != 1:
        raise NotExactError("the ONNX graph does not bring its inputs together in one table")
    (name,), batch = names, reader.feed.batch
    inputs, sample = reader.inputs(reader.traced(reader.sample, name), name), reader.values[name]
    if sample.dtype not in (np.float32, np.float64):
        raise NotExactError("the ONNX graph does not bring its inputs together as floats")
    network, link = read_graph(reader.model, name, sample.shape[1:], batch, reader.result)
    trials = scattered(sample[0].astype(np.float64), 200).astype(sample.dtype)
    own = Subgraph(reader.model, {name: sample}, [reader.result], batch)({name: trials})
    if not agrees(network, link, trials.astype(np.float64), own, epsilon):
        raise NotExactError("onnxruntime's answers are not those of the graph as it was read")
    return ParsedModel(network, {scale: link}, reader.front(name), inputs)


def encoded_levels(model: onnx.ModelProto, feed: Feed, output: str) -> dict[int, tuple[Level, ...]]:
    """The levels that the encoders list for each column. Missing text is fed as ""."""
    lenient = copy.deepcopy(model)
    for each in (a for node in lenient.graph.node for a in node.attribute if a.name == "zeros"):
        each.i = 1  # Or else it refuses the made-up rows.
    reader = Reader(lenient, feed, feed.made_up(), output)
    strict = Reader(model, feed, feed.made_up(), output)
    encoders = ("OneHotEncoder", "LabelEncoder", "CategoryMapper", "Cast", "Equal")
    cores = [
        name for node in strict.first((*ENSEMBLES, *CORES, "SVMClassifier")) for name in node.input
    ]
    front = needed(strict.nodes, *cores) if cores else strict.nodes
    results = [name for node in front if node.op_type in encoders for name in node.output]
    reader.nodes = needed(reader.nodes, *results)
    tracer = Tracer(strict.operators, reader.values, reader.sample).follow(needed(front, *results))
    known = {at: each for at, each in tracer.levels.items() if at not in tracer.parsed_text}
    return {at: tuple(level for level in each if level != "") for at, each in known.items()}
