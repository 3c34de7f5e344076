"""What decided an action where the evidence did not: a rule, a requirement, review's capacity, the loss or the prior.

`export/sql/causes.py` finds the same in SQL.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leastloss.explain.cell_texts import CellTexts, Heading, headings
from leastloss.formulas.formula import Formula
from leastloss.policy.core import PolicyBase
from leastloss.theory.loss_table import LossTable
from leastloss.utils import Flags, Floats, Ints, Message, find, joined, key

ROUNDING = 1e-9
"""The share of their size within which two amounts count as the same."""
CLOSE = 1e-13
"""The share within which two runners-up tie in expected loss. They differ little where a belief is very sure."""


class Cause(NamedTuple):
    """Something other than evidence that decides actions."""

    message: Message
    headings: Sequence[Heading] = ()
    """The columns that it reads. Their cells follow the message."""

    def texts(self, cells: CellTexts, rows: Ints) -> list[str]:
        """Return the cause in words for each of some rows."""
        lead, named = str(self.message), [cells.under(heading, rows) for heading in self.headings]
        return [f"{lead}: {', '.join(each)}" for each in zip(*named, strict=True)] if named else [lead] * len(rows)

    def of_case(self, cells: CellTexts) -> Message:
        """Return the words that `texts` gives a lone row, as a message that can be shown in any language."""
        named = [cells.under(heading, np.arange(1))[0] for heading in self.headings]
        return joined([self.message, joined(named, ", ")], ": ")


Causes = list[tuple[Cause, Flags]]
"""Causes in the order in which they are given, each with the rows that it decided: (n_rows,)."""

NO_ROOM = Cause(Message("review would pay, but there is no room for it"))
TOGETHER = Cause(Message("the columns decide together, and none alone"))


def reading(policy: PolicyBase, message: Message, formulas: Iterable[object]) -> Cause:
    """Return a cause that names the columns of some formulas. Anything else among them is passed over."""
    names = (name for each in formulas if isinstance(each, Formula) for name in each.columns)
    return Cause(message, headings(policy, names))


def of_rule(policy: PolicyBase, name: str) -> Cause:
    return reading(policy, Message("decided by the rule {name}", name=name), [policy.problem.rules[name].when])


def of_requirement(policy: PolicyBase, name: str) -> Cause:
    requirement = policy.problem.requirements[name]
    message = Message("decided by the requirement {name}", name=name)
    return reading(policy, message, [requirement.where, requirement.of])


def of_loss(policy: PolicyBase, action: str) -> Cause:
    """Return the cause of an action that no belief would change. If it is to do nothing, the others cannot pay."""
    entry, state = policy.losses.amounts.get(action), policy.problem.number
    if state is not None:
        message = Message("{action} is best at any likely {state}", action=action, state=state)
    elif all(amount == 0 for amount in (entry.values() if isinstance(entry, dict) else [entry])):
        message = Message("unprofitable at any risk")
    else:
        message = Message("{action} is best at any risk", action=action)
    return reading(policy, message, policy.losses.formulas)


def of_prior(policy: PolicyBase) -> Cause:
    """Return the cause of an action that no column pushes towards, and that no evidence was needed for."""
    cause = reading(policy, Message("the prior alone decides, at these amounts"), policy.losses.formulas)
    return cause if cause.headings else Cause(Message("the prior alone decides"))


def advantages(lines: Floats, actions: Ints) -> Floats:
    """Return how much more each action loses than the row's own, in each state: (n_actions, n_states, n_rows).

    `lines` has that shape, or one row for all.
    """
    lines = np.broadcast_to(lines, (*lines.shape[:2], len(actions)))
    own = np.take_along_axis(lines, actions[None, None], axis=0)
    gaps = lines - own
    return np.where(np.abs(gaps) > ROUNDING * np.abs(own), gaps, 0)


def mean_of(gaps: Floats, chances: Floats) -> Floats:
    """Return the mean over states of `gaps`, (..., n_states, n_rows), or 0 where that is only rounding."""
    terms = gaps * chances
    return np.where(np.abs(means := terms.sum(axis=-2)) > ROUNDING * np.abs(terms).sum(axis=-2), means, 0)


def runners_up(losses: LossTable, gaps: Floats, excess: Floats) -> Ints:
    """Return each row's best other action that is allowed and that some belief would prefer, or -1: (n_rows,).

    `gaps` are the `advantages`, and `excess` their means. It is never review, which is only a delay.
    """
    acting = slice(losses.review_action)
    is_rival = np.asarray((gaps[acting] > 0).any(axis=1) & (gaps[acting] < 0).any(axis=1))
    is_rival &= losses.permissions.actions[acting] if losses.permissions else True
    return _first_least(excess[acting], is_rival)


def _first_least(amounts: Floats, among: Flags) -> Ints:
    """Return the first index in each row that is `among` those marked and has their least amount, or -1 for none."""
    least = amounts.min(axis=0, where=among, initial=np.inf)
    least = np.where(np.isfinite(least), least, 0)
    return np.where(among.any(axis=0), (among & (amounts <= least + CLOSE * np.abs(least))).argmax(axis=0), -1)


def find_causes(
    policy: PolicyBase, losses: LossTable, posterior: Floats, actions: Ints, excess: Floats, is_contested: Flags
) -> Causes:
    """Return what kept each row from the action of least loss, or else left it no choice.

    `excess` is each action's expected loss less that of the row's own, with no price: (n_actions, n_rows).
    `is_contested` marks the rows that have a runner-up.
    """
    causes, is_open = Causes(), losses.permissions.actions if losses.permissions else np.ones(excess.shape, bool)
    is_priced = any(each.price for each in losses.constraints)
    priced = mean_of(advantages(losses.with_prices(posterior), actions), posterior) if is_priced else excess
    if losses.permissions:
        is_acting = np.arange(len(excess))[:, None] < losses.review_action
        barred = _first_least(priced, ~is_open & ((priced < 0) | (is_acting & ~is_contested)))
        causes += _of_rules(policy, losses.permissions.rules, barred)
    is_better = is_open & (excess < 0)
    is_full = is_open[-1] & (priced[-1] < 0) & (policy.problem.capacity is not None)
    is_better[-1] &= ~is_full
    if losses.constraints:
        causes += _of_requirements(policy, losses, posterior, actions, _first_least(excess, is_better))
    causes.append((NO_ROOM, is_full))
    is_settled = ~is_contested & ~np.any([rows for _, rows in causes], axis=0)
    settled = np.unique(actions[is_settled]).tolist()
    return causes + [(of_loss(policy, policy.actions[each]), is_settled & (actions == each)) for each in settled]


def rules_in_turn(policy: PolicyBase) -> Iterator[tuple[int, str, list[bool]]]:
    """Yield each rule's index, its name and which actions it bars. Those that force an action come first."""
    rules = list(enumerate(policy.problem.rules.items()))
    for index, (name, rule) in sorted(rules, key=lambda each: each[1][1].action is None):
        forced = rule.action
        yield index, name, [key(a) != key(forced) if forced else bool(find(a, rule.forbid)) for a in policy.actions]


