"""The columns that a model reads, with the statistics of all the rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.outline import LOOKS_LIKE_AN_ID, ColumnOptions, Outline
from leastloss.datasets.sampling import Dataset
from leastloss.models.registry import ModelSpec
from leastloss.models.statistics.sufficient import Statistics
from leastloss.tables import PROBABILITIES, Column, Gap, Notation, Table, cite
from leastloss.tables.parsing.units import is_a_measure
from leastloss.utils import Floats, InputError, Message, key

NEVER_CHANGES = Message("is the same in every row")

_PLAINLY_PROBABILITIES = 0.8  # this share of scores from 0 to 1; any others are then slips, or codes for missing
_PLAINLY_RARER = 0.4  # the share of the rows under which one of two states is


class ChosenColumns(NamedTuple):
    """The columns that give evidence, with the statistics of all rows."""

    statistics: Statistics
    columns: tuple[Column, ...]
    left_out: dict[str, str]
    """For each of the other columns, the reason why it gives none."""
    gaps: tuple[Gap, ...] = ()
    """The gaps between dates that a table needs before these columns can be read."""


def choose_columns(dataset: Dataset, spec: ModelSpec, outline: Outline) -> ChosenColumns:
    """Return the columns that this model can use. It takes one pass over all the rows."""
    table, options = dataset.sample.table, outline.options
    wanted, left_out = outline.evidence, outline.left_out
    if spec.reads_scores:
        wanted = [Column(table.find(name) or name, "number") for name in options.scores]
    elif spec.is_external:  # the user's own pipeline may count on the dates, and on the constant columns too
        left_out = {name: reason for name, reason in left_out.items() if reason == LOOKS_LIKE_AN_ID}
        wanted = [column for column in outline.given if column.name not in left_out]
    unread = [column.name for column in wanted if column.kind == "text" and not spec.reads_text]
    left_out = left_out | dict.fromkeys(unread, Message("holds text, which this model does not read"))
    wanted = [column for column in wanted if column.name not in unread]
    work = partial(LabelledRows.statistics, outline=wanted, id_column=options.id if spec.incremental else None)
    statistics = dataset.blocks.map_reduce(work)
    if spec.reads_scores and dataset.sample.values is not None:  # a forecast of a number
        return ChosenColumns(statistics, statistics.every_column, {})
    if spec.reads_scores:
        return ChosenColumns(statistics, _as_scores(table, statistics.every_column, list(options.scores.values())), {})
    if spec.is_external:
        return ChosenColumns(statistics, statistics.every_column, left_out)
    for each in statistics.by_column:
        if each.code_weights is not None and each.code_weights.any() and not each.quantiles:
            raise InputError(
                "unsupported",
                'Column {name!r} holds nothing but its codes. Take it out of [codes], and give it as "category" '
                "under [columns].",
            ).format(name=each.name)
    columns = tuple(_constrained(column, options, statistics.counts) for column in statistics.columns)
    return ChosenColumns(statistics, columns, left_out | constant_columns(statistics), outline.dates.gaps)


def _constrained(column: Column, options: ColumnOptions, counts: Floats) -> Column:
    """Return the column with what bounds its tables. `counts` is each state's weight: (n_states,).

    A state is adverse if it is plainly the rarer, and errors in it cost no less. Else either might be the one to hide.
    """
    rarest = int(counts.argmin())
    is_adverse = rarest in options.costliest_states and counts[rarest] < _PLAINLY_RARER * counts.sum()
    return replace(column, interacts=options.interactions, adverse_state=rarest if is_adverse else None)


def reading_notes(table: Table, outline: Outline, columns: Iterable[Column]) -> Iterator[str]:
    """Yield a note for each of these columns whose kind was in doubt, that had a unit, or that lacked a code."""
    for column in columns:
        name, measure = column.name, table.notations.get(key(column.name), Notation()).unit
        if name in outline.in_doubt:
            yield Message(
                "Column {name!r} could hold amounts or codes. By the held-out rows it is read as a {kind}; "
                "[columns] overrides that.",
                name=name,
                kind=column.kind,
            )
        elif is_a_measure(measure):
            yield Message("Column {name!r} is read as numbers in {unit!r}.", name=name, unit=measure)
        if unseen := [f"{code:g}" for code, share in zip(column.codes, column.code_shares, strict=True) if not share]:
            yield Message(
                "No row has {codes:list} in column {name!r}. A code that training lacks gives no evidence.",
                codes=unseen,
                name=name,
            )


def constant_columns(statistics: Statistics) -> dict[str, str]:
    """Return the names of the columns that never change, each with that as the reason to leave it out."""
    varying = {column.name for column in statistics.columns}
    return {each.name: NEVER_CHANGES for each in statistics.by_column if each.name not in varying}


def _as_scores(table: Table, columns: Sequence[Column], states: Sequence[int]) -> tuple[Column, ...]:
    """Return the columns, marked as scores of these states. If most are probabilities, refuse any that is not."""
    inside = [0 <= value <= 1 for column in columns for value in column.quantiles]
    limits = PROBABILITIES if np.mean([True, *inside]) >= _PLAINLY_PROBABILITIES else None
    for column in columns:
        if len(wrong := replace(column, limits=limits).out_of_limits(column.read(table).values)):
            raise InputError("bad_cell", "{cell} is no probability, as the others are. Correct or empty it.").format(
                cell=cite(table, column.name, wrong[0])
            )
    return tuple(
        replace(column, favoured_state=state, limits=limits, blank_is_evidence=False)
        for column, state in zip(columns, states, strict=True)
    )
