"""From the rows of a table to their beliefs, a block at a time."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from leastloss.jit import threads
from leastloss.models.quantity.beliefs import QuantityBeliefs
from leastloss.models.quantity.model import QuantityModel
from leastloss.tables import (
    LARGEST_NUMBER,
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
from leastloss.utils import Flags

Result = TypeVar("Result")

_BLOCK_ROWS, _TEXT_BLOCK_ROWS = 8200, 512  # an odd multiple of 8 keeps the columns out of each other's cache sets


def map_beliefs(
    model: QuantityModel, table: Table, notes: RowNotes, work: Callable[[slice, QuantityBeliefs], Result]
) -> list[Result]:
    """Return `work(rows, beliefs)` for each block of the table's rows, in order. The blocks run on the pool.

    Notes on the rows are added to `notes`. A row that it marks as rejected has a cell that cannot be read; its belief
    takes that cell for a blank, and must not be used.
    """
    texts = read_texts(table, model.columns)
    plain = model.columns[: len(model.columns) - len(texts)]
    parsed, usual = [column.read(table) for column in plain], usual_ranges(plain)
    matrix, unfamiliar = Matrix([each.values for each in parsed]), np.zeros((len(texts), len(table)), bool)
    blank_is_odd = np.array([not column.blank_is_evidence for column in plain], bool)

    def of_block(rows: slice) -> tuple[Result, Flags]:
        outside, has_blanks = unusual_columns(cells := matrix.by_column(rows), usual)
        if outside.any():
            cells[np.abs(cells) > LARGEST_NUMBER] = np.nan
        features = Features(cells, tuple(each.part(rows) for each in texts))
        for text, each in enumerate(features.texts):
            unfamiliar[text, rows] = model.unfamiliar(text, each)
        return work(rows, model.belief(features)), outside | (has_blanks & blank_is_odd)

    blocks = threads.slices(len(table), _TEXT_BLOCK_ROWS if texts else _BLOCK_ROWS) or [slice(0, 0)]
    done = threads.run(of_block, blocks)
    for j, (column, cells) in enumerate(zip(plain, parsed, strict=True)):
        if len(cells.unreadable) or column.kind == "count" or any(odd[j] for _, odd in done):
            notes.note_unusual(table, column, cells.values, model.unseen_is_evidence(j))
    for column, text, flags in zip(model.columns[len(plain) :], texts, unfamiliar, strict=True):
        notes.add(np.flatnonzero(text.blank & (not column.blank_is_evidence)), blank_note(column.name))
        notes.add(np.flatnonzero(flags), unfamiliar_note(column.name))
    return [result for result, _ in done]
