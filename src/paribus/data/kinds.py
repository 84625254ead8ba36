"""The kinds of input. What differs between a table, images and texts is asked of `rows.kind`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError
from paribus.data import paths, sequences
from paribus.data.channels import PIXELS

T = TypeVar("T")
RowShape = tuple[int, ...]
_NARROW = 28
"""The side of an MNIST digit. Few pictures are narrower."""


@dataclass(frozen=True)
class Workload:
    """How much work suits a kind of input. None leaves the amount to the method."""

    batch_cells: int
    """Numbers in one call of the model."""
    task_rows: int
    """Rows in one task."""
    threads: int | None
    """The most threads that are of use, beside those that the model brings."""
    check_rows: int
    """Made-up rows in the self-check."""
    repeated_rows: int
    """Rows of a batch that are asked twice, at the least, when it is checked."""
    curve_points: int
    """Queries for the curve in a figure."""
    audit_rows: int
    """Rows on which an audit runs a slow method."""
    lime_draws_per_cell: int
    """At least this many of LIME's draws for each number in a row."""
    finest_steps: int
    """Steps of Integrated Gradients when a twin is verified."""
    exact_integrals: bool
    """Whether the path between two rows has few enough pieces to follow each."""


class InputKind(ABC):
    """What a row is made of. A *cell* is one number of a flattened row.

    With `has_columns`, each cell is a feature of its own. Otherwise the schema has one feature for
    all cells, and a row moves along paths.
    """

    has_columns: bool
    is_table = False
    is_pictured = False
    """Whether a row is an image."""
    channels: tuple[str, ...] = ()
    """The names of a sequence's channels."""
    budget: Workload

    @abstractmethod
    def feature_names(self, shape: RowShape) -> tuple[Name, ...]:
        """The schema's features, for an array whose rows have this shape."""

    @abstractmethod
    def values_of(self, data: Array, feature: int) -> Array:
        """All the values of one of those features."""

    @abstractmethod
    def per_cell(self, features: Sequence[T], cell: int) -> T:
        """Of one item for each feature, the one that belongs to a cell."""

    @abstractmethod
    def columns(self, features: Sequence[T]) -> Sequence[T]:
        """Of one item for each feature, those whose feature is a single cell."""

    @abstractmethod
    def cell_names(self, names: Sequence[Name], cells: int) -> Sequence[Name]:
        """What results call each cell."""

    @abstractmethod
    def grouped(self, names: Sequence[Name], cells: Array) -> dict[str, Array]:
        """Some cells, in the groups that a message would name."""

    @abstractmethod
    def default_paths(self, shape: RowShape) -> Sequence[paths.Path]:
        """What moves, beside the columns, if the user names no features."""

    @abstractmethod
    def path_to(self, feature: object, shape: RowShape) -> paths.Path | None:
        """The path that the user means by this feature, or None if it is a column's name."""

    @abstractmethod
    def is_one_feature(self, features: tuple[object, ...]) -> bool:
        """Whether a tuple names one feature, and not several."""

    @abstractmethod
    def plane(self, shape: RowShape) -> tuple[int, int] | None:
        """A row's height and width, if it can be shown and blurred as a picture."""

    @abstractmethod
    def cell_scales(self, values: Array) -> Array:
        """For each cell, the unit in which noise is added."""

    def box_name(self, box: tuple[int, int, int, int], shape: RowShape) -> str:
        """For the top, bottom, left and right of a rectangle in a row's plane, as in a slice."""
        top, bottom, left, right = box
        return f"rows {top}-{bottom - 1}, columns {left}-{right - 1}"

    @abstractmethod
    def expected(self, shape: RowShape) -> str:
        """What the model has to take, for the message when it fails."""


class Tabular(InputKind):
    has_columns = True
    is_table = True
    budget = Workload(
        batch_cells=4_000_000,
        task_rows=8_192,
        threads=None,
        check_rows=128,
        repeated_rows=64,
        curve_points=240,
        audit_rows=100,
        lime_draws_per_cell=5,
        finest_steps=2_000,
        exact_integrals=True,
    )

    def feature_names(self, shape: RowShape) -> tuple[Name, ...]:
        return tuple(range(shape[0]))

    def values_of(self, data: Array, feature: int) -> Array:
        return data[:, feature]

    def per_cell(self, features: Sequence[T], cell: int) -> T:
        return features[cell]

    def columns(self, features: Sequence[T]) -> Sequence[T]:
        return features

    def cell_names(self, names: Sequence[Name], cells: int) -> Sequence[Name]:
        return names

    def grouped(self, names: Sequence[Name], cells: Array) -> dict[str, Array]:
        return {repr(names[cell]): np.array([cell]) for cell in cells}

    def default_paths(self, shape: RowShape) -> Sequence[paths.Path]:
        return ()

    def path_to(self, feature: object, shape: RowShape) -> paths.Path | None:
        return None

    def is_one_feature(self, features: tuple[object, ...]) -> bool:
        return False

    def plane(self, shape: RowShape) -> tuple[int, int] | None:
        return None

    def cell_scales(self, values: Array) -> Array:
        deviations = np.ma.masked_invalid(values).std(axis=0).filled(0)
        return np.where(deviations > 0, deviations, 1)

    def expected(self, shape: RowShape) -> str:
        return "these columns and types, and every value within the schema"


