"""A plan of tests, drawn as a tree that grows from left to right."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle
from statistics import median

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import FancyBboxPatch

from leastloss.report.figures.regions import COLOURS, text_width, wrapped
from leastloss.report.formatting import percent
from leastloss.report.text.plan import plan_sentences, step_text
from leastloss.theory.plans.tree import Plan, PlanNode
from leastloss.utils import tr

# Lengths are in points, and run right and down from the top left corner.
_FONT, _SMALL_FONT, _LINE, _PAD, _GAP, _ELBOW = 10, 9, 13, 6, 9, 12
_STEP_WIDTH, _CONDITION_WIDTH, _LEAST_WIDTH = 135, 135, 440
_GREY = "#59636e"


@dataclass
class _Box:
    """A node with its lines of text, and the height at which its middle is drawn."""

    node: PlanNode
    depth: int
    condition: list[str]
    step: list[str]
    branches: list["_Box"]
    middle: float = 0.0

    @classmethod
    def of(cls, node: PlanNode, depth: int) -> "_Box":
        condition = wrapped(node.when or "", _CONDITION_WIDTH, _SMALL_FONT)
        step = wrapped(step_text(node), _STEP_WIDTH, _FONT)
        return cls(node, depth, condition, step, [cls.of(each, depth + 1) for each in node.branches])

    @property
    def share(self) -> str:
        return tr("{share} of cases", share=percent(self.node.share))

    @property
    def half_height(self) -> float:
        return (len(self.step) + 1) * _LINE / 2 + _PAD / 2

    def all(self) -> Iterator["_Box"]:
        yield self
        for branch in self.branches:
            yield from branch.all()

    def place(self, top: float) -> float:
        """Set the heights of this box and its branches, from `top` down, and return where they end."""
        least, bottom = top + max(self.half_height, len(self.condition) * _LINE + 2), top
        for branch in self.branches:
            bottom = branch.place(bottom)
        self.middle = median(branch.middle for branch in self.branches) if self.branches else least
        shift = max(least - self.middle, 0)
        for box in self.all() if shift else ():
            box.middle += shift
        return max(bottom + shift, self.middle + self.half_height + _GAP)


class PlanDrawing:
    """A plan laid out to the size of its words. It must be made and drawn under the figures' `style`."""

    def __init__(self, plan: Plan, gains: bool) -> None:
        self._root, self._columns, right = _Box.of(plan.tree, 0), list[tuple[float, float, float]](), 0.0
        boxes = list(self._root.all())
        for depth in range(max(box.depth for box in boxes) + 1):
            level = [box for box in boxes if box.depth == depth]
            condition = max((text_width(line, _SMALL_FONT) for box in level for line in box.condition), default=0)
            left = right + _ELBOW + condition + 2 * _PAD if depth else _PAD
            width = max(
                max(text_width(box.share, _SMALL_FONT), *(text_width(s, _FONT) for s in box.step)) for box in level
            )
            self._columns.append((right + _ELBOW, left, right := left + width + 2 * _PAD))
        self.width = max(right + _PAD, _LEAST_WIDTH)
        self._title = wrapped(
            tr("The plan. {sentences}", sentences=plan_sentences(plan, gains)), self.width - 2 * _PAD, _FONT + 1
        )
        self.height = self._root.place(len(self._title) * (_LINE + 2) + 2 * _GAP)

    def draw(self, axes: Axes, width: float, colours: Mapping[str, str] | None) -> None:
        """Draw it on axes that are this many points wide and as high as it is, with any colours for the actions."""
        axes.set(xlim=(0, width), ylim=(self.height, 0))
        axes.set_axis_off()
        for index, line in enumerate(self._title):
            axes.text(_PAD, (index + 1) * (_LINE + 2) + 2, line, fontsize=_FONT + 1)
        actions = dict.fromkeys(box.node.action for box in self._root.all() if box.node.action)
        colours = colours or dict(zip(actions, cycle(COLOURS)))
        for box in self._root.all():
            (elbow, left, right), top = self._columns[box.depth], box.middle - box.half_height
            colour = colours[box.node.action] if box.node.action else _GREY
            shape, fill = ("round,pad=0,rounding_size=7", 0.16) if box.node.action else ("square,pad=0", 0)
            size = right - left, 2 * box.half_height
            axes.add_patch(FancyBboxPatch((left, top), *size, shape, edgecolor=colour, facecolor=to_rgba(colour, fill)))
            for index, line in enumerate(box.step, 1):
                axes.text(left + _PAD, top + index * _LINE, line, fontsize=_FONT)
            axes.text(left + _PAD, top + (len(box.step) + 1) * _LINE, box.share, fontsize=_SMALL_FONT, color=_GREY)
            for index, line in enumerate(reversed(box.condition)):
                axes.text(elbow + _PAD, box.middle - 5 - index * _LINE, line, fontsize=_SMALL_FONT)
            for branch in box.branches:
                turn, end, _ = self._columns[branch.depth]
                xs, ys = [right, turn, turn, end], [box.middle, box.middle, branch.middle, branch.middle]
                axes.plot(xs, ys, color="#9aa4af", linewidth=0.8 + 2.2 * branch.node.share, solid_capstyle="butt")
