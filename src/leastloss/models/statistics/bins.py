"""The values of a number column that no normal or Poisson describes, and the moments of the others.

Those values are put in bins, which a model reads as categories. They are

- all values, if there are few and they recur, as in a flag or a rating;
- values that a gap sets far apart from the rest, as a code such as 9999999 or -1 is, or a slip;
- a spike near either end, such as the 0 of those who owe nothing, with what lies beyond it.

The rules read only additive statistics, and depend on no unit or origin.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastloss.jit.threads import kernel
from leastloss.models.statistics.exact import Exact, standardised
from leastloss.models.statistics.extremes import KEPT, Extremes
from leastloss.tables import LARGEST_NUMBER, Column
from leastloss.utils import Floats, Message

FEW_VALUES = 2 * KEPT
"""The most distinct values in a column that has nothing but bins."""
# None of these is round, so that no table of whole numbers meets one exactly and leaves the outcome to rounding.
_FAR, _VERY_FAR, _GAP = 4.51, 101.3, 1.51  # in standard deviations of the rest
_ROWS_TO_TRUST = 20.1  # with so few rows, a value must lie twice as far out
_SPIKE_RATIO, _SPIKE_ROWS, _SPIKE_SHARE = 4.013, 10.07, 0.01003
_ROWS_PER_VALUE, _ROWS_IN_A_BIN = 9.991, 4.991
_HALFWAY = 0.5 + 2.0**-20


@dataclass(frozen=True)
class ValueBins:
    """Ranges that hold all of a column's values in training. A cell belongs to the nearest."""

    lows: tuple[float, ...]
    highs: tuple[float, ...]
    main: int | None
    """The bin within which cells are still read as numbers, if there is one."""

    @cached_property
    def cuts(self) -> Floats:
        """The least cell of each bin but the first: (n_bins - 1,)."""
        return np.add(self.highs[:-1], _HALFWAY * np.subtract(self.lows[1:], self.highs[:-1]))

    @cached_property
    def main_range(self) -> tuple[float, float]:
        """The least cell of the main bin, and the least beyond it."""
        edges = [-np.inf, *self.cuts.tolist(), np.inf]
        return (np.inf, -np.inf) if self.main is None else (edges[self.main], edges[self.main + 1])

    def labels(self, column: Column) -> tuple[str, ...]:
        """Return each bin's value, or its range, as text."""
        write, ranges = column.format_value, zip(self.lows, self.highs, strict=True)
        return tuple(
            write(low) if low == high else Message("{low} to {high}", low=write(low), high=write(high))
            for low, high in ranges
        )

    def is_valid(self) -> bool:
        """Return whether the fields read from a file suit each other."""
        if not 1 < len(self.lows) == len(self.highs) or self.main not in (None, *range(len(self.lows))):
            return False
        edges = np.concatenate([[-LARGEST_NUMBER], np.ravel([self.lows, self.highs], "F"), [LARGEST_NUMBER]])
        return bool((edges[1:] >= edges[:-1]).all())


class Binned(NamedTuple):
    """A number column as a model of densities reads it."""

    bins: ValueBins | None
    """The bins, or None if all values are read as numbers."""
    counts: Floats
    """The weight in each bin, or in the column as a whole: (n_states, n_bins or 1)."""
    centre: float
    spread: float
    """The mean and standard deviation of the values that are read as numbers. Both are 0 if there are none."""
    sums: Floats
    """Their Σ w, Σ w z and Σ w z², in those units: (3, n_states)."""


def binned(sums: Exact, extremes: Extremes | None, few: int, finds_spikes: bool) -> Binned:
    """Return the bins and moments of a column, from its extremes and the sums of its other values.

    With at most `few` distinct values, it may have nothing but bins.
    """
    states = sums.digits.shape[1]
    centre, spread, middle = standardised(sums) if sum(sums.digits[0]) > 0 else (0.0, 0.0, np.zeros((3, states)))
    if extremes is None or not len(extremes.values):
        return Binned(None, middle[:1].T, centre, spread, middle)
    low = np.inf if extremes.middle is None else extremes.middle[0]
    points = _points(extremes.values, extremes.weights.floats(), low, centre, spread, middle)
    size = len(points.values)
    if points.middle < 0 and 1 < size <= min(few, points.totals.sum() / _ROWS_PER_VALUE):
        first, last, moments = size, size, (0.0, 0.0, np.zeros((3, states)))
    else:
        first, last = _main_points(points, finds_spikes)
        moments = _moments(points, first, last)
    if (first, last) == (0, size - 1):
        return Binned(None, moments[2][:1].T, *moments)
    # Neighbours with few rows share a bin.
    is_heavy, places = points.totals > _ROWS_IN_A_BIN, np.arange(1, size)
    is_start = (is_heavy[1:] | is_heavy[:-1]) & ((places < first) | (places > last))
    starts = np.flatnonzero([True, *(is_start | (places == first) | (places == last + 1))])
    lows, highs = points.values[starts], points.values[np.append(starts[1:], size) - 1]
    bins = ValueBins(
        tuple(lows.tolist()), tuple(highs.tolist()), starts.tolist().index(first) if first < size else None
    )
    return Binned(bins, np.add.reduceat(points.weights, starts).T, *moments)


