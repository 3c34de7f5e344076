"""Rows of an exported file that are not cases: a second header, and a last row of totals."""

import numpy as np
import polars as pl

from leastloss.errors import InputError, quoted
from leastloss.names import key
from leastloss.tables.kinds import Inference
from leastloss.tables.sheet import Sheet

_TOTAL_LABELS = {"total", "totals", "grandtotal", "sum", "합계", "총계", "총합계", "계"}


def refuse_repeated_header(sheet: Sheet, frame: pl.DataFrame, header: list[str]) -> None:
    # Under names such as 0 and 1, a row of the same numbers is no surprise.
    if not any(character.isalpha() for character in "".join(header)):
        return
    rows = frame.with_row_index()
    for column, name in zip(frame.columns, header, strict=True):
        # Files joined end to end keep their byte-order marks.
        cells = pl.col(column).fill_null("").str.strip_chars(' "\ufeff').str.to_lowercase()
        rows = rows.filter(cells == name.strip(' "').lower())
        if rows.is_empty():
            return
    raise InputError(
        f"{sheet.place(rows['index'][0])}: the column names appear again. "
        "Remove the line, or give the parts as separate files."
    )


def refuse_totals(sheet: Sheet, frame: pl.DataFrame) -> None:
    """The label alone is not enough: "total" may be a category."""
    last_row = frame.row(-1) if sheet.height > 2 else ()
    labels = [cell for cell in last_row if key(cell).replace(" ", "").rstrip(":") in _TOTAL_LABELS]
    if labels and any(_ends_in_its_sum(sheet.column(name)) for name in sheet.loaders):
        raise InputError(
            f"{sheet.place(sheet.height - 1)}: {quoted(labels[0])} marks a row of sums, not a case. Remove the line."
        )


def _ends_in_its_sum(column: Inference) -> bool:
    """Under either decimal mark, and up to the rounding of the cells."""
    values = np.array(list(column.as_numbers.values.values()))[:, column.cells.distinct.codes]
    with np.errstate(all="ignore"):
        return bool(np.isclose(np.nansum(values[:, :-1], axis=1) / values[:, -1], 1, rtol=1e-3).any())
