"""What all results share: they are frozen, print, save, and know how they were made."""

import copy
import inspect
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from paribus.core.errors import InputError
from paribus.core.isolation import isolated
from paribus.data.schema import Schema, from_entries
from paribus.files import atomic, saved
from paribus.report.page import Page, Section, provenance_section

Tables = Mapping[str, pd.DataFrame]
_COPIES_ON_WRITE = not pd.__version__.startswith("2.")


class Result:
    """`_tables["main"]` is `to_frame()`. `_live` holds what needs the model, and is not saved."""

    _kind: ClassVar[str]
    _made: Tables | Callable[[], Tables]
    _provenance: dict[str, Any]
    _live: Any

    def __init__(
        self, tables: Tables | Callable[[], Tables], provenance: dict[str, Any], live: Any = None
    ) -> None:
        vars(self).update(_made=tables, _provenance=provenance, _live=live)

    def __init_subclass__(cls) -> None:
        for name in dir(cls):
            shows = name in ("__repr__", "_repr_html_") or not name.startswith("_")
            if shows and inspect.isfunction(method := getattr(cls, name)):
                setattr(cls, name, isolated(method))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A {type(self).__name__} is frozen. Change its to_frame() instead.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (dict(self._tables), self._provenance)

    @property
    def _tables(self) -> Tables:
        made = self._made() if callable(self._made) else self._made
        vars(self)["_made"] = made
        return made

    @property
    def _settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = self._provenance["settings"]
        return settings

    def _with_model(self, what: str) -> Any:
        if self._live is None:
            raise InputError(
                f"{what} needs the model, which a saved result does not hold. Ask the model again."
            )
        return self._live

    @property
    def provenance(self) -> dict[str, Any]:
        """How the result was made: settings, seed, versions, and hashes of the model and data."""
        return copy.deepcopy(self._provenance)

    @property
    def output(self) -> str:
        """The number under study, in words."""
        return str(self._provenance["output"])

    @property
    def schema(self) -> Schema:
        return from_entries(self._provenance["schema"], "The result's schema")

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know, such as why an answer is not exact."""
        return tuple(self._provenance["notes"])

    def to_frame(self) -> pd.DataFrame:
        return self._tables["main"].copy(deep=not _COPIES_ON_WRITE)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a .json, .parquet or .csv file that `paribus.load` reads back."""
        saved.write(Path(path), saved.Saved(self._kind, self._provenance, self._tables))

    def report(self, path: str | PathLike[str]) -> None:
        """Write one HTML page that needs no network and no scripts."""
        write_report(Path(path), self._page(full=True), self._provenance)

    def _page(self, full: bool) -> Page:
        """What to show. Only a `full` page has figures, or asks the model for anything."""
        raise NotImplementedError

    def __repr__(self) -> str:
        from paribus.report import terminal

        return terminal.render(self._page(full=False), self.notes)

    def _repr_html_(self) -> str:
        from paribus.report import html

        page = self._page(full=False)
        return html.fragment(page.then(Section("", self.notes)))


def require_report(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"Can't write {path}: a report is a web page. End its name in .html.")
    atomic.require_writable(path)


def write_report(path: Path, page: Page, provenance: dict[str, Any]) -> None:
    from paribus.report import html

    require_report(path)
    atomic.write_text(path, html.document(page.then(provenance_section(provenance))))
