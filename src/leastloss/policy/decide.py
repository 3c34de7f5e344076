"""From the rows of a table to posteriors and actions, a block at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from leastloss.jit import threads
from leastloss.models.base import Model, ReadsColumns
from leastloss.policy.core import PolicyCore
from leastloss.policy.losses import loss_table
from leastloss.tables import (
    Column,
    Features,
    Matrix,
    RowNotes,
    Table,
    blank_note,
    read_texts,
    unfamiliar_note,
    unusual_columns,
    usual_ranges,
)
from leastloss.theory.bayes_rule import posteriors
from leastloss.theory.belief import log
from leastloss.theory.loss_table import LossTable
from leastloss.utils import Flags, Floats, Ints, Message, progress

# Smaller blocks would stay in a nearer cache, but threads would then wait more for the interpreter.
_BLOCK_CELLS, _FEWEST_ROWS, _MOST_ROWS = 500_000, 1024, 16_384
_TEXT_BLOCK_ROWS = 512
_BLOCKS_PER_STEP = 64
IMPOSSIBLE = Message("the row is impossible under every state")
_DECIDING = Message("Deciding")


class Decisions(NamedTuple):
    """The decisions for some rows as arrays. A row without an action has -1 for its action, and NaN elsewhere."""

    posterior: Floats
    """The probability of each state: (n_states, n_rows). The other fields are (n_rows,)."""
    actions: Ints
    expected_loss: Floats
    margins: Floats
    """The runner-up's expected loss, less that of the action."""
    gains: Floats
    """The gain from review, net of its cost. Without review it stays 0, and its memory is never touched."""

    def store(self, rows: Ints | slice, losses: LossTable, posterior: Floats) -> None:
        """Choose the actions of some rows from their losses and posterior (n_states, n_rows), and keep the results."""
        chosen = losses.choose(posterior)
        self.actions[rows], self.expected_loss[rows] = chosen.actions, chosen.expected_loss
        self.margins[rows] = chosen.margins
        if losses.review:
            self.gains[rows] = chosen.gains

    def assign(self, actions: Ints, losses: LossTable, margins: Floats) -> None:
        """Give all the rows these actions, with these margins. Both are (n_rows,)."""
        changed = np.flatnonzero(actions != self.actions)
        expected = losses.take(changed).expected(self.posterior.take(changed, axis=1))
        self.expected_loss[changed] = expected[actions[changed], np.arange(len(changed))]
        self.actions[:], self.margins[:] = actions, margins


def decide_table(policy: PolicyCore, table: Table) -> tuple[Decisions, LossTable, RowNotes]:
    """Return the policy's decisions for a table's rows, with the rows' losses and notes."""
    losses = loss_table(policy, table, notes := RowNotes(len(table)))
    for column in policy.formula_columns:
        notes.note_far(column, column.read(table).values)
    return decide_rows(table, policy.columns, policy.model, policy.prior.probabilities, losses, notes), losses, notes


def decide_rows(
    table: Table, columns: Sequence[Column], model: Model, prior: Floats, losses: LossTable | None, notes: RowNotes
) -> Decisions:
    """Return the decisions for a table's rows; or, without `losses`, only the posteriors. `prior` is (n_states,).

    Notes on the rows, and the reasons why any has no action, are added to `notes`.
    """
    rows, log_prior = len(table), log(prior)
    decided = Decisions(np.empty((len(prior), rows)), np.zeros(rows, np.int32), *np.zeros((3, rows)))

    def decide_block(block: slice, features: Features) -> None:
        decided.posterior[:, block] = posterior = posteriors(model.evidence(features), log_prior, model.least_log_odds)
        if losses is not None:
            decided.store(block, losses.take(block), posterior)

    # An odd multiple of 8 keeps the columns on whole cache lines, and out of each other's sets.
    size = min(max(_BLOCK_CELLS // (len(columns) + len(prior)), _FEWEST_ROWS), _MOST_ROWS) // 16 * 16 + 8
    read_in_blocks(table, columns, model, notes, decide_block, size)
    if losses is not None and decided.actions.min(initial=0) < 0:
        notes.reject(np.flatnonzero((decided.actions < 0) & ~notes.rejected), IMPOSSIBLE)
    if notes.rejected.any():
        for array in decided:
            array[..., notes.rejected] = -1 if array is decided.actions else np.nan
    return decided


def read_in_blocks(
    table: Table,
    columns: Sequence[Column],
    model: ReadsColumns,
    notes: RowNotes,
    work: Callable[[slice, Features], None],
    size: int,
) -> None:
    """Do some work on the features of each block of at most `size` rows, on the pool. Then note any unusual cells."""
    rows, texts = len(table), read_texts(table, columns)
    plain = columns[: len(columns) - len(texts)]
    parsed, usual = [column.read(table) for column in plain], usual_ranges(plain)
    values = [each.values for each in parsed]
    matrix, blank_is_odd = Matrix(values), np.array([not column.blank_is_evidence for column in plain], bool)
    unfamiliar = np.zeros((len(texts), rows), bool)

    def read_block(block: slice) -> Flags:
        """Work on some rows, and return which columns have a cell there that may need a note: (n_plain_columns,)."""
        odd = unusual_columns(cells := matrix.by_column(block), usual)
        features = Features(cells, tuple(each.part(block) for each in texts), is_complete=not (texts or odd.any()))
        work(block, features)
        for text, each in enumerate(features.texts):
            unfamiliar[text, block] = model.unfamiliar(text, each)
        return np.asarray(odd[0] | (odd[1] & blank_is_odd))

    blocks = threads.slices(rows, _TEXT_BLOCK_ROWS if texts else size)
    odd = np.array([len(each.unreadable) > 0 or c.kind == "count" for each, c in zip(parsed, plain, strict=True)], bool)
    for step in progress.steps(_DECIDING, threads.slices(len(blocks), _BLOCKS_PER_STEP)):
        odd |= np.any(threads.run(read_block, blocks[step]), axis=0)
    for index in np.flatnonzero(odd).tolist():
        notes.note_unusual(table, plain[index], values[index], model.unseen_is_evidence(index))
    for column, text in zip(columns[len(plain) :], texts, strict=True):
        notes.add(np.flatnonzero(text.blank & (not column.blank_is_evidence)), blank_note(column.name))
    for column, flags in zip(columns[len(plain) :], unfamiliar, strict=True):
        notes.add(np.flatnonzero(flags), unfamiliar_note(column.name))
    if damage := table.row_notes():
        notes.add(np.array([row for row, _ in damage]), [text for _, text in damage])
