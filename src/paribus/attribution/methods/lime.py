"""LIME as the paper runs it: a linear fit to the output at Gaussian draws around the row.

A number's attribution is its slope. A category is drawn from the background half of the time, and
its attribution is the gain from having the row's own level.
"""

import numpy as np

from paribus.attribution.job import ExplanationJob, MethodOutput
from paribus.attribution.methods.gradients import DRAWS, noise_scales
from paribus.core.arrays import Array


def run(job: ExplanationJob) -> MethodOutput:
    scales = noise_scales(job.study.reference)
    return MethodOutput(np.array([_fit(job, row, scales) for row in range(len(job.table))]))


def _fit(job: ExplanationJob, row: int, scales: Array) -> Array:
    table, rng, x = job.table, job.rng(row), job.table.values[row]
    draws = job.samples or max(DRAWS, table.kind.budget.lime_draws_per_cell * len(x))
    points = x + scales * rng.normal(size=(draws, len(x)))
    for column, axis in enumerate(table.columns):
        if column in table.levels:
            others = rng.choice(job.baselines(row)[:, column], draws)
            points[:, column] = np.where(rng.random(draws) < 0.5, others, x[column])
        elif axis.lattice.integer:  # Rounded at random, so that a narrow integer still moves.
            whole = np.floor(points[:, column] + rng.random(draws))
            points[:, column] = np.clip(whole, *axis.reach(x[column]))
    units = np.where(scales > 0, scales, 1)
    known = np.where(np.isinf(x), np.nan, x)  # An infinite ratio has no slope.
    design, levelled = np.nan_to_num(points - known) / units, list(table.levels)
    design[:, levelled] = np.nan_to_num(points[:, levelled], nan=-1) == np.nan_to_num(
        x[levelled], nan=-1
    )
    y = job.at(points)
    slopes = np.linalg.lstsq(design - design.mean(axis=0), y - y.mean())[0] / units
    return np.where(np.isnan(known) & (scales > 0), np.nan, slopes)
