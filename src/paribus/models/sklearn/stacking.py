"""Stacking: a final model that takes the members' scores, and perhaps the rows as well."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import ModelError, NotExactError
from paribus.ir import links
from paribus.ir.adapter import Adapter, Threshold
from paribus.ir.forest import Forest, StepFunction
from paribus.ir.network import Network, dense_network
from paribus.ir.parsed import Composite, Dependence, ParsedModel
from paribus.models import registry
from paribus.models.estimator import EstimatorAdapter, require_known
from paribus.models.sklearn import parts, smooth
from paribus.models.sklearn.parts import Part
from paribus.models.sklearn.wrappers import MetaEstimatorAdapter

_SCALES = {"predict_proba": "probability", "decision_function": "raw", "predict": "value"}


class StackingAdapter(MetaEstimatorAdapter):
    def __init__(self, obj: BaseEstimator) -> None:
        super().__init__(obj)
        self.final: Adapter = registry.adapt(obj.final_estimator_)
        self.epsilon = max(self.epsilon, self.final.epsilon)

    def verify(self) -> None:
        super().verify()
        self.final.verify()

    def threshold(self, column: int) -> Threshold | None:
        cutoff = self.final.threshold(column)
        return cutoff if cutoff and cutoff.scale in self.scales else None

    def read_on(self, rows: TableLike, scale: str) -> Part:
        parsed, classes = self.read(rows), len(self.classes or ())
        if scale not in parsed.links:
            raise NotExactError(f"how {self.description} reaches its answer is not read")
        width = classes if classes > 2 else 1
        return Part(parsed, parsed.links[scale], width, self.description, self.epsilon)

    def read(self, rows: TableLike) -> ParsedModel:
        self.require_readable()
        if isinstance(getattr(self.obj, "_label_encoder", None), list):
            raise NotExactError(f"{self.description} gives several labels for each row")
        read = [self._scores_of(at, rows) for at in range(len(self.members))]
        final = self._read_final(rows)
        plain = final if final and self._is_plain(final) else None
        if plain and (network := self._as_network(read, plain)):
            return network
        if self.obj.passthrough:
            read.append(self._passed(plain, sum(part.width for part in read)))
            final = None
        by_scale = {scale: self._link(final, scale) for scale in self.scales}
        return parts.side_by_side(read, by_scale)

    def _own(self, scale: str) -> str:
        """The final model's scale. A stack of regressors has only its prediction."""
        return scale if self.is_classifier else "value"

    def _scores_of(self, at: int, rows: TableLike) -> Part:
        method, member = self.obj.stack_method_[at], self.members[at]
        require_known("a member is stacked by", [method], _SCALES)
        if method != "predict" or not member.is_classifier:
            return self.part(at, rows, _SCALES[method])
        labels = np.asarray(member.classes, dtype=np.float64)
        votes = self.votes(at, rows)
        if votes.width == 1:
            return votes.then(links.Straight(labels[1] - labels[0], labels[0]))
        return votes.then(links.Weighted(labels[:, None]), 1)

    def _read_final(self, rows: TableLike) -> ParsedModel | None:
        try:
            return self.final.read(self.obj.transform(rows))
        except (NotExactError, ModelError):
            return None

    def _is_plain(self, final: ParsedModel) -> bool:
        """Whether it is one structure that takes its columns as they are."""
        if not final.is_per_column or parts.is_sloped(final):
            return False
        inputs = parts.inputs_of(final)
        plain = all(e.shape == Dependence.SAME and e.sources == {at} for at, e in enumerate(inputs))
        return plain and len(inputs) == self.final.width

    def _as_network(self, read: list[Part], final: ParsedModel) -> ParsedModel | None:
        if not isinstance(final.structure, Network) or not all(map(smooth.is_straight, read)):
            return None
        if self.obj.passthrough:
            if final.encode is not dense:
                return None
            width = final.structure.widths[0] - sum(part.width for part in read)
            same = ParsedModel(dense_network([np.eye(width)], [np.zeros(width)]), {})
            read = [*read, replace(read[0], model=same, width=width)]
        if (wide := smooth.abreast(read, self.description)) is None:
            return None
        scales = [scale for scale in self.scales if self._own(scale) in final.links]
        whole = smooth.followed_by(wide, final.structure).model
        return replace(whole, links={scale: final.links[self._own(scale)] for scale in scales})

    def _passed(self, final: ParsedModel | None, first: int) -> Part:
        """The cuts that final trees make in the rows themselves."""
        if final is None or not isinstance(final.structure, Forest | StepFunction):
            raise NotExactError(
                f"with passthrough, {self.final.description} takes the columns themselves beside "
                "the members' scores, and is not made of trees"
            )
        cuts = [final.structure.cuts_of(at) for at in range(first, self.final.width or 0)]
        model = ParsedModel(StepFunction(cuts), {})
        return Part(model, links.identity, len(cuts), self.final.description, self.epsilon)

    def _link(self, final: ParsedModel | None, scale: str) -> links.Link:
        """A final model that is not read is asked, in the whole stack, once in each cell."""
        classes = len(self.classes or ())
        width, own = classes if classes > 2 else 1, self._own(scale)
        if final is None or own not in final.links:
            return links.Unknown(width)
        structure, last = final.structure, final.links[own]
        if _is_affine(final) and self.final.width:
            return links.chained(links.measured(partial(_raw, final), self.final.width), last)
        if not self._is_plain(final) or isinstance(structure, StepFunction | Composite):
            return links.Unknown(width)
        if isinstance(structure, Network):
            return links.chained(structure, last)
        cuts = [structure.cuts_of(at) for at in range(structure.width)]
        clear = _ClearOf(cuts, links.blur(max(member.epsilon for member in self.members)))
        return links.chained(clear, parts.WhereKnown(partial(self.final.scores, scale=own), width))


def _is_affine(final: ParsedModel) -> bool:
    """A linear model, also behind scalers."""
    is_linear = isinstance(final.structure, Network) and final.structure.is_linear
    straight = all(e.shape <= Dependence.AFFINE and not e.domains for e in final.inputs or ())
    return is_linear and straight and not final.derived


def _raw(final: ParsedModel, scores: Array) -> Array:
    assert isinstance(final.structure, Network)
    return final.structure(final.encode(scores))


@dataclass(frozen=True)
class _ClearOf:
    """NaN for a score that the member's rounding could put on the other side of a cut."""

    cuts: list[Array]
    blur: float

    def __call__(self, scores: Array) -> Array:
        scores = scores.copy()
        for column, own in zip(scores.T, self.cuts, strict=True):
            reach = self.blur * np.maximum(np.abs(column), 1)
            below, above = np.searchsorted(own, [column - reach, column + reach])
            column[below < above] = np.nan
        return scores


KINDS: dict[str, type[EstimatorAdapter]] = dict.fromkeys(
    ("StackingClassifier", "StackingRegressor"), StackingAdapter
)
