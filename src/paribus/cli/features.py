"""From the command line's words to the features that are asked about."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from paribus.cli.flags import FeatureFlags, named
from paribus.core.arrays import Array
from paribus.core.errors import InputError
from paribus.data import paths
from paribus.data.edits import Delete, Edit, Insert, Swap
from paribus.data.neighbourhoods import FeatureLike
from paribus.data.rows import Rows
from paribus.data.spelling import key
from paribus.files import images

Picture = Callable[[Path], Array]


def edits_of(feature_flags: FeatureFlags) -> list[Edit]:
    swaps = named("--swap", feature_flags.swap)
    return [
        *(Swap(name, [each.split("/") for each in words.split(",")]) for name, words in swaps),
        *(Insert(*pair) for pair in named("--insert", feature_flags.insert)),
        *(Delete(name, own.split(",")) for name, own in named("--delete", feature_flags.delete)),
    ]


def features_of(
    feature_flags: FeatureFlags, rows: Rows, picture: Picture
) -> list[FeatureLike] | None:
    """A name with a comma in it is taken whole, if a column has that name. `picture` reads
    masks and overlays, as it did the images."""
    known, chosen = {key(name): name for name in rows.names}, list[FeatureLike]()
    for given in feature_flags.features or ():
        names = [given] if key(given) in known else given.split(",")
        chosen += [known.get(key(name), name.strip()) for name in names]
    shape = tuple(rows.data.shape[1:])
    if feature_flags.tiles is not None:
        chosen += paths.tiles(shape, feature_flags.tiles)
    for place in feature_flags.pixel or ():
        if not all(part.strip().isdecimal() for part in place.split(",")):
            raise InputError(f"--pixel is {place!r}. Give its row and column, as in 3,14.")
        chosen.append(tuple(map(int, place.split(","))))
    chosen += [paths.Patch(file.stem, _mask(file, picture)) for file in feature_flags.patch or ()]
    chosen += [
        paths.Noise(f"noise in {file.stem}", _mask(file, picture))
        for file in feature_flags.noise or ()
    ]
    return [
        *chosen,
        *(_overlay(file, shape, picture) for file in feature_flags.overlay or ()),
    ] or None


def _mask(file: Path, picture: Picture) -> Array:
    if file.suffix.lower() == ".npy":
        return images.read_array(file)
    image = picture(file)
    return image[:, :, 3] if image[:, :, 3].min() < 1 else image[:, :, :3].max(axis=2)


def _overlay(file: Path, shape: tuple[int, ...], picture: Picture) -> paths.Overlay:
    image = picture(file)
    colours = image[:, :, :3].mean(axis=2)
    if len(shape) == 3 and min(shape) == 3:
        colours = image[:, :, :3] if shape[2] == 3 else np.moveaxis(image[:, :, :3], 2, 0)
    return paths.Overlay(file.stem, colours, image[:, :, 3])
