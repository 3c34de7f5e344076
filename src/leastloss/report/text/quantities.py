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
    day,
    loss_or_gain,
    number,
    paragraph,
    percent,
    plain,
    sections,
    table,
)
from leastloss.report.text.answer import cause_lines, step_lines
from leastloss.utils import Message, as_text, counted, listed

_MOST_STEPS_IN_FULL, _MOST_LINES = 6, 8
_DIGITS, _LEARNED_DIGITS = 8, 4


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
    is_averaged = answer.reasons and answer.unknown
    digits = _LEARNED_DIGITS if answer.reasons else _DIGITS
    return sections(
        *working,
        _estimates(f"Belief about {answer.state}", answer.estimates, digits) or _classes("Belief", answer.posterior),
        _actions(answer),
        cause_lines(answer.causes),
        _reasons(answer),
        paragraph(f"Unknown, and averaged over: {listed(answer.unknown)}.", "") if is_averaged else [],
    )


@as_text.register
def number_overview_text(overview: NumberOverview) -> str:
    """Return the text of `show`: the model, the problem's sections, and the decision before anything is observed."""
    model = [f"A {overview.model} model of {counted(len(overview.columns), 'column')}"] if overview.columns else []
    for kind in dict.fromkeys(overview.columns.values()):
        model += paragraph(f"{kind}: " + ", ".join(name for name, k in overview.columns.items() if k == kind))
    sign, noun = loss_or_gain(overview.gains)
    verdict = ""
    if overview.action is not None and overview.expected_loss is not None:
        verdict = f"With nothing observed, the action is {_shown(overview.action, _spread(overview.estimates))}, "
        verdict += f"and the expected {noun} is {number(sign * overview.expected_loss)}."
    return sections(
        model,
        *(_section(name, value) for name, value in overview.written.items() if name != "prior" or overview.state),
        _estimates(f"{overview.state}, with nothing observed", overview.estimates) or _classes("Prior", overview.prior),
        paragraph(verdict, ""),
        _effects(overview),
        [str(Message("Version {version}", version=overview.version))] if overview.version else [],
    )


def _effects(overview: NumberOverview) -> list[str]:
    """Return a line for each learned curve, with the mean state at a few of its values."""
    shown, lines = amount_format(mean for each in overview.effects for mean in each.means), []
    for effect in overview.effects:
        order = np.argsort(effect.means, kind="stable") if effect.kind == "category" else np.arange(len(effect.means))
        some = order[np.unique(np.linspace(0, len(order) - 1, _MOST_LINES).round().astype(int))]
        points = [f"{_value(effect.values[at], effect.kind)} → {shown(effect.means[at])}" for at in some]
        points += [] if effect.blank is None else [f"blank → {shown(effect.blank)}"]
        lines += paragraph(f"{effect.title}: {'; '.join(points)}")
    return [f"Mean {overview.state} by each column, the strongest first", *lines] if lines else []


def _value(value: float | str, kind: str) -> str:
    return value if isinstance(value, str) else day(value) if kind == "date" else number(value, 4)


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
        [f"{key}: {inline(each) or 'the mean'}" for key, each in value.items()]
        if isinstance(value, Mapping)
        else [inline(value)]
    )
    return [name.replace("_", " ").capitalize(), *(wrapped for line in lines for wrapped in paragraph(line))]


def _update(answer: NumberAnswer, index: int, step: NumberUpdate) -> list[str]:
    """Return the table of one update of the belief, and what follows from it."""
    rows = [[f"{index}. {step.name} = {step.value}", "prior", "likelihood", "posterior"]]
    for value, *heights in zip(step.values, step.prior, step.likelihood, step.posterior, strict=True):
        rows.append([f"{answer.state} = {plain(value)}", *map(number, heights)])
    closing = "The prior and the posterior are densities. " * step.is_continuous
    closing += f"The {step.scale} of this observation is {number(step.probability)}. The likelihood "
    closing += "of all so far " * (index > 1)
    closing += "has no maximum." if step.maximum is None else f"is greatest at {number(step.maximum)}."
    closing += "" if step.action is None else f" The best {answer.choice or 'action'} is now {_shown(step.action)}."
    return [*table(rows), *paragraph(closing)]


def _brief_updates(answer: NumberAnswer, steps: Sequence[NumberUpdate]) -> list[str]:
    rows = [["Observation", "maximum likelihood", "mean", "95% interval", answer.choice or "action"]]
    for step in steps:
        figures = [_shown(step.maximum), _shown(step.mean), " to ".join(map(number, step.interval))]
        rows.append([f"{step.name} = {step.value[:40]}", *figures, _shown(step.action)])
    return table(rows)


def _estimates(title: str, estimates: Mapping[str, float | None] | None, digits: int = _DIGITS) -> list[str]:
    if estimates is None:
        return []
    rows = [
        [name, _shown(estimates[name], _spread(estimates), digits)]
        for name in ("mean", "median", "mode")
        if name in estimates
    ]
    for name, ends in {"80% interval": ("q10", "q90"), "95% interval": ("low", "high")}.items():
        rows.append([name, " to ".join(_shown(estimates[end], digits=digits) for end in ends)])
    return table([[title, ""], *rows])


def _classes(title: str, belief: Mapping[str, float] | None) -> list[str]:
    likeliest = sorted((belief or {}).items(), key=lambda pair: -pair[1])[:_MOST_LINES]
    return table([[title, ""], *([state, percent(p)] for state, p in likeliest)])


def _actions(answer: NumberAnswer) -> list[str]:
    """Return the table of expected losses, and a sentence on the action."""
    sign, noun = loss_or_gain(answer.gains)
    verdict, rows = f"Action: {_shown(answer.action)}.", [[f"Expected {noun}", "", ""]]
    if isinstance(answer.expected_loss, dict):
        for name, loss in answer.expected_loss.items():
            rows.append(
                [
                    name,
                    number(sign * loss),
                    "best" * (name == answer.action) or "forbidden" * (name in answer.forbidden),
                ]
            )
    else:
        verdict = f"Action: {answer.choice} = {_shown(answer.action, _spread(answer.estimates))}."
        for action, loss in answer.nearby:
            mark = ("forced" if answer.rule else "best") * (action == answer.action)
            rows.append([f"{answer.choice} = {_shown(action, _spread(answer.estimates))}", number(sign * loss), mark])
        for bound, word in zip(answer.bounds or (), ("least", "most"), strict=False):
            verdict += f" That is the {word} allowed." * (bound == answer.action and not answer.rule)
    verdict += f" Rules that applied: {answer.rule}." if answer.rule else ""
    return [*table(rows, left=(0, 2)), "", *paragraph(verdict, "")]


def _reasons(answer: NumberAnswer) -> list[str]:
    heading = ["What moves the belief", f"mean of {answer.state}" if answer.state else "log odds"]
    largest = sorted(answer.reasons, key=lambda each: -abs(each.effect))[:_MOST_LINES]
    rows = [[each.text, each.signed] for each in answer.reasons if each in largest]
    return table([heading, *rows]) if rows else []


def _shown(value: float | str | None, spread: float = 0.0, digits: int = _DIGITS) -> str:
    """Return a number or an action as text. What is only rounding beside a belief's `spread` is 0."""
    if value is None or isinstance(value, str):
        return value or "none"
    return number(value * (abs(value) > 1e-10 * spread), digits)


def _spread(estimates: Mapping[str, float | None] | None) -> float:
    """Return the width of the central 95% if that holds 0, where rounding would show."""
    low, high = (estimates["low"] or 0, estimates["high"] or 0) if estimates else (0, 0)
    return high - low if low < 0 < high else 0.0
