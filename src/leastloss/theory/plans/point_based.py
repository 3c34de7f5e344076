"""The best plan over all subsets of a few tests, by point-based value iteration.

A subset is a bit mask, and has a fixed list of beliefs: its points. From the largest subset down, each point gets
the best of stopping and of doing each further test, after which the plan of the nearest point is followed. What is
kept for a point is its plan's loss in each state, an alpha vector. That is the true loss of a plan that can be
followed from any belief, so coarse points can miss a good plan but never flatter one.

Which point follows which does not depend on the losses, so it is worked out once for all rows and all prices.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leastloss.jit.threads import kernel
from leastloss.theory.utility import Utility
from leastloss.utils import Floats, Ints

_FARTHEST, _SPACING = 12.0, 0.2  # in log odds
_LOG_ODDS = np.arange(-_FARTHEST, _FARTHEST + _SPACING / 2, _SPACING)
TWO_STATE_POINTS = 1 / (1 + np.exp(np.outer(_LOG_ODDS, [1, -1])))
"""The points for two states, which are evenly spaced in log odds: (n_points, 2)."""
_TINY = 1e-300
_MOST_NUMBERS_KEPT = 8  # in an alpha vector, over all tables

Plans = dict[int, tuple[Floats, Ints]]
"""By subset: alpha vectors, (n_points, n_states × n_kinds, n_tables), and first tests or -1, (n_points, n_tables)."""


@dataclass(frozen=True, eq=False)
class SubsetGraph:
    """The subsets of some tests, with what each further test may show."""

    size: int
    """The number of tests."""
    points: Sequence[Floats]
    """The beliefs of each subset: (n_points, n_states)."""
    chances: dict[tuple[int, int], Floats]
    """The chance of each result in each state, (n_results, n_states), by the subset and the further test."""
    _solved: dict[Hashable, Plans] = field(default_factory=dict)

    @cached_property
    def successors(self) -> dict[tuple[int, int], Ints]:
        """The point to which each result leads from each point: (n_points, n_results). The keys are of `chances`."""
        return {
            (done, test): nearest(self.points[done | 1 << test], self.points[done][:, None] * each).astype(np.int16)
            for (done, test), each in self.chances.items()
            if done
        }

    def solve(self, lines: Floats, fees: Sequence[float], utility: Utility) -> Plans:
        """Return the plan from every point of each subset but the empty one, for some tables of losses.

        `lines` is (n_actions, n_states × n_kinds, n_tables): the disutilities to choose by, and after them any others
        that are to be totalled under the same plan. The last plans are kept, as the next rows may have the same losses.
        """
        key = lines.shape, lines.tobytes(), *fees, utility.tolerance
        if (plans := self._solved.get(key)) is None:
            plans = self._plans(lines, fees, utility)
            if lines[0].size <= _MOST_NUMBERS_KEPT:
                self._solved.clear()
                self._solved[key] = plans
        return plans

    def _plans(self, lines: Floats, fees: Sequence[float], utility: Utility) -> Plans:
        plans: Plans = {}
        points: Floats = np.empty((0, 0))
        for done in range(2**self.size - 1, 0, -1):
            if self.points[done] is not points:
                points = self.points[done]
                best = np.einsum("ps,asn->apn", points, lines[:, : points.shape[1]]).argmin(axis=0)
                stopping = np.take_along_axis(lines, best[:, None], axis=0)
            alphas, steps = stopping.copy(), np.full(best.shape, -1)
            for test in (test for test in range(self.size) if not done >> test & 1):
                following = plans[done | 1 << test][0]
                testing = backed_up(following, self.successors[done, test], self.chances[done, test])
                keep_better(points, utility.plus(testing, fees[test]), test, alphas, steps)
            plans[done] = alphas, steps
        return plans


def nearest(points: Floats, masses: Floats) -> Ints:
    """Return the index of the point that is nearest to each belief, which is given as masses: (..., n_states).

    The distance is in log odds for two states, and else Hellinger's.
    """
    if points is not TWO_STATE_POINTS:
        return np.asarray((np.sqrt(masses) @ np.sqrt(points).T).argmax(axis=-1))
    log_odds = np.log((masses[..., 1] + _TINY) / (masses[..., 0] + _TINY))
    return np.asarray(np.rint((log_odds.clip(-_FARTHEST, _FARTHEST) + _FARTHEST) / _SPACING), int)


@kernel
def backed_up(alphas: Floats, successors: Ints, chances: Floats) -> Floats:
    """Return each point's loss in each state if it does a test and follows the plan of the point that results.

    `alphas` and the result are (n_points, n_states × n_kinds, n_tables), `successors` is (n_points, n_results), and
    `chances` is (n_results, n_states).
    """
    totals = np.zeros((len(successors), alphas.shape[1], alphas.shape[2]))
    for line in range(alphas.shape[1]):
        state = line % chances.shape[1]
        for point in range(len(successors)):
            for result in range(len(chances)):
                chance, following = chances[result, state], successors[point, result]
                for table in range(alphas.shape[2]):
                    totals[point, line, table] += chance * alphas[following, line, table]
    return totals


@kernel
def keep_better(points: Floats, testing: Floats, test: int, alphas: Floats, steps: Ints) -> None:
    """Put a test's alpha vectors and its index in `alphas` and `steps`, wherever it loses less beyond rounding."""
    for point in range(len(points)):
        for table in range(alphas.shape[2]):
            gain = size = 0.0
            for state in range(points.shape[1]):
                gain += points[point, state] * (alphas[point, state, table] - testing[point, state, table])
                size += points[point, state] * abs(alphas[point, state, table])
            if gain > 1e-12 * size:
                steps[point, table] = test
                for line in range(alphas.shape[1]):
                    alphas[point, line, table] = testing[point, line, table]
