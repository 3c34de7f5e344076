"""Beliefs about a number, one for each of some rows. Rows run along the last axis of every array."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from leastloss.jit.threads import kernel
from leastloss.utils import Floats, Ints

_ROUNDING = 1e-13


class NumberBeliefs(Protocol):
    """All that deciding needs of the rows' distributions, whether they were learned or stated."""

    def __len__(self) -> int: ...

    def take(self, rows: Ints | slice) -> Self:
        """Return the beliefs of these rows, in this order."""

    def mean(self) -> Floats:
        """Return each row's mean, or NaN if it has none: (n_rows,)."""

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Return the least x with P(state ≤ x) ≥ level: (n_levels, n_rows). `levels` is (n_levels,) or that shape."""

    def cdf(self, values: ArrayLike, inclusive: bool = True) -> Floats:
        """Return P(state ≤ value), or P(state < value) if not `inclusive`. Both are (n_values, n_rows)."""

    def outcomes(self) -> tuple[Floats, Floats]:
        """Return values and their chances, both (n_outcomes, n_rows), over which to sum a smooth function."""


@runtime_checkable
class ExactMoments(Protocol):
    """The ability of beliefs to give their partial moments to full precision."""

    def partial_moments(self, cuts: Floats, centres: Floats) -> Floats:
        """Return E[(state - centre)^k; state ≤ cut] for k = 0, 1 and 2: (3, n_cuts, n_rows).

        `cuts` is (n_cuts, n_rows), and `centres` is (n_rows,). A moment that is infinite is NaN.
        """


@runtime_checkable
class FineOutcomes(Protocol):
    """The ability of beliefs to give closer outcomes than their usual ones, at more cost."""

    def fine_outcomes(self) -> tuple[Floats, Floats]:
        """Return `outcomes` over which to sum a function that may change quickly."""


@dataclass(frozen=True, eq=False)
class DiscreteBeliefs:
    """Distributions over one list of values. A posterior over classes is such a one, over their indices."""

    values: Floats
    """The values, in rising order: (n_values,)."""
    chances: Floats
    """The probability of each, or NaN in a row that is impossible: (n_values, n_rows)."""

    def __len__(self) -> int:
        return int(self.chances.shape[1])

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, chances=self.chances[:, rows])

    def mean(self) -> Floats:
        return np.asarray(np.cumsum(self.values[:, None] * self.chances, axis=0)[-1])

    def quantiles(self, levels: ArrayLike) -> Floats:
        wanted = np.maximum(by_row(levels, len(self)) - _ROUNDING, 0)
        found = self.values[np.minimum(count_up_to(self._running[1:], wanted), len(self.values) - 1)]
        return np.where(np.isnan(self.chances[0]), np.nan, found)

    def cdf(self, values: ArrayLike, inclusive: bool = True) -> Floats:
        below = np.searchsorted(self.values, by_row(values, len(self)), "right" if inclusive else "left")
        return np.take_along_axis(self._running, below, axis=0)

    def outcomes(self) -> tuple[Floats, Floats]:
        return np.broadcast_to(self.values[:, None], self.chances.shape), self.chances

    @cached_property
    def _running(self) -> Floats:
        return running_sums(self.chances)


def by_row(values: ArrayLike, rows: int) -> Floats:
    """Return values that are (n,) or (n, n_rows or 1) as (n, n_rows)."""
    array = np.atleast_1d(np.asarray(values, float))
    return np.broadcast_to(array if array.ndim == 2 else array[:, None], (len(array), rows))


def running_sums(terms: Floats) -> Floats:
    """Return the sums of none, one, two and so on of the terms, (..., n, n_rows): (..., n + 1, n_rows)."""
    sums = np.zeros((*terms.shape[:-2], terms.shape[-2] + 1, terms.shape[-1]))
    np.cumsum(terms, axis=-2, out=sums[..., 1:, :])
    return sums


def count_up_to(rising: Floats, values: Floats) -> Ints:
    """Return how many of a row's `rising` numbers, (n, n_rows), are at most each of its `values`, (m, n_rows)."""
    return _count_up_to(*(np.require(each, float, ["C", "W"]) for each in (rising, values)))


@kernel
def _count_up_to(rising: Floats, values: Floats) -> Ints:
    counts = np.empty(values.shape, np.int64)
    for i in range(values.shape[1]):
        for line in range(len(values)):
            first, left = 0, len(rising)
            while left > 1:
                half = left // 2
                first += half * (rising[first + half - 1, i] <= values[line, i])
                left -= half
            counts[line, i] = first + (rising[first, i] <= values[line, i])
    return counts
