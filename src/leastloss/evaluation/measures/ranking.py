"""How well chances rank the positive cases above the negative ones: AUC and KS, with their 95% intervals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from leastloss.evaluation.measures.rates import Estimate
from leastloss.utils import Flags, Floats

MOST_CHANCES = 1_000_000
"""The most different chances that are kept apart when blocks of rows are added."""
_FINEST_STEP = 2.0**-20
_Z = 1.959964
_Z_OF_A_MAXIMUM = 2.716  # twice Kolmogorov's 1.358, as a rate's standard deviation is at most a half
_CASES_OF_THE_FORMULA = 10


@dataclass(frozen=True, eq=False)
class ChanceCounts:
    """The weight of the negative and of the positive rows at each chance. Those of two blocks of rows add."""

    chances: Floats
    """In ascending order: (n_chances,)."""
    weights: Floats
    """The negative rows' and then the positive ones': (2, n_chances)."""
    most: int
    """How many chances a sum may keep. Beyond that, near ones are merged."""
    step: float = 0.0
    """The width in log odds within which chances have been merged."""

    @classmethod
    def of(cls, chances: Floats, is_positive: Flags, weights: Floats, most: int = MOST_CHANCES) -> Self:
        """Return the exact counts of some rows. Each array is (n_rows,)."""
        return cls._merged(chances, np.array([weights * ~is_positive, weights * is_positive]), most, 0.0)

    @classmethod
    def _merged(cls, chances: Floats, weights: Floats, most: int, step: float) -> Self:
        from scipy.special import expit, logit

        chances = expit((np.floor(logit(chances) / step) + 0.5) * step) if step else chances
        distinct, codes = np.unique(chances, return_inverse=True)
        return cls(distinct, np.array([np.bincount(codes, each, len(distinct)) for each in weights], float), most, step)

    def __add__(self, other: Self) -> Self:
        chances, weights = np.append(self.chances, other.chances), np.hstack([self.weights, other.weights])
        total = self._merged(chances, weights, self.most, max(self.step, other.step))
        while len(total.chances) > self.most:
            total = self._merged(total.chances, total.weights, self.most, max(4 * total.step, _FINEST_STEP))
        return total

    @cached_property
    def _below(self) -> Floats:
        """The share of each state's weight that lies below each chance, and last below none: (2, n_chances + 1)."""
        sums = np.cumsum(np.pad(self.weights, ((0, 0), (1, 0))), axis=1)
        return np.asarray(sums / np.maximum(sums[:, -1:], 1e-300))

    def placements(self, chances: Floats, is_positive: Flags) -> Floats:
        """Return the share of the other state's rows against which each row is rightly ranked: (n_rows,)."""
        others = 1 - is_positive
        below = sum(self._below[others, np.searchsorted(self.chances, chances, side)] for side in ("left", "right")) / 2
        return np.where(is_positive, below, 1 - below)

    def auc(self, design_effect: float) -> Estimate:
        """Return the area under the ROC curve, in which a tie counts half. Both states must have rows.

        The interval is Newcombe's: the areas from which this one is at most 1.96 standard errors away, by Hanley and
        McNeil's formula. That is scaled to DeLong's variance, the more fully the more cases there are to show it.
        """
        from scipy.optimize import brentq

        totals, middles = self.weights.sum(axis=1), (self._below[:, 1:] + self._below[:, :-1]) / 2
        placements, shares = np.array([1 - middles[1], middles[0]]), self.weights / totals[:, None]
        area = float(np.clip(shares[1] @ placements[1], 0, 1))
        delong = design_effect * ((shares * (placements - area) ** 2).sum(axis=1) / totals).sum()
        counts = totals / design_effect

        def variance(at: float) -> float:
            pairs = max(counts.mean() - 1, 0) * ((1 - at) / (2 - at) + at / (1 + at))
            return float(at * (1 - at) * (1 + pairs) / counts.prod())

        # Only the rows that are wrongly ranked show the variance of an area near 1.
        shown = 2 * min(area, 1 - area) * counts.min()
        scale = (shown * delong / max(variance(area), 1e-300) + _CASES_OF_THE_FORMULA) / (shown + _CASES_OF_THE_FORMULA)

        def excess(at: float) -> float:
            return abs(area - at) - _Z * float(np.sqrt(scale * variance(at)))

        inner = np.clip(area, 1e-15, 1 - 1e-15)
        low, high = (brentq(excess, inner, end) if excess(inner) < 0 < excess(end) else end for end in (0.0, 1.0))
        return Estimate(area, (min(low, area), max(high, area)))

    def ks(self, design_effect: float) -> Estimate:
        """Return the most by which the true positive rate exceeds the false one, at any cut-off.

        The interval joins Wilson's for the two rates. Its lower end is further off, as the best cut-off was picked.
        """
        cut = (self._below[0] - self._below[1]).argmax()
        rates, counts = np.array([self._below[0, cut], 1 - self._below[1, cut]]), self.weights.sum(axis=1)
        gap, counts = float(rates.sum() - 1), counts / design_effect

        def margin(z: float) -> float:
            ends = (counts * rates + z**2 / 2 + z * np.sqrt(counts * rates * (1 - rates) + z**2 / 4)) / (counts + z**2)
            return float(np.hypot(*(ends - rates)))

        return Estimate(gap, (max(gap - margin(-_Z_OF_A_MAXIMUM), 0.0), min(gap + margin(_Z), 1.0)))
