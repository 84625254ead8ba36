"""The line of the report for a rule with `scope="all"`."""

import numpy as np

from paribus.core.aliases import Record
from paribus.core.errors import listing
from paribus.core.guarantee import Guarantee
from paribus.engines.regions.domains import Pairs
from paribus.questions.check import counterexamples
from paribus.questions.check.claims import Claim
from paribus.questions.check.proofs import Verdict, decide
from paribus.questions.check.rules import Rule
from paribus.questions.check.tallies import Tally, WorstCase, line_of
from paribus.report.text import counted
from paribus.study.solver import EngineLike
from paribus.study.study import Study


def on_all_inputs(study: Study, rule: Rule, engine: EngineLike, time_limit: float) -> Tally:
    verdict = decide(study, rule, engine, time_limit)
    claim, is_open = verdict.claim, bool(verdict.doubt) and not verdict.is_broken
    line: Record = {
        "worst": max(verdict.worst, 0.0) + 0.0 if verdict.worst > -np.inf else np.nan,
        "bound": float(np.maximum(verdict.bound, 0.0)),
        "violations": int(verdict.is_broken),
        "unproved": int(is_open),
        "remark": verdict.doubt if is_open else _left_out(claim),
        **_extent(claim),
    }
    worst = None
    if verdict.is_broken:
        worst, more = _shown(verdict)
        line = {**line, **more}
    meet = line["bound"] - line["worst"] <= study.rounding
    guarantee = Guarantee.EXACT if meet else Guarantee.BOUNDED
    guarantee = Guarantee.SAMPLED if np.isnan(line["bound"]) else guarantee
    line = {**line_of(study, rule, claim.axis, None), **line, "guarantee": guarantee.value}
    axes = [each.axis for each in claim.space.coordinates if not each.expression]
    return Tally(line, worst, axes, list(verdict.notes))


def _shown(verdict: Verdict) -> tuple[WorstCase, Record]:
    claim = verdict.claim
    assert verdict.point is not None
    assert verdict.like is not None
    near = counterexamples.near_a_row(claim, verdict.point, verdict.like, verdict.worst)
    witness, changes = (
        counterexamples.witness_at(claim, *near),
        counterexamples.differences(claim, *near),
    )
    whole = line_of(claim.study, claim.rule, claim.axis, witness, int(near[1][0]))
    size = abs(witness.change)
    remark = f"with {counted(len(changes), 'change')}: {', '.join(changes)}" if changes else ""
    line = {
        key: each for key, each in whole.items() if key.startswith(("witness", "output", "in_"))
    }
    bound = size if verdict.bound == verdict.worst else float(np.maximum(verdict.bound, size))
    line |= {"worst": size, "bound": bound, "differences": len(changes), "remark": remark}
    return WorstCase(witness, counterexamples.curve_through(claim, *near, witness)), line


def _extent(claim: Claim) -> Record:
    region = claim.region
    if not isinstance(region, Pairs) or not region.coordinate.runs or claim.is_vacuous:
        return {}
    own, cells = region.coordinate, region.allowed[region.moving]
    low, high = claim.rule.between or (-np.inf, np.inf)
    feature, ends = own.axis.feature, (own.low[cells].min(), own.high[cells].max())
    return {
        "low": -np.inf if cells[0] and max(low, feature.low) == -np.inf else ends[0],
        "high": np.inf if cells[own.runs - 1] and min(high, feature.high) == np.inf else ends[1],
    }


def _left_out(claim: Claim) -> str:
    """What a reader could take to be within a proof, and is not."""
    plain = [each for each in claim.space.coordinates if not each.expression]
    complete = [each.axis.name for each in plain if each.missing < 0]
    fixed = [each.axis.name for each in plain if each.axis.feature.kind == "fixed"]
    sentences = []
    if complete:
        which = "any column" if len(complete) == len(plain) else listing(complete)
        sentences.append(f"Missing values in {which} are outside the claim, since no row has one.")
    if fixed:
        sentences.append(f"For {listing(fixed)}, held fixed, it covers only the values in X.")
    return " ".join(sentences)
