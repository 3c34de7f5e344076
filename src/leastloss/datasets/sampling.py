"""Labelled rows of any number, as a sample that fits in memory and a way to go through them all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from leastloss.datasets.labelled import ClassCounts, LabelledRows, Labeller, outcomes
from leastloss.io.stream import Block, Stream
from leastloss.models.registry import ModelSpec
from leastloss.policy.mail import mail_reading
from leastloss.problem.sections import NO_RESULT
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import MOST_CHARACTERS, Kind, Notation, Reading, Table, case_weights
from leastloss.tables.row_hashes import scrambled
from leastloss.utils import Blocks, Flags, Floats, InputError, Ints, LocalBlocks, Message, Template, key, suggestion

MOST_ROWS, _FEWEST_ROWS = 250_000, 5_000
_MOST_CELLS = 10_000_000
_MOST_UNLABELLED, _TELLING_SHARE_OF_BLANKS = 20_000, 0.01
_SAMPLE_ONLY = 8
"""How many times as large a sample a model gets if it cannot pass over the other rows."""
_SCALED = Message("The weights average less than 1, so they are no counts. They were scaled to average 1.")
_ABSENT = {
    "weight": Template("{source} has no weight column {name!r}, so each row counts as one case."),
    "group": Template("{source} has no group column {name!r}, so only their content shows which rows belong together."),
}


class Unlabelled(NamedTuple):
    """A sample of the rows whose state is blank. Which rows those are can show that the others are no fair sample."""

    table: Table
    weights: Floats
    """The weight of the blank rows that each stands for, on the scale of the labelled ones: (n_rows,)."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows of any number: a sample in memory, a way to pass over them all, and their totals."""

    sample: LabelledRows
    """A stratified sample; or all the rows, if they are few enough."""
    all_rows: LabelledRows | Blocks[LabelledRows]
    row_count: int
    counts: Floats
    """The weight of each state in all the rows: (n_states,)."""
    scale: float = 1.0
    """The factor by which the weights were multiplied."""
    notes: tuple[str, ...] = ()
    """What the user should be told of the rows and columns."""
    reading_notes: tuple[str, ...] = ()
    """What was assumed in reading the files, such as an encoding."""
    doubts: tuple[str, ...] = ()
    """The reasons why these rows can prove no saving."""
    weights_are_counts: bool = True
    """Whether a row of weight 3 is three independent cases. If not, it is one case that matters three times as much."""
    unlabelled: Unlabelled | None = None
    notation: Notation | None = None
    """How the state is written, if it is a number that was read from a table."""

    @classmethod
    def from_memory(cls, rows: LabelledRows, limit: float) -> Self:
        """Return the dataset of rows that are in memory, with a sample of about `limit` if there are more."""
        if len(rows.truth) <= limit:
            return cls(rows, rows, len(rows.truth), rows.counts)
        sampler = _StratifiedSampler.of(np.bincount(rows.truth, minlength=len(rows.states)), rows.counts, limit)
        return cls(sampler.reweighted(rows.take(sampler.chosen(0, rows))), rows, len(rows.truth), rows.counts)

    @property
    def blocks(self) -> Blocks[LabelledRows]:
        """All the rows, as blocks to pass over."""
        return LocalBlocks.of(self.all_rows) if isinstance(self.all_rows, LabelledRows) else self.all_rows

    @property
    def cases(self) -> float:
        """The number of cases that all the rows stand for, by their weights as they were given."""
        return float(self.counts.sum() / self.scale)

    @property
    def is_sampled(self) -> bool:
        """Whether the sample lacks some of the rows."""
        return len(self.sample.truth) < self.row_count

    @property
    def expansion(self) -> Floats:
        """The expansion factors: how many of all rows a sampled row of each state stands for: (n_states,)."""
        sampled = self.sample.counts
        return self.counts / np.where(sampled > 0, sampled, 1) if self.is_sampled else np.ones(len(sampled))

    def map(self, change: Callable[[LabelledRows], LabelledRows]) -> Self:
        """Return the dataset with a change made to the sample and to each block. The totals stay as they are."""
        sample, rows = change(self.sample), self.all_rows
        if not isinstance(rows, LabelledRows):
            return replace(self, sample=sample, all_rows=rows.map(change))
        return replace(self, sample=sample, all_rows=sample if rows is self.sample else change(rows))

    def where(self, is_kept: Callable[[LabelledRows], Flags]) -> Self:
        """Return the dataset of the rows that pass a test, which takes one pass to count them."""
        kept = self.map(lambda rows: rows.take(np.flatnonzero(is_kept(rows))))
        row_count, counts = kept.blocks.map_reduce(lambda rows: (len(rows.truth), rows.counts))
        return replace(kept, row_count=row_count, counts=counts)

    def noting(self, note: str) -> Self:
        """Return the dataset with one more note."""
        return replace(self, notes=(*self.notes, note))

    def doubting(self, doubt: str) -> Self:
        """Return the dataset with one more reason why it can prove no saving."""
        return replace(self, doubts=(*self.doubts, doubt))


