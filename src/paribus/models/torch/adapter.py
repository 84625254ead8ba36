"""torch: modules and exported programs, asked through a stand-in in evaluation mode."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from paribus.core.aliases import TableLike, TensorFunction
from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import ModelError, NotExactError, first_line
from paribus.core.fingerprint import Piece
from paribus.ir.adapter import Adapter
from paribus.ir.parsed import ParsedModel
from paribus.ir.torch_view import TorchView
from paribus.models.torch import scripts
from paribus.models.torch.answers import Scores, names_of, tensor_of
from paribus.models.torch.standin import StandIn
from paribus.models.torch.tracing import trace


def adapt(model: torch.nn.Module, key: Name | None = None) -> Adapter:
    return TorchAdapter(as_module(model), key)


def as_module(model: object) -> torch.nn.Module:
    if isinstance(model, torch.export.ExportedProgram):
        model = model.module()
    if not isinstance(model, torch.nn.Module):
        raise ModelError(f"A {type(model).__name__} is not a model. Pass a torch module.")
    return model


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


class TorchAdapter(Adapter):
    """`keys` are those of the dict that the module returns, if it is taken for a table."""

    scales = ("value",)
    key: Name | None = None
    keys: tuple[Name, ...] = ()

    def __init__(
        self, obj: torch.nn.Module, key: Name | None = None, stand_in: StandIn | None = None
    ) -> None:
        super().__init__(obj)
        self.key, self.stand_in = key, stand_in or StandIn(obj)
        self.fixed_batch = _fixed_batch(obj)

    def __getstate__(self) -> dict[str, Any]:
        """A copy needs one module only, and the stand-in's is in evaluation mode."""
        return {**vars(self), "obj": self.stand_in.module}

    def __copy__(self) -> "TorchAdapter":
        made = object.__new__(type(self))
        vars(made).update(vars(self))
        return made

    @property
    def epsilon(self) -> float:  # type: ignore[override]
        """The module's dtype tells only part of it. The rest is known once it has been asked."""
        return max(float(torch.finfo(self._home[1] or torch.float64).eps), self.stand_in.epsilon)

    @property
    def _home(self) -> tuple[Any, Any]:
        """The module's device and dtype."""
        first = next((each for each in _tensors(self.obj) if each.is_floating_point()), None)
        if first is not None:
            return first.device, first.dtype
        # Quantised layers hide their weights, and take float32 alone.
        is_quantised = any(".quantized" in type(each).__module__ for each in self.obj.modules())
        return torch.device("cpu"), torch.float32 if is_quantised else None

    def tensor(self, rows: TableLike) -> Any:
        if not isinstance(rows, torch.Tensor):
            plain = isinstance(rows, np.ndarray) and rows.dtype.kind == "f"
            rows = torch.from_numpy(np.array(rows if plain else dense(rows), order="C"))
        device, dtype = self._home
        return rows.to(device, dtype if rows.is_floating_point() else None)

    def forward(self, rows: TableLike) -> Any:
        if not (size := self.fixed_batch):
            return self._answer(self.stand_in(rows))
        padded = torch.cat([rows, rows[-1:].expand(-len(rows) % size, *rows.shape[1:])])
        answers = [self._answer(self.stand_in(part)) for part in padded.split(size)]
        return torch.cat(answers)[: len(rows)]

    def _answer(self, result: Any) -> Any:
        if widths := names_of(result, self.key):
            self.keys = tuple(widths)
            self.answer_names = tuple(
                name if width == 1 else f"{name}[{at}]"
                for name, width in widths.items()
                for at in range(width)
            )
        return tensor_of(result, self.key)

    @property
    def takes_token_ids(self) -> bool:
        return self.stand_in.embeds_rows

    def torch_view(self, rows: TableLike) -> TorchView:
        return TorchView(self.obj, partial(Scores, key=self.key), self.tensor)

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        with torch.no_grad():
            given = self.tensor(rows)
            answer = self.forward(given.clone() if isinstance(rows, torch.Tensor) else given)
            # The copy is for a module that answers in the same buffer each time.
            answer = answer.detach().cpu().clone()
        answer = answer.float() if answer.element_size() < 4 else answer
        return answer.numpy().reshape(1, -1) if len(rows) == 1 else answer.numpy()

    def differentiable(self, scale: str) -> TensorFunction:
        # The copy protects the caller's tensor from in-place layers.
        return lambda rows: self.forward(self.tensor(rows).clone()).reshape(rows.shape[0], -1)

    @property
    def traced_batch(self) -> int:
        """Two rows show whether an operation mixes them. torch's own attention moves the batch to
        its second axis, so it is read on one row, and only compared with other batches."""
        attends = any(type(each) is torch.nn.MultiheadAttention for each in self.obj.modules())
        return self.fixed_batch or (1 if attends else 2)

    def read(self, rows: TableLike) -> ParsedModel:
        module = self.stand_in.module
        row = self.tensor(rows)[:1].detach()
        if not row.is_floating_point():
            raise NotExactError("the module takes a tensor of whole numbers")
        example = row.expand(self.traced_batch, *row.shape[1:]).contiguous()
        self._require_stateless(example)
        network, link = trace(
            lambda batch: tensor_of(module(batch), self.key),
            example,
            self.epsilon,
            bool(self.fixed_batch),
        )
        return ParsedModel(network, {"value": link}, _flattened)

    def _require_stateless(self, example: torch.Tensor) -> None:
        """What a module does on a later call can't be seen in a trace of this one."""
        states = []
        for _ in range(2):
            try:
                self.scores(example, "value")
            except MemoryError:
                raise
            except Exception as error:
                raise NotExactError(f"the module failed ({first_line(error)})") from error
            states.append(self.stand_in.counters())
        if self.stand_in.draws:
            raise NotExactError("the module draws random numbers")
        if states[0] != states[1]:
            raise NotExactError("the module keeps a count that changes from call to call")

    def serialised(self) -> bytes:
        return b"".join(self.pieces())

    def pieces(self) -> Iterator[Piece]:
        return pieces_of(self.obj, self.key)


