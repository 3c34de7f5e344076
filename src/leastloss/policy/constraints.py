"""Holding a batch to its totals and to review's capacity, and refusing requirements that cannot be met."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import NamedTuple

import numpy as np

from leastloss.policy.core import PolicyBase
from leastloss.policy.decide import Decisions
from leastloss.tables import RowNotes
from leastloss.theory.constraints.allocation import allocate
from leastloss.theory.constraints.options import BatchScale, RowOptions
from leastloss.theory.constraints.pricing import LOW_PRIORITY
from leastloss.theory.constraints.rounding import Allocation
from leastloss.theory.loss_table import LossTable
from leastloss.theory.review import TIE_BAND, Review
from leastloss.utils import Blocks, Flags, Floats, InputError, Ints, Message

_UNUSED = 0.1  # the share of places that one heavy row may leave empty, before it counts as a tie
ROUNDING = 1 + 1e-9
"""The factor by which a share of cases may exceed the capacity, as sums of shares are rounded."""
_ROUNDING_OF_A_TOTAL = 1e-13
BELOW_ITS_PRICE = "review would pay, but less than its price"


def priced(review: Review, gains: Floats, weights: Floats) -> Review:
    """Return the terms of review with the shadow price that holds these rows to its capacity, as a share of weight.

    `gains` and `weights` are (n_rows,). Where rows tie for the last places, the price is just below their gain, and
    `tie_share` says how many of them fit.
    """
    order, room = np.argsort(-gains, kind="stable"), (review.capacity or 0) * weights.sum()
    fitting = np.searchsorted(np.cumsum(weights[order]), room * ROUNDING, side="right")
    if review.capacity is None or fitting == len(gains) or (price := float(gains[order[fitting]])) <= 0:
        return replace(review, price=0.0, tie_share=1.0)
    if price == np.inf:  # the rules alone fill it
        return replace(review, price=float(gains.max(where=gains < np.inf, initial=0)), tie_share=1.0)
    tied = replace(review, price=price * (1 - TIE_BAND), tie_share=0.0)
    is_tied = tied.is_tied(gains)
    share = float((room - weights[gains > tied.tie_limit].sum()) / weights[is_tied].sum())
    is_many = is_tied.sum() > 1 or weights[is_tied].sum() > max(_UNUSED * room, 2 * np.median(weights))
    if is_many and share > TIE_BAND:
        return replace(tied, tie_share=min(share, 1.0))
    return replace(review, price=float(gains[is_tied].max()), tie_share=1.0)


def places(capacity: float, rows: int, weight: float) -> float:
    """Return how many cases a batch may send to review: its share, rounded up to a whole case."""
    unit = min(weight / rows, 1) if weight else 1  # weights that are shares have no whole cases
    return unit * math.ceil(round(capacity * weight / unit, 6))


class BatchLimits(NamedTuple):
    """How a batch is held to its totals and to review's capacity."""

    allocation: Allocation | None = None
    """The action of each row. Without it only the policy's prices hold, and ties for review get their share."""

    @classmethod
    def of(cls, policy: PolicyBase, options: Blocks[RowOptions], source: str) -> "BatchLimits":
        """Return the limits of the batch that has these options, and refuse one that cannot meet the totals."""
        problem = policy.problem
        with options.cached() as blocks:
            scale = BatchScale.of(blocks)
            totals = [problem.requirements[name] for name in problem.totals]
            signs, bounds = (
                np.array([1 - 2 * each.is_floor for each in totals]),
                np.array([each.bound for each in totals]),
            )
            offsets = np.where(signs < 0, scale.amounts[: len(totals)], 0)
            limits = offsets + signs * bounds
            if problem.capacity is not None:  # a case that a rule sends to review has a place whatever happens
                limits = np.append(limits, max(places(problem.capacity, scale.rows, scale.weight), scale.forced[-1]))
            limits = limits + _ROUNDING_OF_A_TOTAL * np.maximum(np.abs(limits), np.append(offsets, 0)[: len(limits)])
            allocation = allocate(blocks, limits, scale)
            if allocation.excess is None or not (allocation.excess[: len(totals)] > 0).any():
                return cls(allocation)

            def nearest(priorities: Floats) -> tuple[Floats, Floats]:
                excess = allocate(blocks, limits, scale, np.append(priorities, 1)[: len(limits)]).excess
                assert excess is not None
                return excess[: len(totals)], bounds + signs * excess[: len(totals)]

            raise unmet(policy, problem.totals, nearest, Message("in {source}", source=source))

    def apply(
        self, policy: PolicyBase, decided: Decisions, losses: LossTable, options: RowOptions, notes: RowNotes
    ) -> LossTable:
        """Give a block's rows their actions in the batch, and return their losses at its prices for the totals.

        Every row that misses a review which would have paid gets a note.
        """
        asks = decided.actions == losses.review_action
        if policy.problem.capacity is not None:
            notes.add(np.flatnonzero((decided.gains > 0) & ~asks), BELOW_ITS_PRICE)
        if self.allocation is None:
            turned_away = (
                np.flatnonzero(asks)[~_share_of_ties(losses.review, decided.gains[asks])] if losses.review else ()
            )
        elif self.allocation.excess is None:
            return losses
        else:
            actions, prices = self.allocation.actions(options), self.allocation.mix.prices
            turned_away = np.flatnonzero(asks & (actions != losses.review_action))
            if policy.problem.totals:
                decided.assign(np.where(notes.rejected, -1, actions), losses, batch_margins(options, prices, actions))
                notes.add(turned_away, "review would pay, but there is no room for it")
                return losses.at_prices(losses.prices + self.prices(policy))
        if len(rows := np.asarray(turned_away, int)):
            decided.store(rows, losses.take(rows).without_review(), decided.posterior.take(rows, axis=1))
        notes.add(rows, "review would pay, but the queue is full")
        return losses

    def prices(self, policy: PolicyBase) -> Floats:
        """Return the batch's price for each requirement, which is 0 for a share, as `LossTable.prices` has them."""
        found = zip(policy.problem.totals, () if self.allocation is None else self.allocation.mix.prices, strict=False)
        by_name = dict(found)
        return np.array([*(by_name.get(name, 0.0) for name in policy.problem.requirements), 0.0])


