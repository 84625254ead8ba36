"""One seeded draw of a table, a schema and a model, with the model's answer for every input."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from drawn import libraries
from drawn.columns import Space
from drawn.models import Asked, Recipe

_TRAINING_ROWS, _OTHER_ROWS = 240, 10


@dataclass(frozen=True)
class World:
    """`rows` are the cells of `X`. Each value of each column is in one of them."""

    seed: int
    space: Space
    recipe: Recipe
    asked: Asked
    other: Asked
    rows: np.ndarray

    @classmethod
    def drawn(cls, seed):
        rng = np.random.default_rng(seed)
        if seed >= libraries.FIRST_SEED:
            space, recipe = libraries.drawn(rng)
        else:
            space, recipe = Space.drawn(rng), Recipe.drawn(rng)
        training = space.cells[rng.integers(len(space.cells), size=_TRAINING_ROWS)]
        with warnings.catch_warnings(action="ignore"):
            asked, other = (recipe.fitted(space, training, rng) for _ in range(2))
        count = max(space.shape) + _OTHER_ROWS
        rows = np.column_stack([rng.permutation(np.arange(count) % n) for n in space.shape])
        return cls(seed, space, recipe, asked, other, rows)

    @property
    def X(self):
        return self.space.table(self.rows)

    @property
    def options(self):
        return {"schema": self.space.schema, "n_jobs": 1} | self.asked.options

    def everywhere(self, function):
        answers = function(self.space.table(self.space.cells))
        return np.asarray(answers, dtype=float).reshape(self.space.shape)

    @cached_property
    def outputs(self):
        return self.everywhere(self.asked.output)

    @property
    def noise(self):
        """More than any of the models' rounding, and less than any difference that matters."""
        return 3e-5 * max(1, np.abs(self.outputs).max())

    def line(self, array, row, at):
        """The entries of an array of the space's shape, along one column through a row."""
        return array[(*row[:at], slice(None), *row[at + 1 :])]

    def reach(self, row, at):
        """The values of one column that a row can move to, or stay at."""
        column, excess = self.space.columns[at], self.line(self.space.excess, row, at)
        own = np.arange(len(column.values)) == row[at]
        return (column.reach(row[at]) & (excess <= excess[row[at]])) | own

    def __str__(self):
        return f"{self.space}\n{self.recipe}\n{self.asked.model}"
