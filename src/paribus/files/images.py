"""Arrays and images from files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from paribus.core import limits
from paribus.core.arrays import Array
from paribus.core.errors import InputError, first_line

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")


def files_in(folder: Path) -> list[Path]:
    """The images in a folder and its subfolders, but for hidden ones."""
    found = (file for file in folder.rglob("*") if file.suffix.lower() in _SUFFIXES)
    return sorted(file for file in found if "/." not in f"/{file.relative_to(folder).as_posix()}")


def is_array(path: Path) -> bool:
    if path.is_dir():
        return bool(files_in(path))
    return path.suffix.lower() in (".npy", *_SUFFIXES)


def read_array(path: Path) -> Array:
    try:
        array: Array = np.load(path, mmap_mode="r", allow_pickle=False)
        limits.within(f"Numbers in {path}", array.size, limits.CELLS, "Pass fewer rows.")
    except InputError:
        raise
    except (OSError, ValueError, EOFError, AttributeError) as error:
        raise InputError(
            f"{path} can't be read as an array of numbers ({first_line(error)}). Save it again "
            "with numpy.save."
        ) from error
    return np.array(array)


def read_image(path: Path, size: int | None = None) -> Array:
    """Red, green, blue and opacity in [0, 1], channels last, and upright as a viewer shows it."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # Pillow would clip 16 bits of grey, not scale them.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path} can't be read as an image ({first_line(error)}). Save it again, or remove it."
        ) from error
    return np.asarray(image.resize((size, size)) if size else image, np.float32) / 255


def stacked(files: list[Path], read: Callable[[Path], Array]) -> Array:
    """Red, green and blue, channels last, of what `read` makes of each file."""
    first = read(files[0])[:, :, :3]
    remedy = "Pass fewer images, or shrink them with --image-size."
    limits.within("Numbers in the images", len(files) * first.size, limits.CELLS, remedy)
    images = np.empty((len(files), *first.shape), np.float32)
    for at, path in enumerate(files):
        image = read(path)[:, :, :3]
        if image.shape != first.shape:
            raise InputError(
                f"{path.name} is {image.shape[1]} by {image.shape[0]} pixels, and {files[0].name} "
                f"is {first.shape[1]} by {first.shape[0]}. Resize them all with --image-size."
            )
        images[at] = image
    return images


def channels_in(files: list[Path]) -> int:
    """Three, or one if every file is stored as grey. They must be known to open."""
    for path in files:
        with Image.open(path) as file:
            if Image.getmodebase(file.mode) != "L":
                return 3
    return 1
