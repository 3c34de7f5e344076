"""Files for the browser to save: a piece of work's problem file, and its policy."""

from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from leastloss.api import Policy
from leastloss.utils import InputError
from leastloss.web.folder import PRIVATE
from leastloss.web.table.fitted import SavedFit
from leastloss.web.work import Work


def policy_of(work: Work) -> Policy:
    """Return the policy of the problem file as it now stands. Refuse work on a table that needs a fit first."""
    if work.job != "table":
        return work.problem().policy()
    saved = SavedFit.of(work)
    try:
        return saved.in_full(work.problem())
    except InputError as error:
        if error.code != "needs_refit":
            raise
        # The library's own words speak of commands.
        raise InputError(
            "needs_refit", "{name} or its table has changed in a way that needs a new fit. Fit it again."
        ).format(name=work.file_name) from None


def attachment(name: str, contents: bytes) -> Response:
    """Return a file that the browser saves under this name."""
    headers = {"content-disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}"}
    return Response(contents, headers=headers, media_type="application/octet-stream")


def _problem(request: Request) -> Response:
    work = Work.of(request)
    return attachment(work.file_name, work.text.encode())


def _policy(request: Request) -> Response:
    work = Work.of(request)
    with work.folder.writing(), TemporaryDirectory(dir=work.folder.path(PRIVATE, work.name)) as scratch:
        policy_of(work).save(path := Path(scratch, "policy"))
        return attachment(f"{work.name}.policy", path.read_bytes())


ROUTES = [Route("/{job}/{name}/problem", _problem), Route("/{job}/{name}/policy", _policy)]
