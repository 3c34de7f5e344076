"""A server's Prometheus metrics. Every label has few values, and none comes from a request."""

import os
import time
from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leastloss.server.live import LivePolicy

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10)


class Metrics:
    """The counts of one application; or, where PROMETHEUS_MULTIPROC_DIR names their folder, those of all workers."""

    def __init__(self, live: LivePolicy) -> None:
        self._live, self._registry = live, CollectorRegistry()
        own = None if os.environ.get("PROMETHEUS_MULTIPROC_DIR") else self._registry
        requests = Counter("leastloss_requests", "Requests answered.", ["route", "status"], registry=own)
        seconds = Histogram("leastloss_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=own)
        decisions = Counter("leastloss_decisions", "Cases decided.", ["action"], registry=own)
        self._requests, self._decisions = cache(requests.labels), cache(decisions.labels)
        self._seconds = cache(seconds.labels)
        if own is None:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        self._registry.register(self)

    def answered(self, route: str, status: int | str, seconds: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def decided(self, action: object, count: int = 1) -> None:
        """Count cases under their action. All numbers count as one, and a row that has no action as ""."""
        self._decisions(action if isinstance(action, str) else "" if action is None else "number").inc(count)

    def answered_spamd(self, command: str, status: str, seconds: float, action: str | None) -> None:
        self.answered(f"spamd {command}", status, seconds)
        if action is not None:
            self.decided(action)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield the state of this worker's policy, which all workers share within a moment."""
        version = GaugeMetricFamily("leastloss_policy_info", "The policy in service.", labels=["version"])
        version.add_metric([self._live.current.version], 1)
        yield version
        yield GaugeMetricFamily("leastloss_policy_stale", "1 while its file cannot be used.", bool(self._live.fault))


class Counting:
    """Middleware that counts and times each request, under the name of the function that served it."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def sending(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, sending)
        finally:
            route = getattr(scope.get("endpoint"), "__name__", "other")
            self._metrics.answered(route, status, time.perf_counter() - started)
