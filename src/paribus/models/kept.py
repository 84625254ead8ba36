"""A function of strings whose answers are kept in a file, so that none is paid for twice.

The file has a line of JSON for its format, and then one for each answer: `[text, answer]`.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.aliases import FilePath, Level, TableLike
from paribus.core.errors import InputError, ModelError, first_line
from paribus.core.formats import Format
from paribus.models.labels import spelt_by

FORMAT = Format("file of answers")
_NAME = "paribus answers"


class KeptAnswers:
    """The function gets one text at a time, since a call that fails loses all of its batch."""

    def __init__(
        self, function: Callable[[Any], Any], path: FilePath, classes: Sequence[Level] | None = None
    ) -> None:
        self.function, self.path, self.classes = function, Path(path), classes
        self.__name__ = getattr(function, "__name__", type(function).__name__)
        try:
            self.known = self._opened()
        except OSError as error:
            raise InputError(
                f"Answers can't be kept in {path} ({first_line(error)}). Name another file."
            ) from error

    def __reduce__(self) -> tuple[object, ...]:
        """Without the answers, which are no part of the model's hash."""
        return KeptAnswers, (self.function, str(self.path), self.classes)

    def __call__(self, texts: TableLike) -> TableLike:
        if not isinstance(texts, list):
            raise ModelError(
                f"Only the answers to texts are kept, and {self.__name__} is asked about a table. "
                "Give a prompt that its columns fill, or leave cache out."
            )
        answers = list(map(self._answer, texts))
        return pd.DataFrame(answers) if isinstance(answers[0], dict) else answers

    def _answer(self, text: str | tuple[str, ...]) -> Any:
        if (key := json.dumps(text)) in self.known:
            return self.known[key]
        answer = self._only(self.function([text]))
        try:
            line = json.dumps([text, answer], allow_nan=False)
        except (TypeError, ValueError):  # It will be refused, and may be better the next time.
            return answer
        if self._is_usable(answer):
            with self.path.open("a", encoding="ascii") as file:
                file.write(line + "\n")
            self.known[key] = answer
        return answer

    def _is_usable(self, answer: Any) -> bool:
        """One that is refused must not stand once the function is mended."""
        if isinstance(answer, str) and self.classes is not None:
            return any(spelt_by(answer, self.classes))
        return answer is not None

    def _only(self, answers: TableLike) -> Any:
        if isinstance(answers, Mapping | pd.DataFrame):
            return {str(name): self._only(answers[name]) for name in answers}
        plain = np.asarray(answers.detach().cpu() if hasattr(answers, "detach") else answers)
        if plain.shape[:1] != (1,):
            raise ModelError(
                f"{self.__name__} returned shape {plain.shape} for a list of one text. It must "
                "return a list, with one answer for each text."
            )
        return plain.tolist()[0]

    def _opened(self) -> dict[str, Any]:
        if not self.path.exists() or not self.path.stat().st_size:
            header = {"format": _NAME, "version": FORMAT.version}
            self.path.write_text(json.dumps(header) + "\n", encoding="ascii")
        content = self.path.read_bytes()
        header, *lines = map(_parsed, content.splitlines() or [b""])
        if not isinstance(header, dict) or header.get("format") != _NAME:
            raise InputError(f"{self.path} is no file of answers, and is left alone. Name another.")
        FORMAT.version_of(header, self.path)
        if not content.endswith(b"\n"):  # A run was stopped as it wrote.
            with self.path.open("ab") as file:
                file.write(b"\n")
        whole = (line for line in lines if isinstance(line, list) and len(line) == 2)
        return {json.dumps(text): answer for text, answer in whole if self._is_usable(answer)}


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None
