"""Who may use the workbench: a browser on this machine that has the token, from the workbench's own pages."""

import secrets
from collections.abc import Collection
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leastloss.server.pages.rendering import HEADERS, accepted_languages, page
from leastloss.server.pages.replies import WHOLE_FORM, Reply
from leastloss.utils import tr
from leastloss.utils.language import LANGUAGES, speaking

_OWN_NAMES = ("127.0.0.1", "localhost", "[::1]")
_LANGUAGE_COOKIE = "leastloss-lang"
_YEAR = 365 * 24 * 3600


class TokenGuard:
    """Middleware that checks the host, the origin and the token, and answers in the browser's chosen language.

    Each of the `single_use` tokens lets one browser in. They are for command lines, which other users can read.
    Until a browser chooses, it gets `language`; or, if that is None, the one that it asks for, or else the locale's.
    """

    def __init__(self, app: ASGIApp, token: str, language: str | None, single_use: Collection[str] = ()) -> None:
        self._app, self._token, self._language, self._single_use = app, token, language, set(single_use)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send) if scope["type"] == "lifespan" else None

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        request = Request(scope)
        chosen = (request.query_params.get("lang"), request.cookies.get(_LANGUAGE_COOKIE), self._language)
        with speaking(next((each for each in (*chosen, *accepted_languages(request)) if each in LANGUAGES), None)):
            return await (self._answer(request) or self._app)(scope, receive, send_with_headers)

    def _answer(self, request: Request) -> Response | None:
        """Return a refusal or a redirection, or None to let the request through."""
        host, is_reading = request.headers.get("host", ""), request.method in ("GET", "HEAD")
        name, _, port = host.rpartition(":") if host[-1:].isdigit() and ":" in host else (host, "", "80")
        if name.lower() not in _OWN_NAMES or not (port.isascii() and port.isdigit()):
            return PlainTextResponse(tr("The workbench answers only at 127.0.0.1 and localhost."), 403)
        is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        is_visit = is_reading and request.headers.get("sec-fetch-dest") == "document"
        if request.headers.get("origin", f"http://{host}") != f"http://{host}" or (is_foreign and not is_visit):
            return PlainTextResponse(tr("The workbench answers only its own pages."), 403)
        if is_reading and request.scope["path"].startswith("/static/"):
            return None
        # Cookies know no ports, so each workbench has a name of its own for its token.
        cookie, offered = f"leastloss-token-{port}", request.query_params.get("token", "")
        is_offered = is_reading and (self._is_token(offered) or offered in self._single_use)
        if not (is_offered or self._is_token(request.cookies.get(cookie, ""))):
            if is_reading:
                return page(request, "web/templates/locked.html", 403, is_wrong=bool(offered))
            advice = tr("The workbench has been restarted. Open the address that it printed, then come back here.")
            return Reply(errors={WHOLE_FORM: advice}).response(403)
        if not is_reading or not {"token", "lang"} & set(request.query_params):
            return None
        query = request.url.remove_query_params(["token", "lang"]).query
        response = RedirectResponse("/" + quote(request.scope["path"].lstrip("/")) + f"?{query}" * bool(query), 303)
        if is_offered:
            self._single_use.discard(offered)
            response.set_cookie(cookie, self._token, httponly=True)
        if (language := request.query_params.get("lang")) in LANGUAGES:
            response.set_cookie(_LANGUAGE_COOKIE, str(language), _YEAR, httponly=True)
        return response

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self._token.encode())
