"""One case's values, read by the rules of a table's cells.

It never calls Polars, which costs more for one row than the whole decision does, and hangs in a forked process.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from itertools import combinations
from typing import Self

import numpy as np

from leastloss.tables.cells import MISSING_WORDS, Categories, printable, simplified, tidy
from leastloss.tables.chunk import ParsedColumn
from leastloss.tables.conventions import DECIMAL_MARKS, Reading
from leastloss.tables.convert import builtin, is_missing, to_text
from leastloss.tables.parsing import dates, numbers
from leastloss.tables.parsing.convention_inference import DATES_REMEDY, DECIMAL_REMEDY
from leastloss.tables.parsing.units import DAY, Notation, converted, is_a_measure, unit
from leastloss.utils import InputError, Ints, Message, key

_ONE_DAY = timedelta(days=1)
_WITH_POINT, _WITH_COMMA = (re.compile(rf"-?[0-9]+(?:[{mark}][0-9]+)?(?:e[-+]?[0-9]+)?") for mark in ".,")
_BOTH_WAYS = re.compile(numbers.BOTH_WAYS), re.compile(numbers.BOTH_WAYS + "[^0-9]+")
"""The pattern of a number whose point might group thousands: alone, and before a unit."""
_ISO = re.compile(
    r"[12]\d{3}-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+][01]\d:[0-5]\d)?)?", re.ASCII
)


@dataclass(frozen=True)
class Row:
    """The values of one case. Its methods are those of a `Table` that deciding uses, and give what that would."""

    values: Mapping[str, object]
    """The value of each column, by the key of its name."""
    reading: Reading = field(default_factory=Reading)
    notations: Mapping[str, Notation] = field(default_factory=dict)
    favours_point: bool = True
    """Whether a plain 1.234 has a decimal point."""

    def __len__(self) -> int:
        return 1

    def take(self, rows: Ints) -> Self:
        return self

    def cell(self, name: str, row: int = 0) -> str:
        """Return a value as it would stand in a text file; "" if it is blank."""
        if (value := self._value(name)) is None:
            return ""
        return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else printable(to_text(value))

    def label(self, name: str) -> str:
        """Return a value as the label of a category."""
        return tidy(self.cell(name))

    def categories(self, name: str) -> Categories:
        """Return a value as the code of its own label, or as -1 if it is blank."""
        label = self.label(name)
        return Categories(np.array([0]), (label,)) if key(label) else Categories(np.array([-1]), ())

    def numbers(self, name: str) -> ParsedColumn:
        return _parsed(self.number(name))

    def dates(self, name: str) -> ParsedColumn:
        return _parsed(self.day(name))

    def number(self, name: str) -> float | None:
        """Return a value as a number in its column's unit: NaN if it is blank, and None if it is no number."""
        value = self._value(name)
        if type(value) in (int, float):
            return float(value)  # type: ignore[arg-type]
        if type(value) is str and (plain := plain_number(value, self.reading.decimal, self.favours_point)) is not None:
            return plain
        notation = self.notations.get(key(name))
        if isinstance(value, timedelta):
            return _checked(_times(value / _ONE_DAY, notation.factor(DAY) if notation else 1.0))
        if (word := simplified(self.cell(name))) in MISSING_WORDS:
            return math.nan
        readings = _numbers_in(word)
        written, is_scaled, *_ = self.written_in(name)
        is_plain = self.favours_point and bool(_BOTH_WAYS[is_a_measure(written)].fullmatch(word))
        number = self._settled(name, readings, self.reading.decimal or self._mark(readings, is_plain), DECIMAL_REMEDY)
        if notation and word in numbers.TRUTHS and not notation.takes_truths:
            number = math.nan
        if notation and is_scaled and not written and notation.unit and not unit(notation.unit).is_money:  # 2k of what?
            number = math.nan
        return _checked(_times(number, notation.factor(written) if notation else 1.0))

    def day(self, name: str) -> float | None:
        """Return a value as days since 1970-01-01 in UTC: NaN if it is blank, and None if it is no date."""
        if (plain := plain_day(self._value(name))) is not None:
            return plain
        if (word := simplified(self.cell(name))) in MISSING_WORDS:
            return math.nan
        readings = dates.read_word(word)
        order = self.reading.dates or _only_convention(readings, map(dates.read_word, self._words()))
        return _checked(self._settled(name, readings, order, DATES_REMEDY))

    def written_in(self, name: str) -> Notation:
        """Return the unit of a value, and whether it is scaled."""
        if isinstance(self._value(name), timedelta):
            return Notation(DAY)
        affixes = numbers.read_word(simplified(self.cell(name)), ".")[1]
        return Notation(affixes.unit, affixes.exponent != 0)

    def _value(self, name: str) -> object:
        """Return a value as Python's own type, or None if it is blank. Refuse one that is not a single value."""
        value = self.values[key(name)]
        if type(value) is str or (type(value) in (int, float) and -1e300 < value < 1e300):  # type: ignore[operator]
            return value
        if isinstance(value, complex) or (hasattr(value, "__len__") and not isinstance(value, str)):
            raise InputError(
                "bad_cell", "{name} holds a list, bytes or another object. Give it a number, a date or a text."
            ).format(name=name)
        return None if is_missing(value) else builtin(value)

    def _words(self) -> Iterator[str]:
        return (simplified(value) for value in self.values.values() if isinstance(value, str))

    def _mark(self, readings: dict[str, float], is_plain: bool) -> str | None:
        """Return the decimal mark for a value with these readings, if it or the case's other values settle that."""
        return "." if is_plain else _only_convention(readings, map(_numbers_in, self._words()))

    def _settled(self, name: str, readings: dict[str, float], convention: str | None, remedy: Message) -> float:
        if convention is None:
            raise InputError(
                "ambiguous", "{name} is {cell!r}, which can be read in more than one way. {remedy}"
            ).format(name=name, cell=self.cell(name), remedy=remedy)
        if self.reading.decimal == convention == ",":  # the user's word outranks a currency's habit
            return numbers.read_word(simplified(self.cell(name)), ",")[0]
        return readings[convention]


