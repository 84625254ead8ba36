"""The impossibility theorem, on families of ReLU networks that share their attributions."""

import numbers
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from paribus.attribution import generated
from paribus.attribution.attribute import attribute
from paribus.attribution.methods.registry import MethodName
from paribus.core import draws
from paribus.core.arrays import Array, Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError, count
from paribus.core.isolation import isolated
from paribus.engines.lines.queries import Queries
from paribus.experiments.outputs import OutputFolder, Plan
from paribus.models.generated import GeneratedAdapter
from paribus.questions.forge.result import Twin
from paribus.questions.forge.verb import forge
from paribus.questions.probe.verb import probe
from paribus.report.page import Page, Section
from paribus.report.progress import track
from paribus.report.text import number

Test = Callable[[float], float]
_WIDTH, _BACKGROUND, _THRESHOLDS = 4, 40, 41
_EXACTLY: dict[Literal["shap", "ig"], MethodName] = {"shap": "shap", "ig": "ig_exact"}
_TASKS = {"recourse": ("decreasing", "increasing"), "spurious": ("flat", "increasing")}
"""The shape of each task's null, and that of its alternative."""


@isolated
@shared_parameters
def theorem(test: Test | None = None, *, models: int = 30, rng: Seed = None) -> pd.DataFrame:
    """Score tests of attributions on networks that were built to defeat all of them.

    Each generated network gets a null and an alternative twin with its own attributions, so for
    any test of SHAP or Integrated Gradients, sensitivity and specificity add up to 1.

    Parameters
    ----------
    test : callable, default=None
        Takes the feature's attribution, and returns the probability of rejecting the null. By
        default a range of thresholds is tried.
    models : int, default=30
        The number of networks.
    {rng}

    Returns
    -------
    DataFrame
        The `sensitivity` and `specificity` for each `task`, `method` and `threshold`. The method
        "queries" asks the model directly.

    Examples
    --------
    >>> import paribus
    >>> rates = paribus.theorem(lambda attribution: attribution > 0, models=1)
    >>> total = rates["sensitivity"] + rates["specificity"]
    >>> total.groupby(rates["method"]).max().to_dict()
    {'ig': 1.0, 'queries': 2.0, 'shap': 1.0}
    """
    return _rates(_families(count("models", models), draws.seed_of(rng), False), test)


def _setting(seed: int, index: int) -> tuple[GeneratedAdapter, Array, Array]:
    rng = np.random.default_rng([seed, index])
    model = generated.network(rng, np.zeros(_WIDTH), np.ones(_WIDTH))
    return model, rng.uniform(-1, 1, (1, _WIDTH)), rng.normal(size=(_BACKGROUND, _WIDTH))


def _families(models: int, seed: int, progress: bool) -> pd.DataFrame:
    built = track(range(models), models, "Forging twins", progress)
    return pd.DataFrame([line for each in built for line in _family(seed, each)])


def _family(seed: int, index: int) -> Iterator[dict[str, Any]]:
    """Each twin's attribution is computed anew, and so is what two queries say about it."""
    model, x, background = _setting(seed, index)
    schema = np.vstack([background] * 3)
    for method, exactly in _EXACTLY.items():
        for shape in ("decreasing", "flat", "increasing"):
            twin = forge(model, x, 0, background=background, shape=shape, method=method).model
            found = attribute(twin, x, method=exactly, background=background, schema=schema)
            asked = probe(twin, x, features=0, delta=0.1, schema=schema, engine=Queries(2))
            ends = asked.curve(0, 0)["prediction"].to_numpy()
            yield {
                "model": index,
                "method": method,
                "shape": shape,
                "attribution": found.values[0, 0],
                "change": round(ends[-1] - ends[0], 9),
            }


def _rates(families: pd.DataFrame, test: Test | None) -> pd.DataFrame:
    lines = []
    for task, shapes in _TASKS.items():
        sides = [families[families["shape"] == shape] for shape in shapes]
        read = np.abs if task == "spurious" else np.asarray
        for method in _EXACTLY:
            pair = np.array([side.loc[side["method"] == method, "attribution"] for side in sides])
            if test is not None:
                lines.append(_line(task, method, np.nan, _chances(test, pair)))
                continue
            reach = 1.05 * np.abs(pair).max()
            for threshold in np.linspace(0 if task == "spurious" else -reach, reach, _THRESHOLDS):
                lines.append(_line(task, method, threshold, read(pair) > threshold))
        changes = np.array([side["change"] for side in sides])
        lines.append(_line(task, "queries", 0.0, read(changes) > 0))
    return pd.DataFrame(lines)


def _chances(test: Test, attributions: Array) -> Array:
    chances = [test(value) for value in attributions.ravel().tolist()]
    for chance in chances:
        if not isinstance(chance, numbers.Real | np.bool_) or not 0 <= float(chance) <= 1:
            raise InputError(f"The test returned {chance!r}. Return a probability, from 0 to 1.")
    return np.array(chances, dtype=np.float64).reshape(attributions.shape)


def _line(task: str, method: str, threshold: float, rejected: Array) -> dict[str, Any]:
    rates = {"sensitivity": rejected[1].mean(), "specificity": 1 - rejected[0].mean()}
    return {"task": task, "method": method, "threshold": threshold, **rates}


def _proofs(seed: int) -> tuple[list[Twin], list[Twin]]:
    """Different models with one SHAP value, and locally identical ones with different values."""
    model, x, background = _setting(seed, 0)

    def twin(**wish: Any) -> Twin:
        return forge(model, x, 0, background=background, radius=0.15, **wish)

    prediction = model.scores(x, "value").item()
    shapes = [
        "increasing",
        "decreasing",
        "flat",
        lambda u: prediction + np.sin(9 * (u - x[0, 0])) / 4,
    ]
    return [twin(shape=shape) for shape in shapes], [twin(attribution=a) for a in (-1, 0, 1)]


def run(plan: Plan) -> Page:
    from paribus.experiments import plots

    folder, families = OutputFolder(plan.save), _families(plan.models, plan.seed, plan.progress)
    rates = _rates(families, None)
    folder.table("families.csv", families)
    folder.table("scores.csv", rates)
    apart = families.groupby(["model", "method"])["attribution"].agg(np.ptp).max()
    total = rates["sensitivity"] + rates["specificity"]
    best = total.groupby([rates["task"], rates["method"]], sort=False).max()
    lead = [
        f"Each of {plan.models} ReLU networks was given twins that rise, fall and stay flat near "
        f"one row. Within a family, the attributions differ by at most {number(apart, 2)}.",
        "A coin's sensitivity and specificity add up to 1, and a perfect test's to 2. The table "
        "has the largest sum over all thresholds.",
    ]
    same, different = (
        plots.proof([(each.to_frame().iloc[0], each._tables["curves"]) for each in twins])
        for twins in _proofs(plan.seed)
    )
    pictures = [
        folder.picture("rates.png", plots.rates(rates), "Each threshold is on the diagonal."),
        folder.picture("same-value.png", same, "Very different models with one SHAP value."),
        folder.picture(
            "same-behaviour.png", different, "Locally identical models with different SHAP values."
        ),
    ]
    table = best.rename("best_sum").reset_index()
    section = Section("The tests", table=table, pictures=pictures)
    return folder.report(Page("The impossibility theorem", lead, [section]))
