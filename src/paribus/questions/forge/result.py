"""The result of `forge`."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import cloudpickle
import numpy as np
import pandas as pd

from paribus.attribution import differentiation
from paribus.attribution.attribute import Explanation, explain
from paribus.attribution.job import Background
from paribus.attribution.methods.registry import METHODS, MethodName
from paribus.attribution.methods.shap import differing
from paribus.core.aliases import FilePath, TableLike
from paribus.core.arrays import Array
from paribus.core.errors import InputError
from paribus.data.columns import plain
from paribus.engines.lines.curves import anchored_statistics
from paribus.files.atomic import replacing
from paribus.files.ownership import is_twin, require_own
from paribus.ir import links
from paribus.ir.parsed import ParsedModel
from paribus.questions.forge import wording
from paribus.questions.forge.line import AddedTerm
from paribus.questions.probe.result import Findings
from paribus.questions.probe.verb import findings_of
from paribus.report.page import Page
from paribus.study.opening import open_study
from paribus.study.result import Result
from paribus.study.solver import LineSolver
from paribus.study.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TwinCallable: TypeAlias = Callable[[TableLike], Any]
"""A `TwinModel`, or a torch module, which answers a tensor with a tensor."""

_MOST_EVALUATIONS = 7_000_000
_MOST_PLAYERS = 16


def most_exact(study: Study, method: MethodName, background: Background) -> Explanation:
    """The one row's attributions, by whichever algorithm gives the method's values most exactly."""
    parsed = study.parsed
    linear = isinstance(parsed, ParsedModel) and parsed.links[study.output.scale] is links.identity
    name: MethodName = "ig_exact" if method == "ig" else "tree_shap"
    if (method == "ig" or linear) and not METHODS[name].why_unsupported(study):
        try:
            return explain(study, np.arange(1), name, METHODS[name], background)
        except InputError:  # The trees or the paths are too large for it.
            pass
    return by_library(study, method, background)


def by_library(study: Study, method: MethodName, background: Background) -> Explanation:
    """From shap, with every coalition where that is affordable, or from captum."""
    x, kind = study.table.values[0], study.table.kind
    baselines = background.of(x, study.table)
    players = min(len(differing(x, baselines)), _MOST_PLAYERS)
    samples = (
        max(2, min(2**players, _MOST_EVALUATIONS // len(baselines))) if kind.has_columns else None
    )
    steps = kind.budget.finest_steps
    return explain(study, np.arange(1), method, METHODS[method], background, steps, samples)


@dataclass(frozen=True)
class TwinContext:
    """A twin with all that it was made from. `touched` marks the feature's cells in a row."""

    study: Study
    model: TwinCallable
    term: AddedTerm
    findings: Findings
    background: Background
    method: MethodName
    touched: Array

    def tables(self, before: float, after: float) -> dict[str, pd.DataFrame]:
        study, line, cell = self.study, self.term.line, self.findings.to_frame().iloc[0]
        u = line.position(study.reference.values)
        change = self.term(u)
        outputs = study.outputs_of(study.reference_scores, line.column) + change
        sizes = np.abs(change)[np.abs(change) > study.rounding]
        strays = ((outputs < -study.rounding) | (outputs > 1 + study.rounding)).sum()
        kept = ("id", "feature", "value", "left", "right", "prediction", "verdict")
        summary = {key: plain(cell[key]) for key in kept} | {
            "twin_prediction": cell["prediction"] + self.term(np.array([cell["value"]]))[0],
            "attribution": before,
            "twin_attribution": after,
            "rows": len(u),
            "changed": len(sizes),
            "mean_change": sizes.mean() if len(sizes) else 0.0,
            "max_change": sizes.max(initial=0),
            "outside_unit": float(strays) if study.output.scale == "probability" else np.nan,
        }
        return {"main": pd.DataFrame([summary]), "curves": self._curves(cell, u)}

    def _curves(self, cell: pd.Series, u: Array) -> pd.DataFrame:
        line, ends = self.term.line, (cell["left"], cell["right"])
        baselines = line.position(self.background.of(line.table.values[0], line.table))
        seen = np.concatenate([ends, u, baselines])
        count = 2 * line.table.kind.budget.curve_points
        spaced = np.linspace(np.nanmin(seen), np.nanmax(seen), count), np.linspace(*ends, count)
        x = np.unique(line.axis.lattice.nearest(np.concatenate([*spaced, [cell["value"]]])))
        own = line.outputs(x)
        return pd.DataFrame({"value": x, "original": own, "twin": own + self.term(x)})

    def twin_study(self) -> Study:
        study = self.study
        twin = open_study(self.model, study.table.rows, schema=study.schema, rng=study.seed)
        return dataclasses.replace(twin, table=twin.table.unsaturated())

    def behaviour(self, study: Study) -> pd.Series:
        solver = LineSolver(study, self.findings._context.neighbourhoods, "auto")
        answers = solver.run(anchored_statistics, 5)
        limit = self.findings.tolerance + self.study.rounding + study.rounding
        return findings_of(solver, *answers, limit).iloc[0]


