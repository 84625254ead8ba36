"""The largest difference over every input: proved where both models can be read, else sought."""

import dataclasses
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from paribus.core.errors import NotExactError, listing, warn
from paribus.engines.regions import search
from paribus.engines.regions.objectives import Objective
from paribus.questions.compare import witness
from paribus.questions.compare.inputs import Domain
from paribus.questions.compare.reading import Reading
from paribus.questions.compare.regions import regions_of
from paribus.questions.compare.sampling import largest_seen
from paribus.report.progress import track
from paribus.report.text import counted

_SHARE_FOR_REGIONS = 0.2


@dataclass(frozen=True)
class Extent:
    """No difference is above `bound`. A search is `finished` if more time would not lower it."""

    found: witness.Found
    bound: float = math.inf
    finished: bool = True
    regions: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)


def on_rows(domain: Domain) -> Extent:
    return Extent(witness.of_row(domain, int(domain.pair.gaps.argmax())))


def everywhere(domain: Domain, cutoff: float | None, tolerance: float, seconds: float) -> Extent:
    try:
        return _proved(Reading.of(domain.pair), cutoff, tolerance, seconds)
    except NotExactError as error:
        return _sought(domain, str(error), seconds)


def _sought(domain: Domain, reason: str, seconds: float) -> Extent:
    best, asked = largest_seen(domain, time.monotonic() + seconds)
    note = (
        f"The difference has no bound, since {reason}. Both models were asked about {asked:,} "
        "made-up inputs instead, which can show a difference but never rule one out."
    )
    found = witness.confirmed(domain, witness.nearer(domain, best))
    return Extent(max(on_rows(domain).found, found, key=lambda each: each.gap), notes=[note])


def _proved(reading: Reading, cutoff: float | None, tolerance: float, seconds: float) -> Extent:
    old, new = reading.scores
    domain, allowance = reading.domain, sum(reading.allowances)
    both = Objective(reading.region, new, old), Objective(reading.region, old, new)
    spare = _SHARE_FOR_REGIONS * seconds * (cutoff is not None)
    last = _searched(reading, both, allowance, tolerance, seconds - spare)
    if last.point is None:
        raise NotExactError("the search found no input that the schema allows")
    best = witness.nearer(domain, reading.inputs(last.point[None]))
    bound, found = max(last.bound, 0) + allowance, witness.confirmed(domain, best)
    inside = domain.holds(domain.real(np.arange(len(domain.pair.table))))
    seen = max(found.gap, domain.pair.gaps[inside].max(initial=0))
    if seen > bound:
        reason = f"the self-check failed: the models differ by {seen:.9g}, above what was read"
        warn(f"Falling back to queries, since {reason}.")
        raise NotExactError(reason)
    # A real row is the better witness, and counts even where the schema does not allow it.
    found = max(on_rows(domain).found, found, key=lambda each: each.gap)
    met = last.finished or last.bound - last.value <= allowance
    notes = _about_claim(reading, int((~inside).sum()))
    notes += _about_rounding(allowance, tolerance) if found.gap <= tolerance else []
    if not met:
        notes.append(f"The search stopped at its time limit of {seconds:g} s. More may narrow it.")
    extent = Extent(found, max(bound, found.gap), met, None, notes)
    if cutoff is None or extent.bound <= tolerance:
        return extent
    regions = regions_of(reading, cutoff, reading.point_of(best), time.monotonic() + spare)
    none = ["No region was found in which every decision differs. That does not rule one out."]
    return dataclasses.replace(extent, regions=regions, notes=notes + none * regions.empty)


def _searched(
    reading: Reading, both: Sequence[Objective], allowance: float, tolerance: float, seconds: float
) -> search.Found:
    """Until the bound meets the best point, but for rounding that does not decide the verdict."""
    points, answers = reading.sample
    start = np.vstack(
        [
            reading.rows[np.argsort(-reading.pair.gaps, kind="stable")[:32]],
            points[np.argsort(-np.abs(answers[1] - answers[0]), kind="stable")[:32]],
        ]
    )
    room = tolerance - allowance
    floor = min(allowance, room) if room > 0 else allowance
    for found in _shown(
        search.steps(both, seconds, floor, start), seconds, reading.pair.old.progress
    ):
        undecided = found.value <= room < found.bound
        if found.bound - found.value <= allowance and not undecided:
            break
    return found


def _shown(steps: Iterator[search.Found], seconds: float, shown: bool) -> Iterator[search.Found]:
    """Progress is the share of the time limit that has passed."""
    ticks = track(range(100), 100, "Searching all inputs, % of the time limit", shown)
    started, done = math.inf, 0
    for found in steps:
        started = min(started, time.monotonic())
        while done < min(100, int(100 * (time.monotonic() - started) / seconds)):
            done = next(ticks) + 1
        yield found


def _about_claim(reading: Reading, outside: int) -> list[str]:
    own = [each for each in reading.space.coordinates if not each.expression]
    whole = [each.axis.name for each in own if each.missing < 0]
    fixed = [each.axis.name for each in own if each.axis.feature.kind == "fixed"]
    notes = {
        f"Missing values are outside the claim for {listing(whole)}, as no row has one.": whole,
        f"The claim covers {listing(fixed)} only at the values that X holds.": fixed,
        f"X has {counted(outside, 'row')} that the schema does not allow. The largest change and "
        "its bound cover those too, but no other input outside the schema.": outside,
    }
    return [note for note, applies in notes.items() if applies]


def _about_rounding(allowance: float, tolerance: float) -> list[str]:
    note = (
        f"The models' own rounding can part them by {allowance:.2g}, so nothing can be proved "
        f"within a tolerance of {tolerance:.2g}. Pass a larger one, or narrow the schema's bounds."
    )
    return [note] * (allowance > tolerance)
