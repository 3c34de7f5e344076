"""The charts of a monitor's report: a figure in each period, with the periods of its alarms shaded."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from leastloss.monitoring.alarms import Alarm
from leastloss.monitoring.cases import BAND
from leastloss.monitoring.summary import JudgedFigures, Monitoring, PeriodFigures
from leastloss.report.figures.charts import GREY, Legend, as_chart, plain_numbers
from leastloss.report.figures.regions import COLOURS
from leastloss.report.formatting import escape_controls, loss_or_gain, number
from leastloss.report.text.monitoring import shown_actions
from leastloss.utils import Floats, tr

_ALARM, _USUAL_PSI, _MOST_MARKED = "#f6d9c2", 0.1, 40


@as_chart
def actions(axes: Axes, monitoring: Monitoring) -> Legend:
    """Draw the share of each common action, or the mean of the number that is chosen."""
    periods = monitoring.periods
    if monitoring.choice:
        _line(axes, _values(periods, lambda each: each.mean_action), COLOURS[0])
        return _over_time(axes, periods, lambda _: True)
    names = shown_actions(monitoring, len(COLOURS) - 2)
    for name, colour in zip(names, COLOURS, strict=False):
        _line(axes, np.array([each.action_shares.get(name, 0) for each in periods]), colour)
    axes.set_ylim(-0.03, 1.03)
    return [*zip(names, COLOURS, strict=False), *_over_time(axes, periods, lambda _: True, is_share=True)]


@as_chart
def expected(axes: Axes, monitoring: Monitoring) -> Legend:
    """Draw the loss that the policy expects of all the cases."""
    sign, _ = loss_or_gain(monitoring.gains)
    _line(axes, sign * _values(monitoring.periods, lambda each: each.expected_loss), COLOURS[0])
    _with_zero(axes)
    return _over_time(axes, monitoring.periods, lambda _: True)


@as_chart
def real(axes: Axes, monitoring: Monitoring) -> Legend:
    """Draw the real loss of the judged cases with its interval, and what was expected of them."""
    (sign, _), periods = loss_or_gain(monitoring.gains), monitoring.periods
    lows, highs = (sign * _judged(periods, lambda each, end=end: each.interval[end]) for end in (0, 1))  # type: ignore[misc]
    axes.vlines(range(len(periods)), lows, highs, color=COLOURS[5])
    legend = _against(axes, *(sign * _judged(periods, each) for each in (lambda j: j.loss, lambda j: j.expected_loss)))
    _with_zero(axes)
    return [(tr("95% interval"), COLOURS[5]), *legend, *_over_time(axes, periods, _is_of_outcomes)]


@as_chart
def calibration(axes: Axes, monitoring: Monitoring) -> Legend:
    """Draw how often the judged cases were in the rare state, or within their ranges, and how often they should be."""
    periods, state = monitoring.periods, monitoring.rare_state
    happened = _judged(periods, lambda each: each.rates[state] if state else each.coverage)
    legend = _against(axes, happened, _judged(periods, lambda each: each.expected_rates[state] if state else BAND))
    _with_zero(axes)
    return [*legend, *_over_time(axes, periods, _is_of_outcomes, is_share=True)]


@as_chart
def stability(axes: Axes, monitoring: Monitoring, name: str) -> Legend:
    """Draw one column's stability index, with a dot where it has moved beyond chance."""
    periods = monitoring.periods
    axes.figure.figure.set_size_inches(3.7, 1.7)
    indices, beyond = (
        np.array([getattr(each.stability[name], f) for each in periods]) for f in ("psi", "beyond_chance")
    )
    axes.plot(indices, color=COLOURS[0], linewidth=1.6, marker="." if len(periods) == 1 else "")
    axes.plot(np.flatnonzero(beyond), indices[beyond], "o", color=COLOURS[1], markersize=4)
    axes.axhline(_USUAL_PSI, color=GREY, linewidth=0.8, linestyle=":")
    axes.set_ylim(0, max(2.5 * _USUAL_PSI, 1.1 * indices.max()))
    _over_time(axes, periods, lambda alarm: name in alarm.columns)
    plain_numbers(axes.yaxis, 3)
    return []


def _is_of_outcomes(alarm: Alarm) -> bool:
    return alarm.kind not in ("feed", "shift")


def _values(periods: Sequence[PeriodFigures], of: Callable[[PeriodFigures], float | None]) -> Floats:
    return np.array(list(map(of, periods)), float)


def _judged(periods: Sequence[PeriodFigures], of: Callable[[JudgedFigures], float | None]) -> Floats:
    return _values(periods, lambda each: of(each.judged) if each.judged else None)


def _line(axes: Axes, values: Floats, colour: str) -> None:
    axes.plot(values, color=colour, linewidth=1.8, marker="o", markersize=3.5 if len(values) <= _MOST_MARKED else 1)


def _against(axes: Axes, happened: Floats, promised: Floats) -> Legend:
    axes.plot(promised, color=GREY, linewidth=1.4, linestyle="--", marker="_")
    _line(axes, happened, COLOURS[0])
    return [(tr("real"), COLOURS[0]), (tr("expected"), GREY)]


def _with_zero(axes: Axes) -> None:
    """Let the scale reach 0, so that noise does not fill the chart."""
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, 0) * 1.05, max(high, 0) * 1.05 or (low == 0) * 1.0)


def _over_time(
    axes: Axes, periods: Sequence[PeriodFigures], is_shown: Callable[[Alarm], bool], is_share: bool = False
) -> Legend:
    """Name the first, a middle and the last period, and shade those that have an alarm which `is_shown`."""
    ticks = sorted({0, (len(periods) - 1) // 2, len(periods) - 1})
    axes.set_xticks(ticks, [escape_controls(periods[each].period)[:12] for each in ticks])
    if len(periods) > 8:
        labels = axes.get_xticklabels()
        labels[0].set_horizontalalignment("left")
        labels[-1].set_horizontalalignment("right")
    axes.set_xlim(-0.5, len(periods) - 0.5)
    plain_numbers(axes.yaxis, 5)
    if is_share:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(lambda value, _: f"{number(100 * value, 4)}%")
    axes.grid(axis="y", color="#e8ebee")
    has_alarm = [any(is_shown(alarm) and alarm.seen_in == each.period for alarm in each.alarms) for each in periods]
    edges = np.flatnonzero(np.diff([0, *has_alarm, 0])).reshape(-1, 2) - 0.5
    for start, end in edges:
        axes.axvspan(start, end, color=_ALARM, linewidth=0, zorder=0)
    return [(tr("alarm"), _ALARM)] * bool(len(edges))
