"""An evaluation's segments as tables, for the terminal and the report."""

from collections.abc import Callable, Iterator

from rich.cells import cell_len

from leastloss.evaluation.by_segment.figures import FEWEST_ROWS, ActionRatio, SegmentFigures
from leastloss.evaluation.summary import Evaluation
from leastloss.report.formatting import WIDTH, loss_or_gain, number, paragraph, span, table
from leastloss.report.text.measures import NAMES, Rows, measure, measure_span, rate
from leastloss.utils import Message, localised, tr

Cell = tuple[str, str]
"""A figure, and what the report puts beneath it, such as its interval."""
Columns = list[tuple[str, list[Cell]]]
"""The heading of each column, with its cell in each segment."""
_MOST_IN_TERMINAL, _MOST_IN_REPORT = 3, 6
_LONG_LABEL = 30
"""What a user's label has beyond this width does not split a table, as each half would repeat it."""
_SHORT_NAMES = {"ppv": Message("PPV"), "npv": Message("NPV")}


def segment_lines(summary: Evaluation, shown: Callable[[float], str]) -> list[list[str]]:
    """Return the terminal's tables, with a line for each segment, and the remarks on them."""
    if not summary.segments:
        return []
    rows, loss = loss_columns(summary, shown)[:2]
    intervals = (tr("95% interval")), [(interval, "") for _, interval in loss[1]]
    tables = _side_by_side(summary, [rows, loss, intervals], action_columns(summary, _MOST_IN_TERMINAL))
    errors = error_columns(summary, _MOST_IN_TERMINAL - 1) + measure_columns(summary)[:1]
    tables += _side_by_side(summary, calibration_columns(summary, _MOST_IN_TERMINAL - 1), errors)
    tables[-1] += paragraph(" ".join(remarks(summary, _MOST_IN_TERMINAL)))
    return tables


def _side_by_side(summary: Evaluation, left: Columns, right: Columns) -> list[list[str]]:
    """Return one table of both sets of columns, or a table of each if one would be too wide."""
    rows = _plain(summary, left + right)
    excess = max(0, *(cell_len(row[0]) - _LONG_LABEL for row in rows))
    fits = max(map(cell_len, table(rows))) - excess <= WIDTH
    return [table(_plain(summary, each)) for each in ([left + right] if fits else [left, right]) if each]


def _plain(summary: Evaluation, columns: Columns) -> Rows:
    heading = [tr("By {name}", name=summary.by), *(title for title, _ in columns)]
    return [heading, *([label, *(each[row][0] for _, each in columns)] for row, label in enumerate(labels(summary)))]


def report_tables(summary: Evaluation, shown: Callable[[float], str]) -> list[tuple[str, Columns]]:
    """Return the report's tables, each with the sentence that introduces it."""
    of_calibration = (
        tr("How often each range held the true number.")
        if summary.coverage
        else tr("The rate that the model promised and the rate that was seen, and how often it erred in each state.")
    )
    tables = [
        (
            tr("What each segment's cases cost, and what was done with them."),
            loss_columns(summary, shown) + action_columns(summary),
        ),
        (of_calibration, calibration_columns(summary) + error_columns(summary)),
        (tr("The measures within each segment."), measure_columns(summary)),
    ]
    return [(sentence, columns) for sentence, columns in tables if columns]


def labels(summary: Evaluation) -> list[str]:
    """Return each segment's label, with a star if it is small."""
    return [localised(label) + " *" * each.is_small for label, each in summary.segments.items()]


def miscalibrated(summary: Evaluation) -> list[str]:
    """Return the labels of the segments, but for small ones, in which a promised rate is outside its interval."""
    return [
        localised(label)
        for label, segment in summary.segments.items()
        if not segment.is_small
        and any(not each.interval[0] <= each.promised <= each.interval[1] for each in segment.calibration.values())
    ]


