"""Keeping a scorecard to `[monotone]`, which needs two states, and so one score.

Each table is monotone by itself: it is a sum of monotone curves whose coefficients may not change sign. In each, a
blank is no better than the best value. An unknown column is read as one of its own values. So both promises hold for
the sum, whatever the other columns are.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations

import numpy as np

from leastloss.models.scorecard.basis import CurveKind
from leastloss.models.scorecard.crosses import UNBOUNDED, Conjunctions
from leastloss.models.scorecard.kernels import COARSE, SIDE
from leastloss.models.scorecard.layout import Axis
from leastloss.models.scorecard.marginalise import partial_dependence
from leastloss.models.scorecard.model import Scorecard
from leastloss.models.scorecard.objective import FitState
from leastloss.models.training_set import TrainingSet
from leastloss.tables import Column, Features
from leastloss.utils import Floats, Ints

_HEIGHT = 3.0  # of a bounded curve in a shared table, which is that of a line along the side of a free pair
_FARTHEST_TILT, _HALVINGS = 100.0, 50


def sign_of(state: int | None) -> int:
    """Return 1 if a greater score speaks for this state, -1 if a smaller one does, and 0 for no state."""
    return 0 if state is None else 1 - 2 * state


def pair_curves(columns: Sequence[Column], axes: Sequence[Axis], shares: Sequence[Floats]) -> Floats:
    """Return the curves of a pair table, (SIDE², n_curves), of which one column or both are monotone.

    Any sum of them with coefficients of at least 0 keeps each direction. `shares` are of each side's rows: (SIDE,).
    """
    sides = [
        _bumps(axis, share) if column.favoured_state is None else _rises(column, share)
        for column, axis, share in zip(columns, axes, shares, strict=True)
    ]
    if all(column.favoured_state is not None for column in columns):  # the two add to each other, or either will do
        return _HEIGHT * np.hstack([np.kron(*sides), -np.kron(1 - sides[0], 1 - sides[1])])
    k = int(columns[0].favoured_state is None)
    sides[k] -= shares[k] @ sides[k]
    return _HEIGHT * np.asarray(np.kron(*sides))


def _steps(shares: Floats) -> Floats:
    """Return the steps from 0 up to 1 that part the rows along a number's side: (SIDE, n_steps)."""
    tops = np.flatnonzero(shares[:COARSE] > 0)[1:]
    return np.asarray((np.arange(SIDE)[:, None] >= tops) & (np.arange(SIDE)[:, None] < COARSE), float)


def _bumps(axis: Axis, shares: Floats) -> Floats:
    """Return curves that are never below 0, along the side of a column that has no direction: (SIDE, n_curves)."""
    levels = np.eye(SIDE)[:, shares > 0]
    if axis.knots is None:
        return levels
    steps, is_value = _steps(shares), np.arange(SIDE)[:, None] < COARSE
    return np.hstack([steps, is_value - steps, levels[:, levels[COARSE] > 0]])


def _rises(column: Column, shares: Floats) -> Floats:
    """Return curves from 0 to 1 that go the way that the score must, along a monotone column's side: (SIDE, n_curves).

    A blank is at the mean of each, and may have a curve of its own towards the adverse state.
    """
    steps = _steps(shares)
    steps[COARSE:] = shares @ steps / (shares[:COARSE].sum() or 1)
    rises = _turned(steps, column.favoured_state)
    if column.adverse_state is None or not shares[COARSE]:
        return rises
    return np.hstack([rises, _turned(np.eye(SIDE)[:, [COARSE]], column.adverse_state)])


def _turned(curves: Floats, state: int | None) -> Floats:
    """Return curves from 0 to 1 that speak for a state, as ones that raise the score. For no state, they are 0."""
    return 0 * curves if state is None else 1 - curves if state else curves


def conjunction_curves(table: Conjunctions, columns: Sequence[Column]) -> tuple[Floats, Ints]:
    """Return the curves, (n_entries, n_curves), and their signs, of a table with a condition on a monotone column.

    For each way in which the other conditions hold there is a free level. On it lie the curves that are 1 where all of
    some monotone conditions raise the score, and where any does. A blank fails a condition, as some values do.
    """
    holds = np.indices([2] * len(columns)).reshape(len(columns), -1).astype(float)
    others, rises = np.zeros(len(table)), []
    for column, (low, high), line in zip(columns, table.bounds, holds, strict=True):
        if column.favoured_state is None:
            others = 2 * others + line
        elif (low, high) == (-UNBOUNDED, UNBOUNDED):
            rises.append(_turned(1 - line, column.adverse_state))
        else:
            rises.append(_turned(line if high == UNBOUNDED else 1 - line, column.favoured_state))
    sets = [each for size in range(len(rises)) for each in combinations(rises, size + 1)]
    shapes = [reduce(np.minimum, each) for each in sets] + [reduce(np.maximum, each) for each in sets[len(rises) :]]
    levels = (others == np.unique(others)[:, None]).astype(float)
    bounded = [_HEIGHT * level * (shape - 0.5) for level in levels for shape in shapes]
    return np.column_stack([*levels, *bounded]), np.repeat([0, 1], [len(levels), len(bounded)])


