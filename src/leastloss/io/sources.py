"""The bytes of a file, a pipe or standard input, unzipped, as often as they are needed."""

import gzip
import io
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import IO, BinaryIO

from leastloss.tables import limits
from leastloss.tables.cells import printable
from leastloss.utils import InputError, complaint

PIECE_BYTES = 1_000_000
"""The number of bytes that are read from a file at once."""

IN_MEMORY = "the data"
ZIP_START = b"PK\x03\x04"

_START_BYTES = 100_000
_DOCUMENT_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype", "policy.json"}
"""The members that show a zip to be a workbook, another document or a policy, and so no archive."""
_BESIDE_A_TABLE = re.compile(r"(?:^|/)(?:\.[^/]*|__MACOSX/.*|(?:readme|licen[cs]e)[^/]*|)$", re.IGNORECASE)


class ByteSource:
    """The bytes of a path, of standard input if it is "-", or of a file in memory. `source` is its name in messages.

    A gzip file, and a zip of one file, give the bytes that they hold. What can be read only once is kept: in memory if
    it is small, and else in a temporary file.
    """

    def __init__(self, path: str | io.BytesIO) -> None:
        self.is_piped, self.source = path == "-", source_name(path)
        self._kept: Path | bytes = Path(path) if isinstance(path, str) else path.getvalue()
        with _explaining(self.source):
            if self.is_piped:
                self._keep(_pieces(sys.stdin.buffer, PIECE_BYTES))
            elif isinstance(path, str) and not Path(path).is_file():
                with Path(path).open("rb") as pipe:
                    self._keep(_pieces(pipe, PIECE_BYTES))
            with self._open() as file:
                start = file.read(len(ZIP_START))
                self._member = _only_member(self.source, file) if start == ZIP_START else None
            self._is_zipped = start.startswith(b"\x1f\x8b") or self._member is not None

    def start(self) -> bytes:
        """Return the first bytes, unzipped, by which the format is told."""
        return next(self.pieces(_START_BYTES), b"")

    def pieces(self, size: int = PIECE_BYTES) -> Iterator[bytes]:
        """Yield all the bytes from the start, unzipped, `size` at a time."""
        with _explaining(self.source), self._open() as file:
            if not self._is_zipped:
                yield from _pieces(file, size)
            elif self._member is None:
                yield from _pieces(gzip.GzipFile(fileobj=file), size)
            else:
                try:
                    with zipfile.ZipFile(file) as archive, archive.open(self._member) as member:
                        yield from _pieces(member, size)
                except (zipfile.BadZipFile, EOFError, zlib.error):
                    raise InputError(
                        "malformed_file", "{source} is a damaged or incomplete zip file. Copy or export it again."
                    ).format(source=self.source) from None

    def seekable(self, most_bytes: int = sys.maxsize) -> BinaryIO:
        """Return the unzipped bytes as an open file, for a format that is not read from start to end."""
        if self._is_zipped:
            self._keep(self._pieces_within(most_bytes))
            self._is_zipped = False
        return self._open()

    def _pieces_within(self, most_bytes: int) -> Iterator[bytes]:
        if self._member and self._member.file_size > most_bytes:
            raise unpacks_too_far(self.source, most_bytes)
        for count, piece in enumerate(self.pieces()):
            if count * PIECE_BYTES + len(piece) > most_bytes:
                raise unpacks_too_far(self.source, most_bytes)
            yield piece

    def _open(self) -> BinaryIO:
        return io.BytesIO(self._kept) if isinstance(self._kept, bytes) else self._kept.open("rb")

    def _keep(self, pieces: Iterator[bytes]) -> None:
        """Store the pieces in memory or, past the size of a block, in a temporary file."""
        first = []
        for piece in pieces:
            first.append(piece)
            if len(first) * PIECE_BYTES > limits.BLOCK_BYTES:
                self._spool(chain(first, pieces))
                return
        self._kept = b"".join(first)

    def _spool(self, pieces: Iterator[bytes]) -> None:
        try:
            folder = TemporaryDirectory(prefix="leastloss-")
            with (path := Path(folder.name, "input")).open("wb") as file:
                file.writelines(pieces)
        except OSError as error:
            raise InputError(
                "unwritable",
                "{source} cannot be copied to {folder}: {reason}. "
                "Name a folder with more room in TMPDIR, or give the data as a plain file.",
            ).format(source=self.source, folder=gettempdir(), reason=complaint(error)) from None
        self._kept, self._folder = path, folder


def source_name(given: object) -> str:
    """Return what messages call a path, or data in memory. A file in memory may have been given a `name`."""
    if isinstance(given, str):
        return "standard input" if given == "-" else printable(given)
    return printable(str(getattr(given, "name", IN_MEMORY))) if isinstance(given, io.BytesIO) else IN_MEMORY


def unpacks_too_far(source: str, most_bytes: int) -> InputError:
    """Return the error for a file that is held whole, and would take more than `most_bytes`."""
    return InputError(
        "over_limit", "{source} unpacks to more than the limit of {limit:,} MB. Save the table in it as CSV."
    ).format(source=source, limit=most_bytes // 10**6)


def _only_member(source: str, file: BinaryIO) -> zipfile.ZipInfo | None:
    """Return the one file in a zip archive, and refuse an archive of several. Return None if the zip is no archive."""
    try:
        members = zipfile.ZipFile(file).infolist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
        return None
    if _DOCUMENT_MEMBERS.intersection(member.filename for member in members):
        return None
    files = [member for member in members if not _BESIDE_A_TABLE.search(member.filename)] or members
    if len(files) != 1:
        raise InputError(
            "malformed_file", "{source} is a zip of several files: {names:list}. Unpack it, and name those to read."
        ).format(source=source, names=[member.filename for member in files])
    # Of other methods, zipfile cannot bound the output. The flags are those of encrypted and patched data.
    if files[0].flag_bits & 0b110_0001 or files[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(
            "malformed_file",
            "{source} is a zip with a password, or is packed by another method than Deflate. Unpack it first.",
        ).format(source=source)
    return files[0]


@contextmanager
def _explaining(source: str) -> Iterator[None]:
    """Turn a failure to read a file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError("unreadable_file", "{source} does not exist. Check the name and the folder.").format(
            source=source
        ) from None
    except IsADirectoryError:
        raise InputError("unreadable_file", "{source} is a folder. Name the files in it.").format(
            source=source
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(
            "malformed_file", "{source} is a damaged or incomplete gzip file. Copy or export it again."
        ).format(source=source) from None
    except (OSError, ValueError) as error:
        raise InputError(
            "unreadable_file", "{source} cannot be read: {reason}. Check the path and its permissions."
        ).format(source=source, reason=complaint(error)) from None


def _pieces(file: IO[bytes] | gzip.GzipFile, size: int) -> Iterator[bytes]:
    return iter(partial(file.read, size), b"")
