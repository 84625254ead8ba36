"""What an experiment is asked to do, and the folder that it writes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from paribus.files import ownership
from paribus.files.atomic import make_folder, replacing, write_text
from paribus.files.saved import write_csv
from paribus.report import html
from paribus.report.page import Page, Picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plan:
    name: str
    save: Path
    models: int
    examples: int = 20
    data_dir: Path | None = None
    seed: int = 0
    progress: bool = False


class OutputFolder:
    """It keeps a list of the tables and pictures that it wrote, and replaces no others."""

    def __init__(self, path: Path) -> None:
        make_folder(path)
        ownership.REPORT.require_room(path / "report.html")
        self.path, self._list = path, path / ".written"
        # A finished folder from release 0.2 has its report, and no list.
        self._is_unlisted = (path / "report.html").exists() and not self._list.exists()

    def _claimed(self, name: str) -> Path:
        written = self._list.read_text().splitlines() if self._list.exists() else []
        is_own = self._is_unlisted or name in written
        ownership.require_own(self.path / name, "part of an experiment", lambda _: is_own)
        write_text(self._list, "\n".join(sorted({*written, name})))
        return self.path / name

    def table(self, name: str, table: pd.DataFrame) -> None:
        with replacing(self._claimed(name)) as partial:
            write_csv(partial, table)

    def picture(self, name: str, figure: "Figure", caption: str) -> Picture:
        """Save a figure as a PNG file, and return it for the report."""
        with replacing(self._claimed(name)) as partial:
            figure.savefig(partial, format="png", dpi=110, bbox_inches="tight")
        return Picture(lambda: figure, caption)

    def report(self, page: Page) -> Page:
        ownership.REPORT.write(self.path / "report.html", html.document(page))
        return page

    def kept(
        self, name: str, make: Callable[[], tuple[pd.DataFrame, ...]], parts: int
    ) -> list[pd.DataFrame]:
        """Tables from an earlier run if it finished them, or else made now and kept."""
        paths = [self.path / "scores" / f"{name}-{part}.parquet" for part in range(parts)]
        if not all(path.exists() for path in paths):
            make_folder(paths[0].parent)
            for path, table in zip(paths, make(), strict=True):
                with replacing(path) as partial:
                    table.to_parquet(partial)
        return [pd.read_parquet(path) for path in paths]
