"""A mean over held-out rows at the stated prior, and its 95% interval.

The interval is a Bayesian bootstrap's, with one imagined extra row at the worst value for the upper end
and one at the best for the lower. For a rate of errors that is the Clopper–Pearson interval, so it holds
where only a few costly errors were seen, or none. The bootstrap is not simulated: the mean's first three
cumulants are sums over the rows, and the ends are quantiles of the gamma curve that has them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastloss.arrays import Floats, Ints
from leastloss.models.folds import Units

_TAIL = 0.025


@dataclass(frozen=True)
class Sample:
    """How held-out rows stand for the cases that a policy will meet."""

    states: Ints
    weights: Floats
    units: Units
    case_shares: Floats
    """Per state: the share of all cases that one of its rows stands for."""
    stratified: bool
    """The prior is stated, so chance plays no part in how common each state is."""

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of all cases."""
        return self.weights * self.case_shares[self.states]

    def mean(self, values: Floats) -> float:
        return float((self.shares * values).sum())

    def interval(self, values: Floats, least: Floats, most: Floats) -> tuple[float, float]:
        """`least` and `most` are the values that each row might have had, as states by rows or by 1."""
        return -self._upper(-values, -least) + 0.0, self._upper(values, most)

    def _upper(self, values: Floats, most: Floats) -> float:
        from scipy import stats

        count = len(self.case_shares)
        strata = np.arange(count) if self.stratified else np.zeros(count, int)
        sizes = np.bincount(strata[self.states], self.weights, count)[strata]
        centres = np.bincount(strata[self.states], self.weights * values, count)[strata] / np.maximum(sizes, 1e-300)
        pulls = self.case_shares[self.states] * (values - centres[self.states])
        second, third, clustering = self._moments(pulls)
        # Where the worst value differs by row, an excess is met in proportion to its size: Σ e² / Σ e.
        excess = np.maximum(most - centres[:, None], 0)
        excess = (excess**2).sum(axis=1) / np.maximum(excess.sum(axis=1), 1e-300)
        extra = (self.case_shares * excess * clustering * sizes / (sizes + clustering)).max()
        spread = np.sqrt(second + extra**2)
        if not spread > 0:
            return self.mean(values)
        # The bootstrap's weights are exponential, with a third cumulant of 2.
        quantile = stats.pearson3.isf(_TAIL, 2 * (third + extra**3) / spread**3)
        small_sample = stats.t.isf(_TAIL, max(self._cases - 1, 1)) / stats.norm.isf(_TAIL)
        upper = self.mean(values) + extra + spread * quantile * small_sample
        return float(max(min(upper, most.max()), self.mean(values)))

    @cached_property
    def _cases(self) -> float:
        """How many independent cases there are."""
        weights = np.bincount(self.units.codes, self.weights, len(self.units.whole))
        return float(np.where(self.units.whole, weights > 0, weights).sum())

    def _moments(self, pulls: Floats) -> tuple[float, float, float]:
        """Σ z² and Σ z³ over independent cases, where z is a case's pull on the mean; and the design effect."""
        codes, whole = self.units
        joined = np.bincount(codes, self.weights * pulls, len(whole))[whole]
        loose = self.weights * ~whole[codes]
        second = ((joined**2).sum() + (loose * pulls**2).sum()) * self._cases / max(self._cases - 1, 1)
        third = (joined**3).sum() + (loose * pulls**3).sum()
        unclustered, rows_per_case = (self.weights * pulls**2).sum(), self.weights.sum() / self._cases
        clustering = np.clip(second / unclustered, 1, rows_per_case) if unclustered > 0 else rows_per_case
        return second, third, max(float(clustering), 1.0)
