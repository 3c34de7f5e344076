"""Splitting delimited text into columns of text.

Polars reads a clean file. It pads short rows, drops stray quotes and knows no line numbers, so any
other file goes through the standard library's reader, which is exact about all three.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator, Set
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from leastloss.errors import InputError, quoted
from leastloss.names import key
from leastloss.tables.cells import Cells
from leastloss.tables.conventions import Reading
from leastloss.tables.header import find_header
from leastloss.tables.sheet import Sheet, named

_SEPARATORS = ",;\t|"
_ONE_COLUMN = "\x1f"  # a separator that text does not contain
_SEPARATOR_LINE = re.compile(rb'"?sep=([,;\t|])"?[,;\t|]*(?=[\r\n])', re.IGNORECASE)
_BLANKS = " \t\r\n\0\x1a\u00a0\u3000"
_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 8_000
_BLOCK_ROWS = 20_000


class Record(NamedTuple):
    line: int  # where it starts; quoted line breaks make it longer than one
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    titles: list[Record]
    header: Record


def read_delimited(source: str, data: bytes, expected: Collection[str], reading: Reading) -> Sheet:
    """A sheet from UTF-8 text."""
    separators = _SEPARATORS
    if declared := _SEPARATOR_LINE.match(data):
        separators, data = declared[1].decode(), data[declared.end() :]
    layout = _layout(source, data, separators, {key(name) for name in expected} - {""})
    body = partial(_body, source, data, layout)
    frame = _read_clean(data, layout)
    if frame is None:
        frame = _read_exactly(body(), len(layout.header.cells))
    lines = cache(lambda: np.fromiter((record.line for record in body()), dtype=np.int64))
    loaders = named(source, layout.header.cells, [partial(Cells, series) for series in frame])
    sheet = Sheet(source, loaders, frame.height, reading, _title_notes(source, layout))
    sheet.line = lambda row: int(lines()[row])
    sheet.favours_point = layout.separator in (",", _ONE_COLUMN)
    _refuse_repeated_header(sheet, frame, layout.header.cells)
    return sheet


def _records(source: str, data: bytes, separator: str, strict: bool = True) -> Iterator[Record]:
    """The rows that are not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))  # a cell may hold a whole message
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip(_BLANKS):
                yield Record(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{source}, line {line}: a quote is not closed at the end of its cell, in "
            f'{quoted(data.splitlines()[line - 1].decode())}. Close it, and write a quote inside a cell as "".'
        ) from None


def _layout(source: str, data: bytes, separators: str, expected: Set[str]) -> Layout:
    """The header under each separator is found first, since a true separator splits it."""
    layouts = {}
    for separator in (*separators, _ONE_COLUMN):
        sample = list(islice(_records(source, data, separator, strict=False), _SAMPLE_ROWS))
        if not sample:
            raise InputError(f"{source} is empty. It needs a row of column names, and then the rows.")
        index = find_header([record.cells for record in sample], expected)
        layouts[separator] = Layout(separator, sample[:index], sample[index])

    def merit(separator: str) -> tuple[int, bool]:
        names = layouts[separator].header.cells
        return len(expected & set(map(key, names))), len(names) > 1 or separator == _ONE_COLUMN

    best = max(map(merit, layouts))
    tied = [separator for separator in separators if merit(separator) == best]
    if len(tied) > 1:
        return layouts[_likeliest_separator(data, tied, min(layouts[each].header.line for each in tied))]
    return layouts[tied[0] if tied else _ONE_COLUMN]


def _likeliest_separator(data: bytes, separators: list[str], first_line: int) -> str:
    from clevercsv import Detector

    start = _offset(data, first_line - 1)
    sample = data[start : start + _SAMPLE_CHARACTERS].decode(errors="ignore")
    dialect = Detector().detect(sample.rpartition("\n")[0] or sample, delimiters=separators)
    return str(dialect.delimiter) if dialect and dialect.delimiter in separators else separators[0]


def _offset(data: bytes, lines: int) -> int:
    """The number of bytes in the first lines."""
    ends = islice(re.finditer(rb"\r\n?|\n|\Z", data), lines)
    return max((end.end() for end in ends), default=0)


