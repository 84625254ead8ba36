"""From the command line's words to a model, its rows and its features."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paribus.cli.flags import GroupFlags, ModelFlags, TableFlags, named
from paribus.cli.groups import GroupColumns
from paribus.core.aliases import (
    TableLike,
)
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, ModelError, count, warn
from paribus.core.fingerprint import fingerprint
from paribus.core.isolation import muted
from paribus.data.changes import Change, changes_among
from paribus.data.edits import Edit
from paribus.data.feature import TIMES
from paribus.data.rows import Rows, as_rows
from paribus.data.schema import Schema
from paribus.data.sequences import Sequences
from paribus.data.spelling import key
from paribus.data.texts import TextLayout, as_texts, edits_among, one_column
from paribus.data.totals import Totals, without
from paribus.files import images
from paribus.files.saved import file_hash
from paribus.files.tables import Expected, Options, TableFile, joined, open_table
from paribus.files.texts import read_prompt, read_texts
from paribus.ir.adapter import Adapter, Model
from paribus.ir.output import predict_scores
from paribus.models.huggingface.configuration import is_language_model
from paribus.models.huggingface.folder import preprocessing_of
from paribus.models.loading import load_model, module_of
from paribus.models.registry import adapt
from paribus.models.text import PromptAdapter
from paribus.study import matching
from paribus.study.opening import open_study
from paribus.study.study import Study
from paribus.study.texts import texts_for

if TYPE_CHECKING:
    from paribus.attribution.job import BackgroundLike
    from paribus.models.huggingface.images import Preprocessing


def _open_model(source: str, model_flags: ModelFlags) -> Adapter:
    model = load_model(source, model_flags.trust_model)
    arguments = {
        name: [each.strip() for each in columns.split(",")]
        for name, columns in named("--inputs", model_flags.inputs)
    }
    classes = model_flags.classes.split(",") if model_flags.classes else []
    # A language model's answer may start with a space.
    if not is_language_model(model.obj if isinstance(model, Model) else model):
        classes = [label.strip() for label in classes]
    described: dict[str, Any] = {
        "returns": model_flags.returns,
        "classes": classes,
        "inputs": arguments,
        "key": model_flags.key,
        "prompt": model_flags.prompt and read_prompt(model_flags.prompt),
        "cache": model_flags.cache,
    }
    if given := {name: each for name, each in described.items() if each}:
        is_of_texts = isinstance(model, Model) and (model.tokenizer or model.prompt)
        model = dataclasses.replace(model, **given) if is_of_texts else Model(model, **given)
    return adapt(model)


class Inputs:
    """Reads each file as the model expects it, if there is a model.

    If there are edits among the `features`, the rows are texts.
    """

    def __init__(
        self,
        model: str | None,
        model_flags: ModelFlags,
        table_flags: TableFlags,
        features: Sequence[object] = (),
        group_flags: GroupFlags | None = None,
    ) -> None:
        self.edits, self.changes = edits_among(list(features)), changes_among(list(features))
        self.model, self.model_flags, self.table_flags = model, model_flags, table_flags
        is_toml = model_flags.schema is not None and model_flags.schema.suffix.lower() == ".toml"
        self.written = Schema.from_toml(model_flags.schema or "") if is_toml else None
        self.adapter = None if model is None else _open_model(model, model_flags)
        self.groups = GroupColumns(
            group_flags or GroupFlags(), table_flags.drop or (), list(self.written or ())
        )
        self._notes: list[list[str]] = []
        self.others: tuple[Study, ...] = ()
        """Those of any further models, once `study` has opened the first."""

    @property
    def model_hash(self) -> str | None:
        """That of the file, or of the object together with the file of its module."""
        assert self.model is not None
        assert self.adapter is not None
        if Path(self.model).is_file():
            return file_hash(Path(self.model))
        if Path(self.model).is_dir():
            return self.adapter.digest()
        source = getattr(module_of(self.model), "__file__", None)
        return (digest := self.adapter.digest()) and digest + (
            file_hash(Path(source)) if source else ""
        )

    @cached_property
    def schema(self) -> Schema | Rows | None:
        if self.written is None and self.model_flags.schema is not None:
            return self.rows(self.model_flags.schema, main=False)
        return self.written

    @property
    def shared(self) -> dict[str, Any]:
        """The arguments that every verb takes."""
        names = ("output", "scale", "rng", "n_jobs", "progress")
        return {name: getattr(self.model_flags, name) for name in names} | {"schema": self.schema}

    def study(self, rows: Rows) -> Study:
        return open_study(self.adapter, self.noted(rows), **self.shared)

    @cached_property
    def expected(self) -> Expected:
        """What the model says of its columns, completed by what a schema file says."""
        adapter, schema = self.adapter, self.written
        by_model = Expected()
        if adapter is not None:
            own = {at: matching.real_levels(each, ()) for at, each in adapter.levels(True).items()}
            by_model = Expected(adapter.names, adapter.width, adapter.numeric, own)
        if schema is None:
            return by_model
        width = by_model.width and by_model.width + len(self._offsets) * (by_model.names is None)
        grouped = any(feature.columns for feature in schema.values())
        if by_model.names is None and (grouped or width not in (None, len(schema))):
            return by_model
        names = by_model.names or list(map(str, schema))
        by_key = {key(name): feature for name, feature in schema.items()}
        listed = {at: by_key[key(name)] for at, name in enumerate(names) if key(name) in by_key}
        levels = {at: each.levels for at, each in listed.items() if each.levels}
        levels = {at: known for at, known in levels.items() if at not in by_model.numeric}
        in_schema = frozenset(at for at in levels if not by_model.levels.get(at))
        levels |= {at: known or levels.get(at, ()) for at, known in by_model.levels.items()}
        numeric = {
            at
            for at, each in listed.items()
            if each.numeric and each.kind not in TIMES and at not in levels
        }
        return Expected(names, width, by_model.numeric | numeric, levels, in_schema)

    @property
    def _offsets(self) -> list[Name]:
        return [name for name, each in (self.written or {}).items() if each.kind == "offset"]

    def options(self, main: bool) -> Options:
        """Flags about one file's layout apply to the `main` one. Others follow its columns."""
        names = (
            field.name
            for field in dataclasses.fields(Options)
            if field.name in vars(self.table_flags)
        )
        fields = {name: getattr(self.table_flags, name) for name in names}
        options = Options(**{name: given for name, given in fields.items() if given is not None})
        if main:
            return dataclasses.replace(options, held_back=self.groups.held_back)
        return dataclasses.replace(options, header_line=None, sheet=None, lenient=True)

    @property
    def are_texts(self) -> bool:
        flags, adapter = self.table_flags, self.adapter
        tokens = adapter is not None and adapter.has_tokenizer and not adapter.names
        are_changed = any(change._is_for_texts for change in self.changes)
        return bool(self.edits or flags.text_column or flags.text_pair or tokens or are_changed)

    def holds_texts(self, path: Path) -> bool:
        return self.are_texts or (
            path.suffix.lower() == ".txt" and self.expected.width in (None, 1)
        )

    @property
    def change_hashes(self) -> list[str]:
        """So that a streamed run is not resumed with another function."""
        return [fingerprint(change).hex() for change in self.changes]

    def texts(self, path: Path, main: bool = True) -> Rows:
        assert self.adapter is not None
        column, pair = self.table_flags.text_column, self.table_flags.text_pair
        names = [name.strip() for name in pair.split(",")] if pair else []
        if pair and len(set(names)) != 2:
            raise InputError(f"--text-pair is {pair!r}. Name two columns, as in query,passage.")
        features: list[Edit | Change] = [*self.edits, *self.changes]
        wanted = [*names, column, *(each.column for each in features)]
        if isinstance(self.adapter, PromptAdapter) and (column or path.suffix.lower() != ".txt"):
            wanted += self.adapter.prompt.fields
        columns = list(dict.fromkeys(str(name) for name in wanted if name is not None))
        table = read_texts(path, columns, self.options(main))
        if pair:
            return as_texts(
                table, self.edits, str(path), TextLayout((*names,), "pairs", (*names,), column)
            )
        if len(self.adapter.names or ()) > 1:
            return texts_for(self.adapter, table, features, column, str(path))
        return as_texts(table, self.edits, str(path), one_column(columns[0] if columns else "text"))

    def table(self, path: Path, main: bool = True) -> TableFile:
        table = open_table(path, self.expected, self.options(main), self._answers)
        self._notes.append(table.notes)
        return table

    def _warn(self, *messages: str) -> None:
        new = [each for each in messages if [each] not in self._notes]
        self._notes += [[each] for each in new]
        for message in new:
            warn(message)

    def noted(self, rows: Rows) -> Rows:
        """The rows, with the warnings about every file that has been read, and the schema's."""
        _ = self.schema
        rows.notes = tuple(dict.fromkeys(note for notes in self._notes for note in notes))
        return rows

    def _answers(self, frame: pd.DataFrame) -> Array | None:
        if (adapter := self.adapter) is None:
            return np.zeros(len(frame))
        own = self.as_rows(self.groups.for_the_model(frame))
        own = own.select([at for at, name in enumerate(own.names) if name not in self._offsets])
        rows = matching.aligned(own, adapter.names, adapter.width, "The table")
        try:
            with muted():
                return predict_scores(adapter, rows, adapter.scales[0])
        except (ModelError, InputError):  # A policy's condition may refuse this reading.
            return None

    def rows(self, path: Path, main: bool = True) -> Rows:
        if self.edits or (self.changes and self.holds_texts(path)):
            return self.texts(path, main)
        if self.are_texts:
            raise InputError(
                "Texts need edits. Give probe or audit --swap, --insert, --delete or --change, or "
                "give check a rule with one of those keys."
            )
        if path.suffix.lower() == ".npy":
            rows = self._array(path)
        elif images.is_array(path):
            rows = self._images(path)
        else:
            table = self.table(path, main)
            rows = self.as_rows(joined(list(self.groups.pieces(table) if main else table.pieces())))
        return self.cleaned(rows, path, main)

    def cleaned(self, rows: Rows, path: Path, main: bool = True) -> Rows:
        if found := self.leave_out(Totals.of(rows), path, main):
            rows = without(rows, np.array(found))
        rows.is_clean = True
        return rows

    def leave_out(self, totals: Totals, path: Path, main: bool = True) -> list[int]:
        """The positions of a table's lines of totals, which results will name."""
        if found := list(totals.found()):
            self._warn(totals.note(str(path)))
            if main:
                self.groups.leave_out(found)
        return found

    @property
    def _preprocessing(self) -> "Preprocessing | None":
        return preprocessing_of(self.adapter.obj) if self.adapter else None

    def picture(self, path: Path) -> Array:
        """Red, green, blue and opacity, resized and cropped as every image of this run is."""
        size = self.table_flags.image_size
        picture = images.read_image(path, size and count("--image-size", size))
        if (own := self._preprocessing) is None:
            return picture
        colours = own.framed(picture[:, :, :3])
        opacity = np.ones_like(colours)
        if picture[:, :, 3].min() < 1:
            opacity = own.framed(picture[:, :, [3, 3, 3]]).clip(0, 1)
        return np.dstack([np.broadcast_to(colours, (*colours.shape[:2], 3)), opacity[:, :, 0]])

    def _images(self, path: Path) -> Rows:
        folder, files = (path, images.files_in(path)) if path.is_dir() else (path.parent, [path])
        if (own := self._preprocessing) is not None:
            own.settle(True, path)
        pixels = images.stacked(files, self.picture)
        pixels = pixels[..., : images.channels_in(files) if own is None else own.channels]
        rows = as_rows(
            pixels if self.table_flags.channels_last else np.moveaxis(pixels, 3, 1).copy()
        )
        rows.labels = pd.Index([file.relative_to(folder).as_posix() for file in files])
        return rows

    def _array(self, path: Path) -> Rows:
        array = images.read_array(path)
        if (own := self._preprocessing) is not None:
            # A normalised picture has pixels below 0 or above 1.
            array = array / np.float32(255) if array.dtype == np.uint8 else array
            is_plain = array.dtype.kind == "f" and bool(((array >= 0) & (array <= 1)).all())
            own.settle(is_plain, path)
        names = [name.strip() for name in (self.table_flags.channels or "").split(",") if name]
        rows = as_rows(Sequences(array, names) if names else array, str(path))
        if self.table_flags.image_size or self.table_flags.channels_last:
            self._warn(
                f"{path} is passed as it is. --image-size and --channels-last are for image files."
            )
        if rows.kind.is_pictured and rows.data.dtype.kind in "iu":
            self._warn(
                f"{path} holds whole numbers, and the model gets them so, not scaled to [0, 1]."
            )
        return rows

    def as_rows(self, frame: pd.DataFrame) -> Rows:
        """A model that names no columns takes them by position, so only its own may be there."""
        unnamed = self.adapter is not None and self.adapter.names is None
        return as_rows(
            frame[list(self.expected.names)] if unnamed and self.expected.names else frame
        )

    def numbers(self, path: Path) -> TableLike:
        """A file of numbers that are no input of the model, such as attributions."""
        if images.is_array(path):
            return images.read_array(path)
        return joined(list(self.beside(path).pieces()))

    def beside(self, path: Path, id_column: str | None = None) -> TableFile:
        """A table that the model is not asked about. Its separator may be its own."""
        options = dataclasses.replace(self.options(main=False), separator=None, id_column=id_column)
        table = open_table(path, Expected(), options, lambda frame: np.zeros(len(frame)))
        self._notes.append(table.notes)
        return table

    def background(self, source: str | None) -> "BackgroundLike":
        if source is None or not (Path(source).exists() or Path(source).suffix):
            return source
        return self.rows(Path(source), main=False)


def one_row(rows: Rows, position: int) -> Rows:
    """With its id, which `take` leaves behind."""
    row, ids = rows.take(np.array([position])), rows.ids[[position]]
    if isinstance(row.data, pd.DataFrame):
        return as_rows(row.data.set_axis(ids))
    row.labels = ids
    return row
