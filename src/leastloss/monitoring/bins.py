"""A column's cells in a few bins whose shares in training are known, and the sets of bins whose shares are tested."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from leastloss.tables import UNSEEN, Column
from leastloss.utils import Floats, Ints, Message, quoted

MOST_BINS = 24
BLANK_BIN = MOST_BINS - 1
_RARE = 0.02  # categories of a lesser share are pooled
_MOST_CATEGORIES, _FIRST_CODE = MOST_BINS - 3, 12
_MOST_CODES = BLANK_BIN - _FIRST_CODE


class Share(NamedTuple):
    """Some of a column's bins, whose share is compared with training's."""

    kind: Literal["blank", "unseen", "values"]
    bins: tuple[int, ...]
    words: str
    """What such a cell is, as in "at most 30"."""
    slack: float = 0.0
    """How far training's share may be off, as only its percentiles are on record."""


@dataclass(frozen=True, eq=False)
class ColumnBins:
    """The bins of one column: tenths of its numbers and any codes, or its common categories, and last its blanks."""

    column: Column
    shares: Floats
    """Each bin's share of the training rows: (MOST_BINS,)."""
    tested: tuple[Share, ...]
    """The blanks, as a share of all rows. The others are shares of the rows that are not blank."""
    cuts: Floats
    """For numbers, the greatest value of each bin but the last: (n_cuts,)."""
    by_code: Ints
    """For categories, the bin of each code, and last that of an unseen one: (n_categories + 1,)."""

    @classmethod
    def of(cls, column: Column, trained: float) -> Self:
        """Return the bins of a column that had so many `trained` rows."""
        cuts: Floats = np.empty(0)
        by_code: Ints = np.empty(0, np.intp)
        if column.kind in ("category", "text"):
            by_code, filled, tested = _of_categories(column, trained)
        else:
            cuts, filled, tested = _of_numbers(column)
            filled, tested = _with_codes(column, filled, tested)
        shares = np.zeros(MOST_BINS)
        shares[: len(filled)], shares[BLANK_BIN] = filled * (1 - column.blank_share), column.blank_share
        blank = Share("blank", (BLANK_BIN,), Message("blank or unreadable"))
        return cls(column, shares, (blank, *tested), cuts, by_code)

    def __call__(self, cells: Floats) -> Ints:
        """Return the bin of each of `BatchSample.cells`: (n_rows,)."""
        is_filled = np.isfinite(cells)
        if len(self.by_code):
            bins = self.by_code[np.where(is_filled, cells, UNSEEN).astype(np.intp)]
        else:
            bins = np.searchsorted(self.cuts, cells)
        if codes := self.column.codes:
            of_codes = _FIRST_CODE + np.searchsorted(codes, cells).clip(max=_MOST_CODES - 1)
            bins = np.where(self.column.is_code(cells), of_codes, bins)
        return np.where(is_filled, bins, BLANK_BIN)


def _of_numbers(column: Column) -> tuple[Floats, Floats, list[Share]]:
    """Return the cuts, each bin's share of the cells that were filled, and the shares to test."""
    if not len(quantiles := np.array(column.quantiles)):
        return np.empty(0), np.ones(1), []
    step = 1 / max(len(quantiles) - 1, 1)
    points = np.unique(quantiles[np.round(np.linspace(0.1, 1, 10) / step).astype(int).clip(0, len(quantiles) - 1)])
    first, after = (np.searchsorted(quantiles, points, side) for side in ("left", "right"))
    # The share up to a value lies between the level of its last percentile and the next; at the first, if none tie.
    up_to = np.minimum((after - 1 + 0.5 * (after - first > 1)) * step, 1)
    rounding = 1e-6 * np.diff(np.unique(quantiles)).min(initial=np.abs(quantiles).max())
    tested = [
        Share("values", (0,), Message("below the least value in training")),
        Share("values", (len(points) + 1,), Message("above the greatest value in training")),
    ]
    for index, point in enumerate(points[:-1].tolist()):
        words = Message("at most {value}", value=column.format_value(point))
        tested.append(Share("values", tuple(range(index + 2)), words, step))
    cuts = np.append(np.nextafter(quantiles[0] - rounding, -np.inf), points + rounding)
    return cuts, np.diff([0, 0, *up_to, 1]), tested


def _with_codes(column: Column, filled: Floats, tested: list[Share]) -> tuple[Floats, list[Share]]:
    """Return the shares and the tests of a column of numbers, with a bin for each of its `[codes]`."""
    if not column.codes:
        return filled, tested
    places = np.arange(len(column.codes)).clip(max=_MOST_CODES - 1)
    of_codes = np.bincount(places, column.code_shares) / max(1 - column.blank_share, 1e-300)
    words = [Message("the code {code}", code=column.format_value(code)) for code in column.codes[:_MOST_CODES]]
    words[-1] = words[-1] if len(column.codes) <= _MOST_CODES else Message("one of the greatest codes")
    numbers = np.pad(filled * max(1 - of_codes.sum(), 0), (0, _FIRST_CODE - len(filled)))
    tests = [Share("values", (_FIRST_CODE + place,), each) for place, each in enumerate(words)]
    return np.append(numbers, of_codes), tested + tests


def _of_categories(column: Column, trained: float) -> tuple[Ints, Floats, list[Share]]:
    """Return the bin of each code, each bin's share of the cells that were filled, and the shares to test.

    New rows are as often unseen as training's categories were seen just once (Good and Turing).
    """
    if column.kind == "text":
        return np.arange(2), np.array([1.0, 0.0]), [Share("unseen", (1,), Message("unlike any text in training"))]
    shares = np.array(column.shares) / (sum(column.shares) or 1)
    common = [code for code in np.argsort(-shares, kind="stable")[:_MOST_CATEGORIES].tolist() if shares[code] >= _RARE]
    by_code = np.append(np.full(len(shares), len(common)), len(common) + 1)
    by_code[common] = np.arange(len(common))
    is_single = shares * (1 - column.blank_share) * trained < 1.5
    tested = [Share("values", (b,), quoted(column.categories[c])) for b, c in enumerate(common)]
    tested += [Share("values", (len(common),), Message("one of the rare categories"))] * (len(common) < len(shares))
    tested.append(Share("unseen", (len(common) + 1,), Message("a category that training never had")))
    filled = np.bincount(np.where(is_single, len(common) + 1, by_code[:-1]), shares, len(common) + 2)
    return by_code, filled.astype(float), tested
