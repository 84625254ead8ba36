"""What Paribus needs from a model that brings its own tokenizer."""

from typing import Any, Protocol

from paribus.core.arrays import Array
from paribus.ir.torch_view import TorchView


class Tokens(Protocol):
    @property
    def limit(self) -> int | None:
        """The most tokens that the model takes of a text."""

    @property
    def on_embeddings(self) -> TorchView:
        """It encodes a list of one text."""

    def ids(self, texts: list[str], whole: bool = False) -> list[list[int]]:
        """As the model takes them, or if `whole`, before they are cut to the limit."""

    def batch_size(self, length: int) -> int:
        """How many texts of so many tokens to run at once."""

    def spans(self, text: str) -> Array:
        """Where each token that the model takes starts and ends. A special one has no length."""

    def blank(self, text: str) -> Any:
        """The text's embeddings, with padding for all but its special tokens."""
