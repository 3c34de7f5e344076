"""The sufficient statistics of labelled rows: all that naive Bayes needs, and what any model knows of its columns.

They go by the names of states, columns and categories, so those of any two sets of rows can be added or subtracted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from leastloss.models.statistics.bins import FEW_VALUES, Binned, binned
from leastloss.models.statistics.exact import Exact
from leastloss.models.statistics.extremes import KEPT, KEPT_TO_FORGET, Extremes
from leastloss.models.statistics.moments import moments
from leastloss.models.statistics.quantiles import Histogram, merged_quantiles, quantiles_without
from leastloss.models.text.table import TokenTable
from leastloss.tables import COUNTS, ENOUGH_BLANKS, Column, Kind, Texts
from leastloss.utils import Floats, InputError, Ints, key, signed_sum, take_or_zero

LARGEST_COUNT = 1e12
_MOST_CATEGORIES = 250_000
_MOST_FREQUENCIES = 20_000_000
"""The limit on one column's categories times the states."""

_Cells = Floats | Texts
Digests = tuple[Ints, ...]
"""The hashes of one state's rows, in any number of pieces. Each is (n_rows, 2): of the id, and of the cells."""


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """One column's statistics by state. Of `sums`, `frequencies` and `tokens`, it has the one for its kind."""

    name: str
    kind: Kind
    blanks: Floats
    """The weight of the blank cells: (n_states,)."""
    sums: Exact | None = None
    """Σ w, Σ w x and Σ w x² of the numbers that are not among the `extremes`: (3, n_states)."""
    quantiles: tuple[float, ...] = ()
    frequencies: Floats | None = None
    """The weight of each category: (n_states, n_categories)."""
    categories: tuple[str, ...] = ()
    tokens: TokenTable | None = None
    """The weight of the rows that hold each token. A blank text counts as one token."""
    extremes: Extremes | None = None
    """A number column's least and greatest values. Statistics from a file of format 1 have none."""
    histogram: Histogram | None = None
    """What the quantiles follow from, if rows may be forgotten."""
    codes: tuple[float, ...] = ()
    code_weights: Floats | None = None
    """The weight of a number column's codes, which count in nothing else: (n_states, n_codes)."""
    unknown_if_blank: bool = False

    def column(self, total: float) -> Column:
        """Return the column as a model sees it, where the rows weigh `total` in all."""
        blanks = float(self.blanks.sum())
        return Column(
            self.name,
            self.kind,
            self.categories,
            () if self.frequencies is None else tuple((self.frequencies.sum(axis=0) / total).tolist()),
            self.quantiles,
            blank_is_evidence=round(blanks, 9) >= ENOUGH_BLANKS and not self.unknown_if_blank,
            blank_share=1.0 if self.is_blank else blanks / total,
            limits=COUNTS if self.kind == "count" else None,
            codes=self.codes,
            code_shares=() if self.code_weights is None else tuple((self.code_weights.sum(axis=0) / total).tolist()),
            unknown_if_blank=self.unknown_if_blank,
        )

    @cached_property
    def binned(self) -> Binned:
        """A number column as naive Bayes reads it. Of counts, which a Poisson describes, only far ones are binned."""
        assert self.sums is not None
        is_count = self.kind == "count"
        return binned(self.sums, self.extremes, 0 if is_count else FEW_VALUES, finds_spikes=not is_count)

    @cached_property
    def is_blank(self) -> bool:
        """Whether every cell has been blank."""
        if self.tokens is not None:
            return len(self.tokens.keys) <= bool(self.blanks.any())
        if self.sums is None:
            return not self.categories
        return not (self.extremes and len(self.extremes.values)) and not any(self.sums.digits[0])

    def varies(self, total: float) -> bool:
        """Return whether any two cells differ, where the rows weigh `total` in all."""
        if self.blanks.any() or self.is_blank or (self.code_weights is not None and self.code_weights.any()):
            return not self.is_blank
        if self.tokens is not None:
            return bool((np.bincount(self.tokens.tokens, self.tokens.values) < total * (1 - 1e-12)).any())
        if self.sums is None:
            return len(self.categories) > 1
        return bool(self.extremes and len(self.extremes.values) > 1) or self.binned.spread > 0

    def over(self, states: Ints) -> Self:
        """Return the statistics with these of its states, in this order. -1 is one that it has no rows of."""
        return replace(
            self,
            blanks=take_or_zero(self.blanks, states),
            sums=None if self.sums is None else self.sums.over(states),
            extremes=self.extremes and self.extremes.over(states),
            frequencies=None if self.frequencies is None else take_or_zero(self.frequencies, states),
            tokens=self.tokens and self.tokens.over(states),
            code_weights=None if self.code_weights is None else take_or_zero(self.code_weights, states),
        )

    def plus(self, other: Self, sign: int) -> Self:
        """Return the sum with statistics of the same states, or the difference if `sign` is -1."""
        blanks = signed_sum(self.blanks, other.blanks, sign)
        if self.kind != other.kind:
            return self._with_other_kind(other, blanks, sign)
        if self.tokens and other.tokens:
            return replace(self, blanks=blanks, tokens=self.tokens.plus(other.tokens, sign, len(blanks)))
        if self.sums is None or other.sums is None:
            return replace(self, blanks=blanks)._with_categories(other, sign)
        coded = self.code_weights
        if coded is not None and other.code_weights is not None:
            coded = signed_sum(coded, other.code_weights, sign)
        return replace(self, blanks=blanks, code_weights=coded)._with_numbers(other, sign)

    def less(self, other: Self) -> Self:
        """Return the statistics without some of their rows, but still with all their categories."""
        if self.frequencies is None:
            return self.plus(other, -1)
        frequencies = signed_sum(self.frequencies, other._frequencies_of(self._keys), -1)
        return replace(self, blanks=signed_sum(self.blanks, other.blanks, -1), frequencies=frequencies)

    def is_valid(self, states: int) -> bool:
        """Return whether arrays read from a file suit the column's kind and this number of states."""
        if self.blanks.shape != (states,) or [self.sums, self.tokens].count(None) + (self.frequencies is None) != 2:
            return False
        if np.shape(self.code_weights) != ((states, len(self.codes)) if self.codes else ()):  # type: ignore[arg-type]
            return False
        if self.kind == "category":
            return self.frequencies is not None and self.frequencies.shape == (states, len(self.categories))
        if self.kind == "text":
            return self.tokens is not None and self.tokens.is_valid(states)
        return (
            self.sums is not None
            and self.sums.is_valid((3, states))
            and (self.extremes is None or self.extremes.is_valid(states))
            and (self.histogram is None or (self.extremes is not None and self.histogram.is_valid()))
        )

    @property
    def _weight(self) -> float:
        """The weight of a number column's cells that are not blank."""
        assert self.sums is not None
        return float(self.sums[0].floats().sum() + (self.extremes.weights.floats().sum() if self.extremes else 0))

    @property
    def _all_sums(self) -> Exact:
        """The sums with the extremes in them."""
        assert self.sums is not None
        return self.sums + self.extremes.sums if self.extremes else self.sums

    def _with_numbers(self, other: Self, sign: int) -> Self:
        """Return `plus` for numbers."""
        assert self.sums is not None and other.sums is not None
        histogram = self.histogram and other.histogram and self.histogram.plus(other.histogram, sign)
        extremes, first, second = None, self.sums, other.sums
        if self.extremes and other.extremes:
            extremes, moved = self.extremes.plus(other.extremes, sign, KEPT_TO_FORGET if histogram else KEPT)
            first += moved
        else:
            first, second = self._all_sums, other._all_sums
        sums = first + second if sign > 0 else first - second
        if extremes and not sums.digits[0].any():
            extremes = replace(extremes, middle=None)
        total = replace(self, sums=sums, extremes=extremes, histogram=histogram, quantiles=())
        if total.is_blank:
            return total
        if extremes and histogram and len(histogram.values):
            quantiles = histogram.percentiles(*extremes.ends(*histogram.bounds))
            return replace(total, quantiles=quantiles, extremes=extremes.around(*histogram.bounds))
        if sign < 0:
            gone, share = np.array(other.quantiles), other._weight / self._weight
            return replace(total, quantiles=quantiles_without(self.quantiles, gone, share))
        return replace(total, quantiles=merged_quantiles(self.quantiles, other.quantiles, self._weight / total._weight))

    def _with_other_kind(self, other: Self, blanks: Floats, sign: int) -> Self:
        """Return `plus` for two kinds, or refuse. A column that has only been blank has no kind yet."""
        kept, dropped = (self, other) if other.is_blank else (other, self)
        if not dropped.is_blank:
            raise InputError(
                "conflict",
                "Column {name!r} is a {kind} in some rows and a {other_kind} in others. "
                "State its kind under [columns], and fit again.",
            ).format(name=self.name, kind=self.kind, other_kind=other.kind)
        if kept.tokens is None:
            return replace(kept, blanks=blanks)
        states = np.flatnonzero(dropped.blanks)
        texts = replace(Texts.blanks(len(states)), blank_is_token=True)
        more = TokenTable.counted(texts, states, dropped.blanks[states])
        return replace(kept, blanks=blanks, tokens=kept.tokens.plus(more, sign, len(blanks)))

    def _with_categories(self, other: Self, sign: int) -> Self:
        """Return `plus` for categories, without those that are left with no weight."""
        labels = dict(zip((*other._keys, *self._keys), (*other.categories, *self.categories), strict=True))
        keys = sorted(labels)
        _check_size(self.name, len(keys), len(self.blanks))
        frequencies = signed_sum(self._frequencies_of(keys), other._frequencies_of(keys), sign)
        seen = frequencies.sum(axis=0) > 0
        names = tuple(labels[name] for name, is_seen in zip(keys, seen.tolist(), strict=True) if is_seen)
        return replace(self, frequencies=frequencies[:, seen], categories=names)

    def _frequencies_of(self, keys: Sequence[str]) -> Floats:
        """Return the frequencies of these categories, with 0 for those unseen: (n_states, n_keys)."""
        assert self.frequencies is not None
        places = {name: place for place, name in enumerate(self._keys)}
        return np.asarray(take_or_zero(self.frequencies.T, np.array([places.get(name, -1) for name in keys], int)).T)

    @cached_property
    def _keys(self) -> list[str]:
        return list(map(key, self.categories))


