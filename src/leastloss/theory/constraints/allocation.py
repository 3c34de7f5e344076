"""The actions of a whole batch that lose least within limits on its totals, found in passes over its blocks.

The limits' prices settle all but a few rows, or else all but some that tie. Those are shared out among the rules of
the prices' lottery by ranges of rows, in ever finer ranges, until no more rows are split than there are limits. Branch
and bound then settles those and the other closest calls.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastloss.jit import threads
from leastloss.theory.constraints.pricing import PriceMix, dual_prices, lone_price
from leastloss.theory.constraints.programme import best_options, best_shares
from leastloss.utils import Blocks, Flags, Floats, Ints, LocalBlocks

_CLOSEST_CALLS, _RANGES = 60, 64
_SAMPLED_ROWS, _CLOSE_SHARE = 30_000, 0.08
_ROWS_AT_ONCE, _TILE = 131_072, 512
_ROWS_APART = 8  # the usual rows by whose use the two rules about a lone limit's price may differ
# As shares of a usual row's gain: how near the prices come to the best, and how near the whole rows do.
_PRICED_WITHIN, _ROUNDED_WITHIN, _ROUNDED_WITHIN_PER_ROW = 0.1, 0.3, 1e-5
_EARLIER_BY = 1e-3  # the share by which a gain counts for more in the first range than in the last


class RowOptions(NamedTuple):
    """What each action would lose, and use of each limit, in some rows of a batch."""

    rows: Ints
    """The rows' numbers in the batch, in order: (n_rows,)."""
    weights: Floats
    """The number of cases that each row stands for: (n_rows,)."""
    losses: Floats
    """Each action's expected loss beyond the row's least, or infinity if it is not open: (n_actions, n_rows)."""
    amounts: Floats
    """What a case would use of each limit under an action that it penalises: (n_limits, n_rows)."""
    penalised: Flags
    """Whether each action uses any of each limit: (n_limits, n_actions)."""

    def take(self, at: Ints | Flags) -> "RowOptions":
        """Return the options of some of the rows."""
        return RowOptions._make([*(np.ascontiguousarray(each[..., at]) for each in self[:-1]), self.penalised])

    def choose(self, prices: Floats) -> tuple[Ints, Floats, Floats]:
        """Return each row's best action at these prices and its margin, (n_rows,); and `totals` for those actions."""
        actions, margins = np.empty(len(self.rows), np.int32), np.empty(len(self.rows))
        work = partial(
            _choose, self.weights, self.losses, self.amounts, self.penalised.astype(float), prices, actions, margins
        )
        sums = threads.run(lambda part: work(part.start, part.stop), threads.slices(len(actions), _ROWS_AT_ONCE))
        return actions, margins, np.sum([np.zeros(len(prices) + 1), *sums], axis=0)

    def terms(self, actions: Ints) -> Floats:
        """Return each row's loss under these actions, and then its use of each limit: (1 + n_limits, n_rows)."""
        losses = self.losses[actions, np.arange(len(actions))]
        return np.asarray(np.vstack([losses, self.penalised[:, actions] * self.amounts]) * self.weights)


class BatchScale(NamedTuple):
    """The size of a batch, and of a usual row's gain and use."""

    rows: int
    weight: float
    amounts: Floats
    """The most that all the rows could use of each limit: (n_limits,)."""
    forced: Floats
    """What is used of each limit by the rows that have only one action open: (n_limits,)."""
    gain: float
    """The geometric mean of what a row gains by its best action over the next."""
    prices: Floats
    """The price of each limit that would offset that gain: (n_limits,)."""

    @classmethod
    def of(cls, blocks: Blocks[RowOptions]) -> "BatchScale":
        rows, weight, amounts, sizes, users, forced, logs, gaining = blocks.map_reduce(_scale_sums)
        gain = float(np.exp(logs / gaining)) if gaining else 1.0
        prices = gain * np.maximum(users, 1) / np.where(sizes > 0, sizes, 1)
        return cls(rows, weight, amounts, forced, gain * (weight / rows if weight else 1), prices)


