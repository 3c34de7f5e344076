"""The actions of a whole batch that lose least within limits on its totals, found in passes over its blocks."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from leastloss.theory.constraints.options import BatchScale, RowOptions, joined, set_apart
from leastloss.theory.constraints.pricing import PriceMix, dual_prices, lone_price
from leastloss.theory.constraints.rounding import Allocation, rounded
from leastloss.utils import Blocks, Floats, Ints, LocalBlocks

_SAMPLED_ROWS, _CLOSE_SHARE = 30_000, 0.08
_ROWS_APART = 8  # the usual rows by whose use the two rules about a lone limit's price may differ
_PRICED_WITHIN = 0.1  # how near the prices come to the best, as a share of a usual row's gain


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
    return rounded(blocks, limits, scale, priorities, lottery(blocks, limits, scale, priorities))


def _by_close_calls(blocks: Blocks[RowOptions], limits: Floats, scale: BatchScale) -> Allocation | None:
    """Return a large batch's actions from its close calls alone, or None if they turn out not to be enough.

    A sample gives rough prices. As they are refined, only rows whose margins are small beside their amounts are likely
    to change. So only those are gone through again, and one last pass checks that no other has.
    """
    step = scale.rows // _SAMPLED_ROWS
    sample = joined(blocks.map_reduce(partial(_sampled, step)))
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
            rounded(close, limits - used, scale, 1.0, mix) if mix.is_met and mix.tried.any() and are_unmoved else None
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
    return set_apart(block, np.flatnonzero(distances <= radius), actions, totals)
