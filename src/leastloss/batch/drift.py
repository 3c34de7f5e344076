"""Columns of a batch that look unlike the training data.

A share has drifted if its change is both beyond chance and large enough to matter. Both are judged on Cohen's scale,
h = 2 asin √p, on which a share of n rows has a variance of 1 / n wherever it lies. So 1% to 10% is a larger change
than 50% to 60%.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastloss.batch.sample import BatchSample
from leastloss.tables import UNSEEN, Column
from leastloss.utils import Floats, Message

_FALSE_ALARMS = 1e-3
"""The chance that is allowed of naming any column of a batch that is drawn as the training rows were."""
LEAST_CHANGE = 0.25  # about a population stability index of 0.1
LEAST_CHANGE_OF_BLANKS = 0.15  # more blanks seldom mean other customers, and often a source that has failed
_MOST_CUTS_THAT_DIFFER = 20  # neighbouring quantiles give nearly the same test


class Shift(NamedTuple):
    """Some of one column's values, whose share of a batch is unlike their share in training."""

    column: Column
    cell: float
    """The values: NaN for blanks; a category's index, or UNSEEN; one of `[codes]`; or the numbers up to this one."""
    share: float
    """Their share of the batch: of all rows for the blanks and for a code, and otherwise of the other rows."""
    training_share: float


def find_shifts(columns: Sequence[Column], sample: BatchSample, trained: float, are_counts: bool) -> list[Shift]:
    """Return a shift for each of the sample's columns that has drifted from training, which had `trained` cases.

    `are_counts` says that a weight is a number of independent cases.
    """
    weights = sample.weights
    if not weights.sum():
        return []
    is_counted = are_counts and len(weights) == sample.rows
    cases = weights.sum() if is_counted else weights.sum() ** 2 / (weights**2).sum()  # Kish's effective number
    shifts = (
        _shift(column, cells, weights * (cases / weights.sum()), trained, _FALSE_ALARMS / len(columns))
        for column, cells in zip(columns, sample.cells, strict=True)
    )
    return list(filter(None, shifts))


def describe_shift(shift: Shift) -> Message:
    """Return a shift in words, such as "40% blank, against 2% in training"."""
    return Message("{now}, against {before:.0%} in training", now=_share_in_words(shift), before=shift.training_share)


def _share_in_words(shift: Shift) -> Message:
    column, cell, share, _ = shift
    if np.isnan(cell):
        return Message("{share:.0%} blank", share=share)
    if cell in column.codes:
        return Message("{share:.0%} are the code {code}", share=share, code=column.format_value(cell))
    if column.kind == "text":
        return Message("{share:.0%} are texts unlike any seen", share=share)
    if column.kind == "category" and cell == UNSEEN:
        return Message("{share:.0%} are unseen categories", share=share)
    if column.kind == "category":
        return Message("{share:.0%} are {category!r}", share=share, category=column.categories[int(cell)])
    if cell < column.quantiles[0]:
        return Message("{share:.0%} are below the least value seen", share=share)
    return Message("{share:.0%} are at most {value}", share=share, value=column.format_value(cell))


def _shift(column: Column, cells: Floats, cases: Floats, trained: float, level: float) -> Shift | None:
    """Return the shift of the blanks or of the set of values whose share moved most, if any has drifted.

    `cells` and the number of `cases` that each stands for are (n_rows,). `level` is the chance of a false alarm.
    """
    blank = Shift(column, np.nan, float(cases[np.isnan(cells)].sum() / cases.sum()), column.blank_share)
    change = float(abs(cohens(blank.share) - cohens(blank.training_share)))
    has_drifted = change > max(LEAST_CHANGE_OF_BLANKS, _by_chance(cases.sum(), trained, level / 2))
    filled, in_training = np.isfinite(cells) & ~column.is_code(cells), 1 - column.blank_share - sum(column.code_shares)
    of_values = _shift_of_values(column, cells[filled], cases[filled], trained * in_training, level / 2)
    of_codes = [
        Shift(column, code, float(cases[cells == code].sum() / cases.sum()), share)
        for code, share in zip(column.codes, column.code_shares, strict=True)
    ]
    least = max(LEAST_CHANGE, _by_chance(cases.sum(), trained, level / 2 / max(len(of_codes), 1)))
    of_codes = [each for each in of_codes if abs(cohens(each.share) - cohens(each.training_share)) > least]
    shifts = filter(None, [blank if has_drifted and not column.is_tested else None, of_values, *of_codes])
    return max(shifts, key=lambda shift: abs(shift.share - shift.training_share), default=None)


def _shift_of_values(column: Column, cells: Floats, cases: Floats, trained: float, level: float) -> Shift | None:
    """Return `_shift` for cells that are not blank."""
    if not cases.sum() or trained <= 0:
        return None
    values, totals, before, slack = (_by_cut if column.quantiles else _by_category)(column, cells, cases, trained)
    now = totals / cases.sum()
    changes = np.abs(cohens(now) - cohens(np.clip(now, before - slack, before + slack)))
    tests = min(len(values), _MOST_CUTS_THAT_DIFFER) if column.quantiles else len(values)
    if not (drifted := changes > max(LEAST_CHANGE, _by_chance(cases.sum(), trained, level / tests))).any():
        return None
    most = (np.abs(now - before) * drifted).argmax()
    return Shift(column, float(values[most]), float(now[most]), float(before[most]))


def _by_cut(column: Column, cells: Floats, cases: Floats, _: float) -> tuple[Floats, Floats, Floats, float]:
    """Return cut points, the cases up to each, training's share up to each, and how far that share may be off.

    The points are one just below the least value in training, and then the column's distinct quantiles.
    """
    points = np.unique(column.quantiles)
    points = np.append(np.nextafter(points[:1], -np.inf), points)
    rounding = np.append(-1, np.ones(len(points) - 1)) * 1e-6 * np.diff(points[1:]).min(initial=np.ptp(points))
    totals = np.cumsum(np.bincount(np.searchsorted(points + rounding, cells), cases, len(points) + 1))[:-1]
    before = np.searchsorted(column.quantiles, points, side="right") / len(column.quantiles)
    return points, totals.astype(float), before, 1 / len(column.quantiles)


def _by_category(column: Column, cells: Floats, cases: Floats, trained: float) -> tuple[Floats, Floats, Floats, float]:
    """Return the codes and then UNSEEN, the cases of each, training's share of each, and how far that may be off.

    New rows are as often unseen as training's categories were seen just once (Good and Turing).
    """
    size, shares = len(column.categories), np.array(column.shares) / (1 - column.blank_share)
    is_counted = (cells == UNSEEN) | (size > 0)  # of texts, only the unfamiliar ones are told apart
    totals = np.bincount(np.where(cells == UNSEEN, size, cells).astype(int), cases * is_counted, size + 1).astype(float)
    return np.append(np.arange(size), UNSEEN), totals, np.append(shares, shares[shares * trained < 1.5].sum()), 0.0


def cohens(shares: Floats | float) -> Floats:
    """Return shares on the scale of Cohen's h."""
    return np.asarray(2 * np.arcsin(np.sqrt(np.clip(shares, 0, 1))))


def _by_chance(cases: float, trained: float, level: float) -> float:
    """Return the change of h that chance exceeds, either way, with at most this probability: 2 exp(-z² / 2)."""
    return math.sqrt(2 * math.log(2 / level) * (1 / cases + 1 / trained))
