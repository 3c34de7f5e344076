"""Fitting a score as a sum of curves, one for each column, on all rows and on each fold at once.

The curves and their normal priors are those of the classes' scorecard. Each round takes a Newton step, by conjugate
gradients, and then moves the priors' widths towards the greatest marginal likelihood, by MacKay's update. Every fit
has widths of its own, so that no held-out row has had a say in them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from leastloss.jit import threads
from leastloss.jit.simd import aligned_zeros, lanes_for
from leastloss.models.quantity.families import HUBER, LOG_SCALE, LOGISTIC, weighted_derivatives
from leastloss.models.quantity.folds import WIDTH, FoldWeights
from leastloss.models.scorecard import kernels
from leastloss.models.scorecard.basis import Basis, CurveKind, Term, column_basis
from leastloss.models.scorecard.kernels import Positions
from leastloss.models.scorecard.layout import TableLayout
from leastloss.utils import Flags, Floats, Ints

_ROUNDS = {HUBER: 5, LOG_SCALE: 4, LOGISTIC: 6}
_PRIOR_SCALE = {HUBER: 1.0, LOG_SCALE: 0.3, LOGISTIC: 2.0}  # times the standard deviations of the classes' scorecard
_INTERCEPT_SD = 5.0
_POOLING, _ANCHORING = (
    0.3,
    0.2,
)  # in coefficients' worth: of a column's widths to all columns', and of those to the anchor
_ANCHOR = 0.1  # the multiple of its first variance that a kind of curve has, until the rows show another
_FREQUENCIES = (2, 5, 12)  # the last of each group of cosines
_DENSE_CURVES, _DENSE_BLOCK = 96, 8192
_MOST_STEPS, _TOLERANCE = 40, 0.3  # the latter in nats
_LEAST_NOISE, _NOISE_CAP = 1e-3, 3.0
_LANES = lanes_for(WIDTH)


@dataclass(frozen=True, eq=False)
class Design:
    """The basis curves of some columns, and where some rows fall on them."""

    basis: Basis
    terms: tuple[Term, ...]
    positions: Positions

    @classmethod
    def of(cls, cells: Floats, categories: Sequence[int], weights: Floats) -> Self:
        """Return the design of `cells`, (n_columns, n_rows), with so many categories in each column, or 0."""
        columns = [column_basis(x, weights, count, 1) for x, count in zip(cells, categories, strict=True)]
        return cls.with_terms(TableLayout(tuple(c.axis for c in columns)), [c.term for c in columns], cells)

    @classmethod
    def with_terms(cls, layout: TableLayout, terms: Sequence[Term], cells: Floats) -> Self:
        """Return the design of `cells`, (n_columns, n_rows), on these tables."""
        return cls(Basis.of(layout, terms), tuple(terms), layout.locate(cells))

    @cached_property
    def prior_sds(self) -> Floats:
        """The prior standard deviation of each curve's coefficient, before tuning: (n_curves,)."""
        return np.concatenate([[_INTERCEPT_SD], *(term.prior_sds for term in self.terms)])

    def take(self, rows: Ints) -> Self:
        """Return the design of only these rows."""
        return type(self)(self.basis, self.terms, self.positions.take(rows))

    def scores(self, coefficients: Floats) -> Floats:
        """Return each fit's score at each row, (n_rows, WIDTH), from `coefficients` of (n_curves, WIDTH)."""
        scores, entries = aligned_zeros(len(self.positions.at), WIDTH), self.basis.entries(coefficients[:, :-1])
        kernels.add_tables(entries, self.basis.layout.indexing, self.positions, scores, _LANES)
        return scores

    def entries(self, coefficients: Floats) -> Floats:
        """Return the first fit's tables, end to end: (n_entries,)."""
        return self.basis.entries(coefficients[:, :1])[: -kernels.PADDING, 0]

    def shares(self, weights: Floats) -> Floats:
        """Return the share of the rows' weights, (n_rows,), at each entry: (n_entries,)."""
        return self.basis.layout.scatter(self.positions, weights[:, None] / weights.sum())[: -kernels.PADDING, 0]

    def by_entry(self, amounts: Floats) -> Floats:
        """Return the rows' `amounts`, (n_rows, WIDTH), summed at each entry: (n_entries + PADDING, WIDTH)."""
        sums = aligned_zeros(self.basis.layout.starts[-1] + kernels.PADDING, WIDTH)
        kernels.scatter_tables(sums, self.basis.layout.indexing, self.positions, amounts, _LANES)
        return sums

    @cached_property
    def squares(self) -> Any:
        """The square of each curve at each entry, as compressed sparse rows: (n_curves, n_entries + PADDING)."""
        return self.basis.matrix.power(2)

    @cached_property
    def groups(self) -> Ints:
        """The group of each curve, within which the prior's width is tuned: (n_curves,).

        It is the curve's kind; but steps, which are cosines, go by frequency, so that a curve can learn to be smooth.
        """
        is_step, owners = self.basis.kinds == CurveKind.STEP, self.basis.owners
        before = np.cumsum(is_step) - is_step
        frequencies = before - before[np.searchsorted(owners, owners)]
        return np.where(is_step, len(CurveKind) + np.searchsorted(_FREQUENCIES, frequencies), self.basis.kinds)

    def dense_block(self, weights: Floats) -> tuple[Ints, Floats]:
        """Return the curves that the rows settle most, (n_dense,), and their mean products: (n_dense, n_dense)."""
        shares, layout = weights / weights.sum(), self.basis.layout
        strengths = self.squares @ np.pad(self.shares(weights), (0, kernels.PADDING)) * self.prior_sds**2
        # Curves that tie are all left out, so that the order of the columns does not choose among them.
        chosen = np.flatnonzero(strengths > np.sort(np.append(strengths, 0))[-_DENSE_CURVES - 1 :][0] * (1 + 1e-9))
        curves, products = self.basis.curves(chosen), np.zeros((len(chosen), len(chosen)))
        for rows in threads.slices(len(weights), _DENSE_BLOCK):
            values = curves.read(layout, self.positions.take(rows))
            values *= np.sqrt(shares[rows])
            products += values @ values.T
        return chosen, products


