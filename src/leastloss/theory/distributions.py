"""The distributions that a user can state for an observation, one per state.

All three classes take `cells` of shape (n_columns, n_rows), in which NaN is unknown.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from leastloss.theory.belief import log
from leastloss.theory.tabulated import FAMILIES, FARTHEST_COUNT, Summed, Tabulated
from leastloss.utils import Flags, Floats, patterns

# Further out, in standard deviations, a square loses the means to rounding and all states would tie.
# The posterior there has long been settled, so such a value is drawn in to this distance.
_FARTHEST = 1e6
_NEGLIGIBLE = 1e-15
_WIDEST_COUNTS = 1_000_000
_SLIGHTEST_TAIL = 1e-100


@dataclass(frozen=True, eq=False)
class Categorical:
    """An observation with one of a few results. A cell is the result's index."""

    is_discrete = True

    chances: Floats
    """The probability of each result: (n_states, n_results)."""
    counts: Floats | None = None
    """The count that each result stands for, if the results are counts: (n_results,)."""
    concentrations: Floats | None = None
    """If the chances are a Dirichlet's means, the sum of its parameters: (n_states,). Infinite where they are exact."""

    def after(self, results: Sequence[float], copy_chance: float) -> "Categorical":
        """Return the distribution of a fresh result, given a case's earlier ones. They share any unknown chances.

        With α = chances × concentration, and n fresh results of each sort so far, it is (α + n) / Σ (α + n). A repeat
        that equals the first result may have been a copy, so this is averaged over how many of those were fresh.
        """
        if self.concentrations is None or not results:
            return self
        first, steps = int(results[0]), 1 / self.concentrations[:, None]
        if not copy_chance:
            tally = np.bincount(np.array(results, int), minlength=self.chances.shape[1]) * 1.0
            return Categorical((self.chances + tally * steps) / (1 + len(results) * steps))
        # For each state, the chance that j of the repeats that equal the first were fresh: (n_states, n_earlier).
        j, tally = np.arange(len(results)), np.zeros(self.chances.shape[1])
        weights, tally[first] = np.tile(j == 0, (len(steps), 1)) * 1.0, 1
        for result in map(int, results[1:]):
            seen = tally[result] + j * (result == first)
            weights, before = weights * (self.chances[:, [result]] + seen * steps), weights
            weights *= (1 - copy_chance) / (1 + (tally.sum() + j) * steps)
            if result == first:
                weights = np.roll(weights, 1, axis=1) + copy_chance * before
            else:
                tally[result] += 1
            totals = weights.sum(axis=1, keepdims=True)
            weights = np.where(totals > 0, weights / np.where(totals > 0, totals, 1), j == 0)
        weights /= 1 + (tally.sum() + j) * steps
        chances = (self.chances + tally * steps) * weights.sum(axis=1, keepdims=True)
        chances[:, first] += weights @ j * steps[:, 0]
        return Categorical(chances)

    def log_prob(self, cells: Floats) -> Floats:
        """Return log p(cell | state): (n_states, n_rows). A negative index is impossible in every state."""
        (codes,) = cells
        logs = log(self.chances)[:, np.nan_to_num(codes).astype(int)]
        return np.where(np.isnan(codes), 0, np.where(codes < 0, -np.inf, logs))

    def draw(self, state: int, count: int, rng: np.random.Generator) -> Floats:
        """Return simulated cells of one state: (1, count)."""
        return rng.choice(self.chances.shape[1], (1, count), p=self.chances[state]).astype(float)


