"""Choosing one option in each of some groups, at the least loss within limits.

`losses` are (n_options, n_groups), and infinite for an option that is not open.
`uses` are (n_limits, n_options, n_groups).
"""

from functools import partial

import numpy as np

from leastloss.jit import threads
from leastloss.utils import Floats, Ints

_MOST_NODES = 200_000  # in each round
_MOST_CHANGES = 180
_BUDGETS = (0.03, 0.15, 0.6, 2.5, np.inf)  # of each round, in usual gains


def best_shares(losses: Floats, uses: Floats, limits: Floats, is_exact: bool = False) -> Floats | None:
    """Return the share of each group that takes each option, (n_options, n_groups), or None if none keep to the limits.

    If it `is_exact`, the limits must be used in full. HiGHS gives a vertex, so no more groups are split than there are
    limits.
    """
    from scipy import sparse
    from scipy.optimize import Bounds, LinearConstraint, milp

    (options, groups), is_open = losses.shape, np.isfinite(losses)
    # Only differences within a group matter, and they are what must stand above the solver's tolerances.
    firsts = np.take_along_axis(uses, losses.argmin(axis=0)[None, None], axis=1)
    changes = ((uses - firsts) * is_open).reshape(len(limits), -1)
    costs, units = np.where(is_open, losses - losses.min(axis=0), 0).ravel(), np.abs(changes).max(axis=1)
    units = np.where(units > 0, units, np.maximum(np.abs(limits), 1e-300))
    room, scale = (limits - firsts.sum(axis=(1, 2))) / units, np.median(costs[costs > 0]) if costs.any() else 1
    one_each = LinearConstraint(sparse.hstack([sparse.identity(groups)] * options, format="csr"), 1, 1)
    within = LinearConstraint(changes / units[:, None], room if is_exact else -np.inf, room)
    solution = milp(
        np.minimum(costs, 1e15 * scale) / scale, constraints=[one_each, within], bounds=Bounds(0, is_open.ravel())
    )
    return None if solution.x is None else np.asarray(solution.x.reshape(losses.shape).clip(0, 1))


def best_options(
    losses: Floats,
    uses: Floats,
    limits: Floats,
    prices: Floats,
    penalties: Floats,
    start: Ints,
    gain: float,
    tolerance: float,
) -> Ints:
    """Return each whole group's option, (n_groups,), at a loss within `tolerance` of the least that is found.

    If the limits cannot be kept, it exceeds them least, weighing each by its penalty. The search improves on `start`.
    It is exchanges, and branch and bound.

    At the limits' `prices`, an option's loss beyond its group's least is a floor on what it
    costs. Each round allows a greater sum of those, in units of a usual `gain`, so the closest calls change first.
    HiGHS's integer solver is not used, as it writes to standard output, where the decisions may be going.
    """
    priced = losses + np.tensordot(prices, uses, 1)
    reduced, is_open = priced - priced.min(axis=0), np.isfinite(losses)
    exchanged = partial(_exchanged, losses, uses, limits, penalties, reduced, tolerance)
    start = exchanged(start)
    order = np.argsort(-np.sort(reduced, axis=0)[1], kind="stable")
    ranks = np.lexsort((np.arange(len(losses))[:, None] != start, reduced), axis=0)
    ends = [np.where(is_open, uses, sign * np.inf)[:, :, order] for sign in (1, -1)]
    least, most = (
        np.cumsum(np.pad(each, [(0, 0), (0, 1)])[:, ::-1], axis=1)[:, ::-1]
        for each in (ends[0].min(axis=1), ends[1].max(axis=1))
    )
    costs, used, least, most = (np.ascontiguousarray(x.T) for x in (reduced[:, order], uses[:, :, order], least, most))
    best, ranked = start[order].astype(np.int64), np.ascontiguousarray(ranks[:, order].T)
    for budget in _BUDGETS:
        if _search(costs, used, least, most, ranked, limits, prices, penalties, best, budget * gain, tolerance):
            break
    return exchanged(best[np.argsort(order)])


