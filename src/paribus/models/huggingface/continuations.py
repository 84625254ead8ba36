"""How likely a language model finds each of several answers after each of many prompts.

A causal model's keys and values for a stretch of tokens depend only on what came before. So the
prompts are sorted into a tree by their beginnings, and a stretch that many share is run once.
"""

import copy
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from paribus.core.arrays import Array

Ids = tuple[int, ...]
Forward = Callable[..., Any]

_BATCH_TOKENS = 1_024
"""A processor is no faster on more, and the logits of as many take 1 GB for a large vocabulary."""
_BATCH_CONTEXT = 16_384
"""Each sequence of a batch gets its own copy of the shared keys and values."""
_CALL_TOKENS = 60
"""A call reads all weights, which takes as long as so many tokens do. A shared stretch must save
more, and a batch may hold as much padding."""
_CACHE_NAMES = ("cache", "past_key_values")
"""The library has renamed the argument, and the entry of its answer."""


@dataclass(frozen=True)
class Prompted:
    """A prompt, and the tokens of each answer after it."""

    prompt: Ids
    answers: tuple[Ids, ...]


@dataclass
class _Run:
    """Tokens to run. From the position `first` on, each predicts a token of some answers.

    Each of its `readers` is a case's and an answer's number, and that answer's tokens.
    """

    ids: Ids
    first: int
    readers: list[tuple[int, int, Ids]] = field(default_factory=list)

    @property
    def shareable(self) -> Ids:
        return self.ids[: self.first]


@dataclass(frozen=True)
class _Context:
    """Tokens that have been run, and the library's cache of their keys and values."""

    ids: Ids = ()
    cache: Any = None


def _runs(cases: Sequence[Prompted]) -> list[_Run]:
    """Answers of one token need only the prompt, and ride on a longer answer's run."""
    runs = []
    for number, case in enumerate(cases):
        own: list[_Run] = []
        for at, answer in sorted(enumerate(case.answers), key=lambda pair: -len(pair[1])):
            ids = case.prompt + answer[:-1]
            run = next((each for each in own if each.ids[: len(ids)] == ids), None)
            if run is None:
                own.append(run := _Run(ids, len(case.prompt) - 1))
            run.readers.append((number, at, answer))
        runs += own
    return sorted(runs, key=lambda run: run.ids)


def _common(runs: Sequence[_Run]) -> Ids:
    starts = [run.shareable for run in runs]
    same = itertools.takewhile(
        lambda pair: pair[0] == pair[1], zip(min(starts), max(starts), strict=False)
    )
    return tuple(token for token, _ in same)


