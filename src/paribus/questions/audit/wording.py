"""An audit in plain sentences."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

import pandas as pd

from paribus.core.aliases import Provenance, Record
from paribus.report.page import Page, Picture, Section
from paribus.report.text import as_numbers, called, counted, noun, number, share, who

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PlotKind = Literal["roc", "accuracy", "cost"]

QUESTIONS = {
    "recourse": "Does more of a feature raise or lower the output?",
    "spurious": "Does the output depend on a feature at all?",
}
_TOLD = {
    "recourse": "which way a feature works",
    "spurious": "whether a feature matters",
}
_RELIABLE = 0.95
"""A method that is wrong in more than one case of twenty can't stand in for asking the model."""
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
    "something only beside the majority rate, which always giving the commoner answer scores. "
    "Each case is one feature of one row, and n counts them. The task 'recourse' asks which way a "
    "feature works, and 'spurious' whether it matters at all."
)
_RELATIVE = (
    "A method compares a row with a baseline, such as the average row. Read against the baseline "
    "(relative), its number is divided by how far the row's value lies above the baseline's."
)
_YARDSTICKS = (
    "Two yardsticks need no attribution method: one fixed answer for each feature (constant), and "
    "asking the model at a lower and a higher value (two_queries)."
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
    lead = [_answer(table)]
    lead.append(
        f"{_RELATIVE} {_YARDSTICKS}" if "relative" in table["reading"].array else _YARDSTICKS
    )
    for task, lines in table.groupby("task", sort=False):
        lead += filter(None, _findings(str(task), lines))
    lead.append(
        f"Each method was scored against what the model really does to the "
        f"{noun(provenance['output'])}, on {counted(provenance['rows'], 'row')}. That truth is "
        f"{table['guarantee'].iloc[0]}."
    )
    if sample := provenance["settings"]["sample"]:
        lead[-1] += f" To save time, the slower methods explained a random {len(sample):,} of them."
    statistics = table[["auc", "auc_low", "auc_high", "auc_within", "accuracy", "majority"]].map(
        lambda v: "" if pd.isna(v) else f"{v:.2f}"
    )
    shown = table[["task", "method", "reading"]].assign(
        auc=statistics["auc"],
        interval=(statistics["auc_low"] + "-" + statistics["auc_high"]).str.strip("-"),
        within=statistics["auc_within"],
        accuracy=statistics["accuracy"],
        majority=statistics["majority"].mask(table["method"].map(is_yardstick), ""),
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
        [Section("The audit", [_TERMS, *as_numbers(provenance["output"])], shown, pictures)],
    )


def beats_guessing(line: Record) -> bool:
    """Whether it ranks better than a coin, and is right more often than the commoner answer."""
    return bool(line["verdict"] == "above_chance" and line["accuracy"] > line["majority"])


def _answer(table: pd.DataFrame) -> str:
    """For the first question that could be scored, by its first reading, which is the usual one."""
    lines = table[(table["verdict"] != "undefined") & ~table["method"].map(is_yardstick)]
    if lines.empty:
        return "That can't be told here, since no method could be scored."
    task = lines["task"].iloc[0]
    lines = lines[(lines["task"] == task) & (lines["reading"] == lines["reading"].iloc[0])]
    best = max(lines.to_dict("records"), key=lambda each: (beats_guessing(each), each["accuracy"]))
    word = "No"
    if beats_guessing(best):
        word = "Yes" if best["accuracy"] >= _RELIABLE else "Only in part"
    name = f"{best['method']}, the best of them," if len(lines) > 1 else best["method"]
    return (
        f"{word}: {name} tells {_TOLD.get(task, f'the answer to {task!r}')} "
        f"{share(best['accuracy'], 1)} of the time, where always giving the commoner answer scores "
        f"{share(best['majority'], 1)}."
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
    majority = share(scored["majority"].iloc[0], 1)
    opening = f"{question} Always giving the commoner answer scores {majority}."
    return [" ".join([opening, *sentences[:1]]), *sentences[1:], " ".join(others)]


def case(line: Record) -> str:
    name, truth = called(line["feature"]), "the model says otherwise"
    if line["task"] == "recourse":
        truth = f"more {name} {'raises' if line['trend'] > 0 else 'lowers'} the output"
    value = f"{'+' if line['attribution'] > 0 else ''}{number(line['attribution'], 2)}"
    given = f"{line['method']} gives {name} {value}"
    return f"In {who(line['row'], line['id'])}, {given}, but {truth}. {line['witness']}"
