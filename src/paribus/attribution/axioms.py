"""`axioms`: is a method complete and linear, so that the impossibility theorem applies to it?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from paribus.attribution import generated
from paribus.attribution.attribute import attribute
from paribus.attribution.methods.registry import MethodLike, resolve
from paribus.core import draws
from paribus.core.aliases import (
    Provenance,
    TableLike,
)
from paribus.core.arrays import Array, Name, Seed, dense
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError, amount
from paribus.core.isolation import isolated, muted
from paribus.data.columns import numbers_in
from paribus.data.rows import as_rows
from paribus.models.generated import GeneratedAdapter
from paribus.report.page import Page, Section
from paribus.report.text import number
from paribus.study.result import Result

_MODELS, _ROWS, _FEATURES, _STEPS = 3, 4, 4, 400


class Axioms(Result):
    """What `axioms` returns: one line per axiom.

    Notes
    -----
    The columns of `to_frame()`:

    - `axiom`: "complete" or "linear", and whether it `holds`.
    - `residual`: the worst miss, as a share of the generated model's range of outputs.
    - `x`, `feature`, `expected`, `found`: that case, as in `counterexample`.

    Examples
    --------
    >>> import paribus
    >>> result = paribus.axioms("gradient", background=[[0.0, 1.0], [2.0, 0.0]])
    >>> result.to_frame()[["axiom", "holds"]]
          axiom  holds
    0  complete  False
    1    linear   True
    """

    _kind = "axioms"

    def _holds(self, axiom: str) -> bool:
        return bool(self._tables["main"].set_index("axiom").loc[axiom, "holds"])

    @property
    def complete(self) -> bool:
        """Whether the attributions added up to the output minus the background's mean output.

        Returns
        -------
        bool
            True if they did in every trial.

        Examples
        --------
        >>> import paribus
        >>> result = paribus.axioms("gradient", background=[[0.0, 1.0], [2.0, 0.0]])
        >>> result.complete
        False
        """
        return self._holds("complete")

    @property
    def linear(self) -> bool:
        """Whether each term of a sum got what it gets as a model of its own.

        Returns
        -------
        bool
            True if it did in every trial.

        Examples
        --------
        >>> import paribus
        >>> result = paribus.axioms("gradient", background=[[0.0, 1.0], [2.0, 0.0]])
        >>> result.linear
        True
        """
        return self._holds("linear")

    @property
    def theorem_applies(self) -> bool:
        """Whether the impossibility theorem applies to the method, as far as trials can show.

        Returns
        -------
        bool
            True if the method was both complete and linear.

        Examples
        --------
        >>> import paribus
        >>> result = paribus.axioms("gradient", background=[[0.0, 1.0], [2.0, 0.0]])
        >>> result.theorem_applies
        False
        """
        return self.complete and self.linear

    @property
    def counterexample(self) -> dict[str, Any] | None:
        """The worst failure of an axiom.

        Returns
        -------
        dict or None
            Its `axiom`, the row `x`, the `feature` (for linearity), and what was `expected` and
            `found`. Its generated `model` is there too, unless the result was loaded. None if both
            axioms hold.

        Examples
        --------
        >>> import paribus
        >>> result = paribus.axioms("gradient", background=[[0.0, 1.0], [2.0, 0.0]])
        >>> result.counterexample["axiom"]
        'complete'
        """
        failed = self._tables["main"][~self._tables["main"]["holds"]]
        if failed.empty:
            return None
        line: dict[str, Any] = failed.nlargest(1, "residual").to_dict("records")[0]
        model = self._context and self._context[line["axiom"]]
        return line | {"x": np.array(line["x"]), "model": model}

    def _page(self, full: bool) -> Page:
        table, name = self._tables["main"], self._settings["method"]
        lead = [
            f"On generated models, {name} was {'complete' if self.complete else 'not complete'} "
            f"and {'linear' if self.linear else 'not linear'}, to a tolerance of "
            f"{number(self._settings['tolerance'])}.",
            "So the impossibility theorem applies to it, as far as trials can show."
            if self.theorem_applies
            else "So the impossibility theorem does not apply to it, which does not make it right.",
        ]
        if case := self.counterexample:
            got = "add up to" if case["axiom"] == "complete" else f"give {case['feature']}"
            lead.append(
                f"At x = [{', '.join(number(value) for value in case['x'][:12])}] the attributions "
                f"{got} {number(case['found'])}, where a {case['axiom']} method's {got} "
                f"{number(case['expected'])}."
            )
        return Page("Axioms", lead, [Section("", table=table[["axiom", "holds", "residual"]])])


@isolated
@shared_parameters
def axioms(
    method: MethodLike, *, background: TableLike, tolerance: float = 0.01, rng: Seed = None
) -> Axioms:
    """Test a method for completeness and linearity, on models generated to fit the background.

    The impossibility theorem applies to every method that has both.

    Parameters
    ----------
    method : str or callable
        As for `attribute`, but not "tree_shap_path", which ignores the background.
    background : DataFrame or array
        One or more baseline rows of numbers, with none missing.
    tolerance : float, default=0.01
        The largest residual with which an axiom holds, as a share of the model's range of outputs.
        It leaves room for the steps of a numerical integral.
    {rng}

    Returns
    -------
    Axioms
        One line per `axiom`, with whether it `holds`, the worst `residual`, and that case.

    Examples
    --------
    >>> import paribus
    >>> result = paribus.axioms("gradient", background=[[0.0, 1.0], [2.0, 0.0]])
    >>> result.complete, result.linear
    (False, True)
    """
    name, _ = resolve(method)
    if name == "tree_shap_path":
        raise InputError(
            "tree_shap_path ignores the background, against which the axioms are stated. "
            "Test 'tree_shap' instead."
        )
    tolerance, trials = amount("tolerance", tolerance), _Trials(method, background, rng)
    worst = [max(cases, key=lambda case: case["residual"]) for cases in trials.cases()]
    models = {case["axiom"]: case.pop("model") for case in worst}
    table = pd.DataFrame(worst).astype({"feature": object})
    table.insert(1, "holds", table["residual"] <= tolerance)
    settings = {"method": name, "tolerance": tolerance, "models": 2 * _MODELS}
    made = {"settings": settings, "seed": trials.seed, "notes": [], "model_hash": None}
    return Axioms({"main": table}, trials.provenance | made, models)


class _Trials:
    def __init__(self, method: MethodLike, background: TableLike, rng: Seed) -> None:
        one_row = np.ndim(background) == 1
        rows = as_rows(np.asarray(background)[None] if one_row else background, "background")
        numeric = all(numbers_in(rows.column(at)) is not None for at in range(len(rows.names)))
        if not rows.kind.has_columns or not numeric or np.isnan(dense(rows.data)).any():
            raise InputError(
                "The axioms need a background that is a table of numbers, none missing."
            )
        self.method, self.rows, self.background = method, rows, dense(rows.data)
        self.seed = draws.seed_of(rng)
        self.rng, deviation = np.random.default_rng(self.seed), self.background.std(axis=0)
        self.scales = self.background.mean(axis=0), np.where(deviation > 0, deviation, 1)
        self.X = self.rng.normal(*self.scales, (_ROWS, len(rows.names)))
        self.provenance: Provenance = {}

    def cases(self) -> list[Iterator[dict[str, Any]]]:
        return [self._completeness(), self._linearity()]

    def _attributions(self, model: GeneratedAdapter, columns: list[int]) -> Array:
        X, background = self.X[:, columns], self.background[:, columns]
        tables: list[Any] = [X, background, np.vstack([X, background])]
        if self.rows.named:
            names = [self.rows.names[at] for at in columns]
            tables = [pd.DataFrame(each, columns=names) for each in tables]
        settings: dict[str, Any] = {"background": tables[1], "schema": tables[2], "steps": _STEPS}
        with muted():  # A method that does not add up is a finding here.
            found = attribute(model, tables[0], method=self.method, rng=self.seed, **settings)
        self.provenance = self.provenance or found.provenance
        return found.values

    def _case(
        self,
        axiom: str,
        model: GeneratedAdapter,
        feature: Name | None,
        expected: Array,
        found: Array,
    ) -> dict[str, Any]:
        size = np.ptp(model.scores(np.vstack([self.X, self.background]), "value")) or 1.0
        residuals = np.nan_to_num(np.abs(found - expected) / size, nan=np.inf)
        at = int(residuals.argmax())
        statistics = {"residual": residuals[at], "expected": expected[at], "found": found[at]}
        where = {"feature": feature, "x": tuple(self.X[at].tolist()), "model": model}
        return {"axiom": axiom, **statistics, **where}

    def _completeness(self) -> Iterator[dict[str, Any]]:
        make = generated.forest if self.method == "tree_shap" else generated.network
        for _ in range(_MODELS):
            model = make(self.rng, *self.scales)
            gap = model.scores(self.X, "value") - model.scores(self.background, "value").mean()
            found = self._attributions(model, list(range(self.X.shape[1])))
            yield self._case("complete", model, None, gap[:, 0], found.sum(axis=1))

    def _linearity(self) -> Iterator[dict[str, Any]]:
        trees = self.method == "tree_shap"
        make = generated.additive_forest if trees else generated.additive_network
        for _ in range(_MODELS):
            whole, parts = make(self.rng, *self.scales)
            found = self._attributions(whole, list(range(len(parts))))
            for at in self.rng.permutation(len(parts))[:_FEATURES].tolist():
                alone = self._attributions(parts[at], [at])[:, 0]
                yield self._case("linear", whole, self.rows.names[at], alone, found[:, at])
