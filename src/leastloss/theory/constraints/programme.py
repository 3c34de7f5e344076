"""Choosing one option in each of some groups, at the least loss within limits, by HiGHS."""

import numpy as np

from leastloss.utils import Floats

_MOST_NODES = 500
_RELATIVE_GAP = 1e-4
_SOLVERS_SLACK = 3e-6  # by which it may exceed a limit, as a share of the most that one option uses


def best_shares(losses: Floats, uses: Floats, limits: Floats, is_exact: bool = False) -> Floats | None:
    """Return the share of each group that takes each option, or None if no shares keep to the limits.

    `losses` and the result are (n_options, n_groups), with an infinite loss for an option that is not open. `uses` is
    (n_limits, n_options, n_groups). If it `is_exact`, the limits must be used in full. The solution is a vertex, so
    no more groups are split than there are limits.
    """
    return _solved(losses, uses, limits, limits if is_exact else None, None, None)


def best_options(losses: Floats, uses: Floats, limits: Floats, tolerance: float, penalties: Floats) -> Floats:
    """Return the same with every group whole, at a loss within about `tolerance` of the least.

    If the limits cannot be kept, it exceeds them as little as it can, weighing each by its penalty, (n_limits,).
    """
    for slack in (0, _SOLVERS_SLACK):
        shares = _solved(losses, uses, limits - slack * np.abs(uses).max(axis=(1, 2)), None, tolerance, None)
        if shares is not None and ((uses * shares).sum(axis=(1, 2)) <= limits).all():
            return shares
    shares = _solved(losses, uses, limits, None, tolerance, penalties)
    assert shares is not None
    return shares


def _solved(
    losses: Floats, uses: Floats, most: Floats, least: Floats | None, tolerance: float | None, penalties: Floats | None
) -> Floats | None:
    """Return the shares that solve the programme, which is an integer one if there is a `tolerance`."""
    from scipy import sparse
    from scipy.optimize import Bounds, LinearConstraint, milp

    (options, groups), is_open, count = losses.shape, np.isfinite(losses), len(most)
    # Only differences within a group matter, and they are what must stand above the solver's tolerances.
    firsts = np.take_along_axis(uses, losses.argmin(axis=0)[None, None], axis=1)
    changes, costs = ((uses - firsts) * is_open).reshape(count, -1), np.where(is_open, losses - losses.min(axis=0), 0)
    units, used = np.abs(changes).max(axis=1), firsts.sum(axis=(1, 2))
    units = np.where(units > 0, units, 1)
    scale = tolerance or np.median(costs[costs > 0]) if costs.any() else 1.0
    over = np.zeros(count) if penalties is None else penalties * units / (penalties * units).max()
    over *= 1e8 * max(costs.max() / scale, 1)
    # The last variable is a constant, which turns the solver's relative gap into the absolute tolerance.
    objective = np.concatenate([costs.ravel() / scale, over, [1 / _RELATIVE_GAP]]).clip(max=1e15)
    rest = np.zeros((groups, count + 1))
    one_each = sparse.hstack([*[sparse.identity(groups)] * options, sparse.csr_array(rest)], format="csr")
    within = np.hstack([changes / units[:, None], -np.eye(count), np.zeros((count, 1))])
    lowest = -np.inf if least is None else (least - used) / units
    highest = np.concatenate([is_open.ravel(), np.full(count, 0 if penalties is None else np.inf), [1]])
    gap = _RELATIVE_GAP / (1 + _RELATIVE_GAP * costs.max(axis=0).sum() / scale)
    solution = milp(
        objective,
        constraints=[LinearConstraint(one_each, 1, 1), LinearConstraint(within, lowest, (most - used) / units)],
        integrality=(np.arange(len(objective)) < losses.size) * int(tolerance is not None),
        bounds=Bounds(np.arange(len(objective)) == len(objective) - 1, highest),
        options={"node_limit": _MOST_NODES, "mip_rel_gap": gap},
    )
    if solution.x is None:
        return None
    shares = solution.x[: losses.size].reshape(losses.shape).clip(0, 1)
    return np.asarray(shares if tolerance is None else shares.round())
