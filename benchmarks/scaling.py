"""How the time follows the threads, the rows, the features and the trees."""

from functools import partial
from typing import Any

from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from benchmarks.setting import booster, data, fitted, probe
from benchmarks.timing import met, seconds, table


def _on_threads(jobs: int, model: Any, X: Any, scale: str) -> float:
    """The model's own `predict` gets as many threads as Paribus."""
    with threadpool_limits(jobs, "openmp"):
        return seconds(partial(probe(model.set_params(n_jobs=jobs), jobs, scale=scale), X))


def threads() -> None:
    trees = fitted(RandomForestClassifier(100, random_state=0), *data(20_000))
    cases = {
        "XGBoost, raw scale": (booster(), data()[0], "raw"),
        "XGBoost, probabilities": (booster(), data()[0], "probability"),
        "Random forest": (trees, data(20_000)[0], "probability"),
    }
    lines = []
    for name, (model, X, scale) in cases.items():
        two, one = (_on_threads(jobs, model, X, scale) for jobs in (2, 1))
        times = f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}"
        lines.append((name, *times, met("1.7", one / two >= 1.7)))
    header = "Model", "Seconds on one", "Seconds on two", "Speed-up", "Target"
    table("Two threads", header, lines)


def growth() -> None:
    def timed(rows: int = 20_000, features: int = 20, trees: int = 100) -> float:
        X = data(max(rows, 100_000), features)[0][:rows]
        return seconds(partial(probe(booster(trees, features)), X))

    base, lines = timed(), []
    for name, size in {"rows": 200_000, "features": 200, "trees": 1_000}.items():
        ratio = timed(**{name: size}) / base
        lines.append((f"{size:,} {name}", f"{ratio:.1f}", met("about 10", ratio <= 11)))
    title = "Ten times as much as 20,000 rows, 20 features and 100 trees"
    table(title, ("Grown to", "Times the time", "Target"), lines)
