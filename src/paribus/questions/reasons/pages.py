"""Reasons as a page."""

import itertools
from collections.abc import Iterator

import pandas as pd

from paribus.core.aliases import Record
from paribus.core.errors import listing
from paribus.questions.reasons import by_group, wording
from paribus.report.page import Form, Listing, Page, Section
from paribus.report.text import answer, called, counted, is_decision, noun, share, who
from paribus.study.result import Tables

_METHODS = {
    "best-case": "Features that can flip the decision alone come first, by the smallest change.",
    **{
        method: f"Features are ranked by the mean gain with the values of {others}."
        for method, others in wording.OTHERS.items()
    },
}
_MOST_TIED = 4
"""A sentence names the three commonest reasons, and one more that ties with the third."""
KNOCK_OUTS, UNSOUND = "Each knock-out", "Flips that make no sense"
_KNOCK_OUTS = (
    "A knock-out refuses a row whatever its score. It is the only obstacle where the score is "
    "good enough and no other knock-out applies."
)
_FEATURES = (
    "Each count is a number of refused rows: those for which the feature is the first reason or "
    "any, and among these, where it alone flips the decision, where the applicant can't make the "
    "change, and where its value is missing."
)
_AS_REASONS = (
    "A knock-out is a condition, and no value to change, so here it never counts as a flip or as "
    "actionable. A change to a feature in its condition may still lift it."
)
_UNSOUND = (
    "Each count is a number of refused rows whose decision the feature changes only by going the "
    "way that ought to do harm, or only within a narrow range. Those are findings about the model, "
    "and not reasons to give an applicant. Most go if the model is trained again with monotone "
    "constraints, which let each feature work one way only."
)


def page(digest: Tables, provenance: Record, full: bool) -> Page:
    """Besides its counts, the digest has the lines of all rows, or of the first."""
    total, features, sections = by_group.total(digest), digest["features"], []
    if len(features):
        guide = [_FEATURES, _AS_REASONS] if "knock-outs" in digest else [_FEATURES]
        sections.append(Section("Each feature", guide if full else [], features))
    if "knock-outs" in digest:
        names = ["knock-out", "rows refused", "the only obstacle for"]
        sections.append(
            Section(KNOCK_OUTS, [_KNOCK_OUTS], digest["knock-outs"].set_axis(names, axis=1))
        )
    if "unsound" in digest and len(found := _found(digest["unsound"])):
        sections.append(Section(UNSOUND, [_UNSOUND] if full else [], found))
    if total["refused"] and "given features" in digest:
        sections.append(Section("The given reasons, by feature", table=digest["given features"]))
    if total["refused"] and full:
        rows = Listing(total["refused"], _forms(digest, provenance))
        sections.append(Section("Each refused row", listing=rows))
    title = "The principal reasons for each refusal" if full else "Reasons"
    return Page(title, _lead(total, features, provenance), sections)


def _found(unsound: pd.DataFrame) -> pd.DataFrame:
    return unsound[unsound["against_sense"] + unsound["narrow"] > 0]


def _lead(total: pd.Series, features: pd.DataFrame, provenance: Record) -> list[str]:
    settings, refused = provenance["settings"], total["refused"]
    want, rows = settings["want"], counted(total["rows"], "row")
    lead = [f"Wanted: {want}. Refused: {refused:,} of {rows}."]
    if not refused:
        return lead
    lead += [f"Each has up to {counted(settings['n'], 'reason')}. {_METHODS[settings['method']]}"]
    if features["first"].any():
        lead.insert(0, commonest(features, refused))
    if stuck := total["no_single"]:
        can = "can" if total["guarantee"] == "exact" else "was seen to"
        lead.append(f"For {stuck:,} ({share(stuck, refused)}), no single feature {can} flip it.")
    lead += about_unsound(total)
    if "given" in total:
        cannot = "can't" if total["guarantee"] == "exact" else "were not seen to"
        given, wrong = total["given"], total["cannot_flip"]
        lead += [
            f"Of {counted(given, 'given reason')}, {wrong:,} ({share(wrong, given)}) {cannot} "
            f"change the decision alone, and {total['missing']:,} "
            f"({share(total['missing'], given)}) are missing values.",
            f"In {total['left_out']:,} of {counted(total['tested'], 'refused row')} "
            f"({share(total['left_out'], total['tested'])}), a feature that can was left out. In "
            f"{total['all_left_out']:,}, all were.",
        ]
    return [*lead, "This describes the model, and is no legal advice."]


