"""The exchange between a page's script and the server: a form's fields go up, and a `Reply` comes back."""

import json
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from leastloss.report.formatting import escape_controls
from leastloss.server.pages.rendering import HEADERS
from leastloss.utils import InputError, tr

LARGEST_FORM = 4 * 10**6
WHOLE_FORM = ""
"""In place of a field's name, for an error that belongs to no one field."""

Fields = dict[str, str]
Endpoint = Callable[[Request], Awaitable[Response]]


@dataclass
class Reply:
    """What the script is to do to the page. It touches nothing else, so what was typed stays."""

    parts: dict[str, str] = field(default_factory=dict)
    """The new contents of elements, as HTML, by id."""
    values: dict[str, str] = field(default_factory=dict)
    """The new values of fields, by id."""
    errors: dict[str, str] = field(default_factory=dict)
    """The message to show beside each field, by its name."""
    revision: str | None = None
    """The state of the saved work that the page now shows. It comes back in the header X-Revision."""
    focus: str | None = None
    """The id of an element to move to."""
    then: str | None = None
    """An address to post to next, for slower work. Typing goes on meanwhile."""
    go: str | None = None
    """The address of a page to open."""

    def response(self, status: int = 200) -> Response:
        return Response(json.dumps(vars(self)), status, HEADERS, "application/json")


class FieldError(Exception):
    """Bad input, with the name of the field that it was typed in."""

    def __init__(self, name: str, error: InputError) -> None:
        super().__init__(name, error)
        self.name, self.error = name, error


@contextmanager
def beside(name: str) -> Iterator[None]:
    """Have an `InputError` in this context shown beside the field with this name."""
    try:
        yield
    except InputError as error:
        raise FieldError(name, error) from None


def refusal(error: Exception) -> Reply:
    """Return the reply that shows an error. One that is no fault of the input is logged."""
    name, cause = (error.name, error.error) if isinstance(error, FieldError) else (WHOLE_FORM, error)
    if isinstance(cause, InputError):
        return Reply(errors={name: escape_controls(cause.message)})
    logging.getLogger("leastloss").error("A page's request failed.", exc_info=error)
    return Reply(errors={name: tr("Something went wrong in leastloss itself. The terminal shows the details.")})


def action(handle: Callable[[Request, Fields], Reply]) -> Endpoint:
    """Return the endpoint for a form. `handle` runs in a thread, and any error of its is shown on the page."""

    async def endpoint(request: Request) -> Response:
        try:
            return (await run_in_threadpool(handle, request, await _fields(request))).response()
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:
            return refusal(error).response(200 if isinstance(error, InputError | FieldError) else 500)

    return endpoint


async def _fields(request: Request) -> Fields:
    body = bytearray()
    async for chunk in request.stream():
        if len(body := body + chunk) > LARGEST_FORM:
            raise InputError("over_limit", "The form holds more than {limit} MB. Shorten what you typed.").format(
                limit=LARGEST_FORM // 10**6
            )
    try:
        fields = json.loads(body or b"{}")
        if isinstance(fields, dict) and all(isinstance(value, str) for value in fields.values()):
            return {name: value.encode(errors="replace").decode() for name, value in fields.items()}
    except (ValueError, RecursionError):
        pass
    raise InputError("bad_value", "The form could not be read. Reload the page.")
