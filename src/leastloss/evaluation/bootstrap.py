"""A mean over held-out rows at the stated prior, and its 95% interval.

The interval is a Bayesian bootstrap's, with one imagined extra row at the worst value for the upper end
and one at the best for the lower. For a rate of errors that is the Clopper–Pearson interval, so it holds
where only a few costly errors were seen, or none. The bootstrap is not simulated: the mean's first three
cumulants are sums over the rows, and the ends are quantiles of the gamma curve that has them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import Any, Self

import numpy as np

from leastloss.models.training_set import Clusters
from leastloss.utils import Floats, Ints

TAIL = 0.025
Interval = tuple[float, float]
Bounds = tuple[Floats, Floats]
"""The least and the most that a figure might be in each state and row: each (n_states or 1, n_rows or 1)."""


@dataclass(frozen=True)
class PowerSums:
    """The power sums of one figure's deviations d from an origin per state. Those of two blocks of rows add."""

    origins: Floats
    """The value from which deviations are measured: (n_states,)."""
    powers: Floats
    """Σ w dᵖ for p from 0 to 3, of the rows that are cases of their own and of those in clusters: (2, 4, n_states)."""
    cluster_weights: Any
    """Σ w in each cluster, as a sparse array: (n_clusters, n_states)."""
    cluster_sums: Any
    """Σ w d in each cluster, as a sparse array: (n_clusters, n_states)."""

    def __add__(self, other: Self) -> Self:
        origins = np.where(self.weights > 0, self.origins, other.origins)
        a, b = self.about(origins), other.about(origins)
        weights, sums = a.cluster_weights + b.cluster_weights, a.cluster_sums + b.cluster_sums
        return type(self)(origins, a.powers + b.powers, weights, sums)

    def __neg__(self) -> Self:
        powers = self.powers * np.array([1, -1, 1, -1])[:, None]
        return replace(self, origins=-self.origins, powers=powers, cluster_sums=-self.cluster_sums)

    @property
    def weights(self) -> Floats:
        """The weight of each state: (n_states,)."""
        return np.asarray(self.powers[:, 0].sum(axis=0))

    @property
    def totals(self) -> Floats:
        """Σ w × the figure: (n_states,)."""
        return np.asarray(self.powers[:, 1].sum(axis=0) + self.weights * self.origins)

    def about(self, origins: Floats) -> Self:
        """Return the same sums about other origins, by the binomial theorem."""
        step = self.origins - origins
        powers = [sum(comb(p, q) * step ** (p - q) * self.powers[:, q] for q in range(p + 1)) for p in range(4)]
        sums = self.cluster_sums + self.cluster_weights * step
        return replace(self, origins=origins, powers=np.stack(powers, axis=1), cluster_sums=sums)

    def interval(self, case_shares: Floats, stratified: bool, least: Floats, most: Floats) -> tuple[float, float]:
        """Return the 95% interval of the figure's mean.

        `case_shares` and `stratified` are as in `WeightedSample`. `least` and `most` bound the values that rows might
        have had: (n_states, n_rows or 1).
        """
        return -(-self)._upper(case_shares, stratified, -least) + 0.0, self._upper(case_shares, stratified, most)

    def _upper(self, case_shares: Floats, stratified: bool, most: Floats) -> float:
        """Return the upper end of the interval."""
        from scipy import special, stats

        mean, weights = float(case_shares @ self.totals), self.weights
        sizes = weights if stratified else np.full(len(weights), weights.sum())
        centres = self.totals / np.maximum(weights, 1e-300) if stratified else np.full(len(weights), mean)
        second, third, design_effect = self.about(centres)._moments(case_shares)
        # Where the worst value differs by row, an excess is met in proportion to its size: Σ e² / Σ e.
        excess = np.maximum(most - centres[:, None], 0)
        excess = (excess**2).sum(axis=1) / np.maximum(excess.sum(axis=1), 1e-300)
        extra = (case_shares * excess * design_effect * sizes / (sizes + design_effect)).max()
        spread = np.sqrt(second + extra**2)
        if not spread > 0:
            return mean
        # The bootstrap's weights are exponential, with a third cumulant of 2.
        quantile = stats.pearson3.isf(TAIL, 2 * (third + extra**3) / spread**3)
        small_sample = special.stdtrit(max(self._cases - 1, 1), TAIL) / special.ndtri(TAIL)
        return float(max(min(mean + extra + spread * quantile * small_sample, most.max()), mean))

    @cached_property
    def _cases(self) -> float:
        """The number of independent cases."""
        return float(self.powers[0, 0].sum() + np.count_nonzero(self.cluster_weights.sum(axis=1)))

    def _moments(self, case_shares: Floats) -> tuple[float, float, float]:
        """Return Σ z² and Σ z³ over independent cases, where z is a case's pull on the mean, and the design effect."""
        pulls, squares = self.cluster_sums @ case_shares, np.maximum(self.powers[:, 2], 0) @ case_shares**2
        # The costly cases may by luck be the small ones, so the sum is at least what it would be if size said nothing
        # of a cluster's mean (Korn and Graubard).
        sizes = self.cluster_weights.sum(axis=1)
        means = pulls[sizes > 0] / sizes[sizes > 0]
        of_clusters = max((pulls**2).sum(), (sizes**2).sum() * (means**2).sum() / max(len(means), 1))
        second = (of_clusters + squares[0]) * self._cases / max(self._cases - 1, 1)
        third = (pulls**3).sum() + self.powers[0, 3] @ case_shares**3
        unclustered, rows_per_case = squares.sum(), self.weights.sum() / self._cases
        design_effect = np.clip(second / unclustered, 1, rows_per_case) if unclustered > 0 else rows_per_case
        return second, third, max(float(design_effect), 1.0)


