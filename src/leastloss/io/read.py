"""Reading the user's rows as a table or in blocks. What a path holds is told by its contents."""

import io
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import polars as pl

from leastloss.io.csv.reader import open_csv
from leastloss.io.encoding import TextSource
from leastloss.io.excel import WORKBOOK_STARTS, workbook_pieces
from leastloss.io.folders import table_files
from leastloss.io.frames import frame_chunk, lazy_pieces
from leastloss.io.jsonl import JSON_START, JsonReader
from leastloss.io.mail import mailbox
from leastloss.io.mail.objects import AnyMessage, messages_in
from leastloss.io.other_formats import other_format, refuse_other_format
from leastloss.io.parquet import parquet_pieces
from leastloss.io.read_ahead import CELL_BYTES, ChunkReader, linked, read_ahead
from leastloss.io.sources import IN_MEMORY, ByteSource, source_name
from leastloss.io.statistical import statistical_format, statistical_pieces
from leastloss.tables import limits
from leastloss.tables.cells import tidy
from leastloss.tables.chunk import Chunk
from leastloss.tables.conventions import Reading
from leastloss.tables.table import Table, TableMetadata
from leastloss.utils import InputError, Message, key

_NO_OVERRIDES = Reading()
_first_pid = cache(os.getpid)
"""A function that gives the id of the first process to call it. A forked process inherits the answer."""


_FILES = (str, os.PathLike, io.BytesIO)


class Source(NamedTuple):
    """A file, a folder or some messages whose rows all have one state."""

    path: Any
    """A path, a file in memory or a list of messages."""
    state: str


class _OpenedFile(NamedTuple):
    """A file whose format is known, ready to be read."""

    chunks: ChunkReader
    optional: tuple[str, ...] = ()
    """The names of its columns, if its format leaves out those that are blank."""
    partitions: Mapping[str, str | None] = {}
    """The columns that its key=value folders add."""
    notes: tuple[str, ...] = ()


def read_table(
    data: object, expected: Collection[str] = (), reading: Reading = _NO_OVERRIDES, state_column: str | None = None
) -> Table:
    """Return a table from a path ("-" for standard input), several paths, a frame, an array, columns or records.

    `expected` holds names that columns are likely to have; they tell the header from titles above it.
    A path may be a folder, may hold mail, and may be a `Source`, whose state then fills the column `state_column`.
    So does each key of a mapping from states to paths. A file in memory, or messages, may stand for a path.
    """
    (table,) = _tables(data, expected, reading, state_column, sys.maxsize)
    return table


def read_blocks(
    data: object, expected: Collection[str] = (), reading: Reading = _NO_OVERRIDES, state_column: str | None = None
) -> Iterable[Table]:
    """Return the rows that `read_table` gives as one or more tables, which each pass reads anew, one at a time.

    Data that is in memory already, or is small, is one table.
    """
    return _tables(data, expected, reading, state_column, limits.BLOCK_BYTES)


def read_text(path: str, most_bytes: int) -> str | None:
    """Return a problem file's text, in any encoding that a table may have; None if it exceeds `most_bytes`."""
    file = ByteSource(path)
    start = file.start()
    is_table = _is_parquet(start) or start.startswith(WORKBOOK_STARTS) or statistical_format(start)
    if what := other_format(start) or (is_table and Message("a table")):
        raise InputError(
            "malformed_file", "{source} is {what}, not a problem file. Name the problem, in TOML, before the data."
        ).format(source=file.source, what=what)
    return TextSource(file, None).read(most_bytes)


class _TableBlocks:
    """Tables of about `size` bytes: the chunks of large files one by one, and small files in groups."""

    def __init__(self, chunks: ChunkReader, sources: Sequence[str], size: int) -> None:
        self._chunks, self._sources, self._size = chunks, sources, size
        self._only: Table | None = None

    def __iter__(self) -> Iterator[Table]:
        if self._only is not None:
            yield self._only
            return
        metadata, group, filled = None, list[Chunk](), 0
        for chunk in self._chunks():
            size = self._size if chunk.read_file else max(chunk.size, CELL_BYTES * chunk.height * len(chunk.loaders))
            if group and filled + size > self._size:
                yield Table(group, metadata=(metadata := metadata or TableMetadata.of(group, self._sources)))
                group, filled = [], 0
            group.append(chunk)
            filled += size
            if chunk.read_file:
                yield Table(group, metadata=(metadata := metadata or TableMetadata.of(group, self._sources)))
                group, filled = [], 0
        if metadata is None:
            self._only = Table(group, metadata=TableMetadata.of(group, self._sources))
            yield self._only
        elif group:
            yield Table(group, metadata=metadata)


