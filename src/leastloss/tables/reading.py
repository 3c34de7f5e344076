"""From whatever holds the user's rows to a table."""

import gzip
import os
import re
import sys
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from leastloss.errors import InputError, quoted
from leastloss.names import key
from leastloss.tables import mailbox
from leastloss.tables.cells import tidy
from leastloss.tables.charsets import FALLBACKS
from leastloss.tables.delimited import read_delimited
from leastloss.tables.frames import frame_sheet
from leastloss.tables.sheet import Sheet
from leastloss.tables.table import Reading, Table

_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xff\xfe\0"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CONTROL_CHARACTER = re.compile("[\0-\x08\x0e-\x19]")
_JSON_START = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
_NO_OVERRIDES = Reading()


class Source(NamedTuple):
    """A file or folder whose rows all have one state."""

    path: str | os.PathLike[str]
    state: str


def read_table(
    data: object, expected: Collection[str] = (), reading: Reading = _NO_OVERRIDES, state_column: str | None = None
) -> Table:
    """A table from a path ("-" for standard input), several paths, a frame, an array, columns or records.

    `expected` holds names that columns are likely to have; they tell the header from titles above it.
    A path may hold mail, and may be a `Source`, whose state then fills the column `state_column`.
    So does each key of a mapping from states to paths.
    """
    if isinstance(data, Table):
        return data
    if (
        state_column
        and isinstance(data, Mapping)
        and data
        and all(isinstance(v, str | os.PathLike) for v in data.values())
    ):
        data = [Source(path, state) for state, path in data.items()]
    items: Sequence[Any] = data if isinstance(data, list | tuple) and data and not isinstance(data, Source) else [data]
    if not all(isinstance(item, str | os.PathLike | Source) for item in items):
        return Table([frame_sheet("the data", data, expected, reading)])
    sheets = [_file_sheet(os.fsdecode(_path(item)), expected, reading) for item in items]
    if any(isinstance(item, Source) for item in items):
        sheets = [_with_state(sheet, item, state_column) for sheet, item in zip(sheets, items, strict=True)]
    return Table(sheets)


def read_blocks(
    data: object, expected: Collection[str] = (), reading: Reading = _NO_OVERRIDES, state_column: str | None = None
) -> Iterable[Table]:
    """The same rows as `read_table` gives, in one or more tables that can be gone through any number of times."""
    return [read_table(data, expected, reading, state_column)]


def read_text(path: str) -> str:
    """A text file's contents, in any encoding that a table may have."""
    return _as_utf8(path, _contents(path, path), None)[0].decode()


def _path(item: Source | str | os.PathLike[str]) -> str | os.PathLike[str]:
    return item.path if isinstance(item, Source) else item


def _with_state(sheet: Sheet, item: object, column: str | None) -> Sheet:
    if column is None:
        raise InputError("A file is given a state, but no column is named to hold it. Name one with state_column.")
    if isinstance(item, Source) and (state := tidy(str(item.state))):
        return sheet.with_state(column, state)
    if key(column) not in sheet.spellings:
        raise InputError(
            f"{sheet.source} has no column {quoted(column)} and is given no state. Name it as STATE={sheet.source}."
        )
    return sheet


def _file_sheet(path: str, expected: Collection[str], reading: Reading) -> Sheet:
    if path != "-" and os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name too long or forbidden)
        return mailbox.folder_sheet(path, reading)
    source = "standard input" if path == "-" else path
    data = _unzipped(source, _contents(source, path))
    if mailbox.is_mail(source, data, expected):
        return mailbox.file_sheet(source, data, reading, piped=path == "-")
    if data.startswith(b"PAR1") and b"\0" in data:
        return frame_sheet(source, _parquet(source, data), expected, reading)
    if data.startswith(_WORKBOOK_STARTS):
        raise InputError(f"{source} is a workbook or a zip archive. Save the table in it as CSV (UTF-8).")
    text, encoding = _as_utf8(source, data, reading.encoding)
    if _JSON_START.match(text):
        raise InputError(f"{source} holds JSON. Save its rows as CSV or Parquet.")
    sheet = read_delimited(source, text, expected, reading)
    if encoding != "utf-8" and reading.encoding is None:
        note = f"{source} was read as {encoding}. If its text looks wrong, name another with --encoding."
        sheet.notes = (note, *sheet.notes)
    return sheet


def _contents(source: str, path: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except FileNotFoundError:
        raise InputError(f"{source} does not exist. Check the name and the folder.") from None
    except IsADirectoryError:
        raise InputError(f"{source} is a folder. Name the files in it.") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{source} cannot be read: {reason}. Check the path and its permissions.") from None


def _unzipped(source: str, data: bytes) -> bytes:
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{source} is a damaged or incomplete gzip file. Copy or export it again.") from None


def _parquet(source: str, data: bytes) -> pl.DataFrame:
    try:
        return pl.read_parquet(data)
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError(f"{source} is a damaged or incomplete Parquet file. Copy or export it again.") from None


def _as_utf8(source: str, data: bytes, encoding: str | None) -> tuple[bytes, str | None]:
    """The text in UTF-8 with no byte-order mark, and the encoding that it was in."""
    from bs4.dammit import UnicodeDammit

    if encoding is not None:
        return _recoded(source, data, encoding), encoding
    if not data.lstrip(_BYTE_ORDER_MARKS):  # the library logs a warning for empty text
        return b"", "utf-8"
    found = UnicodeDammit(data, user_encodings=FALLBACKS)
    text, encoding = found.unicode_markup or "", found.original_encoding
    if encoding == "latin-1" or _is_binary(text[:4096]):
        raise InputError(
            f"{source} is neither Parquet nor text in UTF-8, cp949 or cp1252. "
            "Save it as CSV (UTF-8), or name its encoding with --encoding."
        )
    return found.markup if encoding == "utf-8" else text.encode(), encoding


def _is_binary(text: str) -> bool:
    return 10 * len(_CONTROL_CHARACTER.findall(text)) > len(text)


def _recoded(source: str, data: bytes, encoding: str) -> bytes:
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{source}, line {line}: the text is not valid {encoding}. Name another encoding with --encoding."
        ) from None