def _scale_sums(block: RowOptions) -> tuple[int, float, Floats, Floats, Ints, Floats, float, int]:
    actions, margins, _ = block.choose(np.zeros(len(block.amounts)))
    some = margins[:: len(margins) // 4096 + 1]
    logs, is_forced = np.log(some[(some > 0) & (some < np.inf)]), margins == np.inf
    forced = block.take(is_forced).terms(actions[is_forced])[1:].sum(axis=1)
    amounts, sizes, users = (
        block.amounts @ block.weights,
        np.abs(block.amounts).sum(axis=1),
        (block.amounts != 0).sum(1),
    )
    return len(actions), float(block.weights.sum()), amounts, sizes, users, forced, float(logs.sum()), len(logs)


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


def lottery(
    blocks: Blocks[RowOptions],
    limits: Floats,
    scale: BatchScale,
    priorities: Floats | float = 1.0,
    hints: Iterable[Floats] = (),
) -> PriceMix:
    """Return the limits' prices for a batch, with the lottery that keeps to them if rows can be split."""

    def outcome(prices: Floats) -> tuple[float, Floats]:
        totals = blocks.map_reduce(lambda block: block.choose(prices)[2])
        return float(totals[0]), totals[1:] - limits

    if len(limits) > 1:
        return dual_prices(outcome, scale.prices * priorities, scale.gain * _PRICED_WITHIN, hints)
    highest, usual = max(blocks.map_reduce(_highest_price)), float(scale.prices[0])
    return lone_price(outcome, min(usual, highest), highest, _ROWS_APART * scale.gain / usual)


def _highest_price(block: RowOptions) -> list[float]:
    """Return a price for a lone limit at which no row would use more of it than it must."""
    amounts, most = np.abs(block.amounts[0]), block.losses.max(where=block.losses < np.inf, initial=1e-300)
    return [min(2 * float(most) / float(amounts.min(where=amounts > 0, initial=1)), 1e305)]


def allocate(
    blocks: Blocks[RowOptions], limits: Floats, scale: BatchScale, priorities: Floats | float = 1.0
) -> Allocation:
    """Return the batch's actions. Where rows tie for the last of a limit, the first of them get it.

    If the limits cannot all be kept, those of the least `priorities` give way, and `excess` says by how much.
    """
    if scale.rows > _SAMPLED_ROWS * 8 and (found := _by_close_calls(blocks, limits, scale)):
        return found
    return _rounded(blocks, limits, scale, priorities, lottery(blocks, limits, scale, priorities))


def _by_close_calls(blocks: Blocks[RowOptions], limits: Floats, scale: BatchScale) -> Allocation | None:
    """Return a large batch's actions from its close calls alone, or None if they turn out not to be enough.

    A sample gives rough prices. As they are refined, only rows whose margins are small beside their amounts are likely
    to change. So only those are gone through again, and one last pass checks that no other has.
    """
    step = scale.rows // _SAMPLED_ROWS
    sample = _joined(blocks.map_reduce(partial(_sampled, step)))
    rough = lottery(LocalBlocks.of(sample), limits, scale._replace(gain=scale.gain * step * _SAMPLED_ROWS**0.5))
    distances = _distances(rough.prices, scale.prices, sample)[0]
    radius = float(np.quantile(distances, _CLOSE_SHARE, method="lower"))
    if not (rough.is_met and rough.prices.any() and 0 < radius < np.inf):
        return None
    with blocks.map(partial(_close_calls, rough.prices, scale.prices, radius)).cached() as parts:
        close, used = parts.map(lambda part: part[0]), parts.map_reduce(lambda part: part[1])
        steps = np.vstack([np.diag(scale.prices), -np.diag(scale.prices)]) * radius / 4
        mix = lottery(close, limits - used, scale, hints=(rough.prices + steps).clip(0))
        others = blocks.map_reduce(partial(_uses, mix.tried)) - close.map_reduce(partial(_uses, mix.tried))
        are_unmoved = np.allclose(others, used, rtol=1e-12, atol=0)
        return (
            _rounded(close, limits - used, scale, 1.0, mix) if mix.is_met and mix.tried.any() and are_unmoved else None
        )


def _uses(tried: Floats, block: RowOptions) -> Floats:
    """Return what a block uses of each limit at each of some prices: (n_rules, n_limits)."""
    return np.array([block.choose(prices)[2][1:] for prices in tried])


def _sampled(step: int, block: RowOptions) -> list[RowOptions]:
    """Return one in each `step` of a block's rows, weighted to stand for them all."""
    rows = np.arange(0, len(block.rows), step)
    rows = np.minimum(rows + np.random.default_rng(0).integers(0, step, len(rows)), len(block.rows) - 1)
    some = block.take(rows)
    return [some._replace(weights=some.weights * len(block.rows) / max(len(rows), 1))]


def _distances(prices: Floats, scales: Floats, block: RowOptions) -> tuple[Floats, Ints, Floats]:
    """Return how many `scales` each price may move before each row could change, with its action and their totals."""
    actions, margins, totals = block.choose(prices)
    return margins / np.maximum(scales @ np.abs(block.amounts), 1e-100), actions, totals


def _close_calls(prices: Floats, scales: Floats, radius: float, block: RowOptions) -> tuple[RowOptions, Floats]:
    distances, actions, totals = _distances(prices, scales, block)
    return _apart(block, np.flatnonzero(distances <= radius), actions, totals)


def _apart(block: RowOptions, rows: Ints, actions: Ints, totals: Floats) -> tuple[RowOptions, Floats]:
    """Return some of a block's rows, and what all the others use under the actions that have these totals."""
    kept = block.take(rows)
    return kept, totals[1:] - kept.terms(actions[rows])[1:].sum(axis=1)


def _rounded(
    blocks: Blocks[RowOptions], limits: Floats, scale: BatchScale, priorities: Floats | float, mix: PriceMix
) -> Allocation:
    """Return the allocation of whole rows that comes nearest to a lottery."""
    if mix.is_met and not mix.tried.any():
        return Allocation(mix)
    with blocks.map(partial(_open_rows, mix)).cached() as parts:
        open_rows, used = parts.map(lambda part: part[0]), parts.map_reduce(lambda part: part[1])
        allocation, split = _by_ranges(open_rows, mix)
        used = used + open_rows.map_reduce(lambda block: block.terms(allocation.actions(block))[1:].sum(axis=1))
        closest = _closest(mix.prices, split, _joined(open_rows.map_reduce(lambda b: [_closest(mix.prices, split, b)])))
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
    return _apart(block, np.flatnonzero(is_open), actions, totals)


def _smallest(margins: Floats) -> Ints:
    """Return the indices of the closest calls. Of equal ones they are the first."""
    if len(margins) <= _CLOSEST_CALLS:
        return np.arange(len(margins))
    near = np.flatnonzero(margins <= np.partition(margins, _CLOSEST_CALLS)[_CLOSEST_CALLS])
    return np.sort(near[np.argsort(margins[near], kind="stable")[:_CLOSEST_CALLS]])


def _closest(prices: Floats, split: Ints, block: RowOptions) -> RowOptions:
    return block.take(_smallest(np.where(np.isin(block.rows, split), -1, block.choose(prices)[1])))


def _joined(blocks: list[RowOptions]) -> RowOptions:
    joined = (np.concatenate(each, axis=-1) for each in list(zip(*blocks, strict=True))[:-1])
    whole = RowOptions._make([*joined, blocks[0].penalised])
    return whole.take(np.argsort(whole.rows))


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


@threads.kernel
def _choose(
    weights: Floats,
    losses: Floats,
    amounts: Floats,
    penalised: Floats,
    prices: Floats,
    actions: Ints,
    margins: Floats,
    first: int,
    stop: int,
) -> Floats:
    """Fill in `RowOptions.choose` for the rows from `first` to `stop`, and return their totals.

    Every loop runs along the rows of a tile, so that it is vectorised.
    """
    limits, least, priced = len(prices), np.empty(_TILE), np.empty(_TILE)
    sums = np.zeros((limits + 1, _TILE))
    for start in range(first, stop, _TILE):
        end = min(start + _TILE, stop)
        best, second, weight = actions[start:end], margins[start:end], weights[start:end]
        least[:], second[:], best[:] = np.inf, np.inf, 0
        for a in range(len(losses)):
            line = losses[a, start:end]
            for i in range(len(line)):
                priced[i] = line[i]
            for k in range(limits):
                line, price = amounts[k, start:end], prices[k] * penalised[k, a]
                for i in range(len(line) if price else 0):
                    priced[i] += price * line[i]
            for i in range(len(best)):
                new, old, leader = priced[i], least[i], best[i]
                second[i], least[i], best[i] = min(second[i], max(new, old)), min(new, old), a if new < old else leader
        for i in range(len(best)):
            second[i] -= least[i]
        for a in range(len(losses)):
            for k in range(limits + 1):
                line, total = amounts[k - 1, start:end] if k else losses[a, start:end], sums[k]
                for i in range(len(line) if k == 0 or penalised[k - 1, a] else 0):
                    term = weight[i] * line[i]
                    total[i] += term if best[i] == a else 0.0
    totals: Floats = sums.sum(axis=1)
    return totals
