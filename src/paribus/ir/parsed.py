"""What is read out of a model: its structure, and how the user's columns reach that structure."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.data.expression import Expression
from paribus.data.rows import as_rows
from paribus.ir.forest import Forest, StepFunction
from paribus.ir.links import Decision, Gated, Link, Widened
from paribus.ir.network import Network

Encoder = Callable[[TableLike], Array]
FORCED: ContextVar[Mapping[int, Array] | None] = ContextVar("forced", default=None)
"""Values for a pipeline's own derived columns, while an engine finds what later steps make of
them."""


class Dependence(IntEnum):
    """How an input follows one of the user's columns, from the simplest to the unknown."""

    SAME = 0
    AFFINE = 1
    MONOTONE = 2
    STEPS = 3
    UNKNOWN = 4


@dataclass(frozen=True)
class Composed:
    """`second(first(rows))`. Unlike a closure, it can be pickled, and equals its like."""

    first: Callable[[TableLike], TableLike]
    second: Callable[[TableLike], TableLike]

    def __call__(self, rows: TableLike) -> TableLike:
        return self.second(self.first(rows))


@dataclass(frozen=True)
class Bins:
    """An input is constant while `measure(rows)`, which is monotone, stays between two `edges`."""

    measure: Encoder
    edges: frozenset[float]


@dataclass(frozen=True)
class ModelInput:
    """One input of the structure: the user's columns that it depends on, and how.

    One with several sources is AFFINE in all of them together, or UNKNOWN. That holds only where
    each of `domains` gives numbers: the log of a negative is missing, which a later step may fill
    in with anything. The readers of pipelines and of graphs build it up by the methods here.
    """

    sources: frozenset[int]
    shape: Dependence = Dependence.SAME
    bins: Bins | None = None
    reason: str = ""
    domains: tuple[Encoder, ...] = ()
    takes_days: bool = False
    """Whether it is known to take a date or a duration in days, as Paribus itself does."""

    @classmethod
    def mixing(
        cls, inputs: Iterable["ModelInput"], reason: str, shape: Dependence = Dependence.UNKNOWN
    ) -> "ModelInput":
        return cls(frozenset().union(*(each.sources for each in inputs)), shape, reason=reason)

    def through(
        self, shape: Dependence, bins: Bins | None = None, reason: str = ""
    ) -> "ModelInput":
        """After a function of this shape. Any function of a step function is one too."""
        if self.shape >= min(shape, Dependence.STEPS):
            return self
        if len(self.sources) > 1 and shape > Dependence.AFFINE:
            return replace(self, shape=Dependence.UNKNOWN, reason=self.reason or reason)
        return replace(self, shape=shape, bins=bins, reason=reason or self.reason)

    def defined_on(self, *domains: Encoder) -> "ModelInput":
        """A step function is evaluated on each step, so it needs no domain."""
        if self.shape >= Dependence.STEPS:
            return self
        return replace(self, domains=self.domains + domains)

    def measured(self, change: Callable[[Encoder], Encoder]) -> "ModelInput":
        """With this change made to the measure of its bins, and to each of its domains."""
        bins = self.bins and replace(self.bins, measure=change(self.bins.measure))
        return replace(self, bins=bins, domains=tuple(map(change, self.domains)))


@dataclass(frozen=True)
class Member:
    """A model inside another one, which uses its scores on this scale.

    `ask` gives a single one by the member's own code, so that the others need not be run too.
    """

    model: "ParsedModel"
    scale: str
    ask: Callable[[TableLike], Array] | None = None


@dataclass(frozen=True)
class Composite:
    """Models side by side. The raw scores are their scores, one member's columns after another's.

    Each member takes the user's rows itself, so a composite has no `encode` and no `inputs`.
    """

    members: tuple[Member, ...]


