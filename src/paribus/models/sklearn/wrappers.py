"""What all meta-estimators share, and those that leave their one model's scores as they are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array
from paribus.core.errors import ModelError, NotExactError
from paribus.core.fingerprint import fingerprint
from paribus.ir import links
from paribus.ir.adapter import Adapter, Threshold
from paribus.ir.parsed import ParsedModel
from paribus.models import registry
from paribus.models.categories import Levels, with_categories
from paribus.models.estimator import EstimatorAdapter
from paribus.models.sklearn import parts
from paribus.models.sklearn.parts import Part
from paribus.models.sklearn.settings import require_known_settings

_T = TypeVar("_T")


def as_array(rows: TableLike) -> TableLike:
    """As the ensembles that check their input hand it on."""
    return check_array(rows, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False)


class MetaEstimatorAdapter(EstimatorAdapter):
    """A subclass lists the `fitted` models inside, and says how it combines them in `read_on`."""

    only_maps_scores = False
    """Whether all that it does to its members' scores is scikit-learn's own, and row by row."""

    def __init__(self, obj: BaseEstimator) -> None:
        super().__init__(obj)
        self.members: list[Adapter] = []
        self.unread = ""
        try:
            self.members = [registry.adapt(each) for each in self.fitted()]
        except ModelError as error:  # The whole has scores, even if a member alone has none.
            self.unread = f"a member of {self.description} is not read ({error})"
        missing_values = {member.missing_value for member in self.members}
        self.missing_value = missing_values.pop() if len(missing_values) == 1 else None
        self.epsilon = max([self.epsilon, *(member.epsilon for member in self.members)])
        self.is_steady = self.only_maps_scores and {m.is_steady for m in self.members} == {True}

    def fitted(self) -> list[BaseEstimator]:
        return [member for member in self.obj.estimators_ if member != "drop"]

    def columns_of(self, at: int) -> Sequence[int] | None:
        """The user's columns in the array that a member gets; None if it gets the rows as given."""
        return None

    def training_levels_in(self, rows: TableLike) -> Levels:
        """Those of the boosters inside, which take a category only as pandas' own type."""
        given = (each for at, each in enumerate(self.members) if self.columns_of(at) is None)
        known = (each.training_levels_in(rows).items() for each in given)
        return {at: levels for each in known for at, levels in each if levels}

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return super().scores(with_categories(rows, self.training_levels_in(rows)), scale)

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        return super().predicts(with_categories(rows, self.training_levels_in(rows)), column)

    def read_on(self, rows: TableLike, scale: str) -> Part:
        raise NotImplementedError

    def read(self, rows: TableLike) -> ParsedModel:
        self.require_readable()
        scales = self.scales[:1] if self.is_classifier else self.scales
        return self.read_on(rows, self.scales[0]).on(*scales)

    def serialised(self) -> bytes:
        """A booster that has its adapter already is not written out again."""
        inside, known = list(self.members), dict[int, Adapter]()
        while inside:
            member = inside.pop()
            known[id(member.obj)] = member
            inside += getattr(member, "members", [])
        return fingerprint(self.obj, partial(registry.serialised_by_library, known=known))

    def require_readable(self) -> None:
        require_known_settings(self.obj)
        if self.unread:
            raise NotExactError(self.unread)

    def part(self, at: int, rows: TableLike, scale: str) -> Part:
        if (columns := self.columns_of(at)) is None:
            return part_of(self.members[at], rows, scale)

        def select(given: TableLike) -> TableLike:
            return as_array(given)[:, columns]

        return parts.behind(part_of(self.members[at], select(rows), scale), select, columns)

    def votes(self, at: int, rows: TableLike) -> Part:
        member = self.members[at]
        cutoff = member.threshold(1)
        scale = member.scales[0] if cutoff is None else cutoff.scale
        return parts.votes(self.part(at, rows, scale), cutoff, scale)

    def _placed(self, told: Callable[[Adapter], Mapping[int, _T]]) -> list[dict[int, _T]]:
        """What each member tells of its columns, by the user's columns."""
        placed = []
        for at, member in enumerate(self.members):
            columns, own = self.columns_of(at), told(member)
            placed.append({i if columns is None else int(columns[i]): own[i] for i in own})
        return placed

    @property
    def base_margin(self) -> Array | None:
        if any(member.base_margin is not None for member in self.members):
            raise NotExactError("it can't pass that on to XGBoost as base_margin")
        return None

    def verify(self) -> None:
        for member in self.members:
            member.verify()

    def levels(self, named: bool) -> Levels:
        named = named and bool(self.members) and self.columns_of(0) is None
        merged: dict[int, tuple[Level, ...]] = {}
        for known in self._placed(lambda member: member.levels(named)):
            for at, levels in known.items():
                merged[at] = tuple(dict.fromkeys([*merged.get(at, ()), *levels]))
        return merged

    @property
    def special(self) -> Mapping[int, tuple[float, ...]]:
        merged: dict[int, tuple[float, ...]] = {}
        for known in self._placed(lambda member: member.special):
            for at, codes in known.items():
                merged[at] = tuple(dict.fromkeys([*merged.get(at, ()), *codes]))
        return merged

    @property
    def hashed(self) -> Mapping[int, float]:
        shares = self._placed(lambda member: member.hashed)
        return {at: share for known in shares for at, share in known.items()}

    @property
    def numeric(self) -> frozenset[int]:
        return frozenset().union(*self._placed(lambda member: dict.fromkeys(member.numeric)))

    @property
    def monotone(self) -> Mapping[int, int]:
        """The constraints shared by all the members that see a column."""
        declared = self._placed(lambda member: member.monotone)

        def agrees(at: int, column: int, sign: int) -> bool:
            seen = self.columns_of(at)
            return declared[at].get(column) == sign or (seen is not None and column not in seen)

        return {
            column: sign
            for column, sign in sorted({pair for known in declared for pair in known.items()})
            if all(agrees(at, column, sign) for at in range(len(declared)))
        }

    def constrained(self, signs: Mapping[int, int]) -> str:
        """Where all members take the same, and no model of its own combines them."""
        own = {each.constrained(signs) for each in self.members}
        is_whole = all(self.columns_of(at) is None for at in range(len(self.members)))
        is_stack = hasattr(self.obj, "final_estimator_")
        return own.pop() if len(own) == 1 and is_whole and not is_stack else ""

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        """Only a wrapper of one model is read as a plain forest."""
        return self.members[0].trees_for_shap(rows)