def pieces_of(module: torch.nn.Module, key: Name | None = None) -> Iterator[Piece]:
    """The layers and the weights, without the names and addresses that loading changes."""
    yield (_outline(module) + ("" if key is None else repr(key))).encode()
    held = [*tree_leaves(module.state_dict()), *scripts.constants(module)]
    yield from (_bytes_of(each) for each in held if torch.is_tensor(each))


def pieces_of_part(part: object) -> Iterable[Piece] | None:
    """For one of torch's modules or tensors inside a function or another model."""
    if isinstance(part, torch.Tensor):
        return repr((tuple(part.shape), part.dtype)).encode(), _bytes_of(part)
    return pieces_of(part) if isinstance(part, torch.nn.Module) else None


def _bytes_of(tensor: torch.Tensor) -> Piece:
    plain = tensor.detach().cpu().to_dense()
    flat = (plain.dequantize() if plain.is_quantized else plain).flatten()
    flat = flat if flat.stride(0) == 1 else flat.new_empty(len(flat)).copy_(flat)
    return memoryview(flat.view(torch.uint8).numpy())


def _tensors(module: torch.nn.Module) -> Iterator[Any]:
    yield from module.parameters()
    yield from module.buffers()
    yield from (each for each in scripts.constants(module) if each.dim())


def _outline(module: torch.nn.Module) -> str:
    if isinstance(module, torch.jit.ScriptModule):
        kinds = (node.kind() for node in scripts.nodes(module))
        return " ".join(kind for kind in kinds if kind.startswith("aten::"))
    if isinstance(module, torch.fx.GraphModule):
        targets = (str(node.target) for node in module.graph.nodes)
        if steps := [each for each in targets if re.match(r"aten\.(?!sym_|_assert)", each)]:
            return " ".join(steps)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(module))


def _flattened(rows: TableLike) -> Array:
    return dense(rows.double().cpu() if isinstance(rows, torch.Tensor) else rows).reshape(
        len(rows), -1
    )


def _fixed_batch(module: torch.nn.Module) -> int | None:
    """The batch size that an exported module insists on."""
    if isinstance(module, torch.fx.GraphModule):
        for node in module.graph.find_nodes(op="placeholder"):
            size = getattr(node.meta.get("val"), "shape", [None])[0]
            return size if type(size) is int else None
    return None
