"""The part of Universal Binary JSON that XGBoost writes, with typed arrays as numpy arrays.

XGBoost's own reader trusts the lengths in a file, so a damaged one has to be caught first.
"""

from typing import Any

import numpy as np

_NUMBERS: dict[int, Any] = {
    ord(marker): np.dtype(code)
    for marker, code in {"i": "i1", "U": "u1", "I": ">i2", "l": ">i4", "L": ">i8"}.items()
} | {ord("d"): np.dtype(">f4"), ord("D"): np.dtype(">f8")}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}


def loads(data: bytes) -> Any:
    """Raises ValueError or LookupError on anything but one whole document."""
    reader = _Reader(data)
    document = reader.value()
    if reader.at != len(data):
        raise ValueError("there are bytes after the document")
    return document


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, size: int) -> bytes:
        self.at += size
        if size < 0 or self.at > len(self.data):
            raise ValueError("the document ends early")
        return self.data[self.at - size : self.at]

    def skip(self, marker: str) -> bool:
        found = self.data[self.at] == ord(marker)
        self.at += found
        return found

    def length(self) -> int:
        return int.from_bytes(self.take(_NUMBERS[self.take(1)[0]].itemsize))

    def value(self) -> Any:
        if self.skip("["):
            return self.array()
        if self.skip("S"):
            return self.take(self.length()).decode()
        if self.skip("{"):
            members = {}
            while not self.skip("}"):
                key = self.take(self.length()).decode()
                members[key] = self.value()
            return members
        marker = self.take(1)[0]
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        return np.frombuffer(self.take(_NUMBERS[marker].itemsize), _NUMBERS[marker]).item()

    def array(self) -> Any:
        if self.skip("$"):
            dtype = _NUMBERS[self.take(2)[0]]
            return np.frombuffer(self.take(self.length() * dtype.itemsize), dtype)
        if self.skip("#"):
            return [self.value() for _ in range(self.length())]
        items = []
        while not self.skip("]"):
            items.append(self.value())
        return items
