"""`CalibratedClassifierCV`: the mean, over its folds, of a classifier behind its calibrators."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import calibration
from sklearn.base import BaseEstimator

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir import links
from paribus.ir.adapter import FLOAT32_EPSILON
from paribus.ir.parsed import Composite
from paribus.models.estimator import require_known, require_own, require_present
from paribus.models.sklearn import parts, smooth
from paribus.models.sklearn.calibrators import Isotonic, LogOdds, folded, shortfall
from paribus.models.sklearn.dense_models import LinearAdapter, MLPAdapter
from paribus.models.sklearn.parts import Part
from paribus.models.sklearn.wrappers import MetaEstimatorAdapter

_KINDS = {
    "sigmoid": "_SigmoidCalibration",
    "isotonic": "IsotonicRegression",
    "temperature": "_TemperatureScaling",
}
_TAKES_LOGITS = hasattr(calibration, "_ensure_logits")
"""From 1.10 on, probabilities are clipped and turned into logits, except for isotonic maps."""
_METHODS = getattr(
    calibration, "_CLASSIFIER_RESPONSE_METHODS", ("decision_function", "predict_proba")
)
"""The first of these that a classifier has is calibrated. 1.10 turns their order round."""
_SHIFT = 1e-12
"""What temperature scaling added to a probability before then, to take its logarithm."""


class CalibratedAdapter(MetaEstimatorAdapter):
    only_maps_scores = True

    def __init__(self, obj: BaseEstimator) -> None:
        super().__init__(obj)
        for fold, member in zip(obj.calibrated_classifiers_, self.members, strict=False):
            is_smooth = isinstance(getattr(member, "last", member), LinearAdapter | MLPAdapter)
            if _TAKES_LOGITS and is_smooth and hasattr(fold.estimator, "predict_proba"):
                self.epsilon = max(self.epsilon, _precision(fold, member.epsilon))

    def fitted(self) -> list[BaseEstimator]:
        return [fold.estimator for fold in self.obj.calibrated_classifiers_]

    def read_on(self, rows: TableLike, scale: str) -> Part:
        folds = [self._fold(at, rows) for at in range(len(self.members))]
        if len(folds) == 1:
            return folds[0]
        mean = smooth.mean(folds, np.ones(len(folds)), self.description)
        if not (isinstance(mean.model.structure, Composite) and mean.width == 1 and self.is_steady):
            return mean
        pairs = zip(mean.model.structure.members, self.obj.calibrated_classifiers_, strict=True)
        members = (replace(each, ask=partial(_second_class, fold)) for each, fold in pairs)
        return replace(mean, model=replace(mean.model, structure=Composite(tuple(members))))

    def _fold(self, at: int, rows: TableLike) -> Part:
        fold = self.obj.calibrated_classifiers_[at]
        _require_readable(fold)
        method = next(name for name in _METHODS if hasattr(fold.estimator, name))
        scale = "raw" if method == "decision_function" else "probability"
        part, clip = self.part(at, rows, scale), None
        if scale == "probability":
            dtype = np.asarray(self.members[at].scores(rows, scale)).dtype
            clip = float(np.finfo(dtype).eps) if _TAKES_LOGITS else 0.0
        if part.width > 1 and fold.method == "temperature":
            return self._tempered(part, float(fold.calibrators[0].beta_), clip)
        maps = [_calibrator(fold.method, each, clip, part) for each in fold.calibrators]
        if part.width > 1:
            return self._then(part, links.chained(links.SideBySide.of(*maps), parts.normalised))
        if whole := folded(part, maps[0], links.blur(self.epsilon)):
            return smooth.standing_for(whole, [part], maps[0])
        return self._then(part, maps[0])

    def _then(self, part: Part, link: links.Link) -> Part:
        if part.network is None and not parts.is_sloped(part.model):
            return part.then(link)
        return parts.joined([part], link, part.width, self.description)

    def _tempered(self, part: Part, beta: float, clip: float | None) -> Part:
        if clip is None and smooth.is_straight(part):
            return smooth.affine(part, beta * np.eye(part.width)).then(links.softmax)
        if clip is None:
            return self._then(part, links.chained(links.Straight(beta), links.softmax))
        logs = _Logarithms(beta, clip, part.epsilon)
        return self._then(part, links.chained(logs, links.Straight(beta), links.softmax))


@dataclass(frozen=True)
class _Logarithms:
    """Of probabilities, before temperature scaling by `beta`."""

    beta: float
    clip: float
    epsilon: float

    def __call__(self, p: Array) -> Array:
        if self.beta < 1:  # Close to 0, the rounding of a probability is magnified too much.
            least = (self.beta * self.epsilon / links.blur(self.epsilon)) ** (1 / (1 - self.beta))
            p = np.where(p < least, np.nan, p)
        return np.asarray(
            np.log(np.clip(p, self.clip, 1 - self.clip) + (0 if self.clip else _SHIFT))
        )


def _precision(fold: Any, epsilon: float) -> float:
    """A shallow map of log-odds magnifies rounding. Up to float32's, that is its precision."""
    own = vars(fold.calibrators[0])
    if len(fold.classes) != 2 or not own.keys() & {"a_", "beta_"}:
        return epsilon
    line = links.ScaledSigmoid(float(own.get("a_", own.get("beta_"))), float(own.get("b_", 0)))
    error = shortfall(line, epsilon)
    if error <= links.blur(epsilon) or error > FLOAT32_EPSILON:
        return epsilon
    return error


def _second_class(fold: Any, rows: TableLike) -> Array:
    return np.asarray(fold.predict_proba(rows)[:, 1])


def _require_readable(fold: Any) -> None:
    require_own(fold, "sklearn", ("_CalibratedClassifier",))
    known = ("estimator", "calibrators", "classes", "method")
    require_known("the calibration holds", vars(fold), known)
    require_known("the calibration has the method", [fold.method], _KINDS)
    if not np.array_equal(fold.estimator.classes_, fold.classes) and (
        fold.method != "temperature" or len(fold.estimator.classes_) != len(fold.classes)
    ):
        raise NotExactError("a fold of CalibratedClassifierCV has not seen every class")
    for each in fold.calibrators:
        require_own(each, "sklearn", (_KINDS[fold.method],))


def _calibrator(method: str, fitted: Any, clip: float | None, part: Part) -> links.Link:
    """`clip` is None for a decision function, and 0 for a probability that is not clipped."""
    if method == "isotonic":
        require_present("the isotonic map", vars(fitted), ["X_thresholds_", "y_thresholds_"])
        require_known("the isotonic map has out_of_bounds", [fitted.out_of_bounds], ["clip"])
        x, y = (np.asarray(a, np.float64) for a in (fitted.X_thresholds_, fitted.y_thresholds_))
        if (np.diff(y) < 0).any():
            raise NotExactError("the isotonic map falls, as none that scikit-learn fits here does")
        return Isotonic(x, y, part.epsilon, of_margin=part.link is links.sigmoid)
    if method == "sigmoid":
        line = links.ScaledSigmoid(-float(fitted.a_), -float(fitted.b_))
        return links.Chained(LogOdds(line, part.epsilon, clip), line) if clip else line
    if clip is None:  # The softmax of -z and z is the sigmoid of 2z.
        return links.ScaledSigmoid(2 * float(fitted.beta_))
    line = links.ScaledSigmoid(float(fitted.beta_))
    return links.Chained(LogOdds(line, part.epsilon, clip, 0 if clip else _SHIFT), line)
