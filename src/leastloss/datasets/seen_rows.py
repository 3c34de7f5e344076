"""The hashes of a policy's training rows, by which to keep those rows out of a later evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.sampling import Dataset
from leastloss.tables import Clock, Column, Kind, Table, row_hashes
from leastloss.utils import Flags, Ints, LocalBlocks, Message

MOST_SEEN_ROWS = 1_000_000
"""The most rows of which a policy keeps a hash."""
SAME_ROWS = Message(
    "These are the rows that the policy was fitted on, so the figures flatter it. "
    "The held-out ones that fit gave are the honest ones."
)
_MIXED_IN_ALIKE = Message(
    "Some of these rows seem to be ones that the policy was fitted on, but new rows often have the same cells and no "
    "id, so they cannot all be left out. Give only the later rows."
)
_MIXED_IN_UNKNOWN = Message(
    "Some of these rows seem to be ones that the policy was fitted on, but it knows only a sample of those, so they "
    "cannot all be left out. Give only the later rows."
)
_FEWEST_RARE_ROWS = 20
_SOME_REPEATS, _MANY_REPEATS = 0.05, 0.25  # as shares of the training rows


@dataclass(frozen=True, eq=False)
class RowKey:
    """Some columns by which a row can be known again, and their hash in each training row."""

    columns: dict[str, Kind]
    hashes: Ints
    """In ascending order, with a repeat for each copy of a row: (n_rows,)."""

    def is_in(self, table: Table) -> bool:
        """Return whether the table has the key's columns."""
        return all(map(table.find, self.columns))

    def of_table(self, table: Table) -> Ints:
        """Return the hash of each of a table's rows, (n_rows,); or of none, if it lacks a column."""
        columns = [Column(*each) for each in self.columns.items()]
        return row_hashes.of_cells(table, columns) if self.is_in(table) else self.hashes[:0]

    def plus(self, hashes: Ints) -> Self:
        """Return the key with more hashes, as far as there is room."""
        return replace(self, hashes=np.sort(np.append(self.hashes, hashes), kind="stable")[:MOST_SEEN_ROWS])

    def less(self, hashes: Ints) -> Self:
        """Return the key with one hash taken out for each of these."""
        hashes = np.sort(hashes)
        places = np.searchsorted(self.hashes, hashes) + np.arange(len(hashes)) - np.searchsorted(hashes, hashes)
        is_present = places < np.searchsorted(self.hashes, hashes, "right")
        return replace(self, hashes=np.delete(self.hashes, places[is_present]))


