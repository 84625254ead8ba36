"""The outcome of each rule, in sentences and as JUnit XML."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.data.columns import from_days
from paribus.questions.check.counterexamples import breach_sentence, joint_sentence
from paribus.questions.check.near_pages import percent
from paribus.questions.check.near_witnesses import near_sentence, with_changes
from paribus.report.page import Outcome
from paribus.report.text import (
    answer,
    called,
    counted,
    edit_sentence,
    is_decision,
    joined,
    noun,
    number,
    position,
    printable,
    share,
    value_of,
    who,
    witness_sentence,
)

_DEFAULT_NAME = re.compile(r"^.+?(?=: (flat|never-increases|never-decreases)\b)")


@dataclass(frozen=True)
class RuleOutcome:
    """`example` is the sentence of the `text` that tells the counterexample, if there is one."""

    rule: str
    status: str
    text: str
    example: str

    @property
    def shown(self) -> Outcome:
        return Outcome(self.status, f"{titled(self.rule)}. {self.text}")


def titled(name: str) -> str:
    """A rule's name for a reader. One that was made of its features' names has their labels."""
    return _DEFAULT_NAME.sub(lambda found: ", ".join(map(called, found[0].split(", "))), name)


def about_flips(line: Record, rule: Record, counts: "pd.Series | None", decision: str) -> str:
    """The one count of the broken rows for which something turns, or nothing.

    A rule's own cut-off need not be where the model decides, since a knock-out may refuse a row on
    both sides of it. Without one, it is the model's own `decision`, in these words.
    """
    if not pd.isna(line["flips"]):
        flips = int(line["flips"])
    elif counts is not None and counts["judged"] and not is_decision(line["output"]):
        flips = int(counts["flips"])
    else:
        return ""
    whom = f"{flips:,} of them" if flips else "none of them"
    if rule["cutoff"] is None:
        return f"The worst move changes {decision} for {whom}."
    moves = (
        "A move against the rule can take" if line["scope"] == "rows" else "The worst move takes"
    )
    return f"{moves} the score across the cut-off of {rule['cutoff']:g} for {whom}."


def outcomes(table: pd.DataFrame, provenance: Record) -> list[RuleOutcome]:
    settings = provenance["settings"]
    dates = [entry["name"] for entry in provenance["schema"] if entry["kind"] == "date"]
    table = table.assign(is_edit="edits" in settings)
    lines = [
        _dated(line) if line["feature"] in dates else line for line in table.to_dict("records")
    ]
    return [
        RuleOutcome(
            printable(line["rule"]),
            line["status"],
            printable(f"{_statement(line, rule)} {_explanation(line, rule, settings['queries'])}"),
            "" if pd.isna(line["witness_row"]) else _witness(line, rule),
        )
        for line, rule in zip(lines, settings["rules"], strict=True)
    ]


def _dated(line: Record) -> Record:
    ends = {
        end: from_days(np.array([line[end]]), True)[0]
        for end in ("low", "high")
        if np.isfinite(line[end])
    }
    return {**line, **ends}


def _statement(line: Record, rule: Record) -> str:
    """The whole rule, since its name may say anything."""
    feature, is_all = _features(line, rule), line["scope"] == "all"
    beyond = f" by more than {tolerance_of(rule)}" if rule["tolerance"] else ""
    limit, grows = (
        f"{rule.get('limit') or 0:g}",
        f"as {feature} {'grow' if _is_joint(rule) else 'grows'}",
    )
    grows = f"with {feature}" if line["is_edit"] else grows
    claim = {
        "at-most": f"is never above {limit}{beyond}",
        "at-least": f"is never below {limit}{beyond}",
        "never-increases": f"never rises{beyond} {grows}",
        "never-decreases": f"never falls{beyond} {grows}",
        "flat": f"never changes{beyond}"
        + (f" with {feature}" if rule["feature"] is not None else ""),
    }[rule["expect"]]
    output = line["output"]
    if is_decision(output) and rule["limit"] is None:
        output, turned = "decision", answer(output, rule["expect"] == "never-increases")
        claim = claim if rule["expect"] == "flat" else f"never turns to {turned} {grows}"
    if rule["delta"] or rule["radius"]:
        claim += f" within {_reach(rule)} of any value" if is_all else f" by up to {_reach(rule)}"
    low, high = map(float, rule.get("between") or (-np.inf, np.inf))
    if low > -np.inf:
        claim += f" from {position(low)}"
    if high < np.inf:
        claim += f" up to {position(high)}"
    if rule.get("within"):
        claim += f", between values at most {rule['within']:g} apart"
    if is_all:
        claim += ", for all inputs"
    if line["scope"] == "near":
        moving = f" in {joined(list(map(called, rule['moving'])))}" if rule["moving"] else ""
        claim += f", for all inputs that differ from a row{moving}"
        claim += f" by up to {percent(rule['around'])} of each span"
    if rule["where"]:
        conditions = " and ".join(starmap(_condition, rule["where"].items()))
        claim += f"{'' if is_all else ', among rows'} where {conditions}"
    if rule["allowed_share"]:
        claim += f", but for up to {100 * rule['allowed_share']:g}% of the rows"
    is_strict = not beyond and output != "decision"
    return f"Rule: the {output} {claim}{' (tolerance 0)' if is_strict else ''}."


def _is_joint(rule: Record) -> bool:
    return isinstance(rule["feature"], list)


def _features(line: Record, rule: Record) -> str:
    return (
        joined(list(map(called, rule["feature"]))) if _is_joint(rule) else called(line["feature"])
    )


def tolerance_of(rule: Record) -> str:
    return rule["tolerance"] if isinstance(rule["tolerance"], str) else f"{rule['tolerance']:g}"


def size(value: float, rule: Record, digits: int = 3) -> str:
    """A violation, in the units of the rule's tolerance."""
    if not isinstance(rule["tolerance"], str):
        return number(value, digits)
    return (
        f"{number(100 * value, digits)}%"
        if value < np.inf
        else "an infinite share (the output starts at 0)"
    )


