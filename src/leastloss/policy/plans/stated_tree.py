"""The first steps of a stated problem's plan, as a tree."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from leastloss.policy.plans.conditions import WHERE_BEST, chances_text, range_text
from leastloss.policy.plans.stated import Context, StatedPlanner
from leastloss.tables import Column
from leastloss.theory.belief import log
from leastloss.theory.plans.results import Results, hashed
from leastloss.theory.plans.tree import Plan, PlanNode
from leastloss.utils import Floats, Ints, Message, either, joined

_MOST_NODES = 60
_SIZE_IF_BELIEFS_DIFFER = 10  # the nodes that such a test counts for, as what follows it is hard to read
_MOST_TIMES_SHOWN = 3  # for one test along one path
_MOST_BELIEFS, _MERGED_WITHIN = 200, 0.01
_MOST_RESULTS_APART = 8
# The most beliefs at which to ask the planner, in all and if each takes a whole search; and in how many contexts.
_MOST_ASKED, _MOST_SEARCHES, _MOST_CONTEXTS = 100_000, 8, 400
_SLIGHT_SHARE = 1e-12


@dataclass
class _Branch:
    """The cases that come to one step by one path. Where results are numbers, their beliefs differ."""

    node: PlanNode
    masses: dict[Context, Floats]
    """The joint probability of each state and each belief, by context: (n_states, n_beliefs)."""
    test: int | None
    """The test to do here; -1 to stop, and None to observe what is free."""
    path: tuple[int, ...]
    """The tests that were done on the way."""
    branches: list["_Branch"] = field(default_factory=list)

    def frozen(self) -> PlanNode:
        return replace(self.node, branches=tuple(each.frozen() for each in self.branches))


def stated_plan(planner: StatedPlanner, belief: Floats, known: Sequence[int], to_observe: Sequence[int] = ()) -> Plan:
    """Return the plan from a belief, (n_states,), when some columns are `known` and others are still `to_observe`."""
    builder, start = _Builder(planner, known, tuple(to_observe)), {planner.start: belief[:, None]}
    step = int(builder.steps(planner.start, belief[:, None])[0])
    first, is_best, disutility = builder.split(start, None)[0] if to_observe else start, True, 0.0
    for context, each in first.items():
        masses = _merged(each, max(_MOST_SEARCHES // len(first), 1)) if planner.planner.was_cut_short else each
        solution = planner.planner.solve(context, masses / masses.sum(axis=0))
        disutility, is_best = disutility + float((solution.losses * masses).sum()), is_best and solution.is_best
    root = _Branch(PlanNode(None, 1.0), start, None, ()) if to_observe else builder.branch(None, start, step, ())
    waiting, size = [(0.0, 0, root)], 1
    while waiting and size < _MOST_NODES:
        parent = heapq.heappop(waiting)[2]
        if parent.test is None or (parent.test >= 0 and parent.path.count(parent.test) < _MOST_TIMES_SHOWN):
            parent.branches = list(builder.branches(parent))
            for branch in parent.branches:
                size += 1 if sum(each.shape[1] for each in branch.masses.values()) <= 1 else _SIZE_IF_BELIEFS_DIFFER
                heapq.heappush(waiting, (-branch.node.share, size, branch))
    loss = planner.planner.utility.certain_equivalent(np.array([disutility])).item()
    return Plan(loss + 0.0, root.frozen(), is_best and planner.is_whole)


@dataclass
class _Builder:
    """A maker of branches. It asks the planner at each belief, so the tree is what `ask` would say along each path."""

    planner: StatedPlanner
    known: Sequence[int]
    to_observe: tuple[int, ...]
    asked: int = 0
    """The number of beliefs at which a test might pay, and the planner has been asked."""

    def steps(self, context: Context, masses: Floats) -> Ints:
        """Return the test to do at each belief, or else -1 less the action: (n_beliefs,)."""
        beliefs = masses / masses.sum(axis=0)
        tests = self.planner.planner.solve(context, beliefs).steps
        actions = self.planner.losses(context).choose(np.ascontiguousarray(beliefs)).actions
        return np.where(tests >= 0, tests, -1 - actions)

    def branch(self, when: str | None, masses: dict[Context, Floats], step: int, path: tuple[int, ...]) -> _Branch:
        """Return the branch of the cases that take this step."""
        policy, share = self.planner.policy, min(float(sum(each.sum() for each in masses.values())), 1.0)
        if step < 0:
            return _Branch(PlanNode(when, share, action=policy.actions[-1 - step]), {}, -1, path)
        panels = self.planner.panels
        seen = {*self.known, *(column for test in path for column in panels[test])}
        is_repeat = bool(seen & set(self.planner.measured(next(iter(masses)), step)))
        node = PlanNode(when, share, list(policy.problem.tests)[step], is_repeat=is_repeat)
        return _Branch(node, {context: _merged(each) for context, each in masses.items()}, step, path)

    def split(
        self, masses: dict[Context, Floats], test: int | None
    ) -> tuple[dict[Context, Floats], Ints, list[Results]]:
        """Return the masses after a test, the result behind each of them in order, and the lists of results."""
        parts, lists = defaultdict[Context, list[tuple[Floats, Ints]]](list), list[Results]()
        for context, before in masses.items():
            columns = self._columns(context, test)
            chances, contexts = self.planner.branching(context, columns)
            lists.append(self.planner.results(context, columns)[1])
            for following, results in contexts:
                after = (before[:, :, None] * chances[:, None, results]).reshape(len(before), -1)
                is_possible = after.sum(axis=0) > 0
                parts[following].append((after[:, is_possible], np.tile(results, before.shape[1])[is_possible]))
        joined = {context: np.hstack([after for after, _ in each]) for context, each in parts.items()}
        behind = np.concatenate([results for each in parts.values() for _, results in each])
        return {context: after for context, after in joined.items() if after.size}, behind, lists

    def branches(self, parent: _Branch) -> Iterator[_Branch]:
        """Yield a branch for each step that may follow. Few results that lead to one test get a branch each.

        It yields none where that would take too long.
        """
        planner = self.planner.planner
        if len(parent.masses) > _MOST_CONTEXTS // _MOST_RESULTS_APART:
            return
        masses, behind, lists = self.split(parent.masses, parent.test)
        if len(masses) > _MOST_CONTEXTS:
            return
        asked = sum(int(planner.stopping(context, (m / m.sum(axis=0)).T)[1].sum()) for context, m in masses.items())
        if self.asked + asked > (_MOST_SEARCHES if planner.was_cut_short else _MOST_ASKED):
            return
        self.asked += asked
        steps = np.concatenate([self.steps(context, each) for context, each in masses.items()])
        results, joint = lists[0], np.hstack(list(masses.values()))
        is_one_list = all(np.array_equal(each.ranges, results.ranges) for each in lists)
        by_result = is_one_list and len(np.unique(behind)) == len(np.unique([behind, steps], axis=1).T)
        is_few = by_result and results.chances.shape[1] <= _MOST_RESULTS_APART
        groups = np.where((steps >= 0) & is_few, behind, -1) * (steps.max() - steps.min() + 1) + steps
        first = next(iter(parent.masses))
        order = self.planner.results(first, self._columns(first, parent.test))[0]
        columns = [self.planner.policy.columns[j] for j in order]
        rare = self.planner.policy.rare_state
        chances = joint[rare] / joint.sum(axis=0)
        rank = behind if by_result else chances
        path = parent.path if parent.test is None else (*parent.path, parent.test)
        for group in sorted(np.unique(groups), key=lambda each: rank[groups == each].min()):
            is_in = groups == group
            if joint[:, is_in].sum() < _SLIGHT_SHARE * joint.sum():
                continue
            when = _results_text(columns, results, np.unique(behind[is_in])) if by_result else None
            if when is None and len(joint) == 2:
                when = chances_text(self.planner.policy.states[rare], chances, is_in)
            flags = np.split(is_in, np.cumsum([each.shape[1] for each in masses.values()])[:-1])
            kept = {context: each[:, f] for (context, each), f in zip(masses.items(), flags, strict=True) if f.any()}
            yield self.branch(when or WHERE_BEST, kept, int(steps[is_in][0]), path)

    def _columns(self, context: Context, test: int | None) -> tuple[int, ...]:
        return self.to_observe if test is None else self.planner.measured(context, test)


def _merged(masses: Floats, most: int = _MOST_BELIEFS) -> Floats:
    """Return the masses, (n_states, n_beliefs), with close beliefs merged until there are at most so many."""
    logs, spacing = np.maximum(log(masses / masses.max(axis=0)), -50), _MERGED_WITHIN
    merged = masses
    while merged.shape[1] > most:
        codes = np.unique(hashed(np.round(logs / spacing).T), return_inverse=True)[1]
        merged, spacing = np.array([np.bincount(codes, line) for line in masses], float), 2 * spacing
    return merged


def _results_text(columns: Sequence[Column], results: Results, chosen: Ints) -> str | None:
    """Return the condition that some results meet, or None if it has no short form."""
    lows, highs = results.ranges[..., chosen]
    if np.isnan(lows).any():
        return None
    if len(columns) > 1:
        if len(chosen) > _MOST_RESULTS_APART or (lows != highs).any():
            return None
        each = (zip(columns, cells, strict=True) for cells in lows.T)
        ways = [_all_of(f"{c.name} = {_value(c, x)}" for c, x in pairs) for pairs in each]
        return reduce(lambda first, second: Message("{first}, or {second}", first=first, second=second), ways)
    (column,), (lows,), (highs,) = columns, lows, highs
    if column.categories:
        return joined([f"{column.name} =", either(_value(column, code) for code in lows)])
    starts, ends = np.diff(chosen, prepend=-2) > 1, np.diff(chosen, append=chosen[-1] + 2) > 1
    lows = np.where(chosen == 0, -np.inf, lows)
    highs = np.where(chosen == results.chances.shape[1] - 1, np.inf, highs)
    is_count = bool((results.ranges[0, 0, 1:] != results.ranges[1, 0, :-1]).all())
    runs = zip(lows[starts], highs[ends], strict=True)
    return either(range_text(column.name, low, high, is_count, "{:,.4g}") for low, high in runs)


def _all_of(conditions: Iterable[str]) -> str:
    return reduce(lambda first, second: Message("{first} and {second}", first=first, second=second), conditions)


def _value(column: Column, cell: float) -> str:
    return column.categories[int(cell)] if column.categories else f"{cell:g}"
