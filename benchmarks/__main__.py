"""`python -m benchmarks [GROUP ...]` prints one Markdown table for each group."""

import importlib
import os
import sys

GROUPS = {
    "lender": "deployed",
    "boosting": "trees",
    "forest": "trees",
    "categories": "categories",
    "audit": "audits",
    "calibrated": "deployed",
    "derived": "deployed",
    "policy": "policies",
    "network": "networks",
    "smooth": "networks",
    "black_box": "black_box",
    "language_models": "deep",
    "shortcuts": "deep",
    "recourse": "recourse",
    "plans": "plans",
    "lender_plans": "advice",
    "advice": "advice",
    "sense": "reasons",
    "reasons": "reasons",
    "regions": "regions",
    "gaps": "regions",
    "near": "near",
    "near_threads": "near",
    "ordinary": "learning",
    "learning": "learning",
    "threads": "scaling",
    "growth": "scaling",
    "start_up": "command",
    "first_run": "command",
    "review": "command",
    "ten_million": "command",
    "two_million": "command",
}


def main(names: list[str]) -> None:
    if unknown := set(names) - set(GROUPS):
        sys.exit(f"There is no group {sorted(unknown)[0]!r}. Choose from {', '.join(GROUPS)}.")
    # Libraries read these when they are first imported.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    for name in names or GROUPS:
        getattr(importlib.import_module(f"benchmarks.{GROUPS[name]}"), name)()


main(sys.argv[1:])
