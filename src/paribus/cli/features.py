"""From the command line's words to the features that are asked about."""

from paribus.cli.flags import FeatureFlags, named
from paribus.core.arrays import Name
from paribus.core.errors import InputError
from paribus.data import paths
from paribus.data.changes import Change
from paribus.data.edits import Delete, Edit, Insert, Swap
from paribus.data.neighbourhoods import FeatureLike
from paribus.data.rows import Rows
from paribus.data.spelling import key
from paribus.data.texts import TextRows
from paribus.files.features import PathFile, Picture, built_in, place_in
from paribus.models.loading import load_model


def edits_of(feature_flags: FeatureFlags) -> list[Edit | Change]:
    """The edits and the changes, which are known before the rows are read."""
    swaps = named("--swap", feature_flags.swap)
    return [
        *(Swap(name, [each.split("/") for each in words.split(",")]) for name, words in swaps),
        *(Insert(*pair) for pair in named("--insert", feature_flags.insert)),
        *(Delete(name, own.split(",")) for name, own in named("--delete", feature_flags.delete)),
        *changes_of(feature_flags),
    ]


def changes_of(feature_flags: FeatureFlags) -> list[Change]:
    changes = list(map(_change, feature_flags.change or ()))
    if (saved := feature_flags.shortcuts) is not None:
        places = [place_in(saved, name) for name in feature_flags.place or ()]
        return [*changes, *(places or [place_in(saved)])]
    if feature_flags.place:
        raise InputError("--place names a place of a saved result. Give that with --shortcuts.")
    return changes


def _change(given: str) -> Change:
    name, _, values = map(str.strip, given.partition("="))
    if ":" in name:
        if not isinstance(own := load_model(given, False), Change):
            raise InputError(f"{given} is a {type(own).__name__}. Name a paribus.Change.")
        return own
    try:
        numbers = [float(each) for each in values.replace(":", ",").split(",") if values]
    except ValueError as error:
        raise InputError(f"--change is {given!r}. Give numbers, as in blur=1,2.") from error
    listed = [int(each) if each.is_integer() else each for each in numbers]
    if ":" in values:
        return built_in(name, between=listed)
    return built_in(name, values=listed) if listed else built_in(name)


def columns_of(flagged: list[str] | None, rows: Rows) -> list[Name]:
    """A name with a comma in it is taken whole, if a column has that name."""
    known, chosen = {key(name): name for name in rows.names}, list[Name]()
    for given in flagged or ():
        names = [given] if key(given) in known else given.split(",")
        chosen += [known.get(key(name), name.strip()) for name in names]
    return chosen


def features_of(
    feature_flags: FeatureFlags, rows: Rows, picture: Picture
) -> list[FeatureLike] | None:
    """`picture` reads masks and overlays, as it did the images."""
    chosen: list[FeatureLike] = [*columns_of(feature_flags.features, rows)]
    changes, shape = changes_of(feature_flags), tuple(rows.data.shape[1:])
    if changes and not chosen and isinstance(rows, TextRows):
        chosen += rows.edits
    if feature_flags.tiles is not None:
        chosen += paths.tiles(shape, feature_flags.tiles)
    for place in feature_flags.pixel or ():
        if not all(part.strip().isdecimal() for part in place.split(",")):
            raise InputError(f"--pixel is {place!r}. Give its row and column, as in 3,14.")
        chosen.append(tuple(map(int, place.split(","))))
    files = [
        *(PathFile(file.stem, "patch", file, picture) for file in feature_flags.patch or ()),
        *(PathFile(f"noise in {f.stem}", "noise", f, picture) for f in feature_flags.noise or ()),
        *(PathFile(file.stem, "overlay", file, picture) for file in feature_flags.overlay or ()),
    ]
    return [*chosen, *(file.read(shape) for file in files), *changes] or None
