"""An audit in plain sentences."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

import pandas as pd

from paribus.core.aliases import Provenance, Record
from paribus.report.page import Page, Picture, Section
from paribus.report.text import called, counted, number, share

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PlotKind = Literal["roc", "accuracy", "cost"]

QUESTIONS = {
    "recourse": "Does more of a feature raise or lower the output?",
    "spurious": "Does the output depend on a feature at all?",
}
_READINGS = {
    "signed": "read by its sign",
    "relative": "read against the baseline",
    "magnitude": "read by its size",
}
_WITHOUT_BASELINE = ("gradient", "smoothgrad", "lime")
_VERDICTS = {
    "above_chance": "better than chance",
    "below_chance": "worse than chance",
    "inconclusive": "not shown to differ from chance",
}
_TERMS = (
    "AUC is 1 for a score that always ranks the cases rightly, and 0.5 for a coin; the interval is "
    "its 95% bootstrap over rows, and the verdict compares it with chance. 'Within' is the mean "
    "AUC inside each feature, which a fixed answer per feature can't raise. Accuracy means "
    "something only beside the majority rate, which always giving the commoner answer scores."
)


def is_yardstick(method: str) -> bool:
    return method in ("constant", "two_queries") or method.startswith("queries_")


def meaningful(table: pd.DataFrame) -> pd.DataFrame:
    """Without the readings against a baseline of methods that have none."""
    return table[(table["reading"] != "relative") | ~table["method"].isin(_WITHOUT_BASELINE)]


def page(
    table: pd.DataFrame, provenance: Provenance, plot: Callable[[PlotKind], "Figure"] | None
) -> Page:
    """With `plot`, the page is a full one."""
    lead = [
        f"Each method was scored against what the model really does to the {provenance['output']}, "
        f"on {counted(provenance['rows'], 'row')}. That truth is {table['guarantee'].iloc[0]}."
    ]
    if sample := provenance["settings"]["sample"]:
        lead[0] += f" Slow methods ran on a random {len(sample):,} of the rows."
    lead += [_findings(str(task), lines) for task, lines in table.groupby("task", sort=False)]
    statistics = table[["auc", "auc_low", "auc_high", "auc_within", "accuracy", "majority"]].map(
        lambda v: "" if pd.isna(v) else f"{v:.2f}"
    )
    shown = table[["task", "method", "reading"]].assign(
        auc=statistics["auc"],
        interval=(statistics["auc_low"] + "-" + statistics["auc_high"]).str.strip("-"),
        within=statistics["auc_within"],
        accuracy=statistics["accuracy"],
        majority=statistics["majority"],
        n=table["n"],
        verdict=table["verdict"].str.replace("_chance", ""),
    )
    if plot is None:
        return Page("Audit", lead, [Section("", table=shown)])
    pictures = [
        Picture(
            partial(plot, "roc"),
            "Each method's thresholds. The diagonal is guessing, and the top right is perfect.",
        ),
        Picture(
            partial(plot, "accuracy"),
            "The share of right answers. The black mark is the majority rate.",
        ),
    ]
    return Page(
        "Would the attribution methods have told you?",
        lead,
        [Section("The audit", [_TERMS], shown, pictures)],
    )


def _findings(task: str, lines: pd.DataFrame) -> str:
    question, scored = (
        QUESTIONS.get(task, f"The task '{task}'."),
        lines[lines["verdict"] != "undefined"],
    )
    if scored.empty:
        return f"{question} Here the answer is always the same, so no method can be scored."
    sentences = [question]
    first = scored[scored["method"] == scored["method"].iloc[0]]
    for line in [] if is_yardstick(first["method"].iloc[0]) else first.to_dict("records"):
        sentences.append(
            f"{line['method']}, {_READINGS.get(line['reading'], line['reading'])}, is right "
            f"{share(line['accuracy'], 1)} of the time (AUC {line['auc']:.2f}, "
            f"{_VERDICTS[line['verdict']]})."
        )
    yardsticks = {
        "constant": "One fixed answer per feature is",
        "two_queries": "Two direct queries are",
    }
    accuracy = dict(zip(scored["method"], scored["accuracy"], strict=True))
    sentences += [
        f"{words} right {share(accuracy[name], 1)} of the time."
        for name, words in yardsticks.items()
        if name in accuracy
    ]
    majority = share(scored["majority"].iloc[-1], 1)
    return " ".join(sentences) + f" Always giving the commoner answer scores {majority}."


def case(line: Record) -> str:
    name, truth = called(line["feature"]), "the model says otherwise"
    if line["task"] == "recourse":
        truth = f"more {name} {'raises' if line['trend'] > 0 else 'lowers'} the output"
    value = f"{'+' * (line['attribution'] > 0)}{number(line['attribution'], 2)}"
    given = f"{line['method']} gives {name} {value}"
    return f"Row {line['row']}: {given}, but {truth}. {line['witness']}"
