"""torch: modules and exported programs, asked in evaluation mode and handed back unchanged."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from paribus.core.arrays import Array, dense
from paribus.core.errors import ModelError, NotExactError
from paribus.core.model import Adapter
from paribus.core.reading import Reading
from paribus.models.torch_trace import trace


def adapt(model: Any) -> Adapter:
    if isinstance(model, torch.export.ExportedProgram):
        model = model.module()
    if not isinstance(model, torch.nn.Module):
        raise ModelError(f"A {type(model).__name__} is not a model. Pass a torch module.")
    return Torch(model)


def load(path: Path) -> Any:
    if path.suffix == ".pt2":
        return torch.export.load(path)
    model = torch.load(path, map_location="cpu", weights_only=False)
    if isinstance(model, dict):
        raise ModelError(
            f"{path} holds weights but no network. Build the network in a Python module, and "
            "pass it as module:object."
        )
    return model


class Torch(Adapter):
    scales = ("value",)

    def __init__(self, obj: Any) -> None:
        super().__init__(obj)
        self.epsilon = torch.finfo(self._home[1] or torch.float64).eps
        self.fixed_batch = _fixed_batch(obj)

    @property
    def _home(self) -> tuple[Any, Any]:
        """The module's device and dtype."""
        tensors = itertools.chain(self.obj.parameters(), self.obj.buffers())
        first = next((each for each in tensors if each.is_floating_point()), None)
        return (torch.device("cpu"), None) if first is None else (first.device, first.dtype)

    def tensor(self, rows: Any) -> Any:
        if not isinstance(rows, torch.Tensor):
            plain = isinstance(rows, np.ndarray) and rows.dtype.kind == "f"
            rows = torch.from_numpy(np.array(rows if plain else dense(rows), order="C"))
        device, dtype = self._home
        return rows.to(device, dtype if rows.is_floating_point() else None)

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """The flags are set directly, since an exported module refuses `eval()`."""
        training = [part for part in self.obj.modules() if part.training]
        try:
            for part in training:
                part.training = False
            yield
        finally:
            for part in training:
                part.training = True

    def forward(self, rows: Any) -> Any:
        with self.evaluating():
            if not (size := self.fixed_batch):
                return _answer(self.obj(rows))
            padded = torch.cat([rows, rows[-1:].expand(-len(rows) % size, *rows.shape[1:])])
            return torch.cat([_answer(self.obj(part)) for part in padded.split(size)])[: len(rows)]

    def scores(self, rows: Any, scale: str) -> Any:
        with torch.no_grad():
            answer = self.forward(self.tensor(rows)).detach().cpu()
        answer = answer.float() if answer.element_size() < 4 else answer
        return answer.numpy().reshape(1, -1) if len(rows) == 1 else answer.numpy()

    def differentiable(self, scale: str) -> Callable[[Any], Any]:
        # The copy protects the caller's tensor from in-place layers.
        return lambda rows: self.forward(self.tensor(rows).clone()).reshape(rows.shape[0], -1)

    def read(self, rows: Any) -> Reading:
        if "tolist" in str(getattr(self.obj, "inlined_graph", "")):
            raise NotExactError("the scripted module turns tensors into Python numbers")
        row = self.tensor(rows)[:1]
        if not row.is_floating_point():
            raise NotExactError("the module takes a tensor of whole numbers")
        example = row.expand(self.fixed_batch or 2, *row.shape[1:]).clone()
        with self.evaluating():
            network, link = trace(lambda batch: _answer(self.obj(batch)), example)
        return Reading(network, {"value": link}, _flattened)

    def serialised(self) -> bytes:
        tensors = self.obj.state_dict().values()
        raw = (each.cpu().reshape(-1).view(torch.uint8).numpy().tobytes() for each in tensors)
        return repr(self.obj).encode() + b"".join(raw)


def _flattened(rows: Any) -> Array:
    return dense(rows.double().cpu() if isinstance(rows, torch.Tensor) else rows).reshape(
        len(rows), -1
    )


def _answer(result: Any) -> Any:
    result = getattr(result, "logits", result)
    if not isinstance(result, torch.Tensor):
        raise ModelError(
            f"The module returns a {type(result).__name__}. Wrap it in a module that returns "
            "one tensor."
        )
    return result


def _fixed_batch(module: Any) -> int | None:
    """The batch size that an exported module insists on."""
    if isinstance(module, torch.fx.GraphModule):
        for node in module.graph.find_nodes(op="placeholder"):
            size = getattr(node.meta.get("val"), "shape", [None])[0]
            return size if type(size) is int else None
    return None
