"""Fitting a scorecard: find a recipe on held-out rows, follow it on all rows, and centre the tables."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from leastloss.jit import threads
from leastloss.models.calibration import Calibration, CalibrationPrior, fit_calibration, log_shares
from leastloss.models.cross_validation import CrossValidation, FittedPart, Population, Split
from leastloss.models.scorecard.averaging import averaged, reported_uncertainty
from leastloss.models.scorecard.basis import Basis, ColumnBasis, Term, column_basis
from leastloss.models.scorecard.binning import BinnedRows, Bins
from leastloss.models.scorecard.crosses import CategoryPairs
from leastloss.models.scorecard.imputation import imputed
from leastloss.models.scorecard.kernels import SIDE
from leastloss.models.scorecard.layout import Axis, TableLayout
from leastloss.models.scorecard.lbfgs import solve
from leastloss.models.scorecard.marginalise import Marginaliser
from leastloss.models.scorecard.model import Scorecard
from leastloss.models.scorecard.monotone import end_passed, sign_of, with_blanks_bounded, with_stand_ins
from leastloss.models.scorecard.objective import FitState
from leastloss.models.scorecard.out_of_core import fit_population
from leastloss.models.scorecard.selection.screening import is_wide, screen
from leastloss.models.scorecard.selection.search import FoldFit, Search, apply_recipe
from leastloss.models.training_set import TrainingSet
from leastloss.models.verification import shift_to_rates
from leastloss.tables import ENOUGH_BLANKS, Column
from leastloss.utils import Flags, Floats, Ints

_CALIBRATION = CalibrationPrior([1.0], slope_sd=0.15, shift_sd=0.15, is_nonlinear=[False])
_ROWS_TO_MARGINALISE = 30_000
_ENOUGH_OF_OTHER_STATES, _FEW_CELLS = 500, 400_000


def learn_scorecard(cv: CrossValidation, calibrate: bool) -> FittedPart:
    """Return a scorecard fitted on all the rows, with a function that gives its held-out evidence."""
    rows, begin = cv.training, _Initialiser(cv)
    used, spare = _folds_to_search(list(cv))
    search = Search(threads.run(partial(begin.fold, False), used))
    is_sparse = begin.screens and search.prefer(Search(threads.run(partial(begin.fold, True), used)))
    search.run()
    recipe, evidence = search.recipe, cv.joined([fold.evidence for fold in search.folds])
    del search  # its fits are as large as the rows
    mapping, held = _CALIBRATION.unchanged(rows.state_count), slice(evidence.shape[1])
    if calibrate:
        mapping = fit_calibration([evidence], cv.states[held], cv.weights[held], _CALIBRATION)

    def held_out() -> Floats:
        rest = threads.run(lambda split: begin.fold(is_sparse, split).after(recipe).evidence, spare)
        return mapping([cv.joined([evidence, *rest])])

    fit, kept = begin.fit(is_sparse, rows)
    card = _finished(apply_recipe(recipe, fit), mapping, cv.population)
    return FittedPart(card if len(kept) == len(rows.cells) else replace(card, kept=tuple(kept.tolist())), held_out)


class _Initialiser:
    """The maker of unfitted scorecards for all of a training set's rows, or for some of them.

    Each screens the columns on its own rows, so that held-out rows have no say in which are kept.
    """

    def __init__(self, cv: CrossValidation) -> None:
        self.screens = cv.population is None and is_wide(cv.training)
        self._screen, self._basis = cache(screen), cache(partial(_first_basis, cv))
        self._shared = cache(partial(_joined, self._basis))
        if not self.screens:
            threads.run(self._basis, range(len(cv.training.cells)))

    def fit(self, is_sparse: bool, rows: TrainingSet) -> tuple[FitState, Ints]:
        """Return the unfitted scorecard, and its columns. If it `is_sparse`, strong ones get wider priors."""
        count = len(rows.cells)
        kept, factors = self._screen(rows) if self.screens else (np.arange(count), np.ones(count))
        (bins, basis, terms), rows = self._shared(tuple(kept.tolist())), rows.of_columns(kept)
        if is_sparse:
            terms = [term._replace(prior_sds=term.prior_sds * each) for term, each in zip(terms, factors, strict=True)]
        return FitState.of(rows, BinnedRows(bins, rows.cells), basis, terms), kept

    def fold(self, is_sparse: bool, split: Split) -> FoldFit:
        """Return the unfitted scorecard of one fold."""
        fit, kept = self.fit(is_sparse, split.fitted_on)
        return FoldFit.of(fit, split.held_out.of_columns(kept))


def _joined(
    basis_of: Callable[[int], ColumnBasis], kept: tuple[int, ...]
) -> tuple[Sequence[Bins], Basis, Sequence[Term]]:
    """Return the bins, the basis and the unfitted terms of some columns."""
    axes, terms, bins = zip(*map(basis_of, kept), strict=True)
    return bins, Basis.of(TableLayout(axes), terms), terms


def _first_basis(cv: CrossValidation, j: int) -> ColumnBasis:
    """Return the basis of column j, which spans the population's range if the rows are a sample."""
    rows = cv.training
    cells, weights, column = rows.cells[j], rows.weights, rows.columns[j]
    if cv.population and column.shares:  # a category that is rare in the sample need not be so in all
        cells, weights = (
            np.arange(len(column.shares), dtype=float),
            np.multiply(column.shares, cv.population.counts.sum()),
        )
    if cv.population and column.quantiles:  # a sample may lack the extremes, such as a flag's rare value
        cells = np.append(cells, [column.quantiles[0], column.quantiles[-1]])
        weights = np.append(weights, [weights.min()] * 2)
    sign = sign_of(column.favoured_state)
    return column_basis(cells, weights, len(column.categories), rows.state_count - 1, sign, column.codes)


