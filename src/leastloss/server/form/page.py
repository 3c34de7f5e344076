"""The form's page, and how `serve` shows it."""

from collections.abc import Sequence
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
from leastloss.server.pages.rendering import accepted_languages, page
from leastloss.utils import Message, current_language, key
from leastloss.utils.language import LANGUAGES, speaking

FORM_STATIC = Mount("/static/form", StaticFiles(directory=Path(__file__).parent / "static"))
"""It must come before the mount of /static."""


def form_page(
    request: Request, policy: Policy, name: str, address: str, frame: str, order: Sequence[str] = (), **context: Any
) -> Response:
    """Return the empty form, within the template `frame`. It posts to `address`, which is to reply with `answered`.

    The fields that are named in `order` come first, in that order.
    """
    places = {key(each): at for at, each in enumerate(order)}
    fields = sorted(fields_of(policy), key=lambda each: places.get(key(each.column.name), len(places)))
    context |= {"policy": policy, "fields": fields, "name": name, "address": address, "frame": frame}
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
    accepted = accepted_languages(request)
    return next(
        each for each in (request.query_params.get("lang", ""), *accepted, current_language()) if each in LANGUAGES
    )
