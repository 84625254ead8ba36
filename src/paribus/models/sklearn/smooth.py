"""Members that are linear models or networks, combined into one network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense, starts_of
from paribus.ir import links
from paribus.ir.network import Network, NetworkBuilder, Unfolded, selection
from paribus.ir.parsed import ParsedModel
from paribus.models.sklearn.parts import SCALE, Part, inputs_of, joined

_SATURATED = 50.0
"""Beyond this, a sigmoid is 0 or 1 to every digit that counts."""


def is_straight(part: Part) -> bool:
    """Whether the part's scores are a network's raw scores."""
    return part.network is not None and part.link is links.identity


def margin_of(part: Part) -> Part | None:
    """The network whose sigmoid is the part's one score, if there is one."""
    if part.network is None or part.network.widths[-1] != 1:
        return None
    bare = replace(part, link=links.identity)
    if isinstance(part.link, links.ScaledSigmoid):
        return affine(bare, np.array([[part.link.factor]]), part.link.intercept)
    return bare if part.link is links.sigmoid else None


def _extended(part: Part) -> tuple[NetworkBuilder, int]:
    assert part.network is not None
    builder = NetworkBuilder(part.network.widths[0])
    return builder, builder.inline(part.network, 0)


def _with(part: Part, network: Network) -> Part:
    return replace(part, model=replace(part.model, structure=network), width=network.widths[-1])


def affine(part: Part, matrix: Array, bias: Array | float = 0.0) -> Part:
    builder, raw = _extended(part)
    return _with(part, builder.finish(builder.linear({raw: matrix}, bias)))


def clipped(part: Part, low: float, high: float) -> Part:
    builder, raw = _extended(part)
    return _with(part, builder.finish(builder.activation(raw, low, high)))


def followed_by(part: Part, network: Network) -> Part:
    builder, raw = _extended(part)
    return _with(part, builder.finish(builder.inline(network, raw)))


def _ramps(part: Part, low: Array, high: Array) -> Part:
    """For each interval, the share of it that lies below the raw score."""
    return clipped(affine(part, 1 / (high - low)[None], -low / (high - low)), 0.0, 1.0)


def interpolated(part: Part, x: Array, y: Array) -> Part:
    """`np.interp(raw, x, y)`."""
    if not len(rising := np.flatnonzero(np.diff(y))):
        return affine(part, np.zeros((1, 1)), y[0])
    return affine(_ramps(part, x[rising], x[rising + 1]), np.diff(y)[rising, None], y[0])


def interpolated_sigmoid(margin: Part, x: Array, y: Array) -> Part:
    """`np.interp(sigmoid(raw), x, y)`: for each rise, a sigmoid of the raw score clipped to it."""
    z = np.clip(special.logit(x), -_SATURATED, _SATURATED)
    if not len(rising := np.flatnonzero((np.diff(y) != 0) & (np.diff(z) > 0))):
        return replace(margin, link=links.SigmoidSum(np.zeros(1), y[0]))
    low, high = z[rising], z[rising + 1]
    slopes = np.diff(y)[rising] / np.diff(x)[rising]
    inside = affine(_ramps(margin, low, high), np.diag(high - low), low)
    link = links.SigmoidSum(slopes, y[0] - slopes @ links.sigmoid(low))
    return replace(inside, link=link, width=1)


def abreast(parts: Sequence[Part], whole: str) -> Part | None:
    """One network that gives all the parts' raw scores, each from that part's own inputs."""
    networks = [part.network for part in parts if part.network and not part.model.derived]
    if len(networks) < len(parts):
        return None
    models = [part.model for part in parts]
    shared = all(model.inputs is None and model.encode is dense for model in models)
    firsts = starts_of(np.array([network.widths[0] for network in networks]))
    lasts = starts_of(np.array([network.widths[-1] for network in networks]))
    builder, terms = NetworkBuilder(int(firsts[1 if shared else -1])), {}
    for at, network in enumerate(networks):
        own = selection(np.arange(firsts[at], firsts[at + 1]), firsts[-1])
        raw = builder.inline(network, 0 if shared else builder.linear({0: own}))
        terms[raw] = selection(np.arange(lasts[at], lasts[at + 1]), lasts[-1]).T

    def encode(rows: TableLike) -> Array:
        return np.hstack([model.encode(_copied(rows)) for model in models])

    model = ParsedModel(builder.finish(builder.linear(terms)), {})
    if not shared:
        inputs = [each for one in models for each in inputs_of(one)]
        model = replace(model, encode=encode, inputs=inputs)
    return Part(model, links.identity, int(lasts[-1]), whole, max(p.epsilon for p in parts))


def standing_for(folded: Part, parts: Sequence[Part], link: links.Link) -> Part:
    """The network `folded` is this link of the parts. It remembers that, if they are linear."""
    models = [part.on(SCALE).unfolded() for part in parts]
    plain = [replace(p, model=m, link=m.links[SCALE]) for p, m in zip(parts, models, strict=True)]
    widths = [each.network.widths[-1] for each in plain if each.network and each.network.is_linear]
    if len(widths) < len(parts) or folded.network is None or folded.network.is_linear:
        return folded
    wide, ends = plain[0] if len(plain) == 1 else abreast(plain, ""), starts_of(np.array(widths))
    assert wide is not None and wide.network is not None
    own = tuple((slice(ends[at], ends[at + 1]), each.link) for at, each in enumerate(plain))
    known = Unfolded(folded.link, wide.network, links.chained(links.SideBySide(own), link))
    network = replace(folded.network, unfolded=known)
    return replace(folded, model=replace(folded.model, structure=network))


def _copied(rows: TableLike) -> TableLike:
    """A member's steps may write to the rows that they are given."""
    return rows.copy() if hasattr(rows, "copy") else rows


def _as_sum(part: Part) -> tuple[Part, links.SigmoidSum] | None:
    if isinstance(part.link, links.SigmoidSum) and part.network is not None:
        return part, part.link
    margin = margin_of(part)
    return None if margin is None else (margin, links.SigmoidSum(np.ones(1)))


def _mean_of_sigmoids(parts: Sequence[Part], shares: Array, whole: str) -> Part | None:
    found = [each for part in parts if (each := _as_sum(part))]
    sums = [link for _, link in found]
    again = [link.again for link in sums if link.again is not None]
    if len(found) < len(parts) or 0 < len(again) < len(sums):
        return None
    if (wide := abreast([part for part, _ in found], whole)) is None:
        return None
    weights = np.concatenate([s * link.weights for s, link in zip(shares, sums, strict=True)])
    constant = float(shares @ [link.constant for link in sums])
    link = links.SigmoidSum(weights, constant, np.hstack(again) if again else None)
    return replace(wide, link=link, width=1)


def mean(parts: Sequence[Part], weights: Array, whole: str) -> Part:
    """The weighted mean of parts of one width: one network if they allow it, else a composite."""
    width, total = parts[0].width, float(weights.sum())
    matrix = np.kron(weights[:, None], np.eye(width))
    link = links.Weighted(matrix, links.Straight(divisor=total))
    if all(map(is_straight, parts)) and (wide := abreast(parts, whole)):
        return standing_for(affine(wide, matrix / total), parts, link)
    if smooth := _mean_of_sigmoids(parts, weights / total, whole):
        return standing_for(smooth, parts, link)
    return joined(parts, link, width, whole)
