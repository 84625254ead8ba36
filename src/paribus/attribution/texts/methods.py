"""The methods for one text. Those on words take any model, and a word that is absent is deleted."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from paribus.attribution import differentiation
from paribus.attribution.methods.captum_classes import Captum
from paribus.attribution.methods.gradients import DRAWS
from paribus.attribution.methods.shap import kernel_values
from paribus.attribution.texts.shares import Shares, spans_of
from paribus.core.arrays import Array
from paribus.core.errors import InputError, need
from paribus.data.texts import TextRows
from paribus.study.study import Study

_WORDS = r"\w+(?:['\u2019]\w+)*|\S"
_COALITIONS = 128


@dataclass
class TextMethod:
    """It counts the model's evaluations."""

    study: Study
    evaluations: int = 0

    def __call__(self, text: str, column: int, rng: np.random.Generator) -> Shares:
        raise NotImplementedError

    def ask(self, texts: list[str], column: int) -> Array:
        self.evaluations += len(texts)
        own = self.study.table.rows
        assert isinstance(own, TextRows)
        rows = own.holding(texts)
        return self.study.oracle(rows, np.full(len(texts), column))

    def with_words(self, text: str, spans: Array, present: Array, column: int) -> Array:
        """The output for each line of flags. A word goes with the space that follows it."""
        starts = [*spans[:, 0].tolist(), len(text)]
        words = np.array([text[a:b] for a, b in pairwise(starts)], object)
        gaps = np.array([" " if word[-1].isspace() else "" for word in words], object)
        texts = [text if on.all() else "".join(np.where(on, words, gaps)) for on in present > 0.5]
        return self.ask(
            [each if each is text else " ".join(each.split()) for each in texts], column
        )


class Shap(TextMethod):
    def __call__(self, text: str, column: int, rng: np.random.Generator) -> Shares:
        if not len(spans := spans_of(_WORDS, text)):
            return Shares(spans, np.empty(0))

        def game(present: Array) -> Array:
            return self.with_words(text, spans, present, column)

        samples, seed = 2 * len(spans) + _COALITIONS, int(rng.integers(2**32))
        return Shares(spans, kernel_values(game, len(spans), samples, seed))


class Lime(TextMethod):
    def __call__(self, text: str, column: int, rng: np.random.Generator) -> Shares:
        spans = spans_of(_WORDS, text)
        present = rng.random((max(DRAWS, 5 * len(spans)), len(spans))) < 0.5
        y = self.with_words(text, spans, present, column)
        return Shares(spans, np.linalg.lstsq(present - present.mean(axis=0), y - y.mean())[0])


@dataclass
class OnEmbeddings(TextMethod):
    """One of captum's methods. Its baseline is the text with padding in place of its words."""

    method: Any = None
    converts: bool = False

    @classmethod
    def named(cls, name: str, study: Study) -> "OnEmbeddings":
        captum = need("captum.attr", name)
        kind = captum.IntegratedGradients if name == "ig" else captum.InputXGradient
        return cls(study, method=kind, converts=True)

    @cached_property
    def _captum(self) -> Captum:
        if (tokens := self.study.adapter.tokens) is None:
            raise InputError(
                "it needs a transformer with its tokenizer, and not a function of texts"
            )
        scale = self.study.output.scale if self.converts else None
        return Captum(self.method, tokens.on_embeddings, scale)

    def __call__(self, text: str, column: int, rng: np.random.Generator) -> Shares:
        captum, tokens = self._captum, self.study.adapter.tokens
        assert tokens is not None
        spans, before = tokens.spans(text), captum.evaluations
        size = tokens.batch_size(len(spans))
        target = differentiation.target_of(self.study, column)
        found = captum(tokens.on_embeddings.encode([text]), tokens.blank(text), *target, size)
        self.evaluations += captum.evaluations - before
        return Shares(spans, found.reshape(len(spans), -1).sum(axis=1))
