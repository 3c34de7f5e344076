"""The page of one stated problem, with its sliders and its picture, and the replies to its forms."""

import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from leastloss.api import Policy
from leastloss.report.formatting import escape_controls
from leastloss.server.form.fields import Entry, fields_of
from leastloss.server.pages.rendering import page, part
from leastloss.server.pages.replies import WHOLE_FORM, Endpoint, Fields, Reply, action, refusal
from leastloss.utils import InputError
from leastloss.web.beliefs.controls import MOST_CONTROLS, Control, controls_of
from leastloss.web.beliefs.edits import blamed, edit
from leastloss.web.beliefs.examples import EXAMPLES
from leastloss.web.beliefs.picture import comparison_figures, picture_of, plan_figures, still_valid
from leastloss.web.work import Work, shown_revision

_CONTROLS, _PICTURE = "web/beliefs/templates/controls.html", "web/beliefs/templates/picture.html"


def _board(request: Request) -> Response:
    work = _work(request)
    reply, entries = _redrawn(work, {}, [])
    context: dict[str, Any] = {"work": work, "parts": reply.parts | {"sliders": _sliders(work)}}
    context |= {"example": EXAMPLES.get(str(work.settings.get("example"))), "has_plan": bool(reply.then)}
    context |= {"errors": reply.errors, "revision": work.revision, "commands": _commands(work, entries)}
    return page(request, "web/beliefs/templates/board.html", **context)


def _moved(request: Request, fields: Fields) -> Reply:
    """Save the controls that were "edited", in that order. The one that is being "dragged" is left as it is."""
    work, edited = _work(request), fields.get("edited", "").splitlines()
    document, before = work.document(), {each.name: each for each in controls_of(work.keys())}
    edited = [name for name in edited if name in before and name in fields]
    for name in edited:
        edit(document, before[name], fields[name], name == fields.get("dragged"))
    revision = work.save(text := document.as_string(), shown_revision(request))
    reply, _ = _redrawn(work, fields, edited)
    reply.revision, reply.values["text"] = revision, text
    for control in _controls(work)[:MOST_CONTROLS]:
        is_moved = control.name not in edited and control.text != fields.get(control.name)
        if is_moved:
            reply.values[control.id] = control.text
        if is_moved or (control.name in edited and control.name != fields.get("dragged")):
            reply.parts[f"{control.id}-slider"] = part(_CONTROLS, "slider", control)
    return reply


def _rewritten(request: Request, fields: Fields) -> Reply:
    work = _work(request)
    revision = work.save(fields.get("text", ""), shown_revision(request))
    reply, _ = _redrawn(work, fields, None)
    reply.revision, reply.parts["sliders"] = revision, _sliders(work)
    return reply


def _observed(request: Request, fields: Fields) -> Reply:
    (work := _work(request)).remember(
        observed={name: text for name, text in fields.items() if not name.startswith("view:")}
    )
    return _redrawn(work, fields, [])[0]


def _slower(name: str, figures_of: Callable[[Policy, Fields], tuple[Any, ...] | None]) -> Endpoint:
    """Return the endpoint for a part that may take longer than a move, and so is asked for apart."""

    def handle(request: Request, _: Fields) -> Reply:
        work = _work(request)
        try:
            figures = figures_of(policy := _policy(work), still_valid(policy, work.settings.get("observed")))
            return Reply({name: part(_PICTURE, name, policy, *figures) if figures else ""})
        except InputError as error:
            return Reply({name: part(_PICTURE, "fault", error.message)})

    return action(handle)


def _redrawn(work: Work, views: Fields, edited: list[str] | None) -> tuple[Reply, list[Entry]]:
    """Return the reply that shows the file as it now stands, and what is observed.

    `edited` is None if the file was edited as text. On an error, the last picture stays, and is marked as out of date.
    """
    try:
        observed = still_valid(policy := _policy(work), work.settings.get("observed"))
        picture = picture_of(policy, observed, views)
        parts = {name: part(_PICTURE, name, picture) for name in ("picture", "figures", "more")}
    except Exception as error:  # the file has been saved, so the page must get its revision whatever has failed
        place = (
            blamed(error, _controls(work)[:MOST_CONTROLS], edited)
            if isinstance(error, InputError) and edited is not None
            else None
        )
        text = escape_controls(work.folder.shortened(refusal(error).errors[WHOLE_FORM]))
        text = text.removeprefix(f"{work.file_name}, ") if place else text
        return Reply({"stale": part(_PICTURE, "stale")}, errors={place or "text": text}), []
    if picture.outcome.errors and not picture.drawings:
        return Reply(
            {"stale": part(_PICTURE, "stale")} | _observations(policy, observed, views), errors=picture.outcome.errors
        ), []
    parts |= _observations(policy, observed, views)
    parts["downloads"] = part("web/templates/work.html", "downloads", work, _commands(work, picture.outcome.entries))
    then = f"{work.address}/plan" if policy.problem.tests else None
    parts |= {"stale": ""} | ({} if then else {"plan": ""})
    return Reply(parts, errors=picture.outcome.errors, then=then), picture.outcome.entries


def _observations(policy: Policy, observed: Fields, views: Fields) -> dict[str, str]:
    """Return the case's fields, unless the page has the same ones: what it holds in them may be newer."""
    fields = fields_of(policy)
    shape = sha256(part(_CONTROLS, "observations", policy, fields, {}, "").encode(errors="replace")).hexdigest()[:16]
    if shape == views.get("view:fields"):
        return {}
    return {"observations": part(_CONTROLS, "observations", policy, fields, observed, shape)}


def _work(request: Request) -> Work:
    if (work := Work.of(request)).job != "beliefs":
        raise InputError("unknown_name", "The workbench has no work named {name!r}.").format(name=work.name)
    return work


def _policy(work: Work) -> Policy:
    if not (problem := work.problem()).is_stated:
        raise InputError(
            "missing", 'This problem learns from a table. State a [prior] and a [likelihood], or use "From a table".'
        )
    return problem.policy()


def _controls(work: Work) -> list[Control]:
    with suppress(InputError):
        return controls_of(work.keys())
    return []


def _sliders(work: Work) -> str:
    controls = _controls(work)
    return part(_CONTROLS, "sliders", controls[:MOST_CONTROLS], len(controls))


def _commands(work: Work, entries: Sequence[Entry]) -> list[str]:
    values = (f"{each.name}={each.value or ''}" for each in entries)
    lines = [["leastloss", "show", work.file_name], ["leastloss", "ask", work.file_name, *values]]
    # Letters beyond ASCII need no quotes, though shlex gives them some.
    return [" ".join(word if re.fullmatch(r"[\w.=-]+", word) else shlex.quote(word) for word in line) for line in lines]


ROUTES = [
    Route("/beliefs/{name}", _board),
    Route("/beliefs/{name}/controls", action(_moved), methods=["POST"]),
    Route("/beliefs/{name}/text", action(_rewritten), methods=["POST"]),
    Route("/beliefs/{name}/observed", action(_observed), methods=["POST"]),
    Route("/beliefs/{name}/plan", _slower("plan", plan_figures), methods=["POST"]),
    Route("/beliefs/{name}/comparison", _slower("comparison", comparison_figures), methods=["POST"]),
]
