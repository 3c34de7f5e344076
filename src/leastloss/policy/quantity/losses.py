"""The losses of some rows as functions of the state and the action, with the bounds and the rules on a number."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sqlglot import exp

from leastloss.formulas.expression import Expression, PartialEvaluator, as_expression
from leastloss.formulas.formula import Formula
from leastloss.formulas.piecewise import FormulaLoss
from leastloss.policy.core import PolicyBase
from leastloss.policy.losses import inapplicable_requirement
from leastloss.policy.rules import condition_holds, inapplicable_rule
from leastloss.problem.losses import Amount, LossSpec, formula_values, reject_lacking
from leastloss.tables import Row, RowNotes, Table
from leastloss.theory.quantity.feasible import FeasibleSet
from leastloss.utils import Flags, Floats, Ints, Message

_NO_VALUE = Message("the loss has no value")
_NO_MIN, _NO_MAX = Message("min has no value"), Message("max has no value")
_CROSSED, _NO_STEP = Message("min is above max"), Message("no step lies from min to max")


@dataclass(frozen=True, eq=False)
class NumberLosses:
    """All but the belief that bears on the number to choose in some rows."""

    loss: FormulaLoss
    feasible: FeasibleSet
    """The numbers that are open to each row. A rule leaves one."""
    rules: Flags
    """Whether each rule applied: (n_rules, n_rows)."""
    uses: tuple[FormulaLoss, ...]
    """What an action adds to each total in `[require]`. It is negated for a floor, so that each has an upper limit."""

    @classmethod
    def of(cls, policy: PolicyBase, table: Table | Row, notes: RowNotes) -> Self:
        """Return those of a table's rows. One that lacks a value, or has no number open, is rejected in `notes`."""
        choice = policy.problem.choice
        assert choice is not None
        (loss,), (rules, forced) = loss_functions(policy, table, notes), _forced(policy, table, notes)
        is_free = np.asarray(~rules.any(axis=0))
        lows, highs = (
            _values(policy, bound, table, notes, lacking, is_free)
            for lacking, bound in ((_NO_MIN, choice.low), (_NO_MAX, choice.high))
        )
        notes.reject(np.flatnonzero(is_free & (lows > highs)), _CROSSED)
        free = FeasibleSet.within(lows, highs, choice.step)
        notes.reject(np.flatnonzero(is_free & free.is_empty & ~notes.rejected), _NO_STEP)
        feasible = FeasibleSet(np.where(is_free, free.lows, forced), np.where(is_free, free.highs, forced), choice.step)
        return cls(loss, feasible, rules, tuple(_use(policy, name, table, notes) for name in policy.problem.totals))

    def take(self, rows: Ints | slice) -> Self:
        """Return those of some rows."""
        uses = tuple(each.take(rows) for each in self.uses)
        return type(self)(self.loss.take(rows), self.feasible.take(rows), self.rules[:, rows], uses)

    def priced(self, prices: Floats) -> FormulaLoss:
        """Return the loss with a price added for each unit of each total: (n_totals,)."""
        total = self.loss.expression
        for use, price in zip(self.uses, prices.tolist(), strict=True):
            total = Expression.of(exp.Add, total, Expression.of(exp.Mul, use.expression, price)) if price else total
        return FormulaLoss(total)


def loss_functions(
    policy: PolicyBase, table: Table | Row, notes: RowNotes, others: LossSpec | None = None
) -> list[FormulaLoss]:
    """Return the loss of each named action, or the one loss of a number that is chosen. A gain is negated.

    The losses are the policy's own, unless `others` are given.
    """
    losses, functions = others or policy.losses, []
    for amounts in losses.grid(policy.states or ("",)):
        parts = [expression_of(policy, amount, table, notes, _NO_VALUE) for amount in amounts]
        whole = Expression.of("by state", *parts) if policy.states else parts[0]
        functions.append(FormulaLoss(whole if losses.sign > 0 else Expression.of(exp.Mul, whole, -1.0)))
    return functions


def expression_of(
    policy: PolicyBase,
    amount: Amount,
    table: Table | Row,
    notes: RowNotes,
    lacking: str,
    is_needed: Flags | bool = True,
) -> Expression:
    """Return an amount over a table's rows, and reject those that give it no value, as `formula_values` does."""
    if not isinstance(amount, Formula):
        return as_expression(amount)
    expression = (evaluator := PartialEvaluator(amount, table, policy.formula_kinds)).expression()
    reject_lacking(amount, table, evaluator.measured, expression.lacks_value() & is_needed, notes, lacking)
    return expression


def _values(
    policy: PolicyBase, amount: Amount, table: Table | Row, notes: RowNotes, lacking: str, is_needed: Flags
) -> Floats:
    if isinstance(amount, Formula):
        return formula_values(amount, table, policy.formula_kinds, notes, lacking, is_needed)
    return np.full(len(table), amount)


def _forced(policy: PolicyBase, table: Table | Row, notes: RowNotes) -> tuple[Flags, Floats]:
    """Return which rule is the first to hold in each row, (n_rules, n_rows), and the number that it forces or NaN."""
    problem, is_open = policy.problem, np.ones(len(table), bool)
    applied, forced = np.zeros((len(problem.rules), len(table)), bool), np.full(len(table), np.nan)
    for applies, (name, rule) in zip(applied, problem.rules.items(), strict=True):
        applies[:] = is_open & condition_holds(policy, name, rule.when, table, notes, is_open, {})
        lacking = inapplicable_rule(name)
        forced[applies] = _values(policy, problem.forced_numbers[name], table, notes, lacking, applies)[applies]
        is_open &= ~applies
    return applied, forced


def _use(policy: PolicyBase, name: str, table: Table | Row, notes: RowNotes) -> FormulaLoss:
    requirement, lacking = policy.problem.requirements[name], inapplicable_requirement(name)
    counts = np.ones(len(table), bool)
    if requirement.where is not None:
        counts = np.abs(formula_values(requirement.where, table, policy.formula_kinds, notes, lacking)) > 0
    use = Expression("action")
    if requirement.of is not None:
        use = expression_of(policy, requirement.of, table, notes, lacking, counts)
    signed = Expression.of(exp.Neg, use) if requirement.is_floor else use
    return FormulaLoss(signed if requirement.where is None else Expression.of(exp.If, counts * 1.0, signed, 0.0))
