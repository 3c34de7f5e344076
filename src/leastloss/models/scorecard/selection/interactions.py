"""Tables for columns that act together, where the residuals show most: coarse smooth ones for pairs, and crosses."""

from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from leastloss.jit import threads
from leastloss.jit.simd import Lanes, aligned_zeros, lanes_for, load, store, widened
from leastloss.jit.threads import kernel
from leastloss.models.scorecard.basis import CurveKind, Term, cosine_basis
from leastloss.models.scorecard.crosses import Conjunctions, Cross
from leastloss.models.scorecard.kernels import COARSE, SIDE, Positions
from leastloss.models.scorecard.layout import Axis, TableLayout
from leastloss.models.scorecard.monotone import conjunction_curves, pair_curves
from leastloss.models.scorecard.objective import FitState
from leastloss.models.scorecard.selection.category_pairs import category_pairs
from leastloss.models.scorecard.selection.conjunctions import ConjunctionSearch
from leastloss.models.scorecard.selection.residuals import Residuals, log_bayes_factors
from leastloss.utils import Floats, Ints

_PAIRS_PER_ROUND = 10
_MOST_CANDIDATES = 64  # columns; the work of ranking grows with their square
_ROWS_PER_CROSS, _FIRST_CROSSES = 10, (4, 24)  # rows outside the commonest state; the fewest and most in a first round
# Prior standard deviations: of a pair's curves, of its entries while pairs are ranked, of a cross table's entries, and
# of an effect that they share.
_PAIR_SD, _PAIR_CELL_SD, _CROSS_SD, _SHARED_SD = 0.15, 20**-0.5, 0.15, 1.0


def add_pairs(fit: FitState) -> FitState:
    """Return the fit with unfitted tables for the next best pairs, under the prior that earlier pairs now have."""
    layout, candidates, terms = fit.layout, sorted(_candidates(fit)), fit.terms()
    bins, residuals = side_bins(layout, fit.located.positions, candidates), _residuals(fit)
    gains, (firsts, seconds) = pair_gains(bins, residuals), np.triu_indices(len(candidates), 1)
    ranked = ((firsts[k], seconds[k]) for k in np.argsort(-gains, kind="stable"))
    fresh = ((a, b) for a, b in ranked if (candidates[a], candidates[b]) not in layout.pairs)
    if not (best := list(islice(fresh, _PAIRS_PER_ROUND))):
        return fit
    pairs = tuple((candidates[a], candidates[b]) for a, b in best)
    sd, end = _present_sd(fit, CurveKind.PAIR, _PAIR_SD), len(layout.axes) + len(layout.pairs)
    terms[end:end] = [_pair_term(fit, pair, bins.T[list(at)], sd) for pair, at in zip(pairs, best, strict=True)]
    return fit.with_layout(replace(layout, pairs=layout.pairs + pairs), terms)


def _pair_term(fit: FitState, pair: tuple[int, int], bins: Ints, sd: float) -> Term:
    """Return the unfitted table of a pair, given its rows' `side_bins`: (2, n_rows)."""
    columns, axes, weights = [fit.rows.columns[j] for j in pair], [fit.layout.axes[j] for j in pair], fit.rows.weights
    if is_monotone := any(column.favoured_state is not None for column in columns):
        curves = pair_curves(columns, axes, [np.bincount(each, weights, SIDE) / weights.sum() for each in bins])
    else:
        curves = np.asarray(np.kron(*(side_basis(axis, each, weights) for axis, each in zip(axes, bins, strict=True))))
    curves = curves if curves.size else np.zeros((SIDE**2, 1))
    kinds = np.full(curves.shape[1], CurveKind.PAIR)
    return Term.unfitted(curves, kinds, np.full(len(kinds), sd), fit.rows.state_count - 1, int(is_monotone))


def add_crosses(fit: FitState) -> FitState:
    """Return the fit with unfitted tables for the next best crosses, under the prior that earlier ones now have.

    Each round doubles the number of tables.
    """
    columns, crosses, sd = _candidates(fit), fit.layout.crosses, _present_sd(fit, CurveKind.CROSS, _CROSS_SD)
    # A cross would put a blank with some of the values, and so learn from it.
    columns = [j for j in columns if not (fit.rows.columns[j].unknown_if_blank and fit.rows.columns[j].blank_share)]
    if len(columns) < 2:
        return fit
    residuals, terms = Residuals(_residuals(fit), sd), fit.terms()
    found: list[tuple[Cross, Floats]] = [*category_pairs(fit.rows, columns, residuals)]
    search = ConjunctionSearch(fit.binned, sorted(columns), residuals)
    count = len(crosses) or int(np.clip(fit.rows.minority / _ROWS_PER_CROSS, *_FIRST_CROSSES))
    for start in islice(cycle(columns), len(crosses), len(crosses) + count):
        table = search.table(start)
        found.append((table, np.empty((len(table), 0))))
    for cross, shared in found:
        members = [fit.rows.columns[j] for j in cross.columns]
        if isinstance(cross, Conjunctions) and any(column.favoured_state is not None for column in members):
            curves, signs = conjunction_curves(cross, members)
            kinds = np.full(len(signs), CurveKind.CROSS)
            terms.append(Term.unfitted(curves, kinds, np.full(len(signs), sd), 1, signs))
            continue
        kinds = np.repeat([CurveKind.CROSS, CurveKind.CUT], shared.shape)
        terms.append(Term.unfitted(shared, kinds, np.repeat([sd, _SHARED_SD], shared.shape), residuals.scores))
    return fit.with_layout(replace(fit.layout, crosses=(*crosses, *(table for table, _ in found))), terms)


