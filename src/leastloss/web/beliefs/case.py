"""The job "One case": the form of a piece of work, or of a policy file in the folder."""

from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from leastloss.api import Policy
from leastloss.server.form.outcome import answered, unanswered
from leastloss.server.form.page import form_page
from leastloss.server.pages.rendering import page
from leastloss.server.pages.replies import Fields, Reply, action
from leastloss.utils import InputError
from leastloss.web.downloads import policy_of
from leastloss.web.table.source import TableFile
from leastloss.web.work import Work


def _choices(request: Request) -> Response:
    folder = request.app.state.folder
    files = [path.name for path in folder.files() if path.suffix == ".policy"]
    return page(request, "web/beliefs/templates/cases.html", works=Work.all_in(folder), files=files)


def _form(request: Request) -> Response:
    policy, name, work = _policy(request), request.path_params["name"], Work.of(request) if _is_work(request) else None
    order = TableFile.of(work).stream.head.names if work and work.job == "table" else ()
    back = {"back": work.address} if work else {}
    return form_page(request, policy, name, quote(request.scope["path"]), "web/templates/base.html", order, **back)


def _answer(request: Request, fields: Fields) -> Reply:
    try:
        return answered(_policy(request), fields)
    except InputError as error:
        return unanswered(error)


def _is_work(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/case/work/"))


def _policy(request: Request) -> Policy:
    """Return the policy that the address names, as it now stands."""
    if _is_work(request):
        return policy_of(Work.of(request))
    path = request.app.state.folder.file(request.path_params["name"])
    return _loaded(path, ((status := path.stat()).st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=2)
def _loaded(path: Path, _stamp: tuple[int, ...]) -> Policy:
    return Policy.load(path)


ROUTES = [
    Route("/case", _choices),
    *(Route(f"/case/{kind}/{{name}}", _form) for kind in ("work", "file")),
    *(Route(f"/case/{kind}/{{name}}", action(_answer), methods=["POST"]) for kind in ("work", "file")),
]
