"""The most probable coefficients: least log loss plus the penalty of their priors, by L-BFGS.

The search starts from an approximate Hessian, so it takes a few passes over the rows and not hundreds. Its
points are (n_scores, n_curves), in units of the priors, where the penalty is |point|² / 2. Each step is the
best in a quadratic model of the loss, among those that keep monotone columns' own tables monotone. The tables that
they share have too many bounds for that. There, curves that press on their bound are held, and any that passes it is
put back, as in Bertsekas's two-metric projection.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from leastloss.models.scorecard.hessian import Preconditioner
from leastloss.models.scorecard.objective import FitState
from leastloss.utils import Flags, Floats, Ints

_HISTORY = 8
_CHANCES = 3
# The search stops when what is left to gain, as the model foretells it, is under this share of the loss, and no
# one curve has both this much to gain and this far to move. Else a rare category among many rows would stay unfitted.
_TOLERANCE, _MOST_LEFT, _MOST_MOVE = 1e-4, 1.0, 0.02
# A rough search stops as well when what is left is under this share of what it has gained, or under this amount.
_ROUGH_SHARE, _ROUGH_LEFT = 0.01, 0.02
_MOST_STEPS, _MOST_BACKTRACKS = 200, 20
_MOST_JOINT, _REFRESH_EVERY = 128, 5


class InverseHessian(NamedTuple):
    """The L-BFGS inverse Hessian: the preconditioner's, corrected by the latest steps."""

    preconditioner: Preconditioner
    steps: Floats
    """The latest steps, flattened: (n_steps, n_scores × n_curves)."""
    changes: Floats
    """The change in the gradient that each step made, in the same shape."""

    def updated(self, step: Floats, change: Floats) -> Self:
        """Return the inverse after one more step, which made this change in the gradient."""
        steps = np.vstack([self.steps[1 - _HISTORY :], step.ravel()])
        return self._replace(steps=steps, changes=np.vstack([self.changes[1 - _HISTORY :], change.ravel()]))

    def among(self, is_free: Flags) -> Self:
        """Return the inverse for a search of one score in which only some curves, (n_curves,), may move."""
        steps, changes = self.steps * is_free, self.changes * is_free
        kept = (steps * changes).sum(axis=1) > 0.1 * (self.steps * self.changes).sum(axis=1)
        return self._replace(steps=steps[kept], changes=changes[kept])

    def __call__(self, gradients: Floats) -> Floats:
        """Return the inverse applied to each of k gradients. Both are (k, n_scores, n_curves).

        These are the two loops of L-BFGS, each written as a triangular system.
        """
        preconditioner, steps, changes = self
        if not len(steps):
            return preconditioner.solve(gradients)
        flat, products = gradients.reshape(len(gradients), -1), steps @ changes.T
        amounts = lapack.dtrtrs(products, steps @ flat.T)[0].T
        both = np.concatenate([flat - amounts @ changes, changes[-1:]])
        solved = preconditioner.solve(both.reshape(-1, *gradients.shape[1:])).reshape(both.shape)
        result = solved[:-1] * (products[-1, -1] / (changes[-1] @ solved[-1]))  # scaled to suit the latest step
        amounts = lapack.dtrtrs(products, (amounts * products.diagonal() - result @ changes.T).T, trans=1)[0].T
        return np.reshape(result + amounts @ steps, gradients.shape)


def best_step(inverse: InverseHessian, gradient: Floats, point: Floats, signs: Ints) -> Floats:
    """Return the step to the constrained minimum of the quadratic model: (n_scores, n_curves).

    `signs`, (n_curves,), are those that the first score's coefficients must keep, or 0.
    """
    free: Floats = -inverse(gradient[None])[0]
    if not len(bounded := np.flatnonzero(signs)):
        return free
    inward, pushes = signs[bounded], np.zeros((len(bounded), *point.shape))
    pushes[np.arange(len(bounded)), 0, bounded] = inward
    effects, slack = inverse(pushes)[:, 0], inward * (point + free)[0, bounded]
    active = (point[0, bounded] == 0) & (inward * gradient[0, bounded] > 0)
    return np.asarray(free + _multipliers(effects[:, bounded] * inward, slack, active) @ effects)


def _multipliers(effects: Floats, slack: Floats, active: Flags) -> Floats:
    """Return the bounds' Lagrange multipliers: at least 0, and just enough for slack + multipliers @ effects ≥ 0.

    `effects` is (n_bounds, n_bounds), and `active` is a first guess at which bounds bind. A bound is let go if its
    multiplier would be negative, and made active if it would be broken. All such change at once while that lowers
    their number, and else one at a time, which must end. This is block principal pivoting.

    `scipy.optimize.nnls` on the Cholesky factor gives the same, but takes no first guess. With it a whole fit
    took 1.7 times as long on 5 monotone columns of 3,000 rows, and 5 times as long on 15.
    """
    effects = effects + 1e-12 * effects.max() * np.eye(len(slack))
    fewest, chances = len(slack) + 1, _CHANCES
    for _ in range(10 * len(slack)):
        multipliers = np.zeros(len(slack))
        if active.any():
            multipliers[active] = -lapack.dposv(effects[np.ix_(active, active)], slack[active])[1]
        if not len(wrong := np.flatnonzero(np.where(active, multipliers, slack + multipliers @ effects) < -1e-12)):
            break
        fewest, chances = (len(wrong), _CHANCES) if len(wrong) < fewest else (fewest, chances - 1)
        active[wrong if chances >= 0 else wrong[-1:]] ^= True
    return multipliers


