"""Inferring how a file writes numbers and dates, from counts of its cells that add over its chunks.

A sign is something that a cell shows about the convention, such as "not dmy" or "dmy or mdy". A witness is a column
of numbers or dates written as text, whose signs count for the whole file.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from leastloss.tables.cells import Cells, as_text
from leastloss.tables.conventions import DATE_ORDERS, DECIMAL_MARKS
from leastloss.tables.parsing import numbers
from leastloss.tables.parsing.type_inference import InferredColumn
from leastloss.utils import InputError, Message, joined

Measure = Literal["number", "date"]
Cite = Callable[[int], str]
"""A function that gives a row's cell and its place, to open a message."""

DECIMAL_REMEDY = Message("Say which mark starts the decimals with --decimal . or --decimal ,")
DATES_REMEDY = Message("Give the order of day, month and year with --dates dmy, --dates mdy or --dates ymd.")


@dataclass
class FormatCounts:
    """The number of cells that show each sign, and a citation of the first that does. Combine them with `+`."""

    counts: Counter[str] = field(default_factory=Counter)
    firsts: dict[str, str] = field(default_factory=dict)

    def add(self, column: InferredColumn, measure: Measure, cite: Cite) -> None:
        """Count the signs in one chunk's cells of a column."""
        if column.cells.dtype.is_numeric():  # in this chunk; others hold text
            series = column.cells.series
            column = InferredColumn(Cells(as_text(series), exact=series.cast(pl.Float64).to_numpy()))
        if measure == "number" and column.cells.plain is not None:
            by_row = numbers.plain_signs(column.cells.series, column.cells.plain)
        else:
            by_text = column.as_dates.signs() if measure == "date" else column.number_signs
            by_row = {sign: texts[column.cells.distinct.codes] for sign, texts in by_text.items() if texts.any()}
        for sign, rows in by_row.items():
            if count := np.count_nonzero(rows):
                self.counts[sign] += int(count)
                if sign not in self.firsts:
                    self.firsts[sign] = cite(int(rows.argmax()))

    def __add__(self, other: "FormatCounts") -> "FormatCounts":
        return FormatCounts(self.counts + other.counts, other.firsts | self.firsts)


@dataclass
class ConventionCache:
    """What is known so far of how a file is written. Its chunks share this."""

    signs: dict[tuple[str, Measure], FormatCounts] = field(default_factory=dict)
    """The format counts of single columns, over the whole file."""
    heads: dict[str, InferredColumn] = field(default_factory=dict)
    """The first rows of each column, which tell whether it is a witness."""
    witnessed: dict[Measure, FormatCounts] = field(default_factory=dict)
    """The format counts, summed over the witnesses."""
    presumed: dict[str, bool] = field(default_factory=dict)
    """The columns of which a chunk was read as plain numbers without any counting, and whether it had points."""


