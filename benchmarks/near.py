"""Proofs about every input near each of the lender's applicants, on one core."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

import paribus
from benchmarks import lender, veritas_peer
from benchmarks.timing import in_turns, met, table
from paribus.questions.check.claims import claim_of
from paribus.study.near import near_rows
from paribus.study.opening import open_study
from paribus.study.vicinity import AROUND, Reach, moving_axes

_RULE = paribus.Rule(expect="flat", scope="near", scale="decision")
_PEERS_LIMIT = 1.0


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def _whole_call(model: Any, X: pd.DataFrame, schema: paribus.Schema) -> tuple[pd.DataFrame, float]:
    """With reading the model, the witnesses, the gate, and each row's largest safe share."""
    paribus.check(model, X.head(20), _RULE, schema=schema, time_limit=0.01)  # Compilation.
    report, seconds = _timed(lambda: paribus.check(model, X, _RULE, schema=schema, n_jobs=1))
    return report.near(_RULE), seconds


def _line(name: str, status: Any, seconds: float) -> tuple[str, ...]:
    counts = (f"{(status == each).sum():,}" for each in ("proved", "broken", "open"))
    return name, *counts, f"{1000 * seconds / len(status):.2f}"


def _lenders(rows: int) -> Iterator[tuple[str, ...]]:
    X, schema = lender.applicants()[0].head(rows), lender.careful_schema()
    for name, model in (("Calibrated", lender.model()), ("Whole policy", lender.policy())):
        lines, seconds = _whole_call(model, X, schema)
        yield _line(name, lines["status"], seconds)


def _beside_veritas(rows: int) -> Iterator[tuple[str, ...]]:
    """Veritas knows neither categories nor formulas, so those are codes and plain columns here."""
    every, y = lender.loans()
    levels = list(every.select_dtypes("category"))
    every = every.assign(**{name: every[name].cat.codes for name in levels})
    every = every.replace(np.inf, 1e6)
    model, X = clone(lender.booster()).fit(every[:6_000], y[:6_000]), every[-2_000:].head(rows)
    schema = paribus.Schema.infer(every).edit("all_util", special=[999])
    for name in every:
        schema = schema.edit(name, independent=True)
    for name in levels:
        schema = schema.edit(name, kind="categorical", levels=sorted(set(every[name])))
    lines, whole = _whole_call(model, X, schema)
    study = open_study(model, X, None, "decision", schema, 0, 1, False)
    reach = Reach(AROUND, moving_axes(study.table, None))
    claim, each = claim_of(study.table, _RULE), np.arange(len(X))
    found, seconds = _timed(lambda: near_rows([study], claim, reach, each, "auto", 10.0))
    _, low, high = found.vicinity.ends(each, np.full(len(X), AROUND))
    margins = model.predict(X, raw_score=True)
    peer = veritas_peer.crossings(model, low, high, margins, _PEERS_LIMIT)
    status = np.array(
        ["broken" if e.value > 0 else "proved" if e.finished else "open" for e in peer]
    )
    assert ((status == found.status) | (status == "open") | (found.status == "open")).all()
    theirs = [e.seconds for e in peer]
    yield *_line(f"Veritas (median {1000 * np.median(theirs):.1f} ms)", status, sum(theirs)), ""
    yield (
        *_line("Paribus, the same question", found.status, seconds),
        f"{sum(theirs) / seconds:.1f}",
    )
    yield *_line("Paribus, all of `check`", lines["status"], whole), f"{sum(theirs) / whole:.1f}"


def _versions(rows: int) -> Iterator[tuple[str, ...]]:
    X, schema = lender.applicants()[0].head(rows), lender.careful_schema()
    models = lender.previous(), lender.model()
    found, seconds = _timed(
        lambda: paribus.compare(*models, X, scope="near", schema=schema, n_jobs=1)
    )
    yield (
        f"{found.worst:.4f}",
        f"{found.bound:.4f}",
        f"{found.bound / found.worst:.2f}",
        f"{seconds:.1f}",
    )


def near_threads() -> None:
    X, schema = lender.applicants()[0].head(1_000), lender.careful_schema()
    ask = partial(paribus.check, lender.model(), rules=_RULE, schema=schema)
    ask(X.head(20), time_limit=0.01)  # Compilation.
    one, two = in_turns([partial(ask, X, n_jobs=jobs) for jobs in (1, 2)])
    line = f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}", met("1.7", one >= 1.7 * two)
    table("Near 1,000 rows", ("Seconds on one", "Seconds on two", "Speed-up", "Target"), [line])


def near(rows: int = 2_000) -> None:
    header = "Proved", "Broken", "Open", "Mean ms a row"
    title = f"Can errors of {AROUND:.0%} change the decision of {rows:,} applicants?"
    table(title, ("Model", *header), _lenders(rows))
    table(
        "The same, of the bare booster",
        ("Tool", *header, "Veritas, times this"),
        _beside_veritas(rows),
    )
    table(
        "The largest change in probability between the two versions, near the rows",
        ("Found", "Bound", "Ratio", "Seconds"),
        _versions(rows),
    )
