"""The long run of the differential suite: `python -m benchmarks.differential`."""

import argparse
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.timing import table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from differential import everywhere, harness

_PAIRS = ("models", "refused", "exact", "bounded", "sampled", "wrong")
_RULES = ("models", "passed", "failed", "undecided", "sampled", "wrong")


def _family(name: str, seeds: range, comparison: Callable[..., Any]) -> Counter[str]:
    tally = Counter[str]()
    for seed in seeds:
        try:
            tally += harness.run(name, seed, comparison)
        except Exception as error:
            tally["wrong"] += 1
            print(*traceback.format_exception(error, limit=-2), sep="", file=sys.stderr)
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(harness.draws()), help="these families")
    parser.add_argument("--draws", type=int, default=200, help="models of each family")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--rows", type=int, default=200, help="rows of each model")
    parser.add_argument("--rules", action="store_true", help="test rules about all inputs")
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.draws)
    comparison = everywhere.compare if given.rules else partial(harness.compare, rows=given.rows)
    tallies = {name: _family(name, seeds, comparison) for name in given.only or harness.draws()}
    tallies["All"] = sum(tallies.values(), Counter())
    title = "Rules about all inputs" if given.rules else "Pairs of a row and a feature"
    keys = _RULES if given.rules else _PAIRS
    lines = ([name, *(f"{tally[key]:,}" for key in keys)] for name, tally in tallies.items())
    table(title, ("Family", *map(str.capitalize, keys)), lines)
    sys.exit(bool(tallies["All"]["wrong"]))


main()
