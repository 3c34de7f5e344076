"""Turning one message into the cells of its row."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from leastloss.io.encoding import decode
from leastloss.io.mail.formats import enriched_text, unflowed, without_ciphertext
from leastloss.io.mail.html import declared_charset, visible_text
from leastloss.io.mail.mime import MimePart, header_text, parse, with_byte_order
from leastloss.io.mail.stamp import OURS, without_headers
from leastloss.tables.cells import printable
from leastloss.tables.tokens import CIPHERTEXT
from leastloss.utils import Message, joined

LONGEST_CELL = 50_000
MOST_HTML = 500_000
"""The most characters of HTML that are read in one message."""

# A list of what to keep, because no list of other filters' verdicts could be complete, and one that
# slipped through would pass for evidence.
_USEFUL = re.compile(
    "received|received-spf|authentication-results|x-originating-ip|sender|errors-to|organization"
    "|x-mailer|user-agent|x-mimeole|mime-version|content-language|x-accept-language"
    "|list-(?:id|post|help|subscribe|unsubscribe|archive)|mailing-list|x-mailing-list|x-beenthere"
    "|precedence|auto-submitted|importance|x-priority|x-msmail-priority|message-id|in-reply-to|references"
)
_ROUTE = {"received", "received-spf", "authentication-results", "return-path"}
"""The headers that servers add on the way, in which two copies of one message differ."""
_QUOTED_FROM = re.compile(rb"\n>+From ")
_HOLDS_IDS = {"message-id", "in-reply-to", "references"}
_ENCRYPTED = {"application/pgp-encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_STAMP = re.compile(
    rf"""\b(?:(?:mon|tue|wed|thu|fri|sat|sun),?\ )?
        (?:\d\d?[ -]{_MONTH}[ -]\d{{2,4}} | {_MONTH},?\ \d\d?,?(?:\ \d{{4}})?)\b
    | \ \d{{1,4}}[-/]\d\d?[-/]\d{{2,4}}(?![-.\w])
    | \ \d\d?:\d\d(?::\d\d)?\b(?:\ [ap]m)?(?:\ [-+]?\d{{4}})*
    | \ id\ \S+""",
    re.IGNORECASE | re.VERBOSE,
)
_VERDICT = (
    r"(?:(?:possible|probable|probably|suspected|likely) )?(?:spam|junk|bulk|phishing|스팸(?: ?메일)?(?: ?의심)?)"
)
_SUBJECT_TAG = re.compile(
    rf"(?:[\[{{(<]|\*{{1,9}})[* ]{{0,9}}{_VERDICT}(?:[-\d ?!:=.,/%*()]|score|high|low){{0,30}}"
    r"(?:[\]})>]|\*{1,9}):? ?|^(?-i:SPAM): ",
    re.IGNORECASE,
)


class MessageRow(NamedTuple):
    """The cells of one message. The names of the fields are those of the table's columns."""

    message_id: str
    sender: str
    recipients: str
    subject: str
    body: str
    headers: str
    date: str


def read_message(data: bytes, skips_route: bool = False) -> tuple[MessageRow, str | None]:
    """Return a message's cells, and a sentence on any damage. Whatever the bytes are, there is a row.

    If it `skips_route`, all the cells but the date are alike in every copy, however that was delivered and stored.
    """
    faults: list[str] = []
    if skips_route:  # line ends and an mbox's escapes depend on where a copy was kept
        data = _QUOTED_FROM.sub(b"\nFrom ", data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    data = without_headers(data, OURS)
    parts = parse(data, faults)
    charsets = [_parameter(part, "charset") for part in parts]
    charset = next(filter(None, charsets), None)
    fields = [(name.lower(), value) for name, value in parts[0].items()]
    read = [field for field in fields if field[0] not in _ROUTE] if skips_route else fields

    def texts(*names: str) -> list[str]:
        return [header_text(value, charset, faults) for wanted in names for name, value in read if name == wanted]

    useful = (_header_line(name, header_text(value, charset, [])) for name, value in read if _USEFUL.fullmatch(name))
    cells = (
        next(filter(None, texts("message-id")), ""),
        "\n".join(texts("from", "reply-to", "return-path")),
        "\n".join(texts("to", "cc")),
        _SUBJECT_TAG.sub("", " ".join(texts("subject"))[:LONGEST_CELL]),
        _body(parts, charset, faults),
        "\n".join([*useful, *dict.fromkeys(_part_lines(parts, charsets))]),
        _arrival(fields),
    )
    faults += [fault for part in parts for fault in part.damage()]
    if not fields:
        faults = [Message("it has no headers") if data.strip() else Message("it is empty")]
    row = MessageRow(*(printable(cell[:LONGEST_CELL].strip()) for cell in cells))
    if not row.message_id:
        row = row._replace(message_id=_digest_id("\0".join(row[:-1]).encode() if skips_route else data))
    if not faults:
        return row, None
    return row, Message(
        "The message was read as far as possible: {faults}.", faults=joined(dict.fromkeys(faults), "; ")
    )


def _arrival(fields: list[tuple[str, str]]) -> str:
    """Return when a message came, in UTC, or "". The last server's stamp leads, as a sender can forge the Date."""
    stamps = [value.rpartition(";")[2] for name, value in fields if name == "received"][:1]
    for stamp in (*stamps, *(value for name, value in fields if name == "date")):
        with suppress(ValueError, OverflowError, IndexError):
            moment = parsedate_to_datetime(stamp[:200])
            if 1970 < (moment := moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())).year < 2100:
                return moment.isoformat(" ")
    return ""


