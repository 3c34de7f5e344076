"""The ASGI application that serves a policy."""

from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.types import Lifespan

from leastloss.io.write import AnyPath, check_output
from leastloss.server.bodies import Holding
from leastloss.server.faults import HANDLERS
from leastloss.server.guard import Guard, checked_token
from leastloss.server.live import LivePolicy
from leastloss.server.metrics import Counting
from leastloss.server.routes import Service
from leastloss.server.settings import MAX_BYTES, MAX_ROWS, Settings


def asgi_app(
    path: AnyPath,
    *,
    token: str | None = None,
    hosts: Sequence[str] | str = (),
    log: AnyPath | None = None,
    max_bytes: int = MAX_BYTES,
    max_rows: int = MAX_ROWS,
) -> Starlette:
    """Return the application of `leastloss serve`, warm, to run on any ASGI server or to mount in your own.

    It follows the file, and takes up a replacement. Call it in each worker, and not before a fork.

    Parameters
    ----------
    path : path
        A policy file, or a problem file that states its likelihoods.
    token : str, optional
        What callers must send as `Authorization: Bearer TOKEN`. Without it, whoever can reach the server may use it.
    hosts : sequence of str
        The names by which a proxy's callers know the server. Without a token, loopback answers to no other.
    log : path, optional
        The file to which each decided case is added, as a line of JSON.
    max_bytes, max_rows : int
        The limits on a body, and on the cases in it.

    Examples
    --------
    >>> [route.path for route in ll.asgi_app("credit.policy").routes]
    ['/decide', '/ask', '/health', '/metrics', '/openapi.json', '/', '/static/form', '/static']
    """
    if log is not None:
        check_output(log, [path])
    names = (hosts,) if isinstance(hosts, str) else tuple(hosts)
    settings = Settings(None if token is None else checked_token(token), names, log, max_bytes, max_rows)
    return application(Service(LivePolicy(path), settings))


def application(service: Service, lifespan: Lifespan[Starlette] | None = None) -> Starlette:
    """Return the application of a service, whose policy from now on follows its file."""
    service.live.follow()
    guard = Middleware(Guard, service.settings.token, service.settings.hosts, ["/health"])
    middleware = [Middleware(Counting, service.counts), guard, Middleware(Holding, service.settings.max_bytes)]
    return Starlette(routes=service.routes(), middleware=middleware, exception_handlers=HANDLERS, lifespan=lifespan)
