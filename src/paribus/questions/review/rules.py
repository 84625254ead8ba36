"""The rules of a review: told for the class that is wanted, and each failure in a finding."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.errors import listing
from paribus.questions.check import pages, wording
from paribus.questions.check.result import CheckReport
from paribus.questions.review.parts import RULES, Finding, Parts, subject
from paribus.report.page import Outcome
from paribus.report.text import counted, is_decision, share
from paribus.study.result import Tables

_OPPOSITE = {"never-increases": "never-decreases", "never-decreases": "never-increases"}
MOST_EXAMPLES = 4
"""With more failed rules than this, the first page has room only for their sizes."""
_NAMED = 6


def as_wanted(report: CheckReport, provenance: Record) -> CheckReport:
    """For showing only: what is said of the other of two classes is said of the wanted one.

    A rule with a limit, a cut-off or a percentage of its own keeps the user's numbers and class.
    """
    other, wanted = provenance.get("other_class"), provenance["settings"]["want"]
    if other is None:
        return report
    made, lines = report.provenance, report.to_frame()
    curves = report._tables["curves"].to_dict("records")
    for at, rule in enumerate(made["settings"]["rules"]):
        output = lines.loc[at, "output"]
        has_numbers = rule["limit"] is not None or rule["cutoff"] is not None
        if has_numbers or isinstance(rule["tolerance"], str) or not output.endswith(f" {other}"):
            continue
        both = 0.0 if output.startswith("raw score") else 1.0  # What the two classes add up to.
        rule["expect"] = _OPPOSITE.get(rule["expect"], rule["expect"])
        lines.loc[at, "output"] = output = output.removesuffix(other) + wanted
        for side in ("output_from", "output_to"):
            lines.loc[at, side] = both - lines.loc[at, side]
        for curve in (each for each in curves if each["rule"] == at):
            y = (both - np.array(curve["y"], float)).tolist()
            curve.update(output=output, y=y, prediction=both - curve["prediction"])
    turned = pd.DataFrame(curves, columns=report._tables["curves"].columns, dtype=object)
    return CheckReport({**report._tables, "main": lines, "curves": turned}, made)


def verdict(parts: Parts, statuses: list[str]) -> Outcome:
    """Only rules decide it. `statuses` are those of all findings."""
    warnings = statuses.count("warning")
    to_judge = f" Weigh the {counted(warnings, 'warning')} below first." if warnings else ""
    if "check" not in parts:
        text = "No rules were given, so nothing passed or failed, and signing is your judgement."
        return Outcome("note", text + to_judge)
    own = parts["check"].to_frame()["status"].tolist()
    rules = counted(len(own), "rule")
    if failed := own.count("failed"):
        text = f"{failed:,} of {rules} {'is' if failed == 1 else 'are'} broken"
        remedy = "Mend the model, or change the rule and record why."
        return Outcome("failed", f"{text}, so do not sign for it as it stands. {remedy}")
    if still_open := own.count("undecided"):
        text = f"{still_open:,} of {rules} could be neither proved nor broken"
        return Outcome("undecided", f"{text}, so do not sign yet. The rules' chapter says why.")
    return Outcome("passed", f"{len(own):,} of {rules}. None stands against signing.{to_judge}")


def findings(parts: Parts, provenance: Record) -> Iterator[Finding]:
    if "check" not in parts:
        return
    report = as_wanted(parts["check"], provenance)
    lines, digest = report.to_frame(), report._digest()
    outcomes = wording.outcomes(lines, report._provenance)
    has_room = (lines["status"] == "failed").sum() <= MOST_EXAMPLES
    for at, line in enumerate(lines.to_dict("records")):
        name, rule = wording.titled(line["rule"]), report._settings["rules"][at]
        if line["status"] == "failed":
            own = {key: each[each["rule"] == at] for key, each in digest.items() if "rule" in each}
            extent = _extent(line, rule, own, provenance)
            text = f'"{name}" is broken {extent}'
            if has_room and (example := outcomes[at].example):
                which = "one" if is_decision(line["output"]) else "the worst"
                text += f" In {which} what-if case: {example[0].lower()}{example[1:]}"
            titles = RULES, pages.WHERE.format(name), pages.COUNTEREXAMPLE.format(name)
            yield Finding("rules", "failed", text, titles)
        elif line["status"] == "undecided":
            yield Finding("rules", "undecided", f'"{name}" is neither proved nor broken.', (RULES,))
    if names := lines["rule"][lines["status"] == "passed"].tolist():
        listed = listing(names, _NAMED, lambda name: f'"{wording.titled(str(name))}"')
        text = f"{len(names):,} of {counted(len(lines), 'rule')}: {listed}."
        if (lines["scope"][lines["status"] == "passed"] == "rows").all():
            rows = counted(provenance["rows"], subject(provenance))
            text += f" That covers only the features that they name, and these {rows}."
        yield Finding("rules", "passed", text, (RULES,))


def _extent(line: Record, rule: Record, own: Tables, provenance: Record) -> str:
    """For how many rows a rule is broken, by how much, and how many decisions that turns."""
    noun, total, broken, tested = (
        subject(provenance),
        provenance["rows"],
        line["violations"],
        line["rows"],
    )
    counts = own["flips"].sum() if "flips" in own else None  # Release 0.2 kept none.
    if line["scope"] == "all":
        runs = own.get("tested", pd.DataFrame({"first": [], "last": []}))
        tested = int((runs["last"] - runs["first"] + 1).sum())
        broken = 0 if counts is None else int(counts["rows"])
    whom = f"{broken:,} of {counted(tested, noun)}"
    if tested < total:
        whom += " that it could be tested on"
    whom += f" ({share(broken, tested)})"
    size = f"by up to {wording.size(line['worst'], rule)} in the {line['output']}"
    if rule["tolerance"] and rule["limit"] is None:
        size += f", where {wording.tolerance_of(rule)} is allowed"
    if is_decision(line["output"]):
        size = "by enough to change the decision"
    if line["scope"] != "all":
        text = f"{'near' if line['scope'] == 'near' else 'for'} {whom}, {size}."
    elif tested:
        text = f"for {whom}, and over all possible inputs {size}."
    else:
        text = f"over all possible inputs, {size}."
    # Where a score is wanted beyond a cut-off, the class that the model predicts decides nothing.
    is_class = str(provenance["settings"]["want"]).startswith("class ")
    decision = "the decision" if is_class else "the model's own predicted class"
    return f"{text} {wording.about_flips(line, rule, counts, decision)}".rstrip()