def _digest_id(data: bytes) -> str:
    """Return an id for a message that has none.

    Line ends and last blank lines depend on where a message is kept, so they do not count.
    """
    digest = hashlib.sha256(data.replace(b"\r\n", b"\n").rstrip()).hexdigest()
    return f"<{digest[:24]}@leastloss.invalid>"


def _header_line(name: str, text: str) -> str:
    """Return a header without dates and serial numbers, which would teach a model when each mailbox was collected."""
    if name in _HOLDS_IDS:
        text = " ".join(dict.fromkeys(re.findall(r"@([\w.-]+)", text)))
    elif name == "received":
        text = _STAMP.sub("", text.rpartition(";")[0] or text)
    return f"{name}: {' '.join(text.split())}"


def _part_lines(parts: list[MimePart], charsets: list[str]) -> Iterator[str]:
    """Yield header lines for each part's content type, character set and transfer encoding."""
    for part, charset in zip(parts, charsets, strict=True):
        if "content-type" in part:
            yield f"content-type: {_content_type(part)}"
        if charset:
            yield f"charset: {charset.lower()}"
        if encoding := part.get("content-transfer-encoding"):
            yield f"content-transfer-encoding: {' '.join(encoding.lower().split())}"


def _body(parts: list[MimePart], charset: str | None, faults: list[str]) -> str:
    """Return the text of all the parts, and then the names and types of the attachments. Ciphertext is left out."""
    texts, attachments, html_left, encrypted = [], [], MOST_HTML, _encrypted_parts(parts)
    for part in (part for part in parts if not part.is_multipart() and part not in encrypted):
        kind = _content_type(part)
        # A multipart that did not come apart still holds its words.
        is_text = kind in ("text/plain", "text/html", "text/enriched") or kind.startswith("multipart/")
        name = _parameter(part, "filename", "content-disposition", charset) or _parameter(part, "name", hint=charset)
        if name or not is_text:
            attachments.append(f"{name} {kind}".strip())
        if kind == "text/html":
            html = _text(part, faults)
            if len(html) > html_left:
                faults.append(Message("only the first {count:,} characters of its HTML were read", count=MOST_HTML))
            texts.append(visible_text(html[:html_left]))
            html_left = max(0, html_left - len(html))
        elif is_text:
            texts.append(_text(part, faults).strip())
    listing = "\n".join(attachments)[: LONGEST_CELL // 2]
    readable = list(map(without_ciphertext, texts))
    if encrypted or readable != texts:
        faults.append(Message("it has ciphertext, which gives no evidence"))
        if not listing and not any(readable):
            return CIPHERTEXT  # a blank body might be evidence
    return "\n".join(filter(None, readable))[: LONGEST_CELL - len(listing) - 1] + "\n" + listing


def _encrypted_parts(parts: list[MimePart]) -> list[MimePart]:
    """Return the parts of S/MIME and of PGP/MIME, whose ciphertext follows a part that names it (RFC 3156)."""
    kinds = list(map(_content_type, parts))
    return [
        part
        for part, kind, before in zip(parts, kinds, ["", *kinds], strict=False)
        if kind in _ENCRYPTED or (before, kind) == ("application/pgp-encrypted", "application/octet-stream")
    ]


def _text(part: MimePart, faults: list[str]) -> str:
    data, kind = part.content(), _content_type(part)
    in_page = declared_charset(data) if kind == "text/html" else None
    text = decode(data, with_byte_order(_parameter(part, "charset"), data), in_page, faults=faults)
    text = text.replace("\r\n", "\n")
    # Without delsp, flowed text is broken only between words.
    if kind == "text/plain" and [_parameter(part, name).lower() for name in ("format", "delsp")] == ["flowed", "yes"]:
        return unflowed(text)
    return enriched_text(text) if kind == "text/enriched" else text


def _content_type(part: MimePart) -> str:
    """Return a part's content type, even if the sender left out the semicolon after it."""
    return re.split(r"\s", part.get_content_type())[0]


def _parameter(part: MimePart, name: str, header: str = "content-type", hint: str | None = None) -> str:
    """Return a header's parameter as text, whether it is raw, in encoded words or in the form of RFC 2231."""
    try:
        value = part.get_param(name, "", header)
    except (TypeError, ValueError):  # the library cannot put its numbered pieces in order
        return ""
    if isinstance(value, tuple):
        return decode(value[2].encode("latin-1", "surrogateescape"), value[0], faults=[])
    return header_text(value, hint, [])
