"""Starting from beliefs: with a worked example, a problem file of the user's, or a few names."""

import re
from typing import Any

import tomlkit
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from leastloss.server.pages.rendering import page
from leastloss.server.pages.replies import Fields, Reply, action, beside
from leastloss.utils import InputError, key
from leastloss.web.beliefs.class_drawings import MOST_DRAWN
from leastloss.web.beliefs.edits import as_table
from leastloss.web.beliefs.examples import EXAMPLES, TOPICS
from leastloss.web.folder import Folder
from leastloss.web.work import Work, problem_text


def _choices(request: Request) -> Response:
    folder = request.app.state.folder
    made = {work.file_name for work in Work.all_in(folder)}
    files = [path.name for path in folder.files() if path.suffix == ".toml" and path.name not in made]
    works = Work.all_in(folder, "beliefs")
    return page(request, "web/beliefs/templates/start.html", topics=TOPICS, works=works, files=files)


def _start(request: Request, fields: Fields) -> Reply:
    folder = request.app.state.folder
    if example := EXAMPLES.get(fields.get("example", "")):
        return _opened(folder, example.name, example.text(), example=example.name, observed=example.form())
    if name := fields.get("file"):
        return _opened(folder, name.removesuffix(".toml"), problem_text(folder.file(name)))
    if "text" in fields:
        with beside("text"):
            if not fields["text"].strip():
                raise InputError("missing", "There is no text. Type or paste a problem file.")
        return _opened(folder, "problem", fields["text"])
    return _opened(folder, *_drafted(fields))


def _opened(folder: Folder, name: str, text: str, **settings: Any) -> Reply:
    """Return the reply that opens work with this text. It is new, unless some has that text still."""
    alike = (work for work in Work.all_in(folder, "beliefs") if work.name.startswith(name) and work.text == text)
    return Reply(go=(next(alike, None) or Work.create(folder, name, text, "beliefs", **settings)).address)


def _drafted(fields: Fields) -> tuple[str, str]:
    """Return a name and the text of a problem with these names, and with round numbers for the sliders to start at."""
    states = _names(fields, "states")
    actions = _names(fields, "actions") if fields.get("actions", "").strip() else states
    with beside("observation"):
        if not (observation := fields.get("observation", "").strip()):
            raise InputError("missing", "Name what is observed, such as a test or a measurement.")
    likelihood: list[dict[str, Any]]
    if fields.get("kind") == "result":
        results = _names(fields, "results")
        likelihood = [dict(zip(results, _chances(len(results), at), strict=True)) for at in range(len(states))]
    elif fields.get("kind") == "count":
        likelihood = [{"family": "poisson", "mean": 3 * (at + 1)} for at in range(len(states))]
    else:
        likelihood = [{"family": "normal", "mean": 2 * at, "sd": 1} for at in range(len(states))]
    # Each action starts as the one that suits the state in its place; any more are the same in every state.
    losses: list[dict[str, float]]
    losses = [{state: int(at != place) for place, state in enumerate(states)} for at in range(len(states))]
    losses += [dict.fromkeys(states, 0.3)] * len(actions)
    sections = {
        "prior": dict(zip(states, _chances(len(states), None), strict=True)),
        "likelihood": {observation: as_table(dict(zip(states, likelihood, strict=True)))},
        "loss": as_table(dict(zip(actions, losses, strict=False))),
    }
    return observation, tomlkit.dumps(sections)


def _names(fields: Fields, field: str) -> list[str]:
    names = [name.strip() for name in re.split("[,，、]", fields.get(field, "")) if name.strip()]
    with beside(field):
        if not 2 <= len(set(map(key, names))) == len(names) <= MOST_DRAWN:
            raise InputError("bad_value", "Give from 2 to {most} different names, with commas between them.").format(
                most=MOST_DRAWN
            )
    return names


def _chances(count: int, likeliest: int | None) -> list[float]:
    """Return round chances that sum to 1: about equal, or else with one of them 0.8."""
    rest, at = round((1 / count) if likeliest is None else 0.2 / (count - 1), 3), (likeliest or 0) % count
    return [round(1 - rest * (count - 1), 3) if place == at else rest for place in range(count)]


ROUTES = [Route("/beliefs", _choices), Route("/beliefs", action(_start), methods=["POST"])]
