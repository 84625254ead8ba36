"""The models inside a meta-estimator, each read on the scale that it is used on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir import links
from paribus.ir.adapter import Threshold
from paribus.ir.decisions import decision_of
from paribus.ir.forest import LEAF, Forest, StepFunction
from paribus.ir.network import Network
from paribus.ir.parsed import Composite, Member, ModelInput, ParsedModel, plain_inputs

SCALE = "part"
"""The one scale of a part's model."""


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
    if cutoff is not None and part.width > 1:
        raise NotExactError(f"{part.name} has a cut-off for each of several classes")
    decision = decision_of(part.link, scale, max(2, part.width), cutoff, links.blur(part.epsilon))
    return _in_the_leaves(replace(part, link=decision))


def _in_the_leaves(part: Part) -> Part:
    """Any link of a single tree is another tree, so that AdaBoost's votes are a plain sum."""
    tree = part.model.structure
    if not isinstance(tree, Forest) or len(tree.roots) > 1:
        return part
    value = part.link(tree.base + tree.nodes.value)
    if np.isnan(value[tree.nodes.feature == LEAF]).any():
        return part
    nodes = replace(tree.nodes, value=np.nan_to_num(value))
    tree = replace(tree, nodes=nodes, base=np.zeros(part.width))
    return replace(part, model=replace(part.model, structure=tree), link=links.identity)


def side_by_side(parts: Sequence[Part], final: Mapping[str, links.Link]) -> ParsedModel:
    members = (Member(replace(part.on(SCALE), name=part.name), SCALE) for part in parts)
    return ParsedModel(Composite(tuple(members)), final)


def joined(parts: Sequence[Part], link: links.Link, width: int, whole: str) -> Part:
    """Any function of the parts' columns."""
    epsilon = max(part.epsilon for part in parts)
    return Part(side_by_side(parts, {}), link, width, whole, epsilon)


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

    if any(leaf.derived for leaf in part.model.leaves):
        raise NotExactError(f"{part.name} derives columns from those that it is handed")
    return replace(part, model=part.model.fed_by(select).renumbered(list(map(int, columns))))


@dataclass(frozen=True)
class WhereKnown:
    """For a function that would refuse NaN, or take it for a missing value."""

    function: links.Link
    width: int

    def __call__(self, scores: Array) -> Array:
        known, result = ~np.isnan(scores).any(axis=1), np.full((len(scores), self.width), np.nan)
        if count := int(known.sum()):
            answers = np.reshape(self.function(scores[known]), (count, -1))
            result[known] = answers[:, -self.width :]
        return result


def normalised(shares: Array) -> Array:
    """Scaled to add up to 1. A small sum magnifies rounding, and one of 0 has its own rule."""
    total = shares.sum(axis=1, keepdims=True)
    return np.asarray(shares / np.where(total > 0.25, total, np.nan))
