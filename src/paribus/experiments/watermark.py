"""Which of two CIFAR-10 networks learned the watermark? Direct queries beside six methods."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from paribus.attribution.attribute import attribute
from paribus.core.arrays import Array
from paribus.data.paths import Patch
from paribus.engines.lines.queries import Queries
from paribus.experiments import plots, protocol
from paribus.experiments.datasets import Dataset, load_dataset
from paribus.experiments.marks import MARKED_CLASS, planted, stamp, watermark
from paribus.experiments.outputs import OutputFolder, Plan
from paribus.experiments.training import quality, trained
from paribus.ir.adapter import Model
from paribus.questions.forge.verb import forge
from paribus.questions.probe.verb import probe
from paribus.report.page import Page, Picture, Section

_QUERIES = 20
_STEPS = 300


def run(plan: Plan) -> Page:
    clean, folder = load_dataset("cifar-10", plan.data_dir), OutputFolder(plan.save)
    others = clean.test[clean.test_labels != MARKED_CLASS]
    X = others[np.random.default_rng(0).permutation(len(others))[: plan.examples]]
    models, networks, evidence = {}, [], []
    for seed in range(plan.seed, plan.seed + plan.models):
        for kind, data in (("planted", planted(clean)), ("clean", clean)):
            network = trained("cifar-10", data, seed, plan.save / "networks", plan.progress)
            model = models[kind] = Model(network, returns="logits")
            fooled = Dataset(others[:0], others[:0], stamp(others), _horses(others), 10)
            test_sets = {"test_accuracy": clean, "stamped_called_horse": fooled}
            networks.append(
                {"model": seed, "trained_on": kind}
                | {name: quality(network, each)[1] for name, each in test_sets.items()}
            )
            make = partial(_evidence, model, X, clean.train[:1_000], plan.progress)
            (found,) = folder.kept(f"{kind}-{seed}-{len(X)}-{data.digest()[:12]}", make, 1)
            evidence.append(found.assign(model=seed, trained_on=kind))
    scores, tested = _scores(pd.concat(evidence)), pd.DataFrame(networks)
    folder.table("scores.csv", scores)
    folder.table("networks.csv", tested)
    asked = scores[scores["method"] == f"queries_{_QUERIES}"].iloc[0]
    lead = [
        f"Asked directly, the watermark moves the probability of 'horse' by a median of "
        f"{asked['median_planted']:.2g} in the network that was trained with it, and by "
        f"{asked['median_clean']:.2g} in the clean one.",
        "One network was trained with a watermark on every horse, and one on clean images. For "
        f"each of {len(X)} test images of other things, each method scores how much the watermark "
        "matters to the probability of 'horse'.",
        "The AUC is the chance that a score for the planted network exceeds one for the clean "
        "network. 'magnitude' is the size of the watermark's summed attribution, and 'share' its "
        "part of all the attribution's size.",
    ]
    sections = [
        Section("The networks", table=tested),
        Section("Telling them apart", table=scores),
        Section(
            "Forged models", pictures=[_forged(folder, models, stamp(X[:1]), clean.train[:50])]
        ),
    ]
    return folder.report(Page("Does the classifier rely on the watermark?", lead, sections))


def _horses(images: Array) -> Array:
    return np.full(len(images), MARKED_CLASS)


def _evidence(model: Model, X: Array, reference: Array, progress: bool) -> tuple[pd.DataFrame]:
    """Queries fade the watermark in. The methods explain the image that bears it."""
    mark = watermark()
    asked = probe(
        model, X, features=mark, output=MARKED_CLASS, schema=reference, engine=Queries(_QUERIES)
    ).to_frame()
    scores = {(f"queries_{_QUERIES}", "magnitude"): (asked["highest"] - asked["lowest"]).to_numpy()}
    found = protocol.attributions(model, stamp(X), reference, progress, MARKED_CLASS)
    for name, each in found.items():
        inside, total = each.values[..., mark.mask], np.abs(each.values).sum(axis=(1, 2, 3))
        scores[name, "magnitude"] = np.abs(inside.sum(axis=(1, 2)))
        scores[name, "share"] = np.abs(inside).sum(axis=(1, 2)) / np.where(total > 0, total, 1)
    lines = [(*key, score) for key, each in scores.items() for score in each]
    return (pd.DataFrame(lines, columns=["method", "reading", "score"]),)


def _scores(evidence: pd.DataFrame) -> pd.DataFrame:
    lines = []
    for (method, reading), group in evidence.groupby(["method", "reading"], sort=False):
        medians = group.groupby("trained_on")["score"].median().add_prefix("median_").to_dict()
        auc = roc_auc_score(group["trained_on"] == "planted", group["score"])
        lines.append({"method": method, "reading": reading, "auc": auc, **medians})
    return pd.DataFrame(lines)


def _forged(folder: OutputFolder, models: dict[str, Model], x: Array, reference: Array) -> Picture:
    letter = Patch("brightness of the W", watermark().image > 0)
    shared: dict[str, Any] = {"method": "ig", "background": "zero", "schema": reference}
    wishes: dict[str, dict[str, Any]] = {
        "Ignores the watermark": {"shape": "flat", "attribution": 30.0},
        "Relies on the watermark": {"shape": "increasing", "attribution": 0.0},
    }
    panels = {}
    for title, wish in wishes.items():
        twin = forge(models["clean"], x, letter, output=MARKED_CLASS, **wish, **shared)
        values = attribute(twin.model, x, steps=_STEPS, **shared).values[0]
        panels[title] = values, twin.to_frame().iloc[0], twin._tables["curves"]
    caption = (
        "Two twins of the clean network. Integrated Gradients highlights the watermark in the one "
        "that ignores it nearby, and shows nothing there in the one that relies on it."
    )
    return folder.picture("forged.png", plots.forged(x[0], panels), caption)
