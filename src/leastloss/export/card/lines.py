"""The card's lines, and their text as a CSV file that a spreadsheet opens safely."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from leastloss.utils import Message

_UNSAFE = re.compile(r"\s*[=+\-@＝＋－＠]|['\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+\.?[0-9]*")


class CardLine(NamedTuple):
    """One line of the card. Its fields are the file's columns, and its `kind` says which are filled."""

    kind: str
    name: str = ""
    label: str = ""
    value: float | str | None = None
    points: float | None = None
    mean_points: float | None = None
    rows: float | None = None
    share: float | None = None
    rate: float | None = None
    woe: float | None = None
    information_value: float | None = None
    low: float | None = None
    high: float | None = None
    column: str = ""
    column_2: str = ""
    value_2: str = ""
    position: float | None = None
    position_2: float | None = None
    action: str = ""
    state: str = ""
    formula: str = ""
    note: Message | str = ""
    curves: Sequence[float] = ()
    """The last columns: curve_1, curve_2 and so on."""


def csv_bytes(lines: Sequence[CardLine]) -> bytes:
    """Return the lines as CSV in UTF-8. Excel reads that as such only after a byte-order mark."""
    curves, text = max(2, *(len(line.curves) for line in lines)), io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*CardLine._fields[:-1], *(f"curve_{k}" for k in range(1, curves + 1))])
    writer.writerows(map(_cell, (*line[:-1], *line.curves, *[None] * (curves - len(line.curves)))) for line in lines)
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> str:
    """Return a number with all its digits, and a text so that a spreadsheet will not run it as a formula."""
    if isinstance(value, int | float):
        return repr(float(value) + 0.0).removesuffix(".0")
    text = "" if value is None else str(value)
    return "'" + text if _UNSAFE.match(text) and not _NUMBER.fullmatch(text) else text
