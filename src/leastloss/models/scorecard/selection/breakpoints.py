"""Knots placed by the states: a *cut*, or sharp step, wherever the residuals show one."""

from dataclasses import replace

import numpy as np

from leastloss.jit import threads
from leastloss.jit.simd import widened
from leastloss.jit.threads import kernel
from leastloss.models.scorecard.basis import CurveKind, Term
from leastloss.models.scorecard.binning import histogram
from leastloss.models.scorecard.layout import Axis
from leastloss.models.scorecard.objective import FitState
from leastloss.utils import Floats, Ints

_CUT_SD = 1.0
_RIDGE = 0.7
# The log likelihood that a cut must gain: for being one of many places, and for each score that it frees.
_PRICE, _PRICE_PER_SCORE = 2.3, 0.7


def add_cuts(fit: FitState) -> FitState:
    """Return the fit with an unfitted curve for each cut that its residuals call for."""
    amounts, terms = np.column_stack([fit.residuals(), fit.rows.weights]), fit.terms()
    bins, layout = fit.binned.bins, fit.binned.layout
    sums = layout.split(histogram(fit.binned.at, layout.starts[-1], widened(amounts))[:, 0, : amounts.shape[1]])
    price = _PRICE + _PRICE_PER_SCORE * (fit.rows.state_count - 1)

    def cut_column(j: int) -> tuple[Axis, Term]:
        axis, term, ranges = fit.layout.axes[j], terms[j], bins[j]
        if not ranges.is_number or len(ranges.lows) < 3:
            return axis, term
        running = np.zeros((amounts.shape[1], len(ranges.lows) + 1))
        np.cumsum(sums[j][:-2].T, axis=1, out=running[:, 1:])
        if not len(cuts := best_cuts(running[:-2], running[-2], _RIDGE, price)):
            return axis, term
        at, ends = fit.binned.at[:, j] - layout.starts[j], [0, *np.sort(cuts).tolist(), len(ranges.lows)]
        gaps = {}
        for start, cut, stop in zip(ends, ends[1:], ends[2:], strict=False):
            gap = ranges.highs[cut - 1], ranges.lows[cut]
            if ranges.lows[cut - 1] < gap[0] or gap[1] < ranges.highs[cut]:
                near = np.flatnonzero((at == cut - 1) | (at == cut))
                before, whole = running[:, cut - 1] - running[:, start], running[:, stop] - running[:, start]
                gap = _best_gap(fit.rows.cells[j, near], amounts[near], before, whole) or gap
            gaps[gap] = running[-1, cut] / running[-1, -1]
        below, above = np.transpose(list(gaps))
        return with_cuts(axis, term, below, above, np.array(list(gaps.values())))

    columns = threads.run(cut_column, range(len(bins)))
    if (axes := tuple(axis for axis, _ in columns)) == fit.layout.axes:
        return fit
    return fit.with_layout(replace(fit.layout, axes=axes), [*(term for _, term in columns), *terms[len(bins) :]])


def _best_gap(cells: Floats, amounts: Floats, before: Floats, whole: Floats) -> tuple[float, float] | None:
    """Return the values at each side of the gap among some cells, (n_rows,), that best cuts a run of bins in two.

    `amounts` is (n_rows, k). `before` has their sums, (k,), over the run below these rows, and `whole` over all of it.
    """
    order = np.argsort(cells, kind="stable")
    if not len(lasts := np.flatnonzero(np.diff(cells := cells[order]))):
        return None
    below = before + np.cumsum(amounts[order], axis=0)[lasts]
    gains = sum((side[:, :-2] ** 2).sum(axis=1) / (side[:, -2] + _RIDGE) for side in (below, whole - below))
    last = lasts[np.argmax(gains)]
    return cells[last], cells[last + 1]


def with_cuts(axis: Axis, term: Term, below: Floats, above: Floats, shares_below: Floats) -> tuple[Axis, Term]:
    """Return the same table with a knot at each side of each gap, and a new curve that steps across it.

    The arrays are (n_cuts,): the values at each side of the gap, and the share of the rows' curvature below it.
    """
    old, basis, count = np.asarray(axis.knots), term.basis, len(below)
    knots = np.unique(np.concatenate([old, below, above]))
    at, share = np.divmod(np.append(np.interp(knots, old, np.arange(len(old))), np.arange(len(old), len(basis))), 1)
    lines, low = np.column_stack([axis.coarse, basis]), at.astype(int)
    respaced = lines[low] + share[:, None] * (lines.take(low + 1, axis=0, mode="clip") - lines[low])
    steps = np.vstack([(knots[:, None] >= above) - (1 - shares_below), np.zeros((len(basis) - len(old), count))])
    kinds = np.append(term.kinds, np.full(count, CurveKind.CUT))
    prior_sds = np.append(term.prior_sds, np.full(count, _CUT_SD))
    coefficients = np.pad(term.coefficients, ((0, count), (0, 0)))
    signs = np.append(term.signs, np.full(count, term.signs[0]))  # a step keeps to the direction of the line
    cut = Term(np.hstack([respaced[:, 1:], steps]), kinds, prior_sds, coefficients, signs)
    return Axis(knots, respaced[:, 0].copy(), axis.codes), cut


@kernel
def best_cuts(residuals: Floats, curvature: Floats, ridge: float, price: float) -> Ints:
    """Return the bins that start a new run, in the partition into runs with most gain less `price` a cut.

    `residuals`, (n_scores, n_bins + 1), and `curvature`, (n_bins + 1,), are running sums over the bins, from 0.
    A run gains g² / (2 (h + ridge)), and dynamic programming finds the best partition exactly.
    """
    size = len(curvature)
    best, start, squares = np.full(size, -np.inf), np.zeros(size, np.int64), np.empty(size)
    best[0] = 0.0
    for first in range(size - 1):
        later, base, before = size - first - 1, best[first] - price, curvature[first] - ridge
        squares[:later] = 0.0
        for k in range(len(residuals)):
            ends, origin = residuals[k, first + 1 :], residuals[k, first]
            for i in range(later):
                squares[i] += (ends[i] - origin) ** 2
        ends, totals, starts = curvature[first + 1 :], best[first + 1 :], start[first + 1 :]
        for i in range(later):
            total = base + squares[i] / (2 * (ends[i] - before))
            starts[i] = first if total > totals[i] else starts[i]
            totals[i] = max(total, totals[i])
    cuts, count, at = np.empty(size, np.int64), 0, start[size - 1]
    while at > 0:
        cuts[count], count, at = at, count + 1, start[at]
    return cuts[:count]
