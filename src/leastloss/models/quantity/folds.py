"""The weights of several fits to the same rows, which are solved side by side in the lanes of one vector."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from leastloss.models.cross_validation import make_folds
from leastloss.models.training_set import Clusters, TrainingSet
from leastloss.utils import Floats, Ints

WIDTH = 8
"""The width of the arrays that have a lane for each fit. The last lane is never used."""
_PERIODS = 50
_MOST_COPIES = 5000


def in_standard_order(rows: TrainingSet) -> TrainingSet:
    """Return the rows in order of value, so that their order in the table does not choose their folds.

    Where the weights are a few whole numbers, a row is repeated that often, and so gives the same model as its copies.
    """
    if 1 < rows.weights.max() <= rows.weights.sum() <= _MOST_COPIES and not (rows.weights % 1).any():
        rows = rows.take(np.repeat(np.arange(len(rows)), rows.weights.astype(int)))
        codes, is_one_case = rows.clusters
        codes = np.where(is_one_case[codes], codes, len(is_one_case) + np.arange(len(rows)))
        clusters = Clusters(codes, np.pad(is_one_case, (0, len(rows))))
        rows = replace(rows, weights=np.ones(len(rows)), found_clusters=clusters)
    # Ties go by a sum that the columns' units, origins and order leave unchanged.
    key = np.zeros(len(rows))
    for column in rows.cells:
        low, high = np.fmin.reduce(column), np.fmax.reduce(column)
        key += np.rint(np.nan_to_num((column - low) / (high - low), nan=-0.5) * 1e6 + 0.123) if low < high else 0
    assert rows.values is not None
    return rows.take(np.lexsort((key, rows.values)))


def effective_cases(rows: TrainingSet) -> Floats:
    """Return how much each row tells of the shape of a distribution, (n_rows,), for rows in standard order.

    A row that is one case counts at most 1, and its copies nothing. The other rows of its cluster count on their own,
    since their weights already allow for what they have in common.
    """
    assert rows.values is not None
    codes, is_one_case = rows.clusters
    same_cells = (rows.cells[:, 1:] == rows.cells[:, :-1]) | np.isnan(rows.cells[:, 1:])
    is_copy = np.append(False, (np.diff(codes) == 0) & (np.diff(rows.values) == 0) & same_cells.all(axis=0))
    return np.where(is_one_case[codes], np.minimum(rows.weights, 1) * ~is_copy, rows.weights)


@dataclass(frozen=True, eq=False)
class FoldWeights:
    """The rows' weights in each fit. In cross-validation the first has all rows, and each other a fold less."""

    fitted: Floats
    """The weights that each fit learns from: (n_rows, WIDTH)."""
    held: Floats
    """The weights on which each fit is judged: (n_rows, WIDTH)."""
    count: int
    """The number of fits. The other lanes have no weight."""

    @classmethod
    def of(cls, fitted: list[Floats], held: list[Floats]) -> Self:
        """Return the fits that have these weights, each (n_rows,)."""
        wide = np.zeros((2, len(fitted[0]), WIDTH))
        for fit, weights in enumerate(zip(fitted, held, strict=True)):
            wide[:, :, fit] = weights
        return cls(wide[0], wide[1], len(fitted))

    @classmethod
    def cross_validating(cls, rows: TrainingSet) -> Self:
        """Return a fit to all the rows and one without each fold.

        A fold keeps clusters whole. Rows that have times and no clusters go by periods, since those of one day
        share more than their columns show.
        """
        undated = replace(rows, times=None)
        ways = [undated, replace(undated, found_clusters=None)]
        if rows.times is not None and len(np.unique(rows.clusters.codes)) > 0.9 * len(rows):
            moments, ranks = np.unique(rows.times, return_inverse=True)
            if len(moments) >= _PERIODS:
                codes = rows.clusters.codes
                periods = np.zeros(codes.max() + 1, np.int64)
                periods[codes] = ranks * _PERIODS // len(moments)
                ways.insert(0, replace(undated, found_clusters=Clusters(periods[codes], np.ones(_PERIODS, bool))))
        folds = next(filter(None, (make_folds(each, np.inf, 0) for each in ways)), [])
        held = [np.zeros(len(rows)), *folds]
        return cls.of([rows.weights - fold for fold in held], held)

    @property
    def weights(self) -> Floats:
        """The weights of the first fit: (n_rows,)."""
        return self.fitted[:, 0]

    @cached_property
    def held_out(self) -> tuple[Ints, Ints]:
        """The row and the fit of each weight in `held` that is above 0, in order of row: (n_held_out,) each."""
        rows, fits = np.nonzero(self.held)
        return rows, fits

    def take(self, rows: Ints) -> Self:
        """Return the same fits of only these rows."""
        return type(self)(self.fitted[rows], self.held[rows], self.count)

    def times(self, factors: Floats) -> Self:
        """Return the same fits with each row's weights multiplied by a factor above 0: (n_rows,)."""
        return type(self)(self.fitted * factors[:, None], self.held * factors[:, None], self.count)

    def first(self, enough: float) -> Self:
        """Return as few of the fits as hold out this many rows, or else all."""
        held = np.cumsum(np.bincount(self.held_out[1], minlength=self.count))
        count = min(int(np.searchsorted(held, enough)) + 1, self.count)
        is_kept = np.arange(WIDTH) < count
        return self if count == self.count else type(self)(self.fitted * is_kept, self.held * is_kept, count)

    def of_held_out(self) -> Self:
        """Return the same fits with a row for each entry of `held_out`, to learn from held-out residuals."""
        weights, fits = self.held[self.held_out], self.held_out[1]
        held = [weights * (fits == fit) for fit in range(self.count)]
        return self.of([weights - each for each in held], held)
