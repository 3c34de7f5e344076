"""Holding the numbers that are chosen for held-out rows to their totals, batch by batch, as `decide` would."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastloss.policy.core import PolicyBase
from leastloss.policy.quantity.options import NumberRows
from leastloss.policy.quantity.totals import NumberLimits
from leastloss.utils import Floats, LocalBlocks, Message, progress

MOST_BATCHES = 200
"""The most batches that are decided in one evaluation, as each is a search of its own."""


class Batched(NamedTuple):
    """The result of meeting the totals."""

    options: Floats
    """Each row's number, its expected loss and its use of each total: (2 + n_totals, n_rows)."""
    prices: Floats
    """The mean price of each total: (n_totals,)."""
    unmet_share: float
    """The share of rows in batches that cannot meet the totals, and come as near as they can."""


def batch_size(policy: PolicyBase) -> int | None:
    """Return the number of rows in a usual batch, if the action is a number and a total gives that."""
    return policy.problem.batch if policy.problem.choice else None


def in_batches(folds: Sequence[tuple[PolicyBase, NumberRows]], cases: float, source: str, must_meet: bool) -> Batched:
    """Return the numbers for each fold's rows, end to end, once they are dealt at random into batches.

    With no size of batch, each fold is one batch. A batch's weights are scaled to stand for a whole one, of so many
    `cases`, so that the totals apply to it as they are written. If it `must_meet` them, some batch has to.
    """
    size, batches = batch_size(folds[0][0]), []
    for policy, rows in folds:
        order = np.random.default_rng(0).permutation(count := len(rows.rows))
        parts = np.array_split(order, max(count // size, 1) if size else 1) if count else []
        batches += [(policy, rows.take(np.sort(part))) for part in parts]
    totals, count = len(folds[0][0].problem.totals), sum(len(rows.rows) for _, rows in folds)
    options, prices = np.empty((2 + totals, count)), np.zeros(totals)
    unmet_rows = 0
    for policy, rows in progress.steps(Message("Batching"), batches):
        weights = rows.weights * cases / rows.weights.sum()
        batch = rows._replace(rows=np.arange(len(weights)), weights=weights.round(12))
        is_last_chance = unmet_rows + len(weights) == count
        limits = NumberLimits.of(policy, LocalBlocks.of(batch), source, must_meet and is_last_chance)
        unmet_rows += len(weights) * (not limits.is_met)
        options[:, rows.rows] = limits.options(policy, batch)
        prices += limits.allocation.mix.prices * len(weights) / count
    return Batched(options, prices, unmet_rows / count)
