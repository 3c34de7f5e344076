"""Running an ASGI application on uvicorn: its socket, its workers, the limits on slow clients and a clean stop."""

import asyncio
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from leastloss.server.settings import REQUEST_SECONDS
from leastloss.utils import InputError, complaint

MOST_CONNECTIONS = 1000
MOST_HEAD_BYTES = 64_000
IDLE_SECONDS = 75  # longer than proxies keep a connection, or they would reuse one that is closing
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "loggers": {
        "leastloss": {"handlers": ["stderr"], "level": "INFO", "propagate": False},
        "uvicorn": {"handlers": ["stderr"], "level": "WARNING", "propagate": False},
    },
}


class Impatient(HttpToolsProtocol):
    """uvicorn's protocol, which by itself would wait for ever on a request, and keep headers of any length.

    A client has so many `seconds` to send a request, and again to take each part of the answer.
    """

    def __init__(self, seconds: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._seconds, self._deadlines = seconds, dict[str, asyncio.TimerHandle]()
        self._is_whole, self._head_bytes, self._is_in_head = False, 0, True

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start("request")

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop("request")
        self._stop("answer")
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._is_whole = False
        super().data_received(data)
        if not self._is_whole:  # most requests come in one piece, and need no timer
            self._start("request")
            self._head_bytes += len(data) * self._is_in_head
            if self._head_bytes > MOST_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response("The headers are too long.")

    def on_headers_complete(self) -> None:
        self._is_in_head, self._head_bytes = False, 0
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._is_whole = self._is_in_head = True
        self._stop("request")
        super().on_message_complete()
        if self.cycle.response_complete and self.timeout_keep_alive_task is None:  # it was refused before it was read
            self._is_whole = False

    def pause_writing(self) -> None:
        self._start("answer")
        super().pause_writing()

    def resume_writing(self) -> None:
        self._stop("answer")
        super().resume_writing()

    def _start(self, wait: str) -> None:
        if wait not in self._deadlines:
            self._deadlines[wait] = self.loop.call_later(self._seconds, self.transport.abort)

    def _stop(self, wait: str) -> None:
        if deadline := self._deadlines.pop(wait, None):
            deadline.cancel()


class _Supervisor(Multiprocess):
    """uvicorn's keeper of workers, which also says when the first ones have started."""

    def __init__(self, config: uvicorn.Config, listener: socket.socket, announce: Callable[[], None]) -> None:
        super().__init__(config, [listener])
        self._announce = announce

    def init_processes(self) -> None:
        super().init_processes()
        for worker in self.processes:
            while not worker.wait_until_ready(1) and worker.exitcode is None:
                self.handle_signals()
                if self.should_exit.is_set():
                    return
        self._announce()


def listening_socket(host: str, port: int) -> socket.socket:
    """Return a socket that listens at an address. Clients that come before the server is ready wait their turn."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = complaint(OSError(number, os.strerror(number))) if number > 0 else error
        raise InputError(
            "bad_value", "Port {port} of {host!r} cannot be used: {reason}. Choose another port or address."
        ).format(port=port, host=host, reason=reason) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    """Return HOST:PORT for a socket."""
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def run(
    make_app: Callable[[], ASGIApp],
    listener: socket.socket,
    workers: int = 1,
    seconds: float = REQUEST_SECONDS,
    announce: Callable[[], None] = lambda: None,
) -> None:
    """Serve until told to stop, and then finish the open requests. `announce` is called once the workers are up.

    Several workers are spawned, since Polars hangs after a fork, so then `make_app` must be fit to be pickled.
    """
    config = uvicorn.Config(
        make_app if workers == 1 else partial(_in_worker, make_app),
        factory=True,
        workers=workers,
        http=partial(Impatient, seconds),  # type: ignore[arg-type]
        ws="none",
        lifespan="on",
        log_config=_LOGGING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=round(seconds + 1),
        timeout_worker_healthcheck=20,
    )
    if workers > 1:
        with _metrics_folder() as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            _Supervisor(config, listener, announce).run()
        return
    server = uvicorn.Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again once it has stopped
        signal.signal(number, server.handle_exit)
    announce()
    server.run([listener])


def _metrics_folder() -> TemporaryDirectory[str]:
    try:
        return TemporaryDirectory(prefix="leastloss-metrics-", ignore_cleanup_errors=True)
    except OSError:
        raise InputError(
            "unwritable", "Several workers need a folder for their metrics. Name one that can be written in TMPDIR."
        ) from None


def _in_worker(make_app: Callable[[], ASGIApp]) -> ASGIApp:
    """Return the application of a worker, which stops if the process that started it is killed."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=follow_parent, daemon=True).start()
    return make_app()
