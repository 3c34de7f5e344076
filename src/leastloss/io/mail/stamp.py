"""Writing headers into a message and taking others out, with every other byte left as it was."""

import re
from collections.abc import Mapping
from email.charset import QP, Charset
from email.header import Header

OURS = "X-Leastloss"
"""The name of the header that holds the verdict."""

# A line of CR LF alone ends the headers only after another such line end: procmail would read on past it.
_END_OF_HEADERS = re.compile(rb"\A\r?\n|\n\n|\r\n\r\n")
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?(?:From .*(?:\n|\Z))?(?:[ \t].*(?:\n|\Z))*")
"""What must stay above new headers: an mbox's From line, and lines that would else continue the last new header."""


def split(message: bytes) -> tuple[bytes, bytes]:
    """Return a message's headers, with any From line and the blank line after them, and its body."""
    end = found.end() if (found := _END_OF_HEADERS.search(message)) else len(message)
    return message[:end], message[end:]


def without_headers(message: bytes, *families: str) -> bytes:
    """Return the message without the headers of these names, in any case, and those of the form NAME-Something."""
    head, body = split(message)
    names = "|".join(map(re.escape, families)).encode()
    pattern = rb"(?im)(?:^|(?<=\A\xef\xbb\xbf))(?:%b)(?:-[!-9;-~]*)?[ \t]*:.*(?:\n[ \t].*)*+\n?" % names
    return re.sub(pattern, b"", head) + body


def with_headers(message: bytes, headers: Mapping[str, str]) -> bytes:
    """Return the message with these headers first, where they break no signature, and in its own line ends."""
    opening = _OPENING.match(message)[0]  # type: ignore[index]
    rest = message[len(opening) :]
    end = "\r\n" if re.match(rb".*\r\n", rest or opening) else "\n"
    lines = "".join(f"{name}: {_encoded(name, text, end)}{end}" for name, text in headers.items())
    is_open = not rest and not opening.endswith(b"\n") and bool(opening)
    return opening + (end * is_open + lines).encode() + rest


def _encoded(name: str, text: str, line_end: str) -> str:
    """Return a header's text as it stands if it is plain ASCII, and else in encoded words (RFC 2047)."""
    if text.isascii() and text.isprintable() and "=?" not in text and len(text) < 900:
        return text
    # Unlike base64, this encoding writes a word alike whatever follows it, so that a rule can match it.
    charset = Charset("utf-8")
    charset.header_encoding = QP
    return Header(" ".join(text.split()), charset, header_name=name).encode(linesep=line_end)
