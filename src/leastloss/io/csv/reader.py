"""Reading a file of delimited text as chunks."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

import polars as pl

from leastloss.io.csv.dialect import ONE_COLUMN, SAMPLE_BYTES, find_dialect
from leastloss.io.csv.escapes import UnescapedText, has_escaped_quote
from leastloss.io.csv.lines import LineReader, Text, count_lines, csv_rows, line_start
from leastloss.io.csv.parser import ParsedLines, parse_next
from leastloss.io.encoding import TextSource, decode_utf8
from leastloss.io.header import refuse_repeated_header, refuse_totals, titles_note, totals_label
from leastloss.io.read_ahead import CELL_BYTES, Pieces
from leastloss.tables.cells import Cells, tidy
from leastloss.tables.chunk import Chunk, Numbering, column_names
from leastloss.tables.conventions import Reading
from leastloss.utils import InputError, Message

_OPENS_WITH_A_QUOTATION = re.compile(rb'"(?<![^\t\n]")[^"\t\r\n]*"[^"\t\r\n]')


def open_csv(text: TextSource, expected: Collection[str], reading: Reading, size: int) -> "CsvReader":
    """Return a file's reader. Backslashes escape its quotes only if it can be read so, and not as RFC 4180 has it."""
    if has_escaped_quote(text):
        for candidate in (text, UnescapedText(text)):
            with suppress(InputError):
                if (reader := CsvReader(candidate, expected, reading, size)).is_well_quoted():
                    return reader
    return CsvReader(text, expected, reading, size)


class CsvReader:
    """A delimited file whose dialect is known, to be read in chunks of about `size` bytes."""

    def __init__(self, text: Text, expected: Collection[str], reading: Reading, size: int) -> None:
        self._text, self._reading, self._source = text, reading, text.source
        decode_utf8(text.source, start := LineReader(text, SAMPLE_BYTES).take())
        self._dialect = dialect = find_dialect(text.source, start, expected)
        self._skip = line_start(start, dialect.header.next_line)
        heading = start[line_start(start, dialect.header.line) : self._skip]
        # The dialect was found by lenient reading, which lets a quote in the header stay open.
        next(csv_rows(text.source, heading, dialect.separator, dialect.header.line), None)
        # Short cells take more room as columns than as text.
        n_cells = 1 + start.count(dialect.separator.encode()) + count_lines(start)
        self._size = min(size, 1 + size * len(start) // (CELL_BYTES * n_cells))
        self._notes = text.notes
        if dialect.titles:
            self._notes += (
                titles_note(text.source, Message("line {line}", line=dialect.header.line), dialect.titles[0].cells),
            )
        if dialect.separator == "\t" and b'"' not in heading and self._quotes_freely():
            self._dialect = dialect._replace(quoting=False)
            self._notes += (
                Message("{source}: its quotes do not enclose cells, so they were kept as text.", source=text.source),
            )
        self._columns: dict[str, int] | None = None

    def pieces(self) -> Pieces:
        """Yield the file's chunks from its start, and refuse a second header or a last row of totals."""
        label = None
        for index, batch in enumerate(self._batches()):
            is_whole = batch.is_last and not index
            if self._columns is None:
                self._columns = self._find_columns([batch] if is_whole else chain([batch], self._batches()))
            chunk = self._chunk(batch)
            refuse_repeated_header(chunk, self._columns, self._dialect.header.cells)
            label = totals_label(chunk, batch.frame.row(-1)) if chunk.height else label
            if batch.is_last and label:
                refuse_totals(label, [chunk] if is_whole else map(self._chunk, self._batches()))
            yield chunk, batch.is_last

    def is_well_quoted(self) -> bool:
        """Return whether the whole file can be read with quotes around its cells."""
        try:
            deque(self._batches(), maxlen=0)
        except InputError:
            return False
        return self._dialect.quoting

    def _batches(self) -> Iterator[ParsedLines]:
        lines = LineReader(self._text, self._size, self._skip, self._dialect.header.next_line)
        while not lines.at_end:
            yield parse_next(lines, self._dialect)

    def _chunk(self, batch: ParsedLines) -> Chunk:
        columns = batch.frame.get_columns()
        return Chunk(
            self._source,
            {name: partial(_cells, columns[index]) for name, index in (self._columns or {}).items()},
            batch.frame.height,
            self._reading,
            Numbering(f"{self._source}, line ", batch.line_numbers),
            notes=self._notes,
            favours_point=self._dialect.separator in (",", ONE_COLUMN),
            size=batch.size,
        )

    def _find_columns(self, batches: Iterable[ParsedLines]) -> dict[str, int]:
        """Return each column's position by name. Whether an unnamed one is empty may show only in the last batch."""
        labels = self._dialect.header.cells
        blank = {index for index, label in enumerate(labels) if not tidy(label)}
        for batch in batches:
            if not (blank := {index for index in blank if Cells(batch.frame.to_series(index)).is_blank}):
                break
        return column_names(self._source, labels, blank.__contains__)

    def _quotes_freely(self) -> bool:
        """Return whether the file has no quoting at all, as is common in tab-separated text.

        That takes a cell like `"Hi" he said`, and a failure to read the file with quoting.
        """
        lines = LineReader(self._text, SAMPLE_BYTES)
        while not _OPENS_WITH_A_QUOTATION.search(lines.take()):
            if lines.at_end:
                return False
        return not self.is_well_quoted()


def _cells(series: pl.Series) -> Cells:
    """Return a column without leading spaces and with "" as blank, since the two parsers differ on both."""
    if series.str.starts_with(" ").any():
        series = series.str.strip_chars_start(" ")
    return Cells(series.replace("", None) if (series == "").any() else series)
