"""The brute-force theorem: how often uniform queries find the narrowest possible bump."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.data.feature import Feature
from paribus.data.schema import Schema
from paribus.engines.lines.queries import Queries
from paribus.experiments import plots
from paribus.experiments.outputs import OutputFolder, Plan
from paribus.questions.probe.verb import probe
from paribus.report.page import Page, Section
from paribus.report.progress import track

_EFFECT, _WIDTH = 0.1, 2.0
_COUNTS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 60)


def _bump(centre: float, hides_ends: bool = False) -> Callable[[Array], Array]:
    """1-Lipschitz. Hiding the ends undoes the two queries that the paper's test does not make."""

    def model(X: Array) -> Array:
        seen = np.abs(X[:, 0]) < 1 if hides_ends else True
        return np.asarray(np.maximum(0, _EFFECT - np.abs(X[:, 0] - centre)) * seen)

    return model


def simulate(trials: int, n: int, seed: int) -> list[dict[str, object]]:
    """Every row is one trial, since each has random queries of its own."""
    plan = Queries(n, "uniform", 1.0)
    schema = Schema([Feature(0, "continuous", -1, 1, _WIDTH)])
    settings = {
        "bump inside": (_bump(0.5), plan.sensitivity(_EFFECT, _WIDTH)),
        "bump at an end": (_bump(1), 1.0),
        "bump at an end, ends not asked": (_bump(1, True), plan.sensitivity(_EFFECT / 2, _WIDTH)),
        "no bump": (_bump(5), 0.0),
    }
    lines = []
    for name, (model, stated) in settings.items():
        X, engine = np.zeros((trials, 1)), Queries(n, "uniform")
        found = probe(model, X, delta=1, tolerance=0, engine=engine, schema=schema, rng=seed)
        rejected = (found.to_frame()["verdict"] != "flat").mean()
        lines.append({"setting": name, "n": n, "stated": stated, "simulated": rejected})
    return lines


def run(plan: Plan) -> Page:
    folder, counts = (
        OutputFolder(plan.save),
        track(_COUNTS, len(_COUNTS), "Simulating", plan.progress),
    )
    table = pd.DataFrame([each for n in counts for each in simulate(plan.models, n, plan.seed + n)])
    folder.table("scores.csv", table)
    grid, uniform = (
        Queries.for_sensitivity(0.99, _EFFECT, _WIDTH, lipschitz=1, design=design).n
        for design in ("grid", "uniform")
    )
    lead = [
        f"A 1-Lipschitz model departs from its prediction by {_EFFECT} somewhere on [-1, 1]. Over "
        f"{plan.models:,} trials for each n, the simulated chance of seeing that is within "
        f"{(table['stated'] - table['simulated']).abs().max():.3f} of the stated one.",
        f"Uniform draws need {uniform} queries for a sensitivity of 0.99. An even grid is certain "
        f"with {grid}.",
    ]
    caption = "Lines are stated, and dots are simulated. With no bump, the null is never rejected."
    picture = folder.picture("sensitivity.png", plots.sensitivity(table), caption)
    section = Section("With 10 queries", table=table[table["n"] == 10], pictures=[picture])
    return folder.report(Page("Brute force", lead, [section]))
