"""An approximation to the Hessian of a scorecard's penalised loss, which is cheap to invert.

Each row's Hessian in its scores is given its own trace and one common form, V diag(λ) Vᵀ. Along an eigenvector
the curves then have the Hessian I + λ G, where G is their covariance over the rows, weighted by the traces and
in units of their priors. G is kept whole among the *joint* curves, those that the rows settle most, since
related columns overlap there. For all the others its diagonal serves.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from leastloss.models.scorecard.basis import Basis
from leastloss.models.scorecard.kernels import Positions
from leastloss.models.scorecard.objective import FitState
from leastloss.utils import Floats, Ints

ROWS_PER_CURVE = 16
"""The number of rows to sample for each joint curve, to estimate G."""


class HessianTerms(NamedTuple):
    """The second derivatives of some rows, from which a `Preconditioner` is made."""

    hessian: Floats
    """The sum of the rows' Hessians in their scores: (n_scores, n_scores)."""
    by_entry: Floats
    """The sum of the traces that fall to each entry: (n_entries + PADDING,)."""
    positions: Positions
    """The positions of the rows, or of a sample that stands for them."""
    traces: Floats
    """The traces of the rows in `positions`: (n_rows,)."""
    floor: Floats | float = 0.0
    """The least second derivative that each curve is taken to have: (n_curves,), or one for all."""

    @classmethod
    def of(cls, fit: FitState) -> Self:
        hessian = fit.objective.hessian(fit.rows.weights)
        return cls(hessian, fit.objective.traces_by_entry, fit.located.positions, fit.objective.traces)


def systematic_sample(traces: Floats, draws: int) -> tuple[Ints, Floats]:
    """Return the indices of at most `draws` rows, and the traces that they stand for.

    They lie at even steps along the running sum of the traces.
    """
    if draws >= len(traces):
        return np.arange(len(traces)), traces
    running = np.cumsum(traces)
    step = running[-1] / draws
    rows, counts = np.unique(np.searchsorted(running, (np.arange(draws) + np.exp(-1)) * step), return_counts=True)
    return rows, counts * step


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """The approximate Hessian, in units of the priors, factored so that its inverse can be applied."""

    means: Floats
    """The curves' means: (n_curves,). The intercept makes up for these, which parts it from the tables."""
    directions: Floats
    """The eigenvectors V, in order of rising eigenvalue: (n_scores, n_scores)."""
    eigenvalues: Floats
    """The eigenvalue λ of each direction: (n_scores,)."""
    variances: Floats
    """The inverse of the Hessian's diagonal along each direction: (n_scores, n_curves)."""
    joint: Ints
    """The indices of the joint curves: (n_joint,)."""
    factors: list[Floats]
    """The Cholesky factor among the joint curves, (n_joint, n_joint), for each direction."""

    @classmethod
    def of(cls, fit: FitState, most_joint: int, terms: HessianTerms | None = None, least: float = 1.0) -> Self:
        """Return the preconditioner at a fit. `terms` are those of its own rows, unless given.

        The rows must give a joint curve at least `least` times the curvature that its prior does.
        """
        prior_sds, terms = fit.prior_sds, terms or HessianTerms.of(fit)
        total = terms.by_entry[: fit.layout.starts[1]].sum()
        eigenvalues, directions = np.linalg.eigh(terms.hessian)
        eigenvalues = np.maximum(eigenvalues, 1e-9 * total)
        means, variances = fit.basis.moments(terms.by_entry / total)
        means[0], variances[0] = 0, 1
        diagonals = np.maximum(np.outer(eigenvalues, variances), terms.floor) * prior_sds**2
        # A shared table's curve that is at its bound seldom moves, and would only mislead the steps of the others.
        is_idle = (fit.basis.signs != 0) & (fit.basis.owners >= len(fit.layout.axes)) & (fit.coefficients[:, 0] == 0)
        joint = 1 + _largest((diagonals[-1] * ~is_idle)[1:], most_joint, least)
        overlap = _covariance(fit.basis, joint, means, terms) * np.outer(prior_sds[joint], prior_sds[joint])
        scaled = zip(eigenvalues, diagonals[:, joint], strict=True) if len(joint) else ()
        factors = [_cholesky(eigenvalue * overlap, diagonal) for eigenvalue, diagonal in scaled]
        return cls(means * prior_sds / prior_sds[0], directions, eigenvalues, 1 / (1 + diagonals), joint, factors)

    def solve(self, gradients: Floats) -> Floats:
        """Return the inverse Hessian applied to each of k gradients. Both are (k, n_scores, n_curves)."""
        rotated = self.directions.T @ (gradients - gradients[:, :, :1] * self.means)
        steps = rotated * self.variances
        for k, factor in enumerate(self.factors):
            steps[:, k, self.joint] = lapack.dpotrs(factor, rotated[:, k, self.joint].T, lower=1)[0].T
        steps[:, :, 0] -= steps @ self.means
        return np.asarray(self.directions @ steps)

    def joint_variances(self) -> tuple[Floats, Floats]:
        """Return the eigenvectors of G among the joint curves, (n_joint, n_joint), one to a line.

        With them comes the inverse Hessian along each, in each direction: (n_scores, n_joint).
        """
        factor = np.tril(self.factors[-1]) if self.factors else np.empty((0, 0))
        curvatures, vectors = np.linalg.eigh(factor @ factor.T)
        return vectors.T, 1 / (1 + np.outer(self.eigenvalues / self.eigenvalues[-1], np.maximum(curvatures - 1, 0)))

    def effective_dof(self) -> Floats:
        """Return each curve's effective degrees of freedom, from 0 to n_scores: (n_curves,).

        That is how far the rows, and not the prior, settle it.
        """
        variances = self.variances.copy()
        for k, factor in enumerate(self.factors):
            variances[k, self.joint] = (lapack.dtrtri(factor, lower=1)[0] ** 2).sum(axis=0)
        return np.asarray((1 - variances).sum(axis=0))


def _largest(values: Floats, most: int, least: float) -> Ints:
    """Return the indices of at most `most` of the largest values, and only of those above `least`.

    The threshold moves in fixed steps, so that rounding errors never choose among equal curves.
    """
    bar = max(np.partition(values, -most - 1)[-most - 1] if len(values) > most else 0, least)
    return np.flatnonzero(values > np.exp((np.ceil(8 * np.log(bar) - 0.3) + 0.3) / 8))


def _covariance(basis: Basis, joint: Ints, means: Floats, terms: HessianTerms) -> Floats:
    """Return the covariance of the joint curves over a sample of rows, weighted by traces: (n_joint, n_joint)."""
    rows, traces = systematic_sample(terms.traces, ROWS_PER_CURVE * len(joint) + 1)
    values = basis.curves(joint).read(basis.layout, terms.positions.take(rows))
    values -= means[joint, None]
    values *= np.sqrt(traces / traces.sum())
    return values @ values.T


def _cholesky(overlap: Floats, diagonal: Floats) -> Floats:
    """Return the Cholesky factor of I + `overlap`, which is overwritten.

    A curve that rests on a few rows may have none in the sample, so what it lacks of the true `diagonal` is made up.
    """
    lacking = np.maximum(diagonal - 2 * overlap.diagonal(), 1e-10 * diagonal)
    overlap.flat[:: len(overlap) + 1] += 1 + lacking
    return np.asarray(lapack.dpotrf(overlap.T, lower=1, overwrite_a=1)[0])