def _condition(name: str, test: object) -> str:
    if isinstance(test, Mapping):
        words = {"min": "at least", "max": "at most"}
        return f"{name} is " + " and ".join(f"{words[key]} {end}" for key, end in test.items())
    values = test if isinstance(test, list | tuple | set) else [test]
    return f"{name} is " + " or ".join(map(position, values))


def _reach(rule: Record) -> str:
    return number(rule["delta"]) if rule["delta"] else f"{100 * rule['radius']:g}% of its span"


def _explanation(line: Record, rule: Record, queries: int) -> str:
    if line["scope"] == "all":
        return _of_all_inputs(line, rule)
    if line["scope"] == "near":
        return _near_the_rows(line, rule)
    remark = "" if line["is_edit"] else line.get("remark", "")
    if not line["rows"] and remark:
        return str(remark)
    if not line["rows"] and line["is_edit"]:
        return "No text could be tested: the filter selects none, or the edit touches none."
    if not line["rows"]:
        return (
            "No row could be tested: the filter selects none, "
            "or the feature is missing or constant."
        )
    rows, parts = counted(line["rows"], "row"), []
    if line["violations"]:
        allowed = f", where {100 * rule['allowed_share']:g}% may" if rule["allowed_share"] else ""
        parts.append(
            f"{line['violations']:,} of {rows} ({share(line['violations'], line['rows'])}) "
            f"break it{allowed}."
        )
        if not pd.isna(line["flips"]):
            parts.append(about_flips(line, rule, None, ""))
        parts.append(_worst(line, rule))
    elif not line["unproved"] and not line.get("within_rounding"):
        parts.append(f"Proved for the {noun(line['output'])} on these {rows}{_extent(line, rule)}.")
    if remark and line["status"] != "failed":
        parts.append(f"No violation seen on {counted(line['unproved'], 'row')}. {remark}")
    elif line["unproved"] and line["status"] != "failed":
        unproved = counted(line["unproved"], "row")
        tried = "a grid of values" if _is_joint(rule) else f"{queries} queries"
        parts.append(
            f"No violation seen on {unproved}, but the bounds allow up to "
            f"{size(line['bound'], rule, 2)}, so that is no proof."
            if line["guarantee"] == "bounded" and np.isfinite(line["bound"])
            else f"No violation seen in {tried} on each of {unproved}, which is no proof."
        )
        parts.append(
            "The rule accepts that."
            if rule["accept"] == "sampled"
            else 'To let that pass, give the rule accept = "sampled".'
        )
    if line.get("within_rounding") and line["status"] != "failed":
        parts.append(
            f"On {counted(line['within_rounding'], 'row')} the model's own rounding is larger than "
            f"the tolerance, and a change of up to {size(line['worst'], rule, 2)} against the rule "
            "can't be told from it. Give the rule a larger tolerance, or run the model in a "
            "higher precision."
        )
    if line["skipped"]:
        why = "the value is missing or can't move"
        why = "the edit does not touch them" if line["is_edit"] else why
        parts.append(f"Skipped, since {why}: {counted(line['skipped'], 'row')}.")
    return " ".join(parts)


def _near_the_rows(line: Record, rule: Record) -> str:
    if not line["rows"] and rule["feature"] is None:
        return str(line["remark"]) or "No row could be tested: the filter selects none."
    if not line["rows"]:
        return str(line["remark"]) or (
            "No row could be tested: the filter selects none, or the feature is missing or can't "
            "move so little. A delta or a radius lets it move further."
        )
    rows, broken = counted(line["rows"], "row"), line["violations"]
    still_open = line["unproved"] + line["within_rounding"]
    parts = [f"Proved near each of these {rows}."]
    if broken or still_open:
        parts = [
            f"It is broken near {broken:,} of {rows} ({share(broken, line['rows'])}), proved near "
            f"{line['rows'] - broken - still_open:,}, and open for {still_open:,}."
        ]
    if broken:
        changes = (
            with_changes(dict(line["witness_to"])) if rule["limit"] is not None else line["remark"]
        )
        which = "One is" if rule["scale"] == "decision" else "The worst found is at"
        place = ", ".join(filter(None, [_row(line), changes]))
        parts.append(f"{which} {place}. {_witness(line, rule)}")
    if broken and not pd.isna(line["flips"]):
        parts.append(
            f"The witnesses of {counted(int(line['flips']), 'row')} cross the cut-off "
            f"{rule['cutoff']:g}."
        )
    if line["status"] != "failed":
        parts += _about_open_rows(line, rule)
    if line["skipped"]:
        parts.append(
            f"Skipped, since the value is missing or can't move: {counted(line['skipped'], 'row')}."
        )
    return " ".join(parts)


