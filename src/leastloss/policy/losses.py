"""The losses of some rows under a policy, with its rules, the prices of its requirements and its aversion to risk."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from leastloss.formulas.formula import Formula
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.policy.rules import permissions
from leastloss.problem.losses import formula_values
from leastloss.tables import Row, RowNotes, Table
from leastloss.theory.constraints.constraint import Constraint
from leastloss.theory.loss_table import LossTable
from leastloss.theory.utility import WIDEST_SPAN
from leastloss.utils import Floats, InputError, Message, key

_TOO_WIDE = Message("the amounts differ by over {times} times the risk tolerance", times=WIDEST_SPAN)


def loss_table(policy: PolicyCore, table: Table | Row, notes: RowNotes, needs_conditions: bool = True) -> LossTable:
    """Return the losses of a table's rows. A row in which a formula has no value is rejected in `notes`.

    Unless it `needs_conditions`, a rule's or a requirement's condition that has no value just does not hold.
    """
    problem, strict = policy.problem, notes if needs_conditions else None
    acting = policy.losses.tables(policy.states, table, policy.formula_kinds, notes)
    if problem.risk_tolerance:
        is_wide = np.broadcast_to(np.ptp(acting, axis=(0, 1)) > WIDEST_SPAN * problem.risk_tolerance, len(table))
        notes.reject(np.flatnonzero(is_wide), _TOO_WIDE)
    constraints = row_constraints(policy, table, strict)
    return LossTable(acting, policy.review, permissions(policy, table, strict), constraints, problem.risk_tolerance)


def row_constraints(policy: PolicyBase, table: Table | Row, notes: RowNotes | None) -> tuple[Constraint, ...]:
    """Return each requirement on named actions over a table's rows. A state that is a number counts as one state."""
    return tuple(_over_rows(policy, name, table, notes) for name in policy.problem.requirements)


def check_priced(policy: PolicyBase) -> None:
    """Refuse to decide by a policy that requires a share, and has had no rows on which to find its price."""
    if names := policy.lacks_prices:
        raise InputError(
            "missing",
            "{place} needs rows to find its price, as a formula reads a column that has no stated likelihood. "
            "Run leastloss fit PROBLEM DATA -o POLICY, and use that policy.",
        ).format(place=policy.problem.requirements[names[0]].place)


def check_no_totals(policy: PolicyBase, why: Message) -> None:
    """Refuse a policy that requires a total, in a use that sees no batch."""
    if totals := policy.problem.totals:
        raise InputError(
            "unsupported", "{place} is a total over a batch, and {why}. Use decide, or require a share instead."
        ).format(place=policy.problem.requirements[totals[0]].place, why=why)


def constraint(policy: PolicyBase, name: str) -> Constraint:
    """Return a requirement over a case that falls under it. A total has no price until its batch is known.

    Review may end in any action. So it counts against every limit, which must hold whatever the verdict.
    """
    requirement = policy.problem.requirements[name]
    penalised = np.array([key(action) == key(requirement.action) for action in policy.actions]) != requirement.is_floor
    penalised[-1] |= policy.problem.review is not None and key(requirement.action) != "review"
    states = np.array([not requirement.state or key(each) == key(requirement.state) for each in policy.states or [""]])
    figures = None if requirement.is_total else policy.requirements.get(name)
    return Constraint(penalised, states, np.ones(1), (figures and figures.price) or 0.0)


@lru_cache(1024)  # every case needs it, and few show it
def inapplicable_requirement(name: str) -> Message:
    """Return why a row has no action, if a requirement needs a cell that it lacks."""
    return Message("the requirement {name!r} cannot be applied", name=name)


def _over_rows(policy: PolicyBase, name: str, table: Table | Row, notes: RowNotes | None) -> Constraint:
    """Return a requirement over these rows."""
    requirement, lacking = policy.problem.requirements[name], inapplicable_requirement(name)

    def values(formula: Formula, is_needed: Floats) -> Floats:
        return np.nan_to_num(formula_values(formula, table, policy.formula_kinds, notes, lacking, is_needed != 0))

    amounts = np.ones(1) if requirement.where is None else (values(requirement.where, np.ones(1)) != 0) * 1.0
    amounts = amounts if requirement.of is None else amounts * values(requirement.of, amounts)
    if notes is not None and policy.problem.review and len(amounts) == len(table) and (amounts < 0).any():
        why = Message("{lacking}: with review, its amount must not be below 0", lacking=lacking)
        notes.reject(np.flatnonzero(amounts < 0), why)
    return replace(constraint(policy, name), amounts=amounts)
