"""The columns of one file or frame, or of a block of its rows, read under the one convention that it follows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from leastloss.tables import limits
from leastloss.tables.cells import Cells, ConventionCodes, RowConventions, compact, end_to_end, printable, tidy
from leastloss.tables.conventions import DATE_ORDERS, DECIMAL_MARKS, CandidateValues, Reading
from leastloss.tables.parsing import dates, numbers
from leastloss.tables.parsing.convention_inference import Cite, ConventionCache, ConventionInference, Measure
from leastloss.tables.parsing.type_inference import InferredColumn
from leastloss.tables.parsing.units import DAY, Notation, converted
from leastloss.utils import Floats, InputError, Ints, Message, as_place, key

Loader = Callable[[], Cells]
"""A function that gives a column's cells."""
RowMap = Callable[[Ints], Ints]
"""A function from rows, counted from 0, to their line or row numbers in the source: (n_rows,) each."""

_HEAD_ROWS = 5_000
"""The number of first rows that tell which columns have a say in a file's conventions."""
_NO_ROWS = np.empty(0, dtype=np.intp)


class ParsedColumn(NamedTuple):
    """A column as numbers or days, and the rows that could not be read so."""

    values: Floats
    """The values, (n_rows,), with NaN where missing or unreadable. They may be shared, so do not write to them."""
    unreadable: Ints
    """The indices of the rows whose cell held other text, (n_unreadable,)."""


class Numbering(NamedTuple):
    """The places of a chunk's rows as a prefix and a number, such as "loans.csv, line 14"."""

    prefix: str
    number: RowMap


