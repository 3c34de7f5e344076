"""The decision rule, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from leastloss.evaluation.summary import ChoiceFigures
from leastloss.explain.thresholds import ActionInterval, DecisionRule
from leastloss.problem.losses import Written
from leastloss.report.formatting import escape_controls, number, paragraph, percent, plain
from leastloss.theory.review import Review
from leastloss.utils import key


def rule_lines(rule: DecisionRule, choice: ChoiceFigures | None = None) -> list[str]:
    """Return the section that gives what each action costs, and the thresholds that follow."""
    best = "greatest expected gain" if rule.gains else "least expected loss"
    lines = [
        "Rule",
        *(
            line
            for sentence in [*stakes(rule, choice.written if choice else None), *rule_sentences(rule)]
            for line in paragraph(sentence)
        ),
    ]
    if rule.state is None:
        lines += paragraph(f"Each row gets the {'number' if choice else 'action'} of {best}.")
    else:
        if rule.varies:
            lines += paragraph("The thresholds differ from row to row. For a middling row:")
        lines += ["  " + escape_controls(_when(span, rule.state, rule.spans)) for span in rule.spans]
        lines += paragraph("That is for a case to which no rule applies." * bool(rule.rules))
    for action in rule.never_best:
        lines += paragraph(f"No belief makes {action} the best action. Check its figures.")
    return lines


def stakes(rule: DecisionRule, choice: Mapping[str, Any] | None = None) -> list[str]:
    """Return a sentence for each action that says what it costs or gains. `choice` is the section of a number."""
    review, verb = [_review(rule.review)] if rule.review else [], "gains" if rule.gains else "costs"
    if rule.risk_tolerance:
        review.append(
            f"The risk tolerance is {plain(rule.risk_tolerance)}, so actions are weighed by their certain equivalents."
        )
    if choice is not None:
        return [*_stakes_of_number(rule, choice), *review]
    if _is_naming_the_state(rule):
        return ["Each action names a state, and each error costs 1.", *review]
    return [*(f"{action} {verb} {_entry(entry)}." for action, entry in rule.amounts.items()), *review]


def rule_sentences(rule: DecisionRule) -> list[str]:
    """Return a sentence for each rule that forces or forbids."""
    return [
        f"{name}: when {_amount(each['when'])}, "
        + (f"always {each['action']}." if "action" in each else f"never {' or '.join(each['forbid'])}.")
        for name, each in rule.rules.items()
    ]


def _stakes_of_number(rule: DecisionRule, choice: Mapping[str, Any]) -> list[str]:
    ((name, entry),) = rule.amounts.items()
    if "too_low" in choice:
        low, high = _amount(choice["too_low"]), _amount(choice["too_high"])
        loss = f"Each unit by which {name} is too low costs {low}, and each by which it is too high {high}."
    elif "loss" in choice or "gain" in choice:
        formula = _entry(entry) if isinstance(entry, dict) else _amount(entry)
        loss = f"The {'gain' if rule.gains else 'loss'} is {formula}."
    else:
        loss = f"The loss is the squared error of {name}."
    words = {"min": "at least", "max": "at most", "step": "a multiple of"}
    bounds = ", ".join(f"{phrase} {_amount(choice[side])}" for side, phrase in words.items() if side in choice)
    return [loss, *[f"The number is {bounds}."] * bool(bounds)]


def _review(review: Review) -> str:
    words = f"review costs {plain(review.cost)} and names the true state {plain(100 * review.accuracy)}% of the time."
    if review.capacity is not None:
        words += f" It can take {plain(100 * review.capacity)}% of cases"
        words += f", so it must gain more than {number(review.price, 3)} beyond its cost." if review.price else "."
        words += f" Of the cases that gain just that, {review.tie_share:.0%} get a place." * (review.tie_share < 1)
    return words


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
        return ", ".join(f"{_amount(amount)} if {state}" for state, amount in entry.items())
    return f"{_amount(entry)} in every state"


def _amount(amount: float | str) -> str:
    return " ".join(amount.split()) if isinstance(amount, str) else plain(amount)


def _when(span: ActionInterval, state: str, spans: Sequence[ActionInterval]) -> str:
    """Return the line that says at which chances of the state an action is taken."""
    if len(spans) == 1:
        return f"So always {span.action}."
    if span is spans[0]:
        return f"So: {span.action} when the chance of {state} is below {percent(span.high)},"
    if span is spans[-1]:
        return f"    {span.action} when it is above {percent(span.low)}."
    return f"    {span.action} when it is from {percent(span.low)} to {percent(span.high)},"