def read_dataset(problem: ProblemSpec, data: object, reading: Reading, spec: ModelSpec) -> Dataset:
    """Return the rows to fit this model on. The sample depends on the rows, and not on how they are stored."""
    stream, kinds = open_stream(problem, data, reading, spec)
    return draw_dataset(problem, stream, sample_size(stream.head, kinds, spec, stream.is_whole))


def open_stream(
    problem: ProblemSpec, data: object, reading: Reading, spec: ModelSpec
) -> tuple[Stream, dict[str, Kind | None]]:
    """Return the data as a stream, and the columns that this model will read, with any kinds that are stated."""
    named = dict(problem.named_columns())
    stream = Stream.of(data, list(named), mail_reading(problem, reading), problem.state)
    for name, place in named.items():
        check_present(stream.head, name, place)
    problem.check_amounts_unlike(stream.head.names)
    stated_kinds = {key(name): kind for name, kind in problem.columns.items()}
    names = problem.scores.values() if spec.reads_scores else evidence_names(problem, stream.head)
    return stream, {name: stated_kinds.get(key(name)) for name in names}


def draw_dataset(problem: ProblemSpec, stream: Stream, limit: float, states: Sequence[str] = ()) -> Dataset:
    """Return the stream's labelled rows, with a sample of about `limit` if there are more.

    Without `states`, they are those that the rows have.
    """
    head = stream.head
    column, weight = problem.state or _state_column(problem, head, states), problem.weight
    named = [state for _, state in problem.named_states()]
    actions = problem.losses.actions if named and problem.losses else ()  # one called none suggests such a state
    class_counts = ClassCounts.of(stream, column, weight, states or [*named, *actions])
    states, scale = tuple(states or class_counts.states(problem)), class_counts.scale
    group = problem.group if problem.group and head.find(problem.group) else None
    labeller = Labeller(column, states, weight, scale, group)
    limit = min(
        limit,
        max(problem.losses_over(states).rows_at_once(len(states), bool(problem.formulas_over(states))), _FEWEST_ROWS),
    )
    row_counts = np.array([class_counts.rows[key(state)] for state in states])
    counts = np.array([class_counts.weights[key(state)] for state in states], float) * scale
    notes = (*absent_role_notes(problem, head), *class_counts.notes)
    dataset = sampled_dataset(stream, labeller, row_counts, counts, class_counts.unlabelled.count, limit)
    return replace(dataset, notes=(*notes, *dataset.notes), reading_notes=class_counts.reading_notes)


def sampled_dataset(
    stream: Stream, labeller: Labeller, row_counts: Ints, counts: Floats, blanks: int, limit: float
) -> Dataset:
    """Return the stream's labelled rows, with a sample of about `limit` if there are more.

    A first pass has found each state's number of rows and weight, (n_states,), and the number of rows without a state.
    """
    head, scale = stream.head, labeller.scale
    all_rows = labeller(head) if stream.is_whole else stream.blocks.map(lambda block: labeller(block.table))
    if isinstance(all_rows, LabelledRows) and row_counts.sum() <= limit:
        sample = all_rows
    else:
        sampler = _StratifiedSampler.of(row_counts, counts, limit)
        excerpts = stream.blocks.map_reduce(
            lambda block: [block.table.excerpt(sampler.chosen(block.first, labeller.every_row(block.table)))]
        )
        sample = sampler.reweighted(labeller(Table.joined(excerpts)))
    dataset = Dataset(sample, all_rows, int(row_counts.sum()), counts, scale, (_SCALED,) * (scale > 1))
    if blanks < _TELLING_SHARE_OF_BLANKS * dataset.row_count:
        return dataset
    return replace(dataset, unlabelled=_unlabelled(stream, labeller, min(min(limit, _MOST_UNLABELLED) / blanks, 1)))


def _unlabelled(stream: Stream, labeller: Labeller, rate: float) -> Unlabelled:
    """Return about this share of the rows whose state is blank."""

    def drawn(block: Block) -> list[Table]:
        is_blank = labeller.is_blank(block.table)
        return [block.table.excerpt(np.flatnonzero(is_blank & (_draws(block.first, len(is_blank)) < rate)))]

    table = Table.joined(stream.blocks.map_reduce(drawn))
    return Unlabelled(table, case_weights(labeller.weight, table) * labeller.scale / rate)


def _draws(first: int, count: int) -> Floats:
    """Return a number from 0 to 1 for each of some consecutive rows, by a hash of its number: (count,)."""
    return np.asarray((scrambled(np.arange(first + 1, first + 1 + count)).view(np.uint64) >> np.uint64(11)) / 2.0**53)


