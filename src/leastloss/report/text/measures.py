"""The measures and the risk grades in words: a line or two for the terminal, and tables for the report."""

from leastloss.evaluation.bootstrap import Interval
from leastloss.evaluation.summary import Evaluation
from leastloss.report.formatting import number, paragraph, percent, span
from leastloss.utils import Message, localised, tr

Rows = list[list[str]]
"""The cells of a table, with its heading first."""

NAMES = {
    "auc": Message("AUC"),
    "gini": Message("Gini"),
    "ks": Message("KS"),
    "brier": Message("Brier score"),
    "sensitivity": Message("Sensitivity"),
    "specificity": Message("Specificity"),
    "ppv": Message("Positive predictive value"),
    "npv": Message("Negative predictive value"),
    "net_benefit": Message("Net benefit"),
}
_MEANINGS = {
    "auc": Message("How often a positive case is given a higher chance than a negative one. Guessing gets 0.5."),
    "gini": Message("Twice the AUC, less 1."),
    "ks": Message("The most by which any cut-off flags a greater share of positive cases than of negative ones."),
    "brier": Message("The mean squared error of the chances. Less is better."),
    "sensitivity": Message("The share of positive cases that are flagged."),
    "specificity": Message("The share of negative cases that are not."),
    "ppv": Message("The share of flagged cases that are positive."),
    "npv": Message("The share of the other cases that are negative."),
    "net_benefit": Message(
        "True positives per case, less false ones weighed by what is at stake. Flagging none gets 0."
    ),
}
NO_VALUE = "–"


def cells(*items: object) -> list[str]:
    """Return a row of a table as text, in the current language."""
    return [localised(item) if isinstance(item, str) else str(item) for item in items]


def rate(share: float | None) -> str:
    """Return a share as a percentage. One that is 0 or 1 but for rounding is shown as that."""
    return NO_VALUE if share is None else percent(round(share, 12))


def measure(name: str, value: float | None) -> str:
    """Return a measure's value as its field writes it."""
    if value is None or name in ("sensitivity", "specificity", "ppv", "npv"):
        return rate(value)
    is_small = name in ("brier", "net_benefit") and 0 < abs(value) < 0.01
    return number(value, 2) if is_small or 0.999 < value < 1 else f"{round(value, 3) + 0.0:.3f}"


def measure_span(name: str, interval: Interval | None) -> str:
    """Return a measure's interval as text, or "" if it has none."""
    return span(interval, lambda end: measure(name, end)) if interval else ""


def measure_lines(summary: Evaluation) -> list[str]:
    """Return a line on how well the chances rank, and one on the errors if there are two actions."""
    if not (interval := measure_span("auc", summary.measure_intervals.get("auc"))):
        return []
    shown = {name: measure(name, value) for name, value in summary.measures.items()}
    ranking = tr(
        "Measures for {state}: AUC {auc} (95% interval {interval}), Gini {gini}, KS {ks}, Brier {brier}",
        state=summary.positive_state,
        auc=shown["auc"],
        interval=interval,
        gini=shown["gini"],
        ks=shown["ks"],
        brier=shown["brier"],
    )
    if not summary.positive_action:
        return paragraph(ranking, "")
    errors = tr(
        "Sensitivity {sensitivity}, specificity {specificity}, PPV {ppv}, NPV {npv}, net benefit {benefit}",
        sensitivity=shown["sensitivity"],
        specificity=shown["specificity"],
        ppv=shown["ppv"],
        npv=shown["npv"],
        benefit=shown["net_benefit"],
    )
    return paragraph(ranking, "") + paragraph(errors)


def measure_table(summary: Evaluation) -> Rows:
    """Return each measure with its interval and its meaning."""
    intervals = summary.measure_intervals
    rows = [
        cells(NAMES[name], measure(name, value), measure_span(name, intervals.get(name)), _MEANINGS[name])
        for name, value in summary.measures.items()
    ]
    return [cells(tr("Measure"), tr("Value"), tr("95% interval"), tr("Meaning")), *rows]


def grade_table(summary: Evaluation) -> Rows:
    """Return each grade's cases, with the rate that was promised and the rate that was seen."""
    heading = cells(tr("Grade"), tr("Chance"), tr("Rows"), tr("Share of cases"))
    heading += cells(tr("Promised"), tr("Observed"), tr("95% interval"), tr("Captured"))
    rows = [
        cells(each.grade, span((each.low, each.high), lambda end: f"{end * 100:g}%"), f"{each.rows:,.0f}")
        + cells(*map(rate, (each.share, each.promised, each.observed)), span(each.interval, rate), rate(each.captured))
        for each in summary.grades
    ]
    return [heading, *rows]
