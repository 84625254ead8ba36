"""Plans for the lender's refusals: how fast they are, and whether they hold."""

import contextlib
import io
import time
import warnings
from functools import cache, partial
from typing import Any

import dice_ml
import numpy as np
import pandas as pd
from raiutils.exceptions import UserConfigValidationException

import paribus
from benchmarks import lender
from benchmarks.timing import in_turns, met, table

_MARGIN, _DRAWS, _DICE_ROWS = 0.1, 50, 40
_FREE = list(lender.CAN_CHANGE)


@cache
def _schema() -> paribus.Schema:
    return lender.with_limits(lender.careful_schema())


def _ask(rows: pd.DataFrame, n_jobs: int = 1, **options: Any) -> paribus.Recourse:
    return paribus.recourse(
        lender.model(), rows, want=False, max_changes=3, schema=_schema(), n_jobs=n_jobs, **options
    )


def _proved(result: paribus.Recourse) -> float:
    return float((result.plans().query("status != 'already'")["guarantee"] == "exact").mean())


def lender_plans() -> None:
    X = lender.applicants()[0]
    share = _proved(_ask(X))
    calls = partial(lender.model().predict_proba, X), partial(_ask, X), partial(_ask, X, 2)
    prediction, one, two = in_turns(calls)
    lines = [
        (
            "Predictions of the table",
            f"{one / prediction:.0f}",
            met("100", one <= 100 * prediction),
        ),
        ("Proved", f"{share:.1%}", met("99.5%", share >= 0.995)),
        ("Two threads against one", f"{one / two:.2f}", met("1.7", one >= 1.7 * two)),
    ]
    table("Plans of three changes for the lender's refusals", ("", "Measured", "Target"), lines)


class _WithRatios:
    """DiCE knows no formulas, so its model recomputes them."""

    def predict_proba(self, raw: pd.DataFrame) -> Any:
        like = lender.loans()[0]
        rows = lender.with_ratios(raw.astype(like.dtypes[raw.columns]))
        refused = lender.model().predict(rows[like.columns]).astype(float)
        return np.column_stack([1 - refused, refused])


def _dice(refused: pd.DataFrame) -> pd.DataFrame:
    """The changed rows, for those that it finds a plan for. It has no limit on the changes."""
    X, y = lender.loans()
    raw = X.drop(columns=list(lender.FORMULAS))
    numbers = list(raw.select_dtypes("number"))
    raw = raw.astype({name: object for name in raw if name not in numbers})
    known = dice_ml.Data(dataframe=raw.assign(y=y), continuous_features=numbers, outcome_name="y")
    explainer = dice_ml.Dice(known, dice_ml.Model(_WithRatios(), backend="sklearn"), "random")
    found, quiet = {}, io.StringIO()
    for label, own in refused.iterrows():
        ranges = {
            name: [own[name], raw[name].max()] if way == "up" else [raw[name].min(), own[name]]
            for name, way in lender.CAN_CHANGE.items()
        }
        options = {"features_to_vary": _FREE, "permitted_range": ranges, "random_seed": 0}
        with (
            contextlib.redirect_stdout(quiet),
            contextlib.redirect_stderr(quiet),
            contextlib.suppress(UserConfigValidationException),  # It found nothing.
        ):
            plans = explainer.generate_counterfactuals(raw.loc[[label]], 1, 0, **options)
            (example,) = plans.cf_examples_list
            sparse = example.final_cfs_df_sparse
            found[label] = (example.final_cfs_df if sparse is None else sparse).iloc[0][_FREE]
    changed = pd.DataFrame(found).T.astype(X.dtypes[_FREE])
    return lender.with_ratios(refused.loc[changed.index].assign(**changed))


def _costs(X: pd.DataFrame, changed: pd.DataFrame) -> Any:
    """Shifts in percentile, worked out alike for every method."""
    costs = np.zeros(len(changed))
    for name in _FREE:
        knots, counts = np.unique(X[name], return_counts=True)
        marks = (counts.cumsum() - counts / 2) / len(X)
        old, new = (np.interp(rows[name], knots, marks) for rows in (X.loc[changed.index], changed))
        costs += np.abs(new - old)
    return costs


def _survives_going_further(X: pd.DataFrame, changed: pd.DataFrame) -> Any:
    """At the far corner of the margin, and at points drawn within it."""
    schema, rng = _schema(), np.random.default_rng(0)
    survives = np.ones(len(changed), dtype=bool)
    for draw in range(_DRAWS):
        further = changed.copy()
        for name in _FREE:
            feature, way = schema[name], np.sign(changed[name] - X.loc[changed.index, name])
            step = _MARGIN * feature.span * (rng.random(len(changed)) if draw else 1)
            step = np.floor(step) if feature.kind == "integer" else step
            moved = (changed[name] + way * step).clip(feature.low, feature.high)
            further[name] = moved.astype(X[name].dtype)
        survives &= ~lender.model().predict(lender.with_ratios(further))
    return survives


def advice() -> None:
    X, retrained = lender.applicants()[0], lender.model(seed=1)
    refused, lines, times = X[lender.model().predict(X)], [], []

    def line(name: str, rows: int, taken: float, changed: pd.DataFrame, proved: str) -> None:
        changed = changed[~lender.model().predict(changed)]
        further, again = _survives_going_further(X, changed), ~retrained.predict(changed)
        figures = f"{len(changed) / rows:.0%}", proved, f"{np.median(_costs(X, changed)):.3f}"
        shares = f"{further.mean():.1%}", f"{again.mean():.0%}"
        lines.append((name, rows, *figures, f"{1e3 * taken / rows:.1f}", *shares))
        times.append(taken)

    others = [lender.model(seed=seed) for seed in (2, 3)]
    questions = {
        "Plain": {},
        f"`margin={_MARGIN}`": {"margin": _MARGIN},
        "`also=` two other seeds": {"also": others},
    }
    with warnings.catch_warnings(action="ignore"):
        _ask(X[:20])  # Compilation is not timed.
        for name, options in questions.items():
            start = time.process_time()
            result = _ask(X, **options)
            taken = time.process_time() - start
            line(name, len(refused), taken, result.apply(X), f"{_proved(result):.1%}")
        start = time.process_time()
        changed = _dice(refused[:_DICE_ROWS])
        line("DiCE, random", _DICE_ROWS, time.process_time() - start, changed, "")
    header = "Method", "Refusals", "With a plan", "Proved", "Median cost", "ms per refusal"
    table(
        "Advice for the lender's refusals",
        (*header, "Survive going further", "Survive retraining"),
        lines,
    )
    ratio = times[1] / times[0]
    print(f"\nThe margin takes {ratio:.1f} times a plain call. Target: {met('5', ratio <= 5)}.")
