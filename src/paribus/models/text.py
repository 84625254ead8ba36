"""Models of texts, whose answer for each distinct input is kept, and prompts that a table fills."""

from collections.abc import Iterator

import pandas as pd

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array
from paribus.core.errors import InputError, NotExactError, listing
from paribus.core.fingerprint import Piece
from paribus.data.prompts import Prompt
from paribus.data.rows import Rows, as_rows
from paribus.data.texts import TextLayout, TextRows
from paribus.ir.adapter import Adapter
from paribus.ir.parsed import ParsedModel
from paribus.ir.tokens import Tokens
from paribus.ir.wrapper import Wrapper
from paribus.models.memory import Remembering


class _OnStrings(Wrapper):
    """Takes a list of strings, also for a model that wants them as a named column."""

    def passed(self, rows: TableLike) -> TableLike:
        is_named = self.names and isinstance(rows, list)
        return pd.DataFrame({self.names[0]: rows}) if self.names and is_named else rows


class _Unread(Wrapper):
    """Of a model of texts, only the answers and the tokens are known."""

    def read(self, rows: TableLike) -> ParsedModel:
        raise NotExactError(f"{self.description} is a model of texts")

    def differentiable(self, scale: str) -> None:
        return None

    def torch_view(self, rows: TableLike) -> None:
        return None


class TextAdapter(_Unread, Remembering):
    def __init__(self, inner: Adapter, layout: TextLayout | None = None) -> None:
        super().__init__(_OnStrings(inner))
        self.layout, self.names, self.width = layout or TextLayout(), None, None

    def keyed(self, rows: TableLike) -> tuple[Rows, list[str]]:
        if isinstance(rows, pd.DataFrame):
            rows = rows.itertuples(index=False, name=None)
        inputs = list(rows)
        keys = list(map(repr, inputs)) if self.layout.is_several else inputs
        return TextRows(inputs, (), layout=self.layout), keys


class PromptAdapter(_Unread):
    """A model of a table, whose columns fill the prompt that a model of texts is given."""

    def __init__(self, reader: Adapter, prompt: Prompt) -> None:
        super().__init__(TextAdapter(reader))
        self.reader, self.prompt = reader, prompt
        self.names, self.width = prompt.fields, len(prompt.fields)

    def passed(self, rows: TableLike) -> list[str]:
        if isinstance(rows, list):
            return self.prompt.filled([rows])
        table = as_rows(rows)
        names = [str(name) for name in table.names] if table.named else list(self.prompt.fields)
        if lacking := [name for name in self.prompt.fields if name not in names]:
            raise InputError(
                f"The prompt has the fields {listing(lacking)}, which are no columns of X. Its "
                f"columns are {listing(names)}. For a brace that is text, write it twice."
            )
        columns: Iterator[Array] = (table.column(names.index(name)) for name in self.prompt.fields)
        return self.prompt.filled([column.tolist() for column in columns])

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> Adapter:
        met = self.reader.meeting(TextRows(self.passed(rows.native), ()), scale, output)
        return self if met is self.reader else PromptAdapter(met, self.prompt)

    @property
    def tokens(self) -> Tokens | None:
        """Those of a prompt are not those of the texts in it."""
        return None

    def serialised(self) -> bytes:
        return b"".join(self.pieces())

    def pieces(self) -> Iterator[Piece]:
        yield from self.reader.pieces()
        yield ascii(self.prompt.text).encode()
