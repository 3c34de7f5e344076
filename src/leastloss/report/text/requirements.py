"""Requirements in words: what each asks, its price, what it costs and how surely it is met."""

from collections.abc import Mapping
from typing import Any

from leastloss.policy.core import RequirementFigures
from leastloss.report.formatting import number, paragraph, percent, plain, prose, span
from leastloss.utils import tr


def requirement_lines(
    requirements: Mapping[str, RequirementFigures], has_review: bool = False, of_number: bool = False
) -> list[str]:
    """Return the section on the requirements, or nothing if there are none. They may be on a number that is chosen."""
    sentences = requirement_sentences(requirements, has_review, of_number)
    return [tr("Requirements"), *(line for each in sentences for line in paragraph(each))] if sentences else []


def requirement_sentences(
    requirements: Mapping[str, RequirementFigures], has_review: bool = False, of_number: bool = False
) -> list[str]:
    """Return a short paragraph on each requirement."""
    if of_number:
        return [_on_number(*each) for each in requirements.items()]
    sentences = [
        prose(f"{name}: {demand(each.requirement)}.", _achieved(each), _miss(each), _price(each), _cost(each))
        for name, each in requirements.items()
    ]
    review = tr("A case that is sent to review may end in any action, so it counts against every requirement.")
    return [*sentences, review] if sentences and has_review else sentences


def demand(written: Mapping[str, Any]) -> str:
    """Return what a requirement asks, in words."""
    words = {"cases": _cases(written), "bound": _bound(written), "action": written.get("share") or written["total"]}
    if "share" in written:
        return tr("{bound} of {cases} get {action}", **words)
    words["batch"] = _batch(written)
    if "of" in written:
        return tr(
            "in {batch}, {summed} over the {cases} that get {action} comes to {bound}",
            summed=_formula(written["of"]),
            **words,
        )
    return tr("in {batch}, {bound} of the {cases} get {action}", **words)


def _on_number(name: str, figures: RequirementFigures) -> str:
    """Return a short paragraph on a total of the chosen number."""
    written = figures.requirement
    demanded = tr(
        "in {batch}, {summed} over the {cases} comes to {bound}",
        batch=_batch(written),
        summed=_formula(written.get("of", written["total"])),
        cases=_cases(written),
        bound=_bound(written),
    )
    if not figures.price:
        price = _price(figures)
    elif "at_least" in written:
        price = tr("Cases are decided as if each unit of it cost {price} less.", price=number(figures.price, 3))
    else:
        price = tr("Cases are decided as if each unit of it cost {price} more.", price=number(figures.price, 3))
    return prose(f"{name}: {demanded}.", _achieved(figures), price, _cost(figures))


def _bound(written: Mapping[str, Any]) -> str:
    limit = written["at_least"] if "at_least" in written else written["at_most"]
    bound = f"{plain(100 * limit)}%" if "share" in written else plain(limit)
    return tr("at least {bound}", bound=bound) if "at_least" in written else tr("at most {bound}", bound=bound)


def _batch(written: Mapping[str, Any]) -> str:
    return tr("a batch (usually of {rows:,})", rows=written["batch"]) if "batch" in written else tr("a batch")


def _cases(written: Mapping[str, Any], is_one: bool = False) -> str:
    """Return the words for the cases that a requirement is about, or for one of them."""
    if "state" in written:
        cases = tr("{state} case", state=written["state"]) if is_one else tr("{state} cases", state=written["state"])
    else:
        cases = tr("case") if is_one else tr("cases")
    return tr("{cases} with {where}", cases=cases, where=_formula(written["where"])) if "where" in written else cases


def _formula(text: str) -> str:
    return " ".join(text.split())


def _achieved(figures: RequirementFigures) -> str:
    if figures.price is None:
        return tr("Its price is set anew for each batch.")
    if figures.achieved is None:
        return tr("It has not been measured on any case.")
    if "total" in figures.requirement:
        return tr("It comes to {total}.", total=number(figures.achieved))
    if figures.interval is None:
        return tr("The share is {share}.", share=percent(figures.achieved))
    share, interval = percent(figures.achieved), span(figures.interval, percent)
    return tr("The share is {share}; on new cases expect {interval} (95% interval).", share=share, interval=interval)


def _miss(figures: RequirementFigures) -> str:
    written, achieved = figures.requirement, figures.achieved
    if achieved is None:
        return ""
    beyond = written["at_least"] - achieved if "at_least" in written else achieved - written["at_most"]
    return tr("That misses the bound.") if beyond > 1e-6 * abs(achieved) else ""


def _price(figures: RequirementFigures) -> str:
    written = figures.requirement
    if not figures.price:
        return "" if figures.price is None else tr("It needs no price.")
    action = written.get("share") or written["total"]
    return tr(
        "Cases are decided as if {action} cost {price} more for each {unit}.",
        action=tr("anything but {action}", action=action) if "at_least" in written else action,
        price=number(figures.price, 3),
        unit=tr("unit of {summed}", summed=_formula(written["of"]))
        if "of" in written
        else _cases(written, is_one=True),
    )


def _cost(figures: RequirementFigures) -> str:
    if figures.cost is None or not figures.price:
        return ""
    return (
        tr("It costs {cost} per case.", cost=number(figures.cost, 3))
        if figures.cost > 0
        else tr("It cost nothing on these cases.")
    )
