"""The rows in narrow bins of each column. A cut, or the bound of a condition, may fall between any two."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastloss.jit.simd import Lanes, aligned_zeros, lanes_for, load, store
from leastloss.jit.threads import kernel
from leastloss.models.scorecard.layout import Axis, TableLayout
from leastloss.utils import Floats, Ints


class Bins(NamedTuple):
    """The least and the greatest value in each of a column's bins, (n_bins,). Each category is a bin."""

    lows: Floats
    highs: Floats
    is_number: bool
    codes: tuple[float, ...] = ()
    """The numbers that go with the blanks, in no bin."""


class BinnedRows:
    """Some rows' cells, (n_columns, n_rows), which are binned when that is first needed."""

    def __init__(self, bins: Sequence[Bins], cells: Floats) -> None:
        self.bins, self._cells = bins, cells

    @cached_property
    def layout(self) -> TableLayout:
        """A layout with a knot at each low, so that a cell's entry is its bin."""
        return TableLayout(tuple(Axis(b.lows if b.is_number else None, np.zeros(len(b.lows) + 2)) for b in self.bins))

    @cached_property
    def at(self) -> Ints:
        """Each cell's entry in `layout`: (n_rows, n_columns)."""
        at = self.layout.locate(self._cells).at
        for j, each in enumerate(self.bins):
            if each.codes:
                at[np.isin(self._cells[j], each.codes), j] = self.layout.starts[j] + len(each.lows)
        return at


def histogram(at: Ints, size: int, amounts: Floats, groups: Ints | None = None, group_count: int = 1) -> Floats:
    """Return the sums of `amounts`, (n_rows, width), at each of so many entries: (size, group_count, width).

    `at` is the entries of each row, (n_rows, k), and `groups` is its group, (n_rows,). The width is a vector's.
    """
    sums = aligned_zeros(size * group_count, amounts.shape[1])
    groups = np.zeros(len(at), np.uint8) if groups is None else groups
    _add_to_histogram(at, groups, group_count, amounts, sums, lanes_for(amounts.shape[1]))
    return sums.reshape(size, group_count, -1)


@kernel
def _add_to_histogram(at: Ints, groups: Ints, group_count: int, amounts: Floats, sums: Floats, lanes: Lanes) -> None:
    for i in range(len(at)):
        amount, group = load(amounts, i, lanes), np.int64(groups[i])
        for j in range(at.shape[1]):
            line = at[i, j] * group_count + group
            store(sums, line, load(sums, line, lanes) + amount)
