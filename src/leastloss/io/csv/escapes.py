"""Quotes that are escaped by backslashes, as Spark writes them."""

import re
from collections.abc import Iterator
from contextlib import suppress

from leastloss.io.csv.lines import LineReader, Text
from leastloss.io.sources import PIECE_BYTES
from leastloss.utils import InputError, Message

_QUOTED_CELL = re.compile(rb'"((?:[^"\\]++|\\.?)*+)("?)', re.DOTALL)
"""A quoted cell, and its closing quote unless the text ends first."""


class UnescapedText:
    """A text with `\\"` and `\\\\` inside its quoted cells, respelled line for line as RFC 4180 has them.

    Outside quotes a backslash is itself. The standard library's `escapechar` would drop it.
    """

    def __init__(self, text: Text) -> None:
        self._text, self.source = text, text.source
        note = Message('{source}: inside quotes, \\" was read as a quote, as Spark writes it.', source=text.source)
        self.notes = (*text.notes, note)

    def pieces(self, size: int) -> Iterator[bytes]:
        lines = LineReader(self._text, size)
        while not lines.at_end:
            # The parts are, in turn: text between cells, a cell's inside, and its closing quote.
            parts = _QUOTED_CELL.split(lines.take())
            if len(parts) > 1 and not parts[-2] and not lines.at_end:
                lines.give_back(b'"' + parts[-3])
                del parts[-3:]
            parts[1::3] = [b'"' + (_unescaped(inside) if b"\\" in inside else inside) for inside in parts[1::3]]
            yield b"".join(parts)


def has_escaped_quote(text: Text) -> bool:
    """Return whether a backslash stands before a quote anywhere in the text."""
    lines = LineReader(text, PIECE_BYTES)
    with suppress(InputError):  # the reading proper reports it, with its line
        while not lines.at_end:
            if b"\\" in (batch := lines.take()) and b'\\"' in batch:  # one byte is far quicker to seek than two
                return True
    return False


def _unescaped(inside: bytes) -> bytes:
    return b"\\".join(part.replace(b'\\"', b'""') for part in inside.split(b"\\\\"))
