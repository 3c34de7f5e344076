"""Tables taken apart by column: a column has its own table, and its Shapley value in each table that it shares.

In a shared table, the worth of some columns is the table's mean when they are as in the row, and the others are drawn
together from the training rows. So a column gets nothing of a conjunction that it cannot change, given the rest of the
row. Shapley values add over tables, so they are those of the whole sum too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from math import comb
from typing import NamedTuple, Self

import numpy as np

from leastloss.jit import threads
from leastloss.models.scorecard.crosses import CategoryPairs, Conjunctions
from leastloss.models.scorecard.kernels import SIDE, Positions
from leastloss.models.scorecard.layout import Curves, TableLayout
from leastloss.models.scorecard.marginalise import Marginaliser
from leastloss.utils import Flags, Floats, Ints, patterns

_FLOATS_AT_ONCE = 500_000


class Piece(NamedTuple):
    """A curve that belongs to one column."""

    column: int
    table: int
    """The table at whose entries it is read."""
    values: Floats
    """Its value at each of those: (n_table_entries,)."""
    source: int
    """The index of the curve that it was taken from, among those of all tables in order."""


@dataclass(frozen=True, eq=False)
class SplitCurves:
    """Some curves over a layout's tables, as pieces that each belong to one column and that add up to them."""

    layout: TableLayout
    pieces: list[Piece]
    """The pieces, in order of column."""

    @classmethod
    def of(cls, layout: TableLayout, tables: Sequence[Floats], shares: Floats | None) -> Self:
        """Return the pieces of each table's curves, which are (n_table_entries, k).

        `shares` is the share of the training rows at each entry. Without it, a table's columns share it evenly.
        """
        firsts = np.cumsum([0, *(each.shape[1] for each in tables)]).tolist()
        pieces = (
            Piece(column, at, line, firsts[t] + k)
            for t, table in enumerate(tables)
            for column, at, values in _split(layout, t, table, shares)
            for k, line in enumerate(values.T)
            if line.any()
        )
        return cls(layout, sorted(pieces, key=lambda piece: piece.column))

    def by_column(self, positions: Positions, weights: Floats) -> Floats:
        """Return each column's part of some weighted sums of the curves: (n_columns, n_sums, n_rows).

        `weights` is (n_curves, n_sums).
        """
        rows, own = len(positions.at), weights[self._sources].T
        sums = np.zeros((len(self.layout.axes), weights.shape[1], rows))
        for some in threads.slices(rows, max(_FLOATS_AT_ONCE // len(self.pieces), 1)) if self.pieces else ():
            values = self._curves.read(self.layout, positions.take(some))
            for line, part in zip(sums, self._parts, strict=True):
                line[:, some] = own[:, part] @ values[part]
        return sums

    @cached_property
    def _sources(self) -> Ints:
        return np.array([piece.source for piece in self.pieces], int)

    @cached_property
    def _parts(self) -> list[slice]:
        """The pieces of each column."""
        ends = np.searchsorted([piece.column for piece in self.pieces], np.arange(len(self.layout.axes) + 1))
        return [slice(*each) for each in pairwise(ends.tolist())]

    @cached_property
    def _curves(self) -> Curves:
        _, tables, values, _ = zip(*self.pieces, strict=True)
        return Curves.of(self.layout, np.array(tables), values)


@dataclass(frozen=True, eq=False)
class ColumnEvidence:
    """A scorecard's evidence by column, as log odds against the first state.

    Where some columns are unknown, the tables give way to the regression on the known ones, which is split likewise.
    """

    layout: TableLayout
    tables: tuple[Floats, ...]
    marginaliser: Marginaliser
    shares: Floats | None

    @cached_property
    def complete(self) -> SplitCurves:
        """The tables, each as a curve for every state but the first."""
        return SplitCurves.of(self.layout, [table[:, 1:] - table[:, :1] for table in self.tables], self.shares)

    @cached_property
    def regressors(self) -> SplitCurves:
        return SplitCurves.of(self.layout, self.marginaliser.regressors, self.shares)

    def offsets(self, slopes: Floats) -> Floats:
        """Return what to add to each column's part of a regression with these slopes: (n_columns, n_states).

        Regressors have a mean of 0. This gives each column that is used the mean of its own table, so that a blank
        which matters little changes the other columns' evidence little.
        """
        columns, offsets = len(self.layout.axes), np.zeros((len(self.layout.axes), slopes.shape[1]))
        if self.shares is not None:
            ends = np.cumsum([each.shape[1] for each in self.marginaliser.regressors[:columns]])
            owned = zip(offsets, self.layout.split(self.shares), self.tables, np.split(slopes, ends), strict=False)
            for offset, shares, table, own in owned:
                offset += shares @ (table - table[:, :1]) * own.any()
        return offsets

    def __call__(self, cells: Floats, known: Flags) -> Floats:
        """Return the evidence, (n_columns, n_states, n_rows), of the cells that are `known`: (n_columns, n_rows)."""
        positions, states = self.layout.locate(cells), self.tables[0].shape[1]
        evidence = np.zeros((len(cells), states, cells.shape[1]))
        for pattern, rows in patterns(known):
            if pattern.all():
                weights = np.tile(np.eye(states - 1), (len(self.tables), 1))
                evidence[:, 1:, rows] = self.complete.by_column(positions.take(rows), weights)
            else:
                slopes = self.marginaliser.regression(self.layout, pattern).slopes
                sums = self.regressors.by_column(positions.take(rows), slopes - slopes[:, :1])
                evidence[:, :, rows] = sums + self.offsets(slopes)[:, :, None]
        return evidence


def _split(layout: TableLayout, index: int, table: Floats, shares: Floats | None) -> Iterator[tuple[int, int, Floats]]:
    """Yield the parts of one table, (n_table_entries, k): each is a column, the table to read it at, and its values."""
    members, crossed = layout.members[index], index - len(layout.axes) - len(layout.pairs)
    columns, cross = list(dict.fromkeys(members)), layout.crosses[crossed] if crossed >= 0 else None
    if len(columns) == 1 or shares is None:
        yield from ((column, index, table / len(columns)) for column in columns)
    elif isinstance(cross, CategoryPairs):
        yield from _of_category_pairs(cross, index, table, [_shares_of(layout, shares, j) for j in members])
    else:
        shape = (2,) * len(members) if isinstance(cross, Conjunctions) else (SIDE, SIDE)
        values = _shapley_values(table.reshape(*shape, -1), _shares_of(layout, shares, index).reshape(shape), members)
        yield from ((column, index, each.reshape(table.shape)) for column, each in zip(columns, values, strict=True))


def _shares_of(layout: TableLayout, shares: Floats, table: int) -> Floats:
    return shares[layout.starts[table] : layout.starts[table + 1]]


def _shapley_values(table: Floats, shares: Floats, members: Sequence[int]) -> Iterator[Floats]:
    """Yield each distinct column's Shapley value at every entry, with an even part of the table's mean.

    `shares` has an axis for each of the `members`, and `table` has one more, for its curves.
    """
    columns, worth = list(dict.fromkeys(members)), {}
    for size in range(len(columns) + 1):
        for known in combinations(columns, size):
            own = tuple(axis for axis, column in enumerate(members) if column in known)
            others = tuple(axis for axis, column in enumerate(members) if column not in known)
            weighted = table * shares.sum(axis=own, keepdims=True)[..., None]
            worth[frozenset(known)] = weighted.sum(axis=others, keepdims=True) if others else table
    for column in columns:
        gains = (
            (worth[known | {column}] - without) / comb(len(columns) - 1, len(known))
            for known, without in worth.items()
            if column not in known
        )
        yield sum(gains, worth[frozenset()]) / len(columns)


def _of_category_pairs(
    cross: CategoryPairs, index: int, table: Floats, shares: Sequence[Floats]
) -> Iterator[tuple[int, int, Floats]]:
    """Yield the parts of a table of pairs, given the `shares` of each column's own entries.

    With m(a) its mean over the other column, the first column has (table + m(a) - m(b)) / 2.
    """
    codes = np.array(cross.codes).T
    for side, column in enumerate(cross.columns):
        means = np.tile(table[-2], (len(shares[side]), 1))  # that entry is for all other pairs
        np.add.at(means, codes[side], shares[1 - side][codes[1 - side], None] * (table[:-2] - table[-2]))
        yield from (
            (column, index, table / 2),
            (column, column, means / 2),
            (cross.columns[1 - side], column, -means / 2),
        )
