"""The first page of a review: a sentence or two from each verb's result."""

import math
import re
from collections.abc import Iterator

import pandas as pd

from paribus.core.aliases import Record
from paribus.core.errors import listing
from paribus.questions.audit import wording as auditing
from paribus.questions.check.wording import titled
from paribus.questions.compare import outcomes
from paribus.questions.compare import wording as comparing
from paribus.questions.probe import tallies as probing
from paribus.questions.probe import wording as effects
from paribus.questions.reasons import by_group as reasons_by_group
from paribus.questions.reasons import pages as explaining
from paribus.questions.recourse.pages import has_limits
from paribus.questions.review import columns, groups, rules
from paribus.questions.review import parts as titles
from paribus.questions.review.parts import Finding, Parts, subject, totals
from paribus.questions.shortcuts import pages as shortcuts
from paribus.questions.shortcuts.measuring import SUSPECT
from paribus.report.text import called, counted, is_decision, number, outcome, share

STATUSES = ("failed", "undecided", "warning", "passed", "note")
_ROWS = re.compile(r"((?:of|[Ff]or) [\d,]+ (?:refused )?)row(?=s?\b)")
_CUT_OFF = re.compile(r"^Approves a (probability of class .+) (below|of at least) (\S+)\.$")
_UNSTABLE = 0.1
"""Some rows always lie at a cut-off. It is worth a warning when this share does."""
_HOW_TO_LIMIT = (
    "Nothing is said about what refused applicants can do, since the schema does not say what "
    'they can change. Set that with schema.edit(name, frozen=True) or edit(name, direction="up"), '
    "or with the same keys in a schema file, and review again."
)


def of(parts: Parts, provenance: Record) -> list[Finding]:
    """Failures first."""
    topics = {
        "shortcuts": [_shortcuts],
        "compare": [_previous, _outcomes],
        "stability": [_stability],
        "recourse": [_recourse],
        "reasons": [_knock_outs, _reasons],
        "probe": [_effects],
        "audit": [_shap],
    }
    found = [*rules.findings(parts, provenance), *groups.findings(parts, provenance)]
    for verb in (verb for verb in topics if verb in parts):
        found += [each for topic in topics[verb] for each in topic(parts, provenance)]
    if told := unproved(parts, provenance):
        text = f"Not everything is proved. {told[0]}"
        if told[1:]:
            text += f" Its section lists {len(told) - 1:,} more."
        found.append(Finding("proof", "warning", text, (titles.UNPROVED,)))
    found = [*columns.findings(provenance), *found]
    if subject(provenance) == "applicant":  # The verbs' own sentences count rows.
        found = [e._replace(text=_ROWS.sub(r"\1applicant", e.text)) for e in found]
    return sorted(found, key=lambda each: STATUSES.index(each.status))


def table(parts: Parts, provenance: Record) -> pd.DataFrame:
    lines = [(each.topic, each.status, each.text) for each in of(parts, provenance)]
    return pd.DataFrame(lines, columns=["topic", "status", "finding"])


def decisions(parts: Parts, provenance: Record) -> str:
    """Who gets what is wanted, at the user's own cut-off."""
    if "reasons" not in parts:
        return f"The findings are about the model's {provenance['output']}."
    total = reasons_by_group.total(totals(parts, "reasons"))
    rows, approved = total["rows"], total["approved"]
    want, threshold = outcome(provenance["settings"]["want"]), provenance.get("threshold")
    text = f"Of {counted(rows, 'applicant')}, {approved:,} ({share(approved, rows)}) "
    text += "are approved" if want == "approved" else f"get {want}"
    text += "" if threshold is None else f", at the cut-off of {threshold:.6g}"
    text += f", and {total['refused']:,} are refused."
    approves = [each for each in provenance.get("policy", ()) if each.startswith("Approves")]
    return " ".join([text, *map(_approval, approves)])


def _approval(term: str) -> str:
    """A class's name may not tell whether it is good or bad, so say what it leads to."""
    if not (found := _CUT_OFF.search(term)):
        return f"The policy a{term[1:]}"
    score, side, cut_off = found.groups()
    refused = f"{cut_off} or more" if side == "below" else f"below {cut_off}"
    return f"The policy refuses anyone whose score, the model's {score}, is {refused}."


