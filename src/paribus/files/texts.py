"""Texts from a file: a column of a table, or one on each line."""

from pathlib import Path

import numpy as np
import pandas as pd

from paribus.core.arrays import Name
from paribus.core.errors import InputError, first_line
from paribus.files.tables import Expected, Options, joined, open_table


def read_texts(path: Path, column: str | None, options: Options) -> tuple[pd.DataFrame, Name]:
    """A table, and the name of its column of texts."""
    if column is not None:
        expected = Expected([column], verbatim=frozenset([0]))
        table = open_table(path, expected, options, lambda frame: np.zeros(len(frame)))
        return joined(list(table.pieces())).fillna({column: ""}), column
    if path.suffix.lower() != ".txt":
        raise InputError(
            f"Say which column of {path} holds the texts, with --text-column. Only a .txt file is "
            "read as one text on each line."
        )
    try:
        lines = path.read_text(options.encoding).split("\n")
    except (OSError, UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} can't be read ({first_line(error)}). Give a file in UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from error
    if any("\x00" in line for line in lines):
        raise InputError(
            f"{path} is not text in UTF-8. Name its encoding, as in --encoding utf-16."
        )
    texts = {f"line {at}": line for at, line in enumerate(lines, 1) if line.strip()}
    return pd.DataFrame({"text": pd.Series(texts, dtype=object)}), "text"
