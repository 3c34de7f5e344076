"""A rule's risk, from how often it takes each action in each state. It is exact where that is cheap."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from leastloss.theory.belief import log
from leastloss.theory.distributions import Categorical, MultivariateNormal, Observable, Univariate
from leastloss.theory.quadratic_form import LogRatio
from leastloss.theory.regions import Chooser, Marginal, region_rates, regions
from leastloss.utils import Floats, Ints

_MOST_COMBINATIONS = 1_000_000
_MOST_COMBINATIONS_WITH_A_NUMBER = 64
_MOST_COLUMNS_OF_A_FORM = 20
_MOST_STATES_KEPT = 10  # beyond it, simulated cases are drawn anew for each rule
_DRAWS = 1_000_000  # over all states
_SEED = 0


class ActionRates(NamedTuple):
    """The rates at which a rule takes each action in each state.

    Its methods take a `prior` of shape (n_states,), and a `table` of losses of shape (n_actions, n_states).
    """

    chances: Floats
    """The rates, p(action | state): (n_states, n_actions)."""
    draws: int | None = None
    """The number of simulated cases per state, or None if the rates are exact."""

    def risk(self, prior: Floats, table: Floats) -> float:
        """Return the expected loss, Σ p(state) p(action | state) loss(action, state)."""
        return float(prior @ (self.chances * table.T).sum(axis=1))

    def standard_error(self, prior: Floats, table: Floats) -> float | None:
        """Return the risk's standard error from simulation, or None if it is exact."""
        if self.draws is None:
            return None
        deviations = table.T - (self.chances * table.T).sum(axis=1, keepdims=True)
        return float(np.sqrt(prior**2 @ (self.chances * deviations**2).sum(axis=1) / self.draws))


class Roc(NamedTuple):
    """The ROC curve of the rules that name the second of two states where its likelihood ratio is high enough."""

    rates: Floats
    """The chance of naming it in each state, at each corner of the curve: (2, n_corners)."""
    area: float
    is_simulated: bool = False

    @classmethod
    def of(cls, chances: Floats, log_ratios: Floats | None = None) -> "Roc":
        """Return the curve of some results, from their chances, (2, n_results), and any log ratios to rank them by."""
        is_possible = chances.any(axis=0)
        chances = chances[:, is_possible]
        ranks = np.diff(log(chances), axis=0)[0] if log_ratios is None else log_ratios[is_possible]
        codes = np.unique(-ranks.round(9), return_inverse=True)[1]
        sums = np.array([np.bincount(codes + 1, line).cumsum() for line in chances], float)
        first, second = rates = sums / sums[:, -1:]
        return cls(rates, float(np.diff(first) @ (second[1:] + second[:-1]) / 2), log_ratios is not None)


def range_chances(marginal: Marginal) -> Floats:
    """Return the chances of narrow ranges that cover one number: (n_states, n_ranges)."""
    return marginal.masses(np.concatenate([[-np.inf], marginal.grid(), [np.inf]]))


