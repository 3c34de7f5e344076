"""For two states, the beliefs between which testing pays, and the actions beyond them."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from leastloss.policy.core import PolicyCore
from leastloss.policy.plans.cases import Cases
from leastloss.policy.plans.next_test import step_finder
from leastloss.theory.plans.induction import SearchTooLongError
from leastloss.theory.plans.tree import FirstStep
from leastloss.utils import Floats, Ints

_LOG_ODDS = np.unique(np.concatenate([np.linspace(-25, 25, 101), np.linspace(-6, 6, 121)]))
_PROBES, _ROUNDS = 8, 9
_NARROWEST_LEARNED = 0.1  # in log odds


def first_steps(policy: PolicyCore, case: Cases) -> tuple[FirstStep, ...]:
    """Return the plan's first step for one case, by the probability of the rarer state.

    There are none for more states, or if every belief would take a whole search of its own.
    The log odds are probed ever more finely wherever the step changes. Testing pays most where two actions tie, so
    that also finds a narrow range of it.
    """
    if len(policy.states) != 2:
        return ()
    next_tests = step_finder(policy, case, {})

    def steps_at(log_odds: Floats) -> Ints:
        """Return the test at each belief, or else -1 less the action."""
        posterior = 1 / (1 + np.exp(np.outer([1, -1] if policy.rare_state else [-1, 1], log_odds)))
        return np.where((tests := next_tests(posterior)) >= 0, tests, -1 - case.losses.choose(posterior).actions)

    try:
        return _ranges(policy, steps_at)
    except SearchTooLongError:
        return ()


def _ranges(policy: PolicyCore, steps_at: Callable[[Floats], Ints]) -> tuple[FirstStep, ...]:
    points, steps = _LOG_ODDS, steps_at(_LOG_ODDS)
    for _ in range(_ROUNDS):
        changes = np.flatnonzero(np.diff(steps))
        if len(probes := np.linspace(points[changes], points[changes + 1], _PROBES + 1)[1:-1].ravel()):
            points, order = np.unique(np.append(points, probes), return_index=True)
            steps = np.append(steps, steps_at(probes))[order]
    if not policy.problem.is_stated:
        # A learned plan is approximate, and flickers between steps that nearly tie.
        for start, end in pairwise(np.flatnonzero(np.diff(steps))):
            if points[end] - points[start] < _NARROWEST_LEARNED:
                steps[start + 1 : end + 1] = steps[start]
    changes, tests = np.flatnonzero(np.diff(steps)), list(policy.problem.tests)
    edges = [0.0, *(1 / (1 + np.exp(-(points[changes] + points[changes + 1]) / 2))).tolist(), 1.0]
    return tuple(
        FirstStep(low, high, tests[step], None) if step >= 0 else FirstStep(low, high, None, policy.actions[-1 - step])
        for low, high, step in zip(edges, edges[1:], steps[[*changes, -1]].tolist(), strict=False)
    )
