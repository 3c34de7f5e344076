"""The card's lines that lead from a score to an action: cut-offs, losses, review, rules and prices."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, product

import numpy as np

from leastloss.api import Policy
from leastloss.explain.thresholds import DecisionRule, decision_rule
from leastloss.export.card.lines import CardLine
from leastloss.formulas.formula import Formula
from leastloss.policy.losses import constraint
from leastloss.policy.score import ScoreScale, score_of
from leastloss.theory.loss_table import LossTable
from leastloss.utils import Message, find

_DIFFERS = Message(
    "Cut-offs differ from row to row, and this is a middling row's. The losses below give each row's own."
)
_SAME = Message("The rows that fitting measured all had this cut-off. The losses below give each row's own.")


def action_lines(policy: Policy, scale: ScoreScale) -> Iterator[CardLine]:
    """Yield all that the choice of an action needs besides the score."""
    problem, losses = policy.problem, policy.losses
    yield from _cut_offs(policy, scale)
    kind = "loss" if losses.sign > 0 else "gain"
    for action, amounts in zip(losses.actions, losses.grid(policy.states), strict=True):
        for state, amount in zip(policy.states, amounts, strict=True):
            line = CardLine(kind, action=action, state=state)
            yield line._replace(formula=amount.text) if isinstance(amount, Formula) else line._replace(value=amount)
    if problem.risk_tolerance:
        yield CardLine("risk tolerance", value=problem.risk_tolerance)
    if review := policy.review:
        figures = {"cost": review.cost, "accuracy": review.accuracy, "price": review.price, "capacity": review.capacity}
        yield from (CardLine("review", name, value=value) for name, value in figures.items() if value is not None)
    for name, rule in problem.rules.items():
        for action in [rule.action] if rule.action else rule.forbid:
            spelled = find(action, policy.actions) or action
            yield CardLine("force" if rule.action else "forbid", name, action=spelled, formula=rule.when.text)
    yield from _prices(policy)


def batch_notes(policy: Policy) -> list[Message]:
    """Return the reasons why `decide` may give a batch other actions than the card gives its rows one by one."""
    notes = [
        Message(
            "The requirement {name!r} is a total over a batch. The card gives each row's action without it, and "
            "decide changes as many as it takes.",
            name=name,
        )
        for name in policy.problem.totals
    ]
    trimmed = Message(
        "The card reviews each case that gains more than the price. Unlike decide, it does not trim to the capacity."
    )
    return notes + [trimmed] * (policy.problem.capacity is not None)


def _cut_offs(policy: Policy, scale: ScoreScale) -> Iterator[CardLine]:
    """Yield the range of scores of each action: exactly if rows share their losses, and else as fitting found it."""
    shares = [name for name in policy.problem.requirements if name not in policy.problem.totals]
    if not policy.losses.formulas and not any(policy.problem.requirements[name].where for name in shares):
        constraints = tuple(constraint(policy, name) for name in policy.problem.requirements)
        losses = LossTable(policy.losses.constant_table(policy.states), policy.review, None, constraints)
        rule = decision_rule(policy, replace(losses, risk_tolerance=policy.problem.risk_tolerance))
        yield from _spans("cut-off", rule, scale, "")
    elif policy.evaluation and not policy.problem.totals:
        rule = policy.evaluation.rule
        yield from _spans("typical cut-off", rule, scale, _DIFFERS if rule.varies else _SAME)


def _spans(kind: str, rule: DecisionRule, scale: ScoreScale, note: Message | str) -> Iterator[CardLine]:
    for span in rule.spans:
        chances = np.array([span.high, span.low])
        low, high = (end if np.isfinite(end) else None for end in score_of(scale, 1 - chances, chances).tolist())
        label = f"({'-∞' if low is None else f'{low:.2f}'}, {'∞' if high is None else f'{high:.2f}'})"
        yield CardLine(kind, label=label, low=low, high=high, action=span.action, note=note)


def _prices(policy: Policy) -> Iterator[CardLine]:
    """Yield what each required share adds to each loss."""
    for name, requirement in policy.problem.requirements.items():
        if not requirement.is_total:
            priced, where = constraint(policy, name), requirement.where.text if requirement.where else ""
            charged = product(compress(policy.actions, priced.penalised), compress(policy.states, priced.states))
            for action, state in charged:
                yield CardLine("price", name, value=priced.price, action=action, state=state, formula=where)
