"""The distribution function of a SciPy family that has no closed form, from one table of its density.

SciPy integrates such a density anew for each value. That is slow, and far from the bulk it can miss all of the mass.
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
