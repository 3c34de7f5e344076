"""What it takes to raise an alarm: a change that is beyond chance, large enough to matter, and still there.

The chance of any false alarm is shared out, by Bonferroni's rule, among the looks, the kinds of test, the tests of each
kind, and the windows. A window is a period with some before it, so that a change too small to show at once adds up.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from leastloss.utils import Flags, Floats

FALSE_ALARMS, FEWEST_LOOKS = 0.05, 24
"""The chance that is allowed of any false alarm in two years, or in so many periods if that is longer."""
WINDOWS = {1: 0.3, 2: 0.5, 6: 0.2}
"""The number of periods in each window, and its share of that chance."""
BLANKS, VALUES, MIX, RATES, COLUMN_SLOPES, WHOLE_SLOPE = 0.1, 0.1, 0.2, 0.15, 0.2, 0.05
"""The share of each kind of test. Some is left over, as the tests are only approximate so far out in their tails."""
MIX_ALONE = 0.75
"""The share of `MIX` if no period is judged, and the tests of outcomes need none."""


class Signal(NamedTuple):
    """The results of some tests of one kind on one window. The arrays have one shape."""

    z: Floats
    """How far each is from no change, in standard deviations and with its sign."""
    changes: Floats
    errors: Floats
    """The standard error of each change."""

    def passes(self, levels: Floats | float, least: Floats | float, by_period: Sequence["Signal"]) -> Flags:
        """Return which tests are beyond chance at these two-sided levels, with at least this change, and last still.

        `by_period` has the signal of each period in the window. A change has ended if the latest is clearly below
        the greatest before it, and is nearer to 0.
        """
        is_found = (np.abs(self.z) > critical(levels)) & (np.abs(self.changes) >= least)
        *earlier, latest = by_period
        if not earlier or not is_found.any():
            return np.asarray(is_found)
        sign = np.sign(self.changes)
        peak, now = np.max([sign * each.changes - each.errors for each in earlier], axis=0), sign * latest.changes
        return np.asarray(is_found & ((now >= peak / 2) | (peak - now < 2 * latest.errors)))


def critical(levels: Floats | float) -> Floats:
    """Return the z that a standard normal exceeds, either way, with each of these chances."""
    distinct, codes = np.unique(levels, return_inverse=True)
    return np.array([-NormalDist().inv_cdf(each / 2) for each in distinct.tolist()])[codes].reshape(np.shape(levels))