def loss_columns(summary: Evaluation, shown: Callable[[float], str]) -> Columns:
    """Return the columns of rows and of the loss, and of the mean number if one is chosen."""
    (sign, noun), segments = loss_or_gain(summary.rule.gains), summary.segments.values()
    losses = [(shown(sign * each.loss), span((sign * end for end in each.interval), shown)) for each in segments]
    return [
        ((tr("rows")), [(f"{each.rows:,.0f}", rate(each.share)) for each in segments]),
        (localised(noun), losses),
    ]


def action_columns(summary: Evaluation, most: int = _MOST_IN_REPORT) -> Columns:
    """Return each action's share and its ratio, unless the actions are more than `most`; or the mean number chosen."""
    segments, columns = summary.segments.values(), Columns()
    if summary.choice:
        means = [(number(each.mean_choice or 0.0, 4), "") for each in segments]
        return [((tr("mean {name}", name=summary.choice.name)), means)]
    for action in summary.action_shares if len(summary.action_shares) <= most else ():
        columns.append((action, [(rate(each.action_shares[action]), "") for each in segments]))
        if any(action in each.action_ratios for each in segments):
            ratios = [_ratio(label, each.action_ratios[action]) for label, each in summary.segments.items()]
            columns.append(((tr("ratio")), ratios))
    return columns


def _ratio(label: str, found: ActionRatio) -> Cell:
    return f"{found.ratio:.2f}", "" if label == found.reference else span(found.interval, "{:.2f}".format)


def calibration_columns(summary: Evaluation, most: int = _MOST_IN_REPORT // 2) -> Columns:
    """Return the rates that were promised and seen, unless the states are more than `most`; or the ranges' coverage."""
    segments, columns = summary.segments.values(), Columns()
    names = [summary.positive_state] if summary.positive_state else list(next(iter(segments)).calibration)
    for name in names if summary.coverage or len(names) <= most else ():
        found = [each.calibration[name] for each in segments]
        observed = [(rate(each.observed), span(each.interval, rate)) for each in found]
        if summary.coverage:
            columns.append(((tr("in the {level} range", level=name)), observed))
        else:
            promised = [(rate(each.promised), "") for each in found]
            columns += [((tr("{state} promised", state=name)), promised), ((tr("observed")), observed)]
    return columns


def error_columns(summary: Evaluation, most: int = _MOST_IN_REPORT // 2) -> Columns:
    """Return each state's error rate, unless the states are more than `most`."""

    def cell(segment: SegmentFigures, state: str) -> Cell:
        interval = segment.error_intervals.get(state)
        return rate(segment.error_rates[state]), span(interval, rate) if interval else ""

    states = next(iter(summary.segments.values())).error_rates
    return [
        ((tr("errors in {state}", state=state)), [cell(each, state) for each in summary.segments.values()])
        for state in states
        if len(states) <= most
    ]


def measure_columns(summary: Evaluation) -> Columns:
    """Return the measures that the error rates do not already give, with the AUC first."""
    return [
        (
            localised((NAMES | _SHORT_NAMES)[name]),
            [
                (measure(name, each.measures[name]), measure_span(name, each.measure_intervals.get(name)))
                for each in summary.segments.values()
            ],
        )
        for name in summary.measures
        if name not in ("gini", "sensitivity", "specificity")
    ]


def remarks(summary: Evaluation, most: int = _MOST_IN_REPORT) -> Iterator[str]:
    """Yield the sentences that explain tables with at most so many actions."""
    segments = summary.segments.values()
    if any(each.action_ratios for each in segments) and len(summary.action_shares) <= most:
        yield (tr("A ratio is the action's share over its share in the segment that gets it most."))
    if any(each.is_small for each in segments):
        yield (tr("* Fewer than {rows} rows: too few to judge, or to compare others with.", rows=FEWEST_ROWS))
    if len(summary.action_shares) > most or len(summary.data_rates) > max(most // 2, 2):
        yield (tr("The JSON has the figures of every action and state."))
