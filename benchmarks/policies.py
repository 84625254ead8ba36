"""What a policy's knock-outs and segments cost, in the lender's set-up."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import paribus
from benchmarks import lender
from benchmarks.timing import in_turns, met, table

_TARGET = 1.3
_PLANNED_ROWS = 200


def policy() -> None:
    """Against the two bare models, each on the rows of its own segment alone."""
    X, schema = lender.applicants()[0], lender.with_limits(lender.careful_schema())
    whole, below = lender.policy(), paribus.Below(lender.THRESHOLD)
    shared = {"schema": schema, "n_jobs": 1}
    questions: dict[str, tuple[Any, Callable[..., Any]]] = {
        "`probe`": (X, lambda model, rows, want: paribus.probe(model, rows, **shared)),
        "`recourse`, one change": (X, partial(paribus.recourse, **shared)),
        "`recourse`, three changes": (
            X[:_PLANNED_ROWS],
            partial(paribus.recourse, max_changes=3, **shared),
        ),
    }

    def bare(ask: Callable[..., Any], rows: Any) -> None:
        is_large = rows.eval(lender.LARGE_LOAN)
        ask(lender.for_large_loans(), rows[is_large], want=below)
        ask(lender.calibrated(), rows[~is_large], want=below)

    lines = []
    for name, (rows, ask) in questions.items():
        calls = [partial(bare, ask, rows), partial(ask, whole, rows, want="approved")]
        with warnings.catch_warnings(action="ignore"):
            ask(whole, rows[:50], want="approved")  # Compilation is not timed.
            alone, together = in_turns(calls)
        ratio = together / alone
        figures = f"{alone:.2f}", f"{together:.2f}", f"{ratio:.2f}"
        lines.append((name, f"{len(rows):,}", *figures, met(str(_TARGET), ratio <= _TARGET)))
    header = "Question", "Rows", "Bare models, s", "Policy, s", "Ratio", "Target"
    table("The lender's policy: two segments and four knock-outs", header, lines)
