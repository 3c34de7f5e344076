"""Holding the numbers chosen for a batch to its totals, in passes over its blocks.

As with named actions, prices settle most rows, and rows that tie are shared out by ranges. An integer programme then
settles the closest calls. A number with no step is last moved so that each total which has a price is met exactly.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from leastloss.policy.constraints import unmet
from leastloss.policy.core import PolicyBase
from leastloss.policy.quantity.options import NumberRows
from leastloss.theory.constraints.pricing import PriceMix, dual_prices
from leastloss.theory.constraints.programme import best_options
from leastloss.theory.constraints.rounding import Allocation, by_ranges
from leastloss.utils import Blocks, Floats, Ints, Message

_CLOSEST_CALLS, _NEWTON_STEPS = 40, 5
_PRICED_WITHIN, _ROUNDED_WITHIN = 1e-10, 1e-7  # as shares of the batch's loss, and of a usual row's
_ROUNDING, _MARGIN = 1e-12, 1e-13  # of a total: what counts as meeting it, and how far inside it to aim
_BETWEEN, _SIDES, _STEPS = np.linspace(0, 1, 17)[:, None], np.linspace(-1, 1, 17)[:, None], np.arange(-4.0, 5)[:, None]


@dataclass(frozen=True)
class NumberLimits:
    """The number for every row of a batch, in a form whose size does not depend on the batch's."""

    allocation: Allocation
    """The prices, the rule of their lottery for each range of rows, and the excess over each total."""
    settled: dict[int, float] = field(default_factory=dict)
    """The number for each row that was settled on its own."""
    is_met: bool = True
    """Whether the batch meets the totals. If not, these are the numbers that come nearest."""

    @classmethod
    def of(cls, policy: PolicyBase, rows: Blocks[NumberRows], source: str, must_meet: bool = True) -> "NumberLimits":
        """Return the limits of a batch, and refuse one that `must_meet` the totals and cannot."""
        totals = [policy.problem.requirements[name] for name in policy.problem.totals]
        signs, bounds = np.array([(1 - 2 * each.is_floor, each.bound) for each in totals], float).T
        with rows.cached() as blocks:
            batch = _Batch(policy, blocks, signs * bounds, *blocks.map_reduce(partial(_sizes, policy)))
            limits, excess = batch.allocate(np.ones(len(totals)))
            if not (excess > 0).any():
                return limits
            if not must_meet:
                return replace(limits, is_met=False)

            def nearest(priorities: Floats) -> tuple[Floats, Floats]:
                return (excess := batch.allocate(priorities)[1]), bounds + signs * excess

            raise unmet(policy, policy.problem.totals, nearest, Message("in {source}", source=source))

    def options(self, policy: PolicyBase, block: NumberRows) -> Floats:
        """Return each row's number, its expected loss and its use of each total: (2 + n_totals, n_rows)."""
        chosen = _by_range(self.allocation, block.rows, block.under(policy, self.allocation.mix)[0])
        at = np.flatnonzero(np.isin(block.rows, list(self.settled)))
        actions = np.array([[self.settled[row] for row in block.rows[at].tolist()]])
        chosen[:, at] = block.take(at).options(policy, actions)[:, 0]
        return chosen


