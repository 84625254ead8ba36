"""Which columns of a table each model and each condition takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from paribus.core.aliases import Level
from paribus.core.arrays import Name
from paribus.core.errors import InputError, listing, suggestion
from paribus.data.conditions import Among, Condition
from paribus.data.expression import Expression
from paribus.data.rows import Rows
from paribus.ir.adapter import Adapter
from paribus.ir.placed import Placed


def _spelt(name: Name) -> str:
    """LightGBM stores names as text, with underscores for spaces."""
    return str(name).replace(" ", "_")


@dataclass(frozen=True)
class TakenColumns:
    """Those of a whole policy. `tested` are the names that its conditions use."""

    names: tuple[Name, ...]
    named: bool
    tested: tuple[Name, ...]

    @classmethod
    def listed(cls, models: Sequence[Adapter], gates: Sequence[Condition]) -> "TakenColumns | None":
        """The models' own, and then the conditions'. None unless each model names its columns."""
        if any(each.names is None for each in models):
            return None
        tested = _tested(gates)
        names: dict[str, Name] = {}
        for name in [*(name for each in models for name in each.names or ()), *tested]:
            names.setdefault(_spelt(name), name)
        return cls(tuple(names.values()), True, tested)

    @classmethod
    def among(
        cls, rows: Rows, models: Sequence[Adapter], gates: Sequence[Condition]
    ) -> "TakenColumns":
        """Those of these rows that are taken, in the rows' order."""
        if not rows.kind.is_table:
            if gates:
                raise InputError("Conditions are about the columns of a table, which X is not.")
            return cls(rows.names, False, ())
        listed = cls.listed(models, gates)
        if listed is not None and not rows.named and len(listed.names) == len(rows.names):
            return listed
        every = cls(rows.names, rows.named, _tested(gates))
        taken = {at for each in models for at in every.places(each)}
        taken.update(every.position(name, "a condition names") for name in every.tested)
        if not rows.named:
            return every
        return cls(tuple(rows.names[at] for at in sorted(taken)), True, every.tested)

    def position(self, name: Name, who: str) -> int:
        for spell in (str, _spelt):
            if spell(name) in (texts := list(map(spell, self.names))):
                return texts.index(spell(name))
        hint = suggestion(name, list(self.names))
        if not self.named:
            hint = "Pass a frame, or name an array's columns by position, as in `0` > 1."
        raise InputError(f"X has no column {name!r}, which {who}. {hint}")

    def places(self, model: Adapter) -> list[int]:
        """A model without names takes all columns, or those that are not only a condition's."""
        if model.names is not None and self.named:
            return [self.position(name, "the model needs") for name in model.names]
        every = list(range(len(self.names)))
        if model.width is None or model.width == len(every):
            return every
        tested = {self.position(name, "a condition names") for name in self.tested}
        if len(every) - len(tested) == model.width:
            return [at for at in every if at not in tested]
        if model.width < len(every) and tested.issuperset(every[model.width :]):
            return every[: model.width]
        raise InputError(
            f"X has {len(every)} columns, but {model.description} takes {model.width}, and has no "
            "names for them. Pass its columns first, in their training order, and then those that "
            "only a condition names."
        )

    def placed(self, model: Adapter) -> Placed:
        return Placed(model, self.names, self.named, self.places(model))

    def by_position(self, condition: Condition) -> Condition:
        places = {name: self.position(name, "a condition names") for name in condition.columns}
        return condition.substituted({name: Expression.column(at) for name, at in places.items()})

    def of(self, rows: Rows) -> Rows:
        """These columns of a table that may hold more."""
        if not rows.named or not self.named:
            return rows
        theirs = TakenColumns(rows.names, True, ())
        return rows.select([theirs.position(name, "the policy needs") for name in self.names])


def _tested(gates: Sequence[Condition]) -> tuple[Name, ...]:
    return tuple(dict.fromkeys(name for each in gates for name in each.columns))


def require_fitting(condition: Condition, rows: Rows) -> None:
    """Refuse a test that can't mean what it says. The condition's columns are positions."""
    for test in condition.tests:
        if isinstance(test, Among) and (fault := _misfit(test, rows.column(int(test.column)))):
            raise InputError(f"The condition {condition.text!r} {fault}.")


def _misfit(test: Among, column: pd.Series) -> str:
    if column.dtype.kind in "iuf" and any(level is True for level in test.levels):
        if column.dropna().isin([0, 1]).all():
            return ""
        return "takes amounts for truth values. Compare them with a number, as by > 0 or == 1"
    if column.dtype.kind in "iufbmM":
        return ""
    held = _held(column)
    spelt = {str(level).strip().casefold(): level for level in held}
    are_texts = column.dtype != object and held and all(isinstance(each, str) for each in held)
    for level in (level for level in test.levels if level not in held):
        if (text := str(level).strip().casefold()) in spelt:
            return (
                f"names the level {level!r}, but the column holds {listing([spelt[text]])}. Spell "
                "it as the column does"
            )
        if are_texts and not isinstance(level, str):
            return (
                f"needs {level!r} in a column of texts, which holds {listing(held)}. Compare it "
                "with one of those, in quotes"
            )
    return ""


def _held(column: pd.Series) -> list[Level]:
    return list(getattr(column.dtype, "categories", column.dropna().unique()))


def absent_levels(condition: Condition, rows: Rows) -> list[str]:
    """A note for each level that no row has. It may be rare, or else a slip that never matches."""
    return [
        f"The condition {condition.text!r} names the level {level!r}, which no row has. "
        + suggestion(level, held)
        for test in condition.tests
        if isinstance(test, Among) and rows.column(int(test.column)).dtype.kind not in "iufbmM"
        if (held := _held(rows.column(int(test.column))))
        for level in test.levels
        if level not in held
    ]
