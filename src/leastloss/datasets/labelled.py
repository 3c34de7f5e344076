"""Labelled rows: those whose state is known, with their weights and groups, and the count of each state."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from leastloss.io.stream import Stream
from leastloss.jit import threads
from leastloss.models.statistics.sufficient import Statistics, column_statistics
from leastloss.models.statistics.tally import state_weights
from leastloss.models.training_set import TrainingSet
from leastloss.problem.limits import MOST_STATES
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import (
    COUNTS,
    LARGEST_NUMBER,
    Column,
    CountAndFirst,
    Features,
    Gap,
    Matrix,
    Notation,
    Table,
    Texts,
    case_weights,
    cite,
    numeric_values,
    row_hashes,
    valid_numeric_values,
)
from leastloss.tables.cells import MISSING_WORDS, Categories
from leastloss.utils import (
    Flags,
    Floats,
    InputError,
    Ints,
    Message,
    find,
    joined,
    key,
    suggestion,
)

_BLOCK_ROWS = 131_072
_MAY_BE_STATES, _COMMON_STATE = ("none", "-"), 0.05


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The rows of a table, each with its true state and its weight."""

    table: Table
    states: tuple[str, ...]
    truth: Ints
    """Each row's index into `states`: (n_rows,)."""
    weights: Floats
    """How many cases each row stands for: (n_rows,)."""
    group: str | None = None
    """The column that ties rows together, if there is one."""
    values: Floats | None = None
    """If the state is a number, each row's own: (n_rows,). The `states` are then bands of these."""
    _texts: dict[tuple[str, bool], Texts] = field(default_factory=dict)

    def take(self, rows: Ints) -> Self:
        """Return the rows with these indices."""
        table, values = self.table.take(rows), None if self.values is None else self.values[rows]
        return replace(self, table=table, truth=self.truth[rows], weights=self.weights[rows], values=values, _texts={})

    @cached_property
    def counts(self) -> Floats:
        """The total weight of each state: (n_states,)."""
        return state_weights(self.truth, self.weights, len(self.states))

    def with_gaps(self, gaps: Sequence[Gap]) -> Self:
        """Return the rows with a column for each of these gaps between dates."""
        return replace(self, table=self.table.with_gaps(gaps))

    def with_notations(self, notations: Mapping[str, Notation]) -> Self:
        """Return the rows with their numbers read in these notations."""
        return replace(self, table=self.table.with_notations(notations))

    def training_set(self, columns: Sequence[Column]) -> TrainingSet:
        """Return the rows as a model reads them, without clusters or times. Text columns must come last."""
        cells = self._matrix(columns).by_column(slice(0, len(self.truth)))
        texts = tuple(self._text(column.name, column.blank_is_evidence) for column in columns[len(cells) :])
        features = Features(cells, texts)
        return TrainingSet(tuple(columns), features, self.truth, len(self.states), self.weights, values=self.values)

    def in_blocks(self, columns: Sequence[Column]) -> Iterator[TrainingSet]:
        """Yield the rows as small training sets, so that a frame is never copied whole."""
        matrix = self._matrix(columns)
        texts = [self._text(column.name, column.blank_is_evidence) for column in columns if column.kind == "text"]
        for block in threads.slices(len(self.truth), _BLOCK_ROWS):
            features = Features(matrix.by_column(block), tuple(each.part(block) for each in texts))
            yield TrainingSet(tuple(columns), features, self.truth[block], len(self.states), self.weights[block])

    def statistics(self, outline: Sequence[Column], id_column: str | None = None) -> Statistics:
        """Return the sufficient statistics of the columns in `outline`, of which only names and kinds need be known.

        With an `id_column` the sums are exact and the rows' hashes are kept, so that any row can be taken away again.
        """
        read, has_id = [self._read(column) for column in outline], id_column is not None
        columns, cells = [column for column, _ in read], [values for _, values in read]
        by_column = column_statistics(columns, cells, self.truth, self.weights, len(self.states), has_id)
        for column in by_column:
            if column.quantiles and max(-column.quantiles[0], column.quantiles[-1]) > LARGEST_NUMBER:
                self._refuse_faults(Column(column.name, column.kind))
        if id_column is None:
            return Statistics(self.states, self.counts, by_column)
        hashes = row_hashes.of_rows(self.table, id_column, outline, self.weights)
        by_state = tuple((hashes[self.truth == state],) for state in range(len(self.states)))
        return Statistics(self.states, self.counts, by_column, by_state)

    def cluster_hashes(self, columns: Sequence[Column]) -> Ints:
        """Return a hash that is shared by the rows of a group, or else by copies of a text: (n_rows,).

        It is 0 for a row that is on its own.
        """
        if self.group is not None:
            return row_hashes.of_categories(self.table, self.group)
        texts = [self.table.texts(column.name) for column in columns if column.kind == "text"]
        return row_hashes.of_row_texts(texts, len(self.truth))

    def _read(self, column: Column) -> tuple[Column, Floats | Texts]:
        """Return the column with any categories filled in, and its cells. Refuse cells that are not of its kind."""
        if column.kind == "text":
            return column, self._text(column.name, not column.unknown_if_blank)
        if column.kind == "category":
            codes, labels = self.table.categories(column.name)
            return replace(column, categories=labels), np.where(codes < 0, np.nan, codes)
        values, unreadable = numeric_values(self.table, column.name, column.kind)
        if len(unreadable) or column.kind == "count":
            self._refuse_faults(column)
        return column, values

    def _refuse_faults(self, column: Column) -> None:
        """Refuse a column of numbers, counts or dates if any cell is neither blank nor a valid one."""
        remedy = Message('Correct or empty the cell, or give the column as "category" under [columns].')
        values = valid_numeric_values(self.table, column.name, column.kind, remedy)
        if column.kind == "count" and len(wrong := replace(column, limits=COUNTS).out_of_limits(values)):
            raise InputError("bad_cell", "{cell} is not a count. Correct it, or make the column a number.").format(
                cell=cite(self.table, column.name, wrong[0])
            )

    def _matrix(self, columns: Sequence[Column]) -> Matrix:
        return Matrix([column.read(self.table).values for column in columns if column.kind != "text"])

    def _text(self, name: str, blank_is_token: bool) -> Texts:
        """Return a text column. It is cached, so that it is tokenised only once."""
        texts = Texts(self.table.texts(name), blank_is_token)
        return self._texts.setdefault((name, blank_is_token and bool(texts.blank.any())), texts)


