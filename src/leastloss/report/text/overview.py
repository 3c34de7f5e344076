"""The overview of a policy, as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from leastloss.explain.overview import Boundary, Overview
from leastloss.explain.rule_comparison import ActionRegion, RulePerformance
from leastloss.models.registry import spec_named
from leastloss.policy.minimax import WorstCase
from leastloss.report.formatting import (
    between,
    loss_or_gain,
    number,
    paragraph,
    percent,
    prose,
    sections,
    table,
)
from leastloss.report.text.answer import test_value_lines
from leastloss.report.text.model import column_lines, model_sections
from leastloss.report.text.plan import first_step_lines, plan_lines
from leastloss.report.text.requirements import requirement_lines
from leastloss.report.text.rule import rule_lines
from leastloss.utils import Message, as_text, tr

RULE_NAMES = {
    "maximum_likelihood": Message("maximum likelihood"),
    "most_probable": Message("most probable state"),
    "least_loss": Message("least loss"),
    "cut": Message("your cut"),
}


@as_text.register
def overview_text(overview: Overview) -> str:
    """Return the text of `show`: the model, the rule, the decision regions, the risk and the value of tests."""
    boundaries = [line for each in overview.boundaries for line in paragraph(_boundary(each))]
    return sections(
        _model(overview),
        *model_sections(overview),
        [*rule_lines(overview.rule), *boundaries],
        requirement_lines(overview.requirements, overview.rule.review is not None),
        _regions(overview),
        _equations(overview),
        _risk(overview),
        _worst_case(overview),
        _rules(overview, overview.rules) if overview.rules and overview.observed else [],
        _roc(overview),
        test_value_lines(overview.worths, is_before=bool(overview.observed)) if overview.worths else [],
        plan_lines(overview.plan, overview.rule.gains) if overview.plan else [],
        first_step_lines(overview.plan, overview.rule.state) if overview.plan else [],
        [(tr("Version {version}", version=overview.version))] if overview.version else [],
    )


def _model(overview: Overview) -> list[str]:
    if spec_named(overview.model).is_stated:
        rows = [
            [tr("State"), tr("least favourable prior") if overview.worst_case else tr("prior"), *overview.likelihoods]
        ]
        for state, p in overview.prior.items():
            rows.append([state, number(p), *(_entry(each[state]) for each in overview.likelihoods.values())])
        return table(rows, left=(0, *range(2, len(rows[0]))))
    prior = ", ".join(f"{state} {percent(p)}" for state, p in overview.prior.items())
    lines = column_lines(overview.model, overview.columns) + paragraph(tr("prior: {chances}", chances=prior))
    if overview.held_out_loss is not None:
        sign, noun = loss_or_gain(overview.rule.gains)
        lines += paragraph(
            tr("held-out {noun}: {amount} per row", noun=noun, amount=number(sign * overview.held_out_loss, 3))
        )
    return lines


def _entry(entry: Mapping[str, Any]) -> str:
    """Return one state's stated likelihood as text: its chances, its counts, or its family and parameters."""
    if isinstance(counts := entry.get("counts"), Mapping):
        return tr("counts: {counts}", counts=", ".join(f"{outcome} {count:,}" for outcome, count in counts.items()))

    def shown(value: Any) -> str:
        return "[" + ", ".join(map(shown, value)) + "]" if isinstance(value, list) else number(value)

    values = ", ".join(f"{k} {shown(v)}" for k, v in entry.items() if not isinstance(v, str | tuple))
    return f"{entry['family']}({values})" if isinstance(entry.get("family"), str) else values


def _boundary(boundary: Boundary) -> str:
    """Return a sentence with the inequality under which one action beats another."""

    def side(sign: int) -> str:
        terms = [(sign * weight, state) for state, weight in boundary.weights.items() if sign * weight > 0]
        return " + ".join(f"{number(w) + ' ' if w != 1 else ''}P({state})" for w, state in terms) or "0"

    return tr(
        "{action} beats {other} when {left} < {right}.",
        action=boundary.action,
        other=boundary.other,
        left=side(1),
        right=side(-1),
    )


def _regions(overview: Overview) -> list[str]:
    if overview.outcomes:
        return table([[tr("Result"), tr("action")], *map(list, overview.outcomes.items())], left=(0, 1))
    if not overview.regions:
        return []
    rows = [[_region_text(region, overview.is_count), region.action] for region in overview.regions]
    return table([[tr("Regions of {column}", column=overview.observed[0]), tr("action")], *rows], left=(0, 1))


def _region_text(region: ActionRegion, is_count: bool) -> str:
    low, high = (None if end is None else number(end, 7) for end in (region.low, region.high))
    if low is None:
        return (
            tr("any value")
            if high is None
            else tr("up to {high}", high=high)
            if is_count
            else tr("below {high}", high=high)
        )
    if high is None:
        return tr("{low} and up", low=low) if is_count else tr("above {low}", low=low)
    return low if low == high else between(low, high)


