"""The number of least expected loss in each row, over the whole feasible set. Of numbers that tie, it is the least.

Where no closed form holds, many candidates are tried, and the best few valleys among them are each narrowed down.
No row's result depends on the other rows.
"""

from typing import NamedTuple

import numpy as np

from leastloss.jit.threads import slices
from leastloss.theory.bayes_rule import TIE
from leastloss.theory.quantity.candidates import FARTHEST, NUDGE, distinct, first_candidates, periodic_jumps
from leastloss.theory.quantity.closed_forms import convex_minimum
from leastloss.theory.quantity.expected_loss import ExpectedLoss
from leastloss.theory.quantity.feasible import FeasibleSet
from leastloss.utils import Flags, Floats, Ints

_ROWS_AT_ONCE = 256
_THIRDS = np.array([[1 / 3], [2 / 3]])
_MOST_ROUNDS = 48


def best_numbers(expected: ExpectedLoss, feasible: FeasibleSet) -> Floats:
    """Return each row's best action: (n_rows,). No row's feasible set may be empty.

    It is -∞ or ∞ where no action is better than all those further that way, and NaN where the expected loss has no
    value, or falls towards an action at which it has none.
    """
    with np.errstate(all="ignore"):
        free = convex_minimum(expected)
        best = feasible.below(free)
        if feasible.step and ((above := feasible.above(free)) > best).any():
            lower, upper = expected(np.nan_to_num(np.stack([best, above]), posinf=0, neginf=0))
            best = np.where(upper < lower - TIE * expected.sizes(np.where(np.isfinite(best), best, 0)), above, best)
        best = np.where(feasible.lows == feasible.highs, feasible.lows, best)
        others = np.flatnonzero(np.isnan(best))
        for part in slices(len(others), _ROWS_AT_ONCE):
            best[others[part]] = _searched(expected.take(others[part]), feasible.take(others[part]))
    return best


class _Valleys(NamedTuple):
    """Some local minima, each as three rising actions of which the middle one is best: (3, n_valleys) each."""

    actions: Floats
    losses: Floats


def _searched(expected: ExpectedLoss, feasible: FeasibleSet) -> Floats:
    """Return `best_numbers` by search."""
    actions, form = first_candidates(expected, feasible)
    losses, rows = _losses(expected, actions), np.arange(len(expected))
    for _ in range(4 if form.periods else 0):  # a sawtooth has a valley at every jump
        more = distinct(
            [np.full(1, np.nan), *periodic_jumps(form, actions[losses.argmin(axis=0), rows][None])], feasible
        )
        actions, losses = np.vstack([actions, more]), np.vstack([losses, _losses(expected, more)])
        order = np.argsort(actions, axis=0, kind="stable")
        actions, losses = np.take_along_axis(actions, order, axis=0), np.take_along_axis(losses, order, axis=0)
    ties = TIE * np.nan_to_num(expected.sizes(actions[losses.argmin(axis=0), rows]))
    ranks, owners, valleys = _valleys(actions, losses, ties, 8 if expected.quadrature.is_exact else 3)
    if not len(owners):
        return np.full(len(rows), np.nan)
    found, least = np.full((2, ranks.max() + 1, len(rows)), np.inf)
    found[ranks, owners], least[ranks, owners] = _narrowed(
        expected.take(owners), feasible.take(owners), valleys, ties[owners]
    )
    lowest = least.min(axis=0)
    best = np.where(np.isfinite(lowest), np.where(least <= lowest + ties, found, np.inf).min(axis=0), np.nan)
    last, is_unscaled = np.isfinite(actions).sum(axis=0) - 1, np.abs(best) > FARTHEST * expected.quadrature.magnitudes
    for end, bounds in ((last, feasible.highs), (0, feasible.lows)):
        goes_on = (losses[end, rows] <= lowest + 1000 * ties) | (is_unscaled & (best * bounds > 0))
        best = np.where(np.isinf(bounds) & np.isfinite(lowest) & goes_on, bounds, best)
    return best


def _losses(expected: ExpectedLoss, actions: Floats) -> Floats:
    """Return the expected loss of each action, (n, n_rows), or ∞ if either has no value."""
    losses = expected(np.nan_to_num(actions))
    return np.where(np.isnan(losses + actions), np.inf, losses)