class FittedCurves(NamedTuple):
    """The curves of each fit."""

    coefficients: Floats
    """The coefficient of each basis curve: (n_curves, WIDTH)."""
    scores: Floats
    """The sum of the curves and the offset at each row: (n_rows, WIDTH)."""
    noise: float
    """The standard deviation of held-out residuals, outliers aside. It is 1 for a family that has no use for it."""


def fit_curves(
    design: Design,
    folds: FoldWeights,
    family: int,
    targets: Floats,
    offsets: Floats | float = 0.0,
    excluded: Flags | None = None,
    rounds: int | None = None,
) -> FittedCurves:
    """Return the curves that fit the targets, which are (n_rows,), or (n_rows, WIDTH) if they differ by fit.

    `offsets` broadcast to (n_rows, WIDTH), and are part of the scores. `excluded`, (n_columns, WIDTH), marks the
    columns that each fit must do without.
    """
    basis, shape, noise = design.basis, folds.fitted.shape, 1.0
    targets = np.ascontiguousarray(np.broadcast_to(targets.reshape(len(targets), -1), shape))
    is_intercept = (basis.kinds == CurveKind.INTERCEPT)[:, None]
    first = np.where(is_intercept, 1, _PRIOR_SCALE[family]) ** 2 * design.prior_sds[:, None] ** 2 * np.ones(WIDTH)
    if excluded is not None:
        first = np.where(excluded[basis.owners] & ~is_intercept, 1e-30, first)
    variances, coefficients, scores = first, np.zeros(first.shape), offsets + np.zeros(shape)
    gradients, curvatures = aligned_zeros(*shape), aligned_zeros(*shape)
    dense, products = design.dense_block(folds.weights)
    for _ in range(rounds or _ROUNDS[family]):
        weighted_derivatives(family, noise, targets, scores, folds.fitted, gradients, curvatures)
        diagonal = design.squares @ design.by_entry(curvatures)
        inverse = _InverseHessian.of(diagonal, variances, dense, products, folds.count)
        slope = basis.gather(design.by_entry(gradients)) - coefficients / variances

        def times_hessian(step: Floats, variances: Floats = variances) -> Floats:
            changes = design.scores(step)
            changes *= curvatures
            return basis.gather(design.by_entry(changes)) + step / variances

        coefficients = coefficients + solve(times_hessian, inverse.times, slope)
        scores = design.scores(coefficients)
        scores += offsets
        multiples = _prior_multiples(design, coefficients**2 / first, 1 - inverse.variances / variances)
        variances = np.where(is_intercept, first, first * multiples)
        if family == HUBER and len((held := folds.held_out)[0]):
            noise = _robust_sd(targets[held] - scores[held], folds.held[held], noise)
    return FittedCurves(coefficients, scores, noise)