def _previous(parts: Parts, provenance: Record) -> Iterator[Finding]:
    made, digest = parts["compare"]._provenance, totals(parts, "compare")
    found, evidence = made["difference"], (titles.PREVIOUS,)
    if found["status"] in ("equivalent", "same on rows"):
        text = "It is proved equivalent to the previous model."
        if found["status"] == "same on rows":
            text = "It agrees with the previous model on these inputs."
        yield Finding("previous model", "note", text, evidence)
        return
    counts = digest["totals"].to_dict("records")[0]
    told = comparing.about_decisions(counts, made)
    if not is_decision(made["output"]):
        size = f"The {made['output']} moves by up to {number(counts['max_change'], 3)}"
        size += f" for these {subject(provenance)}s"
        if made["settings"]["scope"] == "all":
            others = "all possible inputs" if found["finished"] else "the made-up inputs tried"
            size += f", and by up to {number(found['worst'], 3)} over {others}"
        told.append(f"{size}.")
    if "gains" not in counts and provenance["settings"]["want"] is None:
        told += comparing.about_rows({"main": pd.DataFrame(), **digest}, made)
    text = " ".join(["It differs from the previous model.", *told])
    if found["status"] == "undecided":
        text = " ".join(["It is not proved equivalent to the previous model.", *told])
    yield Finding("previous model", "warning", text, evidence)


def _outcomes(parts: Parts, provenance: Record) -> Iterator[Finding]:
    digest = totals(parts, "compare")
    if "y" in (lines := parts["compare"]._tables["main"]):  # Of a streamed one, they are there.
        digest = {**digest, **outcomes.tables(lines)}
    if not (told := comparing.about_performance(digest)):
        return
    is_worse = False
    for line in digest["performance"].head(1).to_dict("records"):
        is_worse = (
            line["change_high"] < 0 if line["measure"] == outcomes.AUC else line["change_low"] > 0
        )
    told += comparing.about_outcomes(digest, parts["compare"]._provenance, "weight" in lines)
    text = " ".join(["Both models were judged by the real outcomes.", *told])
    yield Finding("outcomes", "warning" if is_worse else "note", text, (titles.OUTCOMES,))


def _stability(parts: Parts, provenance: Record) -> Iterator[Finding]:
    report = parts["stability"]
    line, around = report.to_frame().iloc[0], report._settings["rules"][0]["around"]
    if not line["rows"]:
        text = "It could not be tested whether small errors in the data change a decision."
        yield Finding("stability", "note", text, (titles.STABILITY,))
        return
    rows, broken = line["rows"], line["violations"]
    still_open = line["unproved"] + line["within_rounding"]
    drawn = " that were drawn" if report._provenance["rows"] < provenance["rows"] else ""
    text = (
        f"Errors of up to {around:.0%} of each amount's usual range"
        f"{_in_units(around, provenance)} can change the decision for "
        f"{broken:,} of {counted(rows, subject(provenance))}{drawn} ({share(broken, rows)}). For "
        f"{rows - broken - still_open:,}, it is proved that they can't"
    )
    text += f", and for {still_open:,} it is not settled." if still_open else "."
    status = "warning" if broken >= _UNSTABLE * rows else "note"
    yield Finding("stability", status, text, (titles.STABILITY,))


def _in_units(around: float, provenance: Record) -> str:
    """One such error as an example, in brackets: that of the widest amount."""
    amounts = [
        each
        for each in provenance["schema"]
        if each["kind"] in ("integer", "continuous") and each.get("span")
        if not each.get("derived") and not each.get("values")
    ]
    if not amounts:
        return ""
    widest = max(amounts, key=lambda each: each["span"])
    error = around * widest["span"]
    error = math.floor(error) if widest["kind"] == "integer" else error
    return f" (such as {number(error, 3)} in {called(widest['name'])})" if error else ""


def _recourse(parts: Parts, provenance: Record) -> Iterator[Finding]:
    total = totals(parts, "recourse")["summary"].iloc[0]
    refused, found = total["rows"] - total["already"], total["found"]
    if not has_limits(parts["recourse"]._provenance):
        yield Finding("recourse", "note", _HOW_TO_LIMIT, (titles.RECOURSE,))
    elif refused:
        margin = parts["recourse"]._settings["margin"]
        text = (
            f"Of the {refused:,} refused, {found:,} ({share(found, refused)}) can get what they "
            "want by up to three changes, of any size that the schema allows, with a safety "
            f"margin: it still works if each amount goes {margin:.0%} of its usual range further."
        )
        others = {
            "impossible": "it is proved that no such plan has that margin",
            "missing": "none has it while their missing values and codes stay as they are",
            "not_found": "the search found none, which is no proof",
        }
        text += "".join(f" For {total[k]:,}, {words}." for k, words in others.items() if total[k])
        status = "warning" if found < refused else "note"
        yield Finding("recourse", status, text, (titles.RECOURSE,))


