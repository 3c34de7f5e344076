"""The form's page, and how `serve` shows it."""

import re
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from leastloss.api import Policy
from leastloss.server.faults import RequestError
from leastloss.server.form.fields import fields_of
from leastloss.server.form.outcome import answered
from leastloss.server.pages.rendering import page
from leastloss.utils import Message, current_language
from leastloss.utils.language import LANGUAGES, speaking

FORM_STATIC = Mount("/static/form", StaticFiles(directory=Path(__file__).parent / "static"))
"""It must come before the mount of /static."""


def form_page(request: Request, policy: Policy, name: str, address: str, frame: str, **context: Any) -> Response:
    """Return the empty form, within the template `frame`. It posts to `address`, which is to reply with `answered`."""
    context |= {"policy": policy, "fields": fields_of(policy), "name": name, "address": address, "frame": frame}
    return page(request, "server/form/templates/page.html", **context)


async def served_page(request: Request, policy: Policy) -> Response:
    """Return the page that `serve` has at /."""
    with speaking(language := _language(request)):
        address, name = f"?lang={language}", Path(policy.problem.source).stem
        return await run_in_threadpool(form_page, request, policy, name, address, "server/pages/templates/frame.html")


async def served_answer(request: Request, policy: Policy, filled: object) -> Response:
    """Return the reply of `serve` to that page's form."""
    if not (isinstance(filled, dict) and all(isinstance(value, str) for value in filled.values())):
        raise RequestError(422, "bad_value", Message("This address is for the form. Send cases to /decide or /ask."))
    with speaking(_language(request)):
        return (await run_in_threadpool(answered, policy, filled)).response()


def _language(request: Request) -> str:
    """Return the language in the address, or else the first of the browser's that there is, or else the server's."""
    accepted = re.findall(r"(?:^|,)\s*([a-z]+)", request.headers.get("accept-language", "").lower())
    return next(
        each for each in (request.query_params.get("lang", ""), *accepted, current_language()) if each in LANGUAGES
    )
