"""The tables that a scorecard has, and where a cell falls on each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from leastloss.jit import threads
from leastloss.jit.simd import aligned_zeros, lanes_for, widened
from leastloss.models.scorecard import kernels
from leastloss.models.scorecard.crosses import Cross, PackedCrosses, locate_crosses
from leastloss.models.scorecard.kernels import Positions
from leastloss.utils import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Axis:
    """The entries of one column's table: its knots and codes, or its categories; then missing, then neutral."""

    knots: Floats | None
    """The increasing knots, (n_knots,), or None for a category column."""
    coarse: Floats
    """Each entry's position along the side of a pair table: (n_table_entries,)."""
    codes: tuple[float, ...] = ()
    """The numbers that have an entry of their own, off the curve through the knots."""

    @property
    def missing(self) -> int:
        """The index of the missing entry, which is also the number of knots and codes, or of categories."""
        return len(self.coarse) - 2

    def is_valid(self, categories: int) -> bool:
        """Return whether arrays read from a file suit a column of so many categories, or of numbers if 0."""
        knots = np.arange(categories) if self.knots is None else self.knots
        return (
            (self.knots is None) == (categories > 0)
            and knots.size > 0
            and (knots.shape, self.coarse.shape) == ((knots.size,), (knots.size + len(self.codes) + 2,))
            and not (categories and self.codes)
            and bool(np.isfinite(knots).all() and (np.diff(knots) > 0).all())
            and bool(((self.coarse >= 0) & (self.coarse <= kernels.SIDE - 1)).all())
        )


