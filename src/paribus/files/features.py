"""Features that a file or a flag describes: edits, built-in changes, paths and found places."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import InputError, one_of, unknown
from paribus.data import paths
from paribus.data.changes import BUILT_IN, Change
from paribus.data.edits import Delete, Insert, Swap
from paribus.data.places import Place, places_of
from paribus.files import images, saved

Picture = Callable[[Path], Array]
"""Reads a file as red, green, blue and opacity."""
_EDITS: dict[str, Any] = {"swap": Swap, "insert": Insert, "delete": Delete}
_PATHS = ("patch", "noise", "overlay")
_KEYS = (*_EDITS, *_PATHS, "pixel", "change", "shortcuts")


@dataclass(frozen=True)
class PathFile:
    """A path whose picture is still to be fitted to the images."""

    name: str
    kind: Literal["patch", "noise", "overlay"]
    file: Path
    picture: Picture = field(default=images.read_image, repr=False)

    def read(self, shape: tuple[int, ...]) -> paths.Path:
        if self.kind != "overlay":
            return (paths.Patch if self.kind == "patch" else paths.Noise)(self.name, self._mask())
        image = self.picture(self.file)
        colours = image[:, :, :3].mean(axis=2)
        if len(shape) == 3 and min(shape) == 3:
            colours = image[:, :, :3] if shape[2] == 3 else np.moveaxis(image[:, :, :3], 2, 0)
        return paths.Overlay(self.name, colours, image[:, :, 3])

    def _mask(self) -> Array:
        if self.file.suffix.lower() == ".npy":
            return images.read_array(self.file)
        image = self.picture(self.file)
        return image[:, :, 3] if image[:, :, 3].min() < 1 else image[:, :, :3].max(axis=2)


def taken_from(entry: dict[str, Any], folder: Path) -> Any:
    """The feature that a rule's keys describe, or None. Those keys are taken out of the entry,
    which is left with the feature's name. Files are sought from `folder`."""
    if not (keys := [key for key in _KEYS if key in entry]):
        return None
    if len(keys) > 1:
        raise InputError(f"It has both {keys[0]} and {keys[1]}. Give each a rule of its own.")
    key, name = keys[0], entry.get("feature")
    given = entry.pop(key)

    def taken(*names: str) -> dict[str, Any]:
        return {each: entry.pop(each) for each in names if each in entry}

    if key in _EDITS:
        more = taken("at", "column") if key == "insert" else taken("column")
        feature = _EDITS[key](key if name is None else name, given, **more)
    elif key == "change":
        feature = built_in(given, name, **taken("values", "between", "column"))
    elif key == "pixel":
        feature = tuple(given) if isinstance(given, list) else (given,)
    elif not isinstance(given, str):
        raise InputError(f"{key} is {given!r}. Give the name of a file.")
    elif key == "shortcuts":
        feature = place_in(folder / given, name, entry.get("output"))
    else:
        feature = PathFile(str(name or Path(given).stem), key, folder / given)  # type: ignore[arg-type]
    entry["feature"] = str(feature) if key in ("pixel", "shortcuts") else feature.name
    return feature


def built_in(kind: object, name: str | None = None, **settings: Any) -> Change:
    one_of("change", kind, list(BUILT_IN))
    allowed = {"column"} if kind == "drop_sentence" else {"values", "between"}
    if wrong := sorted(set(settings) - allowed):
        raise InputError(f"The change {kind!r} takes no {wrong[0]}. Remove it.")
    made: Change = getattr(Change, str(kind))(**settings)
    return made if name is None else replace(made, name=name)


def place_in(path: Path, name: object = None, label: object = None) -> Place:
    """The strongest of a saved result's places with this name, and if there is one, this class."""
    result = saved.read(path)
    if result.kind != "shortcuts":
        raise InputError(f"{path} is no result of shortcuts. Give a file that it has saved.")
    places = places_of(result.tables, result.provenance["settings"])
    if not (named := [each for each in places if name in (None, each)]):
        raise unknown(f"place in {path}:", name, places)
    return next((each for each in named if str(each.label) == str(label)), named[0])