def _valleys(actions: Floats, losses: Floats, ties: Floats, most: int) -> tuple[Ints, Ints, _Valleys]:
    """Return each row's lowest few local minima: the rank of each within its row, that row, and the valleys.

    `actions` rise in each row, and they and their `losses` are (n, n_rows). A valley's sides pass over any action so
    near its floor that only rounding or a jump parts them.
    """
    padded, rows = np.pad(losses, ((1, 1), (0, 0)), constant_values=np.inf), np.arange(actions.shape[1])
    depths = np.where((losses < padded[:-2] - ties) & (losses <= padded[2:] + ties), losses, np.inf)
    depths[(losses <= losses.min(axis=0) + ties).argmax(axis=0), rows] = losses.min(axis=0) - 2 * ties
    last, found = np.isfinite(actions).sum(axis=0) - 1, []
    for _ in range(most):
        floors = depths.argmin(axis=0)
        middle, is_found = actions[floors, rows], np.isfinite(depths[floors, rows])
        is_near = np.abs(actions - middle) <= 4 * NUDGE * np.abs(middle)
        left = np.maximum(is_near.argmax(axis=0) - 1, 0)
        right = np.minimum(len(actions) - is_near[::-1].argmax(axis=0), last)
        found.append(np.where(is_found, [left, floors, right], -1))
        depths[is_near] = np.inf
    places = np.stack(found, axis=1)
    ranks, owners = np.nonzero(places[1] >= 0)
    places = places[:, ranks, owners]
    return ranks, owners, _Valleys(actions[places, owners], losses[places, owners])


def _narrowed(expected: ExpectedLoss, feasible: FeasibleSet, valleys: _Valleys, ties: Floats) -> tuple[Floats, Floats]:
    """Return the best action in each valley and its loss: (n_valleys,) each. Each round keeps a third of a valley.

    The action is NaN if the loss was still falling towards a side at which it has no value.
    """
    (actions, losses), each = valleys, np.arange(len(ties))
    widths, moved_at = actions[2] - actions[0], np.full(len(ties), -_MOST_ROUNDS)
    rounds = _MOST_ROUNDS if feasible.step else 22 if expected.quadrature.is_exact else 7
    for number in range(rounds):
        if feasible.step and (np.diff(actions, axis=0) < 1.5 * feasible.step).all():
            break
        left, middle, right = actions
        lower = feasible.above(left + (middle - left) * _THIRDS)
        tried = np.vstack([lower, feasible.below(middle + (right - middle) * _THIRDS)])
        points = np.insert(tried, [0, 2, 4], actions, axis=0)
        values = np.insert(_losses(expected, tried), [0, 2, 4], losses, axis=0)
        inner = values[1:-1]
        if feasible.step:
            best = 1 + (inner <= inner.min(axis=0) + ties).argmax(axis=0)
        else:  # a kink that was hit exactly stays, unless another action is better beyond rounding
            best = np.where(inner.min(axis=0) < losses[1] - ties / 100, 1 + inner.argmin(axis=0), 3)
        chosen = points[best, each]
        moved_at[chosen != middle] = number
        places = np.stack([np.maximum((points < chosen).sum(axis=0) - 1, 0), best, (points <= chosen).sum(axis=0)])
        actions, losses = (np.take_along_axis(both, np.minimum(places, 6), axis=0) for both in (points, values))
    if feasible.step:
        return actions[1], losses[1]
    is_falling: Flags = np.isinf(losses).any(axis=0) & (moved_at >= rounds - 4)
    best, least = _polished(expected, feasible, actions[1], losses[1] + ties / 100, widths)
    return np.where(is_falling, np.nan, best), np.minimum(least, losses[1])


def _polished(
    expected: ExpectedLoss, feasible: FeasibleSet, actions: Floats, allowed: Floats, widths: Floats
) -> tuple[Floats, Floats]:
    """Return each action moved to the vertex of a parabola about it, and the loss there. All are (n_valleys,).

    Comparing losses finds a smooth minimum to only half the digits. It stays if its loss would be above that `allowed`.
    """
    reach = 1e-3 * widths
    left, middle, right = _losses(expected, actions + reach * np.array([[-1.0], [0], [1]]))
    vertices = feasible.below(actions + reach * np.clip((left - right) / (2 * (left - 2 * middle + right)), -1, 1))
    losses = _losses(expected, vertices[None])[0]
    is_better = (losses <= allowed) & (np.minimum(left, right) > allowed)
    return np.where(is_better, vertices, actions), np.where(is_better, losses, middle)
