"""`reasons` and `review` on the lender's set-up: whether reasons make sense, and the time."""

from functools import partial

import numpy as np
import pandas as pd

import paribus
from benchmarks import lender
from benchmarks.timing import in_turns, met, table

HELPS = dict.fromkeys(["annual_inc", "total_il_high_credit_limit"], "up") | dict.fromkeys(
    [
        *("funded_amnt", "term", "revol_util", "all_util", "total_bal_il", "inq_last_6mths"),
        *("inq_last_12m", "inq_fi", "delinq_2yrs", "acc_now_delinq", "delinq_amnt"),
        *("open_il_12m", "open_il_24m"),
    ],
    "down",
)
"""What a lender would say, wherever that is plain."""


def _against(first: pd.DataFrame) -> int:
    signs = first["feature"].map(HELPS).map({"up": 1, "down": -1})
    return int((signs * (first["new_value"] - first["value"]) < 0).sum())


def _refused_again(first: pd.DataFrame, schema: paribus.Schema) -> int:
    """By the model itself, at 20 values over the next tenth of the span."""
    X, count = lender.applicants()[0], 0
    for name, own in first.dropna(subset=["value", "new_value"]).groupby("feature"):
        feature, way = schema[name], np.sign(own["new_value"] - own["value"])
        refused = np.zeros(len(own), bool)
        for step in np.linspace(0, 0.1 * feature.span, 20 if not feature.values else 1):
            step = np.floor(step) if feature.kind == "integer" else step
            x = (own["new_value"] + way * step).clip(feature.low, feature.high).to_numpy()
            refused |= lender.model().predict(
                lender.with_ratios(X.iloc[own["row"]].assign(**{name: x}))
            )
        count += refused.sum()
    return count


def sense() -> None:
    """Every way of ranking is judged by the lender's own directions."""
    model, X, careful = lender.model(), lender.applicants()[0], lender.careful_schema()
    stated = careful
    for name, way in HELPS.items():
        stated = stated.edit(name, helps=way)
    firsts = {"The nearest flip": paribus.recourse(model, X, want=False, schema=careful).best()}
    for name, schema in (("`reasons`", careful), ("`reasons`, with `helps`", stated)):
        found = paribus.reasons(model, X, want=False, schema=schema)
        firsts[name] = found.to_frame().query("rank == 1 and flips")
    lines = []
    for name, first in firsts.items():
        share = _against(first) / len(first)
        target = met("3%", share <= 0.03) if "reasons" in name else ""
        again = _refused_again(first, careful) / len(first)
        lines.append((name, len(first), f"{share:.1%}", target, f"{again:.1%}"))
    header = "First reason", "Rows", "Against sense", "Target", "Refused again within the margin"
    table("First reasons that flip the decision, on the lender's set-up", header, lines)


def reasons() -> None:
    model, X = lender.model(), lender.applicants()[0]
    keys = {"want": False, "schema": lender.with_limits(lender.careful_schema()), "n_jobs": 1}
    targets = {paribus.reasons: 80, paribus.review: 200}
    for verb in targets:
        verb(model, X[:100], **keys)  # Compilation is not timed.
    calls = [partial(verb, model, X, **keys) for verb in targets]
    once, *times = in_turns([partial(model.predict_proba, X), *calls])
    lines = [
        (
            f"`{verb.__name__}`",
            f"{own:.1f}",
            f"{own / once:.0f}",
            met(str(most), own / once <= most),
        )
        for (verb, most), own in zip(targets.items(), times, strict=True)
    ]
    table("The lender's 2,000 applicants", ("Verb", "Seconds", "Predictions", "Target"), lines)
