"""The columns that a model reads, and their cells as floats."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastloss.tables.chunk import ParsedColumn, citation
from leastloss.tables.parsing.type_inference import Kind
from leastloss.tables.parsing.units import Notation
from leastloss.tables.row import Row
from leastloss.tables.table import Table
from leastloss.utils import Flags, Floats, InputError, Ints, Message, key

UNSEEN = -1.0
"""The cell of a category that training did not see. A blank cell is NaN."""
ENOUGH_BLANKS = 5
"""The number of blank cells in training from which a blank is evidence."""
LARGEST_NUMBER = 1e300
"""The largest usable magnitude. Beyond it, the difference of two cells could overflow."""
COUNTS, PROBABILITIES = (0.0, LARGEST_NUMBER), (0.0, 1.0)
"""The limits of a column of counts, and of one of probabilities."""
_MANY_VALUES = 20


@dataclass(frozen=True)
class Column:
    """A column that gives evidence, and what training found in it."""

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    """The share of the training rows in each category."""
    quantiles: tuple[float, ...] = ()
    """The quantiles of numbers or dates, evenly spaced from the least to the greatest."""
    blank_is_evidence: bool = False
    blank_share: float = 0.0
    is_tested: bool = False
    """Whether a test reveals the column, so that a blank is unknown."""
    is_stated: bool = False
    """Whether its likelihood was stated, so that its categories are all that there can be."""
    limits: tuple[float, float] | None = None
    """The least and the greatest valid value, if it must be a count or a probability."""
    favoured_state: int | None = None
    """The state that greater values speak for, if the user has said."""
    adverse_state: int | None = None
    """The state that a monotone column's blank may speak for more than any value does, if it may for either."""
    codes: tuple[float, ...] = ()
    """The numbers that are categories of their own, in rising order. The quantiles leave them out."""
    code_shares: tuple[float, ...] = ()
    """The share of the training rows at each code."""
    unknown_if_blank: bool = False
    """Whether the user has said that a blank is never evidence, however many training had."""
    interacts: bool = True
    """Whether a scorecard may join it with other columns."""

    def is_code(self, cells: Floats) -> Flags:
        """Return which of the column's cells, (n_rows,), are codes."""
        return np.isin(cells, self.codes)

    def without_codes(self, cells: Floats) -> Floats:
        """Return the column's cells, (n_rows,), with a blank for each code."""
        return np.where(self.is_code(cells), np.nan, cells) if self.codes else cells

    def out_of_limits(self, cells: Floats) -> Ints:
        """Return the indices of the cells, (n_rows,), that are not a count or a probability but must be."""
        (low, high), cells = self.limits or (-np.inf, np.inf), self.without_codes(cells)
        return np.flatnonzero((cells < low) | (cells > high) | ((self.kind == "count") & (cells > np.floor(cells))))

    def read(self, table: Table | Row) -> ParsedColumn:
        """Return the column's cells in any table: numbers, days, or the codes of its categories."""
        if self.kind != "category":
            return numeric_values(table, self.name, self.kind)
        codes, labels = table.categories(self.name)
        recoded = np.array([*(self._code(key(label)) for label in labels), np.nan])
        return ParsedColumn(recoded[codes], np.empty(0, np.intp))

    def format_value(self, cell: float) -> str:
        """Return a number or a day as text for a sentence."""
        if self.kind == "date":
            return str(np.datetime64(round(cell), "D"))
        return format(cell, ",.0f" if 1e5 <= abs(cell) < 1e15 else ".6g")

    @cached_property
    def stand_in(self) -> float | None:
        """A code such as 9999999, or None. It recurs or is all nines, and is ten times as large as any other value."""
        sizes = sorted(set(map(abs, self.quantiles)))
        if self.kind == "date" or len(sizes) <= _MANY_VALUES or sizes[-1] / 10 <= sizes[-2]:
            return None
        value = max(self.quantiles, key=abs)
        return value if self.quantiles.count(value) > 1 or set(f"{sizes[-1]:.0f}") == {"9"} else None

    def _code(self, name: str) -> float:
        """Return the code of the category with this key, or else of the only one that is the same number."""
        if name in self._codes or not self.codes_by_number:
            return self._codes.get(name, UNSEEN)
        return self.codes_by_number.get(without_zeros(name), UNSEEN)

    @cached_property
    def codes_by_number(self) -> dict[str | None, int]:
        """The code of each category that is a number and equals no other, by `without_zeros` of its key.

        Other programs add and drop zeros: 2.5 comes back from a database as 2.50, and 007 from a spreadsheet as 7.
        """
        codes = {name: without_zeros(name) for name in self._codes}
        counts = Counter(codes.values())
        return {bare: self._codes[name] for name, bare in codes.items() if bare is not None and counts[bare] == 1}

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {key(category): code for code, category in enumerate(self.categories)}


def without_zeros(text: str) -> str | None:
    """Return a plain number without the zeros that do not change it, or None if the text is no such number."""
    if not re.fullmatch(r"-?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)", text):
        return None
    return (text.rstrip("0").rstrip(".") if "." in text else text).lstrip("0")


def numeric_values(table: Table | Row, name: str, kind: Kind) -> ParsedColumn:
    """Return a column as days if `kind` is "date", and else as numbers."""
    return table.dates(name) if kind == "date" else table.numbers(name)


def readable_columns(table: Table, names: Iterable[str]) -> list[Column]:
    """Return those of some columns that can be read, with their kinds. One that gives no evidence may hold anything."""
    columns = []
    for name in names:
        with suppress(InputError):
            if (column := Column(name, table.kind(name))).kind in ("number", "date"):
                column.read(table)
            columns.append(column)
    return columns


def faulty_rows(parsed: ParsedColumn) -> Ints:
    """Return the indices of the rows whose cell is neither blank nor a value that can be used."""
    return np.union1d(parsed.unreadable, np.flatnonzero(np.abs(parsed.values) > LARGEST_NUMBER))


def valid_numeric_values(table: Table, name: str, kind: Kind, remedy: Message) -> Floats:
    """Return a column as numbers or days, (n_rows,), refusing any cell that is neither that nor blank."""
    parsed = numeric_values(table, name, kind)
    if len(faulty := faulty_rows(parsed)):
        cell, what, more = cite(table, name, faulty[0]), expected_cell(table, name, kind), len(faulty) - 1
        if more:
            raise InputError("bad_cell", "{cell} is not {what}, nor are {count:,} more cells. {remedy}").format(
                cell=cell, what=what, count=more, remedy=remedy
            )
        raise InputError("bad_cell", "{cell} is not {what}. {remedy}").format(cell=cell, what=what, remedy=remedy)
    return parsed.values


def expected_cell(table: Table | Row, name: str, kind: Kind) -> Message:
    """Return what a cell of this column must be to be read, such as "a finite number in 'kg'"."""
    if kind == "date":
        return Message("a date")
    unit = table.notations.get(key(name), Notation()).unit
    return Message("a finite number in {unit!r}", unit=unit) if unit else Message("a finite number")


def refuse_cells(table: Table, name: str, wrong: Flags, complaint: Message) -> None:
    """Refuse the first of a column's cells that `wrong`, (n_rows,), marks. The complaint follows its citation."""
    if wrong.any():
        raise InputError("bad_cell", "{cell} {complaint}").format(
            cell=cite(table, name, int(wrong.argmax())), complaint=complaint
        )


def cite(table: Table, name: str, row: int) -> str:
    """Return a cell with its place and its column, to open a message."""
    return citation(table.place(row), name, table.cell(name, row))
