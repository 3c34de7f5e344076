"""Aversion to risk, as an exponential utility.

With a risk tolerance R, an amount x has the disutility exp(x / R), and the action of least expected disutility is
taken. That is again a table of losses, so the Bayes rule is unchanged. The certain equivalent of a gamble is the sure
amount with the same expected disutility: R log E exp(x / R). A sure cost c adds c to it, as it multiplies every
disutility by exp(c / R).
"""

from typing import NamedTuple

import numpy as np

from leastloss.utils import Floats

WIDEST_SPAN = 500
"""The most risk tolerances by which one row's amounts may differ, so that no disutility overflows."""
LARGEST_EXPONENT = 650.0


class Utility(NamedTuple):
    """The conversion between amounts and disutilities. Without a risk tolerance the two are the same.

    Rows run along the last axis of every array that is passed to a method.
    """

    tolerance: float | None = None
    origins: Floats | float = 0.0
    """The amount whose disutility is 1 in each row: (n_rows or 1,). It changes no choice."""

    def of(self, amounts: Floats) -> Floats:
        """Return the disutility of each amount."""
        return amounts if self.tolerance is None else self.plus(np.ones(1), amounts - self.origins)

    def plus(self, disutilities: Floats, cost: Floats | float) -> Floats:
        """Return the disutilities once a further sure cost is paid."""
        if self.tolerance is None:
            return disutilities + cost
        with np.errstate(over="ignore"):
            return np.asarray(np.minimum(disutilities * np.exp(cost / self.tolerance), np.exp(LARGEST_EXPONENT)))

    def certain_equivalent(self, expected: Floats) -> Floats:
        """Return the sure amount that is as bad as each expected disutility."""
        if self.tolerance is None:
            return expected
        with np.errstate(divide="ignore", invalid="ignore"):
            amounts = self.origins + self.tolerance * np.log(expected)
        # An action that surely gives 0 must not show the rounding of the exponential and its logarithm.
        return np.where(np.abs(amounts) < 1e-14 * (np.abs(self.origins) + self.tolerance), 0.0, amounts)

    def saving(self, expected: Floats, reduction: Floats) -> Floats:
        """Return the sure amount that it is worth to lower each expected disutility by this much."""
        if self.tolerance is None:
            return reduction
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(0.0 - self.tolerance * np.log1p(-np.minimum(reduction / expected, 1 - 1e-16)))
