"""The overview of a policy, as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from leastloss.explain.overview import Boundary, Overview
from leastloss.explain.rule_comparison import ActionRegion, RulePerformance
from leastloss.models.registry import spec_named
from leastloss.policy.minimax import WorstCase
from leastloss.report.formatting import loss_or_gain, number, paragraph, percent, sections, table
from leastloss.report.text.answer import test_value_lines
from leastloss.report.text.model import model_sections
from leastloss.report.text.plan import first_step_lines, plan_lines
from leastloss.report.text.requirements import requirement_lines
from leastloss.report.text.rule import rule_lines
from leastloss.utils import Message, as_text, counted

RULE_NAMES = {
    "maximum_likelihood": "maximum likelihood",
    "most_probable": "most probable state",
    "least_loss": "least loss",
    "cut": "your cut",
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
        test_value_lines(overview.worths, " before anything is observed" * bool(overview.observed))
        if overview.worths
        else [],
        plan_lines(overview.plan, overview.rule.gains) if overview.plan else [],
        first_step_lines(overview.plan, overview.rule.state) if overview.plan else [],
        [str(Message("Version {version}", version=overview.version))] if overview.version else [],
    )


def _model(overview: Overview) -> list[str]:
    if spec_named(overview.model).is_stated:
        rows = [["State", "least favourable prior" if overview.worst_case else "prior", *overview.likelihoods]]
        for state, p in overview.prior.items():
            rows.append([state, number(p), *(_entry(each[state]) for each in overview.likelihoods.values())])
        return table(rows, left=(0, *range(2, len(rows[0]))))
    lines = [f"A {overview.model} model of {counted(len(overview.columns), 'column')}"]
    for kind in dict.fromkeys(overview.columns.values()):
        lines += paragraph(f"{kind}: " + ", ".join(name for name, k in overview.columns.items() if k == kind))
    lines += paragraph("prior: " + ", ".join(f"{state} {percent(p)}" for state, p in overview.prior.items()))
    if overview.held_out_loss is not None:
        sign, noun = loss_or_gain(overview.rule.gains)
        lines += paragraph(f"held-out {noun}: {number(sign * overview.held_out_loss, 3)} per row")
    return lines


def _entry(entry: Mapping[str, Any]) -> str:
    """Return one state's stated likelihood as text: its chances, its counts, or its family and parameters."""
    if isinstance(counts := entry.get("counts"), Mapping):
        return "counts: " + ", ".join(f"{outcome} {count:,}" for outcome, count in counts.items())

    def shown(value: Any) -> str:
        return "[" + ", ".join(map(shown, value)) + "]" if isinstance(value, list) else number(value)

    values = ", ".join(f"{k} {shown(v)}" for k, v in entry.items() if not isinstance(v, str | tuple))
    return f"{entry['family']}({values})" if isinstance(entry.get("family"), str) else values


def _boundary(boundary: Boundary) -> str:
    """Return a sentence with the inequality under which one action beats another."""

    def side(sign: int) -> str:
        terms = [(sign * weight, state) for state, weight in boundary.weights.items() if sign * weight > 0]
        return " + ".join(f"{number(w) + ' ' if w != 1 else ''}P({state})" for w, state in terms) or "0"

    return f"{boundary.action} beats {boundary.other} when {side(1)} < {side(-1)}."


def _regions(overview: Overview) -> list[str]:
    if overview.outcomes:
        return table([["Result", "action"], *map(list, overview.outcomes.items())], left=(0, 1))
    if not overview.regions:
        return []
    rows = [[_region_text(region, overview.is_count), region.action] for region in overview.regions]
    return table([[f"Regions of {overview.observed[0]}", "action"], *rows], left=(0, 1))


def _region_text(region: ActionRegion, is_count: bool) -> str:
    low, high = (None if end is None else number(end, 7) for end in (region.low, region.high))
    if low is None:
        return "any value" if high is None else f"up to {high}" if is_count else f"below {high}"
    if high is None:
        return f"{low} and up" if is_count else f"above {low}"
    return low if low == high else f"{low} to {high}"


