"""A stand-in for a learned belief about a number, whose true distribution is known."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.special import expit, ndtr, ndtri

import leastloss as ll
from leastloss.api import NumberPolicy
from leastloss.formulas.formula import formula_kinds
from leastloss.tables import Column


@dataclass(frozen=True)
class LogNormals:
    """x = median × exp(0.4 z), which is known by its quantiles at 129 levels, as a learned belief is."""

    medians: np.ndarray

    def __len__(self):
        return len(self.medians)

    def take(self, rows):
        return replace(self, medians=self.medians[rows])

    def mean(self):
        return self.medians * np.exp(0.08)

    def quantiles(self, levels):
        levels = np.asarray(levels, float)
        return self.medians * np.exp(0.4 * ndtri(levels if levels.ndim == 2 else levels[:, None]))

    def cdf(self, values, inclusive=True):
        return ndtr(np.log(np.maximum(values, 1e-300) / self.medians) / 0.4)

    def outcomes(self):
        levels = expit(np.sinh(np.linspace(-3, 3, 257)))
        chances = np.diff(levels[1::2], prepend=0, append=1)
        return self.quantiles(levels[::2]), np.tile(chances[:, None], len(self))


class MedianModel:
    name = "median"

    def belief(self, features):
        return LogNormals(np.nan_to_num(features.cells[0], nan=50))

    def terms(self, features):
        return {(0,): self.belief(features).mean() - 50, (): np.zeros(len(features))}

    def reads_weekday(self, column):
        return False

    def unseen_is_evidence(self, column):
        return False


@pytest.fixture
def lognormal():
    """Makes the policy of a problem whose state x is log-normal about the column `median`."""

    def lognormal(**keys):
        problem = ll.Problem("x", **keys)
        kinds, columns = (
            formula_kinds(problem.formulas_over(()), {}, None),
            (Column("median", "number", is_stated=True),),
        )
        return NumberPolicy(problem, (), np.array([1000.0]), columns, MedianModel(), kinds)

    return lognormal
