"""A language model as a classifier, whose classes are answers."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import special

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import InputError, listing
from paribus.core.fingerprint import Piece
from paribus.ir.adapter import Adapter, Model
from paribus.ir.steadiness import last_places
from paribus.models.huggingface import configuration
from paribus.models.huggingface.continuations import (
    AnswerScorer,
    Causal,
    Ids,
    Prompted,
    SequenceToSequence,
)
from paribus.models.torch.adapter import TorchAdapter

_TAIL = 32
"""The last characters of a prompt, which are more than any token that could reach into them."""
_SLACK = 64
"""Log-probabilities add up the rounding of every layer, on logits of 30 and more."""
_MOST_SLACK = 0.5
_UNLIKELY = 0.01
_UNLIKELY_NOTE = (
    "After some prompts, the answers together have a probability of under 1%, so the model would "
    "rather say something else. Check how it spells them, with or without a space in front."
)


class JudgeAdapter(Adapter):
    """Takes whole prompts, and gives each answer's probability among the answers."""

    scales = ("value",)
    is_steady = True
    """Asking again would cost more than `_confirmed`, which makes the same test."""

    def __init__(self, declared: Model) -> None:
        super().__init__(declared.obj)
        self.answers = _answers_of(declared)
        self.tokenizer: Any = declared.tokenizer
        # A call leaves its settings in the backend. Ours are the usual ones, and a copy is slow.
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        if backend is not None and (backend.truncation or backend.padding):
            self.tokenizer = self._private
        self.prompt, self.inner = declared.prompt or "", TorchAdapter(self.obj)
        self.is_causal = not self.obj.config.is_encoder_decoder
        kind = Causal if self.is_causal else SequenceToSequence
        self.runner: AnswerScorer = kind(self.obj, self.inner.stand_in.with_keywords)
        self.runner.template = self._encoded(self.prompt)[1] if self.prompt else ()
        self.after: dict[str, tuple[Ids, ...]] = {}
        """The answers' tokens, by the end of the prompt that they follow."""
        self.checked: set[bool] = set()
        """Whether calls with, and without, a shared beginning have been confirmed."""

    @property
    def epsilon(self) -> float:  # type: ignore[override]
        return self.inner.epsilon

    @property
    def has_tokenizer(self) -> bool:
        return True

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        if not isinstance(rows, list):
            raise InputError(
                f"{self.description} is a language model. Pass texts with edits or changes as the "
                "features, or give paribus.Model a prompt that the columns of X fill."
            )
        with torch.no_grad():
            chances = self._confirmed(list(map(self._case, rows)))
        if special.logsumexp(chances, axis=1).min() < np.log(_UNLIKELY):
            self.notes = (_UNLIKELY_NOTE,)
        return special.softmax(chances, axis=1)

    def _confirmed(self, cases: list[Prompted]) -> Array:
        """Sharing and batching are each given up if one prompt gets another answer without them,
        as it may in a model with a recurrent state, or in a quantised one."""
        runner = self.runner
        while runner.shares or runner.batch > 1:
            try:
                found = runner(cases)
            except (AttributeError, NotImplementedError, RuntimeError, TypeError, ValueError):
                found = None  # If it was not the cache that failed, a plain call will say what.
            if found is not None and self._agrees(cases, found):
                return found
            runner.shares, runner.batch = False, runner.batch if runner.shares else 1
        return runner(cases)

    def _agrees(self, cases: list[Prompted], found: Array) -> bool:
        shared = self.runner.last_shared
        if (len(cases) == 1 and not shared) or bool(shared) in self.checked:
            return True
        # A fault of the cache shows most in a long prompt, and one of padding in a short one.
        lengths = [len(case.prompt) for case in cases]
        at = max(shared, key=lengths.__getitem__) if shared else int(np.argmin(lengths))
        alone = self.runner.alone(cases[at])
        if np.abs(found[at] - alone).max() > min(_SLACK * last_places(self.epsilon), _MOST_SLACK):
            return False
        self.checked |= {False, bool(shared)}
        return True

    def _case(self, prompt: str) -> Prompted:
        text, ids = self._encoded(prompt)
        if (tail := text[-_TAIL:] if self.is_causal else "") not in self.after:
            self.after[tail] = self._answers_after(tail)
        case = Prompted(ids, self.after[tail])
        length = len(ids) + (max(map(len, case.answers)) - 1 if self.is_causal else 0)
        if not ids or length > self._positions:
            raise InputError(
                f"A prompt has {length:,} tokens, and {self.description} takes from 1 to "
                f"{self._positions:,}. None is cut, since the question could be lost. It starts "
                f"with {prompt[:60]!r}."
            )
        return case

    @cached_property
    def _positions(self) -> int:
        """A model without a table of positions runs past its stated length, and so does this."""
        return configuration.positions_of(self.obj) or configuration.NO_LIMIT

    def _encoded(self, prompt: str) -> tuple[str, Ids]:
        """The text that the model reads, and its tokens."""
        is_chat, text = bool(getattr(self.tokenizer, "chat_template", None)), prompt
        if is_chat:
            message = [{"role": "user", "content": prompt}]
            text = self.tokenizer.apply_chat_template(
                message, tokenize=False, add_generation_prompt=True
            )
        if not any(token in prompt for token in self._controls):
            return text, self._ids(text, add_special_tokens=not is_chat)
        # A text that spells out a control token, such as the end of a turn, stays text.
        if not is_chat:
            return text, self._ids(text, add_special_tokens=True, split_special_tokens=True)
        before, own, after = text.partition(prompt.strip())
        plain = self._ids(own, split_special_tokens=True)
        return text, self._ids(before) + plain + self._ids(after)

    @cached_property
    def _private(self) -> Any:
        return copy.deepcopy(self.tokenizer)

    @cached_property
    def _controls(self) -> list[str]:
        """The special tokens, unless the prompt itself is written with some."""
        added = self.tokenizer.added_tokens_decoder.values()
        tokens = [each.content for each in added if each.special]
        return [] if any(token in self.prompt for token in tokens) else tokens

    def _ids(self, text: str, **settings: bool) -> Ids:
        settings = {"add_special_tokens": False, "verbose": False} | settings
        tokenizer = self._private if "split_special_tokens" in settings else self.tokenizer
        return tuple(tokenizer(text, **settings)["input_ids"])

    def _answers_after(self, tail: str) -> tuple[Ids, ...]:
        found = tuple(self._answer_after(tail, answer) for answer in self.answers)
        unknown = self.tokenizer.unk_token_id
        is_ending = unknown == self.tokenizer.eos_token_id  # As GPT-2's is, which knows all texts.
        for answer, ids in zip(self.answers, found, strict=True):
            if not ids or found.count(ids) > 1 or (unknown in ids and not is_ending):
                raise InputError(
                    f"The tokenizer can't tell the answer {answer!r} from other texts. Choose "
                    f"other words than {listing(self.answers)}."
                )
        return found

    def _answer_after(self, tail: str, answer: str) -> Ids:
        """Some tokenizers put a space before any text that they get alone. So an answer is read
        together with the prompt's end, unless that would change the prompt's own tokens."""
        if not self.is_causal:
            return tuple(self.tokenizer(text_target=answer)["input_ids"])
        start, whole = self._ids(tail), self._ids(tail + answer)
        is_continued = whole[: len(start)] == start and len(whole) > len(start)
        return whole[len(start) :] if is_continued else self._ids(answer)

    def serialised(self) -> bytes:
        return b"".join(self.pieces())

    def pieces(self) -> Iterator[Piece]:
        yield from self.inner.pieces()
        template = getattr(self.tokenizer, "chat_template", None)
        yield ascii((sorted(self.tokenizer.get_vocab().items()), template, self.answers)).encode()


def _answers_of(declared: Model) -> tuple[str, ...]:
    answers = [each for each in declared.classes or () if isinstance(each, str) and each]
    if len(answers) < max(2, len(declared.classes or ())):
        raise InputError(
            "A language model needs two answers or more to choose from, as texts. Give them as "
            'paribus.Model(model, tokenizer=tokenizer, prompt=..., classes=[" No", " Yes"]).'
        )
    return tuple(answers)
