"""How often the true value of a number lay within the central bands of its belief."""

from dataclasses import dataclass

import numpy as np

from leastloss.evaluation.bootstrap import PowerSums, WeightedSample
from leastloss.utils import Floats

LEVELS = (0.5, 0.8, 0.95)


@dataclass(frozen=True)
class Coverage:
    """The share of cases whose state lay within one band."""

    level: float
    """The share that the band should hold."""
    observed: float
    interval: tuple[float, float]
    """The 95% interval of `observed`."""

    @property
    def is_too_narrow(self) -> bool:
        """Whether it holds less than it should, beyond chance."""
        return self.interval[1] < self.level


def coverage(ranks: Floats, sample: WeightedSample) -> tuple[Coverage, ...]:
    """Return the coverage of each band, from the chances of a state below the true one and at most it: (2, n_rows)."""
    return tuple(coverage_of(level, sample.power_sums(within(ranks, level)), sample.case_shares) for level in LEVELS)


def within(ranks: Floats, level: float) -> Floats:
    """Return how far each row with these `ranks`, (2, n_rows), counts as within one band: (n_rows,).

    A band of whole numbers holds more than its level. So a value with a chance of its own gets a rank at random
    between those two, and counts by the chance that this rank falls within the band.
    """
    (below, at_most), low, high = ranks, (1 - level) / 2, (1 + level) / 2
    overlap = (at_most.clip(low, high) - below.clip(low, high)) / np.maximum(at_most - below, 1e-300)
    return np.asarray(np.where(at_most > below, overlap, (below >= low) & (below <= high)))


def coverage_of(level: float, sums: PowerSums, case_shares: Floats) -> Coverage:
    """Return one band's coverage from the sums of `within`."""
    ends = sums.interval(case_shares, False, np.zeros((1, 1)), np.ones((1, 1)))
    observed, least, most = np.clip([sums.totals @ case_shares, *ends], 0, 1).round(12).tolist()
    return Coverage(level, observed, (least, most))
