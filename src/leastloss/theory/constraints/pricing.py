"""Finding the prices at which the Bayes rule keeps to some limits: their Lagrange multipliers.

A price is added to the loss of whatever uses up a limit. If the rule that is best under those losses just keeps to the
limits, then no rule that keeps to them loses less.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from leastloss.utils import Flags, Floats

Outcome = Callable[[Floats], tuple[float, Floats]]
"""A function from prices, (n_limits,), to the loss of the rule at those prices and its excess over each limit."""

LOW_PRIORITY = 1e-4
"""The factor on a limit's scale by which it gives way, if the limits cannot all be kept."""
EXACT_PRECISION = 1e-9
"""The relative precision of a price that rests on exact rates, and not on rows."""
_HIGHEST, _GROWTH = 1e12, 16  # of a price, as a multiple of its scale
_ROUNDS, _ROUNDS_PER_LIMIT, _POLISHES = 60, 25, 30


class PriceMix(NamedTuple):
    """The best prices, and a lottery over the rules at some prices near them which keeps to the limits exactly."""

    prices: Floats
    """One for each limit: (n_limits,)."""
    tried: Floats
    """The prices of each rule in the lottery: (n_rules, n_limits). There is at most one more rule than limits."""
    shares: Floats
    """The chance of each rule: (n_rules,)."""
    is_met: bool
    """Whether the lottery keeps to the limits. If not, none does, and this one exceeds them least."""


def dual_prices(outcome: Outcome, scales: Floats, tolerance: float, hints: Iterable[Floats] = ()) -> PriceMix:
    """Return prices at which the loss is within `tolerance` of the least that the limits allow.

    This is column generation. A small linear programme finds the best lottery over the rules so far, and its dual
    gives the next prices. No lottery loses less than loss + prices · excess at any prices, which says when to stop.
    At first a limit may be exceeded at the price in `scales`, (n_limits,), which is raised for as long as it is paid.
    `hints` are prices to try first.
    """
    best = np.zeros(len(scales))
    (bound, excess), reach = outcome(best), 1.0
    mix, tried, losses, excesses = (
        PriceMix(best, best[None], np.ones(1), bool((excess <= 0).all())),
        [best],
        [bound],
        [excess],
    )
    gap = float(scales @ excess.clip(0))

    def attempt(prices: Floats) -> None:
        nonlocal best, bound
        loss, excess = outcome(prices)
        tried.append(prices)
        losses.append(loss)
        excesses.append(excess)
        if loss + prices @ excess > bound:
            best, bound = prices, float(loss + prices @ excess)

    for hint in () if mix.is_met else hints:
        attempt(hint)
        reach = max(reach, float((hint / scales).max()))
    for _ in range(0 if mix.is_met else _ROUNDS + _ROUNDS_PER_LIMIT * len(scales)):
        above = np.array(losses) - bound + np.array(excesses) @ best
        if (solved := _best_lottery(above, np.array(excesses), best, reach * scales, max(gap, tolerance))) is None:
            break
        shares, proposal, gap, is_met = solved
        mix = PriceMix(best, np.array(tried)[shares > 0], shares[shares > 0], is_met)
        if not is_met and reach < _HIGHEST:
            reach *= _GROWTH
        elif gap <= tolerance * (1 if is_met else reach * LOW_PRIORITY / 1000):
            break
        attempt(proposal)
    return mix


def lone_price(outcome: Outcome, guess: float, highest: float, apart: float) -> PriceMix:
    """Return the price of a single limit, by bisection, with the lottery between the rules on either side of it.

    It ends when their excesses are no more than `apart`, or else when the prices are neighbouring floats.
    """

    def excess(price: float) -> float:
        return float(outcome(np.array([price]))[1][0])

    for price, is_met in ((0.0, True), (highest, False)):
        if (excess(price) <= 0) == is_met:
            return PriceMix(np.array([price]), np.array([[price]]), np.ones(1), is_met)
    (low, over), (high, under), middle, factor = (0.0, excess(0)), (highest, excess(highest)), guess, 2.0
    while low < middle < high or (low < (middle := low / 2 + high / 2) < high):
        if (found := excess(middle)) > 0:
            low, over = middle, found
        else:
            high, under = middle, found
        if over - under <= apart:
            break
        # The steps away from the guess grow until they pass the price, and from then on they halve its logarithm.
        middle, factor = min(low * factor, low**0.5 * high**0.5) if low else high / factor, min(factor**2, 1e100)
    share = over / (over - under)
    return PriceMix(
        np.array([low + (high - low) * share]), np.array([[low], [high]]), np.array([1 - share, share]), True
    )


