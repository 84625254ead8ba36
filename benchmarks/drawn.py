"""The long run of the suite in which features meet: `python -m benchmarks.drawn`."""

import argparse
import sys
import traceback
from collections import Counter
from pathlib import Path

from benchmarks.timing import table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from drawn.claims import VERBS, put
from drawn.worlds import World

_KEYS = ("proved", "witnessed", "open", "needless", "wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(VERBS), help="these kinds of claim")
    parser.add_argument("--draws", type=int, default=1_000, help="models, each with its own table")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given = parser.parse_args()
    tallies = {name: Counter[str]() for name in given.only or VERBS}
    for seed in range(given.first, given.first + given.draws):
        world = World.drawn(seed)
        for name, tally in tallies.items():
            try:
                found = put(name, world)
            except Exception as error:
                found = Counter(wrong=1)
                print(*traceback.format_exception(error, limit=-2), sep="", file=sys.stderr)
            if found["needless"]:
                print(f"Needlessly open: {name}, seed {seed}", file=sys.stderr)
            tally += found
    tallies["All"] = sum(tallies.values(), Counter())
    lines = ([name, *(f"{tally[key]:,}" for key in _KEYS)] for name, tally in tallies.items())
    table(f"Claims about {given.draws:,} models", ("Claim", *map(str.capitalize, _KEYS)), lines)
    sys.exit(bool(tallies["All"]["wrong"]))


main()
