"""The report's charts, as SVG to be set inside a page. Titles and legends are the page's, where they can wrap."""

import hashlib
import io
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Concatenate, NamedTuple, ParamSpec

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from rich.cells import cell_len

from leastloss.evaluation.coverage import Coverage
from leastloss.evaluation.curves import LossCurve, ReliabilityBin
from leastloss.explain.model_summary import EvidenceTable
from leastloss.explain.quantity.effects import Effect
from leastloss.models.quantity.predictors import SEASON
from leastloss.report.figures.regions import COLOURS, style
from leastloss.report.formatting import day, escape_controls, loss_or_gain, number
from leastloss.utils import Floats, localised, tr

# About a phone's width, so that the text keeps its size there.
_WIDTH, _HEIGHT = 4.0, 2.7
_MOST_CATEGORIES, _MOST_STATES = 12, 4
_LABEL_WIDTH = 22
# The least of these is wide enough for a weak column to look weak.
_SCALES = (4, 9, 25, 100, 10_000, 1_000_000)
GREY = "#59636e"
# On a linear scale, chances this near to 0 or 1 are lost in a corner.
_SMALL_CHANCE, _LEAST_CHANCE = 0.05, 1e-5
_CHANCE_TICKS = (1e-5, 1e-4, 0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 0.9999, 0.99999)

Legend = list[tuple[str, str]]
"""A chart's labels, each with its colour, or with "" if it is only a remark."""
Arguments = ParamSpec("Arguments")


class Chart(NamedTuple):
    """A chart as inline SVG, with the legend that the page sets below it."""

    svg: Markup
    legend: Legend


def as_chart(draw: Callable[Concatenate[Axes, Arguments], Legend]) -> Callable[Concatenate[str, Arguments], Chart]:
    """Turn a function that draws on axes into one that takes the chart's name and returns the `Chart`."""

    @wraps(draw)
    def chart(name: str, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Chart:
        drawn = io.StringIO()
        with style(), matplotlib.rc_context({"svg.fonttype": "none", "axes.edgecolor": "#9aa4af"}):
            figure = Figure(figsize=(_WIDTH, _HEIGHT), layout="constrained")
            axes = figure.subplots()
            axes.tick_params(color="#9aa4af")
            legend = draw(axes, *arguments, **options)
            figure.savefig(drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return Chart(_inline(drawn.getvalue(), name), legend)

    return chart


def _inline(svg: str, name: str) -> Markup:
    """Return SVG without its style sheet, which would apply to the whole page, and with ids that no other chart has."""
    prefix = "c" + hashlib.sha256(f"{name}\n{svg}".encode(errors="replace")).hexdigest()[:8]
    svg = re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], flags=re.S)
    # Users' text lies between tags, already escaped, and is left alone.
    svg = re.sub(r"<[^>]+>", lambda tag: re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}-", tag[0]), svg)
    name = name if isinstance(name, Markup) else escape_controls(name)
    return Markup('<svg role="img" aria-label="{}"').format(name) + Markup(svg.removeprefix("<svg"))


@as_chart
def reliability(axes: Axes, bins: Sequence[ReliabilityBin]) -> Legend:
    """Draw a reliability diagram: how often the state was so, against the chance that the model gave it."""
    promised, observed = [b.promised for b in bins], [b.observed for b in bins]
    lows, highs = zip(*(b.interval for b in bins), strict=True) if bins else ((), ())
    is_extreme = sum(b.share for b in bins if not _SMALL_CHANCE < b.promised < 1 - _SMALL_CHANCE) > 0.1
    ends, remarks = (0.0, 1.0), []
    if is_extreme:
        ends = _log_odds_axes(axes, [*promised, *(rate for rate in observed if 0 < rate < 1)])
        remarks = [(tr("The scale is of log odds. A dot at its edge is a rate of 0% or 100%, or very near."), "")]
    else:
        axes.set(xlim=(-0.04, 1.04), ylim=(-0.05, 1.05))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    x, y, low, high = np.clip([promised, observed, lows, highs], *ends)
    axes.plot(ends, ends, color=GREY, linewidth=1, linestyle="--")
    axes.vlines(x, low, high, color=COLOURS[5])
    axes.scatter(x, y, [10 + 160 * b.share for b in bins], color=COLOURS[0], zorder=3, clip_on=False)
    axes.set(xlabel=tr("chance given"), ylabel=tr("how often it was so"))
    return [*_against_perfect(), *remarks]


def _against_perfect() -> Legend:
    return [(tr("cases, with a 95% interval"), COLOURS[0]), (tr("perfect"), GREY)]


def _log_odds_axes(axes: Axes, chances: Sequence[float]) -> tuple[float, float]:
    """Put both axes on a scale of log odds that holds these chances with room to spare, and return its ends."""
    low = max(min(chances) / 3, _LEAST_CHANCE / 2)
    high = 1 - max((1 - max(chances)) / 3, _LEAST_CHANCE / 2)
    ticks = [tick for tick in _CHANCE_TICKS if low <= tick <= high]
    if len(ticks) > 4:  # labels such as 99.99% would touch
        ticks = [tick for tick in _CHANCE_TICKS[1::2] if tick in ticks]
    axes.set(xscale="logit", yscale="logit", xlim=(low, high), ylim=(low, high))
    axes.minorticks_off()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"{100 * tick:g}%" for tick in ticks])
    return low, high


