"""A continuous prior carried over to the whole real line, where it has no end and no pole."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from leastloss.utils import Floats

_REACH = 185.0
"""How far an unbounded side is followed: to e^185, or 1e80, times the prior's scale."""
_DEPTH = 1e6
"""How closely a bound is approached: to within e^-1,000,000. A vague gamma prior has mass at such distances."""


@dataclass(frozen=True, eq=False)
class UnboundedPrior:
    """A frozen SciPy density of x as one of z, where x is the logistic, the exponential or the sinh of z."""

    frozen: Any

    @cached_property
    def support(self) -> tuple[float, float]:
        low, high = self.frozen.support()
        return float(low), float(high)

    @cached_property
    def centre(self) -> float:
        return float(self.frozen.median())

    @cached_property
    def scale(self) -> float:
        """A length that is typical of the prior."""
        low, high = self.support
        if np.isfinite(high - low):
            return high - low
        first, last = self.frozen.ppf([0.1, 0.9]) if np.isinf([low, high]).all() else self.frozen.ppf([1e-4, 1 - 1e-4])
        return float(max(last - first, 1e-200))

    @cached_property
    def edges(self) -> Floats:
        """Rising values of z that cover its range, and are closest where most of the prior is."""
        sides = [
            np.array([2, 6, 20, 60, _REACH] if np.isinf(end) else [2, 6, 20, 100, 1e3, _DEPTH]) for end in self.support
        ]
        usual = self.to_line(self.frozen.ppf([1e-6, 0.05, 0.5, 0.95, 1 - 1e-6]))
        return np.unique([*-sides[0], *sides[1], *usual[np.abs(usual) < _REACH]])

    def from_line(self, z: Floats) -> Floats:
        """Return x, which is never right at a bound."""
        (low, high), scale = self.support, self.scale
        if np.isinf([low, high]).all():
            return np.asarray(self.centre + scale * np.sinh(z))
        above, below = (np.exp(each) for each in self._log_distances(z))
        inside = np.where(above < below, low + above.clip(1e-290, 1e300), high - below.clip(1e-290, 1e300))
        return np.asarray(np.clip(inside, np.nextafter(low, high), np.nextafter(high, low)))

    def to_line(self, x: Floats) -> Floats:
        """Return z, which is infinite at a bound and beyond."""
        (low, high), scale = self.support, self.scale
        if np.isinf([low, high]).all():
            return np.asarray(np.arcsinh((x - self.centre) / scale))
        with np.errstate(divide="ignore"):
            above, below = (
                np.log(np.maximum(gap, 0) / scale) if np.isfinite(end) else 0
                for gap, end in ((x - low, low), (high - x, high))
            )
        return np.asarray(above - below)

    def log_density(self, z: Floats, x: Floats) -> Floats:
        """Return the log density of z, given the x that it stands for.

        Next to a bound x cannot hold its distance from it, so the density there follows its own power law.
        """
        logs = self.frozen.logpdf(x)
        if np.isinf(self.support).all():
            return np.asarray(logs + np.log(self.scale * np.cosh(z)))
        distances = self._log_distances(z)
        for distance, law in zip(distances, self._power_laws, strict=True):
            if law is not None:
                logs = np.where(distance < law[0], law[1] + law[2] * (distance - law[0]), logs)
        finite = [each for each, end in zip(distances, self.support, strict=True) if np.isfinite(end)]
        return np.asarray(logs + sum(finite) - (len(finite) - 1) * np.log(self.scale))

    def _log_distances(self, z: Floats) -> tuple[Floats, Floats]:
        """Return the logs of x's distances from the lower and the upper bound."""
        (low, high), unit, never = self.support, np.log(self.scale), np.full(z.shape, np.inf)
        if np.isfinite(high - low):
            return unit - np.logaddexp(0, -z), unit - np.logaddexp(0, z)
        return (unit + z, never) if np.isfinite(low) else (never, unit - z)

    @cached_property
    def _power_laws(self) -> list[tuple[float, float, float] | None]:
        """For each bound, the log distance within which a power law holds, the log density there, and the power."""
        laws: list[tuple[float, float, float] | None] = []
        for end, inwards in zip(self.support, (1, -1), strict=True):
            near = end + inwards * max(1e-9 * abs(end), 1e-80 * self.scale) * np.array([1.0, 2])
            with np.errstate(all="ignore"):
                distances, logs = np.log(np.abs(near - end)), self.frozen.logpdf(near)
                power = (logs[1] - logs[0]) / (distances[1] - distances[0])
            laws.append((distances[0], logs[0], power) if np.isfinite(power) else None)
        return laws
