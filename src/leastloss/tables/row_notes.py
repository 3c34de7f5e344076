"""Notes on single rows, and the rows that can have no action."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import polars as pl

from leastloss.jit.threads import kernel
from leastloss.tables.parsing.type_inference import Kind
from leastloss.tables.row import Row
from leastloss.tables.schema import LARGEST_NUMBER, UNSEEN, Column, expected_cell, faulty_rows, numeric_values
from leastloss.tables.table import Table
from leastloss.utils import Flags, Floats, Ints, Message, Template, quoted

_FAR_BELOW = 10
_IS_NOT = Template("{name} is {cell}, not {what}")
_NOT_STATED = Template("{name} is {cell}, not a stated outcome")
_UNSEEN_AS_RARE = Template("{name} is {cell}, unseen in training: counted as a rare category")
_UNSEEN = Template("{name} is {cell}, unseen in training: no evidence")
_COUNT, _PROBABILITY = Message("a count"), Message("a probability")


class RowNotes:
    """The notes on one table's rows, as they are collected."""

    def __init__(self, rows: int) -> None:
        self.rejected: Flags = np.zeros(rows, bool)
        """Whether each row gets no action, (n_rows,)."""
        self._notes: list[tuple[Ints, str | list[str]]] = []
        self._rejections: list[tuple[int, str]] = []

    def add(self, rows: Ints, text: str | list[str]) -> None:
        """Add a note to these rows: one text for all, or a text for each."""
        if len(rows):
            self._notes.append((rows, text))

    def reject(self, rows: Ints, text: str | list[str]) -> None:
        """Give these rows no action, and note why: one text for all, or a text for each."""
        if len(rows):
            self.rejected[rows] = True
            self._rejections.append((int(rows[0]), text if isinstance(text, str) else text[0]))
            self.add(rows, text)

    @property
    def first_rejection(self) -> tuple[int, str]:
        """The first row without an action, and why."""
        return min(self._rejections, key=lambda rejection: rejection[0])

    def reject_unreadable(self, table: Table | Row, name: str, kind: Kind) -> None:
        """Reject the rows whose cell is neither blank nor a usable number or date."""
        if len(rows := faulty_rows(numeric_values(table, name, kind))):
            self.reject(rows, _cell_notes(_IS_NOT, table, name, rows, what=expected_cell(table, name, kind)))

    def note_unusual(self, table: Table | Row, column: Column, cells: Floats, unseen_is_evidence: bool) -> None:
        """Note where a column's cells, (n_rows,), are unlike those of training, and reject unusable ones."""
        name = column.name
        if column.kind == "category":
            rows = np.flatnonzero(cells == UNSEEN)
            say = self.reject if column.is_stated else self.add
            unseen = _UNSEEN_AS_RARE if unseen_is_evidence else _UNSEEN
            say(rows, _cell_notes(_NOT_STATED if column.is_stated else unseen, table, name, rows))
        else:
            self.reject_unreadable(table, name, column.kind)
            wrong = column.out_of_limits(cells)
            what = _COUNT if column.kind == "count" else _PROBABILITY
            self.reject(wrong, _cell_notes(_IS_NOT, table, name, wrong, what=what))
            self.note_far(column, cells)
        if not (column.blank_is_evidence or column.is_tested) and len(blank := np.flatnonzero(np.isnan(cells))):
            self.add(np.setdiff1d(blank, column.read(table).unreadable), blank_note(name))

    def note_far(self, column: Column, cells: Floats) -> None:
        """Note where a column's numbers or days, (n_rows,), are far beyond those of training."""
        (low, high), cells = usual_range(column), column.without_codes(cells)
        far = ((cells < low) | (cells > high)) & (np.abs(cells) <= LARGEST_NUMBER) & ~self.rejected
        far &= True if column.stand_in is None else cells != column.stand_in
        if far.any():
            self.add(np.flatnonzero(far), Message("{name} is far beyond its range in training", name=column.name))

    def of_lone_row(self) -> list[str]:
        """Return the notes on a table's only row."""
        return list(dict.fromkeys(text if isinstance(text, str) else text[0] for _, text in self._notes))

    def series(self) -> pl.Series:
        """Return each row's notes in English, joined; null where there are none."""
        notes = pl.repeat(None, len(self.rejected), dtype=pl.String, eager=True).alias("note")
        if not self._notes:
            return notes
        plain = ((rows, str(text) if isinstance(text, str) else list(map(str, text))) for rows, text in self._notes)
        frame = pl.concat(pl.DataFrame({"row": rows.astype(np.int64), "note": text}) for rows, text in plain)
        joined = frame.group_by("row").agg(pl.col("note").unique(maintain_order=True).str.join("; ")).sort("row")
        return notes.scatter(joined["row"], joined["note"])


