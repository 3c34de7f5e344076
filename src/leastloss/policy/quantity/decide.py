"""From beliefs and losses to actions, where the state or the action is a number."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from leastloss.formulas.piecewise import FormulaLoss
from leastloss.policy.core import NumberCore, PolicyBase, PolicyCore
from leastloss.policy.decide import IMPOSSIBLE, read_in_blocks
from leastloss.policy.losses import row_constraints
from leastloss.policy.quantity.losses import NumberLosses, loss_functions
from leastloss.policy.rules import permissions
from leastloss.tables import Features, Row, RowNotes, Table
from leastloss.theory.bayes_rule import TIE, posteriors
from leastloss.theory.loss_table import LossTable
from leastloss.theory.quantity.beliefs import DiscreteBeliefs, NumberBeliefs
from leastloss.theory.quantity.expected_loss import ExpectedLoss
from leastloss.theory.quantity.quadrature import Quadrature
from leastloss.theory.quantity.search import best_numbers
from leastloss.utils import Flags, Floats, Ints, Message

ESTIMATES = ("mean", "q10", "q50", "q90")
NO_POSTERIOR = Message(
    "the row is impossible under the prior and the likelihoods, or too far from them to be worked out"
)
_NO_AVERAGE = Message("the loss has no value on average")
_BLOCK_ROWS, _BLOCK_OUTCOMES, _DENSITY_OUTCOMES = 1024, 1_000_000, 4000


class NumberDecisions(NamedTuple):
    """The decisions for some rows as arrays. All but `rules` are NaN in a row that has no action."""

    beliefs: Floats
    """The `ESTIMATES` of a state that is a number, or else the probability of each class: (n, n_rows)."""
    actions: Floats
    """The chosen number, or the index of a named action: (n_rows,), as are the next two."""
    expected_loss: Floats
    """Without any price. Under a risk tolerance, it is the certain equivalent."""
    margins: Floats
    """As for classes if the actions are named, and else NaN."""
    rules: Flags
    """Whether each rule applied: (n_rules, n_rows)."""

    def without(self, rejected: Flags) -> Self:
        """Return the decisions with none for some rows: (n_rows,)."""
        beliefs, actions, expected_loss, margins = (np.where(rejected, np.nan, each) for each in self[:4])
        return type(self)(beliefs, actions, expected_loss, margins, self.rules & ~rejected)


def beliefs_of(policy: PolicyBase, features: Features) -> NumberBeliefs:
    """Return the rows' beliefs. A belief over classes is one over their indices."""
    if isinstance(policy, NumberCore):
        return policy.model.belief(features)
    assert isinstance(policy, PolicyCore)
    posterior = posteriors(policy.model.evidence(features), policy.log_prior, policy.model.least_log_odds)
    return DiscreteBeliefs(np.arange(len(posterior), dtype=float), posterior)


def decide_numbers(policy: PolicyBase, table: Table) -> tuple[NumberDecisions, NumberLosses | LossTable, RowNotes]:
    """Return the decisions for a table's rows, each on its own, with the rows' losses and notes."""
    rows, notes = len(table), RowNotes(len(table))
    is_named = policy.problem.choice is None
    losses = loss_functions(policy, table, notes) if is_named else NumberLosses.of(policy, table, notes)
    for column in policy.formula_columns:
        notes.note_far(column, column.read(table).values)
    described = np.full((len(policy.states or ESTIMATES), rows), np.nan)
    results = np.full((len(policy.actions) if is_named else 2, rows), np.nan)

    def decide_block(block: slice, features: Features) -> None:
        quadrature = Quadrature(beliefs_of(policy, features))
        described[:, block] = describe(policy, quadrature)
        if isinstance(losses, NumberLosses):
            results[:, block] = choose_number(policy, quadrature, losses.take(block), None, ~notes.rejected[block])
        else:
            results[:, block] = expected_losses(policy, quadrature, [each.take(block) for each in losses])

    read_in_blocks(table, policy.columns, policy.model, notes, decide_block, block_rows(policy))
    notes.reject(
        np.flatnonzero(np.isnan(described[-1]) & ~notes.rejected), NO_POSTERIOR if policy.problem.number else IMPOSSIBLE
    )
    if isinstance(losses, NumberLosses):
        reject_unsolved(policy, *results, notes=notes)
        decided = NumberDecisions(described, results[0], results[1], np.full(rows, np.nan), losses.rules)
        return decided.without(notes.rejected), losses, notes
    named = named_losses(policy, results, table, notes)
    return choose_named(described, named).without(notes.rejected), named, notes


