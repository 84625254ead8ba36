"""Gradients of the output: torch's own, a read network's, or else central differences."""

from typing import TYPE_CHECKING, Any

import numpy as np

from paribus.attribution.job import ExplanationJob
from paribus.attribution.lookups import folded
from paribus.core.aliases import TensorFunction
from paribus.core.arrays import Array, blocks, dense
from paribus.core.errors import NotExactError
from paribus.engines.lines.networks.head import OutputHead
from paribus.engines.lines.networks.lines import Knots
from paribus.ir.decisions import DECISION
from paribus.ir.forest import Forest, StepFunction
from paribus.ir.network import Network
from paribus.ir.parsed import ParsedModel
from paribus.ir.torch_view import TorchView
from paribus.study.study import Study

if TYPE_CHECKING:
    from torch import Tensor

_FLOATS = 2**23


def why_unsupported(study: Study) -> str:
    if study.output.scale == DECISION:
        return "a decision is a step, and has no gradient: ask about the score behind it"
    parsed = study.parsed
    if isinstance(parsed, ParsedModel) and isinstance(parsed.structure, Forest | StepFunction):
        flat = not (isinstance(parsed.structure, StepFunction) and parsed.structure.linear)
        return "trees are flat between their thresholds, so their gradient is zero" if flat else ""
    return (
        "whole-numbered pixels have no gradient"
        if not study.table.columns and study.table.rows.data.dtype.kind != "f"
        else ""
    )


def is_torch(study: Study) -> bool:
    return study.adapter.differentiable(study.output.scale) is not None


class ParsedNetwork:
    """A model that was read as a network, on its own inputs: those after any pipeline."""

    def __init__(self, study: Study, parsed: ParsedModel, network: Network) -> None:
        self.study, self.parsed, self.network = study, parsed, network
        self.head = OutputHead(parsed.links[study.output.scale], study.output)

    @classmethod
    def of(cls, study: Study) -> "ParsedNetwork | None":
        parsed = study.parsed
        if not (isinstance(parsed, ParsedModel) and isinstance(parsed.structure, Network)):
            return None
        if not parsed.is_per_column:
            return None
        try:
            return cls(study, parsed, parsed.structure)
        except NotExactError:
            return None

    def encode(self, values: Array) -> Array:
        return self.parsed.encode(self.study.table.decode(values).native)

    def fold(self, shares: Array) -> Array:
        """Shares of the network's inputs, added up by the user's column that each comes from."""
        if self.parsed.inputs is None:
            return shares
        folded = np.zeros((self.study.table.values.shape[1], len(shares)))
        np.add.at(folded, [min(each.sources) for each in self.parsed.inputs], shares.T)
        return folded.T

    def pulled(self, points: Array, weights: Array) -> Array:
        parts = blocks(len(points), _FLOATS // sum(self.network.widths))
        return np.vstack([self.network.gradient(points[part], weights[part]) for part in parts])

    def gradient(self, points: Array, column: int) -> Array:
        # A point is a piece of no length.
        line, raw = np.arange(len(points)).repeat(2), self.network(points).repeat(2, axis=0)
        weights = self.head.mean_gradients(
            Knots(line, 0.0 * line, raw), np.full(len(points), column)
        )
        return self.pulled(points, weights)


def torch_view(study: Study) -> TorchView | None:
    return study.adapter.torch_view(study.table.rows.take(np.zeros(2, np.int64)).native)


class OpenedModule:
    """A torch module with several arguments, on its numbers and on what its embeddings give."""

    def __init__(self, job: ExplanationJob, view: TorchView) -> None:
        from paribus.models.torch.copying import evaluating_copy

        self.job, self.view = job, view
        self.module = view.around(evaluating_copy(view.original, []))
        self.like = view.encode(job.table.rows.take(np.zeros(1, np.int64)).native)

    @classmethod
    def of(cls, job: ExplanationJob) -> "OpenedModule | None":
        view = torch_view(job.study)
        return cls(job, view) if view and view.is_encoded else None

    def encode(self, values: Array) -> Array:
        return dense(self.view.encode(self.job.study.table.decode(values).native).double().cpu())

    def fold(self, shares: Array) -> Array:
        return folded(shares, self.job.study.table, self.view)

    def __call__(self, rows: "Tensor") -> "Tensor":
        job, output = self.job, self.job.study.output
        job.evaluations += len(rows)
        scores = self.view.convert(self.module(rows.to(self.like)), output.scale)
        return pick(scores, job.column, len(output.classes), output.scale)


def target_of(study: Study, column: int) -> tuple[int, int]:
    """The column of the model's own answer, and the sign with which the output follows that."""
    is_single = study.scores.shape[1] == 1
    return (0, -1 if study.output.is_classifier and not column else 1) if is_single else (column, 1)


def gradient(job: ExplanationJob, values: Array) -> Array:
    """The gradient in the user's columns, without torch. NaN where there is none."""
    read = ParsedNetwork.of(job.study)
    if read is not None and read.parsed.inputs is None:
        job.evaluations += len(values)
        return read.gradient(values, job.column)
    slopes, table = np.full(values.shape, np.nan), job.table
    for column in set(range(values.shape[1])) - set(table.levels):
        axis = table.kind.per_cell(table.axes, column)
        step = np.cbrt(job.study.epsilon) * (axis.feature.span or 1) / 4
        up, down = values.copy(), values.copy()
        for moved, sign in ((up, 1), (down, -1)):
            moved[:, column] = (values[:, column] + sign * step).astype(axis.lattice.precision)
        slopes[:, column] = (job.at(up) - job.at(down)) / (up - down)[:, column]
    return slopes


def torch_function(job: ExplanationJob, encoded: bool) -> TensorFunction:
    """The output as a differentiable function of a tensor: of the network's inputs if `encoded`."""
    import torch

    study = job.study
    if (scores_of := study.adapter.differentiable(study.output.scale)) is not None:

        def picked(rows: "Tensor") -> "Tensor":
            job.evaluations += len(rows)
            return pick(scores_of(rows), job.column, len(study.output.classes), study.output.scale)

        return picked
    read = ParsedNetwork.of(study) if encoded else None

    class Bridge(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, rows: "Tensor") -> "Tensor":
            context.points = points = rows.detach().double().reshape(len(rows), -1).numpy()
            context.shape = rows.shape
            if read is None:
                return torch.tensor(job.at(points))
            job.evaluations += len(rows)
            return torch.tensor(read.head(read.network(points), np.full(len(rows), job.column)))

        @staticmethod
        def backward(context: Any, upstream: "Tensor") -> "Tensor":
            slopes = (
                read.gradient(context.points, job.column) if read else gradient(job, context.points)
            )
            return (torch.tensor(slopes) * upstream[:, None]).reshape(context.shape)

    # captum reads the function's signature, and in torch 2.16 `apply` has none.
    return lambda rows: Bridge.apply(rows)


def pick(scores: "Tensor", column: int, classes: int, scale: str) -> "Tensor":
    """One column of a tensor of scores, where a single column may stand for two classes."""
    if scores.shape[1] == classes:
        return scores[:, column]
    return scores[:, 0] if column else float(scale == "probability") - scores[:, 0]