@dataclass(frozen=True)
class _Batch:
    """A batch's rows and upper limits, with its size when no total has a price."""

    policy: PolicyBase
    blocks: Blocks[NumberRows]
    limits: Floats
    count: int
    end: list[int]
    """The number of the last row in each block."""
    sizes: Floats
    """The sum of the sizes of the rows' losses, and of their uses of each total: (1 + n_totals,)."""

    def allocate(self, priorities: Floats) -> tuple[NumberLimits, Floats]:
        """Return the rows' numbers, and the excess over each limit, of which those of low `priorities` give way."""
        policy, loss, magnitudes = self.policy, self.sizes[0] or 1.0, np.maximum(self.sizes[1:], np.abs(self.limits))
        slack = _ROUNDING * np.where(self.limits == 0, magnitudes, np.abs(self.limits))
        scales = priorities * loss / np.where(magnitudes > 0, magnitudes, 1)

        def outcome(prices: Floats) -> tuple[float, Floats]:
            sums = self.blocks.map_reduce(lambda block: block.best_at(policy, prices[None])[1:, 0] @ block.weights)
            return float(sums[0]), sums[1:] - self.limits - slack

        mix = dual_prices(outcome, scales, _PRICED_WITHIN * loss)
        if mix.is_met and not mix.tried.any():
            return NumberLimits(Allocation(mix)), np.zeros(len(scales))
        with self.blocks.map(lambda block: (block, *block.under(policy, mix))).cached() as parts:
            allocation, split = by_ranges(mix, max(self.end) + 1, lambda edges: parts.map_reduce(partial(_sums, edges)))
            used, found = parts.map_reduce(partial(_closest, policy, allocation, split))
        closest = np.concatenate(found, axis=1)
        closest = closest[:, np.argsort(closest[0], kind="stable")[:_CLOSEST_CALLS]]
        _, rows, weights, actions, lows, highs, spreads = closest[:, np.argsort(closest[1])]
        few = _FewRows(policy, self.blocks, rows.astype(np.int64), weights)
        room = self.limits - used + few.terms(actions[None])[1][1:, 0].sum(axis=1)
        step = policy.problem.choice and policy.problem.choice.step
        if step or (highs > lows).any():
            near = [lows + _BETWEEN * (highs - lows), *([actions + step * _STEPS] if step else ())]
            # Where a loss is not convex, no price may give the best numbers. So wide moves are tried, and then finer.
            is_convex, reach = (highs - lows <= (step or 0) * (1 + 1e-9)).all(), np.fmax(np.abs(actions), highs - lows)
            tolerance = _ROUNDED_WITHIN * loss / self.count * (1 if is_convex else 1000)
            choose = partial(few.best_of, room + slack, tolerance, mix.prices, scales)
            actions = choose(np.vstack([actions, *near, *(() if is_convex else [actions + reach * _SIDES])]))
            for finer in () if is_convex else (8, 64):
                actions = choose(np.vstack([actions, actions + np.maximum(reach / finer, 8 * (step or 0)) * _SIDES]))
        if not step and mix.is_met:
            margin = min(_MARGIN, 2e-16 * (self.count - 1)) / _ROUNDING * slack
            actions = few.fitted(actions, spreads, room - margin, mix)
        excess = few.terms(actions[None])[1][1:, 0].sum(axis=1) - room
        settled = dict(zip(few.rows.tolist(), actions.tolist(), strict=True))
        return NumberLimits(replace(allocation, excess=excess), settled), np.where(excess > 2 * slack, excess, 0)


@dataclass(frozen=True)
class _FewRows:
    """Some of a batch's rows, by their rising numbers, with their weights: (n_rows,) each."""

    policy: PolicyBase
    blocks: Blocks[NumberRows]
    rows: Ints
    weights: Floats

    def terms(self, actions: Floats) -> tuple[Floats, Floats]:
        """Return the feasible actions near these, (n, n_rows), and their losses and uses: (1 + n_totals, n, n_rows)."""
        options = self.blocks.map_reduce(partial(_placed, self.policy, self.rows, actions))
        return options[0], options[1:] * self.weights

    def best_of(self, room: Floats, tolerance: float, prices: Floats, penalties: Floats, actions: Floats) -> Floats:
        """Return the one of each row's actions, (n, n_rows), that `best_options` takes. The first wins a tie."""
        menu, terms = self.terms(actions)
        losses = np.where(np.isnan(terms).any(axis=0), np.inf, terms[0])
        losses[0] -= tolerance
        is_earlier = np.tri(len(menu), k=-1, dtype=bool)[:, :, None]
        losses[((menu[:, None] == menu) & is_earlier).any(axis=1)] = np.inf  # repeats would only slow the solver
        uses, start = np.nan_to_num(terms[1:]), np.zeros(len(self.rows), np.int64)
        losses -= losses.min(axis=0)
        usual = max(float(np.median(losses.max(axis=0, where=np.isfinite(losses), initial=0))), tolerance)
        best = best_options(losses, uses, room, prices, penalties, start, usual, tolerance)
        return np.asarray(menu[best, np.arange(len(self.rows))])

    def fitted(self, actions: Floats, spreads: Floats, room: Floats, mix: PriceMix) -> Floats:
        """Return the actions moved by Newton's method to use up the `room` in each total that has a price.

        A row moves in proportion to its spread, (n_rows,), or else to its size. It stays if its loss would
        change by much more than the prices foretell, as at a jump.
        """
        is_free = np.ones(len(actions), bool)
        is_cap = np.array([not each.is_floor for each in self.policy.problem.requirements.values()])
        for attempt in range(_NEWTON_STEPS + 3):
            shares = is_free * (spreads if spreads[is_free].any() else np.abs(actions))
            tried, terms = self.terms(
                actions + 1e-6 * np.maximum(shares, np.abs(actions)) * np.array([[0.0], [-1], [1]])
            )
            excess, widths = terms[1:, 0].sum(axis=1) - room, tried[2] - tried[1]
            # If the totals cannot all be met to the last digit, it is the upper limits that must hold.
            is_tight = (excess > 0) | (mix.prices > 0) if attempt < _NEWTON_STEPS else (excess > 0) & is_cap
            slopes = np.nan_to_num((terms[1:, 2] - terms[1:, 1]) / np.where(widths > 0, widths, np.inf))[is_tight]
            moves = np.linalg.lstsq(slopes * np.sqrt(shares), -excess[is_tight], rcond=1e-6)[0] * np.sqrt(shares)
            if (actions + moves == actions).all():
                continue
            (moved,), after = self.terms((actions + moves)[None])
            changes = after[:, 0] - terms[:, 0]
            is_stuck = ~(np.abs(changes[0]) <= 10 * mix.prices @ np.abs(changes[1:]) + 1e-9 * np.abs(terms[0, 0]))
            is_free &= ~is_stuck & (moved == actions + moves)
            is_worse = changes[0].sum() > 1e-9 * np.abs(terms[0, 0]).sum() and (excess <= 0).all()
            actions = actions if is_stuck.any() or is_worse else moved
        return actions


