"""Reading JSON objects as rows: one to a line, or all in one array."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from leastloss.io.csv.lines import LineReader
from leastloss.io.encoding import TextSource, decode_utf8
from leastloss.io.read_ahead import CELL_BYTES, Pieces, with_last
from leastloss.jit import threads
from leastloss.tables import limits
from leastloss.tables.cells import Cells, printable
from leastloss.tables.chunk import Chunk, Numbering, column_names
from leastloss.tables.conventions import Reading
from leastloss.tables.convert import to_cells, to_text
from leastloss.utils import InputError, Message, complaint

# A comment or a code fence is no JSON, but the message should say so, and not speak of separators.
JSON_START = re.compile(rb'\s*(?:(?:#|//|```).*\n\s*)*(?:\[\s*)?(?:\{\s*\}[\s,]*)*\{\s*"')

_EXPANSION = 4
"""The factor by which text grows in memory as it becomes objects."""


class JsonReader:
    """A JSON file, to be read in chunks of about `size` bytes.

    A key may first appear on the last line, so the whole file is read once for the names alone.
    """

    def __init__(self, text: TextSource, reading: Reading, size: int) -> None:
        self._text, self._reading, self._size, self._source = text, reading, size, text.source
        self._is_array = text.start.lstrip().startswith(b"[")
        self._prefix = f"{self._source}, {'row' if self._is_array else 'line'} "
        self._keys: dict[str, None] = {}
        for rows, _, _ in self._batches():
            self._keys |= dict.fromkeys(chain.from_iterable(rows))
            limits.check_columns(self._source, len(self._keys))
        self._columns = column_names(self._source, [printable(key) for key in self._keys], lambda _: False)
        self.names = tuple(self._columns)

    def pieces(self) -> Pieces:
        """Yield the file's chunks from its start."""
        return with_last(self._chunks())

    def _chunks(self) -> Iterator[Chunk]:
        keys = list(self._keys)
        for rows, numbers, size in self._batches():
            for part in threads.slices(len(rows), 1 + self._size // (CELL_BYTES * len(keys))):
                objects = rows[part]
                loaders = {name: partial(_cells, objects, keys[index]) for name, index in self._columns.items()}
                places, notes = Numbering(self._prefix, np.array(numbers[part]).__getitem__), self._text.notes
                yield Chunk(self._source, dict(loaders), len(objects), self._reading, places, notes, size=size)

    def _batches(self) -> Iterator[tuple[list[dict[str, Any]], Sequence[int], int]]:
        """Yield batches of objects, with their line or row numbers and the bytes that they take in memory."""
        if self._is_array:
            if (array := self._text.read(limits.LARGEST_JSON_ARRAY)) is None:
                raise InputError(
                    "over_limit",
                    "{source} is a JSON array of more than {limit} MB. "
                    "Save it as JSON Lines, with one object to a line.",
                ).format(source=self._source, limit=limits.LARGEST_JSON_ARRAY // 10**6)
            size = _EXPANSION * len(array.encode())
            rows = [self._object(item, number) for number, item in enumerate(self._parse(array, 1), 1)]
            del array  # the caller works on the rows while this frame is alive
            yield rows, range(1, len(rows) + 1), size
            return
        lines = LineReader(self._text, 1 + self._size // _EXPANSION)
        while not lines.at_end:
            data = lines.take().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            texts = decode_utf8(self._source, data, lines.line).split("\n")
            filled = {number: text for number, text in enumerate(texts, lines.line) if text.strip()}
            rows = [self._object(self._parse(text, number), number) for number, text in filled.items()]
            lines.line += len(texts) - 1
            yield rows, list(filled), _EXPANSION * len(data)

    def _parse(self, text: str, first_line: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            line, near = first_line + error.lineno - 1, text[max(0, error.pos - 20) :].strip()
            fault = Message(
                "{reason}, near {near!r}", reason=complaint(error.msg.removesuffix(" at").lower()), near=near
            )
        except (ValueError, RecursionError):
            line, fault = first_line, Message("a value is too long or nested too deep")
        remedy = Message("Correct it.") if self._is_array else Message("Give each line one whole object.")
        raise InputError("malformed_file", "{source}, line {line}: the JSON cannot be read: {fault}. {remedy}").format(
            source=self._source, line=line, fault=fault, remedy=remedy
        )

    def _object(self, value: object, number: int) -> dict[str, Any]:
        """Return the value on this line or row, or refuse it if it is not an object."""
        if not isinstance(value, dict):
            raise InputError(
                "malformed_file", '{place}: {value!r} is not a JSON object. Write each row as {{"column": value, ...}}.'
            ).format(place=self._prefix + str(number), value=value)
        return value


def _cells(rows: list[dict[str, Any]], key: str) -> Cells:
    """Return one key's values as cells.

    Truth values become text, since whether they count as numbers depends on the rest of the file.
    """
    values = [row.get(key) for row in rows]
    if bool in set(map(type, values)):
        values = [to_text(value) if isinstance(value, bool) else value for value in values]
    return to_cells(values)
