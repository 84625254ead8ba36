"""The cheapest plan of several changes, from Paribus and from HiGHS, OCEAN and DiCE.

OCEAN needs an environment of its own. PARIBUS_OCEAN_PYTHON names that environment's interpreter.
"""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

import paribus
from benchmarks import plan_peers, setting
from benchmarks.plan_cases import Case, cases, credit, models
from benchmarks.plan_limits import Answer, cost_within_limits
from benchmarks.plan_peers import CHANGES
from benchmarks.timing import table

_ROWS = {"Paribus": 1_000, "HiGHS": 20, "OCEAN": 5, "DiCE": 30}
_DENSE_ROWS = 50
_TIME_LIMIT = 2.0
# HiGHS stops within 1e-6 of the optimum, and the peers' values are in single precision.
_SAME_COST = 2e-6


class Run(NamedTuple):
    """By row: the cost of a confirmed plan or NaN, and whether that or its absence is proved."""

    seconds_per_row: float
    costs: Any
    proved: Any


def _ask(model: Any, rows: Any, schema: Any, cost: str, changes: int | None = CHANGES) -> Any:
    options = {"max_changes": changes, "cost": cost, "time_limit": _TIME_LIMIT}
    return paribus.recourse(model, rows, want=1, schema=schema, n_jobs=1, **options)


def _timed(ask: Callable[[Any], Any], rows: Any) -> tuple[Any, float]:
    """The whole call, in processor time. Imports and compilation are not timed."""
    ask(rows[:2])
    start = time.process_time()
    result = ask(rows)
    result.plans()
    return result, (time.process_time() - start) / len(rows)


def _proved(plans: pd.DataFrame) -> Any:
    return (plans["guarantee"] == "exact").to_numpy()


def _confirmed_costs(case: Case, model: Any, rows: pd.DataFrame, new: Any) -> Any:
    """Everyone's plans are priced here, and count only if they keep the limits and work."""
    pairs = zip(rows.to_numpy(), new, strict=False)
    costs = [cost_within_limits(case.columns, row, to, CHANGES) for row, to in pairs]
    works = model.predict(pd.DataFrame(new, columns=rows.columns)) == 1
    return np.where(works, costs, np.nan)


def _ours(case: Case, model: Any, rows: pd.DataFrame) -> Run:
    result, each = _timed(partial(_ask, model, schema=case.schema, cost="span"), rows)
    plans, changed = result.plans(), result.apply(rows).reindex(rows.index).fillna(rows)
    costs = _confirmed_costs(case, model, rows, changed.to_numpy())
    np.testing.assert_allclose(costs, plans["cost"], atol=_SAME_COST)
    return Run(each, costs, _proved(plans))


def _theirs(case: Case, model: Any, rows: pd.DataFrame, answers: list[Answer]) -> Run:
    new = [answer.new or row for answer, row in zip(answers, rows.to_numpy(), strict=False)]
    costs = _confirmed_costs(case, model, rows, np.array(new))
    _, proved, seconds = zip(*answers, strict=True)
    claimed = np.array([answer.new is not None for answer in answers])
    return Run(float(np.mean(seconds)), costs, np.array(proved) & (claimed == ~np.isnan(costs)))


def _runs(case: Case, kind: str, model: Any, python: str | None) -> dict[str, Run]:
    refused = case.X[model.predict(case.X) == 0]
    rows = refused.sample(frac=1, random_state=0)[: _ROWS["Paribus"]]
    peers = {"HiGHS": plan_peers.highs, "DiCE": plan_peers.dice}
    if python and kind != "LightGBM":  # OCEAN does not read LightGBM.
        peers["OCEAN"] = partial(plan_peers.ocean, python=python)
    runs = {"Paribus": _ours(case, model, rows)}
    for name, ask in peers.items():
        runs[name] = _theirs(case, model, rows, ask(case, model, rows[: _ROWS[name]]))
    return runs


def _times(runs: dict[str, Run]) -> Iterator[str]:
    ours = runs["Paribus"]
    yield from (f"{len(ours.costs):,}", f"{ours.seconds_per_row * 1e3:,.2f}")
    for name in ("HiGHS", "OCEAN", "DiCE"):
        each = runs[name].seconds_per_row if name in runs else None
        yield f"{each * 1e3:,.0f} ({each / ours.seconds_per_row:,.0f})" if each else ""


