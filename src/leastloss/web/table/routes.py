"""The page of some work on a table, and what its forms do."""

import threading
from typing import Any

import tomlkit
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from leastloss.report import html
from leastloss.server.pages.rendering import page, part
from leastloss.server.pages.replies import WHOLE_FORM, Fields, Reply, action, beside
from leastloss.storage.version import version
from leastloss.utils import InputError
from leastloss.web.downloads import attachment, policy_of
from leastloss.web.table import decisions, start, uploads
from leastloss.web.table.columns import ColumnsForm
from leastloss.web.table.costs import CostsForm, rows_in, with_row, without_row
from leastloss.web.table.draft import Draft
from leastloss.web.table.fitted import SavedFit
from leastloss.web.table.fitting import RunningFit
from leastloss.web.table.source import TableFile, reading_options, shell_word
from leastloss.web.work import Work, shown_revision

_CONTROLS, _RESULT = "web/table/templates/controls.html", "web/table/templates/result.html"
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'; sandbox"
_SECONDS_BETWEEN_STAGES = 0.4
_fits: dict[Work, RunningFit] = {}
_starting, _drawing = threading.Lock(), threading.Lock()


def _page(request: Request) -> Response:
    if (work := Work.of(request)).job != "table":
        return RedirectResponse(work.address)
    draft = Draft.of(work)
    context: dict[str, Any] = {"work": work, "draft": draft, "commands": _commands(work)}
    context |= {"options": reading_options(work.settings), "is_fitted": SavedFit.exists(work)}
    context |= start.upload_context(work.folder)
    return page(request, "web/table/templates/work.html", revision=work.revision, errors=draft.errors(), **context)


def _costs(request: Request, fields: Fields) -> Reply:
    if "add" in fields or "remove" in fields:
        fields = with_row(fields) if "add" in fields else without_row(fields, fields["remove"])
    work = Work.of(request)
    draft, reply = _changed(request, work, Draft.of(work).costs, fields)
    if draft.costs and draft.costs.has_grid:
        reply.parts["formula-hint"] = part(_CONTROLS, "formula_hint", draft)
    if "add" in fields or "remove" in fields:
        reply.parts["grid"] = part(_CONTROLS, "grid", draft)
        reply.focus = f"action.{rows_in(fields)[-1]}" if "add" in fields else "add"
    return reply


def _columns(request: Request, fields: Fields) -> Reply:
    work = Work.of(request)
    draft, reply = _changed(request, work, Draft.of(work).columns, fields)
    reply.values |= draft.columns.fields if draft.columns else {}  # a role may have passed from another column
    return reply


def _changed(request: Request, work: Work, form: CostsForm | ColumnsForm | None, fields: Fields) -> tuple[Draft, Reply]:
    """Save what a form changes in the problem file, and return the file's new draft with the reply."""
    if form is None:
        raise InputError("conflict", "The problem file cannot be read as it stands. Reload the page.")
    form.write(document := work.document(), fields)
    revision = work.save(text := tomlkit.dumps(document), shown_revision(request))
    if isinstance(form, CostsForm):
        work.remember(last_typed=form.as_typed(fields))
    draft = Draft.of(work)
    return draft, _reply(draft, revision, values={"text": text}, errors=draft.errors())


def _text(request: Request, fields: Fields) -> Reply:
    work = Work.of(request)
    with beside("text"):
        revision = work.save(fields.get("text", ""), shown_revision(request))
    draft = Draft.of(work)
    reply = _reply(draft, revision, errors={"text": draft.worded(draft.fault)} if draft.fault else {})
    reply.parts |= {name: part(_CONTROLS, name, draft) for name in ("costs", "columns")}
    return reply


def _reply(draft: Draft, revision: str, **others: Any) -> Reply:
    parts = {"rule": part(_CONTROLS, "rule", draft)}
    return Reply(parts, revision=revision, then=f"{draft.work.address}/result", **others)


def _fit(request: Request, fields: Fields) -> Reply:
    work = Work.of(request)
    if (draft := Draft.of(work)).fault:
        return Reply(errors={WHOLE_FORM: draft.worded(draft.fault)})
    with _starting:
        if not _running(work):
            _fits[work] = RunningFit(work, draft.file)
    reply = _result(request, fields)
    reply.focus = "cancel"
    return reply


def _cancel(request: Request, fields: Fields) -> Reply:
    if running := _running(Work.of(request)):
        running.cancel()
    reply = _result(request, fields)
    reply.focus = "fit"
    return reply


def _progress(request: Request, fields: Fields) -> Reply:
    work = Work.of(request)
    if running := _running(work, _SECONDS_BETWEEN_STAGES):
        return Reply({"stage": part(_RESULT, "stage", running)}, then=f"{work.address}/progress")
    return Reply(then=f"{work.address}/result")


def _running(work: Work, wait: float = 0) -> RunningFit | None:
    return fit if (fit := _fits.get(work)) and fit.is_running(wait) else None


def _result(request: Request, fields: Fields) -> Reply:
    """Show the fit under way, or what the latest one comes to under the problem as it now stands."""
    work = Work.of(request)
    if running := _running(work):
        return Reply({"result": part(_RESULT, "running", work, running)}, then=f"{work.address}/progress")
    draft, last, saved, outcome, refusal = Draft.of(work), _fits.get(work), None, None, None
    if draft.problem and SavedFit.exists(work):
        try:
            outcome = (saved := SavedFit.of(work)).under(draft.problem)
        except InputError as error:
            refusal = error
    last = last if last and last.revision == work.revision else None
    parts = {"result": part(_RESULT, "result", draft, last, saved, outcome, refusal)}
    parts["downloads"] = part("web/templates/work.html", "downloads", work, _commands(work), outcome is not None)
    if decided := work.settings.get("decided"):
        is_current = outcome and decided["version"] == version(outcome.policy)
        parts["decisions"] = decisions.latest(work) if is_current else part(decisions.TEMPLATE, "outdated")
    return Reply(parts)


def _report(request: Request) -> Response:
    policy = policy_of(work := Work.of(request))
    with _drawing:  # Matplotlib is not safe in threads
        contents = html.page(policy, data=[TableFile.of(work).source])
    if "download" in request.query_params:
        return attachment(f"{work.name}-report.html", contents)
    return HTMLResponse(contents, headers={"content-security-policy": _REPORT_POLICY})


def _commands(work: Work) -> list[str]:
    problem, policy, report = (shell_word(work.name + end) for end in (".toml", ".policy", "-report.html"))
    cases = (work.settings.get("decided") or {}).get("arguments", "new-cases.csv")
    return [
        f"leastloss fit {problem} {TableFile.of(work).arguments} -o {policy} --report {report}",
        f"leastloss decide {policy} {cases} --reasons {decisions.REASONS} -o decisions.csv",
    ]


_ACTIONS = {"costs": _costs, "columns": _columns, "text": _text, "fit": _fit, "cancel": _cancel}
_ACTIONS |= {"progress": _progress, "result": _result, "decide": decisions.decide}
ROUTES = [
    Route("/table", start.first_page),
    Route("/table/upload", uploads.upload, methods=["POST"]),
    Route("/table/file", action(start.choose_file), methods=["POST"]),
    Route("/table/demo", action(start.demo), methods=["POST"]),
    Route("/table/begin", action(start.begin), methods=["POST"]),
    Route("/table/{name}", _page),
    Route("/table/{name}/report", _report),
    Route("/table/{name}/decisions", decisions.download),
    *(Route(f"/table/{{name}}/{name}", action(each), methods=["POST"]) for name, each in _ACTIONS.items()),
]
