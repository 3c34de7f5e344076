"""Cross tables, which have an entry for each combination of what a few columns hold, and no slopes between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from leastloss.jit.threads import kernel
from leastloss.tables import UNSEEN, Column
from leastloss.utils import Floats, Ints, Message

UNBOUNDED = 1e308
"""The bound of a condition that is open at that end. No cell is as large."""
MOST_CONDITIONS = 4
KEY_BASE = 2**24
"""The key of two categories is the first's code times this, plus the second's."""


@dataclass(frozen=True, eq=False)
class Conjunctions:
    """A table with an entry for each way in which a few conditions may hold or fail.

    The entry's binary digits say which hold, the first condition's being the highest.
    """

    columns: tuple[int, ...]
    """The column of each condition, in rising order."""
    bounds: Floats
    """A condition holds if low < cell ≤ high, but never for a blank or a code: (n_conditions, 2)."""

    def __len__(self) -> int:
        return 1 << len(self.columns)

    def in_words(self, columns: Sequence[Column]) -> list[tuple[str, ...]]:
        """Return what holds at each entry, given the table's own columns."""
        return list(product(*map(_either_way, columns, *self.bounds.T)))

    def is_valid(self, categories: Sequence[int]) -> bool:
        """Return whether arrays read from a file suit columns of so many categories each, or of numbers if 0."""
        return (
            0 < len(self.columns) <= MOST_CONDITIONS
            and self.bounds.shape == (len(self.columns), 2)
            and all(
                not count or (UNSEEN - 1 < low < high < count and high > 0)
                for count, (low, high) in zip(categories, self.bounds, strict=True)
            )
        )


def _either_way(column: Column, low: float, high: float) -> tuple[str, str]:
    """Return the words for a condition when it fails, and when it holds."""
    name = column.name
    if (low, high) in ((-UNBOUNDED, UNBOUNDED), (UNSEEN - 0.5, len(column.categories) - 0.5)):
        if column.codes:
            return Message("{name} is blank or a code", name=name), Message(
                "{name} is neither blank nor a code", name=name
            )
        return Message("{name} is blank", name=name), Message("{name} is not blank", name=name)
    if column.categories:
        return f"{name} ≠ {column.categories[int(high)]}", f"{name} = {column.categories[int(high)]}"
    below, above = (f"{name} {sign} {column.format_value(low if high == UNBOUNDED else high)}" for sign in "≤>")
    fails, holds = (below, above) if high == UNBOUNDED else (above, below)
    fails = Message("{condition} or blank", condition=fails) if column.blank_is_evidence else fails
    return Message("{condition} or a code", condition=fails) if column.codes else fails, holds


@dataclass(frozen=True, eq=False)
class CategoryPairs:
    """A table with an entry for some of the pairs of two columns' categories.

    Then comes one for all other pairs, and a neutral one for two unseen categories, which may or may not be the same.
    """

    columns: tuple[int, ...]
    keys: Ints
    """The key of each pair that has an entry, in rising order: (n_pairs,)."""

    def __len__(self) -> int:
        return len(self.keys) + 2

    @property
    def codes(self) -> list[tuple[int, int]]:
        """The codes of the two categories of each pair."""
        return [divmod(key, KEY_BASE) for key in self.keys.tolist()]

    def in_words(self, columns: Sequence[Column]) -> list[tuple[str, ...]]:
        """Return what holds at each entry, given the table's own columns."""
        down, across = columns
        pairs = (
            (f"{down.name} = {down.categories[a]}", f"{across.name} = {across.categories[b]}") for a, b in self.codes
        )
        return [*pairs, (Message("{first} and {second} are another pair", first=down.name, second=across.name),), ()]

    def is_valid(self, categories: Sequence[int]) -> bool:
        """Return whether arrays read from a file suit columns of so many categories each."""
        return (
            len(categories) == 2
            and len(self.keys) > 0
            and all(0 <= a < categories[0] and b < categories[1] for a, b in self.codes)
        )


Cross = Conjunctions | CategoryPairs


class PackedCrosses(NamedTuple):
    """Some cross tables, packed into the arrays with which `locate_crosses` finds a row's entries."""

    firsts: Ints
    """The first entry of each table: (n_crosses,)."""
    starts: Ints
    """The bounds of each table's part of `columns` and `bounds`, and of `keys`: (n_crosses + 1, 2)."""
    columns: Ints
    bounds: Floats
    keys: Ints
    first_codes: Ints
    """The entry of each column's first code, or 0 if it has none: (n_columns,)."""

    @classmethod
    def of(cls, crosses: Sequence[Cross], firsts: Ints, first_codes: Ints) -> Self:
        bounds = [each.bounds if isinstance(each, Conjunctions) else np.zeros((2, 2)) for each in crosses]
        keys = [each.keys if isinstance(each, CategoryPairs) else np.empty(0, np.int64) for each in crosses]
        starts = np.cumsum([(0, 0), *zip(map(len, bounds), map(len, keys), strict=True)], axis=0)
        columns = np.array([column for each in crosses for column in each.columns], np.int64)
        all_keys = np.concatenate([np.empty(0, np.int64), *keys])
        return cls(firsts, starts, columns, np.vstack([np.empty((0, 2)), *bounds]), all_keys, first_codes)


@kernel
def locate_crosses(crosses: PackedCrosses, cells: Floats, start: int, at: Ints) -> None:
    """Fill the last lines of `at`, (n_rows, n_lines), with the entries of as many rows from `start` on.

    `cells` is (n_columns, n_rows), and the columns' own lines must be filled already.
    """
    firsts, starts, columns, bounds, keys, first_codes = crosses
    entries, rows = np.empty(len(at), np.int64), slice(start, start + len(at))
    for t in range(len(firsts)):
        entries[:] = 0
        own = keys[starts[t, 1] : starts[t + 1, 1]]
        if len(own):
            down, across = cells[columns[starts[t, 0]], rows], cells[columns[starts[t, 0] + 1], rows]
            for i in range(len(entries)):
                key = int(down[i]) * KEY_BASE + int(across[i]) if down[i] >= 0 and across[i] >= 0 else -1
                place, left = 0, len(own)
                while left > 1:  # a binary search
                    place += left // 2 * (own[place + left // 2] <= key)
                    left -= left // 2
                entries[i] = place if own[place] == key else len(own) + (down[i] < 0 and across[i] < 0)
        else:
            for c in range(starts[t, 0], starts[t + 1, 0]):
                column, low, high = cells[columns[c], rows], bounds[c, 0], bounds[c, 1]
                for i in range(len(entries)):
                    entries[i] = 2 * entries[i] + ((column[i] > low) & (column[i] <= high))
                for i in range(len(entries) if first_codes[columns[c]] else 0):
                    if at[i, columns[c]] >= first_codes[columns[c]]:
                        entries[i] &= ~1
        line = np.uint64(at.shape[1] - len(firsts) + t)
        for i in range(len(entries)):
            at[i, line] = firsts[t] + entries[i]
