"""Deciding a rule with `scope="all"`: by a proof, or by an input that the model itself confirms."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError, warn
from paribus.engines.lines.queries import Queries
from paribus.engines.regions import replay
from paribus.engines.regions.sampling import evolved
from paribus.engines.regions.search import Found, steps
from paribus.ir.adapter import FLOAT64_EPSILON
from paribus.ir.parsed import Unread
from paribus.questions.check.claims import Claim
from paribus.questions.check.rules import Rule
from paribus.report.progress import track
from paribus.report.text import number
from paribus.study.solver import EngineLike
from paribus.study.study import Study

_CLOSE = 0.01
"""Where the bound can't meet the worst case, a decided search ends once it is within this share."""
_NO_INPUT = "No input could be tested: none meets the filter, or the feature can't move."
_NO_MOVE = "No two inputs were found that both meet the filter and lie within the rule's reach."


@dataclass(frozen=True)
class Verdict:
    """`worst` is the model's own violation at `point`, whose other columns are the row `like`'s.

    No violation exceeds `bound`, which is NaN if the model was only asked. `doubt` says why the
    rule is neither proved nor broken.
    """

    claim: Claim
    point: Array | None = None
    like: Array | None = None
    worst: float = -math.inf
    bound: float = math.nan
    doubt: str = ""
    notes: tuple[str, ...] = ()

    @property
    def is_broken(self) -> bool:
        return self.worst > self.claim.rule.tolerance + self.claim.study.rounding


def decide(study: Study, rule: Rule, engine: EngineLike, time_limit: float) -> Verdict:
    try:
        if isinstance(engine, Queries):
            raise NotExactError("queries were asked for")
        if isinstance(study.parsed, Unread):
            raise NotExactError(study.parsed.reason)
        if study.refutation:
            raise NotExactError(study.refutation)
        return _searched(Claim(study, rule, study.parsed), time_limit)
    except NotExactError as error:
        if engine == "exact":
            raise NotExactError(f"No proof for all inputs: {error}. Use engine='auto'.") from error
        if "self-check" in str(error):
            warn(f"Falling back to queries, since {error}.")
        return _sampled(Claim(study, rule, None), time_limit, str(error))


def _sampled(claim: Claim, time_limit: float, reason: str) -> Verdict:
    if claim.is_vacuous:
        return Verdict(claim, doubt=_NO_INPUT)
    (like, points), notes = claim.rows, (f"Not exact for all inputs: {reason}.",)
    found = evolved(claim.region, claim.ask, points, like, time_limit, claim.study.seed)
    if found is None:
        doubt = "No input was found that meets the filter and that the model takes."
        return Verdict(claim, doubt=doubt, notes=notes)
    doubt = f"A search found no violation, which is no proof. There can be none, since {reason}."
    return Verdict(claim, *found, _replayed(claim, *found), math.nan, doubt, notes)


def _replayed(claim: Claim, point: Array, like: Array) -> float:
    return float(claim.violations(claim.outputs(point, like, apart=True))[0])


def _searched(claim: Claim, time_limit: float) -> Verdict:
    if claim.is_vacuous:
        return Verdict(claim, doubt=_NO_INPUT)
    study, region, found = claim.study, claim.region, _search(claim, time_limit)
    if found.point is None:
        doubt = "The search found no input that meets the filter, and could not rule one out."
        return Verdict(claim, doubt=_NO_INPUT if found.bound == -np.inf else doubt)
    positions = np.vstack([replay.corners(region), *(found.point[side] for side in region.sides)])
    replay.require_agreement(claim.space, claim.score, study.oracle, positions, study.epsilon)
    point, like, bound = found.point[None], np.zeros(1, np.int64), found.bound - claim.offset
    worst = _replayed(claim, point, like)
    if bound > claim.rule.tolerance and not worst >= bound - study.rounding:
        point, like, worst = _polished(claim, point, like, worst, min(time_limit, 1.0))
    doubt = _doubt(claim, found, worst, bound, time_limit)
    if not doubt and not claim.has_a_move(found.point):
        return Verdict(claim, doubt=_NO_MOVE)
    if found.finished and abs(bound - worst) <= study.rounding:
        bound = worst if worst > claim.rule.tolerance else bound
    return Verdict(claim, point, like, worst, max(bound, worst), doubt)


def _polished(
    claim: Claim, point: Array, like: Array, worst: float, time_limit: float
) -> tuple[Array, Array, float]:
    """Within a cell, a linear part or a formula may still have a better point."""
    if worst > -np.inf and not claim.space.derived and not claim.score.model.terms:
        return point, like, worst
    rows, points = claim.rows
    starts = np.vstack([point.repeat(len(points), axis=0), points]), np.tile(rows, 2)
    found = evolved(claim.region, claim.ask, *starts, time_limit, claim.study.seed)
    if found is not None and (size := _replayed(claim, *found)) > worst:
        return *found, size
    return point, like, worst


def _doubt(claim: Claim, found: Found, worst: float, bound: float, time_limit: float) -> str:
    """The allowance for rounding never proves anything: only the noise of float64 is excused."""
    study, tolerance = claim.study, claim.rule.tolerance
    size = max(np.abs(study.reference_outputs).max(), study.output.is_classifier, abs(claim.offset))
    limit = tolerance + 16 * FLOAT64_EPSILON * size
    if worst == -np.inf:
        return "The model refuses the inputs on which the answer rests. Narrow the schema."
    if max(bound + study.rounding * study.is_coarse, worst) <= limit:
        return ""
    if bound <= tolerance + 2 * study.rounding:
        return (
            f"A violation of up to {number(max(bound, worst), 2)} can't be told from the model's "
            "own rounding. Give the rule a larger tolerance, or run the model in a higher "
            "precision."
        )
    if not found.finished:
        return f"The search stopped at its time limit of {time_limit:g} s. Raise that."
    return (
        "The bound can't be brought any closer, since the model also changes within the smallest "
        "boxes. Narrow the rule, or give it a larger tolerance."
    )


def _search(claim: Claim, time_limit: float) -> Found:
    objectives, (_, points) = claim.objectives(), claim.rows
    limit, rounding = claim.offset + claim.rule.tolerance, claim.study.rounding
    start = points[claim.region.holds(points)][:16]
    going = steps(objectives, time_limit, start=start)
    for found in _shown(going, claim.rule.name, time_limit, claim.study.progress):
        value, bound = found.value - claim.offset, found.bound - claim.offset
        is_decided = found.value > limit + 2 * rounding or found.bound < limit - rounding
        is_close = not objectives[0].is_tight and bound - value <= _CLOSE * abs(bound)
        if found.point is not None and is_decided and (is_close or bound < -rounding):
            break
    return found


def _shown(going: Iterator[Found], name: str, time_limit: float, shown: bool) -> Iterator[Found]:
    """With a bar that counts the seconds, once a search has taken one."""
    count, started = math.ceil(time_limit), time.monotonic()
    seconds = track(range(count), count, f"Seconds spent on {name!r}", shown)
    counted = 0
    for found in going:
        while counted + 1 <= time.monotonic() - started:
            counted += 1
            next(seconds, None)
        yield found
