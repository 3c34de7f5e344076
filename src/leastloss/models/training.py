"""The labelled rows that a model learns from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastloss.arrays import Floats, Ints
from leastloss.tables.schema import Column, stack
from leastloss.tables.table import Table


@dataclass(frozen=True)
class Training:
    """Rows as arrays, with their states and weights."""

    cells: Floats
    """Columns by rows. A category is its code, and a missing cell is NaN."""
    categories: tuple[int, ...]
    """How many categories each column has; 0 for a number or a date."""
    states: Ints
    state_count: int
    weights: Floats
    """How many rows each row stands for; always above 0."""
    groups: Ints | None = None
    """Rows with the same code here are never parted by a fold."""
    times: Floats | None = None
    """With these, the latest rows are the ones held out."""

    @classmethod
    def read(cls, table: Table, columns: Sequence[Column], states: Ints, state_count: int, weights: Floats) -> Self:
        cells = stack([column.read(table).values for column in columns], slice(0, len(table)))
        return cls(cells, tuple(len(column.categories) for column in columns), states, state_count, weights.copy())

    def __len__(self) -> int:
        return len(self.states)

    @property
    def counts(self) -> Floats:
        """The weight of each state."""
        return np.bincount(self.states, self.weights, self.state_count).astype(float)

    def weighted(self, weights: Floats) -> Self:
        """The same rows under other weights, less those whose weight is 0."""
        rows = np.flatnonzero(weights)
        return replace(
            self,
            cells=self.cells.take(rows, axis=1),
            states=self.states[rows],
            weights=weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
        )

    def less(self, fold: Floats) -> Self:
        """What is left to learn from once a fold is held out."""
        return self.weighted(self.weights - fold)

    def sample(self, most: int) -> Self:
        """At most so many rows, drawn by a fixed seed, which together weigh as much as all did."""
        if len(self) <= most:
            return self
        drawn = np.random.default_rng(0).multinomial(most, self.weights / self.weights.sum())
        return self.weighted(drawn * (self.weights.sum() / most))

    def digest(self) -> str:
        """The same for the same rows in any order, and of no use in recovering them."""
        hashed = hashlib.sha256()
        for column in (*self.cells, self.states):
            hashed.update(np.nan_to_num(np.sort(column) + 0.0, nan=np.inf).tobytes())
        return hashed.hexdigest()


def as_counts(weights: Floats) -> Floats:
    """Weights that average less than 1 are shares. As counts, they would leave the model all but unfitted."""
    return np.asarray(weights / min(weights.mean(), 1)) if len(weights) else weights
