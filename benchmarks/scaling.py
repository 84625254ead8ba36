"""How the time follows the threads, the rows, the features, the trees and their depth."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from benchmarks.setting import booster, data, fitted, probe
from benchmarks.timing import in_turns, met, table

_PLOT = Path(__file__).parents[1] / "docs" / "growth.svg"
_USUAL = {"rows": 20_000, "features": 20, "trees": 100, "depth": 6}
_SIZES = {
    "rows": (2_000, 20_000, 200_000),
    "features": (5, 20, 60, 200),
    "trees": (10, 100, 300, 1_000),
    "depth": (2, 4, 6, 8, 10, 12),
}


def _on_threads(jobs: int, model: Any, call: Callable[[], Any]) -> None:
    """The model's own `predict` gets as many threads as Paribus."""
    with threadpool_limits(jobs, "openmp"):
        model.set_params(n_jobs=jobs)
        call()


def threads() -> None:
    trees = fitted(RandomForestClassifier(100, random_state=0), *data(20_000))
    cases = {
        "XGBoost, raw scale": (booster(), data()[0], "raw"),
        "XGBoost, probabilities": (booster(), data()[0], "probability"),
        "Random forest": (trees, data(20_000)[0], "probability"),
    }
    lines = []
    for name, (model, X, scale) in cases.items():
        calls = [(jobs, partial(probe(model, jobs, scale=scale), X)) for jobs in (2, 1)]
        calls += [(jobs, partial(model.predict_proba, X)) for jobs in (2, 1)]
        two, one, *own = in_turns([partial(_on_threads, jobs, model, each) for jobs, each in calls])
        times = f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}", f"{own[1] / own[0]:.2f}"
        lines.append((name, *times, met("1.7", one / two >= 1.7)))
    header = "Model", "Seconds on one", "Seconds on two", "Speed-up", "That of `predict`", "Target"
    table("Two threads", header, lines)


def _timed(rows: int, features: int, trees: int, depth: int) -> list[float]:
    model, X = booster(trees, features, depth), data(max(rows, 100_000), features)[0][:rows]
    return in_turns([partial(probe(model), X), partial(model.predict_proba, X)])


def growth() -> None:
    """Also draws the manual's plot."""
    figure, lines = Figure(figsize=(7.5, 5.5), layout="constrained"), []
    for axes, (name, sizes) in zip(figure.subplots(2, 2).flat, _SIZES.items(), strict=True):
        times = [_timed(**_USUAL | {name: size}) for size in sizes]
        axes.plot(sizes, times, marker="o", label=["probe", "predict_proba"])
        axes.set(xlabel=name, ylabel="seconds", yscale="log", ylim=(0.001, 10))
        axes.set_xscale("linear" if name == "depth" else "log")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.set_yticks([0.001, 0.01, 0.1, 1, 10], ["0.001", "0.01", "0.1", "1", "10"])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        lines += [
            (name, f"{n:,}", f"{a:.3f}", f"{b:.3f}") for n, (a, b) in zip(sizes, times, strict=True)
        ]
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "growth"}):
        figure.savefig(_PLOT, metadata={"Date": None})
    title = "From 20,000 rows, 20 features and 100 trees of depth 6"
    table(title, ("Changed", "To", "Seconds", "Those of `predict_proba`"), lines)
