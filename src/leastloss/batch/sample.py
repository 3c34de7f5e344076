"""A random sample of a batch's cells, from which to tell whether the batch is like the training data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from leastloss.policy.core import PolicyBase, batch_weights
from leastloss.tables import UNSEEN, Column, Table, unfamiliar_note
from leastloss.utils import Flags, Floats, Ints

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 5000, 500, 400_000


def watched(policy: PolicyBase) -> list[Column]:
    """Return the columns whose distribution in training is on record."""
    return [column for column in (*policy.columns, *policy.formula_columns) if not column.is_stated]


@dataclass(frozen=True)
class BatchSample:
    """Some rows drawn evenly from one or more blocks, or all of them if they are few. Combine samples with `+`."""

    cells: Floats
    """The cells of the `watched` columns, as a model reads them: (n_columns, n_sampled).

    A text is 0, or else blank or UNSEEN. A cell that cannot be read is infinite, so that it is not taken for a blank.
    """
    weights: Floats
    """The number of cases that each row stands for: (n_sampled,)."""
    rows: int
    """The number of rows that it was drawn from."""
    is_respelled: Flags
    """Whether each column is scaled, as 85% is, where training's was not, or the reverse: (n_columns,)."""

    @classmethod
    def of(cls, policy: PolicyBase, table: Table, notes: pl.Series | None = None) -> Self:
        """Return a sample of one block. The `notes` of its decisions, if given, tell which texts are unfamiliar."""
        rows = _drawn(len(table), _size(len(watched(policy))))
        cells, is_respelled = cells_of(policy, table, rows, notes)
        return cls(cells, batch_weights(policy, table)[rows], len(table), is_respelled)

    def __add__(self, other: Self) -> Self:
        rows = self.rows + other.rows
        rate = min(_size(len(self.cells)) / max(rows, 1), 1)
        parts = [(each, _drawn(len(each.weights), round(rate * each.rows))) for each in (self, other)]
        cells = np.hstack([each.cells[:, kept] for each, kept in parts])
        weights = np.concatenate([each.weights[kept] for each, kept in parts])
        is_respelled = (self if self.rows >= other.rows else other).is_respelled
        return type(self)(cells, weights, rows, is_respelled)


def cells_of(policy: PolicyBase, table: Table, rows: Ints, notes: pl.Series | None = None) -> tuple[Floats, Flags]:
    """Return the `cells` and `is_respelled` of a `BatchSample` of these rows, which are in order."""
    columns = watched(policy)
    some = table if len(rows) == len(table) else table.take(rows)
    cells, is_respelled = np.empty((len(columns), len(rows))), np.zeros(len(columns), bool)
    for j, column in enumerate(columns):
        if not table.find(column.name):  # a formula reads it, and these rows are not to be decided
            cells[j] = np.inf
        elif column.kind == "text":
            cells[j] = np.where(some.texts(column.name) == "", np.nan, 0)
            if notes is not None:
                is_noted = notes.gather(rows).str.contains(unfamiliar_note(column.name), literal=True)
                cells[j, is_noted.fill_null(False).to_numpy()] = UNSEEN
        elif column.kind == "category":
            cells[j] = column.read(some).values
        else:
            values, unreadable = column.read(table)
            cells[j] = values[rows]
            if len(unreadable):
                cells[j, np.isin(rows, unreadable)] = np.inf
            if column.kind in ("number", "count"):
                is_respelled[j] = policy.is_respelled(table, column.name)
    return cells, is_respelled


def _size(columns: int) -> int:
    return min(max(_MOST_CELLS // max(columns, 1), _FEWEST_ROWS), _MOST_ROWS)


def _drawn(rows: int, size: int) -> Ints:
    """Return the indices of `size` of so many rows, in order; of all if they are no more."""
    return np.arange(rows) if rows <= size else np.sort(np.random.default_rng(rows).choice(rows, size, replace=False))
