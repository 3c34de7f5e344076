"""Pages and their parts, from templates. All text is translated here, and none in the browser."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from leastloss.report import html

HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
STATIC = Mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))


@cache
def environment() -> Environment:
    """Return the report's environment, with templates named by their path within the package."""
    return html.environment().overlay(loader=FileSystemLoader(Path(__file__).parents[2]), auto_reload=False)


def render(template: str, /, **context: Any) -> str:
    """Return a template, filled."""
    return environment().get_template(template).render(context)


def part(template: str, macro: str, /, *arguments: Any, **named: Any) -> str:
    """Return what one macro of a template gives."""
    return str(getattr(environment().get_template(template).module, macro)(*arguments, **named))


def accepted_languages(request: Request) -> list[str]:
    """Return the languages that the browser asks for, in its order."""
    return re.findall(r"(?:^|,)\s*([a-z]+)", request.headers.get("accept-language", "").lower())


def page(request: Request, template: str, /, status: int = 200, **context: Any) -> HTMLResponse:
    """Return a whole page. `errors` has the message to show beside each field, by the field's name."""
    frame = {"root": request.scope.get("root_path", ""), "path": request.url.path, "errors": {}, "revision": ""}
    return HTMLResponse(render(template, **frame | context).encode(errors="replace"), status, HEADERS)
