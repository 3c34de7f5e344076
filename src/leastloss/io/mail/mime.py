"""Parsing a message into its parts and decoding its headers, within limits that keep any message quick."""

import binascii
import re
from email import errors
from email.header import decode_header
from email.message import Message as Email
from email.parser import BytesParser
from email.policy import Compat32
from typing import Any

from leastloss.io.encoding import decode
from leastloss.utils import Message

MOST_BYTES = 10_000_000
"""The most of a message that is parsed."""
MOST_LINES = 150_000
MOST_PARTS = 200
MOST_LEVELS = 20
MOST_HEADERS = 1_000
LONGEST_HEADER = 4_000
ALL_HEADERS = 200_000
"""The most characters in the headers of all a message's parts together."""

_BASE64_LINE = re.compile(rb"^([A-Za-z0-9+/]+)=*[ \r]*$", re.MULTILINE)
_ENCODED_WORDS = re.compile(r"(?:=\?[!->@-~]+\?[bq]\?[ ->@-~]*\?=(?:\s+(?==\?))?)+", re.ASCII | re.IGNORECASE)
_STRUCTURED = {"content-type", "content-transfer-encoding", "content-disposition"}
# Senders leave out the quotes around a name or a boundary that has brackets.
_HEADER_PIECE = re.compile(r'"(?:\\.|[^"\\])*+"|name[*\d]*=[^;"]+|boundary=[^\s;"]+|\\?.', re.IGNORECASE | re.DOTALL)
_BAD_BASE64 = Message("some base64 text is damaged")
# Other defects, such as missing padding, lose nothing.
_DAMAGE = {
    errors.MissingHeaderBodySeparatorDefect: Message("a line among the headers is no header, so the body starts there"),
    errors.NoBoundaryInMultipartDefect: Message("its parts cannot be told apart"),
    errors.StartBoundaryNotFoundDefect: Message("its parts cannot be told apart"),
    errors.CloseBoundaryNotFoundDefect: Message("its last part has no end, so it may be cut short"),
    errors.InvalidBase64CharactersDefect: _BAD_BASE64,
    errors.InvalidBase64LengthDefect: _BAD_BASE64,
}


class _PastLimit(Exception):
    """The signal to stop parsing a message. Its message says which limit was reached."""


class _Verbatim(Compat32):
    """The lenient and fast policy, except that it leaves raw bytes in a header for us to decode."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value


class MimePart(Email):
    """A message or one of its parts. Each joins one flat list, which outlives a parse that stops early."""

    level = 0
    header_size = 0

    def __init__(self, parts: list["MimePart"], policy: Any) -> None:
        super().__init__(policy)
        if len(parts) > MOST_PARTS:
            raise _PastLimit(Message("only its first {count} parts were read", count=MOST_PARTS))
        parts.append(self)
        self.parts = parts

    def attach(self, payload: Any) -> None:
        payload.level = self.level + 1
        if payload.level > MOST_LEVELS:
            raise _PastLimit(Message("it was read only up to a part nested more than {depth} deep", depth=MOST_LEVELS))
        super().attach(payload)

    def set_raw(self, name: str, value: str) -> None:
        value = value[:LONGEST_HEADER].strip()
        self.header_size += len(value)
        if len(self) >= MOST_HEADERS or sum(part.header_size for part in self.parts) > ALL_HEADERS:
            raise _PastLimit(Message("it has too many headers, and was read no further"))
        super().set_raw(name, _without_comments(value) if "(" in value and name.lower() in _STRUCTURED else value)

    def content(self) -> bytes:
        """Return the part's bytes with the transfer encoding undone, as far as it can be."""
        if self.get("content-transfer-encoding", "").lower() == "quoted-printable":
            # Spaces at the end of a line were added on the way (RFC 2045), and would hide a soft break.
            lines = self._encoded().replace(b"\r\n", b"\n").split(b"\n")
            return binascii.a2b_qp(b"\n".join(line.rstrip(b" \t") for line in lines))
        data = self.get_payload(decode=True)
        if _BAD_BASE64 in self.damage():
            # The library would decode a mailing list's footer too, or give up for one letter too many.
            text = self._encoded()
            letters = b"".join(_BASE64_LINE.findall(text))
            return binascii.a2b_base64(letters[: -1 if len(letters) % 4 == 1 else None] + b"==") or text
        return data if isinstance(data, bytes) else b""

    def damage(self) -> list[str]:
        """Return a phrase for each defect by which some of the part may be lost."""
        return [_DAMAGE[type(defect)] for defect in self.defects if type(defect) in _DAMAGE]

    def _encoded(self) -> bytes:
        return str(self._payload or "").encode("ascii", "surrogateescape")  # type: ignore[attr-defined]


def parse(data: bytes, faults: list[str]) -> list[MimePart]:
    """Return the message itself and then its parts, in order, as far as they can be read.

    If that is not to the end, the reason is appended to `faults`.
    """
    parts: list[MimePart] = []
    policy = _Verbatim(message_factory=lambda policy: MimePart(parts, policy))
    kept = b"".join(data[:MOST_BYTES].splitlines(keepends=True)[:MOST_LINES])
    if len(kept) < len(data):
        faults.append(Message("only its first {count:,} bytes were read", count=len(kept)))
    try:
        BytesParser(policy=policy).parsebytes(kept)
    except _PastLimit as limit:
        faults.append(limit.args[0])
    except Exception:  # the library promises defects, yet raises errors of several types on odd parameters
        faults.append(Message("its structure is damaged"))
    return parts


def with_byte_order(label: str, data: bytes) -> str:
    """Return a charset label, with the order of bytes that UTF-16 has when it lacks a mark: big-endian (RFC 2781).

    Windows writes the other order, in which a space or a line's end would be a character that no text has.
    """
    if label.lower() not in ("utf-16", "utf16"):
        return label
    return "utf-16le" if {"\u2000", "\u0a00"} & set(data.decode("utf-16be", "ignore")) else "utf-16be"


def header_text(value: str, charset: str | None, faults: list[str]) -> str:
    """Return a header on one line, with its raw bytes and its encoded words (RFC 2047) decoded."""
    if not value.isascii():
        # Raw bytes have no label, and the body's is only a hint, so a misfit is no fault.
        value = decode(value.encode("ascii", "surrogateescape"), "utf-8", charset, faults=[])
    elif "\x1b" in value:
        value = decode(value.encode(), charset, faults=[])
    return " ".join(_ENCODED_WORDS.sub(lambda run: _decode_words(run[0], faults), " ".join(value.split())).split())


def _without_comments(value: str) -> str:
    """Return a structured header without its comments, which are in round brackets and may nest (RFC 822)."""
    kept, depth = [], 0
    for piece in _HEADER_PIECE.findall(value):
        if piece == "(" or depth:
            depth += (piece == "(") - (piece == ")")
        else:
            kept.append(piece)
    return value if depth else "".join(kept).strip()


def _decode_words(run: str, faults: list[str]) -> str:
    """Return the text of neighbouring encoded words, read together since senders cut them within a character."""
    try:
        words = [(data, (label or "").split("*")[0]) for data, label in decode_header(run)]
        return "".join(decode(data, with_byte_order(label, data), faults=faults) for data, label in words)
    except errors.HeaderParseError:
        faults.append(Message("an encoded header is damaged"))
        return run
