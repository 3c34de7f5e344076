"""The plan for cases under a learned model.

Each case's first step is weighed at its own belief and with its own losses. What would follow comes from the plan
over the subsets of its open tests.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastloss.jit import threads
from leastloss.models.base import Model
from leastloss.policy.core import PolicyCore
from leastloss.policy.plans.cases import Cases, panels
from leastloss.policy.plans.conditions import WHERE_BEST, chances_text
from leastloss.policy.plans.prospects import Prospects, simulated_cases, telling_components
from leastloss.policy.rules import with_bans_lifted
from leastloss.theory.loss_table import LossTable
from leastloss.theory.plans.point_based import Plans, nearest
from leastloss.theory.plans.tree import Plan, PlanNode
from leastloss.theory.utility import Utility
from leastloss.utils import Floats, Ints, Message, find, patterns

_TIE = 1e-9  # as a share of the worth of perfect information
_ROUNDING = 1e-13
_FLOATS_AT_ONCE = 4_000_000
_MOST_TESTS_SHOWN = 2


@dataclass(frozen=True, eq=False)
class _Search:
    """The search for the plans of some cases that have the same prospects."""

    prospects: Prospects
    beliefs: Floats
    """(n_states, n_rows)."""
    lines: Floats
    """The disutilities to choose by, and then any others to total: (n_actions, n_states × n_kinds, n_rows or 1)."""
    fees: list[float]
    utility: Utility

    def after(self, test: int, goes_on: bool) -> Floats:
        """Return the expected disutility once a test is done, without its fee: (n_kinds, n_rows).

        Unless the plan `goes_on`, no other test follows.
        """
        masses = self.prospects.first[test][:, :, None] * self.beliefs
        by_action = self._totals(self.lines[:, None], masses)
        totals = np.take_along_axis(by_action, by_action[:, :, :1].argmin(axis=0)[None], axis=0)[0]
        if goes_on and test in self.prospects.ahead and len(self.prospects.ahead) > 1:
            further = self.further(1 << self.prospects.ahead.index(test), masses)[0]
            totals = np.where(further[:, :1] < totals[:, :1], further, totals)
        return np.asarray(totals.sum(axis=0))

    def further(self, done: int, masses: Floats) -> tuple[Floats, Ints]:
        """Return the disutility and the first step of the plan that follows a subset of the tests.

        The beliefs are `masses`, (n_results, n_states, n_rows). The disutility is (n_results, n_kinds, n_rows), and the
        step, (n_results, n_rows), is an index among the tests ahead, or -1.
        """
        (plans, tables), points = self._plans, nearest(self.prospects.graph.points[done], masses.transpose(0, 2, 1))
        alphas, steps = plans[done]
        return self._totals(alphas[points, :, tables].transpose(0, 2, 1), masses), steps[points, tables]

    @cached_property
    def _plans(self) -> tuple[Plans, Ints]:
        """The plans for each distinct table of losses, and each row's table: (n_rows or 1,)."""
        lines, tables = np.unique(self.lines, axis=2, return_inverse=True)
        fees = [self.fees[test] for test in self.prospects.ahead]
        return self.prospects.graph.solve(np.ascontiguousarray(lines), fees, self.utility), tables.ravel()

    @staticmethod
    def _totals(lines: Floats, masses: Floats) -> Floats:
        """Return Σ over states of loss × mass, (..., n_results, n_kinds, n_rows), from lines whose kinds are joined."""
        by_kind = lines.reshape(*lines.shape[:-2], -1, masses.shape[1], lines.shape[-1])
        return np.asarray(sum(by_kind[..., s, :] * masses[:, None, s] for s in range(masses.shape[1])))