def _sizes(policy: PolicyBase, block: NumberRows) -> tuple[int, list[int], Floats]:
    options = block.best_at(policy, np.zeros((1, len(block.losses.uses))))
    return len(block.rows), [int(block.rows.max(initial=0))], np.abs(options[1:, 0]) @ block.weights


def _by_range(allocation: Allocation, rows: Ints, by_rule: Floats) -> Floats:
    """Return each row's options, (n, n_rules, n_rows), under the rule of its range: (n, n_rows)."""
    rules = allocation.rules[np.searchsorted(allocation.starts, rows, "right") - 1]
    return by_rule[:, rules, np.arange(len(rows))]


def _sums(edges: Ints, part: tuple[NumberRows, Floats, Floats]) -> Floats:
    """Return the loss and each total's use, by rule and by range of rows: (1 + n_totals, n_rules, n_ranges)."""
    block, by_rule, _ = part
    ranges = np.searchsorted(edges, block.rows, "right") - 1
    return np.array(
        [[np.bincount(ranges, line * block.weights, len(edges) - 1) for line in x] for x in by_rule[1:]], float
    )


def _closest(
    policy: PolicyBase, allocation: Allocation, split: Ints, part: tuple[NumberRows, Floats, Floats]
) -> tuple[Floats, list[Floats]]:
    """Return what a block uses of each total, and its closest calls as an array of shape (7, n).

    That has each one's margin, number, weight and action, the least and the greatest action under any rule, and their
    spread before any mean was taken. With a step, the margin is what a step either way would lose at the prices.
    """
    block, by_rule, spreads = part
    chosen = _by_range(allocation, block.rows, by_rule)
    if step := block.losses.feasible.step:
        changes = block.options(policy, chosen[0] + step * np.array([[-1.0], [1]])) - chosen[:, None]
        priced = changes[1] + np.tensordot(allocation.mix.prices, changes[2:], 1)
        margins = np.where((changes[0] != 0) & ~np.isnan(priced), priced, np.inf).min(axis=0)
    else:  # rows of every kind are wanted, so that each total can be moved on its own
        margins = np.where(spreads > 0, block.rows * 0.6180339887 % 1, np.inf)
    margins = np.where(np.isin(block.rows, split) & (np.ptp(by_rule[0], axis=0) > 0), -np.inf, margins)
    lines = [margins, block.rows, block.weights, chosen[0], by_rule[0].min(axis=0), by_rule[0].max(axis=0), spreads]
    return chosen[2:] @ block.weights, [np.array(lines, float)[:, np.argsort(margins, kind="stable")[:_CLOSEST_CALLS]]]


def _placed(policy: PolicyBase, rows: Ints, actions: Floats, block: NumberRows) -> Floats:
    """Return `NumberRows.options` for some of the batch's rows, with 0 for those that are in other blocks."""
    at = np.flatnonzero(np.isin(block.rows, rows))
    places, options = np.searchsorted(rows, block.rows[at]), np.zeros((2 + len(block.losses.uses), *actions.shape))
    options[:, :, places] = block.take(at).options(policy, actions[:, places])
    return options
