"""statsmodels' fitted linear, discrete and generalised linear models."""

import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import ModelError
from paribus.core.fingerprint import fingerprint
from paribus.data.expression import Expression
from paribus.data.rows import Rows
from paribus.ir import links
from paribus.ir.adapter import Adapter
from paribus.models.estimator import EstimatorAdapter, is_own
from paribus.models.glm.adapter import PROBABILITY_LINKS, GLMAdapter, power_link
from paribus.models.glm.design import Amount, Design, DesignTerm, plain_terms
from paribus.models.glm.formulas import terms_of

_LINEAR = ("OLS", "WLS", "GLS", "GLSAR", "RLM", "QuantReg")
_COUNTS = ("Poisson", "NegativeBinomial", "NegativeBinomialP", "GeneralizedPoisson")
_WITH_FAMILY = ("GLM", "GEE")
_KINDS = (*_LINEAR, *_COUNTS, *_WITH_FAMILY, "Logit", "Probit", "MNLogit")
_POWERS = (
    "Power InversePower Sqrt InverseSquared Identity inverse_power sqrt inverse_squared identity"
)
_WITHOUT_OFFSET = (
    "The model was fitted with an offset or an exposure. It is asked with an offset of 0, which is "
    'an exposure of 1, unless the schema gives a column the kind "offset". For an exposure, that '
    "column holds its logarithm."
)


def adapt(fitted: Any) -> Adapter:
    results = getattr(fitted, "_results", fitted)
    if not hasattr(results, "params") or not hasattr(results, "model"):
        raise ModelError(
            f"This {type(fitted).__name__} is not fitted. Pass the results that its fit returns."
        )
    is_plain = getattr(type(results).predict, "__qualname__", "") == "Results.predict"
    kind, parts = type(results.model), (fitted, results, results.model)
    # Not `is_own`, since some of its models replace their own likelihood as they are made.
    is_plain &= not any(name in vars(each) for each in parts for name in ("predict", "cdf"))
    if is_plain and kind.__module__.startswith("statsmodels.") and kind.__name__ in _KINDS:
        return ResultsAdapter(fitted)
    return _OtherResults(fitted)


def _spec(model: Any) -> Any:
    """What patsy or formulaic know of the formula, if there is one."""
    if not hasattr(model, "formula"):
        return None
    found = (getattr(e, name, None) for e in (model, model.data) for name in _SPEC_NAMES)
    return next((each for each in found if each is not None), None)


_SPEC_NAMES = ("model_spec", "design_info")


def _training_names(model: Any) -> tuple[Name, ...] | None:
    """Of the columns of a model without a formula. It makes up x1, x2 and so on for an array."""
    if isinstance(exog := getattr(model.data, "orig_exog", None), pd.DataFrame):
        return tuple(exog.columns)
    if isinstance(exog, pd.Series):
        return None if exog.name is None else (exog.name,)
    is_stripped = exog is None and type(model.data).__name__ == "PandasData"
    return tuple(model.data.xnames) if is_stripped and model.data.xnames else None


class _OtherResults(EstimatorAdapter):
    """Its `predict` takes a frame's columns by position, so they are put in the training order."""

    def __init__(self, obj: Any) -> None:
        super().__init__(obj)
        self.scales = ("value",)
        if not hasattr(obj.model, "formula") and hasattr(obj.model, "data"):
            self.names = _training_names(obj.model)


