"""The distribution function of a SciPy family that has no closed form, from one table of its density.

SciPy integrates or sums it anew for each value. That is slow, and far from the bulk it can miss all of the mass.
"""

from typing import Any

import numpy as np

from leastloss.utils import Floats

FAMILIES = frozenset(
    {"gausshyper", "genhyperbolic", "geninvgauss", "ksone", "kstwo", "levy_stable", "norminvgauss", "studentized_range"}
)
_NODES = 801
_REACH = 30.0  # in powers of e: away from the middle, or towards an end of the support
_SLIGHT = 1e-11
FARTHEST_COUNT = 1e12
_COUNTS_ONE_BY_ONE, _COUNT_RATIO = 100_000, 1.0002


class Summed:
    """A frozen distribution of counts, summed once: exactly near its ends, and by trapezoids far from them."""

    def __init__(self, distribution: Any) -> None:
        low, high = distribution.support()
        span = min(float(high) - low, FARTHEST_COUNT)
        steps = np.arange(min(span, _COUNTS_ONE_BY_ONE) + 1)
        if span > _COUNTS_ONE_BY_ONE:
            steps = np.append(steps, np.exp(np.arange(np.log(steps[-1]), np.log(span), np.log(_COUNT_RATIO))).round())
        counts = np.unique(np.append(low + steps, high - steps if span < FARTHEST_COUNT else []))
        chances = np.nan_to_num(distribution.pmf(counts))
        between = (np.diff(counts) - 1) * (chances[1:] + chances[:-1]) / 2
        below = np.cumsum(chances + np.append(0, between)).clip(0, 1)
        end = int(np.searchsorted(below, below[-1])) + 1
        self._counts, self._below = counts[:end].copy(), below[:end].copy()

    @staticmethod
    def suits(distribution: Any) -> bool:
        """Return whether SciPy would sum this distribution anew for each count."""
        family = distribution.dist
        is_own = any("_cdf" in vars(each) for each in type(family).__mro__ if each.__name__.endswith("_gen"))
        return hasattr(family, "pmf") and (not is_own or family.name == "zipfian")

    def cdf(self, values: Floats) -> Floats:
        """Return the probability up to each value."""
        return np.where(values == np.inf, 1, np.interp(np.floor(values), self._counts, self._below, left=0))

    def sf(self, values: Floats) -> Floats:
        """Return the probability above each value."""
        return 1 - self.cdf(values)

    def median(self) -> float:
        """Return about the median, or the last count that was summed if that is less."""
        return float(self._counts[min(int(np.searchsorted(self._below, 0.5)), len(self._counts) - 1)])


class Tabulated:
    """A frozen continuous distribution, integrated by a spline on nodes that thin out from its quartiles, (3,)."""

    def __init__(self, distribution: Any, quartiles: Floats) -> None:
        from scipy.interpolate import CubicSpline

        (self._low, self._high), self._median, self._spread = distribution.support(), quartiles[1], np.ptp(quartiles)
        first, self._middle, third = self._unbounded(quartiles)
        self._width = (third - first) / 2
        self._nodes = np.linspace(-1, 1, _NODES) * np.arcsinh(_REACH / self._width)
        values, before, after = (self._values(self._nodes + shift) for shift in (0, -1e-4, 1e-4))
        heights = np.zeros(_NODES)
        for side in (range(_NODES // 2, _NODES), range(_NODES // 2, -1, -1)):
            for at in side:  # outwards, as past any real chance the density is only noise
                heights[at] = np.nan_to_num(distribution.pdf(values[at]) * (after[at] - before[at]) / 2e-4, posinf=0)
                if heights[at] < _SLIGHT:
                    break
        self._below = CubicSpline(self._nodes, heights).antiderivative()
        self.points: Floats = values[heights > 0][::4]
        """Increasing values that span the distribution: (n_points,)."""

    def cdf(self, values: Floats) -> Floats:
        """Return the probability up to each value."""
        nodes = np.arcsinh((self._unbounded(np.clip(values, self._low, self._high)) - self._middle) / self._width)
        return np.asarray(self._below(nodes.clip(*self._nodes[[0, -1]])) / self._below(self._nodes[-1])).clip(0, 1)

    def sf(self, values: Floats) -> Floats:
        """Return the probability above each value."""
        return 1 - self.cdf(values)

    def _unbounded(self, values: Floats) -> Floats:
        """Return the values on a scale that has no ends, and on which no tail is heavy."""
        if np.isinf(self._low) and np.isinf(self._high):
            return np.asarray(np.arcsinh((values - self._median) / self._spread))
        gaps = ((values - self._low, self._low), (self._high - values, self._high))
        with np.errstate(divide="ignore", invalid="ignore"):
            above, below = (np.log(gap) if np.isfinite(end) else 0 for gap, end in gaps)
        return np.asarray(above - below)

    def _values(self, nodes: Floats) -> Floats:
        """Return the value at each node."""
        at = self._middle + self._width * np.sinh(nodes)
        if np.isinf(self._low):
            return np.asarray(
                self._median + self._spread * np.sinh(at) if np.isinf(self._high) else self._high - np.exp(-at)
            )
        return np.asarray(
            self._low + (np.exp(at) if np.isinf(self._high) else (self._high - self._low) / (1 + np.exp(-at)))
        )
