"""The first screen of a review: a sentence or two from each verb's result."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.errors import listing
from paribus.questions.compare import wording as comparing
from paribus.questions.probe import tallies as probing
from paribus.questions.probe.result import Findings
from paribus.questions.probe.wording import reversal
from paribus.questions.reasons import by_group as reasons_by_group
from paribus.questions.reasons import pages as explaining
from paribus.questions.recourse import by_group
from paribus.report.text import called, counted, joined, number, share
from paribus.streaming.streamable import Streamable
from paribus.study.breakdown import estimate
from paribus.study.result import Tables

STATUSES = ("failed", "undecided", "warning", "passed", "note")
Finding = tuple[str, str, str]
Parts = Mapping[str, Any]


def table(parts: Parts) -> pd.DataFrame:
    topics = _rules, _previous, _recourse, _groups, _reasons, _effects, _shap, _proof
    found = [each for topic in topics for each in topic(parts)]
    found.sort(key=lambda each: STATUSES.index(each[1]))
    return pd.DataFrame(found, columns=["topic", "status", "finding"])


def _totals(parts: Parts, verb: str) -> Tables:
    """What a verb has added up over all rows. Of a streamed table, that is all that it keeps."""
    part = parts[verb]
    if isinstance(part, Findings):  # Its digest would ask the model for curves.
        return part._tallies()
    return part._digest() if isinstance(part, Streamable) else part._tables


def _rules(parts: Parts) -> Iterator[Finding]:
    if "check" not in parts:
        yield "rules", "note", "No rules were given, so nothing here passed or failed."
        return
    lines = parts["check"].to_frame()
    for status, own in lines.groupby("status"):
        names = listing(own["rule"], 3, lambda name: f'"{name}"')
        text = f"{len(own):,} of {counted(len(lines), 'rule')}: {names}."
        yield "rules", status, text


def _previous(parts: Parts) -> Iterator[Finding]:
    if "compare" in parts:
        made, totals = parts["compare"].provenance, _totals(parts, "compare")["totals"]
        is_same = made["difference"]["status"] == "equivalent"
        worst = f"the {made['output']} moves by up to {number(made['difference']['worst'], 3)}"
        text = f"Against the previous model, {worst}"
        text += "." if made["difference"]["finished"] else " in the inputs that were tried."
        text = "It is proved equivalent to the previous model." if is_same else text
        swaps = [] if is_same else comparing.about_decisions(totals.to_dict("records")[0], made)
        yield "previous model", "note" if is_same else "warning", " ".join([text, *swaps])


def _recourse(parts: Parts) -> Iterator[Finding]:
    result = parts["recourse"]
    total = _totals(parts, "recourse")["summary"].iloc[0]
    refused, found = total["rows"] - total["already"], total["found"]
    want = result.provenance["settings"]["want"]
    text = f"Of {counted(total['rows'], 'row')}, {refused:,} do not get {want}."
    if refused:
        text += f" Up to three changes get {found:,} of them there ({share(found, refused)})."
    if total["impossible"]:
        text += f" For {total['impossible']:,}, it is proved that no such plan will."
    if refused and not any(each.frozen or each.direction for each in result.schema.values()):
        text += " No feature is frozen, so a plan may change what nobody can."
    yield "recourse", "warning" if found < refused else "note", text


def _groups(parts: Parts) -> Iterator[Finding]:
    """The group whose approval rate lies furthest from the reference's, by its interval."""
    if (breakdown := parts["recourse"]._kept) is None:
        return
    lines = by_group.summary(breakdown)
    reference, others = lines[lines["reference"]].iloc[0], lines[~lines["reference"]]
    if others.empty or not reference["approved"]:
        return
    surely = np.minimum(others["ratio_high"], 1 / others["ratio_low"])
    line = others.loc[surely.idxmin()]
    rates = [
        f"{each['approved']:,} of {each['rows']:,} ({share(each['approved'], each['rows'])}) "
        f"for '{each['group']}'"
        for each in (line, reference)
    ]
    ratio = estimate(*line[["ratio", "ratio_low", "ratio_high"]])
    text = f"Approved, {breakdown.phrase}: {rates[0]}, against {rates[1]}. The ratio is {ratio}."
    if surely.min() < 1:
        yield "groups", "warning", text
    else:
        yield "groups", "note", f"{text} No group's 95% interval leaves out a ratio of 1."


def _reasons(parts: Parts) -> Iterator[Finding]:
    digest = _totals(parts, "reasons")
    total = reasons_by_group.total(digest)
    if digest["features"]["first"].any():
        yield "reasons", "note", explaining.commonest(digest["features"], total["refused"])
    if told := explaining.about_unsound(total):
        yield "reasons", "warning", " ".join(told)


def _effects(parts: Parts) -> Iterator[Finding]:
    result, digest = parts["probe"], _totals(parts, "probe")
    summary = digest["summary"].sort_values("mean_range", ascending=False, kind="stable")
    names = summary["feature"][summary["mean_range"] > 0].head(3).map(called).tolist()
    text = f"Small changes move the {result.output} most in {joined(names)}." if names else ""
    turns = probing.reversals(summary, digest["moves"]).head(1)
    told = [text or "No small change was seen to move the output."]
    yield "effects", "note", " ".join(told + list(map(reversal, turns.to_dict("records"))))


def _shap(parts: Parts) -> Iterator[Finding]:
    lines = parts["audit"].to_frame().query("reading == 'signed' and verdict != 'undefined'")
    shap = lines[lines["method"].str.endswith("shap")]
    if shap.empty:
        yield "SHAP", "note", "SHAP's sign could not be scored: all effects here go one way."
        return
    line = shap.iloc[0]
    beats = line["verdict"] == "above_chance" and line["accuracy"] > line["majority"]
    text = (
        f"SHAP's sign tells which way a feature works {share(line['accuracy'], 1)} of the time, "
        f"where always giving the commoner answer scores {share(line['majority'], 1)}."
    )
    if beats:
        yield "SHAP", "note", text
    else:
        yield "SHAP", "warning", f"{text} Do not read it that way for this model."


def unproved(parts: Parts) -> list[str]:
    """Each answer that is weaker than exact."""
    told = []
    if "check" in parts:
        lines = parts["check"].to_frame()
        is_open = (lines["status"] == "undecided") | (
            (lines["status"] == "passed") & (lines["guarantee"] == "sampled")
        )
        told += [f'The rule "{name}" is not proved.' for name in lines["rule"][is_open]]
    if "compare" in parts and not (found := parts["compare"].provenance["difference"])["finished"]:
        told.append(
            "The largest difference from the previous model is not settled. The largest found is "
            f"{number(found['worst'], 3)}."
        )
    summary = _totals(parts, "probe")["summary"]
    if names := summary["feature"][summary["guarantee"] != "exact"].tolist():
        told.append(f"The effects of {listing(names, len(names), called)} were only sampled.")
    for what, verb in {"plans": "recourse", "reasons": "reasons"}.items():
        if rows := _totals(parts, verb)["unproved"]["rows"].sum():
            told.append(f"The {what} of {counted(rows, 'row')} are the best found, not proved.")
    return told


def _proof(parts: Parts) -> Iterator[Finding]:
    if unproved(parts):
        yield "proof", "warning", 'Some answers are no proofs: see "What was not proved".'
