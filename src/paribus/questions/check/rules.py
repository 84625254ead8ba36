"""Rules about a model, from Python or from a TOML file."""

import dataclasses
import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, cast, get_args

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from paribus.core.aliases import Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Array, Name
from paribus.core.documents import StrictDocument, parse_toml, read_text, validate
from paribus.core.errors import Argument, InputError, amount, one_of, unknown
from paribus.core.formats import Format, unchanged
from paribus.core.pickling import public
from paribus.core.sections import from_section
from paribus.data.columns import numbers_in, plain
from paribus.data.domain import Axis
from paribus.data.neighbourhoods import FeatureLike, axis_for, position_of
from paribus.data.places import Place
from paribus.data.rows import Rows, as_rows
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.regions.objectives import Objective
from paribus.files.features import taken_from
from paribus.ir.adapter import Adapter
from paribus.models.registry import adapt
from paribus.questions.check.filters import listed, passes
from paribus.study.vicinity import AROUND, checked_around, checked_moving

FORMAT = Format("rules file", migrations=(unchanged, unchanged))
EXPECTATIONS = {"never-increases": "rise", "never-decreases": "fall", "flat": "range"}
"""What each expectation forbids."""
LIMITS = ("at-most", "at-least")
_SIGNS = {"never-increases": (1,), "never-decreases": (-1,), "flat": (1, -1)}
_SIGNS |= {"at-most": (1,), "at-least": (-1,)}
"""The signs of the changes, or of the excess over a limit, that each expectation forbids."""
Scope = Literal["rows", "near", "all"]


class _Position(int):
    """A column of a model that knows no names, whatever the table calls it."""


class _Constrained(str):
    """A column as the model names it."""


def is_declared(rule: "Rule") -> bool:
    return isinstance(rule.feature, _Position | _Constrained)


