"""Features with what was learnt of them, which gives way to the user's word and to other rows."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError
from paribus.data import inference
from paribus.data.expression import parse, sources
from paribus.data.feature import AMOUNTS, OTHER, Feature
from paribus.data.learning import amounts
from paribus.data.learning.columns import Column
from paribus.data.learning.formulas import Formula
from paribus.data.learning.groups import Indicators, level_names, shared_prefix, without_one_level
from paribus.data.learning.patterns import Codes, Pattern, Values, broken_in
from paribus.data.rounding import as_stored, close, unit_of

_FIELDS = {
    Formula: ("derived",),
    Codes: ("special", "low", "high", "span", "bulk"),
    Values: ("values",),
}
"""What adopting each kind of pattern changes in its column's feature."""


@dataclass(frozen=True)
class Learnt:
    """`plain` has each column's feature before the patterns were adopted, and `settled` after."""

    plain: Mapping[Name, Feature] = field(default_factory=dict)
    settled: Mapping[Name, Feature] = field(default_factory=dict)
    adopted: Sequence[Pattern] = ()
    doubted: Sequence[Pattern] = ()

    def about(self, features: Mapping[Name, Feature]) -> "Learnt":
        """Without the patterns that these features, a part of the schema, don't make use of."""
        groups = {each.columns for each in features.values()}

        def is_used(pattern: Pattern) -> bool:
            if isinstance(pattern, Indicators):
                return pattern.columns in groups
            return bool(getattr(features.get(pattern.column), _FIELDS[type(pattern)][0], None))

        return dataclasses.replace(self, adopted=list(filter(is_used, self.adopted)))


class Draft:
    """The features of a schema, while they are being changed."""

    def __init__(self, features: Iterable[Feature], learnt: Learnt) -> None:
        self.features, self.learnt = {each.name: each for each in features}, learnt

    @classmethod
    def of(
        cls,
        plain: Sequence[Feature],
        patterns: Sequence[Pattern],
        columns: Sequence[Column],
        taken: Collection[Name] = (),
    ) -> "Draft":
        """With each pattern that holds. No group gets one of the names that are `taken`."""
        draft, by_name = cls(plain, Learnt()), {each.name: each for each in columns}
        before = dict(draft.features)
        adopted = [each for each in patterns if each.holds]
        for pattern in adopted:
            draft._adopt(pattern, by_name, taken)
        doubted = [each for each in patterns if not each.holds]
        draft.learnt = Learnt(before, dict(draft.features), adopted, doubted)
        return draft

    def _adopt(
        self, pattern: Pattern, columns: Mapping[Name, Column], taken: Collection[Name]
    ) -> None:
        if isinstance(pattern, Indicators):
            levels = (*level_names(pattern.columns), *([OTHER] if pattern.has_other else []))
            group = self._name_for(pattern.columns, {*taken, *self.features})
            self.put(Feature(group, "categorical", levels=levels, columns=pattern.columns))
            return
        name, feature = pattern.column, self.features[pattern.column]
        if isinstance(pattern, Formula):
            feature = dataclasses.replace(feature, derived=pattern.text, guessed=())
        elif isinstance(pattern, Values):
            feature = dataclasses.replace(feature, values=pattern.values, span=0.0)
        else:
            feature = dataclasses.replace(feature, special=(*feature.special, *pattern.codes))
            feature = inference.without_codes(feature, columns[name].values)
        self.features[name] = feature

    def _name_for(self, columns: Sequence[Name], taken: Collection[Name]) -> str:
        prefix = shared_prefix(columns)
        names = prefix.rstrip("_=.:[ "), prefix and f"{prefix}*", f"{columns[0]} to {columns[-1]}"
        name = next((each for each in names if each and each not in taken), names[-1])
        while name in taken:
            name += "*"
        return name

    def put(self, group: Feature) -> None:
        """In the place of its columns, and of any groups that they made up."""
        columns = set(group.columns)
        features: dict[Name, Feature] = {}
        for name, each in self.features.items():
            is_replaced = columns.issuperset(each.columns or [name])
            if name == group.name and not is_replaced:
                raise InputError(f"The schema lists {name!r} twice. Give the group another name.")
            features[group.name if is_replaced else name] = group if is_replaced else each
        self.features = features

    def group_of(self, name: Name) -> Indicators | None:
        """The learnt group with this column, or with this name."""
        own = self.features[name].columns if name in self.features else (name,)
        groups = (each for each in self.learnt.adopted if isinstance(each, Indicators))
        return next((each for each in groups if own and own[0] in each.columns), None)

    def retract(self, pattern: Pattern, doubt: Pattern | None = None) -> None:
        """It becomes a doubt, which matters until the schema states or denies it."""
        plain, settled = self.learnt.plain, self.learnt.settled
        if isinstance(pattern, Indicators):
            apart = [plain[name] for name in pattern.columns]
            parts = (apart if f.columns == pattern.columns else [f] for f in self.features.values())
            self.features = {each.name: each for part in parts for each in part}
        else:
            name, feature = pattern.column, self.features[pattern.column]
            restored = {
                key: getattr(plain[name], key)
                for key in _FIELDS[type(pattern)]
                if key == "values" or getattr(feature, key) == getattr(settled[name], key)
            }
            self.features[name] = dataclasses.replace(feature, **restored)
        self._forget(pattern)
        doubted = [*self.learnt.doubted, doubt or pattern]
        self.learnt = dataclasses.replace(self.learnt, doubted=doubted)

    def _forget(self, pattern: Pattern) -> None:
        adopted = [each for each in self.learnt.adopted if each is not pattern]
        self.learnt = dataclasses.replace(self.learnt, adopted=adopted)

    def give_way(self, name: Name, changes: Mapping[str, Any]) -> None:
        """Take back whatever was learnt that these changes to a feature contradict."""
        if isinstance(text := changes.get("derived"), str):
            self._break_cycles(name, text)
        own = [p for p in self.learnt.adopted if not isinstance(p, Indicators) and p.column == name]
        for pattern in reversed(own):
            key = _FIELDS[type(pattern)][0]
            feature = self.features[name]
            if key in changes and np.array_equal(changes[key], getattr(feature, key)):
                self._forget(pattern)  # It is the user's own word from now on.
            elif key in changes or _contradicts(changes, pattern, feature):
                self.retract(pattern)

    def _break_cycles(self, name: Name, text: str) -> None:
        """The user has solved an equation for another of its columns."""
        formulas = {str(each.name): each._formula for each in self.features.values()}
        formulas[str(name)] = parse(text)
        inputs = {key: list(map(str, each.columns)) for key, each in formulas.items() if each}
        for pattern in self.learnt.adopted:
            if isinstance(pattern, Formula) and pattern.column != name:
                own = str(pattern.column)
                if own in sources(own, inputs):
                    self.retract(pattern)
                    del inputs[own]

    def hold_against(self, columns: Mapping[str, Column], taken: Collection[str]) -> None:
        """Take back what other rows break, or lack the columns for. The model has `taken`."""
        numbers = {name: each.values for name, each in columns.items()}
        for pattern in self.learnt.adopted:
            names = list(map(str, pattern.columns))
            if isinstance(pattern, Codes) or not any(each in numbers for each in names):
                continue
            if not all(each in numbers for each in names):
                if any(each in taken for each in names):
                    self.retract(pattern)
            elif isinstance(pattern, Values):
                self._add_values(pattern, columns[names[0]])
            elif len(broken := exceptions(pattern, columns, numbers)):
                self.retract(pattern, broken_in(pattern, columns[names[0]], broken))

    def _add_values(self, pattern: Values, column: Column) -> None:
        feature = self.features[pattern.column]
        known = [column.stored(each) for each in (*feature.values, *feature.special)]
        new = np.unique(column.values[np.isfinite(column.values) & ~np.isin(column.values, known)])
        if not len(new):
            return
        is_whole = feature.kind != "integer" or not (new % 1).any()
        if len(feature.values) + len(new) > amounts.MOST_VALUES or not is_whole:
            self.retract(pattern)
            return
        more = Values(pattern.column, tuple(sorted((*feature.values, *column.written(new)))))
        self.features[pattern.column] = dataclasses.replace(feature, values=more.values)
        adopted = [more if each is pattern else each for each in self.learnt.adopted]
        self.learnt = dataclasses.replace(self.learnt, adopted=adopted)