class Experiment:
    """All that some observables may show together. They are independent given the state.

    Results and counts are enumerated. For each combination of them, one further number is integrated over
    its regions. Anything else is simulated.
    """

    def __init__(self, observables: Sequence[Observable], states: int) -> None:
        joint, numbers = np.ones((states, 1)), []
        for observable in observables:
            chances = _enumerated(observable, _MOST_COMBINATIONS // joint.shape[1])
            if chances is None:
                numbers.append(observable)
            else:
                joint = (joint[:, :, None] * chances[:, None]).reshape(states, -1)
        self._observables, self._numbers, self._joint = observables, numbers, joint[:, joint.any(axis=0)]
        is_few = self._joint.shape[1] <= _MOST_COMBINATIONS_WITH_A_NUMBER
        self._marginal = _as_one_number(numbers) if numbers and is_few else None
        self._draws = max(_DRAWS // states // max(len(observables) // 4, 1), 10_000)

    def rates(self, rule: Chooser, actions: int) -> ActionRates:
        """Return the action rates of a rule that sees all the observables."""
        joint, marginal, draws = self._joint, self._marginal, self._draws
        if not self._numbers:
            return ActionRates(_sum_by_action(rule(log(joint))[0], joint, actions))
        if marginal is None:
            cases = self._kept_cases if len(joint) <= _MOST_STATES_KEPT else self._cases()
            rates = [_sum_by_action(rule(each)[0], np.full((1, draws), 1 / draws), actions) for each in cases]
            return ActionRates(np.vstack(rates), draws)

        def given(chances: Floats) -> Floats:
            intervals = regions(marginal, lambda evidence: rule(evidence + log(chances)))
            return (
                chances * region_rates(marginal, intervals, actions) if intervals else np.zeros((len(joint), actions))
            )

        return ActionRates(np.sum([given(chances[:, None]) for chances in joint.T], axis=0))

    def roc(self) -> Roc:
        """Return the ROC curve of two states."""
        if not self._numbers:
            return Roc.of(self._joint)
        if self._marginal is None:
            with np.errstate(invalid="ignore"):
                log_ratios = np.concatenate([second - first for first, second in self._kept_cases])
            return Roc.of(np.repeat(np.eye(2), self._draws, axis=1), log_ratios)
        curve = Roc.of((self._joint[:, :, None] * range_chances(self._marginal)[:, None]).reshape(2, -1))
        normals = as_normals(self._observables)
        return curve if normals is None else curve._replace(area=LogRatio.of(normals).roc_area())

    def _cases(self) -> Iterator[Floats]:
        """Yield the evidence of each state's cases, which are drawn with a fixed seed: (n_states, n_draws)."""
        rng = np.random.default_rng(_SEED)
        for state in range(len(self._joint)):
            yield reduce(np.add, (each.log_prob(each.draw(state, self._draws, rng)) for each in self._observables))

    @cached_property
    def _kept_cases(self) -> list[Floats]:
        return list(self._cases())


def as_normals(observables: Sequence[Observable]) -> list[MultivariateNormal] | None:
    """Return the observables as multivariate normals, or None unless all are normal."""
    found = [each.normal if isinstance(each, Univariate) else each for each in observables]
    normals = [each for each in found if isinstance(each, MultivariateNormal)]
    return normals if len(normals) == len(found) else None


def _enumerated(observable: Observable, most: int) -> Floats | None:
    """Return the probability of each result, (n_states, n_results), or None unless there are at most `most`."""
    if isinstance(observable, Categorical):
        return observable.chances if observable.chances.shape[1] <= most else None
    if isinstance(observable, Univariate) and (counts := observable.counts(most)) is not None:
        return np.asarray(np.exp(observable.log_prob(counts[None])))
    return None


def _as_one_number(numbers: Sequence[Observable]) -> Marginal | None:
    """Return the distribution of one number that is sufficient for all of these, or None if none is known.

    Normals whose covariance is the same in every state have one when their whitened means lie on a line,
    as two always do. The distance along that line is then normal with variance 1. With other normals and two states,
    it is the log likelihood ratio.
    """
    from scipy.stats import norm

    if len(numbers) == 1 and isinstance(numbers[0], Univariate):
        return numbers[0]
    if (independent := as_normals(numbers)) is None:
        return None
    if (columns := sum(each.means.shape[1] for each in independent)) == 1:
        return independent[0].univariate()
    whitened = []
    for normals in independent:
        if not np.allclose(normals.covariances, normals.covariances[0], rtol=1e-12, atol=0):
            return LogRatio.of(independent) if len(normals.means) == 2 and columns <= _MOST_COLUMNS_OF_A_FORM else None
        factor = np.linalg.cholesky(normals.covariances[0])
        whitened.append(np.linalg.solve(factor, (normals.means - normals.means[0]).T))
    _, sizes, directions = np.linalg.svd(np.vstack(whitened), full_matrices=False)
    return None if (sizes[1:] > 1e-9 * sizes[0]).any() else Univariate(tuple(map(norm, sizes[0] * directions[0])))


def _sum_by_action(chosen: Ints, chances: Floats, actions: int) -> Floats:
    """Return the chances of results, (n_states, n_results), summed by the action chosen: (n_states, n_actions).

    A result that only states of prior 0 can give has no action, and no bearing on the risk.
    """
    return np.array([np.bincount(chosen + 1, line, actions + 1)[1:] for line in chances], float)
