"""From the rows of a table to posteriors and actions, a block at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastloss import progress, threads
from leastloss.arrays import Flags, Floats, Ints
from leastloss.models.model import Model
from leastloss.policy.notes import Notes, odd_columns, screen
from leastloss.tables.schema import Column, stack
from leastloss.tables.table import Table
from leastloss.theory.belief import log
from leastloss.theory.kernels import choose, posteriors

_BLOCK_ROWS = 4096  # a block's cells stay in the processor's cache from one kernel to the next
_BLOCKS_PER_STEP = 64


class Decisions(NamedTuple):
    """Arrays whose last axis is the rows. A row without an action has -1, and NaN elsewhere."""

    posterior: Floats
    actions: Ints
    expected_loss: Floats
    margins: Floats


def decide_rows(
    table: Table, columns: Sequence[Column], model: Model, prior: Floats, losses: Floats, notes: Notes
) -> Decisions:
    """`losses` is actions by states by rows, or by 1. What there is to say of any row goes to `notes`."""
    rows, usual, log_prior = len(table), screen(columns), log(prior)
    parsed = [column.read(table) for column in columns]
    values = [each.values for each in parsed]
    decided = Decisions(np.empty((len(prior), rows)), np.empty(rows, np.int32), np.empty(rows), np.empty(rows))

    def decide_block(block: slice) -> Flags:
        cells = stack(values, block)
        posterior = posteriors(model.evidence(cells), log_prior, model.least_log_odds)
        own_losses = losses if losses.shape[2] == 1 else np.ascontiguousarray(losses[:, :, block])
        for whole, part in zip(decided, (posterior, *choose(posterior, own_losses)), strict=True):
            whole[..., block] = part
        return odd_columns(cells, usual)

    blocks = threads.blocks(rows, _BLOCK_ROWS)
    odd = np.array([len(each.unreadable) > 0 for each in parsed], bool)
    for step in progress.steps("Deciding", threads.blocks(len(blocks), _BLOCKS_PER_STEP)):
        odd |= np.any(threads.run(decide_block, blocks[step]), axis=0)
    for index in np.flatnonzero(odd).tolist():
        notes.oddities(table, columns[index], values[index])
    notes.stop(np.flatnonzero((decided.actions < 0) & ~notes.stopped), "the row is impossible under every state")
    if notes.stopped.any():
        for whole in decided:
            whole[..., notes.stopped] = -1 if whole is decided.actions else np.nan
    return decided
