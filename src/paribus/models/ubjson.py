"""The part of Universal Binary JSON that XGBoost writes, with typed arrays as numpy arrays.

XGBoost's own reader trusts the lengths in a file, so a damaged one has to be caught first.
"""

import struct
from typing import Any

import numpy as np

_NUMBERS: dict[int, Any] = {
    ord(marker): np.dtype(code)
    for marker, code in {"i": "i1", "U": "u1", "I": ">i2", "l": ">i4", "L": ">i8"}.items()
} | {ord("d"): np.dtype(">f4"), ord("D"): np.dtype(">f8")}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_SCALARS = {
    marker: struct.Struct(">" + code) for marker, code in zip(b"iUIlLdD", "bBhiqfd", strict=True)
}
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END, _TEXT, _TYPE, _COUNT = b"{}[]S$#"


def loads(data: bytes) -> Any:
    """Raises ValueError or LookupError on anything but one whole document."""
    try:
        document, end = _value(data, 0)
    except struct.error as error:
        raise ValueError("the document ends early") from error
    if end != len(data):
        raise ValueError("there are bytes after the document")
    return document


def _length(data: bytes, at: int) -> tuple[int, int]:
    """Like the other functions, it returns what it has read and where that ends."""
    layout = _SCALARS[data[at]]
    (length,) = layout.unpack_from(data, at + 1)
    if not isinstance(length, int) or not 0 <= length <= len(data) - at - 1 - layout.size:
        raise ValueError("the document ends early")
    return length, at + 1 + layout.size


def _value(data: bytes, at: int) -> tuple[Any, int]:
    marker, at = data[at], at + 1
    if marker == _ARRAY:
        return _array(data, at)
    if marker == _OBJECT:
        members = {}
        while data[at] != _OBJECT_END:
            length, at = _length(data, at)
            key = data[at : at + length].decode()
            members[key], at = _value(data, at + length)
        return members, at + 1
    if marker == _TEXT:
        length, at = _length(data, at)
        return data[at : at + length].decode(), at + length
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at
    return _SCALARS[marker].unpack_from(data, at)[0], at + _SCALARS[marker].size


def _array(data: bytes, at: int) -> tuple[Any, int]:
    if data[at] == _TYPE:
        dtype, (count, at) = _NUMBERS[data[at + 1]], _length(data, at + 3)
        return np.frombuffer(data, dtype, count, at), at + count * dtype.itemsize
    items: list[Any] = []
    count, at = _length(data, at + 1) if data[at] == _COUNT else (-1, at)
    while len(items) < count or (count < 0 and data[at] != _ARRAY_END):
        item, at = _value(data, at)
        items.append(item)
    return items, at + (count < 0)
