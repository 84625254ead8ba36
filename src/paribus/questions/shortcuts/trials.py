"""Trials of a place: does an input lose its class without it, and does another gain it?

A trial has a *member* of the class and an *other* input. Pasting puts the member's place into the
other, and removing puts the other's place into the member.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, blocks
from paribus.data.places import BoxContents, Word
from paribus.data.rows import Rows
from paribus.ir.output import batch_size
from paribus.study.study import Study

P = TypeVar("P")
Share = TypeVar("Share", float, Array)


def strength(gained: Share, lost: Share) -> Share:
    """The loss counts half, since a class is also lost with a part of the real thing."""
    return gained + lost / 2


class TrialPairs(NamedTuple):
    """Positions in X, for trials of the class in the model's column `label`."""

    label: int
    members: Array
    others: Array

    def part(self, chosen: Array | slice) -> "TrialPairs":
        return TrialPairs(self.label, self.members[chosen], self.others[chosen])


@dataclass(frozen=True)
class Half:
    """Some of the inputs. `classes` is what the model decides for each of X."""

    rows: Array
    classes: Array

    def members(self, label: int) -> Array:
        return np.asarray(self.rows[self.classes[self.rows] == label])

    def others(self, label: int) -> Array:
        return np.asarray(self.rows[self.classes[self.rows] != label])

    def pairs(self, label: int, count: int, rng: np.random.Generator) -> TrialPairs:
        """Each input takes its turn, and meets a new partner in each round."""
        members, others = self.members(label), self.others(label)
        count = max(1, min(count, len(members) * len(others)))
        return TrialPairs(label, _in_turns(members, count, rng), _in_turns(others, count, rng))


def _in_turns(rows: Array, count: int, rng: np.random.Generator) -> Array:
    rounds = [rng.permutation(rows) for _ in range(-(-count // len(rows)))]
    return np.asarray(np.concatenate(rounds)[:count])


def classes_in(decisions: Array) -> Array:
    """The column of each row's class. One past the last stands for a label that is none of them."""
    return np.asarray(np.where(decisions.any(axis=1), decisions.argmax(axis=1), decisions.shape[1]))


def halves_of(classes: Array, rng: np.random.Generator) -> tuple[Half, Half]:
    """One to pick the places on, and one to measure them on. Each has half of every class."""
    order = rng.permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    return Half(order[::2], classes), Half(order[1::2], classes)


class Trials(ABC, Generic[P]):
    """The search for one kind of place. `asked` counts the inputs that the model was given."""

    has_donors = True
    """Whether what is put into an input comes from the other of its pair."""

    def __init__(self, study: Study, half: Half, rng: np.random.Generator) -> None:
        self.study, self.half, self.rng, self.asked = study, half, rng, 0
        self.maps = pd.DataFrame()
        """What the first round saw of each place, for a class's map."""

    @abstractmethod
    def picked(self, labels: list[int], budget: int) -> list[tuple[int, P]]:
        """The best places of each class, for about so many queries."""

    @abstractmethod
    def pasted(self, place: P, pairs: TrialPairs) -> Rows: ...

    @abstractmethod
    def removed(self, place: P, pairs: TrialPairs) -> Rows: ...

    @abstractmethod
    def name_of(self, place: P) -> str: ...

    @abstractmethod
    def function_of(self, place: P, pairs: TrialPairs, gained: Array) -> BoxContents | Word:
        """What the place does to any input, when it is handed on as a feature."""

    def spread(self, place: P, pairs: TrialPairs) -> float:
        """How much the members differ from each other there. On a mark they hardly do."""
        return 0.0

    def after_pasting(self, place: P, pairs: TrialPairs) -> Array:
        """The class that the model gives each other input then."""
        parts = (self.pasted(place, pairs.part(each)) for each in self._blocks(pairs))
        return np.concatenate(list(map(self._classes, parts)))

    def after_removing(self, place: P, pairs: TrialPairs) -> Array:
        parts = (self.removed(place, pairs.part(each)) for each in self._blocks(pairs))
        return np.concatenate(list(map(self._classes, parts)))

    def gain(self, place: P, pairs: TrialPairs) -> float:
        return float((self.after_pasting(place, pairs) == pairs.label).mean())

    def loss(self, place: P, pairs: TrialPairs) -> float:
        return float((self.after_removing(place, pairs) != pairs.label).mean())

    def strength(self, place: P, pairs: TrialPairs) -> float:
        return strength(self.gain(place, pairs), self.loss(place, pairs))

    def _blocks(self, pairs: TrialPairs) -> list[Array]:
        return blocks(len(pairs.members), batch_size(self.study.table.rows))

    def _classes(self, rows: Rows) -> Array:
        self.asked += len(rows)
        return classes_in(self.study.oracle.scores(rows))
