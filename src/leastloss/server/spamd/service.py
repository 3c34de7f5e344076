"""Serving the spamd port: one request to a connection, within limits of size and time."""

import asyncio
import logging
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from leastloss.explain.verdict import Verdict
from leastloss.policy.mail import message_row, row_case
from leastloss.report.formatting import escape_controls
from leastloss.server.live import LivePolicy
from leastloss.server.log import DecisionLog
from leastloss.server.spamd import protocol
from leastloss.server.spamd.options import SpamdOptions
from leastloss.server.spamd.protocol import Refusal, Request, Status
from leastloss.server.spamd.teaching import Teacher
from leastloss.utils import InputError

CLIENT_SECONDS = 30.0
"""The time that a client has to send its request, and again to read the reply."""
MOST_CONNECTIONS = 256
MOST_HELD_BYTES = 250_000_000
"""The most bytes of messages that one worker holds at a time."""
_LINGER_SECONDS = 1.0
_INLINE_BYTES = 32_000
"""The size up to which a message is decided sooner than it would be handed to a thread and back."""
_PIECE_BYTES = 2**18
_logger = logging.getLogger("leastloss")

Record = Callable[[str, str, float, str | None], None]
"""A function that counts a request, given its command, its status, the seconds that it took and any action."""


@asynccontextmanager
async def listening(
    sock: socket.socket, live: LivePolicy, options: SpamdOptions, log: DecisionLog | None, record: Record
) -> AsyncIterator[None]:
    """Answer the protocol on a bound socket. On leaving, accept no more requests, and finish those that are open."""
    service = _Service(live, options, log, record)
    server = await asyncio.start_server(service.serve, sock=sock, limit=protocol.MOST_HEAD_BYTES, backlog=1024)
    try:
        yield
    finally:
        server.close()
        await asyncio.sleep(0)  # so that a connection which has just been accepted is among them
        while service.open:
            await asyncio.wait(list(service.open))


@dataclass
class _Exchange:
    """What is known of one request so far."""

    command: str = "unknown"
    status: Status = Status.EX_OK
    action: str | None = None
    held_bytes: int = 0


