"""The first two steps: choose a table, and then its state."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import tomlkit
from starlette.requests import Request
from starlette.responses import Response

from leastloss.server.pages.rendering import page
from leastloss.server.pages.replies import Fields, Reply
from leastloss.training.draft import DataProfile
from leastloss.utils import InputError, find, tr
from leastloss.web.folder import Folder
from leastloss.web.table import uploads
from leastloss.web.table.editing import inline
from leastloss.web.table.source import ROWS_GLANCED, TableFile, reading_options
from leastloss.web.wording import worded
from leastloss.web.work import Work, problem_text

_DEMO_CASES = 50
_MOST_STATES = 100
"""Beyond so many, a grid of states by as many actions is of no use to anybody."""


def first_page(request: Request) -> Response:
    """Return the page on which to choose a table or, if the address names one, its state."""
    folder, given = request.app.state.folder, request.query_params
    if "file" not in given:
        works = Work.all_in(folder, "table")
        return page(request, "web/table/templates/start.html", works=works, **upload_context(folder))
    folder.file(given["file"])
    context: dict[str, Any] = {"name": given["file"], "options": reading_options(given), "file": None, "fault": None}
    try:
        file = TableFile.at(folder, given["file"], given)
        context |= {"columns": file.columns, "file": file}
    except InputError as error:
        context["fault"] = worded(error.message, folder)
    problems = [path.name for path in folder.files() if path.suffix == ".toml"]
    return page(request, "web/table/templates/state.html", problems=problems, glanced=ROWS_GLANCED, **context)


def upload_context(folder: Folder) -> dict[str, Any]:
    """Return the template variables for a place at which to drop a table or pick one."""
    limit = {"bytes": uploads.LARGEST_UPLOAD, "refusal": str(uploads.too_large())}
    return {"tables": uploads.tables_in(folder), "limit": limit}


def choose_file(request: Request, fields: Fields) -> Reply:
    """Go on to the columns of a table in the folder."""
    return Reply(go="/table?" + urlencode({"file": fields.get("file", "")}))


def demo(request: Request, fields: Fields) -> Reply:
    """Start work on the German credit loans, with some of them less their outcomes as new cases."""
    folder, shipped = request.app.state.folder, files("leastloss") / "data"
    loans = (shipped / "german_credit.csv").read_bytes()
    table = folder.add("loans.csv", loans)
    cases = b"".join(line.rpartition(b",")[0] + b"\n" for line in loans.splitlines()[: _DEMO_CASES + 1])
    settings = {"file": table.name, "suggested": folder.add("applicants.csv", cases).name}
    return Reply(
        go=Work.create(folder, "credit", (shipped / "credit.toml").read_text("utf-8"), "table", **settings).address
    )


def begin(request: Request, fields: Fields) -> Reply:
    """Start work on a table, from a draft for the chosen state or from a copy of a problem file."""
    folder = request.app.state.folder
    file = TableFile.at(folder, fields.get("file", ""), fields)
    settings: dict[str, Any] = {"file": file.name, **reading_options(fields)}
    if name := fields.get("problem"):
        work = Work.create(folder, Path(name).stem, problem_text(folder.file(name)), "table", **settings)
        return Reply(go=work.address)
    if not (state := fields.get("state")):
        raise InputError("missing", "Choose the column that holds the state.")
    try:
        profile = file.profile(state, {"number": True, "classes": False}.get(fields.get("read_as", "")))
    except InputError as error:
        return Reply(errors={"read_as": worded(error.message, folder)})
    text = _draft(profile, file.stream.head.names)
    settings["is_number"] = profile.values is not None
    return Reply(go=Work.create(folder, file.name.partition(".")[0], text, "table", **settings).address)


def _draft(profile: DataProfile, columns: Sequence[str]) -> str:
    """Return a problem file in which every error costs 1."""
    keys: dict[str, Any] = {"state": profile.state} | ({"id": profile.id} if profile.id else {})
    if profile.values is not None:
        name = next(each for each in (tr("amount"), "quantity", "chosen_amount") if not find(each, columns))
        keys["choose"] = {name: {"too_low": 1, "too_high": 1} | ({"min": 0} if profile.values.min() >= 0 else {})}
    elif len(profile.rates) <= _MOST_STATES:
        keys["loss"] = {action: inline(_errors(action, profile.rates)) for action in profile.rates}
    return tomlkit.dumps(keys)


def _errors(action: str, states: Mapping[str, float]) -> dict[str, int]:
    return {state: int(state != action) for state in states}
