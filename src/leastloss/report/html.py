"""The report as a page, and as a notebook's display. Jinja2 and Matplotlib load only when one is made."""

from collections.abc import Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leastloss.api import Policy
from leastloss.evaluation.curves import MOST_STATES_VARIED
from leastloss.evaluation.sensitivity import SEARCH_FACTOR
from leastloss.evaluation.summary import Evaluation
from leastloss.explain.model_summary import evidence_tables
from leastloss.explain.quantity.effects import effects
from leastloss.explain.thresholds import decision_rule
from leastloss.io.write import AnyPath, atomic_write
from leastloss.policy.core import RequirementFigures
from leastloss.report.appendix import appendix
from leastloss.report.formatting import escape_controls, loss_or_gain, number, percent, plain
from leastloss.report.sign_off import sign_off
from leastloss.report.text import evaluation as words
from leastloss.report.text.overview import worst_case_sentences
from leastloss.report.text.plan import plan_sentences, step_text
from leastloss.report.text.requirements import requirement_sentences
from leastloss.report.text.rule import rule_sentences, stakes
from leastloss.utils import InputError, Message, as_html, counted, current_language
from leastloss.utils.language import catalogue

if TYPE_CHECKING:
    from jinja2 import Environment


def write_report(
    policy: Policy, path: AnyPath, evaluation: Evaluation | None = None, data: AnyPath | Sequence[AnyPath] = ()
) -> None:
    """Write a policy's report as one HTML file that opens offline.

    Parameters
    ----------
    policy : Policy
    path : path
        A name that ends in .html or .htm.
    evaluation : Evaluation, optional
        The result of `Policy.evaluate` to report. By default, the evaluation that fitting made, if there is one.
    data : path or list of paths, optional
        The files on which that evaluation was made. The report names each, with its checksum. For a frame, give a
        description in place of a path.

    Examples
    --------
    >>> from pathlib import Path
    >>> ll.write_report(ll.Policy.load("credit.policy"), "report.html")
    >>> "<title>Decision report: credit_risk</title>" in Path("report.html").read_text("utf-8")
    True
    """
    check_report_name(path)
    contents = page(policy, evaluation, [data] if isinstance(data, str | PathLike) else data)
    with atomic_write(path) as file:
        file.write(contents)


def check_report_name(path: AnyPath) -> None:
    """Refuse a path whose name does not end as a web page's does."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError("bad_value", "{path}: a report is a web page. End the name in .html.").format(path=path)


def page(policy: Policy, evaluation: Evaluation | None = None, data: Sequence[AnyPath] = ()) -> bytes:
    """Return the report as the bytes of a web page. By default it shows the evaluation that fitting made."""
    context = _policy_context(policy, evaluation or policy.evaluation)
    plan = (context.get("overview") or policy.show()).plan if policy.problem.tests else None
    signed = sign_off(policy, context["evaluation"], data)
    return _render("page.html", **context, plan=plan, signed=signed, **_model_context(policy)).encode(errors="replace")


@as_html.register
def _policy_display(policy: Policy) -> str:
    return _render("notebook.html", **_policy_context(policy, policy.evaluation))


@as_html.register
def _evaluation_display(evaluation: Evaluation) -> str:
    return _render("notebook.html", **_evaluation_context(evaluation), policy=None)


def _model_context(policy: Policy) -> dict[str, Any]:
    """Return the template variables for what each column says."""
    return {"effects": effects(policy)} if policy.problem.number else {"tables": evidence_tables(policy)}


def _policy_context(policy: Policy, evaluation: Evaluation | None) -> dict[str, Any]:
    """Return the template variables for a policy, with its overview if there is no evaluation to show."""
    if evaluation is not None:
        return _evaluation_context(evaluation) | {"policy": policy}
    if (problem := policy.problem).has_numbers:
        rule, choice = decision_rule(policy, None), problem.choice and problem.choice.written[problem.choice.name]
        unpriced = {name: RequirementFigures(each.written, None, None) for name, each in problem.requirements.items()}
        figures = dict.fromkeys(("bayes_risk", "worst_case", "plan")) | {"requirements": unpriced | policy.requirements}
        context = {"policy": policy, "evaluation": None, "overview": figures, "rule": rule, "notes": policy.notes}
        return context | {"choice": choice, "number": problem.number}
    overview = policy.show()
    return {"policy": policy, "evaluation": None, "overview": overview, "rule": overview.rule, "notes": policy.notes}


def _evaluation_context(evaluation: Evaluation) -> dict[str, Any]:
    """Return the template variables for an evaluation."""
    return {
        "evaluation": evaluation,
        "rule": evaluation.rule,
        "choice": evaluation.choice and evaluation.choice.written,
        "number": evaluation.charts.state if evaluation.coverage else None,
        "notes": (*evaluation.reading, *evaluation.notes),
        "shown": words.amounts(evaluation),
    }


def _render(template: str, **context: Any) -> str:
    sign, noun = loss_or_gain(context["rule"].gains)
    return environment().get_template(template).render({"choice": None, "number": None} | context, sign=sign, noun=noun)


def _html_message(template: str, /, **arguments: Any) -> str:
    """Return a page's sentence in the current language. Its template may hold tags, and its arguments stay text."""
    from markupsafe import Markup, escape

    # An argument that came from here is already escaped, and must not be escaped again.
    message = Message(template, **{k: v.unescape() if isinstance(v, Markup) else v for k, v in arguments.items()})
    return Markup(message.translated(catalogue(current_language()).get, lambda text: escape(escape_controls(text))))


@cache
def environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from leastloss.report.figures import charts

    jinja = Environment(
        loader=PackageLoader("leastloss.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Markup is a subclass of str, and keeps its line breaks.
        finalize=lambda value: escape_controls(value) if type(value) in (str, Message) else value,
    )
    jinja.filters.update(counted=counted, number=number, percent=percent, plain=plain)
    jinja.globals.update(tr=_html_message, language=current_language)
    jinja.globals.update(appendix=appendix, draw=charts, words=words, stakes=stakes)
    jinja.globals.update(rule_sentences=rule_sentences, requirement_sentences=requirement_sentences)
    jinja.globals.update(plan_sentences=plan_sentences, step_text=step_text, worst_case=worst_case_sentences)
    jinja.globals.update(SEARCH_FACTOR=SEARCH_FACTOR, MOST_STATES_VARIED=MOST_STATES_VARIED)
    return jinja
