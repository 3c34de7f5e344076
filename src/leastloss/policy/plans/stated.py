"""The plan for one case under stated likelihoods: what each test may show, and what must be remembered of it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count

import numpy as np

from leastloss.formulas.formula import numbers_in
from leastloss.models.base import History
from leastloss.policy.core import PolicyCore, column_index
from leastloss.policy.plans.cases import Cases, panels
from leastloss.policy.rules import permissions
from leastloss.tables import Row, Table
from leastloss.tables.cells import Categories
from leastloss.tables.chunk import ParsedColumn
from leastloss.theory.belief import log
from leastloss.theory.loss_table import LossTable
from leastloss.theory.plans.induction import MOST_RESULTS, Branching, Options, Planner, Resolution
from leastloss.theory.plans.results import Results, coarsened, hashed, results_of, together
from leastloss.utils import Flags, Floats, Ints, find, key

Context = tuple[tuple[float, ...], ...]
"""Each column's results so far, as far as they bear on what is to come other than by the belief."""

# The number of ranges into which a number is cut: if it is the only thing left to measure, and otherwise.
_RANGES_ALONE, _RANGES, _RANGES_IF_REMEMBERED = 4096, 96, 32
_MOST_OUTCOMES = 256  # of several columns together
_EXACT_RESULTS, _EXACT_RESULTS_IF_FINITE = 5000, 150_000  # that are weighed for each case, before the lattice
_FINEST_SPACING, _FINE_SPACING, _WIDEST_SPACING = 0.002, 0.03, 0.5
_BEYOND_ANY_TEST = 6  # in log odds: how far below the chance at which it can pay for a test a state is negligible
_MOST_TESTS_DONE_ONCE, _TESTS_SEARCHED = 9, 7
_STEPS_IN_A_RESULT = 10  # of a fine lattice, in the usual change that one result makes to the log odds


class PlanMemory:
    """What a plan has to remember of each column's results, besides the belief."""

    def __init__(self, policy: PolicyCore) -> None:
        problem, self.panels = policy.problem, panels(policy)
        self.is_ruled = any(find(name, problem.tested) for r in problem.rules.values() for name in r.when.columns)
        """Whether what the rules allow depends on a test's result."""
        ruled = [name for rule in problem.rules.values() for name in rule.when.columns]
        self.partners = {
            column_index(policy, column.name): [column_index(policy, other.name) for other in likelihood.columns]
            for likelihood in problem.likelihoods.values()
            for column in likelihood.columns
        }
        """The columns that share each column's likelihood, itself included."""
        self.is_split = np.array(
            [
                any(set(self.partners[j]) & set(panel) and j not in panel for panel in self.panels)
                for j in range(len(policy.columns))
            ],
            bool,
        )
        """Whether a test measures a column's partner without it, so that its values foretell that test's."""
        self.keeps_first = self.is_split | np.array(
            [problem.copy_chance(each.name) > 0 or find(each.name, ruled) is not None for each in policy.columns], bool
        )
        """Whether a column's first value matters, as it also does where a repeat may copy it or a rule reads it."""
        tests = zip(problem.tests.values(), self.panels, strict=True)
        self._are_used_up = {column for test, panel in tests if test.once for column in panel}

    def context(self, history: History) -> Context:
        """Return the context of a history. Where only the number of a column's results matters, they are all 0."""
        lengths = {j: len(history.get(j, ())) for j in self.partners}

        def remembered(j: int) -> tuple[float, ...]:
            cells, partners = tuple(history.get(j, ())), self.partners[j]
            complete = max(min(lengths[each] for each in partners) - 1, 0)  # whole measurements foretell nothing
            if self.is_split[j]:
                return cells[:1] + cells[1 + complete :]
            if self.keeps_first[j]:
                return cells[:1]
            others = (lengths[each] - complete for each in partners if self.is_split[each])
            return (0.0,) * min(len(cells) - complete, max([j in self._are_used_up, *others]))

        return tuple(map(remembered, range(len(lengths))))


@dataclass(frozen=True)
class _RowWithResults(Row):
    """A case's own cells, with the results that a plan supposes for some columns."""

    case: Table | Row | None = None

    def _source(self, name: str) -> Table | Row:
        return Row(self.values) if self.case is None or key(name) in self.values else self.case

    def categories(self, name: str) -> Categories:
        return self._source(name).categories(name)

    def numbers(self, name: str) -> ParsedColumn:
        return self._source(name).numbers(name)

    def dates(self, name: str) -> ParsedColumn:
        return self._source(name).dates(name)


