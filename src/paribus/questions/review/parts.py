"""The results that a review is made of, and what it reads from any of them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from paribus.core.aliases import Record
from paribus.questions.probe.result import Findings
from paribus.streaming.streamable import Streamable
from paribus.study.result import Tables

Parts = Mapping[str, Any]
"""By the name of the verb. Those of a streamed review have only their totals."""

RULES, KNOCK_OUTS, GROUPS = "Rules", "The policy's knock-outs", "Groups"
STABILITY, PREVIOUS = "Stability near the rows", "Comparison with the previous model"
OUTCOMES, RECOURSE = "What the new model gains or loses", "Recourse"
REASONS, EFFECTS = "Reasons for refusals", "Each feature's effect"
SHAP, SHORTCUTS = "Can SHAP be trusted here?", "Shortcuts"
UNPROVED, COLUMNS = "What was not proved", "The schema"


class Finding(NamedTuple):
    """`evidence` has the titles of the sections that show it."""

    topic: str
    status: str
    text: str
    evidence: tuple[str, ...] = ()


def totals(parts: Parts, verb: str) -> Tables:
    """What a verb has added up over all rows. Of a streamed table, that is all that it keeps."""
    part = parts[verb]
    if isinstance(part, Findings):  # Its digest would ask the model for curves.
        return part._tallies()
    tables: Tables = part._digest() if isinstance(part, Streamable) else part._tables
    return tables


def subject(provenance: Record) -> str:
    """What one row is called."""
    if "inputs" in provenance:
        return "input"
    return "applicant" if provenance["settings"]["want"] else "row"
