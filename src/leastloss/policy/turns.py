"""At what belief one case's action would change."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from leastloss.arrays import Floats
from leastloss.theory.belief import Belief
from leastloss.theory.review import act

if TYPE_CHECKING:
    from leastloss.policy.policy import Policy

_MOST_STATES = 8
_ROUNDS, _PROBES = 6, 500


@dataclass(frozen=True)
class Turn:
    """If this state's probability rose to `chance`, the others falling in proportion, `action` would be best."""

    state: str
    chance: float
    action: str


def turns(policy: "Policy", belief: Belief, table: Floats, action: int) -> tuple[Turn, ...]:
    """For the likeliest few states, the nearest turn first."""
    now, found = belief.probabilities[:, None], []
    for state in np.argsort(-belief.probabilities, kind="stable")[:_MOST_STATES].tolist():
        low, high, towards = 0.0, 1.0, np.eye(len(now))[:, [state]] - now
        for _ in range(_ROUNDS):
            steps = np.linspace(low, high, _PROBES)
            actions = act(now + towards * steps, table[:, :, None].copy(), policy.reviewer).actions
            if not (first := int((actions != action).argmax())):
                break
            low, high, other = steps[first - 1], steps[first], actions[first]
        if low or high < 1:
            found.append(
                (high, Turn(policy.states[state], float((now + towards * high)[state, 0]), policy.actions[other]))
            )
    return tuple(turn for _, turn in sorted(found, key=lambda each: each[0]))