class Evaluated(NamedTuple):
    """A point of the search, with the penalised loss and its gradient there."""

    fit: FitState
    point: Floats
    """The coefficients in units of their priors: (n_scores, n_curves), as is the gradient."""
    loss: float
    gradient: Floats
    preconditioner: Callable[[], Preconditioner]
    """A function that makes the preconditioner here, as that is costly and not always needed."""

    @classmethod
    def of(cls, fit: FitState, log_loss: float, by_entry: Floats, preconditioner: Callable[[], Preconditioner]) -> Self:
        """Return the point of a fit, given the log loss and gradient by entry that a pass over the rows found."""
        point = np.divide(fit.coefficients.T, fit.prior_sds, order="C")
        gradient = point + fit.basis.gather(by_entry).T[: len(point)] * fit.prior_sds
        return cls(fit, point, log_loss + float(np.vdot(point, point)) / 2, gradient, preconditioner)

    @property
    def is_held(self) -> Flags:
        """Which curves of the shared tables are at their bound and pressed against it: (n_curves,)."""
        basis = self.fit.basis
        return np.asarray(
            (basis.owners >= len(basis.layout.axes)) & (self.point[0] == 0) & (basis.signs * self.gradient[0] > 0)
        )


def solve(fit: FitState, roughly: bool = False, tilt: Floats | None = None) -> FitState:
    """Return the fit with the best coefficients for its own rows, starting from its present ones.

    `tilt` is taken from the gradient by entry, and has its shape. That is what a change of the rows' labels does.
    """

    def evaluated(at: FitState) -> Evaluated:
        loss, by_entry = at.objective.loss, at.objective.by_entry
        if tilt is not None:
            loss, by_entry = loss - np.vdot(tilt, at.basis.entries(at.coefficients - fit.coefficients)), by_entry - tilt
        return Evaluated.of(at, loss, by_entry, partial(Preconditioner.of, at, _MOST_JOINT))

    return descend(evaluated(fit), lambda to: evaluated(fit.with_coefficients(to)), _REFRESH_EVERY, roughly)


def descend(start: Evaluated, evaluate: Callable[[Floats], Evaluated], refresh: int, roughly: bool = False) -> FitState:
    """Return the fit at which L-BFGS stops.

    `evaluate` makes a pass over the rows at some coefficients, (n_curves, n_scores). The preconditioner is made
    anew every `refresh` steps.
    """
    fit, here = start.fit, start
    signs, is_shared = fit.basis.signs, fit.basis.owners >= len(fit.layout.axes)

    def evaluate_point(point: Floats) -> Evaluated:
        point[0, signs * point[0] < 0] = 0
        return evaluate((point * fit.prior_sds).T)

    def step_from(at: Evaluated, inverse: InverseHessian) -> Floats:
        if not signs[is_shared].any():
            return best_step(inverse, at.gradient, at.point, signs)
        is_free = ~at.is_held
        inverse = inverse.among(is_free)
        return best_step(inverse, at.gradient * is_free, at.point, signs * ~is_shared) * is_free

    inverse = InverseHessian(here.preconditioner(), *np.empty((2, 0, here.point.size)))
    step = step_from(here, inverse)
    for count in range(1, _MOST_STEPS + 1):
        if not (there := _line_search(step, here, evaluate_point)):
            break
        inverse = inverse.updated(there.point - here.point, there.gradient - here.gradient)
        if count % refresh == 0:
            inverse = inverse._replace(preconditioner=there.preconditioner())
        here, step = there, step_from(there, inverse)
        gains = -(here.gradient * step).sum(axis=0) / 2  # what each curve seems to have left to gain
        if (left := gains.sum()) < (max(_ROUGH_SHARE * (start.loss - here.loss), _ROUGH_LEFT) if roughly else 0):
            break
        if left < _TOLERANCE * here.loss and (left < _MOST_LEFT or _has_converged(fit, gains, inverse.preconditioner)):
            break
    return here.fit


def _has_converged(fit: FitState, gains: Floats, preconditioner: Preconditioner) -> bool:
    """Return whether every curve has either little left to gain or little left to move.

    A move of m at a curve's highest is a step s = m / (prior sd × height), which gains s² / (2 variance).
    """
    squared_moves = 2 * abs(gains) * preconditioner.variances[-1] * (fit.prior_sds * fit.basis.heights) ** 2
    return bool(((abs(gains) < _MOST_LEFT) | (squared_moves < _MOST_MOVE**2)).all())


def _line_search(step: Floats, here: Evaluated, evaluate: Callable[[Floats], Evaluated]) -> Evaluated | None:
    """Return the point after the step, or after a shorter one if the loss does not fall; None if it never does.

    Each backtrack goes to the foot of a parabola through what is known.
    """
    for _ in range(_MOST_BACKTRACKS):
        slope = float(np.vdot(here.gradient, step))
        if not -slope > 1e-14 * here.loss:
            break
        there = evaluate(here.point + step)
        if there.loss < here.loss + 1e-4 * slope:
            return there
        step = step * min(max(0.1, -slope / (2 * (there.loss - here.loss - slope))), 0.5)
    return None
