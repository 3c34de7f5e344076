"""Cutting a column into segments: categories as they are, numbers into bands, and dates into periods."""

import datetime
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from leastloss.tables import Kind, Table, valid_numeric_values
from leastloss.utils import Floats, InputError, Ints, Message, key, suggestion

Period = Literal["day", "week", "month", "quarter", "year"]
PERIODS: tuple[Period, ...] = get_args(Period)
MOST_SEGMENTS = 400
"""The most segments that a column may have, which is enough for a year of days."""
_FEW_VALUES, _BANDS = 12, 5
_EPOCH = datetime.date(1970, 1, 1)


@dataclass(frozen=True, order=True)
class Segment:
    """One segment. It is equal in every block of rows, and segments sort in the order in which they are shown."""

    position: float
    """A value, the index of a band, or the first day of a period; 0 for a category, and infinity for the blanks."""
    key: str
    label: str = field(compare=False)


BLANK = Segment(np.inf, "", Message("(blank)"))


class Segmented(NamedTuple):
    """The segments of some rows."""

    codes: Ints
    """Each row's index into `segments`: (n_rows,)."""
    segments: tuple[Segment, ...]
    """The segments that the rows have, in order."""


@dataclass(frozen=True)
class Segmenter:
    """A function from any block of a table to its rows' segments. It is cheap to pickle."""

    column: str
    kind: Literal["category", "number", "date"]
    edges: tuple[float, ...] = ()
    """Where each band of numbers but the first begins. With none, each value is a segment."""
    period: Period | None = None

    @classmethod
    def of(
        cls,
        sample: Table,
        column: str,
        period: str | None = None,
        kind: Kind | None = None,
        weights: Floats | None = None,
        few_values: int = _FEW_VALUES,
    ) -> Self:
        """Return the segmenter that suits a sample of the rows, whose `weights` are (n_rows,).

        Dates go by month unless a `period` is given. Numbers with more than `few_values` values go by about fifths of
        the rows. `kind` is the column's, if it is known.
        """
        if (name := sample.find(column)) is None:
            raise InputError("unknown_name", "by: {source} has no column {name!r}. {hint}").format(
                source=sample.source, name=column, hint=suggestion(column, sample.names)
            )
        kind = kind or ("date" if _are_compact_dates(sample, name) else sample.kind(name))
        if period is not None and period not in PERIODS:
            raise InputError("bad_value", "period: {period!r} is not a period. {hint}").format(
                period=period, hint=suggestion(period, PERIODS)
            )
        if period is not None and kind != "date" and len(sample.dates(name).unreadable):
            raise InputError(
                "conflict", "period: column {name!r} does not hold dates. Leave the period out, or go by a date."
            ).format(name=name)
        if kind == "date" or period is not None:
            found = cls(name, "date", period=next((each for each in PERIODS if each == period), "month"))
        elif kind in ("number", "count") and not _are_labels(sample, name, few_values):
            found = cls(name, "number", _edges(cls(name, "number")._values(sample), weights, few_values))
        else:
            found = cls(name, "category")
        found(sample)  # too many segments are refused now, before any long work
        return found

    def __call__(self, table: Table) -> Segmented:
        """Return the segments of a table's rows. Refuse too many, and a cell that is not of the column's kind."""
        if self.kind == "category":
            codes, labels = table.categories(self.column)
            self.check(labels)
            named = [BLANK if key(label) == BLANK.label else Segment(0.0, key(label), label) for label in labels]
        else:
            positions = self._positions(self._values(table))
            is_filled, codes = ~np.isnan(positions), np.full(len(positions), -1)
            distinct, codes[is_filled] = np.unique(positions[is_filled], return_inverse=True)
            self.check(distinct)
            named = [Segment(position, "", self._label(position)) for position in distinct.tolist()]
        named.append(BLANK)
        present = sorted({named[code] for code in np.unique(codes)})
        places = {segment: place for place, segment in enumerate(present)}
        return Segmented(np.array([places.get(each, -1) for each in named])[codes], tuple(present))

    def check(self, segments: Collection[object]) -> None:
        """Refuse more than `MOST_SEGMENTS` besides the blanks. Call it on those of several blocks together, too."""
        if len(segments) <= MOST_SEGMENTS + 1 and sum(each != BLANK for each in segments) <= MOST_SEGMENTS:
            return
        remedy = Message("Give a longer period.") if self.period else Message("Go by a column with fewer values.")
        raise InputError("over_limit", "by: column {name!r} makes more than {most:,} segments. {remedy}").format(
            name=self.column, most=MOST_SEGMENTS, remedy=remedy
        )

    def _values(self, table: Table) -> Floats:
        remedy = Message("Correct or empty the cell, as the rows are parted by this column.")
        return valid_numeric_values(table, self.column, self.kind, remedy)

    def _positions(self, values: Floats) -> Floats:
        """Return the `Segment.position` of each value, with NaN for a blank: (n_rows,)."""
        if self.period is not None:
            return period_starts(values, self.period)
        if not self.edges:
            return values + 0.0
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.edges, values, "right"))

    def _label(self, position: float) -> str:
        if self.period is not None:
            return _period_label(_EPOCH + datetime.timedelta(position), self.period)
        if not self.edges:
            return _written(position)
        band, edges = int(position), list(map(_written, self.edges))
        if band in (0, len(edges)):
            return Message(">= {low}", low=edges[-1]) if band else Message("< {high}", high=edges[0])
        return Message("{low} to < {high}", low=edges[band - 1], high=edges[band])


