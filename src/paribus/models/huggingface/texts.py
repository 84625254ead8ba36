"""A transformer with its tokenizer, as a model of texts."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import special

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import InputError, ModelError
from paribus.core.fingerprint import Piece
from paribus.ir import links
from paribus.ir.adapter import Adapter, Model
from paribus.ir.tokens import Tokens
from paribus.ir.torch_view import TorchView, converted
from paribus.models.huggingface import configuration
from paribus.models.huggingface.configuration import NO_LIMIT, Head
from paribus.models.torch.adapter import TorchAdapter
from paribus.models.torch.answers import Scores

_BATCH_TOKENS = 1_024


def of_pipeline(pipeline: Any, declared: Model | None) -> Adapter:
    """Its model and tokenizer are asked directly, with the pipeline's own settings."""
    kind = type(pipeline)
    if kind.__name__ != "TextClassificationPipeline" or kind.__module__[:13] != "transformers.":
        raise ModelError(
            f"A {kind.__name__} is not read: only the pipeline 'text-classification' is. Pass its "
            "model, or a function that calls it and returns its scores as numbers."
        )
    settings = {"truncation": None} | pipeline._preprocess_params
    return TransformerAdapter(
        pipeline.model, pipeline.tokenizer, declared, _head_of(pipeline), settings
    )


def _head_of(pipeline: Any) -> Head:
    """Told by what it makes of some logits, since the rule differs from release to release."""
    logits = torch.linspace(-2, 1, pipeline.model.config.num_labels)
    settings = pipeline._postprocess_params | {"top_k": None, "_legacy": False}
    served = pipeline.postprocess({"logits": logits[None]}, **settings)
    scores = sorted(each["score"] for each in served)
    heads: dict[Head, Any] = {"none": logits, "sigmoid": logits.sigmoid()}
    if len(logits) > 1:
        heads["softmax"] = logits.softmax(0)
    for head, own in heads.items():
        if len(scores) == len(own) and np.allclose(scores, own.numpy(), atol=1e-5):
            return head
    raise ModelError(
        "The pipeline's scores are neither its model's logits, nor their sigmoid or softmax. Pass "
        "a function that calls it and returns its scores as numbers."
    )


def of_pair(model: Any, tokenizer: Any, declared: Model | None) -> Adapter:
    if not isinstance(model, torch.nn.Module) or not hasattr(tokenizer, "model_max_length"):
        raise ModelError(
            "A tokenizer must be one of Hugging Face's, and go with a torch module. For any other, "
            "pass a function from a list of strings to numbers."
        )
    head = configuration.head_of(model) if configuration.is_of_texts(model) else "none"
    return TransformerAdapter(model, tokenizer, declared, head, {"truncation": True})


class _OnTokens(Scores):
    """Takes the tokenizer's tensors, stacked along the second axis."""

    names: list[str]

    def call(self, rows: torch.Tensor) -> Any:
        return self.module(**dict(zip(self.names, rows.unbind(1), strict=True)))


class _OnEmbeddings(Scores):
    def call(self, rows: torch.Tensor) -> Any:
        return self.module(inputs_embeds=rows)


