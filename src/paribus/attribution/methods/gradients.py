"""The gradient, SmoothGrad and Integrated Gradients, from captum wherever it can run."""

import importlib.util
from typing import Any

import numpy as np

from paribus.attribution import slopes
from paribus.attribution.job import Explained, Job
from paribus.core.arrays import Array, blocks
from paribus.core.errors import InputError, need
from paribus.core.output import batch_size
from paribus.core.table import Table
from paribus.questions.study import Study

STEPS = 50
DRAWS = 100


def noise_scales(reference: Table) -> Array:
    """The paper's noise has a variance of 0.1, on standardised features or on pixels in [0, 1]."""
    if reference.rows.is_image:
        return np.full(reference.values.shape[1], np.sqrt(0.1) * np.ptp(reference.values))
    deviations = np.ma.masked_invalid(reference.values).std(axis=0).filled(0)
    scales = np.sqrt(0.1) * np.where(deviations > 0, deviations, 1)
    scales[list(reference.levels)] = 0
    return np.asarray(scales)


def _tensor(job: Job, values: Array) -> Any:
    import torch

    rows = torch.tensor(values)
    return rows.reshape(len(rows), *job.table.shape) if slopes.is_torch(job.study) else rows


def _gradient(job: Job, values: Array) -> Array:
    if not slopes.is_torch(job.study):
        return slopes.gradient(job, values)
    saliency = need("captum.attr", "A torch module's gradient").Saliency(
        slopes.torch_function(job, False)
    )
    parts = blocks(len(values), batch_size(job.table.rows))
    found = [
        saliency.attribute(_tensor(job, values[part]).requires_grad_(), abs=False) for part in parts
    ]
    return np.vstack([each.detach().double().reshape(len(each), -1).numpy() for each in found])


def plain(job: Job) -> Explained:
    return Explained(_gradient(job, job.table.values))


def smoothed(job: Job) -> Explained:
    scales, means = noise_scales(job.study.reference), []
    for row, x in enumerate(job.table.values):
        noise = job.rng(row).normal(size=(job.samples or DRAWS, len(x)))
        means.append(_gradient(job, x + scales * noise).mean(axis=0))
    return Explained(np.array(means))


def unfit_to_integrate(study: Study) -> str:
    if reason := slopes.unfit(study):
        return reason
    if importlib.util.find_spec("captum") is None:
        return "it needs captum (pip install torch captum)"
    no_path = study.table.levels or np.isnan(study.table.values).any()
    if no_path and slopes.Read.of(study) is None:
        return "there is no straight path through a category or a blank"
    return ""


def integrated(job: Job) -> Explained:
    study, steps = job.study, job.steps or STEPS
    read = None if slopes.is_torch(study) else slopes.Read.of(study)
    method = need("captum.attr", "ig").IntegratedGradients(slopes.torch_function(job, encoded=True))
    size, means = batch_size(job.table.rows), []
    for row, x in enumerate(job.table.values):
        ends = np.vstack([x, job.baselines(row)])
        ends = read.encode(ends) if read else ends
        if np.isnan(ends).any():
            raise InputError(
                "Integrated Gradients has no path from a blank. Fill the background's."
            )
        shares = []
        for part in blocks(len(ends) - 1, size):
            inputs, baselines = _tensor(job, ends[0 * part]), _tensor(job, ends[part + 1])
            found = method.attribute(inputs, baselines, n_steps=steps, internal_batch_size=size)
            shares.append(found.detach().double().reshape(len(part), -1).numpy())
        means.append(np.vstack(shares).mean(axis=0))
    return Explained(read.fold(np.array(means)) if read else np.array(means))