def commonest(features: pd.DataFrame, refused: int) -> str:
    leading = features[features["first"] > 0].nlargest(3, "first", keep="all").head(_MOST_TIED)
    pairs = zip(leading["feature"], leading["first"], strict=True)
    named = ", ".join(f"{called(name)} ({share(count, refused)})" for name, count in pairs)
    return f"The commonest first reasons for a refusal: {named}."


def about_knock_outs(lines: pd.DataFrame) -> str:
    """For lines that have the commonest first."""
    first, rules = lines.iloc[0], counted(len(lines), "knock-out")
    if not first["declines"]:
        return f"The policy has {rules}, and none refuses any of these rows."
    return (
        f'Of the policy\'s {rules}, "{first["feature"]}" refuses the most: {first["declines"]:,}. '
        f"For {counted(lines['alone'].sum(), 'row')}, a single knock-out is the only obstacle."
    )


def about_unsound(total: pd.Series) -> list[str]:
    """Nothing for a result of release 0.2, which did not look for them."""
    ways = {
        "against_sense": "would be approved if one of their figures were worse",
        "narrow": "would be approved if one figure changed, but not if it went a little further",
    }
    return [
        f"{total[name]:,} of {counted(total['refused'], 'refused row')} "
        f"({share(total[name], total['refused'])}) {words}."
        for name, words in ways.items()
        if total.get(name)
    ]


def _each_row(lines: pd.DataFrame) -> Iterator[list[Record]]:
    records = (dict(zip(lines, each, strict=True)) for each in lines.itertuples(index=False))
    return (list(own) for _, own in itertools.groupby(records, lambda line: line["row"]))


def sentences(own: list[Record]) -> list[str]:
    codes = ("" if line["code"] is None else f"[{line['code']}] " for line in own)
    return [
        f"{line['rank']}. {code}{line['sentence']}" for line, code in zip(own, codes, strict=True)
    ]


def _faults(digest: Tables) -> dict[int, list[str]]:
    """What is wrong with the reasons that each row is given."""
    told: dict[int, list[str]] = {}
    if "given" in digest:
        given = digest["given"]
        parts = {"Given, but can't flip": given[~given["flips"]], "Left out": digest["left_out"]}
        for words, part in parts.items():
            for row, names in part.groupby("row")["feature"]:
                told.setdefault(row, []).append(f"{words}: {listing(names, len(names), called)}.")
    return told


def _forms(digest: Tables, provenance: Record) -> list[Form]:
    lines, cuts = digest["lines"], provenance["settings"]["cut_offs"]

    def whole() -> Iterator[list[str]]:
        faults = _faults(digest)
        for own in _each_row(lines):
            row, output = own[0]["row"], answer(provenance["output"], own[0]["prediction"], cuts)
            now = output if is_decision(provenance["output"]) else f"at {output}"
            yield [f"{who(row, own[0]['id'])}, {now}:", *sentences(own), *faults.get(row, ())]

    def short() -> Iterator[str]:
        for own in _each_row(lines[["row", "id", "feature", "flips"]]):
            named = [line for line in own if line["feature"] is not None]
            names = (called(line["feature"]) + ("*" if line["flips"] else "") for line in named)
            yield f"{who(own[0]['row'], own[0]['id'])}: {', '.join(names) or 'none'}"

    brief = "Each row has its reasons. Those with a star can flip the decision alone."
    return [
        Form(f"Each row has its {noun(provenance['output'])}, and its reasons.", whole),
        Form(f"{brief} A saved result has their sentences.", short),
    ]
