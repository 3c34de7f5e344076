"""A model whose likelihoods the user states. It needs no rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from leastloss.models.base import History, Model
from leastloss.tables import Features
from leastloss.theory.belief import log
from leastloss.theory.distributions import Categorical, MultivariateNormal, Observable, Univariate
from leastloss.theory.value_of_information import Prospect
from leastloss.utils import Floats

_MOST_COUNTS = 100_000


class Factor(NamedTuple):
    """One stated likelihood, and the columns that it is of."""

    observable: Observable
    columns: tuple[int, ...]
    copy_chance: float
    """The chance that a repeat merely copies the first result."""

    def measurement(self, history: History, number: int) -> Floats:
        """Return the cells of one measurement, (n_columns,), with NaN where unknown.

        The nth values given for the columns belong together, and `number` counts from 0.
        """
        seen = [history.get(column, ()) for column in self.columns]
        return np.array([cells[number] if number < len(cells) else np.nan for cells in seen])

    def given(self, history: History) -> "Factor":
        """Return the factor of the next measurement. Where rates come from counts, earlier results bear on them."""
        if not isinstance(self.observable, Categorical):
            return self
        return self._replace(observable=self.observable.after(history.get(self.columns[0], ()), self.copy_chance))


@dataclass(frozen=True, eq=False)
class StatedModel(Model):
    """A model of stated factors. They are independent given the state, so their log likelihoods add."""

    factors: tuple[Factor, ...]
    state_count: int
    name: str = "stated"

    def evidence(self, features: Features) -> Floats:
        total = np.zeros((self.state_count, len(features)))
        for factor in self.factors:
            total += factor.observable.log_prob(features.cells[list(factor.columns)])
        return total

    @property
    def likelihoods(self) -> Self:
        return self

    def marginal(self, column: int) -> Observable:
        """Return the distribution of one column alone in each state."""
        observable, columns, _ = self._factor(column)
        if isinstance(observable, MultivariateNormal):
            return observable.only(np.equal(columns, column)).univariate()
        return observable

    def draw(self, state: int, count: int, rng: np.random.Generator) -> Floats:
        """Return simulated cases of one state: (n_columns, count)."""
        draws = [factor.observable.draw(state, count, rng) for factor in self.factors]
        return np.vstack([np.empty((0, count)), *draws])

    def _factor(self, column: int) -> Factor:
        return next(factor for factor in self.factors if column in factor.columns)

    def log_likelihood(self, history: History, column: int, cell: float) -> Floats:
        """Return the log likelihood of one more observation, given those before it: (n_states,)."""
        factor, earlier = self._factor(column).given(history), history.get(column, ())
        observable, before = factor.observable, factor.measurement(history, len(earlier))
        after = np.where(np.equal(factor.columns, column), cell, before)
        logs = observable.log_prob(after[:, None])[:, 0]
        if len(factor.columns) > 1:
            return logs - observable.log_prob(before[:, None])[:, 0]
        return repeat_logs(logs, factor.copy_chance, cell == earlier[0], observable.is_discrete) if earlier else logs

    def predictive(self, history: History, columns: Sequence[int]) -> dict[tuple[int, ...], Prospect]:
        """Return what may come of measuring these columns next, by the columns of each independent measurement."""
        prospects: dict[tuple[int, ...], Prospect] = {}
        for factor in (each.given(history) for each in self.factors):
            numbers = np.array([len(history.get(c, ())) if c in columns else -1 for c in factor.columns])
            for number in np.unique(numbers[numbers >= 0]).tolist():
                measured = tuple(compress(factor.columns, numbers == number))
                if isinstance(observable := factor.observable, MultivariateNormal):
                    known = factor.measurement(history, number)
                    is_known = ~np.isnan(known)
                    means, covariances = observable.conditional(is_known, numbers == number, known[is_known, None])
                    prospects[measured] = [(1, MultivariateNormal(means[:, :, 0], covariances))]
                elif number and factor.copy_chance:
                    prospects[measured] = _repeat(factor, history[factor.columns[0]][0])
                else:
                    prospects[measured] = [(1, observable)]
        return prospects


def repeat_logs(logs: Floats, copy_chance: float, is_same: bool, is_discrete: bool) -> Floats:
    """Return the log likelihood of a repeat, from that of a fresh result. Both are (n_states,).

    p(repeat | state) = c × [it equals the first result] + (1 - c) × p(result | state)

    A continuous measurement repeats itself exactly only by being a copy, which says nothing new.
    """
    if not copy_chance:
        return logs
    copied, fresh = log(np.array([copy_chance * is_same, 1 - copy_chance]))
    return np.full_like(logs, copied) if is_same and not is_discrete else np.logaddexp(copied, fresh + logs)


def _repeat(factor: Factor, first: float) -> Prospect:
    """Return what may come of repeating a one-column observation that may copy its first result."""
    observable, chance = factor.observable, factor.copy_chance
    if isinstance(observable, Categorical):
        is_first = np.arange(observable.chances.shape[1]) == first
        return [(1, Categorical(chance * is_first + (1 - chance) * observable.chances))]
    if (results := observable.counts(_MOST_COUNTS) if isinstance(observable, Univariate) else None) is None:
        return [(1 - chance, observable), (chance, None)]
    results = np.union1d(results, first)
    chances = chance * (results == first) + (1 - chance) * np.exp(observable.log_prob(results[None]))
    return [(1, Categorical(chances, results))]
