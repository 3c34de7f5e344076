"""What further tests may show under a learned model, found by putting simulated cases to it.

A test moves the model's posterior of a simulated case from p to p′, and p′ / p is then the likelihood of that result
in each state. So a test is worth what the model that decides would make of it: little if others foretell it, and
much as the second of two that tell only together. The ratios of many cases are merged into a few results.

The cases that count are those like the patient: in the same component of the joint distribution, by what is known.
Among them, how far a test moves the odds is taken to depend on which tests were done, and not on what they showed.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from leastloss.jit.threads import kernel
from leastloss.models.base import Model
from leastloss.policy.core import PolicyCore
from leastloss.policy.plans.cases import panels
from leastloss.tables import Features
from leastloss.theory.plans.point_based import TWO_STATE_POINTS, SubsetGraph
from leastloss.utils import Flags, Floats, Ints, log_softmax

MOST_TESTS_AHEAD = 6
"""The most open tests of which all subsets are weighed."""
_SHORTLIST = 4
_CASES_FROM_ALL = 20  # so that a small component borrows from the others
_RESULTS, _POINTS, _BINS = 24, 128, 400
_LEAST_CHANCE, _LEAST_DIVERGENCE = 1e-12, 0.2
_NEWTON_STEPS, _CLOSE = 4, 0.02
_MOST_FLOATS_KEPT = 8_000_000

Value = TypeVar("Value")


class Prospects(NamedTuple):
    """What the tests may show to the cases that have the same columns known, and the same tests open."""

    first: list[Floats]
    """The chance of each result in each state, (n_results, n_states), for each test if it is done now."""
    ahead: tuple[int, ...]
    """The tests that may be combined."""
    graph: SubsetGraph
    """The subsets of those."""


@dataclass
class _Cache:
    """Results that are kept until they come to too many numbers."""

    values: dict[Hashable, Any] = field(default_factory=dict)
    size: int = 0

    def get(self, key: Hashable, size: int, make: Callable[[], Value]) -> Value:
        """Return the value for a key, which is made if need be and holds about `size` numbers."""
        if (value := self.values.get(key)) is None:
            if self.size > _MOST_FLOATS_KEPT:
                self.values, self.size = {}, 0
            self.values[key] = value = make()
            self.size += size
        return value


class SimulatedCases:
    """As many simulated cases of each state, and what a model makes of them. Get them from `simulated_cases`."""

    def __init__(self, model: Model, states: int) -> None:
        self._model, self._posteriors, self._prospects = weakref.proxy(model), _Cache(), _Cache()
        self.features: Features = model.simulate()
        self.states: Ints = np.repeat(np.arange(states), len(self.features) // states)
        self._size = states * len(self.states)

    def posterior(self, known: Flags) -> Floats:
        """Return the posteriors under an even prior, (n_states, n_cases), from the `known` cells: (n_columns,)."""

        def make() -> Floats:
            return np.asarray(np.exp(log_softmax(self._model.evidence(self._only(known)))) + _LEAST_CHANCE)

        return self._posteriors.get(known.tobytes(), self._size, make)

    def gives_result(self, policy: PolicyCore, test: int, lacking: Sequence[int]) -> Flags:
        """Return the cases in which a test gives the columns that are `lacking`, as often as it did in training."""
        share = np.mean([policy.columns[j].blank_share for j in lacking] or [0])
        count = int((self.states == 0).sum())
        ranks = np.random.default_rng(test).permutation(count) if share else np.arange(count)
        return np.tile(ranks + 0.5 > share * count, self.states[-1] + 1)

    def prospects(self, policy: PolicyCore, known: Flags, is_open: Flags, component: int) -> Prospects:
        """Return the prospects of a case by its `known` cells, its open tests and its `telling_components`."""
        key = known.tobytes(), is_open.tobytes(), component, *policy.problem.tests.values(), policy.log_prior.tobytes()
        edges = (ahead := _tests_ahead(int(is_open.sum()))) * 2**ahead // 2
        size = _RESULTS * (edges * _POINTS // 2 + (edges + len(is_open)) * len(policy.states))
        return self._prospects.get(key, size, lambda: self._made(policy, known, is_open, component))

    def _made(self, policy: PolicyCore, known: Flags, is_open: Flags, component: int) -> Prospects:
        lacking = [[j for j in panel if not known[j]] for panel in panels(policy)]
        works = [self.gives_result(policy, test, columns) for test, columns in enumerate(lacking)]
        whole = self.posterior(known | np.isin(np.arange(len(known)), [j for each in lacking for j in each]))
        weights = np.ones(len(self.states))
        if component >= 0:
            weights = self._memberships(known)[component] + _CASES_FROM_ALL / len(self.states)

        @cache
        def knowing(*tests: int) -> Floats:
            more = known.copy()
            more[[j for test in tests for j in lacking[test]]] = True
            return self.posterior(more) if component < 0 else _tempered(self.posterior(more), whole, weights)

        now = knowing()
        first = [_results(now, np.where(w, knowing(t), now), weights) for t, w in enumerate(works)]
        ahead = np.flatnonzero(is_open).tolist()
        if (size := _tests_ahead(len(ahead))) < len(ahead):
            # A test that tells only together with another shows its worth when it is the last to be done.
            fees = [test.cost for test in policy.problem.tests.values()]
            every = self.posterior(np.ones(len(known), bool))
            but_one = {t: self.posterior(~np.isin(np.arange(len(known)), lacking[t])) for t in ahead}
            last = {t: _distance(but_one[t], every, weights * works[t]) for t in ahead}
            worths = {t: max(_distance(now, knowing(t), weights * works[t]), last[t]) for t in ahead}
            ahead = sorted(sorted(ahead, key=lambda t: (fees[t] + 1e-100) / (worths[t] + 1e-100))[:size])
        subsets = range(2**size)
        after = [knowing(*(t for bit, t in enumerate(ahead) if done >> bit & 1)) for done in subsets]
        for bit, t in enumerate(ahead):
            for done in (done for done in subsets if done >> bit & 1 and not works[t].all()):
                after[done] = np.where(works[t], after[done], after[done ^ 1 << bit])
        chances = {
            (done, bit): _results(after[done], after[done | 1 << bit], weights) if done else first[t]
            for done in subsets
            for bit, t in enumerate(ahead)
            if not done >> bit & 1
        }
        points = [TWO_STATE_POINTS if len(now) == 2 else _points(each, weights, policy) for each in after]
        return Prospects(first, tuple(ahead), SubsetGraph(size, points, chances))

    def _memberships(self, known: Flags) -> Floats:
        """Return each case's chance of each component, by the `known` cells: (n_components, n_cases)."""

        def make() -> Floats:
            return np.asarray(self._model.responsibilities(self._only(known))[1])

        return self._posteriors.get((known.tobytes(),), 8 * self._size, make)

    def _only(self, known: Flags) -> Features:
        return self.features.only(np.append(known, np.zeros(len(self.features.texts), bool)))


