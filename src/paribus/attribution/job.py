"""What an attribution method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from scipy import ndimage

from paribus.core import draws
from paribus.core.aliases import (
    TableLike,
)
from paribus.core.arrays import Array, blocks
from paribus.core.errors import InputError, one_of
from paribus.data import paths
from paribus.data.rows import PandasRows, Rows
from paribus.data.table import Table
from paribus.ir.output import batch_size
from paribus.study.study import Study

BACKGROUND_ROWS = 100
BackgroundName = Literal["zero", "mean", "minimum", "blur"]
BackgroundLike: TypeAlias = BackgroundName | TableLike | None


@dataclass(frozen=True)
class Background:
    """Baseline rows, in the codes of the study's table. Without `values`, each image's own blur."""

    values: Array | None
    record: str | list[int]

    @property
    def is_drawn(self) -> bool:
        return isinstance(self.record, list)

    def of(self, row: Array, table: Table) -> Array:
        if self.values is not None:
            return self.values
        size = [8 if side in paths.plane_of(table.shape) else 1 for side in table.shape]
        return np.asarray(
            ndimage.uniform_filter(row.reshape(table.shape), size, mode="mirror")
        ).reshape(1, -1)

    def means(self, table: Table) -> Array:
        """The baseline's mean for each cell of the table, missing and infinite values aside."""
        if self.values is None:
            return np.vstack([self.of(row, table) for row in table.values])
        return np.broadcast_to(_column_means(self.values), table.values.shape)


def _column_means(values: Array) -> Array:
    with np.errstate(invalid="ignore"):
        known = np.isfinite(values)
        return np.asarray(np.where(known, values, 0).sum(axis=0) / known.sum(axis=0))


def choose_background(study: Study, given: BackgroundLike) -> Background:
    reference = study.reference.values
    if given is None:
        rows = draws.sample(len(reference), BACKGROUND_ROWS, study.seed)
        return Background(reference[rows], rows.tolist())
    if not isinstance(given, str):
        other = study.table_of(as_one_or_more(given, study.table.rows), "background")
        return Background(other.values, f"{len(other)} rows given, with hash {other.rows.digest()}")
    one_of("background", given, get_args(BackgroundName))
    if given == "blur":
        if study.table.kind.plane(study.table.shape) is None:
            raise InputError("Only images can be blurred. Choose another background.")
        return Background(None, given)
    by_name = {"zero": np.zeros(reference.shape[1]), "minimum": np.fmin.reduce(reference)}
    baseline = by_name.get(given, _column_means(reference))
    # A category has no zero or mean: it gets its commonest level.
    for column in study.table.levels:
        codes = reference[~np.isnan(reference[:, column]), column].astype(np.int64)
        baseline[column] = np.bincount(codes).argmax() if len(codes) else np.nan
    return Background(baseline[None], given)


def as_one_or_more(data: TableLike, like: Rows | None) -> TableLike:
    """A single row without its first axis, as a table of one row; anything else as it is."""
    if isinstance(data, Rows):
        return data
    if isinstance(data, pd.Series):
        frame = data.to_frame().T.infer_objects()
        if isinstance(like, PandasRows):
            levelled = like.data.select_dtypes("category").columns.intersection(frame.columns)
            frame = frame.astype(dict.fromkeys(levelled, "category"))
        return frame
    data = np.asarray(data) if isinstance(data, list | tuple) else data
    axes = len(like.data.shape) if like else 2
    return data[None] if len(getattr(data, "shape", ())) == axes - 1 else data


@dataclass
class ExplanationJob:
    """Some rows that all follow one column of the output. It counts the model's evaluations."""

    study: Study
    table: Table
    background: Background
    column: int
    steps: int | None = None
    samples: int | None = None
    evaluations: int = 0

    def ask(self, rows: Rows) -> Array:
        self.evaluations += len(rows)
        return self.study.oracle(rows, np.full(len(rows), self.column))

    def at(self, values: Array) -> Array:
        """The output for rows that hold these values and codes."""
        parts = blocks(len(values), batch_size(self.table.rows))
        return np.concatenate([self.ask(self.study.table.decode(values[part])) for part in parts])

    def expected(self) -> Array:
        """The mean output over the background, for each row."""
        if self.background.values is None:
            return self.at(self.background.means(self.table))
        return np.full(len(self.table), self.at(self.background.values).mean())

    def baselines(self, row: int) -> Array:
        return self.background.of(self.table.values[row], self.table)

    def rng(self, row: int) -> np.random.Generator:
        """Each row has random numbers of its own, whichever rows are explained with it."""
        return np.random.default_rng([self.study.seed, int(self.table.positions[row])])


@dataclass(frozen=True)
class MethodOutput:
    """One line of `values` per row. A method that explains the trees' `raw` score, or a module's
    `own_scale`, says so. One with a baseline of its own gives its `expected` output."""

    values: Array
    raw: bool = False
    expected: float | None = None
    notes: list[str] = field(default_factory=list)
    own_scale: str | None = None


@dataclass(frozen=True)
class Method:
    """`why_unsupported` gives the reason why a model is not for this method, or "". A `slow`
    method runs on a sample in an audit, and a few rows at a time unless it takes them `whole`. A
    `complete` one should add up, to within the `allowance`, a share of the output's span, and gives
    the remedy for when it does not. `caveats` finds other faults in the values for some rows."""

    run: Callable[[ExplanationJob], MethodOutput]
    why_unsupported: Callable[[Study], str] = lambda _: ""
    slow: bool = True
    complete: str = ""
    allowance: float = 1e-3
    caveats: Callable[[ExplanationJob, Array], list[str]] = lambda *_: []
    whole: bool = False