class _Points(NamedTuple):
    """A column's listed values in order, among which its middle stands as one more, at its mean."""

    values: Floats
    weights: Floats
    """The weight of each in each state: (n_points, n_states)."""
    totals: Floats
    """The weight of each in all: (n_points,)."""
    middle: int
    """The place of the middle, or -1 if all values are listed."""
    spread: float
    sums: Floats
    """The middle's standard deviation, and its power sums in standard units: (3, n_states)."""


@kernel
def _points(listed: Floats, by_state: Floats, low: float, centre: float, spread: float, sums: Floats) -> _Points:
    """Return the points of a column whose middle, if it has any weight, lies above `low`."""
    has_middle, below = False, 0
    for weight in sums[0]:
        has_middle |= weight > 0
    for value in listed:
        below += value <= low
    size, middle = len(listed) + has_middle, below if has_middle else -1
    values, weights, totals = np.empty(size), np.empty((size, sums.shape[1])), np.zeros(size)
    for k in range(size):
        source = k - 1 if has_middle and k > middle else k
        values[k] = centre if k == middle else listed[source]
        for s in range(sums.shape[1]):
            weights[k, s] = sums[0, s] if k == middle else by_state[source, s]
            totals[k] += weights[k, s]
    return _Points(values, weights, totals, middle, spread, sums)


@kernel
def _main_points(points: _Points, finds_spikes: bool) -> tuple[int, int]:
    """Return the first and last of the points that are read as numbers.

    They grow from the inside out, so that one far value cannot hide another.
    """
    values, totals, size = points.values, points.totals, len(points.values)
    outer = KEPT - 1 if points.middle >= 0 or size > 2 * KEPT else size // 4
    first, last = outer, size - 1 - outer
    if points.middle >= 0:
        first, last = min(first, points.middle), max(last, points.middle)
    step, refusals, whole = 1, 0, totals.sum()
    while refusals < 2:
        step, refusals = -step, refusals + 1
        edge = first if step < 0 else last
        k = edge + step
        if k < 0 or k == size:
            continue
        is_spike = totals[k] > max(_SPIKE_RATIO * totals[edge] + _SPIKE_ROWS, _SPIKE_SHARE * whole)
        if not (finds_spikes and is_spike) and not _is_far(points, first, last, k, abs(values[k] - values[edge])):
            first, last, refusals = min(first, k), max(last, k), 0
    return first, last


@kernel
def _is_far(points: _Points, first: int, last: int, k: int, gap: float) -> bool:
    """Return whether point k, which lies this far beyond the points from `first` to `last`, is set apart from them."""
    centre, spread, weight = _centre_and_spread(points, first, last)
    far = _FAR
    # A few rows may be all that is known of a rare state, and then only their values can describe it.
    for s in range(points.weights.shape[1] if points.totals[k] < _ROWS_IN_A_BIN else 0):
        if points.weights[k, s] and points.weights[first : last + 1, s].sum() < _HALFWAY * points.weights[:, s].sum():
            far = _VERY_FAR
    distance = abs(points.values[k] - centre) * (weight - 2) / (weight - 2 + _ROWS_TO_TRUST)
    return bool(weight > 2 and gap > _GAP * spread and distance > far * spread)


@kernel
def _centre_and_spread(points: _Points, first: int, last: int) -> tuple[float, float, float]:
    """Return the mean, standard deviation and weight of the points from `first` to `last`."""
    values, totals, origin = points.values, points.totals, points.values[first]
    unit = (values[last] - origin + points.spread) or 1.0  # squares in this unit cannot overflow
    weight, mean, scatter = 0.0, 0.0, 0.0
    for k in range(first, last + 1):
        weight += totals[k]
        mean += totals[k] * ((values[k] - origin) / unit)
    mean /= weight
    for k in range(first, last + 1):
        within = (points.spread / unit) ** 2 if k == points.middle else 0.0
        scatter += totals[k] * (((values[k] - origin) / unit - mean) ** 2 + within)
    return origin + mean * unit, np.sqrt(scatter / weight) * unit, weight


@kernel
def _moments(points: _Points, first: int, last: int) -> tuple[float, float, Floats]:
    """Return the last three fields of `Binned` for the points from `first` to `last`."""
    centre, spread, _ = _centre_and_spread(points, first, last)
    sums, unit = np.zeros((3, points.weights.shape[1])), spread or 1.0
    for k in range(first, last + 1):
        z, ratio = (points.values[k] - centre) / unit, points.spread / unit if k == points.middle else 0.0
        for s in range(points.weights.shape[1]):
            weight, total, squares = points.weights[k, s], ratio * points.sums[1, s], ratio**2 * points.sums[2, s]
            sums[0, s] += weight
            sums[1, s] += weight * z + total
            sums[2, s] += weight * z * z + 2 * z * total + squares
    return centre, spread, sums
