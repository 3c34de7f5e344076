"""The picture that `show` draws: panels of decision regions, of the ROC curve and of the plan."""

import io
from pathlib import Path

from matplotlib.figure import Figure, SubFigure

from leastloss.explain.overview import Overview
from leastloss.explain.region_plot import RegionPlot
from leastloss.io.write import AnyPath, atomic_write
from leastloss.report.figures.plan import PlanDrawing
from leastloss.report.figures.regions import COLOURS, action_colours, draw_regions, style
from leastloss.report.formatting import escape_controls
from leastloss.report.text.overview import RULE_NAMES, roc_area
from leastloss.theory.plans.tree import Plan
from leastloss.utils import InputError, localised, tr

_POINTS = 72  # in an inch
_ROC_INCHES, _LONGEST_NAME = 4.2, 24
_DPI, _MOST_PIXELS, _MOST_PIXELS_ACROSS = 130, 40_000_000, 30_000


def save_plot(overview: Overview, regions: RegionPlot | None, plan: Plan | None, path: AnyPath) -> None:
    """Draw any plan, above any regions and ROC curve, and write them in the format that the path's suffix names."""
    is_plane = regions is not None and len(regions.axes) == 2
    widths = [7.5 if is_plane else 8.0] * bool(regions) + [_ROC_INCHES] * bool(overview.roc)
    with style():
        tree = plan and PlanDrawing(plan, overview.rule.gains)
        upper, lower = tree.height / _POINTS if tree else 0, (5.2 if is_plane else 4.2) * bool(widths)
        width, height = max(sum(widths), tree.width / _POINTS if tree else 0), upper + lower
        figure = Figure(figsize=(width, height), layout="constrained" if widths else None)
        if tree:
            axes = figure.add_axes((0, lower / height, 1, upper / height))
            tree.draw(axes, width * _POINTS, action_colours(regions) if regions else None)
            axes.set_in_layout(False)
        if widths:
            grid = figure.add_gridspec(
                2,
                len(widths) + 1,
                height_ratios=[upper + 1e-6, lower],
                width_ratios=[*widths, width - sum(widths) + 1e-6],
            )
            if regions:
                draw_regions(figure.add_subfigure(grid[1, 0], facecolor="none"), regions)
            if overview.roc:
                _draw_roc(figure.add_subfigure(grid[1, -2], facecolor="none"), overview)
        dpi = min(_DPI, (_MOST_PIXELS / width / height) ** 0.5, _MOST_PIXELS_ACROSS / max(width, height))
        save_figure(figure, path, dpi)


def save_figure(figure: Figure, path: AnyPath, dpi: float = _DPI) -> None:
    """Write a figure atomically, in the format that the path's suffix names."""
    if (suffix := Path(path).suffix.lower().removeprefix(".")) not in ("png", "svg", "pdf"):
        raise InputError(
            "bad_value", "{path}: a plot cannot be written in that format. End the name in .png, .svg or .pdf."
        ).format(path=path)
    figure.savefig(drawn := io.BytesIO(), format=suffix, dpi=dpi)
    with atomic_write(path) as file:
        file.write(drawn.getbuffer())


def _draw_roc(panel: SubFigure, overview: Overview) -> None:
    """Draw the ROC curve with each rule's point. The marks differ in size, so that all show where they coincide."""
    assert overview.roc is not None
    roc, axes = overview.roc, panel.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=0.9, linestyle="--")
    axes.plot(*zip(*roc.curve, strict=True), color="0.25")
    for (name, point), marker, size, colour in zip(roc.rules.items(), "sDox", (12, 8, 6, 9), COLOURS, strict=False):
        fill = colour if name == "least_loss" else "none"
        axes.plot(*point, marker, markersize=size, color=colour, mfc=fill, mew=1.5, label=localised(RULE_NAMES[name]))
    state = escape_controls(roc.state)
    state = state if len(state) <= _LONGEST_NAME else state[: _LONGEST_NAME - 1] + "…"
    axes.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), aspect="equal")
    axes.set(xlabel=tr("false alarms"), ylabel=tr("{state} caught", state=state))
    title = [
        tr("ROC; area {area}", area=roc_area(overview)),
        *[tr("from one result of each column")] * bool(overview.plan),
    ]
    axes.set_title("\n".join(title), loc="left")
    if roc.rules:
        axes.legend(loc="lower right", fontsize=9, labelspacing=0.7)
