"""A table file as people save it, read as the frame that the model expects."""

from pathlib import Path

from paribus.core.errors import one_of
from paribus.files.tables.layout import Expected, Options
from paribus.files.tables.reader import TableFile, joined
from paribus.files.tables.spellings import Answers

__all__ = ["Expected", "Options", "TableFile", "joined", "open_table"]


def open_table(path: Path, expected: Expected, options: Options, answers: Answers) -> TableFile:
    """The model's `answers` tell whether it wants a cell as written, or tidied and parsed."""
    one_of("decimal mark", options.decimal, (".", ",", None))
    return TableFile(path, expected, options, answers)