@dataclass(frozen=True)
class CountAndFirst:
    """The number of rows that have something in common, and the first one's place. Combine them with `+`."""

    count: int
    place: str = ""
    reason: str = ""

    @classmethod
    def of(cls, table: Table, count: int, row: int, reason: str = "") -> Self:
        """Return the summary of `count` rows of a table, of which `row` is the first."""
        return cls(count, table.place(row), reason) if count else cls(0)

    @classmethod
    def of_rejected(cls, table: Table, notes: RowNotes) -> Self:
        """Return the summary of the rows that get no action."""
        return cls.of(table, count, *notes.first_rejection) if (count := int(notes.rejected.sum())) else cls(0)

    def __add__(self, other: Self) -> Self:
        return replace(self if self.count else other, count=self.count + other.count)


@lru_cache(maxsize=4096)
def blank_note(name: str) -> Message:
    """Return the note on a blank cell that gives no evidence."""
    return Message("{name} is blank: no evidence", name=name)


@lru_cache(maxsize=4096)
def unfamiliar_note(name: str) -> Message:
    """Return the note on a text that training cannot speak to."""
    return Message("{name} is unlike any text in training: no evidence", name=name)


def usual_range(column: Column) -> tuple[float, float]:
    """Return the range of cells that need no note: seen categories, or numbers within a span's width of the span.

    Where all were above 0, less than a tenth of the least is unusual too, as an amount in thousands would be.
    Where the least was 0, so is any negative number, which may be a code that `[codes]` lacks.
    """
    if not column.quantiles:
        return (0.0 if column.kind == "category" else -LARGEST_NUMBER), LARGEST_NUMBER
    values = column.quantiles if column.stand_in is None else [x for x in column.quantiles if x != column.stand_in]
    low, high = values[0], values[-1]
    least, most = column.limits or (-LARGEST_NUMBER, LARGEST_NUMBER)
    if column.kind == "number" and low >= 0 and most > 1:
        least = max(least, low / _FAR_BELOW)
    return (least, most) if most == 1 else (max(2 * low - high, least), min(2 * high - low, most))


def usual_ranges(columns: Sequence[Column]) -> Floats:
    """Return each column's usual range, (n_columns, 2)."""
    return np.array(list(map(usual_range, columns)), float).reshape(-1, 2)


@kernel
def unusual_columns(cells: Floats, usual: Floats) -> Flags:
    """Return which columns have a cell outside their usual range, and which a blank: (2, n_columns).

    `cells` is (n_columns, n_rows), and `usual` is (n_columns, 2). The other columns need no second look.
    """
    odd = np.zeros((2, len(cells)), np.bool_)
    for j in range(len(cells)):
        low, high, inside, blanks = usual[j, 0], usual[j, 1], 0, 0
        for i in range(cells.shape[1]):
            inside += (low <= cells[j, i]) & (cells[j, i] <= high)
        for i in range(cells.shape[1] if inside < cells.shape[1] else 0):
            blanks += np.isnan(cells[j, i])
        odd[0, j], odd[1, j] = inside + blanks < cells.shape[1], blanks > 0
    return odd


def _cell_notes(note: Template, table: Table | Row, name: str, rows: Ints, **arguments: str) -> list[str]:
    """Return a note that quotes each of these rows' cells. Only the first is ever shown, so it alone is a message."""
    if not len(rows):
        return []
    codes, labels = table.take(rows).categories(name)
    texts = [note.text.format(name=name, cell=quoted(label), **arguments) for label in labels]
    first = note.filled(name=name, cell=quoted(labels[codes[0]]), **arguments)
    return [first, *(texts[code] for code in codes[1:])]
