"""The scale of a column of numbers: the magnitudes that its values can plausibly have, going by those of training."""

from typing import NamedTuple

import numpy as np

from leastloss.tables.parsing.units import PERCENT, Notation
from leastloss.tables.schema import PROBABILITIES, Column
from leastloss.utils import Flags, Floats, Message

_FEWEST_SIZES = 10
_MANY_VALUES = 20
_NARROW, _WIDE = 2.0, 10.0
_MOST_FACTOR = 1e10
"""The greatest change of unit. A value that is further out is an outlier or a code, and speaks for no other scale."""


class Scale(NamedTuple):
    """The magnitudes of a column's values other than 0, which is the same on any scale."""

    sizes: Floats
    """Those of its quantiles that are not 0, in order: (n_sizes,)."""
    share: float
    """The share of its values that are not 0."""
    least: float
    """The least magnitude in training, or 0 if the quantiles cannot tell it."""
    low: float
    high: float
    """The bounds beyond which a magnitude is implausible."""
    code: float
    """The magnitude of a stand-in code such as 9999999, which says nothing of the scale; or 0."""

    @classmethod
    def of(cls, column: Column) -> "Scale | None":
        """Return a column's scale, or None if it has no quantiles but 0, or its unit cannot change."""
        sizes = np.sort(np.abs([value for value in column.quantiles if value]))
        if column.kind == "date" or column.limits == PROBABILITIES or not len(sizes):
            return None
        code = abs(column.stand_in or 0.0)
        share, sizes = len(sizes) / len(column.quantiles), sizes[sizes != code]
        # A column of few values, such as a month, may move on to others that are several times as large.
        margin = _NARROW if len(np.unique(sizes)) >= _MANY_VALUES else _WIDE
        if column.quantiles[0] > 0 or column.quantiles[-1] < 0:
            return cls(sizes, 1.0, sizes[0], sizes[0] / margin, sizes[-1] * margin, code)
        # Beside 0, up to a hundredth of the rows lie below the first quantile that is not 0.
        low = sizes[0] / _WIDE if len(sizes) >= _FEWEST_SIZES else 0.0
        return cls(sizes, share, 0.0, low, sizes[-1] * margin, code)

    def implausible(self, values: Floats, factor: float = 1.0) -> tuple[Flags, Flags]:
        """Return which values, (n_rows,), are too small for this scale, and which too large, by this factor."""
        sizes = np.abs(values)
        too_large = (sizes / factor > self.high) & (sizes / _MOST_FACTOR < self.high) & (sizes != self.code)
        return (sizes < self.low / factor) & (sizes > self.low / _MOST_FACTOR), too_large


def as_written(value: float, column: Column, notation: Notation) -> str:
    """Return a value as text for a sentence, with a percent sign if its column had one in training."""
    return f"{column.format_value(100 * value)}%" if notation.unit == PERCENT else column.format_value(value)


def training_range(column: Column, notation: Notation) -> Message:
    """Return a clause that gives the range of a column's numbers in training, and their unit."""
    least, most = (as_written(value, column, notation) for value in (column.quantiles[0], column.quantiles[-1]))
    if notation.unit in ("", PERCENT):
        return Message("in training it ran from {least} to {most}", least=least, most=most)
    return Message("in training it ran from {least} to {most} in {unit!r}", least=least, most=most, unit=notation.unit)
