"""Parts of an ONNX graph, cut out so that onnxruntime can run them alone."""

from collections.abc import Container, Iterable, Sequence
from functools import cached_property

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError, first_line
from paribus.models.onnx.feed import Tensors, batches, count_of
from paribus.models.onnx.operators import session_of


def needed(
    nodes: Sequence[onnx.NodeProto], *results: str, given: Container[str] = ()
) -> list[onnx.NodeProto]:
    """The nodes that make these results, in their order, if some tensors are `given`."""
    wanted, kept = {name for name in results if name not in given}, []
    for node in reversed(nodes):
        if wanted & set(node.output):
            wanted |= {name for name in node.input if name and name not in given}
            kept.append(node)
    return kept[::-1]


class Subgraph:
    """What lies between some tensors, which are like `samples`, and the `results`."""

    def __init__(
        self,
        model: onnx.ModelProto,
        samples: Tensors,
        results: Iterable[str],
        batch: int | None = None,
    ) -> None:
        self.results, self.batch = list(results), batch
        self.made = [name for name in dict.fromkeys(self.results) if name not in samples]
        nodes = needed(model.graph.node, *self.made, given=samples)
        used = {name for node in nodes for name in node.input}
        self.taken = [name for name in samples if name in used]
        graph = helper.make_graph(
            nodes,
            "part",
            [_like(name, samples[name]) for name in self.taken],
            list(map(helper.make_empty_tensor_value_info, self.made)),
            [each for each in model.graph.initializer if each.name in used],
            sparse_initializer=model.graph.sparse_initializer,
        )
        # From this version on, weights need not be listed among the inputs.
        version = max(model.ir_version, 4)
        part = helper.make_model(graph, opset_imports=model.opset_import, ir_version=version)
        self.data: bytes = part.SerializeToString()

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "session"}

    @cached_property
    def session(self) -> onnxruntime.InferenceSession:
        return session_of(self.data, threads=1)

    def run(self, tensors: Tensors) -> Tensors:
        """The results for one batch, with the tensors that it was given."""
        if not self.made:
            return tensors
        try:
            made = self.session.run(self.made, {name: tensors[name] for name in self.taken})
        except MemoryError:
            raise
        except Exception as error:
            raise NotExactError(f"a part of the ONNX graph fails ({first_line(error)})") from error
        return tensors | dict(zip(self.made, made, strict=True))

    def __call__(self, tensors: Tensors) -> Array:
        """The results side by side in float64, with a line for each row."""
        count, lines = count_of(tensors), []
        for batch in batches(tensors, self.batch if self.made else None):
            made = self.run(batch)
            parts = [made[name].reshape(count_of(batch), -1) for name in self.results]
            lines.append(np.concatenate(parts, axis=1, dtype=np.float64))
        return lines[0][:count] if len(lines) == 1 else np.concatenate(lines)[:count]


def _like(name: str, sample: Array) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(sample.dtype)
    return helper.make_tensor_value_info(name, kind, [None, *sample.shape[1:]])
