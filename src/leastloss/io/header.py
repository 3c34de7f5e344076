"""Telling a file's cases from its other rows: titles, the header, a repeated header and a last row of totals."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set

import numpy as np
import polars as pl

from leastloss.tables.cells import MISSING_WORDS, as_text
from leastloss.tables.chunk import Chunk
from leastloss.tables.parsing.type_inference import InferredColumn
from leastloss.utils import Floats, InputError, Message, key

TextRow = Sequence[str]

SAMPLE_ROWS = 100
"""The number of rows among which the header is sought."""

# Years are left out, since columns are often named after them.
_NUMBER = re.compile(r"(?!(?:19|20)\d\d$)[-+]?\d[-\d.,/:]*")
_VALUE = re.compile(r"[-+]?\.?\d[-+\d.,/:eET Z]*")
_TOTAL_LABELS = {"total", "totals", "grandtotal", "sum", "합계", "총계", "총합계", "계"}


def find_header(rows: Sequence[TextRow], expected: Set[str]) -> int:
    """Return the index of the header among rows that are not blank. `expected` holds keys of names."""
    by_shape = _first_full_row(rows)
    keys = [tuple(map(key, row)) for row in rows] if expected else []
    # A word that recurs down a column is one of its values, even if a column is also named so.
    seen = Counter(cell for row in set(keys) if _filled(row) > 1 for cell in enumerate(row))
    scores = [len({name for i, name in enumerate(row) if seen[i, name] <= 1} & expected) for row in keys]
    best = max(scores, default=0)
    if not best or scores[by_shape] == best:
        return by_shape
    named = [index for index, score in enumerate(scores) if score == best]
    index = max(named, key=lambda index: _filled(rows[index]))
    return by_shape if best == 1 and _is_false_lead(rows[index], rows[by_shape:]) else index


def titles_note(source: str, place: str, first_title: TextRow) -> str:
    """Return the note that text above the header, which is at `place`, was passed over."""
    return Message(
        "{source}: the column names are on {place}; the text above them, from {title!r} on, was passed over.",
        source=source,
        place=place,
        title=" ".join(first_title).strip(),
    )


def no_header(source: str) -> InputError:
    """Return the error for a file or sheet that has no rows at all."""
    return InputError("malformed_file", "{source} is empty. It needs a row of column names, and then the rows.").format(
        source=source
    )


def refuse_headless(place: str, rows: Sequence[TextRow], expected: Set[str]) -> None:
    """Refuse a table whose first row, at `place`, is a case like those below it. `expected` holds keys of names.

    Such a row has a number over every column of numbers; or, where there are none, words that recur below it.
    """
    first = rows[0]
    below = [row for row in rows[1:] if len(row) == len(first) and list(map(key, row)) != list(map(key, first))]
    if not expected or not below:
        return
    columns = [(top.strip(), [cell.strip() for cell in cells]) for top, *cells in zip(first, *below, strict=True)]
    recurs = {top: key(top) in map(key, cells) for top, cells in columns if top}
    named = [top for top in recurs if key(top) in expected]
    over_numbers = [top for top, cells in columns if 2 * sum(map(_is_value, cells)) > sum(map(bool, cells))]
    if over_numbers := [top for top in over_numbers if top.lower() not in MISSING_WORDS]:
        is_case = all(map(_is_value, over_numbers)) and not _are_labels(over_numbers) and all(map(recurs.get, named))
    else:
        is_case = not named and 2 * sum(recurs.values()) >= len(first)
    if is_case:
        raise InputError(
            "malformed_file",
            "{place}: {row!r} is a case, so the table has no column names. "
            "Add a row of names above it, and keep this row.",
        ).format(place=place, row=", ".join(first))


def _is_value(cell: str) -> bool:
    """Return whether a cell is a number or a date as programs write them."""
    return _VALUE.fullmatch(cell) is not None


def _are_labels(numbers: Sequence[str]) -> bool:
    """Return whether numbers are such as columns are named after: 0, 1, 2; years; or a long scale, as of a spectrum."""
    try:
        values = np.array(numbers, float)
    except ValueError:  # such as 2024-01
        return len(numbers) > 2 and len(set(map(len, numbers))) == 1 and list(numbers) == sorted(set(numbers))
    steps = np.diff(values)
    is_count = len(values) > 1 and (steps == 1).all() and (values[0] <= 1 or values[0] >= 1900)
    return bool(is_count or (len(values) > 5 and ((steps > 0).all() or (steps < 0).all())))


def _is_false_lead(row: TextRow, table: Sequence[TextRow]) -> bool:
    """Return whether a row that holds an expected name is only the title of this table, or one of its cases."""
    is_title = _filled(row) == 1 < _filled(table[0]) and len(set(map(len, table))) == 1
    is_case = len(row) == len(table[0]) and _has_number(row) and _filled(row) <= _filled(table[0])
    return is_title or is_case


def _first_full_row(rows: Sequence[TextRow]) -> int:
    """Return the index of the first row as wide and as full as the table's rows usually are.

    If that row is data, return the index of the fullest row above it.
    """
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: width * widths[width])
    fills = sorted(_filled(row) for row in rows if len(row) == width)
    usual_fill = fills[3 * len(fills) // 4]
    # An index written by pandas or R has no name.
    index = next(index for index, row in enumerate(rows) if len(row) == width and 1 + _filled(row[1:]) >= usual_fill)
    below = rows[index + 1 :]
    heads_a_table = 3 * sum(len(row) == width for row in below) > 2 * len(below)
    if index == 0 or (heads_a_table and not _has_number(rows[index])):
        return index
    return max(range(index), key=lambda above: _filled(rows[above]))


def _has_number(row: TextRow) -> bool:
    return any(_NUMBER.fullmatch(cell.strip()) for cell in row)


def _filled(row: TextRow) -> int:
    """Return the number of cells that are not blank."""
    return sum(bool(cell.strip()) for cell in row)


def refuse_repeated_header(chunk: Chunk, columns: Mapping[str, int], header: Sequence[str]) -> None:
    """Refuse a row that repeats the header. `columns` gives each column's position in it."""
    # Under names such as 0 and 1, a row of the same numbers is no surprise.
    if not any(character.isalpha() for character in "".join(header)):
        return
    rows = None
    for name, index in columns.items():
        cells = as_text(chunk.cells(name).series if rows is None else chunk.cells(name).series.gather(rows))
        # Files joined end to end keep their byte-order marks.
        label = pl.escape_regex(header[index].strip(' "')[:1000])
        matching = cells.fill_null("").str.contains(f'(?i)^[ "\ufeff]*{label}[ "\ufeff]*$').arg_true()
        rows = matching if rows is None else rows.gather(matching)
        if rows.is_empty():
            return
    if rows is not None:
        raise InputError(
            "malformed_file",
            "{place}: the column names appear again. Remove the line, or give the parts as separate files.",
        ).format(place=chunk.place(rows[0]))


