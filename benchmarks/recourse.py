"""The raise in income that gets a refused applicant approved, from Paribus and from DiCE."""

import contextlib
import io
import time
from typing import Any

import dice_ml
import numpy as np
from raiutils.exceptions import UserConfigValidationException
from sklearn.ensemble import HistGradientBoostingClassifier

import paribus
from benchmarks.black_box import credit_pipeline
from benchmarks.timing import met, seconds, table


def _dice(explainer: Any, row: Any, highest: float) -> float:
    allowed = {"Income": [float(row["Income"].iloc[0]), highest]}
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            found = explainer.generate_counterfactuals(
                row, 1, 1, features_to_vary=["Income"], permitted_range=allowed, random_seed=0
            )
        except UserConfigValidationException:  # This is how DiCE says that it found nothing.
            return np.nan
    (example,) = found.cf_examples_list
    sparse = example.final_cfs_df_sparse
    return float((example.final_cfs_df if sparse is None else sparse)["Income"].iloc[0])


def recourse() -> None:
    X, y = paribus.credit_data()
    whole, texts = X.notna().all(axis=1), X.select_dtypes("category").columns
    X, good = X[whole].astype(dict.fromkeys(texts, object)), (y[whole] == "good").astype(int)
    model = credit_pipeline(HistGradientBoostingClassifier(random_state=0)).fit(X, good)
    refused = X[model.predict(X) == 0]
    schema = paribus.Schema.infer(X).edit("Income", direction="up")

    def ours(rows: Any) -> Any:
        return paribus.recourse(
            model, rows, want=1, features="Income", schema=schema, engine="exact", n_jobs=1
        ).to_frame()

    least, income = ours(refused)["new_value"].to_numpy(), refused["Income"].to_numpy()
    own = seconds(lambda: ours(refused))
    numeric = [name for name in X if name not in texts]
    known = dice_ml.Data(
        dataframe=X.assign(good=good), continuous_features=numeric, outcome_name="good"
    )
    explainer = dice_ml.Dice(known, dice_ml.Model(model, backend="sklearn"), method="random")
    start, highest = time.perf_counter(), float(X["Income"].max())
    theirs = np.array([_dice(explainer, refused[at : at + 1], highest) for at in range(len(least))])
    other = time.perf_counter() - start

    def line(name: str, taken: float, found: Any) -> tuple[Any, ...]:
        sizes = np.nanmedian(found - income), np.nanmedian((found - income) / (least - income))
        return name, f"{taken:.2f}", np.isfinite(found).sum(), f"{sizes[0]:.0f}", f"{sizes[1]:.1f}"

    ratio = f"{other / own:,.0f}", met("100", other / own >= 100)
    header = "Method", "Seconds", "Found", "Median raise", "Median multiple of the least"
    table(
        f"More income for {len(refused)} refused applicants",
        (*header, "Times Paribus", "Target"),
        [(*line("Paribus", own, least), 1, ""), (*line("DiCE, random", other, theirs), *ratio)],
    )