def _tables(
    data: object, expected: Collection[str], reading: Reading, state_column: str | None, size: int
) -> Iterable[Table]:
    # A forked process inherits Polars' thread pool without its threads, and would wait on it for ever.
    if _first_pid() != os.getpid():
        raise InputError(
            "unsupported",
            "This process was forked after its parent had read a table, and Polars would hang in it. "
            'Start workers with multiprocessing.get_context("spawn"), or fork them before fitting or deciding, or '
            "use threads. Policy.ask works in any worker.",
        )
    if isinstance(data, Table):
        return [data]
    if isinstance(data, pl.LazyFrame) and size < sys.maxsize:
        return _TableBlocks(linked(partial(lazy_pieces, IN_MEMORY, data, reading, size)), [IN_MEMORY], size)
    if not (items := _paths(data, state_column)):
        return [Table([frame_chunk(IN_MEMORY, data, expected, reading)])]
    given = [item.path if isinstance(item, Source) else item for item in items]
    paths = [os.fsdecode(each) if isinstance(each, os.PathLike) else each for each in given]
    files = [
        (file, item) for path, item in zip(paths, items, strict=True) for file in _open(path, expected, reading, size)
    ]
    return _TableBlocks(partial(_chunks, files, state_column), list(map(source_name, paths)), size)


def _paths(data: object, state_column: str | None) -> Sequence[Any]:
    """Return the paths, lists of messages and sources that the data consists of; none if it is anything else."""
    if state_column and isinstance(data, Mapping):
        given: list[Any] = [each if isinstance(each, _FILES) else messages_in(each) for each in data.values()]
        return [] if [] in given else [Source(path, state) for state, path in zip(data, given, strict=True)]
    if messages := messages_in(data):
        return [messages]
    items = data if isinstance(data, list | tuple) and not isinstance(data, Source) else [data]
    return items if all(isinstance(item, (*_FILES, Source)) for item in items) else []


def _open(
    path: str | io.BytesIO | list[AnyMessage], expected: Collection[str], reading: Reading, size: int
) -> list[_OpenedFile]:
    """Return the messages, the file, or those in the folder, to be read in chunks of about `size` bytes."""
    if isinstance(path, list):
        return [_OpenedFile(linked(partial(mailbox.message_pieces, IN_MEMORY, path, reading, size)))]
    # Path.is_dir raises on a name that is too long or forbidden.
    if not isinstance(path, str) or path == "-" or not os.path.isdir(path):  # noqa: PTH112
        return [_open_file(path, expected, reading, size)]
    if mail := mailbox.folder_reader(path, reading, size):
        return [_OpenedFile(linked(mail))]
    files, notes = table_files(path)
    return [_open_file(file, expected, reading, size)._replace(partitions=files[file], notes=notes) for file in files]


def _open_file(path: str | io.BytesIO, expected: Collection[str], reading: Reading, size: int) -> _OpenedFile:
    file = ByteSource(path)
    start = file.start()
    refuse_other_format(file.source, start)
    if mailbox.is_mail(file.source, start, expected):
        return _OpenedFile(linked(partial(mailbox.file_pieces, file, reading, size)))
    if _is_parquet(start):
        return _OpenedFile(linked(partial(read_ahead, partial(parquet_pieces, file, reading, size))))
    if start.startswith(WORKBOOK_STARTS):
        return _OpenedFile(linked(partial(workbook_pieces, file, expected, reading)))
    if suffix := statistical_format(start):
        return _OpenedFile(linked(partial(statistical_pieces, file, suffix, reading)))
    text = TextSource(file, reading.encoding)
    refuse_other_format(file.source, text.start)  # as it may be in UTF-16
    if JSON_START.match(text.start):
        objects = JsonReader(text, reading, size)
        return _OpenedFile(linked(objects.pieces), optional=objects.names)
    return _OpenedFile(linked(partial(read_ahead, open_csv(text, expected, reading, size).pieces)))


def _is_parquet(start: bytes) -> bool:
    return start.startswith(b"PAR1") and b"\0" in start


def _chunks(files: Sequence[tuple[_OpenedFile, object]], state_column: str | None) -> Iterator[Chunk]:
    """Yield every file's chunks, with the columns that its folders, other JSON files and its `Source` add."""
    has_states = any(isinstance(item, Source) for _, item in files)
    optional = dict.fromkeys(name for file, _ in files for name in file.optional)
    for file, item in files:
        for chunk in file.chunks():
            added = {name: text for name, text in file.partitions.items() if key(name) not in chunk.spellings}
            if added or file.notes:
                chunk = replace(chunk.with_constants(added), notes=(*file.notes, *chunk.notes))
            chunk = chunk.with_blanks(optional) if file.optional else chunk
            yield _with_state(chunk, item, state_column) if has_states else chunk


def _with_state(chunk: Chunk, item: object, column: str | None) -> Chunk:
    if column is None:
        raise InputError(
            "missing", "A file is given a state, but no column is named to hold it. Name one with state_column."
        )
    if isinstance(item, Source) and (state := tidy(str(item.state))):
        return chunk.with_state(column, state)
    if key(column) not in chunk.spellings:
        raise InputError(
            "missing", "{source} has no column {column!r} and is given no state. Name it as STATE={source}."
        ).format(source=chunk.source, column=column)
    return chunk
