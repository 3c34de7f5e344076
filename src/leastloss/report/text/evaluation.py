"""An evaluation as text, and the phrases that the HTML report shares with it."""

from collections.abc import Callable, Sequence

from leastloss.evaluation.coverage import Coverage
from leastloss.evaluation.summary import ChoiceFigures, Evaluation
from leastloss.evaluation.totals import Saving
from leastloss.report.formatting import amount_format, loss_or_gain, number, paragraph, percent, sections, table
from leastloss.report.text import champion, measures, segments
from leastloss.report.text.requirements import requirement_lines
from leastloss.report.text.rule import rule_lines
from leastloss.utils import as_text, counted, quoted

Format = Callable[[float], str]
"""A formatter of amounts, from `amount_format`."""

MOST_STATES_ACROSS = 8
"""The most states that a table gives a column each."""
_UNSEEN = "that played no part in fitting, tuning or calibrating the model that decided them"
_METHODS = {
    "folds": f"Measured on {{rows}} {_UNSEEN}.",
    "groups": f"Measured on {{rows}}, held out by group, {_UNSEEN}.",
    "latest": f"Measured on the latest {{rows}}, which{_UNSEEN.removeprefix('that')}.",
    "given": "Measured on the {rows} given.",
}


@as_text.register
def evaluation_text(summary: Evaluation) -> str:
    """Return the text of `fit` and `evaluate`: the rule, the loss, the savings, the actions and the measures."""
    shown = amounts(summary)
    return sections(
        [line for note in summary.reading for line in paragraph(note, "")],
        rule_lines(summary.rule, summary.choice),
        _loss(summary, shown),
        _savings(summary, shown),
        *champion.champion_lines(summary, shown),
        requirement_lines(summary.requirements, summary.rule.review is not None, summary.choice is not None),
        _coverage(summary),
        _what_was_done(summary),
        _tests(summary, shown),
        _rules(summary),
        measures.measure_lines(summary),
        *segments.segment_lines(summary, shown),
        *(paragraph(reason, "") for reason in summary.withheld),
    )


def amounts(summary: Evaluation) -> Format:
    """Return the formatter of an evaluation's amounts. A number often saves a small part of what is at stake."""
    digits = 4 if summary.choice or summary.coverage else 3
    return amount_format([*summary.interval, summary.baselines["constant"]], digits)


def _loss(summary: Evaluation, shown: Format) -> list[str]:
    sign, noun = loss_or_gain(summary.rule.gains)
    low, high = sorted(sign * end for end in summary.interval)
    title = noun.capitalize() if summary.method == "given" else f"Held-out {noun}"
    return [
        f"{title}: {shown(sign * summary.loss)} per row (95% interval {shown(low)} to {shown(high)})",
        *paragraph(method(summary)),
        *paragraph(method_reasons(summary, shown)),
        *paragraph(f"The model promised {shown(sign * summary.promised)}, {promise(summary)}."),
    ]


def method(summary: Evaluation) -> str:
    """Return sentences that say which rows the loss was measured on."""
    words = _METHODS[summary.method].format(rows=counted(summary.rows, "row"))
    if summary.stated_rates:
        words += " They are reweighted to the stated prior."
    if summary.trained_on:
        words += f" Left out: {counted(summary.trained_on, 'row')} that the policy was fitted on."
    if summary.undecided:
        words += f" Left out: {counted(summary.undecided, 'row')} with no action."
    return f"{words} {summary.sampling}" if summary.sampling else words


def method_reasons(summary: Evaluation, shown: Format) -> str:
    """Return sentences on why the rows were held out so, with the other test's figure if there were two; or ""."""
    if summary.forward_loss is None or summary.folds_loss is None:
        return " ".join(summary.method_notes)
    sign, _ = loss_or_gain(summary.rule.gains)
    order = f"by {quoted(summary.dated_by)}" if summary.dated_by else "in row order"
    if summary.method == "latest":
        forward = f"Tested forward {order}, as the rows drift: random folds show {shown(sign * summary.folds_loss)}."
    else:
        widened = ". They drift, so the intervals are wider" * summary.drifts
        forward = f"Tested forward {order}, the latest rows show {shown(sign * summary.forward_loss)}{widened}."
    return " ".join([*summary.method_notes, forward])


def promise(summary: Evaluation) -> str:
    """Return a clause that says how the promised loss compares with the delivered one."""
    rounding = 1e-9 * abs(summary.promised)
    if summary.promised < summary.interval[0] - rounding:
        return "and delivers less: its probabilities are too hopeful for these rows"
    if summary.promised > summary.interval[1] + rounding:
        return "and does better than that"
    return "which is within the interval"


def baseline_names(summary: Evaluation) -> dict[str, str]:
    """Return the words for each baseline, by its key in `Evaluation.savings`."""
    return {
        "constant": _constant_name(summary),
        "likeliest": "acting on the likeliest state",
        "mean": "acting on the mean",
        "baseline": "your baseline" + ", which breaks a requirement" * (not summary.baseline_meets),
        "no_review": "no review",
        "order_nothing": "ordering no test",
        "order_everything": "ordering every test",
    }


