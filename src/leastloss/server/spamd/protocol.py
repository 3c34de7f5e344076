"""The requests and replies of the spamd protocol, version 1.5, as SpamAssassin's file spamd/PROTOCOL describes them."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from leastloss.explain.verdict import THRESHOLD, Verdict
from leastloss.report.formatting import escape_controls

MOST_HEAD_BYTES = 8_192
MOST_MESSAGE_BYTES = 60_000_000
"""The size of the largest message, unpacked. Exim by default accepts 50 MiB."""
PONG = b"SPAMD/1.5 0 PONG\r\n"
_MOST_REASONS = 3
_FIRST_LINE = re.compile(r"(PING|SKIP|CHECK|SYMBOLS|REPORT|REPORT_IFSPAM|PROCESS|HEADERS|TELL) SPAMC/1\.([0-9]{1,3})")
_BLANK_LINE = re.compile(rb"\n\n|\r\n\r\n")


class Status(IntEnum):
    """The codes of sysexits.h that a reply may have."""

    EX_OK = 0
    EX_DATAERR = 65
    EX_SOFTWARE = 70
    EX_TEMPFAIL = 75
    EX_PROTOCOL = 76
    EX_NOPERM = 77


class Refusal(Exception):
    """A request that gets no verdict. The reason is for programs and their logs, and holds nothing that was sent."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    def reply(self) -> bytes:
        return f"SPAMD/1.1 {self.status.value} {self.status.name} {self}\r\n".encode()


@dataclass(frozen=True)
class Request:
    """All of a request that comes before the message."""

    command: str
    minor_version: int
    headers: dict[str, str]
    """Their names and values are in lower case."""

    @classmethod
    def of(cls, first_line: bytes) -> "Request":
        """Return a request with no headers yet."""
        if not (found := _FIRST_LINE.fullmatch(first_line.decode("latin-1").rstrip())):
            raise Refusal(Status.EX_PROTOCOL, "unknown command")
        return cls(found[1], int(found[2]), {})

    @property
    def has_headers(self) -> bool:
        """Whether a blank line is still to come. PING and SKIP have needed one only since version 1.5."""
        return self.minor_version >= (5 if self.command in ("PING", "SKIP") else 1)

    def add_header(self, line: bytes) -> None:
        name, colon, value = line.decode("latin-1").lower().partition(":")
        if not colon:
            raise Refusal(Status.EX_PROTOCOL, "bad header line")
        self.headers[name.strip()] = value.strip()

    @property
    def length(self) -> int | None:
        """The number of bytes that follow, or None if they go on until the client stops writing."""
        if (text := self.headers.get("content-length")) is None:
            return None
        if not re.fullmatch("[0-9]{1,18}", text):
            raise Refusal(Status.EX_PROTOCOL, "bad Content-length")
        return checked_size(int(text))

    def unpacked(self, body: bytes) -> bytes:
        """Return the message in a body, which may be compressed."""
        if "compress" not in self.headers:
            return body
        unpacker = zlib.decompressobj()
        try:
            message = unpacker.decompress(body, MOST_MESSAGE_BYTES + 1)
        except zlib.error:
            message = b""
        checked_size(len(message))
        if self.headers["compress"] != "zlib" or not unpacker.eof:
            raise Refusal(Status.EX_PROTOCOL, "bad compression")
        return message

    def is_local(self, header: str) -> bool:
        """Return whether TELL's header Set or Remove names the local database, which is the policy."""
        return "local" in re.split(r"[,\s]+", self.headers.get(header, ""))


def checked_size(size: int) -> int:
    """Return a message's size, and refuse one over the limit."""
    if size > MOST_MESSAGE_BYTES:
        raise Refusal(Status.EX_DATAERR, f"message over {MOST_MESSAGE_BYTES} bytes")
    return size


def reply(headers: Mapping[str, object], body: bytes = b"") -> bytes:
    """Return a reply of success."""
    lines = ["SPAMD/1.1 0 EX_OK", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode() + body


def verdict_reply(request: Request, verdict: Verdict, message: bytes) -> bytes:
    """Return the reply to any command that asks for a verdict.

    Clients of versions before 1.3, as Exim is, read just one header: the length of a message, or else Spam.
    """
    spam = {"Spam": f"{verdict.is_spam} ; {verdict.score:.1f} / {THRESHOLD:.1f}"}
    is_old, command = request.minor_version < 3, request.command
    if command == "CHECK":
        return reply(spam)
    if command in ("PROCESS", "HEADERS"):
        body = verdict.stamped(message)
        if command == "HEADERS" and (blank := _BLANK_LINE.search(message)):  # the client adds all that follows this
            body = body[: len(body) - (len(message) - blank.end())]
        return reply({"Content-length": len(body)} | ({} if is_old else spam), body)
    if command == "SYMBOLS":
        body = verdict.symbol.encode() + b"\r\n" * is_old
    else:
        body = _report(verdict) if verdict.is_spam or command == "REPORT" else b""
    return reply(spam if is_old else {"Content-length": len(body)} | spam, body)


def _report(verdict: Verdict) -> bytes:
    """Return our header's text, and then a line for each of the strongest reasons for the action, with its log odds."""
    reasons = verdict.answer.reasons.reasons[:_MOST_REASONS] if verdict.answer.reasons else ()
    lines = [verdict.header, *(f"{each.log_odds:+.1f} {each.text}" for each in reasons)]
    return "".join(f"{escape_controls(line)}\n" for line in lines).encode("utf-8", "backslashreplace")