def exceptions(
    pattern: Formula | Indicators, columns: Mapping[str, Column], numbers: dict[str, Array]
) -> Array:
    """The positions of the rows that break it. If there are none, a derived column's `numbers`
    become its formula's very values, which is what later formulas will be given."""
    if isinstance(pattern, Indicators):
        return without_one_level([numbers[str(name)] for name in pattern.columns])

    def of(name: Name) -> Array:
        return numbers[str(name)]

    column, formula = columns[str(pattern.column)], parse(pattern.text)
    stored = as_stored(formula, column.dtype, column.values, of)
    broken = np.flatnonzero(~close(column.values, stored, of, unit_of(formula)))
    if not len(broken):
        numbers[str(pattern.column)] = stored(of)
    return broken


def _contradicts(changes: Mapping[str, Any], pattern: Pattern, feature: Feature) -> bool:
    kind = changes.get("kind", feature.kind)
    if changes.get("independent") or (kind != feature.kind and kind not in AMOUNTS):
        return True
    if isinstance(pattern, Formula):
        return bool(np.size(changes.get("values", ())))
    if changes.get("derived") is not None:
        return True
    if isinstance(pattern, Codes):
        return bool(np.isin(pattern.codes, changes.get("values", ())).any())
    values = np.array(feature.values)
    low, high = changes.get("low", values[0]), changes.get("high", values[-1])
    step = changes.get("step")
    is_off_step = isinstance(step, int | float) and step > 0
    is_off_step = is_off_step and any(not _is_whole(gap / step) for gap in np.diff(values))
    # Bounds past the values, or with none between them, say that there are others.
    is_wider = low < values[0] or high > values[-1] or not any((low <= values) & (values <= high))
    is_recoded = "special" in changes and not np.array_equal(changes["special"], feature.special)
    return bool(kind != feature.kind or is_wider or is_off_step or is_recoded)


def _is_whole(number: float) -> bool:
    return math.isclose(number, round(number))
