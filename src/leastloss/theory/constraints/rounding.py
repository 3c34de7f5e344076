"""From the lottery that keeps a batch to its limits, to an action for each whole row.

The limits' prices settle all but a few rows, or else all but some that tie. Those are shared out among the lottery's
rules by ranges of rows, in ever finer ranges, until no more rows are split than there are limits. Branch and bound then
settles those and the other closest calls.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from leastloss.theory.constraints.options import BatchScale, RowOptions, joined, set_apart
from leastloss.theory.constraints.pricing import PriceMix
from leastloss.theory.constraints.programme import best_options, best_shares
from leastloss.utils import Blocks, Floats, Ints

_CLOSEST_CALLS, _RANGES = 60, 64
_ROUNDED_WITHIN, _ROUNDED_WITHIN_PER_ROW = 0.3, 1e-5  # how near the rows come to the best, in usual gains
_EARLIER_BY = 1e-3  # the share by which a gain counts for more in the first range than in the last


@dataclass(frozen=True)
class Allocation:
    """The action of every row of a batch, in a form whose size does not depend on the batch's."""

    mix: PriceMix
    starts: Ints = field(default_factory=lambda: np.zeros(1, int))
    """The first row of each range: (n_ranges,)."""
    rules: Ints = field(default_factory=lambda: np.zeros(1, int))
    """The rule of the lottery that decides each range: (n_ranges,)."""
    settled: dict[int, int] = field(default_factory=dict)
    """The action of each row that was settled on its own."""
    excess: Floats | None = None
    """By how much the batch exceeds each limit, (n_limits,), if the rows were rounded to whole ones."""

    def actions(self, block: RowOptions) -> Ints:
        """Return the action of each of these rows: (n_rows,)."""
        by_rule = np.array([block.choose(prices)[0] for prices in self.mix.tried])
        actions, unsure = by_rule[0], np.flatnonzero((by_rule != by_rule[0]).any(axis=0))
        actions[unsure] = by_rule[self.rules[np.searchsorted(self.starts, block.rows[unsure], "right") - 1], unsure]
        for row, action in self.settled.items():
            if (at := np.searchsorted(block.rows, row)) < len(actions) and block.rows[at] == row:
                actions[at] = action
        return np.asarray(actions)


def rounded(
    blocks: Blocks[RowOptions], limits: Floats, scale: BatchScale, priorities: Floats | float, mix: PriceMix
) -> Allocation:
    """Return the allocation of whole rows that comes nearest to a lottery."""
    if mix.is_met and not mix.tried.any():
        return Allocation(mix)
    with blocks.map(partial(_open_rows, mix)).cached() as parts:
        open_rows, used = parts.map(lambda part: part[0]), parts.map_reduce(lambda part: part[1])
        allocation, split = _by_ranges(open_rows, mix)
        used = used + open_rows.map_reduce(lambda block: block.terms(allocation.actions(block))[1:].sum(axis=1))
        closest = _closest(mix.prices, split, joined(open_rows.map_reduce(lambda b: [_closest(mix.prices, split, b)])))
    used -= closest.terms(start := allocation.actions(closest))[1:].sum(axis=1)
    actions = _whole_actions(closest, limits - used, scale, priorities, mix.prices, start)
    settled = dict(zip(closest.rows.tolist(), actions.tolist(), strict=True))
    return replace(allocation, settled=settled, excess=used + closest.terms(actions)[1:].sum(axis=1) - limits)


def _whole_actions(
    block: RowOptions, limits: Floats, scale: BatchScale, priorities: Floats | float, prices: Floats, start: Ints
) -> Ints:
    """Return the best actions for a few rows, from those to `start` with. Of rows that are alike, the first do best."""
    if len(limits) == 1 and (queued := _by_queue(block, limits[0])) is not None:
        return queued
    tolerance = scale.gain * min(_ROUNDED_WITHIN_PER_ROW * scale.rows, _ROUNDED_WITHIN)
    uses = block.penalised[:, :, None] * (block.amounts * block.weights)[:, None]
    losses = block.losses * np.maximum(block.weights, 1e-9 * scale.weight / scale.rows or 1)
    actions: Ints = best_options(losses, uses, limits, prices, scale.prices * priorities, start, scale.gain, tolerance)
    codes = np.unique(np.vstack(block[1:-1]), axis=1, return_inverse=True)[1].ravel()
    ranked = np.lexsort((block.losses[actions, np.arange(len(actions))], codes))
    actions[np.argsort(codes, kind="stable")] = actions[ranked]
    return actions


