"""Claims about every input, from Paribus, Veritas and HiGHS. All are on the raw scale."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

from xgboost import XGBClassifier

import paribus
from benchmarks import highs_peer, lender, veritas_peer
from benchmarks.highs_peer import Ends
from benchmarks.plan_cases import Case, cases, coded
from benchmarks.timing import table

_PEERS_LIMIT, _OPEN_LIMIT = 30.0, 10.0
_FAR_BELOW = -100.0
_SIGNS = {"Income": 1, "Amount": -1, "CLAGE": 1, "DEBTINC": -1}


def _model(case: Case, trees: int, depth: int, constrained: bool = False) -> Any:
    signs = tuple(_SIGNS.get(name, 0) * constrained for name in case.X)
    model = XGBClassifier(n_estimators=trees, max_depth=depth, monotone_constraints=signs, n_jobs=1)
    return model.fit(case.X, case.y)


def _ours(case: Case, model: Any, rule: paribus.Rule, time_limit: float) -> Ends:
    """The whole call, with reading the model and confirming the witness."""
    options = {"scope": "all", "scale": "raw", "schema": case.schema, "n_jobs": 1}
    paribus.check(model, case.X, rule, time_limit=1e-6, **options)  # Compilation is not timed.
    start = time.process_time()
    line = paribus.check(model, case.X, rule, time_limit=time_limit, **options).to_frame().iloc[0]
    ends = (line[key] + (rule.limit or 0) for key in ("worst", "bound"))
    return Ends(*ends, line["status"] != "undecided", time.process_time() - start)


def _decided(case: Case, model: Any, rule: paribus.Rule) -> Ends:
    """With the least time limit that decides it. More time would go to finding the worst case."""
    runs = (_ours(case, model, rule, 0.001 * 2**doublings) for doublings in range(15))
    return next(run for run in runs if run.finished)


def _seconds(ours: Ends, *peers: Ends) -> Iterator[str]:
    for each in (ours, *peers):
        yield f"{each.seconds:.3g}" + " (open)" * (not each.finished)
    ratio = min(each.seconds for each in peers) / ours.seconds
    yield "over " * (not any(each.finished for each in peers)) + f"{ratio:,.3g}"


def _monotone(case: Case, constrained: bool) -> Iterator[tuple[str, ...]]:
    model = _model(case, 300, 6, constrained)
    for at, name in enumerate(case.X):
        if sign := _SIGNS.get(name):
            rule = paribus.Rule(name, "never-decreases" if sign > 0 else "never-increases")
            ours, question = _decided(case, model, rule), (model, case.columns, at, -sign)
            peers = [
                veritas_peer.any_rise(*question, _PEERS_LIMIT),
                highs_peer.largest_rise(*question, _PEERS_LIMIT, any_above=True),
            ]
            assert all((each.value > 0) != constrained for each in (ours, *peers) if each.finished)
            yield case.name, name, *_seconds(ours, *peers)


def _highest(case: Case) -> tuple[str, ...]:
    model = _model(case, 100, 4)
    ours = _ours(case, model, paribus.Rule(expect="at-most", limit=_FAR_BELOW), _PEERS_LIMIT)
    peers = [
        veritas_peer.highest(model, case.columns, _PEERS_LIMIT),
        highs_peer.Program(highs_peer.trees_of(model), case.columns).highest(4 * _PEERS_LIMIT),
    ]
    assert all(abs(each.value - ours.value) < 1e-4 for each in peers if each.finished)
    times = list(_seconds(ours, *peers))[:-1]
    return case.name, f"{ours.value:.4f}", *times, f"{peers[1].seconds / ours.seconds:,.0f}"


def _gaps(case: Case) -> Iterator[tuple[str, ...]]:
    model = _model(case, 300, 6)
    at, name = next((at, name) for at, name in enumerate(case.X) if name in _SIGNS)
    questions = {
        "Highest score": (
            _ours(case, model, paribus.Rule(expect="at-most", limit=_FAR_BELOW), _OPEN_LIMIT),
            veritas_peer.highest(model, case.columns, _OPEN_LIMIT),
        ),
        f"Largest effect of {name}": (
            _ours(case, model, paribus.Rule(name, "flat"), _OPEN_LIMIT),
            veritas_peer.largest_effect(model, case.columns, at, _OPEN_LIMIT),
        ),
    }
    for question, both in questions.items():
        yield case.name, question, *(f"{each.value:.2f} to {each.bound:.2f}" for each in both)


def gaps() -> None:
    """The lender's booster, with its formulas and categories, which no peer can take."""
    X, options = lender.applicants()[0], {"schema": lender.careful_schema(), "scale": "raw"}
    options |= {"scope": "all", "time_limit": _OPEN_LIMIT}
    rule = paribus.Rule(expect="at-most", limit=_FAR_BELOW)
    line = paribus.check(lender.booster(), X, rule, **options).to_frame().iloc[0]
    both = paribus.compare(lender.booster(300, 1), lender.booster(), X, **options)
    ends = {
        "Highest score": (line["worst"] + _FAR_BELOW, line["bound"] + _FAR_BELOW),
        "Largest change from the earlier version": (both.worst, both.bound),
    }
    table(
        f"What is known after {_OPEN_LIMIT:g} seconds, of the lender's booster",
        ("Question", "Paribus"),
        [(question, f"{low:.2f} to {high:.2f}") for question, (low, high) in ends.items()],
    )


def regions() -> None:
    both = [coded(case) for case in itertools.islice(cases(), 2)]
    header = "Data", "Feature", "Paribus", "Veritas", "HiGHS", "The faster peer, times Paribus"
    for title, constrained in (("prove a monotone constraint", True), ("break a rule", False)):
        lines = [line for case in both for line in _monotone(case, constrained)]
        table(f"Seconds to {title}, in 300 trees of depth 6", header, lines)
    table(
        "Seconds to prove the highest score of 100 trees of depth 4",
        ("Data", "Score", "Paribus", "Veritas", "HiGHS", "HiGHS, times Paribus"),
        map(_highest, both),
    )
    table(
        f"What is known after {_OPEN_LIMIT:g} seconds, in 300 trees of depth 6",
        ("Data", "Question", "Paribus", "Veritas"),
        [line for case in both for line in _gaps(case)],
    )
