"""The best plan of tests, by backward induction over the beliefs that their results may lead to.

The beliefs form a graph, in which paths that reach the same belief are merged. So a test that can be repeated makes
cycles, and the plan is a sequential test. Each node holds the loss of its plan in every state:

    α(state) = cost + Σ over results of p(result | state) × α of the next node,

or else the loss of the action that it stops with. Starting from stopping everywhere, each node in turn takes the step
that is best at its own belief, until none improves. An α is always the loss of a plan that could really be followed.

No test is worth more than perfect information, so the graph ends wherever that is worth less than the cheapest test.
Even so it may be endless. Beyond a given depth, beliefs are therefore rounded to a lattice of log odds. That can only
move a choice which was nearly a tie, and the lattice's nodes then serve every case.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from leastloss.jit import threads
from leastloss.theory.belief import log
from leastloss.theory.plans.results import EXACT_SPACING, hashed
from leastloss.theory.utility import Utility
from leastloss.utils import Flags, Floats, Ints

Context = TypeVar("Context", bound=Hashable)
"""All that bears on a plan besides the belief, such as which tests have been used up."""

MOST_RESULTS = 400_000
"""The most results, over all the beliefs and tests in its graph, that one plan weighs."""
_MOST_EXPANSIONS = 3000  # of one test in one context; each has a fixed cost in time
_MOST_PRODUCTS = 1_000_000_000  # over all the sweeps of one graph
_NEGLIGIBLE = 1e-9
_TIE, _SETTLED = 1e-10, 1e-14  # as shares of the size of a node's loss


class SearchTooLongError(Exception):
    """The signal that plans from many beliefs would take too long, as each reaches the limit on its size."""


class Branching(NamedTuple, Generic[Context]):
    """What may come of one test in one context."""

    chances: Floats
    """The probability of each result in each state: (n_states, n_results)."""
    contexts: Sequence[tuple[Context, Ints]]
    """Each context that may follow, with the results that lead to it."""


class Options(NamedTuple):
    """What can be done in one context."""

    losses: Floats
    """Each way to stop: its disutility in each state with prices, and then without: (n_ways, 2 × n_states)."""
    costs: Mapping[int, float]
    """The cost of each test that may be ordered, by its index."""
    least: Floats
    """The least disutility with prices that any plan from here could end with, in each state: (n_states,)."""


class Resolution(NamedTuple):
    """How finely beliefs are told apart."""

    exact_depth: float
    """The number of tests through which a case's own beliefs are followed exactly."""
    spacing: float
    """The distance in log odds between the lattice's beliefs."""
    floor: float
    """The log odds below which the lattice does not tell beliefs apart."""
    is_fine: bool
    """Whether rounding to the lattice loses next to nothing."""


class Solution(NamedTuple):
    """The best plans from some beliefs."""

    steps: Ints
    """The test to start with, or -1 to stop: (n_beliefs,)."""
    losses: Floats
    """The plan's disutility in each state, with the tests' costs and without prices: (n_states, n_beliefs)."""
    is_best: bool


