"""Rows seen through a schema: a matrix of numbers, and the way back to the user's own types."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from paribus.core import draws
from paribus.core.aliases import Level
from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import InputError
from paribus.data import paths
from paribus.data.changes import UNCHANGED
from paribus.data.channels import Scales
from paribus.data.columns import days_in, from_days, level_numbers, numbers_in, plain
from paribus.data.domain import ENDLESS, Axis, Domain
from paribus.data.feature import TIMES, Feature, is_movable
from paribus.data.kinds import InputKind
from paribus.data.lattice import Lattice
from paribus.data.rows import ArrayRows, Rows
from paribus.data.schema import Schema

__all__ = ["ENDLESS", "Axis", "Table"]

PixelRange = tuple[float, float] | tuple[Array, Array]
"""The ends for all numbers of a row, or for each."""


class Table:
    """`values` has one float per cell: a number, or a code into that column's `levels`.

    A column's levels are the schema's, followed by any others that its rows hold. `positions`
    says where each row stands in the user's whole table. Pixels that a patch or noise shifts stay
    within `pixel_range`, which is that of their channel if there are `scales`. `untaken` are the
    user's other columns. Those that are `computed` may hold an infinity, as derived ones may,
    though the schema has no formula for them.
    """

    def __init__(
        self,
        rows: Rows,
        schema: Schema,
        like: "Table | None" = None,
        computed: frozenset[Name] = frozenset(),
    ) -> None:
        self.rows = rows
        self.computed: frozenset[Name] = like.computed if like else computed
        self.positions: Array = np.arange(len(rows))
        self.axes: list[Axis] = []
        self.levels: dict[int, Array] = {}
        self.values: Array
        self.pixel_range: PixelRange = ENDLESS
        self.scales: Scales | None = None
        self.untaken: frozenset[Name] = frozenset()
        if not rows.kind.has_columns:
            feature = schema[rows.names[0]]
            self.values = _pixels(rows)
            self.axes.append(_numeric_axis(feature, rows.data.dtype, -1))
            self.scales = Scales.of(schema, rows.data)
            if self.scales is not None:
                self.pixel_range = self.scales.low, self.scales.high
            elif rows.data.dtype.kind == "f":
                low, high = float(self.values.min()), float(self.values.max())
                self.pixel_range = min(feature.low, low), max(feature.high, high)
            return
        self.values = np.empty((len(rows), len(rows.names)), order="F")
        for position, name in enumerate(rows.names):
            self._add(position, schema.get(name) or Feature(name, "fixed"), like)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row."""
        return tuple(self.rows.data.shape[1:])

    @property
    def kind(self) -> InputKind:
        return self.rows.kind

    @property
    def domain(self) -> Domain:
        return Domain.of(self.rows, self.axes, self.levels, self.values)

    @property
    def columns(self) -> Sequence[Axis]:
        """The axes that are single cells of a row."""
        return self.kind.columns(self.axes)

    def _add(self, position: int, feature: Feature, like: "Table | None") -> None:
        column = self.rows.column(position).rename(feature.name)
        if feature.numeric:
            computed = feature.derived is not None or feature.name in self.computed
            values = (
                dense(column)
                if computed and column.dtype.kind in "iufb"
                else (days_in if feature.kind in TIMES else numbers_in)(column)
            )
            if values is None:
                raise InputError(
                    f"The schema says that {feature.name!r} is {feature.kind}, but its column is "
                    f"of type {column.dtype}. Convert it, or change its kind."
                )
            self.values[:, position] = values
            self.axes.append(_axis_of(feature, column.dtype, position, values))
            if is_movable(feature):
                _require_whole(
                    self.axes[-1],
                    values[~np.isin(values, feature.special)] if feature.special else values,
                )
        else:
            known = like.levels[position][:-1] if like else feature.levels
            self.values[:, position], self.levels[position] = _codes(column, list(known))
            self.axes.append(Axis(feature, Lattice(integer=True), position))

    def take(self, positions: Array | slice) -> "Table":
        part = copy.copy(self)
        rows = (
            np.arange(*positions.indices(len(self))) if isinstance(positions, slice) else positions
        )
        part.rows, part.values = self.rows.take(rows), self.values[positions]
        part.positions = self.positions[positions]
        return part

    def position_on(self, axis: Axis) -> Array:
        if axis.path is None:
            return self.values[:, axis.column]
        return np.full(len(self), axis.change.origin if axis.change else 0.0)

    def untouched(self, axis: Axis) -> Array:
        """The rows that stay the same for the model, at every level of this axis."""
        if axis.change:
            return axis.change.untouched(self.rows, self.positions)
        return self.rows.untouched(axis.column)

    def direction(self, axis: Axis, which: Array) -> Array:
        """What one unit of a path's t adds to each of these rows."""
        return paths.direction(axis.line, self.values[which], self.shape, self.positions[which])

    def numbers(self, column: Name) -> Array:
        """A column's own numbers, by its position, also where they are the levels of a category."""
        values = self.values[:, int(column)]
        if int(column) not in self.levels:
            return values.astype(np.float64, copy=False)
        numbers = np.append(level_numbers(self.levels[int(column)][:-1]), np.nan)
        return np.asarray(numbers[np.nan_to_num(values, nan=-1).astype(np.int64)])

    def cells(self, column: int, values: Array) -> Array:
        """Numbers as they are, and codes as their levels."""
        if column not in self.levels:
            return values
        return self.levels[column][np.nan_to_num(values, nan=-1).astype(np.int64)]

    def labels(self, axis: Axis, values: Array) -> Array:
        """What a user calls these positions, if they are no plain amounts; else None."""
        labels = np.full(len(values), None, dtype=object)
        if axis.change and axis.ordered:
            labels[(values == axis.change.origin) & axis.change.is_origin_outside] = UNCHANGED
        elif axis.change:
            labels = np.fromiter(axis.feature.levels, object)[values.astype(np.int64)]
        elif axis.column in self.levels:
            levels = np.array([*map(plain, self.levels[axis.column][:-1]), None], dtype=object)
            labels = levels[np.nan_to_num(values, nan=-1).astype(np.int64)]
        elif axis.feature.kind in TIMES:
            known = np.isfinite(values)
            labels[known] = from_days(values[known], axis.feature.kind == "date").to_numpy(object)
        for code, hole in zip(axis.feature.special, axis.lattice.holes, strict=False):
            labels[values == hole] = code
        return labels

    def moved(self, which: Array, axis: Axis, to: Array) -> Rows:
        """The rows `which`, each moved to a position on the axis."""
        if axis.path is None:
            return self.rows.take(which).replace({axis.column: self.cells(axis.column, to)})
        if axis.change:
            return axis.change.moved(self.rows.take(which), self.positions[which], to)
        flat, step = self.values[which], self.direction(axis, which)
        if isinstance(axis.path, paths.Noise):
            inside = np.flatnonzero(step.any(axis=0))
            noise = draws.uniform(axis.seed, self.positions[which, None], to[:, None], inside)
            flat[:, inside] += (
                step[:, inside] * axis.amplitude * (2 * noise - 1) * (to[:, None] > 0)
            )
        else:
            flat += step * to[:, None]
        assert isinstance(self.rows, ArrayRows)
        return self.rows.holding(flat.clip(*self.range_along(axis)))

    def range_along(self, axis: Axis) -> PixelRange:
        """Where pixels saturate. An overlay leads to a picture that the user chose."""
        return self.pixel_range if isinstance(axis.path, paths.Patch | paths.Noise) else ENDLESS

    def unsaturated(self) -> "Table":
        """The same rows, whose every path is a straight line."""
        table = copy.copy(self)
        table.pixel_range = ENDLESS
        return table

    def decode(self, values: Array) -> Rows:
        """Rows of the user's type that hold these values. Integers may become floats."""
        rows = self.rows
        plain = not self.columns or (
            not self.levels and isinstance(rows, ArrayRows) and rows.data.dtype.kind == "f"
        )
        if plain and isinstance(rows, ArrayRows):
            return rows.holding(values)
        template = rows.take(np.zeros(len(values), dtype=np.int64))
        return template.replace({j: self.cells(j, values[:, j]) for j in range(values.shape[1])})


