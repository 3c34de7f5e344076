"""What was done in each row of a block, what the policy believed and expected of it, and what came of it."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from leastloss.datasets.labelled import LabelledRows
from leastloss.evaluation.realised import realised_table
from leastloss.jit import threads
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.policy.decide import decide_table
from leastloss.tables import Features, RowNotes, Table
from leastloss.utils import Flags, Floats, Ints, key

DECIDED_AT, DECIDED_ACTION, POLICY_VERSION = "decided_at", "decided_action", "policy_version"
"""The columns that the server's log adds."""
ABOVE_MEDIAN, OUTSIDE_BAND, BAND = 0, 1, 0.8
"""The two events by which a belief about a number is judged, and the chance that its band should hold."""
_ROUNDED = 0.01  # the share by which a chosen number may change as it is written down


class DecidedCases(NamedTuple):
    """Some rows as arrays, which are (n_rows,) unless said. An event is a class, or else one of the two above."""

    actions: Floats
    """The chosen number, or an index into `names`; NaN if there was no action."""
    names: tuple[str, ...]
    """The policy's actions, and then any others that a log has."""
    own: Floats
    """The action that the policy gives the row on its own, in the same form."""
    expected: Floats
    """The mean loss of that action under the policy's belief, or NaN if the policy cannot tell."""
    real: Floats
    """Its loss in the true state, or NaN."""
    variances: Floats
    """The variance of its loss under the belief, or 0 where the state or the action is a number."""
    chances: Floats
    """The chance of each event: (n_events, n_rows)."""
    ranks: Floats | None
    """For a number, the chances of a state below the true one and at most it: (2, n_rows)."""
    notes: RowNotes


def happened_by_class(states: Floats | Ints, count: int) -> Floats:
    """Return whether each row is in each of so many classes: (n_states, n_rows)."""
    return np.asarray(states == np.arange(count)[:, None], float)


def happened_by_rank(ranks: Floats) -> Floats:
    """Return whether each of a number's two events came about, from `DecidedCases.ranks`: (2, n_rows).

    A whole number that straddles a quantile counts by its share on each side.
    """
    (below, at_most), tail = ranks, (1 - BAND) / 2

    def beyond(level: float) -> Floats:
        share = (at_most - level) / np.maximum(at_most - below, 1e-300)
        return np.asarray(np.where(at_most > below, share.clip(0, 1), below > level))

    return np.array([beyond(0.5), 1 - beyond(tail) + beyond(1 - tail)])


def decided_cases(policy: PolicyBase, table: Table, states: Floats) -> DecidedCases:
    """Return a table's cases, given `states_in` them. The actions are those of a log, or else the policy's own."""
    if policy.problem.has_numbers:
        return _with_numbers(policy, table, states)
    policy, rows = cast(PolicyCore, policy), np.arange(len(table))
    decided, losses, notes = decide_table(policy, table)
    own = np.where(decided.actions < 0, np.nan, decided.actions)
    actions, names = _taken(policy, table, own)
    is_priced, codes = _own_actions(policy, actions)
    truth, posterior = np.nan_to_num(states).astype(np.intp), np.nan_to_num(decided.posterior)

    def lines(acting: Floats) -> Floats:
        """Return the loss of each row's action in each state, in money whatever the risk tolerance."""
        every = replace(losses, acting=acting, risk_tolerance=None).of_every_action(posterior)
        return np.where(is_priced, every[codes, :, rows * (every.shape[2] > 1)].T, np.nan)

    paid = stated = lines(losses.acting)
    if policy.problem.realised:
        labelled = LabelledRows(table, policy.states, truth, np.ones(len(table)))
        paid = lines(cast(Floats, realised_table(policy, labelled, losses.acting)[0]))
    real = np.where(np.isnan(states), np.nan, paid[truth, rows])
    expected = (stated * decided.posterior).sum(axis=0)
    variances = ((stated - expected) ** 2 * posterior).sum(axis=0)
    return DecidedCases(actions, names, own, expected, real, variances, decided.posterior, None, notes)


