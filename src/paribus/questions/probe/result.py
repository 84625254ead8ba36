"""The result of `probe`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paribus.core.errors import InputError, one_of
from paribus.data.neighbourhoods import FeatureLike, position_of
from paribus.engines.curves import Curves
from paribus.questions.probe import plots, wording
from paribus.report.page import Page
from paribus.study import cells
from paribus.study.result import Result
from paribus.study.solver import Solver
from paribus.study.witness import Witness, corners, witness_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VERDICTS = ("flat", "increasing", "decreasing", "mixed", "varies", "missing", "untested")


class Findings(Result):
    """One line per row and feature. Curves and witnesses are computed when asked for."""

    _kind = "findings"

    @property
    def tolerance(self) -> float:
        return float(self._settings["tolerance"])

    def summary(self) -> pd.DataFrame:
        """One line per feature: the rows with each verdict, the mean and the largest range of the
        output (highest minus lowest), and the weakest guarantee."""
        return summarise(self._tables["main"])

    def _curve(self, row: int, feature: FeatureLike) -> tuple[Solver, Curves]:
        solver: Solver = self._with_model("A curve or a witness")
        at = position_of(feature, [axis.name for axis in solver.neighbourhoods.axes])
        curve = solver.curve(cells.local_row(row, solver.study.table.positions), at)
        if curve is None:
            raise InputError(
                f"Row {row} has no value for {feature!r}, so nothing is near it. Choose another."
            )
        return solver, curve

    def curve(self, row: int, feature: FeatureLike) -> pd.DataFrame:
        """The `prediction` at each `value` or `level` that matters: both ends of each step, each
        corner of a network, or each point that was asked."""
        solver, curve = self._curve(row, feature)
        axis, (x, y) = solver.neighbourhoods.axes[curve.axis[0]], corners(curve)
        value, level = cells.values_and_levels(solver.study.table, [axis], x[:, None])
        return pd.DataFrame({"value": value, "level": level, "prediction": y})

    def witness(self, row: int, feature: FeatureLike, kind: str = "range") -> Witness:
        """The two inputs that show the largest "rise", the largest "fall", or the whole "range"."""
        one_of("kind", kind, ("range", "rise", "fall"))
        solver, curve = self._curve(row, feature)
        return witness_of(curve, solver.study.oracle, kind)

    def plot(self, row: int | None = None, feature: FeatureLike | None = None) -> "Figure":
        """The verdicts of all rows; a row's response curves; or its curve for one feature.

        For an image, a row's plot shows the image, its direct map and its strongest witness.
        """
        from paribus.report import charts

        if row is None and feature is None:
            return charts.verdicts(self.summary())
        solver: Solver = self._with_model("A response curve")
        table = self._tables["main"]
        if feature is None and solver.study.table.rows.is_image:
            assert row is not None
            return plots.image_figure(self, solver, row, {})
        names = [axis.name for axis in solver.neighbourhoods.axes]
        names = names if feature is None else [names[position_of(feature, names)]]
        if row is None:
            lines = plots.representative_rows(table[table["feature"] == names[0]], 6)
        else:
            cells.local_row(row, solver.study.table.positions)
            lines = table[(table["row"] == row) & table["feature"].isin(names)]
        return charts.responses([plots.response(self, solver, line) for line in _records(lines)])

    def _page(self, full: bool) -> Page:
        page = wording.page(self.summary(), self._provenance, full)
        if full and self._live is not None:
            return page.then(plots.examples(self, self._live, self._tables["main"]))
        return page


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
