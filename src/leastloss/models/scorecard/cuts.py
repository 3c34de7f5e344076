"""Knots placed by the states: a sharp step wherever the residuals show one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastloss import threads
from leastloss.arrays import Floats
from leastloss.models.scorecard import kernels
from leastloss.models.scorecard.columns import Bins
from leastloss.models.scorecard.draft import Curve, Draft, Term
from leastloss.models.scorecard.shape import Axis

_CUT_SD = 1.0
_RIDGE = 0.7
# The log likelihood that a cut must gain: for being one of many places, and for each score that it frees.
_PRICE, _PRICE_PER_SCORE = 2.3, 0.7


def add_cuts(bins: Sequence[Bins | None], draft: Draft) -> Draft:
    residuals, curvature = draft.residuals()
    price = _PRICE + _PRICE_PER_SCORE * len(residuals)

    def cut_column(j: int) -> tuple[Axis, Term]:
        axis, term, own = draft.shape.axes[j], draft.terms[j], bins[j]
        if own is None or axis.knots is None or len(own.lows) < 3:
            return axis, term
        cells = draft.rows.cells[j]
        # Bins count from 1, so that running sums start at 0. Missing cells go to one past the last.
        codes = np.searchsorted(own.lows, cells, side="right") + np.isnan(cells)

        def running(amounts: Floats) -> Floats:
            return np.cumsum(np.bincount(codes, amounts, len(own.lows) + 2)[:-1], dtype=float)

        cuts = kernels.best_cuts(np.array([running(line) for line in residuals]), running(curvature), _RIDGE, price)
        if not len(cuts):
            return axis, term
        below = running(draft.rows.weights)
        return _with_cuts(axis, axis.knots, term, Bins(own.highs[cuts - 1], own.lows[cuts]), below[cuts] / below[-1])

    columns = threads.run(cut_column, range(len(bins)))
    shape = replace(draft.shape, axes=tuple(axis for axis, _ in columns))
    return draft.reshaped(shape, [*(term for _, term in columns), *draft.terms[len(bins) :]])


def _with_cuts(axis: Axis, old: Floats, term: Term, gaps: Bins, shares_below: Floats) -> tuple[Axis, Term]:
    """The same table on more knots, one at each side of each gap, with a new curve that steps across it."""
    knots = np.union1d(old, np.concatenate(gaps))

    def respaced(curve: Floats) -> Floats:
        return np.append(np.interp(knots, old, curve[:-2]), curve[-2:])

    count = len(shares_below)
    steps = np.vstack([(knots[:, None] >= gaps.highs) - (1 - shares_below), np.zeros((2, count))])
    return Axis(knots, respaced(axis.coarse)), Term(
        basis=np.column_stack([*map(respaced, term.basis.T), steps]),
        sorts=np.append(term.sorts, np.full(count, Curve.CUT)),
        spreads=np.append(term.spreads, np.full(count, _CUT_SD)),
        coefficients=np.pad(term.coefficients, ((0, count), (0, 0))),
        freedom=np.pad(term.freedom, (0, count)),
    )