@dataclass(eq=False)
class Chunk:
    """Consecutive rows of one source, whose columns are each loaded, and then parsed, on first use.

    Methods take a column's name as this chunk spells it, and count rows from 0.
    """

    source: str
    loaders: dict[str, Loader]
    height: int
    reading: Reading
    places: Numbering | pl.Series
    notes: tuple[str, ...] = ()
    favours_point: bool = True
    """Whether a plain 1.234 has a decimal point. It is false where the comma is free to mark decimals."""
    has_decimal_comma: bool = False
    """Whether a column that has been read had a decimal comma."""
    row_notes: Mapping[int, str] = field(default_factory=dict)
    """A sentence on each row that could be read only in part."""
    id: str | None = None
    """The column that names the rows, if the format has one."""
    size: int = 0
    """The bytes of text that the chunk holds."""
    read_file: Callable[[], Iterable["Chunk"]] | None = None
    """A function that reads all the file's chunks again, or None if this is the only one."""
    cache: ConventionCache = field(default_factory=ConventionCache)
    notations: Mapping[str, Notation] = field(default_factory=dict)
    """How columns of numbers are to be read, by the keys of their names. Any other is read in its commonest unit."""
    _columns: dict[str, InferredColumn] = field(default_factory=dict, init=False)
    _parsed: dict[tuple[str, Measure], ParsedColumn] = field(default_factory=dict, init=False)

    @cached_property
    def spellings(self) -> dict[str, str]:
        """The name of each column, by its key."""
        return {key(name): name for name in self.loaders}

    @property
    def is_excerpt(self) -> bool:
        """Whether each row carries its own place and conventions, and so does not depend on its file."""
        return isinstance(self.places, pl.Series) and all(self.cells(name).conventions for name in self.loaders)

    def place(self, row: int) -> str:
        """Return where a row stands in its source, such as "loans.csv, line 14"."""
        if isinstance(self.places, Numbering):
            return as_place(f"{self.places.prefix}{self.places.number(np.array([row]))[0]}")
        return as_place(str(self.places[row]))

    def cite(self, name: str, row: int) -> str:
        """Return a cell with its place and its column, to open a message."""
        return citation(self.place(row), name, self.column(name).cells.text(row))

    def renamed(self, names: dict[str, str]) -> "Chunk":
        """Return the chunk with its columns renamed, by a mapping from old names to new."""
        loaders = {names.get(name, name): loader for name, loader in self.loaders.items()}
        reread = self._map_file(lambda chunk: chunk.renamed(names))
        return replace(self, loaders=loaders, id=self.id and names[self.id], read_file=reread, cache=ConventionCache())

    def with_notations(self, notations: Mapping[str, Notation]) -> "Chunk":
        """Return the chunk with its numbers to be read in these notations. It shares the cells that are loaded."""
        chunk = replace(self, notations=notations)
        chunk._columns = self._columns
        chunk._parsed = {request: parsed for request, parsed in self._parsed.items() if request[1] == "date"}
        return chunk

    def with_constants(self, texts: Mapping[str, str | None], declared_category: bool = False) -> "Chunk":
        """Return the chunk with added columns that each hold one text in every row."""
        added = {name: partial(_repeated, text, self.height, declared_category) for name, text in texts.items()}
        read_file = self._map_file(lambda chunk: chunk.with_constants(texts, declared_category))
        return replace(self, loaders=self.loaders | added, read_file=read_file)

    def with_derived(self, name: str, derive: Callable[["Chunk"], Cells]) -> "Chunk":
        """Return the chunk with an added column, which is worked out from the others on first use."""
        read_file = self._map_file(lambda chunk: chunk.with_derived(name, derive))
        return replace(self, loaders=self.loaders | {name: partial(derive, self)}, read_file=read_file)

    def with_blanks(self, names: Iterable[str]) -> "Chunk":
        """Return the chunk with an empty column for each of these names that it lacks."""
        return self.with_constants({name: None for name in names if key(name) not in self.spellings})

    def with_state(self, name: str, state: str) -> "Chunk":
        """Return the chunk with this state in every row. A column of that name may only be blank or agree."""
        if spelling := self.spellings.get(key(name)):
            codes, labels = self.column(spelling).cells.categories
            others = [code for code, label in enumerate(labels) if key(label) != key(state)]
            if len(rows := np.flatnonzero(np.isin(codes, others))):
                raise InputError(
                    "bad_cell",
                    "{cell} disagrees with the state {state!r} given to the whole file. "
                    "Correct the cell, or name the file without a state.",
                ).format(cell=self.cite(spelling, int(rows[0])), state=state)
        return self.with_constants({spelling or name: state}, declared_category=True)

    def cells(self, name: str) -> Cells:
        """Return a column's cells as they are stored."""
        if name not in self._columns:
            self._columns[name] = InferredColumn(self.loaders[name]())
        return self._columns[name].cells

    def column(self, name: str) -> InferredColumn:
        """Return a column's cells with what is inferred from them. Refuse lists, bytes and other objects."""
        if not self.cells(name).is_flat:
            raise InputError(
                "bad_cell",
                "{source}: column {name!r} holds lists, bytes or other objects. "
                "Give it one number, date or text per cell, or leave it out.",
            ).format(source=self.source, name=name)
        return self._columns[name]

    def parsed(self, name: str, measure: Measure) -> ParsedColumn:
        """Return a column as numbers, or as days since 1970-01-01, under the file's convention."""
        if (name, measure) not in self._parsed:
            self._parsed[name, measure] = self._read_dates(name) if measure == "date" else self._read_numbers(name)
        return self._parsed[name, measure]

    def marks(self, name: str) -> ConventionCodes:
        """Return the index in `DECIMAL_MARKS` of each row's decimal mark, (n_rows,); one past them for a misfit."""
        column, points = self.column(name), np.zeros(self.height, np.int8)
        if column.cells.conventions:
            return column.cells.conventions.codes_for("number")
        if self._reads_plainly(name) or not column.as_numbers.readable.any():
            return points
        mark = self.reading.decimal or self._inference.decimal_mark(name, self.favours_point)
        self._inference.check_presumed(name, mark)
        counts, told = self._inference.signs(name, "number").counts, self.notations.get(key(name), Notation()).unit
        misfits = numbers.misfits(column.quantities, column.number_signs, counts, told)
        marks = np.where(misfits, len(DECIMAL_MARKS), DECIMAL_MARKS.index(mark)).astype(np.int8)
        marks = marks[column.cells.distinct.codes]
        return marks if column.cells.exact is None else np.where(np.isnan(column.cells.exact), marks, points)

    def orders(self, name: str) -> ConventionCodes:
        """Return the index in `DATE_ORDERS` of each row's order of day, month and year, (n_rows,)."""
        column = self.column(name)
        if column.cells.conventions:
            return column.cells.conventions.codes_for("date")
        order = self.reading.dates or ("dmy" if column.as_dates.are_alike else self._inference.date_order(name))
        return np.full(self.height, DATE_ORDERS.index(order), np.int8)

    def _map_file(self, change: Callable[["Chunk"], "Chunk"]) -> Callable[[], Iterable["Chunk"]] | None:
        """Return `read_file` with a change made to each chunk that it reads."""
        read_file = self.read_file
        return read_file and (lambda: map(change, read_file()))

    @property
    def _inference(self) -> ConventionInference:
        return ConventionInference(self._scan, self._read_heads, self.cache, self.read_file is not None)

    def _scan(self, names: Collection[str]) -> Iterator[tuple[str, InferredColumn, Cite]]:
        """Yield each of these columns in each chunk of the file, with its name and a way to cite its cells."""
        for chunk in self.read_file() if self.read_file else [self]:
            for name in names:
                if name in chunk.loaders and chunk.cells(name).is_flat:
                    yield name, chunk.column(name), partial(chunk.cite, name)

    def _read_heads(self) -> dict[str, InferredColumn]:
        """Return the first rows of each of the file's columns."""
        parts: dict[str, list[Cells]] = {}
        wanted = _HEAD_ROWS
        for chunk in self.read_file() if self.read_file else [self]:
            names = [name for name in chunk.loaders if chunk.cells(name).is_flat]
            if not chunk.read_file and chunk.height <= wanted:
                return {name: chunk.column(name) for name in names}
            for name in names:
                parts.setdefault(name, []).append(chunk.cells(name).copied(np.arange(min(wanted, chunk.height))))
            if (wanted := wanted - chunk.height) <= 0:
                break
        return {name: InferredColumn(end_to_end(cells)) for name, cells in parts.items()}

    def _read_numbers(self, name: str) -> ParsedColumn:
        column, notation = self.column(name), self.notations.get(key(name))
        cells = column.cells
        if isinstance(cells.stored, np.ndarray):
            return ParsedColumn(cells.stored, _NO_ROWS)
        if cells.dtype.is_numeric() or (cells.dtype == pl.Boolean and (not notation or notation.takes_truths)):
            return ParsedColumn(cells.series.cast(pl.Float64).to_numpy(), _NO_ROWS)
        if cells.dtype == pl.Duration:
            days = np.asarray(cells.series.dt.total_microseconds().to_numpy() / 86_400e6)
            values = converted(days, notation.factor(DAY) if notation else 1.0)
            return ParsedColumn(values, np.flatnonzero(np.isnan(values) & ~np.isnan(days)))
        marks = self.marks(name)
        if cells.plain is not None and not marks.any():
            return ParsedColumn(cells.plain, _NO_ROWS)
        self.has_decimal_comma |= bool((marks == DECIMAL_MARKS.index(",")).any())
        if not column.as_numbers.readable.any():
            return _by_row(cells, column.as_numbers, marks)
        counts = column.sign_counts if cells.conventions else self._inference.signs(name, "number").counts
        notation = notation or Notation(numbers.usual_unit(counts))
        factors = column.quantities.by_unit(notation.factor)
        factors[column.number_signs["truth"] & (not notation.takes_truths)] = np.nan
        in_unit = {mark: converted(values, factors) for mark, values in column.as_numbers.values.items()}
        return _by_row(cells, CandidateValues(in_unit, {}), marks)

    def _read_dates(self, name: str) -> ParsedColumn:
        cells = self.column(name).cells
        if cells.dtype in (pl.Date, pl.Datetime):
            return ParsedColumn(dates.stored_days(cells.series), _NO_ROWS)
        if (days := dates.timestamps(cells)) is not None:
            return ParsedColumn(days, _NO_ROWS)
        parsed = _by_row(cells, self.column(name).as_dates, self.orders(name))
        if len(parsed.unreadable) and dates.are_serials(self._inference.head(name).cells):
            raise InputError(
                "ambiguous",
                "{cell} is not a date, but looks like a spreadsheet's count of days. "
                "Format the column as dates, and save the file again.",
            ).format(cell=self.cite(name, int(parsed.unreadable[0])))
        return parsed

    def _reads_plainly(self, name: str) -> bool:
        """Return whether a column is plain numbers that a cast reads rightly, so that no scan is needed.

        If so, and the file has other chunks, the cache records that this was presumed.
        """
        cells = self.cells(name)
        if cells.plain is None or (name, "number") in self.cache.signs:
            return False
        decimal = self.reading.decimal
        shows_point = decimal is None and self.favours_point and numbers.shows_point(cells)
        has_points = shows_point or cells.has_points
        if has_points and not shows_point and decimal != ".":
            return False
        if self.read_file and not np.isnan(cells.plain).all():
            self.cache.presumed[name] = has_points or self.cache.presumed.get(name, False)
        return True