def row_options(
    policy: PolicyBase, first: int, posterior: Floats, actions: Ints, losses: LossTable, weights: Floats
) -> RowOptions:
    """Return the options of a block's rows, numbered from `first`, under the totals and then review's capacity.

    `actions` are those that the rows would get on their own, (n_rows,). A row that has none uses nothing.
    """
    rows, requirements = np.arange(len(actions)), policy.problem.requirements.values()
    expected = losses.expected_with_prices(posterior)
    with np.errstate(invalid="ignore"):
        expected -= expected.min(axis=0)
    limits = [
        (c.penalised, c.amounts) for c, each in zip(losses.constraints, requirements, strict=True) if each.is_total
    ]
    if policy.problem.capacity is not None:
        limits.append((np.arange(len(expected)) == losses.review_action, np.ones(1)))
        # Review that gains only by rounding is no option.
        expected[-1] += np.where(
            actions == losses.review_action, 0, np.where(expected[-1] > 0, 0, 1e-12 * expected.max(axis=0))
        )
    amounts = np.array([np.broadcast_to(each, len(rows)) for _, each in limits])
    if len(undecided := np.flatnonzero(actions < 0)):
        expected[:, undecided], amounts[:, undecided] = np.inf, 0
        expected[0, undecided] = 0
    return RowOptions(
        first + rows, np.ascontiguousarray(weights, float), expected, amounts, np.array([each for each, _ in limits])
    )


def batch_margins(options: RowOptions, prices: Floats, actions: Ints) -> Floats:
    """Return each row's margin at the batch's prices: 0 if it was rounded the other way, NaN if it had no choice."""
    best, margins, _ = options.choose(prices)
    return np.where(margins == np.inf, np.nan, margins * (best == actions))


def _share_of_ties(review: Review, gains: Floats) -> Flags:
    """Return which rows get a place, (n_rows,): the k-th that ties has one if ⌈k × share⌉ rises there."""
    is_tied = review.is_tied(gains)
    return np.asarray(~is_tied | (np.diff(np.ceil(np.cumsum(is_tied) * review.tie_share), prepend=0) > 0))


def unmet(
    policy: PolicyBase,
    names: Sequence[str],
    nearest: Callable[[Floats], tuple[Floats, Floats]],
    where: Message,
    digits: int = 12,
) -> InputError:
    """Return the error for requirements that cannot be met together, with the nearest that can.

    Given a priority for each, `nearest` returns each one's excess in the best attempt, and the bound that it reaches.
    That is rounded to so many `digits`, on the side that can be met.
    """
    changes, requirements = dict[str, Message](), policy.problem.requirements

    def change(name: str, bound: float) -> Message:
        is_floor = requirements[name].is_floor
        safe = Context(digits, ROUND_FLOOR if is_floor else ROUND_CEILING).create_decimal(f"{bound:.12g}")
        side = "at_least" if is_floor else "at_most"
        return Message("{side} = {bound:.12g} for {name!r}", side=side, bound=float(safe), name=name)

    for index, name in enumerate(names):
        excess, bounds = nearest(np.where(np.arange(len(names)) == index, LOW_PRIORITY, 1))
        if (np.delete(excess, index) <= 0).all() and excess[index] > 0:
            changes[name] = change(name, bounds[index])
    if is_one_enough := bool(changes):
        involved = list(changes)
    else:
        excess, bounds = nearest(np.ones(len(names)))
        changes = {name: change(name, bound) for name, bound, x in zip(names, bounds, excess, strict=True) if x > 0}
        involved = list(names)
    listing, *others = changes.values() or [Message("a looser bound")]
    for other in others:
        either = Message("{first}, or else {second}", first=listing, second=other)
        listing = either if is_one_enough else Message("{first} with {second}", first=listing, second=other)
    together = Message("cannot be met together") if len(involved) > 1 else Message("cannot be met")
    return InputError(
        "impossible", "{place}: {names:list} {together} {where}. The nearest that can be met is {listing}."
    ).format(place=policy.problem.place("[require]"), names=involved, together=together, where=where, listing=listing)
