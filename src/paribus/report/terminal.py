"""A page as plain text."""

import io
import shutil
import textwrap
from collections.abc import Sequence

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from paribus.report.page import Page
from paribus.report.text import cell, printable

_MOST_LINES = 60


def render(page: Page, notes: Sequence[str] = ()) -> str:
    width = min(100, shutil.get_terminal_size((100, 24)).columns)

    def wrapped(paragraphs: Sequence[object]) -> str:
        lines = (
            textwrap.fill(printable(each), width, subsequent_indent="  ") for each in paragraphs
        )
        return "\n".join(lines)

    parts = [printable(page.title), wrapped(page.lead), wrapped(page.findings)]
    for section in page.sections:
        shown = section.paragraphs or section.table is not None
        parts += [
            printable(section.title) if shown else "",
            wrapped(section.paragraphs),
            "" if section.table is None else table_text(section.table),
        ]
    parts.append(wrapped([f"Note: {note}" for note in notes]))
    return "\n\n".join(part for part in parts if part)


def table_text(frame: pd.DataFrame) -> str:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, dtype in frame.dtypes.items():
        table.add_column(Text(printable(name)), justify="right" if dtype.kind in "iuf" else "left")
    for line in frame.head(_MOST_LINES).itertuples(index=False):
        table.add_row(*(Text(cell(value)) for value in line))
    # A wide table is left to the terminal to wrap: squeezing it would cut numbers short.
    console = Console(
        file=(text := io.StringIO()), width=1_000, color_system=None, force_jupyter=False
    )
    console.print(table)
    lines = [line.rstrip() for line in text.getvalue().replace("─", "-").splitlines()]
    if (rest := len(frame) - _MOST_LINES) > 0:
        lines.append(f"... and {rest:,} more lines, in the report")
    return "\n".join(lines)