@dataclass(frozen=True, eq=False)
class Univariate:
    """An observation of one number or one count, with a frozen SciPy distribution per state."""

    distributions: tuple[Any, ...]

    @property
    def is_discrete(self) -> bool:
        """Whether the values are counts, which have probabilities and not densities."""
        return hasattr(self.distributions[0], "pmf")

    @cached_property
    def normal(self) -> "MultivariateNormal | None":
        """The same distributions as one-column multivariate normals, or None unless all are normal."""
        if any(each.dist.name != "norm" for each in self.distributions):
            return None
        moments = np.array([(each.mean(), each.var()) for each in self.distributions])
        return MultivariateNormal(moments[:, :1], moments[:, 1:, None])

    @cached_property
    def support(self) -> tuple[float, float]:
        """The least and the greatest value that any state allows."""
        lows, highs = zip(*(each.support() for each in self.distributions), strict=True)
        return float(min(lows)), float(max(highs))

    def log_prob(self, cells: Floats) -> Floats:
        """Return the log probability or density of each cell in each state: (n_states, n_rows)."""
        if self.normal:
            return self.normal.log_prob(cells)
        (values,) = cells
        with np.errstate(all="ignore"):
            logs = [each.logpmf(values) if self.is_discrete else _logpdf(each, values) for each in self.distributions]
        return np.where(np.isnan(values), 0, np.where(np.isnan(logs), -np.inf, logs))

    def draw(self, state: int, count: int, rng: np.random.Generator) -> Floats:
        """Return simulated cells of one state: (1, count)."""
        return np.asarray(self.distributions[state].rvs((1, count), random_state=rng), float)

    def masses(self, edges: Floats) -> Floats:
        """Return the probability of a value above one edge and up to the next: (n_states, n_edges - 1)."""
        with np.errstate(all="ignore"):
            below = np.array([each.cdf(edges) for each in self._integrable])
            above = np.array([each.sf(edges) for each in self._integrable])
        return np.where(below[:, 1:] < 0.5, np.diff(below), -np.diff(above)).clip(0)

    @cached_property
    def _integrable(self) -> list[Any]:
        """Each distribution, or a table of it where SciPy has no sound and quick `cdf`."""
        if self.is_discrete:
            return [Summed(each) if Summed.suits(each) else each for each in self.distributions]
        return [
            Tabulated(each, _quartiles(each)) if each.dist.name in FAMILIES else each for each in self.distributions
        ]

    @cached_property
    def _count_ranges(self) -> list[tuple[float, float, float]]:
        """Each state's least count that is not negligibly rare, its median, and its greatest."""
        ranges = []
        for each, table in zip(self.distributions, self._integrable, strict=True):
            middle = (
                median if np.isfinite(median := table.median()) else each.mean().round()
            )  # SciPy's may fail if huge
            low, high = count_range(each, middle, FARTHEST_COUNT)
            ranges.append((low, float(middle), high))
        return ranges

    def grid(self) -> Floats:
        """Return increasing values that lie close together wherever any state has mass, and thin out far beyond."""
        return self._grid

    @cached_property
    def _grid(self) -> Floats:
        """The grid. Only normals are followed past any real chance, as other densities may underflow there."""
        with np.errstate(all="ignore"):
            parts = map(_counts_across, self._count_ranges) if self.is_discrete else map(_quantiles, self._integrable)
            inner = np.concatenate(list(parts))
        inner = inner[np.isfinite(inner)]
        farthest = 1e4 * (np.ptp(inner) or 1)
        reach = np.geomspace(farthest / 1e7, min(farthest, _WIDEST_COUNTS) if self.is_discrete else farthest, 300)
        reach = reach[:0] if any(isinstance(each, Tabulated) for each in self._integrable) else reach
        ends = [end for each in self.distributions for end in each.support() if np.isfinite(end)]
        points = np.clip(np.concatenate([inner, inner.min() - reach, inner.max() + reach, ends]), *self.support)
        points = np.unique(np.round(points) if self.is_discrete else points)
        if self.normal:
            return points
        with np.errstate(all="ignore"):
            logs = [(each.logpmf if self.is_discrete else each.logpdf)(points) for each in self.distributions]
            tails = np.fmax.reduce(logs) + log(np.abs(points - np.median(inner)) + self.is_discrete)
        kept = np.flatnonzero(tails > np.log(_SLIGHTEST_TAIL))
        return points[kept[0] : kept[-1] + 1] if len(kept) else points

    def counts(self, most: int) -> Floats | None:
        """Return every count that is not negligibly rare, or None if continuous or there are more than `most`."""
        if not self.is_discrete:
            return None
        lows, _, highs = zip(*self._count_ranges, strict=True)
        return np.arange(min(lows), max(highs) + 1) if max(highs) - min(lows) < min(most, _WIDEST_COUNTS) else None


def count_range(distribution: Any, median: float, farthest: float = _WIDEST_COUNTS) -> tuple[float, float]:
    """Return the least and the greatest count that are not negligibly rare, within this distance of the median.

    SciPy's own quantiles will not do: it finds some far ones by summing, without end.
    """
    least, most = distribution.support()
    steps = np.unique(np.geomspace(1, farthest, round(200 * np.log(farthest) / np.log(_WIDEST_COUNTS))).round())

    def reach(sign: int) -> float:
        matters = distribution.pmf(median + sign * steps) * steps > _NEGLIGIBLE
        return float(steps[min(np.flatnonzero(matters).max(initial=-1) + 1, len(steps) - 1)])

    return float(max(median - reach(-1), least)), float(min(median + reach(1), most))


def _counts_across(span: tuple[float, float, float]) -> Floats:
    """Return values that span a count's range, with more of them just above its least and its median."""
    low, median, high = span
    rising = (start + np.geomspace(1, end - start + 1, 200) - 1 for start, end in ((low, median), (median, high)))
    return np.concatenate([np.linspace(low, high, 300), *rising])


def _quantiles(distribution: Any) -> Floats:
    """Return quantiles that span a continuous distribution, out to tails of 1e-14."""
    if isinstance(distribution, Tabulated):
        return distribution.points
    tails = np.concatenate([np.logspace(-14, -3, 40), np.linspace(0.002, 0.5, 250)])
    return np.concatenate([distribution.ppf(tails), distribution.isf(tails)])


@lru_cache(maxsize=256)
def _quartiles(distribution: Any) -> Floats:
    """Return a distribution's three quartiles, which some families take long to find."""
    return np.asarray(distribution.ppf([0.25, 0.5, 0.75]))


