"""Oblivious trees, which hold what columns do together, and the bins that they read.

Such a tree asks every row the same few questions, so it is a small table with an entry for each set of answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from leastloss.jit.threads import kernel
from leastloss.utils import Floats, Ints

Bytes = NDArray[np.uint8]
MOST_BINS = 256
MOST_DEPTH = 8
_TILE = 1024


@dataclass(frozen=True, eq=False)
class Binner:
    """The bins of each column. Bin 0 is for a blank or an unseen category."""

    edges: tuple[Floats, ...]
    """For numbers, the rising edges between bins 1, 2 and so on: (n_edges,). For categories it is empty."""
    category_bins: tuple[Ints, ...]
    """For categories, the bin of each: (n_categories,). For numbers it is empty."""

    def bins(self, cells: Floats) -> Bytes:
        """Return the bin of each cell. Both are (n_columns, n_rows)."""
        bins = np.empty(cells.shape, np.uint8)
        _find_bins(cells, *self._packed, bins)
        return bins

    def is_valid(self, categories: Sequence[int]) -> bool:
        """Return whether arrays read from a file suit columns of so many categories each, or of numbers if 0."""
        return (
            [each.shape for each in self.category_bins] == [(count,) for count in categories]
            and all(each.dtype.kind == "i" and ((each >= 0) & (each < MOST_BINS)).all() for each in self.category_bins)
            and len(self.edges) == len(categories)
            and all(each.ndim == 1 and len(each) <= MOST_BINS - 2 for each in self.edges)
        )

    @cached_property
    def _packed(self) -> tuple[Floats, Ints, Ints, Ints]:
        edges = np.full((len(self.edges), MOST_BINS), np.inf)
        for line, each in zip(edges, self.edges, strict=True):
            line[: len(each)] = each
        halvings = np.array([len(each).bit_length() for each in self.edges])
        starts = np.cumsum([0, *map(len, self.category_bins)])
        return edges, halvings, np.concatenate(self.category_bins), starts


@kernel
def _find_bins(cells: Floats, edges: Floats, halvings: Ints, category_bins: Ints, starts: Ints, bins: Bytes) -> None:
    below = np.empty(_TILE, np.uint64)
    for j in range(len(cells)):
        line, own = edges[j], category_bins[starts[j] : starts[j + 1]]
        for start in range(0, cells.shape[1], _TILE):
            column, found = cells[j, start : start + _TILE], bins[j, start : start + _TILE]
            if len(own):
                for i in range(len(column)):
                    found[i] = own[np.uint64(column[i])] if column[i] >= 0 else 0
                continue
            # A binary search with the rows innermost, so that none waits for its last comparison.
            below[:] = 0
            for halving in range(halvings[j] - 1, -1, -1):
                half = np.uint64(1 << halving)
                for i in range(len(column)):
                    below[i] += half * np.uint64(line[below[i] + half - np.uint64(1)] < column[i])
            for i in range(len(column)):
                found[i] = 0 if np.isnan(column[i]) else below[i] + np.uint64(1)


@dataclass(frozen=True, eq=False)
class ObliviousTrees:
    """A sum of oblivious trees of one depth. Binary digit d of a leaf's index says whether condition d holds."""

    conditions: Ints
    """The column of each condition, and the least and the greatest bin in which it holds: (n_trees, depth, 3)."""
    values: Floats
    """The value of each leaf: (n_trees, 2 ** depth)."""
    shares: Floats
    """The share of the training rows in each leaf: (n_trees, 2 ** depth)."""

    @classmethod
    def none(cls) -> Self:
        """Return the sum of no trees."""
        return cls(np.zeros((0, 1, 3), np.int64), np.zeros((0, 2)), np.zeros((0, 2)))

    def __len__(self) -> int:
        return len(self.values)

    def add_to(self, scores: Floats, bins: Bytes) -> None:
        """Add the trees to `scores`, (n_rows,), for rows in these bins: (n_columns, n_rows)."""
        _add_leaves(self.conditions, self.values, bins, scores)

    @property
    def mean(self) -> float:
        """The mean of the sum over the training rows."""
        return float((self.values * self.shares).sum())

    def terms(self, bins: Bytes) -> Floats:
        """Return each column's part of the sum, less its `mean`. The result and `bins` are (n_columns, n_rows).

        A condition's part is how far it moves the expected leaf, averaged over the conditions' order and its reverse.
        For an effect of one or two conditions, that is the Shapley value.
        """
        terms = np.zeros(bins.shape)
        for level, moves in enumerate(self._moves):
            for column in np.unique(owners := self.conditions[:, level, 0]):
                _add_leaves(self.conditions[owners == column], moves[owners == column], bins, terms[column])
        return terms

    def is_valid(self, columns: int) -> bool:
        """Return whether arrays read from a file suit this number of columns."""
        conditions = self.conditions
        return (
            conditions.dtype.kind == "i"
            and conditions.ndim == 3
            and (conditions.shape[2] == 3 and 0 < conditions.shape[1] <= MOST_DEPTH)
            and self.values.shape == self.shares.shape == (len(conditions), 1 << conditions.shape[1])
            and bool(((conditions >= 0) & (conditions < [columns, MOST_BINS, MOST_BINS])).all())
        )

    @cached_property
    def _moves(self) -> Floats:
        """Each condition's part of each leaf's value: (depth, n_trees, 2 ** depth)."""
        depth, leaves = self.conditions.shape[1], np.arange(self.values.shape[1])
        shares = self.shares + 1e-100  # a leaf that no training row reached still has a value

        def expected(known: int) -> Any:
            agree = ((leaves[:, None] ^ leaves) & known) == 0
            return (shares * self.values) @ agree / (shares @ agree)

        forward = np.diff([expected((1 << level) - 1) for level in range(depth + 1)], axis=0)
        backward = np.diff([expected(-1 << level) for level in range(depth + 1)], axis=0)
        return np.asarray((forward - backward) / 2)


@kernel
def set_digit(column: Bytes, low: int, high: int, level: int, leaves: Bytes) -> None:
    """Set binary digit `level` of `leaves` where the column's bin is from `low` to `high`. Both are (n_rows,)."""
    least, greatest, digit = np.uint8(low), np.uint8(high), np.uint8(1 << level)
    for i in range(len(column)):
        leaves[i] |= digit if (column[i] >= least) & (column[i] <= greatest) else np.uint8(0)


@kernel
def _add_leaves(conditions: Ints, values: Floats, bins: Bytes, scores: Floats) -> None:
    leaves = np.empty(_TILE, np.uint8)
    for start in range(0, len(scores), _TILE):
        sums = scores[start : start + _TILE]
        for tree in range(len(values)):
            leaves[:] = 0
            for level in range(conditions.shape[1]):
                column, low, high = conditions[tree, level, 0], conditions[tree, level, 1], conditions[tree, level, 2]
                set_digit(bins[column, start : start + _TILE], low, high, level, leaves)
            for i in range(len(sums)):
                sums[i] += values[tree, leaves[i]]