def _with_numbers(policy: PolicyBase, table: Table, states: Floats) -> DecidedCases:
    """Return `decided_cases` where the state or the action is a number."""
    from leastloss.evaluation.quantity.incurred import incurred_losses
    from leastloss.policy.quantity.decide import beliefs_of, block_rows, decide_numbers
    from leastloss.theory.quantity.expected_loss import ExpectedLoss
    from leastloss.theory.quantity.quadrature import Quadrature

    decided, _, notes = decide_numbers(policy, table)
    actions, names = _taken(policy, table, decided.actions)
    is_priced, codes = _own_actions(policy, actions)
    amounts, truth = np.nan_to_num(actions), np.nan_to_num(states)
    losses, features = incurred_losses(policy, table, truth), Features.read(table, policy.columns)
    is_priced &= ~notes.rejected
    is_stale = is_priced & ((actions != decided.actions) | bool(policy.problem.risk_tolerance))
    expected, real = np.where(is_priced, decided.expected_loss, np.nan), np.full(len(table), np.nan)

    def in_blocks(rows: Ints) -> list[Ints]:
        return [rows[part] for part in threads.slices(len(rows), block_rows(policy))]

    for code, loss in enumerate(losses):
        real = np.where(is_priced & (codes == code) & ~np.isnan(states), loss(amounts), real)
        for rows in in_blocks(np.flatnonzero(is_stale & (codes == code))):
            quadrature = Quadrature(beliefs_of(policy, features.take(rows)))
            expected[rows] = ExpectedLoss(quadrature, loss.stated.take(rows), None).checked(amounts[rows])
    shared = actions, names, decided.actions, expected, real, np.zeros(len(table))
    if policy.states:
        return DecidedCases(*shared, decided.beliefs, None, notes)
    ranks = np.full((2, len(table)), np.nan)
    for rows in in_blocks(np.flatnonzero(is_priced & ~np.isnan(states))):
        beliefs = beliefs_of(policy, features.take(rows))
        ranks[:, rows] = [beliefs.cdf(states[None, rows], inclusive)[0] for inclusive in (False, True)]
    chances = np.tile([[0.5], [1 - BAND]], len(table))
    return DecidedCases(*shared, chances, ranks, notes)


def overridden(policy: PolicyBase, version: str, table: Table, cases: DecidedCases) -> Flags:
    """Return which rows record one of the policy's actions, and not the one that it gives them: (n_rows,).

    A row does not count if another version decided it, or if a batch, a test or a reviewer may have had the last word.
    """
    problem = policy.problem
    if problem.totals or problem.tests or not table.find(DECIDED_ACTION):
        return np.zeros(len(table), bool)
    differs = _own_actions(policy, cases.actions)[0] & np.isfinite(cases.own)
    differs &= ~np.isclose(cases.actions, cases.own, _ROUNDED if problem.choice else 0)
    if problem.review:
        differs &= cases.own != len(policy.actions) - 1
    if table.find(POLICY_VERSION):
        differs &= table.texts(POLICY_VERSION).is_in([version, ""]).fill_null(True).to_numpy()
    return differs


def _taken(policy: PolicyBase, table: Table, own: Floats) -> tuple[Floats, tuple[str, ...]]:
    """Return the `actions` and `names` of a log; or, if the table is none, the policy's `own`."""
    if not table.find(DECIDED_ACTION):
        return own, policy.actions
    if policy.problem.choice:
        return table.numbers(DECIDED_ACTION).values, policy.actions
    codes, labels = table.categories(DECIDED_ACTION)
    names = {key(name): name for name in policy.actions}
    names |= {key(label): label for label in labels if key(label) not in names}
    places = {name: place for place, name in enumerate(names)}
    return np.array([*(places[key(label)] for label in labels), np.nan])[codes], tuple(names.values())


def _own_actions(policy: PolicyBase, actions: Floats) -> tuple[Flags, Ints]:
    """Return which rows have an action that the policy has a loss for, and the index of that loss, or else 0."""
    if policy.problem.choice:
        return ~np.isnan(actions), np.zeros(len(actions), np.intp)
    is_own = actions < len(policy.actions)
    return is_own, np.where(is_own, actions, 0).astype(np.intp)