def _of_rules(policy: PolicyBase, applied: Flags, barred: Ints) -> Causes:
    """Return the first rule that `applied`, (n_rules, n_rows), and kept each row from its `barred` action, if any."""
    causes, is_left = Causes(), barred >= 0
    for index, name, bars in rules_in_turn(policy):
        if (rows := is_left & applied[index] & np.array(bars)[barred]).any():
            causes.append((of_rule(policy, name), rows))
            is_left &= ~rows
    return causes


def _of_requirements(policy: PolicyBase, losses: LossTable, posterior: Floats, actions: Ints, better: Ints) -> Causes:
    """Return the requirement whose price does most to keep each row from its `better` action, if it has one."""
    requirements, ones = policy.problem.requirements, np.ones(len(actions))
    charges = [
        # A total may turn a row away for want of room, even where it has no price.
        (each.price or 1e-200 * requirement.is_total)
        * each.at_stake(posterior, ones)
        * (1.0 * each.penalised[better] - each.penalised[actions])
        for each, requirement in zip(losses.constraints, requirements.values(), strict=True)
    ]
    chosen = np.where(better < 0, -1, np.argmax(charges, axis=0))
    return [(of_requirement(policy, name), chosen == k) for k, name in enumerate(requirements) if k in chosen]


def with_causes(causes: Causes, cells: CellTexts, rows: int) -> list[list[str]]:
    """Return each of so many rows' causes in words."""
    lines: list[list[str]] = [[] for _ in range(rows)]
    for cause, flags in causes:
        if len(at := np.flatnonzero(flags)):
            for row, text in zip(at.tolist(), cause.texts(cells, at), strict=True):
                lines[row].append(text)
    return lines


def of_case(causes: Causes, cells: CellTexts) -> tuple[Message, ...]:
    """Return the causes of one case, to be shown to a person."""
    return tuple(cause.of_case(cells) for cause, flags in causes if flags.item())


def already_named(causes: Causes, listed: Sequence[Heading], rows: int) -> Flags:
    """Return where a row's causes name one of the `listed` headings: (n_headings, n_rows)."""
    named = np.zeros((len(listed), rows), bool)
    for cause, flags in causes:
        if keys := {heading.key for heading in cause.headings}:
            named[[heading.key in keys for heading in listed]] |= flags
    return named
