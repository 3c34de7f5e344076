"""The rows of a table whose state is known, with the weights, groups and times that a problem names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastloss.arrays import Flags, Floats, Ints
from leastloss.errors import InputError, counted, listed, quoted, suggestion
from leastloss.models.training import Training, as_counts
from leastloss.names import find, key
from leastloss.policy.problem import Problem
from leastloss.tables.rows import Rows
from leastloss.tables.schema import Column, cite, sound_measures
from leastloss.tables.table import Table

MOST_STATES = 1000
MOST_WEIGHT = 1e12


@dataclass(frozen=True)
class Labelled:
    table: Table
    states: tuple[str, ...]
    truth: Ints
    """Each row's index into `states`."""
    weights: Floats
    groups: Ints | None
    notes: tuple[str, ...]

    def training(self, columns: Sequence[Column], times: Floats | None = None) -> Training:
        rows = Rows.read(self.table, columns)
        return Training(tuple(columns), rows, self.truth, len(self.states), self.weights, self.groups, times)


def labelled(problem: Problem, table: Table, states: Sequence[str] | None = None) -> Labelled:
    """The rows that count. Without `states`, they are the table's own, which must be the problem's too."""
    notes: list[str] = []
    _, group = (_if_present(role, problem, table, notes) for role in ("weight", "group"))
    weights = case_weights(problem, table)
    name = problem.state or _state_column(problem, table, states or ())
    blank = table.categories(name).codes < 0
    if blank.any():
        notes.append(
            f"Left out {counted(blank.sum(), 'row')} without a state, from {table.place(int(blank.argmax()))}."
        )
    if damage := table.row_notes():
        first = f"{table.place(damage[0][0])}: {damage[0][1]}"
        notes.append(f"Could read only part of {counted(len(damage), 'message')}. The first is {first}")
    kept = np.flatnonzero(~blank & (weights > 0))
    if not len(kept):
        raise InputError(f"{table.source} has no row with a state in column {quoted(name)}. Add such rows.")
    table = table if len(kept) == len(table) else table.take(kept)
    codes, labels = table.categories(name)
    states = tuple(states or _own_states(problem, table, name, labels))
    places = {key(state): place for place, state in enumerate(states)}
    truth = np.array([places.get(key(label), -1) for label in labels])[codes]
    if (truth < 0).any():
        row = int(truth.argmin())
        raise InputError(
            f"{cite(table, name, row)} is not one of the states. "
            f"{suggestion(labels[codes[row]], states)} Correct the cell, or add the state to the problem and fit."
        )
    if weights[kept].mean() < 1:
        notes.append("The weights average less than 1, so they are no counts. They were scaled to average 1.")
    return Labelled(
        table, states, truth, as_counts(weights[kept]), None if group is None else _groups(table, group), tuple(notes)
    )


def times(table: Table, name: str, kind: str | None) -> Floats:
    remedy = "The time column needs a date or a number in every row."
    values = sound_measures(table, name, "number" if (kind or table.kind(name)) == "number" else "date", remedy)
    _refuse(table, name, np.isnan(values), f"is blank. {remedy}")
    return values


def case_weights(problem: Problem, table: Table) -> Floats:
    """How many cases each row stands for."""
    return _weights(table, problem.weight) if problem.weight and table.find(problem.weight) else np.ones(len(table))


def _state_column(problem: Problem, table: Table, states: Sequence[str]) -> str:
    """A stated problem need not name the column of true states, where only one can be it."""
    observed = {key(column.name) for each in problem.likelihoods.values() for column in each.columns}
    fitting = [
        name
        for name in table.names
        if key(name) not in observed
        and (labels := table.categories(name).labels)
        and {*map(key, labels)} <= {*map(key, states)}
    ]
    if len(fitting) != 1:
        raise InputError(
            f'{problem.source} does not say which column of {table.source} holds the true states. Add state = "COLUMN".'
        )
    return fitting[0]


def _if_present(role: str, problem: Problem, table: Table, notes: list[str]) -> str | None:
    """Rows gathered later may come one per case."""
    name = problem.roles.get(role)
    if name is None or table.find(name):
        return name
    notes.append(f"{table.source} has no {role} column {quoted(name)}, so each row counts as one case.")
    return None


def _weights(table: Table, name: str) -> Floats:
    remedy = f"A weight counts rows, so give one from 0 to {MOST_WEIGHT:,.0f}."
    weights = sound_measures(table, name, "number", remedy)
    _refuse(table, name, ~((weights >= 0) & (weights <= MOST_WEIGHT)), f"is not a weight. {remedy}")
    return weights


def _groups(table: Table, name: str) -> Ints:
    """A row with a blank group is a group of its own."""
    codes, labels = table.categories(name)
    return np.where(codes < 0, len(labels) + np.cumsum(codes < 0), codes)


def _refuse(table: Table, name: str, wrong: Flags, complaint: str) -> None:
    if wrong.any():
        raise InputError(f"{cite(table, name, int(wrong.argmax()))} {complaint}")


def _check_states(table: Table, name: str, labels: Sequence[str]) -> None:
    """Refuse a column that has too few or too many values to hold states."""
    column = f"{table.source}, column {quoted(name)}"
    if len(labels) < 2:
        raise InputError(f"{column} holds only one state or none ({listed(labels)}). Add rows of the others.")
    if len(labels) > MOST_STATES or len(labels) > max(20, len(table) / 2):
        raise InputError(
            f"{column} has {len(labels):,} different values in {len(table):,} rows. Name a column of at most "
            f"{MOST_STATES:,} states that recur, or put these values into bands."
        )


def _own_states(problem: Problem, table: Table, name: str, labels: Sequence[str]) -> list[str]:
    """The table's states in order of name, spelled as the problem spells them."""
    _check_states(table, name, labels)
    named = {problem.place("[prior]"): tuple(problem.prior or ())}
    if problem.losses:
        named[problem.losses.place] = problem.losses.states
    for place, states in named.items():
        for state in states:
            if not find(state, labels):
                raise InputError(
                    f"{place}: no row of {table.source} has the state {quoted(state)} in column "
                    f"{quoted(name)}. {suggestion(state, labels)}"
                )
    spellings = {key(state): state for states in named.values() for state in states}
    return [spellings.get(key(label), label) for label in labels]
