"""The values that a state can take: its heaps, its bounds, and whether it is whole."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastloss.tables import LARGEST_NUMBER
from leastloss.utils import Flags, Floats

_MOST_HEAPS, _LEAST_SHARE, _COMMON_SHARE, _OVER_NEIGHBOURS = 3, 0.005, 0.04, 4
_ENOUGH_CASES, _MOST_LISTED = 5, 32
_VALUES_FOR_A_STEP = 8  # fewer share a divisor by chance too often
_EXTREMES, _REACH = 10, 3.0
_ROUND_BOUNDS, _CROWDED = (1.0, 100.0), 0.05  # of shares and percentages; how near them the extremes must lie


@dataclass(frozen=True, eq=False)
class Support:
    """The heaps, which are single values with a chance of their own, and the range of all other values."""

    heaps: Floats
    """The values of the heaps, in rising order: (n_heaps,)."""
    low: float
    high: float
    step: float
    """The other values are multiples of this, unless it is 0."""
    listed: Floats
    """All the other values in rising order, if they are few and each recurs; else empty: (n_listed,)."""

    @classmethod
    def fit(cls, values: Floats, cases: Floats, is_open: bool) -> Self:
        """Return the support of some states, each worth so many independent cases. Both are (n_rows,).

        If it `is_open`, new rows may lie any distance beyond these, and only a sign or a heap bounds them.
        """
        distinct, codes = np.unique(values + 0.0, return_inverse=True)
        counts = np.bincount(codes, cases).astype(float)
        is_heap = _are_heaps(counts)
        rest, rest_counts = distinct[~is_heap], counts[~is_heap]
        step = _step(distinct)
        if len(rest) == 1 or (len(rest) <= _MOST_LISTED and rest_counts.min() >= _ENOUGH_CASES):
            return cls(distinct[is_heap], float(rest[0]), float(rest[-1]), step, rest)
        low = -_upper_bound(-rest[::-1], rest_counts[::-1], step, is_open)
        high = _upper_bound(rest, rest_counts, step, is_open)
        if is_heap[0]:
            low = distinct[0] + step if step else rest[0]
        if is_heap[-1]:
            high = distinct[-1] - step if step else rest[-1]
        return cls(distinct[is_heap], float(low) + 0.0, float(high), step, np.empty(0))

    def snap(self, numbers: Floats) -> Floats:
        """Return the nearest value to each number, heaps aside. The shape is kept."""
        if len(self.listed):
            return self.listed[np.searchsorted(self._cuts, numbers)]
        bounded = np.clip(numbers, self.low, self.high)
        return np.floor(bounded / self.step + 0.5) * self.step if self.step else bounded

    def edge(self, values: Floats, inclusive: bool) -> Floats:
        """Return the number below which all snap to less than each value, or to at most it if `inclusive`."""
        if len(self.listed):
            below = np.searchsorted(self.listed, values, "right" if inclusive else "left")
            return np.concatenate([[-np.inf], self._cuts, [np.inf]])[below]
        edges = values
        if self.step:
            edges = (np.floor(values / self.step) + 0.5 if inclusive else np.ceil(values / self.step) - 0.5) * self.step
        is_under = values < self.low if inclusive else values <= self.low
        is_over = values >= self.high if inclusive else values > self.high
        return np.where(is_under, -np.inf, np.where(is_over, np.inf, edges))

    def jittered(self, values: Floats) -> Floats:
        """Return the values, (n_rows,), spread evenly over the numbers that snap to each."""
        offsets = np.arange(len(values)) * 0.6180339887498949 % 1  # the golden ratio's multiples fill a range evenly
        if len(self.listed) < 2:
            return values + (offsets - 0.5) * self.step
        ends = 2 * self.listed[[0, -1]] - self._cuts[[0, -1]]
        edges, index = np.concatenate([ends[:1], self._cuts, ends[1:]]), np.searchsorted(self.listed, values)
        return np.asarray(edges[index] + offsets * np.diff(edges)[index])

    def is_valid(self) -> bool:
        """Return whether arrays read from a file make a support."""
        return (
            all(each.ndim == 1 and bool((np.diff(each) > 0).all()) for each in (self.heaps, self.listed))
            and -np.inf < self.low <= self.high < np.inf
            and 0 <= self.step < np.inf
        )

    @property
    def _cuts(self) -> Floats:
        return (self.listed[1:] + self.listed[:-1]) / 2


def _are_heaps(counts: Floats) -> Flags:
    """Return which distinct values are heaps, from their cases in order of value, (n_values,). Some value is not.

    A heap has any two of three marks: it is common, it is at an end, and it is far commoner than its neighbours.
    """
    padded, shares = np.pad(counts, 1), counts / counts.sum()
    stands_out = counts >= _OVER_NEIGHBOURS * np.maximum(padded[2:], padded[:-2])
    marks = np.sum([stands_out, shares >= _COMMON_SHARE, np.isin(np.arange(len(counts)), [0, len(counts) - 1])], axis=0)
    is_heap = (marks >= 2) & (counts >= _ENOUGH_CASES) & (shares >= _LEAST_SHARE)
    largest = np.argsort(-counts * is_heap, kind="stable")[: min(_MOST_HEAPS, len(counts) - 1)]
    return np.asarray(is_heap & np.isin(np.arange(len(counts)), largest))


def _step(distinct: Floats) -> float:
    """Return the whole number of which all these distinct values are multiples, or 0 if they are not whole."""
    if np.abs(distinct).max() >= 2**52 or (distinct != np.rint(distinct)).any():
        return 0.0
    return float(np.gcd.reduce(distinct.astype(np.int64))) if len(distinct) >= _VALUES_FOR_A_STEP else 1.0


def _upper_bound(distinct: Floats, counts: Floats, step: float, is_open: bool) -> float:
    """Return a bound on new values, from the distinct ones in rising order and their cases, both (n_values,).

    It lies beyond the greatest by a multiple of the range of the greatest few. So it is tight where values crowd
    against a limit, and far off where they thin out.
    """
    top = float(distinct[-1])
    gap = top - float(distinct[::-1][min(int(np.searchsorted(np.cumsum(counts[::-1]), _EXTREMES)), len(counts) - 1)])
    reach = _REACH * max(_EXTREMES / float(counts.sum()), 1) ** 2  # a few rows may lie close together by chance
    bound = LARGEST_NUMBER if is_open else min(top + reach * gap, LARGEST_NUMBER)
    if top <= 0:
        bound = min(bound, 0.0)
    for limit in _ROUND_BOUNDS:
        if counts.sum() > _EXTREMES and distinct[0] >= 0 and (1 - _CROWDED) * limit <= top - gap <= top <= limit:
            bound = min(bound, limit)
    return float(np.floor(bound / step) * step) if step else bound