def _constant_name(summary: Evaluation) -> str:
    action = summary.constant_action
    action = action if isinstance(action, str) else number(action)
    if summary.constant_shares is None:
        return f"always {action}, which breaks a requirement"
    if len(summary.constant_shares) > 1:
        return ", ".join(f"{action} {percent(share)}" for action, share in summary.constant_shares.items()) + " by lot"
    is_bounded = summary.choice and any(isinstance(summary.choice.written.get(side), str) for side in ("min", "max"))
    return f"always {action}" + (" if the rules allow" if summary.rule.rules else " within bounds" * bool(is_bounded))


def _rules(summary: Evaluation) -> list[str]:
    rows = [[name, percent(share)] for name, share in summary.rule_shares.items()]
    return table([["Rules applied", "share of cases"], *rows]) if rows else []


def _savings(summary: Evaluation, shown: Format) -> list[str]:
    (sign, noun), better = loss_or_gain(summary.rule.gains), "extra gain" if summary.rule.gains else "saving"
    names = baseline_names(summary)
    rows = [["Compared with", f"its {noun}", better, "95% interval", ""]]
    for name, saving in summary.savings.items():
        interval = "" if saving.same_actions else " to ".join(map(shown, saving.interval))
        loss = shown(sign * summary.baselines[name])
        rows.append([names[name], loss, shown(saving.mean), interval, verdict(name, saving)])
    return table(rows, left=(0, 4))


def verdict(name: str, saving: Saving) -> str:
    """Return the remark on the saving over a baseline, which is "" if the saving is proven."""
    if saving.same_actions:
        # Where all errors cost the same, the likeliest state is the policy, and not a rival to it.
        return "the same actions" if name in ("likeliest", "mean") else "no proven gain: the same actions"
    if saving.interval[1] < 0:
        return "no proven gain: it does better than the policy"
    return "" if saving.proven else "proof withheld" if saving.interval[0] > 0 else "no proven gain"


def _coverage(summary: Evaluation) -> list[str]:
    rows = [
        [f"{b.level:.0%} range", percent(b.observed), " to ".join(map(percent, b.interval))] for b in summary.coverage
    ]
    heading = [f"Coverage of {summary.charts.state}", "held the truth", "95% interval"]
    return [*table([heading, *rows]), *paragraph(coverage_verdict(summary.coverage))] if rows else []


def coverage_verdict(bands: Sequence[Coverage]) -> str:
    """Return a sentence on any ranges that are too narrow, or "" if there are none."""
    narrow = ", ".join(f"{band.level:.0%}" for band in bands if band.is_too_narrow)
    return f"The model is surer than it should be on these rows. Ranges that hold too few: {narrow}." * bool(narrow)


def choice_sentence(choice: ChoiceFigures) -> str:
    """Return a sentence on the numbers that were chosen."""
    mean, low, middle, high = (number(each, 4) for each in (choice.mean, choice.q10, choice.q50, choice.q90))
    return f"Chosen {choice.name}: a mean of {mean} and a median of {middle}; from {low} to {high} in 80% of cases."


def _what_was_done(summary: Evaluation) -> list[str]:
    if summary.choice:
        return paragraph(choice_sentence(summary.choice), "")
    if summary.coverage:
        return table([["Actions", "share of cases"], *([a, percent(p)] for a, p in summary.action_shares.items())])
    return _actions(summary) if len(summary.data_rates) <= MOST_STATES_ACROSS else _states(summary)


def _actions(summary: Evaluation) -> list[str]:
    """Return the confusion table: the count of rows by action and state."""
    rows = [["Rows by action and state", *summary.data_rates, "share of cases"]]
    for action, counts in summary.counts.items():
        rows.append([action, *(f"{count:,.0f}" for count in counts.values()), percent(summary.action_shares[action])])
    rows += [[label, *map(percent, each.values()), ""] for label, each in rates(summary).items()]
    return table(rows)


def _states(summary: Evaluation) -> list[str]:
    """Return a table with a line for each of many states, which lists only its commonest actions."""
    known = rates(summary)
    rows = [["Rows by state", *known, "commonest actions"]]
    for state in summary.data_rates:
        actions = ", ".join(map(" ".join, commonest_actions(summary, state)))
        rows.append([state, *(percent(each[state]) for each in known.values()), actions])
    return table(rows, left=(0, len(known) + 1))


def commonest_actions(summary: Evaluation, state: str) -> list[tuple[str, str]]:
    """Return up to three actions that a state's rows got most often, each with its count as text."""
    ranked = sorted(summary.counts.items(), key=lambda item: -item[1][state])[:3]
    return [(action, f"{counts[state]:,.0f}") for action, counts in ranked if counts[state]]


def rates(summary: Evaluation) -> dict[str, dict[str, float]]:
    """Return the states' rates in the data and, if there is one, in the stated prior, by their labels."""
    stated = {"stated prior": summary.stated_rates} if summary.stated_rates else {}
    return {"rate in these rows" if summary.method == "latest" else "rate in the data": summary.data_rates} | stated


def _tests(summary: Evaluation, shown: Format) -> list[str]:
    if not summary.test_shares:
        return []
    rows = [["Tests ordered", "share of cases"], *([name, percent(p)] for name, p in summary.test_shares.items())]
    return [*table(rows), *paragraph(f"They cost {shown(summary.test_cost)} per row, which the figures above include.")]