@dataclass(frozen=True)
class ParsedModel:
    """`links[scale](structure(encode(rows)))` is what the model answers on that scale.

    `inputs` is None where the structure takes the user's columns as they are. A source of an input
    may be `derived`: a function of the user's columns, by position. Columns that a pipeline derives
    for itself have numbers below -1, and take their values from `FORCED` while that has any.
    A scale that needs another structure, as a policy's score does, has it in `by_scale`.
    """

    structure: Forest | Network | StepFunction | Composite
    links: Mapping[str, Link]
    encode: Encoder = dense
    inputs: list[ModelInput] | None = None
    derived: Mapping[int, Expression] = field(default_factory=dict)
    by_scale: Mapping[str, "ParsedModel"] = field(default_factory=dict)
    name: str = "a model"
    """What messages call it, where it is inside another one."""
    is_supplied: bool = False
    """Whether it was read from an equivalent, which has only its converter's word for that."""

    @property
    def leaves(self) -> list["ParsedModel"]:
        """The models in it that are no composites."""
        if not isinstance(self.structure, Composite):
            return [self]
        return [leaf for member in self.structure.members for leaf in member.model.leaves]

    @property
    def is_per_column(self) -> bool:
        """Whether each input of one structure comes from one of the user's columns."""
        single = all(len(each.sources) == 1 for each in self.inputs or ())
        return single and not self.derived and not isinstance(self.structure, Composite)

    def mapped(
        self, change: Callable[["ParsedModel"], "ParsedModel"], same_rows: bool = False
    ) -> "ParsedModel":
        """With this change made to each of its `leaves`, which may then take other rows."""
        others = {scale: each.mapped(change, same_rows) for scale, each in self.by_scale.items()}
        if not isinstance(self.structure, Composite):
            return replace(change(self), by_scale=others)
        members = (
            Member(m.model.mapped(change, same_rows), m.scale, m.ask if same_rows else None)
            for m in self.structure.members
        )
        return replace(self, structure=Composite(tuple(members)), by_scale=others)

    def supplied(self) -> "ParsedModel":
        return self.mapped(partial(replace, is_supplied=True), same_rows=True)

    def unfolded(self) -> "ParsedModel":
        """With each linear model that has its link folded in as that model behind its link."""
        return self.mapped(_unfolded)

    def fed_by(self, prepare: Callable[[TableLike], TableLike]) -> "ParsedModel":
        """For rows that become its own by `prepare`, which keeps each column's number."""

        def fed(leaf: ParsedModel) -> ParsedModel:
            after = partial(Composed, prepare)
            inputs = leaf.inputs and [each.measured(after) for each in leaf.inputs]
            return replace(leaf, encode=after(leaf.encode), inputs=inputs)

        return self.mapped(fed)

    def renumbered(self, places: Sequence[int]) -> "ParsedModel":
        """For rows in which its own columns stand at these places."""
        place = dict(enumerate(places))
        columns: dict[Name, Expression] = {own: Expression.column(at) for own, at in place.items()}

        def moved(leaf: ParsedModel) -> ParsedModel:
            inputs = [
                replace(each, sources=frozenset(place.get(at, at) for at in each.sources))
                for each in leaf.inputs or plain_inputs(place)
            ]
            derived = {
                place.get(at, at): each.substituted(columns) for at, each in leaf.derived.items()
            }
            return replace(leaf, inputs=inputs, derived=derived)

        return self.mapped(moved)

    def deriving(self, derived: Mapping[int, Expression], width: int) -> "ParsedModel":
        """For rows of which it takes the first `width` columns, with these derived from others."""
        columns: dict[Name, Expression] = dict(derived.items())

        def derive(leaf: ParsedModel) -> ParsedModel:
            own = {at: each.substituted(columns) for at, each in leaf.derived.items()}
            return replace(
                leaf, inputs=leaf.inputs or plain_inputs(range(width)), derived={**own, **derived}
            )

        return self.mapped(derive, same_rows=True)

    def scores(self, rows: Callable[[], TableLike], scale: str) -> Array:
        """The slow, obvious answer. `rows` gives a new copy each time, since a step may change
        it."""
        link = self.links[scale]
        if not (isinstance(link, Gated) and isinstance(self.structure, Composite)):
            return self.linked((leaf._raw(rows()) for leaf in self.leaves), scale)
        gate, *members = self.structure.members
        picked, scores = link.picked(gate.model.scores(rows, gate.scale))[:, 0], np.zeros((1, 1))
        for at, member in enumerate(members):  # It may not be able to take the others' rows.
            if len(own := np.flatnonzero(picked == at)):
                some = partial(_taken, rows, own)
                found = member.model.scores(some, member.scale)
                scores = scores + np.zeros((len(picked), found.shape[1]))
                scores[own] = found
        return np.broadcast_to(scores, (len(picked), scores.shape[1]))

    def _raw(self, rows: TableLike) -> Array:
        assert isinstance(self.structure, Forest | Network)
        return self.structure(self.encode(rows))

    def linked(self, raws: Iterator[Array], scale: str) -> Array:
        """The answer, from the raw scores of each of its `leaves` in turn."""
        if not isinstance(self.structure, Composite):
            return self.links[scale](next(raws))
        members = [each.model.linked(raws, each.scale) for each in self.structure.members]
        return self.links[scale](np.hstack(members))

    def inputs_of(self, column: int) -> dict[int, ModelInput]:
        """The inputs that change when this column does, by position."""
        if self.inputs is None:
            return {column: ModelInput(frozenset([column]))}
        return {at: each for at, each in enumerate(self.inputs) if column in each.sources}


@dataclass(frozen=True)
class Unread:
    """In place of a `ParsedModel`, for a model that can only be asked."""

    reason: str


def plain_inputs(columns: Iterable[int], categorical: Container[int] = ()) -> list[ModelInput]:
    """Inputs that are these columns as they are, or the codes of their levels."""
    return [
        ModelInput(
            frozenset([column]), Dependence.UNKNOWN, reason="the model takes it as a category"
        )
        if column in categorical
        else ModelInput(frozenset([column]))
        for column in columns
    ]


def _taken(rows: Callable[[], TableLike], positions: Array) -> TableLike:
    return as_rows(rows()).take(positions).native


def _unfolded(leaf: ParsedModel) -> ParsedModel:
    known = leaf.structure.unfolded if isinstance(leaf.structure, Network) else None
    if known is None:
        return leaf
    whole: dict[str, Link] = {}
    for scale, link in leaf.links.items():
        if link is known.outer:
            whole[scale] = known.whole
        elif isinstance(link, Decision) and link.score is known.outer:
            whole[scale] = replace(link, score=known.whole)
        elif isinstance(link, Widened) and link.link is known.outer:
            whole[scale] = replace(link, link=known.whole)
        else:
            return leaf
    return replace(leaf, structure=known.linear, links=whole)