def end_passed(column: Column, axis: Axis, scores: Floats) -> int | None:
    """Return the entry at that end of a monotone column's curve which its blank has passed and may not, if any.

    `scores` is the column's own table: (n_table_entries,).
    """
    if column.favoured_state is None or column.unknown_if_blank:
        return None
    last = axis.missing - len(axis.codes) - 1
    for end, state in ((0, 1 - column.favoured_state), (last, column.favoured_state)):
        if state != column.adverse_state and sign_of(state) * (scores[axis.missing] - scores[end]) > 0:
            return end
    return None


def with_blanks_bounded(fit: FitState) -> FitState:
    """Return the fit with each blank that has passed an end tied to it, and free only to move inwards from there."""
    terms, is_changed = fit.terms(), False
    for j, (column, axis, table) in enumerate(zip(fit.rows.columns, fit.layout.axes, fit.tables(), strict=False)):
        if (end := end_passed(column, axis, table[:, 0])) is None:
            continue
        basis, kinds, _, coefficients, signs = term = terms[j]
        is_own = np.arange(len(kinds)) == np.flatnonzero(kinds == CurveKind.LEVEL)[-1]
        basis, inwards = basis.copy(), np.sign(table[end, 0] - table[axis.missing, 0]).astype(int)
        basis[axis.missing] = basis[end] + is_own
        signs, coefficients = np.where(is_own, inwards, signs), coefficients * ~is_own[:, None]
        terms[j], is_changed = term._replace(basis=basis, coefficients=coefficients, signs=signs), True
    return fit.with_layout(fit.layout, terms) if is_changed else fit


def with_stand_ins(card: Scorecard, rows: TrainingSet) -> Scorecard:
    """Return the scorecard with the value at which to read each monotone column where it is unknown.

    A regression on the known columns could put an unknown one beyond its best value. This is the value at which the
    column has its mean effect plus t times that effect's variance, as averaging a normal effect does. One t serves all,
    and is such that nothing known gives the prior. A test's result is not withheld, but yet to come, and gets none.
    """
    columns = rows.columns[: len(card.layout.axes)]
    effects = {
        j: _effect(card, rows, j) for j, c in enumerate(columns) if c.favoured_state is not None and not c.is_tested
    }
    if not effects:
        return card

    def tilted(t: float) -> dict[int, float]:
        return {j: float(np.interp(mean + t * variance, *curve)) for j, (mean, variance, curve) in effects.items()}

    def log_odds(t: float) -> float:
        values = {j: np.array([value]) for j, value in tilted(t).items()}
        return float(np.subtract(*card.evidence(Features.of(columns, {**values}, 1)))[0])

    low, high = -_FARTHEST_TILT, _FARTHEST_TILT
    if log_odds(low) > 0 or log_odds(high) < 0:  # codes or blanks have taken the prior beyond all the values
        return replace(card, stand_ins=tilted(-np.sign(log_odds(low)) * np.inf))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if log_odds(middle) > 0 else (middle, high)
    # A conjunction may jump across 0. The prior must then be no better than the stand-ins.
    return replace(card, stand_ins=tilted(high if columns[next(iter(effects))].adverse_state else low))


def _effect(card: Scorecard, rows: TrainingSet, j: int) -> tuple[float, float, tuple[Floats, Floats]]:
    """Return the mean and variance of column j's partial dependence, and its rising values with their knots."""
    layout, axis, sign = card.layout, card.layout.axes[j], sign_of(rows.columns[j].favoured_state)
    # The slight slope makes the curve one that can be inverted, and gives a column of no effect its middle value.
    knots, curve = (
        np.asarray(axis.knots),
        partial_dependence(layout, card.tables, j, rows) + sign * 1e-6 * axis.coarse[:-1],
    )
    assert card.shares is not None
    shares = layout.split(card.shares)[j][:-1] * (axis.coarse[:-1] < SIDE - 1) + 1e-12
    mean = float(np.average(curve, weights=shares))
    variance = float(np.average((curve - mean) ** 2, weights=shares)) + 1e-300
    return mean, variance, (curve[: len(knots)][::sign], knots[::sign])
