"""The next step of the solver: the best in a quadratic model of the loss, among those that keep the signs."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack, solve_triangular

from leastloss.arrays import Floats, Ints
from leastloss.models.scorecard.curvature import Curvature

_MEMORY = 8


class Inverse(NamedTuple):
    """The inverse of the curvature, mended by how the latest steps changed the gradient."""

    curvature: Curvature
    steps: Floats
    changes: Floats

    def after(self, step: Floats, change: Floats) -> Self:
        def with_latest(old: Floats, new: Floats) -> Floats:
            return np.concatenate([old[1 - _MEMORY :], new.reshape(1, -1)])

        return self._replace(steps=with_latest(self.steps, step), changes=with_latest(self.changes, change))

    def __call__(self, slopes: Floats) -> Floats:
        """Applied to each of `slopes`. These are the two loops of L-BFGS, each written as a triangular system."""
        curvature, steps, changes = self
        if not len(steps):
            return curvature.solve(slopes)
        flat, products = slopes.reshape(len(slopes), -1), steps @ changes.T
        amounts = lapack.dtrtrs(products, steps @ flat.T)[0].T
        both = np.concatenate([flat - amounts @ changes, changes[-1:]])
        solved = curvature.solve(both.reshape(-1, *slopes.shape[1:])).reshape(both.shape)
        found = solved[:-1] * (products[-1, -1] / (changes[-1] @ solved[-1]))  # scaled to suit the latest step
        amounts = lapack.dtrtrs(products, (amounts * products.diagonal() - found @ changes.T).T, trans=1)[0].T
        return np.reshape(found + amounts @ steps, slopes.shape)


def best_step(inverse: Inverse, gradient: Floats, point: Floats, signs: Ints) -> Floats:
    """`signs` are those that the first score's coefficients must keep, or 0.

    Each bound that the step would break pushes back with a force of at least 0. The forces solve the dual
    problem, which is one of non-negative least squares.
    """
    step = free = -inverse(gradient[None])[0]
    held, effects, loose = np.empty(0, int), np.empty((0, *point.shape)), signs.copy()
    while len(broken := np.flatnonzero(loose * (point[0] + step[0]) < 0)):
        from scipy.optimize import nnls

        pushes = np.zeros((len(broken), *point.shape))
        pushes[np.arange(len(broken)), 0, broken], loose[broken] = signs[broken], 0
        held, effects = np.append(held, broken), np.concatenate([effects, inverse(pushes)])
        among = effects[:, 0, held] * signs[held]
        factor = np.linalg.cholesky((among + among.T) / 2 + 1e-12 * among.max() * np.eye(len(held)))
        excess = solve_triangular(factor, -signs[held] * (point + free)[0, held], lower=True)
        step = free + np.tensordot(nnls(factor.T, excess, maxiter=30 * len(held))[0], effects, 1)
    return np.asarray(step)