@as_chart
def coverage(axes: Axes, bands: Sequence[Coverage]) -> Legend:
    """Draw how often each range held the truth, against how often it should."""
    levels, (lows, highs) = [band.level for band in bands], zip(*(band.interval for band in bands), strict=True)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
    axes.vlines(levels, lows, highs, color=COLOURS[5])
    axes.scatter(levels, [band.observed for band in bands], 30, color=COLOURS[0], zorder=3)
    axes.set(xlim=(0.4, 1), ylim=(min(0.4, min(lows) - 0.03), 1.02), xlabel=tr("range"), ylabel=tr("held the truth"))
    axes.set_xticks(levels)
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return _against_perfect()


@as_chart
def effect(axes: Axes, curve: Effect, every: Sequence[Effect]) -> Legend:
    """Draw the mean state along one column, on a scale that holds `every` curve."""
    means = [mean for each in every for mean in (*each.means, each.blank) if mean is not None]
    low, high, line = min(means), max(means), np.array([*curve.means, *[curve.blank] * (curve.blank is not None)])
    margin, is_category = 0.05 * (high - low) or 1.0, curve.kind == "category"
    if is_category:
        centre = float(np.mean(curve.means))
        remarks = _draw_categories(axes, curve, {"": line - centre}, centre)
        axes.axvline(centre, color=GREY, linewidth=0.8)
    else:
        remarks = _draw_numbers(axes, curve, {"": line})
    (axes.set_xlim if is_category else axes.set_ylim)(low - margin, high + margin)
    plain_numbers(axes.xaxis if is_category else axes.yaxis, 3 if is_category else 4)
    return [(remark, "") for remark in [*remarks, *[tr("By day of the year.")] * (curve.part == SEASON)]]


@as_chart
def cost_ratio(axes: Axes, curve: LossCurve, gains: bool) -> Legend:
    """Draw the loss against the cost of one error, as a multiple of the stated cost."""
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks(curve.values[::2], [_multiple(value) for value in curve.values[::2]])
    axes.set_xlabel(tr("cost of the error, as a multiple of yours"))
    return _draw_curve(axes, curve, gains)


@as_chart
def share(axes: Axes, curve: LossCurve, gains: bool, label: str) -> Legend:
    """Draw the loss against a share of cases, such as a state's prior or the share reviewed."""
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda value, _: f"{number(100 * value, 4)}%")
    axes.set_xlabel(label)
    return _draw_curve(axes, curve, gains)


def _draw_curve(axes: Axes, curve: LossCurve, gains: bool) -> Legend:
    """Draw the policy's loss, with a dot at the stated value, and the losses of up to three constant actions."""
    (sign, noun), legend = loss_or_gain(gains), [(tr("the policy"), COLOURS[0])]
    loss = sign * np.array(curve.loss)
    axes.plot(curve.values, loss, color=COLOURS[0], linewidth=2.4, zorder=3)
    axes.plot(curve.stated, np.interp(curve.stated, curve.values, loss), "o", color=COLOURS[0], markersize=8, zorder=4)
    for colour, dashes, (action, line) in zip(COLOURS[1:], ("--", "-.", ":"), curve.constants.items(), strict=False):
        axes.plot(curve.values, sign * np.array(line), color=colour, linewidth=1.5, linestyle=dashes)
        legend.append((tr("always {action}", action=action), colour))
    # A constant action matters where it is the best one; elsewhere it may run off the chart.
    seen = [*curve.loss, *map(min, zip(*curve.constants.values(), strict=True))]
    if (span := max(seen) - min(seen)) > 0:
        axes.set_ylim(*sorted((sign * (min(seen) - 0.1 * span), sign * (max(seen) + 0.25 * span))))
    axes.set_ylabel(tr("{noun} per case", noun=noun))
    plain_numbers(axes.yaxis, 6)
    axes.grid(axis="y", color="#e8ebee")
    return legend


