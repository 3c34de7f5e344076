"""Numbers, tables and users' text, laid out for a terminal."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
from rich.cells import cell_len

from leastloss.utils import Message, joined, localised, tr

WIDTH = 100
_CONTROL_CHARACTER = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """Return a text on one line, with whatever a terminal would obey spelled out. A message is translated."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), localised(text))


def paragraph(text: str, indent: str = "  ") -> list[str]:
    """Return a text as indented lines, wrapped by display width, with its control characters escaped."""
    lines: list[str] = []
    for gap, word in re.findall("( *)([^ ]+)", escape_controls(text)):
        if lines and cell_len(lines[-1] + gap + word) <= WIDTH:
            lines[-1] += gap + word
        else:
            lines.append(indent + gap * (not lines) + word)
    return lines


def prose(*sentences: str | None) -> str:
    """Return the sentences that are not empty as one text, in the current language."""
    return localised(joined(sentences))


def between(low: str, high: str) -> str:
    """Return a range from its two ends."""
    return tr("{low} to {high}", low=low, high=high)


def span(ends: Iterable[float], shown: Callable[[float], str]) -> str:
    """Return an interval as text, with its lesser end first."""
    return between(*map(shown, sorted(ends)))


def table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> list[str]:
    """Return rows as lines of aligned columns, to the right but for those in `left`.

    The first row is a heading, and is not indented.
    """
    cells = [[escape_controls(cell) for cell in row] for row in rows]
    for row in cells[1:]:
        row[0] = "  " + row[0]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - cell_len(cell))
        return cell + padding if index in left else padding + cell

    return ["   ".join(padded(*each) for each in enumerate(row)).rstrip() for row in cells]


def sections(*parts: Sequence[str]) -> str:
    """Return groups of lines as one text, with a blank line between groups. An empty group is left out."""
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def amount_format(values: Iterable[float], digits: int = 3) -> Callable[[float], str]:
    """Return a formatter that shows the largest of some values to this many digits, and others to as many places."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0)
    places = max(digits - 1 - math.floor(math.log10(largest)), 0) if largest else 0
    if places > 12 or largest >= 1e15:
        return lambda value: f"{value:.{digits}g}"
    return lambda value: f"{round(value, places) + 0.0:,.{places}f}"


def number(value: float, digits: int = 6) -> str:
    """Return a number to this many significant digits, with no trailing zeros, and never rounded to 1 from below."""
    if 0.9 < value < 1:
        digits += min(max(-math.floor(math.log10(1 - value)) - digits + 1, 0), 15 - digits)
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:,.{digits}g}"


def day(days: float) -> str:
    """Return the ISO date of a number of days since 1970."""
    return str(np.datetime64(round(days), "D"))


def plain(value: float) -> str:
    """Return a number as a user would have typed it, to at most 12 digits."""
    return f"{value + 0.0:,.12g}"


def percent(share: float) -> str:
    """Return a share as a percentage with one decimal, or as many as it takes not to pass for 0% or 100%."""
    nearest_end = min(share, 1 - share) * 100
    if nearest_end <= 0:
        return f"{share:.0%}"
    if share < 1e-8:
        return f"{share * 100:.1e}%"
    return f"{min(share, 1 - 1e-15):.{min(max(1, 1 - math.floor(math.log10(nearest_end))), 13)}%}"


def as_json(summary: object) -> str:
    """Return a summary as indented JSON.

    JSON allows some characters that a terminal obeys. They are escaped too, which a reader of JSON undoes.
    """
    text = msgspec.json.format(msgspec.json.encode(summary, enc_hook=as_plain), indent=2).decode()
    return _CONTROL_CHARACTER.sub(lambda match: "\n" if match[0] == "\n" else f"\\u{ord(match[0]):04x}", text)


def as_plain(value: Any) -> Any:
    """Return a message as its English text, and a mapping as a dict, for an encoder of JSON."""
    return str(value) if isinstance(value, Message) else dict(value)


def loss_or_gain(gains: bool) -> tuple[int, Message]:
    """Return the sign by which to show a loss, and its name, in the terms in which the user wrote the problem."""
    return (-1, Message("gain")) if gains else (1, Message("loss"))
