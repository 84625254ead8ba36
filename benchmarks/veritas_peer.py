"""Questions about all inputs, put to Veritas (Devos, Meert and Davis, 2021)."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import veritas

from benchmarks.highs_peer import Ends
from benchmarks.plan_limits import Column

_MEMORY = 4 * 2**30
_NOISE = 1e-5


def _within(column: Column) -> Any:
    return veritas.Interval(column.low, float(np.nextafter(np.float32(column.high), np.inf)))


def _search(trees: Any, box: dict[int, Any], time_limit: float, any_above: bool = False) -> Ends:
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.max_memory = _MEMORY
    if any_above:
        config.ignore_state_when_worse_than = config.stop_when_atleast_bound_better_than = _NOISE
    start, reasons = time.process_time(), veritas.StopReason
    search = config.get_search(trees, box)
    stopped = search.step_for(time_limit, 100)
    value = search.get_solution(0).output if search.num_solutions() else -np.inf
    finished = stopped not in (reasons.OUT_OF_TIME, reasons.OUT_OF_MEMORY)
    bound = max(search.current_bounds().best, value)
    return Ends(value, bound, finished, time.process_time() - start)


def highest(model: Any, columns: Sequence[Column], time_limit: float) -> Ends:
    box = dict(enumerate(map(_within, columns)))
    return _search(veritas.get_addtree(model, silent=True), box, time_limit)


def _difference(model: Any, columns: Sequence[Column], at: int) -> tuple[Any, dict[int, Any], Any]:
    """One copy minus another, their box, and their places for the column that moves."""
    trees, places = veritas.get_addtree(model, silent=True), veritas.FeatMap(len(columns))
    for other in set(range(len(columns))) - {at}:
        places.use_same_id_for(places.get_index(other, 0), places.get_index(other, 1))
    box = {
        places.get_feat_id(places.get_index(each, copy)): _within(column)
        for each, column in enumerate(columns)
        for copy in (0, 1)
    }
    own = [places.get_feat_id(places.get_index(at, copy)) for copy in (0, 1)]
    return places.transform(trees, 0).concat_negated(places.transform(trees, 1)), box, own


def largest_effect(model: Any, columns: Sequence[Column], at: int, time_limit: float) -> Ends:
    return _search(*_difference(model, columns, at)[:2], time_limit)


def any_rise(model: Any, columns: Sequence[Column], at: int, sign: int, time_limit: float) -> Ends:
    """Veritas can't order two values, so it is asked about each pair of neighbouring cells."""
    trees, box, own = _difference(model, columns, at)
    whole, spent = box[own[0]], 0.0
    cuts = [cut for cut in trees.get_splits()[own[0]] if whole.lo < cut < whole.hi]
    cells = list(
        itertools.starmap(veritas.Interval, itertools.pairwise([whole.lo, *cuts, whole.hi]))
    )
    for pair in itertools.pairwise(cells):
        sides = dict(zip(own, pair[::-sign], strict=True))
        found = _search(trees, box | sides, max(time_limit - spent, 1e-3), any_above=True)
        spent += found.seconds
        if found.value > _NOISE or not found.finished:
            break
    return found._replace(seconds=spent)


def crossings(model: Any, low: Any, high: Any, margins: Any, time_limit: float) -> list[Ends]:
    """For each box: how far the raw score can get beyond 0, from the side of the row's `margins`.

    Each search stops as soon as it knows whether it gets there at all.
    """
    trees = veritas.get_addtree(model, silent=True)
    by_side, found = {False: trees, True: trees.negate_leaf_values()}, []
    for least, most, margin in zip(low, high, margins, strict=True):
        ends = zip(least.tolist(), np.nextafter(most, np.inf).tolist(), strict=True)
        box = dict(enumerate(itertools.starmap(veritas.Interval, ends)))
        found.append(_search(by_side[bool(margin > 0)], box, time_limit, any_above=True))
    return found
