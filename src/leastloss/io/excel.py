"""Reading one sheet of a workbook as a table. Its cells keep their types."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np

from leastloss.io import header
from leastloss.io.read_ahead import Pieces
from leastloss.io.sources import PIECE_BYTES, ZIP_START, ByteSource, unpacks_too_far
from leastloss.tables import limits
from leastloss.tables.cells import tidy
from leastloss.tables.chunk import Chunk, Numbering, column_names
from leastloss.tables.conventions import Reading
from leastloss.tables.convert import to_cells, to_text
from leastloss.utils import InputError, Message, find, key, quoted, suggestion

WORKBOOK_STARTS = (ZIP_START, b"\xd0\xcf\x11\xe0")
"""The first bytes of a zip file, as xlsx and ods are, and of an xls file."""

_NumberedRow = tuple[int, list[Any]]

_FILLED_CELL = re.compile(rb"""\sr=["']([A-Za-z]+)([0-9]{1,20})["'][^<>/]*><(?!/)""")


def workbook_pieces(file: ByteSource, expected: Collection[str], reading: Reading) -> Pieces:
    """Yield the sheet that `reading` names, or else the likeliest one, as a single chunk."""
    from python_calamine import CalamineError, PasswordError

    source = file.source
    keys = {key(name) for name in expected} - {""}
    try:
        with file.seekable(limits.LARGEST_WORKBOOK) as stream:
            _check_size(source, stream)
            book = _opened(stream)
        name, notes = _choose_sheet(source, book, keys, reading.sheet)
        place = source if len(book.sheet_names) == 1 else f"{source}, sheet {quoted(name)}"
        rows = list(_rows(source, book, name))
    except PasswordError:
        raise InputError("malformed_file", "{source} is a workbook with a password. Save a copy without one.").format(
            source=source
        ) from None
    except (CalamineError, OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError):
        raise InputError(
            "malformed_file",
            "{source} is a damaged workbook or zip file, or a document that is no workbook. "
            "Copy it again, or save its table as xlsx or CSV.",
        ).format(source=source) from None
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # which the library does not export
            raise InputError("malformed_file", "Calamine failed to read {source}: {error!r}. Save it as CSV.").format(
                source=source, error=error
            ) from None
        raise
    if not rows:
        raise header.no_header(place)
    *titles, labels = _top(rows, keys)
    header.refuse_headless(f"{place}, row {rows[len(titles)][0]}", _texts(rows[len(titles) :]), keys)
    if titles:
        notes += (header.titles_note(place, Message("row {row}", row=rows[len(titles)][0]), titles[0]),)
    body = rows[len(titles) + 1 :]
    # The cells are converted at once, as they take far less room then.
    cells = [to_cells([values[index] for _, values in body]) for index in range(len(labels))]
    columns = column_names(place, labels, lambda index: cells[index].is_blank)
    loaders = {name: partial(cells.__getitem__, index) for name, index in columns.items()}
    places = Numbering(f"{place}, row ", np.array([number for number, _ in body], np.intp).__getitem__)
    chunk = Chunk(source, dict(loaders), len(body), reading, places, notes)
    header.refuse_repeated_header(chunk, columns, labels)
    if body and (label := header.totals_label(chunk, body[-1][1])):
        header.refuse_totals(label, [chunk])
    yield chunk, True


def _opened(stream: BinaryIO) -> Any:
    """Return the workbook in an open file. The library tells of a password only where a suffix names the format."""
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError

    try:
        stream.seek(0)
        return CalamineWorkbook.from_filelike(stream)
    except CalamineError:
        with TemporaryDirectory(prefix="leastloss-") as folder:
            stream.seek(0)
            with (path := Path(folder, "book")).open("wb") as copy:
                shutil.copyfileobj(stream, copy)
            for suffix in (".xlsx", ".xls", ".ods"):
                try:
                    CalamineWorkbook.from_path(path := path.rename(path.with_suffix(suffix))).close()
                except PasswordError:
                    raise
                except CalamineError:
                    continue
        raise


def _check_size(source: str, stream: BinaryIO) -> None:
    """Refuse a workbook that would not fit in memory, before the library opens it.

    The library unpacks a sheet whole, and sets memory aside for every cell between its corners.
    """
    if stream.read(2) != b"PK":
        return
    with zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.LARGEST_WORKBOOK:
            raise unpacks_too_far(source, limits.LARGEST_WORKBOOK)
        for member in archive.infolist():
            rows, columns, rest = 0, 0, b""
            with archive.open(member) as file:
                while piece := file.read(PIECE_BYTES):
                    if cells := _FILLED_CELL.findall(rest + piece):
                        letters, numbers = map(set, zip(*cells, strict=True))
                        rows, columns = max(rows, *map(int, numbers)), max(columns, *map(_column_number, letters))
                    rest = piece[-200:]
            _check_extent(source, rows, columns)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters[:9].upper())))


