"""`ask` and `show` as text, where the state or the action is a number."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leastloss.explain.belief_updates import BeliefUpdate
from leastloss.explain.quantity.answer import NumberAnswer
from leastloss.explain.quantity.overview import NumberOverview
from leastloss.explain.quantity.updates import NumberUpdate
from leastloss.report.formatting import (
    amount_format,
    between,
    day,
    loss_or_gain,
    number,
    paragraph,
    percent,
    plain,
    prose,
    sections,
    span,
    table,
)
from leastloss.report.text.answer import cause_lines, marginal_sentence, step_heading, step_lines, unknown_sentence
from leastloss.report.text.model import column_lines
from leastloss.utils import Message, as_text, localised, tr

_MOST_STEPS_IN_FULL, _MOST_LINES = 6, 8
_DIGITS, _LEARNED_DIGITS = 8, 4
_SECTIONS = {
    "prior": Message("Prior"),
    "likelihood": Message("Likelihood"),
    "choose": Message("Choose"),
    "loss": Message("Loss"),
    "gain": Message("Gain"),
    "rules": Message("Rules"),
    "require": Message("Require"),
    "risk_tolerance": Message("Risk tolerance"),
}
_ESTIMATES = {"mean": Message("mean"), "median": Message("median"), "mode": Message("mode")}


@as_text.register
def number_answer_text(answer: NumberAnswer) -> str:
    """Return the text of `ask`: the updates of the belief, its estimates, the action and what moved the belief."""
    updates = [step for step in answer.steps if isinstance(step, NumberUpdate)]
    stated = [step for step in answer.steps if isinstance(step, BeliefUpdate) and step.scale != "relative"]
    if len(answer.steps) > _MOST_STEPS_IN_FULL:
        working = [_brief_updates(answer, updates)] if updates else []
    else:
        working = [_update(answer, *each) for each in enumerate(updates, 1)]
        working += [step_lines(*each) for each in enumerate(stated, 1)]
    digits = _LEARNED_DIGITS if answer.reasons else _DIGITS
    return sections(
        *working,
        _estimates(tr("Belief about {state}", state=answer.state), answer.estimates, digits)
        or _classes(tr("Belief"), answer.posterior),
        _actions(answer),
        cause_lines(answer.causes),
        _reasons(answer),
        paragraph(unknown_sentence(answer.unknown), "") if answer.reasons else [],
    )


@as_text.register
def number_overview_text(overview: NumberOverview) -> str:
    """Return the text of `show`: the model, the problem's sections, and the decision before anything is observed."""
    sign, noun = loss_or_gain(overview.gains)
    verdict = ""
    if overview.action is not None and overview.expected_loss is not None:
        verdict = tr(
            "With nothing observed, the action is {action}, and the expected {noun} is {amount}.",
            action=_shown(overview.action, _spread(overview.estimates)),
            noun=noun,
            amount=number(sign * overview.expected_loss),
        )
    return sections(
        column_lines(overview.model, overview.columns) if overview.columns else [],
        *(_section(name, value) for name, value in overview.written.items() if name != "prior" or overview.state),
        _estimates(tr("{state}, with nothing observed", state=overview.state), overview.estimates)
        or _classes(tr("Prior"), overview.prior),
        paragraph(verdict, ""),
        _effects(overview),
        [(tr("Version {version}", version=overview.version))] if overview.version else [],
    )


def _effects(overview: NumberOverview) -> list[str]:
    """Return a line for each learned curve, with the mean state at a few of its values."""
    shown, lines = amount_format(mean for each in overview.effects for mean in each.means), []
    for effect in overview.effects:
        order = np.argsort(effect.means, kind="stable") if effect.kind == "category" else np.arange(len(effect.means))
        some = order[np.unique(np.linspace(0, len(order) - 1, _MOST_LINES).round().astype(int))]
        points = [f"{_value(effect.values[at], effect.kind)} → {shown(effect.means[at])}" for at in some]
        points += [] if effect.blank is None else [f"{tr('blank')} → {shown(effect.blank)}"]
        lines += paragraph(f"{localised(effect.title)}: {'; '.join(points)}")
    title = tr("Mean {state} by each column, the strongest first", state=overview.state)
    return [*paragraph(title, ""), *lines] if lines else []


def _value(value: float | str, kind: str) -> str:
    return localised(value) if isinstance(value, str) else day(value) if kind == "date" else number(value, 4)


def _section(name: str, value: Any) -> list[str]:
    """Return a section of the problem under its own name, with a line for each entry."""

    def inline(entry: Any) -> str:
        if isinstance(entry, Mapping):
            parts = (
                f"{key} = " + ("({})" if isinstance(each, Mapping) else "{}").format(inline(each))
                for key, each in entry.items()
            )
            return ", ".join(parts)
        if isinstance(entry, list | tuple):
            return "[" + ", ".join(map(inline, entry[:_MOST_LINES])) + ", …" * (len(entry) > _MOST_LINES) + "]"
        return plain(entry) if isinstance(entry, float) else str(entry)

    lines = (
        [f"{key}: {inline(each) or tr('the mean')}" for key, each in value.items()]
        if isinstance(value, Mapping)
        else [inline(value)]
    )
    return [localised(_SECTIONS[name]), *(wrapped for line in lines for wrapped in paragraph(line))]