def column_statistics(
    columns: Sequence[Column], cells: Sequence[_Cells], states: Ints, weights: Floats, count: int, exactly: bool = False
) -> tuple[ColumnStatistics, ...]:
    """Return each column's statistics over rows of `count` states. `exactly` is as in `moments`.

    Each of `cells` is (n_rows,), or texts. A category column's are codes into its own categories.
    """
    numbers = {
        j: np.minimum(column.without_codes(values), LARGEST_COUNT)
        if column.kind == "count"
        else column.without_codes(values)
        for j, (column, values) in enumerate(zip(columns, cells, strict=True))
        if column.kind != "category" and not isinstance(values, Texts)
    }
    by_number = dict(zip(numbers, moments(list(numbers.values()), states, weights, count, exactly), strict=True))

    def of_column(j: int) -> ColumnStatistics:
        column, values = columns[j], cells[j]
        if j in by_number and not isinstance(values, Texts):
            found = ColumnStatistics(column.name, column.kind, **by_number[j]._asdict())
            return _with_codes(found, column.codes, values, states, weights) if column.codes else found
        if isinstance(values, Texts):
            blanks = np.bincount(states, weights * values.blank, count).astype(float)
            return ColumnStatistics(column.name, "text", blanks, tokens=TokenTable.counted(values, states, weights))
        size = len(column.categories)
        _check_size(column.name, size, count)
        codes = states * (size + 1) + np.nan_to_num(values, nan=size).astype(np.intp)
        table = np.bincount(codes, weights, count * (size + 1)).reshape(count, -1).astype(float)
        blanks, frequencies = table[:, -1], table[:, :-1]
        return ColumnStatistics(column.name, "category", blanks, frequencies=frequencies, categories=column.categories)

    return tuple(replace(of_column(j), unknown_if_blank=each.unknown_if_blank) for j, each in enumerate(columns))


