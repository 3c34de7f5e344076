"""The columns that a model reads, and their cells as one array of floats."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastloss.arrays import Floats, Ints
from leastloss.errors import InputError, quoted
from leastloss.names import key
from leastloss.tables.table import Kind, Parsed, Table

UNSEEN = -1.0
"""The cell of a category that training did not see. A blank cell is NaN."""
ENOUGH_BLANKS = 5
"""From this many blank cells in training, a blank is evidence."""
LARGEST_NUMBER = 1e300
"""Beyond it, the difference of two cells could overflow."""
LOOKS_LIKE_AN_ID = "looks like an id"

_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|no|nr|serial)\.?$|^(?:key|index|idx|row)$|^id[\W_]|^unnamed\b)|[a-z](?:Id|ID)$|번호$|^[순연]번$"
)
_ROWS_TO_TELL_AN_ID = 20
_QUANTILES = 101


@dataclass(frozen=True)
class Column:
    """A column that gives evidence, and what training found in it."""

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    """Of the rows, for each category."""
    quantiles: tuple[float, ...] = ()
    """Of numbers or dates, evenly spaced from the least to the greatest."""
    blank_is_evidence: bool = False
    is_stated: bool = False
    """Its likelihood was stated, so its categories are all that there can be."""

    def read(self, table: Table) -> Parsed:
        """The column's cells in any table: numbers, days, or the codes of its categories."""
        if self.kind != "category":
            return measures(table, self.name, self.kind)
        codes, labels = table.categories(self.name)
        recoded = np.array([*(self._codes.get(key(label), UNSEEN) for label in labels), np.nan])
        return Parsed(recoded[codes], np.empty(0, np.intp))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {key(category): code for code, category in enumerate(self.categories)}


def measures(table: Table, name: str, kind: Kind) -> Parsed:
    return table.dates(name) if kind == "date" else table.numbers(name)


def faulty_rows(parsed: Parsed) -> Ints:
    """The rows whose cell is neither blank nor a value that can be used."""
    return np.union1d(parsed.unreadable, np.flatnonzero(np.abs(parsed.values) > LARGEST_NUMBER))


def sound_measures(table: Table, name: str, kind: Kind, remedy: str) -> Floats:
    """Numbers or dates, refusing any cell that is neither one of them nor blank."""
    parsed = measures(table, name, kind)
    if len(faulty := faulty_rows(parsed)):
        more = f", nor are {len(faulty) - 1:,} more cells" if len(faulty) > 1 else ""
        raise InputError(
            f"{cite(table, name, faulty[0])} is not a {'date' if kind == 'date' else 'finite number'}{more}. {remedy}"
        )
    return parsed.values


def cite(table: Table, name: str, row: int) -> str:
    """A cell and its place, to open a message."""
    return f"{table.place(row)}, column {quoted(name)}: {quoted(table.cell(name, row))}"


def learn_columns(
    table: Table, names: Sequence[str], stated: Mapping[str, Kind], states: Ints, weights: Floats
) -> tuple[tuple[Column, ...], dict[str, str]]:
    """The columns that can be evidence, and for each of the others the reason why not.

    They come in order of name, so that their order in the table changes nothing.
    """
    columns, left_out = [], {}
    # A table of counts has a row per value, and a lone column is surely meant as evidence.
    may_count_rows = len(names) > 1 and np.ptp(weights) == 0
    for name in sorted(names, key=key):
        kind = stated.get(name) or table.kind(name)
        if kind == "text":
            left_out[name] = "holds free text"
            continue
        column, cells = _learn(table, name, kind, weights)
        if np.isnan(cells).all() or (cells == cells[0]).all():
            left_out[name] = "is the same in every row"
        elif name not in stated and _is_id(column, cells, states, may_count_rows):
            left_out[name] = LOOKS_LIKE_AN_ID
        else:
            columns.append(column)
    return tuple(columns), left_out


def stack(columns: Sequence[Floats], rows: slice) -> Floats:
    """Some rows of each column, as one array of columns by rows."""
    cells = np.empty((len(columns), rows.stop - rows.start))
    for line, column in zip(cells, columns, strict=True):
        line[:] = column[rows]
    return cells


def _learn(table: Table, name: str, kind: Kind, weights: Floats) -> tuple[Column, Floats]:
    if kind == "category":
        codes, categories = table.categories(name)
        cells = np.where(codes < 0, np.nan, codes)
        shares = np.bincount(codes + 1, weights)[1:] / weights.sum()
        column = Column(name, kind, categories, shares=tuple(shares.tolist()))
    else:
        cells = sound_measures(
            table, name, kind, 'Correct or empty the cell, or give the column as "category" under [columns].'
        )
        column = Column(name, kind, quantiles=_quantiles(cells, weights))
    return replace(column, blank_is_evidence=bool(weights[np.isnan(cells)].sum() >= ENOUGH_BLANKS)), cells


def _quantiles(cells: Floats, weights: Floats) -> tuple[float, ...]:
    present = ~np.isnan(cells)
    if not present.any():
        return ()
    if np.ptp(weights) == 0:  # a plain sort is ten times as fast
        ordered, running = np.sort(cells[present]), np.arange(1.0, present.sum() + 1)
    else:
        order = np.argsort(cells[present])
        ordered, running = cells[present][order], np.cumsum(weights[present][order])
    return tuple(ordered[np.searchsorted(running, np.linspace(0, 1, _QUANTILES) * running[-1])].tolist())


def _is_id(column: Column, cells: Floats, states: Ints, may_count_rows: bool) -> bool:
    """Whether the column only tells rows apart. In a file sorted by state, such a column predicts it."""
    present = cells[~np.isnan(cells)]
    if column.kind == "date" or not np.array_equal(present, np.floor(present)):
        return False
    if len(np.unique(present)) < 0.9 * len(cells):  # a real file has the odd repeat or blank
        return False
    if _ID_NAME.search(column.name):
        return True
    if len(cells) < _ROWS_TO_TELL_AN_ID or not may_count_rows:
        return False
    sorted_by_state = np.count_nonzero(np.diff(states)) < len(np.unique(states))
    in_order = (np.diff(present) >= 0).all() or (np.diff(present) <= 0).all()
    return bool(np.ptp(present) < 1.25 * len(cells) or (sorted_by_state and in_order))