@dataclass(frozen=True, eq=False)
class SeenRows:
    """The rows that a policy was given to learn from. The state is no part of a hash, as it may be corrected later."""

    keys: tuple[RowKey, ...]
    """The surest key first, and last the evidence alone, which every later table has."""
    is_whole: bool
    """Whether every row is among them, and not only a sample."""

    @classmethod
    def of(cls, dataset: Dataset, evidence: Sequence[Column], id_column: str | None, clock: Clock | None) -> Self:
        """Return the hashes of a dataset's rows.

        The surest key is the id and the date, as other cells may be brought up to date. But an id that counts the rows
        starts again in the next file, and only helps to tell apart rows whose other cells are equal.
        """
        table, dates = dataset.sample.table, [Column(clock.name, clock.kind)] if clock else []
        ids = [Column(id_column, "category")] if id_column else []

        def tell_rows_apart(columns: list[Column]) -> bool:
            return len(np.unique(row_hashes.of_cells(table, columns))) >= (1 - _SOME_REPEATS) * len(table)

        surest = [*ids, *dates]
        if not id_column or _counts_rows(table, id_column, dataset.row_count) or not tell_rows_apart(surest):
            surest = [*evidence, *dates] if tell_rows_apart([*evidence, *dates]) else [*evidence, *dates, *ids]
        by_kinds = [{each.name: each.kind for each in columns} for columns in (surest, evidence)]
        keys = [RowKey(columns, np.empty(0, np.int64)) for columns in by_kinds[by_kinds[0] == by_kinds[1] :]]
        is_whole = dataset.row_count <= MOST_SEEN_ROWS
        blocks = dataset.blocks if is_whole and dataset.is_sampled else LocalBlocks.of(dataset.sample)
        found = blocks.map_reduce(partial(_listed_hashes, keys))
        return cls(tuple(key.plus(np.concatenate(each)) for key, each in zip(keys, found, strict=True)), is_whole)

    def plus(self, table: Table) -> Self:
        """Return these rows and a table's."""
        return self._with([key.plus(key.of_table(table)) for key in self.keys], True)

    def less(self, table: Table) -> Self:
        """Return these rows without a table's."""
        return self._with([key.less(key.of_table(table)) for key in self.keys], True)

    def merged(self, other: Self | None) -> Self:
        """Return these rows and another policy's, under the keys that both have."""
        pairs = [(a, b) for a in self.keys for b in (other.keys if other else ()) if a.columns == b.columns]
        return self._with([a.plus(b.hashes) for a, b in pairs] or self.keys, bool(pairs and other and other.is_whole))

    def _with(self, keys: Sequence[RowKey], is_whole: bool) -> Self:
        has_room = all(len(key.hashes) < MOST_SEEN_ROWS for key in keys)
        return type(self)(tuple(keys), self.is_whole and is_whole and has_room)


def without_seen_rows(dataset: Dataset, seen: SeenRows) -> Dataset:
    """Return later rows without those that were trained on, or with a doubt if those cannot be told from new ones.

    A new row may equal an old one by chance. By Good and Turing, it equals one of those seen k times with chance
    (k + 1) × (how many were seen k + 1 times) / rows. Far more matches than that are the old rows again.
    """
    if (key := next((each for each in seen.keys if each.is_in(dataset.sample.table)), None)) is None:
        return dataset
    values, copies = np.unique(key.hashes[key.hashes != 0], return_counts=True)
    fewest, hashes = copies.min(initial=len(key.hashes)), key.of_table(dataset.sample.table)
    if len(rare := values[copies == fewest]) < _FEWEST_RARE_ROWS:
        return dataset
    next_rarest = np.count_nonzero(copies == fewest + 1)
    rate = len(hashes) * (fewest + 1) * (next_rarest + 2 * np.sqrt(next_rarest)) / copies.sum() / len(rare)
    chance = -np.expm1(-rate)  # that a given rare row recurs, at the most
    if row_hashes.is_in(rare, hashes).mean() <= chance + 4 * np.sqrt(chance * (1 - chance) / len(rare)):
        return dataset
    if row_hashes.is_in(hashes, values).all():
        return dataset.doubting(SAME_ROWS)
    if fewest * len(rare) < (1 - _MANY_REPEATS) * copies.sum():
        return dataset.doubting(_MIXED_IN_ALIKE)
    new = dataset.where(partial(_is_new, replace(key, hashes=values)))
    return new if seen.is_whole else new.doubting(_MIXED_IN_UNKNOWN)


def _counts_rows(table: Table, name: str, rows: int) -> bool:
    """Return whether an id's numbers run from about 1 to about the number of rows, whatever letters go with them."""
    numbers = table.texts(name).str.extract(r"^\D*(\d{1,15})(?:\.0)?$").cast(pl.Int64).drop_nulls().to_numpy()
    return bool(len(numbers) > len(table) / 2 and numbers.max() <= 3 * rows)


def _listed_hashes(keys: Sequence[RowKey], rows: LabelledRows) -> tuple[list[Ints], ...]:
    return tuple([key.of_table(rows.table)] for key in keys)


def _is_new(key: RowKey, rows: LabelledRows) -> Flags:
    return ~row_hashes.is_in(key.of_table(rows.table), key.hashes)
