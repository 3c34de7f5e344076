"""The cells of one column as they are stored, and the views of them that typing starts from."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from leastloss.arrays import Flags, Floats, Ints
from leastloss.names import key

_MISSING_WORDS = (
    *("", "?", "-", "--", "---", "—", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat"),
    *("null", "(null)", "none", "\\n", "missing", "결측"),
)

# NFKC would do this too, but it also turns 10² into 102.
_LOOK_ALIKES = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)} | {
    **dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " "),
    **dict.fromkeys("−‐‑‒–", "-"),
    **dict.fromkeys("\u200b\u200e\u200f\ufeff", ""),
    "’": "'",
    "￦": "₩",
    "￥": "¥",
    "￡": "£",
}


class Categories(NamedTuple):
    codes: Ints  # index into the labels; -1 where blank
    labels: tuple[str, ...]  # one per distinct key, sorted by key, spelled as first seen


class Distinct(NamedTuple):
    """A column's different texts in order of appearance, so that each is parsed once."""

    texts: pl.Series
    codes: Ints  # for each row, its index into the texts
    counts: Ints

    def first_row(self, among: Flags) -> int:
        return int(np.argmax(self.codes == np.argmax(among)))


@dataclass(frozen=True, eq=False)
class Cells:
    """One column. Floats may stay in the caller's NumPy array, which is then neither copied nor scanned."""

    stored: pl.Series | Floats
    declared_category: bool = False
    exact: Floats | None = None  # where text and numbers are mixed: the numbers, which need no parsing
    declared_text: bool = False

    def __len__(self) -> int:
        return len(self.stored)

    @cached_property
    def series(self) -> pl.Series:
        if isinstance(self.stored, pl.Series):
            return self.stored
        return pl.Series(np.ascontiguousarray(self.stored), nan_to_null=True)

    @property
    def dtype(self) -> pl.DataType:
        return self.stored.dtype if isinstance(self.stored, pl.Series) else pl.Float64()

    @cached_property
    def distinct(self) -> Distinct:
        values = self.series if self.dtype.is_numeric() else as_text(self.series)
        unique = values.unique(maintain_order=True)
        positions = pl.int_range(len(unique), eager=True)
        codes = values.replace_strict(unique, positions).to_numpy() if len(unique) else np.empty(0, int)
        return Distinct(as_text(unique).fill_null(""), codes, np.bincount(codes, minlength=len(unique)))

    @cached_property
    def words(self) -> pl.Series:
        """The distinct texts in the form that numbers and dates are parsed from."""
        return _simplified(self.distinct.texts)

    @cached_property
    def missing(self) -> Flags:
        """Which distinct texts stand for no value, if the column holds numbers or dates."""
        return self.words.is_in(_MISSING_WORDS).to_numpy()

    @cached_property
    def plain(self) -> Floats | None:
        """The column's numbers, if every cell is missing or is written as a program would write it."""
        if self.dtype != pl.String or self.exact is not None:
            return None
        # Most columns of other text give themselves away in their first cells.
        for text in (self.series.head(100), self.series):
            values = text.cast(pl.Float64, strict=False)
            if values.null_count() > text.null_count():
                others = text.filter(values.is_null()).drop_nulls().unique()
                if not _simplified(others).is_in(_MISSING_WORDS).all():
                    return None
        return values.to_numpy()

    @cached_property
    def categories(self) -> Categories:
        spellings = [tidy(text) for text in self.distinct.texts.to_list()]
        keys = [key(spelling) for spelling in spellings]
        first_seen = dict(zip(reversed(keys), reversed(spellings), strict=True))
        ordered = sorted(first_seen.keys() - {""})
        positions = {name: position for position, name in enumerate(ordered)}
        codes = np.array([positions.get(name, -1) for name in keys], dtype=np.intp)
        return Categories(codes[self.distinct.codes], tuple(first_seen[name] for name in ordered))

    def text(self, row: int) -> str:
        return as_text(self.series.slice(row, 1)).item() or ""


def tidy(text: str) -> str:
    """A name or label without its padding, in composed Unicode."""
    return unicodedata.normalize("NFC", text.strip().strip("\0\u200b\ufeff").strip())


def as_text(series: pl.Series) -> pl.Series:
    """Cells of any storage as they would stand in a text file: 1.0 as 1, and midnight as its date."""
    dtype = series.dtype
    if dtype.is_float() or dtype.is_decimal():
        numbers = series.fill_nan(None) if dtype.is_float() else series
        return numbers.cast(pl.String).str.replace(r"\.0+$", "").replace("-0", "0")
    if dtype == pl.Duration:
        return series.dt.to_string("polars")
    if dtype == pl.Datetime:
        return series.cast(pl.String).str.replace(r"\.0+($|[+-])", "$1").str.strip_suffix(" 00:00:00")
    return series.cast(pl.String)


def matches(texts: pl.Series, pattern: str) -> Flags:
    """Which texts fit the pattern from end to end."""
    return texts.str.contains(f"^(?:{pattern})$").fill_null(False).to_numpy()


def _simplified(texts: pl.Series) -> pl.Series:
    narrow = texts.str.normalize("NFC").str.replace_many(list(_LOOK_ALIKES), list(_LOOK_ALIKES.values()))
    return narrow.str.strip_chars(" \t\r\n\0").str.to_lowercase()
