"""The workbench as an ASGI application."""

from collections.abc import Collection
from pathlib import Path

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from leastloss.server.pages.rendering import STATIC, page
from leastloss.utils import InputError, current_language, tr
from leastloss.utils.language import is_language_named
from leastloss.web import downloads
from leastloss.web.beliefs import routes as beliefs
from leastloss.web.folder import Folder
from leastloss.web.guard import TokenGuard
from leastloss.web.table import routes as table
from leastloss.web.table.start import upload_context
from leastloss.web.wording import worded
from leastloss.web.work import Work


def workbench(folder: Folder, token: str, single_use: Collection[str] = ()) -> Starlette:
    """Return the workbench for a folder. Unless a language has been named, it speaks the browser's."""
    language = current_language() if is_language_named() else None
    app = Starlette(
        routes=[
            *beliefs.ROUTES,
            Route("/", _home),
            Mount("/static/web", StaticFiles(directory=Path(__file__).parent / "static")),
            STATIC,
            *downloads.ROUTES,
            *table.ROUTES,
        ],
        middleware=[Middleware(TokenGuard, token, language, single_use)],
        exception_handlers={InputError: _fault, 404: _fault},
    )
    app.state.folder = folder
    return app


def _home(request: Request) -> Response:
    folder = request.app.state.folder
    return page(request, "web/templates/home.html", folder=folder, works=Work.all_in(folder), **upload_context(folder))


def _fault(request: Request, error: Exception) -> Response:
    message = error.message if isinstance(error, InputError) else tr("There is no page at this address.")
    return page(request, "web/templates/fault.html", 404, message=worded(message, request.app.state.folder))
