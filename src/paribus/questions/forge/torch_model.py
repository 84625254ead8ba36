"""The twin of a torch module, as a torch module."""

import copy
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from paribus.attribution.differentiation import pick
from paribus.core.aliases import ModelLike, TableLike
from paribus.core.arrays import Array
from paribus.core.formats import Document
from paribus.core.isolation import isolated
from paribus.core.pickling import PublicName
from paribus.files.ownership import TWIN_MARK
from paribus.ir.adapter import Adapter, Model
from paribus.models.registry import adapt
from paribus.models.torch.adapter import TorchAdapter
from paribus.questions.forge import migrations, storage
from paribus.questions.forge.line import AddedTerm
from paribus.questions.forge.terms import PiecewiseLinear


def _dense(weights: Array, bias: Array | float) -> nn.Linear:
    layer = nn.utils.skip_init(nn.Linear, *weights.shape, dtype=torch.float64)
    layer.weight.data = torch.tensor(weights.T, dtype=torch.float64).contiguous()
    layer.bias.data = torch.tensor(np.zeros(weights.shape[1]) + bias)
    return layer


def _ramps(function: PiecewiseLinear) -> nn.ModuleDict:
    """A piecewise-linear function in two ReLU layers. Each piece saturates at exactly 0 and 1, so
    that no large numbers have to cancel in float32, as they would in one layer."""
    widths = np.diff(function.x)
    first = _dense(1 / widths[None], -function.x[:-1] / widths)
    last = _dense(-np.diff(function.y)[:, None], function.y[-1])
    return nn.ModuleDict({"first": first, "last": last})


def _through(ramps: nn.ModuleDict, u: torch.Tensor) -> torch.Tensor:
    return ramps["last"](torch.relu(1 - torch.relu(ramps["first"](u))))[:, 0]


def _private_copy(model: ModelLike) -> tuple[Adapter, nn.Module]:
    """An adapter for a copy of the model, and the very module that it runs."""
    if isinstance(model, Model):
        inner, module = _private_copy(model.obj)
        return adapt(dataclasses.replace(model, obj=inner)), module
    adapter = copy.deepcopy(adapt(model))
    return adapter, adapter.obj


class TwinModule(nn.Module):  # type: ignore[misc]
    """A copy of the original with one more branch. An array in gives an array out.

    `fixed` is the term's offset and `echo` its gate. The layers' names are the keys of a stored
    `state_dict`, and the other attributes are in the pickle, so renaming one needs a migration.
    """

    def __init__(self, term: AddedTerm) -> None:
        super().__init__()
        line, output = term.line, term.line.oracle.output
        self.adapter, self.original = _private_copy(storage.model_of(line.oracle.adapter))
        self.scale = output.scale
        self.picked = line.column, len(output.classes), output.scale
        step, x = line.direction, line.table.values
        start = x[0] - line.position(x) * step
        self.position = _dense(step[:, None] / (step @ step), line.position(0 * x))
        self.fixed = _ramps(term.offset)
        self.echo = _ramps(term.gate) if term.gate else None
        self.ends = term.gate.x[[1, -2]].tolist() if term.gate else []
        self.place = _dense(step[None], start) if term.gate else None
        like = TorchAdapter(self.original).tensor(line.table.rows.native)
        for branch in filter(None, (self.position, self.fixed, self.echo, self.place)):
            branch.to(like.device, like.dtype)
        for part in self.modules():
            part.training = False

    def __reduce__(self) -> tuple[Any, ...]:
        state = {
            "version": migrations.FORMAT.version,
            "model": storage.model_of(self.adapter),
            "attributes": {k: v for k, v in super().__getstate__().items() if k != "adapter"},
        }
        return PublicName("TwinModel._empty_module"), (), state

    def __setstate__(self, state: Document) -> None:
        document = migrations.upgraded(state)
        attributes = document["attributes"]
        super().__setstate__(attributes | {"_modules": attributes["_modules"].copy()})
        self.adapter, self.original = _private_copy(document["model"])

    def _own(self, rows: torch.Tensor) -> torch.Tensor:
        function = self.adapter.differentiable(self.scale)
        assert function is not None
        return pick(function(rows), *self.picked)

    @isolated
    def _of_array(self, rows: TableLike) -> Array:
        return np.asarray(TorchAdapter(self).scores(rows, "value")).reshape(-1)

    def forward(self, rows: TableLike) -> torch.Tensor | Array:
        if not isinstance(rows, torch.Tensor):
            return self._of_array(rows)
        u = self.position(rows.flatten(1).to(self.position.weight))
        total = self._own(rows) + _through(self.fixed, u)
        if self.echo is None or self.place is None:
            return total
        on_line = self.place(u.clamp(*self.ends)).reshape(rows.shape)
        return total - _through(self.echo, u) * self._own(on_line)


def export(module: nn.Module, example: TableLike, path: Path) -> None:
    """Write a .pt2 program, which torch loads without Paribus."""
    rows = TorchAdapter(module).tensor(example)
    batch = ({0: torch.export.Dim.AUTO},)
    two = (torch.cat([rows, rows]),)
    program = torch.export.export(module, two, dynamic_shapes=batch, strict=False)
    with path.open("wb") as file:
        torch.export.save(program, file, extra_files={TWIN_MARK: "twin"})
