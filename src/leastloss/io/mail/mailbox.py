"""Telling mail from tables, and finding the messages in a file or a folder."""

import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from leastloss.io.folders import entries
from leastloss.io.mail.message import MessageRow, read_message
from leastloss.io.mail.mime import MOST_BYTES
from leastloss.io.mail.objects import AnyMessage, as_bytes
from leastloss.io.read_ahead import Pieces
from leastloss.io.sources import ByteSource
from leastloss.tables.cells import Cells, printable
from leastloss.tables.chunk import Chunk, Loader
from leastloss.tables.conventions import Reading
from leastloss.utils import Message, complaint

ID = "message_id"
"""The column that names a message."""
_PlacedRow = tuple[MessageRow, str, str | None]
"""A message's cells, its place, and any note on it."""

_EML = re.compile(r"\.eml(?:\.gz)?\Z", re.IGNORECASE)
_PADDING = b"\xef\xbb\xbf\r\n"
_KEPT_BYTES = 2 * MOST_BYTES  # of a message: more than is parsed, so that its cut is noted
_DATED_FROM_LINE = re.compile(
    rb"From .{0,300} [A-Z][a-z]{2} [A-Z][a-z]{2} +\d\d? +\d\d?:\d\d(?::\d\d)?(?: +[-+\w]+){0,2} +\d{4}(?: [-+\w]+)?\s*"
)
_PATCH_LINE = re.compile(rb"From [0-9a-f]{40,64} Mon Sep 17 00:00:00 2001\s")
"""The first line of a patch by git, which has this date whenever it was made."""
_ESCAPED_FROM = re.compile(rb"\n>(>*From )")
_HEADERS = re.compile(rb"(?:[A-Za-z][\w.-]*:.*(?:\n[ \t].*)*(?:\n|\Z))+")
# The title lines of a report may say "From:", "Date:" and "Subject:" too, but not this.
_ONLY_IN_MAIL = re.compile(
    rb"^(?:(?:from|to):.*(?:\n[ \t].*)?@|received:\s*(?:from|by|\()|(?:message-id|return-path|mime-version):)",
    re.IGNORECASE | re.MULTILINE,
)


class WithoutRoute(Reading):
    """A reading under which mail lacks the headers that servers add on its way."""


class _MailBytes(NamedTuple):
    """One message before it is parsed: its place, its bytes, and why it could not be read, if so."""

    place: str
    data: bytes
    fault: str | None = None


def is_mail(source: str, start: bytes, expected: Collection[str]) -> bool:
    """Return whether a file is mail, given its name, its first bytes and the columns that are expected."""
    start = start.lstrip(_PADDING)
    if _EML.search(source):
        return True
    if start.startswith(b"From "):
        return _starts_message(start, dated_only=False)
    # Where mail is awaited, the barest message will do.
    return _has_mail_headers(start) or ({"subject", "body"} <= set(expected) and _has_headers_and_body(start))


def file_pieces(file: ByteSource, reading: Reading, size: int) -> Pieces:
    """Yield the messages of an mbox, or a lone message, in chunks of about `size` bytes."""
    return _pieces(file.source, _file_messages(file), reading, size, ())


def message_pieces(source: str, messages: Iterable[AnyMessage], reading: Reading, size: int) -> Pieces:
    """Yield messages that a program holds, in chunks of about `size` bytes."""
    placed = (_MailBytes(f"{source}, message {n}", lone_message(each)) for n, each in enumerate(messages, 1))
    return _pieces(source, placed, reading, size, ())


def lone_message(message: AnyMessage) -> bytes:
    """Return what is read of exactly one message. Under a From line, it is read as it would be in an mbox."""
    data = as_bytes(message).lstrip(_PADDING)[:_KEPT_BYTES]
    return _unescaped(data) if data.startswith(b"From ") else data


def folder_reader(source: str, reading: Reading, size: int) -> Callable[[], Pieces] | None:
    """Return a function that reads a Maildir or a folder of .eml files in order of name; None if it is neither."""
    inside = entries(Path(source))
    boxes = [entry for entry in inside if entry.name in ("cur", "new") and entry.is_dir()]
    candidates = [entry for box in boxes for entry in entries(box)] if boxes else inside
    files = {entry for entry in candidates if (boxes or _EML.search(entry.name)) and entry.is_file()}
    if not files and not boxes:
        return None
    others = sorted(entry.name for entry in candidates if entry not in files)
    note = Message(
        "{source}: passed over {names:list}, as only its own message files are read.", source=source, names=others
    )
    ordered = sorted(files, key=lambda file: (file.name, file))
    return lambda: _pieces(source, map(_file_message, ordered), reading, size, (note,) if others else ())


