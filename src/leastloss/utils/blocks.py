"""Rows that need not fit in memory: map some work over their blocks, and add the results.

Memory, files and Spark each offer this much, so one code path serves them all. Work may run in another
process, or twice, so it must have no effect but its result, and what it refers to must pickle.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, fields
from functools import reduce
from itertools import chain, islice
from tempfile import TemporaryFile, gettempdir
from typing import Any, Protocol, TypeVar

from leastloss.utils.complaints import complaint
from leastloss.utils.errors import InputError, is_failed_write

Block = TypeVar("Block", covariant=True)
Result = TypeVar("Result")


class Blocks(Protocol[Block]):
    """One or more blocks of rows, which can be gone through any number of times."""

    def map(self, work: Callable[[Block], Result]) -> "Blocks[Result]":
        """Return the work's results as blocks. Nothing is computed until `map_reduce`, and then anew each time."""

    def map_reduce(self, work: Callable[[Block], Result]) -> Result:
        """Return the sum of the work's results over the blocks, added in order by `add`."""

    def cached(self) -> AbstractContextManager["Blocks[Block]"]:
        """Return a context that gives the same blocks, computed once and stored for many passes."""


def add(first: Any, second: Any) -> Any:
    """Return the sum of two results. Plain tuples add item by item, and anything else by its own +."""
    return tuple(map(add, first, second)) if type(first) is tuple else first + second


class Additive:
    """A mixin that makes a dataclass add field by field."""

    def __add__(self: Any, other: Any) -> Any:
        return type(self)(*(add(getattr(self, each.name), getattr(other, each.name)) for each in fields(self)))


@dataclass(frozen=True)
class LocalBlocks(Blocks[Block]):
    """Blocks that this process goes through in turn."""

    each: Callable[[], Iterable[Block]]
    """A function that starts a new pass over the blocks."""

    @staticmethod
    def of(*blocks: Result) -> "LocalBlocks[Result]":
        """Return blocks that are already in memory."""
        return LocalBlocks(lambda: blocks)

    def map(self, work: Callable[[Block], Result]) -> "LocalBlocks[Result]":
        return LocalBlocks(lambda: map(work, self.each()))

    def map_reduce(self, work: Callable[[Block], Result]) -> Result:
        return reduce(add, map(work, self.each()))

    @contextmanager
    def cached(self) -> Iterator["LocalBlocks[Block]"]:
        """Yield the stored blocks. A lone one stays in memory; more go to a nameless file that outlives nothing."""
        blocks = iter(self.each())
        head = list(islice(blocks, 2))
        if len(head) < 2:
            yield LocalBlocks.of(*head)
            return
        with TemporaryFile() as file:
            offsets = []
            try:
                for block in chain(head, blocks):
                    offsets.append(file.tell())
                    pickle.dump(block, file, pickle.HIGHEST_PROTOCOL)
                file.flush()
            except OSError as error:
                if not is_failed_write(error):
                    raise
                raise InputError(
                    "unwritable",
                    "Working data cannot be written in {folder}: {reason}. "
                    "Free some space there, or set TMPDIR to another folder.",
                ).format(folder=gettempdir(), reason=complaint(error)) from None
            head.clear()

            def stored(offset: int) -> Any:
                file.seek(offset)
                return pickle.load(file)

            yield LocalBlocks(lambda: map(stored, offsets))