class ResultsAdapter(GLMAdapter):
    def __init__(self, obj: Any) -> None:
        model = obj.model
        self.kind, self.params = type(model).__name__, np.asarray(obj.params, np.float64)
        self.constant: int | None = None
        """The place of a column of ones that the rows lack."""
        if (spec := _spec(model)) is not None:
            design, named = _from_formula(obj, spec), True
        else:
            names = _training_names(model)
            # Some counts have their dispersion as a last parameter.
            width = len(self.params) - getattr(model, "k_extra", 0) * (self.kind in _COUNTS)
            columns = tuple(range(width)) if names is None else names[:width]
            design, named = Design(columns, plain_terms(columns), dense), names is not None
        family = type(getattr(model, "family", None)).__name__
        is_binomial = self.kind in ("Logit", "Probit") or family == "Binomial"
        super().__init__(obj, design, named, _link(model), is_binomial)
        if self.kind == "MNLogit":
            self.scales, self.is_classifier = ("probability", "raw"), True
            self.classes = _classes(model)
        if any(np.any(getattr(model, name, 0)) for name in ("offset", "exposure")):
            self.notes = (_WITHOUT_OFFSET,)

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> Adapter:
        """The rows need not have the column that `add_constant` adds."""
        at, columns = getattr(self.obj.model.data, "const_idx", None), self.design.columns
        if at is None or self.constant is not None or _spec(self.obj.model) is not None:
            return self
        at, exog = int(at), self.obj.model.exog
        is_ones = columns[at] == "const" if exog is None else bool((exog[:, at] == 1).all())
        is_by_name = rows.named and self.names is not None
        lacks = columns[at] not in rows.names if is_by_name else len(rows.names) == len(columns) - 1
        if not (is_ones and lacks):
            return self
        made, terms = copy.copy(self), list(self.design.terms)
        terms[at] = DesignTerm((Amount(Expression.number(1)),), [at])
        others = (*columns[:at], *columns[at + 1 :])
        made.take(Design(others, tuple(terms), partial(_with_ones, at)), self.names is not None)
        made.constant = at
        return made

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return self.scores_from(rows, scale, np.zeros(rows.shape[0]))

    @property
    def base_margin(self) -> Array | None:
        return None if self.kind in (*_LINEAR, "MNLogit") else np.zeros(1)

    def scores_from(self, rows: TableLike, scale: str, margin: Array) -> TableLike:
        frame = self.frame(rows)
        given = frame if _spec(self.obj.model) is not None else self.design.matrix(frame)
        options: dict[str, Any] = {}
        if self.kind not in _LINEAR:
            options["which"] = "linear" if scale == "raw" else "mean"
        if self.base_margin is not None:
            options["offset"] = margin
        if self.kind in _COUNTS:  # Some would take the exposures of the training rows.
            options["exposure"] = 1.0
        answer = np.asarray(self.obj.predict(given, **options))
        return answer[:, 1:] if answer.shape[1:] == (2,) else answer

    def coefficients(self) -> tuple[Array, Array]:
        width = max(at for term in self.design.terms for at in term.span) + 1
        weights = self.params[:width].reshape(width, -1)
        if weights.shape[1] > 1 and self.kind == "MNLogit":  # The first class is the reference.
            weights = np.column_stack([np.zeros(width), weights])
        return weights, np.zeros(1)

    @property
    def description(self) -> str:
        return f"statsmodels' {self.kind}"

    def serialised(self) -> bytes:
        """Not the results themselves, which hold the training data and fill caches as they go."""
        spans = [(repr(term.factors), list(term.span)) for term in self.design.terms]
        return fingerprint([self.kind, self.link, self.params, spans, self.obj.model.exog_names])


def _with_ones(at: int, frame: pd.DataFrame) -> Array:
    return np.insert(dense(frame), at, 1.0, axis=1)


def _from_formula(fitted: Any, spec: Any) -> Design:
    data = getattr(fitted.model.data, "frame", None)
    terms = terms_of(spec, None if data is None else list(getattr(data, "columns", data)))
    columns = tuple(dict.fromkeys(name for term in terms for name in term.columns))
    if data is not None and hasattr(data, "columns"):
        columns = tuple(name for name in data.columns if name in columns)
    return Design(columns, terms, partial(_matrix, fitted))


def _matrix(fitted: Any, frame: pd.DataFrame) -> Array:
    return dense(fitted._transform_predict_exog(frame)[0])


def _link(model: Any) -> links.Link | None:
    kind = type(model).__name__
    if kind in _WITH_FAMILY:
        link = model.family.link
        name = type(link).__name__
        if not is_own(link, "statsmodels", (name,)) or not _has_plain_family(model):
            return None
        if name in _POWERS.split():
            return power_link(link.power)
        return {**PROBABILITY_LINKS, "log": links.exp}.get(name.lower())
    if kind == "MNLogit":
        return links.for_logits(model.J if model.J > 2 else 1)
    if kind in _COUNTS:
        return links.exp
    return PROBABILITY_LINKS.get(kind.lower(), links.identity)


def _has_plain_family(model: Any) -> bool:
    return getattr(type(model.family).fitted, "__qualname__", "") == "Family.fitted"


def _classes(model: Any) -> tuple[Level, ...]:
    """It keeps its labels as text."""
    names = [str(name) for _, name in sorted(model._ynames_map.items())]
    try:
        numbers = [float(name) for name in names]
    except ValueError:
        return tuple(names)
    return tuple(int(each) if each.is_integer() else each for each in numbers)
