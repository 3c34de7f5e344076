"""The columns of one file or frame, read under the one convention that it follows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from leastloss.arrays import Floats, Ints
from leastloss.errors import InputError, quoted
from leastloss.names import key
from leastloss.tables import dates, numbers
from leastloss.tables.cells import Cells, tidy
from leastloss.tables.conventions import Candidates, Reading
from leastloss.tables.kinds import Inference

Loader = Callable[[], Cells]

_NO_ROWS = np.empty(0, dtype=np.intp)
_DECIMAL_REMEDY = "Say which mark starts the decimals with --decimal . or --decimal ,"
_DATES_REMEDY = "Give the order of day, month and year with --dates dmy, --dates mdy or --dates ymd."


class Parsed(NamedTuple):
    values: Floats  # NaN where missing or unreadable; may be shared, so not to be written to
    unreadable: Ints  # the rows whose cell held other text


class Objection(NamedTuple):
    """Cells of one column that do not fit a convention."""

    convention: str
    cells: int
    name: str
    first_row: int


@dataclass(eq=False)
class Sheet:
    """One source's columns. Each is loaded, and then parsed, on first use."""

    source: str
    loaders: dict[str, Loader]
    height: int
    reading: Reading
    notes: tuple[str, ...] = ()
    line: Callable[[int], int] | None = None  # a row's line, in a text file
    favours_point: bool = True  # false where the separator leaves the comma free to mark decimals
    has_decimal_comma: bool = False  # in a column that has been read
    places: Sequence[str] = ()  # each row's place, where rows are messages
    row_notes: Mapping[int, str] = field(default_factory=dict)
    id: str | None = None  # the column that names the rows, if the format has one
    _columns: dict[str, Inference] = field(default_factory=dict)
    _numbers: dict[str, Parsed] = field(default_factory=dict)
    _dates: dict[str, Parsed] = field(default_factory=dict)

    @cached_property
    def spellings(self) -> dict[str, str]:
        return {key(name): name for name in self.loaders}

    def place(self, row: int) -> str:
        if self.places:
            return self.places[row]
        return f"{self.source}, line {self.line(row)}" if self.line else f"{self.source}, row {row + 1}"

    def renamed(self, names: dict[str, str]) -> "Sheet":
        loaders = {names[name]: loader for name, loader in self.loaders.items()}
        return replace(self, loaders=loaders, id=self.id and names[self.id], _columns={}, _numbers={}, _dates={})

    def with_blanks(self, names: Iterable[str]) -> "Sheet":
        """The sheet with an empty column for each of these names that it lacks."""
        cells = Cells(pl.repeat(None, self.height, dtype=pl.String, eager=True))
        return replace(self, loaders=self.loaders | {n: lambda: cells for n in names if key(n) not in self.spellings})

    def with_state(self, name: str, state: str) -> "Sheet":
        """The sheet with this state in every row. A column of that name may only be blank or agree."""
        if name_here := self.spellings.get(key(name)):
            codes, labels = self.column(name_here).cells.categories
            others = [code for code, label in enumerate(labels) if key(label) != key(state)]
            if len(rows := np.flatnonzero(np.isin(codes, others))):
                raise InputError(
                    f"{self._cite(name_here, int(rows[0]))} disagrees with the state {quoted(state)} given to "
                    "the whole file. Correct the cell, or name the file without a state."
                )
        cells = Cells(pl.repeat(state, self.height, dtype=pl.String, eager=True), declared_category=True)
        loaders = self.loaders | {name_here or name: lambda: cells}
        return replace(self, loaders=loaders, _columns={}, _numbers={}, _dates={})

    def column(self, name: str) -> Inference:
        if not _is_flat(self._load(name).cells):
            raise InputError(
                f"{self.source}: column {quoted(name)} holds lists, bytes or other objects. "
                "Give it one number, date or text per cell, or leave it out."
            )
        return self._columns[name]

    def numbers(self, name: str) -> Parsed:
        if name not in self._numbers:
            self._numbers[name] = self._read_numbers(name)
        return self._numbers[name]

    def dates(self, name: str) -> Parsed:
        if name not in self._dates:
            self._dates[name] = self._read_dates(name)
        return self._dates[name]

    def _load(self, name: str) -> Inference:
        if name not in self._columns:
            self._columns[name] = Inference(self.loaders[name]())
        return self._columns[name]

    def _read_numbers(self, name: str) -> Parsed:
        cells = self.column(name).cells
        if isinstance(cells.stored, np.ndarray):
            return Parsed(cells.stored, _NO_ROWS)
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            return Parsed(cells.series.cast(pl.Float64).to_numpy(), _NO_ROWS)
        if cells.plain is not None and self._reads_plainly(cells.series):
            return Parsed(cells.plain, _NO_ROWS)
        found = self.column(name).as_numbers
        mark = self.reading.decimal or self._decimal_mark(name, found)
        self.has_decimal_comma |= mark == ","
        return _spread(cells, found.values[mark])

    def _read_dates(self, name: str) -> Parsed:
        cells = self.column(name).cells
        if cells.dtype in (pl.Date, pl.Datetime):
            return Parsed(dates.stored_days(cells.series), _NO_ROWS)
        found = self.column(name).as_dates
        return _spread(cells, found.values[self.reading.dates or self._date_order(name, found)])

    def _reads_plainly(self, text: pl.Series) -> bool:
        """Whether a column of plain numbers means what a cast makes of it."""
        if self.reading.decimal == ".":
            return True
        if self.reading.decimal is None and numbers.shows_point(text.head(1000)).any():
            return self.favours_point or all(each.convention != "." for each in self._written_objections)
        return not text.str.contains(".", literal=True).any()

    def _decimal_mark(self, name: str, found: Candidates) -> str:
        if _is_indifferent(found):
            return "."
        objections = [*self._objections(name, found), *self._written_objections, *self._plain_objections]
        is_plain = numbers.is_plain_decimal(self.column(name).cells, found.ambiguous([".", ","]))
        if not objections and self.favours_point and is_plain:
            return "."
        return self._settle(name, found, objections, _DECIMAL_REMEDY)

    def _date_order(self, name: str, found: Candidates) -> str:
        if _is_indifferent(found):
            return "dmy"
        objections = self._objections(name, found)
        for other, column in self._text_columns():
            if column.kind == "date":
                objections += self._objections(other, column.as_dates)
        return self._settle(name, found, objections, _DATES_REMEDY)

    def _settle(self, name: str, found: Candidates, objections: list[Objection], remedy: str) -> str:
        """The convention that the file's cells leave open. A choice that changes a value is the user's."""
        counts = dict.fromkeys(found.values, 0)
        for objection in set(objections):
            counts[objection.convention] += objection.cells
        unopposed = [convention for convention, count in counts.items() if not count]
        ambiguous = found.ambiguous(unopposed or list(counts))
        if not ambiguous.any():
            return min(counts, key=counts.__getitem__)
        cell = self._cite(name, self.column(name).cells.distinct.first_row(ambiguous))
        if unopposed:
            raise InputError(f"{cell} can be read in more than one way. {remedy}")
        witnesses = {each.convention: (each.name, each.first_row) for each in reversed(objections)}
        clash = "; ".join(self._cite(*witness) for witness in sorted(set(witnesses.values())))
        raise InputError(f"{cell} can be read in more than one way, and other cells disagree ({clash}). {remedy}")

    def _cite(self, name: str, row: int) -> str:
        return f"{self.place(row)}, column {quoted(name)}: {quoted(self.column(name).cells.text(row))}"

    def _objections(self, name: str, found: Candidates) -> list[Objection]:
        distinct = self.column(name).cells.distinct
        return [
            Objection(convention, int(distinct.counts[texts].sum()), name, distinct.first_row(texts))
            for convention, texts in found.against.items()
            if texts.any()
        ]

    @cached_property
    def _written_objections(self) -> list[Objection]:
        return [
            objection
            for name, column in self._text_columns()
            if column.cells.plain is None and column.kind == "number"
            for objection in self._objections(name, column.as_numbers)
        ]

    @cached_property
    def _plain_objections(self) -> list[Objection]:
        return [
            Objection(",", int(rows.sum()), name, int(rows.argmax()))
            for name, column in self._text_columns()
            if column.cells.plain is not None and (rows := numbers.shows_point(column.cells.series)).any()
        ]

    def _text_columns(self) -> list[tuple[str, Inference]]:
        return [(name, self._load(name)) for name in self.loaders if self._load(name).cells.dtype == pl.String]


