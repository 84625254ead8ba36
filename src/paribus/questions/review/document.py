"""A review as one document, put together from the pages of its verbs."""

import dataclasses
import datetime
from collections.abc import Iterator, Mapping

from paribus.core.aliases import Record
from paribus.questions.check import near_pages
from paribus.questions.compare.pages import OUTCOME_TITLES
from paribus.questions.reasons import pages as explaining
from paribus.questions.recourse.pages import has_limits
from paribus.questions.review import columns, findings, groups, rules
from paribus.questions.review import parts as titles
from paribus.questions.review.parts import Finding, Parts, subject
from paribus.report.page import Outcome, Page, Section, provenance_section
from paribus.report.text import counted
from paribus.study.result import Tables

_SIGNED = dict.fromkeys(["Validator", "Decision", "Date", "Signature"], "_" * 32)
_ABOUT_THE_MODEL = (
    "Every answer is about the model and the schema. None says what a change would do in the "
    "world, that the model is fair, or that it meets any law."
)
_STABILITY = (
    "Data are seldom exact. Here all amounts of a row move at once, each by a small share of its "
    "span, which is the width of its usual values. Categories, codes and missing values stay. The "
    "rule that is tested is that the decision stays too."
)
_BESIDE = (
    "These were written with this document. They hold every line: open them with paribus.load."
)


def summary(tables: Tables, provenance: Record, parts: Parts) -> Page:
    """For the terminal."""
    lines = tables["main"]
    found = [Finding(*line) for line in lines[["topic", "status", "finding"]].to_numpy()]
    return _first_page(provenance, parts, found)


def page(provenance: Record, parts: Parts, hashes: Mapping[str, str]) -> Page:
    """`hashes` are those of the files that lie beside the document, by name."""
    found = findings.of(parts, provenance)
    chapters = _chapters(provenance, parts, found)
    return _first_page(provenance, parts, found).then(
        *(section for title, own in chapters for section in own.as_chapter(title)),
        _not_proved(provenance, parts),
        Section("Sign-off", facts=_SIGNED),
        *_tested(provenance, parts, hashes),
    )


def _first_page(provenance: Record, parts: Parts, found: list[Finding]) -> Page:
    name = provenance["files"].get("Model", {}).get("name", provenance["model"])
    date = f"Reviewed on {provenance['date']}" if "date" in provenance else None
    date = date or f"Written on {datetime.date.today()}, from an earlier review"
    verdict = rules.verdict(parts, [each.status for each in found])
    if sum(each.topic == "rules" for each in found) > rules.MOST_EXAMPLES:
        # Not all findings fit the first page, and these must.
        found = sorted(found, key=lambda each: each.topic not in ("rules", "columns"))
    return Page(
        f"Review of {name}",
        [verdict, findings.decisions(parts, provenance)],
        byline=f"{date}, with {counted(provenance['rows'], subject(provenance))}.",
        findings=[Outcome(each.status, each.text, each.evidence) for each in found],
    )


def _chapters(provenance: Record, parts: Parts, found: list[Finding]) -> Iterator[tuple[str, Page]]:
    """One that has no page of its own opens with its findings, so that the two can't differ."""

    def opening(topic: str, *sections: Section) -> Page:
        return Page("", [each.text for each in found if each.topic == topic], sections)

    if "check" in parts:
        yield titles.RULES, rules.as_wanted(parts["check"], provenance)._page(True)
    if "shortcuts" in parts:
        yield titles.SHORTCUTS, parts["shortcuts"]._page(True)
    reasons = parts["reasons"]._page(True) if "reasons" in parts else Page("", [])
    knock_outs, reasons = _split(reasons, explaining.KNOCK_OUTS)
    if knock_outs:
        terms = [Section("The policy's terms", provenance.get("policy", ()))]
        yield titles.KNOCK_OUTS, opening("knock-outs", *knock_outs, *terms)
    if by_group := groups.sections(parts, provenance):
        yield titles.GROUPS, opening("groups", *by_group)
    if "stability" in parts:
        yield titles.STABILITY, opening("stability", *_stability(parts))
    if "compare" in parts:
        outcomes, comparison = _split(parts["compare"]._page(True), *OUTCOME_TITLES)
        yield titles.PREVIOUS, comparison.without_listings()
        if any(each.topic == "outcomes" for each in found):
            yield titles.OUTCOMES, opening("outcomes", *outcomes)
    is_limited = "recourse" in parts and has_limits(parts["recourse"]._provenance)
    if "recourse" in parts:
        yield titles.RECOURSE, parts["recourse"]._page(True) if is_limited else opening("recourse")
        yield titles.REASONS, reasons
    if "probe" in parts:  # The room for a list of all rows goes to the plans, if there are any.
        effects = parts["probe"]._page(True)
        yield titles.EFFECTS, effects.without_listings() if is_limited else effects
    if "audit" in parts:
        yield titles.SHAP, parts["audit"]._scores_page(True)


def _split(page: Page, *taken: str) -> tuple[list[Section], Page]:
    """The sections of these titles, and the page without them."""
    rest = [each for each in page.sections if each.title not in taken]
    own = [each for each in page.sections if each.title in taken]
    return own, dataclasses.replace(page, sections=rest)


def _stability(parts: Parts) -> list[Section]:
    report = parts["stability"]
    line, rule = report.to_frame().iloc[0], report._settings["rules"][0]
    told = [_STABILITY] if line["rows"] else [_STABILITY, line["remark"]]
    own = near_pages.sections(
        rule["name"], report._tables, rule, report._provenance["schema"], full=True
    )
    return [Section("", told), *(dataclasses.replace(e, title="By the size of error") for e in own)]


def _tested(provenance: Record, parts: Parts, hashes: Mapping[str, str]) -> list[Section]:
    facts = {
        f"{role} file": each["name"] + (f", SHA-256 {each['hash']}" if each["hash"] else "")
        for role, each in provenance["files"].items()
    }
    facts |= provenance_section(provenance).facts
    if "compare" in parts:
        old = parts["compare"].provenance["models"]["old"]
        facts["Previous model"] = f"{old['model']}, hash {old['model_hash'] or 'unknown'}"
    sections = [Section("What was tested", facts=facts)]
    if "inputs" not in provenance:
        sections.append(columns.section(provenance))
    if hashes:
        files = {name: f"SHA-256 {digest}" for name, digest in hashes.items()}
        sections.append(Section("The saved results", [_BESIDE], facts=files, is_part=True))
    return sections


def _not_proved(provenance: Record, parts: Parts) -> Section:
    told = findings.unproved(parts, provenance)
    if "shortcuts" in parts:
        told.append("Shortcuts are measured on these inputs. One that they lack is not found.")
    told = told or ["Every answer above is exact, within the limits that follow."]
    rows = counted(provenance["rows"], subject(provenance))
    told.append(f"Unless it says otherwise, an answer holds for these {rows}. Others may differ.")
    if "check" not in parts:
        told.append("No rules were given, so none was tested.")
    elif "inputs" not in provenance and (parts["check"].to_frame()["scope"] == "rows").any():
        told.append('To cover anyone who may come, a rule can be checked with the scope "all".')
    if "compare" not in parts:
        told.append("No previous model was given, so none was compared.")
    notes = [f"Note: {note}" for note in provenance["notes"]]
    return Section(titles.UNPROVED, [*told, _ABOUT_THE_MODEL, *notes])
