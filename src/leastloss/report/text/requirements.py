"""Requirements in words: what each asks, its price, what it costs and how surely it is met."""

from collections.abc import Mapping
from typing import Any

from leastloss.policy.core import RequirementFigures
from leastloss.report.formatting import number, paragraph, percent, plain


def requirement_lines(
    requirements: Mapping[str, RequirementFigures], has_review: bool = False, of_number: bool = False
) -> list[str]:
    """Return the section on the requirements, or nothing if there are none. They may be on a number that is chosen."""
    sentences = requirement_sentences(requirements, has_review, of_number)
    return ["Requirements", *(line for each in sentences for line in paragraph(each))] if sentences else []


def requirement_sentences(
    requirements: Mapping[str, RequirementFigures], has_review: bool = False, of_number: bool = False
) -> list[str]:
    """Return a short paragraph on each requirement."""
    if of_number:
        return [_on_number(*each) for each in requirements.items()]
    sentences = [
        " ".join(
            filter(
                None, [f"{name}: {demand(each.requirement)}.", _achieved(each), _miss(each), _price(each), _cost(each)]
            )
        )
        for name, each in requirements.items()
    ]
    review = "A case that is sent to review may end in any action, so it counts against every requirement."
    return [*sentences, review] if sentences and has_review else sentences


def demand(written: Mapping[str, Any]) -> str:
    """Return what a requirement asks, in words."""
    side, bound = ("at least", written["at_least"]) if "at_least" in written else ("at most", written["at_most"])
    if "share" in written:
        return f"{side} {plain(100 * bound)}% of {_cases(written, 'cases')} get {written['share']}"
    batch = f"a batch (usually of {written['batch']:,})" if "batch" in written else "a batch"
    if "of" in written:
        summed = f"{_formula(written['of'])} over the {_cases(written, 'cases')} that get {written['total']}"
        return f"in {batch}, {summed} comes to {side} {plain(bound)}"
    return f"in {batch}, {side} {plain(bound)} of the {_cases(written, 'cases')} get {written['total']}"


def _on_number(name: str, figures: RequirementFigures) -> str:
    """Return a short paragraph on a total of the chosen number."""
    written = figures.requirement
    side, way = ("at_least", "less") if "at_least" in written else ("at_most", "more")
    summed, bound = _formula(written.get("of", written["total"])), f"{side.replace('_', ' ')} {plain(written[side])}"
    price = f"Cases are decided as if each unit of it cost {number(figures.price or 0, 3)} {way}."
    batch = f"a batch (usually of {written['batch']:,})" if "batch" in written else "a batch"
    demanded = f"{name}: in {batch}, {summed} over the {_cases(written, 'cases')} comes to {bound}."
    return f"{demanded} {_achieved(figures)} {price if figures.price else _price(figures)} {_cost(figures)}".strip()


def _cases(written: Mapping[str, Any], noun: str) -> str:
    where = f" with {_formula(written['where'])}" if "where" in written else ""
    return f"{written.get('state', '')} {noun}{where}".strip()


def _formula(text: str) -> str:
    return " ".join(text.split())


def _achieved(figures: RequirementFigures) -> str:
    if figures.price is None:
        return "Its price is set anew for each batch."
    if figures.achieved is None:
        return "It has not been measured on any case."
    if "total" in figures.requirement:
        return f"It comes to {number(figures.achieved)}."
    if figures.interval is None:
        return f"The share is {percent(figures.achieved)}."
    low, high = map(percent, figures.interval)
    return f"The share is {percent(figures.achieved)}; on new cases expect {low} to {high} (95% interval)."


def _miss(figures: RequirementFigures) -> str:
    written, achieved = figures.requirement, figures.achieved
    if achieved is None:
        return ""
    beyond = written["at_least"] - achieved if "at_least" in written else achieved - written["at_most"]
    return "That misses the bound." if beyond > 1e-6 * abs(achieved) else ""


def _price(figures: RequirementFigures) -> str:
    written = figures.requirement
    if not figures.price:
        return "" if figures.price is None else "It needs no price."
    action = written.get("share") or written["total"]
    what = f"anything but {action}" if "at_least" in written else action
    each = f"unit of {_formula(written['of'])}" if "of" in written else _cases(written, "case")
    return f"Cases are decided as if {what} cost {number(figures.price, 3)} more for each {each}."


def _cost(figures: RequirementFigures) -> str:
    if figures.cost is None or not figures.price:
        return ""
    return f"It costs {number(figures.cost, 3)} per case." if figures.cost > 0 else "It cost nothing on these cases."