def plain_numbers(axis: Axis, count: int) -> None:
    """Give an axis about `count` ticks at round numbers, with no shared offset or multiplier."""
    axis.set_major_locator(MaxNLocator(count, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda x, _: f"{x + 0.0:g}" if abs(x) < 1e4 else number(x, 5))  # no comma in a year


def _multiple(value: float) -> str:
    return f"×{value:,.0f}" if value >= 1 else f"÷{1 / value:,.0f}"


def _odds(table: EvidenceTable, state: str | None) -> dict[str, Floats]:
    """Return the log odds of `state`, or else of the few states that move most, at each value of a column.

    Each is `(n_values,)`, with one more at the end if a blank is evidence.
    """
    logs = np.array([[*line, *([table.blank[s]] if table.blank else [])] for s, line in table.evidence.items()])
    centred = dict(zip(table.evidence, logs - logs.mean(axis=0), strict=True))
    if state is not None:
        return {state: 2 * centred[state]}
    moving = sorted(centred, key=lambda each: -np.abs(centred[each]).max(initial=0))[:_MOST_STATES]
    return {each: line for each, line in centred.items() if each in moving}


@as_chart
def evidence(axes: Axes, table: EvidenceTable, state: str | None) -> Legend:
    """Draw how each value of a column multiplies the odds of `state`, or of the states that move most."""
    lines = _odds(table, state)
    furthest = max(np.abs(line).max(initial=0) for line in lines.values())
    scale = next((scale for scale in _SCALES if math.log(scale) >= furthest), _SCALES[-1])
    end = math.log(scale)
    is_category = table.kind == "category"
    remarks = _draw_categories(axes, table, lines) if is_category else _draw_numbers(axes, table, lines)
    multiples = [1 / scale, 1, scale] if is_category else [scale**p for p in (-1, -0.5, 0, 0.5, 1)]
    (axes.xaxis if is_category else axes.yaxis).set_ticks(np.log(multiples), list(map(_multiple, multiples)))
    (axes.set_xlim if is_category else axes.set_ylim)(-1.08 * end, 1.08 * end)
    (axes.axvline if is_category else axes.axhline)(0, color=GREY, linewidth=0.8)
    return [*(zip(lines, COLOURS, strict=False) if state is None else ()), *((remark, "") for remark in remarks)]


def _draw_numbers(axes: Axes, table: EvidenceTable | Effect, lines: dict[str, Floats]) -> list[str]:
    """Draw lines such as `_odds` gives, and return any remarks for the legend."""
    axes.figure.figure.set_size_inches(0.92 * _WIDTH, 0.75 * _HEIGHT)
    values = np.array(table.values, float)
    # A few far values would squeeze the usual ones into a corner, so the points are then set at equal distances.
    is_ranked = len(values) > 3 and np.ptp(np.quantile(values, [0.2, 0.75])) < 0.12 * np.ptp(values)
    places = np.arange(len(values)) if is_ranked else values
    for colour, line in zip(COLOURS, lines.values(), strict=False):
        axes.plot(places, line[: len(values)], color=colour, linewidth=2, marker="o" if len(values) < 8 else "")
        if table.blank is not None:
            axes.axhline(line[-1], color=colour, linewidth=1.2, linestyle=":")
    plain_numbers(axes.xaxis, 4)
    if is_ranked:
        ticks = np.unique(np.linspace(0, len(values) - 1, 2 if table.kind == "date" else 4).round().astype(int))
        axes.set_xticks(ticks, [day(each) if table.kind == "date" else number(each, 3) for each in values[ticks]])
    elif table.kind == "date" and len(values):
        days = np.unique(np.quantile(values[[0, -1]], [0.15, 0.85]).round())  # there is room for two dates
        axes.set_xticks(days, list(map(day, days)))
    return [tr("The scale is uneven.")] * bool(is_ranked) + [tr("Dotted: a blank cell.")] * (table.blank is not None)


def _draw_categories(
    axes: Axes, table: EvidenceTable | Effect, lines: dict[str, Floats], origin: float = 0.0
) -> list[str]:
    """Draw the strongest of values such as `_odds` gives as bars from an origin, and return remarks for the legend."""
    names, logs = (
        [
            *(localised(v) if isinstance(v, str) else str(v) for v in table.values),
            *[tr("(blank)")] * (table.blank is not None),
        ],
        np.array(list(lines.values())),
    )
    kept = np.argsort(-np.abs(logs).max(axis=0), kind="stable")[:_MOST_CATEGORIES]
    kept = kept[np.argsort(logs[0, kept], kind="stable")]
    labels, thickness = [_wrapped(names[each]) for each in kept], 0.7 / len(lines)
    pitch = 0.36 if len(lines) > 1 or any("\n" in label for label in labels) else 0.24
    axes.figure.figure.set_size_inches(0.92 * _WIDTH, 0.5 + pitch * max(len(kept), 2))
    for index, line in enumerate(logs):
        places = np.arange(len(kept)) + ((len(lines) - 1) / 2 - index) * thickness
        axes.barh(places, line[kept], thickness, origin, color=COLOURS[index])
    axes.set_yticks(range(len(kept)), labels)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return [tr("The {kept} strongest of {count:,} values.", kept=len(kept), count=len(names))] * (
        len(kept) < len(names)
    )


def _wrapped(label: str) -> str:
    """Return a label wrapped to two lines at most. Hangul and its like are twice as wide as Latin letters."""
    label = escape_controls(label)
    width = max(_LABEL_WIDTH * len(label) // max(cell_len(label), len(label), 1), 2)
    # A line may end after an underscore, which names use for a space.
    return textwrap.fill(label.replace("_", "_ "), width, max_lines=2, placeholder="…").replace("_ ", "_")