def _searches(policy: PolicyCore, model: Model, cases: Cases, lines: Floats) -> Iterator[tuple[Ints, _Search]]:
    """Yield the rows in groups, each with its search."""
    features, simulated = cases.features, simulated_cases(policy, model)
    count, fees = len(features.cells), [test.cost for test in policy.problem.tests.values()]
    blank_is_evidence = np.array([column.blank_is_evidence for column in policy.columns[:count]], bool)
    known = features.is_known[:count, None] & (~np.isnan(features.cells) | blank_is_evidence[:, None])
    components = telling_components(model, features)
    for pattern, alike in patterns(np.vstack([known, cases.available])):
        for component in np.unique(components[alike]).tolist():
            prospects = simulated.prospects(policy, pattern[:count], pattern[count:], component)
            points, rows = sum(map(len, prospects.graph.points)), alike[components[alike] == component]
            size = lines.shape[1] * (points if lines.shape[2] > 1 else 0) + 64 * lines[..., 0].size
            for block in threads.slices(len(rows), max(_FLOATS_AT_ONCE // size, 1)):
                own = lines[:, :, rows[block]] if lines.shape[2] > 1 else lines
                yield rows[block], _Search(prospects, cases.posterior[:, rows[block]], own, fees, cases.losses.utility)


def _stopping(lines: Floats, beliefs: Floats) -> Floats:
    """Return the least expected disutility of acting now: (n_rows,)."""
    return np.asarray((lines * beliefs).sum(axis=1).min(axis=0))


def test_values(policy: PolicyCore, model: Model, cases: Cases) -> Floats:
    """Return the loss that each test's result is expected to save, if no other test follows it: (n_tests, n_rows)."""
    _, priced, _, utility = cases.losses.plans()
    now, after = _stopping(priced, cases.posterior), np.empty(cases.available.shape)
    exact = [model.information_value(cases.features, panel, cases.posterior, priced) for panel in panels(policy)]
    if all(each is not None for each in exact):
        return utility.saving(now, np.array(exact))
    for rows, search in _searches(policy, model, cases, priced):
        after[:, rows] = [search.after(test, goes_on=False)[0] for test in range(len(after))]
    return utility.saving(now, np.where(now - after > _ROUNDING * np.abs(now), now - after, 0))


def testing_losses(policy: PolicyCore, model: Model, cases: Cases, goes_on: bool = True) -> Floats:
    """Return the expected disutility of starting with each test, with all fees and prices: (n_tests, n_rows).

    It is infinite for a test that is not available. Unless the plan `goes_on`, no other test follows.
    """
    losses, read = (
        np.full(cases.available.shape, np.inf),
        [n for r in policy.problem.rules.values() for n in r.when.columns],
    )
    may_lift = np.array([any(find(name, read) for name in test.reveals) for test in policy.problem.tests.values()])
    for is_lifting in np.unique(may_lift).tolist():
        _, priced, _, utility = (_hoped_for(policy, cases) if is_lifting else cases.losses).plans()
        for rows, search in _searches(policy, model, cases, priced):
            for test in np.flatnonzero(cases.available[:, rows[0]] & (may_lift == is_lifting)).tolist():
                losses[test, rows] = utility.plus(search.after(test, goes_on)[0], search.fees[test])
    return losses


def _hoped_for(policy: PolicyCore, cases: Cases) -> LossTable:
    """Return the cases' losses once results have lifted every ban that depends on one."""
    given = cases.losses.permissions
    return cases.losses if given is None else cases.losses.under(with_bans_lifted(policy, given))


def first_tests(policy: PolicyCore, model: Model, cases: Cases) -> Ints:
    """Return the test with which each case's plan starts, or -1 to stop: (n_rows,)."""
    _, priced, _, utility = cases.losses.plans()
    least = _hoped_for(policy, cases).plans().priced.min(axis=0)
    now, perfect = _stopping(priced, cases.posterior), (least * cases.posterior).sum(axis=0)
    fees = np.array([[test.cost] for test in policy.problem.tests.values()])
    least_fee, steps = np.where(cases.available, fees, np.inf).min(axis=0), np.full(len(now), -1)
    if len(rows := np.flatnonzero(utility.plus(perfect, least_fee) < now)):
        losses = np.vstack([now[rows], testing_losses(policy, model, cases.take(rows))])
        slack = _TIE * (now - perfect)[rows] + _ROUNDING * np.abs(now[rows])
        steps[rows] = (losses <= losses.min(axis=0) + slack).argmax(axis=0) - 1
    return steps


def learned_plan(policy: PolicyCore, case: Cases) -> Plan:
    """Return the plan for one case.

    It is not known to be the best if there are too many tests to combine, or if a rule waits for a result.
    """
    (test,), (paid, priced, _, utility) = first_tests(policy, policy.model, case).tolist(), case.losses.plans()
    if test >= 0:
        paid, priced, *_ = _hoped_for(policy, case).plans()
    ((_, search),) = _searches(policy, policy.model, case, np.hstack(np.broadcast_arrays(priced, paid)))
    cells = zip(policy.columns, case.features.cells[:, 0], strict=False)
    awaited = [column.name for column, cell in cells if column.is_tested and np.isnan(cell)]
    waits = any(find(name, awaited) for rule in policy.problem.rules.values() for name in rule.when.columns)
    notes = (Message("It does not foresee the rules that wait for a result."),) * bool(waits and case.available.any())
    is_best = bool(len(search.prospects.ahead) == case.available.sum()) and not notes
    if test < 0:
        chosen = case.losses.choose(case.posterior)
        root = PlanNode(None, 1.0, action=policy.actions[chosen.actions.item()])
        return Plan(chosen.expected_loss.item(), root, is_best, notes=notes)
    loss = utility.certain_equivalent(utility.plus(search.after(test, goes_on=True)[1], search.fees[test]))
    return Plan(loss.item(), _test_node(policy, case, search, None, case.posterior.T, (test,)), is_best, notes=notes)


def _test_node(
    policy: PolicyCore, case: Cases, search: _Search, when: str | None, masses: Floats, path: tuple[int, ...]
) -> PlanNode:
    """Return the node of the last test on a `path`, which is reached with these masses: (n_beliefs, n_states)."""
    (first, ahead, graph), names, share = search.prospects, list(policy.problem.tests), min(float(masses.sum()), 1.0)
    if len(path) > _MOST_TESTS_SHOWN:
        return PlanNode(when, share, names[path[-1]])
    done, bit = sum(1 << ahead.index(t) for t in path[:-1]), ahead.index(path[-1]) if path[-1] in ahead else None
    masses = (masses[:, None] * (first[path[0]] if bit is None else graph.chances[done, bit])).reshape(
        -1, len(masses.T)
    )
    masses = masses[masses.sum(axis=1) > 0]
    beliefs = np.ascontiguousarray(masses.T / masses.sum(axis=1))
    steps = -1 - case.losses.take(np.zeros(len(masses), int)).choose(beliefs).actions
    if bit is not None:
        further, tests = search.further(done | 1 << bit, masses[:, :, None])
        goes_on = (tests[:, 0] >= 0) & (further[:, 0, 0] < _stopping(search.lines[:, : len(beliefs)], masses.T))
        steps = np.where(goes_on, np.take(ahead, tests[:, 0]), steps)
    chances, branches = beliefs[policy.rare_state], []
    for step in sorted(np.unique(steps).tolist(), key=lambda each: chances[steps == each].min()):
        text = chances_text(policy.states[policy.rare_state], chances, steps == step)
        text, reaching = text if len(beliefs) == 2 else WHERE_BEST, masses[steps == step]
        if step < 0:
            branches.append(PlanNode(text, min(float(reaching.sum()), 1.0), action=policy.actions[-1 - step]))
        else:
            branches.append(_test_node(policy, case, search, text, reaching, (*path, step)))
    return PlanNode(when, share, names[path[-1]], branches=tuple(branches))
