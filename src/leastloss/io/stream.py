"""The user's rows as a stream of blocks, whether they are in memory, in files or on a cluster."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from leastloss.io.read import Source, read_blocks
from leastloss.jit import threads
from leastloss.tables.conventions import Reading
from leastloss.tables.table import Table
from leastloss.utils import Blocks, InputError, LocalBlocks, Message, progress


class Block(NamedTuple):
    """Some consecutive rows of a stream."""

    first: int
    """The number of its first row, from 0. Those of a cluster's blocks leave gaps."""
    table: Table


@dataclass(frozen=True)
class Stream:
    """Rows that can be gone through any number of times, a block at a time."""

    blocks: Blocks[Block]
    head: Table
    """The first rows, by which to check names before the long work."""
    is_whole: bool
    """Whether the head holds all the rows."""

    @staticmethod
    def of(data: object, expected: Collection[str], reading: Reading, state_column: str | None) -> "Stream":
        """Return a stream of any data that `read_blocks` takes. A stream is returned as it is."""
        if isinstance(data, Stream):
            return data
        tables = read_blocks(data, expected, reading, state_column)
        head, *more = islice(tables, 2)
        return Stream(LocalBlocks(partial(_numbered, tables)), head, False) if more else Stream.whole(head)

    @staticmethod
    def whole(table: Table) -> "Stream":
        """Return a stream whose only block is this table."""
        return Stream(LocalBlocks.of(Block(0, table)), table, True)

    def map(self, change: Callable[[Table], Table]) -> "Stream":
        """Return the stream with `change` applied to its head and to each block."""
        head = change(self.head)
        if self.is_whole:
            return Stream.whole(head)
        return Stream(self.blocks.map(lambda block: Block(block.first, change(block.table))), head, False)

    def split(self, most_rows: int) -> "Stream":
        """Return the stream with at most `most_rows` rows in a block. A cluster sizes its own."""
        if not isinstance(blocks := self.blocks, LocalBlocks) or (self.is_whole and len(self.head) <= most_rows):
            return self
        parts = LocalBlocks(lambda: (part for block in blocks.each() for part in _split(block, most_rows)))
        return Stream(parts, self.head, False)

    def in_order(self, remedy: Message) -> LocalBlocks[Block]:
        """Return the blocks for work in which each depends on those before it. Refuse a cluster's."""
        if not isinstance(self.blocks, LocalBlocks):
            raise InputError("unsupported", "{source} is spread over a cluster. {remedy}").format(
                source=self.head.source, remedy=remedy
            )
        return self.blocks


def paths_in(data: object) -> list[str | os.PathLike[str]]:
    """Return the files and folders that the data names."""
    items = data.values() if isinstance(data, Mapping) else data if type(data) in (list, tuple) else [data]
    paths = (item.path if isinstance(item, Source) else item for item in cast(Iterable[object], items))
    return [path for path in paths if isinstance(path, str | os.PathLike)]


def _split(block: Block, most_rows: int) -> Iterator[Block]:
    if len(block.table) <= most_rows:
        yield block
        return
    for part in threads.slices(len(block.table), most_rows):
        yield Block(block.first + part.start, block.table.take(np.arange(part.start, part.stop)))


def _numbered(tables: Iterable[Table]) -> Iterator[Block]:
    first = 0
    for table in progress.rows(Message("Reading"), tables):
        yield Block(first, table)
        first += len(table)