def block_rows(policy: PolicyBase) -> int:
    """Return how many rows' beliefs can be in hand without filling the memory."""
    prior = policy.problem.number_prior
    outcomes = 1 if prior is None else _DENSITY_OUTCOMES if prior.values is None else len(prior.values)
    return min(_BLOCK_OUTCOMES // outcomes, _BLOCK_ROWS)


def describe(policy: PolicyBase, quadrature: Quadrature) -> Floats:
    """Return the `beliefs` of `NumberDecisions`."""
    return quadrature.outcomes[1] if policy.states else np.vstack([quadrature.means, quadrature.deciles])


def choose_number(
    policy: PolicyBase,
    quadrature: Quadrature,
    losses: NumberLosses,
    prices: Floats | None = None,
    is_wanted: Flags | bool = True,
) -> Floats:
    """Return each row's action as `best_numbers` gives it, and its expected loss with no price: (2, n_rows).

    `prices`, (n_totals,), are added for each unit of a total. A row that is not wanted gets NaN.
    """
    results = np.full((2, len(quadrature.beliefs)), np.nan)
    rows: Ints = np.flatnonzero(is_wanted & ~losses.feasible.is_empty & ~np.isnan(quadrature.deciles[1]))
    if len(rows) < results.shape[1]:
        quadrature, losses = quadrature.take(rows), losses.take(rows)
    if len(rows):
        tolerance = policy.problem.risk_tolerance
        priced = losses.loss if prices is None else losses.priced(prices)
        actions = best_numbers(ExpectedLoss(quadrature, priced, tolerance), losses.feasible)
        results[:, rows] = actions, ExpectedLoss(quadrature, losses.loss, tolerance).checked(actions)
    return results


def reject_unsolved(policy: PolicyBase, actions: Floats, expected: Floats, *, notes: RowNotes) -> None:
    """Reject the rows for which `choose_number` found no best number, and say why. The arrays are (n_rows,)."""
    if np.isfinite(actions).all() and not np.isnan(expected).any():
        return
    name, gains = policy.actions[0], policy.losses.sign < 0
    lack = Message("the expected gain has no maximum") if gains else Message("the expected loss has no minimum")
    turned = "loss" if gains else "gain"
    rising = Message(
        "{lack}, as it gets no worse however far {name} rises: give [choose.{name}] a max, "
        "or write {turned} if the formula is one",
        lack=lack,
        name=name,
        turned=turned,
    )
    falling = Message(
        "{lack}, as it gets no worse however far {name} falls: give [choose.{name}] a min, "
        "or write {turned} if the formula is one",
        lack=lack,
        name=name,
        turned=turned,
    )
    valueless = Message(
        "{lack}, as it has no finite value, or improves towards a {name} at which it has none", lack=lack, name=name
    )
    for rows, why in ((actions == np.inf, rising), (actions == -np.inf, falling), (np.isnan(expected), valueless)):
        notes.reject(np.flatnonzero(rows & ~notes.rejected), why)


def expected_losses(policy: PolicyBase, quadrature: Quadrature, losses: Sequence[FormulaLoss]) -> Floats:
    """Return each named action's expected loss, or its certain equivalent, or else NaN: (n_actions, n_rows)."""
    unread = np.zeros(len(quadrature.beliefs))
    return np.array([ExpectedLoss(quadrature, each, policy.problem.risk_tolerance).checked(unread) for each in losses])


def named_losses(policy: PolicyBase, expected: Floats, table: Table | Row, notes: RowNotes) -> LossTable:
    """Return expected losses, (n_actions, n_rows), as a table of one sure state, with the rules and the requirements.

    A price is a sure cost, and so adds to a certain equivalent as it does to a mean.
    """
    notes.reject(np.flatnonzero(np.isnan(expected).any(axis=0) & ~notes.rejected), _NO_AVERAGE)
    known = np.nan_to_num(expected)
    least = known.min(axis=0)  # losses that differ from it only by the rounding of their integrals tie with it
    acting = np.where(known - least <= TIE * np.abs(least), least, known)[:, None].copy()
    return LossTable(acting, None, permissions(policy, table, notes), row_constraints(policy, table, notes))


def choose_named(described: Floats, losses: LossTable) -> NumberDecisions:
    """Return the decisions under `named_losses`, with these `beliefs`."""
    rows = described.shape[1]
    chosen = losses.choose(np.ones((1, rows)))
    rules = losses.permissions.rules if losses.permissions else np.zeros((0, rows), bool)
    return NumberDecisions(described, chosen.actions.astype(float), chosen.expected_loss, chosen.margins, rules)
