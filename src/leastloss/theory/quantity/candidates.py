"""The actions at which to look first for the least expected loss. They come from the loss's own form and units."""

import numpy as np

from leastloss.theory.quantity.beliefs import DiscreteBeliefs
from leastloss.theory.quantity.expected_loss import ExpectedLoss
from leastloss.theory.quantity.feasible import FeasibleSet
from leastloss.theory.quantity.loss_function import Form
from leastloss.theory.quantity.quadrature import Quadrature, logistic_levels
from leastloss.utils import Flags, Floats

NUDGE = 1e-10
"""How far to one side of a jump an action is tried, relative to its size."""
FARTHEST = 1e15
"""The size past which a number is taken for infinite, if nothing gives the loss a scale."""
_MOST_STATES, _MOST_TEETH = 1024, 4000
_EVERY_SCALE = np.concatenate([sign * np.geomspace(1e-9, 1000 * FARTHEST, 82) for sign in (-1, 1)])[:, None]
_OUTWARDS = 4.0 ** np.arange(-2, 11)[:, None]
_TURNS = np.concatenate([sign * np.append(np.arange(8.0), 8 * 1.5 ** np.arange(16.0)).round() for sign in (-1.0, 1.0)])[
    :, None
]


def first_candidates(expected: ExpectedLoss, feasible: FeasibleSet) -> tuple[Floats, Form]:
    """Return feasible actions as `distinct` gives them, and the form of the loss from which they were taken.

    They are the bounds and an even grid between them; each jump and kink of the loss in each of many states; and
    points ever further out from those.
    """
    quadrature, rows = expected.quadrature, len(expected)
    states, is_atom = _states(quadrature)
    form = expected.loss.form_in_action(states)
    points = [*form.jumps, *form.kinks, *form.landmarks]
    if moving := [each for each in points if each.ndim == 2]:
        first, last = (end.reduce(_stacked(moving, rows), axis=0) for end in (np.fmin, np.fmax))
        span = np.where(last > first, last - first, np.where(last != 0, np.abs(last), 1))
        points += [first - span * _OUTWARDS, last + span * _OUTWARDS, np.zeros(1)]
        if (is_lost := np.isnan(first)).any():
            points.append(np.where(is_lost, _EVERY_SCALE, np.nan))
    else:
        points += [states, _EVERY_SCALE, np.zeros(1)]
    for jump in form.jumps:  # the average over a density smooths out a jump that moves with the state
        points += _beside(np.where(is_atom, jump, np.nan) if jump.ndim == 2 else jump, quadrature.magnitudes)
    shares = np.linspace(0, 1, 257 if quadrature.is_exact else 17)[:, None]
    points += [feasible.lows, feasible.highs, feasible.lows + shares * (feasible.highs - feasible.lows)]
    found = distinct(points, feasible)
    if quadrature.is_exact:
        found = distinct([found, (found[1:] + found[:-1]) / 2], feasible)
    teeth = periodic_jumps(form, found, np.array([[0.0], [1]]))
    for start, spacing in form.periods if is_atom.all() and quadrature.is_exact else ():
        if start.ndim == 2:  # each of a few values has its own jumps
            count = _MOST_TEETH // (2 * len(start))
            jumps = start + spacing * (
                np.round((states - start) / spacing) + np.arange(-count, count + 1)[:, None, None]
            )
            teeth += [jumps, *_beside(jumps, np.abs(spacing))]
    return distinct([found, *teeth], feasible), form


def periodic_jumps(form: Form, near: Floats, turns: Floats = _TURNS) -> list[Floats]:
    """Return actions at and beside the jumps of FLOOR and its like, some `turns` from each of `near`: (n, n_rows)."""
    points = []
    for start, spacing in form.periods:
        if max(start.ndim, spacing.ndim) < 2:
            jumps = start + spacing * (np.floor((near - start) / spacing) + turns[:, None])
            points += [jumps, *_beside(jumps, np.abs(spacing))]
    return points


def distinct(points: list[Floats], feasible: FeasibleSet) -> Floats:
    """Return the feasible actions next to some points, each (..., n_rows or 1): (n, n_rows).

    Each row has its own in rising order and once each, and then NaN.
    """
    found = _stacked(points, len(feasible.lows))
    found[np.isinf(found)] = np.nan
    found = np.vstack([feasible.below(found), feasible.above(found)]) if feasible.step else feasible.below(found)
    found.sort(axis=0)
    found[1:][found[1:] == found[:-1]] = np.nan
    found.sort(axis=0)
    return found[: max(int(np.isfinite(found).sum(axis=0).max()), 1)]


def _states(quadrature: Quadrature) -> tuple[Floats, Flags]:
    """Return states that span each belief, and whether each has a chance of its own: (n, n_rows) each."""
    beliefs = quadrature.beliefs
    if isinstance(beliefs, DiscreteBeliefs) and len(beliefs.values) <= _MOST_STATES:
        return beliefs.outcomes()[0], np.ones(beliefs.chances.shape, bool)
    count = _MOST_STATES if isinstance(beliefs, DiscreteBeliefs) else 129 if quadrature.is_exact else 25
    states = beliefs.quantiles(logistic_levels(14 if quadrature.is_exact else 7, count))
    return states, beliefs.cdf(states) > beliefs.cdf(states, inclusive=False)


def _beside(jumps: Floats, scales: Floats) -> list[Floats]:
    nudges = NUDGE * np.where(jumps == 0, scales, np.abs(jumps))
    return [jumps - nudges, jumps + nudges]


def _stacked(arrays: list[Floats], rows: int) -> Floats:
    return np.vstack([np.broadcast_to(each, (*each.shape[:-1], rows)).reshape(-1, rows) for each in arrays])