def citation(place: str, name: str, cell: str) -> Message:
    """Return a cell's text with its place and its column, to open a message."""
    return Message("{place}, column {name!r}: {cell!r}", place=place, name=name, cell=cell)


def column_names(source: str, labels: Sequence[object], is_blank: Callable[[int], bool]) -> dict[str, int]:
    """Return the position of each column by name. An unnamed one is numbered, or dropped if it is blank too."""
    limits.check_columns(source, len(labels))
    columns: dict[str, tuple[str, int]] = {}
    unnamed = 0
    for index, label in enumerate(labels):
        if not (name := tidy(str(label))):
            if is_blank(index):
                continue
            unnamed += 1
            name = f"unnamed {unnamed}"
        if key(name) in columns:
            raise InputError(
                "duplicate", "{source}: two columns are named {name!r}. Rename or remove one of them."
            ).format(source=source, name=name)
        columns[key(name)] = name, index
    return dict(columns.values())


def _repeated(text: str | None, count: int, declared_category: bool) -> Cells:
    return Cells(pl.repeat(text, count, dtype=pl.String, eager=True), declared_category=declared_category)


def _by_row(cells: Cells, candidates: CandidateValues, choices: ConventionCodes) -> ParsedColumn:
    """Return each row's value, from the value of its text under its convention in `choices`, (n_rows,)."""
    codes = cells.distinct.codes
    table = np.array([*candidates.values.values(), np.full(len(cells.missing), np.nan)])
    values = table[choices[0]][codes] if len(choices) and not np.ptp(choices) else table[choices, codes]
    lacking = np.flatnonzero(np.isnan(values))
    return ParsedColumn(values, lacking[~cells.missing[codes[lacking]]])


