"""Turning the bytes of a file or a message into text."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, filterfalse

import webencodings

from leastloss.io.sources import PIECE_BYTES, ByteSource
from leastloss.tables import limits
from leastloss.utils import InputError, Message

_UNICODE = ("utf-8", "utf-32le", "utf-32be", "utf-16le", "utf-16be")
"""The encodings that have a byte-order mark. That of UTF-32 starts with that of UTF-16, so it is tried first."""
_WORD_BEYOND_ASCII = re.compile(rb"[\x80-\xff][A-Za-z\x80-\xff]*")
_ACCENT_THEN_ASCII = re.compile(rb"[\x81-\xc6][A-Za-z]+")
_CONTROL = re.compile("[\0-\x08\x0e-\x19]")  # a file with many of these characters is not text
_LABEL_OVERRIDES = {
    **dict.fromkeys(["gb2312", "gbk", "gb_2312-80"], "gb18030"),
    "big5": "cp950",
    "iso2022-jp": "iso2022_jp_ext",
    # These say nothing of other bytes, or are Python's own and no character sets.
    **dict.fromkeys(["ascii", "charmap", "idna", "punycode", "raw-unicode-escape", "unicode-escape"], ""),
}
"""The codec that mail means by a label, where the WHATWG Encoding Standard gives another."""


class TextSource:
    """A text file in any encoding, which is read as UTF-8 as often as it is needed."""

    def __init__(self, file: ByteSource, encoding: str | None) -> None:
        self.source, self._file = file.source, file
        self._encoding = encoding or _marked_encoding(file.start()) or _find_encoding(_beyond_ascii(file))
        self.start = next(self.pieces(4096), b"")
        start = self.start.decode(errors="replace")
        if encoding is None and (self._encoding == "latin-1" or 10 * len(_CONTROL.findall(start)) > len(start)):
            raise InputError(
                "malformed_file",
                "{source} is neither Parquet nor text in UTF-8, cp949 or cp1252. "
                "Save it as CSV (UTF-8), or name its encoding with --encoding.",
            ).format(source=self.source)
        note = Message(
            "{source} was read as {encoding}. If its text looks wrong, name another with --encoding.",
            source=self.source,
            encoding=self._encoding,
        )
        self.notes: tuple[str, ...] = () if encoding or self._encoding == "utf-8" else (note,)

    def pieces(self, size: int = PIECE_BYTES) -> Iterator[bytes]:
        """Yield the text as UTF-8 without a byte-order mark, from `size` bytes of the file at a time.

        A UTF-8 file is passed on unchecked, as its parser must check it anyway.
        """
        pieces = self._file.pieces(max(size, 4))
        if codecs.lookup(self._encoding).name != "utf-8":
            pieces = self._recoded(pieces)
        yield next(pieces, b"").removeprefix(codecs.BOM_UTF8)
        yield from pieces

    def read(self, most_bytes: int) -> str | None:
        """Return the whole text, or None if it takes more than `most_bytes` as UTF-8."""
        data = bytearray()
        for piece in self.pieces():
            data += piece
            if len(data) > most_bytes:
                return None
        return decode_utf8(self.source, bytes(data))

    def _recoded(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        decoder, line = codecs.getincrementaldecoder(self._encoding)(), 1
        try:
            for piece in pieces:
                yield (text := decoder.decode(piece).encode())
                line += text.count(b"\n")
            yield decoder.decode(b"", final=True).encode()
        except UnicodeError as error:
            raise _invalid_text(self.source, line, self._encoding, error) from None


def decode_utf8(source: str, text: bytes, first_line: int = 1) -> str:
    """Return lines of a file as a string, or refuse the first that is not valid UTF-8."""
    try:
        return text.decode()
    except UnicodeError as error:
        raise _invalid_text(source, first_line, "utf-8", error) from None


def decode(data: bytes, *labels: str | None, faults: list[str]) -> str:
    """Return text from a message, in the first of its declared character sets that fits, or else as a file's is read.

    If Western text is all that can be made of bytes that were declared to be something else, `faults` is told so.
    """
    declared = [codec for label in labels if label and (codec := _codec(label))]
    encoding = _find_encoding(data, _marked_encoding(data), *declared)
    if declared and "cp1252" not in declared and encoding in ("cp1252", "latin-1"):
        faults.append(Message("some text is not valid {encoding} and may be garbled", encoding=declared[-1]))
    return data.decode(encoding).removeprefix("\ufeff")


def _find_encoding(data: bytes, *declared: str | None) -> str:
    """Return the first that fits of the declared encodings, UTF-8 and the detected one; "latin-1" if none does."""
    detected = map(_detect, [data])  # lazy, so that UTF-8 does not load the detector
    for encoding in filter(None, chain(declared, ["utf-8"], detected)):
        with suppress(LookupError, ValueError):
            data.decode(encoding)
            return encoding
    return "latin-1"


def _detect(data: bytes) -> str | None:
    """Return whichever of cp949 and cp1252 the text is more like, or None if it is not text.

    The detector is shown each word once, from its first byte beyond ASCII on. Shown a whole table, it takes a Korean
    header above numbers, or a column of a few Korean categories, for Western text. Words such as Århus are left out,
    as their first two bytes also spell one of cp949's rarest syllables, and a few of them would pass for Korean.
    """
    import chardet

    words = b" ".join(filterfalse(_ACCENT_THEN_ASCII.fullmatch, dict.fromkeys(_WORD_BEYOND_ASCII.findall(data)))) + b" "
    return chardet.detect(words, include_encodings=["cp949", "cp1252"], compat_names=False)["encoding"]


def _marked_encoding(data: bytes) -> str | None:
    """Return the encoding whose byte-order mark the data starts with, if any."""
    return next((encoding for encoding in _UNICODE if data.startswith("\ufeff".encode(encoding))), None)


def _codec(label: str) -> str:
    """Return the name of Python's codec for a charset label, or "" if the label tells nothing.

    Senders write a narrow name, such as euc-kr, and use the wider set. Labels that browsers do not know, such as cp949
    and utf-7, keep Python's meaning.
    """
    name = label.strip("\"' ").lower().removeprefix("x-")
    try:
        with suppress(LookupError):
            name = codecs.lookup(name).name.replace("_", "-")
        standard = webencodings.lookup(name)
        return _LABEL_OVERRIDES.get(name, (standard.codec_info if standard else codecs.lookup(name)).name)
    except (LookupError, ValueError):
        return ""


def _beyond_ascii(file: ByteSource) -> bytes:
    """Return the first piece of the file that says anything of its encoding, however late it comes."""
    rest = b""
    for piece in chain(file.pieces(), [b""]):
        # These bytes are never part of a longer character, so a cut after one splits none.
        whole = rest + piece
        end = max(whole.rfind(mark) for mark in b"\n\r ,") + 1 if len(piece) == PIECE_BYTES else len(whole)
        text, rest = whole[:end], whole[end:]
        if not text.isascii():
            return text
        if len(rest) > limits.LONGEST_ROW:
            break
    return b""


def _invalid_text(source: str, first_line: int, encoding: str, error: UnicodeError) -> InputError:
    line = first_line + (error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0)
    return InputError(
        "malformed_file",
        "{source}, line {line}: the text is not valid {encoding}. "
        "Correct the line, or name another encoding with --encoding.",
    ).format(source=source, line=line, encoding=encoding)