@public
@dataclass(frozen=True)
class Rule:
    """A statement about a model, for `check` to prove or break.

    Parameters
    ----------
    feature : str, int, path, edit, Change or list, optional
        The feature that moves, or a list of columns that move together. "at-most" and "at-least"
        have none. With the scope "near", "flat" needs none: it is then about all amounts at once.
    expect : {"never-increases", "never-decreases", "flat", "at-most", "at-least"}
        What the output does as the feature grows, or on which side of `limit` it stays.
    name : str, optional
        What reports call the rule.
    tolerance : float or str, default=0.0
        The change of the output that counts as none. A percentage such as "5%" is a share of the
        output before the change, and the report's sizes are then shares too.
    radius, delta : float, optional
        How far the feature moves from each row's own value, as in `probe`. By default it moves
        over its whole range.
    allowed_share : float, default=0.0
        The share of the tested rows that may break the rule.
    where : mapping, optional
        Which rows it is about. Each column has a value, a list of values, or a mapping with "min"
        or "max", both inclusive. None stands for a missing value.
    accept : {"exact", "sampled"}, default="exact"
        "sampled" lets the rule pass without proof.
    cutoff : float, optional
        A threshold on the output. A failure counts the rows that cross it against the rule.
    output : optional
        The class. A model of more than two classes needs one.
    scale : {"probability", "raw", "points", "decision", "value"}, optional
        The scale of the output and the tolerance.
    scope : {"rows", "near", "all"}, default="rows"
        Whether it is about the given rows, every input near one of them, or every input that the
        schema allows.
    limit : float, optional
        The highest output that "at-most" allows, or the lowest that "at-least" does.
    between : (float, float), optional
        The feature moves only within this range, whose ends are inclusive and may be infinite.
    within : float, optional
        Only values that are at most this far apart are compared.
    around : float, default=0.02
        With the scope "near": the share of its span by which each amount may differ from a row's.
        That holds for the rule's own feature too, unless it has a `radius` or a `delta`.
    moving : list, optional
        With the scope "near": the amounts that may differ. By default all do.

    Examples
    --------
    >>> from paribus import Rule
    >>> Rule("Income", "never-increases", where={"Age": {"min": 21}}).name
    'Income: never-increases'
    >>> Rule(expect="at-most", limit=0.6, where={"Job": "fixed"}, scope="all").name
    'at-most 0.6'
    >>> Rule(["sex", "race"], "flat").name
    'sex, race: flat'
    >>> birthday = Rule("Age", "never-increases", within=1, tolerance="5%")
    >>> Rule(expect="flat", scope="near", scale="decision").name
    'flat near the rows'
    """

    feature: FeatureLike | list[Name] | None = None
    expect: Literal["never-increases", "never-decreases", "flat", "at-most", "at-least"] = None  # type: ignore[assignment]
    _: KW_ONLY
    name: str = ""
    tolerance: float | str = 0.0
    radius: float | None = None
    delta: float | None = None
    allowed_share: float = 0.0
    where: Mapping[Name, Any] | None = None
    accept: Literal["exact", "sampled"] = "exact"
    cutoff: float | None = None
    output: Level = None
    scale: Scale | None = None
    scope: Scope = "rows"
    limit: float | None = None
    between: tuple[float, float] | None = None
    within: float | None = None
    around: float | None = None
    moving: Sequence[Name] | None = None

    def __post_init__(self) -> None:
        if self.expect is None:
            raise InputError("The key 'expect' is missing. Add it.")
        one_of("expect:", self.expect, [*EXPECTATIONS, *LIMITS])
        one_of("scope:", self.scope, get_args(Scope))
        if self.around is not None or self.scope == "near":
            around = AROUND if self.around is None else self.around
            object.__setattr__(self, "around", checked_around(around))
        if self.moving is not None:
            object.__setattr__(self, "moving", checked_moving(self.moving))
        one_of("accept:", self.accept, ("exact", "sampled"))
        one_of("scale", self.scale, (*get_args(Scale), None))
        _tolerance(self.tolerance)
        if not isinstance(self.where, Mapping | None):
            raise InputError(
                f"where is {self.where!r}. Give each column a value, a list or a range, as in "
                '{"Job": "fixed", "Age": {"min": 21}}.'
            )
        if self.within is not None:
            amount("within", self.within)
        if amount("allowed_share", self.allowed_share, zero=True) >= 1:
            raise InputError(f"allowed_share is {self.allowed_share}. Give a share below 1.")
        sizes = [
            amount(key, getattr(self, key))
            for key in ("radius", "delta")
            if getattr(self, key) is not None
        ]
        if len(sizes) > 1:
            raise InputError("A rule has both a radius and a delta. Keep one.")
        if not isinstance(self.cutoff, numbers.Real | None):
            raise InputError(f"cutoff is {self.cutoff!r}. Give a number on the output's scale.")
        if self.cutoff is not None:
            amount("The size of cutoff", abs(self.cutoff), zero=True)
        if self.scope == "all" and self.allowed_share:
            raise InputError(
                "allowed_share is a share of rows, which a rule about all inputs does not have. "
                "Remove it, or give the rule the scope 'rows'."
            )
        if isinstance(self.feature, Place) and self.output is None:
            object.__setattr__(self, "output", self.feature.label)
        name = self._limit_name() if self.expect in LIMITS else self._feature_name()
        object.__setattr__(self, "name", self.name or name)

    def _limit_name(self) -> str:
        for key in ("feature", "radius", "delta", "between", "within"):
            if getattr(self, key) is not None:
                raise InputError(
                    f"Nothing moves in a rule that expects {self.expect!r}. Remove its {key}, and "
                    "say with where which inputs it is about."
                )
        if not isinstance(self.limit, numbers.Real) or not np.isfinite(self.limit):
            raise InputError(f"limit is {self.limit!r}. {self.expect!r} needs a finite number.")
        if isinstance(self.tolerance, str):
            raise InputError(f"A limit takes no tolerance of {self.tolerance}. Move the limit.")
        return f"{self.expect} {self.limit:g}"

    def _feature_name(self) -> str:
        if self.feature is None and not self._is_stability:
            other = ", or give the rule itself the scope 'near'" if self.expect == "flat" else ""
            raise InputError(
                f"The key 'feature' is missing, which {self.expect!r} needs. Add it{other}."
            )
        if self.limit is not None:
            raise InputError(f"{self.expect!r} takes no limit. Remove it, or give a tolerance.")
        if self._is_stability:
            for key in ("radius", "delta", "between", "within"):
                if getattr(self, key) is not None:
                    raise InputError(f"{key} needs a feature. Say with around how far all move.")
            return "flat near the rows"
        if self.between is not None:
            object.__setattr__(self, "between", _range(self.between))
        if isinstance(self.feature, list | tuple) and not _is_pixel(self.feature):
            object.__setattr__(self, "feature", _together(self.feature))
        if self.between is not None and self._features[1:]:
            raise InputError("between is a range of one feature. Narrow several in the schema.")
        names = ", ".join(str(getattr(each, "name", each)) for each in self._features)
        return f"{names}: {self.expect}"

    @property
    def _is_stability(self) -> bool:
        """Whether it says that no small errors in a row's data change the output."""
        return self.feature is None and self.expect == "flat" and self.scope == "near"

    @property
    def _features(self) -> list[Any]:
        if self.feature is None:
            return []
        return self.feature if isinstance(self.feature, list) else [self.feature]

    @property
    def _objective(self) -> Objective:
        is_share = isinstance(self.tolerance, str)
        return Objective(
            _SIGNS[self.expect], _tolerance(self.tolerance), self.limit or 0.0, is_share
        )

    @classmethod
    def declared(cls, model: ModelLike) -> list["Rule"]:
        """The monotone constraints that a model declares, as rules to test it by.

        Parameters
        ----------
        model : model
            A booster, scorecard or explainable boosting machine, also in a pipeline or a wrapper.

        Returns
        -------
        list of Rule

        Examples
        --------
        >>> import paribus
        >>> from sklearn.ensemble import HistGradientBoostingClassifier
        >>> X, y = paribus.credit_data()
        >>> model = HistGradientBoostingClassifier(max_iter=5, monotonic_cst={"Income": 1})
        >>> [rule.name for rule in paribus.Rule.declared(model.fit(X, y))]
        ['Income: never-decreases']
        """
        whole = adapter = adapt(model)
        while adapter.scorer is not None:  # A policy's rules are about its score.
            adapter = adapter.scorer
        if not adapter.monotone:
            raise InputError(
                f"{adapter.description} declares no monotone constraints (an XGBoost model file "
                "does not keep them). Write the rules in a file instead."
            )
        classes = adapter.classes or ()
        # With more than two classes, a constraint binds each class's raw score.
        outputs = (
            classes if len(classes) > 2 else classes[1:] or [1 if adapter.is_classifier else None]
        )
        # A scorecard's trends are not those of its points, whatever scale the check is on.
        scale: Scale | None = None
        if "points" in adapter.scales[1:] or (adapter is not whole and adapter.is_classifier):
            scale = "probability" if "probability" in adapter.scales else "raw"
        elif adapter is not whole:
            scale = cast(Scale, adapter.scales[0])
        return [
            cls(
                feature := _Constrained(adapter.names[at]) if adapter.names else _Position(at),
                expect := "never-decreases" if sign > 0 else "never-increases",
                name=f"{feature}: {expect}"
                + (f" for class {plain(output)!r}" if len(outputs) > 1 else ""),
                output=plain(output),
                scale="raw" if len(outputs) > 1 else scale,
            )
            for at, sign in adapter.monotone.items()
            for output in outputs
        ]

    def _for_columns(self, names: Sequence[Name], known: Sequence[Name] | None) -> "Rule":
        """With the table's name for the feature, if the model has another one, or none."""
        feature, texts = self.feature, [str(name) for name in known or ()]
        spelt = {str(name).replace(" ", "_"): name for name in names}  # As LightGBM stores them.
        if isinstance(feature, _Position) and feature < len(names):
            name = names[feature]
        elif isinstance(feature, str) and feature in texts and feature not in names:
            name = names[texts.index(feature)]
        elif isinstance(feature, _Constrained) and feature in spelt and feature not in names:
            name = spelt[feature]
        else:
            return self
        own = re.sub(
            f"^{re.escape(str(feature))}(?=: {self.expect})", lambda _: str(name), self.name
        )
        return dataclasses.replace(self, feature=name, name=own)

    def selects(self, rows: TableLike) -> Array:
        """Which rows the rule is about.

        Parameters
        ----------
        rows : frame or array
            With the columns that `where` names.

        Returns
        -------
        ndarray of bool

        Examples
        --------
        >>> import pandas as pd, paribus
        >>> rule = paribus.Rule("Income", "flat", where={"Age": {"min": 21}})
        >>> rule.selects(pd.DataFrame({"Age": [18, 30]})).tolist()
        [False, True]
        """
        rows = as_rows(rows)
        chosen = np.ones(len(rows), dtype=bool)
        for name, test in (self.where or {}).items():
            chosen &= passes(rows.column(position_of(name, rows.names)).rename(name), test)
        return chosen

    def recorded(self) -> dict[str, Any]:
        """The rule as plain data, as a result's provenance holds it.

        Returns
        -------
        dict

        Examples
        --------
        >>> from paribus import Rule
        >>> Rule("Income", "flat").recorded()["tolerance"]
        0.0
        """
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        where = {str(name): test for name, test in (self.where or {}).items()}
        between = self.between and [end if np.isfinite(end) else str(end) for end in self.between]
        feature = getattr(self.feature, "name", self.feature)
        return fields | {"feature": feature, "where": where, "between": between}


