"""Texts from a file: a column of a table, or one on each line."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from paribus.core.documents import read_text
from paribus.core.errors import InputError, first_line
from paribus.data.prompts import Prompt
from paribus.files.tables import Expected, Options, joined, open_table


def read_texts(path: Path, columns: Sequence[str], options: Options) -> pd.DataFrame:
    """A table whose `columns` hold their cells as they are written. A file of lines has one."""
    if columns:
        expected = Expected(list(columns), verbatim=frozenset(range(len(columns))))
        table = open_table(path, expected, options, lambda frame: np.zeros(len(frame)))
        return joined(list(table.pieces())).fillna(dict.fromkeys(columns, ""))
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
    return pd.DataFrame({"text": pd.Series(texts, dtype=object)})


def read_prompt(given: str) -> str:
    """The text itself if it has a field, and else that of the file that it names."""
    if "{" in given:
        return given
    # An editor ends the last line, but the answer is to follow the last word.
    return Prompt(read_text(given).removesuffix("\n")).text
