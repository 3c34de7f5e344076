"""Sharp steps and tables of pairs, added to a design where the residuals plainly show them.

All rows have a say in where these go, held-out ones too. So the bars are set well above what chance reaches.
"""

from dataclasses import replace

import numpy as np

from leastloss.models.quantity.curves import Design
from leastloss.models.scorecard.basis import CurveKind, Term
from leastloss.models.scorecard.kernels import COARSE, SIDE
from leastloss.models.scorecard.layout import Axis
from leastloss.models.scorecard.selection.breakpoints import with_cuts
from leastloss.models.scorecard.selection.interactions import pair_gains, side_basis, side_bins
from leastloss.utils import Floats, Ints

_WINDOWS, _LEAST_WINDOW, _MOST_CUTS, _CUT_BAR = 64, 8, 6, 4.8  # the last in standard errors
_MOST_PAIRED, _MOST_PAIRS, _PAIR_BAR = 64, 8, 3.0  # the last in nats, beyond the log of the number of pairs
_PAIR_SD, _PRODUCT_PRICE = 0.1, 1.0


def elaborated(
    design: Design, cells: Floats, residuals: Floats, weights: Floats, strengths: Floats, interacts: bool
) -> Design:
    """Return the design of `cells`, (n_columns, n_rows), with any cuts and pairs; or itself, if there are none.

    `residuals`, (n_rows,), are in standard deviations. If it `interacts`, columns of most `strengths` may be paired.
    """
    layout = design.basis.layout
    cut = [_with_cuts(*each, residuals, weights) for each in zip(layout.axes, design.terms, cells, strict=True)]
    axes, terms = tuple(axis for axis, _ in cut), [term for _, term in cut]
    columns = np.sort(np.argsort(-strengths, kind="stable")[:_MOST_PAIRED]).tolist()
    bins = side_bins(layout, design.positions, columns)
    by_cell = pair_gains(bins, np.column_stack([residuals * weights, weights]))
    gains = np.maximum(by_cell, _product_gains(bins, residuals, weights)).round(6)
    best = np.argsort(-gains, kind="stable")[: _MOST_PAIRS * interacts]
    pairs = np.transpose(np.triu_indices(len(columns), 1))[best[gains[best] > np.log(len(gains) + 1) + _PAIR_BAR]]
    for pair in pairs:
        down, across = (side_basis(axes[columns[k]], bins[:, k], weights) for k in pair)
        kinds = np.full((SIDE - 1) ** 2, CurveKind.PAIR)
        if all(axes[columns[k]].knots is not None for k in pair):
            kinds[0] = CurveKind.CROSS  # the product of two lines, which gets a prior of its own
        terms.append(Term.unfitted(np.asarray(np.kron(down, across)), kinds, np.full(len(kinds), _PAIR_SD), 1))
    if axes == layout.axes and not len(pairs):
        return design
    return Design.with_terms(
        replace(layout, axes=axes, pairs=tuple((columns[a], columns[b]) for a, b in pairs)), terms, cells
    )


def _product_gains(bins: Ints, residuals: Floats, weights: Floats) -> Floats:
    """Return z² / 2, less a price, for the product of each two columns' side bins, in `np.triu_indices` order.

    `bins` is (n_rows, n_columns). One coefficient shows in far fewer rows than a whole table does.
    """
    is_filled = bins < COARSE
    means = weights @ (bins * is_filled) / np.maximum(weights @ is_filled, 1e-300)
    lines = (bins - means) * is_filled
    sums, variances = (lines.T * (weights * residuals)) @ lines, (lines.T**2 * (weights * residuals**2)) @ lines**2
    return np.asarray((sums**2 / (variances + 1e-9) / 2 - _PRODUCT_PRICE)[np.triu_indices(len(means), 1)])


def _with_cuts(axis: Axis, term: Term, cells: Floats, residuals: Floats, weights: Floats) -> tuple[Axis, Term]:
    """Return a column's table with a step wherever the residuals just above a gap differ from those just below."""
    rows = np.flatnonzero(~np.isnan(cells) & (weights > 0))
    values, codes = np.unique(cells[rows] if axis.knots is not None else [], return_inverse=True)
    if len(values) <= axis.missing:  # each value has a knot already
        return axis, term
    sums, totals = (np.append(0, np.cumsum(np.bincount(codes, each[rows]))) for each in (residuals * weights, weights))
    window, at = totals[-1] * max(1 / _WINDOWS, _LEAST_WINDOW / len(rows)), totals[1:-1]
    below, above = (np.interp(at + side, totals, sums) for side in (-window, window))
    jumps = np.abs(above - 2 * sums[1:-1] + below) / np.sqrt(2 * window)
    found: list[int] = []
    jumps = jumps.round(6) * (at >= window) * (at + window <= totals[-1])
    while len(found) < _MOST_CUTS and jumps.max() > _CUT_BAR:
        found.append(cut := int(jumps.argmax()))
        jumps[np.abs(at - at[cut]) < 3 * window] = 0
    gaps = np.array(found, int)
    return with_cuts(axis, term, values[gaps], values[gaps + 1], at[gaps] / totals[-1]) if found else (axis, term)
