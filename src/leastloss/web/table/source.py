"""A table in the folder, with what has been read of it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from leastloss.datasets.quantities import read_quantities
from leastloss.datasets.sampling import Dataset, read_dataset
from leastloss.io.stream import Stream
from leastloss.models.registry import DEFAULT
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Kind, Reading
from leastloss.training.draft import DataProfile, profile_data
from leastloss.web.folder import Folder
from leastloss.web.work import Work

READING_OPTIONS = tuple(each.name for each in fields(Reading))
MOST_COLUMNS = 300
"""The most columns that a page lists."""
ROWS_GLANCED = 2000


class ColumnGlance(NamedTuple):
    """What the first rows show of a column."""

    name: str
    kind: Kind
    distinct: int
    blank_share: float
    examples: list[str]


@dataclass(frozen=True)
class TableFile:
    """A file as it now stands, and how to read it. What is read of it is kept until it changes."""

    name: str
    path: Path
    reading: Reading
    stamp: tuple[int, int]

    @classmethod
    def at(cls, folder: Folder, name: str, options: Mapping[str, str]) -> Self:
        """Return a file of the folder, to be read with any of the `READING_OPTIONS` that are not blank."""
        path, reading = folder.file(name), Reading(**reading_options(options))
        return cls(name, path, reading, (path.stat().st_mtime_ns, path.stat().st_size))

    @classmethod
    def of(cls, work: Work) -> Self:
        """Return the table that some work learns from."""
        return cls.at(work.folder, work.settings["file"], work.settings)

    @property
    def source(self) -> str:
        """Its path, or just its name if the process is in its folder: notes and policies then hold no path."""
        return self.name if self.path.parent == Path.cwd() else str(self.path)

    @property
    def arguments(self) -> str:
        """The file and its options as a command line has them."""
        options = (f"--{name}={value}" for name, value in vars(self.reading).items() if value)
        return " ".join(map(shell_word, ["./" * self.name.startswith("-") + self.name, *options]))

    @property
    def stream(self) -> Stream:
        return _stream(self)

    @property
    def columns(self) -> list[ColumnGlance]:
        return _columns(self)

    def profile(self, state: str, is_number: bool | None) -> DataProfile:
        """Return the states and the columns' jobs, with the truth in the column `state`."""
        return _profile(self, state, is_number)

    def dataset(self, state: str, is_number: bool) -> Dataset:
        """Return the rows that have a state, or a sample of them."""
        return _dataset(self, state, is_number)


def reading_options(given: Mapping[str, str]) -> dict[str, str]:
    """Return the fields of a form that say how to read a file, such as its encoding."""
    return {name: value for name in READING_OPTIONS if (value := given.get(name, "").strip())}


def shell_word(text: str) -> str:
    """Return a text as one word of a command. Letters of any script need no quotes."""
    return text if all(each.isalnum() or each in "._-=/," for each in text) else shlex.quote(text)


@lru_cache(maxsize=2)
def _stream(file: TableFile) -> Stream:
    return Stream.of(file.source, (), file.reading, None)


@lru_cache(maxsize=2)
def _columns(file: TableFile) -> list[ColumnGlance]:
    head = file.stream.head
    first = head.take(np.arange(min(len(head), ROWS_GLANCED)))

    def glance(name: str) -> ColumnGlance:
        codes = first.categories(name).codes
        rows = np.sort(np.unique(codes, return_index=True)[1])
        rows = rows[codes[rows] >= 0]
        examples = [first.cell(name, row)[:40] for row in rows[:4].tolist()]
        return ColumnGlance(name, head.kind(name), len(rows), float(np.mean(codes < 0)) if len(codes) else 0, examples)

    return [*map(glance, head.names[:MOST_COLUMNS])]


@lru_cache(maxsize=4)
def _profile(file: TableFile, state: str, is_number: bool | None) -> DataProfile:
    return profile_data(file.stream, state, file.reading, is_number)


@lru_cache(maxsize=2)
def _dataset(file: TableFile, state: str, is_number: bool) -> Dataset:
    return (read_quantities if is_number else read_dataset)(ProblemSpec(state), file.stream, file.reading, DEFAULT)
