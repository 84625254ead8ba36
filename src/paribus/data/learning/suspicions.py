"""The relations that rows show and a schema neither states nor denies, by the axes they concern."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from paribus.core.arrays import Name
from paribus.data.expression import sources
from paribus.data.feature import Feature
from paribus.data.learning.columns import Column
from paribus.data.learning.formulas import Formula
from paribus.data.learning.groups import Indicators
from paribus.data.learning.patterns import Codes, Given, Pattern, doubt, find_patterns

Features = Mapping[Name, Feature]


@dataclass(frozen=True)
class Suspicion:
    """It matters if one of the `columns` is moved."""

    columns: frozenset[int]
    message: str


def unstated(columns: Sequence[Column], schema: Features, taken: Iterable[Name]) -> list[Pattern]:
    """What these columns show beyond the schema. The model takes those in `taken`."""
    own = {str(each.name): each.name for each in columns}
    features = {own.get(str(name), name): each for name, each in schema.items()}
    grouped = {own.get(str(name), name) for each in schema.values() for name in each.columns}
    given = Given(
        inputs={
            own.get(str(name), name): [own.get(str(each), each) for each in inputs]
            for name, inputs in _inputs(schema).items()
        },
        codes={name: each.special for name, each in features.items()},
        categories={name for name, each in features.items() if each.values or not each.numeric},
        grouped=grouped,
        spare={*own.values()} - {*taken},
    )
    return find_patterns(columns, given)


def _inputs(schema: Features) -> dict[str, list[str]]:
    formulas = {str(name): each._formula for name, each in schema.items()}
    return {name: list(map(str, each.columns)) for name, each in formulas.items() if each}


def suspicions_of(
    patterns: Iterable[Pattern], schema: Features, axes: Sequence[Name]
) -> list[Suspicion]:
    """One for each set of columns. Of two patterns about the same ones, the first is named."""
    judge, found = _Judge(schema, axes), dict[object, Suspicion]()
    for pattern in patterns:
        if (suspicion := judge.suspicion(pattern)) and suspicion.columns:
            is_code = isinstance(pattern, Codes)
            found.setdefault(suspicion if is_code else frozenset(pattern.columns), suspicion)
    return list(found.values())


class _Judge:
    """Columns go by their names as text, which is how a schema file may spell a position."""

    def __init__(self, schema: Features, axes: Sequence[Name]) -> None:
        self.features = {str(name): each for name, each in schema.items()}
        self.inputs = _inputs(schema)
        self.places = {str(name): at for at, name in enumerate(axes)}
        self.groups = {str(c): str(name) for name, each in schema.items() for c in each.columns}
        self.independent = {name for name, each in self.features.items() if each.independent}

    def suspicion(self, pattern: Pattern) -> Suspicion | None:
        names = list(map(str, pattern.columns))
        if isinstance(pattern, Formula) and self._is_open_formula(names):
            return Suspicion(self._moving(names), doubt(pattern))
        if isinstance(pattern, Indicators):
            names = [each for each in names if each not in self.independent | self.inputs.keys()]
            if len(self._moving(names)) > 1:
                return Suspicion(self._moving(names), doubt(pattern))
        if isinstance(pattern, Codes) and (feature := self.features.get(names[0])):
            codes = [each for each in pattern.codes if each not in feature.special]
            # With some room, since a bound may be the code as float32 stores it.
            inside = (feature.low - 0.01 <= each <= feature.high + 0.01 for each in codes)
            if feature.numeric and not (feature.derived or feature.values) and any(inside):
                return Suspicion(self._moving(names), doubt(pattern, feature.special))
        return None

    def _is_open_formula(self, names: Sequence[str]) -> bool:
        """It matters only if the model gets its column, and another that moves with that."""
        column, *inputs = names
        behind = {source for each in inputs for source in sources(each, self.inputs)}
        is_settled = column in self.independent | self.inputs.keys() | behind
        return not is_settled and column in self.places and bool(self._moving(inputs, True))

    def _moving(self, names: Sequence[str], independent_too: bool = False) -> frozenset[int]:
        """The positions of the axes that change one of these columns."""
        reached = {*names, *(source for each in names for source in sources(each, self.inputs))}
        reached -= set() if independent_too else self.independent
        axes = (self.groups.get(each, each) for each in reached)
        return frozenset(self.places[each] for each in axes if each in self.places)
