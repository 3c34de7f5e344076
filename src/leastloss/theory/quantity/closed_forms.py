"""The best number where the expected loss is seen to be convex, and its least point has a formula."""

import numpy as np

from leastloss.theory.quantity.expected_loss import ExpectedLoss
from leastloss.utils import Flags, Floats

_ROUNDING = 1e-12


def convex_minimum(expected: ExpectedLoss) -> Floats:
    """Return the least action that minimises each row's expected loss over all numbers: (n_rows,).

    It is -∞ where the loss never falls as the action rises, and NaN where it is of neither kind that is known here.
    """
    quadrature = expected.quadrature
    states = quadrature.deciles[1] + quadrature.magnitudes * np.array([[-1.0], [0], [1]])
    form = expected.loss.form_in_action(states)
    corners = [*form.jumps, *form.kinks]
    if expected.risk_tolerance is None and form.degree == 2 and not corners:
        return _vertex(expected)
    if expected.risk_tolerance is None and form.degree == 1 and corners:
        return _quantile(expected, states, corners)
    return np.full(len(expected), np.nan)


def _vertex(expected: ExpectedLoss) -> Floats:
    """Return the least point of an expected loss that is a parabola. For a squared error it is the mean.

    Three points fix it. They are taken a second time about the first result, as they may have been on another scale.
    """
    best, width = expected.quadrature.means, expected.quadrature.magnitudes
    for _ in range(2):
        left, middle, right = values = expected(best + width * np.array([[-1.0], [0], [1]]))
        bend = left - 2 * middle + right
        shift = np.where(bend > 1e-9 * np.abs(values).max(axis=0), (left - right) / (2 * bend), np.nan)
        if not (is_moved := ~(np.abs(shift) <= _ROUNDING)).any():
            break
        best = np.where(is_moved, best + shift * width, best)
        width = np.where(is_moved, np.maximum(width, np.abs(best)), width)
    return best


def _quantile(expected: ExpectedLoss, states: Floats, corners: list[Floats]) -> Floats:
    """Return the best action under a loss that is linear on each side of one line, as the newsvendor's is.

    If a unit below the line costs u and a unit above it o, that is the line's point at the quantile u / (u + o).
    Each piece is known to be linear in each number, so three `states`, (3, n_rows), show whether the loss is such.
    """
    loss, line = expected.loss, np.broadcast_to(corners[0], states.shape)
    form, rise = loss.form_in_state(line), line[2] - line[1]
    if form.degree > 1:
        return np.full(len(expected), np.nan)
    values = loss(states, line + np.abs(rise) * np.arange(-2.0, 3)[:, None, None])
    under, over, size = values[0] - values[1], values[4] - values[3], np.abs(values).max(axis=(0, 1))
    fits = (rise != 0) & _are_equal([line[1] - line[0]], rise, np.abs(line).max(axis=0))
    fits &= _are_equal(corners, line, np.abs(line).max(axis=0))
    fits &= _are_equal([*form.jumps, *form.kinks], states, np.abs(states).max(axis=0))
    fits &= _are_equal([values[1] - under, values[3] - over], values[2], size)
    fits &= _are_equal([under], under[1], size) & _are_equal([over], over[1], size)
    under, over = (np.where(np.abs(each[1]) > _ROUNDING * size, each[1], 0) for each in (under, over))
    is_inner = fits & (under > 0) & (over > 0)
    levels = np.where(is_inner, under / (under + over), 0.5) * (1 - _ROUNDING)
    form = loss.form_in_action(expected.quadrature.beliefs.quantiles(np.where(rise > 0, levels, 1 - levels)[None]))
    best = np.broadcast_to([*form.jumps, *form.kinks][0], (1, len(expected)))[0]
    return np.where(is_inner, best, np.where(fits & (under <= 0) & (over >= 0), -np.inf, np.nan))


def _are_equal(arrays: list[Floats], other: Floats, size: Floats) -> Flags:
    """Return the rows in which all the arrays are the same as another, but for rounding at this size: (n_rows,)."""
    are_equal = np.ones(len(size), bool)
    for each in arrays:
        are_equal &= np.atleast_2d(np.abs(each - other) <= _ROUNDING * size).all(axis=0)
    return are_equal