def _equations(overview: Overview) -> list[str]:
    lines = ["Boundary" if len(overview.equations) == 1 else "Boundaries"] * bool(overview.equations)
    for each in overview.equations:
        side = f"{each.solved_for} is greater" if each.solved_for else "the left side is above 0"
        lines += [*paragraph(each.text), *paragraph(f"{each.action} beats {each.other} where {side}.", "    ")]
    return lines


def worst_case_sentences(worst: WorstCase, gains: bool) -> str:
    """Return the sentences that give a minimax policy's worst case, and say what would improve it."""
    (sign, noun), digits = loss_or_gain(gains), 6 if worst.is_exact else 3
    words = f"In the worst state, the expected {noun} is {'about ' * (not worst.is_exact)}"
    words += f"{number(sign * worst.risk, digits)}, if all that is free is observed and any tests' costs are counted."
    if worst.lots_do_better:
        words += (
            " Actions tie at this prior, and each tie is always settled the same way. Drawing lots would do better:"
        )
        words += f" at best {number(sign * worst.lower_bound, digits)}."
    if worst.safer_action:
        action, loss = worst.safer_action
        words += f" Always taking {action} does better too: its worst case is {number(sign * loss)}."
    return words


def _worst_case(overview: Overview) -> list[str]:
    if (worst := overview.worst_case) is None:
        return []
    sign, noun = loss_or_gain(overview.rule.gains)
    rows = [[f"if {state}", number(sign * risk, 6 if worst.is_exact else 3)] for state, risk in worst.by_state.items()]
    return [*table([["Minimax", f"expected {noun}"], *rows]), *paragraph(worst_case_sentences(worst, sign < 0))]


def roc_area(overview: Overview) -> str:
    """Return the area under the ROC curve, with how it is known if it is not exact."""
    assert overview.roc is not None
    if not spec_named(overview.model).is_stated:
        return f"{number(overview.roc.area, 3)} (as the model expects)"
    return f"{number(overview.roc.area, 3)} (simulated)" if overview.roc.is_simulated else number(overview.roc.area, 5)


def _roc(overview: Overview) -> list[str]:
    if (roc := overview.roc) is None:
        return []
    rows = [[RULE_NAMES[name], *(number(rate, 4) for rate in point)] for name, point in roc.rules.items()]
    points = table([["ROC curve", "false alarms", f"{roc.state} caught"], *rows]) if rows else ["ROC curve"]
    return [*points, *paragraph(f"The area under it is {roc_area(overview)}.")]


def _risk(overview: Overview) -> list[str]:
    if overview.bayes_risk is None:
        return []
    risk = overview.bayes_risk
    text = f"Expected gain: {number(-risk)}" if overview.rule.gains else f"Bayes risk: {number(risk)}"
    if overview.standard_error is not None:
        text += f" (simulated; standard error {number(overview.standard_error, 2)})"
    if not spec_named(overview.model).is_stated:
        text += " (as the model expects)"
    if overview.worths and any(test.cost for test in overview.worths.tests.values()):
        text += " (not counting what any test costs)"
    if overview.worst_case:
        text += " (at the least favourable prior)"
    if overview.rules and "cut" in overview.rules:
        text += f". Your cut loses {number(overview.rules['cut'].excess_risk)} more per case"
    return paragraph(text + ".", "")


def _rules(overview: Overview, rules: Mapping[str, RulePerformance]) -> list[str]:
    """Return a table that compares the risk and the error rates of several decision rules."""
    sign, noun = (-1, "gain") if overview.rule.gains else (1, "risk")
    sought = overview.rule.state
    rows = [["Rules", noun, "errors", *([f"{sought} missed", "false alarms"] if sought else []), ""]]
    for name, rule in rules.items():
        rates = [rate for rate in (rule.error_rate, rule.miss_rate, rule.false_alarm_rate) if rate is not None]
        changes = _changes(rule.regions or ())
        rows.append([RULE_NAMES[name], number(sign * rule.risk), *(number(rate, 4) for rate in rates), changes])
    rows[0][-1] = "changes at" if overview.regions else ""
    return table(rows, left=(0, len(rows[0]) - 1))


def _changes(regions: Sequence[ActionRegion]) -> str:
    """Return the values at which the action changes, as text."""
    return ", ".join(number(region.low, 7) for region in regions[1:] if region.low is not None)
