"""`Policy` and `Segments`, as users write them."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import numpy as np

from paribus.core.aliases import FilePath, Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Array
from paribus.core.errors import InputError, ModelError, one_of
from paribus.core.pickling import public
from paribus.data.conditions import Condition, parse_condition
from paribus.data.rows import Rows, as_rows
from paribus.ir.decisions import DECISION
from paribus.ir.output import choose_output, predict_scores
from paribus.ir.wants import Between, CutOff, Want
from paribus.models import registry
from paribus.models.policies.gated import GatedAdapter
from paribus.models.policies.policy import CLASSES, PolicyAdapter
from paribus.models.policies.segments import SegmentsAdapter


@public
@dataclass(frozen=True, eq=False)
class Policy:
    """A model's score, a cut-off and knock-out rules, as a classifier of "declined" and "approved".

    Every verb takes it as its model, and keeps the guarantee that the model inside gets. It is
    studied by its decision. With a `scale` such as "probability", it is studied by the score of the
    model inside, on which the knock-outs have no effect.

    Parameters
    ----------
    model : model
        Any model, or `Segments`. It is not asked about a row that a knock-out declines.
    approve : Above, Below, Between or label
        What the model's output must be for an approval, as `recourse` takes it for `want`. A label
        is the class that the model's own `predict` must give.
    decline : dict, optional
        For each knock-out's name, a condition under which a row is declined whatever its score,
        such as ``"Records == 'yes' and Amount > 2000"``. It may name columns that the model does
        not take. A comparison with a missing value is false.
    output : label, optional
        The class whose score the cut-off applies to. By default the second of two.
    scale : {"probability", "raw", "points"}, optional
        The scale of the cut-off. By default the model's usual one, which for a scorecard is the
        probability.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> policy = paribus.Policy(
    ...     lambda X: X["Amount"] / X["Price"],
    ...     approve=paribus.Below(0.9),
    ...     decline={"too young": "Age < 27"},
    ... )
    >>> policy.predict(X.head(3)).tolist()
    ['declined', 'approved', 'approved']
    """

    model: ModelLike
    _: KW_ONLY
    approve: Want
    decline: Mapping[str, str] | None = None
    output: Level = None
    scale: Scale | None = None

    def __post_init__(self) -> None:
        decline = {} if self.decline is None else self.decline
        if not isinstance(decline, Mapping) or not all(isinstance(n, str) and n for n in decline):
            raise InputError(
                f"decline is {decline!r}. Give each condition a name, as in "
                '{"too young": "Age < 21"}.'
            )
        object.__setattr__(self, "decline", dict(decline))
        object.__setattr__(self, "model", registry.loaded(self.model))
        if not isinstance(self.approve, CutOff | Between | str | int | float | np.generic):
            raise InputError(
                f"approve is {self.approve!r}. Give a class, Above(t), Below(t) or "
                "Between(low, high)."
            )
        one_of("scale", self.scale, ("probability", "raw", "points", None))
        if self.scale and not isinstance(self.approve, CutOff | Between):
            raise InputError(f"The class {self.approve!r} has no scale. Leave scale out.")
        _require_sensible(self._adapter())

    def _adapter(self) -> PolicyAdapter:
        decline = {name: parse_condition(text) for name, text in (self.decline or {}).items()}
        settings = decline, self.approve, self.output, self.scale
        return PolicyAdapter(self, registry.adapt(self.model), *settings).on_own_columns()

    @property
    def classes_(self) -> Array:
        """The labels that `predict` gives.

        Returns
        -------
        ndarray
            "declined" and "approved".

        Examples
        --------
        >>> import paribus
        >>> paribus.Policy(lambda X: X["Age"], approve=paribus.Above(21)).classes_.tolist()
        ['declined', 'approved']
        """
        return np.array(CLASSES, dtype=object)

    def predict(self, X: TableLike) -> Array:
        """The decision for each row.

        Parameters
        ----------
        X : DataFrame or array
            The rows, with the columns of the models and of the conditions.

        Returns
        -------
        ndarray
            "declined" or "approved".

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(2)
        >>> paribus.Policy(lambda X: X["Age"], approve=paribus.Above(40)).predict(X).tolist()
        ['declined', 'approved']
        """
        if np.shape(X)[:1] == (0,):
            return self.classes_[:0]
        adapter, rows = _met(self._adapter(), X)
        return np.asarray(self.classes_[predict_scores(adapter, rows, DECISION).argmax(axis=1)])

    @classmethod
    def from_toml(cls, path: FilePath, *, trust_model: bool = False) -> "Policy":
        """Read a policy file, as every command does for its MODEL.

        Parameters
        ----------
        path : path
            The file. The paths of its models start from its own folder.
        trust_model : bool, default=False
            Whether to load models that run code, such as pickles and ``module:object``.

        Returns
        -------
        Policy
            With its models loaded.

        Examples
        --------
        >>> import paribus
        >>> policy = paribus.Policy.from_toml("policy.toml")  # doctest: +SKIP
        """
        is_toml = Path(path).suffix.lower() == ".toml"
        if not is_toml or not isinstance(policy := registry.loaded(path, trust_model), cls):
            raise InputError(f"{path} is no policy. Give a .toml file with the key 'approve'.")
        return policy


@public
@dataclass(frozen=True, eq=False)
class Segments:
    """A model for each kind of row. The first condition that holds picks it.

    The models may come from different libraries and take different columns, but must answer alike:
    with the same classes, or all with plain values. Each may be a `Policy` of its own.

    Parameters
    ----------
    models : dict
        For each condition, such as ``"Home == 'owner'"``, the model of the rows that meet it.
    otherwise : model
        The model of the rows that meet none.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(3)
    >>> limit = paribus.Segments(
    ...     {"Age < 40": lambda X: X["Amount"] / 2}, otherwise=lambda X: X["Amount"]
    ... )
    >>> limit.predict(X).tolist()
    [400.0, 1000.0, 2000.0]
    """

    models: Mapping[str, ModelLike]
    otherwise: ModelLike

    def __post_init__(self) -> None:
        if not isinstance(self.models, Mapping) or not self.models:
            raise InputError(
                'Segments needs a model for at least one condition, as in {"Age < 25": model}.'
            )
        models = {text: registry.loaded(model) for text, model in self.models.items()}
        object.__setattr__(self, "models", models)
        object.__setattr__(self, "otherwise", registry.loaded(self.otherwise))
        self._adapter()

    def _adapter(self) -> GatedAdapter:
        conditions: list[Condition] = list(map(parse_condition, self.models))
        members = list(map(registry.adapt, [*self.models.values(), self.otherwise]))
        return SegmentsAdapter(self, members, conditions).on_own_columns()

    @property
    def classes_(self) -> Array:
        """The labels that `predict` gives, in the order of the columns of `predict_proba`.

        Returns
        -------
        ndarray
            The classes of the models.

        Raises
        ------
        AttributeError
            If none of the models names its classes.

        Examples
        --------
        >>> import paribus
        >>> risk = paribus.Model(lambda X: X["Age"] / 100, "probabilities", classes=["good", "bad"])
        >>> paribus.Segments({"Age > 50": risk}, risk).classes_.tolist()
        ['good', 'bad']
        """
        if not (classes := self._adapter().classes):
            raise AttributeError("The segments' models name no classes.")
        return np.array(classes)

    def predict(self, X: TableLike) -> Array:
        """What each row's own model predicts.

        Parameters
        ----------
        X : DataFrame or array
            The rows, with the columns of the models and of the conditions.

        Returns
        -------
        ndarray
            Labels for classifiers, and else values.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(2)
        >>> age = paribus.Segments({"Age > 50": lambda X: 0 * X["Age"]}, lambda X: X["Age"])
        >>> age.predict(X).tolist()
        [30.0, 0.0]
        """
        adapter, rows = _met(self._adapter(), X)
        if not adapter.is_classifier:
            values = predict_scores(adapter, rows, adapter.scales[0])
            return values[:, 0] if values.shape[1] == 1 else values
        given = predict_scores(adapter, rows, DECISION)
        labels = choose_output(adapter, None, DECISION, given.shape[1]).classes
        return np.asarray(np.array(labels)[given.argmax(axis=1)])

    def predict_proba(self, X: TableLike) -> Array:
        """The probabilities that each row's own model gives.

        Parameters
        ----------
        X : DataFrame or array
            The rows, with the columns of the models and of the conditions.

        Returns
        -------
        ndarray
            One column for each class.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(2)
        >>> risk = paribus.Model(lambda X: X["Age"] / 100, returns="probabilities")
        >>> paribus.Segments({"Age > 50": risk}, risk).predict_proba(X)[:, 1].tolist()
        [0.3, 0.58]
        """
        adapter, rows = _met(self._adapter(), X)
        if "probability" not in adapter.scales:
            raise ModelError("The segments' models give no probabilities. Use predict.")
        return predict_scores(adapter, rows, "probability")


def _met(adapter: GatedAdapter, X: TableLike) -> tuple[GatedAdapter, Rows]:
    rows = as_rows(X)
    met = adapter.meeting(rows, None, None)
    return met, met.own(rows)


def _require_sensible(policy: PolicyAdapter) -> None:
    """What can be told before any row is seen."""
    if isinstance(policy.approve, float) and not policy.approve.is_integer():
        raise InputError(
            f"approve is {policy.approve:g}, which does not say on which side. Give "
            f"Above({policy.approve:g}) or Below({policy.approve:g})."
        )
    if policy.scorer.classes:
        policy.judged(len(policy.scorer.classes))
    ends = [end for end in policy.ends or () if np.isfinite(end)]
    if policy.scale == "probability" and not all(-1e-300 < end <= 1 for end in ends):
        remedy = "For 30%, give 0.3."
        if "points" in policy.scales:
            remedy += " For a cut-off in points, give the policy the scale 'points'."
        raise InputError(
            f"approve is {policy.approve!r}, but a probability lies from 0 to 1. {remedy}"
        )
