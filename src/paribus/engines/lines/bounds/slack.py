"""From an enclosure of the raw scores to the *slack* of the output on each half of a segment.

Slack is the most that the output can go back on its way from one end to the other: the lesser of
how far it goes up in all, and down. It is 0 where the output is monotone.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.lines.bounds import enclosures
from paribus.engines.lines.bounds.enclosures import Enclosure
from paribus.engines.lines.networks.head import OutputHead
from paribus.ir import functions, links

_RISING: dict[links.Link, functions.Function] = {
    links.sigmoid: functions.Sigmoid(),
    links.exp: functions.Exp(),
    links.expm1: functions.Exp(),
}


def slack_of(head: OutputHead, raw: Enclosure, columns: Array) -> Array:
    """Of shape (2, segments). `columns` has the output's column for each segment."""
    followed = head.reduced(raw.value, columns)[1][:, None]
    raw = raw.times(np.array([[-1.0], [1.0]])) if head.link is links.log_odds else raw
    width = raw.value.shape[1] if head.picked is None else len(head.picked)
    is_pair = head.link is links.softmax and raw.value.shape[1] == 2
    if head.output.lead and width > 1 and not (head.sum or is_pair):
        return _of_lead(_linked(head, raw), columns[:, None])
    score, steepest = _score(head, raw, followed)
    least = np.minimum(*score.travel())
    slack = np.where(least == 0, 0, least * steepest)[:, :, 0]
    return np.asarray((1 + head.output.lead) * np.where(np.isnan(slack), np.inf, slack))


def _column(x: Enclosure, columns: Array) -> Enclosure:
    return x.mapped(lambda part: np.take_along_axis(part, columns, axis=1))


def _score(head: OutputHead, raw: Enclosure, followed: Array) -> tuple[Enclosure, Array | float]:
    """One number of which the output is a monotone function, and that function's steepest slope."""
    if head.sum:
        terms = enclosures.through(functions.Sigmoid(), raw)
        if head.sum.again is not None:
            slopes, intercepts = head.sum.again
            terms = enclosures.through(
                functions.Sigmoid(), terms.times(np.diag(slopes), intercepts)
            )
        return terms.times(head.sum.weights[:, None]), 1.0
    own = _column(raw, followed)
    if head.link in (links.softmax, links.log_softmax):
        return _odds_against(raw.minus(own), followed, head.link is links.softmax)
    function = _RISING.get(head.link)
    return own, 1.0 if function is None else function.limits(*own.ends())[1]


def _odds_against(gaps: Enclosure, own: Array, is_probability: bool) -> tuple[Enclosure, Array]:
    """A class's probability is 1 / (1 + the odds against it)."""
    others = np.arange(gaps.value.shape[1]) != own

    def summed(part: Array) -> Array:
        return np.asarray(np.sum(part, axis=1, keepdims=True, where=others))

    low, high = gaps.ends()
    if gaps.value.shape[1] == 2:
        steepest = functions.Sigmoid().limits(summed(low), summed(high))[1]
        return gaps.mapped(summed), np.where(is_probability, steepest, 1.0)
    # Scaled by the largest rival, the odds can't overflow.
    top = np.max(gaps.value, axis=1, keepdims=True, where=others, initial=-np.inf)
    odds = enclosures.through(functions.Exp(), gaps._replace(value=gaps.value - top))
    least = np.logaddexp(0, top + np.log(summed(np.exp(low - top))))
    return odds.mapped(summed), np.exp(top - (1 + is_probability) * least)


def _linked(head: OutputHead, raw: Enclosure) -> Enclosure:
    """The scores of all classes, but for a term that they share."""
    if head.link is links.softmax:
        raw = enclosures.softmax(raw, raw.value.shape[1])
    elif head.link in _RISING:
        raw = enclosures.through(_RISING[head.link], raw)
    return raw if head.picked is None else raw.mapped(lambda part: part[:, head.picked])


def _of_lead(scores: Enclosure, own: Array) -> Array:
    """At any place, the lead moves as the margin over one of the rivals that can be the best."""
    margins = _column(scores, own).minus(scores)
    (low, high), others = margins.ends(), np.arange(scores.value.shape[1]) != own
    rivals = others & ~(low > np.min(high, axis=1, keepdims=True, where=others, initial=np.inf))
    up, down = (np.sum(each, axis=2, where=rivals) for each in margins.travel())
    return np.asarray(np.minimum(up, down))
