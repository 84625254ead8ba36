"""The result of `audit`."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paribus.attribution.audit import wording
from paribus.attribution.audit.scores import MethodRunner, MethodScores
from paribus.attribution.audit.scoring import Scorer
from paribus.core.errors import count, one_of
from paribus.engines.queries import Queries
from paribus.questions.probe import plots as probe_plots
from paribus.questions.probe.result import Findings
from paribus.report.page import Page, Picture, Section
from paribus.study.result import Result
from paribus.study.witness import Witness

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class AuditContext:
    findings: Findings
    field: MethodRunner
    scorer: Scorer
    all_scores: list[MethodScores]


class Audit(Result):
    """One line per task, method and reading."""

    _kind = "audit"

    @property
    def findings(self) -> Findings:
        """The truth that the methods were scored against."""
        live: AuditContext = self._with_model("The table of findings")
        return live.findings

    def roc(self) -> pd.DataFrame:
        """Sensitivity and specificity by threshold, at up to 200 points for each line."""
        return self._tables["roc"].copy()

    def misleading(
        self,
        n: int = 5,
        *,
        task: str | None = None,
        method: str | None = None,
        reading: str | None = None,
    ) -> pd.DataFrame:
        """The `n` worst wrong answers (up to 25 a line): confident, and about a large effect.

        By default they come from the first task and reading, and from every method but the
        yardsticks. `witness` holds each one's replayed `Witness`; a saved audit has none.
        """
        table, cases = self._tables["main"], self._tables["cases"]
        for key, given in {"task": task, "method": method, "reading": reading}.items():
            if given is not None:
                one_of(key, given, table[key].unique().tolist())
            chosen = [given or table[key].iloc[0]]
            if key == "method" and given is None:
                chosen = [name for name in table[key] if not wording.is_yardstick(name)] or chosen
            table, cases = table[table[key].isin(chosen)], cases[cases[key].isin(chosen)]
        cases = (
            cases.nlargest(count("n", n), "severity")
            .drop(columns="severity")
            .reset_index(drop=True)
        )
        return cases.assign(
            witness=pd.Series(
                [self._witness(case) for case in cases.to_dict("records")], dtype=object
            )
        )

    def _witness(self, case: dict[str, Any]) -> Witness | None:
        if self._context is None:
            return None
        by_direction = case["reading"] in ("signed", "relative") and abs(case["trend"]) > 0
        kind = ("rise" if case["trend"] > 0 else "fall") if by_direction else "range"
        return self.findings.witness(case["row"], case["feature"], kind)

    def plot(self, kind: str = "roc") -> "Figure":
        """Draw "roc", "accuracy", or "cost": accuracy against the number of model evaluations."""
        from paribus.attribution.audit import plots

        one_of("plot", kind, ("roc", "accuracy", "cost"))
        table = wording.meaningful(self._tables["main"])
        if kind == "cost":
            live: AuditContext = self._with_model("The plot of costs")
            grids = [live.field.queries(Queries(n)) for n in (2, 3, 5, 9, 17, 33)]
            return plots.cost(table, live.scorer.tables(grids, constant=False)["main"])
        return plots.roc(table, self._tables["roc"]) if kind == "roc" else plots.accuracy(table)

    def _page(self, full: bool) -> Page:
        table = wording.meaningful(self._tables["main"])
        page = wording.page(table, self._provenance, self.plot if full else None)
        if not full or self._context is None:
            return page
        return page.then(*self._cases(), *self.findings._page(full=True).sections)

    def _cases(self) -> list[Section]:
        from paribus.report import charts

        live: AuditContext = self._context
        if not live.field.study.table.columns:
            return [
                Section("Attribution maps", pictures=list(map(self._maps, live.field.sample[:3])))
            ]
        cases = self.misleading(12).drop_duplicates(["row", "feature"]).head(3).to_dict("records")
        lines = live.scorer.lines.set_index(["row", "feature"], drop=False)
        shown = [lines.loc[case["row"], case["feature"]].to_dict() for case in cases]
        curves = [probe_plots.response(live.field.solver, line) for line in shown]
        caption = "What the model really does in these cases. The shaded band is the neighbourhood."
        picture = Picture(partial(charts.responses, curves), caption)
        return [
            Section("The most misleading cases", list(map(wording.case, cases)), pictures=[picture])
        ] * bool(cases)

    def _maps(self, row: int) -> Picture:
        live: AuditContext = self._context
        maps = {
            each.name: each.pixels[np.searchsorted(each.rows, row)]
            for each in live.all_scores
            if each.pixels is not None
        }
        draw = partial(
            probe_plots.image_figure, live.field.solver, live.findings.to_frame(), int(row), maps
        )
        return Picture(draw, probe_plots.image_caption(live.field.solver, row))
