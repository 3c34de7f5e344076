"""What a request holds: its body within a limit, its type, and the options in its address."""

import codecs
import io
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from leastloss.explain.reasons import check_count
from leastloss.io.sources import ZIP_START
from leastloss.server.faults import JSON, RequestError
from leastloss.tables import Reading
from leastloss.utils import InputError, Message, suggestion

CSV, MAIL = "text/csv", "message/rfc822"
_KINDS = {CSV: CSV, "application/csv": CSV, "text/tab-separated-values": CSV, MAIL: MAIL}
_KINDS |= dict.fromkeys([JSON, "", "text/plain", "application/x-www-form-urlencoded"], JSON)  # as clients do unasked
_TRUTHS = {"true": True, "1": True, "": True, "false": False, "0": False}
SMALL_BYTES = 32_000
"""The size up to which a body is worked on at once, in the event loop, and is never turned away for want of room."""
MOST_HELD_BYTES = 250_000_000


class RequestOptions(NamedTuple):
    """The options of `decide` that a request gives in its address."""

    reasons: int = 0
    intervals: bool = False
    accept_shift: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None

    def reading(self, encoding: str | None = None) -> Reading:
        return Reading(encoding, self.decimal, self.dates)


NO_OPTIONS = RequestOptions()


def options_of(request: Request, allowed: tuple[str, ...] = RequestOptions._fields) -> RequestOptions:
    """Return a request's options, and refuse any that is unknown or has a bad value."""
    options = NO_OPTIONS
    query = request.scope["query_string"]
    for name, text in parse_qsl(query.decode(errors="replace"), keep_blank_values=True) if query else ():
        if name not in allowed:
            message = Message("There is no option {name!r}. {hint}", name=name, hint=suggestion(name, allowed))
            raise RequestError(422, "unknown_name", message, name)
        try:
            options = options._replace(**{name: _option(options, name, text)})
            options.reading()
        except InputError as error:
            raise RequestError.of(error, name) from None
    return options


def _option(options: RequestOptions, name: str, text: str) -> Any:
    if name == "reasons":
        check_count(count := int(text) if text.isdecimal() and len(text) < 9 else text)
        return count
    if name == "intervals" and text.lower() not in _TRUTHS:
        raise InputError("bad_value", "intervals is {text!r}. Give true or false.").format(text=text)
    if name == "intervals":
        return _TRUTHS[text.lower()]
    return (*options.accept_shift, text) if name == "accept_shift" else text


def kind_of(content_type: str, allowed: tuple[str, ...]) -> str:
    """Return which of the `allowed` types a body has, and refuse any other."""
    media_type = content_type.partition(";")[0].strip().lower()
    if (kind := JSON if media_type.endswith("+json") else _KINDS.get(media_type)) not in allowed:
        message = Message("The body is of type {given!r}. Send one of {types:list}.", given=media_type, types=allowed)
        raise RequestError(415, "unsupported", message, "Content-Type")
    return str(kind)


def charset_of(content_type: str) -> str | None:
    """Return the encoding that a body is said to have."""
    charset = content_type.lower().partition("charset=")[2].partition(";")[0].strip(' "') or None
    try:
        return Reading(charset).encoding
    except InputError:
        message = Message("The charset {name!r} is not known. Try utf-8, cp949 or cp1252.", name=charset)
        raise RequestError(415, "unsupported", message, "Content-Type") from None


async def read_body(request: Request, headers: dict[bytes, bytes], most_bytes: int) -> bytes:
    """Return a request's body. One that is too long is refused as soon as that is known, and is not kept."""
    if headers.get(b"content-encoding", b"identity") != b"identity":
        raise _compressed()
    body, has_more, declared = bytearray(), True, headers.get(b"content-length", b"")
    size = int(declared) if declared.isdigit() and len(declared) < 30 else 0
    while has_more and size <= most_bytes:
        if (event := await request.receive())["type"] != "http.request":
            raise ClientDisconnect
        body += event.get("body", b"")
        size, has_more = len(body), event.get("more_body", False)
    if size > most_bytes:
        message = Message("The body is over the limit of {limit:,} bytes. Send less at a time.", limit=most_bytes)
        raise RequestError(413, "over_limit", message)
    return bytes(body)


class Holding:
    """Middleware that limits the bytes of all the bodies in hand at one time. Two of `max_bytes` always fit."""

    def __init__(self, app: ASGIApp, max_bytes: int) -> None:
        self._app, self._most, self._held = app, max(MOST_HELD_BYTES, 2 * max_bytes), 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        own = 0

        async def receiving() -> Any:
            nonlocal own
            size = len((event := await receive()).get("body", b""))
            own, self._held = own + size, self._held + size
            if own > SMALL_BYTES and self._held > self._most:
                message = Message("The server has too many large requests in hand. Try again in a moment.")
                raise RequestError(429, "busy", message, headers={"retry-after": "1"})
            return event

        try:
            await self._app(scope, receiving, send)
        finally:
            self._held -= own


def parsed_json(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        message = Message(
            "The body is not JSON in UTF-8: {reason}. Write a blank as null, and name any other type in Content-Type.",
            reason=error,
        )
        raise RequestError(400, "malformed_file", message) from None


def csv_file(body: bytes) -> io.BytesIO:
    """Return a body as a file. The readers would unpack an archive or a workbook, past any limit, so refuse those."""
    is_wide = body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if body.startswith((b"\x1f\x8b", ZIP_START)) or (body.find(b"\0", 0, 100_000) >= 0 and not is_wide):
        raise _compressed()
    file = io.BytesIO(body)
    file.name = "the request"
    return file


def _compressed() -> RequestError:
    return RequestError(415, "unsupported", Message("The body is compressed or binary. Send it as plain text."))
