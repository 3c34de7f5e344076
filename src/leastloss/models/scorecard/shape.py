"""Which tables a scorecard has, and where a cell falls on each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from leastloss.arrays import Floats, Ints
from leastloss.models.scorecard import kernels


@dataclass(frozen=True, eq=False)
class Axis:
    """The entries of one column's table: its knots or its categories, then missing, then neutral."""

    knots: Floats | None
    """Increasing; None for categories."""
    coarse: Floats
    """Each entry's position along the side of a pair table."""

    @property
    def missing(self) -> int:
        """The index of the missing entry, which is also the number of knots or categories."""
        return len(self.coarse) - 2

    def fits(self, categories: int) -> bool:
        knots = np.arange(categories) if self.knots is None else self.knots
        return (
            (self.knots is None) == (categories > 0)
            and knots.size > 0
            and (knots.shape, self.coarse.shape) == ((knots.size,), (knots.size + 2,))
            and bool((np.diff(knots) > 0).all() and ((self.coarse >= 0) & (self.coarse <= kernels.SIDE - 1)).all())
        )


@dataclass(frozen=True, eq=False)
class Shape:
    """A table per column, in order, and then a table per pair."""

    axes: tuple[Axis, ...]
    pairs: tuple[tuple[int, int], ...] = ()

    @cached_property
    def starts(self) -> Ints:
        """Where each table starts among all entries, and where the last one ends."""
        sizes = [len(axis.coarse) for axis in self.axes] + [kernels.SIDE**2] * len(self.pairs)
        return np.cumsum([0, *sizes])

    @cached_property
    def packed(self) -> kernels.Axes:
        knots = np.zeros(self.starts[len(self.axes)])
        for start, axis in zip(self.starts, self.axes, strict=False):
            knots[start : start + axis.missing] = 0 if axis.knots is None else axis.knots
        return kernels.Axes(
            starts=self.starts,
            is_number=np.array([axis.knots is not None for axis in self.axes], bool),
            knots=knots,
            coarse=np.concatenate([*(axis.coarse for axis in self.axes), [0.0]]),
            paired=np.unique(np.array(self.pairs, np.int64)),
        )

    @cached_property
    def layout(self) -> Ints:
        columns = len(self.axes)
        lines: list[Any] = [(j, -1) for j in range(columns)]
        lines += [columns + np.searchsorted(self.packed.paired, pair) for pair in self.pairs]
        return np.column_stack([self.starts[:-1], np.array(lines, np.int64).reshape(-1, 2)])

    def locate(self, cells: Floats) -> Floats:
        positions = np.empty((len(cells) + len(self.packed.paired), cells.shape[1]))
        kernels.locate(self.packed, cells, 0, positions)
        return positions

    def with_coarse(self, positions: Floats) -> Floats:
        """The columns' positions, followed by those along the sides of pair tables."""
        sides = [
            np.interp(positions[j], np.arange(len(self.axes[j].coarse)), self.axes[j].coarse)
            for j in self.packed.paired
        ]
        return np.vstack([positions, *sides])

    def flatten(self, tables: Sequence[Floats], scores: int) -> Floats:
        """Tables of entries by scores, as the kernels take them."""
        return np.ascontiguousarray(np.vstack([*tables, np.zeros((kernels.PADDING, scores))]).T)

    def read(self, index: int, table: Floats, positions: Floats) -> Floats:
        """One table's lines, read at each row."""
        values = np.zeros((table.shape[1], positions.shape[1]))
        layout = np.array([[0, *self.layout[index, 1:]]])
        kernels.add_tables(self.flatten([table], table.shape[1]), layout, positions, 0, values)
        return values

    def tally(self, positions: Floats, amounts: Floats) -> list[Floats]:
        """For each table, how much of the rows' amounts falls to each entry."""
        sums = np.zeros((1, self.starts[-1] + kernels.PADDING))
        kernels.tally_tables(sums, self.layout, positions, 0, amounts[None])
        return np.split(sums[0], self.starts[1:])[:-1]
