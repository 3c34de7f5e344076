"""What a measurement may show, as a finite list of results. A number's results are narrow ranges of it.

Joining results makes a coarser measurement that could really be made. So a plan over the list is a real plan, and
its loss is exact even where a finer list would give a slightly better one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastloss.theory.belief import log
from leastloss.theory.distributions import Categorical, MultivariateNormal, Observable, Univariate
from leastloss.theory.value_of_information import Prospect
from leastloss.utils import Flags, Floats, logsumexp

EXACT_SPACING = 1e-9
"""The difference in log odds within which two beliefs are the same but for rounding."""
_FINE_SPACING = 0.1
_SLIGHTEST_LOG_ODDS = -30.0
_TAIL_Z = 4.0
_DRAWS = 2**13  # over all states


class Results(NamedTuple):
    """The possible results of measuring some columns."""

    chances: Floats
    """The probability of each result in each state: (n_states, n_results)."""
    cells: Floats
    """A typical value of each column in each result: (n_columns, n_results)."""
    ranges: Floats
    """The least and the greatest such value, or NaN if the result is no range of it: (2, n_columns, n_results)."""
    is_fine: bool = True
    """Whether next to nothing is lost by knowing only which of these results came."""


def results_of(prospect: Prospect, most: int, cuts: Sequence[float] = ()) -> Results:
    """Return the results of one measurement. A number gets about `most` ranges, which part at the `cuts` too."""
    (chance, observable), *copies = prospect
    assert observable is not None
    chances, cells, ranges, is_fine = _results_of(observable, most, cuts)
    if not copies:
        return Results(chances, cells, ranges, is_fine)
    chances = np.column_stack([chance * chances, np.full(len(chances), 1 - chance)])
    return Results(chances, np.append(cells, cells[:, :1], 1), np.append(ranges, ranges[..., :1] * np.nan, 2), is_fine)


def together(first: Results, second: Results) -> Results:
    """Return the results of two measurements that are independent given the state."""
    i, j = np.indices((first.chances.shape[1], second.chances.shape[1])).reshape(2, -1)
    return Results(
        first.chances[:, i] * second.chances[:, j],
        np.vstack([first.cells[:, i], second.cells[:, j]]),
        np.concatenate([first.ranges[..., i], second.ranges[..., j]], axis=1),
        first.is_fine and second.is_fine,
    )


def coarsened(results: Results, most: int, kept: Flags) -> Results:
    """Return about `most` results or fewer, by joining those with nearly the same likelihood ratios.

    Results that differ in a column that is to be `kept`, (n_columns,), are never joined.
    """
    is_possible = results.chances.any(axis=0)
    chances, cells, ranges = (each[..., is_possible] for each in results[:3])
    if chances.shape[1] <= most:
        return Results(chances, cells, ranges, results.is_fine)
    logs = np.maximum(log(chances / chances.max(axis=0)), _SLIGHTEST_LOG_ODDS)
    for spacing in (EXACT_SPACING, *np.geomspace(0.005, 80, 43)):
        keys = np.vstack([np.round(logs / spacing), cells[kept]])
        _, firsts, groups = np.unique(hashed(keys.T), return_index=True, return_inverse=True)
        if len(firsts) <= most:
            break
    summed = np.array([np.bincount(groups, line) for line in chances], float)
    ranges = np.where(kept[:, None], ranges[..., firsts], np.nan)
    return Results(summed, cells[:, firsts], ranges, results.is_fine and spacing <= _FINE_SPACING)


def hashed(keys: Floats) -> np.ndarray[tuple[int, ...], np.dtype[np.uint64]]:
    """Return a 64-bit hash of each line of numbers, (n_lines, n_numbers), by which equal lines are found quickly."""
    hashes = np.zeros(len(keys), np.uint64)
    for bits in (keys + 0.0).view(np.uint64).T:
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _results_of(observable: Observable, most: int, cuts: Sequence[float]) -> Results:
    if isinstance(observable, Categorical):
        codes = np.arange(observable.chances.shape[1], dtype=float)
        return _points(observable.chances, codes if observable.counts is None else observable.counts)
    if isinstance(observable, MultivariateNormal):
        return _ranges(observable.univariate(), most, cuts) if observable.means.shape[1] == 1 else _drawn(observable)
    if (counts := observable.counts(most)) is not None:
        return _points(np.exp(observable.log_prob(counts[None])), counts)
    return _ranges(observable, most, cuts)


def _points(chances: Floats, values: Floats) -> Results:
    return Results(chances, values[None], np.array([values[None]] * 2))


def _ranges(number: Univariate, most: int, cuts: Sequence[float]) -> Results:
    """Return a number's results as ranges, which are narrow wherever any state has mass, and into its tails."""
    from scipy.special import ndtr

    points = number.grid()
    below = np.cumsum(number.masses(np.append(-np.inf, points)), axis=1).mean(axis=0)
    levels = np.append(np.linspace(0, 1, most * 3 // 4 + 1)[1:-1], ndtr(np.linspace(-_TAIL_Z, _TAIL_Z, most // 4)))
    edges, (low, high), step = np.append(np.interp(levels, below, points), cuts), number.support, 0
    if number.is_discrete:
        edges, step = np.floor(np.append(edges, np.subtract(cuts, 1))), 1
    edges = np.unique(edges[(edges > low - step) & (edges < high)])
    lows, highs = np.append(low, edges + step), np.append(edges, high)
    inner = np.clip([lows, highs], points[0], points[-1])
    typical = np.interp(np.interp(inner, points, below).mean(axis=0), below, points).clip(*inner)
    chances = number.masses(np.concatenate([[-np.inf], edges, [np.inf]]))
    return Results(chances, (typical.round() if step else typical)[None], np.array([lows, highs])[:, None])


def _drawn(normals: MultivariateNormal) -> Results:
    """Return the results of several numbers as points that are spread evenly through every state's distribution."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    (states, columns), roots = normals.means.shape, np.linalg.cholesky(normals.covariances)
    count = max(_DRAWS >> (states - 1).bit_length(), 16)
    nodes = ndtri(qmc.Sobol(columns, scramble=False).random(count).T + 0.5 / count)
    cells = np.hstack(list(normals.means[:, :, None] + roots @ nodes))
    logs = normals.log_prob(cells)
    chances = np.exp(logs - logsumexp(logs))  # by importance: the points come from the mean of all the states
    return Results(chances / chances.sum(axis=1, keepdims=True), cells, np.full((2, *cells.shape), np.nan), False)
