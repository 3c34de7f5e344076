"""The power transform under which a state is nearest to a sum of curves."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastloss.utils import Floats

_TINY = 1e-12  # in units of the median
_TRIMMED = 0.02


@dataclass(frozen=True)
class PowerTransform:
    """The map z = (u ** power - shift) / scale, where u = (value - origin) / unit. A power of 0 is the logarithm."""

    power: float
    origin: float
    unit: float
    shift: float = 0.0
    scale: float = 1.0

    @classmethod
    def standardising(cls, power: float, origin: float, values: Floats, weights: Floats) -> Self:
        """Return the transform that gives the values, (n_rows,), about a mean of 0 and a variance of 1."""
        distances = np.abs(values - origin)
        plain = cls(power, origin, float(np.median(distances[distances > 0])) if distances.any() else 1.0)
        transformed = plain.forward(values)
        kept = winsorised(transformed, weights, _TRIMMED)
        kept = kept if np.ptp(kept) else transformed
        shift = float(np.average(kept, weights=weights))
        return replace(
            plain, shift=shift, scale=float(np.sqrt(np.average((kept - shift) ** 2, weights=weights))) or 1.0
        )

    def forward(self, values: Floats) -> Floats:
        """Return the transformed values. Those below the origin of a power count as just above it."""
        with np.errstate(over="ignore"):
            units = ((values - self.origin) / self.unit).clip(-1e100 if self.power == 1 else _TINY, 1e100)
        return np.asarray(((units**self.power if self.power else np.log(units)) - self.shift) / self.scale)

    def inverse(self, transformed: Floats) -> Floats:
        """Return the values that have these transforms. They may be infinite."""
        units = transformed * self.scale + self.shift
        with np.errstate(over="ignore"):
            if self.power != 1:
                units = np.maximum(units, 0) ** (1 / self.power) if self.power else np.exp(units)
            return units * self.unit + self.origin

    def log_slope(self, values: Floats) -> Floats:
        """Return the log of the transform's derivative at each value."""
        constant = np.log(self.power or 1) - np.log(self.scale) - np.log(self.unit)
        return np.asarray(constant + (self.power - 1) * np.log(np.maximum((values - self.origin) / self.unit, _TINY)))

    def is_valid(self) -> bool:
        """Return whether numbers read from a file make a rising transform."""
        is_finite = bool(np.isfinite([self.origin, self.unit, self.shift, self.scale]).all())
        return is_finite and 0 <= self.power <= 1 and min(self.unit, self.scale) > 0


def weighted_quantiles(values: Floats, weights: Floats, levels: Floats | list[float]) -> Floats:
    """Return the least values that have these shares of the weight at or below them: (n_levels,)."""
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    # Just short of each level, so that rounding does not decide where a share is met exactly.
    return np.asarray(values[order[np.searchsorted(running, np.multiply(levels, running[-1] * (1 - 1e-9)))]])


def winsorised(values: Floats, weights: Floats, share: float) -> Floats:
    """Return the values, (n_rows,), with this share of the weight at each end moved in to the next value."""
    low, high = weighted_quantiles(values, weights, [share, 1 - share])
    return np.asarray(values.clip(low, high))
