"""Each case's next test, and for one case the value of every test with its whole plan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from leastloss.models.base import History, Model
from leastloss.policy.core import PolicyCore
from leastloss.policy.plans import learned
from leastloss.policy.plans.cases import Cases, panels
from leastloss.policy.plans.stated import PlanMemory, StatedPlanner, alike_cases
from leastloss.policy.plans.stated_tree import stated_plan
from leastloss.problem.sections import STOP
from leastloss.theory.belief import Belief
from leastloss.theory.plans.results import hashed
from leastloss.theory.plans.tree import Plan
from leastloss.theory.value_of_information import InformationValue, perfect_information, sample_information
from leastloss.utils import Floats, Ints


@dataclass(frozen=True)
class TestValue:
    """The value of information of one test, and its cost."""

    value: float
    """The expected loss that the test's result would save, before its cost, if no other test followed it."""
    cost: float
    standard_error: float | None
    """The standard error of the value, if it was simulated."""
    is_available: bool
    """Whether it may be ordered. It may not if a rule forbids it, if it gave no result, or if it is used up."""


@dataclass(frozen=True)
class TestValues:
    """The value of every test for one case, and the test to order next."""

    tests: dict[str, TestValue]
    next_test: str | None
    """The first step of the best plan; "stop" if that is to act now, and None if there are no tests."""
    perfect_information: float
    """The expected loss that knowing the state would save. No test is worth more."""


def next_tests(policy: PolicyCore, model: Model, cases: Cases) -> Ints:
    """Return the test with which each case's best plan starts, or -1 to stop: (n_rows,).

    Ties go to stopping, and then to the first test.
    """
    steps, rows = np.full(len(cases.features), -1), np.flatnonzero(cases.available.any(axis=0))
    if not len(rows):
        return steps
    if model.likelihoods is None:
        steps[rows] = learned.first_tests(policy, model, cases.take(rows))
        return steps
    for planner, alike in alike_cases(policy, PlanMemory(policy), cases.take(rows)):
        beliefs = cases.posterior[:, rows[alike]]
        _, firsts, codes = np.unique(hashed(beliefs.T), return_index=True, return_inverse=True)
        steps[rows[alike]] = planner.planner.solve(planner.start, beliefs[:, firsts]).steps[codes]
    return steps


def step_finder(policy: PolicyCore, case: Cases, history: History) -> Callable[[Floats], Ints]:
    """Return a function from beliefs about one case, (n_states, n_beliefs), to the next test at each of them.

    Given many beliefs that would each take a whole search, it raises `SearchTooLongError`.
    """
    if policy.model.likelihoods is None:
        return lambda beliefs: next_tests(
            policy, policy.model, case.take(np.zeros(beliefs.shape[1], int))._replace(posterior=beliefs)
        )
    planner = StatedPlanner(policy, PlanMemory(policy), case, history)
    return lambda beliefs: planner.planner.solve(planner.start, beliefs, beliefs.shape[1] > 1).steps


def plan_of(policy: PolicyCore, case: Cases, history: History, to_observe: Sequence[int] = ()) -> Plan | None:
    """Return one case's plan, or None if there are no tests. `history` has its observations, with any repeats.

    Under stated likelihoods, the plan may start with some columns that are still `to_observe` for free.
    """
    if not policy.problem.tests:
        return None
    if policy.model.likelihoods is None:
        return learned.learned_plan(policy, case)
    planner = StatedPlanner(policy, PlanMemory(policy), case, history, to_observe)
    return stated_plan(planner, case.posterior[:, 0], [*history, *to_observe], to_observe)


def value_tests(policy: PolicyCore, belief: Belief, case: Cases, history: History) -> TestValues:
    """Return the value of each test for one case, and the next. `history` has its observations, with any repeats."""
    tests, (_, priced, _, utility) = policy.problem.tests, case.losses.plans()
    table = priced[:, :, 0]
    now = (table @ belief.probabilities).min(keepdims=True)

    def in_money(reduction: float) -> float:
        return float(utility.saving(now, np.array([reduction]))[0])

    values = list[InformationValue]()
    if policy.model.likelihoods and (memory := PlanMemory(policy)).is_ruled:
        planner = StatedPlanner(policy, memory, case, history)
        values = [
            InformationValue(in_money(planner.one_step_value(t, belief.probabilities)), None) for t in range(len(tests))
        ]
    elif likelihoods := policy.model.likelihoods:
        for test, panel in zip(tests.values(), panels(policy), strict=True):
            prospects = likelihoods.predictive(history, [j for j in panel if not (test.once and j in history)])
            value, error = sample_information(belief, table, list(prospects.values()))
            values.append(InformationValue(in_money(value), error and in_money(value) - in_money(value - error)))
    elif tests:
        values = [InformationValue(float(value), None) for (value,) in learned.test_values(policy, policy.model, case)]
    named = {
        name: TestValue(value, tests[name].cost, error, is_available)
        for name, (value, error), is_available in zip(tests, values, case.available[:, 0].tolist(), strict=True)
    }
    best = [*tests, STOP][step_finder(policy, case, history)(case.posterior).item()] if tests else None
    return TestValues(named, best, in_money(perfect_information(belief, table)))