def _pieces(source: str, messages: Iterable[_MailBytes], reading: Reading, size: int, notes: tuple[str, ...]) -> Pieces:
    rows: list[_PlacedRow] = []
    filled = 0
    for message in messages:
        if filled > size:
            yield _chunk(source, rows, reading, notes), False
            rows, filled = [], 0
        row, note = read_message(message.data, isinstance(reading, WithoutRoute))
        rows.append((row, printable(message.place), message.fault or note))
        filled += sum(map(sys.getsizeof, row))
    yield _chunk(source, rows, reading, notes), True


def _chunk(source: str, rows: list[_PlacedRow], reading: Reading, notes: tuple[str, ...]) -> Chunk:
    frame = pl.DataFrame([row for row, _, _ in rows], dict.fromkeys(MessageRow._fields, pl.String), orient="row")
    loaders: dict[str, Loader] = {
        series.name: partial(
            Cells, series, declared_category=series.name == ID, declared_text=series.name not in (ID, "date")
        )
        for series in frame.select(pl.all().replace("", None))
    }
    places, size = pl.Series([place for _, place, _ in rows], dtype=pl.String), int(frame.estimated_size())
    row_notes = {index: note for index, (_, _, note) in enumerate(rows) if note}
    return Chunk(source, loaders, len(rows), reading, places, notes, row_notes=row_notes, id=ID, size=size)


def _file_messages(file: ByteSource) -> Iterator[_MailBytes]:
    source, pieces = file.source, file.pieces()
    start = next(pieces, b"").lstrip(_PADDING)
    stretches = _stretches(chain([start], pieces))
    message = next(stretches)
    is_one = _EML.search(source) or not start.startswith(b"From ")
    # A mail server pipes one message under a dated line, and escapes nothing in its body.
    dated_only = file.is_piped and _is_dated(message)
    number, is_patches = 1, bool(_PATCH_LINE.match(message))
    for stretch in stretches:
        is_inline_patch = not is_patches and _PATCH_LINE.match(stretch)
        if not is_one and not is_inline_patch and _starts_message(bytes(stretch), dated_only):
            yield _in_mbox(source, number, message)
            message, number = stretch, number + 1
        else:
            _extend(message, stretch)
    yield _MailBytes(source, _without_from_line(bytes(message))) if is_one else _in_mbox(source, number, message)


def _stretches(pieces: Iterable[bytes]) -> Iterator[bytearray]:
    """Yield the text in stretches, cut before each line that starts with "From "."""
    stretch, rest = bytearray(), b""
    for piece in pieces:
        *ended, last = (rest + piece).split(b"\nFrom ")
        for text in ended:
            yield _extend(stretch, text + b"\n")
            stretch = bytearray(b"From ")
        # The next such line may start in this piece's last bytes.
        _extend(stretch, last[:-5])
        rest = last[-5:]
    yield _extend(stretch, rest)


def _extend(message: bytearray, more: bytes | bytearray) -> bytearray:
    """Add to a message as much as is kept of it, and return it."""
    message += more[: max(0, _KEPT_BYTES - len(message))]
    return message


def _in_mbox(source: str, number: int, message: bytearray) -> _MailBytes:
    return _MailBytes(f"{source}, message {number}", _unescaped(bytes(message)))


def _unescaped(message: bytes) -> bytes:
    """Return a message of an mbox without its From line, and with the mbox's escapes undone."""
    return _ESCAPED_FROM.sub(rb"\n\1", _without_from_line(message))


def _starts_message(text: bytes, dated_only: bool) -> bool:
    """Return whether a first line that begins with "From " is a separator, not a sentence or a table's header."""
    return _is_dated(text) or (not dated_only and _has_mail_headers(_without_from_line(text)))


def _is_dated(text: bytes | bytearray) -> bool:
    return bool(_DATED_FROM_LINE.fullmatch(text[:1000].partition(b"\n")[0]))


def _has_mail_headers(data: bytes) -> bool:
    if not (headers := _HEADERS.match(data)) or not _ONLY_IN_MAIL.search(headers[0]):
        return False
    return headers[0].count(b"\n") > 1 or _has_headers_and_body(data)


def _has_headers_and_body(data: bytes) -> bool:
    return bool((headers := _HEADERS.match(data)) and data.startswith((b"\n", b"\r\n"), headers.end()))


def _file_message(path: Path) -> _MailBytes:
    try:
        with path.open("rb") as file:
            return _MailBytes(str(path), _without_from_line(file.read(_KEPT_BYTES).lstrip(_PADDING)))
    except OSError as error:  # a mail client may move a file at any moment
        return _MailBytes(str(path), b"", Message("The message cannot be read: {reason}.", reason=complaint(error)))


def _without_from_line(data: bytes) -> bytes:
    return data.partition(b"\n")[2] if data.startswith(b"From ") else data
