"""The labelled rows that a model learns from."""

import hashlib
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from leastloss.tables import Column, Features
from leastloss.utils import Flags, Floats, Ints


class Clusters(NamedTuple):
    """The independent cases behind some rows."""

    codes: Ints
    """Each row's cluster: (n_rows,)."""
    is_one_case: Flags
    """Whether each cluster is one case whatever its weight, and not a row of that many cases: (n_clusters,)."""

    def take(self, rows: Ints) -> "Clusters":
        """Return the clusters of the rows with these indices."""
        return Clusters(self.codes[rows], self.is_one_case)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows with their states and weights."""

    columns: tuple[Column, ...]
    features: Features
    states: Ints
    """The index of each row's state: (n_rows,)."""
    state_count: int
    weights: Floats
    """The number of rows that each row stands for, always above 0: (n_rows,)."""
    found_clusters: Clusters | None = None
    """The rows that belong together, if any have been looked for. A fold never parts them."""
    times: Floats | None = None
    """Each row's time, if any: (n_rows,). With these, the latest rows are the ones held out."""
    cluster_hashes: Ints | None = None
    """If the rows are a sample: the hash that each shares with the rest of its cluster outside, or 0: (n_rows,)."""
    values: Floats | None = None
    """If the state is a number, each row's own: (n_rows,). The `states` are then bands of these."""

    def __len__(self) -> int:
        return len(self.states)

    @property
    def cells(self) -> Floats:
        """The cells of the columns other than text: (n_columns, n_rows)."""
        return self.features.cells

    @property
    def categories(self) -> tuple[int, ...]:
        """The number of categories in each column of `cells`; 0 for a number or a date."""
        return tuple(len(column.categories) for column in self.columns[: len(self.cells)])

    @property
    def clusters(self) -> Clusters:
        """The clusters that were found, or else each row on its own."""
        return self.found_clusters or Clusters(np.arange(len(self)), np.zeros(len(self), bool))

    @property
    def cases(self) -> Floats:
        """How many independent cases each row is worth: (n_rows,). The rows of one case share it by weight."""
        codes, is_one_case = self.clusters
        return np.asarray(self.weights / np.where(is_one_case[codes], np.bincount(codes, self.weights)[codes], 1))

    @property
    def counts(self) -> Floats:
        """The weight of each state: (n_states,)."""
        return np.bincount(self.states, self.weights, self.state_count).astype(float)

    @property
    def minority(self) -> float:
        """The weight of the rows outside the commonest state, which is what limits how much they can tell."""
        return float(self.weights.sum() - self.counts.max())

    def weighted(self, weights: Floats) -> Self:
        """Return the same rows under other weights, (n_rows,), less those whose weight is 0."""
        return replace(self, weights=weights).take(np.flatnonzero(weights))

    def take(self, kept: Ints) -> Self:
        """Return the rows with these indices."""
        return replace(
            self,
            features=self.features.take(kept),
            states=self.states[kept],
            weights=self.weights[kept],
            found_clusters=self.found_clusters and self.found_clusters.take(kept),
            times=None if self.times is None else self.times[kept],
            cluster_hashes=None if self.cluster_hashes is None else self.cluster_hashes[kept],
            values=None if self.values is None else self.values[kept],
        )

    def of_columns(self, kept: Ints) -> Self:
        """Return the same rows with only these columns of `cells`, which are in rising order."""
        if len(kept) == len(self.cells):
            return self
        return replace(self, columns=tuple(self.columns[j] for j in kept), features=Features(self.cells[kept]))

    def without_codes(self) -> Self:
        """Return the same rows with a blank for each code."""
        if not any(column.codes for column in self.columns):
            return self
        cells = np.array([column.without_codes(each) for column, each in zip(self.columns, self.cells, strict=False)])
        return replace(self, features=replace(self.features, cells=cells, is_complete=False))

    def less(self, fold: Floats) -> Self:
        """Return what is left to learn from once a fold's weights, (n_rows,), are held out."""
        return self.weighted(self.weights_without(fold))

    def weights_without(self, fold: Floats) -> Floats:
        """Return the weights that are left once a fold's are held out. Both are (n_rows,).

        With times, the earlier rows of the fold's clusters are purged too, and so are all later rows.
        """
        if self.times is None:
            return self.weights - fold
        is_touched = np.bincount(self.clusters.codes, fold)[self.clusters.codes] > 0
        return np.asarray(self.weights * (~is_touched & (self.times < self.times[fold > 0].min())))

    def sample(self, most: int) -> Self:
        """Return at most so many rows, drawn by a fixed seed, which together weigh as much as all did."""
        if len(self) <= most:
            return self
        kept = np.zeros(len(self))
        kept[np.random.default_rng(0).choice(len(self), most, replace=False)] = 1
        return self.weighted(self.weights * kept * (self.weights.sum() / (self.weights @ kept)))

    def digest(self) -> str:
        """Return a hash that is the same for the same rows in any order, and of no use in recovering them."""
        hashed = hashlib.sha256()
        lengths = (each.strings.str.len_bytes() for each in self.features.texts)
        for column in (*self.cells, self.states if self.values is None else self.values, self.weights, *lengths):
            hashed.update(np.nan_to_num(np.sort(column) + 0.0, nan=np.inf).tobytes())
        return hashed.hexdigest()
