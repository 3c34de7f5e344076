"""The page with a form for one case. It needs no script, and shows what `ask` says."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from starlette.responses import HTMLResponse, Response

from leastloss.report.formatting import number, percent
from leastloss.server.decider import Decider
from leastloss.server.faults import RequestError
from leastloss.utils import key

if TYPE_CHECKING:
    from jinja2 import Template

_SOURCES = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
_HEADERS = {
    "content-security-policy": _SOURCES,
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def page(decider: Decider, body: bytes | None) -> Response:
    """Return the empty form; or, given the body that it sent, the form as it was filled in, with the answer."""
    policy, sent = decider.policy, dict(parse_qsl((body or b"").decode(errors="replace")))
    in_formulas = {key(name) for formula in policy.formulas for name in formula.columns}
    unused = {key(name) for name in policy.problem.roles.values()} - in_formulas
    inputs = [each for name, each in decider.inputs.items() if each.is_evidence or name not in unused]
    names = [each.column.name for each in inputs]
    given: dict[str, str | None] = {name: None for name in names if f"blank:{name}" in sent}
    given |= {name: text for name in names if (text := sent.get(f"value:{name}", "")).strip()}
    answer = fault = None
    try:
        with decider.naming_fields():
            answer = None if body is None else policy.ask(given)
            working = str(answer)
    except RequestError as error:
        answer, fault, working = None, error, ""
    text = _template().render(
        name=Path(policy.problem.source).name,
        version=decider.version,
        inputs=inputs,
        needed={each.column.name for each in inputs if each.is_required and key(each.column.name) in in_formulas},
        given=given,
        answer=answer,
        working=working,
        fault=fault,
    )
    return HTMLResponse(text, fault.status if fault else 200, _HEADERS)


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("leastloss.server")
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters.update(number=number, percent=percent)
    return jinja.get_template("form.html")