def _body(source: str, data: bytes, layout: Layout) -> Iterator[Record]:
    """The rows under the header, each checked for its width."""
    width = len(layout.header.cells)
    # A title may be quoted in any way, so its lines are emptied and not parsed.
    above = layout.header.line - 1
    for record in islice(
        _records(source, b"\n" * above + data[_offset(data, above) :], layout.separator), 1, None
    ):
        if len(record.cells) != width:
            remedy = "Give every row all its cells" if len(record.cells) < width else "Quote any cell"
            raise InputError(
                f"{source}, line {record.line}: the header has {width} cells but this row has "
                f"{len(record.cells)}: {quoted(layout.separator.join(record.cells))}. {remedy}"
                + (
                    ", or remove the line."
                    if len(record.cells) < width
                    else f" that holds {layout.separator!r}."
                )
            )
        yield record


def _read_exactly(records: Iterator[Record], width: int) -> pl.DataFrame:
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    blocks = [pl.DataFrame(schema=schema)]
    while rows := [record.cells for record in islice(records, _BLOCK_ROWS)]:
        blocks.append(pl.DataFrame(rows, schema=schema, orient="row"))
    return pl.concat(blocks).select(pl.all().replace("", None))


def _read_clean(data: bytes, layout: Layout) -> pl.DataFrame | None:
    """The rows as Polars reads them, or None unless that is sure to be right."""
    separator, width = layout.separator, len(layout.header.cells)
    text = data[_offset(data, layout.header.line - 1) :]
    if text.endswith((b"\n\n", b"\n\r\n")):
        text = text.rstrip(b"\r\n")
    has_quotes = b'"' in text
    if (has_quotes or b"\r" in text) and not _is_well_formed(text, separator):
        return None
    with suppress(pl.exceptions.PolarsError):
        frame = pl.read_csv(text, has_header=False, separator=separator, infer_schema=False)
        if frame.width != width or _has_blank_row(frame):
            return None
        # Only a row with an empty last cell can be short. None is long, so the total tells.
        if frame[:, -1].has_nulls():
            within = pl.sum_horizontal(pl.all().str.count_matches(separator, literal=True).sum())
            between = text.count(separator.encode()) - (frame.select(within).item() if has_quotes else 0)
            if between != frame.height * (width - 1):
                return None
        return frame[1:].select(pl.all().replace("", None)) if has_quotes else frame[1:]
    return None


def _is_well_formed(text: bytes, separator: str) -> bool:
    """Whether quotes only enclose whole cells, and every line ends in a line feed."""
    mark = f"\\x{ord(separator):02x}"
    cell = rf'(?:(?:"[^"]*")+|[^"{mark}\r\n]*)'
    return bool(
        pl.Series([text]).cast(pl.String).str.contains(rf"\A{cell}(?:(?:{mark}|\r?\n){cell})*\z").item()
    )


def _has_blank_row(frame: pl.DataFrame) -> bool:
    for name in frame.columns:
        frame = frame.filter(pl.col(name).str.strip_chars(_BLANKS).fill_null("") == "")
        if frame.is_empty():
            return False
    return True


def _refuse_repeated_header(sheet: Sheet, frame: pl.DataFrame, header: list[str]) -> None:
    # Under names such as 0 and 1, a row of the same numbers is no surprise.
    if not any(character.isalpha() for character in "".join(header)):
        return
    rows = frame.with_row_index()
    for column, name in reversed(list(zip(frame.columns, header, strict=True))):
        cells = pl.col(column).fill_null("").str.strip_chars(' "\ufeff').str.to_lowercase()
        rows = rows.filter(cells == name.strip(' "').lower())
        if rows.is_empty():
            return
    raise InputError(
        f"{sheet.place(rows['index'][0])}: the column names appear again. "
        "Remove the line, or give the parts as separate files."
    )


def _title_notes(source: str, layout: Layout) -> tuple[str, ...]:
    if not layout.titles:
        return ()
    first = quoted(" ".join(layout.titles[0].cells).strip())
    return (
        f"{source}: the column names are on line {layout.header.line}; "
        f"the text above them, from {first} on, was passed over.",
    )