def _equations(overview: Overview) -> list[str]:
    lines = [tr("Boundary") if len(overview.equations) == 1 else tr("Boundaries")] * bool(overview.equations)
    for each in overview.equations:
        pair = {"action": each.action, "other": each.other}
        if each.solved_for:
            side = tr("{action} beats {other} where {column} is greater.", column=each.solved_for, **pair)
        else:
            side = tr("{action} beats {other} where the left side is above 0.", **pair)
        lines += [*paragraph(each.text), *paragraph(side, "    ")]
    return lines


def worst_case_sentences(worst: WorstCase, gains: bool) -> str:
    """Return the sentences that give a minimax policy's worst case, and say what would improve it."""
    (sign, noun), digits = loss_or_gain(gains), 6 if worst.is_exact else 3
    risk = number(sign * worst.risk, digits)
    words = [
        tr(
            "In the worst state, the expected {noun} is {amount}, if all that is free is observed and any tests' "
            "costs are counted.",
            noun=noun,
            amount=risk if worst.is_exact else tr("about {amount}", amount=risk),
        )
    ]
    if worst.lots_do_better:
        best = number(sign * worst.lower_bound, digits)
        words.append(tr("Actions tie at this prior, and each tie is always settled the same way."))
        words.append(tr("Drawing lots would do better: at best {amount}.", amount=best))
    if worst.safer_action:
        action, loss = worst.safer_action
        words.append(
            tr(
                "Always taking {action} does better too: its worst case is {amount}.",
                action=action,
                amount=number(sign * loss),
            )
        )
    return prose(*words)


def _worst_case(overview: Overview) -> list[str]:
    if (worst := overview.worst_case) is None:
        return []
    sign, noun = loss_or_gain(overview.rule.gains)
    digits = 6 if worst.is_exact else 3
    rows = [[tr("if {state}", state=state), number(sign * risk, digits)] for state, risk in worst.by_state.items()]
    heading = [tr("Minimax"), tr("expected {noun}", noun=noun)]
    return [*table([heading, *rows]), *paragraph(worst_case_sentences(worst, sign < 0))]


def roc_area(overview: Overview) -> str:
    """Return the area under the ROC curve, with how it is known if it is not exact."""
    assert overview.roc is not None
    if not spec_named(overview.model).is_stated:
        return tr("{figure} (as the model expects)", figure=number(overview.roc.area, 3))
    if overview.roc.is_simulated:
        return tr("{figure} (simulated)", figure=number(overview.roc.area, 3))
    return number(overview.roc.area, 5)


def _roc(overview: Overview) -> list[str]:
    if (roc := overview.roc) is None:
        return []
    rows = [[RULE_NAMES[name], *(number(rate, 4) for rate in point)] for name, point in roc.rules.items()]
    points = (
        table([[tr("ROC curve"), tr("false alarms"), tr("{state} caught", state=roc.state)], *rows])
        if rows
        else [tr("ROC curve")]
    )
    return [*points, *paragraph(tr("The area under it is {area}.", area=roc_area(overview)))]


def _risk(overview: Overview) -> list[str]:
    if (risk := overview.bayes_risk) is None:
        return []
    if overview.rule.gains:
        text = tr("Expected gain: {amount}", amount=number(-risk))
    else:
        text = tr("Bayes risk: {amount}", amount=number(risk))
    if overview.standard_error is not None:
        text = tr("{figure} (simulated; standard error {error})", figure=text, error=number(overview.standard_error, 2))
    if not spec_named(overview.model).is_stated:
        text = tr("{figure} (as the model expects)", figure=text)
    if overview.worths and any(test.cost for test in overview.worths.tests.values()):
        text = tr("{figure} (not counting what any test costs)", figure=text)
    if overview.worst_case:
        text = tr("{figure} (at the least favourable prior)", figure=text)
    cut = (overview.rules or {}).get("cut")
    excess = tr("Your cut loses {amount} more per case.", amount=number(cut.excess_risk)) if cut else ""
    return paragraph(prose(f"{text}.", excess), "")


def _rules(overview: Overview, rules: Mapping[str, RulePerformance]) -> list[str]:
    """Return a table that compares the risk and the error rates of several decision rules."""
    sign, noun = (-1, tr("gain")) if overview.rule.gains else (1, tr("risk"))
    sought = overview.rule.state
    rows = [
        [
            tr("Rules"),
            noun,
            tr("errors"),
            *([tr("{state} missed", state=sought), tr("false alarms")] if sought else []),
            "",
        ]
    ]
    for name, rule in rules.items():
        rates = [rate for rate in (rule.error_rate, rule.miss_rate, rule.false_alarm_rate) if rate is not None]
        changes = _changes(rule.regions or ())
        rows.append([RULE_NAMES[name], number(sign * rule.risk), *(number(rate, 4) for rate in rates), changes])
    rows[0][-1] = tr("changes at") if overview.regions else ""
    return table(rows, left=(0, len(rows[0]) - 1))


def _changes(regions: Sequence[ActionRegion]) -> str:
    """Return the values at which the action changes, as text."""
    return ", ".join(number(region.low, 7) for region in regions[1:] if region.low is not None)
