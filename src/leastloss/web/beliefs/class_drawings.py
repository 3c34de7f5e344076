"""The charts of a problem whose states are classes: the weighted likelihoods, the regions and the errors."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
from contourpy import contour_generator

from leastloss.explain.marginals import marginal_of
from leastloss.report.formatting import number, percent
from leastloss.theory.distributions import Univariate
from leastloss.utils import Flags, Message, joined
from leastloss.web.beliefs.drawing import Drawing, DrawnAxis, Views
from leastloss.web.beliefs.scene import Scene

MOST_DRAWN = 12
"""The most states, actions or results that a chart tells apart."""
_MOST_CHARTS, _MOST_BARS, _POINTS, _SIDE = 4, 60, 240, 90
_HEIGHT = Message("prior × likelihood")
_ERRORS = ("key-area neutral", Message("wrong action"))


def evidence_drawings(scene: Scene, views: Views) -> Iterator[Drawing]:
    """Yield a chart of two numbers together, or else one of each of the first few observations."""
    columns = scene.policy.columns
    if len(columns) == 2 and not any(
        each.categories or _marginal(scene, j).is_discrete for j, each in enumerate(columns)
    ):
        yield _plane(scene, views)
        return
    for j, column in enumerate(columns[:_MOST_CHARTS]):
        if len(column.categories) <= MOST_DRAWN:
            drawing = (_results if column.categories else _curves)(scene, j, views)
            if len(columns) > 1:
                drawing.title = Message("If only {name} is observed", name=column.name)
            yield drawing


def loss_drawing(scene: Scene, posterior: Mapping[str, float] | None, views: Views) -> Drawing | None:
    """Return each action's expected loss against the chance of the rarer of two states."""
    policy, rule, losses = scene.policy, scene.rule, scene.losses
    if losses is None or rule.state is None:
        return None
    # The axis is of the same state whichever is the rarer, or it would flip as the prior is dragged past a half.
    state = views.get("view:state", "") if views.get("view:state") in policy.states else rule.state
    chances, sign = np.linspace(0, 1, 51), -1 if rule.gains else 1
    expected = sign * losses.expected(np.array([chances if each == state else 1 - chances for each in policy.states]))
    ticks = [(each / 4, f"{each / 4:.0%}") for each in range(5)]
    name = Message("expected gain") if rule.gains else Message("expected loss")
    drawing = Drawing(
        Message("The best action at each belief"),
        DrawnAxis(Message("chance of {state}", state=state), 0, 1, ticks),
        DrawnAxis.steady("loss", name, min(expected.min(), 0), max(expected.max(), 0), views),
        kept={"state": state},
    )
    for span in rule.spans:
        low, high = (span.low, span.high) if state == rule.state else (1 - span.high, 1 - span.low)
        drawing.band(low, high, span.action, scene.action_styles[span.action])
        if low > 0:
            drawing.mark(low, percent(low))
    for (action, style), heights in zip(scene.action_styles.items(), expected, strict=True):
        drawing.line(chances, heights, style)
        drawing.legend.append((f"key-line {style}", action))
    belief = posterior or policy.prior
    label = Message("posterior") if posterior else Message("prior")
    drawing.mark(belief[state], joined([label, percent(belief[state])]), "observed")
    return drawing


def _curves(scene: Scene, column: int, views: Views) -> Drawing:
    """Return the weighted likelihoods of one number. Each is shaded where the action is an error in its state."""
    marginal, name, performance = (
        _marginal(scene, column),
        scene.policy.columns[column].name,
        scene.performance_by(column),
    )
    regions, pad = (performance and performance.regions) or (), 0.5 * marginal.is_discrete
    spans = [
        (-np.inf if each.low is None else each.low - pad, np.inf if each.high is None else each.high + pad, each.action)
        for each in regions
    ]
    x = _axis(scene, column, views, [low for low, _, _ in spans[1:]])
    has_bars = marginal.is_discrete and x.high - x.low <= _MOST_BARS
    peaks = [
        each.ppf(np.linspace(0.02, 0.98, 25)) for each in marginal.distributions
    ]  # so that no narrow curve is lost
    points = np.concatenate([x.points(_POINTS), *peaks, [low for low, _, _ in spans[1:]]])
    points = np.unique(np.round(points) if marginal.is_discrete else points)
    points = points[(x.low <= points) & (points <= x.high)]
    heights, _ = scene.weighed([column], points[None])
    top = np.quantile(heights, 0.99, axis=1).max() if heights.max() > 1e100 else heights.max()
    drawing = _weighted(scene, x, top, f"height:{name}", views)
    for low, high, action in spans:
        drawing.band(low, high, action, scene.action_styles[action])
    for low, _, _ in spans[1:]:
        drawing.mark(low, Message("{count} and up", count=number(low + pad)) if pad else number(low, 4))
    for state, style in enumerate(scene.state_styles.values()):
        across, up = (
            (np.add.outer(points, [-0.5, 0.5]).ravel(), heights[state].repeat(2))
            if has_bars
            else (points, heights[state])
        )
        for low, high, action in spans:
            inside = ((low <= points) & (points <= high)).repeat(1 + has_bars)
            if inside.any() and _errors(scene)[scene.policy.actions.index(action), state]:
                drawing.area(across[inside], up[inside], f"errs {style}")
        drawing.line(across, up, style)
    for each in scene.case.observations:
        if each.column == column:
            drawing.mark(each.cell, f"{name} = {each.text}", "observed")
    return drawing