def _by_queue(block: RowOptions, limit: float) -> Ints | None:
    """Return the best actions under one limit of which every row uses the same or nothing; or None if they differ.

    The greatest gains then simply come first, which is exact however small their differences are.
    """
    (penalised,), (uses,) = block.penalised[:, :, None], block.amounts * block.weights
    if len(np.unique(block.weights[uses != 0])) > 1 or len(sizes := np.unique(uses[uses != 0])) != 1 or sizes[0] < 0:
        return None
    using, sparing = np.where(penalised, block.losses, np.inf), np.where(penalised, np.inf, block.losses)
    gains, actions = sparing.min(axis=0) - using.min(axis=0), block.losses.argmin(axis=0)
    queue = np.flatnonzero((uses > 0) & penalised[actions, 0])
    turned_away = queue[np.argsort(-gains[queue], kind="stable")][max(int(limit / sizes[0]), 0) :]
    turned_away = turned_away[gains[turned_away] < np.inf]
    actions[turned_away] = sparing.argmin(axis=0)[turned_away]
    return np.asarray(actions)


def _open_rows(mix: PriceMix, block: RowOptions) -> tuple[RowOptions, Floats]:
    """Return the rows on which the lottery's rules differ or that are close calls, and what all the others use."""
    actions, margins, totals = block.choose(mix.prices)
    is_open = np.zeros(len(actions), bool)
    is_open[_smallest(margins)] = True
    for prices in mix.tried:
        is_open |= block.choose(prices)[0] != actions
    return set_apart(block, np.flatnonzero(is_open), actions, totals)


def _smallest(margins: Floats) -> Ints:
    """Return the indices of the closest calls. Of equal ones they are the first."""
    if len(margins) <= _CLOSEST_CALLS:
        return np.arange(len(margins))
    near = np.flatnonzero(margins <= np.partition(margins, _CLOSEST_CALLS)[_CLOSEST_CALLS])
    return np.sort(near[np.argsort(margins[near], kind="stable")[:_CLOSEST_CALLS]])


def _closest(prices: Floats, split: Ints, block: RowOptions) -> RowOptions:
    return block.take(_smallest(np.where(np.isin(block.rows, split), -1, block.choose(prices)[1])))


def _by_ranges(blocks: Blocks[RowOptions], mix: PriceMix) -> tuple[Allocation, Ints]:
    """Return an allocation that uses what the lottery does but for a few rows, and those rows."""
    differing, count, ends = blocks.map_reduce(partial(_differing, mix))
    if count <= _CLOSEST_CALLS // 2:
        return Allocation(mix), np.concatenate(differing)
    return by_ranges(mix, max(ends) + 1, lambda edges: blocks.map_reduce(partial(_range_sums, mix, edges)))


def by_ranges(mix: PriceMix, end: int, sums_in: Callable[[Ints], Floats]) -> tuple[Allocation, Ints]:
    """Return an allocation that uses what the lottery does but for a few rows, and those rows.

    The rows' numbers are below `end`. Given the edges of some ranges, `sums_in` returns what `_range_sums` does.
    """
    edges, shares = np.array([0, end]), mix.shares[:, None]
    while len(wide := np.flatnonzero((is_split := shares.max(axis=0) < 1 - 1e-9) & (np.diff(edges) > 1))):
        steps = -(-np.diff(edges)[wide] // _RANGES)
        finer = np.union1d(edges, np.concatenate([*map(np.arange, edges[wide], edges[wide + 1], steps)]))
        parents = np.searchsorted(edges, finer[:-1], "right") - 1
        edges, shares, is_open = finer, shares[:, parents], is_split[parents]
        sums = sums_in(edges)[..., is_open]
        losses = (sums[0] - sums[0].min(axis=0)) * (1 + _EARLIER_BY * np.linspace(1, 0, is_open.sum()))
        found = best_shares(losses, sums[1:], (sums[1:] * shares[:, is_open]).sum(axis=(1, 2)), is_exact=True)
        shares[:, is_open] = np.eye(len(shares))[:, shares[:, is_open].argmax(axis=0)] if found is None else found
    return Allocation(mix, edges[:-1], shares.argmax(axis=0)), edges[:-1][is_split]


def _differing(mix: PriceMix, block: RowOptions) -> tuple[list[Ints], int, list[int]]:
    """Return the first few rows on which the lottery's rules differ, how many there are, and the block's last row."""
    rows = block.rows[np.ptp([block.choose(prices)[0] for prices in mix.tried], axis=0) > 0]
    return [rows[:_CLOSEST_CALLS]], len(rows), [int(block.rows.max(initial=0))]


def _range_sums(mix: PriceMix, edges: Ints, block: RowOptions) -> Floats:
    """Return the loss, and each limit's use, by rule and by range of rows: (1 + n_limits, n_rules, n_ranges)."""
    ranges, by_rule = np.searchsorted(edges, block.rows, "right") - 1, [block.choose(each)[0] for each in mix.tried]
    sums = [[np.bincount(ranges, line, len(edges) - 1) for line in block.terms(actions)] for actions in by_rule]
    return np.array(sums, float).transpose(1, 0, 2)