class Twin(Result):
    """The result of `forge`: the twin's model, and one line that compares it with the original.

    The line has the feature's attribution in both models, and how many reference rows changed.

    Examples
    --------
    >>> import numpy as np, paribus
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> model = LinearRegression().fit(X, X.sum(axis=1))
    >>> twin = paribus.forge(model, X[[0]], 0, background=X, shape="decreasing")
    >>> twin.to_frame()[["feature", "verdict", "rows"]].to_dict("records")
    [{'feature': 0, 'verdict': 'increasing', 'rows': 200}]
    """

    _kind = "twin"

    @property
    def model(self) -> Any:
        """The twin itself, which every verb takes as a model.

        Returns
        -------
        TwinModel or torch.nn.Module
            Callable on rows, for one number each. The twin of a torch module is a module too.

        Examples
        --------
        >>> import numpy as np, paribus
        >>> from sklearn.linear_model import LinearRegression
        >>> X = np.random.default_rng(0).uniform(size=(200, 2))
        >>> model = LinearRegression().fit(X, X.sum(axis=1))
        >>> twin = paribus.forge(model, X[[0]], 0, background=X, shape="decreasing")
        >>> twin.model(X[:3]).shape
        (3,)
        """
        return self._with_model("The twin's model").model

    def verify(self) -> pd.DataFrame:
        """Compute both models' attributions anew, with shap or captum, and probe both.

        Returns
        -------
        pandas.DataFrame
            A line per feature, with its attribution in the `original` and the `twin`, and the one
            `wanted`. The forged feature's line also has each model's verdict, trend and guarantee.

        Examples
        --------
        >>> import numpy as np, paribus
        >>> from sklearn.linear_model import LinearRegression
        >>> X = np.random.default_rng(0).uniform(size=(200, 2))
        >>> model = LinearRegression().fit(X, X.sum(axis=1))
        >>> twin = paribus.forge(model, X[[0]], 0, background=X, shape="decreasing")
        >>> table = twin.verify()
        >>> np.allclose(table["twin"], table["wanted"])
        True
        >>> table.loc[0, ["original_verdict", "twin_verdict"]].tolist()
        ['increasing', 'decreasing']
        """
        context: TwinContext = self._with_model("Verifying a twin")
        study, touched = context.study, context.touched
        twin_study = context.twin_study()
        twin_study.table.levels.update(study.table.levels)
        cell, lines = self._tables["main"].iloc[0], {}
        is_path = context.term.line.axis.path is not None
        names = [cell["feature"], "all other pixels"] if is_path else list(study.table.rows.names)
        own = pd.Series([name == cell["feature"] for name in names])
        for side, each in (("original", study), ("twin", twin_study)):
            found = by_library(each, context.method, context.background).values[0]
            lines[side] = [found[touched].sum(), found[~touched].sum()] if is_path else found
        table = pd.DataFrame({"feature": names, **lines})
        table["wanted"] = table["original"].mask(own, cell["twin_attribution"])
        seen = {"original": context.behaviour(study), "twin": context.behaviour(twin_study)}
        for column in ("verdict", "trend", "guarantee"):
            for side, line in seen.items():
                table[f"{side}_{column}"] = pd.Series([line[column]] * len(names)).where(own)
        return table

    def plot(self) -> "Figure":
        """Draw both models along the feature.

        Returns
        -------
        matplotlib.figure.Figure
            Two panels: near the row, and over the feature's whole range.

        Examples
        --------
        >>> import numpy as np, paribus
        >>> from sklearn.linear_model import LinearRegression
        >>> X = np.random.default_rng(0).uniform(size=(200, 2))
        >>> model = LinearRegression().fit(X, X.sum(axis=1))
        >>> twin = paribus.forge(model, X[[0]], 0, background=X, shape="decreasing")
        >>> len(twin.plot().axes)
        2
        """
        from paribus.questions.forge.plots import twins

        return twins(self._tables["main"].iloc[0], self._tables["curves"], self.output)

    def save_model(self, path: FilePath) -> None:
        """Write the twin's model to a file that the command takes as a MODEL.

        Parameters
        ----------
        path : str or path
            Ends in .pt2 for the twin of a torch module, which `torch.export.load` opens without
            Paribus. Otherwise it ends in .pkl, which `pickle.load` opens.

        Examples
        --------
        >>> import pathlib, pickle, tempfile
        >>> import numpy as np, paribus
        >>> from sklearn.linear_model import LinearRegression
        >>> X = np.random.default_rng(0).uniform(size=(200, 2))
        >>> model = LinearRegression().fit(X, X.sum(axis=1))
        >>> twin = paribus.forge(model, X[[0]], 0, background=X, shape="decreasing")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     twin.save_model(path := pathlib.Path(folder, "twin.pkl"))
        ...     pickle.loads(path.read_bytes())
        <a twin of LinearRegression>
        """
        context: TwinContext = self._with_model("The twin's model")
        suffix = ".pt2" if differentiation.is_torch(context.study) else ".pkl"
        if Path(path).suffix != suffix:
            raise InputError(f"This twin is saved as a {suffix} file. End the name in {suffix}.")
        require_own(Path(path), "a twin", is_twin)
        with replacing(Path(path)) as partial:
            if suffix == ".pkl":
                partial.write_bytes(cloudpickle.dumps(context.model))
                return
            from paribus.questions.forge.torch_model import export

            export(context.model, context.study.table.rows.native, partial)

    def _page(self, full: bool, verified: pd.DataFrame | None = None) -> Page:
        if verified is None and full and self._context is not None:
            verified = self.verify()
        line = self._tables["main"].iloc[0]
        return wording.page(line, self._provenance, verified, self._plots if full else None)

    def _plots(self) -> list["Figure"]:
        from paribus.questions.forge.plots import VIEWS, twins

        line = self._tables["main"].iloc[0]
        return [twins(line, self._tables["curves"], self.output, [view]) for view in VIEWS]