def _with_codes(
    found: ColumnStatistics, codes: tuple[float, ...], cells: Floats, states: Ints, weights: Floats
) -> ColumnStatistics:
    """Return a number column's statistics, in which the codes were taken for blanks, with the two told apart."""
    marks = [np.isnan(cells), *(cells == code for code in codes)]
    table = np.column_stack([np.bincount(states, weights * each, len(found.blanks)) for each in marks]).astype(float)
    return replace(found, blanks=table[:, 0].copy(), codes=codes, code_weights=table[:, 1:].copy())


def _check_size(name: str, categories: int, states: int) -> None:
    """Refuse a column with too many categories to count by state."""
    if categories > (most := min(_MOST_CATEGORIES, _MOST_FREQUENCIES // max(states, 1))):
        raise InputError(
            "over_limit",
            "Column {name!r} has more than {most:,} categories. "
            'Join the rare ones, give it as "text" under [columns], or add it to ignore.',
        ).format(name=name, most=most)


@dataclass(frozen=True, eq=False)
class Statistics:
    """The statistics of all columns of some labelled rows. They add and subtract with `+` and `-`."""

    states: tuple[str, ...]
    counts: Floats
    """The weight of each state: (n_states,)."""
    by_column: tuple[ColumnStatistics, ...]
    """Each column's statistics, also of those that have not varied, since they may yet."""
    digests: tuple[Digests, ...] | None = None
    """The hashes of each state's rows, or None unless rows are to be known again."""

    @cached_property
    def every_column(self) -> tuple[Column, ...]:
        """All columns as a model sees them, with texts last."""
        columns = [each.column(float(self.counts.sum())) for each in self.by_column]
        return tuple(sorted(columns, key=lambda column: column.kind == "text"))

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The columns that vary, with texts last."""
        return tuple(each for each in self.every_column if self.of_column(each.name).varies(float(self.counts.sum())))

    def of_column(self, name: str) -> ColumnStatistics:
        """Return the statistics of the column with this name."""
        return self._by_key[key(name)]

    def __add__(self, other: Self) -> Self:
        return self._plus(other, 1)

    def __sub__(self, other: Self) -> Self:
        """Return the statistics without the other's rows or emptied states. The caller takes out the digests."""
        return self._plus(other, -1).occupied

    @property
    def occupied(self) -> Self:
        """The same statistics without the states that have no rows."""
        return self.over(tuple(state for state, count in zip(self.states, self.counts, strict=True) if count > 0))

    def over(self, states: tuple[str, ...]) -> Self:
        """Return the statistics over these states, whether it has rows of them or not."""
        if states == self.states:
            return self
        place_of = {key(state): place for place, state in enumerate(self.states)}
        places = np.array([place_of.get(key(state), -1) for state in states], int)
        digests = None if self.digests is None else tuple((*self.digests, ())[place] for place in places)
        return type(self)(
            states, take_or_zero(self.counts, places), tuple(t.over(places) for t in self.by_column), digests
        )

    def is_valid(self) -> bool:
        """Return whether arrays read from a file agree with the states and with each other."""
        states, pieces = len(self.states), [piece for each in self.digests or () for piece in each]
        return (
            self.counts.shape == (states,)
            and all(each.is_valid(states) for each in self.by_column)
            and (self.digests is None or len(self.digests) == states)
            and all(piece.dtype.kind == "i" and piece.shape[1:] == (2,) for piece in pieces)
        )

    def _plus(self, other: Self, sign: int) -> Self:
        spellings = {key(state): state for state in (*other.states, *self.states)}
        states = self.states if self.states == other.states else tuple(spellings[name] for name in sorted(spellings))
        left, right = self.over(states), other.over(states)
        digests = left.digests
        if sign > 0 and digests is not None and right.digests is not None:
            digests = tuple(a + b for a, b in zip(digests, right.digests, strict=True))
        by_column = tuple(each.plus(right.of_column(each.name), sign) for each in left.by_column)
        return type(self)(states, signed_sum(left.counts, right.counts, sign), by_column, digests)

    @cached_property
    def _by_key(self) -> dict[str, ColumnStatistics]:
        return {key(each.name): each for each in self.by_column}
