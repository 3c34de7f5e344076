"""Columns that name a row, or the customer or patient whom several rows are about."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.sampling import Dataset
from leastloss.datasets.value_codes import dense, fixes_the_state, has_own_levels
from leastloss.models.cross_validation import FOLDS
from leastloss.tables import Column, Table, readable_columns
from leastloss.utils import Floats, Ints

FEWEST_IDS = 20
"""The number of values from which a column may be an id, though its name does not say so or it repeats."""
MOST_ROWS_PER_ID = 30
"""The mean number of rows per value beyond which a column is more like a shop's number than a customer's."""

_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|no|nr|serial)\.?$|^(?:key|index|idx|row)$|^id[\W_]|^unnamed\b)|[a-z](?:Id|ID)$|번호$|^[순연]번$"
)
_CUSTOMER_WORDS = (
    "customer|cust|client|patient|subject|member|user|borrower|applicant|account|household|family|고객|환자|회원|가구"
)
_BARE_CUSTOMER = re.compile(f"(?i){_CUSTOMER_WORDS}")
"""The name of a column that may hold a customer's id, or else an amount, such as `account`."""
_CUSTOMER_ID = re.compile(rf"(?i)^(?:{_CUSTOMER_WORDS})[\W_]?(?:id|key|code|number|num|코드|아이디)?$")
"""The name of a column that holds a customer's id, such as `patient_code`."""
_PEOPLES_NAMES = re.compile(
    rf"(?i)^(?:(?:{_CUSTOMER_WORDS}|신청자|차주|full|first|last|sur)[\W_]?(?:name|명|이름|성명)|이름|성명|성함)$"
)
"""The name of a column that holds people's names, such as `patient_name`."""
_ROWS_AT_A_GLANCE = 100


class RepeatedId(NamedTuple):
    """A column whose value is shared by the rows of one customer, patient or the like."""

    name: str
    size: int
    """The number of different values."""
    is_only_a_name: bool
    """Whether a model could do nothing with it but learn the training rows by heart."""


def is_row_id(dataset: Dataset, column: Column, may_number_rows: bool) -> bool:
    """Return whether the column only tells rows apart. In a file sorted by state, such a column predicts it.

    Unless `may_number_rows`, a column is an id only if its name says so too.
    """
    if _PEOPLES_NAMES.search(column.name):  # even where they repeat, as they must not get into a policy or a report
        return len(dataset.sample.table.categories(column.name).labels) >= FEWEST_IDS
    states, share = dataset.sample.truth, len(dataset.sample.truth) / dataset.row_count
    if (cells := _whole_cells(dataset.sample.table, column)) is None:
        return False
    present = cells[np.isfinite(cells)]
    # A real file has the odd repeat or blank. A sample holds both rows of a repeat that much more seldom.
    if len(cells) - len(present) + (len(present) - len(np.unique(present))) / share > 0.1 * len(cells):
        return False
    if _ID_NAME.search(column.name):
        return True
    if len(cells) < FEWEST_IDS or not may_number_rows:
        return False
    sorted_by_state = np.count_nonzero(np.diff(states)) < len(np.unique(states))
    in_order = (present[1:] >= present[:-1]).all() or (present[1:] <= present[:-1]).all()
    return bool(present.max() < present.min() + 1.25 * len(cells) / share or (sorted_by_state and in_order))


def repeated_ids(rows: LabelledRows, names: Iterable[str], stated: str | None) -> list[RepeatedId]:
    """Return the ids that repeat, with the one of fewest values first: the stated id, and columns named like one."""
    found, table = [], rows.table
    if stated and table.find(stated) and FOLDS <= (size := group_codes(table, stated).max() + 1) < len(table):
        found.append(RepeatedId(stated, int(size), True))
    for column in readable_columns(table, filter(is_named_like_an_id, names)):
        if _whole_cells(table, column) is not None:
            size, codes = len(table.categories(column.name).labels), group_codes(table, column.name)
            is_fixed = fixes_the_state(codes, rows.truth)
            may_vary = has_few_rows_each(codes) and _is_a_name(rows, column)
            if size >= FEWEST_IDS and codes.max() + 1 < len(table) and (is_fixed or may_vary):
                found.append(RepeatedId(column.name, size, is_fixed or column.kind != "category"))
    return sorted(found, key=lambda each: each.size)


def is_named_like_an_id(name: str) -> bool:
    """Return whether a column's name is like that of a row's number, or of a customer's or a patient's."""
    return bool(_ID_NAME.search(name) or _CUSTOMER_ID.search(name) or _PEOPLES_NAMES.search(name))


def _is_a_name(rows: LabelledRows, column: Column) -> bool:
    """Return whether a column that is named like an id is one. A number called only "account" may be its balance."""
    if column.kind == "category" or not _BARE_CUSTOMER.fullmatch(column.name):
        return True
    # A state that is a number is seldom the same twice, even where the customer all but fixes it.
    is_present = ~np.isnan(cells := rows.table.numbers(column.name).values)
    return rows.values is not None and has_own_levels(dense(cells[is_present]), rows.truth[is_present])


def group_codes(table: Table, name: str) -> Ints:
    """Return a code for each row's group: (n_rows,). A row with a blank group is a group of its own."""
    codes, labels = table.categories(name)
    return dense(np.where(codes < 0, len(labels) + np.cumsum(codes < 0), codes))


def has_few_rows_each(codes: Ints) -> bool:
    """Return whether a typical row shares its code, (n_rows,), with no more rows than one customer would have."""
    return bool(np.bincount(codes)[codes].mean() <= MOST_ROWS_PER_ID)


def _whole_cells(table: Table, column: Column) -> Floats | None:
    """Return a column's whole numbers or its categories' codes, (n_rows,), or None if it holds anything else."""
    if column.kind in ("date", "text"):
        return None
    if column.kind == "category":
        codes = table.categories(column.name).codes
        return np.where(codes < 0, np.nan, codes)
    cells = table.numbers(column.name).values
    has_fractions = any((part > np.floor(part)).any() for part in (cells[:_ROWS_AT_A_GLANCE], cells))
    return None if has_fractions else cells
