"""Finding tables of a few conditions that act together, from a fit's residuals.

Conditions that meet always leave a mark on each of their columns. So a table starts from a split of one of the
columns that say most. Each condition in turn is then replaced by the best one, given the others.
"""

from typing import NamedTuple

import numpy as np

from leastloss.jit.threads import kernel
from leastloss.models.scorecard.binning import BinnedRows, histogram
from leastloss.models.scorecard.crosses import MOST_CONDITIONS, UNBOUNDED, Conjunctions
from leastloss.models.scorecard.selection.residuals import Residuals
from leastloss.tables import UNSEEN
from leastloss.utils import Flags, Floats, Ints

_WIDE_BINS = 32
_KEPT_GAIN = 0.98  # what is plainer to read is taken if it has this share of the gain


class Condition(NamedTuple):
    """The condition that a column's cell is in the narrow bins from `first` up to `stop`."""

    column: int
    first: int
    stop: int


class ConjunctionSearch:
    """A search among some columns. Conditions are chosen on wide bins, and their bounds then moved to narrow ones."""

    def __init__(self, binned: BinnedRows, columns: list[int], residuals: Residuals) -> None:
        self._bins, self._columns, self._residuals = [binned.bins[j] for j in columns], columns, residuals
        self._narrow = np.ascontiguousarray((binned.at[:, columns] - binned.layout.starts[columns].astype(np.int32)).T)
        self._sizes = np.array([len(each.lows) for each in self._bins])
        self._is_number = np.array([each.is_number for each in self._bins])
        self._strides = np.where(self._is_number, -(-self._sizes // _WIDE_BINS), 1)
        wide_sizes = -(-self._sizes // self._strides)
        self._starts = np.cumsum([0, *(wide_sizes + 2)])  # as in any table, missing and neutral come last
        wide = np.zeros(binned.layout.starts[-1], np.int32)
        for j, size, stride, start, count in zip(
            columns, self._sizes, self._strides, self._starts, wide_sizes, strict=False
        ):
            wide[binned.layout.starts[j] :][: size + 2] = start + np.append(np.arange(size) // stride, [count] * 2)
        self._wide = wide.take(binned.at.take(columns, axis=1))

    def table(self, start: int) -> Conjunctions:
        """Return the next table, starting from a split of this column."""
        count, chosen = min(MOST_CONDITIONS, len(self._columns)), [self._halves(self._columns.index(start))]
        for _ in range(count):
            chosen = chosen[1 - count :]
            chosen.append(self._best(chosen))
        for _ in range(len(chosen := self._shortened(chosen))):
            chosen = [*chosen[1:], self._refined(chosen[0], chosen[1:])]
        chosen.sort()
        self._residuals.explain(self._entries(chosen), 1 << len(chosen))
        return Conjunctions(tuple(self._columns[c.column] for c in chosen), np.array([*map(self._bounds, chosen)]))

    def _halves(self, j: int) -> Condition:
        """Return a condition on a column that holds for about half of the rows' curvature."""
        size = self._sizes[j]
        masses = np.bincount(self._narrow[j], self._residuals.curvatures, size + 2)
        held = np.cumsum(masses[:size]) if self._is_number[j] else masses[:size]
        last = int(np.abs(held / masses.sum() - 0.499).argmin())
        return Condition(j, 0 if self._is_number[j] else last, last + 1)

    def _best(self, others: list[Condition]) -> Condition:
        """Return the condition on another column that adds most to the others."""
        sums = histogram(self._wide, self._starts[-1], self._residuals.amounts, self._entries(others), 1 << len(others))
        is_free = np.ones(len(self._columns), bool)
        is_free[[each.column for each in others]] = False
        j, first, stop = best_range(
            sums, self._residuals.scores, self._starts, self._is_number, is_free, self._residuals.ridge
        )
        return Condition(j, first * self._strides[j], min(stop * self._strides[j], self._sizes[j]))

    def _shortened(self, conditions: list[Condition]) -> list[Condition]:
        """Return the conditions, less any that add next to nothing to the others. Two always stay."""
        residuals, kept = self._residuals, list(conditions)
        sums = residuals.sums(self._entries(kept), 1 << len(kept)).reshape(*[2] * len(kept), -1)

        def gain(table: Floats) -> float:
            g, h = table[..., : residuals.scores], table[..., residuals.scores, None]
            return float((g**2 / (h + residuals.ridge)).sum())

        enough = _KEPT_GAIN * gain(sums)
        while len(kept) > 2 and max(gains := [gain(sums.sum(axis=k)) for k in range(len(kept))]) > enough:
            sums = sums.sum(axis=(idle := int(np.argmax(gains))))
            del kept[idle]
        return kept

    def _refined(self, condition: Condition, others: list[Condition]) -> Condition:
        """Return the best condition on the same column, among its narrow bins."""
        if self._strides[j := condition.column] == 1:
            return condition
        size, residuals, yes = self._sizes[j] + 2, self._residuals, np.ones(1, bool)
        sums = histogram(self._narrow[j, :, None], size, residuals.amounts, self._entries(others), 1 << len(others))
        _, first, stop = best_range(
            sums, residuals.scores, np.array([0, size]), is_number=yes, is_free=yes, ridge=residuals.ridge
        )
        return Condition(j, first, stop)

    def _entries(self, conditions: list[Condition]) -> Ints:
        """Return each row's entry in the table of these conditions: (n_rows,)."""
        entries = np.zeros(self._narrow.shape[1], np.uint8)
        for j, first, stop in conditions:
            entries += entries + ((self._narrow[j] >= int(first)) & (self._narrow[j] < int(stop)))
        return entries

    def _bounds(self, condition: Condition) -> list[float]:
        """Return a condition's low and high, each just off the middle of a gap, where a new value might fall."""
        lows, highs, is_number, _ = self._bins[condition.column]
        if not is_number:
            is_all = condition.stop - condition.first == len(lows)  # an unseen category is not blank either
            return [(UNSEEN if is_all else condition.first) - 0.5, condition.stop - 0.5]
        edges = np.concatenate([[-UNBOUNDED], highs[:-1] + 0.499 * (lows[1:] - highs[:-1]), [UNBOUNDED]])
        return [edges[condition.first], edges[condition.stop]]


@kernel
def best_range(
    sums: Floats, scores: int, starts: Ints, is_number: Flags, is_free: Flags, ridge: float
) -> tuple[int, int, int]:
    """Return the free column, and the first and stop of its bins, that best split each group of rows in two.

    `sums` is a `histogram` of residuals, in which `starts` bounds the columns. The ranges are a number's bins below
    or above each gap, each category, and all bins, which leaves the blanks. A side gains g² / (h + ridge).
    """
    groups, best, chosen = sums.shape[1], -1.0, (0, 0, 0)
    running = np.zeros((np.diff(starts).max() + 1, groups, scores + 1))
    for j in range(len(is_free)):
        if not is_free[j]:
            continue
        size = starts[j + 1] - starts[j] - 2
        for b in range(size + 2):
            for group in range(groups):
                for k in range(scores + 1):
                    running[b + 1, group, k] = running[b, group, k] + sums[starts[j] + b, group, k]
        has_blanks = running[size + 2, :, scores].sum() > running[size, :, scores].sum()
        for option in range(2 * size if is_number[j] and has_blanks else size + 1):
            first, stop = (option - size, size) if option >= size else (0 if is_number[j] else option, option + 1)
            gain = 0.0
            for group in range(groups):
                inside, outside = 0.0, 0.0
                for k in range(scores):
                    g = running[stop, group, k] - running[first, group, k]
                    inside, outside = inside + g**2, outside + (running[size + 2, group, k] - g) ** 2
                h = running[stop, group, scores] - running[first, group, scores]
                gain += inside / (h + ridge) + outside / (running[size + 2, group, scores] - h + ridge)
            gain /= _KEPT_GAIN if has_blanks and stop - first == size else 1.0
            if gain > best * (1 + 1e-9):  # so that rounding errors never choose among equals
                best, chosen = gain, (j, first, stop)
    return chosen