def _batches(lengths: Sequence[int], context: int, most: int) -> Iterator[list[int]]:
    """The positions of sequences of like length, longest first."""
    order = sorted(range(len(lengths)), key=lambda at: -lengths[at])
    while order:
        longest = lengths[order[0]]
        size = max(1, min(most, _BATCH_TOKENS // longest, _BATCH_CONTEXT // (context + longest)))
        padding = np.cumsum([longest - lengths[at] for at in order[:size]])
        batch = order[: np.count_nonzero(padding <= _CALL_TOKENS)]
        yield batch
        order = order[len(batch) :]


def _padded(sequences: Sequence[Ids], device: Any) -> tuple[Any, Any]:
    """The tokens, padded on the right with a copy of the last, and the mask of the real ones."""
    width = max(map(len, sequences))
    ids = [each + each[-1:] * (width - len(each)) for each in sequences]
    mask = [[1] * len(each) + [0] * (width - len(each)) for each in sequences]
    return torch.tensor(ids, device=device), torch.tensor(mask, device=device)


def _log_chance(logits: Any, answer: Ids) -> float:
    """`logits` starts at the position that predicts the answer's first token."""
    own = logits[: len(answer)].float().log_softmax(-1)
    return float(own[range(len(answer)), list(answer)].double().sum())


class AnswerScorer:
    """`shares` and `batch` can be lowered, for a model whose answers change with them."""

    def __init__(self, model: Any, forward: Forward) -> None:
        self.forward, self.device = forward, next(model.parameters()).device
        self.parameters = set(inspect.signature(model.forward).parameters)
        self.shares, self.batch = False, _BATCH_TOKENS
        self.template: Ids = ()
        """The tokens of the prompt with its fields unfilled. All prompts begin as it does."""
        self.last_shared: list[int] = []
        """The cases of the last call that were run from a shared beginning."""

    def __call__(self, cases: Sequence[Prompted]) -> Array:
        """The log of the probability of each answer, with a line for each case."""
        raise NotImplementedError

    def alone(self, case: Prompted) -> Array:
        """The same for one case, with no sharing and no batch."""
        plain = copy.copy(self)
        plain.shares, plain.batch = False, 1
        return np.asarray(plain([case])[0])


class Causal(AnswerScorer):
    """Padding stands on the right, where no real token of a causal model can see it."""

    def __init__(self, model: Any, forward: Forward) -> None:
        super().__init__(model, forward)
        self.cache_name = next((name for name in _CACHE_NAMES if name in self.parameters), "")
        # A recurrent state may go on by one token at a time only.
        self.shares = bool(self.cache_name) and not getattr(model, "_is_stateful", False)
        self.kept = _Context()
        """What all prompts of the last call shared, as the next call's mostly do."""

    def __call__(self, cases: Sequence[Prompted]) -> Array:
        found, runs = np.zeros((len(cases), len(cases[0].answers))), _runs(cases)
        self.last_shared = []
        if not self.shares:
            self._finish(runs, _Context(), found)
            return found
        common = _common(
            [*runs, _Run(self.template, len(self.template))] if self.template else runs
        )
        if common[: len(self.kept.ids)] != self.kept.ids:
            self.kept = _Context()
        if not self.kept.ids and (len(runs) - 1) * len(common) >= _CALL_TOKENS:
            self.kept = self._extended(self.kept, common)
        self._descend(runs, self.kept, found)
        return found

    def _descend(self, runs: list[_Run], context: _Context, found: Array) -> None:
        """Each stretch is run at the depth where that saves enough, and else left to its runs."""
        rest, groups = list[_Run](), [runs]
        while groups:
            group = groups.pop()
            common = _common(group)
            saved = (len(group) - 1) * (len(common) - len(context.ids))
            if saved >= _CALL_TOKENS:
                self._descend(group, self._extended(context, common), found)
                continue
            parts = _branches(group, len(common))
            if len(parts) == 1:
                rest += group
            else:
                groups += parts
        self._finish(rest, context, found)

    def _extended(self, context: _Context, ids: Ids) -> _Context:
        tokens = torch.tensor([ids[len(context.ids) :]], device=self.device)
        answer = self._ask(tokens, copy.deepcopy(context.cache), last=1, use_cache=True)
        return _Context(ids, answer[self.cache_name])

    def _finish(self, runs: list[_Run], context: _Context, found: Array) -> None:
        if done := len(context.ids):
            self.last_shared += [run.readers[0][0] for run in runs]
        for batch in _batches([len(run.ids) - done for run in runs], done, self.batch):
            own, cache = [runs[at] for at in batch], copy.deepcopy(context.cache)
            if cache is not None and len(own) > 1:
                cache.batch_repeat_interleave(len(own))
            tokens, _ = _padded([run.ids[done:] for run in own], self.device)
            end = done + tokens.shape[1]
            last = end - min(run.first for run in own)
            logits = self._ask(tokens, cache, last, use_cache=cache is not None).logits
            for run, line in zip(own, logits, strict=True):
                for number, at, answer in run.readers:
                    found[number, at] = _log_chance(line[run.first - end :], answer)

    def _ask(self, tokens: Any, cache: Any, last: int, use_cache: bool) -> Any:
        """Only the `last` positions need logits, which are a fifth of a small model's work."""
        wishes = {self.cache_name: cache, "use_cache": use_cache, "logits_to_keep": last}
        return self.forward(
            input_ids=tokens, **{name: wishes[name] for name in self.parameters & set(wishes)}
        )


def _branches(runs: list[_Run], depth: int) -> list[list[_Run]]:
    """Sorted runs, grouped by the token that follows their first `depth`."""
    by_token = itertools.groupby(runs, lambda run: run.shareable[depth : depth + 1])
    return [list(group) for _, group in by_token]


class SequenceToSequence(AnswerScorer):
    """The encoder sees a whole prompt at once, so prompts share nothing. Their answers share it."""

    def __call__(self, cases: Sequence[Prompted]) -> Array:
        found = np.zeros((len(cases), len(cases[0].answers)))
        for batch in _batches([len(case.prompt) for case in cases], 0, self.batch):
            ids, mask = _padded([cases[at].prompt for at in batch], self.device)
            given = {"input_ids": ids}
            for at, answer in enumerate(cases[0].answers):
                labels = torch.tensor([answer] * len(batch), device=self.device)
                result = self.forward(attention_mask=mask, labels=labels, use_cache=False, **given)
                given = {"encoder_outputs": (result.encoder_last_hidden_state,)}
                found[batch, at] = [_log_chance(line, answer) for line in result.logits]
        return found
