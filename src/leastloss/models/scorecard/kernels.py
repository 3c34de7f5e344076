"""The scorecard's loops over rows.

A table has an *entry* for each of a column's knots and codes, or categories; then for missing and for neutral. All
tables lie end to end in `entries`, of shape (n_entries + PADDING, width), and `scores` is (n_rows, width), where
the width is a vector's. A pair's table is a square, and each of its two columns gives it a *side*. Unsigned
indices spare Numba's test for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np

from leastloss.jit.simd import Lanes, count_up_to, load, store
from leastloss.jit.threads import kernel
from leastloss.models.scorecard.crosses import PackedCrosses, locate_crosses
from leastloss.utils import Flags, Floats, Ints

COARSE = 6
"""The number of knots or categories along each side of a pair table."""
SIDE = COARSE + 2
"""The number of entries along each side of a pair table, missing and neutral included."""
PADDING = SIDE + 1
"""The number of spare entries after the last table: interpolation reads that far past it, at a share of 0."""
PAGE = 8
"""The number of knots that one instruction compares with a cell."""
TILE = 256
"""The number of rows whose positions stay in the processor's cache."""

OF_A_COLUMN, OF_A_CROSS = -1, -2

_PAGE_LANES = (0,) * PAGE


class Positions(NamedTuple):
    """The places where cells fall in the tables: `shares` of the way from entry `at` to the next.

    Both are (n_rows, n_columns + n_sides + n_crosses). A side's position counts within a pair table, and the others
    among all entries. A cross table's share is never set or read.
    """

    at: Ints
    shares: Floats

    @classmethod
    def empty(cls, rows: int, count: int) -> "Positions":
        return cls(np.empty((rows, count), np.int32), np.empty((rows, count)))

    def take(self, rows: slice | Ints) -> "Positions":
        return Positions(self.at[rows], self.shares[rows])

    def transposed(self, lines: slice | Ints = slice(None)) -> tuple[Ints, Floats]:
        """Return `at` and `shares` of these columns or sides, each contiguous and (n_lines, n_rows)."""
        return np.ascontiguousarray(self.at.T[lines]), np.ascontiguousarray(self.shares.T[lines])


class PackedAxes(NamedTuple):
    """All columns' axes, packed into the arrays with which `locate` turns cells into positions."""

    offsets: Ints
    """The first entry of each column's table: (n_columns,)."""
    sizes: Ints
    """Each column's number of knots or categories: (n_columns,)."""
    is_number: Flags
    knots: Floats
    """All knots, end to end. Each column's own are followed by infinities, up to a multiple of PAGE²."""
    guides: Floats
    """The first knot of each page; but NaN, which no cell reaches, for a column's first page and its empty ones."""
    starts: Ints
    """The bounds of each column's part of `knots`: (n_columns + 1,)."""
    codes: Floats
    """All codes, end to end."""
    code_starts: Ints
    """The bounds of each column's part of `codes`: (n_columns + 1,)."""


class Indexing(NamedTuple):
    """The arrays with which kernels turn positions into entries of the tables."""

    columns: int
    pairs: Ints
    """Each pair table's first entry, and which of a row's positions its two sides take: (n_pairs, 3)."""
    paired: Ints
    """The column of each side: (n_sides,)."""
    coarse: Floats
    """The position along a side of each entry of the columns' tables, and then a spare 0."""
    crosses: PackedCrosses


