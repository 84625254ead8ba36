"""The search among the words of texts.

The words that go with a class most are pasted into a few other texts each. The best are raced on
more, both ways.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, Name
from paribus.data.places import PASTED, REMOVED, Where, Word
from paribus.data.rows import Rows
from paribus.data.texts import TextRows
from paribus.data.words import tokens_in, unpunctuated, words_in
from paribus.questions.shortcuts.trials import Half, TrialPairs, Trials, strength
from paribus.report.progress import track
from paribus.study.study import Study

_CANDIDATES, _RACED, _KEPT = 100, 12, 5
_FIRST_TRIALS, _TRIALS = 12, 48
_LEAST_SHARE = 0.02
"""Of a class's texts. It does not rest on a word that fewer of them hold."""


class WordTrials(Trials[Word]):
    has_donors = False

    def __init__(
        self, study: Study, half: Half, rng: np.random.Generator, column: Name | None
    ) -> None:
        super().__init__(study, half, rng)
        rows = study.table.rows
        assert isinstance(rows, TextRows)
        self.rows, self.column, self.texts = rows, column, rows.texts_in(column)
        self.words = {row: _placed_words(self.texts[row]) for row in half.rows.tolist()}

    def pasted(self, place: Word, pairs: TrialPairs) -> Rows:
        return self._changed(place, pairs.others, PASTED)

    def removed(self, place: Word, pairs: TrialPairs) -> Rows:
        return self._changed(place, pairs.members, REMOVED)

    def _changed(self, word: Word, rows: Array, level: str) -> Rows:
        layout, inputs = self.rows.layout, self.rows.texts
        return self.rows.holding(
            [layout.with_part(inputs[at], self.column, word(self.texts[at], level)) for at in rows]
        )

    def name_of(self, place: Word) -> str:
        return place.word

    def function_of(self, place: Word, pairs: TrialPairs, gained: Array) -> Word:
        return place

    def picked(self, labels: list[int], budget: int) -> list[tuple[int, Word]]:
        found, lines, share = list[tuple[int, Word]](), [], budget // len(labels) // 2
        for label in track(labels, len(labels), "Trying words", self.study.progress):
            words = self._candidates(label)[: max(1, min(_CANDIDATES, share // _FIRST_TRIALS))]
            first = self.half.pairs(label, min(_FIRST_TRIALS, share), self.rng)
            # The sort is stable, so of equals, those that go with the class most stay in front.
            order = np.argsort([-self.gain(word, first) for word in words], kind="stable")
            raced = [words[at] for at in order[: max(1, min(_RACED, share // 2))]]
            pairs = self.half.pairs(label, min(_TRIALS, share // (2 * _RACED)), self.rng)
            shares = {word: (self.gain(word, pairs), self.loss(word, pairs)) for word in raced}
            order = np.argsort([-strength(*both) for both in shares.values()], kind="stable")
            best = [raced[at] for at in order[:_KEPT]]
            found += [(label, word) for word in best if word == best[0] or any(shares[word])]
            lines += [(label, word.word, *shares[word]) for word in raced]
        self.maps = pd.DataFrame(lines, columns=["label", "word", "gained", "lost"])
        return found

    def _candidates(self, label: int) -> list[Word]:
        """By how much more often the class's texts hold them than the others do."""
        members, others = self.half.members(label), self.half.others(label)
        own, elsewhere = Counter(self._held(members)), Counter(self._held(others))
        least = min(max(2, _LEAST_SHARE * len(members)), max(own.values(), default=0))
        frequent = [word for word, count in own.items() if count >= least and _is_usual(word, own)]
        frequent.sort(key=lambda w: (elsewhere[w] / len(others) - own[w] / len(members), w))
        spellings, places = defaultdict[str, list[str]](list), defaultdict[str, list[float]](list)
        for words in (self.words[row] for row in members):
            for word, share in words:
                spellings[word.lower()].append(word)
                places[word.lower()].append(share)
        return [
            Word(Counter(spellings[word]).most_common(1)[0][0], _usual_place(places[word]))
            for word in frequent[:_CANDIDATES]
        ]

    def _held(self, rows: Array) -> Iterator[str]:
        return (word for row in rows for word in {each.lower() for each, _ in self.words[row]})


def _placed_words(text: str) -> list[tuple[str, float]]:
    """Each with the share of the text at which it stands. A model may part "#ad" at its sign, or
    take it whole, so both are there."""
    words = _with_shares(words_in(text))
    parts = {word for word, _ in words}
    for token, share in _with_shares(tokens_in(text)):
        forms = dict.fromkeys([token, unpunctuated(token)])
        words += [(each, share) for each in forms if each and each not in parts]
    return words


def _with_shares(words: list[str]) -> list[tuple[str, float]]:
    return [(word, at / max(len(words) - 1, 1)) for at, word in enumerate(words)]


def _is_usual(word: str, counts: Counter[str]) -> bool:
    """So "good," is tried beside "good" only if most texts have it with the comma."""
    return 2 * counts[word] > counts[unpunctuated(word)]


def _usual_place(shares: list[float]) -> Where:
    """Of a word that stands at these shares of its texts' lengths."""
    middle = np.median(shares)
    return "start" if middle < 1 / 4 else "end" if middle > 3 / 4 else "middle"
