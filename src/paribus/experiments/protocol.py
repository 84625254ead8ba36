"""Scoring one trained network, under the paper's protocol and under Paribus's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from paribus.attribution.attribute import Attributions, attribute
from paribus.core.aliases import (
    ModelLike,
)
from paribus.core.arrays import Array
from paribus.data.neighbourhoods import choose_axes
from paribus.data.schema import SchemaLike
from paribus.engines.lines.queries import Queries
from paribus.experiments.datasets import Dataset
from paribus.ir.adapter import Model
from paribus.questions.audit.verb import audit
from paribus.study.opening import open_study

_FOR_THRESHOLD = 100
_PIXELS = 10
_THRESHOLDS = np.linspace(-1, 1, 40)
_KEYS = ["protocol", "task", "method", "reading"]
SCORES = [*_KEYS, "auc", "accuracy", "majority", "n", "guarantee"]


@dataclass(frozen=True)
class Setting:
    """What all of a data set's networks are asked about. The first rows are the examples."""

    data: Dataset
    rows: Array
    examples: int
    features: list[Any]
    reference: Array

    @classmethod
    def of(cls, data: Dataset, examples: int) -> "Setting":
        rng = np.random.default_rng(0)
        rows = data.test[rng.permutation(len(data.test))[: max(examples, _FOR_THRESHOLD)]]
        features: list[Any] = list(range(data.ordered))
        if data.is_vision:
            side = data.test.shape[-1]
            features = [
                divmod(int(at), side) for at in rng.choice(side * side, _PIXELS, replace=False)
            ]
        reference = data.train[:1_000] if data.is_vision else data.train
        return cls(data, rows, min(examples, len(rows)), features, reference)

    def model(self, network: ModelLike) -> Model:
        return Model(network, returns="logits" if self.data.classes else "value")


def attributions(
    model: Model, X: Array, reference: Array, progress: bool, output: int | None = None
) -> dict[str, Attributions]:
    """The paper's six methods, with its settings."""
    shap: dict[str, Any] = (
        {"background": "blur", "samples": 1_000} if X.ndim > 2 else {"samples": 500}
    )
    settings: dict[str, dict[str, Any]] = {
        "shap": {"method": "shap", **shap},
        "ig_zero": {"method": "ig", "background": "zero", "steps": 20},
        "ig_minimum": {"method": "ig", "background": "minimum", "steps": 20},
        "gradient": {"method": "gradient"},
        "smoothgrad": {"method": "smoothgrad", "samples": 100},
        "lime": {"method": "lime", "samples": 100},
    }
    return {
        name: attribute(model, X, schema=reference, progress=progress, output=output, **each)
        for name, each in settings.items()
    }


def score(
    setting: Setting, network: ModelLike, progress: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The scores and the ROC points, under both protocols."""
    model, X = setting.model(network), setting.rows[: setting.examples]
    found = attributions(model, X, setting.reference, progress)
    study = open_study(model, X, schema=setting.reference, needs_schema=False)
    schema: SchemaLike = setting.reference
    if setting.data.is_vision:  # In the paper, a pixel may leave its range.
        schema = study.schema.edit("pixels", low=-np.inf, high=np.inf)
    ours = audit(
        model,
        X,
        methods=[Queries(20)],
        attributions=found,
        features=setting.features,
        tolerance=study.tolerance(None),
        schema=schema,
        progress=progress,
    )
    scores, points = _as_the_paper_does(setting, model, found)
    return (
        pd.concat([scores, ours.to_frame().assign(protocol="paribus")[SCORES]], ignore_index=True),
        pd.concat(
            [points, ours.roc().assign(protocol="paribus")[points.columns]], ignore_index=True
        ),
    )


def _grid(setting: Setting, model: Model) -> Array:
    """The output at 20 even points over a tenth of each feature's range either way, uncut."""
    outputs = []
    study = open_study(model, setting.rows, schema=setting.reference, needs_schema=False)
    table = study.table.unsaturated()
    for axis in choose_axes(study.table, setting.features):
        extent = np.ptp(setting.reference if axis.path else setting.reference[:, axis.column])
        x = study.table.position_on(axis)[:, None] + np.linspace(-0.1, 0.1, 20) * extent
        rows = np.arange(len(x)).repeat(20)
        outputs.append(
            study.oracle(table.moved(rows, axis, x.ravel()), study.columns[rows]).reshape(x.shape)
        )
    return np.stack(outputs, axis=1)


def _scaled(setting: Setting, found: Attributions) -> Array:
    """Each example's attributions stretched to [-1, 1], for the features that are asked about."""
    values = found.values.sum(axis=1) if setting.data.is_vision else found.values
    flat = np.nan_to_num(values.reshape(len(values), -1))
    width = np.ptp(flat, axis=1, keepdims=True)
    scaled = (
        2 * (flat - flat.min(axis=1, keepdims=True)) / np.where(width > 0, width, 1) - 1
    ).reshape(values.shape)
    return np.column_stack([scaled[:, *np.atleast_1d(feature)] for feature in setting.features])


def _as_the_paper_does(
    setting: Setting, model: Model, found: dict[str, Attributions]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Accuracy is that of the best of the 40 thresholds, which flatters the methods."""
    outputs = _grid(setting, model)
    variance, explained = outputs.var(axis=2), outputs[: setting.examples]
    truths = {
        ("recourse", "signed"): explained[:, :, 10:].mean(axis=2)
        > explained[:, :, :10].mean(axis=2),
        ("spurious", "magnitude"): variance[: setting.examples] > np.percentile(variance, 80),
    }
    lines, curves = [], []
    for (task, reading), marked in truths.items():
        truth = marked.ravel()
        for method, each in found.items():
            scaled = _scaled(setting, each).ravel()
            scaled = scaled if reading == "signed" else np.abs(scaled)
            rejected, keys = (
                scaled > _THRESHOLDS[:, None],
                dict(zip(_KEYS, ("paper", task, method, reading), strict=True)),
            )
            both = 0 < truth.sum() < len(truth)
            statistics = {
                "auc": roc_auc_score(truth, scaled) if both else np.nan,
                "accuracy": (rejected == truth).mean(axis=1).max(),
                "majority": max(truth.mean(), 1 - truth.mean()),
            }
            lines.append(keys | statistics | {"n": len(truth), "guarantee": "sampled"})
            rates = {
                "sensitivity": (rejected & truth).sum(axis=1) / max(int(truth.sum()), 1),
                "specificity": (~rejected & ~truth).sum(axis=1) / max(int((~truth).sum()), 1),
            }
            curves.append(
                pd.DataFrame(keys | {"threshold": _THRESHOLDS} | rates)[: len(_THRESHOLDS) * both]
            )
    return pd.DataFrame(lines), pd.concat(curves, ignore_index=True)
