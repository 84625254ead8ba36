"""An audit in plain sentences."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

import pandas as pd

from paribus.core.aliases import Provenance, Record
from paribus.report.page import Page, Picture, Section
from paribus.report.text import called, counted, number, share, who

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
_NAMES = {
    "shap": " (SHAP)",
    "tree_shap": " (SHAP for trees)",
    "tree_shap_path": " (SHAP for trees, by the training data's paths)",
    "ig": " (Integrated Gradients)",
    "ig_exact": " (Integrated Gradients, integrated exactly)",
}
_WITHOUT_BASELINE = ("gradient", "smoothgrad", "lime")
_VERDICTS = {
    "above_chance": "better than chance",
    "below_chance": "worse than chance",
    "inconclusive": "no better than chance, as far as these rows show",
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
    table: pd.DataFrame, provenance: Provenance, plot: Callable[[PlotKind], list["Figure"]] | None
) -> Page:
    """With `plot`, the page is a full one."""
    lead = [
        f"Each method was scored against what the model really does to the {provenance['output']}, "
        f"on {counted(provenance['rows'], 'row')}. That truth is {table['guarantee'].iloc[0]}."
    ]
    if sample := provenance["settings"]["sample"]:
        lead[0] += f" Slow methods ran on a random {len(sample):,} of the rows."
    for task, lines in table.groupby("task", sort=False):
        lead += _findings(str(task), lines)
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
            "The share of right answers. The upright mark is the majority rate.",
        ),
    ]
    return Page(
        "Would the attribution methods have told you?",
        lead,
        [Section("The audit", [_TERMS], shown, pictures)],
    )


def _method(name: str, lines: pd.DataFrame) -> str:
    readings = [
        f"{_READINGS.get(line['reading'], line['reading'])}, is right {share(line['accuracy'], 1)} "
        f"of the time, and tells the cases apart {_VERDICTS[line['verdict']]} (AUC "
        f"{line['auc']:.2f})"
        for line in lines.to_dict("records")
    ]
    return f"{name}{_NAMES.get(name, '')}, {'; '.join(readings)}."


def _findings(task: str, lines: pd.DataFrame) -> list[str]:
    question, scored = (
        QUESTIONS.get(task, f"The task '{task}'."),
        lines[lines["verdict"] != "undefined"],
    )
    if scored.empty:
        return [f"{question} Here the answer is always the same, so no method can be scored."]
    methods = scored[~scored["method"].map(is_yardstick)].groupby("method", sort=False)
    sentences = [_method(str(name), own) for name, own in methods]
    yardsticks = {
        "constant": "One fixed answer per feature is",
        "two_queries": "Two direct queries are",
    }
    accuracy = dict(zip(scored["method"], scored["accuracy"], strict=True))
    others = [
        f"{words} right {share(accuracy[name], 1)} of the time."
        for name, words in yardsticks.items()
        if name in accuracy
    ]
    majority = share(scored["majority"].iloc[-1], 1)
    opening = f"{question} Always giving the commoner answer scores {majority}."
    return [" ".join([opening, *others]), *sentences]


def case(line: Record) -> str:
    name, truth = called(line["feature"]), "the model says otherwise"
    if line["task"] == "recourse":
        truth = f"more {name} {'raises' if line['trend'] > 0 else 'lowers'} the output"
    value = f"{'+' if line['attribution'] > 0 else ''}{number(line['attribution'], 2)}"
    given = f"{line['method']} gives {name} {value}"
    return f"In {who(line['row'], line['id'])}, {given}, but {truth}. {line['witness']}"
