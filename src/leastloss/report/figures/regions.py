"""The plot of decision regions over one or two numbers, and the style that all figures share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.resources import as_file, files
from itertools import count
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgb
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from leastloss.explain.region_plot import RegionPlot
from leastloss.report.formatting import escape_controls, number
from leastloss.utils import Flags, Floats, tr

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F", "#000000")
_MOST_LINES, _LEGEND_WIDTH, _LEAST_AXES_WIDTH = 6, 150, 330
_OTHER_SCRIPTS = ("Noto Sans CJK KR", "Malgun Gothic", "Apple SD Gothic Neo", "Microsoft YaHei", "PingFang SC")


def draw_regions(panel: SubFigure, plot: RegionPlot) -> None:
    """Draw the decision regions, with their legend."""
    axes = panel.subplots()
    legend = _draw_line(axes, plot) if len(plot.axes) == 1 else _draw_plane(axes, plot)
    axes.set_xlabel(escape_controls(plot.names[0]))
    axes.set_title(_title(plot), loc="left")
    labels = ["\n".join(wrapped(label, _LEGEND_WIDTH, 10)) for _, label in legend]
    axes.legend([handle for handle, _ in legend], labels, loc="upper left", bbox_to_anchor=(1, 1))


@contextmanager
def style() -> Iterator[None]:
    """Apply the figures' style: fonts that have Hangul, and users' text as text, so that $...$ is no formula."""
    settings: Any = {
        "font.family": _fonts(),
        "font.size": 10,
        "text.parse_math": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 11,
        "legend.frameon": False,
        "svg.hashsalt": "leastloss",
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # one warning per character; the box says it
        yield


@cache
def _fonts() -> list[str]:
    """Register the font that ships in the package, and return the font families to try, in order."""
    with as_file(files("leastloss") / "data" / "NanumGothic.ttf") as path:
        font_manager.fontManager.addfont(path)
    installed = set(font_manager.fontManager.get_font_names())
    return ["DejaVu Sans", "NanumGothic", *(name for name in _OTHER_SCRIPTS if name in installed)]


@lru_cache(maxsize=4096)
def text_width(text: str, size: float) -> float:
    """Return a line's width in points, with a little to spare for the rounding of glyphs to pixels."""
    return (
        1.04 * text_to_path.get_text_width_height_descent(text, font_manager.FontProperties(size=size), ismath=False)[0]
    )


def wrapped(text: str, width: float, size: float) -> list[str]:
    """Return a text in lines of at most this width. They end at a space or an underscore where they can."""
    lines, rest = list[str](), escape_controls(text)
    while rest and len(lines) < _MOST_LINES:
        end = min(len(rest), int(width / 3))
        while end > 1 and (taken := text_width(rest[:end], size)) > width:
            end = max(min(end - 1, int(end * width / taken) + 1), 1)
        if end < len(rest):
            end = max(rest.rfind(" ", 0, end + 1), rest.rfind("_", 0, end)) + 1 or end
        lines.append(rest[:end].rstrip())
        rest = rest[end:].lstrip()
    return [*lines[:-1], lines[-1][:-1] + "…"] if rest else lines


def _title(plot: RegionPlot) -> str:
    risk, gains = plot.overview.bayes_risk, plot.overview.rule.gains
    if risk is None:
        return tr("Decision regions")
    sign, noun = (-1, tr("expected gain")) if gains else (1, tr("Bayes risk"))
    if plot.overview.plan:
        return tr("Decision regions; {noun} {amount}, before tests' costs", noun=noun, amount=number(sign * risk, 4))
    return tr("Decision regions; {noun} {amount}", noun=noun, amount=number(sign * risk, 4))


def _colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def action_colours(plot: RegionPlot) -> dict[str, str]:
    """Return each action's colour: that of the one state which it suits, or a spare one."""
    spare = count(len(plot.overview.prior))
    indices = (int(wrong.argmin()) if (~wrong).sum() == 1 else next(spare) for wrong in plot.errors)
    return dict(zip(plot.actions, map(_colour, indices), strict=True))


def _tints(plot: RegionPlot) -> list[tuple[float, float, float]]:
    """Return a pale form of each action's colour, as RGB."""
    return [tuple(0.86 + 0.14 * np.array(to_rgb(colour))) for colour in action_colours(plot).values()]


def _action_legend(plot: RegionPlot) -> list[tuple[Any, str]]:
    tints = _tints(plot)
    return [
        (Patch(facecolor=tints[action], edgecolor="0.6"), tr("action: {action}", action=plot.actions[action]))
        for action in np.unique(plot.chosen[plot.chosen >= 0])
    ]


