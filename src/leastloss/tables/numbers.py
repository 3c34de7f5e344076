"""Numbers as people write them: 1,234.5, 1.234,5, ₩1,000, (250), 12%."""

import re

import numpy as np
import polars as pl

from leastloss.arrays import Flags, Floats
from leastloss.tables.cells import Cells, matches
from leastloss.tables.conventions import Candidates

# Korean and Japanese code pages store the won and yen signs as a backslash.
_POINT_CURRENCIES = r"[₩$£¥원円\\]"
_CURRENCY = r"[\p{Sc}원円\\]"
_BOTH_WAYS = r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}"


def candidates(cells: Cells) -> Candidates:
    """The column's distinct texts, read with a decimal point and with a decimal comma."""
    words = cells.words
    if words.is_in(["true", "false"]).to_numpy()[~cells.missing].all():
        flags = np.where(cells.missing, np.nan, (words == "true").to_numpy())
        return Candidates.of({".": flags, ",": flags})
    bare = _bare(words.set(_in_other_currency(cells) | _lacks_percent_sign(cells), ""))
    values = {".": _read(bare, ".", ","), ",": _read(bare, ",", ".")}
    if cells.exact is not None:
        rows = ~np.isnan(cells.exact)
        for read in values.values():
            read[cells.distinct.codes[rows]] = cells.exact[rows]
    found = Candidates.of(values)
    found.against[","] |= words.str.contains(_POINT_CURRENCIES).to_numpy() & ~np.isnan(found.values["."])
    return found


def shows_point(plain: pl.Series) -> Flags:
    """Which plain numbers can only have a decimal point: 1.5 and 0.125, but not 1.250."""
    has_fraction = plain.str.contains(r"[0-9]\.|\.[0-9]").fill_null(False).to_numpy()
    return np.asarray(has_fraction & ~matches(plain, _BOTH_WAYS))


def is_plain_decimal(cells: Cells, ambiguous: Flags) -> bool:
    """Whether cells like 1.234 look like a program's output.

    Beside 980, a 1.200 looks grouped. Beside 1980 it does not, since that would be grouped too.
    """
    words = cells.words
    looks_grouped = matches(words, "[-+]?[0-9]{1,3}").any() and not matches(words, "[-+]?[0-9]{4,}").any()
    return bool(matches(words, _BOTH_WAYS)[ambiguous].all() and not looks_grouped)


def _in_other_currency(cells: Cells) -> pl.Series:
    """Amounts not in the column's usual currency. Dropping the signs would equate $5 and ₩5."""
    signs = cells.words.str.extract(f"({_CURRENCY})").replace({"원": "₩", "\\": "₩", "円": "¥"})
    signs = signs.set(~cells.words.str.contains("[0-9]"), None)
    usual = max(
        signs.drop_nulls().unique(maintain_order=True),
        key=lambda sign: cells.distinct.counts[signs.is_in([sign]).fill_null(False).to_numpy()].sum(),
        default="",
    )
    return (signs != usual).fill_null(False)


def _lacks_percent_sign(cells: Cells) -> pl.Series:
    """Among percentages, a bare 15 is more likely 15% than 1,500%, but that would be a guess."""
    is_percent, counts = cells.words.str.contains("%", literal=True), cells.distinct.counts
    mostly_percent = 2 * counts[is_percent.to_numpy()].sum() > counts[~cells.missing].sum()
    return ~is_percent & cells.words.str.contains("^[-+(]?[1-9]") & bool(mostly_percent)


def _bare(words: pl.Series) -> pl.Series:
    """Without currency signs; accountants' parentheses become a minus, and percent an exponent."""
    return (
        words.str.replace(rf"^([-+(]?) *{_CURRENCY} *", "$1")
        .str.replace(rf"([0-9)]) *{_CURRENCY}(\)?)$", "$1$2")
        .str.replace(r"^\( *(.*?) *\)$", "-$1")
        .str.replace(r" *%$", "e-2")
    )


def _read(bare: pl.Series, decimal: str, thousands: str) -> Floats:
    digits = bare.str.replace_all(f"[{thousands} ']", "").str.replace(decimal, ".", literal=True)
    values = digits.cast(pl.Float64, strict=False).to_numpy()
    return np.where(matches(bare, _grammar(decimal, thousands)), values, np.nan)


def _grammar(decimal: str, thousands: str) -> str:
    point, marks = re.escape(decimal), (re.escape(thousands), " ", "'")
    in_threes = "|".join(f"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+" for mark in marks)
    in_lakhs = f"[1-9][0-9]?(?:{marks[0]}[0-9]{{2}})+{marks[0]}[0-9]{{3}}" if thousands == "," else in_threes
    grouped = f"(?:{in_threes}|{in_lakhs})(?:{point}[0-9]+)?(?:e-2)?"
    ungrouped = rf"(?:[0-9]+\.?|[0-9]*{point}[0-9]+)(?:e[-+]?[0-9]+)?"
    return f"[-+]?(?:{grouped}|{ungrouped}|inf|infinity)"
