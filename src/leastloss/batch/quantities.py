"""The decisions for a block of rows, where the state or the action is a number."""

from functools import partial

import numpy as np
import polars as pl

from leastloss.batch.columns import enum_column, float_column, rule_column
from leastloss.batch.summary import uses_of
from leastloss.explain.quantity.reasons import find_influences
from leastloss.io.stream import Block, Stream
from leastloss.jit import threads
from leastloss.policy.constraints import BatchLimits, batch_margins, row_options
from leastloss.policy.core import PolicyBase, batch_weights
from leastloss.policy.quantity.decide import ESTIMATES, NumberDecisions, block_rows, decide_numbers
from leastloss.policy.quantity.losses import NumberLosses
from leastloss.policy.quantity.options import NumberRows
from leastloss.policy.quantity.totals import NumberLimits
from leastloss.tables import Features, RowNotes, Table
from leastloss.theory.constraints.options import RowOptions
from leastloss.theory.loss_table import LossTable
from leastloss.utils import Floats, LocalBlocks, progress


def number_limits(policy: PolicyBase, stream: Stream) -> BatchLimits | NumberLimits:
    """Return how a batch is held to its totals."""
    core, source = policy.core, stream.head.source
    decided = stream.blocks.map(lambda block: (block, *decide_numbers(core, block.table)[:2]))
    if policy.problem.choice is None:
        return BatchLimits.of(core, decided.map(lambda each: _named_options(core, *each)), source)
    return NumberLimits.of(core, decided.map(lambda each: _number_rows(core, *each)), source)


def number_columns(
    policy: PolicyBase, block: Block, limits: BatchLimits | NumberLimits | None, reasons: int
) -> tuple[list[pl.Series], Floats]:
    """Return a block's columns from the action on, and its `BatchTotals.uses`. Only named actions have a margin.

    Without `limits`, the block is a batch of its own.
    """
    table, sign = block.table, policy.losses.sign
    decided, losses, notes = decide_numbers(policy, table)
    if isinstance(losses, LossTable):
        assert not isinstance(limits, NumberLimits)
        uses = _hold_named(policy, block, decided, losses, limits)
        action = enum_column("action", policy.actions, np.nan_to_num(decided.actions, nan=-1).astype(int))
    else:
        uses, action = _hold_numbers(policy, block, decided, losses, limits), float_column("action", decided.actions)
    columns = [
        action,
        float_column("expected_loss" if sign > 0 else "expected_gain", sign * decided.expected_loss + 0.0),
        *(() if policy.problem.choice else [float_column("margin", decided.margins)]),
        *map(float_column, [f"p_{state}" for state in policy.states] or ESTIMATES, decided.beliefs),
        *([rule_column(policy, decided.rules)] if policy.problem.rules else ()),
        notes.series(),
        *(_reason_columns(policy, table, notes, reasons) if reasons else ()),
    ]
    return columns, uses


def _hold_named(
    policy: PolicyBase, block: Block, decided: NumberDecisions, losses: LossTable, limits: BatchLimits | None
) -> Floats:
    """Give a block's rows their named actions in the batch, and return its `BatchTotals.uses`."""
    if policy.problem.totals:
        options = _named_options(policy, block, decided, losses)
        limits = limits or BatchLimits.of(policy, LocalBlocks.of(options), block.table.source)
        if (allocation := limits.allocation) and allocation.excess is not None:
            actions, rows = allocation.actions(options), np.flatnonzero(~np.isnan(decided.actions))
            decided.actions[rows], decided.expected_loss[rows] = actions[rows], losses.acting[actions[rows], 0, rows]
            decided.margins[rows] = batch_margins(options, allocation.mix.prices, actions)[rows]
            losses = losses.at_prices(losses.prices + limits.prices(policy))
    weights = batch_weights(policy, block.table)
    return uses_of(losses, np.nan_to_num(decided.actions, nan=-1).astype(int), weights[None], weights)


def _hold_numbers(
    policy: PolicyBase,
    block: Block,
    decided: NumberDecisions,
    losses: NumberLosses,
    limits: BatchLimits | NumberLimits | None,
) -> Floats:
    """Give a block's rows their numbers in the batch, and return its `BatchTotals.uses`."""
    if not policy.problem.totals or isinstance(limits, BatchLimits):  # those hold no totals
        return np.zeros((len(policy.problem.totals), 3))
    rows = _number_rows(policy, block, decided, losses)
    limits = limits or NumberLimits.of(policy, LocalBlocks.of(rows), block.table.source)
    chosen, at = limits.options(policy, rows), rows.rows - block.first
    decided.actions[at], decided.expected_loss[at] = chosen[:2]
    # The use of a floor is negated, so it is measured from a `most` of 0.
    prices = limits.allocation.mix.prices
    return np.column_stack([chosen[2:] @ rows.weights, np.zeros(len(prices)), prices * len(block.table)])


def _named_options(
    policy: PolicyBase, block: Block, decided: NumberDecisions, losses: NumberLosses | LossTable
) -> RowOptions:
    assert isinstance(losses, LossTable)
    actions, sure = np.nan_to_num(decided.actions, nan=-1).astype(int), np.ones((1, len(block.table)))
    return row_options(policy, block.first, sure, actions, losses, batch_weights(policy, block.table))


def _number_rows(
    policy: PolicyBase, block: Block, decided: NumberDecisions, losses: NumberLosses | LossTable
) -> NumberRows:
    assert isinstance(losses, NumberLosses)
    first, table = block
    rows = NumberRows(
        first + np.arange(len(table)), batch_weights(policy, table), Features.read(table, policy.columns), losses
    )
    return rows.take(np.flatnonzero(~np.isnan(decided.actions)))


def _reason_columns(policy: PolicyBase, table: Table, notes: RowNotes, count: int) -> list[pl.Series]:
    """Return the columns of what most moves each row's belief. They are null where it has no action."""
    accepted, texts = np.flatnonzero(~notes.rejected), np.full((count, len(table)), None, object)
    features = Features.read(table, policy.columns)
    for block in progress.steps("Explaining", threads.slices(len(accepted), block_rows(policy))):
        rows = accepted[block]
        by_row = find_influences(policy, partial(_texts, table.take(rows)), features.take(rows), count)
        for row, influences in zip(rows, by_row, strict=True):
            texts[: len(influences), row] = [f"{each.text} ({each.signed})" for each in influences]
    return [pl.Series(f"reason_{rank}", each.tolist(), pl.String) for rank, each in enumerate(texts, 1)]


def _texts(table: Table, name: str) -> list[str]:
    return table.texts(name).to_list()
