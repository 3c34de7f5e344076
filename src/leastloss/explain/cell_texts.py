"""How reasons name columns and write their cells. `export/sql/cell_texts.py` writes the same in SQL.

A cell is written from its value, so that it reads the same from a file, a frame, a database and `ask`.
"""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from leastloss.policy.core import PolicyBase
from leastloss.tables import Column, Features, Row, Table
from leastloss.tables.parsing.dates import EPOCH
from leastloss.utils import Ints, Message, key

LONGEST_VALUE = 40  # characters
PADDING = " \t\r\n\xa0\u3000"
DECIMALS = ((100.0, 2), (1.0, 4), (1e-3, 7), (0.0, 13))
"""The most decimals of a number that is at least so large."""
SMALLEST, LARGEST = 1e-9, 1e13
"""A number beyond these sizes is given with an exponent."""
ZERO, NUDGE = 1e-300, 1e-9
"""The size below which a number is 0, and what is added to a logarithm lest it fall just short of a whole number."""
_PLAIN_NUMBER = re.compile(r"[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,3})?")


class Heading(NamedTuple):
    """What a reason is given under: a column, or a label of `[reasons]` with all its columns."""

    label: str | None
    columns: tuple[str, ...]

    @property
    def key(self) -> tuple[bool, str]:
        """What all headings that stand for the same thing share."""
        return self.label is None, key(self.columns[0] if self.label is None else self.label)


def headings(policy: PolicyBase, names: Iterable[str]) -> list[Heading]:
    """Return the distinct headings of some columns, in order of first use."""
    labels = {key(name): label for name, label in policy.problem.reasons.items()}
    found: dict[tuple[bool, str], Heading] = {}
    for name in names:
        new = Heading(labels.get(key(name)), (name,))
        old = found.setdefault(new.key, new)
        found[new.key] = old if old is new else old._replace(columns=(*old.columns, name))
    return list(found.values())


def column_named(policy: PolicyBase, name: str) -> Column:
    """Return a column that gives evidence or that a formula reads."""
    known = (column for column in (*policy.columns, *policy.formula_columns) if key(column.name) == key(name))
    return next(known, None) or Column(name, policy.formula_kinds[key(name)])


def is_grouped(policy: PolicyBase, column: Column) -> bool:
    """Return whether a column's thousands are parted by commas: not for years or days, nor beside decimal commas."""
    are_years = bool(column.quantiles) and column.quantiles[0] >= 1800 and column.quantiles[-1] <= 2200
    return not (are_years or policy.decimal_comma or any(gap.name == column.name for gap in policy.gaps))


def has_units(policy: PolicyBase, column: Column) -> bool:
    """Return whether training wrote a column as in 36 months or 12%. Such a cell is given as it was written."""
    notation = policy.notation(column.name)
    return bool(notation.unit or notation.is_scaled)


def category_text(category: str) -> str:
    """Return a category as a reason gives it. PostgreSQL cannot hold the character 0."""
    return category[:LONGEST_VALUE].replace("\0", "\ufffd")


def blank_text(name: str) -> Message:
    """Return the reason that a column is blank."""
    return Message("{name} is blank", name=name)


class CellTexts:
    """The cells of some rows, in words."""

    def __init__(self, policy: PolicyBase, table: Table | Row, features: Features) -> None:
        self._policy, self._table = policy, table
        self._columns = {column.name: column for column in policy.columns}
        self._cells = {column.name: cells for column, cells in zip(policy.columns, features.cells, strict=False)}

    def under(self, heading: Heading, rows: Ints) -> list[str]:
        """Return a heading's label for each of some rows, or else its column's name and cell."""
        if heading.label is not None:
            return [heading.label] * len(rows)
        column = self._columns.get(heading.columns[0]) or column_named(self._policy, heading.columns[0])
        values = self._values(column, rows)
        blank = "" if all(values) else blank_text(column.name)
        return [f"{column.name} = {value}" if value else blank for value in values]

    def _values(self, column: Column, rows: Ints) -> list[str]:
        """Return a column's cells in some rows as text, which is empty for a blank."""
        if column.kind == "text" or (column.kind == "category" and not column.categories):
            return self._written(column, rows)
        cells = (self._cells[column.name] if column.name in self._cells else column.read(self._table).values)[rows]
        texts = _from_values(column, cells.tolist(), is_grouped(self._policy, column))
        units = column.kind != "category" and has_units(self._policy, column)
        if not units and None not in texts:
            return [text or "" for text in texts]
        return [
            written if text is None or (text and units and not _PLAIN_NUMBER.fullmatch(written)) else text
            for text, written in zip(texts, self._written(column, rows), strict=True)
        ]

    def _written(self, column: Column, rows: Ints) -> list[str]:
        table, name = self._table, column.name
        texts = [table.cell(name)] if isinstance(table, Row) else table.texts(name).gather(rows).to_list()
        return [text.strip(PADDING)[:LONGEST_VALUE] for text in texts]


def _from_values(column: Column, cells: Sequence[float], grouped: bool) -> list[str | None]:
    """Return the text of each cell: empty for a blank, and None if it is to be given as it was written."""
    texts: dict[float, str | None] = {}
    for cell in {cell for cell in cells if not math.isnan(cell)}:
        if column.kind == "category":
            texts[cell] = category_text(column.categories[int(cell)]) if cell >= 0 else None
        elif column.kind == "date":
            day = np.floor(cell) + EPOCH
            texts[cell] = date.fromordinal(int(day)).isoformat() if 1 <= day <= date.max.toordinal() else None
        else:
            texts[cell] = _number_text(cell, grouped)
    return [texts.get(cell, "") for cell in cells]


def _number_text(number: float, grouped: bool) -> str:
    """Return a number rounded half away from 0, by steps that SQL can take too."""
    if not ZERO <= (size := abs(number)) < math.inf:
        return "0" if size < ZERO else str(number)
    if not SMALLEST <= size < LARGEST:
        exponent = math.floor(math.log(size) / math.log(10) + NUDGE)
        return f"{_number_text(number / 10.0**exponent, grouped)}e{exponent}"
    decimals = next(count for least, count in DECIMALS if size >= least)
    whole, part = divmod(math.floor(size * 10**decimals + 0.5), 10**decimals)
    fraction = f".{part:0{decimals}}".rstrip("0") if part else ""
    return f"{'-' * (number < 0)}{whole:{',' * grouped}}{fraction}"
