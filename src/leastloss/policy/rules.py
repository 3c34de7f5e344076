"""What the rules force and forbid in each row."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import compress
from types import MappingProxyType

import numpy as np

from leastloss.formulas.formula import Formula
from leastloss.policy.core import PolicyBase
from leastloss.problem.losses import formula_values
from leastloss.tables import Row, RowNotes, Table
from leastloss.theory.loss_table import Permissions
from leastloss.utils import Flags, Message, find, key

_ALL_FORBIDDEN = Message("the rules forbid every action")


def permissions(
    policy: PolicyBase, table: Table | Row, notes: RowNotes | None, hidden: Mapping[str, Flags] = MappingProxyType({})
) -> Permissions | None:
    """Return what the rules leave open to each row, or None if there are no rules.

    Rules are tried in order. The first that forces an action ends the search, unless an earlier one forbade that
    action. A row is rejected in `notes` if it is left no action, or if a condition that it reaches needs a blank cell.
    Without `notes`, such a condition does not hold. Nor does one that waits for a test's result. `hidden` marks the
    rows in which a column's result is not to be seen yet, (n_rows,), by the key of its name.
    """
    if not (rules := policy.problem.rules):
        return None
    names = [*policy.actions, *policy.problem.tests]
    allowed, applied = np.ones((len(names), len(table)), bool), np.zeros((len(rules), len(table)), bool)
    is_open, forbidden = np.ones(len(table), bool), np.zeros(allowed.shape, bool)
    for applies, (name, rule) in zip(applied, rules.items(), strict=True):
        holds = is_open & condition_holds(policy, name, rule.when, table, notes, is_open, hidden)
        if rule.action is None:
            applies[:] = holds
            forbidden[[find(each, rule.forbid) is not None for each in names]] |= holds
            allowed &= ~forbidden
        else:
            forced = list(map(key, names)).index(key(rule.action))
            applies[:] = holds & allowed[forced]
            allowed[np.arange(len(names)) != forced] &= ~applies
            is_open &= ~applies
    actions, tests = np.split(allowed, [len(policy.actions)])
    if notes is not None:
        notes.reject(np.flatnonzero(~actions.any(axis=0)), _ALL_FORBIDDEN)
    return Permissions(actions, tests, applied, forbidden[: len(policy.losses.actions)])


def with_bans_lifted(policy: PolicyBase, given: Permissions) -> Permissions:
    """Return the permissions as they would be at best, if results lifted every ban that depends on one."""
    lifted = np.zeros(given.forbidden.shape, bool)
    kept = lifted.copy()
    for rule, applied in zip(policy.problem.rules.values(), given.rules, strict=True):
        banned = np.outer([find(action, rule.forbid) is not None for action in policy.losses.actions], applied)
        is_waiting = any(find(name, policy.problem.tested) for name in rule.when.columns)
        (lifted if is_waiting else kept)[banned] = True
    actions = given.actions.copy()
    actions[: len(lifted)] |= lifted & ~kept
    return given._replace(actions=actions)


def rules_applied(policy: PolicyBase, applied: Flags) -> str | None:
    """Return the names of the rules that are marked, (n_rules,), as a decision gives them; or None for none."""
    return ", ".join(compress(policy.problem.rules, applied)) or None


@lru_cache(1024)  # every case needs it, and few show it
def inapplicable_rule(name: str) -> Message:
    """Return why a row has no action, if a rule needs a cell that it lacks."""
    return Message("the rule {name!r} cannot be applied", name=name)


def condition_holds(
    policy: PolicyBase,
    name: str,
    condition: Formula,
    table: Table | Row,
    notes: RowNotes | None,
    is_open: Flags,
    hidden: Mapping[str, Flags],
) -> Flags:
    """Return where a rule's condition holds, (n_rows,), and reject the rows that reach it and give it no value."""
    lacking = inapplicable_rule(name)
    may_wait = [column for column in condition.columns if find(column, policy.problem.tested)]
    values = formula_values(condition, table, policy.formula_kinds, notes, lacking, is_open, may_wait, hidden)
    return np.asarray(np.abs(values) > 0)
