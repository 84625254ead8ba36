"""The gradient, SmoothGrad and Integrated Gradients, from captum wherever it can run."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from paribus.attribution import differentiation
from paribus.attribution.job import ExplanationJob, MethodOutput
from paribus.core import draws
from paribus.core.arrays import Array, blocks, dense
from paribus.core.errors import InputError, ParibusError, first_line, listing, need
from paribus.data.table import Table
from paribus.ir.output import batch_size
from paribus.study.study import Study

if TYPE_CHECKING:
    from torch import Tensor

STEPS = 50
DRAWS = 100
_TRIED_ROWS, _TRIED_POINTS = 16, 9


def noise_scales(reference: Table) -> Array:
    """The paper's noise has a variance of 0.1, on standardised features or on pixels in [0, 1]."""
    own = reference.scales
    units = reference.kind.cell_scales(reference.values) if own is None else own.span
    scales = np.sqrt(0.1) * units
    scales[list(reference.levels)] = 0
    return np.asarray(scales)


def _tensor(
    job: ExplanationJob, values: Array, opened: differentiation.OpenedModule | None
) -> "Tensor":
    import torch

    if opened:
        return torch.tensor(opened.encode(values))
    if job.table.levels and differentiation.is_torch(
        job.study
    ):  # The module takes levels, not their codes.
        values = dense(job.study.table.decode(values).data)
    rows = torch.tensor(values)
    return (
        rows.reshape(len(rows), *job.table.shape) if differentiation.is_torch(job.study) else rows
    )


@contextlib.contextmanager
def _differentiating(job: ExplanationJob) -> Iterator[None]:
    """Around a call to captum. Only in a torch module is a failure the model's own."""
    import torch

    try:
        with torch.inference_mode(False):
            yield
    except (RuntimeError, IndexError, TypeError, AssertionError) as error:
        if isinstance(error, ParibusError) or not differentiation.is_torch(job.study):
            raise
        raise InputError(
            f"torch can't take the gradient of this module ({first_line(error)}). An embedding, "
            "whole numbers, detach() or no_grad() may cut it off. Name an embedding's columns with "
            "paribus.Model(module, inputs=...), or use method='shap'."
        ) from error


def _gradient_of(job: ExplanationJob) -> Callable[[Array], Array]:
    """Opening a module copies it, so that is done once for all the points."""
    if not differentiation.is_torch(job.study):
        return partial(differentiation.gradient, job)
    return partial(_saliency, job, differentiation.OpenedModule.of(job))


def _saliency(
    job: ExplanationJob, opened: differentiation.OpenedModule | None, values: Array
) -> Array:
    saliency = need("captum.attr", "A torch module's gradient").Saliency(
        opened or differentiation.torch_function(job, False)
    )
    parts = blocks(len(values), batch_size(job.table.rows))
    with _differentiating(job):
        tensors = (_tensor(job, values[part], opened).requires_grad_() for part in parts)
        found = [saliency.attribute(each, abs=False) for each in tensors]
    slopes = np.vstack([each.detach().double().reshape(len(each), -1).numpy() for each in found])
    slopes[:, list(job.study.adapter.levels(True))] = np.nan  # A code has no slope.
    return slopes[:, : values.shape[1]]


def plain(job: ExplanationJob) -> MethodOutput:
    return MethodOutput(_gradient_of(job)(job.table.values))


def smoothed(job: ExplanationJob) -> MethodOutput:
    gradient, scales, means = _gradient_of(job), noise_scales(job.study.reference), []
    for row, x in enumerate(job.table.values):
        noise = job.rng(row).normal(size=(job.samples or DRAWS, len(x)))
        means.append(gradient(x + scales * noise).mean(axis=0))
    return MethodOutput(np.array(means))


def caveats(job: ExplanationJob, values: Array) -> list[str]:
    """Features that get 0 in every row because no gradient reaches them, although they matter."""
    zero, rows = np.flatnonzero((values == 0).all(axis=0)), job.table.rows
    if not len(zero) or (
        differentiation.ParsedNetwork.of(job.study) and not differentiation.is_torch(job.study)
    ):
        return []
    groups = rows.kind.grouped(rows.names, zero)
    starts, ends = _pairs(job)
    cut = [name for name, cells in groups.items() if _is_cut_off(job, starts, ends, cells)]
    if not cut:
        return []
    return [
        f"gives 0 to {listing(cut, shown=str)}, where the output moves although "
        "its gradient is zero, as through an embedding, a rounding or detach(). Use method='shap'."
    ]


def _pairs(job: ExplanationJob) -> tuple[Array, Array]:
    """Some of the rows, and for each a baseline or a reference row to move towards."""
    rng, reference = job.rng(0), job.study.reference.values
    rows = np.resize(draws.sample(len(job.table), _TRIED_ROWS, job.study.seed), _TRIED_ROWS)
    ends = [rng.choice(reference if at % 2 else job.baselines(row)) for at, row in enumerate(rows)]
    return job.table.values[rows], np.array(ends)


def _is_cut_off(job: ExplanationJob, starts: Array, ends: Array, cells: Any) -> bool:
    """A ReLU that is off at the row has a slope somewhere on the way to another output."""
    steps = np.zeros(starts.shape)
    steps[:, cells] = np.nan_to_num(ends - starts)[:, cells]
    moves = np.abs(job.at(starts + steps) - job.at(starts)) > job.study.rounding
    if not moves.any():
        return False
    shares = np.linspace(0, 1, 2 if np.isin(cells, list(job.table.levels)).any() else _TRIED_POINTS)
    points = np.vstack([(starts + share * steps)[moves] for share in shares])
    return not np.nan_to_num(_gradient_of(job)(points)[:, cells]).any()


def why_not_integrable(study: Study) -> str:
    if reason := differentiation.why_unsupported(study):
        return reason
    if importlib.util.find_spec("captum") is None:
        return "it needs captum (pip install torch captum)"
    has_levels = study.table.levels and not differentiation.is_torch(study)
    no_path = has_levels or np.isnan(study.table.values).any()
    if no_path and differentiation.ParsedNetwork.of(study) is None:
        return "there is no straight path through a category or a missing value"
    return ""


def integrated(job: ExplanationJob) -> MethodOutput:
    study, steps = job.study, job.steps or STEPS
    read = None if differentiation.is_torch(study) else differentiation.ParsedNetwork.of(study)
    opened = differentiation.OpenedModule.of(job)
    method = need("captum.attr", "ig").IntegratedGradients(
        opened or differentiation.torch_function(job, encoded=True)
    )
    size, means = batch_size(job.table.rows), []
    for row, x in enumerate(job.table.values):
        ends = np.vstack([x, job.baselines(row)])
        ends = read.encode(ends) if read else ends
        if np.isnan(ends).any():
            raise InputError(
                "Integrated Gradients has no path from a missing value. Fill the background's."
            )
        shares = []
        for part in blocks(len(ends) - 1, size):
            with _differentiating(job):
                inputs, baselines = (_tensor(job, ends[at], opened) for at in (0 * part, part + 1))
                found = method.attribute(inputs, baselines, n_steps=steps, internal_batch_size=size)
            shares.append(found.detach().double().reshape(len(part), -1).numpy())
        means.append(np.vstack(shares).mean(axis=0))
    inner = read or opened
    return MethodOutput(inner.fold(np.array(means)) if inner else np.array(means))
