"""A review as one document, put together from the pages of its verbs."""

import dataclasses
from collections.abc import Mapping

import pandas as pd

from paribus.core.aliases import Record
from paribus.questions.reasons import by_group as reasons_by_group
from paribus.questions.recourse import by_group as recourse_by_group
from paribus.questions.recourse.wording import limits_of
from paribus.questions.review.findings import Parts, unproved
from paribus.report.page import Outcome, Page, Section, provenance_section
from paribus.report.text import counted, number
from paribus.study.result import Tables

_SIGNED = dict.fromkeys(["Validator", "Decision", "Date", "Signature"], "_" * 32)
_ABOUT_THE_MODEL = (
    "Every answer is about the model and the schema above. None says what a change would do in "
    "the world, that the model is accurate or fair, or that it meets any law."
)


def title(provenance: Record) -> str:
    return f"Review of {provenance['files'].get('Model', {}).get('name', provenance['model'])}"


def lead(findings: pd.DataFrame) -> list[str | Outcome]:
    pairs = zip(findings["status"], findings["finding"], strict=True)
    return [text if status == "note" else Outcome(status, text) for status, text in pairs]


def page(tables: Tables, provenance: Record, parts: Parts, hashes: Mapping[str, str]) -> Page:
    """`hashes` are those of the files that lie beside the document, by name."""
    sections = [
        *_tested(provenance, parts, hashes),
        *_chapters(parts),
        _not_proved(provenance, parts),
        Section("Sign-off", facts=_SIGNED),
    ]
    return Page(title(provenance), lead(tables["main"]), sections)


def _chapters(parts: Parts) -> list[Section]:
    pages = {}
    if "check" in parts:
        pages["Rules"] = parts["check"]._page(True)
    pages["Each feature's effect"] = _without_rows(parts["probe"]._page(True))
    pages["Recourse"] = parts["recourse"]._page(True)
    pages["Reasons for refusals"] = parts["reasons"]._page(True)
    if parts["recourse"]._kept is not None:
        pages["Groups"] = _groups(parts)
    if "compare" in parts:
        pages["Comparison with the previous model"] = _without_rows(parts["compare"]._page(True))
    pages["Can SHAP be trusted here?"] = parts["audit"]._scores_page(True)
    return [section for name, own in pages.items() for section in own.as_chapter(name)]


def _groups(parts: Parts) -> Page:
    """Both verbs count the same approvals, which stand here once."""
    approvals, plans = recourse_by_group.sections(parts["recourse"]._kept, {}, full=True)
    reasons = reasons_by_group.reasons_section(parts["reasons"]._kept)
    return Page("", [], [approvals, plans, reasons])


def _without_rows(page: Page) -> Page:
    """The room for lists of rows goes to the plans and the reasons."""
    return dataclasses.replace(page, sections=[each for each in page.sections if not each.listing])


def _tested(provenance: Record, parts: Parts, hashes: Mapping[str, str]) -> list[Section]:
    facts = {
        f"{role} file": each["name"] + (f", SHA-256 {each['hash']}" if each["hash"] else "")
        for role, each in provenance["files"].items()
    }
    facts |= provenance_section(provenance).facts
    if "compare" in parts:
        old = parts["compare"].provenance["models"]["old"]
        facts["Previous model"] = f"{old['model']}, hash {old['model_hash'] or 'unknown'}"
    schema = pd.DataFrame(
        {
            "column": str(entry["name"]),
            "label": entry.get("label"),
            "kind": entry["kind"],
            "values and limits": _values(entry, provenance),
        }
        for entry in provenance["schema"]
    )
    schema = schema.dropna(axis="columns", how="all").fillna("")
    files = {name: f"SHA-256 {digest}" for name, digest in hashes.items()}
    beside = (
        "These were written with this document. They hold every line: open them with paribus.load."
    )
    return [
        Section("What was tested", facts=facts),
        Section("The schema", table=schema, is_part=True),
        Section("The saved results", [beside], facts=files, is_part=True),
    ]


def _values(entry: Record, provenance: Record) -> str:
    if entry.get("derived") or entry["kind"] in ("fixed", "offset"):
        return str(entry.get("derived", "held as it is"))
    thawed = {key: each for key, each in entry.items() if key != "frozen"}
    told = limits_of(entry["name"], {**provenance, "schema": [thawed]})
    if "span" in entry:
        told += f", span {number(entry['span'])}"
    return f"{told}, frozen" if entry.get("frozen") else told


def _not_proved(provenance: Record, parts: Parts) -> Section:
    told = unproved(parts) or ["Every answer above is exact, within the limits that follow."]
    rows = counted(provenance["rows"], "row")
    told.append(f"Effects, plans and reasons hold for these {rows}. Other applicants may differ.")
    if "check" not in parts:
        told.append("No rules were given, so none was tested.")
    elif (parts["check"].to_frame()["scope"] == "rows").any():
        told.append('So do rules with the scope "rows". Give them the scope "all" to cover anyone.')
    if "compare" not in parts:
        told.append("No previous model was given, so none was compared.")
    notes = [f"Note: {note}" for note in provenance["notes"]]
    return Section("What was not proved", [*told, _ABOUT_THE_MODEL, *notes])
