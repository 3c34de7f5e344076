"""The addresses of both jobs."""

from pathlib import Path

from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from leastloss.server.form.page import FORM_STATIC
from leastloss.web.beliefs import board, case, start

ROUTES: list[BaseRoute] = [
    FORM_STATIC,
    Mount("/static/beliefs", StaticFiles(directory=Path(__file__).parent / "static")),
    *case.ROUTES,
    *start.ROUTES,
    *board.ROUTES,
]
