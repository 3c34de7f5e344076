"""The picture of one case whose state or action is a number: the belief, and the expected loss."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastloss.explain.quantity.plot import CasePlot
from leastloss.io.write import AnyPath
from leastloss.report.figures.panels import save_figure
from leastloss.report.figures.regions import COLOURS, style
from leastloss.report.formatting import escape_controls, loss_or_gain, number
from leastloss.utils import tr

_MOST_NAMES = 15
_BELIEF, _CHOSEN, _LIKELIHOOD, _OTHER = *COLOURS[:3], "0.6"


def save_case_plot(plot: CasePlot, path: AnyPath) -> None:
    """Draw the two side by side, and write them in the format that the path's suffix names."""
    with style():
        figure = Figure(figsize=(10, 4), layout="constrained")
        left, right = figure.subplots(1, 2)
        _draw_belief(left, plot)
        _draw_losses(right, plot)
        save_figure(figure, path)


def _draw_belief(axes: Axes, plot: CasePlot) -> None:
    answer = plot.answer
    if answer.estimates is None:
        assert answer.posterior is not None
        likeliest = dict(sorted(answer.posterior.items(), key=lambda pair: -pair[1])[:_MOST_NAMES])
        _draw_bars(axes, likeliest, [_BELIEF] * len(likeliest))
        axes.set_xlabel(tr("probability"))
        axes.set_title(tr("Belief"), loc="left")
        return
    top = 0.0
    if (density := plot.curves.get("posterior")) is not None:
        axes.fill_between(*density, color=_BELIEF, alpha=0.25, linewidth=0)
        axes.plot(*density, color=_BELIEF, label=tr("posterior"))
        top = float(np.quantile(density[1], 0.99))
        for value, chance in zip(*plot.bars or ((), ()), strict=True):  # a chance has no height among densities
            axes.plot([value, value], [0, top], color=_BELIEF, linewidth=4, solid_capstyle="butt")
            axes.annotate(
                " " + tr("{chance:.0%} at {value}", chance=chance, value=number(value, 4)), (value, top), va="bottom"
            )
    elif plot.bars is not None:
        values, chances = plot.bars
        width, top = 0.7 * np.diff(values).min(initial=np.ptp(values) or 1), float(chances.max())
        axes.bar(values, chances, width, color=_BELIEF, alpha=0.6, label=tr("posterior"))
    if "prior" in plot.curves:
        marker, (values, heights) = "o" if density is None else "", plot.curves["likelihood"]
        axes.plot(*plot.curves["prior"], color=_OTHER, marker=marker, markersize=4, label=tr("prior"))
        axes.plot(
            values, top * heights, "--", color=_LIKELIHOOD, marker=marker, markersize=4, label=tr("likelihood, scaled")
        )
        axes.legend(loc="upper center", ncols=3, fontsize=9)
    axes.set(ylim=(0, 1.25 * top), xlabel=escape_controls(answer.state or ""))
    axes.set_ylabel(tr("probability") if density is None else tr("density"))
    low, high = (number(answer.estimates[name] or 0, 4) for name in ("q10", "q90"))
    axes.set_title(tr("Belief: 80% from {low} to {high}", low=low, high=high), loc="left")


def _draw_losses(axes: Axes, plot: CasePlot) -> None:
    answer = plot.answer
    sign, noun = loss_or_gain(answer.gains)
    if isinstance(expected := answer.expected_loss, dict):
        ranked = sorted(expected, key=lambda name: (name != answer.action, expected[name]))[:_MOST_NAMES]
        colours = [_CHOSEN if name == answer.action else _OTHER for name in ranked]
        _draw_bars(axes, {name: sign * expected[name] for name in ranked}, colours)
        axes.set_xlabel(tr("expected {noun}", noun=noun))
        axes.set_title(escape_controls(tr("Action: {action}", action=answer.action)), loc="left")
        return
    assert plot.losses is not None
    actions, losses = plot.losses
    axes.plot(actions, sign * losses, color="0.25", marker="o" if len(actions) <= 40 else "", markersize=3)
    axes.plot([answer.action], [sign * expected], "o", color=_CHOSEN, markersize=8, clip_on=False)
    axes.set(xlabel=escape_controls(answer.choice_label), ylabel=tr("expected {noun}", noun=noun))
    title = tr(
        "Action: {name} = {value}; expected {noun} {amount}",
        name=answer.choice_label,
        value=number(float(answer.action)),
        noun=noun,
        amount=number(sign * expected, 4),
    )
    axes.set_title(escape_controls(title), loc="left")


def _draw_bars(axes: Axes, lengths: Mapping[str, float], colours: list[str]) -> None:
    bars = axes.barh(range(len(lengths)), list(lengths.values()), 0.6, color=colours)
    axes.bar_label(bars, [number(each, 4) for each in lengths.values()], padding=3)
    axes.set_yticks(range(len(lengths)), [escape_controls(str(name)) for name in lengths])
    axes.invert_yaxis()
    axes.margins(x=0.15)