def plain_number(text: str, decimal: str | None, favours_point: bool) -> float | None:
    """Return the number in a text that is written as a program would, and needs no other value to settle it."""
    if decimal == ",":
        return float(text.replace(",", ".")) if _WITH_COMMA.fullmatch(text) else None
    is_plain = _WITH_POINT.fullmatch(text) and (decimal or favours_point or not _BOTH_WAYS[0].fullmatch(text))
    return float(text) if is_plain else None


def plain_day(value: object) -> float | None:
    """Return the days since 1970-01-01 of a date or a time, as an object or in ISO 8601; and None for anything else."""
    if type(value) is str and _ISO.fullmatch(value):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            return None
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp() / 86_400
    return float(value.toordinal() - dates.EPOCH) if isinstance(value, date) else None


def _numbers_in(word: str) -> dict[str, float]:
    """Return a text's number under each decimal mark, or NaN where it speaks against that mark."""
    (point, affixes), (comma, _) = (numbers.read_word(word, mark) for mark in DECIMAL_MARKS)
    return {".": point, ",": math.nan if affixes.shows_point and not math.isnan(point) else comma}


def _only_convention(readings: dict[str, float], others: Iterable[dict[str, float]]) -> str | None:
    """Return the convention for a value with these readings, or None if it is left open by those of all the values."""
    fitting = [convention for convention, value in readings.items() if not math.isnan(value)]
    if all(readings[a] == readings[b] for a, b in combinations(fitting, 2)):
        return next(iter(fitting or readings))
    witnesses = [each for each in others if not all(map(math.isnan, each.values()))]
    unopposed = [convention for convention in fitting if not any(math.isnan(each[convention]) for each in witnesses)]
    return unopposed[0] if len({readings[convention] for convention in unopposed}) == 1 else None


def _times(number: float, factor: float) -> float:
    return number if factor == 1 else float(converted(np.array(number), factor))


def _checked(value: float) -> float | None:
    return None if math.isnan(value) else value


def _parsed(value: float | None) -> ParsedColumn:
    return ParsedColumn(np.array([value], float), np.arange(int(value is None)))
