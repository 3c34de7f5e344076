"""Splitting delimited text into columns of text.

Polars reads a clean file. It pads short rows, drops stray quotes and knows no line numbers, so any
other file goes through the standard library's reader, which is exact about all three.
"""

import re
from collections.abc import Collection, Iterator
from functools import cache, partial
from itertools import islice

import numpy as np
import polars as pl

from leastloss.errors import InputError, quoted
from leastloss.tables.cells import Cells
from leastloss.tables.conventions import Reading
from leastloss.tables.layout import ONE_COLUMN, Layout, find_layout
from leastloss.tables.records import BLANKS, Record, line_start, records
from leastloss.tables.sheet import Numbering, Sheet, named
from leastloss.tables.strays import refuse_repeated_header, refuse_totals

_OPENS_WITH_A_QUOTATION = re.compile(rb'[\t\n]"[^"\t\r\n]*"[^"\t\r\n]')
_BLOCK_ROWS = 5_000


def read_delimited(source: str, data: bytes, expected: Collection[str], reading: Reading) -> Sheet:
    """A sheet from UTF-8 text."""
    layout = find_layout(source, data, expected)
    text = data[line_start(data, layout.header.line) :]
    if layout.separator == "\t" and b'"' in text and _quotes_freely(text):
        layout = layout._replace(quoting=False)
    rows = partial(_rows, source, text, layout)
    frame = _read_clean(text, layout)
    if frame is None:
        frame = _read_exactly(rows(), len(layout.header.cells))
    lines = cache(lambda: np.fromiter((record.line for record in rows()), dtype=np.int64))
    sheet = Sheet(
        source,
        named(source, layout.header.cells, [partial(Cells, series) for series in frame]),
        frame.height,
        reading,
        notes=tuple(_notes(source, layout)),
        places=Numbering(f"{source}, line ", lambda rows: lines()[rows]),
        favours_point=layout.separator in (",", ONE_COLUMN),
    )
    refuse_repeated_header(sheet, frame, layout.header.cells)
    refuse_totals(sheet, frame)
    return sheet


def _quotes_freely(text: bytes) -> bool:
    """Tab-separated text is often written with no quoting at all. A cell like `"Hi" he said` shows it."""
    return (
        b'"' not in text[: line_start(text, 2)]
        and not _is_well_formed(text, "\t")
        and bool(_OPENS_WITH_A_QUOTATION.search(text))
    )


def _rows(source: str, text: bytes, layout: Layout) -> Iterator[Record]:
    """The rows under the header, each checked for its width."""
    width = len(layout.header.cells)
    found = records(source, text, layout.separator, first_line=layout.header.line, quoting=layout.quoting)
    for record in islice(found, 1, None):
        if len(record.cells) != width:
            remedy = (
                "Give the row all its cells"
                if len(record.cells) < width
                else f"Quote any cell that holds {layout.separator!r}"
            )
            raise InputError(
                f"{source}, line {record.line}: the header has {width} cells but this row has "
                f"{len(record.cells)}: {quoted(layout.separator.join(record.cells))}. "
                f"{remedy}, or remove the line."
            )
        yield record


def _read_exactly(rows: Iterator[Record], width: int) -> pl.DataFrame:
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    blocks = [pl.DataFrame(schema=schema)]
    while block := [record.cells for record in islice(rows, _BLOCK_ROWS)]:
        blocks.append(pl.DataFrame(list(zip(*block, strict=True)), schema=schema, orient="col"))
    return pl.concat(blocks).select(pl.all().replace("", None)).rechunk()


def _read_clean(text: bytes, layout: Layout) -> pl.DataFrame | None:
    """The rows as Polars reads them, or None unless that is sure to be right."""
    # Without a final line end, Polars overlooks an extra cell at the end of the last row.
    if text.endswith((b"\n\n", b"\n\r\n", layout.separator.encode())):
        text = text.rstrip(b"\r\n") + b"\n"
    has_quotes = b'"' in text
    if (has_quotes or b"\r" in text) and not _is_well_formed(text, layout.separator):
        return None
    try:
        frame = pl.read_csv(text, has_header=False, separator=layout.separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    if frame.width != len(layout.header.cells) or _has_short_row(frame, text, layout.separator):
        return None
    rows = _without_blank_rows(frame[1:])
    return rows.select(pl.all().replace("", None)) if has_quotes else rows


def _has_short_row(frame: pl.DataFrame, text: bytes, separator: str) -> bool:
    """Polars refuses long rows, so the number of separators tells."""
    if not frame[:, -1].has_nulls():
        return False
    between = text.count(separator.encode())
    if b'"' in text:
        between -= frame.select(pl.sum_horizontal(pl.all().str.count_matches(separator, literal=True).sum())).item()
    return between != frame.height * (frame.width - 1)


def _is_well_formed(text: bytes, separator: str) -> bool:
    """Whether quotes only enclose whole cells, and every line ends in a line feed."""
    mark = f"\\x{ord(separator):02x}"
    cell = rf'(?:(?:"[^"]*")+|[^"{mark}\r\n]*)'
    return bool(pl.Series([text]).cast(pl.String).str.contains(rf"\A{cell}(?:(?:{mark}|\r?\n){cell})*\z").item())


def _without_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    blank = frame.with_row_index()
    for name in frame.columns:
        blank = blank.filter(pl.col(name).str.strip_chars(BLANKS).fill_null("") == "")
        if blank.is_empty():
            return frame
    return frame.filter(~pl.int_range(pl.len()).is_in(blank["index"].to_list()))


def _notes(source: str, layout: Layout) -> Iterator[str]:
    if layout.titles:
        yield (
            f"{source}: the column names are on line {layout.header.line}; the text above them, "
            f"from {quoted(' '.join(layout.titles[0].cells).strip())} on, was passed over."
        )
    if not layout.quoting:
        yield f"{source}: its quotes do not enclose cells, so they were kept as text."