def _results(scene: Scene, column: int, views: Views) -> Drawing:
    """Return a bar for each result in each state. It is solid where the action after that result is an error."""
    name, results = scene.policy.columns[column].name, scene.policy.columns[column].categories
    places = np.arange(len(results), dtype=float)
    heights, posterior = scene.weighed([column], places[None])
    x = DrawnAxis(name, -0.5, len(results) - 0.5, list(enumerate(results)))
    drawing, width = _weighted(scene, x, heights.max(), f"height:{name}", views), 0.7 / len(heights)
    errs = np.zeros(heights.shape, bool)
    if scene.losses is not None:
        chosen = scene.losses.choose(posterior).actions
        errs = _errors(scene)[chosen].T
        for place, action in ((at, scene.policy.actions[each]) for at, each in enumerate(chosen) if each >= 0):
            drawing.band(place - 0.5, place + 0.5, action, scene.action_styles[action])
        for place, (before, after) in enumerate(pairwise(chosen)):
            if before != after:
                drawing.mark(place + 0.5, "")
    for state, style in enumerate(scene.state_styles.values()):
        at, wrong = places + (state + 0.5) * width - 0.35, errs[state]
        drawing.bars(at[~wrong], heights[state, ~wrong], 0.9 * width, style)
        drawing.bars(at[wrong], heights[state, wrong], 0.9 * width, f"errs {style}")
        if heights.size <= MOST_DRAWN:
            drawing.figures += [(a, top, number(top, 3)) for a, top in zip(at, heights[state], strict=True)]
    drawing.legend = [(style.replace("key-line", "key-bar"), label) for style, label in drawing.legend]
    return drawing


def _plane(scene: Scene, views: Views) -> Drawing:
    """Return the regions over two numbers, with the contours of each state."""
    x, y = (_axis(scene, column, views, []) for column in (0, 1))
    across, up = x.points(_SIDE), y.points(_SIDE)
    heights, posterior = scene.weighed([0, 1], np.array(np.meshgrid(across, up)).reshape(2, -1))
    drawing = Drawing(Message("Decision regions"), x, y)
    for (state, style), height in zip(scene.state_styles.items(), heights.reshape(-1, _SIDE, _SIDE), strict=True):
        contours = contour_generator(across, up, height)
        # For a normal, these levels hold 90%, 50% and 10% of the state.
        rings = [ring for level in (0.1, 0.5, 0.9) for ring in contours.lines(level * height.max())]
        drawing.rings(rings, f"line {style}")  # type: ignore[arg-type]
        drawing.legend.append((f"key-line {style}", state))
    if scene.losses is not None:
        chosen = scene.losses.choose(posterior)
        for index in np.unique(chosen.actions[chosen.actions >= 0]):
            action = scene.policy.actions[index]
            # A margin is 0 on a boundary, so with a sign for each side it places the boundary between grid points.
            inside = np.where(chosen.actions == index, 1, -1) * np.nan_to_num(chosen.margins, nan=1).clip(1e-300, 1e300)
            contours = contour_generator(across, up, inside.reshape(_SIDE, _SIDE), fill_type="OuterOffset")
            outlines = zip(*contours.filled(0, np.inf), strict=True)
            drawing.rings(
                (ring for points, ends in outlines for ring in np.split(np.asarray(points), np.asarray(ends)[1:-1])),
                f"region {scene.action_styles[action]}",
            )
            drawing.rings(contours.lines(0), "line edge")  # type: ignore[arg-type]
            drawing.legend.append(
                (f"key-region {scene.action_styles[action]}", Message("Action: {action}", action=action))
            )
    if len(cells := scene.case.first_cells) == 2:
        drawing.dots.append((cells[0], cells[1]))
    return drawing


def _weighted(scene: Scene, x: DrawnAxis, top: float, key: str, views: Views) -> Drawing:
    """Return an empty chart of prior × likelihood, with room above for the names of the actions."""
    legend = [(f"key-line {style}", state) for state, style in scene.state_styles.items()]
    y = DrawnAxis.steady(key, _HEIGHT, 0, 1.2 * top, views, room=0.12)
    return Drawing(Message("Likelihoods, weighted by the prior"), x, y, legend=legend + [_ERRORS] * bool(scene.losses))


def _axis(scene: Scene, column: int, views: Views, bounds: list[float]) -> DrawnAxis:
    """Return an axis over the bulk of every state, what was observed, and any boundary that is not far outside."""
    marginal, name = _marginal(scene, column), scene.policy.columns[column].name
    quantiles = np.array([each.ppf([0.002, 0.1, 0.9, 0.998]) for each in marginal.distributions])
    (low, inner_low), (inner_high, high) = quantiles[:, :2].min(axis=0), quantiles[:, 2:].max(axis=0)
    width = inner_high - inner_low or high - low or 1
    low, high = max(low, inner_low - width), min(high, inner_high + width)  # a long tail would squeeze the rest
    shown = [low, high, *(bound for bound in bounds if low - width / 2 < bound < high + width / 2)]
    shown += [each.cell for each in scene.case.observations if each.column == column and np.isfinite(each.cell)]
    pad = 0.5 * marginal.is_discrete
    return DrawnAxis.steady(f"of:{name}", name, min(shown) - pad, max(shown) + pad, views, marginal.is_discrete, 0.04)


def _marginal(scene: Scene, column: int) -> Univariate:
    marginal = marginal_of(scene.policy, column)
    assert isinstance(marginal, Univariate)
    return marginal


def _errors(scene: Scene) -> Flags:
    assert scene.losses is not None
    return scene.losses.errors()