def _costs(runs: dict[str, Run]) -> Iterator[str]:
    """Any row on which Paribus does worse than a peer, or differs from a proof, is in bold."""
    ours = runs["Paribus"]
    yield from (f"{ours.proved.mean():.1%}", f"{np.isfinite(ours.costs).mean():.1%}")
    for name in ("HiGHS", "OCEAN"):
        if (peer := runs.get(name)) is None:
            yield ""
            continue
        same = np.isclose(ours.costs[: len(peer.costs)], peer.costs, 0, _SAME_COST, equal_nan=True)
        text = f"{(same & peer.proved).sum()} of {peer.proved.sum()}"
        yield text if same[peer.proved].all() and not _beaten(ours, peer) else f"**{text}**"
    dice = runs["DiCE"]
    valid, beaten = np.isfinite(dice.costs), _beaten(ours, dice)
    multiples = (dice.costs / ours.costs[: len(valid)])[valid]
    yield f"{valid.sum()} of {len(valid)}"
    yield f"{np.median(multiples):,.1f}" if valid.any() else ""
    yield f"**{beaten}**" if beaten else "0"


def _beaten(ours: Run, peer: Run) -> int:
    own = np.nan_to_num(ours.costs[: len(peer.costs)], nan=np.inf)
    return int((peer.costs < own - _SAME_COST).sum())


def beside_peers() -> None:
    if not (python := os.environ.get("PARIBUS_OCEAN_PYTHON")):
        print("\nOCEAN is left out: PARIBUS_OCEAN_PYTHON does not name a Python that has oceanpy.")
    found = {
        (case.name, kind): _runs(case, kind, model.fit(case.X, case.y), python)
        for case in cases()
        for kind, model in models().items()
    }
    table(
        "Milliseconds for each row, and in brackets times Paribus",
        ("Data", "Model", "Rows", "Paribus", "HiGHS", "OCEAN", "DiCE"),
        [(*key, *_times(runs)) for key, runs in found.items()],
    )
    exact = "Same as HiGHS", "Same as OCEAN"
    dice = "Valid from DiCE", "DiCE's multiple", "DiCE cheaper"
    table(
        "The plans and their costs",
        ("Data", "Model", "Proved", "With a plan", *exact, *dice),
        [(*key, *_costs(runs)) for key, runs in found.items()],
    )


def _proofs(
    name: str, model: Any, rows: Any, schema: Any, cost: str, changes: int | None
) -> tuple[Any, ...]:
    result, each = _timed(partial(_ask, model, schema=schema, cost=cost, changes=changes), rows)
    plans = result.plans()
    proved, found = _proved(plans), plans["cost"].notna().to_numpy()
    gaps = (plans["lower_bound"] / plans["cost"])[found & ~proved]
    shares = f"{proved.mean():.1%}", f"{found.mean():.1%}"
    bound = f"{gaps.median():.0%}" if len(gaps) else ""
    return name, cost, changes or "any", f"{len(rows):,}", f"{each * 1e3:,.1f}", *shares, bound


def _loans() -> Iterator[tuple[Any, ...]]:
    """The loan data as it comes, with its categories and missing values."""
    X, y = paribus.credit_data()
    model = XGBClassifier(n_estimators=300, max_depth=6, enable_categorical=True, n_jobs=1)
    refused = X[model.fit(X, y == "good").predict(X) == 0]
    free = limited = paribus.Schema.infer(X)
    for name, feature in credit().schema.items():
        limited = limited.edit(name, frozen=feature.frozen, direction=feature.direction)
    yield _proofs("`credit_data`", model, refused, limited, "span", CHANGES)
    for cost in ("span", "percentile"):
        yield _proofs("`credit_data`, all free", model, refused, free, cost, CHANGES)


def _dense() -> Iterator[tuple[Any, ...]]:
    model, X = setting.booster(), setting.data()[0]
    unseen, schema = X[setting.TRAINING_ROWS :][:1_000], paribus.Schema.infer(X)
    refused = unseen[model.predict(unseen) == 0][:_DENSE_ROWS]
    for changes in (CHANGES, None):
        yield _proofs("20 dense features", model, refused, schema, "span", changes)


def proofs() -> None:
    shares = "Proved", "With a plan", "Bound of the rest"
    table(
        f"XGBoost, 300 trees of depth 6, with {_TIME_LIMIT:g} seconds for each row",
        ("Data", "Cost", "Changes", "Rows", "ms per row", *shares),
        [*_loans(), *_dense()],
    )


def plans() -> None:
    beside_peers()
    proofs()
