"""Amounts as people write them in a problem, alone or within a formula: 1만원, ₩5,000, 1.5억, 500건."""

import math
import re
from collections.abc import Collection, Iterator

from leastloss.tables.cells import simplified
from leastloss.tables.parsing.numbers import read_word
from leastloss.tables.parsing.units import PERCENT, unit
from leastloss.utils import InputError, find

_COUNTERS = ("개", "건", "명")
# Any other unit is refused: "5m" may be millions, "30 min" would not be converted, and "0.6 amount" lacks its *.
_DIGITS = r"(?:(?:\d{1,3}(?:[,，]\d{3}){1,8}|\d+)(?:[.．]\d+)?|[.．]\d+)"
_MAGNITUDE = "[십백천만억조十百千万萬億亿兆]"
_UNIT = f"(?:[원엔円{''.join(_COUNTERS)}]|달러|유로)"
_AMOUNT = re.compile(
    r"""'[^']*'|"[^"]*"|(?<![\w.₩￦$€£¥])(?<![\d.][eE][-+])(?P<amount>"""
    rf"(?:[₩￦$€£¥]\s?)?{_DIGITS}(?:\s?{_MAGNITUDE}(?:\s?{_DIGITS})?){{0,16}}(?:\s?{_UNIT})?"
    # With no first digit only won are an amount, since 만 or 조 alone is as likely a name.
    rf"|[일이삼사오육칠팔구]?[십백천만억](?:\s?(?:[일이삼사오육칠팔구십백천만억]|{_DIGITS})){{0,16}}\s?원"
    r")(?![\w.])"
)
"""The pattern of an amount or a plain number in a formula. It also matches quoted text, so as to pass over that."""
_PLAIN = re.compile("[0-9.,]+")
_TAKES_A_LIST = re.compile(r"\b(?:COALESCE|GREATEST|IF|IN|LEAST|MOD|NULLIF|POWER|ROUND)\s*\(", re.IGNORECASE)


def amount_in(text: str) -> float:
    """Return the number that a text would be in a table's cell, or NaN. Its unit may be money, a count or percent."""
    value, affixes = read_word(simplified(text), ".")
    return value if affixes.unit in ("", PERCENT, *_COUNTERS) or unit(affixes.unit).is_money else math.nan


def spelled_amounts(text: str) -> Iterator[str]:
    """Yield each amount in a formula that is more than a plain number."""
    return (match[0] for match in _AMOUNT.finditer(text) if _is_spelled(match))


def with_plain_amounts(text: str, place: str) -> str:
    """Return a formula with a plain number in place of each amount, and refuse an amount whose value is in doubt."""

    def plain(match: re.Match[str]) -> str:
        if not _is_spelled(match):
            return match[0]
        if not math.isfinite(value := amount_in(match[0])):
            raise InputError(
                "ambiguous",
                "{place}: the value of {amount!r} is in doubt. Write it with digits and every unit, as in 1억 2천만원. "
                'If it is the name of a column, put it in "double quotes".',
            ).format(place=place, amount=match[0])
        return repr(value).removesuffix(".0")

    written = _AMOUNT.sub(plain, text)
    grouped = next((each for each in spelled_amounts(text) if "," in each), None)
    # In LEAST(100,200원) the comma may part two numbers. A formula that has a space after its other commas shows not.
    if grouped and _TAKES_A_LIST.search(written) and (re.search(r",\S", written) or "," not in written):
        raise InputError(
            "ambiguous",
            "{place}: {amount!r} may be one amount or two. Leave its comma out, or put a space after each comma "
            "between two values.",
        ).format(place=place, amount=grouped)
    return written


def with_quoted_columns(text: str, columns: Collection[str]) -> str:
    """Return a formula with quotes around each name of these columns that would be taken for an amount."""
    return _AMOUNT.sub(
        lambda match: f'"{match[0]}"' if _is_spelled(match) and find(match[0], columns) else match[0], text
    )


def _is_spelled(match: re.Match[str]) -> bool:
    return bool(match["amount"]) and not _PLAIN.fullmatch(match[0])
