"""A first look at labelled rows: what each column is for, and which rows and weights can be taken at face value."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastloss.datasets.amounts import check_units, held_out_kind, notations
from leastloss.datasets.dates import DateRoles, date_roles
from leastloss.datasets.ids import is_row_id, repeated_ids
from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.maturity import without_immature
from leastloss.datasets.oversampling import without_oversampled
from leastloss.datasets.sampling import Dataset
from leastloss.datasets.weights import with_weights_judged
from leastloss.tables import Clock, Column, Kind
from leastloss.utils import Message, key

LOOKS_LIKE_AN_ID = Message("looks like an id")
OWN_DATE = Message("says when each row arose, and every new case will be later")


class ColumnOptions(NamedTuple):
    """What the user has said of the columns, in the table's own spelling."""

    names: Sequence[str]
    """The columns that have no other job than to be evidence."""
    kinds: Mapping[str, Kind] = {}
    """The kind of each column for which the user states one."""
    scores: Mapping[str, int] = {}
    """The state of each column of scores. A model that reads scores takes these in place of `names`."""
    ignored: Sequence[str] = ()
    """The columns that give no evidence. They may still show which rows belong together, and their order."""
    fixed: Collection[str] = ()
    """The columns that must be evidence just as they stand."""
    id: str | None = None
    weight: str | None = None
    time: str | None = None
    in_formulas: Sequence[str] = ()
    """The columns that formulas read, whether they are evidence or not."""
    measured: Collection[str] = ()
    """Those of them that a formula calculates with, or compares by size."""
    codes: Mapping[str, tuple[float, ...]] = {}
    unknown_if_blank: Collection[str] = ()
    interactions: bool = True
    costliest_states: Collection[int] = ()
    """The states in which a wrong action costs most, if any column is monotone."""

    def column(self, name: str, kind: Kind) -> Column:
        """Return the outline of a column, with what has been said of its codes and its blanks."""
        return Column(name, kind, codes=self.codes.get(name, ()), unknown_if_blank=name in self.unknown_if_blank)


class Outline(NamedTuple):
    """The name and kind of each column that may be evidence, and the jobs of the others."""

    options: ColumnOptions
    given: tuple[Column, ...]
    """The columns of `options.names`, in that order."""
    left_out: dict[str, str]
    """The reason why some of those give no evidence."""
    dates: DateRoles
    in_doubt: tuple[str, ...] = ()
    """The columns that could be numbers or categories, and whose kind was left to held-out rows."""

    @property
    def clock(self) -> Clock | None:
        """The column that puts the rows in order of time, if any does."""
        return self.dates.clock

    @property
    def evidence(self) -> list[Column]:
        """The columns to learn from, by name so that their order in the table changes nothing."""
        taken = {*self.left_out, *(gap.start for gap in self.dates.gaps)}
        unknown = set(self.options.unknown_if_blank)
        gaps = [Column(gap.name, "number", unknown_if_blank=not unknown.isdisjoint(gap)) for gap in self.dates.gaps]
        return sorted(
            [*(each for each in self.given if each.name not in taken), *gaps], key=lambda each: key(each.name)
        )


def outlined(dataset: Dataset, options: ColumnOptions) -> tuple[Dataset, Outline]:
    """Return the dataset with its notations, gaps between dates, and any repeated id as its group; and its outline."""
    table = dataset.sample.table
    doubtful = [name for name in options.names if name not in options.kinds and table.is_in_doubt(name)]
    in_doubt = tuple(name for name in doubtful if name not in options.measured)
    kinds: dict[str, Kind] = {
        name: held_out_kind(dataset.sample, name) if name in in_doubt else "number" for name in doubtful
    }
    kinds.update(options.kinds)
    given = tuple(options.column(name, kinds.get(name) or table.kind(name)) for name in options.names)
    if not table.notations:  # as it has if a policy reads it
        amounts = [*(each.name for each in given if each.kind in ("number", "count")), *options.in_formulas]
        check_units(table, (each.name for each in given if each.kind in ("number", "count")))
        dataset = dataset.map(partial(LabelledRows.with_notations, notations=notations(table, amounts)))
    sample, table = dataset.sample, dataset.sample.table
    unstated = [each for each in given if each.name not in options.kinds and each.name not in options.fixed]
    # A table of counts has a row per value, and a lone column is surely meant as evidence.
    may_number_rows = len(given) > 1 and np.ptp(sample.weights) == 0
    ids = [each.name for each in unstated if is_row_id(dataset, each, may_number_rows)]
    candidates = [*(each.name for each in unstated if len(given) > 1), *options.ignored]
    repeated = repeated_ids(sample, candidates, options.id)
    ids += [each.name for each in repeated if each.is_only_a_name and each.name in options.names]
    others = [each for each in given if each.name not in ids]
    dates = date_roles(table, others, options.kinds, options.fixed, options.ignored, options.time)
    given = tuple(options.column(each.name, "date") if each.name in dates.packed else each for each in given)
    if repeated and sample.group is None:
        dataset = dataset.map(partial(replace, group=repeated[0].name))
    left_out: dict[str, str] = {**dict.fromkeys(ids, LOOKS_LIKE_AN_ID), **dict.fromkeys(dates.own, OWN_DATE)}
    dataset = dataset.map(partial(LabelledRows.with_gaps, gaps=dates.gaps)) if dates.gaps else dataset
    return dataset, Outline(options, given, left_out, dates, in_doubt)


def audited(dataset: Dataset, outline: Outline) -> Dataset:
    """Return the dataset with weights that are no counts marked, and without rows that are immature or were made up."""
    options, clock = outline.options, outline.clock
    if options.kinds.get(options.weight or "") != "count":
        dataset = with_weights_judged(dataset, outline.evidence, options.ignored)
    if dataset.sample.values is not None:  # the other checks are for a rare class, and would misread a heap as one
        return dataset
    # Mail is labelled when it is read, and its mailboxes are often gathered at different times.
    if clock and clock.name not in options.kinds and not dataset.sample.table.is_mail:
        dataset = without_immature(dataset, clock)
    return without_oversampled(dataset, outline.evidence)
