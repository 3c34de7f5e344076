"""An evaluation as text, and the phrases that the HTML report shares with it."""

from collections.abc import Callable, Mapping, Sequence

from leastloss.evaluation.coverage import Coverage
from leastloss.evaluation.summary import ChoiceFigures, Evaluation
from leastloss.evaluation.totals import Saving
from leastloss.report.formatting import (
    amount_format,
    loss_or_gain,
    number,
    paragraph,
    percent,
    prose,
    sections,
    span,
    table,
)
from leastloss.report.text import champion, measures, segments
from leastloss.report.text.requirements import requirement_lines
from leastloss.report.text.rule import rule_lines
from leastloss.utils import as_text, tr

Format = Callable[[float], str]
"""A formatter of amounts, from `amount_format`."""

MOST_STATES_ACROSS = 8
"""The most states that a table gives a column each."""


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
    title = tr("Gain") if summary.rule.gains else tr("Loss")
    headline = tr(
        "{title}: {mean} per row (95% interval {interval})",
        title=title if summary.method == "given" else tr("Held-out {noun}", noun=noun),
        mean=shown(sign * summary.loss),
        interval=span((sign * end for end in summary.interval), shown),
    )
    promised = shown(sign * summary.promised)
    return [
        *paragraph(headline, ""),
        *paragraph(method(summary)),
        *paragraph(method_reasons(summary, shown)),
        *paragraph(tr("The model promised {amount}, {outcome}.", amount=promised, outcome=promise(summary))),
    ]


def method(summary: Evaluation) -> str:
    """Return sentences that say which rows the loss was measured on."""
    trained_on, undecided = summary.trained_on, summary.undecided
    return prose(
        _measured_on(summary.method, summary.rows),
        tr("They are reweighted to the stated prior.") * bool(summary.stated_rates),
        tr("Left out: {rows:# row} that the policy was fitted on.", rows=trained_on) * bool(trained_on),
        tr("Left out: {rows:# row} with no action.", rows=undecided) * bool(undecided),
        summary.sampling,
    )


def _measured_on(method: str, rows: float) -> str:
    if method == "folds":
        return tr(
            "Measured on {rows:# row} that played no part in fitting, tuning or calibrating the model that decided "
            "them.",
            rows=rows,
        )
    if method == "groups":
        return tr(
            "Measured on {rows:# row}, held out by group, that played no part in fitting, tuning or calibrating the "
            "model that decided them.",
            rows=rows,
        )
    if method == "latest":
        return tr(
            "Measured on the latest {rows:# row}, which played no part in fitting, tuning or calibrating the model "
            "that decided them.",
            rows=rows,
        )
    return tr("Measured on the {rows:# row} given.", rows=rows)


def method_reasons(summary: Evaluation, shown: Format) -> str:
    """Return sentences on why the rows were held out so, with the other test's figure if there were two; or ""."""
    if summary.forward_loss is None or summary.folds_loss is None:
        return prose(*summary.method_notes)
    sign, _ = loss_or_gain(summary.rule.gains)
    order = tr("by {date!r}", date=summary.dated_by) if summary.dated_by else tr("in row order")
    if summary.method == "latest":
        folds = shown(sign * summary.folds_loss)
        forward = tr(
            "Tested forward {order}, as the rows drift: random folds show {amount}.", order=order, amount=folds
        )
        return prose(*summary.method_notes, forward)
    latest = shown(sign * summary.forward_loss)
    forward = tr("Tested forward {order}, the latest rows show {amount}.", order=order, amount=latest)
    return prose(*summary.method_notes, forward, tr("They drift, so the intervals are wider.") * summary.drifts)


def promise(summary: Evaluation) -> str:
    """Return a clause that says how the promised loss compares with the delivered one."""
    rounding = 1e-9 * abs(summary.promised)
    if summary.promised < summary.interval[0] - rounding:
        return tr("and delivers less: its probabilities are too hopeful for these rows")
    if summary.promised > summary.interval[1] + rounding:
        return tr("and does better than that")
    return tr("which is within the interval")


def baseline_names(summary: Evaluation) -> dict[str, str]:
    """Return the words for each baseline, by its key in `Evaluation.savings`."""
    return {
        "constant": _constant_name(summary),
        "likeliest": tr("acting on the likeliest state"),
        "mean": tr("acting on the mean"),
        "baseline": tr("your baseline") if summary.baseline_meets else tr("your baseline, which breaks a requirement"),
        "no_review": tr("no review"),
        "order_nothing": tr("ordering no test"),
        "order_everything": tr("ordering every test"),
    }


