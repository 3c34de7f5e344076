"""The routes of a policy's server. Work that may take long is done in a thread, so that other requests go on."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

import polars as pl
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from leastloss.io.write import csv_bytes
from leastloss.server import bodies
from leastloss.server.bodies import CSV, MAIL, SMALL_BYTES, RequestOptions
from leastloss.server.decider import Decided, Decider, Values, check_rows
from leastloss.server.faults import JSON, RequestError, json_response
from leastloss.server.form.page import FORM_STATIC, served_answer, served_page
from leastloss.server.live import LivePolicy
from leastloss.server.log import DecisionLog
from leastloss.server.metrics import Metrics
from leastloss.server.pages.rendering import STATIC
from leastloss.server.schema import openapi
from leastloss.server.settings import VERSION, Settings
from leastloss.server.together import Decision
from leastloss.utils import Message
from leastloss.utils.language import speaking

Result = TypeVar("Result")


class Service:
    """A live policy with its log and its metrics, and a method for each route."""

    def __init__(self, live: LivePolicy, settings: Settings) -> None:
        self.live, self.settings, self.counts = live, settings, Metrics(live)
        self.log = None if settings.log is None else DecisionLog(settings.log)
        self._latest = Decider(live.current)

    def routes(self) -> list[BaseRoute]:
        return [
            Route("/decide", self.decide, methods=["POST"]),
            Route("/ask", self.ask, methods=["POST"]),
            Route("/health", self.health),
            Route("/metrics", self.metrics),
            Route("/openapi.json", self.openapi),
            Route("/", self.form, methods=["GET", "POST"]),
            FORM_STATIC,
            STATIC,
        ]

    async def decide(self, request: Request) -> Response:
        headers, options = dict(request.scope["headers"]), bodies.options_of(request)
        content_type = headers.get(b"content-type", b"").decode("latin-1")
        kind = JSON if content_type == JSON else bodies.kind_of(content_type, (JSON, CSV, MAIL))
        body, decider = await bodies.read_body(request, headers, self.settings.max_bytes), self._decider()
        if kind == JSON and len(body) <= SMALL_BYTES and type(given := bodies.parsed_json(body)) is dict:
            ready = decider.ready(values := decider.values(given), options)
            decision = await decider.together(ready) if ready else None
            decision = decision or await _aside(decider.alone, given, options)
            return self._one(decider, decision, values, options)
        if kind == CSV:
            wants_json = JSON.encode() in headers.get(b"accept", b"")
            return await _aside(self._csv, decider, body, options, content_type, wants_json)
        return await _aside(self._json if kind == JSON else self._message, decider, body, options)

    async def ask(self, request: Request) -> Response:
        headers, options = dict(request.scope["headers"]), bodies.options_of(request, ("decimal", "dates"))
        kind = bodies.kind_of(request.headers.get("content-type", ""), (JSON, MAIL))
        body, decider = await bodies.read_body(request, headers, self.settings.max_bytes), self._decider()
        answer = await _aside(lambda: decider.ask(body if kind == MAIL else bodies.parsed_json(body), options))
        return json_response(answer)

    async def health(self, _: Request) -> Response:
        return json_response({"status": "ok", VERSION: self.live.current.version, "stale": bool(self.live.fault)})

    async def metrics(self, _: Request) -> Response:
        return Response(await asyncio.to_thread(self.counts.text), media_type=CONTENT_TYPE_LATEST)

    async def openapi(self, request: Request) -> Response:
        root = request.scope.get("root_path", "")
        return json_response(await asyncio.to_thread(openapi, self.live.current, self.settings, root))

    async def form(self, request: Request) -> Response:
        if request.method != "POST":
            return await served_page(request, self.live.current)
        body = await bodies.read_body(request, dict(request.scope["headers"]), self.settings.max_bytes)
        return await served_answer(request, self.live.current, bodies.parsed_json(body))

    def _decider(self) -> Decider:
        if (policy := self.live.current) is not self._latest.policy:
            self._latest = Decider(policy)
        return self._latest

    def _json(self, decider: Decider, body: bytes, options: RequestOptions) -> Response:
        if type(given := bodies.parsed_json(body)) is not list:
            return self._one(decider, decider.alone(given, options), decider.values(given), options)
        check_rows(len(given), self.settings.max_rows)
        return json_response(self._many(decider, decider.of_cases(given, options)).to_dicts() if given else [])

    def _csv(
        self, decider: Decider, body: bytes, options: RequestOptions, content_type: str, wants_json: bool
    ) -> Response:
        decided = decider.of_data(
            bodies.csv_file(body), options, self.settings.max_rows, bodies.charset_of(content_type)
        )
        frame = self._many(decider, decided)
        return (
            json_response(frame.to_dicts())
            if wants_json
            else Response(b"".join(csv_bytes([frame], ",")), media_type=CSV)
        )

    def _message(self, decider: Decider, body: bytes, options: RequestOptions) -> Response:
        return self._one(decider, *decider.of_message(body, options), options)

    def _one(self, decider: Decider, decision: Decision, values: Values, options: RequestOptions) -> Response:
        if self.log:
            self._write(decider, [decider.as_logged(values, options)], [decision["action"]])
        self.counts.decided(decision["action"])
        decision[VERSION] = decider.version
        return json_response(decision)

    def _many(self, decider: Decider, decided: Decided) -> pl.DataFrame:
        actions = decided.frame["action"].to_list()
        if self.log:
            self._write(decider, decider.rows_as_logged(decided.table), actions)
        for action, count in Counter(actions).items():
            self.counts.decided(action, count)
        return decided.frame.with_columns(pl.lit(decider.version).alias(VERSION))

    def _write(self, decider: Decider, cases: Sequence[Values], actions: Sequence[object]) -> None:
        """Log some cases. A decision that cannot be logged is not given, or the log would not be the whole record."""
        assert self.log is not None
        try:
            self.log.write(decider.policy, cases, actions)
        except OSError as error:
            logging.getLogger("leastloss").error("The log cannot be written: %s", error)
            raise RequestError(
                503, "unwritable", Message("The server cannot write its log. Try again later.")
            ) from None


async def _aside(work: Callable[..., Result], *arguments: object) -> Result:
    """Return the result of some work that is done in a thread, and in English, as programs read the answers."""
    with speaking("en"):
        return await asyncio.to_thread(work, *arguments)
