"""A chart as shapes in a square of side 100, which the page stretches. Its text keeps its size on any screen."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from leastloss.report.formatting import plain
from leastloss.utils import Floats
from leastloss.web.beliefs.stops import round_numbers

Views = Mapping[str, str]
"""The ends of each axis that the page now shows, under "view:" and the axis's key."""

_LEAST_FILLED = 0.4  # of an axis, before it closes in


@dataclass(frozen=True)
class DrawnAxis:
    """An axis, with the values that it marks and their labels."""

    name: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]] = ()
    key: str = ""

    @classmethod
    def steady(
        cls, key: str, name: str, low: float, high: float, views: Views, is_whole: bool = False, room: float = 0.08
    ) -> Self:
        """Return an axis that covers a range. It stays as it was while it can, so that what moves is the curve."""
        width = float(high - low) or abs(float(low)) or 1
        ends = float(low - room * width * bool(low)), float(high + room * width)
        with suppress(KeyError, ValueError):
            first, last = map(float, views[f"view:{key}"].split())
            if first <= low and high <= last and 0 < _LEAST_FILLED * (last - first) <= width:
                ends = first, last
        return cls(name, *ends, [(each, plain(each)) for each in round_numbers(*ends, 7, is_whole)], key)

    def at(self, values: Any) -> Any:
        """Return where values lie, from 0 to 100."""
        return np.round(100 * (np.asarray(values) - self.low) / (self.high - self.low), 2)

    def points(self, count: int) -> Floats:
        return np.linspace(self.low, self.high, count)


class Stroke(NamedTuple):
    """A path, with the classes that style it."""

    path: str
    style: str


class Stretch(NamedTuple):
    """A part of the x axis, in its units, with a label. Its ends are equal if it is only a mark."""

    low: float
    high: float
    label: str
    style: str


@dataclass
class Drawing:
    """One chart."""

    title: str
    x: DrawnAxis
    y: DrawnAxis
    bands: list[Stretch] = field(default_factory=list)
    """The ranges in which each action is taken."""
    strokes: list[Stroke] = field(default_factory=list)
    marks: list[Stretch] = field(default_factory=list)
    dots: list[tuple[float, float]] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)
    """The classes and the label of each entry."""
    figures: list[tuple[float, float, str]] = field(default_factory=list)
    """Text to stand above some points."""
    kept: dict[str, str] = field(default_factory=dict)
    """Whatever the next drawing is to keep to, besides the axes."""

    @property
    def views(self) -> dict[str, str]:
        """What the page sends back with the next move."""
        return self.kept | {axis.key: f"{axis.low!r} {axis.high!r}" for axis in (self.x, self.y) if axis.key}

    def band(self, low: float, high: float, label: str, style: str) -> None:
        """Add the part of a range that is in view."""
        if (low := max(low, self.x.low)) < (high := min(high, self.x.high)):
            self.bands.append(Stretch(low, high, label, style))

    def mark(self, at: float, label: str, style: str = "boundary") -> None:
        """Add an upright line, if it is in view."""
        if self.x.low <= at <= self.x.high:
            self.marks.append(Stretch(at, at, label, style))

    def line(self, x: Any, y: Any, style: str) -> None:
        self.strokes.append(Stroke(self._path(x, y), f"line {style}"))

    def area(self, x: Floats, y: Floats, style: str) -> None:
        """Fill from a curve down to 0."""
        self.strokes.append(Stroke(self._path([x[0], *x, x[-1]], [0, *y, 0]) + "Z", f"area {style}"))

    def bars(self, x: Floats, y: Floats, width: float, style: str) -> None:
        paths = (
            self._path(at + width * np.array([-0.5, -0.5, 0.5, 0.5]), [0, top, top, 0])
            for at, top in zip(x, y, strict=True)
        )
        self.strokes.append(Stroke("".join(paths), f"bar {style}"))

    def rings(self, rings: Iterable[Floats], style: str) -> None:
        """Add lines of points, each (n_points, 2), as one path."""
        self.strokes.append(Stroke("".join(self._path(*each.T) for each in rings), style))

    def _path(self, x: Any, y: Any) -> str:
        across, down = self.x.at(x), np.nan_to_num(100 - self.y.at(y), nan=100).clip(-1000, 1000)
        return "M" + " ".join(f"{a:g},{b:.2f}" for a, b in zip(across.tolist(), down.tolist(), strict=True))