def _check_extent(source: str, rows: int, columns: int) -> None:
    if rows * columns > limits.MOST_WORKBOOK_CELLS:
        raise InputError(
            "over_limit",
            "{source} has a sheet that reaches to row {rows:,} and column {columns:,}, past the limit of {limit:,} "
            "cells. Delete any stray cell far from the table, or save it as CSV.",
        ).format(source=source, rows=rows, columns=columns, limit=limits.MOST_WORKBOOK_CELLS)


def _choose_sheet(source: str, book: Any, keys: set[str], wanted: str | None) -> tuple[str, tuple[str, ...]]:
    """Return the name of the sheet to read, and a note if there were others to choose from.

    A sheet is picked only if no other comes near it in expected names, as one of old cases does one of new ones.
    """
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        if (name := find(wanted, names := [each.name for each in sheets])) is None:
            raise InputError("unknown_name", "{source} has no sheet {wanted!r}. {hint}").format(
                source=source, wanted=wanted, hint=suggestion(wanted, names)
            )
        return name, ()
    visible = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    if len(visible) == 1:
        return visible[0], ()
    tops = {name: _top(_rows(source, book, name), keys) for name in visible}
    scores = {name: len(keys.intersection(map(key, top[-1]))) for name, top in tops.items() if top}
    if not scores:
        raise header.no_header(source)
    best = max(scores, key=scores.__getitem__)
    if any(2 * score >= scores[best] for name, score in scores.items() if name != best):
        raise InputError("ambiguous", "{source} has several sheets: {names:list}. Name one with --sheet.").format(
            source=source, names=scores
        )
    note = Message(
        "{source}: its sheet {name!r} was read. To read another, name it with --sheet.", source=source, name=best
    )
    return best, (note,) if len(scores) > 1 else ()


def _rows(source: str, book: Any, name: str) -> Iterator[_NumberedRow]:
    """Yield the number and the cells of each row that is not blank. An error such as #DIV/0! becomes its text."""
    from python_calamine import CellError

    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.end is None:
        return
    _check_extent(source, sheet.end[0] + 1, sheet.end[1] + 1)
    for number, cells in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
        if any(cell is not None and (not isinstance(cell, str) or tidy(cell)) for cell in cells):
            yield number, [cell.value if type(cell) is CellError else cell for cell in cells]


def _top(rows: Iterable[_NumberedRow], keys: set[str]) -> list[list[str]]:
    """Return a sheet's rows as text down to its header, which is the last of them; none if the sheet is empty."""
    texts = _texts(rows)
    return texts and texts[: header.find_header(texts, keys) + 1]


def _texts(rows: Iterable[_NumberedRow]) -> list[list[str]]:
    """Return as text the first rows, among which the header is sought."""
    return [["" if cell is None else to_text(cell) for cell in cells] for _, cells in islice(rows, header.SAMPLE_ROWS)]
