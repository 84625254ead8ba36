"""The paper's experiment on one data set: train networks, and score six methods on each."""

from functools import partial

import pandas as pd

from paribus.core.version import __version__
from paribus.experiments import protocol
from paribus.experiments.datasets import load_dataset
from paribus.experiments.outputs import OutputFolder, Plan
from paribus.experiments.training import quality, trained
from paribus.questions.audit import plots as audit_plots
from paribus.questions.audit.wording import meaningful
from paribus.report.page import Page, Section
from paribus.report.text import counted

_PROTOCOLS = {
    "paper": (
        "The paper's protocol",
        "The truth is a grid of 20 points. Each example's attributions are stretched to [-1, 1]. "
        "Accuracy is that of the best of 40 thresholds.",
    ),
    "paribus": (
        "Paribus's protocol",
        "The truth comes from probe, scores are not rescaled, and direct queries compete. Cases "
        "with no clear trend are left out of the recourse task.",
    ),
}


def run(plan: Plan) -> Page:
    name, models, progress = plan.name, plan.models, plan.progress
    data = load_dataset(name, plan.data_dir)
    folder, setting = OutputFolder(plan.save), protocol.Setting.of(data, plan.examples)
    networks, all_scores, all_points = [], [], []
    for number in range(plan.seed, plan.seed + models):
        network = trained(name, data, number, plan.save / "networks", progress)
        metric, value = quality(network, data)
        networks.append({"model": number, f"test_{metric}": value})
        key = f"{name}-{number}-{setting.examples}-{data.digest()[:12]}-{__version__}"
        scores, points = folder.kept(key, partial(protocol.score, setting, network, progress), 2)
        all_scores.append(scores.assign(model=number))
        all_points.append(points.assign(model=number))
    scores, points, tested = pd.concat(all_scores), pd.concat(all_points), pd.DataFrame(networks)
    folder.table("scores.csv", scores[["model", *protocol.SCORES]])
    folder.table("networks.csv", tested)
    extremes = dict.fromkeys(f"{each:.3f}" for each in tested.iloc[:, 1].agg(["min", "max"]))
    lead = (
        f"{counted(models, 'network')}, with a test {metric.replace('r2', 'R squared')} of "
        f"{' to '.join(extremes)}, on {setting.examples} "
        f"examples and {len(setting.features)} features. An AUC of 0.5 is guessing. Figures are "
        "means over the networks."
    )
    sections = [_section(folder, kind, scores, points) for kind in _PROTOCOLS]
    return folder.report(Page(f"The paper's experiment on {name}", [lead], sections))


def _section(
    folder: OutputFolder, kind: str, scores: pd.DataFrame, points: pd.DataFrame
) -> Section:
    groups = scores[scores["protocol"] == kind].groupby(["task", "method", "reading"], sort=False)
    means = groups.agg(
        auc=("auc", "mean"),
        auc_sd=("auc", "std"),
        accuracy=("accuracy", "mean"),
        majority=("majority", "mean"),
    ).reset_index()
    means = meaningful(means)
    drawn = means[means["reading"] != "relative"]
    roc = audit_plots.roc(drawn, points[points["protocol"] == kind])
    pictures = [
        folder.picture(f"roc-{kind}.png", roc, "One curve per network. The diagonal is guessing."),
        folder.picture(
            f"accuracy-{kind}.png",
            audit_plots.accuracy(means),
            "Accuracy, beside the majority rate.",
        ),
    ]
    title, terms = _PROTOCOLS[kind]
    return Section(title, [terms], means, pictures)
