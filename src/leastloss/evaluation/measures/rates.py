"""Rates among held-out rows, with 95% intervals that respect weights, groups and a stated prior.

Each end of an interval imagines one extra case on its own side, and is a quantile of the beta curve with the mean and
variance that the rate then has. For independent rows of equal weight that is the Clopper–Pearson interval.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastloss.evaluation.bootstrap import TAIL, Interval, PowerSums, WeightedSample
from leastloss.utils import Flags, Floats, Ints


class Estimate(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    interval: Interval


def cell_sums(sample: WeightedSample, kinds: Ints, kind_count: int, values: Floats) -> PowerSums:
    """Return the power sums of the values in each cell: a state with a kind, such as an action: (n_rows,) each."""
    cells = sample.states * kind_count + kinds
    return replace(sample, states=cells, case_shares=sample.case_shares.repeat(kind_count)).power_sums(values)


@dataclass(frozen=True, eq=False)
class CrossTable:
    """Rows by state and kind, from `cell_sums`. Any mask of cells broadcasts to (n_states, n_kinds)."""

    sums: PowerSums
    case_shares: Floats
    """The share of all cases that a row of weight 1 stands for: (n_states,)."""
    stratified: bool
    """Whether chance plays no part in how common each state is."""

    @cached_property
    def weights(self) -> Floats:
        """The weight in each cell: (n_states, n_kinds)."""
        return self.sums.weights.reshape(len(self.case_shares), -1)

    def rate(self, hits: Flags | bool, among: Flags | bool = True) -> Estimate | None:
        """Return the share of the cases in the cells `among` that are in the cells `hits`; None if there are none."""
        among = np.broadcast_to(among, self.weights.shape) & (self.case_shares > 0)[:, None]
        if not self.weights[among].sum() > 0:
            return None
        rate, pulls = self._pulls(self.weights, hits & among, among)
        pulls = pulls.ravel()
        effect = self._design_effect(self.sums.powers[:, 0] @ pulls**2, self.sums.cluster_weights @ pulls, among)
        high = self._upper(hits & among, among, effect)
        return Estimate(rate, (min(1 - self._upper(among & ~(hits & among), among, effect), rate), max(high, rate)))

    def design_effect_of_means(self) -> float:
        """Return how many times the groups and weights multiply the variance of the sum of the states' mean values."""
        weights, kinds = np.maximum(self.weights.sum(axis=1), 1e-100), self.weights.shape[1]
        means = self.sums.totals.reshape(self.weights.shape).sum(axis=1) / weights
        centred, pulls = self.sums.about(means.repeat(kinds)), 1 / weights.repeat(kinds)
        squares = np.maximum(centred.powers[:, 2], 0) @ pulls**2
        return self._design_effect(squares, centred.cluster_sums @ pulls, np.ones(self.weights.shape, bool))

    def _pulls(self, weights: Floats, hits: Flags, among: Flags) -> tuple[float, Floats]:
        """Return a rate under these weights, and its slope in the weight of each cell: (n_states, n_kinds)."""
        shares = self.case_shares[:, None] * among
        total = (shares * weights).sum()
        rate = float(min((shares * weights * hits).sum() / total, 1))
        pulls = shares * (hits - rate) / total
        if self.stratified:
            pulls -= ((pulls * weights).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-300))[:, None]
        return rate, pulls

    def _design_effect(self, squares: Floats, by_cluster: Floats, among: Flags) -> float:
        """Return how many rows are worth one independent row, widened as Student's t is if the clusters are few.

        `squares` is Σ weight × pull² of the lone rows and of the clustered ones, and `by_cluster` each cluster's pull.
        """
        from scipy.special import stdtrit

        sizes, lone = self.sums.cluster_weights @ among.ravel(), self.sums.powers[0, 0] @ among.ravel()
        if not sizes.any():
            return 1.0
        # Rows that all have one outcome cannot show how alike those of a case are, so they are taken to be copies.
        if not squares.sum() > 1e-12 / self.weights.sum() ** 2 or (cases := lone + np.count_nonzero(sizes)) < 2:
            return float(max(((sizes**2).sum() + lone) / (sizes.sum() + lone), 1))
        # The interval allows for few rows already, so only the excess for few cases counts (Korn and Graubard).
        counts = np.array([cases, max(cases, sizes.sum() + lone)])
        for_cases, for_rows = stdtrit(counts - 1, TAIL) ** 2 * counts / (counts - 1)
        return float(max((squares[0] + (by_cluster**2).sum()) / squares.sum(), 1) * for_cases / for_rows)

    def _upper(self, hits: Flags, among: Flags, design_effect: float) -> float:
        """Return the upper end of a rate's interval. The extra case is of the state whose rows stand for most."""
        from scipy.special import betaincinv

        weights = self.weights.copy()
        weights.flat[(self.case_shares[:, None] * hits).argmax()] += design_effect * hits.any()
        rate, pulls = self._pulls(weights, hits, among)
        variance = design_effect * (weights * pulls**2).sum()
        if not (0 < rate < 1 and variance > 1e-30):
            return rate
        count = rate * (1 - rate) / variance
        return float(betaincinv(count * rate, count * (1 - rate), 1 - TAIL))


def ratio(top: Estimate, bottom: Estimate) -> Estimate:
    """Return the ratio of two independent rates, of which the `bottom` is above 0.

    On the log scale, each end of the interval lies as far off as the two rates' own ends do in quadrature (MOVER).
    """
    (low, high), (least, most), value = top.interval, np.maximum(bottom.interval, 1e-300), top.value / bottom.value
    if not low > 0:
        return Estimate(value, (0.0, float(high / least)))
    down = np.hypot(np.log(top.value / low), np.log(most / bottom.value))
    up = np.hypot(np.log(high / top.value), np.log(bottom.value / least))
    return Estimate(value, (float(value * np.exp(-down)), float(value * np.exp(min(up, 700)))))