def _best_lottery(
    above: Floats, excesses: Floats, centre: Floats, caps: Floats, scale: float
) -> tuple[Floats, Floats, float, bool] | None:
    """Return the best lottery over some rules, its dual prices, its loss beyond the bound, and whether it is in limits.

    `above`, (n_rules,), is each rule's loss at the `centre` prices beyond the bound. Measured so, and divided by the
    `scale` of what is left to gain, the programme stays within the solver's precision to the end. None if it fails.
    """
    from scipy.optimize import linprog

    rules, limits = excesses.shape
    units = np.abs(excesses[-2 * limits - 2 :]).max(axis=0)
    units = np.where(units > 0, units, np.maximum(np.abs(excesses).max(axis=0), 1e-300))
    # The variables are the rules' shares, then what is left unused of each limit, and then each one's excess.
    costs = np.concatenate([above, centre * units, (caps - centre) * units]) / scale
    lines = np.hstack([(excesses / units).T, np.eye(limits), -np.eye(limits)])
    whole = np.arange(len(costs)) < rules
    solution = linprog(costs.clip(max=1e15), A_eq=np.vstack([lines, whole]), b_eq=np.append(np.zeros(limits), 1))
    if solution.x is None or solution.fun is None:
        return None
    prices = (centre - solution.eqlin.marginals[:-1] * scale / units).clip(0, caps)
    shares = solution.x[:rules].clip(0)
    return shares / shares.sum(), prices, solution.fun * scale, bool((solution.x[-limits:] <= 1e-9).all())


def kept_prices(
    outcome: Outcome, scales: Floats, priorities: Floats, is_held: Flags, usual_loss: float, precision: float
) -> tuple[Floats, Floats]:
    """Return the prices that keep to the limits as far as they can be kept, and the excess over each limit.

    One rule, with no lottery, must keep to each limit that `is_held`. The others are left to a batch, and need only be
    kept by some lottery. Limits of lesser `priorities` give way first. Arrays are (n_limits,).
    """
    prices = of_lottery = np.zeros(len(scales))
    if len(scales) > 1 or not is_held.all():
        mix = dual_prices(outcome, scales * priorities, usual_loss * max(precision, 1e-6) / 10)
        prices = mix.prices
        of_lottery = of_lottery if mix.is_met else mix.shares @ np.array([outcome(each)[1] for each in mix.tried])
    prices = _least_prices(outcome, prices, scales, is_held & (priorities == priorities.max(initial=0)), precision)
    return prices, np.where(
        is_held, outcome(prices)[1], np.where(of_lottery * scales > usual_loss * 1e-6, of_lottery, 0)
    )


def _least_prices(outcome: Outcome, prices: Floats, scales: Floats, is_held: Flags, precision: float) -> Floats:
    """Return prices near these at which one rule, with no lottery, keeps to each limit that `is_held`.

    Each such price in turn is set just high enough, to a relative `precision`. That may break another limit, whose
    price is then raised again. If that does not settle, the last prices are returned. Arrays are (n_limits,).
    """
    prices, unsettled = prices.copy(), is_held
    for _ in range(_POLISHES):
        for index in np.flatnonzero(unsettled).tolist():

            def excess(price: float, index: int = index) -> float:
                return float(outcome(np.where(np.arange(len(prices)) == index, price, prices))[1][index])

            prices[index] = _least_price(cache(excess), prices[index], scales[index], precision)
        unsettled = is_held & (outcome(prices)[1] > 0)
        if not unsettled.any() or (prices >= _HIGHEST * scales)[unsettled].any():
            break
    return prices


def _least_price(excess: Callable[[float], float], guess: float, scale: float, precision: float) -> float:
    """Return the least price that keeps to one limit, by bisection, or the highest that is tried if none does."""

    def keeps(price: float) -> bool:
        return excess(price) <= 0

    if keeps(0.0):
        return 0.0
    low = high = guess or scale
    factor = 1.05 if guess else 2.0
    if keeps(high):
        while keeps(low := high / factor) and low > scale / _HIGHEST:
            high, factor = low, factor**2
    else:
        while not keeps(high := low * factor):
            if high > _HIGHEST * scale:
                return high
            low, factor = high, min(factor**2, 1e3)
    if precision <= EXACT_PRECISION and not keeps(low):
        from scipy.optimize import brentq

        # Exact rates are mostly smooth in the price, and Brent's method then takes a third of the steps.
        root = brentq(excess, low, high, xtol=low * precision / 8, disp=False)
        for near in (root * (1 - precision / 3), root * (1 + precision / 3)):
            low, high = (low, min(near, high)) if keeps(near) else (max(near, low), high)
    while high > low * (1 + precision):
        low, high = (low, middle) if keeps(middle := (low * high) ** 0.5) else (middle, high)
    # The case at the very edge must not fall one way here and the other way in another engine.
    return high * (1 + precision) if keeps(high * (1 + precision)) else high
