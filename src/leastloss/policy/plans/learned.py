"""The plan for cases under a learned model."""

import numpy as np

from leastloss.models.base import Model
from leastloss.policy.core import PolicyCore
from leastloss.policy.plans.cases import Cases, panels
from leastloss.theory.plans.tree import Plan, PlanNode
from leastloss.utils import Floats, Ints

_TIE = 1e-9  # as a share of the greatest value


def test_values(policy: PolicyCore, model: Model, cases: Cases) -> Floats:
    """Return the loss that each test's result is expected to save, if no other test follows it: (n_tests, n_rows)."""
    _, priced, _, utility = cases.losses.plans()
    now = (priced * cases.posterior).sum(axis=1).min(axis=0)
    values = [model.information_value(cases.features, panel, cases.posterior, priced) for panel in panels(policy)]
    return utility.saving(now, np.array(values))


def first_tests(policy: PolicyCore, model: Model, cases: Cases) -> Ints:
    """Return the test with which each case's plan starts, or -1 to stop: (n_rows,)."""
    values = np.where(cases.available, test_values(policy, model, cases), 0)
    costs = np.array([test.cost for test in policy.problem.tests.values()]).reshape(-1, 1)
    gains = np.vstack([np.zeros(values.shape[1]), values - costs])
    is_best = gains >= gains.max(axis=0) - _TIE * values.max(axis=0, initial=0)
    return np.asarray(is_best.argmax(axis=0) - 1)


def learned_plan(policy: PolicyCore, case: Cases) -> Plan:
    """Return the plan for one case."""
    (test,), chosen = first_tests(policy, policy.model, case), case.losses.choose(case.posterior)
    if test < 0:
        return Plan(
            chosen.expected_loss.item(), PlanNode(None, 1.0, action=policy.actions[chosen.actions.item()]), False
        )
    name, value = list(policy.problem.tests)[test], test_values(policy, policy.model, case)[test].item()
    return Plan(chosen.expected_loss.item() - value + policy.problem.tests[name].cost, PlanNode(None, 1.0, name), False)