def _pixels(rows: Rows) -> Array:
    if rows.data.dtype.kind not in "iuf" or not np.isfinite(rows.data).all():
        what = "sequences" if rows.kind.channels else "images"
        raise InputError(f"The {what} must hold finite numbers only. Convert or fill the rest.")
    return np.asarray(rows.data.reshape(len(rows), -1), dtype=np.float64)


def _axis_of(feature: Feature, dtype: Any, position: int, values: Array) -> Axis:
    """Times move by whole days if they all are whole days."""
    if feature.kind not in TIMES:
        return _numeric_axis(feature, dtype, position)
    days = np.append(values[~np.isnan(values)], [feature.low, feature.high])
    return Axis(feature, Lattice(integer=bool((days == np.floor(days)).all())), position)


def _numeric_axis(feature: Feature, dtype: Any, position: int) -> Axis:
    """An integer dtype makes the feature an integer, and supplies the bounds that it lacks."""
    stored = np.dtype(getattr(dtype, "numpy_dtype", dtype))
    holds = ENDLESS
    if stored.kind in "iu":
        # A float rounds the largest 64-bit integer up, to one that is no longer held.
        holds = float(np.iinfo(stored).min), np.floor(np.nextafter(np.iinfo(stored).max + 1.0, 0))
        low, high = np.nan_to_num([feature.low, feature.high], neginf=holds[0], posinf=holds[1])
        if stored.itemsize == 8:  # Too far away to pass for a bound.
            low, high = feature.low if stored.kind == "i" else low, feature.high
        feature = dataclasses.replace(feature, kind="integer", low=float(low), high=float(high))
    precision = stored.type if stored.kind == "f" and stored.itemsize < 8 else np.float64
    holes = tuple(float(precision(code)) for code in feature.special)
    listed = sorted({float(precision(value)) for value in feature.values})
    lattice = Lattice(feature.kind == "integer", precision, holes, tuple(listed))
    return Axis(feature, lattice, position, holds=holds)


def _require_whole(axis: Axis, values: Array) -> None:
    if axis.lattice.integer and (broken := values - np.floor(values) > 0).any():
        raise InputError(
            f"The schema says that {axis.name!r} is an integer, but the row at position "
            f"{int(broken.argmax())} holds {values[broken.argmax()]}. Round it, or give the "
            "feature the kind 'continuous'."
        )


def _codes(column: pd.Series, known: list[Level]) -> tuple[Array, Array]:
    """Each cell's code, and the levels. The last level is the column's own kind of missing
    value."""
    try:
        found, seen = pd.factorize(column)
        cells = list(seen)
        lookup = {level: code for code, level in enumerate(known)}
        codes = [lookup.setdefault(level, len(lookup)) for level in cells]
        levels = list(lookup)
    except TypeError:  # Cells such as lists have no hash, so each is a level of its own.
        found, levels = np.arange(len(column)), [*known, *column]
        codes = list(range(len(known), len(levels)))
    missing = column.iloc[int(found.argmin())] if found.min() < 0 else np.nan
    as_objects = np.fromiter([*levels, missing], dtype=object, count=len(levels) + 1)
    return np.array([*codes, np.nan], dtype=np.float64)[found], as_objects
