"""What a table of losses amounts to, so that the user can check that it says what they meant."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from leastloss.policy.core import PolicyCore
from leastloss.problem.losses import Written
from leastloss.theory.loss_table import LossTable
from leastloss.theory.regions import best_intervals, can_be_best
from leastloss.theory.review import Review
from leastloss.utils import Flags, Floats

_MOST_TABLES_TRIED = 50
_MOST_TABLES_WITH_REVIEW = 5000
_MOST_COMPARISONS = 50_000_000  # of two actions in one table
_MOST_ENTRIES, _ENTRIES_TO_START = 10_000_000, 2000  # of all linear programmes; and what setting up one is worth


@dataclass(frozen=True)
class ActionInterval:
    """The range of the probability of the rule's state in which one action is best."""

    action: str
    low: float
    high: float


@dataclass(frozen=True)
class DecisionRule:
    """The losses as written, with the thresholds and the useless actions that follow from them."""

    amounts: dict[str, Written]
    """Each action's losses or gains, as the user wrote them."""
    gains: bool
    """Whether the amounts are gains."""
    review: Review | None = None
    state: str | None = None
    """The rarer of two states, whose probability the spans are of. None if there are more."""
    spans: tuple[ActionInterval, ...] = ()
    varies: bool = True
    """Whether the rule differs by row. If so, the spans are those of a middling row."""
    never_best: tuple[str, ...] = ()
    """The actions that no belief makes best."""
    rules: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The rules that force or forbid, as the user wrote them. The spans are of a case to which none applies."""
    risk_tolerance: float | None = None


def decision_rule(policy: PolicyCore, losses: LossTable | None) -> DecisionRule:
    """Return the rule that the policy's losses amount to. Without the `losses` of any rows, only what was written."""
    rules, tolerance = (
        {name: each.written for name, each in policy.problem.rules.items()},
        policy.problem.risk_tolerance,
    )
    written = DecisionRule(
        policy.losses.written, policy.losses.sign < 0, policy.review, rules=rules, risk_tolerance=tolerance
    )
    if losses is None:
        return written
    # The thresholds are those of a case that no rule covers. Of many rows, it falls under no requirement's `where`.
    general = tuple(
        each if len(each.amounts) == 1 else replace(each, amounts=np.zeros(1)) for each in losses.constraints
    )
    losses = replace(losses, permissions=None, constraints=general)
    if len(policy.states) > 2:
        never = tuple(policy.actions[action] for action in _never_best(losses.without_review().plans().priced))
        return replace(written, varies=_boundaries_differ(losses), never_best=never)
    sample = replace(losses, acting=_thinned(losses.acting, _MOST_TABLES_WITH_REVIEW)) if policy.review else losses
    _, priced, actions, _ = sample.plans()
    names = [policy.actions[action] for action in actions]
    rare = policy.rare_state
    priced = _thinned(priced, _MOST_COMPARISONS // len(names) ** 2)
    low, high = best_intervals(priced[:, [1 - rare, rare]])
    used = high > low
    # A row in which no action matters, such as a loan of 0, agrees with any thresholds.
    edges = np.where(used, high, 0)[:, np.ptp(priced, axis=0).any(axis=0)]
    ever_best = {name for name, rows in zip(names, used, strict=True) if rows.any()}
    row = _middling_row(used, high)
    intervals = [ActionInterval(names[a], float(low[a, row]), float(high[a, row])) for a in used[:, row].nonzero()[0]]
    return replace(
        written,
        state=policy.states[rare],
        spans=_joined(intervals),
        varies=edges.size > 0 and bool(np.ptp(edges, axis=1).max() > 1e-9),
        never_best=tuple(action for action in policy.actions if action not in ever_best),
    )


def _boundaries_differ(losses: LossTable) -> bool:
    """Return whether the rows' regrets differ by more than a factor. Review's cost must share that factor too."""
    tables = _thinned(losses.acting, _MOST_TABLES_WITH_REVIEW)
    regrets = tables - tables.min(axis=0)
    sizes = regrets.max(axis=(0, 1))
    shapes = regrets / sizes.max(initial=1) if losses.review else regrets[:, :, sizes > 0] / sizes[sizes > 0]
    return shapes.size > 0 and bool(np.ptp(shapes, axis=2).max() > 1e-9)


def _never_best(tables: Floats) -> list[int]:
    """Return the actions that no belief makes best, or none if they are too many to try.

    `tables` is (n_actions, n_states, n_rows).
    """
    tried = _thinned(tables, _MOST_TABLES_TRIED).transpose(2, 0, 1)
    doubtful = np.setdiff1d(np.arange(len(tables)), tables.argmin(axis=0)).tolist()
    if len(doubtful) * (tried.size + len(tried) * _ENTRIES_TO_START) > _MOST_ENTRIES:
        return []
    return [action for action in doubtful if not any(can_be_best(table, action) for table in tried)]


def _thinned(tables: Floats, most: int) -> Floats:
    """Return at most so many evenly spaced rows of `tables`, which is (n_actions, n_states, n_rows)."""
    return tables[:, :, :: -(-tables.shape[2] // most)]


def _middling_row(used: Flags, high: Floats) -> int:
    """Return the row whose first threshold is the median, among those with most actions in play.

    `used` says where an action has a span, and `high` where that ends. Both are (n_actions, n_rows).
    """
    richest = np.flatnonzero(used.sum(axis=0) == used.sum(axis=0).max())
    return int(richest[np.argsort(np.where(used, high, 1).min(axis=0)[richest])[len(richest) // 2]])


def _joined(intervals: list[ActionInterval]) -> tuple[ActionInterval, ...]:
    """Return the intervals in order, with neighbouring plans for review joined as one action."""
    joined: list[ActionInterval] = []
    for span in sorted(intervals, key=lambda each: each.low):
        joined.append(replace(span, low=joined.pop().low) if joined and joined[-1].action == span.action else span)
    return tuple(joined)
