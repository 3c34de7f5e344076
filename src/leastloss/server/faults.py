"""How a fault is told over HTTP: a status, and JSON with a code, a message and the field that it is in."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from leastloss.utils import InputError, Message

JSON = "application/json"
_STATUSES = {"malformed_file": 400, "over_limit": 413}
"""The status for each code of `InputError` that is not 422."""
_encode = msgspec.json.Encoder(enc_hook=str).encode  # a `Message` is written in English


class RequestError(Exception):
    """A request that cannot be served. `row` counts the cases of an array from 1."""

    def __init__(
        self,
        status: int,
        code: str,
        message: Message,
        field: str | None = None,
        row: int | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(str(message))
        self.status, self.code, self.message = status, code, message
        self.field, self.row, self.headers = field, row, headers

    @classmethod
    def of(cls, error: InputError, field: str | None = None) -> Self:
        return cls(_STATUSES.get(error.code, 422), error.code, error.message, field)

    def response(self) -> Response:
        body = {"code": self.code, "message": str(self), "field": self.field, "row": self.row}
        return json_response(body, self.status, self.headers)


def json_response(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Return a response of strict JSON, in which a number that is not finite is null."""
    return Response(_encode(content), status, headers, JSON)


def _as_fault(request: Request, error: Exception) -> RequestError:
    match error:
        case RequestError():
            return error
        case InputError():
            return RequestError.of(error)
        case ClientDisconnect():
            return RequestError(408, "incomplete", Message("The request was cut short. Send it again."))
        case HTTPException(status_code=405):
            message = Message("This address does not take {method}. See openapi.json.", method=request.method)
            return RequestError(405, "wrong_method", message, headers=error.headers)
        case HTTPException():
            return RequestError(error.status_code, "not_found", Message("There is nothing here. See openapi.json."))
    return RequestError(500, "internal", Message("The fault is the server's own. Its error output has the details."))


async def _respond(request: Request, error: Exception) -> Response:
    return _as_fault(request, error).response()


HANDLERS: dict[Any, Any] = dict.fromkeys(
    [RequestError, InputError, ClientDisconnect, HTTPException, Exception], _respond
)
"""The `exception_handlers` of a Starlette application. A fault of ours is logged, and its details are not sent."""
