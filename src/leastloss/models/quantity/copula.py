"""Filling in unknown cells from the known ones, by a Gaussian copula. It keeps no training row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Self

import numpy as np

from leastloss.models.quantity.transform import weighted_quantiles
from leastloss.models.quantity.trees import MOST_BINS, Bytes
from leastloss.utils import Flags, Floats, patterns

DRAWS = 128
"""The number of ways in which a row's unknown cells are filled in."""
_BLANK = 1e308  # no cell is as large, and a saved array holds no NaN
_MIDDLES = (np.arange(DRAWS) + 0.5) / DRAWS
_NORMAL_MIDDLES = np.array([NormalDist().inv_cdf(level) for level in _MIDDLES])
_NORMAL_EDGES = np.array([NormalDist().inv_cdf(k / DRAWS) for k in range(1, DRAWS)])


@dataclass(frozen=True, eq=False)
class Copula:
    """The columns as rising functions of correlated normal scores. Categories rise with their mean state."""

    scores: Floats
    """The normal score of each bin, with a mean of 0 and a variance of 1: (n_columns, MOST_BINS)."""
    quantiles: Floats
    """The cell in the middle of each of `DRAWS` equally likely ranges of the score: (n_columns, DRAWS)."""
    correlations: Floats
    """The correlations of the scores: (n_columns, n_columns)."""

    @classmethod
    def fit(cls, cells: Floats, bins: Bytes, categories: Sequence[int], unknown: Flags, weights: Floats) -> Self:
        """Return the copula of some cells, their bins, and which of them are unknown: (n_columns, n_rows) each."""
        from scipy.special import ndtri

        scores, quantiles = np.zeros((len(cells), MOST_BINS)), np.zeros((len(cells), DRAWS))
        for j, (column, own) in enumerate(zip(cells, bins, strict=True)):
            counted = weights if unknown[j].all() else weights * ~unknown[j]
            shares = np.bincount(own, counted, MOST_BINS) / counted.sum()
            # A blank ranks in the middle, where it says least of the other columns.
            middle = int(np.searchsorted(np.cumsum(shares[1:]), shares[1:].sum() * 0.499)) + 1
            order = np.insert(np.arange(1, MOST_BINS), middle, 0)
            scores[j, order] = ndtri((np.cumsum(shares[order]) - shares[order] / 2).clip(1e-4, 1 - 1e-4))
            scores[j] -= shares @ scores[j]
            scores[j] /= max(np.sqrt(shares @ scores[j] ** 2), 1e-3)
            rows = np.lexsort((column, scores[j, own])) if categories[j] or shares[0] else np.argsort(column)
            ranks = weighted_quantiles(np.arange(len(rows), dtype=float), counted[rows], _MIDDLES).astype(int)
            quantiles[j] = np.nan_to_num(column[rows[ranks]], nan=_BLANK)
        scaled = np.take_along_axis(scores, bins, axis=1) * ~unknown * np.sqrt(weights / weights.sum())
        # Few rows for the columns show correlations by chance, which would make unknown cells seem known.
        correlations = scaled @ scaled.T * len(weights) / (len(weights) + len(cells))
        np.fill_diagonal(correlations, 1)
        return cls(scores, quantiles, correlations)

    def filled(self, cells: Floats, bins: Bytes, unknown: Flags) -> Floats:
        """Return `DRAWS` equally likely copies of each row with its unknown cells filled: (n_columns, n_rows × DRAWS).

        The arguments are (n_columns, n_rows). A row's draws depend on nothing but that row.
        """
        filled, scores = np.repeat(cells[:, :, None], DRAWS, axis=2), np.take_along_axis(self.scores, bins, axis=1)
        for pattern, rows in patterns(unknown):
            lost, known = np.flatnonzero(pattern), np.flatnonzero(~pattern)
            across = self.correlations[np.ix_(known, lost)]
            slopes = np.linalg.solve(self.correlations[np.ix_(known, known)], across)
            variances, axes = np.linalg.eigh(self.correlations[np.ix_(lost, lost)] - across.T @ slopes)
            noise = (axes * np.sqrt(variances.clip(0))) @ axes.T @ _normal_draws(len(lost))
            for j, means, own in zip(lost, slopes.T @ scores[np.ix_(known, rows)], noise, strict=True):
                drawn = self.quantiles[j, np.searchsorted(_NORMAL_EDGES, means[:, None] + own)]
                filled[j, rows] = np.where(drawn == _BLANK, np.nan, drawn)
        return filled.reshape(len(cells), -1)

    def is_valid(self, categories: Sequence[int]) -> bool:
        """Return whether arrays read from a file suit columns of so many categories each, or of numbers if 0."""
        count, shapes = len(categories), (self.scores.shape, self.quantiles.shape, self.correlations.shape)
        return (
            shapes == ((count, MOST_BINS), (count, DRAWS), (count, count))
            and all(not n or ((x < n) | (x == _BLANK)).all() for n, x in zip(categories, self.quantiles, strict=True))
            and np.array_equal(self.correlations, self.correlations.T)
            and bool(np.linalg.eigvalsh(self.correlations).min() > 0)
        )


@lru_cache(maxsize=16)
def _normal_draws(count: int) -> Floats:
    """Return a Latin hypercube of standard normal draws, (count, DRAWS), made uncorrelated where there is room."""
    draws = np.random.default_rng(0).permuted(np.tile(_NORMAL_MIDDLES, (count, 1)), axis=1)
    if count > DRAWS // 2:
        return draws
    left, _, right = np.linalg.svd(draws, full_matrices=False)
    return np.asarray(left @ right * np.linalg.norm(_NORMAL_MIDDLES))