def totals_label(chunk: Chunk, last_row: Iterable[object]) -> str | None:
    """Return a word such as "Total" in the chunk's last row, with its place, if there is one."""
    labels = (cell for cell in last_row if key(cell).replace(" ", "").rstrip(":") in _TOTAL_LABELS)
    return next(
        (Message("{place}: {label!r}", place=chunk.place(chunk.height - 1), label=label) for label in labels), None
    )


def refuse_totals(label: str, chunks: Iterable[Chunk]) -> None:
    """Refuse a last row that has a label such as "Total", if some column of the file ends in its sum.

    The label alone is not enough, as "total" may be a category. The sum may be under either decimal mark, and holds up
    to the rounding of the cells.
    """
    height, sums, last = 0, np.zeros(1), np.zeros(1)
    with np.errstate(all="ignore"):
        for chunk in (chunk for chunk in chunks if chunk.height):
            ends = np.array([_sum_and_last(chunk.column(name)) for name in chunk.loaders])
            height, sums, last = height + chunk.height, sums + ends[:, 0], ends[:, 1]
        if height > 2 and np.isclose(sums / last - 1, 1, rtol=1e-3).any():
            raise InputError("malformed_file", "{label} marks a row of sums, not a case. Remove the line.").format(
                label=label
            )


def _sum_and_last(column: InferredColumn) -> tuple[Floats, Floats]:
    """Return the column's sum and its last value under each decimal mark, each (n_marks,)."""
    values, distinct = np.array(list(column.as_numbers.values.values())), column.cells.distinct
    return np.nansum(values * distinct.counts, axis=1), values[:, distinct.codes[-1]]
