"""A plan played out on rows whose results are on record."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastloss.models.base import Model
from leastloss.policy.core import PolicyCore
from leastloss.policy.plans.cases import Cases, panels
from leastloss.policy.plans.next_test import next_tests
from leastloss.policy.plans.stated import PlanMemory, alike_cases
from leastloss.policy.rules import permissions
from leastloss.tables import Features, Table
from leastloss.theory.bayes_rule import posteriors
from leastloss.theory.belief import log
from leastloss.theory.loss_table import LossTable, Permissions
from leastloss.utils import Flags, Floats, Ints, key

_MOST_TESTS_OF_A_ROW = 10_000


class SimulatedTests(NamedTuple):
    """The tests that the plan orders for some rows, and the rows' posteriors with and without them."""

    posterior: Floats
    """The posterior once the plan stops: (n_states, n_rows)."""
    ordered: Ints
    """How many times each test was ordered: (n_tests, n_rows)."""
    untested: Floats
    """The posterior with no test: (n_states, n_rows)."""
    fully_tested: Floats
    """The posterior with every test: (n_states, n_rows)."""
    is_supposed: Flags
    """Whether a row had a repeat, whose result is not on record and was drawn by its true state: (1, n_rows)."""

    @classmethod
    def of_none(cls, posterior: Floats) -> "SimulatedTests":
        """Return the outcome for a problem that has no tests."""
        rows = posterior.shape[1]
        return cls(posterior, np.zeros((0, rows), int), posterior, posterior, np.zeros((1, rows), bool))


@dataclass(frozen=True, eq=False)
class RecordedRows:
    """Rows with all their results and their true states, and the model that is to decide them."""

    policy: PolicyCore
    model: Model
    log_prior: Floats
    """The log of the prior that goes with the model: (n_states,)."""
    table: Table
    features: Features
    states: Ints
    """Each row's true state: (n_rows,)."""

    def play(self, losses: LossTable) -> SimulatedTests:
        """Play the plan: hide the results, order the next test, look at what is on record, and ask again.

        A test whose result is blank in the record is paid for, shows nothing, and is not ordered again.
        """
        policy, columns, count = self.policy, panels(self.policy), len(self.features)
        ordered, failed = np.zeros((len(columns), count), int), np.zeros((len(columns), count), bool)
        of_repeats, rng = np.zeros((len(self.log_prior), count)), np.random.default_rng(0)
        shown, active = self._shown(ordered), np.arange(count)
        untested, is_supposed = self._posterior(shown), np.zeros((1, count), bool)
        posterior = untested.copy()
        for _ in range(_MOST_TESTS_OF_A_ROW):
            table, known = self.table.take(active), shown.take(active)
            allowed = losses.take(active).under(permissions_after(policy, table, ordered[:, active]))
            cases = Cases.of(policy, table, known, posterior.take(active, axis=1), allowed, failed[:, active])
            steps = next_tests(policy, self.model, cases)
            for test in np.unique(steps[steps >= 0]).tolist():
                rows, panel = active[steps == test], columns[test]
                if not list(policy.problem.tests.values())[test].once:
                    is_repeat = (steps == test) & ~np.isnan(known.cells[panel]).all(axis=0)
                    repeating, chosen = active[is_repeat], cases.take(np.flatnonzero(is_repeat))
                    of_repeats[:, repeating] += _drawn_evidence(policy, chosen, panel, self.states[repeating], rng)
                    is_supposed[0, repeating] = True
                shown.cells[np.ix_(panel, rows)] = recorded = self.features.cells[np.ix_(panel, rows)]
                ordered[test, rows] += 1
                failed[test, rows] = np.isnan(recorded).any(axis=0)
            if not len(active := active[steps >= 0]):
                break
            posterior[:, active] = self._posterior(shown.take(active), of_repeats[:, active])
        return SimulatedTests(posterior, ordered, untested, self._posterior(self.features), is_supposed)

    def cases_after(self, losses: LossTable, ordered: Ints) -> Cases:
        """Return the rows as they stand once these tests have been ordered: (n_tests, n_rows)."""
        shown, allowed = self._shown(ordered), losses.under(permissions_after(self.policy, self.table, ordered))
        is_blank = np.array([np.isnan(shown.cells[panel]).any(axis=0) for panel in panels(self.policy)])
        return Cases.of(self.policy, self.table, shown, self._posterior(shown), allowed, is_blank & (ordered > 0))

    def _shown(self, ordered: Ints) -> Features:
        """Return the features, with the results of all tests blank but for those that were ordered."""
        cells = self.features.cells.copy()
        for column, is_hidden in _hidden(self.policy, ordered).items():
            cells[column, is_hidden] = np.nan
        return replace(self.features, cells=cells, is_complete=False)

    def _posterior(self, known: Features, of_repeats: Floats | float = 0.0) -> Floats:
        return posteriors(self.model.evidence(known) + of_repeats, self.log_prior.copy(), self.model.least_log_odds)


def permissions_after(policy: PolicyCore, table: Table, ordered: Ints) -> Permissions | None:
    """Return what the rules allow when they see only the results of the tests that were ordered: (n_tests, n_rows)."""
    hidden = {key(policy.columns[column].name): rows for column, rows in _hidden(policy, ordered).items()}
    return permissions(policy, table, None, hidden)


def _hidden(policy: PolicyCore, ordered: Ints) -> dict[int, Flags]:
    """Return, for each column that a test reveals, the rows in which no such test was ordered."""
    hidden: dict[int, Flags] = {}
    for panel, times in zip(panels(policy), ordered, strict=True):
        hidden |= {column: hidden.get(column, True) & (times == 0) for column in panel}
    return hidden


def _drawn_evidence(
    policy: PolicyCore, cases: Cases, panel: list[int], states: Ints, rng: np.random.Generator
) -> Floats:
    """Return the evidence of measuring a panel's known columns again, with results drawn by each case's true state."""
    evidence = np.zeros(cases.posterior.shape)
    for planner, rows in alike_cases(policy, PlanMemory(policy), cases):
        known = tuple(j for j in panel if not np.isnan(cases.features.cells[j, rows[0]]))
        chances = planner.branching(planner.start, known).chances
        results = (np.cumsum(chances, axis=1)[states[rows], :-1] < rng.random(len(rows))[:, None]).sum(axis=1)
        evidence[:, rows] = log(chances[:, results])
    return evidence