def _residuals(fit: FitState) -> Floats:
    """Return `FitState.residuals`, less what each monotone column shows alone. No table may mend that."""
    amounts = fit.residuals()
    for j, column in enumerate(fit.rows.columns[: len(fit.layout.axes)]):
        if column.favoured_state is not None:
            at = fit.located.positions.at[:, j]
            steps = np.bincount(at, amounts[:, 0]) / (np.bincount(at, amounts[:, 1]) + 1)
            amounts[:, 0] -= steps[at] * amounts[:, 1]
    return amounts


def _present_sd(fit: FitState, kind: CurveKind, first: float) -> float:
    """Return the median prior standard deviation of the curves of this kind, or `first` if there are none yet."""
    return float(np.median(sds)) if len(sds := fit.prior_sds[fit.basis.kinds == kind]) else first


def _candidates(fit: FitState) -> list[int]:
    """Return the columns that may be paired or crossed: those whose own tables say most, the strongest first."""
    free = range(len(fit.layout.axes))
    weights, tables = fit.layout.split(fit.entry_weights()), fit.tables()
    return sorted(free, key=lambda j: -weights[j] @ (tables[j] ** 2).sum(axis=1))[:_MOST_CANDIDATES]


def side_bins(layout: TableLayout, positions: Positions, columns: list[int]) -> Ints:
    """Return each row's nearest entry along the side of each of these columns: (n_rows, n_columns)."""
    coarse, bins = layout.indexing.coarse, np.empty((len(positions.at), len(columns)), np.uint8)
    for tile in threads.slices(len(bins), 1024):
        at, shares = positions.at[tile].take(columns, axis=1), positions.shares[tile].take(columns, axis=1)
        # Evenly spread values fall exactly halfway; the nudge keeps rounding errors from deciding their bin.
        bins[tile] = coarse.take(at) + shares * np.diff(coarse).take(at) + (0.5 + 1e-6)
    return bins


def pair_gains(bins: Ints, residuals: Floats) -> Floats:
    """Return the log marginal likelihood that a table of each two columns would add, in `np.triu_indices` order.

    `residuals` is as `FitState.residuals` gives it.
    """
    columns, scores, wide = bins.shape[1], residuals.shape[1] - 1, widened(residuals)

    def with_later(first: int) -> Floats:
        sums = aligned_zeros((columns - first - 1) * SIDE**2, wide.shape[1])
        add_to_histograms(bins, wide, first, sums, lanes_for(wide.shape[1]))
        return np.asarray(log_bayes_factors(sums, scores, _PAIR_CELL_SD).reshape(-1, SIDE**2).sum(axis=1))

    return np.concatenate([[], *threads.run(with_later, range(columns - 1))])


@kernel
def add_to_histograms(bins: Ints, amounts: Floats, first: int, sums: Floats, lanes: Lanes) -> None:
    """Add each row's amounts to its cell in the table of column `first` with each later column.

    `amounts` is (n_rows, width), and `sums` is (n_later_columns × SIDE², width).
    """
    for i in range(len(bins)):
        amount, line = load(amounts, i, lanes), np.int64(bins[i, first]) * SIDE
        for later in range(bins.shape[1] - first - 1):
            at = later * SIDE**2 + line + bins[i, np.uint64(first + 1 + later)]
            store(sums, at, load(sums, at, lanes) + amount)


def side_basis(axis: Axis, bins: Ints, weights: Floats) -> Floats:
    """Return the curves along one side of a pair table: (SIDE, SIDE - 1).

    They are like those of a column's own table, and centred, so that a pair adds only what is joint.
    """
    shares = np.bincount(bins, weights, SIDE)[:-1] / weights.sum()
    curves = np.eye(SIDE, SIDE - 1)
    if axis.knots is not None:
        steps = np.tri(COARSE, COARSE - 1, -1) @ cosine_basis(COARSE - 1)
        numbers = np.column_stack([np.linspace(-1.5, 1.5, COARSE), steps])
        curves[:COARSE, :COARSE] = numbers - shares[:COARSE] @ numbers / (shares[:COARSE].sum() or 1)
    curves[:-1] -= shares @ curves[:-1]
    return curves
