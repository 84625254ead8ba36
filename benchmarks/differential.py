"""The long run of the differential suite: `python -m benchmarks.differential`."""

import argparse
import sys
import traceback
from collections import Counter
from pathlib import Path

from benchmarks.timing import table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from differential import harness

_COLUMNS = ("models", "refused", "exact", "bounded", "sampled", "wrong")


def _family(name: str, seeds: range, rows: int) -> Counter[str]:
    tally = Counter[str]()
    for seed in seeds:
        try:
            tally += harness.run(name, seed, rows)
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
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.draws)
    tallies = {name: _family(name, seeds, given.rows) for name in given.only or harness.draws()}
    tallies["All"] = sum(tallies.values(), Counter())
    lines = ([name, *(f"{tally[key]:,}" for key in _COLUMNS)] for name, tally in tallies.items())
    table("Pairs of a row and a feature", ("Family", *map(str.capitalize, _COLUMNS)), lines)
    sys.exit(bool(tallies["All"]["wrong"]))


main()
