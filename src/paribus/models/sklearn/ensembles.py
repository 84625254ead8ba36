"""Voting, bagging, AdaBoost and one-vs-rest: models that pool their members' answers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir import links
from paribus.ir.parsed import ParsedModel
from paribus.models.estimator import EstimatorAdapter, require_known
from paribus.models.sklearn import parts, smooth
from paribus.models.sklearn.parts import Part
from paribus.models.sklearn.wrappers import MetaEstimatorAdapter

_SHARES = (
    "A hard vote has no probabilities. What is reported as a class's probability is its weighted "
    "share of the votes, and a tie goes to the first class."
)


class VotingAdapter(MetaEstimatorAdapter):
    def __init__(self, obj: BaseEstimator) -> None:
        self.hard = getattr(obj, "voting", "") == "hard"
        super().__init__(obj)
        self.cautions = (_SHARES,) if self.hard else ()
        given = np.ones(len(obj.estimators)) if obj.weights is None else obj.weights
        kept = [member != "drop" for _, member in obj.estimators]
        self.weights: Array = np.asarray(given, dtype=np.float64)[kept]

    def _class_scales(self) -> tuple[str, ...]:
        return ("probability",)

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        if not self.hard:
            return super().scores(rows, scale)
        tally = np.zeros((rows.shape[0], len(self.obj.classes_)))
        for member, weight in zip(self.fitted(), self.weights, strict=True):
            tally[np.arange(len(tally)), np.ravel(member.predict(rows)).astype(int)] += weight
        return tally / self.weights.sum()

    def read_on(self, rows: TableLike, scale: str) -> Part:
        own = scale if self.is_classifier else "value"
        members = range(len(self.members))
        read = [self.votes(at, rows) if self.hard else self.part(at, rows, own) for at in members]
        return smooth.mean(read, self.weights, self.description)


class BaggingAdapter(MetaEstimatorAdapter):
    def columns_of(self, at: int) -> Sequence[int]:
        columns: list[int] = self.obj.estimators_features_[at].tolist()
        return columns

    def read_on(self, rows: TableLike, scale: str) -> Part:
        read = [self._share(at, rows, scale) for at in range(len(self.members))]
        return smooth.mean(read, np.ones(len(read)), self.description)

    def _share(self, at: int, rows: TableLike, scale: str) -> Part:
        member = self.obj.estimators_[at]
        if not self.is_classifier:
            return self.part(at, rows, "value")
        voting = scale == "probability" and not hasattr(member, "predict_proba")
        part = self.votes(at, rows) if voting else self.part(at, rows, scale)
        count = len(self.obj.classes_)
        if len(member.classes_) == count:
            return part
        if scale == "raw":
            raise NotExactError(f"a member of {self.description} has not seen every class")
        places = np.eye(count)[np.asarray(member.classes_, dtype=int)]
        shares = links.both_classes(1.0) if part.width == 1 else links.identity
        return part.then(links.chained(shares, links.Weighted(places)), count)


class AdaBoostAdapter(MetaEstimatorAdapter):
    def columns_of(self, at: int) -> Sequence[int]:
        return range(self.obj.n_features_in_)

    def read(self, rows: TableLike) -> ParsedModel:
        if not self.is_classifier:
            return super().read(rows)
        self.require_readable()
        raw = self.read_on(rows, "raw")
        return replace(raw.model, links={"probability": self._shares(raw).link, "raw": raw.link})

    def read_on(self, rows: TableLike, scale: str) -> Part:
        members = range(len(self.members))
        weights = self.obj.estimator_weights_[: len(members)]
        if not self.is_classifier:
            read = [self.part(at, rows, "value") for at in members]
            return parts.joined(read, partial(_median, weights=weights), 1, self.description)
        algorithm = getattr(self.obj, "algorithm", "SAMME")
        require_known("AdaBoost has the algorithm", [algorithm], ("SAMME", "deprecated"))
        shares = smooth.mean([self.votes(at, rows) for at in members], weights, self.description)
        count = len(self.obj.classes_)
        raw = shares.then(
            links.Straight(4, -2) if count == 2 else links.Straight(count, -1, count - 1)
        )
        return raw if scale == "raw" else self._shares(raw)

    def _shares(self, raw: Part) -> Part:
        if raw.width == 1:
            return raw.then(links.sigmoid)
        return raw.then(links.chained(links.Straight(divisor=raw.width - 1), links.softmax))


def _median(values: Array, weights: Array) -> Array:
    """The weighted median; NaN where the rounding of a sum of weights picks the member."""
    order = np.argsort(values, axis=1)
    excess = np.cumsum(weights[order], axis=1) - weights.sum() / 2
    chosen = np.take_along_axis(order, (excess >= 0).argmax(axis=1)[:, None], axis=1)
    unsure = (np.abs(excess) < 1e-12 * weights.sum()) | np.isnan(values)
    return np.where(unsure.any(axis=1)[:, None], np.nan, np.take_along_axis(values, chosen, axis=1))


class OneVsRestAdapter(MetaEstimatorAdapter):
    def fitted(self) -> list[BaseEstimator]:
        return [member for member in self.obj.estimators_ if hasattr(member, "classes_")]

    def read_on(self, rows: TableLike, scale: str) -> Part:
        if len(self.members) < len(self.obj.estimators_):
            raise NotExactError(f"a member of {self.description} is no classifier of two classes")
        read = [self.part(at, rows, scale) for at in range(len(self.members))]
        if len(read) == 1:
            return read[0]
        plain = scale == "raw" or self.is_multilabel
        shared = read[0].link if all(part.link is read[0].link for part in read) else None
        named = shared is links.identity or shared is links.sigmoid
        if plain and named and (wide := smooth.abreast(read, self.description)):
            return wide.then(read[0].link)
        link = links.identity if plain else parts.normalised
        return parts.joined(read, link, len(read), self.description)


KINDS: dict[str, type[EstimatorAdapter]] = {
    "OneVsRestClassifier": OneVsRestAdapter,
    **{
        family + role: kind
        for family, kind in {
            "Voting": VotingAdapter,
            "Bagging": BaggingAdapter,
            "AdaBoost": AdaBoostAdapter,
        }.items()
        for role in ("Classifier", "Regressor")
    },
}
