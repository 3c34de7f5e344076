"""Telling mail from tables, and finding the messages in a file or a folder."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from leastloss.errors import InputError, listed
from leastloss.tables.cells import Cells, printable
from leastloss.tables.conventions import Reading
from leastloss.tables.message import Row, read_message
from leastloss.tables.mime import MOST_BYTES
from leastloss.tables.sheet import Loader, Sheet

ID = "message_id"

_PADDING = b"\xef\xbb\xbf\r\n"
_FROM_LINE = re.compile(rb"^From .*\n?", re.MULTILINE)
_DATED_FROM_LINE = re.compile(
    rb"From .{0,300} [A-Z][a-z]{2} [A-Z][a-z]{2} +\d\d? +\d\d?:\d\d(?::\d\d)?(?: +[-+\w]+){0,2} +\d{4}(?: [-+\w]+)?\s*"
)
_ESCAPED_FROM = re.compile(rb"\n>(>*From )")
_HEADERS = re.compile(rb"(?:[A-Za-z][\w.-]*:.*(?:\n[ \t].*)*(?:\n|\Z))+")
# The title lines of a report may say "From:", "Date:" and "Subject:" too, but not this.
_ONLY_IN_MAIL = re.compile(
    rb"^(?:(?:from|to):.*(?:\n[ \t].*)?@|received:\s*(?:from|by|\()|(?:message-id|return-path|mime-version):)",
    re.IGNORECASE | re.MULTILINE,
)


class Found(NamedTuple):
    place: str
    data: bytes
    fault: str | None = None


def is_mail(source: str, data: bytes, expected: Collection[str]) -> bool:
    start = data[:100_000].lstrip(_PADDING)
    if _is_eml(source):
        return True
    if line := _FROM_LINE.match(start):
        return _starts_message(line, dated_only=False)
    # Where mail is awaited, the barest message will do.
    return _has_mail_headers(start) or ({"subject", "body"} <= set(expected) and _has_headers_and_body(start))


def file_sheet(source: str, data: bytes, reading: Reading, piped: bool) -> Sheet:
    """An mbox, or one message."""
    data = data.lstrip(_PADDING)
    if _is_eml(source) or not data.startswith(b"From "):
        return _sheet(source, [Found(source, _without_from_line(data))], reading)
    return _sheet(source, _mbox_messages(source, data, piped), reading)


def folder_sheet(source: str, reading: Reading) -> Sheet:
    """A Maildir, or the .eml files in a folder, in order of name."""
    folder = Path(source)
    entries = _entries(folder)
    boxes = [entry for entry in entries if entry.name in ("cur", "new") and entry.is_dir()]
    candidates = [entry for box in boxes for entry in _entries(box)] if boxes else entries
    files = {entry for entry in candidates if (boxes or _is_eml(entry.name)) and entry.is_file()}
    if not files and not boxes:
        raise InputError(f"{source} is a folder, but not a Maildir, and holds no .eml files. Name the files in it.")
    sheet = _sheet(source, map(_file_message, sorted(files, key=lambda file: (file.name, file))), reading)
    if others := sorted(entry.name for entry in candidates if entry not in files):
        sheet.notes = (f"{source}: passed over {listed(others)}, as only its own message files are read.",)
    return sheet


def _sheet(source: str, messages: Iterable[Found], reading: Reading) -> Sheet:
    places, rows, notes = [], [], {}
    for index, message in enumerate(messages):
        row, note = read_message(message.data)
        places.append(message.place)
        rows.append(row)
        if note := message.fault or note:
            notes[index] = note
    frame = pl.DataFrame(rows, schema=dict.fromkeys(Row._fields, pl.String), orient="row")
    loaders: dict[str, Loader] = {
        series.name: partial(Cells, series, declared_category=series.name == ID, declared_text=series.name != ID)
        for series in frame.select(pl.all().replace("", None))
    }
    return Sheet(
        source, loaders, len(rows), reading, pl.Series(map(printable, places), dtype=pl.String), row_notes=notes, id=ID
    )


def _mbox_messages(source: str, data: bytes, piped: bool) -> Iterator[Found]:
    first, *others = _FROM_LINE.finditer(data)
    # A mail server pipes one message under a dated line, and escapes nothing in its body.
    dated_only = piped and bool(_DATED_FROM_LINE.fullmatch(first[0]))
    lines = [first, *(line for line in others if _starts_message(line, dated_only))]
    ends = [*(line.start() for line in lines[1:]), len(data)]
    for number, (line, end) in enumerate(zip(lines, ends, strict=True), 1):
        yield Found(f"{source}, message {number}", _ESCAPED_FROM.sub(rb"\n\1", data[line.end() : end]))


def _starts_message(line: re.Match[bytes], dated_only: bool) -> bool:
    """Whether a line that begins with "From " is a separator, and not a sentence or a table's header."""
    if _DATED_FROM_LINE.fullmatch(line[0]):
        return True
    return not dated_only and _has_mail_headers(line.string, line.end())


def _has_mail_headers(data: bytes, start: int = 0) -> bool:
    if not (headers := _HEADERS.match(data, start)) or not _ONLY_IN_MAIL.search(headers[0]):
        return False
    return headers[0].count(b"\n") > 1 or _has_headers_and_body(data, start)


def _has_headers_and_body(data: bytes, start: int = 0) -> bool:
    return bool((headers := _HEADERS.match(data, start)) and data.startswith((b"\n", b"\r\n"), headers.end()))


def _entries(folder: Path) -> list[Path]:
    try:
        return [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}. Check its permissions.") from None


def _file_message(path: Path) -> Found:
    try:
        with path.open("rb") as file:
            return Found(str(path), _without_from_line(file.read(2 * MOST_BYTES).lstrip(_PADDING)))
    except OSError as error:  # a mail client may move a file at any moment
        return Found(str(path), b"", f"The message cannot be read: {error.strerror}.")


def _without_from_line(data: bytes) -> bytes:
    return data.partition(b"\n")[2] if data.startswith(b"From ") else data


def _is_eml(name: str) -> bool:
    return name.lower().endswith((".eml", ".eml.gz"))
