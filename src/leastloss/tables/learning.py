"""Which columns of the training rows can be evidence, and what is in them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastloss.arrays import Floats, Ints
from leastloss.errors import InputError
from leastloss.names import key
from leastloss.tables.schema import COUNTS, ENOUGH_BLANKS, PROBABILITIES, Column, cite, sound_measures
from leastloss.tables.table import Kind, Table

LOOKS_LIKE_AN_ID = "looks like an id"
NEVER_CHANGES = "is the same in every row"

_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|no|nr|serial)\.?$|^(?:key|index|idx|row)$|^id[\W_]|^unnamed\b)|[a-z](?:Id|ID)$|번호$|^[순연]번$"
)
_ROWS_TO_TELL_AN_ID = 20
_QUANTILES = 101
_PLAINLY_PROBABILITIES = 0.8  # this share of scores from 0 to 1; any others are then slips, or codes for missing


class Wishes(NamedTuple):
    kinds: Mapping[str, Kind]
    """As the user states them."""
    reads_text: bool = True
    as_given: bool = False
    """Keep the columns' order, and the constant ones: the user's own pipeline may count on them."""


def learn_columns(
    table: Table, names: Sequence[str], wishes: Wishes, states: Ints, weights: Floats
) -> tuple[tuple[Column, ...], dict[str, str]]:
    """The columns that can be evidence, and for each of the others the reason why not.

    They come in order of name, so that their order in the table changes nothing, and texts come last.
    """
    columns, left_out = [], {}
    # A table of counts has a row per value, and a lone column is surely meant as evidence.
    may_count_rows = len(names) > 1 and np.ptp(weights) == 0
    for name in names if wishes.as_given else sorted(names, key=key):
        column, cells = _learn(table, name, wishes.kinds.get(name) or table.kind(name), weights)
        if column.kind == "text" and not wishes.reads_text:
            left_out[name] = "holds text, which this model does not read"
        elif (np.isnan(cells).all() or (cells == cells[0]).all()) and not wishes.as_given:
            left_out[name] = NEVER_CHANGES
        elif name not in wishes.kinds and _is_id(column, cells, states, may_count_rows):
            left_out[name] = LOOKS_LIKE_AN_ID
        else:
            columns.append(column)
    return tuple(sorted(columns, key=lambda column: column.kind == "text")), left_out


def score_columns(table: Table, states: Mapping[str, int], weights: Floats) -> tuple[Column, ...]:
    """Columns that each score a state. They are probabilities or raw scores."""
    columns = [_learn(table, table.find(name) or name, "number", weights)[0] for name in states]
    inside = [0 <= value <= 1 for column in columns for value in column.quantiles]
    limits = PROBABILITIES if np.mean([True, *inside]) >= _PLAINLY_PROBABILITIES else None
    for column in columns:
        if len(wrong := replace(column, limits=limits).out_of_limits(column.read(table).values)):
            raise InputError(
                f"{cite(table, column.name, wrong[0])} is no probability, as the others are. Correct or empty it."
            )
    return tuple(
        replace(column, favours=state, limits=limits, blank_is_evidence=False)
        for column, state in zip(columns, states.values(), strict=True)
    )


def _learn(table: Table, name: str, kind: Kind, weights: Floats) -> tuple[Column, Floats]:
    """The column, and cells that are equal wherever its own are."""
    if kind == "text":
        texts = table.texts(name).str.strip_chars()
        column, cells = Column(name, kind), texts.replace("", None).rank("dense").cast(float).to_numpy()
    elif kind == "category":
        codes, categories = table.categories(name)
        shares = np.bincount(codes + 1, weights)[1:] / weights.sum()
        column, cells = Column(name, kind, categories, tuple(shares.tolist())), np.where(codes < 0, np.nan, codes)
    else:
        remedy = 'Correct or empty the cell, or give the column as "category" under [columns].'
        cells = sound_measures(table, name, kind, remedy)
        column = Column(name, kind, quantiles=_quantiles(cells, weights), limits=COUNTS if kind == "count" else None)
        if len(wrong := column.out_of_limits(cells)):
            raise InputError(f"{cite(table, name, wrong[0])} is not a count. Correct it, or make the column a number.")
    blanks = float(weights[np.isnan(cells)].sum())
    return replace(column, blank_is_evidence=blanks >= ENOUGH_BLANKS, blank_share=blanks / float(weights.sum())), cells


def _quantiles(cells: Floats, weights: Floats) -> tuple[float, ...]:
    present = ~np.isnan(cells)
    if not present.any():
        return ()
    if np.ptp(weights) == 0:  # a plain sort is ten times as fast
        ordered, running = np.sort(cells[present]), np.arange(1.0, present.sum() + 1)
    else:
        order = np.argsort(cells[present])
        ordered, running = cells[present][order], np.cumsum(weights[present][order])
    return tuple(ordered[np.searchsorted(running, np.linspace(0, 1, _QUANTILES) * running[-1])].tolist())


def _is_id(column: Column, cells: Floats, states: Ints, may_count_rows: bool) -> bool:
    """Whether the column only tells rows apart. In a file sorted by state, such a column predicts it."""
    present = cells[~np.isnan(cells)]
    if column.kind in ("date", "text") or not np.array_equal(present, np.floor(present)):
        return False
    if len(np.unique(present)) < 0.9 * len(cells):  # a real file has the odd repeat or blank
        return False
    if _ID_NAME.search(column.name):
        return True
    if len(cells) < _ROWS_TO_TELL_AN_ID or not may_count_rows:
        return False
    sorted_by_state = np.count_nonzero(np.diff(states)) < len(np.unique(states))
    in_order = (np.diff(present) >= 0).all() or (np.diff(present) <= 0).all()
    return bool(np.ptp(present) < 1.25 * len(cells) or (sorted_by_state and in_order))