class ConventionInference(NamedTuple):
    """The inference of a file's conventions, which goes through the file only for the columns that need it."""

    scan: Callable[[Collection[str]], Iterable[tuple[str, InferredColumn, Cite]]]
    """A function that gives the name and the cells of each of these columns, in each chunk of the file."""
    read_heads: Callable[[], dict[str, InferredColumn]]
    cache: ConventionCache
    rereads: bool
    """Whether each scan reads the file again."""

    def signs(self, name: str, measure: Measure) -> FormatCounts:
        """Return a column's format counts over the whole file."""
        if (name, measure) not in self.cache.signs:
            # A file that needs a second scan is likely to need more.
            self._count([name, *(self._witnesses(measure) if self.rereads and self.cache.signs else ())], measure)
        return self.cache.signs[name, measure]

    def head(self, name: str) -> InferredColumn:
        """Return a column's first rows; none for a column that was added to the file's own."""
        return self._heads().get(name) or InferredColumn(Cells(pl.Series(dtype=pl.Null)))

    def decimal_mark(self, name: str, favours_point: bool) -> str:
        """Return a column's decimal mark, or refuse a cell that the file leaves ambiguous."""
        in_column = self.signs(name, "number")
        counts = in_column.counts
        is_plain = "not ," in counts and numbers.WRITTEN not in counts
        if (is_plain and favours_point) or not counts.keys() & {"not .", "not ,", ". or ,"}:
            return "."
        in_file = self._with_witnesses(name, "number")
        opposed = {mark for mark in DECIMAL_MARKS if f"not {mark}" in in_file.counts}
        if (is_plain and "." not in opposed) or (favours_point and not opposed and numbers.look_plain(counts)):
            return "."
        return _settle(DECIMAL_MARKS, in_column, in_file, DECIMAL_REMEDY)

    def date_order(self, name: str) -> str:
        """Return a column's order of day, month and year, or refuse a cell that the file leaves ambiguous."""
        in_file = self._with_witnesses(name, "date")
        return _settle(DATE_ORDERS, self.signs(name, "date"), in_file, DATES_REMEDY)

    def check_presumed(self, name: str, mark: str) -> None:
        """Refuse a column that disagrees with its chunks that were read as plain numbers and cannot be read again."""
        if name not in self.cache.presumed:
            return
        signs = self.signs(name, "number")
        if (self.cache.presumed[name] and mark != ".") or numbers.needs_units(
            signs.counts, numbers.usual_unit(signs.counts)
        ):
            raise InputError(
                "ambiguous",
                "{cell} is not written as the plain numbers in other rows of {name!r} are, and most of the file is "
                "like it. Write the column in one way, or split the file.",
            ).format(cell=signs.firsts[numbers.WRITTEN], name=name)

    def _with_witnesses(self, name: str, measure: Measure) -> FormatCounts:
        """Return the format counts of this column and the witnesses together."""
        if measure not in self.cache.witnessed:
            self._count([name, *(witnesses := self._witnesses(measure))], measure)
            self.cache.witnessed[measure] = sum((self.signs(each, measure) for each in witnesses), FormatCounts())
        witnessed = self.cache.witnessed[measure]
        return witnessed if _is_witness(self.head(name), measure) else self.signs(name, measure) + witnessed

    def _witnesses(self, measure: Measure) -> list[str]:
        return [name for name, head in self._heads().items() if _is_witness(head, measure)]

    def _count(self, names: list[str], measure: Measure) -> None:
        """Count, in one scan, the signs of those of these columns that have not been counted."""
        fresh = {name: FormatCounts() for name in names if (name, measure) not in self.cache.signs}
        for name, column, cite in self.scan(fresh) if fresh else ():
            fresh[name].add(column, measure, cite)
        self.cache.signs.update({(name, measure): signs for name, signs in fresh.items()})

    def _heads(self) -> dict[str, InferredColumn]:
        self.cache.heads = self.cache.heads or self.read_heads()
        return self.cache.heads


def _is_witness(head: InferredColumn, measure: Measure) -> bool:
    return head.cells.dtype == pl.String and head.kind == measure


def _settle(conventions: Sequence[str], in_column: FormatCounts, in_file: FormatCounts, remedy: Message) -> str:
    """Return a column's convention, given its signs and the file's. A choice that changes a value is the user's."""
    unopposed = [each for each in conventions if not in_file.counts[f"not {each}"]]
    ambiguous = (in_column.firsts.get(f"{a} or {b}") for a, b in combinations(unopposed or conventions, 2))
    if not (cell := next(filter(None, ambiguous), None)):
        return min(conventions, key=lambda each: in_file.counts[f"not {each}"])
    if unopposed:
        raise InputError("ambiguous", "{cell} can be read in more than one way. {remedy}").format(
            cell=cell, remedy=remedy
        )
    others = joined(dict.fromkeys(in_file.firsts[f"not {each}"] for each in conventions), "; ")
    raise InputError(
        "ambiguous", "{cell} can be read in more than one way, and other cells disagree ({others}). {remedy}"
    ).format(cell=cell, others=others, remedy=remedy)