class _InverseHessian(NamedTuple):
    """An approximation to each fit's posterior covariance: full among a few curves, and diagonal for the rest."""

    variances: Floats
    """The diagonal: (n_curves, WIDTH)."""
    dense: Ints
    blocks: Floats
    """The covariance among the `dense` curves: (n_fits, n_dense, n_dense)."""

    @classmethod
    def of(cls, diagonal: Floats, priors: Floats, dense: Ints, products: Floats, fits: int) -> Self:
        """Return it from the likelihood's curvatures and the priors' variances, both (n_curves, WIDTH)."""
        # The intercept is 1 in every row, so its curvature is that of all the rows together.
        hessians, index = diagonal[0, :fits, None, None] * products, np.arange(len(dense))
        hessians[:, index, index] = hessians[:, index, index] * (1 + 1e-10) + 1 / priors[dense, :fits].T
        blocks, variances = np.linalg.inv(hessians), 1 / (diagonal + 1 / priors)
        variances[dense, :fits] = blocks[:, index, index].T
        return cls(variances, dense, np.asarray(blocks, np.float64))

    def times(self, vectors: Floats) -> Floats:
        """Return its product with a vector for each fit: (n_curves, WIDTH)."""
        product, fits = self.variances * vectors, len(self.blocks)
        product[self.dense, :fits] = (self.blocks @ vectors[self.dense, :fits].T[:, :, None].copy())[:, :, 0].T
        return product


def solve(times: Callable[[Floats], Floats], precondition: Callable[[Floats], Floats], residual: Floats) -> Floats:
    """Return x with `times(x)` near `residual`, (n_curves, WIDTH), by conjugate gradients in each lane."""
    solution, direction = np.zeros(residual.shape), precondition(residual)
    size = np.einsum("cf,cf->f", residual, direction)
    for _ in range(_MOST_STEPS):
        change = times(direction)
        length = size / np.maximum(np.einsum("cf,cf->f", direction, change), 1e-300)
        solution, residual = solution + length * direction, residual - length * change
        preconditioned = precondition(residual)
        size, last = np.einsum("cf,cf->f", residual, preconditioned), size
        if size.max() < 2 * _TOLERANCE:
            break
        direction = preconditioned + size / np.maximum(last, 1e-300) * direction
    return solution


def _prior_multiples(design: Design, squares: Floats, settled: Floats) -> Floats:
    """Return each curve's prior variance as a multiple of its first one. All arrays are (n_curves, WIDTH).

    MacKay's update is Σ β² / Σ γ, where γ is how far the rows have `settled` a coefficient. The sums are over the
    curves of one group in one column, and are drawn towards that group's typical value over all columns.
    """
    count = int(design.groups.max()) + 1
    groups, sums = design.basis.owners * count + design.groups, np.empty((2, len(design.basis.blocks), count, WIDTH))
    slots = (groups[:, None] * WIDTH + np.arange(WIDTH)).ravel()
    sums[0].flat, sums[1].flat = (np.bincount(slots, each.ravel(), sums[0].size) for each in (squares, settled.clip(0)))
    typical = (sums[0].sum(axis=0) + _ANCHORING * _ANCHOR) / (sums[1].sum(axis=0) + _ANCHORING)
    return np.asarray(((sums[0] + _POOLING * typical) / (sums[1] + _POOLING)).reshape(-1, WIDTH)[groups])


def _robust_sd(residuals: Floats, weights: Floats, guess: float) -> float:
    """Return the root mean square of the residuals, (n_rows,), with each capped at a few times that same figure."""
    shares, squares = weights / weights.sum(), residuals**2
    for _ in range(4):
        guess = max(float(np.sqrt(shares @ np.minimum(squares, (_NOISE_CAP * guess) ** 2))), _LEAST_NOISE)
    return guess