def _about_open_rows(line: Record, rule: Record) -> list[str]:
    parts = []
    if line["unproved"] and rule["accept"] == "sampled":
        parts.append("The rule accepts that.")
    elif line["unproved"] and line["guarantee"] == "sampled":
        parts.append('The notes say why. To let that pass, give the rule accept = "sampled".')
    elif line["unproved"]:
        parts.append(
            "A longer time limit, a smaller around or fewer moving features may settle them."
        )
    if line["within_rounding"]:
        parts.append(
            f"For {counted(line['within_rounding'], 'row')}, the model's own rounding hides the "
            "answer. Give the rule a larger tolerance."
        )
    return parts


def _of_all_inputs(line: Record, rule: Record) -> str:
    worst, bound = size(line["worst"], rule), size(line["bound"], rule)
    if not line["bound"] > 0 or pd.isna(line["worst"]):
        sizes = f"The largest violation found is {worst}." if line["status"] == "failed" else ""
    elif line["guarantee"] == "exact":
        sizes = f"The largest violation is {worst}."
    else:
        sizes = f"The largest violation found is {worst}, and none is larger than {bound}."
    if line["status"] == "failed":
        place = ", ".join(filter(None, [_row(line), line["remark"]]))
        return f"{sizes} It is at {place}. {_witness(line, rule)}"
    proved = f"Proved for every input that the schema allows{_extent(line, rule)}."
    parts = [proved if line["status"] == "passed" else "", sizes, line["remark"]]
    return " ".join(filter(None, parts))


def _row(line: Record) -> str:
    return who(line["witness_row"], line["witness_id"])


def _witness(line: Record, rule: Record) -> str:
    values = line["witness_from"], line["witness_to"]
    outputs = line["output_from"], line["output_to"]
    if rule["feature"] is None and rule["expect"] != "flat":
        return breach_sentence(line["output"], *outputs)
    cuts = [] if rule["cutoff"] is None else [rule["cutoff"]]
    if rule["feature"] is None:
        return near_sentence(dict(values[0]), dict(values[1]), outputs, line["output"], cuts)
    if line["is_edit"]:
        return edit_sentence(line["remark"], outputs, line["output"], cuts)
    if _is_joint(rule):
        return joint_sentence(rule["feature"], values, outputs, line["output"], cuts)
    is_usual = pd.isna(line["in_bulk"]) or line["in_bulk"]  # Where a change leads is not known.
    return witness_sentence(line["feature"], values, outputs, line["output"], is_usual, cuts)


def _worst(line: Record, rule: Record) -> str:
    if line["witness_row"] is None:
        return "The worst case is so small that the model's own rounding hides it."
    if is_decision(line["output"]):
        return f"One is {_row(line)}. {_witness(line, rule)}"
    if isinstance(rule["tolerance"], str):
        return f"The worst is {_row(line)}, by {size(line['worst'], rule)}. {_witness(line, rule)}"
    return f"The worst is {_row(line)}. {_witness(line, rule)}"


def _extent(line: Record, rule: Record) -> str:
    tolerance = f", to a tolerance of {tolerance_of(rule)}" if rule["tolerance"] else ""
    if rule["feature"] is None:
        return tolerance
    if _is_joint(rule):
        return f", for every combination of {_features(line, rule)}{tolerance}"
    if pd.isna(line["low"]):
        level = "alternative" if line["is_edit"] else "level"
        return f", for every {level} of {called(line['feature'])}{tolerance}"
    if line["scope"] == "rows" and (rule["delta"] or rule["radius"]):
        return f", for {called(line['feature'])} within {_reach(rule)} of each row's own{tolerance}"
    low, high = (value_of(line["feature"], line[end]) for end in ("low", "high"))
    return f", for {called(line['feature'])} from {low} to {high}{tolerance}"


def junit(results: Sequence[RuleOutcome]) -> str:
    statuses = [outcome.status for outcome in results]
    counts = {
        "tests": len(results),
        "failures": statuses.count("failed"),
        "errors": statuses.count("undecided"),
    }
    root = ElementTree.Element("testsuites", {key: str(value) for key, value in counts.items()})
    suite = ElementTree.SubElement(
        root, "testsuite", root.attrib, name="paribus check", skipped="0"
    )
    for outcome in results:
        case = ElementTree.SubElement(suite, "testcase", classname="paribus", name=outcome.rule)
        tag = {"failed": "failure", "undecided": "error"}.get(outcome.status, "system-out")
        attributes = (
            {} if outcome.status == "passed" else {"type": outcome.status, "message": outcome.text}
        )
        ElementTree.SubElement(case, tag, attributes).text = outcome.text
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"