def outcomes(table: Table, column: str, named: Sequence[str]) -> Categories:
    """Return the column of true states, in which a word such as NA is a blank unless it is among the `named` states."""
    codes, labels = table.categories(column)
    is_state = np.array([key(label) not in MISSING_WORDS or find(label, named) is not None for label in labels], bool)
    if is_state.all():
        return Categories(codes, labels)
    renumbered = np.append(np.where(is_state, np.cumsum(is_state) - 1, -1), -1)
    return Categories(renumbered[codes], tuple(compress(labels, is_state)))


@dataclass(frozen=True)
class Labeller:
    """A function that turns any block of a table into labelled rows."""

    column: str
    """The column of true states."""
    states: tuple[str, ...]
    weight: str | None
    """The column of weights, if there is one."""
    scale: float
    """The factor by which weights are multiplied."""
    group: str | None = None

    def __call__(self, table: Table) -> LabelledRows:
        """Return the table's rows that have a state and a weight above 0."""
        rows = self.every_row(table)
        return rows if (rows.truth >= 0).all() else rows.take(np.flatnonzero(rows.truth >= 0))

    def every_row(self, table: Table) -> LabelledRows:
        """Return all the table's rows, with a truth of -1 where the state is blank or the weight is 0."""
        (codes, labels), weights = outcomes(table, self.column, self.states), case_weights(self.weight, table)
        indices = {key(state): index for index, state in enumerate(self.states)}
        truth = np.where(weights > 0, np.array([*(indices.get(key(label), -2) for label in labels), -1])[codes], -1)
        if (truth == -2).any():
            row = int(truth.argmin())
            raise InputError(
                "bad_cell",
                "{cell} is not one of the states. {hint} Correct the cell, or add the state to the problem and fit.",
            ).format(cell=cite(table, self.column, row), hint=suggestion(labels[codes[row]], self.states))
        return LabelledRows(table, self.states, truth, weights * self.scale, self.group)

    def is_blank(self, table: Table) -> Flags:
        """Return which of the table's rows have no state: (n_rows,)."""
        return outcomes(table, self.column, self.states).codes < 0


