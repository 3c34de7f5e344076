"""The charts of a problem whose state or action is a number: the belief, and the expected loss."""

from collections.abc import Iterator

import numpy as np

from leastloss.explain.quantity.plot import CasePlot
from leastloss.report.formatting import number, percent
from leastloss.utils import Floats, Message
from leastloss.web.beliefs.drawing import Drawing, DrawnAxis, Views


def number_drawings(plot: CasePlot, views: Views) -> Iterator[Drawing]:
    """Yield the belief if the state is a number, and the expected loss if the action is one."""
    if plot.answer.state:
        yield _belief(plot, views)
    if plot.losses is not None:
        yield _losses(plot, *plot.losses, views)


def _belief(plot: CasePlot, views: Views) -> Drawing:
    answer, density = plot.answer, plot.curves.get("posterior")
    values, heights = density or plot.bars or (np.zeros(1), np.ones(1))
    gap = 0 if density else float(np.diff(values).min(initial=np.ptp(values) or 1))
    top = float(np.quantile(heights, 0.99) if density else heights.max())
    is_whole = not density and bool((values % 1 == 0).all())
    drawing = Drawing(
        Message("Belief about {state}", state=answer.state),
        DrawnAxis.steady(
            "number", answer.state or "", values[0] - gap / 2, values[-1] + gap / 2, views, is_whole, 0.03
        ),
        DrawnAxis.steady("belief", Message("density") if density else Message("probability"), 0, 1.15 * top, views),
    )
    label = Message("posterior") if answer.steps else Message("prior")
    drawing.legend.append(("key-line s0" if density else "key-bar s0", label))
    if density:
        drawing.area(values, heights, "s0")
        drawing.line(values, heights, "s0")
        for value, chance in zip(*plot.bars or ((), ()), strict=True):  # a chance has no height among densities
            drawing.mark(value, percent(chance), "observed")
    else:
        drawing.bars(values, heights, 0.75 * gap, "s0")
    if "prior" in plot.curves:
        drawing.line(*plot.curves["prior"], "neutral")
        drawing.line(plot.curves["likelihood"][0], top * plot.curves["likelihood"][1], "s2")
        drawing.legend += [("key-line neutral", Message("prior")), ("key-line s2", Message("likelihood, scaled"))]
    if not isinstance(answer.action, str):
        drawing.mark(answer.action, f"{answer.choice_label} = {number(answer.action, 4)}")
    return drawing


def _losses(plot: CasePlot, actions: Floats, losses: Floats, views: Views) -> Drawing:
    answer, is_finite = plot.answer, np.isfinite(losses)
    assert not isinstance(answer.action, str)
    assert not isinstance(answer.expected_loss, dict)
    sign, name = (-1, Message("expected gain")) if answer.gains else (1, Message("expected loss"))
    actions, heights = actions[is_finite], sign * losses[is_finite]
    drawing = Drawing(
        Message("The best choice of {name}", name=answer.choice_label),
        DrawnAxis.steady("choice", answer.choice_label, actions[0], actions[-1], views),
        DrawnAxis.steady("loss", name, heights.min(), heights.max(), views, room=0.2),
        dots=[(answer.action, sign * answer.expected_loss)],
    )
    drawing.line(actions, heights, "s0")
    drawing.mark(answer.action, f"{answer.choice_label} = {number(answer.action, 4)}")
    return drawing
