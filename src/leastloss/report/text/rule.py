"""The decision rule, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from leastloss.evaluation.summary import ChoiceFigures
from leastloss.explain.thresholds import ActionInterval, DecisionRule
from leastloss.problem.losses import Written
from leastloss.report.formatting import loss_or_gain, number, paragraph, percent, plain, prose
from leastloss.theory.review import Review
from leastloss.utils import either, key, tr


def rule_lines(rule: DecisionRule, choice: ChoiceFigures | None = None) -> list[str]:
    """Return the section that gives what each action costs, and the thresholds that follow."""
    sentences = [*stakes(rule, choice.written if choice else None), *rule_sentences(rule)]
    lines = [tr("Rule"), *(line for sentence in sentences for line in paragraph(sentence))]
    if rule.state is None:
        best = tr("greatest expected gain") if rule.gains else tr("least expected loss")
        lines += paragraph(
            tr("Each row gets the number of {best}.", best=best)
            if choice
            else tr("Each row gets the action of {best}.", best=best)
        )
    else:
        if rule.varies:
            lines += paragraph(tr("The thresholds differ from row to row. For a middling row:"))
        lines += _thresholds(rule.state, rule.spans)
        lines += paragraph(tr("That is for a case to which no rule applies.") * bool(rule.rules))
    for action in rule.never_best:
        lines += paragraph(tr("No belief makes {action} the best action. Check its figures.", action=action))
    return lines


def stakes(rule: DecisionRule, choice: Mapping[str, Any] | None = None) -> list[str]:
    """Return a sentence for each action that says what it costs or gains. `choice` is the section of a number."""
    review = [_review(rule.review)] if rule.review else []
    if rule.risk_tolerance:
        tolerance = plain(rule.risk_tolerance)
        review.append(
            tr("The risk tolerance is {amount}, so actions are weighed by their certain equivalents.", amount=tolerance)
        )
    if choice is not None:
        return [*_stakes_of_number(rule, choice), *review]
    if _is_naming_the_state(rule):
        return [tr("Each action names a state, and each error costs 1."), *review]
    return [*(_stake(action, _entry(entry), rule.gains) for action, entry in rule.amounts.items()), *review]


def _stake(action: str, amounts: str, gains: bool) -> str:
    if gains:
        return tr("{action} gains {amounts}.", action=action, amounts=amounts)
    return tr("{action} costs {amounts}.", action=action, amounts=amounts)


def rule_sentences(rule: DecisionRule) -> list[str]:
    """Return a sentence for each rule that forces or forbids."""
    return [
        tr("{name}: when {when}, always {action}.", name=name, when=_amount(each["when"]), action=each["action"])
        if "action" in each
        else tr(
            "{name}: when {when}, never {action}.", name=name, when=_amount(each["when"]), action=either(each["forbid"])
        )
        for name, each in rule.rules.items()
    ]


def _stakes_of_number(rule: DecisionRule, choice: Mapping[str, Any]) -> list[str]:
    ((name, entry),) = rule.amounts.items()
    if "too_low" in choice:
        low, high = _amount(choice["too_low"]), _amount(choice["too_high"])
        loss = tr(
            "Each unit by which {name} is too low costs {low}, and each by which it is too high {high}.",
            name=name,
            low=low,
            high=high,
        )
    elif "loss" in choice or "gain" in choice:
        formula = _entry(entry) if isinstance(entry, dict) else _amount(entry)
        loss = tr("The {noun} is {formula}.", noun=loss_or_gain(rule.gains)[1], formula=formula)
    else:
        loss = tr("The loss is the squared error of {name}.", name=name)
    low, high, step = (_amount(choice.get(side, "")) for side in ("min", "max", "step"))
    words = [tr("at least {bound}", bound=low) * bool(low), tr("at most {bound}", bound=high) * bool(high)]
    bounds = ", ".join(filter(None, [*words, tr("a multiple of {step}", step=step) * bool(step)]))
    return [loss, *[tr("The number is {bounds}.", bounds=bounds)] * bool(bounds)]


def _review(review: Review) -> str:
    cost, accuracy = plain(review.cost), plain(100 * review.accuracy)
    words = tr("review costs {cost} and names the true state {accuracy}% of the time.", cost=cost, accuracy=accuracy)
    if review.capacity is None:
        return words
    share, price = plain(100 * review.capacity), number(review.price, 3)
    return prose(
        words,
        tr(
            "It can take {share}% of cases, so it must gain more than {price} beyond its cost.",
            share=share,
            price=price,
        )
        if review.price
        else tr("It can take {share}% of cases.", share=share),
        tr("Of the cases that gain just that, {share:.0%} get a place.", share=review.tie_share)
        * (review.tie_share < 1),
    )


def _is_naming_the_state(rule: DecisionRule) -> bool:
    """Return whether the loss is zero-one: each action names a state, and each error costs 1."""
    return not rule.gains and all(
        isinstance(entry, dict)
        and len(entry) == len(rule.amounts)
        and [(key(state), loss) for state, loss in entry.items() if loss != 1] == [(key(action), 0)]
        for action, entry in rule.amounts.items()
    )


def _entry(entry: Written) -> str:
    if isinstance(entry, dict):
        return ", ".join(tr("{amount} if {state}", amount=_amount(each), state=state) for state, each in entry.items())
    return tr("{amount} in every state", amount=_amount(entry))


def _thresholds(state: str, spans: Sequence[ActionInterval]) -> list[str]:
    """Return a line for each action that says at which chances of the state it is taken."""
    if len(spans) < 2:
        return [line for each in spans for line in paragraph(tr("So always {action}.", action=each.action))]
    (first, *middle, last), lead = spans, tr("So:")
    opening = tr(
        "{action} when the chance of {state} is below {high},",
        action=first.action,
        state=state,
        high=percent(first.high),
    )
    others = [
        tr(
            "{action} when it is from {low} to {high},",
            action=each.action,
            low=percent(each.low),
            high=percent(each.high),
        )
        for each in middle
    ]
    others.append(tr("{action} when it is above {low}.", action=last.action, low=percent(last.low)))
    indent = " " * cell_len(f"  {lead} ")
    return [*paragraph(f"{lead} {opening}"), *(line for each in others for line in paragraph(each, indent))]


def _amount(amount: float | str) -> str:
    return " ".join(amount.split()) if isinstance(amount, str) else plain(amount)