@dataclass(frozen=True)
class ClassCounts:
    """The result of a first pass over labelled rows: which states they have, and how many of each.

    Each mapping is by the key of the state. A row of weight 0 is as if absent. The counts of blocks add with `+`.
    """

    place: str
    """The source and name of the state column, to open a message."""
    labels: dict[str, str]
    """Each state as it was first spelled."""
    rows: Counter[str]
    weights: Counter[str]
    unlabelled: CountAndFirst
    """The rows whose state is blank, or is a word for a missing value."""
    missing_words: Counter[str]
    """The number of rows with each of those words."""
    damaged: CountAndFirst
    """The mail messages that could be read only in part."""
    reading_notes: tuple[str, ...]
    """What was assumed in reading the files, such as an encoding."""

    def __post_init__(self) -> None:
        if len(self.labels) > MOST_STATES:
            raise self._too_many()

    @classmethod
    def of(cls, stream: Stream, column: str, weight: str | None, named: Sequence[str]) -> Self:
        """Return the counts of all the stream's rows, in one pass. Refuse a stream in which no row has a state.

        `named` are the states that the problem or the policy has already.
        """
        counts = stream.blocks.map_reduce(lambda block: cls._of_table(block.table, column, weight, named))
        if not named and (words := counts._states_among_words()):
            return cls.of(stream, column, weight, words)
        if not counts.labels:
            raise InputError(
                "too_little_data", "{source} has no row with a state in column {column!r}. Add such rows."
            ).format(source=stream.head.source, column=column)
        return counts

    @classmethod
    def _of_table(cls, table: Table, column: str, weight: str | None, named: Sequence[str]) -> Self:
        (codes, labels), weights = outcomes(table, column, named), case_weights(weight, table)
        rows, totals = (np.bincount(codes + 1, each, len(labels) + 1)[1:].tolist() for each in (weights > 0, weights))
        written = table.categories(column)
        counts = np.bincount(written.codes + 1, minlength=len(written.labels) + 1)[1:].tolist()
        keys, blank, damage = list(map(key, labels)), codes < 0, table.row_notes()
        return cls(
            Message("{source}, column {name!r}", source=table.source, name=column),
            {name: label for name, label, count in zip(keys, labels, rows, strict=True) if count},
            Counter(dict(zip(keys, map(int, rows), strict=True))),
            Counter(dict(zip(keys, totals, strict=True))),
            CountAndFirst.of(table, int(blank.sum()), int(blank.argmax()) if len(blank) else 0),
            Counter({word: count for word, count in zip(written.labels, counts, strict=True) if key(word) not in keys}),
            CountAndFirst.of(table, len(damage), *(damage[0] if damage else (0, ""))),
            table.notes,
        )

    def _states_among_words(self) -> list[str]:
        """Return the words for no value that are states though no problem names them: beside mild and severe, none."""
        if len(self.labels) == len(self.missing_words) == 1:
            return list(self.missing_words)
        least = _COMMON_STATE * (self.rows.total() + self.missing_words.total())
        return [word for word, count in self.missing_words.items() if key(word) in _MAY_BE_STATES and count >= least]

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.place,
            other.labels | self.labels,
            self.rows + other.rows,
            self.weights + other.weights,
            self.unlabelled + other.unlabelled,
            self.missing_words + other.missing_words,
            self.damaged + other.damaged,
            tuple(dict.fromkeys(self.reading_notes + other.reading_notes)),
        )

    @property
    def scale(self) -> float:
        """The factor by which the weights must be multiplied to average at least 1."""
        return weight_scale(self.rows.total(), self.weights.total())

    @property
    def notes(self) -> list[str]:
        """What the user should be told of unlabelled and damaged rows."""
        notes: list[str] = [unlabelled_note(self.unlabelled)] if self.unlabelled.count else []
        if words := self.missing_words:
            taken = Message("{words:list} is taken for no state. If it is one, name it in the losses.", words=words)
            notes = [joined([*notes, taken])]
        if (damaged := self.damaged).count:
            notes.append(
                Message(
                    "Could read only part of {count:# message}. The first is {place}: {reason}",
                    count=damaged.count,
                    place=damaged.place,
                    reason=damaged.reason,
                )
            )
        return notes

    def states(self, problem: ProblemSpec) -> tuple[str, ...]:
        """Return the states in order of name, spelled as the problem spells them.

        Refuse too few states, too many, and a state that the problem names and no row has.
        """
        labels = [self.labels[name] for name in sorted(self.labels)]
        if len(labels) < 2:
            raise InputError(
                "too_little_data", "{place} holds only one state or none ({labels:list}). Add rows of the others."
            ).format(place=self.place, labels=labels)
        if len(labels) > max(20, self.rows.total() / 2):
            raise self._too_many()
        for place, state in problem.named_states():
            if key(state) not in self.labels:
                raise InputError("unknown_name", "{place}: {column} has no row of the state {state!r}. {hint}").format(
                    place=place, column=self.place, state=state, hint=suggestion(state, labels)
                )
        return respelled(labels, problem)

    def _too_many(self) -> InputError:
        return InputError(
            "over_limit",
            "{place} has {values:,} different values in {rows:,} rows. "
            "Name a column of at most {limit:,} states that recur, or put these values into bands. "
            'If they are amounts, give the column as "number" under [columns].',
        ).format(place=self.place, values=len(self.labels), rows=self.rows.total(), limit=MOST_STATES)


def weight_scale(rows: int, weight: float) -> float:
    """Return the factor that brings a total `weight` up to 1 per row, or 1 if it is that much already.

    Weights that average less than 1 are shares. As counts, they would leave the model all but unfitted.
    """
    if weight < rows * 1e-300:
        raise InputError(
            "bad_value", "The weights are all but 0. A weight counts rows, so give ones that average 1 or more."
        )
    return max(float(rows / weight), 1.0) if rows else 1.0


def respelled(labels: Sequence[str], problem: ProblemSpec) -> tuple[str, ...]:
    """Return the labels, with the problem's own spelling of each state that it names."""
    spellings = {key(state): state for _, state in problem.named_states()}
    return tuple(spellings.get(key(label), label) for label in labels)


def unlabelled_note(rows: CountAndFirst) -> Message:
    """Return the note that these rows have no state, and so were left out."""
    return Message("Left out {count:# row} without a state, from {place}.", count=rows.count, place=rows.place)
