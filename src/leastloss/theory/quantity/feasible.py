"""The numbers that may be chosen in each of some rows."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

import numpy as np

from leastloss.utils import Flags, Floats, Ints

_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class FeasibleSet:
    """The numbers from `lows` to `highs`, (n_rows,) each, which may be infinite. With a step, only its multiples."""

    lows: Floats
    highs: Floats
    step: float | None = None

    @classmethod
    def within(cls, lows: Floats, highs: Floats, step: float | None) -> Self:
        """Return the set with its bounds moved inwards to multiples of the step."""
        unbounded = cls(np.full(1, -np.inf), np.full(1, np.inf), step)
        return cls(unbounded.above(lows), unbounded.below(highs), step)

    @property
    def is_empty(self) -> Flags:
        """Whether a row has no number to choose: (n_rows,)."""
        return ~(self.lows <= self.highs)

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, lows=self.lows[rows], highs=self.highs[rows])

    def below(self, numbers: Floats) -> Floats:
        """Return the greatest member that is at most each number, (..., n_rows), or else the least member."""
        return self._rounded(numbers, 1)

    def above(self, numbers: Floats) -> Floats:
        """Return the least member that is at least each number, (..., n_rows), or else the greatest member."""
        return self._rounded(numbers, -1)

    def _rounded(self, numbers: Floats, sign: int) -> Floats:
        if self.step is not None:
            counts = sign * numbers / self.step
            multiples = sign * np.floor(counts * (1 + _ROUNDING * np.sign(counts))) * self.step
            # Three steps of 0.1 are to be 0.3, as a formula that compares with 0.3 expects.
            places = -int(Decimal(repr(self.step)).as_tuple().exponent)
            numbers = multiples if self.step.is_integer() or places > 12 else np.round(multiples, places)
        return np.asarray(np.clip(numbers, self.lows, self.highs) + 0.0)
