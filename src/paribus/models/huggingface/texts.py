"""A transformer with its tokenizer, as a model of texts."""

import copy
import itertools
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import special

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import InputError, ModelError
from paribus.ir import links
from paribus.ir.adapter import Adapter, Model
from paribus.ir.tokens import Tokens
from paribus.ir.torch_view import TorchView, converted
from paribus.models.huggingface import configuration
from paribus.models.huggingface.configuration import Head
from paribus.models.torch.adapter import TorchAdapter
from paribus.models.torch.answers import Scores

_BATCH_TOKENS = 1_024
_NO_LIMIT = 10**9


def of_pipeline(pipeline: Any, declared: Model | None) -> Adapter:
    """Its model and tokenizer are asked directly, with the pipeline's own settings."""
    kind = type(pipeline)
    if kind.__name__ != "TextClassificationPipeline" or kind.__module__[:13] != "transformers.":
        raise ModelError(
            f"A {kind.__name__} is not read: only the pipeline 'text-classification' is. Pass its "
            "model, or a function that calls it and returns its scores as numbers."
        )
    config = pipeline.model.config
    head: Any = configuration.head_of(pipeline.model)
    head = "sigmoid" if config.num_labels == 1 and config.problem_type != "regression" else head
    head = getattr(pipeline._postprocess_params.get("function_to_apply"), "value", None) or (
        getattr(config, "function_to_apply", head)
    )
    settings = pipeline._preprocess_params
    return TransformerAdapter(pipeline.model, pipeline.tokenizer, declared, head, settings)


def of_pair(model: Any, tokenizer: Any, declared: Model | None) -> Adapter:
    if not isinstance(model, torch.nn.Module) or not hasattr(tokenizer, "model_max_length"):
        raise ModelError(
            "A tokenizer must be one of Hugging Face's, and go with a torch module. For any other, "
            "pass a function from a list of strings to numbers."
        )
    head = configuration.head_of(model) if configuration.is_of_texts(model) else "none"
    return TransformerAdapter(model, tokenizer, declared, head, {})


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
        self.settings = {k: v for k, v in settings.items() if k not in ("padding", "truncation")}
        self.pads = settings.get("padding") == "max_length"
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
        """Some, such as RoBERTa, count their positions from the padding token's number on."""
        places = getattr(self.config, "max_position_embeddings", None) or _NO_LIMIT
        skipped = (
            part.padding_idx + 1
            for name, part in self.obj.named_modules()
            if name.endswith("position_embeddings") and getattr(part, "padding_idx", None)
        )
        own = self.settings.get("max_length") or self.tokenizer.model_max_length
        limit = min(own, places - next(skipped, 0) if places > 0 else _NO_LIMIT)
        return int(limit) if limit < _NO_LIMIT else None

    def _encoded(self, texts: list[str], whole: bool = False, **more: Any) -> Any:
        limit = None if whole else self.limit
        padding = "max_length" if self.pads and limit else False
        sizes = {"truncation": bool(limit), "max_length": limit, "padding": padding}
        return self.tokenizer(texts, verbose=False, **self.settings | sizes | more)

    def ids(self, texts: list[str], whole: bool = False) -> list[list[int]]:
        return list(self._encoded(texts, whole)["input_ids"])

    def spans(self, text: str) -> Array:
        if not self.tokenizer.is_fast:
            raise InputError("The tokenizer does not say where its tokens lie. Load a fast one.")
        found = self._encoded([text], return_offsets_mapping=True)["offset_mapping"][0]
        return np.array(found, np.int64).reshape(-1, 2)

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
        vocabulary = sorted(self.tokenizer.get_vocab().items())
        return self.inner.serialised() + ascii((vocabulary, self.limit)).encode()
