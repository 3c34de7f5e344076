"""A scorecard while it is being fitted, and its log loss with the first and second derivatives.

K states have K - 1 *scores*, mapped to log odds by orthonormal contrasts Q. The prior is the same in every
direction, so the order of the states does not matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import helmert

from leastloss.jit import threads
from leastloss.jit.simd import Lanes, aligned_zeros, lanes_for, load, store, widened
from leastloss.jit.threads import kernel
from leastloss.models.calibration import log_shares
from leastloss.models.scorecard import kernels
from leastloss.models.scorecard.basis import Basis, Term
from leastloss.models.scorecard.binning import BinnedRows
from leastloss.models.scorecard.layout import TableLayout
from leastloss.models.training_set import TrainingSet
from leastloss.utils import Floats, Ints

_LOOKUPS_PER_BLOCK = 100_000  # fewer are not worth handing to a thread
_MOST_BLOCKS = 16
_INTERCEPT_SD = 10.0  # all but flat; it keeps a state that a fold lacks finite


@cache
def contrasts(states: int) -> Floats:
    """Return Q, whose orthonormal columns each sum to 0: (n_states, n_scores)."""
    return np.ascontiguousarray(helmert(states).T)


class LocatedRows(NamedTuple):
    """Labelled rows whose cells have been turned into positions. `states` and `weights` are (n_rows,)."""

    positions: kernels.Positions
    states: Ints
    weights: Floats


class LossAndGradient(NamedTuple):
    """The weighted log loss of some rows, without the penalty, and its derivatives."""

    loss: float
    by_entry: Floats
    """The gradient, (n_entries + PADDING, width), in the first n_scores lanes. The next holds the traces."""
    posterior: Floats
    """The probability of each state: (n_states, n_rows)."""
    traces: Floats
    """The trace of each row's Hessian in its scores, which is w Qᵀ (diag p - p pᵀ) Q: (n_rows,)."""

    @property
    def traces_by_entry(self) -> Floats:
        """The sum of the traces that fall to each entry: (n_entries + PADDING,)."""
        return self.by_entry[:, len(self.posterior) - 1]

    def hessian(self, weights: Floats) -> Floats:
        """Return the sum of the rows' Hessians in their scores: (n_scores, n_scores)."""
        weighted, q = self.posterior * weights, contrasts(len(self.posterior))
        return np.asarray(q.T @ (np.diag(weighted.sum(axis=1)) - weighted @ self.posterior.T) @ q)


