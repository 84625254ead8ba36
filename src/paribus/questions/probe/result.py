"""The result of `probe`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paribus.core.errors import InputError, one_of
from paribus.data.neighbourhoods import FeatureLike, position_of
from paribus.questions.probe import plots, wording
from paribus.questions.probe.curves import curve_frame, curve_of
from paribus.report.page import Page
from paribus.streaming.streamable import Streamable
from paribus.study import cells
from paribus.study.result import Result, Tables
from paribus.study.solver import Solver
from paribus.study.witness import Witness, witness_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VERDICTS = ("flat", "increasing", "decreasing", "mixed", "varies", "missing", "untested")


class Findings(Streamable):
    """One line per row and feature. Curves and witnesses are computed when asked for."""

    _kind = "findings"

    @property
    def tolerance(self) -> float:
        return float(self._settings["tolerance"])

    def summary(self) -> pd.DataFrame:
        """One line per feature: the rows with each verdict, the mean and the largest range of the
        output (highest minus lowest), and the weakest guarantee."""
        return summarise(self._tables["main"])

    def curve(self, row: int, feature: FeatureLike) -> pd.DataFrame:
        """The `prediction` at each `value` or `level` that matters: both ends of each step, each
        corner of a network, or each point that was asked."""
        return curve_frame(self._with_model("A curve or a witness"), row, feature)

    def witness(self, row: int, feature: FeatureLike, kind: str = "range") -> Witness:
        """The two inputs that show the largest "rise", the largest "fall", or the whole "range"."""
        one_of("kind", kind, ("range", "rise", "fall"))
        solver: Solver = self._with_model("A curve or a witness")
        return witness_of(curve_of(solver, row, feature), solver.study.oracle, kind)

    def plot(self, row: int | None = None, feature: FeatureLike | None = None) -> "Figure":
        """The verdicts of all rows; a row's response curves; or its curve for one feature.

        For an image, a row's plot shows the image, its direct map and its strongest witness.
        """
        from paribus.report import charts

        if row is None and feature is None:
            return charts.verdicts(self.summary())
        solver: Solver = self._with_model("A response curve")
        table = self._tables["main"]
        if feature is None and not solver.study.table.columns:
            assert row is not None
            return plots.image_figure(solver, table, row, {})
        names = [axis.name for axis in solver.neighbourhoods.axes]
        names = names if feature is None else [names[position_of(feature, names)]]
        if row is None:
            lines = plots.representative_rows(table[table["feature"] == names[0]], 6)
        else:
            cells.local_row(row, solver.study.table.positions)
            lines = table[(table["row"] == row) & table["feature"].isin(names)]
        return charts.responses([plots.response(solver, line) for line in _records(lines)])

    def _page(self, full: bool) -> Page:
        page = wording.page(self.summary(), self._provenance, full)
        if full and self._live is not None:
            return page.then(plots.examples(self._live, self._tables["main"]))
        return page

    def _digest(self, by: str | None) -> Tables:
        return {"summary": self.summary()}

    @classmethod
    def _merged(cls, digests: Sequence[Tables], provenance: dict[str, Any]) -> Result:
        return _Digest({"main": merged([each["summary"] for each in digests])}, provenance)


class _Digest(Result):
    def _page(self, full: bool) -> Page:
        return wording.page(self._tables["main"], self._provenance, full)


def _records(lines: pd.DataFrame) -> list[dict[str, Any]]:
    lines = lines[lines["verdict"] != "missing"]
    if lines.empty:
        raise InputError(
            "There is nothing to draw, since the value is missing. Choose another row."
        )
    return list(lines.to_dict("records"))


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    codes, names = pd.factorize(table["feature"])
    groups = (table["highest"] - table["lowest"]).groupby(codes)
    verdict = pd.Index(VERDICTS).get_indexer(table["verdict"])
    counts = np.bincount(codes * len(VERDICTS) + verdict, minlength=len(names) * len(VERDICTS))
    summary = pd.DataFrame(counts.reshape(len(names), -1), columns=VERDICTS)
    summary.insert(0, "feature", names)
    summary.insert(1, "rows", groups.size())
    guarantee = table["guarantee"].groupby(codes).agg(cells.weakest)
    return summary.assign(mean_range=groups.mean(), max_range=groups.max(), guarantee=guarantee)


def merged(summaries: list[pd.DataFrame]) -> pd.DataFrame:
    """The summary of a whole table, from those of its partitions."""
    parts = pd.concat(summaries, ignore_index=True)
    parts["mean_range"] *= parts["rows"] - parts["missing"]
    sums = dict.fromkeys(["rows", *VERDICTS, "mean_range"], "sum")
    whole = parts.groupby("feature", sort=False).agg(
        sums | {"max_range": "max", "guarantee": cells.weakest}
    )
    whole["mean_range"] /= whole["rows"] - whole["missing"]
    return whole.reset_index()