def excerpt(chunk: Chunk, rows: Ints) -> Chunk:
    """Return a copy of some rows that stands alone: each cell carries the convention by which its file is read."""
    noted = np.flatnonzero(np.isin(rows, list(chunk.row_notes))) if chunk.row_notes else ()
    row_notes = {int(index): chunk.row_notes[rows[index]] for index in noted}
    columns = {name: _excerpt_cells(chunk, name, rows) for name in chunk.loaders}
    if isinstance(chunk.places, Numbering):
        row_numbers = chunk.places.number(rows) if len(rows) else rows
        places = printable(chunk.places.prefix) + pl.Series(row_numbers).cast(pl.String)
    else:
        places = compact(chunk.places.gather(rows))
    return _standalone(chunk, columns, places, row_notes)


def joined(chunks: Sequence[Chunk]) -> Chunk:
    """Return one chunk from several with the same columns, so that its cost of use does not grow with their number."""
    parts = [chunk if chunk.is_excerpt else excerpt(chunk, np.arange(chunk.height)) for chunk in chunks]
    columns = {
        name: end_to_end([part.cells(part.spellings[name_key]) for part in parts])
        for name_key, name in parts[0].spellings.items()
    }
    places = end_to_end([Cells(part.places) for part in parts if isinstance(part.places, pl.Series)]).series
    return _standalone(parts[0], columns, places, joined_row_notes(parts))


def joined_row_notes(chunks: Sequence[Chunk]) -> dict[int, str]:
    """Return the chunks' notes on single rows, with the rows numbered through all the chunks."""
    starts = accumulate((chunk.height for chunk in chunks), initial=0)
    pairs = zip(starts, chunks, strict=False)
    return {start + row: note for start, chunk in pairs for row, note in chunk.row_notes.items()}


def _standalone(like: Chunk, columns: dict[str, Cells], places: pl.Series, row_notes: dict[int, str]) -> Chunk:
    """Return a chunk of these columns, with the source, overrides and id column of `like`."""
    loaders = {name: partial(replace, cells) for name, cells in columns.items()}
    chunk = Chunk(like.source, dict(loaders), len(places), like.reading, places, row_notes=row_notes, id=like.id)
    return chunk.with_notations(like.notations)


def _excerpt_cells(chunk: Chunk, name: str, rows: Ints) -> Cells:
    """Return a copy of some rows of a column, with their conventions."""
    original = chunk.cells(name)
    cells = original.copied(rows)
    if cells.conventions:
        return cells
    refusals: dict[str, InputError] = {}

    def choices(measure: str, choose: Callable[[str], ConventionCodes], matters: bool) -> ConventionCodes:
        """Return the rows' conventions. A cell that can be read in two ways is refused only if it is used."""
        try:
            if matters:
                return choose(name)[rows]
        except InputError as error:
            refusals[measure] = error.with_traceback(None)
        return np.zeros(len(rows), np.int8)

    is_written = len(rows) > 0 and original.dtype in (pl.String, pl.Categorical, pl.Enum)
    has_numbers = is_written and (original.plain is not None or bool(InferredColumn(cells).as_numbers.readable.any()))
    has_days = is_written and original.plain is None and dates.may_need_an_order(cells)
    marks, orders = choices("number", chunk.marks, has_numbers), choices("date", chunk.orders, has_days)
    return replace(cells, conventions=RowConventions({"number": marks, "date": orders}, refusals))