class Images(InputKind):
    has_columns = False
    is_pictured = True
    budget = Workload(
        batch_cells=1_000_000,
        task_rows=4,
        threads=1,
        check_rows=2,
        repeated_rows=2,
        curve_points=24,
        audit_rows=10,
        lime_draws_per_cell=0,
        finest_steps=500,
        exact_integrals=False,
    )

    def feature_names(self, shape: RowShape) -> tuple[Name, ...]:
        return (PIXELS,)

    def values_of(self, data: Array, feature: int) -> Array:
        return data.ravel()

    def per_cell(self, features: Sequence[T], cell: int) -> T:
        return features[0]

    def columns(self, features: Sequence[T]) -> Sequence[T]:
        return ()

    def cell_names(self, names: Sequence[Name], cells: int) -> Sequence[Name]:
        return range(cells)

    def grouped(self, names: Sequence[Name], cells: Array) -> dict[str, Array]:
        return {"some pixels": cells}

    def default_paths(self, shape: RowShape) -> Sequence[paths.Path]:
        return paths.tiles(shape, math.ceil(max(paths.plane_of(shape)) / 4))

    def path_to(self, feature: object, shape: RowShape) -> paths.Path | None:
        if not isinstance(feature, tuple):
            raise InputError(
                f"Images have no feature {feature!r}. Give a pixel as (row, column), "
                "or a Patch, an Overlay, a Noise or a Change. If X holds sequences, pass it as "
                "paribus.Sequences(X, channels)."
            )
        return paths.pixel(feature, shape)

    def is_one_feature(self, features: tuple[object, ...]) -> bool:
        return bool(features) and isinstance(features[0], int | np.integer)

    def plane(self, shape: RowShape) -> tuple[int, int] | None:
        return paths.plane_of(shape)

    def cell_scales(self, values: Array) -> Array:
        return np.full(values.shape[1], np.ptp(values))

    def expected(self, shape: RowShape) -> str:
        return f"a batch of images of shape {shape}, with the channels there"


class TimeSeries(Images):
    """Rows of shape (time, channels). Their paths are windows, each of one channel."""

    is_pictured = False

    def __init__(self, channels: Sequence[str]) -> None:
        self.channels = tuple(channels)

    def grouped(self, names: Sequence[Name], cells: Array) -> dict[str, Array]:
        channel = cells % len(self.channels)
        return {repr(self.channels[at]): cells[channel == at] for at in np.unique(channel)}

    def default_paths(self, shape: RowShape) -> Sequence[paths.Path]:
        names = sequences.windows(self.channels, shape[0], shape[0] / 4)
        return [sequences.window(name, self.channels, shape[0]) for name in names]

    def path_to(self, feature: object, shape: RowShape) -> paths.Path | None:
        if isinstance(feature, tuple):
            return paths.pixel(feature, shape)
        return sequences.window(feature, self.channels, shape[0])

    def cell_scales(self, values: Array) -> Array:
        ranges = np.ptp(values.reshape(-1, len(self.channels)), axis=0)
        return np.resize(np.where(ranges > 0, ranges, 1), values.shape[1])

    def box_name(self, box: tuple[int, int, int, int], shape: RowShape) -> str:
        start, stop, first, last = box
        names = self.channels[first:last]
        is_all = len(names) == len(self.channels) > 1
        return f"{'' if is_all else ', '.join(names)}[{start}:{stop}]"

    def expected(self, shape: RowShape) -> str:
        return f"a batch of shape (rows, {shape[0]} steps, {shape[1]} channels)"


class Texts(Tabular):
    """Each edit is a column of levels."""

    is_table = False
    budget = replace(Tabular.budget, repeated_rows=4)

    def expected(self, shape: RowShape) -> str:
        return "a list of strings"


TABULAR, IMAGES, TEXTS = Tabular(), Images(), Texts()


def kind_of(array: Array) -> InputKind:
    """A narrow row that is over twice as long as it is wide is taken for a sequence."""
    is_long = array.ndim == 3 and array.shape[1] > 2 * array.shape[2]
    if is_long and array.shape[2] < _NARROW and array.dtype != np.uint8:
        return TimeSeries(sequences.numbered(array.shape[2]))
    return IMAGES if array.ndim > 2 else TABULAR
