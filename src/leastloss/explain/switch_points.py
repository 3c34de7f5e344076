"""The beliefs at which one case's action would change."""

import math
from dataclasses import dataclass

import numpy as np

from leastloss.policy.core import PolicyCore
from leastloss.theory.bayes_rule import TIE
from leastloss.theory.belief import Belief
from leastloss.theory.loss_table import LossTable

_MOST_STATES = 8
_PRECISION = 1e-16
_MOST_PROBES, _FEWEST_PROBES, _LOSSES_PER_ROUND = 500, 16, 5_000_000


@dataclass(frozen=True)
class SwitchPoint:
    """The `chance` that a state must rise to, the others falling in proportion, for `action` to become best."""

    state: str
    chance: float
    action: str


def switch_points(policy: PolicyCore, belief: Belief, losses: LossTable, action: int) -> tuple[SwitchPoint, ...]:
    """Return the switch points of the likeliest few states, nearest first.

    Each is found by ever finer probes of the line from the belief to certainty of that state.
    An action that at best ties, and only at certainty, gives none.
    """
    now, points = belief.probabilities[:, None], []
    probes = min(max(_LOSSES_PER_ROUND // math.prod(losses.shape), _FEWEST_PROBES), _MOST_PROBES)
    for state in np.argsort(-belief.probabilities, kind="stable")[:_MOST_STATES].tolist():
        low, high, towards = 0.0, 1.0, (certain := np.eye(len(now))[:, [state]]) - now
        at_certainty = losses.expected_with_prices(certain)[:, 0]
        is_best_at_the_end = at_certainty[action] == at_certainty.min()
        for _ in range(math.ceil(math.log(_PRECISION, 1 / (probes - 1)))):
            steps = np.linspace(low, high, probes)
            actions = losses.choose(now + towards * steps).actions
            if not (first := int((actions != action).argmax())):
                break
            low, high, other = steps[first - 1], steps[first], actions[first]
        if (low or high < 1) and not (is_best_at_the_end and high > 1 - TIE):
            chance = float((now + towards * high)[state, 0])
            points.append((high, SwitchPoint(policy.states[state], chance, policy.actions[other])))
    return tuple(point for _, point in sorted(points, key=lambda each: each[0]))
