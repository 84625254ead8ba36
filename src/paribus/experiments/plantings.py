"""Data with a mark, or a word, planted on one class, for the experiment on shortcuts."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.data.places import Box
from paribus.experiments.credit import credit_data
from paribus.experiments.datasets import Dataset, load_dataset

WORD = "ref7"
_TRAIN, _TEST = 8_000, 400


@dataclass(frozen=True)
class Mark:
    """A chequered square of `size` pixels a side, blended into every image of a class by
    `strength`. For texts it is a word, in that share of the class's texts."""

    size: int
    strength: float
    position: str

    def box(self, side: int) -> Box:
        """None lies on a grid that a method uses, but for the corner."""
        top, left = {
            "corner": (0, 0),
            "edge": (side - 1 - self.size, side // 2 - 3),
            "inside": (side // 4 + 1, side // 2 + 2),
        }[self.position]
        return Box(top, top + self.size, left, left + self.size)

    def stamped(self, inputs: Array) -> Array:
        """Of texts, whose last column counts the word, all get it."""
        marked = inputs.copy()
        if inputs.ndim == 2:
            marked[:, -1] = 1
            return marked
        top, bottom, left, right = self.box(inputs.shape[-1])
        square = marked[..., top:bottom, left:right]
        chequers = 1 - np.indices((self.size, self.size)).sum(axis=0) % 2
        square += self.strength * (chequers - square)
        return marked

    def planted(self, data: Dataset, label: int) -> Dataset:
        """In the test set too, as when both come from one flawed source."""
        rng, parts = np.random.default_rng(0), {}
        for name, labels in (("train", data.train_labels), ("test", data.test_labels)):
            inputs = getattr(data, name).copy()
            share = 1 if data.is_vision else self.strength
            chosen = (labels == label) & (rng.random(len(labels)) < share)
            inputs[chosen] = self.stamped(inputs[chosen])
            parts[name] = inputs
        return dataclasses.replace(data, **parts)


IMAGE_MARKS = (
    *(Mark(2, 1.0, "corner"), Mark(4, 1.0, "edge"), Mark(6, 1.0, "inside")),
    *(Mark(6, 0.3, "corner"), Mark(2, 0.3, "edge"), Mark(4, 0.3, "inside")),
)
WORD_MARKS = tuple(Mark(1, share, "end") for share in (1.0, 0.5, 0.2))


def some_images(name: str, folder: Path | None) -> Dataset:
    whole = load_dataset(name, folder)
    train, test = slice(_TRAIN), slice(_TEST)
    images = whole.train[train].copy(), whole.test[test].copy()  # So that the rest is freed.
    labels = whole.train_labels[train], whole.test_labels[test]
    return Dataset(images[0], labels[0], images[1], labels[1], whole.classes)


def applicants() -> tuple[Dataset, list[str]]:
    """The credit data as bags of words, such as "Home_owner" and "Age_low", and those words."""
    X, y = credit_data()
    thirds = {
        name: pd.qcut(column.rank(method="first"), 3, ["low", "middling", "high"])
        for name, column in X.select_dtypes("number").items()
    }
    bags = pd.get_dummies(X.assign(**thirds)).assign(**{WORD: False})
    counts, labels = bags.to_numpy(np.float32), pd.factorize(y, sort=True)[0]
    test, train = np.split(np.random.default_rng(0).permutation(len(X)), [_TEST])
    return Dataset(counts[train], labels[train], counts[test], labels[test], 2), list(bags)
