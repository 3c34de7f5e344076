"""The addresses of both jobs."""

from starlette.routing import BaseRoute

from leastloss.server.form.page import FORM_STATIC
from leastloss.web.beliefs import case

ROUTES: list[BaseRoute] = [FORM_STATIC, *case.ROUTES]
