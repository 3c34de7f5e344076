"""What each action would lose, and use of each limit, in the rows of a batch."""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastloss.jit import threads
from leastloss.utils import Blocks, Flags, Floats, Ints

_ROWS_AT_ONCE, _TILE = 131_072, 512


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


def joined(blocks: list[RowOptions]) -> RowOptions:
    """Return the rows of several blocks as one, in the batch's order."""
    arrays = (np.concatenate(each, axis=-1) for each in list(zip(*blocks, strict=True))[:-1])
    whole = RowOptions._make([*arrays, blocks[0].penalised])
    return whole.take(np.argsort(whole.rows))


def set_apart(block: RowOptions, rows: Ints, actions: Ints, totals: Floats) -> tuple[RowOptions, Floats]:
    """Return some of a block's rows, and what all the others use under the actions that have these totals."""
    kept = block.take(rows)
    return kept, totals[1:] - kept.terms(actions[rows])[1:].sum(axis=1)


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