def _knock_outs(parts: Parts, provenance: Record) -> Iterator[Finding]:
    if (lines := totals(parts, "reasons").get("knock-outs")) is not None:
        text = explaining.about_knock_outs(lines)
        yield Finding("knock-outs", "note", text, (titles.KNOCK_OUTS,))


def _reasons(parts: Parts, provenance: Record) -> Iterator[Finding]:
    digest = totals(parts, "reasons")
    total = reasons_by_group.total(digest)
    if digest["features"]["first"].any():
        text = explaining.commonest(digest["features"], total["refused"])
        yield Finding("reasons", "note", text, (titles.REASONS,))
    if told := explaining.about_unsound(total):
        yield Finding("reasons", "warning", " ".join(told), (explaining.UNSOUND,))


def _effects(parts: Parts, provenance: Record) -> Iterator[Finding]:
    output, digest = parts["probe"].output, totals(parts, "probe")
    summary = digest["summary"].sort_values("mean_range", ascending=False, kind="stable")
    turns = probing.reversals(summary, digest["moves"]).head(1).to_dict("records")
    told = [effects.strongest(summary, output), *(effects.reversal(e, output) for e in turns)]
    if turns and "check" in parts:
        told.append("A rule may try values further off, and so count more.")
    yield Finding("effects", "note", " ".join(told), (titles.EFFECTS,))


def _shap(parts: Parts, provenance: Record) -> Iterator[Finding]:
    lines = parts["audit"].to_frame().query("verdict != 'undefined'")
    lines = lines[lines["method"].str.endswith("shap")]
    shap = lines[lines["reading"] == "signed"].to_dict("records")
    if not shap:
        text = "SHAP's sign could not be scored: all effects here go one way."
        yield Finding("SHAP", "note", text, (titles.SHAP,))
        return
    text = (
        "SHAP, a common way to explain scores, gets a feature's direction right "
        f"{share(shap[0]['accuracy'], 1)} of the time, where a fixed guess gets "
        f"{share(shap[0]['majority'], 1)}."
    )
    is_useful = auditing.beats_guessing(shap[0])
    if not is_useful:
        text += " Do not explain this model by SHAP's sign alone."
    for accuracy in lines["accuracy"][lines["reading"] == "relative"].head(1):
        text += f" Allowing for whether a value is above average, it gets {share(accuracy, 1)}."
    yield Finding("SHAP", "note" if is_useful else "warning", text, (titles.SHAP,))


def _shortcuts(parts: Parts, provenance: Record) -> Iterator[Finding]:
    result = parts["shortcuts"]
    is_suspect = (result.to_frame()["verdict"] == SUSPECT).any()
    answer, strongest, *_ = shortcuts.findings(result._tables, result._provenance)
    status, text = ("warning", f"{answer} {strongest}") if is_suspect else ("note", answer)
    yield Finding("shortcuts", status, text, (titles.SHORTCUTS,))


def unproved(parts: Parts, provenance: Record) -> list[str]:
    """Each answer that is weaker than exact."""
    told = []
    if "check" in parts:
        lines = parts["check"].to_frame()
        is_open = (lines["status"] == "undecided") | (
            (lines["status"] == "passed") & (lines["guarantee"] == "sampled")
        )
        told += [f'The rule "{titled(name)}" is not proved.' for name in lines["rule"][is_open]]
    if "compare" in parts and not (found := parts["compare"].provenance["difference"])["finished"]:
        told.append(
            "The largest difference from the previous model is not settled. The largest found is "
            f"{number(found['worst'], 3)}."
        )
    if "probe" in parts:
        summary = totals(parts, "probe")["summary"]
        for kind, words in {"sampled": "were only sampled", "bounded": "are only bounded"}.items():
            if names := summary["feature"][summary["guarantee"] == kind].tolist():
                told.append(f"The effects of {listing(names, 5, called)} {words}.")
    if "stability" in parts:
        line = parts["stability"].to_frame().iloc[0]
        if rows := line["unproved"] + line["within_rounding"]:
            told.append(f"The stability of {counted(rows, 'decision')} is not settled.")
    for what, verb in {"plan": "recourse", "reasons": "reasons"}.items():
        if verb not in parts or (verb == "recourse" and not has_limits(parts[verb]._provenance)):
            continue
        if rows := totals(parts, verb)["unproved"]["rows"].sum():
            whose = counted(rows, subject(provenance))
            told.append(f"For {whose}, the search may have missed the best {what}.")
    return told