def sample_size(table: Table, kinds: Mapping[str, Kind | None], spec: ModelSpec | None, is_whole: bool) -> float:
    """Return how many rows to sample, from rows that start with this table. Without a `spec`, it is to evaluate on.

    `kinds` has the columns that will be read, with their kinds where those are known. `is_whole` says that the table is
    all the rows.
    """
    if is_whole and (len(table) <= min(_FEWEST_ROWS, MOST_ROWS) or (spec is not None and not spec.out_of_core)):
        return np.inf
    head = table.take(np.arange(min(len(table), 1000)))
    texts = [name for name, kind in kinds.items() if (kind or table.kind(name)) == "text"]
    cells = 1 + sum(_size_in_cells(head.texts(name)) if name in texts else 1 for name in kinds)
    rows = min(max(_MOST_CELLS // cells, _FEWEST_ROWS), MOST_ROWS, spec.sample_rows if spec else np.inf)
    return rows if spec is None or spec.out_of_core else rows * _SAMPLE_ONLY


def evidence_names(problem: ProblemSpec, table: Table) -> list[str]:
    """Return the names of the table's columns that have no other job, and are not ignored."""
    taken = {
        key(name) for name in (*problem.roles.values(), *problem.ignore, *problem.known_afterwards, table.id or "")
    }
    return [name for name in table.names if key(name) not in taken and not (problem.tests and key(name) == NO_RESULT)]


def absent_role_notes(problem: ProblemSpec, table: Table) -> list[str]:
    """Return a note for a weight or group column that the problem names and the table lacks."""
    return [
        _ABSENT[role].filled(source=table.source, name=name)
        for role, name in problem.roles.items()
        if role in _ABSENT and not table.find(name)
    ]


def _size_in_cells(texts: pl.Series) -> float:
    """Return the mean memory that a text takes, counted in cells.

    A text takes about as much memory as it has tokens, and its first characters have most.
    """
    lengths = texts.str.len_chars().to_numpy()
    return 1 + float((np.minimum(lengths, 200) + np.minimum(lengths, MOST_CHARACTERS) / 8).sum()) / max(len(texts), 1)


@dataclass(frozen=True)
class _StratifiedSampler:
    """A sampler that takes equally many rows of each state, or all that a state has.

    Evidence does not depend on the states' shares. A row that weighs more than its state's mean is that much likelier
    to be drawn, since a few may hold most cases.
    """

    rates: Floats
    """The chance that a row of at most the mean weight is drawn: (n_states,)."""
    mean_weights: Floats
    """The mean weight of a row: (n_states,)."""

    @classmethod
    def of(cls, row_counts: Ints, counts: Floats, limit: float) -> Self:
        """Return the sampler of about `limit` rows, given each state's number of rows and weight: (n_states,)."""
        ordered, sizes = np.sort(row_counts), np.maximum(row_counts, 1)
        quota = ((limit - np.cumsum(ordered) + ordered) / np.arange(len(row_counts), 0, -1)).max()
        rates = np.minimum(quota / sizes, 1) if row_counts.sum() > limit else np.ones(len(row_counts))
        return cls(rates, np.where(row_counts > 0, counts / sizes, 1))

    def chosen(self, first: int, rows: LabelledRows) -> Ints:
        """Return the indices of the rows drawn from a block that starts at row number `first`.

        The draw is by a hash of the row's number. A row with a truth of -1 is never drawn.
        """
        return np.flatnonzero((_draws(first, len(rows.truth)) < self._chances(rows)) & (rows.truth >= 0))

    def reweighted(self, sample: LabelledRows) -> LabelledRows:
        """Return the sample, weighted as if every case of a state had had the same chance."""
        return replace(sample, weights=sample.weights * (self.rates[sample.truth] / self._chances(sample)))

    def _chances(self, rows: LabelledRows) -> Floats:
        return np.minimum(self.rates[rows.truth] * np.maximum(rows.weights / self.mean_weights[rows.truth], 1), 1)


def _state_column(problem: ProblemSpec, table: Table, states: Sequence[str]) -> str:
    """Return the only column that can hold the true states, for a stated problem that does not name it."""
    observed = {key(column.name) for each in problem.likelihoods.values() for column in each.columns}
    candidates = [
        name
        for name in table.names
        if key(name) not in observed
        and (labels := outcomes(table, name, states).labels)
        and {*map(key, labels)} <= {*map(key, states)}
    ]
    if len(candidates) != 1:
        raise InputError(
            "ambiguous", '{problem} does not say which column of {source} holds the true states. Add state = "COLUMN".'
        ).format(problem=problem.source, source=table.source)
    return candidates[0]


def check_present(table: Table, name: str, place: str, remedy: Message | None = None) -> None:
    """Refuse a column that the problem names at `place`, and that the table lacks."""
    if not table.find(name):
        raise InputError("unknown_name", "{place}: {source} has no column {name!r}. {hint}{remedy}").format(
            place=place, source=table.source, name=name, hint=suggestion(name, table.names), remedy=remedy or ""
        )
