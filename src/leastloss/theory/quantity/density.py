"""Beliefs about a continuous number, each held as a Chebyshev series on each of some panels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from leastloss.theory.quantity.beliefs import by_row, count_up_to, running_sums
from leastloss.theory.quantity.real_line import UnboundedPrior
from leastloss.utils import Flags, Floats, Ints

_DEGREE = 16
NODES: Floats = chebyshev.chebpts2(_DEGREE + 1)
"""Where a panel's density is known, from -1 to 1 with both ends."""
TO_SERIES: Floats = np.linalg.inv(chebyshev.chebvander(NODES, _DEGREE)).astype(float)
"""The matrix that turns values at the nodes into the coefficients of their series."""
_TO_INTEGRAL = chebyshev.chebint(TO_SERIES, lbnd=-1)
WEIGHTS: Floats = _TO_INTEGRAL.sum(axis=0)
"""The weights of Clenshaw and Curtis, by which the values at the nodes give their integral."""
_NEWTON_STEPS = 14
_FAR, _FAR_SHARE = 1e60, 1e-7  # a moment is infinite if this much of it lies beyond so many times the prior's scale


def nodes_of(lows: Floats, highs: Floats) -> Floats:
    """Return the nodes of panels with these ends, along a new first axis."""
    return np.asarray(lows + np.multiply.outer((NODES + 1) / 2, highs - lows))


@dataclass(frozen=True, eq=False)
class DensityBeliefs:
    """Each row's density on the prior's real line. It is 0 between the panels, and NaN in a row that is impossible."""

    prior: UnboundedPrior
    lows: Floats
    """The start of each panel, in rising order: (n_panels, n_rows). A row with fewer ends in some of no width."""
    highs: Floats
    heights: Floats
    """The density at each node, times half its panel's width: (n_nodes, n_panels, n_rows)."""

    def __len__(self) -> int:
        return int(self.lows.shape[1])

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, lows=self.lows[:, rows], highs=self.highs[:, rows], heights=self.heights[:, :, rows])

    def mean(self) -> Floats:
        return np.where(self._is_infinite[0].any(axis=0), np.nan, self._origins + self._running[1, -1])

    def cdf(self, values: ArrayLike, inclusive: bool = True) -> Floats:
        return np.asarray(self._moments_below(by_row(values, len(self)), 1)[0].clip(0, 1))

    def quantiles(self, levels: ArrayLike) -> Floats:
        wanted, running, rows = by_row(levels, len(self)), self._running[0], np.arange(len(self))
        panels = np.minimum(count_up_to(running[1:], wanted), (self.highs > self.lows).sum(axis=0).clip(1) - 1)
        series, wanted = self._integrals[:, 0, panels, rows], wanted - running[panels, rows]
        slopes, places = chebyshev.chebder(series), np.zeros(wanted.shape)
        left, right = places - 1, places + 1
        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_STEPS):  # a step that would leave the bracket is a bisection instead
                excess = chebyshev.chebval(places, series, tensor=False) - wanted
                left, right = np.where(excess < 0, places, left), np.where(excess < 0, right, places)
                places = np.clip(places - excess / chebyshev.chebval(places, slopes, tensor=False), -1, 1)
                places = np.where((left <= places) & (places <= right), places, (left + right) / 2)
        lows, highs = self.lows[panels, rows], self.highs[panels, rows]
        return np.where(np.isnan(running[-1]), np.nan, self.prior.from_line(lows + (places + 1) / 2 * (highs - lows)))

    def outcomes(self) -> tuple[Floats, Floats]:
        values, chances = self._values, self.heights * WEIGHTS[:, None, None]
        return values.swapaxes(0, 1).reshape(-1, len(self)), chances.swapaxes(0, 1).reshape(-1, len(self))

    def partial_moments(self, cuts: Floats, centres: Floats) -> Floats:
        mass, first, second = self._moments_below(cuts, 3)
        # An infinite mean above still leaves that of every piece but the last, which a capped loss does not need.
        first = np.where(self._is_infinite[0, 0], np.nan, first)
        second, shift = np.where(self._is_infinite[1].any(axis=0), np.nan, second), self._origins - centres
        return np.stack([mass, first + shift * mass, second + shift * (2 * first + shift * mass)])

    def _moments_below(self, cuts: Floats, count: int) -> Floats:
        """Return the first few partial moments about the `_origins`: (count, n_cuts, n_rows)."""
        points, rows = self.prior.to_line(cuts), np.arange(len(self))
        panels = np.maximum(count_up_to(self.lows, points) - 1, 0)
        lows, highs = self.lows[panels, rows], self.highs[panels, rows]
        places = 2 * (np.clip(points, lows, highs) - lows) / np.maximum(highs - lows, 1e-300) - 1
        within = chebyshev.chebval(places, self._integrals[:, :count, panels, rows], tensor=False)
        return np.asarray(self._running[:count, panels, rows] + within * (places > -1))

    @cached_property
    def _values(self) -> Floats:
        return self.prior.from_line(nodes_of(self.lows, self.highs))

    @cached_property
    def _origins(self) -> Floats:
        """A value in the thick of each row's belief, from which its moments are measured: (n_rows,)."""
        return np.asarray(self._values[_DEGREE // 2, self.heights.sum(axis=0).argmax(axis=0), np.arange(len(self))])

    @cached_property
    def _integrands(self) -> Floats:
        """The heights times the powers 0, 1 and 2 of the distance from the origin: (n_nodes, 3, n_panels, n_rows)."""
        offsets = self._values - self._origins
        return np.stack([self.heights, first := self.heights * offsets, first * offsets], axis=1)

    @cached_property
    def _integrals(self) -> Floats:
        """The series of each of those's integral from its panel's start: (n_nodes + 1, 3, n_panels, n_rows)."""
        return np.asarray(np.einsum("cn,nkpr->ckpr", _TO_INTEGRAL, self._integrands))

    @cached_property
    def _running(self) -> Floats:
        """The moments below each panel, and last in all: (3, n_panels + 1, n_rows)."""
        return running_sums(np.maximum(self._integrals.sum(axis=0), np.array([0, -np.inf, 0])[:, None, None]))

    @cached_property
    def _is_infinite(self) -> Flags:
        """Whether the first and the second moment are infinite, on the lower side and on the upper: (2, 2, n_rows)."""
        sizes, distances = np.abs(self._integrands[:, 1:]), (self._values - self._origins) / self.prior.scale
        far = [(sizes * (side * distances > _FAR)[:, None]).sum(axis=(0, 2)) for side in (-1, 1)]
        return np.asarray(np.stack(far, axis=1) > _FAR_SHARE * sizes.sum(axis=(0, 2))[:, None])
