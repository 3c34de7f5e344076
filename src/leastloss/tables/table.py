"""Rows from any source, behind one interface that types their cells on request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastloss.tables.cells import Categories, as_text, end_to_end
from leastloss.tables.chunk import Chunk, ParsedColumn, excerpt, joined, joined_row_notes
from leastloss.tables.gaps import Gap
from leastloss.tables.parsing import numbers
from leastloss.tables.parsing.convention_inference import Measure
from leastloss.tables.parsing.type_inference import InferredColumn, Kind
from leastloss.tables.parsing.units import DAY, Notation
from leastloss.utils import Flags, InputError, Ints, as_place, key, suggestion


@dataclass(frozen=True)
class TableMetadata:
    """The sources and columns that all the blocks of an input have in common."""

    sources: tuple[str, ...]
    spellings: dict[str, str]
    """The name of each column, by its key."""
    id: str | None
    first_source: str

    @classmethod
    def of(cls, chunks: Sequence[Chunk], sources: Sequence[str] = ()) -> "TableMetadata":
        """Return the metadata of these chunks, whose sources are their own unless others are given."""
        named = tuple(dict.fromkeys(sources or (chunk.source for chunk in chunks)))
        return cls(named, chunks[0].spellings, next((chunk.id for chunk in chunks if chunk.id), None), chunks[0].source)

    def check(self, chunk: Chunk) -> None:
        """Refuse a chunk whose columns are not these."""
        both = (self.first_source, self.spellings), (chunk.source, chunk.spellings)
        for (one, names), (other, other_names) in (both, both[::-1]) if self.spellings is not chunk.spellings else ():
            if lacking := [name for name_key, name in names.items() if name_key not in other_names]:
                raise InputError(
                    "missing",
                    "{other} lacks {names:list}, which {one} has. Files that are read together need the same columns.",
                ).format(other=as_place(other), names=lacking, one=as_place(one))


class Table:
    """The rows of one or more chunks, end to end, or a selection of them.

    Methods take any spelling of a column's name, and count rows from 0.
    """

    def __init__(
        self, chunks: Sequence[Chunk], rows: Ints | None = None, metadata: TableMetadata | None = None
    ) -> None:
        self._metadata = metadata or TableMetadata.of(chunks)
        for chunk in chunks:
            self._metadata.check(chunk)
        sources = self._metadata.sources
        self.source = sources[0] if len(sources) == 1 else ", ".join(sources)
        self.names = tuple(self._metadata.spellings.values())
        self.notes = tuple(dict.fromkeys(note for chunk in chunks for note in chunk.notes))
        self.id = self._metadata.id  # the default id column
        self._chunks = chunks
        self._rows = rows
        self._starts = np.cumsum([0, *(chunk.height for chunk in chunks)])
        self._columns: dict[str, InferredColumn] = {}

    def __len__(self) -> int:
        return int(self._starts[-1]) if self._rows is None else len(self._rows)

    def find(self, name: str) -> str | None:
        """Return the source's spelling of a column's name, or None if it has no such column."""
        return self._metadata.spellings.get(key(name))

    def place(self, row: int) -> str:
        """Return where a row stands in its source, such as "loans.csv, line 14"."""
        chunk, row = self._locate(row)
        return chunk.place(row)

    def row_notes(self) -> list[tuple[int, str]]:
        """Return the rows that could be read only in part, each with a sentence on why."""
        notes = joined_row_notes(self._chunks)
        if self._rows is None:
            return list(notes.items())
        return [(int(row), notes[self._rows[row]]) for row in np.flatnonzero(np.isin(self._rows, list(notes)))]

    def cell(self, name: str, row: int) -> str:
        """Return one cell as text, for messages."""
        chunk, row = self._locate(row)
        return chunk.column(self._spelling(chunk, name)).cells.text(row)

    def series(self, name: str) -> pl.Series:
        """Return a column's cells as the source holds them, so that an id of 007 stays 007."""
        series = self._column(name).cells.series.alias(self.find(name) or name)
        return series if self._rows is None else series.gather(self._rows)

    def texts(self, name: str) -> pl.Series:
        """Return a column's cells as strings, whatever their storage; "" where blank."""
        texts = as_text(self.series(name).alias("")).fill_null("")
        return texts.set(texts.str.strip_chars() == "", "")

    def kind(self, name: str) -> Kind:
        """Return what a column seems to hold. A selection of rows keeps the kinds of the whole."""
        return self._column(name).kind

    def is_in_doubt(self, name: str) -> bool:
        """Return whether a column's cells could be amounts or codes, whichever its `kind` is."""
        return self._column(name).is_in_doubt

    def written_in(self, name: str) -> Notation:
        """Return the unit of most of a column's numbers, and whether most are scaled, as this table writes them."""
        column = self._column(name)
        if column.cells.dtype == pl.Duration:
            return Notation(DAY)
        if column.cells.dtype.is_numeric() or column.cells.plain is not None:
            return Notation()
        scaled = column.cells.distinct.counts[column.quantities.is_scaled].sum()
        return Notation(numbers.usual_unit(column.sign_counts), bool(2 * scaled > column.sign_counts["filled"]))

    def clashing(self, name: str) -> Flags:
        """Return which rows of any file hold a number that cannot surely be put in the usual unit: (n_rows,)."""
        column = self._column(name)
        if column.cells.dtype != pl.String or column.cells.plain is not None:
            return np.zeros(len(self), bool)
        clashes = (
            numbers.misfits(column.quantities, column.number_signs, column.sign_counts) & ~column.number_signs["truth"]
        )
        codes = column.cells.distinct.codes
        return np.asarray(clashes[codes if self._rows is None else codes[self._rows]])

    @property
    def notations(self) -> Mapping[str, Notation]:
        """How the table has been told to read columns of numbers, by the keys of their names."""
        return self._chunks[0].notations

    def numbers(self, name: str) -> ParsedColumn:
        """Return a column as numbers, each read under its own file's decimal mark."""
        return self._parsed(name, "number")

    def dates(self, name: str) -> ParsedColumn:
        """Return a column as days since 1970-01-01, fractional for times; zoned times in UTC."""
        return self._parsed(name, "date")

    def categories(self, name: str) -> Categories:
        """Return a column as codes into the labels that occur in these rows."""
        categories = self._column(name).cells.categories
        if self._rows is None:
            return categories
        codes = categories.codes[self._rows]
        present = np.flatnonzero(np.bincount(codes + 1)[1:])
        renumbered = np.where(codes < 0, -1, np.searchsorted(present, codes))
        return Categories(renumbered, tuple(categories.labels[code] for code in present))

    def take(self, rows: Ints) -> "Table":
        """Return these rows, in this order. They keep their places, and share what has been parsed."""
        taken = Table(self._chunks, np.array(rows, np.intp) if self._rows is None else self._rows[rows], self._metadata)
        taken._columns = self._columns
        return taken

    def excerpt(self, rows: Ints) -> "Table":
        """Return a copy of these rows that holds nothing else. They keep their places and their conventions."""
        rows = np.asarray(rows, np.intp) if self._rows is None else self._rows[rows]
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        used = np.unique(owners) if len(rows) else [0]
        parts = [excerpt(self._chunks[i], rows[owners == i] - self._starts[i]) for i in used]
        chunk = joined(parts)
        if (np.diff(owners) < 0).any():
            chunk = excerpt(chunk, np.argsort(np.argsort(owners, kind="stable")))
        return self._like(chunk, [self])

    @staticmethod
    def joined(tables: Sequence["Table"]) -> "Table":
        """Return tables with the same columns as one, end to end. Each row is still read as it is in its own."""
        parts = [table if table._rows is None else table.excerpt(np.arange(len(table))) for table in tables]
        chunks = [chunk for part in parts for chunk in part._chunks]
        for chunk in chunks:
            tables[0]._metadata.check(chunk)
        return tables[0]._like(joined(chunks), tables)

    def renamed(self, names: Sequence[str]) -> "Table":
        """Return the table with its columns, in order, under other names."""
        new = dict(zip(self._metadata.spellings, names, strict=True))
        chunks = [chunk.renamed({chunk.spellings[old]: name for old, name in new.items()}) for chunk in self._chunks]
        metadata = TableMetadata.of(chunks, self._metadata.sources)
        return Table(chunks, self._rows, replace(metadata, spellings={key(name): name for name in names}))

    def with_blanks(self, names: Sequence[str]) -> "Table":
        """Return the table with an empty column for each of these names that it lacks."""
        if all(map(self.find, names)):
            return self
        added = {key(name): name for name in names if not self.find(name)}
        metadata = replace(self._metadata, spellings=self._metadata.spellings | added)
        return Table([chunk.with_blanks(added.values()) for chunk in self._chunks], self._rows, metadata)

    def with_gaps(self, gaps: Sequence[Gap]) -> "Table":
        """Return the table with a column for each of these gaps that it lacks. Refuse one that lacks their dates."""
        chunks, added = self._chunks, [gap for gap in gaps if not self.find(gap.name)]
        for gap in added:
            for name in gap:
                self._spelling(chunks[0], name)
            chunks = [chunk.with_derived(gap.name, gap.cells) for chunk in chunks]
        spellings = self._metadata.spellings | {key(gap.name): gap.name for gap in added}
        return Table(chunks, self._rows, replace(self._metadata, spellings=spellings)) if added else self

    def with_notations(self, notations: Mapping[str, Notation]) -> "Table":
        """Return the table with these columns' numbers read in these notations, by the keys of their names."""
        table = Table([chunk.with_notations(notations) for chunk in self._chunks], self._rows, self._metadata)
        table._columns = self._columns
        return table

    def with_ambiguous_decimals(self) -> "Table":
        """Return the table such that 1.200 is ambiguous unless other cells settle it."""
        return Table([replace(chunk, favours_point=False) for chunk in self._chunks], self._rows, self._metadata)

    @property
    def is_mail(self) -> bool:
        """Whether the rows are messages, which alone come with an id of their own."""
        return self.id is not None

    @property
    def has_decimal_comma(self) -> bool:
        """Whether any number read so far had a decimal comma."""
        return any(chunk.has_decimal_comma for chunk in self._chunks)

    def _like(self, chunk: Chunk, tables: Sequence["Table"]) -> "Table":
        """Return a table of the chunk under this one's column names, with the sources and notes of all `tables`."""
        notes = tuple(note for table in tables for note in table.notes)
        sources = tuple(dict.fromkeys(source for table in tables for source in table._metadata.sources))
        return Table([replace(chunk, notes=notes)], None, replace(self._metadata, sources=sources))

    def _spelling(self, chunk: Chunk, name: str) -> str:
        if (spelling := chunk.spellings.get(key(name))) is None:
            raise InputError("unknown_name", "{source} has no column {name!r}. {hint}").format(
                source=self.source, name=name, hint=suggestion(name, self.names)
            )
        return spelling

    def _locate(self, row: int) -> tuple[Chunk, int]:
        """Return the chunk that holds a row, and the row's index in it."""
        row = row if self._rows is None else self._rows[row]
        index = int(np.searchsorted(self._starts, row, side="right")) - 1
        return self._chunks[index], int(row - self._starts[index])

    def _column(self, name: str) -> InferredColumn:
        if (spelling := self._spelling(self._chunks[0], name)) not in self._columns:
            parts = [chunk.column(self._spelling(chunk, name)) for chunk in self._chunks]
            self._columns[spelling] = InferredColumn(end_to_end([p.cells for p in parts])) if parts[1:] else parts[0]
        return self._columns[spelling]

    def _parsed(self, name: str, measure: Measure) -> ParsedColumn:
        parts = [chunk.parsed(self._spelling(chunk, name), measure) for chunk in self._chunks]
        values, unreadable = parts[0]
        if len(parts) > 1:
            values = np.concatenate([part.values for part in parts])
            unreadable = np.concatenate([part.unreadable + self._starts[i] for i, part in enumerate(parts)])
        if self._rows is None:
            return ParsedColumn(values, unreadable)
        return ParsedColumn(values[self._rows], np.flatnonzero(np.isin(self._rows, unreadable)))
