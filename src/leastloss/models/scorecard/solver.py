"""The most probable tables: least log loss plus the penalty of their priors, by L-BFGS.

The search runs in coordinates where each table's own curvature, prior included, is about the identity.
Only the overlap between tables is then left to find, which takes tens of passes over the rows, not hundreds.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize

from leastloss.arrays import Floats
from leastloss.models.scorecard import kernels
from leastloss.models.scorecard.draft import Curve, Draft, Slopes, Term, curvature, log_loss

_INTERCEPT_PRECISION = 0.01  # all but flat; it keeps a state that a fold lacks finite
# The search stops when what is left to gain, as the gradient foretells it, is under this share of the loss
# and under this amount. Without the second, a rare category among many rows would stay unfitted.
_TOLERANCE, _MOST_LEFT = 1e-4, 1.0
_MOST_PASSES = 300


class _Frame(NamedTuple):
    """Coordinates u for one table, in which its prior is standard normal and its curvature diagonal."""

    rotation: Any
    """coefficients = spreads × (rotation @ u)"""
    basis: Any
    """table = basis @ u"""
    means: Floats
    """Each curve's mean over the rows. The intercept makes up for these, which parts it from the tables."""
    curvatures: Floats


def solve(draft: Draft) -> Draft:
    """The draft with its best coefficients, found from its present ones."""
    rows = draft.rows
    traces, form = curvature(draft.scores, draft.contrasts, rows.weights)
    slopes = partial(log_loss, draft.shape, draft.positions, rows.states, rows.weights)
    return minimise(draft, slopes, draft.shape.tally(draft.positions, traces), form, _MOST_PASSES)


def minimise(
    draft: Draft, slopes: Callable[[Floats, Floats, Floats], Slopes], tallies: list[Floats], form: Floats, passes: int
) -> Draft:
    """`tallies` is the curvature that falls to each entry, and `form` is its sum in the scores."""
    total = tallies[0].sum()
    sizes, directions = np.linalg.eigh(form / total)
    sizes = np.maximum(sizes, 1e-9)
    frames = list(map(_frame, draft.terms, tallies, draft.signs))
    means = np.concatenate([frame.means for frame in frames])
    curvatures = np.concatenate([frame.curvatures for frame in frames])
    basis = sparse.block_diag([*(f.basis for f in frames), np.zeros((kernels.PADDING, 0))], format="csr")
    transposed, contrasts = basis.T.tocsr(), draft.contrasts @ directions
    scale = np.vstack([1 + np.outer(curvatures, sizes), total * sizes + _INTERCEPT_PRECISION]) ** -0.5
    # Every curve of a number but its blank rises, so a table is monotone if their coefficients have one sign.
    signs = np.concatenate(
        [*(sign * (t.sorts != Curve.LEVEL) for t, sign in zip(draft.terms, draft.signs, strict=True)), [0]]
    )
    bounds = Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)) if signs.any() else None
    left_to_gain = np.inf

    def objective(point: Floats) -> tuple[float, Floats]:
        nonlocal left_to_gain
        unscaled = point.reshape(scale.shape) * scale
        u, intercept = unscaled[:-1], unscaled[-1] - means @ unscaled[:-1]
        loss, by_entry, by_intercept = slopes((basis @ u).T.copy(), intercept, contrasts)
        loss += (np.vdot(u, u) + _INTERCEPT_PRECISION * intercept @ intercept) / 2
        by_intercept += _INTERCEPT_PRECISION * intercept
        gradient = np.vstack([transposed @ by_entry.T - np.outer(means, by_intercept) + u, by_intercept]) * scale
        free = gradient if bounds is None else gradient[(point != 0) | (signs * gradient.ravel() <= 0)]
        left_to_gain = np.vdot(free, free) / 2 / min(loss * _TOLERANCE, _MOST_LEFT)
        return loss, gradient.ravel()

    def stop_when_near(xk: Floats) -> None:
        # SciPy's own test takes the largest slope, which would depend on the order of columns and states.
        if left_to_gain < 1:
            raise StopIteration

    u = np.vstack(
        [f.rotation.T @ (t.coefficients / t.spreads[:, None]) for f, t in zip(frames, draft.terms, strict=True)]
    )
    start = np.vstack([u, draft.intercept + means @ u]) @ directions / scale
    options: Any = {"ftol": 0, "gtol": 1e-12, "maxfun": passes}
    found = minimize(
        objective, start.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, callback=stop_when_near, options=options
    )
    solved = (found.x.reshape(scale.shape) * scale) @ directions.T
    parts = np.split(solved[:-1], np.cumsum([len(frame.means) for frame in frames[:-1]]))
    terms = tuple(_solved(*each, sizes) for each in zip(draft.terms, frames, parts, strict=True))
    return replace(draft, terms=terms, intercept=solved[-1] - means @ solved[:-1])


def _frame(term: Term, tally: Floats, sign: int) -> _Frame:
    """`tally` is the curvature that falls to each entry."""
    basis = term.basis * term.spreads
    means = tally @ basis / tally.sum()
    if not isinstance(basis, np.ndarray):
        return _Frame(sparse.eye_array(len(means)), basis, means, tally @ basis**2)
    centred = basis - means
    if sign:  # bounds hold only in the curves' own coordinates
        return _Frame(np.eye(len(means)), basis, means, tally @ centred**2)
    curvatures, rotation = np.linalg.eigh(centred.T @ (tally[:, None] * centred))
    return _Frame(rotation, basis @ rotation, means @ rotation, np.maximum(curvatures, 0))


def _solved(term: Term, frame: _Frame, u: Floats, sizes: Floats) -> Term:
    information = np.outer(frame.curvatures, sizes)
    freedom = frame.rotation**2 @ (information / (1 + information)).sum(axis=1)
    return replace(term, coefficients=term.spreads[:, None] * (frame.rotation @ u), freedom=freedom)