def _constant_name(summary: Evaluation) -> str:
    action = summary.constant_action
    action = action if isinstance(action, str) else number(action)
    if summary.constant_shares is None:
        return tr("always {action}, which breaks a requirement", action=action)
    if len(summary.constant_shares) > 1:
        shares = ", ".join(f"{action} {percent(share)}" for action, share in summary.constant_shares.items())
        return tr("{shares} by lot", shares=shares)
    if summary.rule.rules:
        return tr("always {action} if the rules allow", action=action)
    is_bounded = summary.choice and any(isinstance(summary.choice.written.get(side), str) for side in ("min", "max"))
    return tr("always {action} within bounds", action=action) if is_bounded else tr("always {action}", action=action)


def _rules(summary: Evaluation) -> list[str]:
    return _shares(tr("Rules applied"), summary.rule_shares)


def _shares(title: str, shares: Mapping[str, float]) -> list[str]:
    rows = [[name, percent(share)] for name, share in shares.items()]
    return table([[title, tr("share of cases")], *rows]) if rows else []


def _savings(summary: Evaluation, shown: Format) -> list[str]:
    (sign, noun), names = loss_or_gain(summary.rule.gains), baseline_names(summary)
    better = tr("extra gain") if summary.rule.gains else tr("saving")
    rows = [[tr("Compared with"), tr("its {noun}", noun=noun), better, tr("95% interval"), ""]]
    for name, saving in summary.savings.items():
        interval = "" if saving.same_actions else span(saving.interval, shown)
        loss = shown(sign * summary.baselines[name])
        rows.append([names[name], loss, shown(saving.mean), interval, verdict(name, saving)])
    return table(rows, left=(0, 4))


def verdict(name: str, saving: Saving) -> str:
    """Return the remark on the saving over a baseline, which is "" if the saving is proven."""
    if saving.same_actions:
        # Where all errors cost the same, the likeliest state is the policy, and not a rival to it.
        return tr("the same actions") if name in ("likeliest", "mean") else tr("no proven gain: the same actions")
    if saving.interval[1] < 0:
        return tr("no proven gain: it does better than the policy")
    return "" if saving.proven else tr("proof withheld") if saving.interval[0] > 0 else tr("no proven gain")


def _coverage(summary: Evaluation) -> list[str]:
    rows = [
        [tr("{level:.0%} range", level=band.level), percent(band.observed), span(band.interval, percent)]
        for band in summary.coverage
    ]
    heading = [tr("Coverage of {state}", state=summary.charts.state), tr("held the truth"), tr("95% interval")]
    return [*table([heading, *rows]), *paragraph(coverage_verdict(summary.coverage))] if rows else []


def coverage_verdict(bands: Sequence[Coverage]) -> str:
    """Return a sentence on any ranges that are too narrow, or "" if there are none."""
    if not (narrow := ", ".join(f"{band.level:.0%}" for band in bands if band.is_too_narrow)):
        return ""
    return tr("The model is surer than it should be on these rows. Ranges that hold too few: {levels}.", levels=narrow)


def choice_sentence(choice: ChoiceFigures) -> str:
    """Return a sentence on the numbers that were chosen."""
    mean, low, middle, high = (number(each, 4) for each in (choice.mean, choice.q10, choice.q50, choice.q90))
    return tr(
        "Chosen {name}: a mean of {mean} and a median of {middle}; from {low} to {high} in 80% of cases.",
        name=choice.name,
        mean=mean,
        middle=middle,
        low=low,
        high=high,
    )


def _what_was_done(summary: Evaluation) -> list[str]:
    if summary.choice:
        return paragraph(choice_sentence(summary.choice), "")
    if summary.coverage:
        return _shares(tr("Actions"), summary.action_shares)
    return _actions(summary) if len(summary.data_rates) <= MOST_STATES_ACROSS else _states(summary)


def _actions(summary: Evaluation) -> list[str]:
    """Return the confusion table: the count of rows by action and state."""
    rows = [[tr("Rows by action and state"), *summary.data_rates, tr("share of cases")]]
    for action, counts in summary.counts.items():
        rows.append([action, *(f"{count:,.0f}" for count in counts.values()), percent(summary.action_shares[action])])
    rows += [[label, *map(percent, each.values()), ""] for label, each in rates(summary).items()]
    return table(rows)


def _states(summary: Evaluation) -> list[str]:
    """Return a table with a line for each of many states, which lists only its commonest actions."""
    known = rates(summary)
    rows = [[tr("Rows by state"), *known, tr("commonest actions")]]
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
    label = tr("rate in these rows") if summary.method == "latest" else tr("rate in the data")
    return {label: summary.data_rates} | ({tr("stated prior"): summary.stated_rates} if summary.stated_rates else {})


def _tests(summary: Evaluation, shown: Format) -> list[str]:
    if not summary.test_shares:
        return []
    cost = tr("They cost {cost} per row, which the figures above include.", cost=shown(summary.test_cost))
    return [*_shares(tr("Tests ordered"), summary.test_shares), *paragraph(cost)]
