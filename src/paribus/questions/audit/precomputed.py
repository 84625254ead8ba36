"""Attributions that the user brings, matched with the rows, features and class under study."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paribus.attribution.attribute import Attributions
from paribus.attribution.completeness import AttributionSums
from paribus.attribution.job import Background, ExplanationJob
from paribus.core.aliases import (
    TableLike,
)
from paribus.core.arrays import Array, dense
from paribus.core.errors import InputError, warn
from paribus.data import paths
from paribus.data.rows import Rows, as_rows
from paribus.data.table import Axis
from paribus.study import matching
from paribus.study.study import Study

if TYPE_CHECKING:
    import shap

_SCALE = re.compile("^(probability|raw score|prediction)")


class Precomputed:
    """`what` names them in messages."""

    def __init__(self, study: Study, axes: list[Axis], background: Background, what: str) -> None:
        self.study, self.axes, self.background, self.what = study, axes, background, what
        self.notes: list[str] = []
        self.suspected = False

    def _caution(self, message: str) -> None:
        self.notes.append(f"{self.what} {message}")
        self.suspected = True
        warn(self.notes[-1])

    def cells(self, given: Attributions | TableLike) -> Array:
        """One number for each cell of the study's table, or NaN."""
        if isinstance(given, Attributions):
            values = self._placed(self._rows(self._of_result(given)))
            # Whatever the method, a sum less its residual is the gap that was to be explained.
            sums = np.nansum(given.values.reshape(len(values), -1), axis=1) - given.residuals
            self._compare(sums, claimed=True, drawn=None if self.background.is_drawn else False)
            for caveat in given._settings.get("doubts", []):
                self._caution(f"is in doubt: {caveat}")
            return values
        claimed = getattr(given, "base_values", None) is not None
        rows = self._rows(self._of_explanation(given) if hasattr(given, "base_values") else given)
        values = self._placed(rows)
        whole = self._of_all_features(rows, values)
        if np.isfinite(whole).all() and (claimed or whole.min() < 0):
            self._compare(whole.sum(axis=1), claimed, self.background.is_drawn)
        return values

    def _rows(self, given: Attributions | TableLike) -> Rows:
        return self._in_order(as_rows(given, self.what))

    def _of_all_features(self, rows: Rows, values: Array) -> Array:
        """A frame may also hold the features that are not audited, which the sums need."""
        names = self.study.table.rows.names
        if not (rows.named and self.study.table.rows.named and set(names) <= set(rows.names)):
            return values
        columns = (rows.column(rows.names.index(name)) for name in names)
        return np.transpose([dense(pd.to_numeric(each, errors="coerce")) for each in columns])

    def _compare(self, sums: Array, claimed: bool, drawn: bool | None) -> None:
        """Without `drawn`, any baseline will do, since the attributions bring their own."""
        if self.suspected:
            return
        study = self.study
        found = AttributionSums(
            study, np.arange(len(sums)), sums, study.predictions - self._expected()
        )
        caveat = found.of_another_output() or found.of_another_model(claimed)
        if caveat := caveat or ("" if drawn is None else found.of_another_baseline(drawn)):
            self._caution(caveat)

    def _expected(self) -> Array:
        study, expected = self.study, np.empty(len(self.study.table))
        for column in np.unique(study.columns).tolist():
            rows = np.flatnonzero(study.columns == column)
            expected[rows] = ExplanationJob(
                study, study.table.take(rows), self.background, column
            ).expected()
        return expected

    def _placed(self, rows: Rows) -> Array:
        study, table, axes = self.study, self.study.table, self.axes
        columns, values = [axis.column for axis in axes], np.full(table.values.shape, np.nan)
        if rows.named and table.rows.named:
            rows = matching.aligned(rows, [axis.name for axis in axes], None, self.what)
            values[:, columns] = np.transpose([dense(rows.column(at)) for at in range(len(axes))])
            return values
        array = dense(rows.data)
        if array.shape[1:] == (len(study.given.names),) and table.columns:
            return array[:, [study.given.names.index(name) for name in table.rows.names]]
        if array.shape[1:] == table.shape:
            return array.reshape(len(array), -1)
        if not table.columns and (maps := paths.enlarged(array, table.shape)) is not None:
            return maps
        if array.shape[1:] == (len(axes),) and min(columns) >= 0:
            values[:, columns] = array
            return values
        raise InputError(
            f"{self.what} has shape {array.shape}, and X has {(len(table), *table.shape)}. Give "
            "one number per row and feature, for the class under study."
        )

    def _require_length(self, count: int) -> None:
        if count != len(self.study.table):
            raise InputError(
                f"{self.what} has {count:,} rows, and X has {len(self.study.table):,}. Give one "
                "for each."
            )

    def _in_order(self, rows: Rows) -> Rows:
        """By index, if that has the labels of X in another order."""
        self._require_length(len(rows))
        given_ids, ids = rows.ids, self.study.ids
        shuffled = given_ids.is_unique and not given_ids.equals(ids) and given_ids.isin(ids).all()
        if not (rows.named and shuffled):
            return rows
        if given_ids.equals(pd.RangeIndex(len(given_ids))):
            self._caution("is matched with X by position, since its index only counts its rows.")
            return rows
        return rows.take(given_ids.get_indexer(ids))

    def _of_result(self, given: Attributions) -> TableLike:
        study, values = self.study, given.values
        self._require_length(len(values))
        if _SCALE.sub("", given.output) != _SCALE.sub("", study.output.words()):
            raise InputError(
                f"{self.what} explains the {given.output}, and the audit is of the "
                f"{study.output.words()}. Give both the same output."
            )
        table = given._tables["main"]
        if not self._is_of_these_rows(given._provenance["data_hash"]):
            if table["id"][:: len(table) // len(values)].tolist() != study.ids.tolist():
                raise InputError(f"{self.what} explains other rows than X. Give both the same.")
            self._caution("was made from other data than X, or from X in other types.")
        return self._named(values, table["feature"][: values[0].size].tolist())

    def _is_of_these_rows(self, digest: str) -> bool:
        """Derived columns may have been recomputed for the study, in their last digits."""
        rows, given = self.study.table.rows, self.study.given
        places = [given.names.index(name) for name in rows.names if name in given.names]
        return digest == rows.digest() or (bool(places) and digest == given.select(places).digest())

    def _of_explanation(self, explanation: "shap.Explanation") -> TableLike:
        study, values = self.study, np.asarray(explanation.values)
        self._require_length(len(values))
        by_class = values.shape[1 + len(study.table.shape) :] == (len(study.output.classes),)
        if by_class:
            values = values[np.arange(len(values)), ..., study.columns]
        if explanation.base_values is not None and study.output.column is not None:
            values = values * self._sign(values.reshape(len(values), -1).sum(axis=1))
        return self._named(values, explanation.feature_names)

    def _sign(self, sums: Array) -> float:
        """An Explanation does not say its class, but on any scale its sums follow that class."""
        outputs, words = self.study.predictions, self.study.output.words()
        if len(sums) < 3 or not (np.ptp(sums) > 0 and np.ptp(outputs) > 0):
            return 1.0
        agreement = pd.Series(sums).corr(pd.Series(outputs), method="spearman")
        if agreement < -0.9 and len(self.study.output.classes) == 2:
            self.notes.append(f"{self.what} explains the other class, so its signs were turned.")
            return -1.0
        if agreement < 0.6:
            self._caution(
                f"does not add up to the {words}. It may explain another model, or other rows or "
                "classes. Compute it again for these."
            )
        return 1.0

    def _named(self, values: Array, names: Any) -> Array | pd.DataFrame:
        """As a frame with the index of X, if these names cover its columns."""
        rows = self.study.table.rows
        named = rows.named and values.ndim == 2 and names is not None
        if named and set(map(str, rows.names)) <= set(map(str, names)):
            return pd.DataFrame(values, self.study.ids, list(names))
        return values
