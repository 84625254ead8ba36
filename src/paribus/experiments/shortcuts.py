"""Is a planted mark found without being named? `shortcuts` beside Integrated Gradients and SHAP."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.metrics import roc_auc_score

from paribus.attribution.attribute import attribute
from paribus.core.arrays import Array
from paribus.data.places import Box
from paribus.experiments import plantings
from paribus.experiments.datasets import Dataset
from paribus.experiments.outputs import OutputFolder, Plan
from paribus.experiments.plantings import WORD, Mark
from paribus.experiments.training import quality, trained
from paribus.ir.adapter import Model
from paribus.questions.shortcuts.measuring import SUSPECT
from paribus.questions.shortcuts.verb import shortcuts
from paribus.report.page import Page, Section

_IMAGE_SETS = ("mnist", "cifar-10")
_CLEAN_MODELS = 3
_MOST_ATTRIBUTION = 0.5
"""A method raises an alarm if one place has over this share of a class's attribution."""
_LEAD = (
    "Small networks were trained with a mark on one class, or with none. Each method ranks places "
    "for every class, and is told neither the class nor the place.",
    "For Integrated Gradients and SHAP, a place is a window of a quarter of each side, or a word. "
    "It is ranked by its share of the class's mean positive attribution, and over a half is an "
    "alarm. For shortcuts, an alarm is the verdict 'suspect'.",
    "'first' counts the marks that came first of all, 'first in class' those that came first for "
    "their own class, and 'found' those that came first and raised an alarm. The AUC tells marked "
    "from clean networks by the first place's score, whatever the threshold.",
)
_RELIANCE = (
    "Lost and gained say how much the network really relies on the mark. They are measured with "
    "the very mark, taken off the class's inputs and added to the others."
)


class Ranked(NamedTuple):
    """A class's best place: a mask of the pixels, or a word."""

    score: float
    label: int
    place: Array | str
    alarm: bool


def run(plan: Plan) -> Page:
    folder, found = OutputFolder(plan.save), []
    for name, clean, words, marks in _data_sets(plan):
        cases = [*marks, *[None] * _CLEAN_MODELS] * plan.models
        for seed, mark in enumerate(cases, plan.seed):
            make = partial(_evidence, plan, name, clean, words, mark, seed)
            found += folder.kept(f"{name}-{seed}-{plan.seed}-{plan.examples}", make, 1)
    evidence = pd.concat(found, ignore_index=True)
    scores, networks = _scores(evidence), _networks(evidence)
    folder.table("scores.csv", scores)
    folder.table("networks.csv", evidence)
    sections = [
        Section("Each method", table=scores),
        Section(
            "Each marked network",
            [_RELIANCE],
            networks,
        ),
    ]
    own = scores[scores["method"] == "shortcuts"].sum(numeric_only=True).astype(int)
    answer = (
        f"shortcuts found {own['found']} of {own['marked']} marks, and raised a false alarm for "
        f"{own['false_alarms']} of {own['clean']} clean networks."
    )
    title = "Is a planted mark found without being named?"
    return folder.report(Page(title, [answer, *_LEAD], sections))


def _data_sets(plan: Plan) -> Iterator[tuple[str, Dataset, list[str], tuple[Mark, ...]]]:
    for name in _IMAGE_SETS:
        yield name, plantings.some_images(name, plan.data_dir), [], plantings.IMAGE_MARKS
    yield "texts", *plantings.applicants(), plantings.WORD_MARKS


def _evidence(
    plan: Plan, name: str, clean: Dataset, words: list[str], mark: Mark | None, seed: int
) -> tuple[pd.DataFrame]:
    label = int(np.random.default_rng(seed).integers(clean.classes))
    data = clean if mark is None else mark.planted(clean, label)
    network = trained(f"small-{name}", data, seed, plan.save / "networks", plan.progress).cpu()
    about: dict[str, Any] = {"data": name, "model": seed, "accuracy": quality(network, data)[1]}
    if mark is not None:
        others = mark.stamped(clean.test[clean.test_labels != label])
        unmarked = clean.test[(_classes(network, data.test) == label)]
        about |= vars(mark)
        about["gained"] = float((_classes(network, others) == label).mean())
        about["lost"] = float((_classes(network, unmarked) != label).mean())
    rankings = {"shortcuts": _by_shortcuts(network, data.test, words, seed)}
    for method in ("ig", "shap"):
        rankings[method] = list(_by_attribution(method, network, data, words, plan.examples))
    lines = []
    for method, ranking in rankings.items():
        ranking.sort(key=lambda each: -each.score)
        own = next((each for each in ranking if each.label == label), None)
        is_found = bool(mark and own and _is_on(own.place, mark))
        line = {"method": method, "score": ranking[0].score, "alarm": ranking[0].alarm}
        hits = {"first": is_found and own is ranking[0], "first_in_class": is_found}
        lines.append(about | line | hits | {"marked": mark is not None})
    return (pd.DataFrame(lines),)