@dataclass(frozen=True)
class WeightedSample:
    """The weights by which held-out rows stand for the cases that a policy will meet.

    The `values` passed to any method are (n_rows,).
    """

    states: Ints
    """Each row's true state: (n_rows,)."""
    weights: Floats
    """Each row's held-out weight: (n_rows,)."""
    clusters: Clusters
    case_shares: Floats
    """The share of all cases that a row of weight 1 stands for: (n_states,)."""
    stratified: bool
    """Whether the prior is stated, so that chance plays no part in how common each state is."""

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of all cases: (n_rows,)."""
        return self.weights * self.case_shares[self.states]

    @property
    def rates(self) -> Floats:
        """Each state's share of all cases: (n_states,)."""
        return np.bincount(self.states, self.shares, len(self.case_shares)).astype(float)

    def take(self, rows: Ints, weights: Floats) -> Self:
        """Return the sample of the rows with these indices, under new weights of the same shape."""
        return replace(self, states=self.states[rows], weights=weights, clusters=self.clusters.take(rows))

    def mean(self, values: Floats) -> float:
        """Return the mean of the values over all cases."""
        return float((self.shares * values).sum())

    def by_state(self, values: Floats | float) -> Floats:
        """Return Σ weight × value over the rows of each state: (n_states,)."""
        return np.bincount(self.states, self.weights * values, len(self.case_shares)).astype(float)

    def power_sums(self, values: Floats) -> PowerSums:
        """Return the power sums of the values about each state's mean."""
        from scipy.sparse import csr_array

        (codes, is_whole), n_states = self.clusters, len(self.case_shares)
        origins = self.by_state(values) / np.maximum(self.by_state(1.0), 1e-300)
        deviations, is_clustered = values - origins[self.states], is_whole[codes]
        terms = np.cumprod([self.weights, deviations, deviations, deviations], axis=0)
        bins = is_clustered * n_states + self.states
        powers = np.array([np.bincount(bins, each, 2 * n_states) for each in terms], float)
        cells = codes[is_clustered], self.states[is_clustered]
        by_cluster = (csr_array((each[is_clustered], cells), (len(is_whole), n_states)) for each in terms[:2])
        return PowerSums(origins, powers.reshape(4, 2, n_states).transpose(1, 0, 2), *by_cluster)
