"""The result of `audit`."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd

from paribus.core.aliases import (
    Record,
)
from paribus.core.errors import count, one_of
from paribus.engines.lines.queries import Queries
from paribus.questions.audit import by_group, wording
from paribus.questions.audit.scores import MethodRunner, MethodScores
from paribus.questions.audit.scoring import Scorer
from paribus.questions.audit.wording import PlotKind
from paribus.questions.probe import plots as probe_plots
from paribus.questions.probe.result import Findings, WitnessKind
from paribus.report.curves import curves_picture, restored, stored
from paribus.report.page import Page, Picture, Section
from paribus.study.result import Result, Tables
from paribus.study.witness import Witness

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MISLEADING = (
    "A method's number may be a fair comparison of the row with its baseline. It misleads when it "
    "is read as an answer about what a change to the feature would do."
)
_CASES = "What the model really does in these cases. The shaded band is the neighbourhood."


@dataclass(frozen=True)
class AuditContext:
    findings: Findings
    runner: MethodRunner
    scorer: Scorer
    all_scores: list[MethodScores]
    counts: pd.DataFrame
    """Each row's right answers. They are too many to save."""


class Audit(Result):
    """What `audit` returns: one line per task, method and reading.

    Notes
    -----
    The columns of `to_frame()`:

    - `task`, `method`, and the `reading`: how an attribution is taken as evidence (see `Task`).
    - `auc`: the area under the ROC curve, where 0.5 is guessing. `auc_low` and `auc_high` are its
      95% interval over resampled rows, and `auc_within` is its mean within each feature.
    - `sensitivity`, `specificity`, `accuracy`: at the task's cut-off.
    - `majority`: the accuracy of always giving the commoner answer.
    - `n`, `excluded`: the pairs of a row and a feature that were scored, and that were not.
    - `verdict`: "above_chance", "below_chance" or "inconclusive", by the interval. It is
      "undefined" if only one hypothesis ever holds.
    - `guarantee`: the weakest among the findings.
    - `seconds`, `evaluations`: the method's time, and its evaluations of the model for each row.

    Examples
    --------
    >>> import numpy as np
    >>> import paribus
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> exact = {"mine": (X - X.mean(axis=0)) * [2, -1]}
    >>> result = paribus.audit(lambda X: X @ [2, -1], X, attributions=exact, tasks="recourse")
    >>> result.to_frame()["method"].tolist()
    ['mine', 'mine', 'two_queries', 'constant']
    """

    _kind = "audit"
    _group_sections = staticmethod(by_group.sections)

    def _counts(self) -> pd.DataFrame:
        context: AuditContext = self._with_model("An audit by groups that were not saved with it")
        return context.counts

    @property
    def findings(self) -> Findings:
        """The truth that the methods were scored against.

        Returns
        -------
        Findings
            What `probe` gives with the same arguments.

        Raises
        ------
        InputError
            If the audit was loaded from a file.

        Examples
        --------
        >>> import numpy as np
        >>> import paribus
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> exact = {"mine": (X - X.mean(axis=0)) * [2, -1]}
        >>> result = paribus.audit(lambda X: X @ [2, -1], X, attributions=exact, tasks="recourse")
        >>> result.findings.summary()["increasing"].tolist()
        [100, 0]
        """
        context: AuditContext = self._with_model("The table of findings")
        return context.findings

    def roc(self) -> pd.DataFrame:
        """The ROC curve of each line, at up to 200 points.

        Returns
        -------
        DataFrame
            The `sensitivity` and `specificity` by `task`, `method`, `reading` and `threshold`.

        Examples
        --------
        >>> import numpy as np
        >>> import paribus
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> exact = {"mine": (X - X.mean(axis=0)) * [2, -1]}
        >>> result = paribus.audit(lambda X: X @ [2, -1], X, attributions=exact, tasks="recourse")
        >>> list(result.roc())
        ['task', 'method', 'reading', 'threshold', 'sensitivity', 'specificity']
        """
        return self._tables["roc"].copy()

    def misleading(
        self,
        n: int = 5,
        *,
        task: str | None = None,
        method: str | None = None,
        reading: str | None = None,
    ) -> pd.DataFrame:
        """The worst wrong answers: confident, and about a large effect.

        Parameters
        ----------
        n : int, default=5
            How many. Up to 25 are kept for each line of the audit.
        task : str, default=None
            By default the first.
        method : str, default=None
            By default every method but the yardsticks.
        reading : str, default=None
            By default the first.

        Returns
        -------
        DataFrame
            The `task`, `method`, `reading` and `attribution` of each case; its `row`, `id`,
            `feature`, `value`, `level`, `trend`, `lowest`, `highest` and `verdict` from the
            findings; and its replayed `witness`, which a loaded audit lacks.

        Examples
        --------
        >>> import numpy as np
        >>> import paribus
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> exact = {"mine": (X - X.mean(axis=0)) * [2, -1]}
        >>> result = paribus.audit(lambda X: X @ [2, -1], X, attributions=exact, tasks="recourse")
        >>> len(result.misleading(3, reading="signed"))
        3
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

    def _witness(self, case: Record) -> Witness | None:
        if self._context is None:
            return None
        by_direction = case["reading"] in ("signed", "relative") and abs(case["trend"]) > 0
        kind: WitnessKind = ("rise" if case["trend"] > 0 else "fall") if by_direction else "range"
        return self.findings.witness(case["row"], case["feature"], kind)

    def plot(self, kind: PlotKind = "roc") -> "Figure":
        """Draw the scores.

        Parameters
        ----------
        kind : {"roc", "accuracy", "cost"}, default="roc"
            The ROC curves, the accuracy beside the majority rate, or the accuracy against the
            number of model evaluations. That asks the model again, so a loaded audit can't.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which pyplot does not hold.

        Examples
        --------
        >>> import numpy as np
        >>> import paribus
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> exact = {"mine": (X - X.mean(axis=0)) * [2, -1]}
        >>> result = paribus.audit(lambda X: X @ [2, -1], X, attributions=exact, tasks="recourse")
        >>> result.plot("accuracy").savefig("accuracy.png")
        """
        from paribus.questions.audit import plots

        one_of("plot", kind, get_args(PlotKind))
        table = wording.meaningful(self._tables["main"])
        if kind == "cost":
            context: AuditContext = self._with_model("The plot of costs")
            grids = [context.runner.queries(Queries(n)) for n in (2, 3, 5, 9, 17, 33)]
            return plots.cost(table, context.scorer.tables(grids, constant=False)["main"])
        return plots.roc(table, self._tables["roc"]) if kind == "roc" else plots.accuracy(table)

    def _plots(self, kind: PlotKind) -> list["Figure"]:
        from paribus.questions.audit import plots

        tasks = wording.meaningful(self._tables["main"]).groupby("task", sort=False)
        draw = partial(plots.roc, points=self._tables["roc"]) if kind == "roc" else plots.accuracy
        return [draw(lines) for _, lines in tasks]

    def _stored(self) -> Tables:
        context: AuditContext | None = self._context
        if context is None or not context.runner.study.table.columns:
            return self._tables
        cases = self.misleading(12).drop_duplicates(["row", "feature"]).head(3).to_dict("records")
        lines = context.scorer.lines.set_index(["row", "feature"], drop=False)
        shown = [lines.loc[case["row"], case["feature"]].to_dict() for case in cases]
        curves = stored([probe_plots.response(context.runner.solver, line) for line in shown])
        told = pd.Series(list(map(wording.case, cases)), dtype=object)
        return {**self._tables, "curves": curves.assign(sentence=told)}

    def _scores_page(self, full: bool) -> Page:
        """Without the findings that the methods were scored against."""
        table = wording.meaningful(self._tables["main"])
        page = wording.page(table, self._provenance, self._plots if full else None)
        if not full:
            return page
        if len(cases := self._stored().get("curves", pd.DataFrame())):
            pictures = curves_picture(restored(cases), _CASES)
            told = [_MISLEADING, *cases["sentence"]]
            return page.then(Section("The most misleading cases", told, pictures=pictures))
        if self._context is None or self._context.runner.study.table.columns:
            return page
        maps = list(map(self._maps, self._context.runner.sample[:3]))
        return page.then(Section("Attribution maps", pictures=maps))

    def _page(self, full: bool) -> Page:
        page = self._scores_page(full)
        if not full or self._context is None:
            return page
        return page.then(*self.findings._page(full=True).sections)

    def _maps(self, row: int) -> Picture:
        context: AuditContext = self._context
        maps = {
            each.name: each.pixels[np.searchsorted(each.rows, row)]
            for each in context.all_scores
            if each.pixels is not None
        }
        draw = partial(
            probe_plots.image_figure,
            context.runner.solver,
            context.findings.to_frame(),
            int(row),
            maps,
        )
        return Picture(draw, probe_plots.image_caption(context.runner.solver, row))