_SIMULATED = weakref.WeakKeyDictionary[Model, SimulatedCases]()


def simulated_cases(policy: PolicyCore, model: Model) -> SimulatedCases:
    """Return a model's simulated cases, which are kept for as long as it is."""
    return _SIMULATED.get(model) or _SIMULATED.setdefault(model, SimulatedCases(model, len(policy.states)))


def telling_components(model: Model, features: Features) -> Ints:
    """Return the component to which each row's cells point most, or -1 if they hardly point to any: (n_rows,).

    That is the greatest term r log(r / share) in the divergence of the responsibilities r from the shares.
    """
    shares, chances = model.responsibilities(features)
    terms = chances * np.log((chances + _LEAST_CHANCE) / shares[:, None])
    return np.where(terms.max(axis=0) > _LEAST_DIVERGENCE, terms.argmax(axis=0), -1)


def _tests_ahead(count: int) -> int:
    """Return how many of so many open tests may be combined."""
    return count if count <= MOST_TESTS_AHEAD else _SHORTLIST


def _distance(before: Floats, after: Floats, weights: Floats) -> float:
    """Return Σ weight × the squared Hellinger distance between two posteriors of each case: (n_states, n_cases)."""
    return float(((np.sqrt(before) - np.sqrt(after)) ** 2).sum(axis=0) @ weights)