@dataclass(frozen=True, eq=False)
class TableLayout:
    """The layout of a scorecard's entries: a table per column, in order, then the pair tables, and then the crosses."""

    axes: tuple[Axis, ...]
    pairs: tuple[tuple[int, int], ...] = ()
    crosses: tuple[Cross, ...] = ()

    @cached_property
    def members(self) -> list[tuple[int, ...]]:
        """The columns that each table reads."""
        return [*zip(range(len(self.axes))), *self.pairs, *(cross.columns for cross in self.crosses)]

    @property
    def line_count(self) -> int:
        """The number of a row's positions."""
        return len(self.axes) + len(self.indexing.paired) + len(self.crosses)

    @cached_property
    def starts(self) -> Ints:
        """The first entry of each table, and then the number of entries: (n_tables + 1,)."""
        sizes = [len(axis.coarse) for axis in self.axes] + [kernels.SIDE**2] * len(self.pairs)
        return np.cumsum([0, *sizes, *map(len, self.crosses)])

    @cached_property
    def packed(self) -> kernels.PackedAxes:
        """The axes, in the form that the kernels take."""
        sizes, is_number = np.array([(a.missing - len(a.codes), a.knots is not None) for a in self.axes]).T.copy()
        starts = np.cumsum([0, *(is_number * (sizes // kernels.PAGE**2 + 1) * kernels.PAGE**2)])
        knots = np.full(starts[-1], np.inf)
        for start, axis in zip(starts, self.axes, strict=False):
            if axis.knots is not None:
                knots[start : start + len(axis.knots)] = axis.knots
        guides = np.where(knots < np.inf, knots, np.nan)[:: kernels.PAGE].copy()
        guides[starts[:-1][is_number > 0] // kernels.PAGE] = np.nan
        codes = np.array([code for axis in self.axes for code in axis.codes], float)
        bounds = np.cumsum([0, *(len(axis.codes) for axis in self.axes)])
        return kernels.PackedAxes(self.starts[: len(sizes)], sizes, is_number > 0, knots, guides, starts, codes, bounds)

    @cached_property
    def indexing(self) -> kernels.Indexing:
        columns, pairs = len(self.axes), np.array(self.pairs, np.int64).reshape(-1, 2)
        paired = np.unique(pairs)
        of_pairs, of_crosses = np.split(self.starts[columns:-1], [len(pairs)])
        pair_tables = np.column_stack([of_pairs, columns + np.searchsorted(paired, pairs)])
        coarse = np.concatenate([*(axis.coarse for axis in self.axes), [0.0]])
        first_codes = np.where(np.diff(self.packed.code_starts), self.packed.offsets + self.packed.sizes, 0)
        crosses = PackedCrosses.of(self.crosses, of_crosses, first_codes)
        return kernels.Indexing(columns, pair_tables, paired, coarse, crosses)

    @cached_property
    def places(self) -> Ints:
        """Each table's arguments to `read_table`: the entry to count from, `down` and `across`. (n_tables, 3)"""
        columns = [(0, kernels.OF_A_COLUMN, j) for j in range(len(self.axes))]
        crosses = [
            (0, kernels.OF_A_CROSS, line) for line in range(self.line_count - len(self.crosses), self.line_count)
        ]
        return np.array([*columns, *self.indexing.pairs, *crosses])

    def readable(self, known: Flags) -> Flags:
        """Return which tables have all their columns among those `known`, (n_columns,): (n_tables,)."""
        is_known = known.tolist().__getitem__
        return np.array([all(map(is_known, columns)) for columns in self.members])

    def locate(self, cells: Floats) -> Positions:
        """Return the positions of `cells`, which is (n_columns, n_rows)."""
        positions = Positions.empty(cells.shape[1], self.line_count)
        for tile in threads.slices(cells.shape[1], 4 * kernels.TILE):
            in_tile = positions.take(tile)
            kernels.locate(self.packed, cells, tile.start, in_tile)
            kernels.locate_sides(self.indexing, in_tile)
            locate_crosses(self.indexing.crosses, cells, tile.start, in_tile.at)
        return positions

    def scores(self, entries: Floats, cells: Floats) -> Floats:
        """Return the sum of all tables at each row: (n_rows, width). `entries` is as the kernels take it."""
        shape = cells.shape[1], entries.shape[1]
        # One row gains less from aligned memory than aligning it costs.
        scores = np.zeros(shape) if shape[0] == 1 else aligned_zeros(*shape)
        kernels.add_scores(self.packed, entries, self.indexing, cells, scores, lanes_for(entries.shape[1]))
        return scores

    def read(self, index: int, table: Floats, positions: Positions) -> Floats:
        """Return the table with this index, of shape (n_table_entries, k), read at each row: (k, n_rows)."""
        first, down, across = self.places[index].tolist()
        at, shares = positions.transposed(np.array([across] if down < 0 else [down, across]))
        at -= int(self.starts[index]) - first
        values = np.empty((table.shape[1], at.shape[1]))
        for line, out in zip(table.T, values, strict=True):
            padded = np.append(line, np.zeros(kernels.PADDING))
            kernels.read_table(padded, at, shares, min(down, 0), len(at) - 1, out)
        return values

    def total(self, entries: Floats, positions: Positions) -> Floats:
        """Return the sum of all tables, (n_entries, k), at these positions: (k, n_rows)."""
        wide = widened(entries, kernels.PADDING)
        sums = aligned_zeros(len(positions.at), wide.shape[1])
        kernels.add_tables(wide, self.indexing, positions, sums, lanes_for(wide.shape[1]))
        return sums.T[: entries.shape[1]]

    def scatter(self, positions: Positions, amounts: Floats) -> Floats:
        """Return how much of the rows' `amounts`, (n_rows, k), falls to each entry: (n_entries + PADDING, k)."""
        lanes = lanes_for(amounts.shape[1])
        sums = aligned_zeros(self.starts[-1] + kernels.PADDING, len(lanes))
        kernels.scatter_tables(sums, self.indexing, positions, widened(amounts), lanes)
        return sums[:, : amounts.shape[1]]

    def split(self, entries: Floats) -> list[Floats]:
        """Return an array over all entries as a view for each table."""
        return [entries[start:stop] for start, stop in pairwise(self.starts.tolist())]


@dataclass(frozen=True, eq=False)
class Curves:
    """Curves that each lie on one table, as compressed sparse rows over all entries."""

    owners: Ints
    """Each curve's table: (n_curves,)."""
    starts: Ints
    """The bounds of each curve's part of `entries` and `values`: (n_curves + 1,)."""
    entries: Ints
    values: Floats

    @classmethod
    def of(cls, layout: TableLayout, owners: Ints, values: Sequence[Floats]) -> Self:
        """Return the curves that have these values, (n_table_entries,) each, on the tables that are their `owners`."""
        entries = [np.arange(*layout.starts[t : t + 2]) for t in owners]
        starts = np.cumsum([0, *map(len, values)])
        return cls(owners, starts, np.concatenate([np.zeros(0, int), *entries]), np.concatenate([[], *values]))

    def read(self, layout: TableLayout, positions: Positions) -> Floats:
        """Return the value of each curve at each row: (n_curves, n_rows)."""
        out, table = np.empty((len(self.owners), len(positions.at))), np.zeros(layout.starts[-1] + kernels.PADDING)
        curves = self.starts, self.entries, self.values
        kernels.read_curves(curves, layout.places[self.owners], *positions.transposed(), table, out)
        return out

    def is_valid(self, layout: TableLayout) -> bool:
        """Return whether arrays read from a file suit this layout."""
        limits = (
            (self.owners, len(layout.members)),
            (self.starts, len(self.entries) + 1),
            (self.entries, layout.starts[-1]),
        )
        return (len(self.starts), len(self.values)) == (len(self.owners) + 1, len(self.entries)) and all(
            ((indices >= 0) & (indices < limit)).all() for indices, limit in limits
        )