def axes_of(table: Table, rule: Rule) -> list[Axis]:
    """Those that a rule moves."""
    return [axis_for(table, each) for each in rule._features]


def _is_pixel(feature: Sequence[object]) -> bool:
    return isinstance(feature, tuple) and all(isinstance(e, numbers.Integral) for e in feature)


def _together(features: Sequence[Any]) -> Any:
    names = [str(getattr(each, "name", each)) for each in features]
    if not names or len(set(names)) < len(names) or any(isinstance(e, list) for e in features):
        raise InputError(f"feature is {features!r}. List at least one feature, and each once.")
    return list(features) if names[1:] else features[0]


def _tolerance(given: float | str) -> float:
    if not isinstance(given, str):
        return amount("tolerance", given, zero=True)
    if not (found := re.fullmatch(r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*%\s*", given)):
        raise InputError(f'tolerance is {given!r}. Give a number, or a percentage such as "5%".')
    return amount("tolerance", float(f"{found[1]}e-2"), zero=True)


def _range(given: Any) -> tuple[float, float]:
    try:
        low, high = map(float, () if isinstance(given, str) else given)
    except (TypeError, ValueError):
        low = high = np.nan
    if not low < high:
        raise InputError(f"between is {given!r}. Give two numbers, the lower first.")
    return low, high


def require_known_levels(rule: Rule, rows: Rows, schema: Schema) -> None:
    """A misspelt level in a filter would quietly shrink what the rule covers."""
    for name, test in (rule.where or {}).items():
        column = rows.column(position_of(name, rows.names))
        numeric = numbers_in(column) is not None
        known = list(getattr(column.dtype, "categories", column.dropna().unique()))
        if rule.scope == "all" and (feature := schema.get(name)) is not None:
            known += [level for level in feature.levels if level not in known]
        for level in [] if isinstance(test, Mapping) else listed(test):
            if (
                not pd.isna(level)
                and level not in known
                and (isinstance(level, str) or not numeric)
            ):
                raise unknown(f"value of {name!r}:", level, list(map(plain, known)))


class _Shared(StrictDocument):
    output: str | bool | int | float | None = None
    scale: str | None = None
    cutoff: float | None = None
    scope: str | None = None
    around: float | None = None
    moving: list[str | int] | None = None


class _Document(_Shared):
    version: int
    rule: list[dict[str, Any]]


Rules = str | PathLike[str] | Rule | Sequence[Rule]


def default_output(rules: Sequence[Rule], adapter: Adapter, given: Level | None) -> Level | None:
    """A model with several values per row needs no `output` if each rule names its own."""
    named = all(rule.output is not None for rule in rules) and not adapter.is_classifier
    return rules[0].output if given is None and rules and named else given


def default_scale(rules: Sequence[Rule], given: str | None) -> str | None:
    """Rules that are all about decisions say that a function's whole numbers are labels."""
    are_decisions = bool(rules) and all(rule.scale == "decision" for rule in rules)
    return "decision" if given is None and are_decisions else given


def in_scope(
    rules: Sequence[Rule],
    scope: Scope | None,
    around: float | None = None,
    moving: Sequence[Name] | None = None,
) -> list[Rule]:
    """With these settings in place of each rule's own."""
    near = {key: e for key, e in (("around", around), ("moving", moving)) if e is not None}
    if near and not any((scope or rule.scope) == "near" for rule in rules):
        raise InputError(Argument(next(iter(near))), " needs a rule with the scope 'near'.")
    found = []
    for rule in rules:
        if scope is None and rule.scope != "near" and (rule.around or rule.moving):
            raise InputError(f"{rule.name!r} has around or moving. Give it the scope 'near'.")
        if scope in ("rows", "all") and rule._is_stability:
            raise InputError(f"{rule.name!r} has no feature, so its scope can only be 'near'.")
        own: dict[str, Any] = near if (scope or rule.scope) == "near" else {}
        found.append(dataclasses.replace(rule, scope=scope or rule.scope, **own))
    return found


def as_rules(rules: Rules) -> list[Rule]:
    if isinstance(rules, str | PathLike):
        rules = _read(rules)
    chosen = [rules] if isinstance(rules, Rule) else list(rules)
    if not chosen or not all(isinstance(rule, Rule) for rule in chosen):
        raise InputError(
            "There are no rules to check. Give a TOML file, or a list of Rule objects."
        )
    return chosen


def _read(path: str | PathLike[str]) -> list[Rule]:
    document = validate(_Document, parse_toml(read_text(path), str(path), FORMAT), str(path))
    shared = document.model_dump(include=set(_Shared.model_fields), exclude_none=True)
    scopes = [entry.get("scope", document.scope) for entry in document.rule]
    near = {key: shared.pop(key) for key in ("around", "moving") if key in shared}
    rules = []
    for number, entry in enumerate(document.rule, 1):
        types = {"feature": str | int, "where": dict[str, Any], "output": str | bool | int | float}
        place = f"{path}, rule {number}"
        try:
            described = taken_from(entry, Path(path).parent)
        except InputError as error:
            raise InputError(f"{place}: ", *error.args) from error
        if isinstance(entry.get("feature"), list):  # A tuple of numbers would be a pixel.
            types["feature"] = Annotated[list[str | int], BeforeValidator(list)]
        types["moving"] = tuple[str | int, ...]
        own = near if scopes[number - 1] == "near" or "near" not in scopes else {}
        rule = from_section(Rule, shared | own | entry, place, **types)
        rules.append(dataclasses.replace(rule, feature=described) if described else rule)
    return rules
