"""Adding rows to a `naive` policy's statistics, and taking rows away."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastloss.datasets.labelled import LabelledRows, Labeller, outcomes
from leastloss.datasets.seen_rows import SeenRows
from leastloss.models.statistics.sufficient import ColumnStatistics, Statistics
from leastloss.policy.mail import knows_messages
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Column, Kind, Table, Texts, case_weights, refuse_cells, row_hashes
from leastloss.training.memory import Matches, Memory, find_matches, without_hashes
from leastloss.utils import Flags, Ints, Message, find, key

_EXACTLY = Message("A weight counts as a cell, and numbers must agree to the last digit.")
_ID_IS_TAKEN = Message(
    "is also the id of a row with other cells. Forget that row first, or give each row an id of its own. {exactly}",
    exactly=_EXACTLY,
)
_ID_IS_BLANK = Message("is blank. Give every row an id, so that it can be known again.")
_HAS_CHANGED = Message("was learned with other cells. Give the row as it was. {exactly}", exactly=_EXACTLY)
_NOT_LEARNED = Message("was not learned, or has been forgotten already. Take the row out.")


@dataclass
class RowLedger:
    """A policy's statistics as they change, one block of rows after another. The counts of rows are as in `Update`."""

    problem: ProblemSpec
    memory: Memory
    """The policy's memory from before any of these changes."""
    statistics: Statistics
    """The statistics with all the changes so far."""
    seen: SeenRows | None
    """The hashes of the rows, with all the changes so far."""
    learned: int = 0
    corrected: int = 0
    known: int = 0
    forgotten: int = 0
    weight: float = 0.0
    """The weight of the rows learned, corrected or forgotten."""

    def learn(self, table: Table, named: Sequence[str]) -> None:
        """Add the table's labelled rows. One that is known by its id is skipped, or has its state corrected.

        `named` are the states that the problem or the policy has already.
        """
        problem, before = self.problem, self.statistics
        assert problem.state is not None
        states = outcomes(table, problem.state, named).labels
        rows = Labeller(problem.state, states, problem.weight, self.memory.scale)(table)
        outline, n_given = outline_of(before, table, problem.columns), len(rows.truth)
        if not n_given:
            return
        if problem.id is None:
            self._add(before, rows, outline)
            self.learned += n_given
            self.seen = self.seen and self.seen.plus(rows.table)
            return
        rows, hashes = _distinct(rows, problem.id, outline)
        matches = find_matches(before, hashes)
        is_new = ~np.isin(np.arange(len(hashes)), matches.rows)
        if not knows_messages(problem):  # any sender can reuse a Message-ID, so only equal cells make one message
            is_taken = matches.has_known_id | _is_repeat(hashes[:, 0])
            refuse_cells(rows.table, problem.id, is_new & is_taken, _ID_IS_TAKEN)
        differs = _state_keys(before.states, matches.states) != _state_keys(rows.states, rows.truth)[matches.rows]
        is_wrong = np.isin(matches.rows, matches.rows[differs])
        wrong = Matches(matches.rows[is_wrong], matches.states[is_wrong], matches.has_known_id)
        added = rows.take(np.concatenate([np.flatnonzero(is_new), wrong.rows]))
        undone = _contribution(before, _as_learned(before, rows, wrong), outline, problem.id)
        # Rows are added before any are taken away, so that no state or category is lost in between.
        self._add(without_hashes(before, hashes[wrong.rows]), added, outline)
        self.statistics -= undone
        self.seen = self.seen and self.seen.plus(rows.table.take(np.flatnonzero(is_new)))
        learned, corrected = int(is_new.sum()), len(np.unique(wrong.rows))
        self.learned += learned
        self.corrected += corrected
        self.known += n_given - learned - corrected

    def forget(self, table: Table) -> None:
        """Take away the table's rows, refusing any that was not learned just as it stands. They need no state.

        They are checked against the memory, so a row may come again in a later block.
        """
        problem, original = self.problem, self.memory.statistics
        assert problem.id is not None
        outline, weights = outline_of(original, table, problem.columns), case_weights(problem.weight, table)
        rows = LabelledRows(table, (), np.zeros(len(table), int), weights * self.memory.scale)
        rows, hashes = _distinct(rows.take(np.flatnonzero(weights)), problem.id, outline)
        matches = find_matches(original, hashes)
        is_unknown = ~np.isin(np.arange(len(hashes)), matches.rows)
        refuse_cells(rows.table, problem.id, is_unknown & matches.has_known_id, _HAS_CHANGED)
        refuse_cells(rows.table, problem.id, is_unknown, _NOT_LEARNED)
        if problem.state is not None and table.find(problem.state):
            _check_states(rows.table, problem.state, original.states, matches)
        removed = _as_learned(self.statistics, rows, find_matches(self.statistics, hashes))
        self.statistics = without_hashes(self.statistics, hashes) - _contribution(
            self.statistics, removed, outline, problem.id
        )
        self.seen = self.seen and self.seen.less(removed.table)
        self.forgotten += len(removed.truth)
        self.weight += float(removed.weights.sum())

    def _add(self, statistics: Statistics, rows: LabelledRows, outline: list[Column]) -> None:
        """Make the ledger's statistics the sum of these and the rows' own."""
        self.statistics = (statistics + rows.statistics(outline, self.problem.id)).occupied
        self.weight += float(rows.weights.sum())