def _logpdf(distribution: Any, values: Floats) -> Floats:
    """Return SciPy's log density, made finite at a pole and where it underflows in a tail.

    Either infinity would outweigh all other evidence.
    """
    logs: Floats = distribution.logpdf(values)
    if np.isfinite(logs).all():
        return logs
    (low, high), (first, median, third) = distribution.support(), _quartiles(distribution)
    for least in (1e-300, 1e-15 * (abs(median) + third - first)):  # the first may be lost in subtracting a location
        if len(poles := np.flatnonzero(logs == np.inf)):
            inwards = np.where(values[poles] > median, -1, 1) * np.maximum(4 * np.spacing(np.abs(values[poles])), least)
            logs[poles] = distribution.logpdf(values[poles] + inwards)
    is_far = (values > low) & (values < high) & (np.abs(values - median) > 5 * (third - first))
    for side in (-1, 1):
        if len(lost := np.flatnonzero(is_far & ~np.isfinite(logs) & (side * (values - median) > 0))):
            # Carry on along the line through the last two sound points, which is exact for an exponential tail.
            points = median + side * (third - first) * 1.5 ** np.arange(1700.0)
            points = (
                points[points * side < (values[lost] * side).max()] if distribution.dist.name in FAMILIES else points
            )
            sound = np.flatnonzero((probed := distribution.logpdf(points)) > -600)[-2:]
            if len(sound) == 2:
                slope = np.diff(probed[sound]) / np.diff(points[sound])
                logs[lost] = np.maximum(probed[sound[1]] + slope * (values[lost] - points[sound[1]]), -1e300)
    return logs


@dataclass(frozen=True, eq=False)
class MultivariateNormal:
    """An observation of several numbers, with a multivariate normal per state."""

    is_discrete = False

    means: Floats
    """The mean of each state: (n_states, n_columns)."""
    covariances: Floats
    """The covariance of each state: (n_states, n_columns, n_columns)."""

    def log_prob(self, cells: Floats) -> Floats:
        """Return log densities: (n_states, n_rows). Unknown columns are marginalised, by leaving them out."""
        if not np.isnan(cells).any():
            return self._logs(cells)
        logs = np.zeros((len(self.means), cells.shape[1]))
        for known, rows in patterns(~np.isnan(cells)):
            if known.any():
                logs[:, rows] = self.only(known)._logs(cells[known][:, rows])
        return logs

    def draw(self, state: int, count: int, rng: np.random.Generator) -> Floats:
        """Return simulated cells of one state: (n_columns, count)."""
        return rng.multivariate_normal(self.means[state], self.covariances[state], count, method="cholesky").T

    def only(self, kept: Flags) -> "MultivariateNormal":
        """Return the marginal distribution of the columns that are marked in `kept`, (n_columns,)."""
        return MultivariateNormal(self.means[:, kept], self.covariances[:, kept][:, :, kept])

    def univariate(self) -> Univariate:
        """Return a one-column normal as a `Univariate`."""
        from scipy.stats import norm

        return Univariate(tuple(map(norm, self.means.ravel(), np.sqrt(self.covariances.ravel()))))

    def conditional(self, known: Flags, sought: Flags, cells: Floats) -> tuple[Floats, Floats]:
        """Return the means and covariances of the sought columns, given `cells` of the known: (n_known, n_rows).

        The means are μ₁ + Σ₁₂ Σ₂₂⁻¹ (x - μ₂), of shape (n_states, n_sought, n_rows). The covariances,
        Σ₁₁ - Σ₁₂ Σ₂₂⁻¹ Σ₂₁, are the same for every row.
        """
        seen, rest, across = self.only(known), self.only(sought), self.covariances[:, known][:, :, sought]
        slopes = np.linalg.solve(seen.covariances, across).transpose(0, 2, 1)
        return rest.means[:, :, None] + slopes @ (cells - seen.means[:, :, None]), rest.covariances - slopes @ across

    def _logs(self, cells: Floats) -> Floats:
        """Return log densities of complete rows: (n_states, n_rows).

        log N(x) = -|L⁻¹ (x - μ)|² / 2 - Σ log diag L - d log(2π) / 2, where Σ = L Lᵀ.
        """
        factors, centre = np.linalg.cholesky(self.covariances), self.means.mean(axis=0)[:, None]
        spreads = np.sqrt(np.diagonal(self.covariances, axis1=1, axis2=2)).max(axis=0)
        limit = (_FARTHEST * spreads + np.ptp(self.means, axis=0))[:, None]
        with np.errstate(all="ignore"):
            excess = (np.abs(cells - centre) / limit).max(axis=0)
            cells = np.where(excess > 1, centre + (cells - centre) / excess, cells)
        distances = (np.linalg.solve(factors, cells - self.means[:, :, None]) ** 2).sum(axis=1)
        log_volumes = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        return np.asarray(-distances / 2 - log_volumes - len(cells) * np.log(2 * np.pi) / 2)


Observable = Categorical | Univariate | MultivariateNormal
"""The distribution of one observation in each state."""
