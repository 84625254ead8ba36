"""The models inside a meta-estimator, each read on the scale that it is used on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir import links
from paribus.ir.adapter import Threshold
from paribus.ir.forest import Forest, StepFunction
from paribus.ir.network import Network
from paribus.ir.parsed import Composite, Dependence, Member, ModelInput, ParsedModel, plain_inputs

SCALE = "part"
"""The one scale of a part's model."""
_PLACES = 32
"""How many units in the last place a member's score may lie from what is read."""


@dataclass(frozen=True)
class Part:
    """`link` gives `width` columns; of two classes, only the second's. `name` is for messages."""

    model: ParsedModel
    link: links.Link
    width: int
    name: str
    epsilon: float

    @property
    def network(self) -> Network | None:
        structure = self.model.structure
        return structure if isinstance(structure, Network) else None

    def then(self, link: links.Link, width: int | None = None) -> "Part":
        return replace(self, link=links.chained(self.link, link), width=width or self.width)

    def on(self, *scales: str) -> ParsedModel:
        return replace(self.model, links=dict.fromkeys(scales, self.link))


def blur(epsilon: float) -> float:
    """How far a score of size 1 may lie from what is read."""
    return max(_PLACES * epsilon, 1e-12)


def second_class(part: Part) -> Part:
    """Of the probabilities of two classes, which some models give both of."""
    structure = part.model.structure
    if isinstance(structure, Forest) and part.link is links.identity and len(structure.base) == 2:
        return replace(part, model=replace(part.model, structure=structure.one_column(1)))
    if part.link is links.sigmoid or isinstance(part.link, links.ScaledSigmoid | links.SigmoidSum):
        return part
    if part.network is not None and part.network.widths[-1] == 1:
        return part
    return part.then(links.SelectedColumns(links.identity, np.array([-1])))


def votes(part: Part, cutoff: Threshold | None, scale: str) -> Part:
    """1 for the class that the member predicts and 0 for the others; NaN close to a tie."""
    close = blur(part.epsilon)

    def of_two(scores: Array) -> Array:
        rule = cutoff or Threshold(scale, 1, 0.5 * (scale == "probability"))
        margin = (scores if rule.column else (scale == "probability") - scores) - rule.value
        clear = np.abs(margin) > close * max(1.0, abs(rule.value))
        return np.where(clear, (margin > 0) == rule.above, np.nan)

    def of_many(scores: Array) -> Array:
        best = scores.max(axis=1, keepdims=True)
        leaders = scores >= best - close * np.maximum(np.abs(best), 1)
        return np.where(leaders.sum(axis=1, keepdims=True) == 1, leaders, np.nan)

    if cutoff is not None and part.width > 1:
        raise NotExactError(f"{part.name} has a cut-off for each of several classes")
    return part.then(of_two if part.width == 1 else of_many)


def side_by_side(parts: Sequence[Part], final: Mapping[str, links.Link], whole: str) -> ParsedModel:
    members = (Member(_stepped_only(part, whole), SCALE) for part in parts)
    return ParsedModel(Composite(tuple(members)), final)


def joined(parts: Sequence[Part], link: links.Link, width: int, whole: str) -> Part:
    """Any function of the parts' columns."""
    epsilon = max(part.epsilon for part in parts)
    return Part(side_by_side(parts, {}, whole), link, width, whole, epsilon)


def _stepped_only(part: Part, whole: str) -> ParsedModel:
    """Nothing is known of the whole along a column that moves one of its members smoothly."""
    reason = f"{part.name} is smooth, and {whole} combines it in a way whose extremes are not known"

    def marked(leaf: ParsedModel) -> ParsedModel:
        structure = leaf.structure
        if not (isinstance(structure, Network) or is_sloped(leaf)):
            return leaf
        inputs = [
            each
            if each.shape == Dependence.UNKNOWN
            else ModelInput(each.sources, Dependence.UNKNOWN, reason=reason)
            for each in inputs_of(leaf)
        ]
        return replace(leaf, inputs=inputs)

    return part.on(SCALE).mapped(marked)


def is_sloped(leaf: ParsedModel) -> bool:
    return isinstance(leaf.structure, StepFunction) and leaf.structure.linear is not None


def inputs_of(leaf: ParsedModel) -> list[ModelInput]:
    structure = leaf.structure
    if leaf.inputs is not None:
        return leaf.inputs
    if isinstance(structure, StepFunction):
        return plain_inputs(range(len(structure.cuts)))
    assert not isinstance(structure, Composite)
    width = structure.width if isinstance(structure, Forest) else structure.widths[0]
    return plain_inputs(range(width))


def behind(part: Part, select: Callable[[TableLike], TableLike], columns: Sequence[int]) -> Part:
    """For a member that sees `select(rows)`, which holds these of the user's columns."""

    def after(function: Callable[[TableLike], Array]) -> Callable[[TableLike], Array]:
        return lambda rows: function(select(rows))

    def moved(leaf: ParsedModel) -> ParsedModel:
        if leaf.derived:
            raise NotExactError(f"{part.name} derives columns from those that it is handed")
        own = inputs_of(leaf)
        bins = {id(e.bins): replace(e.bins, measure=after(e.bins.measure)) for e in own if e.bins}
        inputs = [
            replace(
                each,
                sources=frozenset(int(columns[source]) for source in each.sources),
                bins=bins.get(id(each.bins)),
                domains=tuple(map(after, each.domains)),
            )
            for each in own
        ]
        return replace(leaf, encode=after(leaf.encode), inputs=inputs)

    return replace(part, model=part.model.mapped(moved))


def where_known(function: links.Link, width: int) -> links.Link:
    """For a function that would refuse NaN, or take it for a missing value."""

    def link(scores: Array) -> Array:
        known, result = ~np.isnan(scores).any(axis=1), np.full((len(scores), width), np.nan)
        if count := int(known.sum()):
            result[known] = np.asarray(function(scores[known])).reshape(count, -1)[:, -width:]
        return result

    return link


def normalised(shares: Array) -> Array:
    """Scaled to add up to 1. A small sum magnifies rounding, and one of 0 has its own rule."""
    total = shares.sum(axis=1, keepdims=True)
    return np.asarray(shares / np.where(total > 0.25, total, np.nan))