class StatedPlanner:
    """The plans for one case, and for any that differs from it only in belief.

    The columns that are `to_observe` are yet to be seen for free, before any test.
    """

    def __init__(
        self, policy: PolicyCore, memory: PlanMemory, case: Cases, history: History, to_observe: Sequence[int] = ()
    ) -> None:
        self.policy, self.start, self._memory, self._case = policy, memory.context(history), memory, case
        self._to_observe, self.panels = to_observe, memory.panels
        self._tests = list(policy.problem.tests.values())
        self.results, self.branching, self.losses = cache(self._results), cache(self._branching), cache(self._losses)
        self.is_whole = True
        """Whether next to nothing has been lost so far, by joining results or by leaving tests out of the search."""
        self._passed_over = self._weakest_tests()
        self.planner = Planner(cache(self._options), self._test_branching, case.losses.utility, self._resolution())

    def measured(self, context: Context, test: int) -> tuple[int, ...]:
        """Return the columns that a test would measure now."""
        return tuple(j for j in self.panels[test] if not (self._tests[test].once and context[j]))

    def _test_branching(self, context: Context, test: int) -> Branching[Context]:
        return self.branching(context, self.measured(context, test))

    def _losses(self, context: Context) -> LossTable:
        """Return the case's losses, under what the rules allow once the context's results are known."""
        policy, case = self.policy, self._case
        if not policy.problem.rules or not (self._memory.is_ruled or self._to_observe):
            return case.losses
        values: dict[str, object] = {}
        for j in (j for j, column in enumerate(policy.columns) if column.is_tested or j in self._to_observe):
            column, cell = policy.columns[j], context[j][0] if context[j] else None
            values[key(column.name)] = column.categories[int(cell)] if column.categories and cell is not None else cell
        return case.losses.under(permissions(policy, _RowWithResults(values, case=case.table), None))

    def _options(self, context: Context) -> Options:
        losses = self.losses(context)
        plans, is_open = losses.plans(), ~self._case.failed[:, 0]
        is_open = is_open if losses.permissions is None else is_open & losses.permissions.tests[:, 0]
        costs = {t: self._tests[t].cost for t in np.flatnonzero(is_open).tolist() if self.measured(context, t)}
        if self._passed_over and context != self.start:
            is_last = any(not self.measured(context, test) for test in self._passed_over)
            costs = {} if is_last else {test: cost for test, cost in costs.items() if test not in self._passed_over}
        return Options(np.hstack([plans.priced[:, :, 0], plans.losses[:, :, 0]]), costs)

    def _results(self, context: Context, columns: tuple[int, ...]) -> tuple[list[int], Results]:
        """Return the possible results of measuring some columns, after the order of the columns in them."""
        likelihoods = self.policy.model.likelihoods
        assert likelihoods is not None
        history, partners = {j: cells for j, cells in enumerate(context) if cells}, self._memory.partners
        bearing = tuple(
            cells if any(j in partners[each] for each in columns) else () for j, cells in enumerate(context)
        )
        if bearing != context:  # other contexts then share the work
            return self.results(bearing, columns)
        order, states = list[int](), len(self.policy.states)
        joined = Results(np.ones((states, 1)), np.empty((0, 1)), np.empty((2, 0, 1)))
        for measured, prospect in likelihoods.predictive(history, columns).items():
            is_kept = self._is_kept(context, measured)
            ranges = _RANGES_IF_REMEMBERED if is_kept.any() else self._ranges if len(columns) == 1 else _RANGES
            results = results_of(prospect, ranges, self._cuts)
            if len(measured) > 1:
                results = coarsened(results, _MOST_OUTCOMES, np.zeros(len(measured), bool))
            order += measured
            joined = together(joined, results)
            most = _MOST_OUTCOMES if len(order) > 1 else joined.chances.shape[1]
            joined = coarsened(joined, most, self._is_kept(context, order))
        self.is_whole &= joined.is_fine
        return order, joined

    def _is_kept(self, context: Context, columns: Sequence[int]) -> Flags:
        """Return which of these columns would have their next value remembered."""
        return np.array([self._memory.is_split[j] or (self._memory.keeps_first[j] and not context[j]) for j in columns])

    def _branching(self, context: Context, columns: tuple[int, ...]) -> Branching[Context]:
        order, results = self.results(context, columns)
        cells = results.cells * self._is_kept(context, order)[:, None]
        _, firsts, codes = np.unique(hashed(cells.T), return_index=True, return_inverse=True)
        following = defaultdict[Context, list[Ints]](list)
        for code, first in enumerate(firsts):
            history = dict(enumerate(context)) | {
                j: (*context[j], float(x)) for j, x in zip(order, cells[:, first], strict=True)
            }
            following[self._memory.context(history)].append(np.flatnonzero(codes == code))
        return Branching(results.chances, [(each, np.concatenate(parts)) for each, parts in following.items()])

    @cached_property
    def _cuts(self) -> list[float]:
        """The numbers in the rules' conditions. A range of results that spanned one might straddle a rule."""
        return [number for rule in self.policy.problem.rules.values() for number in numbers_in(rule.when)]

    @cached_property
    def _open_tests(self) -> list[int]:
        return [t for t in np.flatnonzero(~self._case.failed[:, 0]).tolist() if self.measured(self.start, t)]

    @cached_property
    def _ranges(self) -> int:
        is_alone = len(self._open_tests) == 1 and self._tests[self._open_tests[0]].once and not self._to_observe
        return _RANGES_ALONE if is_alone else _RANGES

    def _weakest_tests(self) -> set[int]:
        """Return the tests that are weighed only as a case's one last step, as their subsets are too many to search.

        They are those that are done once and tell least for their cost.
        """
        once = [test for test in self._open_tests if self._tests[test].once]
        if len(once) <= _MOST_TESTS_DONE_ONCE:
            return set()
        self.is_whole = False
        told = {test: _usual_step(self._test_branching(self.start, test).chances) ** 2 for test in once}
        return set(sorted(once, key=lambda test: self._tests[test].cost / (told[test] or 1e-300))[_TESTS_SEARCHED:])

    def _resolution(self) -> Resolution:
        """Return how deep to follow beliefs exactly, and the finest lattice that the limit on a plan's size allows."""
        searched = [test for test in self._open_tests if test not in self._passed_over]
        tests, chances = (
            [self._tests[t] for t in searched],
            [self._test_branching(self.start, t).chances for t in searched],
        )
        sizes, states = [each.shape[1] for each in chances], len(self.policy.states)
        if not tests or (
            not self._passed_over
            and all(test.once for test in tests)
            and _finite_size(sizes) <= _EXACT_RESULTS_IF_FINITE
        ):
            return Resolution(math.inf, 1, 0, True)
        regret = float(np.ptp(self._case.losses.acting, axis=0).max()) + float(self._case.losses.prices.sum())
        reach = math.log(max(regret, 1e-300) / max(min(test.cost for test in tests), 1e-9 * regret, 1e-300))
        reach = max(reach, 0) + _BEYOND_ANY_TEST
        # Each state in turn may lead, and the odds of each other one against it range over the reach.
        nodes = 0.9 * MOST_RESULTS / sum(sizes) / 2.0 ** min(sum(test.once for test in tests), 100) / states
        spacing = max(reach / nodes ** (1 / (states - 1)), _FINEST_SPACING)
        if spacing > _WIDEST_SPACING:
            return Resolution(math.inf, 1, 0, True)
        depth = next(d for d in count() if math.comb(d + 1 + sum(sizes), d + 1) * sum(sizes) > _EXACT_RESULTS)
        is_fine = spacing <= min(
            _FINE_SPACING, min(_usual_step(each) or math.inf for each in chances) / _STEPS_IN_A_RESULT
        )
        return Resolution(depth, spacing, -reach, is_fine)