def part_of(member: Adapter, rows: TableLike, scale: str) -> Part:
    if isinstance(member, MetaEstimatorAdapter) and scale in member.scales:
        member.require_readable()
        return member.read_on(rows, scale)
    parsed = member.read(rows.copy() if hasattr(rows, "copy") else rows)
    if scale not in parsed.links or scale not in member.scales:
        raise NotExactError(f"how {member.description} reaches its answer is not read")
    classes = len(member.classes or ())
    if member.is_classifier and not classes:
        raise NotExactError(f"{member.description} does not name one class for each row")
    width = classes if classes > 2 else 1
    part = Part(parsed, parsed.links[scale], width, member.description, member.epsilon)
    return parts.second_class(part) if classes == 2 and scale == "probability" else part


class _TransparentAdapter(MetaEstimatorAdapter):
    """Its scores are those of the model inside."""

    only_maps_scores = True

    def fitted(self) -> list[BaseEstimator]:
        return [self.obj.estimator_ if hasattr(self.obj, "estimator_") else self.obj.estimator]

    def read_on(self, rows: TableLike, scale: str) -> Part:
        return self.part(0, rows, scale)

    @property
    def base_margin(self) -> Array | None:
        return self.members[0].base_margin if self.members else None

    def scores_from(self, rows: TableLike, scale: str, margin: Array) -> TableLike:
        given = rows if self.columns_of(0) is None else as_array(rows)
        return self.members[0].scores_from(given, scale, margin)


class ThresholdAdapter(_TransparentAdapter):
    def __init__(self, obj: BaseEstimator) -> None:
        super().__init__(obj)
        self.by_probability = (
            obj.response_method != "decision_function" and "probability" in self.scales
        )
        for member in self.members:
            self.cautions, self.scales = member.cautions, member.scales
            self.classes = self.classes or member.classes
            self.names, self.width = self.names or member.names, self.width or member.width

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return self.members[0].scores(rows, scale) if self.members else super().scores(rows, scale)

    def threshold(self, column: int) -> Threshold | None:
        model = self.obj
        tuned = hasattr(model, "best_threshold_")
        value = model.best_threshold_ if tuned else model.threshold
        label = model._curve_scorer._get_pos_label() if tuned else model.pos_label
        return Threshold(
            "probability" if self.by_probability else "raw",
            1 if label is None else list(self.classes or ()).index(label),
            0.5 * self.by_probability if value == "auto" else float(value),
        ).for_class(column)

    def read(self, rows: TableLike) -> ParsedModel:
        self.require_readable()
        return self.members[0].read(rows)


class SelfTrainingAdapter(_TransparentAdapter):
    def columns_of(self, at: int) -> Sequence[int]:
        return range(self.obj.n_features_in_)

    def threshold(self, column: int) -> Threshold | None:
        return self.members[0].threshold(column) if self.members else None

    def read(self, rows: TableLike) -> ParsedModel:
        self.require_readable()
        inner = self.members[0].read(as_array(rows))
        whole = Part(inner, links.identity, 1, self.members[0].description, self.epsilon)
        placed = parts.behind(whole, as_array, self.columns_of(0)).model
        return replace(placed, links={s: inner.links[s] for s in self.scales if s in inner.links})


KINDS: dict[str, type[EstimatorAdapter]] = {
    "FixedThresholdClassifier": ThresholdAdapter,
    "TunedThresholdClassifierCV": ThresholdAdapter,
    "SelfTrainingClassifier": SelfTrainingAdapter,
}