def _exchanged(
    losses: Floats, uses: Floats, limits: Floats, penalties: Floats, reduced: Floats, tolerance: float, start: Ints
) -> Ints:
    """Return the options once no change to one group or to two lowers the excess over the limits, or else the loss."""
    chosen, every = start.copy(), np.arange(len(start))
    cheapest = np.argsort(reduced, axis=None, kind="stable")[: min(_MOST_CHANGES, int(np.isfinite(reduced).sum()))]
    options, groups = np.unravel_index(cheapest, reduced.shape)  # they include some that change nothing
    for _ in range(4 * len(start)):
        left = limits - uses[:, chosen, every].sum(axis=1)
        more, worse = (x[..., options, groups] - x[..., chosen[groups], groups] for x in (uses, losses))
        is_pair = groups[:, None] != groups
        excess = np.tensordot(penalties, (more[:, :, None] + more[:, None] * is_pair - left[:, None, None]).clip(0), 1)
        changes = np.where(excess == excess.min(), worse[:, None] + worse * is_pair, np.inf)
        first, second = np.unravel_index(changes.argmin(), changes.shape)
        now = penalties @ (-left).clip(0)
        if not (excess.min() < now * (1 - 1e-12) or (excess.min() <= now and changes.min() < -tolerance)):
            break
        chosen[groups[second]] = options[second]
        chosen[groups[first]] = options[first]
    return chosen


@threads.kernel
def _search(
    reduced: Floats,
    uses: Floats,
    least: Floats,
    most: Floats,
    ranks: Ints,
    limits: Floats,
    prices: Floats,
    penalties: Floats,
    best: Ints,
    budget: float,
    tolerance: float,
) -> bool:
    """Improve `best` by a depth-first search within a budget, and return whether it is now known to be the best.

    Groups run along the first axis here. `least` and `most` are what the groups from each one on could use, and
    `ranks` has each group's options in the order to try. The cost of a choice is its loss, up to a constant: the sum of
    its `reduced` losses, and the price of whatever it leaves unused.
    """
    groups, options = reduced.shape
    used, spent, tried = np.zeros((groups + 1, len(limits))), np.zeros(groups + 1), np.zeros(groups + 1, np.int64)
    least_excess = least_cost = 0.0
    for k in range(len(limits)):
        left = limits[k]
        for group in range(groups):
            left -= uses[group, best[group], k]
        least_excess, least_cost = least_excess + penalties[k] * max(-left, 0.0), least_cost + prices[k] * left
    for group in range(groups):
        least_cost += reduced[group, best[group]]
    depth = 0
    for _ in range(_MOST_NODES):
        while depth >= 0 and tried[depth] == options:
            depth -= 1
        if depth < 0:
            return least_excess == 0 and least_cost <= budget
        option = ranks[depth, tried[depth]]
        tried[depth] += 1
        cost = spent[depth + 1] = spent[depth] + reduced[depth, option]
        excess = 0.0
        for k in range(len(limits)):
            used[depth + 1, k] = used[depth, k] + uses[depth, option, k]
            left = limits[k] - used[depth + 1, k]
            excess += penalties[k] * max(least[depth + 1, k] - left, 0.0)
            cost += prices[k] * (left - most[depth + 1, k] if least_excess > 0 else max(left - most[depth + 1, k], 0.0))
        is_better = excess < least_excess or (excess == least_excess and cost < least_cost - tolerance)
        if not is_better or spent[depth + 1] > budget or spent[depth + 1] == np.inf:
            continue
        if depth + 1 < groups:
            tried[depth + 1] = 0
            depth += 1
        else:
            least_excess, least_cost = excess, cost
            for group in range(groups):
                best[group] = ranks[group, tried[group] - 1]
    return False
