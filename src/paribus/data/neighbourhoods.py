"""Which axes are asked about, and how far each row may move along each."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.core.errors import Argument, InputError, NotExactError, amount, listing, unknown
from paribus.data import paths
from paribus.data.changes import Change, refuse_changes
from paribus.data.changing import Changing
from paribus.data.columns import as_days
from paribus.data.domain import Axis
from paribus.data.edits import Edit
from paribus.data.feature import Feature, is_movable
from paribus.data.inference import is_free_text
from paribus.data.kinds import TEXTS
from paribus.data.lattice import Lattice
from paribus.data.rows import FOR_TEXTS, ArrayRows
from paribus.data.table import Table
from paribus.data.texts import TextRows

FeatureLike = Name | tuple[int, ...] | paths.Path | Edit | Change
Features = Sequence[FeatureLike] | FeatureLike | None
Delta = Mapping[Name, float | timedelta] | float | timedelta | None


@dataclass(frozen=True)
class Neighbourhoods:
    """Arrays of shape (rows, axes). `left` and `right` are NaN for missing values and unordered
    axes, but equal where a row has no other level, as for a text that an edit does not touch.

    In the cells that are `gapped`, if any, a list or a requirement rules out values between.
    """

    axes: list[Axis]
    value: Array
    left: Array
    right: Array
    gapped: Array | None = None

    @cached_property
    def askable(self) -> Array:
        """Every cell but the missing values of numeric features. It must not be changed."""
        return np.asarray(~np.isnan(self.left) | [not axis.ordered for axis in self.axes])

    @property
    def single(self) -> Array:
        """The cells whose neighbourhood is one point."""
        single: Array = self.left == self.right
        for at, axis in enumerate(self.axes):
            if axis.feature.kind == "categorical" and len(axis.feature.levels) < 2:
                single[:, at] = (self.value[:, at] == 0) | (not axis.feature.levels)
        return single

    def require_no_code_inside(self, at: int) -> None:
        """A slope over whole numbers is exact only while it has every one of them."""
        axis = self.axes[at]
        low, high = axis.reach(np.where(self.askable[:, at], self.value[:, at], np.nan))
        if axis.lattice.integer and any(low.min() < c < high.max() for c in axis.lattice.holes):
            raise NotExactError("it has a special code between its whole numbers")

    def unlisted(self) -> "Neighbourhoods":
        """As if each column with listed values took all that lie between those too."""
        axes = [
            dataclasses.replace(axis, lattice=axis.lattice.plain) if axis.lattice.listed else axis
            for axis in self.axes
        ]
        return dataclasses.replace(self, axes=axes)

    def only(self, wanted: Array) -> "Neighbourhoods":
        if wanted.all():
            return self
        return dataclasses.replace(self, left=np.where(wanted, self.left, np.nan))

    def take(self, rows: Array | slice, axes: Sequence[int] | None = None) -> "Neighbourhoods":
        """A slice of the rows is a view."""
        arrays = [
            a[rows] for a in (self.value, self.left, self.right, self.gapped) if a is not None
        ]
        if axes is None or list(axes) == list(range(len(self.axes))):
            return Neighbourhoods(self.axes, *arrays)
        return Neighbourhoods([self.axes[axis] for axis in axes], *(a[:, axes] for a in arrays))


def choose_axes(table: Table, features: Features, takes_changes: bool = False) -> list[Axis]:
    if not takes_changes:
        refuse_changes(features)
    if features is None:
        axes = [axis for axis in table.columns if is_movable(axis.feature)]
        axes += [_path_axis(table, path) for path in table.kind.default_paths(table.shape)]
    else:
        single = (
            isinstance(features, str)
            or not isinstance(features, Iterable)
            or (isinstance(features, tuple) and table.kind.is_one_feature(features))
        )
        chosen: Any = [features] if single else features
        axes = [axis_for(table, feature) for feature in chosen]
    names = [axis.name for axis in axes]
    if not names:
        raise InputError("There is no feature to ask about. Name at least one that can move.")
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(f"The features name {listing(twice)} more than once. Name each once.")
    return axes


def axis_for(table: Table, feature: Any) -> Axis:
    if isinstance(rows := table.rows, TextRows) and rows.has_column(feature):
        feature = _as_category(rows, feature)
    if isinstance(feature, Change):
        changing = Changing(feature, table.rows)
        return Axis(changing.feature, Lattice(integer=feature.between is None), path=changing)
    if isinstance(feature, Edit) and table.kind is not TEXTS:
        raise InputError(f"The edit {feature.name!r} needs texts. {FOR_TEXTS}")
    path = feature if isinstance(feature, paths.Path) else table.kind.path_to(feature, table.shape)
    if path is not None:
        return _path_axis(table, path)
    names = [axis.name for axis in table.axes]
    if isinstance(feature, str) and feature in table.untaken and feature not in names:
        raise InputError(
            f"The model does not take {feature!r}, so moving it changes nothing. Leave it out. To "
            "see how its groups fare, give it as ",
            Argument("by"),
            ".",
        )
    axis = table.axes[position_of(feature, names)]
    if not is_movable(axis.feature):
        raise InputError(_why_unmoved(table, axis))
    return axis


def _as_category(rows: TextRows, column: Name) -> Change:
    """A column that is named beside edits takes each of the values that it has in X."""
    levels = list(dict.fromkeys(rows.texts_in(column))) if column in rows.layout.texts else []
    if not levels or is_free_text(len(levels), len(rows)):
        raise InputError(
            f"{column!r} is no category. Ask about it in a call without edits, or give the values "
            "to try as a Change."
        )
    return Change(str(column), _set_to, levels, column=column)


def _set_to(cell: object, level: object) -> object:
    return level


def _why_unmoved(table: Table, axis: Axis) -> str:
    feature = axis.feature
    if feature.derived:
        return (
            f"{axis.name!r} is derived as {feature.derived}, and is never moved itself. Ask about "
            f"its inputs. To move it alone, say edit({axis.name!r}, independent=True) in a schema."
        )
    for group in table.axes:
        if str(axis.name) in map(str, group.feature.columns):
            return f"{axis.name!r} is one level of {group.name!r}. Ask about that feature."
    if feature.kind == "offset":
        return f"{axis.name!r} is an offset, which is held fixed. Choose another feature."
    return (
        f"{axis.name!r} is held fixed, as free text is. To ask about it, give it the kind "
        "'categorical' and its levels in a schema."
    )


def position_of(feature: Any, names: Sequence[Any], what: str = "feature") -> int:
    name: Any = feature.name if isinstance(feature, paths.Path | Edit | Change) else feature
    if isinstance(name, tuple) and name not in names:
        name = "pixel " + ",".join(map(str, name))
    if name in names:
        return names.index(name)
    texts = [str(known) for known in names]
    if str(name) in texts:
        return texts.index(str(name))
    raise unknown(what, name, names)


def _path_axis(table: Table, path: paths.Path) -> Axis:
    if not isinstance(table.rows, ArrayRows) or table.levels:
        raise InputError(f"The path {path.name!r} needs X as an array or tensor of numbers.")
    path = paths.for_each(path, table.shape, len(table))
    if isinstance(path, paths.Overlay):
        _require_one_scale(table, path)
        return Axis(Feature(path.name, "continuous", 0.0, 1.0, 1.0), Lattice(), path=path)
    span = max(axis.feature.span for axis in table.axes)
    mask = paths.weights(path, table.shape)
    if table.scales is not None:
        # t is in the units of the widest channel under the mask. The others keep step with it.
        span = float(table.scales.span[np.atleast_2d(mask).any(axis=0)].max())
        mask = mask * np.minimum(table.scales.span / span, 1) if span else mask
        path = dataclasses.replace(path, mask=mask.reshape(*mask.shape[:-1], *table.shape))
    whole = table.rows.data.dtype.kind in "iu" and bool((mask == np.floor(mask)).all())
    feature = Feature(path.name, "integer" if whole else "continuous", -span, span, span)
    return Axis(feature, Lattice(integer=whole), path=path)


def _require_one_scale(table: Table, overlay: paths.Overlay) -> None:
    """One of the two may go up to 1, and the other up to 255."""
    if table.columns:
        return
    covered = paths.weights(overlay, table.shape) > 0
    own = float(np.where(covered, paths.picture(overlay, table.shape), -np.inf).max())
    other = table.axes[0].feature.high
    if table.scales is not None:
        other = np.where(covered, table.scales.high, -np.inf).max()
    if own > 16 > 4 * other or (0 < own <= 1 and 16 < other < math.inf):
        raise InputError(
            f"{overlay.name!r} goes up to {own:g}, and the images to {other:g}. Use one scale. If "
            'that is meant, give the feature "pixels" a `high` of infinity in the schema.'
        )


def around(
    table: Table, axes: list[Axis], radius: float | None, delta: Delta, seed: int = 0
) -> Neighbourhoods:
    """Each row's neighbourhood on each axis. Without a radius it is the axis's whole range."""
    deltas = _deltas(axes, radius, delta)
    value, left, right = np.full((3, len(axes), len(table)), np.nan)
    axes = list(axes)
    for at, (axis, reach) in enumerate(zip(axes, deltas, strict=True)):
        value[at] = table.position_on(axis)
        if axis.change:
            axes[at] = axis = dataclasses.replace(axis, path=axis.change.with_seed(seed))
        if isinstance(axis.path, paths.Noise):
            amplitude = reach if math.isfinite(reach) else axis.feature.span
            axes[at] = dataclasses.replace(axis, amplitude=amplitude, seed=seed)
        elif axis.change and axis.ordered:
            left[at], right[at] = axis.feature.low, axis.feature.high
        elif axis.ordered:
            amounts = (
                np.where(np.isin(value[at], axis.lattice.holes), np.nan, value[at])
                if axis.lattice.holes
                else value[at]
            )
            left[at], right[at] = _ends(axis, amounts, reach)
        else:
            left[at] = right[at] = np.where(table.untouched(axis), 0, np.nan)
    listed = np.array([bool(axis.lattice.listed) for axis in axes])
    gapped = np.tile(listed, (len(table), 1)) if listed.any() else None
    return Neighbourhoods(axes, value.T, left.T, right.T, gapped)


def _deltas(axes: list[Axis], radius: float | None, delta: Delta) -> list[float]:
    radius = None if radius is None else amount("radius", radius)
    names = [axis.name for axis in axes]
    given: dict[int, float] = {}
    if isinstance(delta, Mapping):
        for name, size in delta.items():
            given[at := position_of(name, names)] = amount(f"delta for {name!r}", _in_days(size))
            if axes[at].change:
                raise InputError(f"{name!r} is a Change, with values of its own. Remove its delta.")
            if not axes[at].feature.numeric:
                raise InputError(f"{name!r} is a category, so it takes no delta. Remove it.")
    elif delta is not None:
        given = dict.fromkeys(range(len(axes)), amount("delta", _in_days(delta)))
    return [given.get(at) or _default_delta(axis, radius) for at, axis in enumerate(axes)]


def _in_days(size: object) -> object:
    return as_days(size, False) if isinstance(size, timedelta | np.timedelta64) else size


def _default_delta(axis: Axis, radius: float | None) -> float:
    if radius is None or isinstance(axis.path, paths.Overlay):
        return math.inf
    feature = axis.feature
    unknown_scale = feature.span == 0 and feature.low < feature.high
    return math.nan if unknown_scale else radius * feature.span


def _ends(axis: Axis, value: Array, reach: float) -> tuple[Array, Array]:
    low, high = axis.bounds
    unbounded = reach == math.inf and not math.isfinite(high - low)
    if (math.isnan(reach) or (unbounded and not axis.feature.span)) and not np.isnan(value).all():
        lacking = "bounds" if unbounded else "span"
        raise InputError(
            f"{axis.name!r} has no {lacking}, and one row is too few to infer that from. Pass ",
            Argument("schema"),
            " (a Schema, or reference data), or ",
            Argument("delta"),
            " in the feature's own units.",
        )
    if axis.lattice.integer:
        # 0.29 * 100 is just under 29, and should not be floored to 28.
        reach = max(1.0, float(np.floor(reach * (1 + 1e-12))))
    lattice, left, right = axis.lattice, value - reach, value + reach
    if lattice.listed:
        left, right = (
            np.minimum(left, lattice.before(value)),
            np.maximum(right, lattice.after(value)),
        )
    if not (isinstance(axis.path, paths.Patch) and math.isfinite(reach)):
        least, most = axis.reach(value)
        left, right = np.maximum(left, least), np.minimum(right, most)
    # The row's own value need not be a listed one.
    left, right = np.minimum(lattice.up(left), value), np.maximum(lattice.down(right), value)
    beyond = (
        (left < axis.holds[0]) & np.isfinite(left),
        (right > axis.holds[1]) & np.isfinite(right),
    )
    if np.any(beyond):
        raise InputError(
            f"The dtype of {axis.name!r} holds only {axis.holds[0]:g} to {axis.holds[1]:g}, and "
            f"its schema goes from {low:g} to {high:g}. Convert it to int64, or narrow the bounds."
        )
    return left, right
