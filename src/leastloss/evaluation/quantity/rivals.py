"""The numbers that simpler rules would choose: one for all rows, the best for a sure state, and the user's own."""

from dataclasses import replace

import numpy as np
from sqlglot import exp

from leastloss.evaluation.quantity.incurred import Incurred
from leastloss.formulas.expression import Expression
from leastloss.formulas.piecewise import FormulaLoss
from leastloss.jit.threads import slices
from leastloss.policy.core import PolicyBase
from leastloss.policy.quantity.losses import NumberLosses
from leastloss.problem.losses import formula_values
from leastloss.tables import RowNotes, Table
from leastloss.theory.quantity.beliefs import DiscreteBeliefs
from leastloss.theory.quantity.expected_loss import ExpectedLoss
from leastloss.theory.quantity.feasible import FeasibleSet
from leastloss.theory.quantity.quadrature import Quadrature
from leastloss.theory.quantity.search import best_numbers
from leastloss.utils import Floats, InputError, Message

_FIRST_TRIED, _TRIED, _ROUNDS, _ROWS_AT_ONCE = 200, 17, 9, 4096
_OUTWARDS = 2.0 ** np.arange(-3, 12)


def best_constant(
    paid: Incurred, losses: NumberLosses, shares: Floats, limits: Floats, hints: Floats
) -> tuple[float, bool]:
    """Return the one number that turns out to lose least, as far as each row may have it, and if it meets the totals.

    `shares` are the rows' shares of all cases, (n_rows,), and `limits` bound each total's mean use, (n_totals,).
    The mean loss can jump or bend only where some row's does. So those places are tried, with the `hints` and an
    even grid, and then ever more closely about the best.
    """
    form = losses.loss.form_in_action(paid.states[None])
    places = [*form.jumps, *form.kinks, hints, losses.feasible.lows, losses.feasible.highs]
    pool = np.unique(np.concatenate([np.ravel(each) for each in places]))
    pool = pool[np.isfinite(pool)]
    reach = (np.ptp(pool) or abs(pool[0]) or 1.0) * _OUTWARDS
    feasible = losses.feasible
    on_step = FeasibleSet(feasible.lows.min(keepdims=True), feasible.highs.max(keepdims=True), feasible.step)

    def excess_and_loss(number: float) -> tuple[float, float]:
        actions = feasible.below(np.full(len(shares), number))
        return excess_of(actions, losses, shares, limits), _or_infinity(shares @ paid(actions))

    def within(low: float, high: float, count: int) -> Floats:
        inner = pool[(pool >= low) & (pool <= high)]
        inner = inner[:: len(inner) // count + 1]
        return np.concatenate([inner, np.linspace(low, high, count), inner + 1e-10 * np.abs(inner)])

    results: dict[float, tuple[float, float]] = {}
    tried = np.concatenate([within(pool[0], pool[-1], _FIRST_TRIED), pool[0] - reach, pool[-1] + reach])
    for _ in range(_ROUNDS):
        fresh = {*on_step.below(tried).tolist(), *on_step.above(tried).tolist()} - results.keys()
        results |= {number: excess_and_loss(number) for number in fresh}
        numbers = sorted(results)
        at = numbers.index(best := min(numbers, key=results.__getitem__))
        # Two neighbours on each side, as one may be only a hair away.
        tried = within(numbers[max(at - 2, 0)], numbers[min(at + 2, len(numbers) - 1)], _TRIED)
    return best, not results[best][0]


def excess_of(actions: Floats, losses: NumberLosses, shares: Floats, limits: Floats) -> float:
    """Return by what share of their limits these numbers, (n_rows,), break the totals on average: 0 if they do not."""
    used = np.array([(shares * use(actions, actions)).sum() for use in losses.uses])
    excess = (used - limits - 1e-9 * np.abs(limits)).clip(0) / np.where(limits == 0, 1, np.abs(limits))
    return _or_infinity(excess.sum())


def best_if_certain(losses: NumberLosses, states: Floats, classes: int) -> Floats:
    """Return the best number in each row if its state were sure, or NaN if none is best. Both are (n_rows,).

    With `classes`, the `states` are their indices.
    """
    best = np.empty(len(states))
    for rows in slices(len(states), _ROWS_AT_ONCE):
        some, sure = losses.take(rows), states[rows]
        if classes:
            indices = np.arange(classes, dtype=float)
            beliefs, loss = DiscreteBeliefs(indices, (indices[:, None] == sure) * 1.0), some.loss
        else:  # rows share their outcomes, so the state is written as its value + its size × 0
            state = Expression.of(
                exp.Add, sure, Expression.of(exp.Mul, np.abs(sure) + (sure == 0), Expression("state"))
            )
            beliefs = DiscreteBeliefs(np.zeros(1), np.ones((1, len(sure))))
            loss = FormulaLoss(_with_state(some.loss.expression, state))
        best[rows] = best_numbers(ExpectedLoss(Quadrature(beliefs), loss), some.feasible)
    return np.where(np.isfinite(best), best, np.nan)


def baseline_numbers(policy: PolicyBase, table: Table) -> Floats | None:
    """Return the number that the user's own rule gives each row, as it stands, if there is such a rule: (n_rows,)."""
    if (formula := policy.problem.baseline_over(policy.actions)) is None:
        return None
    notes = RowNotes(len(table))
    numbers = formula_values(formula, table, policy.formula_kinds, notes, Message("it has no value"))
    if notes.rejected.any():
        row, reason = notes.first_rejection
        raise InputError("missing", "{place} gives no number for {row} ({reason}). Use COALESCE, or an ELSE.").format(
            place=formula.place, row=table.place(row), reason=reason
        )
    return np.broadcast_to(numbers, len(table))


def _with_state(node: Expression, state: Expression) -> Expression:
    """Return an expression with another in the place of the state."""
    if node.operation == "state":
        return state
    return replace(node, operands=tuple(_with_state(each, state) for each in node.operands))


def _or_infinity(value: Floats | float) -> float:
    return float(value) if np.isfinite(value) else np.inf