def _finite_size(sizes: Sequence[int]) -> float:
    """Return how many results the whole graph has, if tests with these numbers of results are done once each."""
    return sum(size / (size + 1) for size in sizes) * math.exp(min(sum(map(math.log1p, sizes)), 700))


def _usual_step(chances: Floats) -> float:
    """Return the mean change that a result makes to the log odds of some two states."""
    return float(chances.mean(axis=0) @ np.minimum(np.ptp(log(chances).clip(-700), axis=0), 10))


def alike_cases(policy: PolicyCore, memory: PlanMemory, cases: Cases) -> Iterator[tuple[StatedPlanner, Ints]]:
    """Return a planner for each set of cases that differ only in belief, with the rows in that set."""
    cells, losses, rows = cases.features.cells, cases.losses, len(cases.features)
    remembered = np.where(np.isnan(cells), np.inf, cells * memory.keeps_first[:, None])
    keys = [remembered, cases.failed, np.vstack(list(losses.acting))]
    keys += [each.amounts[None] for each in losses.constraints] + list(losses.permissions or ())
    if memory.is_ruled:
        read = (name for rule in policy.problem.rules.values() for name in rule.when.columns)
        keys += [cases.table.categories(name).codes[None] for name in read if not find(name, policy.problem.tested)]
    codes = hashed(np.vstack([each for each in keys if each.shape[1] == rows], dtype=float).T)
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, 1 + np.flatnonzero(np.diff(codes[order]))) if rows else []

    def planner(row: int) -> StatedPlanner:
        history = {j: [cell] for j, cell in enumerate(cells[:, row].tolist()) if not math.isnan(cell)}
        return StatedPlanner(policy, memory, cases.take(np.array([row])), history)

    return ((planner(group[0]), group) for group in groups)
