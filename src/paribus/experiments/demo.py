"""The main job on real credit data: ask a risk model directly, and see what SHAP would say."""

from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from paribus.attribution.audit.result import Audit, AuditContext
from paribus.attribution.audit.verb import audit
from paribus.attribution.forge import wording as forge_wording
from paribus.attribution.forge.verb import forge
from paribus.core.aliases import (
    ModelLike,
)
from paribus.experiments.credit import credit_data
from paribus.questions.probe import wording as probe_wording
from paribus.report import terminal
from paribus.report.page import Page, Picture, Section
from paribus.report.text import number, position
from paribus.study.result import write_report

_FEATURE = "Income"
_SAMPLE = 500


def run(report: Path, progress: bool) -> str:
    """Write the report, and return the story for the terminal."""
    X, y = credit_data()
    model = HistGradientBoostingClassifier(max_depth=4, max_iter=100, random_state=0).fit(X, y)
    scored = audit(model, X, methods="tree_shap", sample=_SAMPLE, output="bad", progress=progress)
    findings = scored.findings
    summary = findings.summary().set_index("feature", drop=False)
    case = _misled(scored)
    lead = [
        f"A boosted-tree model was trained on {len(X):,} real loan applications. Its risk is the "
        f"{findings.output}. Each applicant's income was moved by up to a tenth of its span, with "
        "all else equal.",
        probe_wording.sentence(summary.loc[_FEATURE], 0),
        probe_wording.certainty(summary, 0),
    ]
    story = [_applicant(scored, case), _twin(model, X, case["row"])]
    short, full = scored._page(full=False), scored._page(full=True)
    title = "Does more income lower an applicant's risk?"
    sections = [*story, *full.sections]
    write_report(report, Page(title, [*lead, *full.lead], sections), scored._provenance)
    audited = Section("Would SHAP have told you?", short.lead, short.sections[0].table)
    return terminal.render(Page(title, lead, [story[0], audited, story[1]]))


def _misled(scored: Audit) -> dict[str, Any]:
    """An applicant with much to gain from more income, and a SHAP value that blames it."""
    context: AuditContext = scored._context
    shap, lines = context.all_scores[0], context.scorer.lines
    at = [axis.name for axis in context.runner.solver.neighbourhoods.axes].index(_FEATURE)
    cases = lines[lines["feature"] == _FEATURE].iloc[shap.rows].assign(shap=shap.values[:, at])
    misled = cases[(cases["shap"] > 0) & (cases["verdict"] == "decreasing")]
    case: dict[str, Any] = misled.loc[(misled["shap"] * misled["fall"]).idxmax()].to_dict()
    return case


def _applicant(scored: Audit, case: dict[str, Any]) -> Section:
    findings, row = scored.findings, case["row"]
    paragraphs = [
        f"Applicant {row} has an income of {position(case['value'])} and a risk of "
        f"{number(case['prediction'], 2)}. SHAP gives their income +{number(case['shap'], 2)}, "
        "which is easily read as 'income raises this risk'.",
        f"Asked directly, the model says the opposite. {findings.witness(row, _FEATURE, 'fall')}",
        "SHAP compares this income with other people's. It does not say what a change would do.",
    ]
    caption = "The dot is the applicant, and the shaded band is the incomes near theirs."
    picture = Picture(lambda: findings.plot(row, _FEATURE), caption)
    return Section("An applicant whom SHAP's sign misleads", paragraphs, pictures=[picture])


def _twin(model: ModelLike, X: pd.DataFrame, row: int) -> Section:
    background = X.sample(100, random_state=0)
    twin = forge(
        model,
        X.iloc[[row]],
        _FEATURE,
        background=background,
        shape="increasing",
        delta=10,
        output="bad",
        schema=X,
    )
    paragraphs = [
        "No better reading of SHAP can always be right. Here is a second model, built so that "
        "more income harms this same applicant.",
        *forge_wording.sentences(twin.to_frame().iloc[0], twin.provenance),
    ]
    picture = Picture(twin.plot, forge_wording.CAPTION)
    return Section("A twin that SHAP can't tell from the model", paragraphs, pictures=[picture])
