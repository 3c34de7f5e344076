"""Preparing cells for a model: numbers in standard units, and categories and blanks as numbered levels.

With standard units, no prior or floor depends on a column's unit or origin. In the models of densities, a
category, a blank or the bin of a number is a draw from a few levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from leastloss.jit import threads
from leastloss.jit.threads import kernel
from leastloss.models.rare_levels import RARE, expects_unseen, pooled_counts
from leastloss.models.statistics.bins import ValueBins
from leastloss.models.training_set import TrainingSet
from leastloss.tables import Column, Features
from leastloss.utils import Flags, Floats, Ints

FARTHEST = 1e6
"""The bound on a standardised value. Further out, squares would lose the means to rounding."""
_MOST_PRIOR_ROWS = 20


@dataclass(frozen=True, eq=False)
class Standardiser:
    """The indices of some number columns, with the mean and standard deviation of each. All are (n_chosen,)."""

    columns: Ints
    centres: Floats
    spreads: Floats

    @classmethod
    def of(cls, training: TrainingSet, columns: list[int]) -> Self:
        """Return the standardiser of these columns, less any that are constant and so can give no evidence."""
        moments = threads.run(lambda j: _centre_and_spread(training.cells[j], training.weights), columns)
        centres, spreads = np.array(moments, float).reshape(-1, 2).T
        return cls(np.array(columns, np.int64)[spreads > 0], centres[spreads > 0], spreads[spreads > 0])

    def __call__(self, cells: Floats, rows: Ints | None = None) -> Floats:
        """Return the chosen columns of `cells` in standard units, for all rows or for these: (n_chosen, n_rows)."""
        return standardise(np.ascontiguousarray(cells), rows, self.columns, self.centres, self.spreads)

    def is_valid(self, columns: int) -> bool:
        """Return whether arrays read from a file suit each other and this many columns."""
        return (
            self.columns.dtype.kind == "i"
            and self.columns.shape == self.centres.shape == self.spreads.shape == (self.columns.size,)
            and bool(((self.columns >= 0) & (self.columns < columns) & (self.spreads > 0)).all())
        )


def _centre_and_spread(values: Floats, weights: Floats) -> tuple[float, float]:
    """Return the weighted mean and standard deviation, blanks aside; both are 0 if the values never vary."""
    if (blank := np.isnan(values)).any():
        values, weights = values[~blank], weights[~blank]
    if not len(values) or not (width := np.ptp(values)):
        return 0, 0
    unit, total = (values - values[0]) / width, weights.sum()  # squares of these cannot overflow
    mean = unit @ weights / total
    unit -= mean
    return values[0] + mean * width, np.sqrt(np.square(unit, out=unit) @ weights / total) * width


@kernel
def standardise(cells: Floats, rows: Ints | None, columns: Ints, centres: Floats, spreads: Floats) -> Floats:
    """Return (cell - centre) / spread, clipped at `FARTHEST`: (n_chosen, n_rows)."""
    standard = np.empty((len(columns), cells.shape[1] if rows is None else len(rows)))
    for j in range(len(columns)):
        line, centre, spread = cells[columns[j]], centres[j], spreads[j]
        for i in range(standard.shape[1]):
            value = ((line[i] if rows is None else line[np.uint64(rows[i])]) - centre) / spread
            standard[j, i] = FARTHEST if value > FARTHEST else -FARTHEST if value < -FARTHEST else value
    return standard


@dataclass(frozen=True, eq=False)
class CategoryCoder:
    """The levels of the columns other than text, all numbered end to end.

    A category column has one per category, and a number column one per bin, or one for any value, and one per code.
    Then come one for unseen categories and one for blanks, each only where that is evidence.
    """

    categories: tuple[int, ...]
    """The number of categories in each column; 0 for a number or a date."""
    blank_is_evidence: tuple[bool, ...]
    bins: dict[int, ValueBins] = field(default_factory=dict)
    """The bins of the number columns that have any, by the column's index."""
    open_columns: tuple[int, ...] = ()
    """The indices of the columns in which an unseen category is evidence."""
    code_values: dict[int, tuple[float, ...]] = field(default_factory=dict)
    """The codes of the number columns that have any, by the column's index."""

    @classmethod
    def of(cls, columns: Sequence[Column], bins: dict[int, ValueBins], frequencies: dict[int, Floats]) -> Self:
        """Return the coder of these columns. `frequencies` has each category's weight, by the column's index."""
        plain = [column for column in columns if column.kind != "text"]
        open_columns = tuple(j for j, weights in frequencies.items() if expects_unseen(weights))
        categories, blanks = tuple(len(c.categories) for c in plain), tuple(c.blank_is_evidence for c in plain)
        return cls(categories, blanks, bins, open_columns, {j: c.codes for j, c in enumerate(plain) if c.codes})

    def is_valid(self, columns: Sequence[Column]) -> bool:
        """Return whether the fields read from a file suit these columns."""
        return (
            self.categories == (plain := self.of(columns, {}, {})).categories
            and self.code_values == plain.code_values
            and len(self.blank_is_evidence) == len(self.categories)
            and all(0 <= j < len(self.categories) and self.categories[j] for j in self.open_columns)
            and all(0 <= j < len(self.categories) and not self.categories[j] for j in self.bins)
            and all(each.is_valid() for each in self.bins.values())
        )

    @cached_property
    def outcomes(self) -> Ints:
        """The number of categories, or of bins and codes, in each column: (n_columns,)."""
        counts = np.array([len(self.bins[j].lows) if j in self.bins else n for j, n in enumerate(self.categories)], int)
        for j, codes in self.code_values.items():
            counts[j] = max(counts[j], 1) + len(codes)
        return counts

    def first_code(self, column: int) -> int:
        """Return the place of a column's first code among its own levels."""
        return int(self.outcomes[column]) - len(self.code_values[column])

    @cached_property
    def sizes(self) -> Ints:
        """The number of levels in each column: (n_columns,)."""
        blanks = np.array(self.blank_is_evidence, int)
        return np.asarray(np.maximum(self.outcomes, blanks) + self._is_open + blanks)

    @cached_property
    def _is_open(self) -> Flags:
        return np.isin(np.arange(len(self.categories)), self.open_columns)

    @cached_property
    def starts(self) -> Ints:
        """Each column's first level, and then the number of levels in all: (n_columns + 1,)."""
        return np.cumsum([0, *self.sizes])

    @cached_property
    def owners(self) -> Ints:
        """The column of each level: (n_levels,)."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def codes(self, features: Features) -> Ints:
        """Return each row's level in each column that has any, or -1 if unknown or neutral: (n_coded, n_rows)."""
        columns = self._coding[:, 0]
        codes = np.empty((len(columns), len(features)), np.int32)
        if len(columns):
            find_levels(self._coding, self._cuts, np.ascontiguousarray(features.cells), codes)
        for j, values in self.code_values.items():
            for level, value in enumerate(values, self.starts[j] + self.first_code(j)):
                codes[np.searchsorted(columns, j), features.cells[j] == value] = level
        if features.known is not None:
            codes[~features.known[columns]] = -1
        return codes

    def unseen_variances(self, features: Features) -> Floats:
        """Return the variance of each state's evidence that is due to new categories' own effects: (n_rows,).

        It is ψ′(1), that of the log of a rate after one row, which is about what a category that was seen once has.
        """
        return np.asarray(np.pi**2 / 6 * (features.cells[list(self.open_columns)] < 0).sum(axis=0))

    def numbers(self, cells: Floats) -> Floats:
        """Return the cells, (n_columns, n_rows), with a blank for each that only its bin or its code speaks for."""
        if not (self.bins or self.code_values):
            return cells
        numbers = blanked(np.ascontiguousarray(cells), self._main_ranges)
        for j, values in self.code_values.items():
            numbers[j, np.isin(cells[j], values)] = np.nan
        return numbers

    @cached_property
    def _coding(self) -> Ints:
        """Each coded column's index, its first, blank and unseen levels, and its categories and cuts: (n_coded, 6)."""
        blanks = np.where(self.blank_is_evidence, self.starts[1:] - 1, -1)
        unseen = np.where(self._is_open, self.starts[:-1] + self.outcomes, -1)
        cuts = [len(self.bins[j].cuts) if j in self.bins else 0 for j in range(len(self.sizes))]
        coding = np.column_stack([np.arange(len(self.sizes)), self.starts[:-1], blanks, unseen, self.categories, cuts])
        return coding[self.sizes > 0].astype(np.int64)

    @cached_property
    def _cuts(self) -> Floats:
        """The cuts between all columns' bins, end to end."""
        return np.concatenate([[], *(self.bins[j].cuts for j in sorted(self.bins))])

    @cached_property
    def _main_ranges(self) -> Floats:
        """The range in which each column's cells are read as numbers: (n_columns, 2)."""
        return np.array(
            [self.bins[j].main_range if j in self.bins else (-np.inf, np.inf) for j in range(len(self.sizes))]
        )

    def level_counts(self, codes: Ints, weights: Floats) -> Floats:
        """Return the weight at each level, (n_levels,), from codes (n_coded, n_rows) and weights (n_rows,)."""
        total = np.zeros(self.starts[-1])
        count_levels(codes, weights, total)
        return total

    def shares(self, counts: Floats) -> Floats:
        """Return each level's share of its column's counts, or 0 if that has none: (n_levels,)."""
        totals = np.bincount(self.owners, counts, len(self.sizes))[self.owners]
        return np.asarray(counts / np.where(totals > 0, totals, 1))

    def smoothed(self, counts: Floats, prior_shares: Floats) -> Floats:
        """Return the posterior mean shares, (n_levels,), under a Dirichlet prior around `prior_shares`.

        The prior is worth a row per level, up to `_MOST_PRIOR_ROWS` in a column.
        """
        return self.shares(counts + np.minimum(self.sizes, _MOST_PRIOR_ROWS)[self.owners] * prior_shares)

    def chances(self, counts: Floats) -> Floats:
        """Return each level's chance within its column, from its weight. Both are (n_states, n_levels).

        A level without rows has a chance of 0, but where unseen categories are evidence. There it has theirs.
        """
        pooled, unseen, overall = counts.copy(), np.zeros(counts.shape), self.shares(counts.sum(axis=0))
        for j in np.unique(self.owners[overall < RARE]).tolist():
            levels = slice(self.starts[j], self.starts[j + 1])
            new = self.categories[j] * (j in self.open_columns)
            pooled[:, levels], chance = pooled_counts(counts[:, levels], new)
            unseen[:, self.starts[j] : self.starts[j] + new + bool(new)] = chance[:, None]
        return np.where(overall > 0, [self.smoothed(line, overall) for line in pooled], unseen)


