"""The interventional Shapley value of the stated output, from the shap library.

shap is handed the game itself: which features are present, and the mean output over the whole
background. So it never sees a category or a missing value, and has no background to cut short.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from paribus.attribution.job import ExplanationJob, MethodOutput
from paribus.attribution.methods.mixing import Mixer
from paribus.attribution.methods.seeding import with_own_generator
from paribus.core.arrays import Array, blocks
from paribus.data import paths
from paribus.ir.output import batch_size

_IMAGE_SAMPLES = 500


def run(job: ExplanationJob) -> MethodOutput:
    if not job.table.columns:
        return _each_row(job, _image)
    if mixer := Mixer.of(job):
        before, found = job.evaluations, _each_row(job, partial(_row, mixer=mixer))
        if mixer.is_borne_out(job):
            return found
        job.evaluations = before
    return _each_row(job, partial(_row, mixer=None))


def _each_row(
    job: ExplanationJob, explain: Callable[[ExplanationJob, int], tuple[Array, str]]
) -> MethodOutput:
    values, notes = [], set()
    for row in range(len(job.table)):
        attributions, note = explain(job, row)
        values.append(attributions)
        notes.add(note)
    return MethodOutput(np.array(values), notes=sorted(notes - {""}))


def _seed(job: ExplanationJob, row: int) -> int:
    return int(job.rng(row).integers(2**32))


def differing(x: Array, baselines: Array) -> Array:
    """The features that can matter at all: those in which some baseline differs from the row."""
    same = (baselines == x) | (np.isnan(baselines) & np.isnan(x))
    return np.flatnonzero(~same.all(axis=0))


def _game(
    job: ExplanationJob, row: int, spread: Callable[[Array], Array], mixer: Mixer | None = None
) -> Callable[[Array], Array]:
    x, baselines = job.table.values[row], job.baselines(row)

    def worth(coalitions: Array) -> Array:
        if mixer:
            return np.asarray(mixer.outputs(job, row, spread(coalitions > 0.5)).mean(axis=1))
        means = []
        for part in blocks(len(coalitions), batch_size(job.table.rows) // len(baselines)):
            mixed = np.where(spread(coalitions[part] > 0.5)[:, None], x, baselines)
            means.append(job.at(mixed.reshape(-1, len(x))).reshape(len(part), -1).mean(axis=1))
        return np.concatenate(means)

    return worth


def kernel_values(game: Callable[[Array], Array], players: int, samples: int, seed: int) -> Array:
    import shap

    explainer = shap.KernelExplainer(game, np.zeros((1, players)))
    with_own_generator(explainer, "explain", seed)
    # Without l1_reg=0, shap would keep ten features and give the rest nothing.
    found = explainer.shap_values(np.ones(players), nsamples=samples, l1_reg=0, silent=True)
    return np.asarray(found)


def _row(job: ExplanationJob, row: int, mixer: Mixer | None) -> tuple[Array, str]:
    values = np.zeros(job.table.values.shape[1])
    players = differing(job.table.values[row], job.baselines(row))
    if not len(players):
        return values, ""

    def spread(present: Array) -> Array:
        cells = np.zeros((len(present), len(values)), dtype=bool)
        cells[:, players] = present
        return cells

    samples = job.samples or 2 * len(players) + 2_048
    game = _game(job, row, spread, mixer)
    values[players] = kernel_values(game, len(players), samples, _seed(job, row))
    if samples >= 2 ** len(players) - 2:
        return values, ""
    tried = f"a sample of {samples:,} combinations of features for each row"
    return values, f"shap tried {tried}, so its values are estimates."


@cache
def _masker(height: int, width: int) -> Any:
    import shap

    return shap.maskers.Image(np.zeros((height, width, 1)))


def _image(job: ExplanationJob, row: int) -> tuple[Array, str]:
    """A pixel's channels are one player, and share its value evenly."""
    import shap

    shape = job.table.shape
    plane = paths.plane_of(shape)
    pixel = paths.fitted(np.arange(plane[0] * plane[1]).reshape(plane), shape, "").astype(np.int64)
    game = _game(job, row, lambda present: present.reshape(len(present), -1)[:, pixel])
    explainer = shap.PartitionExplainer(game, _masker(*plane))
    with_own_generator(explainer, "owen", _seed(job, row))
    samples = job.samples or _IMAGE_SAMPLES
    found = explainer(np.ones((1, *plane, 1)), max_evals=samples, batch_size=100, silent=True)
    note = f"On images, shap is the Partition explainer, with {samples:,} coalitions of pixels."
    return found.values.ravel()[pixel] * plane[0] * plane[1] / len(pixel), note
