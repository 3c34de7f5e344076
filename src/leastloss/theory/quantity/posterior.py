"""Bayes' rule for a continuous number, by adaptive quadrature of prior × likelihood in logarithms.

The real line is cut into panels, and each is halved until its series fits or it is seen to hold nothing. A log
likelihood is broad even where the likelihood is sharp, so a peak shows from far away, however deep in the prior's tail.
"""

from collections.abc import Callable

import numpy as np

from leastloss.theory.quantity.density import TO_SERIES, WEIGHTS, DensityBeliefs, nodes_of
from leastloss.theory.quantity.real_line import UnboundedPrior
from leastloss.utils import Floats, Ints

LogLikelihood = Callable[[Floats, Ints], Floats]
"""A function from values of the number, (n, m), and the row of each of their columns, (m,), to an array like them."""

RULED_OUT = -1e30
"""What stands for the log of 0. Unlike -∞, a sum of these shows where the fewest observations are ruled out."""
_FIT, _NEGLIGIBLE, _UNUSABLE = 1e-9, 1e-16, 1e-5
_DEEP = 70.0  # logs below the peak
_MOST_PANELS = 512  # that one row may have to be halved at once


def posterior_densities(
    prior: UnboundedPrior, log_likelihood: LogLikelihood, hints: Floats
) -> tuple[DensityBeliefs, Floats]:
    """Return each row's posterior, and the log of the probability of its observations: (n_rows,).

    `hints`, (n, n_rows), are values at which the likelihood may be above 0, or NaN. A row that is impossible, or whose
    posterior is too rough to be integrated, gets NaN.
    """
    count, edges = hints.shape[1], prior.edges
    with np.errstate(all="ignore"):
        hinted = np.nan_to_num(prior.to_line(hints), nan=edges[0]).clip(edges[0], edges[-1])
        cuts = np.sort(np.vstack([np.tile(edges[:, None], count), hinted]), axis=0).T
        rows, places = np.nonzero(cuts[:, 1:] > cuts[:, :-1])
        kept = _panels(prior, log_likelihood, rows, cuts[rows, places], cuts[rows, places + 1])
        return _assembled(prior, count, *kept)


def _panels(
    prior: UnboundedPrior, log_likelihood: LogLikelihood, rows: Ints, lows: Floats, highs: Floats
) -> tuple[Ints, Floats, Floats, Floats]:
    """Return the row, the ends and the log densities, (n_nodes, n_panels), of the panels that hold anything."""
    count, kept = rows.max() + 1, []
    peaks, masses, modes = np.full(count, -np.inf), np.full(count, -np.inf), np.zeros(count)
    while len(rows):
        values = prior.from_line(points := nodes_of(lows, highs))
        logs = np.fmax(prior.log_density(points, values), RULED_OUT) + log_likelihood(values, rows)
        tops, widths = logs.max(axis=0), highs - lows
        np.maximum.at(peaks, rows, tops)
        modes[rows[tops == peaks[rows]]] = values[logs.argmax(axis=0), np.arange(len(rows))][tops == peaks[rows]]
        # The variance must be right too, so the far tails count for more.
        weights = 1 + np.square((values - modes[rows]) / prior.scale)
        heights = np.exp(logs - tops)
        misfits = np.maximum(_misfit(heights), _misfit(heights * weights))
        most = _upper_bound(logs + np.log(weights)) + np.log(widths)
        is_empty = (most < peaks[rows] - _DEEP) | (most < masses[rows] + np.log(_NEGLIGIBLE / 100))
        fits = (misfits < _FIT + 1e-15 * np.abs(tops)) & (tops > RULED_OUT / 2)
        fits |= (np.log(misfits) + most < masses[rows] + np.log(_NEGLIGIBLE)) | (np.ptp(logs, axis=0) == 0)
        fits |= widths <= 1e-14 * np.maximum(np.abs(lows), 1e-3)
        is_crowded = np.bincount(rows[~fits & ~is_empty], minlength=count)[rows] > _MOST_PANELS
        done = ~is_empty & (fits | is_crowded)
        np.logaddexp.at(masses, rows[done], (tops + np.log(widths / 2 * (WEIGHTS @ heights)))[done])
        kept.append((rows[done], lows[done], highs[done], logs[:, done]))
        rows, lows, highs = (each[~done & ~is_empty] for each in (rows, lows, highs))
        middles = (lows + highs) / 2
        rows, lows, highs = np.tile(rows, 2), np.append(lows, middles), np.append(middles, highs)
    rows, lows, highs, logs = (np.concatenate(each, axis=-1) for each in zip(*kept, strict=True))
    return rows, lows, highs, logs


def _misfit(heights: Floats) -> Floats:
    """Return the size of the last terms of each panel's series, relative to its heights, (n_nodes, n_panels)."""
    return np.asarray(np.abs(TO_SERIES[-3:] @ heights).max(axis=0) / heights.max(axis=0))


def _upper_bound(logs: Floats) -> Floats:
    """Return how high a function may rise between its nodes, (n_nodes, n_panels): as far as it falls beside a peak."""
    padded = np.pad(logs, ((1, 1), (0, 0)), mode="edge")
    is_peak, lower = logs >= np.maximum(padded[:-2], padded[2:]), np.minimum(padded[:-2], padded[2:])
    return np.asarray((logs + is_peak * (logs - lower)).max(axis=0))


def _assembled(
    prior: UnboundedPrior, count: int, rows: Ints, lows: Floats, highs: Floats, logs: Floats
) -> tuple[DensityBeliefs, Floats]:
    """Return `posterior_densities` from the panels of so many rows."""
    peaks = np.full(count, -np.inf)
    np.maximum.at(peaks, rows, logs.max(axis=0))
    heights = np.exp(logs - peaks[rows]) * (highs - lows) / 2
    order = np.lexsort((lows, rows))
    order = order[heights.max(axis=0)[order] > 0]
    rows, lows, highs, heights = rows[order], lows[order], highs[order], heights[:, order]
    totals = np.bincount(rows, (WEIGHTS[:, None] * heights).sum(axis=0), count)
    errors = np.bincount(rows, _misfit(heights) * heights.max(axis=0), count)
    totals = np.where((peaks > RULED_OUT / 2) & (errors < _UNUSABLE * totals), totals, np.nan)
    firsts = np.searchsorted(rows, np.arange(count + 1))
    places, size = np.arange(len(rows)) - firsts[rows], max(np.diff(firsts).max(), 1)
    ends, padded = np.tile(np.append(0, highs)[firsts[1:]], (2, size, 1)), np.zeros((len(heights), size, count))
    ends[:, places, rows], padded[:, places, rows] = (lows, highs), heights
    return DensityBeliefs(prior, ends[0], ends[1], padded / totals), peaks + np.log(totals)
