"""What a table of losses amounts to, so that the user can check that it says what they meant."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastloss.arrays import Floats
from leastloss.policy.losses import Losses, Written
from leastloss.theory.thresholds import can_be_best, spans

_MOST_TABLES_TRIED = 50


@dataclass(frozen=True)
class Span:
    """An action is best from one probability of the rule's state to another."""

    action: str
    low: float
    high: float


@dataclass(frozen=True)
class Rule:
    amounts: dict[str, Written]
    """Each action's losses or gains, as the user wrote them."""
    gains: bool
    state: str | None
    """With two states, the one whose probability the spans are of."""
    spans: tuple[Span, ...]
    varies: bool
    """The spans differ by row; these are a middling row's."""
    never_best: tuple[str, ...]


def rule(losses: Losses, states: Sequence[str], prior: Floats, tables: Floats) -> Rule:
    """`tables` holds the losses that rows were found to have, as actions by states by rows."""
    actions, amounts, gains = losses.actions, losses.written, losses.sign < 0
    if len(states) > 2:
        tried = tables[:, :, :: -(-tables.shape[2] // _MOST_TABLES_TRIED)].transpose(2, 0, 1)
        surely = set(np.unique(tables.argmin(axis=0)))
        never = [a for i, a in enumerate(actions) if i not in surely and not any(can_be_best(t, i) for t in tried)]
        return Rule(amounts, gains, None, (), tables.shape[2] > 1, tuple(never))
    # People speak of the chance of the rarer state: of default, disease or spam.
    rare = int(prior[1] <= prior[0])
    low, high = spans(tables[:, [1 - rare, rare]])
    used = high > low
    chooses = np.flatnonzero(used.sum(axis=0) == used.sum(axis=0).max())
    first_change = np.where(used, high, 1).min(axis=0)
    row = chooses[np.argsort(first_change[chooses])[len(chooses) // 2]]
    found = [Span(actions[a], float(low[a, row]), float(high[a, row])) for a in np.flatnonzero(used[:, row])]
    edges = np.where(used, high, 0)[:, used.sum(axis=0) > 1]
    varies = edges.size > 0 and bool(np.ptp(edges, axis=1).max() > 1e-9)
    never = [action for action, rows in zip(actions, used, strict=True) if not rows.any()]
    return Rule(amounts, gains, states[rare], tuple(sorted(found, key=lambda s: s.low)), varies, tuple(never))
