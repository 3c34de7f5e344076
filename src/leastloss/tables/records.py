"""Rows of delimited text one at a time, with the lines on which they start."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from leastloss.errors import InputError, quoted

BLANKS = " \t\r\n\0\x1a\u00a0\u3000"

_LONGEST_CELL = 2**31 - 1  # the default, 128 KiB, is less than some messages


class Record(NamedTuple):
    line: int
    cells: list[str]


def records(
    source: str, text: bytes, separator: str, *, first_line: int = 1, quoting: bool = True, strict: bool = True
) -> Iterator[Record]:
    """The rows that are not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", newline=""),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    lines_read = 0
    try:
        for cells in reader:
            if "".join(cells).strip(BLANKS):
                yield Record(first_line + lines_read, cells)
            lines_read = reader.line_num
    except csv.Error:
        raise InputError(
            f"{source}, line {first_line + lines_read}: a quote is not closed at the end of its cell, in "
            f"{quoted(text.splitlines()[lines_read].decode())}. "
            'Close it, and write a quote inside a cell as "".'
        ) from None


def line_start(text: bytes, line: int) -> int:
    """The offset at which this line starts, counting lines from 1."""
    ends = islice(re.finditer(rb"\r\n?|\n|\Z", text), line - 1)
    return max((end.end() for end in ends), default=0)