def _update(answer: NumberAnswer, index: int, step: NumberUpdate) -> list[str]:
    """Return the table of one update of the belief, and what follows from it."""
    rows = [step_heading(index, step.name, step.value)]
    for value, *heights in zip(step.values, step.prior, step.likelihood, step.posterior, strict=True):
        rows.append([f"{answer.state} = {plain(value)}", *map(number, heights)])
    closing = prose(
        tr("The prior and the posterior are densities.") * step.is_continuous,
        marginal_sentence(step.scale, step.probability),
        _maximum(step.maximum, is_first=index == 1),
        None
        if step.action is None
        else tr(
            "The best {choice} is now {action}.", choice=answer.choice_label or tr("action"), action=_shown(step.action)
        ),
    )
    return [*table(rows), *paragraph(closing)]


def _maximum(value: float | None, is_first: bool) -> str:
    """Return the sentence on where the likelihood of the observations so far is greatest."""
    if value is None:
        return tr("The likelihood has no maximum.") if is_first else tr("The likelihood of all so far has no maximum.")
    if is_first:
        return tr("The likelihood is greatest at {value}.", value=number(value))
    return tr("The likelihood of all so far is greatest at {value}.", value=number(value))


def _brief_updates(answer: NumberAnswer, steps: Sequence[NumberUpdate]) -> list[str]:
    rows = [
        [
            tr("Observation"),
            tr("maximum likelihood"),
            tr("mean"),
            tr("95% interval"),
            answer.choice_label or tr("action"),
        ]
    ]
    for step in steps:
        figures = [_shown(step.maximum), _shown(step.mean), span(step.interval, number)]
        rows.append([f"{step.name} = {localised(step.value)[:40]}", *figures, _shown(step.action)])
    return table(rows)


def _estimates(title: str, estimates: Mapping[str, float | None] | None, digits: int = _DIGITS) -> list[str]:
    if estimates is None:
        return []
    rows = [
        [label, _shown(estimates[name], _spread(estimates), digits)]
        for name, label in _ESTIMATES.items()
        if name in estimates
    ]
    for name, ends in {tr("80% interval"): ("q10", "q90"), tr("95% interval"): ("low", "high")}.items():
        rows.append([name, between(*(_shown(estimates[end], digits=digits) for end in ends))])
    return table([[title, ""], *rows])


def _classes(title: str, belief: Mapping[str, float] | None) -> list[str]:
    likeliest = sorted((belief or {}).items(), key=lambda pair: -pair[1])[:_MOST_LINES]
    return table([[title, ""], *([state, percent(p)] for state, p in likeliest)])


def _actions(answer: NumberAnswer) -> list[str]:
    """Return the table of expected losses, and a sentence on the action."""
    sign, noun = loss_or_gain(answer.gains)
    action, remarks, rows = _shown(answer.action), [], [[tr("Expected {noun}", noun=noun), "", ""]]
    if isinstance(answer.expected_loss, dict):
        for name, loss in answer.expected_loss.items():
            mark = tr("best") * (name == answer.action) or tr("forbidden") * (name in answer.forbidden)
            rows.append([name, number(sign * loss), mark])
    else:
        action = f"{answer.choice_label} = {_shown(answer.action, _spread(answer.estimates))}"
        for value, loss in answer.nearby:
            mark = (tr("forced") if answer.rule else tr("best")) * (value == answer.action)
            rows.append(
                [f"{answer.choice_label} = {_shown(value, _spread(answer.estimates))}", number(sign * loss), mark]
            )
        ends = zip(
            answer.bounds or (), (tr("That is the least allowed."), tr("That is the most allowed.")), strict=False
        )
        remarks = [remark for bound, remark in ends if bound == answer.action]
    if answer.rule:
        remarks = [tr("Rules that applied: {rules}.", rules=answer.rule)]
    return [*table(rows, left=(0, 2)), "", *paragraph(prose(tr("Action: {action}.", action=action), *remarks), "")]


def _reasons(answer: NumberAnswer) -> list[str]:
    heading = [
        tr("What moves the belief"),
        tr("mean of {state}", state=answer.state) if answer.state else tr("log odds"),
    ]
    largest = sorted(answer.reasons, key=lambda each: -abs(each.effect))[:_MOST_LINES]
    rows = [[each.text, each.signed] for each in answer.reasons if each in largest]
    return table([heading, *rows]) if rows else []


def _shown(value: float | str | None, spread: float = 0.0, digits: int = _DIGITS) -> str:
    """Return a number or an action as text. What is only rounding beside a belief's `spread` is 0."""
    if value is None or isinstance(value, str):
        return value or tr("none")
    return number(value * (abs(value) > 1e-10 * spread), digits)


def _spread(estimates: Mapping[str, float | None] | None) -> float:
    """Return the width of the central 95% if that holds 0, where rounding would show."""
    low, high = (estimates["low"] or 0, estimates["high"] or 0) if estimates else (0, 0)
    return high - low if low < 0 < high else 0.0
