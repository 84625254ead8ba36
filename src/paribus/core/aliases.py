"""Names for what users pass in, so that a signature says what it takes."""

from collections.abc import Callable, Hashable, Mapping
from os import PathLike
from typing import Any, Literal, TypeAlias

TableLike: TypeAlias = Any
"""Rows: a pandas or Polars frame, an array, a sparse matrix or a tensor. They share no protocol."""
ModelLike: TypeAlias = object
"""A fitted estimator, booster, module or ONNX model, a function of rows, or a `Model`."""
Level: TypeAlias = Hashable
"""One value of a category, or the label of a class."""
Scale: TypeAlias = Literal["probability", "raw", "points", "decision", "value"]
FilePath: TypeAlias = str | PathLike[str]
Provenance: TypeAlias = dict[str, Any]
"""How a result was made, as plain data."""
Record: TypeAlias = Mapping[str, Any]
"""One line of a table, or one section of a file."""
TensorFunction: TypeAlias = Callable[[Any], Any]
"""From a torch tensor to one, where torch itself may not be installed."""