def _folds_to_search(splits: list[Split]) -> tuple[list[Split], list[Split]]:
    """Return the folds to search on, and the rest.

    The search takes all that are cheap, and as many as it needs to tell enough. What a fold can tell grows with its
    rows outside the commonest state.
    """
    others = np.cumsum([held.minority for _, held in splits])
    cheap = np.cumsum([seen.cells.size for seen, _ in splits]) <= _FEW_CELLS
    count = max(int((others < _ENOUGH_OF_OTHER_STATES - 1e-6).sum()) + 1, int(cheap.sum()), 2)
    return splits[:count], splits[count:]


def _finished(fit: FitState, mapping: Calibration, population: Population | None) -> Scorecard:
    """Return the calibrated scorecard, after a last, close fit: on the population if there is one."""
    fit = with_blanks_bounded(fit)
    if population:
        # What calibration mends is overfitting, which falls as the rows grow.
        left = min(fit.rows.weights.sum() / population.counts.sum(), 1)
        mapping = replace(mapping, slopes=1 + left * (mapping.slopes - 1), shift=left * mapping.shift)
        (fit, weights), counts = fit_population(fit, population), population.counts
    else:
        fit, weights, counts = averaged(solve(fit)), fit.entry_weights(), fit.rows.counts
    layout, tables = _centre(fit, weights, counts, mapping)
    sample = fit.rows.sample(_ROWS_TO_MARGINALISE)
    if (filled := imputed(layout, tables, sample)) is not sample:
        log_odds = layout.total(np.vstack(tables), layout.locate(filled.cells)) + log_shares(counts)[:, None]
        shift = shift_to_rates(log_odds, np.exp(log_shares(counts)), filled.weights)
        layout, tables = _centre(fit, weights, counts, replace(mapping, shift=mapping.shift + shift))
    marginaliser = Marginaliser.fit(layout, tables, filled, log_shares(counts))
    shares = weights[: layout.starts[-1]] / counts.sum()
    return with_stand_ins(Scorecard(layout, tuple(tables), marginaliser, reported_uncertainty(fit), shares), filled)


def _centre(fit: FitState, weights: Floats, counts: Floats, mapping: Calibration) -> tuple[TableLayout, list[Floats]]:
    """Return the layout and the calibrated tables of evidence, (n_table_entries, n_states), with neutral entries at 0.

    Each table is centred on the rows, and what remains of the intercept is shared among the columns. A column's
    share follows the variance of its evidence. For normal evidence that is exact: the mean log likelihood ratio is
    proportional to its variance. A column that says nothing gets no share, so leaving it blank changes nothing.
    `weights` is the weight of the rows at each entry, and `counts` that in each state.
    """
    layout, (slope,), shift = fit.layout, mapping.slopes, mapping.shift
    masses, not_neutral = layout.split(weights), np.arange(SIDE) < SIDE - 1
    learned = list(map(_learned, fit.rows.columns, layout.axes, masses))
    learned += [np.outer(not_neutral, not_neutral).ravel()] * len(layout.pairs)
    learned += [np.arange(len(cross)) < len(cross) - isinstance(cross, CategoryPairs) for cross in layout.crosses]
    # Where rare categories share an effect, one that has no rows has it too. It still has no side in a pair table.
    sides, blocks = learned[: len(layout.axes)], fit.basis.blocks
    for j, axis in enumerate(layout.axes):
        if axis.knots is None and blocks[j].size:
            learned[j] = sides[j] | (np.arange(len(sides[j])) != axis.missing)
    remainder = slope * (fit.contrasts @ fit.coefficients[0] - log_shares(counts)) + shift
    tables, variances = [], np.zeros(len(layout.axes))
    for index, (scores, mass, kept) in enumerate(zip(fit.tables(), masses, learned, strict=True)):
        table, shares = slope * scores @ fit.contrasts.T, mass * kept / (mass[kept].sum() or 1)
        mean = shares @ table
        remainder += mean
        tables.append((table - mean) * kept[:, None])
        owners = list(layout.members[index])
        variances[owners] += shares @ (tables[-1] ** 2).sum(axis=1) / len(owners)
    if variances.sum() > 1e-18:
        for table, kept, variance in zip(tables, learned, variances, strict=False):
            table[kept] += (remainder - remainder.mean()) * variance / variances.sum()
    for column, axis, table, kept in zip(fit.rows.columns, layout.axes, tables, learned, strict=False):
        if kept[axis.missing] and (end := end_passed(column, axis, table[:, 0])) is not None:
            table[axis.missing] = table[end]
    axes = (replace(a, coarse=np.where(sides[j], a.coarse, SIDE - 1)) for j, a in enumerate(layout.axes))
    return replace(layout, axes=tuple(axes)), tables


def _learned(column: Column, axis: Axis, mass: Floats) -> Flags:
    """Return which of a column's entries training saw enough of: (n_table_entries,). The others become neutral."""
    seen = (mass[: axis.missing] > 0) | (np.arange(axis.missing) < (0 if axis.knots is None else len(axis.knots)))
    return np.append(seen, [mass[axis.missing] >= ENOUGH_BLANKS and not column.unknown_if_blank, False])