def outline_of(statistics: Statistics, table: Table, stated: Mapping[str, Kind]) -> list[Column]:
    """Return the name and kind of each column of the statistics.

    A column that has only been blank takes the kind that it shows in the table, unless its kind is `stated`.
    """

    def kind(column: ColumnStatistics) -> Kind:
        is_open = column.is_blank and not column.codes and not find(column.name, stated)
        return table.kind(column.name) if is_open else column.kind

    return [
        Column(each.name, kind(each), codes=each.codes, unknown_if_blank=each.unknown_if_blank)
        for each in statistics.by_column
    ]


def _distinct(rows: LabelledRows, id_column: str, outline: list[Column]) -> tuple[LabelledRows, Ints]:
    """Return the rows with only the last of any copies, and their hashes: (n_rows, 2). Refuse a blank id."""
    hashes = row_hashes.of_rows(rows.table, id_column, outline, rows.weights)
    refuse_cells(rows.table, id_column, hashes[:, 0] == 0, _ID_IS_BLANK)
    kept = np.flatnonzero(~_is_repeat(hashes[::-1, 1])[::-1])
    return rows.take(kept), hashes[kept]


def _is_repeat(values: Ints) -> Flags:
    """Return whether each value has come before: (n_values,)."""
    is_repeat = np.ones(len(values), bool)
    is_repeat[np.unique(values, return_index=True)[1]] = False
    return is_repeat


def _as_learned(statistics: Statistics, rows: LabelledRows, matches: Matches) -> LabelledRows:
    """Return a row for each match, under the state with which it was learned."""
    return replace(rows.take(matches.rows), states=statistics.states, truth=matches.states)


def _contribution(statistics: Statistics, rows: LabelledRows, outline: list[Column], id_column: str) -> Statistics:
    """Return what these learned rows added to the statistics, with the tokens that their texts had at the time."""

    def as_counted(column: ColumnStatistics) -> ColumnStatistics:
        if not (column.tokens and (table := statistics.of_column(column.name).tokens)):
            return column
        texts = Texts(rows.table.texts(column.name), blank_is_token=not column.unknown_if_blank)
        return replace(column, tokens=table.counted_again(texts, rows.truth, rows.weights, len(rows.states)))

    own = rows.statistics(outline, id_column)
    return replace(own, by_column=tuple(map(as_counted, own.by_column)))


def _state_keys(states: tuple[str, ...], codes: Ints) -> Ints:
    """Return the key of each code's state, or "" for -1, so that codes into different lists can be compared."""
    return np.array([*map(key, states), ""], object)[codes]


def _check_states(table: Table, column: str, states: tuple[str, ...], matches: Matches) -> None:
    """Refuse a state in this column that is not one under which its row was learned."""
    codes, labels = outcomes(table, column, states)
    agreeing = matches.rows[_state_keys(labels, codes)[matches.rows] == _state_keys(states, matches.states)]
    if (is_wrong := (codes >= 0) & ~np.isin(np.arange(len(table)), agreeing)).any():
        learned = states[matches.states[matches.rows == is_wrong.argmax()][0]]
        complaint = Message("is not the state that was learned, {learned!r}. Give that one.", learned=learned)
        refuse_cells(table, column, is_wrong, complaint)