@kernel
def locate(axes: PackedAxes, cells: Floats, start: int, positions: Positions) -> None:
    """Fill in the columns' positions, for as many rows from `start` on as there is room for.

    `cells` is (n_columns, n_rows).
    """
    at, shares, knots = positions.at, positions.shares, axes.knots
    pages = np.empty(len(at), np.int64)
    for j in range(len(cells)):
        column, offset, size = cells[j, start : start + len(at)], axes.offsets[j], axes.sizes[j]
        if not axes.is_number[j]:
            for i in range(len(column)):  # a code is its own entry, and a negative one is unseen
                at[i, j] = offset + (size if np.isnan(column[i]) else size + 1 if column[i] < 0 else int(column[i]))
                shares[i, j] = 0.0
            continue
        # A number's page is found among the guides, and then its knot on that page. Neither takes a branch.
        first, codes = axes.starts[j], axes.codes[axes.code_starts[j] : axes.code_starts[j + 1]]
        least, greatest = knots[first], knots[first + size - 1]
        pages[:] = first // PAGE
        for line in range(first // PAGE**2, axes.starts[j + 1] // PAGE**2):
            guides = load(axes.guides, line, _PAGE_LANES)
            for i in range(len(column)):
                pages[i] += count_up_to(guides, column[i])
        for i in range(len(column)):
            cell = column[i] if column[i] > least else least  # as is a blank
            cell = cell if cell < greatest else greatest
            above = pages[i] * PAGE + count_up_to(load(knots, pages[i], _PAGE_LANES), cell)
            low, high = knots[np.uint64(above - 1)], knots[np.uint64(above)]
            at[i, j] = offset + (size + len(codes) if np.isnan(column[i]) else above - 1 - first)
            shares[i, j] = (cell - low) / (high - low)
        for c in range(len(codes)):
            for i in range(len(column)):
                if column[i] == codes[c]:
                    at[i, j], shares[i, j] = offset + size + c, 0.0


@kernel
def locate_sides(indexing: Indexing, positions: Positions) -> None:
    """Fill in the positions along the sides, from those of the columns."""
    (at, shares), (columns, _, paired, coarse, _) = positions, indexing
    for i in range(len(at)):
        for side in range(len(paired)):
            column, slot = np.uint64(paired[side]), np.uint64(columns + side)
            along = _interpolate_scalar(coarse, at[i, column], shares[i, column])
            at[i, slot], shares[i, slot] = int(along), along - np.floor(along)


@kernel
def _interpolate(entries: Floats, at: int, share: float, lanes: Lanes) -> Any:
    """Return the vector that lies `share` of the way from entry `at` to the next."""
    low = load(entries, at, lanes)
    return low + share * (load(entries, at + 1, lanes) - low)


@kernel
def _scatter(entries: Floats, at: int, share: float, amount: Any, lanes: Lanes) -> None:
    """Share a vector between entry `at` and the next. This is the transpose of `_interpolate`."""
    part = share * amount
    store(entries, at, load(entries, at, lanes) + (amount - part))
    store(entries, at + 1, load(entries, at + 1, lanes) + part)


@kernel
def add_tables(entries: Floats, indexing: Indexing, positions: Positions, scores: Floats, lanes: Lanes) -> None:
    """Add every table, read at each row's positions, to that row's scores."""
    (at, shares), pairs = positions, indexing.pairs
    for i in range(len(at)):
        total = load(scores, i, lanes)
        for j in range(indexing.columns):
            total = total + _interpolate(entries, at[i, j], shares[i, j], lanes)
        for t in range(len(pairs)):
            down, across = np.uint64(pairs[t, 1]), np.uint64(pairs[t, 2])
            corner = pairs[t, 0] + at[i, down] * SIDE + at[i, across]
            upper = _interpolate(entries, corner, shares[i, across], lanes)
            lower = _interpolate(entries, corner + SIDE, shares[i, across], lanes)
            total = total + (upper + shares[i, down] * (lower - upper))
        for line in range(indexing.columns + len(indexing.paired), at.shape[1]):
            total = total + load(entries, at[i, np.uint64(line)], lanes)
        store(scores, i, total)


@kernel
def scatter_tables(entries: Floats, indexing: Indexing, positions: Positions, amounts: Floats, lanes: Lanes) -> None:
    """Share each row's `amounts`, (n_rows, width), among the entries that it reads.

    This is the transpose of `add_tables`.
    """
    (at, shares), pairs = positions, indexing.pairs
    for i in range(len(at)):
        amount = load(amounts, i, lanes)
        for j in range(indexing.columns):
            _scatter(entries, at[i, j], shares[i, j], amount, lanes)
        for t in range(len(pairs)):
            down, across = np.uint64(pairs[t, 1]), np.uint64(pairs[t, 2])
            corner, share = pairs[t, 0] + at[i, down] * SIDE + at[i, across], shares[i, across]
            lower = shares[i, down] * amount
            _scatter(entries, corner, share, amount - lower, lanes)
            _scatter(entries, corner + SIDE, share, lower, lanes)
        for line in range(indexing.columns + len(indexing.paired), at.shape[1]):
            entry = at[i, np.uint64(line)]
            store(entries, entry, load(entries, entry, lanes) + amount)


@kernel
def add_scores(axes: PackedAxes, entries: Floats, index: Indexing, cells: Floats, scores: Floats, lanes: Lanes) -> None:
    """Add every table to each row's scores, locating `cells`, (n_columns, n_rows), a tile of rows at a time."""
    size = min(TILE, len(scores)), index.columns + len(index.paired) + len(index.crosses.firsts)
    at, shares = np.empty(size, np.int32), np.empty(size)
    for start in range(0, len(scores), TILE):
        positions = Positions(at[: len(scores) - start], shares[: len(scores) - start])
        locate(axes, cells, start, positions)
        locate_sides(index, positions)
        locate_crosses(index.crosses, cells, start, positions.at)
        add_tables(entries, index, positions, scores[start:], lanes)


@kernel
def read_table(table: Floats, at: Ints, shares: Floats, down: int, across: int, values: Floats) -> None:
    """Fill `values`, (n_rows,), with a flat table read at each row.

    Here `at` and `shares` are (n_lines, n_rows). `down` and `across` are the lines of a pair's two sides; for a
    column's table `down` is `OF_A_COLUMN`, and for a cross table `OF_A_CROSS`.
    """
    across_at, across_shares = at[across], shares[across]
    if down == OF_A_CROSS:
        for i in range(len(values)):
            values[i] = table[np.uint64(across_at[i])]
    elif down == OF_A_COLUMN:
        for i in range(len(values)):
            values[i] = _interpolate_scalar(table, across_at[i], across_shares[i])
    else:
        for i in range(len(values)):
            corner = at[down, i] * SIDE + across_at[i]
            upper = _interpolate_scalar(table, corner, across_shares[i])
            values[i] = upper + shares[down, i] * (_interpolate_scalar(table, corner + SIDE, across_shares[i]) - upper)


@kernel
def read_curves(
    curves: tuple[Ints, Ints, Floats], places: Ints, at: Ints, shares: Floats, table: Floats, out: Floats
) -> None:
    """Fill `out`, (n_curves, n_rows), by laying each curve out on the empty `table`, reading it, and erasing it."""
    starts, entries, values = curves
    for c in range(len(out)):
        for k in range(starts[c], starts[c + 1]):
            table[entries[k]] = values[k]
        read_table(table[places[c, 0] :], at, shares, places[c, 1], places[c, 2], out[c])
        for k in range(starts[c], starts[c + 1]):
            table[entries[k]] = 0.0


@kernel
def _interpolate_scalar(table: Floats, at: int, share: float) -> float:
    low: float = table[np.uint64(at)]
    high: float = table[np.uint64(at + 1)]
    return low + share * (high - low)