def _are_compact_dates(table: Table, name: str) -> bool:
    """Return whether a column's numbers are all days written as 20240131."""
    if table.kind(name) != "number":
        return False
    values = (numbers := table.numbers(name).values)[~np.isnan(numbers)]
    return bool(len(values) and 19e6 < values.min() <= values.max() < 22e6 and not len(table.dates(name).unreadable))


def _are_labels(table: Table, name: str, few_values: int) -> bool:
    """Return whether a column has few values, of which not all are numbers, as 0, 1, 2 and "3 or more" are."""
    return bool(len(table.numbers(name).unreadable)) and len(table.categories(name).labels) <= few_values


def period_starts(days: Floats, period: Period) -> Floats:
    """Return the first day of each day's period, with NaN for a blank: (n_rows,). A week starts on Monday."""
    whole = np.floor(np.nan_to_num(days)).astype(np.int64)
    if period in ("day", "week"):
        starts = whole - (whole + 3) % 7 * (period == "week")  # day 0 was a Thursday
    else:
        months = whole.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        months -= months % {"month": 1, "quarter": 3, "year": 12}[period]
        starts = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    return np.where(np.isnan(days), np.nan, starts)


def _period_label(start: datetime.date, period: Period) -> str:
    """Return a period's name, such as 2024-03-04, 2024-W10, 2024-03, 2024-Q1 or 2024."""
    if period == "week":
        year, week, _ = start.isocalendar()
        return f"{year:04}-W{week:02}"
    if period == "quarter":
        return f"{start.year:04}-Q{(start.month + 2) // 3}"
    return start.isoformat()[: {"day": 10, "month": 7, "year": 4}[period]]


def _edges(values: Floats, weights: Floats | None, few_values: int) -> tuple[float, ...]:
    """Return round numbers that cut the values, (n_rows,), into about equal bands; or none, if the values are few."""
    is_filled = ~np.isnan(values)
    distinct, codes = np.unique(values[is_filled], return_inverse=True)
    if len(distinct) <= few_values:
        return ()
    below = np.append(0, np.cumsum(np.bincount(codes, None if weights is None else weights[is_filled])))
    below, edges = below / below[-1], set()
    for share in np.arange(1, _BANDS) / _BANDS:
        place = 1 + np.abs(below[1:-1] - share).argmin()
        # The fewest digits that move at most a fiftieth of the rows across the edge, and empty neither end.
        for digits in range(1, 18):
            moved = np.searchsorted(distinct, edge := float(f"{distinct[place]:.{digits}g}"))
            if 0 < moved < len(distinct) and abs(below[moved] - below[place]) <= 0.02:
                break
        edges.add(edge)
    return tuple(sorted(edges))


def _written(value: float) -> str:
    """Return the shortest text that tells a number from every other."""
    return repr(value + 0.0).removesuffix(".0")
