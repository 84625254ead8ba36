"""A model's signature: the names, order and dtypes of the columns that it is served."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.core.aliases import Record, TableLike
from paribus.core.arrays import Name, dense
from paribus.core.errors import ModelError
from paribus.models.categories import as_pandas

_DTYPES = {"double": "float64", "float": "float32", "long": "int64", "integer": "int32"}
_FLOATS = ("float32", "float64")


@dataclass(frozen=True)
class SignatureColumn:
    """`kind` is a numpy dtype for a number, and otherwise MLflow's own word."""

    name: Name | None
    kind: str
    required: bool = True

    @property
    def is_numeric(self) -> bool:
        return self.kind in _DTYPES.values()

    def cast(self, values: pd.Series) -> pd.Series:
        if self.kind == "string":
            return values.astype(object) if values.dtype == "category" else values
        if not self.is_numeric or values.dtype == self.kind:
            return values
        numbers = pd.Series(dense(values), values.index)
        if self.kind in _FLOATS:
            return numbers.astype(self.kind)
        present = numbers if self.required else numbers.dropna()
        if not ((present % 1 == 0) & (present.abs() <= np.iinfo(self.kind).max)).all():
            raise ModelError(
                f"The model's signature takes only whole numbers ({self.kind}) for "
                f"{values.name!r}. Give it no others, and make it an integer in the schema."
            )
        return numbers if numbers.hasnans else numbers.astype(self.kind)


@dataclass(frozen=True)
class Signature:
    """Either `columns`, or the dtype of one `tensor` that holds them all, or neither."""

    columns: tuple[SignatureColumn, ...] = ()
    tensor: str | None = None

    @classmethod
    def of(cls, metadata: Record) -> "Signature":
        specs = json.loads((metadata.get("signature") or {}).get("inputs") or "[]")
        if len(specs) == 1 and "tensor-spec" in specs[0]:
            return cls(tensor=specs[0]["tensor-spec"]["dtype"])
        return cls(tuple(map(_column, specs)))

    @property
    def names(self) -> tuple[Name, ...] | None:
        names = tuple(each.name for each in self.columns if each.name is not None)
        return names or None

    def cast(self, rows: TableLike) -> TableLike:
        """The rows as a model server hands them on, after it has parsed a request."""
        rows = as_pandas(rows)
        if self.tensor in _FLOATS and isinstance(rows, pd.DataFrame | np.ndarray):
            return rows.astype(self.tensor)
        if not self.columns:
            return rows
        frame = pd.DataFrame(dense(rows) if hasattr(rows, "toarray") else rows)
        frame = frame.set_axis(self.names or frame.columns, axis=1)
        return pd.DataFrame(
            {name: each.cast(frame[name]) for name, each in zip(frame, self.columns, strict=True)}
        )

    def rounded(self, rows: TableLike) -> frozenset[int]:
        """The columns of these rows that the cast rounds to float32."""
        rows = as_pandas(rows)
        width = rows.shape[1]
        kinds = [each.kind for each in self.columns] or [self.tensor or ""] * width
        held = list(rows.dtypes) if isinstance(rows, pd.DataFrame) else [rows.dtype] * width
        return frozenset(at for at in range(width) if kinds[at] == "float32" != str(held[at]))


def _column(spec: Record) -> SignatureColumn:
    kind = spec["tensor-spec"]["dtype"] if "tensor-spec" in spec else spec["type"]
    return SignatureColumn(spec.get("name"), _DTYPES.get(kind, kind), spec.get("required", True))
