"""What inference takes for a formula, group or code in ordinary tables, and what it costs."""

import gzip
import os
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

import paribus
from benchmarks.timing import table
from paribus.data.learning.columns import numeric_columns
from paribus.data.learning.patterns import Given, Pattern, find_patterns
from paribus.data.rows import as_rows
from paribus.data.totals import Totals

SIZES = (5, 12, 30, 100, 300, 1_000)
REAL = {("adult.data", 10), ("adult.test", 10), ("diabetes", "sex")}
"""Adult's capital gain is 99999 for "that or more", and diabetes has two sexes, rescaled."""


def bundled_tables() -> dict[str, pd.DataFrame]:
    names = ("iris", "wine", "breast_cancer", "diabetes", "digits", "linnerud")
    return {name: getattr(datasets, f"load_{name}")(as_frame=True).frame for name in names}


def published_tables() -> dict[str, pd.DataFrame]:
    folder = Path(os.environ["PARIBUS_DATA"])
    commas: dict[str, Any] = {"header": None, "skipinitialspace": True, "na_values": "?"}
    options = {f"credit/{each.name}": {} for each in sorted(folder.glob("credit/*.csv"))}
    options |= {
        f"uci/{each}.data": commas for each in ("abalone", "adult", "crx", "krkopt", "wine")
    }
    options |= {"uci/adult.test": commas | {"skiprows": 1}}
    options |= {f"uci/{each}.data": {"header": None, "sep": r"\s+"} for each in ("ecoli", "german")}
    options |= {f"uci/winequality-{each}.csv": {"sep": ";"} for each in ("red", "white")}
    return {Path(path).name: pd.read_csv(folder / path, **each) for path, each in options.items()}


def _pixel_tables() -> dict[str, pd.DataFrame]:
    folder = Path(os.environ["PARIBUS_DATA"])
    digits = gzip.decompress((folder / "mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    photos = (folder / "cifar-10-batches-bin/test_batch.bin").read_bytes()
    return {
        "MNIST": pd.DataFrame(np.frombuffer(digits, np.uint8, offset=16).reshape(-1, 784)),
        "CIFAR-10": pd.DataFrame(np.frombuffer(photos, np.uint8).reshape(-1, 3_073)),
    }


def samples(X: pd.DataFrame, draws: int) -> Iterator[pd.DataFrame]:
    """The whole table, and some random rows of it at each size."""
    yield X
    for size in (size for size in SIZES if size < len(X)):
        yield from (X.sample(size, random_state=seed) for seed in range(draws))


def patterns_in(X: Any) -> list[Pattern]:
    return find_patterns(numeric_columns(as_rows(X)), Given())


def false_findings(name: str, X: pd.DataFrame) -> list[object]:
    """Doubts count too, and so does a row that is taken for a line of totals."""
    found = [each for each in patterns_in(X) if (name, each.columns[0]) not in REAL]
    return [*found, *Totals.of(as_rows(X)).found()]


def ordinary() -> None:
    kinds = {
        "Published tables": (published_tables(), 10),
        "scikit-learn's": (bundled_tables(), 10),
        "Pixels as columns": (_pixel_tables(), 1),
    }
    lines = []
    for kind, (tables, draws) in kinds.items():
        found = {
            (name, at): false_findings(name, each)
            for name, X in tables.items()
            for at, each in enumerate(samples(X, draws))
        }
        print(*((key, each) for key, each in found.items() if each), sep="\n")
        lines.append((kind, len(tables), len(found), sum(map(bool, found.values()))))
    table("Ordinary tables", ("Kind", "Tables", "Samples", "With a false finding"), lines)


def _seconds(call: Callable[[], object]) -> float:
    """Processor time, the best of two runs."""
    return min(timeit.repeat(call, timer=time.process_time, repeat=2, number=1))


def learning() -> None:
    from benchmarks import lender

    rng, lines, model = np.random.default_rng(0), [], lender.calibrated()
    X = lender.applicants()[0]
    own = _seconds(partial(patterns_in, X))
    whole = _seconds(partial(paribus.probe, model, X, n_jobs=1))
    size = f"{len(X):,}", X.shape[1]
    lines.append(("The lender's applicants", *size, f"{own * 1e3:,.0f}", f"{own / whole:.0%}"))
    for shape in ((1_000, 20), (1_000, 200), (1_000, 2_000), (100_000, 20), (1_000_000, 20)):
        X = pd.DataFrame(rng.lognormal(size=shape))
        X[0], X[1] = X[2] / X[3], X[4] + X[5] + X[6]
        assert len(patterns_in(X)) == 2
        own = _seconds(partial(patterns_in, X))
        lines.append(("Two formulas", *(f"{each:,}" for each in shape), f"{own * 1e3:,.0f}", ""))
    table("Learning the schema", ("Table", "Rows", "Columns", "ms", "Share of `probe`"), lines)