def _classes(network: torch.nn.Module, inputs: Array) -> Array:
    with torch.no_grad():
        logits = network(torch.from_numpy(inputs)).numpy()
    return np.asarray(logits.argmax(axis=1) if logits.shape[1] > 1 else logits[:, 0] > 0, int)


def _is_on(place: Array | str, mark: Mark) -> bool:
    """A place must cover half of the mark, or lie half within it."""
    if isinstance(place, str):
        return place == WORD
    marked = mark.box(len(place)).mask(place.shape)
    return bool(2 * (place & marked).sum() >= min(place.sum(), marked.sum()))


def _by_shortcuts(network: torch.nn.Module, X: Array, words: list[str], seed: int) -> list[Ranked]:
    def of_texts(texts: list[str]) -> Array:
        bags = (set(text.split()) for text in texts)
        return _classes(network, np.array([[w in bag for w in words] for bag in bags], np.float32))

    if words:
        texts = [" ".join(np.array(words)[bag > 0]) for bag in X]
        found = shortcuts(of_texts, texts, rng=seed)
    else:
        found = shortcuts(Model(network, "logits"), X, rng=seed)
    lines = found.to_frame().to_dict("records")
    places = (str(line["place"]) if words else line["place"].mask for line in lines)
    return [
        Ranked(line["gained"], line["label"], place, line["verdict"] == SUSPECT)
        for line, place in zip(lines, places, strict=True)
    ]


def _by_attribution(
    method: Any, network: torch.nn.Module, data: Dataset, words: list[str], examples: int
) -> Iterator[Ranked]:
    """With the paper's settings. An absent word is the baseline of a text."""
    settings: dict[str, Any] = {"background": "zero", "steps": 20}
    if method == "shap":
        settings = {"background": "zero" if words else "blur", "samples": 1_000}
    classes, model = _classes(network, data.test), Model(network, "logits")
    for label in np.unique(classes).tolist():
        X = data.test[classes == label][: math.ceil(examples / data.classes)]
        found = attribute(model, X, method=method, output=label, schema=data.test[:100], **settings)
        mean = found.values.mean(axis=0)
        positive = np.maximum(mean if words else mean.sum(axis=0), 0)
        shares = positive / (positive.sum() or 1)
        share, place = (shares.max(), words[shares.argmax()]) if words else _best_window(shares)
        yield Ranked(float(share), label, place, bool(share > _MOST_ATTRIBUTION))


def _best_window(shares: Array) -> tuple[float, Array]:
    size = len(shares) // 4
    sums = sliding_window_view(shares, (size, size)).sum(axis=(2, 3))
    top, left = divmod(int(sums.argmax()), len(sums))
    return float(sums.max()), Box(top, top + size, left, left + size).mask(shares.shape)


def _scores(evidence: pd.DataFrame) -> pd.DataFrame:
    lines = []
    for (name, method), own in evidence.groupby(["data", "method"], sort=False):
        marked, clean = own[own["marked"]], own[~own["marked"]]
        counts = {
            "marked": len(marked),
            "first": marked["first"].sum(),
            "first_in_class": marked["first_in_class"].sum(),
            "found": (marked["first"] & marked["alarm"]).sum(),
            "clean": len(clean),
            "false_alarms": clean["alarm"].sum(),
        }
        auc = roc_auc_score(own["marked"], own["score"])
        lines.append({"data": name, "method": method, **counts, "auc": auc})
    return pd.DataFrame(lines)


def _networks(evidence: pd.DataFrame) -> pd.DataFrame:
    marked = evidence[evidence["marked"]]
    about = ["data", "size", "strength", "position", "accuracy", "lost", "gained"]
    table = marked.loc[marked["method"] == "shortcuts", about].reset_index(drop=True)
    firsts = {
        method: own["first"].to_numpy() for method, own in marked.groupby("method", sort=False)
    }
    return table.assign(**{name: np.where(own, "first", "") for name, own in firsts.items()})