class TransformerAdapter(Adapter):
    """Texts with the same number of tokens share a batch, so no answer depends on padding."""

    is_numbered = True

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        declared: Model | None,
        head: Head,
        settings: Mapping[str, Any],
    ) -> None:
        super().__init__(model)
        self.tokenizer, self.key = copy.deepcopy(tokenizer), declared.key if declared else None
        self.config = getattr(model, "config", None)
        self.settings = dict(settings)
        returns = declared.returns if declared else "value"
        width = getattr(self.config, "num_labels", None)
        self.own_scale = "probability" if returns == "probabilities" else "raw"
        self.is_classifier = returns != "value" or head == ("sigmoid" if width == 1 else "softmax")
        self.is_multilabel = head == "sigmoid" and not self.is_classifier
        self.scales = ("probability", "raw") if self.is_classifier else ("value", "raw")
        if configuration.is_of_texts(model) and width != 1:
            self.classes = configuration.labels_of(model)
        self.classes = tuple(declared.classes) if declared and declared.classes else self.classes
        on_tokens = _OnTokens(model, self.key)
        on_tokens.names = self.tensors = list(self._encoded(["a"]))
        self.inner = TorchAdapter(on_tokens)

    @property
    def epsilon(self) -> float:  # type: ignore[override]
        return self.inner.epsilon

    @property
    def tokens(self) -> Tokens:
        return self

    @cached_property
    def limit(self) -> int | None:
        """The tokenizer's own, if its settings make it cut, and at most the model's positions."""
        own = self._length if self._cuts else NO_LIMIT
        limit = min(own, self._positions)
        return int(limit) if limit < NO_LIMIT else None

    @property
    def _length(self) -> int:
        return int(self.settings.get("max_length") or self.tokenizer.model_max_length)

    @cached_property
    def _cuts(self) -> bool:
        """Whether `max_length` alone cuts a text depends on `padding`, so it is tried."""
        if self.settings["truncation"] is True or self._length >= NO_LIMIT:
            return bool(self.settings["truncation"])
        long = self.tokenizer("a " * (self._length + 1), **self.settings | {"verbose": False})
        return len(long["input_ids"]) <= self._length

    @property
    def _positions(self) -> int:
        stated = configuration.stated_positions(self.obj) if self._cuts else NO_LIMIT
        return configuration.positions_of(self.obj) or stated

    @property
    def pads(self) -> bool:
        return self.settings.get("padding") == "max_length" and self._length < NO_LIMIT

    def _encoded(self, texts: list[str], whole: bool = False, **more: Any) -> Any:
        limit = None if whole else self.limit
        sizes = {"truncation": bool(limit), "max_length": limit, "padding": False, "verbose": False}
        encoded = self.tokenizer(texts, **self.settings | sizes | more)
        if self.pads and not whole and not more:
            length = min(self._length, self._positions)
            return self.tokenizer.pad(encoded, "max_length", length, verbose=False)
        return encoded

    def ids(self, texts: list[str], whole: bool = False) -> list[list[int]]:
        return list(self._encoded(texts, whole)["input_ids"])

    def spans(self, text: str) -> Array:
        if not self.tokenizer.is_fast:
            raise InputError("The tokenizer does not say where its tokens lie. Load a fast one.")
        found = self._encoded([text], return_offsets_mapping=True)["offset_mapping"][0]
        spans = np.array(found, np.int64).reshape(-1, 2)
        padding = len(self.ids([text])[0]) - len(spans) if self.pads else 0
        sides = (padding, 0) if self.tokenizer.padding_side == "left" else (0, padding)
        return np.pad(spans, [sides, (0, 0)])

    def batch_size(self, length: int) -> int:
        """Without a padding token, a decoder refuses more than one text at a time."""
        is_single = getattr(self.config, "pad_token_id", 0) is None
        return 1 if is_single else max(1, _BATCH_TOKENS // max(length, 1))

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        encoded, answers = self._encoded(list(rows)), dict[int, Array]()
        lengths = list(map(len, encoded["input_ids"]))
        order = sorted(range(len(rows)), key=lengths.__getitem__)
        for length, group in itertools.groupby(order, lengths.__getitem__):
            size, same = self.batch_size(length), list(group)
            for part in (same[at : at + size] for at in range(0, len(same), size)):
                batch = np.array([[encoded[name][at] for name in self.tensors] for at in part])
                found = self.inner.scores(torch.from_numpy(batch), "value")
                answers.update(zip(part, found.reshape(len(part), -1), strict=True))
        return self._on_scale(np.array([answers[at] for at in range(len(rows))]), scale)

    def _on_scale(self, own: Array, scale: str) -> Array:
        if self.is_classifier and self.own_scale == "probability":
            return np.asarray(converted(torch.from_numpy(own), self.own_scale, scale).numpy())
        if scale == "probability":
            return links.for_logits(own.shape[1])(own)
        return np.asarray(special.expit(own)) if self.is_multilabel and scale != "raw" else own

    @property
    def on_embeddings(self) -> TorchView:
        def convert(scores: torch.Tensor, scale: str) -> Any:
            if self.is_classifier:
                return converted(scores, self.own_scale, scale)
            return scores.sigmoid() if self.is_multilabel and scale != "raw" else scores

        def around(module: torch.nn.Module) -> torch.nn.Module:
            return _OnEmbeddings(module, self.key)

        def encode(texts: list[str]) -> Any:
            return self._embeddings(self.ids(texts)[0])

        return TorchView(self.obj, around, encode, True, self.own_scale, convert)

    def blank(self, text: str) -> Any:
        ids, padding = np.array(self.ids([text])[0]), self.tokenizer.pad_token_id
        start, end = self.spans(text).T
        blank = self._embeddings(np.where(start < end, padding or 0, ids).tolist())
        if padding is None:
            blank[0, start < end] = 0
        return blank

    def _embeddings(self, ids: list[int]) -> Any:
        module = self.inner.stand_in.module.module
        if self.pads or not hasattr(module, "get_input_embeddings"):
            raise InputError(f"{self.description} can't be run on embeddings. Use method='shap'.")
        with torch.no_grad():
            return module.get_input_embeddings()(self.inner.tensor(torch.tensor([ids])))

    def serialised(self) -> bytes:
        return b"".join(self.pieces())

    def pieces(self) -> Iterator[Piece]:
        yield from self.inner.pieces()
        yield ascii((sorted(self.tokenizer.get_vocab().items()), self.limit)).encode()