def _tempered(posterior: Floats, whole: Floats, weights: Floats) -> Floats:
    """Return posteriors raised to the power at which they best predict those with all results: (n_states, n_cases).

    A model may be right on average, and yet too unsure in one component. A further test would then seem to tell
    something there, although it only lifts that doubt. The power is found by Newton's method.
    """
    logs, power = np.log(posterior), 1.0
    wanted = (whole * logs).sum(axis=0) @ weights
    for _ in range(_NEWTON_STEPS):
        means = (terms := posterior * logs).sum(axis=0)
        step = (wanted - means @ weights) / (((terms * logs).sum(axis=0) - means**2) @ weights + 1e-3 * weights.sum())
        if abs(step) < _CLOSE:
            break
        posterior = np.exp((power := min(max(power + step, 0.5), 3)) * logs)
        posterior /= posterior.sum(axis=0)
    return np.maximum(posterior, _LEAST_CHANCE)


def _points(posterior: Floats, weights: Floats, policy: PolicyCore) -> Floats:
    """Return the beliefs of some of the cases under the policy's prior, most of them in doubt: (n_points, n_states)."""
    beliefs = posterior * policy.prior.probabilities[:, None]
    beliefs /= beliefs.sum(axis=0)
    running = np.cumsum(weights * (1.01 - (beliefs**2).sum(axis=0)))
    return np.ascontiguousarray(beliefs.T[np.searchsorted(running, (np.arange(_POINTS) + 0.5) / _POINTS * running[-1])])


def _results(before: Floats, after: Floats, weights: Floats) -> Floats:
    """Return the chance of a few results in each state, (n_results, n_states), from how the cases' posteriors moved."""
    return merged_results(weighted_ratios(before, after, weights), _RESULTS)


@kernel
def weighted_ratios(before: Floats, after: Floats, weights: Floats) -> Floats:
    """Return each case's likelihoods, after / before, times how much it counts. All three are (n_states, n_cases).

    A case counts by its weight and by the doubt that it was in, since a test matters only there. With two states,
    cases of nearly the same ratio are added up, which leaves far fewer.
    """
    states, count = before.shape
    ratios = np.zeros((states, _BINS + 1 if states == 2 else count))
    for i in range(count):
        square, place = 0.0, i
        for s in range(states):
            square += before[s, i] ** 2
        if states == 2:
            share = after[0, i] * before[1, i] / (after[0, i] * before[1, i] + after[1, i] * before[0, i])
            place = int((np.sqrt(share) - np.sqrt(1 - share) + 1) * _BINS / 2 + 0.5) if 0 <= share <= 1 else 0
        weight = weights[i] * max(1 - square, _LEAST_CHANCE)
        for s in range(states):
            ratios[s, place] += weight * after[s, i] / before[s, i]
    return ratios


@kernel
def merged_results(ratios: Floats, most: int) -> Floats:
    """Return the chances of at most so many results, (n_results, n_states), from likelihoods: (n_states, n_cases).

    Each result gathers the cases that are nearest to one of them, which is chosen greedily as in k-means++.
    """
    states, count = ratios.shape
    roots, masses = np.zeros((states, count)), np.zeros(count)
    for i in range(count):
        for s in range(states):
            masses[i] += ratios[s, i]
        for s in range(states if masses[i] else 0):
            roots[s, i] = np.sqrt(ratios[s, i] / masses[i])
    gaps, owners, used, new = np.full(count, 4.0), np.zeros(count, np.int64), 0, np.empty(count)
    while used < most:
        centre, widest = -1, 0.0
        for i in range(count):
            if masses[i] * gaps[i] > widest and gaps[i] > 1e-14:
                centre, widest = i, masses[i] * gaps[i]
        if centre < 0:
            break
        new[:] = 0
        for s in range(states):
            middle = roots[s, centre]
            for i in range(count):
                new[i] += (roots[s, i] - middle) ** 2
        for i in range(count):
            owners[i] = used if new[i] < gaps[i] else owners[i]
            gaps[i] = min(new[i], gaps[i])
        used += 1
    chances = np.zeros((used, states))
    for s in range(states):
        total = 0.0
        for i in range(count):
            chances[owners[i], s] += ratios[s, i]
            total += ratios[s, i]
        for result in range(used):
            chances[result, s] /= total
    return chances
