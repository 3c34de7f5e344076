"""Columns of a batch that look unlike the training data."""

from collections.abc import Sequence

import numpy as np

from leastloss.arrays import Floats
from leastloss.errors import quoted
from leastloss.tables.schema import UNSEEN, Column
from leastloss.tables.table import Table

# A share must move by this much, and by what chance allows at about the 0.1% level of Kolmogorov's test.
_SHIFT, _CHANCE = 0.15, 2.0
_MOST_ROWS = 50_000


def drifted(columns: Sequence[Column], table: Table) -> dict[str, str]:
    found = {}
    for column in columns:
        if column.kind != "text" and not column.is_stated and len(table):
            cells = column.read(table).values[:: -(-len(table) // _MOST_ROWS)]
            if how := _blanks(column, cells) or _values(column, cells[~np.isnan(cells)]):
                found[column.name] = how
    return found


def _blanks(column: Column, cells: Floats) -> str | None:
    share = np.isnan(cells).mean()
    if column.is_tested or not _is_shift(share - column.blank_share, len(cells)):
        return None
    return f"{share:.0%} blank, against {column.blank_share:.0%} in training"


def _values(column: Column, cells: Floats) -> str | None:
    """The set of values whose share has moved most: a category, the unseen ones, or those up to some number."""
    if not len(cells) or column.blank_share >= 1:
        return None
    if column.kind == "category":
        codes = np.where(cells == UNSEEN, len(column.categories), cells).astype(int)
        now = np.bincount(codes, minlength=len(column.categories) + 1) / len(cells)
        before = np.append(column.shares, 0) / (1 - column.blank_share)
        labels = [*map(quoted, column.categories), "unseen categories"]
    else:
        points = np.unique(column.quantiles)
        points = np.append(np.nextafter(points[0], -np.inf), points)
        now = np.searchsorted(np.sort(cells), points, side="right") / len(cells)
        before = np.searchsorted(column.quantiles, points, side="right") / len(column.quantiles)
        labels = [
            f"at most {np.datetime64(round(p), 'D') if column.kind == 'date' else format(p, '.6g')}" for p in points
        ]
        labels[0] = "below the least value seen"
    worst = int(np.abs(now - before).argmax())
    if not _is_shift(now[worst] - before[worst], len(cells)):
        return None
    return f"{now[worst]:.0%} are {labels[worst]}, against {before[worst]:.0%} in training"


def _is_shift(change: float, rows: int) -> bool:
    return bool(abs(change) > max(_SHIFT, _CHANCE / np.sqrt(rows)))
