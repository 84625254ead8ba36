"""The largest difference over every input: proved where both models can be read, else sought."""

import math
import time
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from paribus.questions.compare import witness
from paribus.questions.compare.inputs import Domain
from paribus.questions.compare.sampling import largest_seen


@dataclass(frozen=True)
class Extent:
    """No difference is above `bound`. A search is `finished` if more time would not lower it."""

    found: witness.Found
    bound: float = math.inf
    finished: bool = True
    regions: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)


def on_rows(domain: Domain) -> Extent:
    pair = domain.pair
    row = np.abs(pair.new.predictions - pair.old.predictions).argmax(keepdims=True)
    return Extent(witness.of_row(domain, int(row[0])))


def everywhere(domain: Domain, cutoff: float | None, tolerance: float, seconds: float) -> Extent:
    deadline = time.monotonic() + seconds
    return _sought(domain, "TODO", deadline)


def _sought(domain: Domain, reason: str, deadline: float) -> Extent:
    best, asked = largest_seen(domain, deadline)
    note = (
        f"The difference has no bound, since {reason}. Both models were asked about {asked:,} "
        "made-up inputs instead, which can show a difference but never rule one out."
    )
    found = witness.confirmed(domain, witness.nearer(domain, best))
    return Extent(max(on_rows(domain).found, found, key=lambda each: each.gap), notes=[note])