def loss_and_gradient(layout: TableLayout, rows: LocatedRows, entries: Floats, state_count: int) -> LossAndGradient:
    """Return the log loss of the rows, and its derivatives, under the tables that `Basis.entries` gave."""
    lanes, q, size = lanes_for(entries.shape[1]), contrasts(state_count), len(rows.states)
    posterior, traces, wide = np.empty((state_count, size)), np.empty(size), widened(q, min_width=state_count)

    def of_block(block: slice) -> tuple[float, Floats]:
        positions, states, weights = rows.positions.take(block), rows.states[block], rows.weights[block]
        scores, by_entry = aligned_zeros(len(states), len(lanes)), aligned_zeros(*entries.shape)
        kernels.add_tables(entries, layout.indexing, positions, scores, lanes)
        odds = q @ scores.T[: state_count - 1]
        loss = _subtract_max(odds, states, weights)
        totals = np.exp(odds, out=odds).sum(axis=0)  # NumPy's exp and log are vectorised, and Numba's are not
        posterior[:, block] = np.divide(odds, totals, out=odds)
        _row_gradients(odds, wide, states, weights, scores, lanes)
        traces[block] = scores[:, state_count - 1]
        kernels.scatter_tables(by_entry, layout.indexing, positions, scores, lanes)
        return loss + weights @ np.log(totals), by_entry

    count = min(max(size * len(layout.starts) // _LOOKUPS_PER_BLOCK, 1), _MOST_BLOCKS)
    losses, gradients = zip(*threads.run(of_block, threads.slices(size, -(-size // count))), strict=True)
    return LossAndGradient(sum(losses), reduce(np.add, gradients), posterior, traces)


@kernel
def _subtract_max(odds: Floats, states: Ints, weights: Floats) -> float:
    """Subtract each row's greatest log odds in place, and return how far the true states lag in all.

    `odds` is (n_states, n_rows).
    """
    lag = 0.0
    for i in range(len(states)):
        top = odds[0, i]
        for s in range(1, len(odds)):
            top = max(top, odds[s, i])
        for s in range(len(odds)):
            odds[s, i] -= top
        lag -= weights[i] * odds[states[i], i]
    return lag


@kernel
def _row_gradients(posterior: Floats, q: Floats, states: Ints, weights: Floats, out: Floats, lanes: Lanes) -> None:
    """Fill `out`, (n_rows, width), with each row's gradient w (p - y) Q, and in the next lane its trace."""
    for i in range(len(states)):
        total, impurity = -1.0 * load(q, states[i], lanes), 1 + 1e-12
        for s in range(len(posterior)):
            total = total + posterior[s, i] * load(q, s, lanes)
            impurity -= posterior[s, i] ** 2
        store(out, i, weights[i] * total)
        out[i, len(posterior) - 1] = weights[i] * impurity


@dataclass(frozen=True, eq=False)
class FitState:
    """A scorecard while it is being fitted: its rows, basis, priors and present coefficients."""

    rows: TrainingSet
    binned: BinnedRows
    basis: Basis
    prior_sds: Floats
    """Each curve's prior standard deviation: (n_curves,)."""
    coefficients: Floats
    """The coefficients, the intercept's first: (n_curves, n_scores)."""
    located: LocatedRows
    objective: LossAndGradient
    """The log loss of the rows under these coefficients."""

    @classmethod
    def of(
        cls, rows: TrainingSet, binned: BinnedRows, basis: Basis, terms: Sequence[Term], intercept: Floats | None = None
    ) -> Self:
        """Return the fit with these terms. The intercept, (n_scores,), is by default that of the states' shares."""
        intercept = log_shares(rows.counts) @ contrasts(rows.state_count) if intercept is None else intercept
        prior_sds = np.concatenate([[_INTERCEPT_SD], *(term.prior_sds for term in terms)])
        coefficients = np.vstack([intercept, *(term.coefficients for term in terms)])
        located = LocatedRows(basis.layout.locate(rows.cells), rows.states, rows.weights)
        objective = loss_and_gradient(basis.layout, located, basis.entries(coefficients), rows.state_count)
        return cls(rows, binned, basis, prior_sds, coefficients, located, objective)

    def with_layout(self, layout: TableLayout, terms: Sequence[Term]) -> Self:
        """Return the fit with other tables, and the same rows and intercept."""
        return self.of(self.rows, self.binned, Basis.of(layout, terms), terms, self.coefficients[0])

    def with_coefficients(self, coefficients: Floats) -> Self:
        """Return the fit at other coefficients, which takes a pass over the rows."""
        entries = self.basis.entries(coefficients)
        objective = loss_and_gradient(self.layout, self.located, entries, self.rows.state_count)
        return replace(self, coefficients=coefficients, objective=objective)

    @property
    def layout(self) -> TableLayout:
        return self.basis.layout

    @property
    def contrasts(self) -> Floats:
        return contrasts(self.rows.state_count)

    def terms(self) -> list[Term]:
        """Return each table's curves, priors and coefficients."""
        ends = np.cumsum(np.bincount(self.basis.owners[1:]))[:-1]
        by_curve = self.basis.kinds, self.prior_sds, self.coefficients, self.basis.signs
        pieces = (np.split(each[1:], ends) for each in by_curve)
        return list(map(Term, self.basis.blocks, *pieces))

    def tables(self) -> list[Floats]:
        """Return each table without the intercept: (n_table_entries, n_scores)."""
        entries = self.basis.entries(self.coefficients * (np.arange(len(self.prior_sds)) > 0)[:, None])
        return self.layout.split(entries[:, : self.rows.state_count - 1])

    def entry_weights(self) -> Floats:
        """Return the weight of the rows that falls to each entry: (n_entries + PADDING,)."""
        return self.layout.scatter(self.located.positions, self.rows.weights[:, None])[:, 0]

    def evidence(self, cells: Floats) -> Floats:
        """Return the evidence for other rows, (n_states, n_rows), from their cells, (n_columns, n_rows)."""
        scores = self.layout.scores(self.basis.entries(self.coefficients), cells).T[: self.rows.state_count - 1]
        return self.contrasts @ scores - log_shares(self.rows.counts)[:, None]

    def residuals(self) -> Floats:
        """Return each row's gradient and then its curvature: (n_rows, n_scores + 1).

        The gradient is whitened, so that one curvature serves for every score.
        """
        rows, traces = self.rows, self.objective.traces
        eigenvalues, directions = np.linalg.eigh(self.objective.hessian(rows.weights) / traces.sum())
        # The floor keeps one row of a very rare state from outweighing all the others.
        eigenvalues = np.maximum(eigenvalues, 1e-9) + 0.05 * eigenvalues.mean()
        q = self.contrasts @ (directions / np.sqrt(eigenvalues / eigenvalues.mean()))
        gradient = (self.objective.posterior.T @ q - q[rows.states]) * rows.weights[:, None]
        return np.column_stack([gradient, traces * eigenvalues.mean()])