class _Service:
    def __init__(self, live: LivePolicy, options: SpamdOptions, log: DecisionLog | None, record: Record) -> None:
        self.live, self.options, self.log, self.record = live, options, log, record
        self.teacher = Teacher(live, options)
        self.open: dict[asyncio.Task[None], _Exchange] = {}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one connection, and close it."""
        started, task = time.perf_counter(), asyncio.current_task()
        assert task is not None
        self.open[task] = exchange = _Exchange()
        try:
            try:
                self._admit(writer)
                reply = await self._answer(reader, exchange)
            except Exception as error:
                refusal = _refusal(error)
                exchange.status, reply = refusal.status, refusal.reply()
            self.record(exchange.command, exchange.status.name, time.perf_counter() - started, exchange.action)
            with suppress(OSError, RuntimeError):  # the client has gone, or is too slow
                await _send(reader, writer, reply, lingers=exchange.status != Status.EX_OK)
        finally:
            writer.transport.abort()
            del self.open[task]

    def _admit(self, writer: asyncio.StreamWriter) -> None:
        if not self.options.allows((writer.get_extra_info("peername") or [""])[0]):
            raise Refusal(Status.EX_NOPERM, "address not allowed")
        if len(self.open) > MOST_CONNECTIONS:
            raise Refusal(Status.EX_TEMPFAIL, "too many connections")

    async def _answer(self, reader: asyncio.StreamReader, exchange: _Exchange) -> bytes:
        try:
            async with asyncio.timeout(CLIENT_SECONDS):
                request = await _read_head(reader)
                exchange.command = request.command
                if request.command in ("PING", "SKIP"):
                    return protocol.PONG if request.command == "PING" else b""
                message = await self._read_body(reader, request.length, exchange)
        except OSError:
            raise Refusal(Status.EX_TEMPFAIL, "request not received in time") from None
        if "compress" in request.headers:
            message = request.unpacked(message)
            self._hold(exchange, len(message))
        if request.command == "TELL":
            return await self._tell(request, message)
        if self.options.tell:  # another worker may just have confirmed a correction
            await asyncio.to_thread(self.live.refresh)
        if len(message) <= _INLINE_BYTES:
            return self._decide(request, message, exchange)
        return await asyncio.to_thread(self._decide, request, message, exchange)

    async def _read_body(self, reader: asyncio.StreamReader, length: int | None, exchange: _Exchange) -> bytes:
        pieces, size = [], 0
        while size != length and (piece := await reader.read(_PIECE_BYTES if length is None else length - size)):
            pieces.append(piece)
            self._hold(exchange, size := protocol.checked_size(size + len(piece)))
        if length not in (None, size):
            raise Refusal(Status.EX_PROTOCOL, "message shorter than its Content-length")
        return b"".join(pieces)

    def _hold(self, exchange: _Exchange, size: int) -> None:
        exchange.held_bytes = size
        if size > _INLINE_BYTES and sum(each.held_bytes for each in self.open.values()) > MOST_HELD_BYTES:
            exchange.held_bytes = 0
            raise Refusal(Status.EX_TEMPFAIL, "too many large messages")

    def _decide(self, request: Request, message: bytes, exchange: _Exchange) -> bytes:
        policy = self.live.current
        row, _ = message_row(policy, message)
        verdict = Verdict.of(policy, row_case(policy, policy._case_parser, row), self.options.terms(policy))
        reply = protocol.verdict_reply(request, verdict, message)
        exchange.action = verdict.answer.action
        if self.log:
            try:
                self.log.write(policy, [row._asdict()], [exchange.action])
            except OSError as error:  # a full disk must not let spam through
                _logger.error("A message was decided but not logged: %s", error)
        return reply

    async def _tell(self, request: Request, message: bytes) -> bytes:
        if not self.options.tell:
            raise Refusal(Status.EX_NOPERM, "TELL needs --spamd-tell")
        learns, forgets = request.is_local("set"), request.is_local("remove")
        kind = request.headers.get("message-class")
        if learns and (forgets or kind not in ("spam", "ham")):
            raise Refusal(Status.EX_PROTOCOL, "Set needs a Message-class of spam or ham, and no local Remove")
        has_changed = (learns or forgets) and await self.teacher.teach(message, kind == "spam" if learns else None)
        return protocol.reply({"DidSet" if learns else "DidRemove": "local"} if has_changed else {}, b"\r\n")


async def _read_head(reader: asyncio.StreamReader) -> Request:
    try:
        request, size = Request.of(await reader.readline()), 0
        while request.has_headers and (line := await reader.readline()).strip():
            if (size := size + len(line)) > protocol.MOST_HEAD_BYTES:
                raise ValueError
            request.add_header(line)
    except ValueError:  # as the reader raises for one long line
        raise Refusal(Status.EX_PROTOCOL, "headers too long") from None
    return request


async def _send(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, reply: bytes, lingers: bool) -> None:
    """Send a reply whole. To close on unread bytes would reset the connection, so after a refusal it `lingers`."""
    writer.transport.set_write_buffer_limits(0)
    writer.write(reply)
    async with asyncio.timeout(CLIENT_SECONDS):
        await writer.drain()
    writer.write_eof()
    async with asyncio.timeout(_LINGER_SECONDS):
        while lingers and await reader.read(_PIECE_BYTES):
            pass


def _refusal(error: Exception) -> Refusal:
    """Return the refusal for any failure, and log those that the client cannot mend."""
    if isinstance(error, Refusal):
        return error
    if not isinstance(error, InputError):
        _logger.error("A spamd request failed.", exc_info=error)
        return Refusal(Status.EX_SOFTWARE, "internal error")
    _logger.error("A spamd request was refused. %s", escape_controls(error.message))
    is_about_the_file = error.code in ("unwritable", "unreadable_file", "malformed_file")
    return Refusal(Status.EX_TEMPFAIL if is_about_the_file else Status.EX_DATAERR, error.code)
