"""The main job on real credit data: ask a risk model directly, and see what SHAP would say."""

import dataclasses
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from paribus.core.aliases import ModelLike
from paribus.core.arrays import Name
from paribus.data.schema import Schema
from paribus.engines.first_run import compiling_ahead
from paribus.experiments.credit import credit_data
from paribus.files import ownership
from paribus.ir.wants import Below
from paribus.questions.audit.result import Audit, AuditContext
from paribus.questions.audit.verb import audit
from paribus.questions.forge import wording as forge_wording
from paribus.questions.forge.result import Twin
from paribus.questions.forge.verb import forge
from paribus.questions.probe import plots as probe_plots
from paribus.questions.probe import wording as probe_wording
from paribus.questions.recourse import warm_up
from paribus.questions.recourse.verb import recourse
from paribus.report import html, terminal
from paribus.report.curves import curves_picture
from paribus.report.page import Page, Picture, Section, provenance_section
from paribus.report.text import number, position, share

_FEATURE = "Income"
_SAMPLE = 500
_LIMITS: dict[Name, dict[str, Any]] = {
    "Income": {"direction": "up", "max_change": "20%"},
    "Amount": {"direction": "down", "step": 50},
    "Expenses": {"direction": "down", "max_change": "20%"},
}


@compiling_ahead(warm_up.__name__)
def run(report: Path, progress: bool) -> str:
    """Write the report, and return the story for the terminal."""
    X, y = credit_data()
    model = HistGradientBoostingClassifier(max_depth=4, max_iter=100, random_state=0).fit(X, y)
    shared: dict[str, Any] = {"output": "bad", "background": X.sample(100, random_state=0)}
    scored = audit(model, X, methods="tree_shap", sample=_SAMPLE, progress=progress, **shared)
    findings = scored.findings
    summary = findings.summary().set_index("feature", drop=False)
    case = _misled(scored)
    lead = [
        *_answer(summary.loc[_FEATURE], scored),
        f"A boosted-tree model was trained on {len(X):,} real loan applications. Its risk is the "
        f"{findings.output}. Each applicant's income was moved by up to a tenth of its span, with "
        "all else equal.",
        probe_wording.sentence(summary.loc[_FEATURE], 0, findings.output),
        probe_wording.certainty(summary, 0),
    ]
    row = X.iloc[[case["row"]]]
    shared |= {"scale": "probability", "schema": X}
    twin = forge(model, row, _FEATURE, shape="increasing", delta=10, **shared)
    story = [_applicant(scored, case, twin.to_frame()["attribution"].item()), _twin(twin)]
    short, full = scored._scores_page(full=False), scored._scores_page(full=True)
    title = "Does more income lower an applicant's risk?"
    # Its worst cases may hold the same applicant, with a SHAP value on another scale.
    full = dataclasses.replace(full, sections=full.sections[:1])
    audited = Section("Would SHAP have told you?", short.lead, short.sections[0].table)
    made = provenance_section(scored._provenance)
    plan = _plan(model, X, case["row"])
    sections = [story[0], plan, *full.as_chapter(audited.title), story[1], made]
    ownership.REPORT.write(report, html.document(Page(title, lead, sections)))
    return terminal.render(Page(title, lead, [story[0], plan, audited, story[1]]))


def _answer(income: pd.Series, scored: Audit) -> list[str]:
    rows = income["rows"] - income["missing"]
    lowers, rises = income["decreasing"], income["increasing"] + income["mixed"]
    by_sign = scored.to_frame().query("reading == 'signed'").iloc[0]
    return [
        f"The answer: Not always. For {share(lowers, rows)} of applicants, more income only lowers "
        f"this model's risk. For {share(rises, rows)}, there is a stretch near their own income on "
        "which more of it raises the risk.",
        "SHAP would not have told you: its sign gives a feature's direction rightly "
        f"{share(by_sign['accuracy'], 1)} of the time. To know, ask the model with probe.",
    ]


def _misled(scored: Audit) -> dict[str, Any]:
    """An applicant with much to gain from more income, and a SHAP value that blames it."""
    context: AuditContext = scored._context
    shap, lines = context.all_scores[0], context.scorer.lines
    at = [axis.name for axis in context.runner.solver.neighbourhoods.axes].index(_FEATURE)
    cases = lines[lines["feature"] == _FEATURE].iloc[shap.rows].assign(shap=shap.values[:, at])
    misled = cases[(cases["shap"] > 0) & (cases["verdict"] == "decreasing")]
    case: dict[str, Any] = misled.loc[(misled["shap"] * misled["fall"]).idxmax()].to_dict()
    return case


def _applicant(scored: Audit, case: dict[str, Any], shap: float) -> Section:
    findings, row = scored.findings, case["row"]
    paragraphs = [
        f"Applicant {row} has an income of {position(case['value'])} and a risk of "
        f"{number(case['prediction'], 2)}. SHAP gives their income +{number(shap, 3)}, "
        "on the scale of that risk, which is easily read as 'income raises this risk'.",
        f"Asked directly, the model says the opposite. {findings.witness(row, _FEATURE, 'fall')}",
        "SHAP compares this income with other people's. It does not say what a change would do.",
    ]
    caption = "The dot is the applicant, and the shaded band is the incomes near theirs."
    pictures = curves_picture([probe_plots.response(findings._context, case)], caption)
    return Section("An applicant whom SHAP's sign misleads", paragraphs, pictures=pictures)


def _plan(model: ModelLike, X: pd.DataFrame, row: int) -> Section:
    limits = {name: _LIMITS.get(name, {"frozen": True}) for name in X}
    schema = Schema(dataclasses.replace(f, **limits[f.name]) for f in Schema.infer(X).values())
    plans = recourse(
        model, X, want=Below(0.3), output="bad", max_changes=3, margin=0.1, schema=schema
    )
    told = (
        "Say that a risk below 0.3 is approved, and that an applicant can earn up to 20% more, "
        "borrow less in steps of 50, or cut their expenses by up to 20%, and nothing else."
    )
    return Section("What would get them approved?", [told, *plans.explain(row).splitlines()])


def _twin(twin: Twin) -> Section:
    paragraphs = [
        "No better reading of SHAP can always be right. Here is a second model, built so that "
        "more income harms this same applicant.",
        *forge_wording.sentences(twin.to_frame().iloc[0], twin.provenance),
    ]
    picture = Picture(twin._plots, forge_wording.CAPTION)
    return Section("A twin that SHAP can't tell from the model", paragraphs, pictures=[picture])
