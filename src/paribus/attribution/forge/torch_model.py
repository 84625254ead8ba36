"""The twin of a torch module, as a torch module."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from paribus.attribution.differentiation import pick
from paribus.attribution.forge.model import Term
from paribus.attribution.forge.terms import PiecewiseLinear
from paribus.core.arrays import Array
from paribus.core.isolation import isolated
from paribus.models.torch.adapter import TorchAdapter


def _dense(weights: Array, bias: Array | float) -> Any:
    layer = nn.utils.skip_init(nn.Linear, *weights.shape, dtype=torch.float64)
    layer.weight.data = torch.tensor(weights.T, dtype=torch.float64).contiguous()
    layer.bias.data = torch.tensor(np.zeros(weights.shape[1]) + bias)
    return layer


class Ramps(nn.Module):  # type: ignore[misc]
    """A piecewise-linear function in two ReLU layers. Each piece saturates at exactly 0 and 1, so that no large
    numbers have to cancel in float32, as they would in one layer."""

    def __init__(self, line: PiecewiseLinear) -> None:
        super().__init__()
        widths = np.diff(line.x)
        self.first = _dense(1 / widths[None], -line.x[:-1] / widths)
        self.last = _dense(-np.diff(line.y)[:, None], line.y[-1])

    def forward(self, u: Any) -> Any:
        return self.last(torch.relu(1 - torch.relu(self.first(u))))[:, 0]


class TwinModule(nn.Module):  # type: ignore[misc]
    """A copy of the original with one more branch. An array in gives an array out."""

    def __init__(self, term: Term) -> None:
        super().__init__()
        line, output = term.line, term.line.oracle.output
        self.adapter = copy.deepcopy(line.oracle.adapter)
        self.original, self.scale = self.adapter.obj, output.scale
        self.picked = line.column, len(output.classes), output.scale
        step, x = line.direction, line.table.values
        start = x[0] - line.position(x) * step
        self.position = _dense(step[:, None] / (step @ step), line.position(0 * x))
        self.fixed = Ramps(term.fixed)
        self.echo = Ramps(term.echo) if term.echo else None
        self.ends = term.echo.x[[1, -2]].tolist() if term.echo else []
        self.place = _dense(step[None], start) if term.echo else None
        like = TorchAdapter(self.original).tensor(line.table.rows.native)
        for branch in filter(None, (self.position, self.fixed, self.echo, self.place)):
            branch.to(like.device, like.dtype)
        for part in self.modules():
            part.training = False

    def _own(self, rows: Any) -> Any:
        function = self.adapter.differentiable(self.scale)
        assert function is not None
        return pick(function(rows), *self.picked)

    @isolated
    def _of_array(self, rows: Any) -> Any:
        return TorchAdapter(self).scores(rows, "value").reshape(-1)

    def forward(self, rows: Any) -> Any:
        if not isinstance(rows, torch.Tensor):
            return self._of_array(rows)
        u = self.position(rows.flatten(1).to(self.position.weight))
        total = self._own(rows) + self.fixed(u)
        if self.echo is None or self.place is None:
            return total
        on_line = self.place(u.clamp(*self.ends)).reshape(rows.shape)
        return total - self.echo(u) * self._own(on_line)


def export(module: Any, example: Any, path: Path) -> None:
    """Write a .pt2 program, which torch loads without Paribus."""
    rows = TorchAdapter(module).tensor(example)
    batch = ({0: torch.export.Dim.AUTO},)
    program = torch.export.export(module, (torch.cat([rows, rows]),), dynamic_shapes=batch)
    with path.open("wb") as file:
        torch.export.save(program, file)