@dataclass
class Planner(Generic[Context]):
    """A solver of plans under one table of losses. It keeps what it has found out about the lattice."""

    options: Callable[[Context], Options]
    branching: Callable[[Context, int], Branching[Context]]
    utility: Utility
    resolution: Resolution
    solved: dict[int, Floats] = field(default_factory=dict)
    """The α of each node of the lattice that has been solved, by its hash."""
    numbers: dict[Context, int] = field(default_factory=dict)
    """A number for each context, for use in hashes."""
    was_cut_short: bool = False
    """Whether any search has reached the limit on its size. Each further belief may then take as long."""

    def solve(self, context: Context, beliefs: Floats, gives_up: bool = False) -> Solution:
        """Return the best plan from each belief, (n_states, n_beliefs). No plan depends on the other beliefs.

        If it `gives_up`, it raises `SearchTooLongError` as soon as one belief's search is cut short.
        """
        parts, start, size = list[Solution](), 0, 1
        is_open = self.stopping(context, beliefs.T)[1]
        order = np.append(np.flatnonzero(is_open), np.flatnonzero(~is_open))
        while start < len(order):
            some = order[start : start + size] if is_open[order[start]] else order[start:]
            graph = _Graph(self)
            solution = graph.solve(context, beliefs[:, some].T)
            if graph.is_cut_short and len(some) > 1:  # each belief must get the search that it would get alone
                size = max(len(some) // 4, 1)
                continue
            if graph.is_cut_short and gives_up:
                raise SearchTooLongError
            parts.append(solution)
            self.was_cut_short |= graph.is_cut_short
            start += len(some)
            size = 1 if graph.is_cut_short else max(len(some) * MOST_RESULTS // (2 * graph.result_count + 1), 1)
        steps, losses, are_best = zip(*parts, strict=True)
        back = np.argsort(order)
        return Solution(np.concatenate(steps)[back], np.hstack(losses)[:, back], all(are_best))

    def stopping(self, context: Context, beliefs: Floats) -> tuple[Ints, Flags]:
        """Return the best way to stop at each belief, (n_beliefs, n_states), and whether any test might pay there."""
        losses, costs, least = self.options(context)
        expected = (losses[:, : beliefs.shape[1]] - least) @ beliefs.T
        ways, regret = expected.argmin(axis=0), expected.min(axis=0)
        if not costs:
            return ways, np.zeros(len(ways), bool)
        perfect = self.utility.saving(regret + beliefs @ least, regret)
        is_open = (perfect > min(costs.values())) & (regret > _NEGLIGIBLE * expected.max(axis=0))
        return ways, is_open


class _Nodes(NamedTuple):
    """Some nodes of one context that are yet to be expanded."""

    ids: Ints
    beliefs: Floats
    """The belief at each: (n_nodes, n_states)."""
    roots: Ints
    """The root that each belongs to, or -1 if it is on the lattice."""


class _Graph(Generic[Context]):
    """The beliefs that some roots may lead to, with the tests between them."""

    def __init__(self, planner: Planner[Context]) -> None:
        self.result_count, self.is_cut_short = 0, False
        self._planner, self._size = planner, 0
        self._alphas, self._beliefs = list[Floats](), list[Floats]()
        self._ids, self._on_lattice, self._stops = dict[int, int](), list[int](), dict[Context, int]()
        self._waiting = defaultdict[Context, list[_Nodes]](list)
        # For each test at each node: the node, the test, the start of its children and of its chances, and their count.
        self._choices, self._costs = list[Ints](), list[Floats]()
        self._children, self._chances, self._chance_count = list[Ints](), list[Floats](), 0

    def solve(self, context: Context, beliefs: Floats) -> Solution:
        """Return the best plans from these roots, (n_roots, n_states)."""
        planner, (count, states) = self._planner, beliefs.shape
        ways, is_open = planner.stopping(context, beliefs)
        ids = self._add(planner.options(context).losses[ways], beliefs)
        self._waiting[context].append(_Nodes(ids[is_open], beliefs[is_open], ids[is_open]))
        for depth, (following, nodes) in self._layers():
            self._expand(following, nodes, depth)
        alphas, steps = np.vstack(self._alphas), np.full(self._size, -1)
        if self._choices:
            self.is_cut_short |= not _improve(alphas, steps, np.vstack(self._beliefs), *self._arrays())
        if not self.is_cut_short:
            planner.solved.update(zip(self._on_lattice, alphas[[self._ids[k] for k in self._on_lattice]], strict=True))
        is_best = not self.is_cut_short and (planner.resolution.is_fine or not self._on_lattice)
        return Solution(steps[:count], alphas[:count, states:].T, is_best)

    def _layers(self) -> Iterator[tuple[int, tuple[Context, _Nodes]]]:
        """Yield the nodes to expand, nearest the roots first, with the depth of their children."""
        depth = 0
        while self._waiting and not self.is_cut_short:
            layer, self._waiting, depth = self._waiting, defaultdict(list), depth + 1
            for context, parts in layer.items():
                if len((nodes := _Nodes._make(map(np.concatenate, zip(*parts, strict=True)))).ids):
                    yield depth, (context, nodes)

    def _expand(self, context: Context, nodes: _Nodes, depth: int) -> None:
        """Add every test that may be ordered at these nodes, and the nodes that its results lead to."""
        count, states = nodes.beliefs.shape
        for test, cost in self._planner.options(context).costs.items():
            is_spent = self.result_count > MOST_RESULTS or len(self._choices) > _MOST_EXPANSIONS + depth * 10
            if is_spent and depth > 1:
                self.is_cut_short = True
                return
            chances, contexts = self._planner.branching(context, test)
            if count * chances.shape[1] > 2 * MOST_RESULTS and depth > 1:
                self.is_cut_short = True
                return
            children = np.empty((count, chances.shape[1]), np.intp)
            for following, results in contexts:
                joint = (nodes.beliefs[:, None] * chances.T[results]).reshape(-1, states)
                beliefs = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
                roots = np.repeat(
                    nodes.roots if depth <= self._planner.resolution.exact_depth else [-1] * count, len(results)
                )
                children[:, results] = self._nodes_at(following, beliefs, roots).reshape(count, -1)
            starts = self.result_count + np.arange(count) * children.shape[1]
            fields = np.broadcast_arrays(nodes.ids, test, starts, self._chance_count, children.shape[1])
            self._choices.append(np.column_stack(fields))
            self._costs.append(np.full(count, cost))
            self._children.append(children.ravel())
            self._chances.append(np.tile(chances.T, 2))
            self.result_count, self._chance_count = (
                self.result_count + children.size,
                self._chance_count + len(chances.T),
            )

    def _nodes_at(self, context: Context, beliefs: Floats, roots: Ints) -> Ints:
        """Return the node for each belief, (n_beliefs, n_states), adding those that are new."""
        planner, losses = self._planner, self._planner.options(context).losses
        if context not in self._stops:
            self._stops[context] = int(self._add(losses, np.zeros((len(losses), beliefs.shape[1])))[0])
        ways, is_open = planner.stopping(context, beliefs)
        ids: Ints = self._stops[context] + ways
        if not is_open.any():
            return ids
        beliefs, roots, resolution = beliefs[is_open], roots[is_open], planner.resolution
        is_exact, logs = roots[:, None] >= 0, log(beliefs / beliefs.max(axis=1, keepdims=True))
        points = np.round(
            np.where(is_exact, logs / EXACT_SPACING, np.maximum(logs, resolution.floor) / resolution.spacing)
        )
        number = planner.numbers.setdefault(context, len(planner.numbers))
        hashes = hashed(np.column_stack([points, roots, np.full(len(roots), number)]))
        distinct, firsts, codes = np.unique(hashes, return_index=True, return_inverse=True)
        found = np.array([self._ids.get(each, -1) for each in distinct.tolist()])
        new, keys = firsts[found < 0], distinct[found < 0].tolist()
        beliefs = np.where(is_exact[new], beliefs[new], np.exp(np.minimum(points[new] * resolution.spacing, 0)))
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        alphas, is_unsolved = losses[planner.stopping(context, beliefs)[0]], np.ones(len(new), bool)
        for at in np.flatnonzero(roots[new] < 0).tolist():
            self._on_lattice.append(keys[at])
            if (known := planner.solved.get(keys[at])) is not None:
                alphas[at], is_unsolved[at] = known, False
        found[found < 0] = added = self._add(alphas, beliefs)
        self._ids.update(zip(keys, added.tolist(), strict=True))
        self._waiting[context].append(_Nodes(added[is_unsolved], beliefs[is_unsolved], roots[new][is_unsolved]))
        ids[is_open] = found[codes]
        return ids

    def _add(self, alphas: Floats, beliefs: Floats) -> Ints:
        """Add nodes, and return their ids."""
        self._alphas.append(alphas)
        self._beliefs.append(beliefs)
        self._size += len(alphas)
        return np.arange(self._size - len(alphas), self._size)

    def _arrays(self) -> tuple[Ints, Floats, Floats, Ints, Floats]:
        """Return the tests between the nodes, as `_improve` takes them."""
        choices, costs, utility = np.vstack(self._choices), np.concatenate(self._costs), self._planner.utility
        order = np.argsort(-choices[:, 0], kind="stable")
        fees = utility.plus(np.zeros(len(costs)), costs[order])
        factors = utility.plus(np.ones(len(costs)), costs[order]) if utility.tolerance else np.ones(len(costs))
        return choices[order], fees, factors, np.concatenate(self._children), np.vstack(self._chances)


@threads.kernel
def _improve(
    alphas: Floats,
    steps: Ints,
    beliefs: Floats,
    choices: Ints,
    fees: Floats,
    factors: Floats,
    children: Ints,
    chances: Floats,
) -> bool:
    """Sweep the nodes until none finds a better plan, filling `alphas` and `steps`, and return whether that came about.

    A node's `choices` lie together, and the nodes run from last to first, so a graph with no cycle needs one sweep.
    Paying for a test multiplies a disutility by its factor, and adds its fee. Ties go to stopping, then to the first.
    """
    states, stops = beliefs.shape[1], alphas.copy()
    best, trial = np.empty(2 * states), np.empty(2 * states)
    for _ in range(max(_MOST_PRODUCTS // (len(children) * 2 * states), 3)):
        has_changed, at = False, 0
        while at < len(choices):
            node, least, held, size = choices[at, 0], 0.0, 0.0, 0.0
            for s in range(states):
                least += beliefs[node, s] * stops[node, s]
                held += beliefs[node, s] * alphas[node, s]
                size += beliefs[node, s] * abs(alphas[node, s])
            steps[node] = -1
            while at < len(choices) and choices[at, 0] == node:
                trial[:] = 0.0
                for result in range(choices[at, 4]):
                    child, line = children[choices[at, 2] + result], choices[at, 3] + result
                    for s in range(2 * states):
                        trial[s] += chances[line, s] * alphas[child, s]
                value = 0.0
                for s in range(2 * states):
                    trial[s] = trial[s] * factors[at] + fees[at]
                    value += beliefs[node, s] * trial[s] if s < states else 0.0
                if value < least - _TIE * size:
                    least, steps[node] = value, choices[at, 1]
                    for s in range(2 * states):
                        best[s] = trial[s]
                at += 1
            if steps[node] >= 0 and least < held - _SETTLED * size:
                has_changed = True
                for s in range(2 * states):
                    alphas[node, s] = best[s]
        if not has_changed:
            return True
    return False
