"""What all results share: they are frozen, print, save, and know how they were made."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

import pandas as pd

from paribus.core.aliases import FilePath, Level, Provenance
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError
from paribus.core.isolation import isolated
from paribus.core.pickling import PublicName
from paribus.data.rows import Rows
from paribus.data.schema import Schema, from_entries
from paribus.data.texts import TextRows
from paribus.files import migrations, ownership, saved
from paribus.report.labels import labelled
from paribus.report.page import Page, Section, provenance_section
from paribus.study import groups
from paribus.study.breakdown import Breakdown
from paribus.study.groups import Grouping, Groups

Tables = Mapping[str, pd.DataFrame]
Reference: TypeAlias = "Level | tuple[Level, ...] | None"
_COPIES_ON_WRITE = not pd.__version__.startswith("2.")


def _with_labels(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def showing(self: "Result", *args: Any, **kwargs: Any) -> Any:
        with self._labelled():
            return method(self, *args, **kwargs)

    return showing


class Result:
    """`_tables["main"]` is `to_frame()`. `_context` holds what needs the model, and `_given` the
    rows of X with all their columns. Neither is saved.

    To take `by=`, a result says what it `_counts` for each row, and shows the sums in its
    `_group_sections`.
    """

    _kind: ClassVar[str]
    _lazy_tables: Tables | Callable[[], Tables]
    _provenance: Provenance
    _context: Any
    _given: Rows | None

    def __init__(
        self,
        tables: Tables | Callable[[], Tables],
        provenance: Provenance,
        context: Any = None,
        given: Rows | None = None,
    ) -> None:
        # A pickle calls this with the tables of the release that wrote it.
        version = migrations.version_written_by(provenance)
        if version < migrations.RESULT.version and not callable(tables):
            old = saved.Saved(self._kind, provenance, dict(tables))
            new = saved.upgraded(old, version, "The pickled result")
            tables, provenance = new.tables, new.provenance
        vars(self).update(
            _lazy_tables=tables, _provenance=provenance, _context=context, _given=given
        )

    def __init_subclass__(cls) -> None:
        for name in dir(cls):
            shows = name in ("__repr__", "_repr_html_") or not name.startswith("_")
            if shows and inspect.isfunction(method := getattr(cls, name)):
                setattr(cls, name, isolated(_with_labels(method)))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A {type(self).__name__} is frozen. Change its to_frame() instead.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[PublicName, tuple[Any, ...]]:
        return PublicName(type(self).__name__), (dict(self._tables), self._provenance)

    @property
    def _tables(self) -> Tables:
        tables = self._lazy_tables() if callable(self._lazy_tables) else self._lazy_tables
        vars(self)["_lazy_tables"] = tables
        return tables

    @property
    def _settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = self._provenance["settings"]
        return settings

    def _labelled(self) -> AbstractContextManager[None]:
        """Every public method runs within this."""
        return labelled(self._provenance.get("schema", ()))

    def _stored(self) -> Tables:
        """The tables, with any examples for which a page would have to ask the model."""
        return self._tables

    def _with_model(self, what: str) -> Any:
        if self._context is None:
            raise InputError(
                f"{what} needs the model, which a saved result does not hold. Ask the model again."
            )
        return self._context

    def _counts(self) -> pd.DataFrame:
        """What is summed by group: numbers for each `row`, or for each row and `item`."""
        raise InputError(f"A {type(self).__name__} has no rows to make groups of. Leave out by=.")

    @staticmethod
    def _group_sections(breakdown: Breakdown, provenance: Provenance, full: bool) -> list[Section]:
        raise NotImplementedError

    @property
    def _kept(self) -> Breakdown | None:
        return Breakdown.stored_in(self._tables, self._provenance)

    def _rows_of_x(self) -> Rows:
        if isinstance(self._given, TextRows) and self._given.beside is not None:
            return self._given.beside
        if self._given is not None:
            return self._given
        kept = self._kept
        own = f" It has the groups by {list(kept.columns)}." if kept else ""
        raise InputError(
            f"A saved result does not hold the columns of X.{own} Give by= the labels themselves, "
            "as in by=X['sex'], or name the columns when you save it: save(path, by=...)."
        )

    def _labels(self, by: Groups) -> pd.DataFrame:
        if self._given is not None:
            groups.require_same_rows(by, self._given.ids)
        return groups.labels_of(by, self._rows_of_x, self._provenance["rows"])

    def _breakdown(self, by: "Groups | None", reference: Reference = None) -> Breakdown:
        """Without `by`, all rows are one group."""
        if by is None:
            return Breakdown.whole(self._counts()).against(reference)
        kept, names = self._kept, groups.named_in(by, self._provenance.get("rows", 0))
        if kept and names and list(map(str, names)) == list(kept.columns):
            return kept.against(reference)
        counts = self._counts()
        return Breakdown.of(Grouping.of(self._labels(by)), counts).against(reference)

    def _keeping(self, breakdown: Breakdown) -> Self:
        """A copy that shows these groups on its page, also once it has been saved."""
        kept = object.__new__(type(self))
        vars(kept).update(
            vars(self),
            _lazy_tables={**self._tables, **breakdown.tables},
            _provenance=self._provenance | breakdown.provenance,
        )
        return kept

    def _grouped(self, by: "Groups | None", reference: Reference = None) -> Self:
        """Without `by`, the groups that it keeps already stay."""
        if by is None and reference is None:
            return self
        kept = self._kept
        if by is None and kept:
            return self._keeping(kept.against(reference))
        return self._keeping(self._breakdown(by, reference))

    def _shown(self, full: bool, **details: Any) -> Page:
        """Its page, which opens with any groups that it keeps."""
        page = self._page(full, **details)
        if (kept := self._kept) is None:
            return page
        sections = self._group_sections(kept, self._provenance, full)
        return dataclasses.replace(page, sections=[*sections, *page.sections])

    @property
    def provenance(self) -> Provenance:
        """How the result was made: settings, seed, versions, and hashes of the model and data.

        Returns
        -------
        dict
            Plain data, as a copy.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
        >>> findings.provenance["rows"], findings.provenance["seed"]
        (100, 0)
        """
        return copy.deepcopy(self._provenance)

    @property
    def output(self) -> str:
        """The number under study, in words.

        Returns
        -------
        str
            Such as "probability of 'bad'".

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
        >>> findings.output
        'prediction'
        """
        return str(self._provenance["output"])

    @property
    def schema(self) -> Schema:
        """The schema that was used, whether given or inferred.

        Returns
        -------
        Schema
            Pass it as `schema` to judge other rows by the same bounds and spans.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
        >>> findings.schema["Amount"].kind
        'integer'
        """
        requirements = self._provenance.get("requirements", ())
        return from_entries(self._provenance["schema"], "The result's schema", requirements)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know, such as why an answer is not exact.

        Returns
        -------
        tuple of str
            The notes, with every warning of the run among them.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
        >>> any("inferred" in note for note in findings.notes)
        True
        """
        return tuple(self._provenance["notes"])

    def to_frame(self) -> pd.DataFrame:
        """The result as a table.

        Returns
        -------
        DataFrame
            A copy, with the lines and columns that the result's class describes.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
        >>> findings.to_frame()[["left", "value", "right"]].iloc[0].tolist()
        [750.0, 800.0, 850.0]
        """
        return self._tables["main"].copy(deep=not _COPIES_ON_WRITE)

    @shared_parameters
    def save(self, path: FilePath, by: "Groups | None" = None) -> None:
        """Write a file that `paribus.load` reads back.

        It holds the tables and the provenance, and neither the model nor X. With `by`, it also
        holds the counts of those groups, so that the loaded result can show them by name.

        Parameters
        ----------
        path : str or path-like
            Its ending chooses the format: .json, .parquet or .csv.
        {by}

        Raises
        ------
        InputError
            If the ending is none of those, or the file can't be written.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
        >>> findings.save("findings.json")
        >>> len(paribus.load("findings.json").to_frame())
        100
        """
        result = self._grouped(by)
        saved.write(Path(path), saved.Saved(self._kind, result._provenance, result._stored()))

    @shared_parameters
    def report(
        self, path: FilePath, by: "Groups | None" = None, reference: Reference = None
    ) -> None:
        """Write one HTML page that needs no network and no scripts.

        Parameters
        ----------
        path : str or path-like
            The file to write, ending in .html.
        {by, reference}

        Raises
        ------
        InputError
            If the name has another ending, or the file can't be written.

        Examples
        --------
        >>> import paribus
        >>> X = paribus.credit_data()[0].head(100)
        >>> findings = paribus.probe(lambda X: X["Amount"] / 100, X, features="Amount", delta=50)
        >>> findings.report("findings.html", by="Home")
        """
        write_report(Path(path), self._grouped(by, reference)._shown(True), self._provenance)

    def _page(self, full: bool) -> Page:
        """What to show. Only a `full` page has figures, or asks the model for anything."""
        raise NotImplementedError

    def __repr__(self) -> str:
        from paribus.report import terminal

        return terminal.render(self._shown(full=False), self.notes)

    def _repr_html_(self) -> str:
        from paribus.report import html

        return html.fragment(self._shown(full=True).then(Section("", self.notes)))


def require_report(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"Can't write {path}: a report is a web page. End its name in .html.")
    ownership.REPORT.require_room(path)


def write_report(path: Path, page: Page, provenance: Provenance) -> None:
    from paribus.report import html

    require_report(path)
    ownership.REPORT.write(path, html.document(page.then(provenance_section(provenance))))
