"""Columns of text as numbers, levels or dates. What could be read in two ways is refused."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paribus.core.aliases import (
    Level,
)
from paribus.core.errors import InputError
from paribus.data.spelling import key

_MISSING_TEXTS = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "#N/A", "<NA>")
MISSING = (
    *(text.casefold() for text in _MISSING_TEXTS),
    *("n.a.", "nil", "missing", "?", "-", "--", "\u2013", "\u2014", ".", "\\n", "#na", "-nan"),
)
_TRUTHS = {"true": True, "false": False}
_GROUPS = {".": ", '\u00a0\u202f\u2019", ",": ". '\u00a0\u202f\u2019"}
_DATE = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?$"


def _grammar(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_GROUPS[mark]}]\d{{3}})+)"
    return rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern).fill_null(False)


def _first(flags: pa.Array) -> int:
    return int(pc.index(flags, True).as_py())


def _without(cells: pa.Array, missing: Iterable[str], seen: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(seen, pa.array(list(missing), cells.type)), None, cells)


@dataclass(frozen=True)
class Text:
    """A column as written. `where` names a cell's line; `missing` adds the user's spellings."""

    cells: pa.Array
    where: Callable[[int], str]
    missing: Sequence[str] = ()

    @property
    def trimmed(self) -> pa.Array:
        return pc.utf8_trim_whitespace(self.cells)

    @property
    def present(self) -> pa.Array:
        """Trimmed, and null for every spelling of a missing value."""
        cells, missing = self.trimmed, [*MISSING, *(text.strip().lower() for text in self.missing)]
        return pc.replace_substring(_without(cells, missing, pc.utf8_lower(cells)), "\u2212", "-")

    def kind(self, strict: bool) -> str:
        """For a column about which the model says nothing. If `strict`, one that is nearly all
        numbers is taken for numbers, so that its stray text is an error and not a level."""
        cells = self.present.drop_null()
        numeric = pc.or_(*(_matches(cells, _grammar(mark)) for mark in ".,")).to_numpy(False)
        if len(cells) and pc.all(pc.is_in(pc.utf8_lower(cells), pa.array(_TRUTHS))).as_py():
            return "truths"
        if numeric.all() or (strict and numeric.mean() >= 0.9):
            return "text" if pc.any(_matches(cells, r"^0\d+$")).as_py() else "numbers"
        return "dates" if pc.all(_matches(cells, _DATE)).as_py() else "text"

    def numbers(self, mark: str) -> pd.Series:
        if mark == "." and not self.missing and (plain := self._cast(self.cells)) is not None:
            return plain
        cells = self.present
        for word, truth in _TRUTHS.items():
            cells = pc.if_else(pc.equal(pc.utf8_lower(cells), word), str(int(truth)), cells)
        wrong = pc.and_(pc.invert(_matches(cells, _grammar(mark))), cells.is_valid())
        if (at := _first(wrong)) >= 0:
            raise InputError(
                f"{self.where(at)}: {self.cells[at].as_py()!r} is not a finite number with the "
                f"decimal mark {mark!r}. Remove any unit or row of totals, name it with "
                "--missing if it means a missing value, list it as a level in --schema, or set "
                "--decimal."
            )
        cells = pc.replace_substring_regex(cells, f"^[+]|[{_GROUPS[mark]}]", "")
        if (found := self._cast(pc.replace_substring(cells, mark, "."))) is None:
            raise InputError(f"{self.where(0)} or below: a number is too large. Correct it.")
        return found

    @staticmethod
    def _cast(cells: pa.Array) -> pd.Series | None:
        try:
            values = pc.cast(cells, pa.float64()).to_numpy(False)
            if np.isinf(values).any():
                return None
            if (values == np.floor(values)).all() and not pc.any(_matches(cells, "[.eE]")).as_py():
                fits = np.abs(values).max(initial=0) < 2**63
                return pd.Series(pc.cast(cells, pa.int64()).to_numpy(False) if fits else values)
        except pa.ArrowInvalid:
            return None
        return pd.Series(values)

    def levels(self, known: Sequence[Level], mark: str) -> pd.Series:
        """Each cell as the level that the model knows, however it was typed."""
        codes, seen = pd.factorize(self.cells.to_numpy(False))
        exact, loose = {str(level): level for level in known}, dict[Level, list[Level]]()
        for level in known:
            loose.setdefault(key(level) if isinstance(level, str) else level, []).append(level)
        missing_values, found = {*MISSING, *map(key, self.missing)}, []
        for code, cell in enumerate(seen):
            meant = [exact[each] for each in (cell, cell.strip()) if each in exact][:1]
            meant = meant or loose.get(key(cell)) or loose.get(_as_value(cell, mark), [])
            if len(meant) > 1:
                raise InputError(
                    f"{self.where(int((codes == code).argmax()))}: {cell!r} could be any of "
                    f"{meant}. Write it as one of them."
                )
            new = cell.strip() if isinstance(known[0], str) else _as_value(cell, mark)
            found.append(meant[0] if meant else np.nan if key(cell) in missing_values else new)
        return pd.Series(np.array([*found, np.nan], dtype=object)[codes]).infer_objects()

    def texts(self, tidy: bool = True) -> pd.Series:
        """Unless `tidy`, they are untouched, but for empty cells and the user's own spellings."""
        cells, missing = (self.trimmed, _MISSING_TEXTS) if tidy else (self.cells, ())
        column = _without(cells, [*missing, *self.missing], self.trimmed).to_pandas()
        return column.where(column.notna() & (column != ""), np.nan)

    def truths(self) -> pd.Series:
        values = self.numbers(".")
        return values.map({0: False, 1: True}) if values.hasnans else values.astype(bool)

    def dates(self) -> pd.Series:
        cells = self.present.to_pandas()
        dates = pd.to_datetime(cells, format="ISO8601", errors="coerce")
        if (wrong := (dates.isna() & cells.notna()).to_numpy()).any():
            at = int(wrong.argmax())
            raise InputError(f"{self.where(at)}: {cells[at]!r} is no date. Write it as 2024-01-31.")
        return dates


def _as_value(cell: str, mark: str) -> float | bool | str:
    try:
        return float(cell.replace(mark, "."))
    except ValueError:
        return _TRUTHS.get(key(cell), cell.strip())


def decimal_mark(columns: Iterable[Text], point_is_usual: bool) -> str:
    """The mark under which all these numbers make sense. 1,234 makes sense under both."""
    proof: dict[str, str] = {}
    ambiguous = ""
    for column in columns:
        cells = column.present
        fits = {mark: _matches(cells, _grammar(mark)) for mark in ".,"}
        for mark, other in (".,", ",."):
            if mark not in proof and (at := _first(pc.and_not(fits[mark], fits[other]))) >= 0:
                proof[mark] = f"{column.where(at)} has {cells[at].as_py()!r}"
        marked = _matches(cells, "," if point_is_usual else "[.,]")
        if not ambiguous and (at := _first(pc.and_(pc.and_(*fits.values()), marked))) >= 0:
            ambiguous = f"{column.where(at)}: {cells[at].as_py()!r}"
    if len(proof) > 1:
        raise InputError(f"{proof['.']}, but {proof[',']}. Use one decimal mark throughout.")
    if ambiguous and not proof:
        raise InputError(
            f"{ambiguous} could have decimals or thousands. "
            "Settle it with --decimal . or --decimal ,"
        )
    return next(iter(proof), ".")
