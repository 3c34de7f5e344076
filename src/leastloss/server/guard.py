"""Who may make a request: the holder of the token, and never a page of another site."""

import hmac
import re
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address

from starlette.types import ASGIApp, Receive, Scope, Send

from leastloss.server.faults import RequestError
from leastloss.utils import InputError, Message

_CHALLENGE = {"www-authenticate": 'Basic realm="leastloss", charset="UTF-8", Bearer'}
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:/@\[\]]+))(?::[0-9]*)?")


class Guard:
    """Middleware that refuses a request without the `token`, if there is one, but for those to the `open_paths`.

    A browser lets any page send requests to loopback. So one whose Origin is another site is refused. A site can also
    point its own name at loopback (DNS rebinding), so without a token, a request that arrives there must name it in
    Host. `hosts` are further names for this server, which pass both checks.
    """

    def __init__(
        self, app: ASGIApp, token: str | None = None, hosts: Sequence[str] = (), open_paths: Sequence[str] = ()
    ) -> None:
        self._app, self._token = app, None if token is None else checked_token(token).encode()
        self._hosts, self._open_paths = {_host_in(each) or each for each in hosts}, open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(scope, dict(scope["headers"]))):
            await refusal.response()(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, scope: Scope, headers: dict[bytes, bytes]) -> RequestError | None:
        authority = headers.get(b"host", b"localhost").decode("latin-1")
        is_foreign = self._token is None and _is_foreign(authority, (scope.get("server") or [""])[0])
        if is_foreign and _host_in(authority) not in self._hosts:
            message = Message("This server is not {host!r}. Use localhost, or name it in --allow-host.", host=authority)
            return RequestError(403, "wrong_host", message, "Host")
        if (origin := headers.get(b"origin")) is not None:
            site = origin.decode("latin-1").partition("://")[2]
            if site.lower() != authority.lower() and _host_in(site) not in self._hosts:
                message = Message("A page of another site may not use this server. Name yours with --allow-host.")
                return RequestError(403, "wrong_origin", message, "Origin")
        if self._token is None or hmac.compare_digest(_offered(headers.get(b"authorization", b"")), self._token):
            return None
        if scope["path"].removeprefix(scope.get("root_path", "")) in self._open_paths:
            return None
        message = Message("The token is missing or wrong. Send it as Authorization: Bearer TOKEN.")
        return RequestError(401, "unauthorised", message, "Authorization", headers=_CHALLENGE)


def checked_token(token: str) -> str:
    """Return a token without its padding, and refuse one that is empty or that no header could carry."""
    if not re.fullmatch("[!-~]+", token.strip()):
        raise InputError(
            "bad_value", "The token must be ASCII, with no spaces, and not empty. Make one with openssl rand -hex 32."
        )
    return token.strip()


def is_loopback(host: str) -> bool:
    """Return whether a name or an address can only mean this machine."""
    with suppress(ValueError):
        address = ip_address(host)
        return bool((getattr(address, "ipv4_mapped", None) or address).is_loopback)
    return host.lower().removesuffix(".") == "localhost"


@lru_cache(maxsize=64)
def _is_foreign(authority: str, own_address: str) -> bool:
    """Return whether a request that came to loopback names some other host."""
    return is_loopback(own_address) and not is_loopback(_host_in(authority))


def _host_in(authority: str) -> str:
    """Return the name or the address in HOST:PORT, in lower case; "" if it is malformed."""
    match = _AUTHORITY.fullmatch(authority.lower())
    return (match[1] or match[2]) if match else ""


def _offered(authorization: bytes) -> bytes:
    """Return the token in a header: a bearer's, or the password that a browser has asked its user for."""
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return b64decode(credentials).partition(b":")[2]
    return credentials.strip() if scheme.lower() == b"bearer" else b""
