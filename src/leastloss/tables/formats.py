"""Telling what a path holds, by its contents, and choosing the reader."""

import os
from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple

from leastloss.tables import mailbox
from leastloss.tables.conventions import Reading
from leastloss.tables.delimited import Delimited
from leastloss.tables.folders import table_files
from leastloss.tables.inputs import Input
from leastloss.tables.jsonlines import JSON_START, JsonRows
from leastloss.tables.parquet import parquet_pieces
from leastloss.tables.pieces import Sheets, ahead, linked
from leastloss.tables.text import Text
from leastloss.tables.workbooks import WORKBOOK_STARTS, workbook_pieces


class File(NamedTuple):
    sheets: Sheets
    optional: tuple[str, ...] = ()
    """Its columns, if its format leaves out those that are blank."""
    columns: Mapping[str, str | None] = {}
    """Those that its folders add."""
    notes: tuple[str, ...] = ()


def files_at(path: str, expected: Collection[str], reading: Reading, size: int) -> list[File]:
    """The file, or those in the folder, to be read in pieces of about this size."""
    if path == "-" or not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name too long or forbidden)
        return [_file(Input(path), expected, reading, size)]
    if mail := mailbox.folder_pieces(path, reading, size):
        return [File(linked(mail))]
    members, notes = table_files(path)
    return [
        _file(Input(each.path), expected, reading, size)._replace(columns=each.columns, notes=notes) for each in members
    ]


def _file(file: Input, expected: Collection[str], reading: Reading, size: int) -> File:
    start = file.start()
    if mailbox.is_mail(file.source, start, expected):
        return File(linked(partial(mailbox.file_pieces, file, reading, size)))
    if start.startswith(b"PAR1") and b"\0" in start:
        return File(linked(partial(ahead, partial(parquet_pieces, file, reading, size))))
    if start.startswith(WORKBOOK_STARTS):
        return File(linked(partial(workbook_pieces, file, expected, reading)))
    text = Text(file, reading.encoding)
    if JSON_START.match(text.start):
        rows = JsonRows(text, reading, size)
        return File(linked(rows.pieces), optional=rows.names)
    return File(linked(partial(ahead, Delimited(text, expected, reading, size).pieces)))