def log_chances(chances: Floats) -> Floats:
    """Return the logs of levels' chances, with 0 for a level that no row had, so that it gives no evidence."""
    return np.log(np.where(chances > 0, chances, 1))


def level_variances(chances: Floats, counts: Floats) -> Floats:
    """Return the variance of the log of each chance, (n_sources, n_levels), if its source has so many rows.

    For c of n rows it is ψ′(c + 1) - ψ′(n + 1), which is close to (1 - c / n) / (c + ½).
    """
    return np.asarray((chances > 0) * np.maximum(1 - chances, 0) / (chances * counts[:, None] + 0.5))


@kernel
def find_levels(coding: Ints, cuts: Floats, cells: Floats, codes: Ints) -> None:
    """Fill `codes`, (n_coded, n_rows), with the level of each cell, or -1."""
    done = 0
    for j in range(len(codes)):
        line, first, blank, unseen, is_category = (
            cells[coding[j, 0]],
            coding[j, 1],
            coding[j, 2],
            coding[j, 3],
            coding[j, 4],
        )
        for i in range(codes.shape[1]):
            level = line[i] if is_category else 0.0
            codes[j, i] = blank if np.isnan(line[i]) else unseen if level < 0 else first + int(level)
        for cut in cuts[done : done + coding[j, 5]]:
            for i in range(codes.shape[1]):
                codes[j, i] += line[i] >= cut
        done += coding[j, 5]


@kernel
def blanked(cells: Floats, ranges: Floats) -> Floats:
    """Return the cells with NaN for those outside their column's range, which includes only its lower end."""
    kept = np.empty(cells.shape)
    for j in range(len(cells)):
        low, high = ranges[j, 0], ranges[j, 1]
        for i in range(cells.shape[1]):
            kept[j, i] = cells[j, i] if (low <= cells[j, i]) & (cells[j, i] < high) else np.nan
    return kept


@kernel
def add_levels(logs: Floats, codes: Ints, sums: Floats) -> None:
    """Add to `sums`, (n_sources, n_rows), the `logs`, (n_sources, n_levels), at each row's levels."""
    for k in range(len(logs)):
        for j in range(len(codes)):
            for i in range(codes.shape[1]):
                if codes[j, i] >= 0:
                    sums[k, i] += logs[k, np.uint64(codes[j, i])]


@kernel
def count_levels(codes: Ints, weights: Floats, total: Floats) -> None:
    """Add each row's weight to `total`, (n_levels,), at each of its levels."""
    for j in range(len(codes)):
        for i in range(len(weights)):
            if codes[j, i] >= 0:
                total[np.uint64(codes[j, i])] += weights[i]
