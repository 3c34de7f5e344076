"""The decisions for a block of rows, where the state or the action is a number."""

import numpy as np
import polars as pl

from leastloss.batch.columns import EXPLAINING, enum_column, float_column, reason_columns, rule_column
from leastloss.batch.summary import BlockFacts, uses_of
from leastloss.explain.quantity.reasons import DecidedNumbers, number_reason_texts
from leastloss.io.stream import Block, Stream
from leastloss.jit import threads
from leastloss.policy.constraints import BatchLimits, batch_margins, row_options
from leastloss.policy.core import PolicyBase, batch_weights
from leastloss.policy.quantity.decide import ESTIMATES, NumberDecisions, block_rows, decide_numbers
from leastloss.policy.quantity.losses import NumberLosses
from leastloss.policy.quantity.options import NumberRows
from leastloss.policy.quantity.totals import NumberLimits
from leastloss.tables import CountAndFirst, Features
from leastloss.theory.constraints.options import RowOptions
from leastloss.theory.loss_table import LossTable
from leastloss.utils import Flags, Floats, Ints, LocalBlocks, progress


def number_limits(policy: PolicyBase, stream: Stream) -> BatchLimits | NumberLimits:
    """Return how a batch is held to its totals."""
    core, source = policy.core, stream.head.source
    decided = stream.blocks.map(lambda block: (block, *decide_numbers(core, block.table)[:2]))
    if policy.problem.choice is None:
        return BatchLimits.of(core, decided.map(lambda each: _named_options(core, *each)), source)
    return NumberLimits.of(core, decided.map(lambda each: _number_rows(core, *each)), source)


def number_columns(
    policy: PolicyBase, block: Block, limits: BatchLimits | NumberLimits | None, reasons: int
) -> tuple[list[pl.Series], BlockFacts]:
    """Return a block's columns from the action on, and its facts. Only named actions have a margin.

    Without `limits`, the block is a batch of its own.
    """
    table, sign = block.table, policy.losses.sign
    decided, losses, notes = decide_numbers(policy, table)
    held_by = None
    if isinstance(losses, LossTable):
        assert not isinstance(limits, NumberLimits)
        uses, losses = _hold_named(policy, block, decided, losses, limits)
        action = enum_column("action", policy.actions, np.nan_to_num(decided.actions, nan=-1).astype(int))
    else:
        uses, held_by = _hold_numbers(policy, block, decided, losses, limits)
        action = float_column("action", decided.actions)
    columns = [
        action,
        float_column("expected_loss" if sign > 0 else "expected_gain", sign * decided.expected_loss + 0.0),
        *(() if policy.problem.choice else [float_column("margin", decided.margins)]),
        *map(float_column, [f"p_{state}" for state in policy.states] or ESTIMATES, decided.beliefs),
        *([rule_column(policy, decided.rules)] if policy.problem.rules else ()),
        notes.series(),
    ]
    if reasons:
        rows = DecidedNumbers(table, Features.read(table, policy.columns), losses, decided.actions, held_by)
        columns += _reason_columns(policy, rows, ~notes.rejected, reasons)
    return columns, BlockFacts(uses, CountAndFirst.of_rejected(table, notes))


def _hold_named(
    policy: PolicyBase, block: Block, decided: NumberDecisions, losses: LossTable, limits: BatchLimits | None
) -> tuple[Floats, LossTable]:
    """Give a block's rows their named actions in the batch. Return its `BatchTotals.uses`, and its priced losses."""
    if policy.problem.totals:
        options = _named_options(policy, block, decided, losses)
        limits = limits or BatchLimits.of(policy, LocalBlocks.of(options), block.table.source)
        if (allocation := limits.allocation) and allocation.excess is not None:
            actions, rows = allocation.actions(options), np.flatnonzero(~np.isnan(decided.actions))
            decided.actions[rows], decided.expected_loss[rows] = actions[rows], losses.acting[actions[rows], 0, rows]
            decided.margins[rows] = batch_margins(options, allocation.mix.prices, actions)[rows]
            losses = losses.at_prices(losses.prices + limits.prices(policy))
    weights = batch_weights(policy, block.table)
    return uses_of(losses, np.nan_to_num(decided.actions, nan=-1).astype(int), weights[None], weights), losses


def _hold_numbers(
    policy: PolicyBase,
    block: Block,
    decided: NumberDecisions,
    losses: NumberLosses,
    limits: BatchLimits | NumberLimits | None,
) -> tuple[Floats, Ints | None]:
    """Give a block's rows their numbers in the batch. Return its `BatchTotals.uses`, and `DecidedNumbers.held_by`."""
    if not policy.problem.totals or isinstance(limits, BatchLimits):  # those hold no totals
        return np.zeros((len(policy.problem.totals), 3)), None
    rows = _number_rows(policy, block, decided, losses)
    limits = limits or NumberLimits.of(policy, LocalBlocks.of(rows), block.table.source)
    chosen, at = limits.options(policy, rows), rows.rows - block.first
    prices, own, held_by = limits.allocation.mix.prices, decided.actions[at], np.full(len(block.table), -1)
    decided.actions[at], decided.expected_loss[at] = chosen[:2]
    spared = np.vstack([use(0 * own[None], own[None]) + 0 * own for use in rows.losses.uses]) - chosen[2:]
    is_held = ~np.isclose(own, chosen[0], rtol=1e-6, atol=0)
    held_by[at] = np.where(is_held, (np.maximum(prices, 1e-200)[:, None] * spared).argmax(axis=0), -1)
    # The use of a floor is negated, so it is measured from a `most` of 0.
    return np.column_stack([chosen[2:] @ rows.weights, np.zeros(len(prices)), prices * len(block.table)]), held_by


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


def _reason_columns(policy: PolicyBase, rows: DecidedNumbers, is_decided: Flags, count: int) -> list[pl.Series]:
    """Return the columns of each row's reasons. They are null where it has no action."""
    accepted, texts = np.flatnonzero(is_decided), list[list[str]]()
    for block in progress.steps(EXPLAINING, threads.slices(len(accepted), block_rows(policy))):
        texts += number_reason_texts(policy, rows.take(accepted[block]), count)
    return reason_columns(texts, is_decided, count)