def _state_legend(plot: RegionPlot) -> list[tuple[Any, str]]:
    return [
        (Line2D([], [], color=_colour(i)), tr("state: {state}", state=state))
        for i, state in enumerate(plot.overview.prior)
    ]


def _draw_line(axes: Axes, plot: RegionPlot) -> list[tuple[Any, str]]:
    """Draw the regions and the states' densities along one number, and return the legend's handles and labels."""
    (x,), overview = plot.axes, plot.overview
    assert plot.heights is not None
    pad = 0.5 * overview.is_count
    left, right, tints = x[0] - pad, x[-1] + pad, _tints(plot)
    marks: list[tuple[float, str, str]] = []
    for region in overview.regions or ():
        low = left if region.low is None else max(region.low - pad, left)
        high = right if region.high is None else min(region.high + pad, right)
        if low < high:
            axes.axvspan(low, high, color=tints[plot.actions.index(region.action)], linewidth=0, zorder=0)
            if low > left:
                marks.append((low, number(low, 4) if not pad else tr("{count:g} up", count=low + pad), "-"))
    for state, heights in enumerate(plot.heights):
        wrong = plot.errors[plot.chosen, state] & (plot.chosen >= 0)
        _draw_density(axes, x, heights, wrong, _colour(state), overview.is_count)
    if overview.rules and (cut := overview.rules.get("cut")) and cut.regions and cut.regions[1].low is not None:
        marks.append((cut.regions[1].low - pad, tr("your cut, {value}", value=number(cut.regions[1].low, 4)), "--"))
    _draw_marks(axes, marks, left, right)
    axes.set(xlim=(left, right), ylim=(0, 1.15 * np.nanmax(plot.heights)), ylabel=tr("prior × likelihood"))
    axes.xaxis.set_major_locator(MaxNLocator(integer=overview.is_count, steps=[1, 2, 5, 10]))
    return [*_state_legend(plot), *_action_legend(plot), (Patch(facecolor="0.6"), tr("shaded: errors"))]


def _draw_density(axes: Axes, x: Floats, heights: Floats, wrong: Flags, colour: str, is_count: bool) -> None:
    """Draw a state's density, shaded where the action is `wrong`. The three arrays are `(n_points,)`."""
    if is_count:
        edges = np.concatenate([[x[0] - 0.5], (x[1:] + x[:-1]) / 2, [x[-1] + 0.5]])
        axes.stairs(heights, edges, color=colour, linewidth=1.6)
        axes.stairs(heights * wrong, edges, color=colour, fill=True, alpha=0.5, linewidth=0)
    else:
        axes.plot(x, heights, color=colour)
        axes.fill_between(x, heights, where=wrong, color=colour, alpha=0.5, linewidth=0)


def _draw_marks(axes: Axes, marks: list[tuple[float, str, str]], left: float, right: float) -> None:
    """Draw a labelled vertical line at each place. One that would cross another's label stops short, beneath it."""
    per_point, labelled = (right - left) / _LEAST_AXES_WIDTH, list[tuple[float, int]]()
    for at, label, dashes in sorted(marks):
        width = per_point * text_width(f" {label}", 9)
        is_flipped = at + width > right
        start = at - width * is_flipped
        step = max((step + 1 for end, step in labelled if end > start), default=0) % _MOST_LINES
        labelled.append((start + width, step))
        height, side = 0.99 - 0.06 * step, "right" if is_flipped else "left"
        axes.axvline(at, ymax=height, color="0.25", linewidth=0.9, linestyle=dashes)
        axes.text(
            at, height, f" {label} ", transform=axes.get_xaxis_transform(), ha=side, va="top", fontsize=9, clip_on=True
        )


def _draw_plane(axes: Axes, plot: RegionPlot) -> list[tuple[Any, str]]:
    """Draw the regions and the states' contours over two numbers, and return the legend's handles and labels."""
    x, y = plot.axes
    chosen = np.ma.masked_less(plot.chosen, 0)
    colours = ListedColormap(_tints(plot))
    axes.pcolormesh(x, y, chosen, cmap=colours, vmin=-0.5, vmax=len(plot.actions) - 0.5, rasterized=True)
    for action in np.unique(chosen.compressed())[1:]:
        axes.contour(x, y, (plot.chosen == action).astype(float), [0.5], colors="0.25", linewidths=0.9)
    axes.set_ylabel(escape_controls(plot.names[1]))
    if plot.heights is None:
        return _action_legend(plot)
    for state, heights in enumerate(plot.heights):
        if (top := np.nanmax(heights)) > 0:  # for a normal, these levels hold 90%, 50% and 10% of the state
            axes.contour(x, y, heights, top * np.array([0.1, 0.5, 0.9]), colors=_colour(state), linewidths=1.2)
    return [*_state_legend(plot), *_action_legend(plot)]