def named(source: str, labels: Iterable[object], loaders: Sequence[Loader]) -> dict[str, Loader]:
    """Columns by name. One without a name is numbered, or dropped if it is empty as well."""
    columns: dict[str, tuple[str, Loader]] = {}
    unnamed = 0
    for label, loader in zip(labels, loaders, strict=True):
        if not (name := tidy(str(label))):
            if _is_flat(cells := loader()) and not any(map(tidy, cells.distinct.texts)):
                continue
            unnamed += 1
            name = f"unnamed {unnamed}"
        if key(name) in columns:
            raise InputError(f"{source}: two columns are named {quoted(name)}. Rename or remove one of them.")
        columns[key(name)] = name, loader
    return dict(columns.values())


def _is_flat(cells: Cells) -> bool:
    return not cells.dtype.is_nested() and cells.dtype not in (pl.Binary, pl.Object)


def _is_indifferent(found: Candidates) -> bool:
    """Whether every convention reads the column alike, so that no other column need be looked at."""
    first, *others = found.values.values()
    return all(np.array_equal(first, other, equal_nan=True) for other in others)


def _spread(cells: Cells, values: Floats) -> Parsed:
    """From a value per distinct text to a value per row."""
    codes = cells.distinct.codes
    return Parsed(values[codes], np.flatnonzero((np.isnan(values) & ~cells.missing)[codes]))
