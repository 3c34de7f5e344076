"""The true states of decided cases: from the rows' own column, or joined by id from rows that came later."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from leastloss.datasets.labelled import Labeller
from leastloss.datasets.quantities import QuantityLabeller
from leastloss.io.stream import Block, Stream
from leastloss.policy.core import PolicyBase
from leastloss.tables import Reading, Table, cite, row_hashes
from leastloss.utils import Floats, InputError, Ints, key

MOST_OUTCOMES = 20_000_000
"""The most outcomes that can be joined. Each takes 16 bytes."""


def state_column(policy: PolicyBase) -> str | None:
    """Return the name of the column of true states, or None if a stated problem names none."""
    return policy.problem.state or policy.problem.number


def states_in(policy: PolicyBase, table: Table) -> Floats:
    """Return each row's number, or the index of its class; or NaN if it is blank or there is no column: (n_rows,)."""
    if not (column := state_column(policy)) or not table.find(column):
        return np.full(len(table), np.nan)
    if policy.states:
        truth = Labeller(column, policy.states, None, 1.0).every_row(table).truth
        return np.where(truth < 0, np.nan, truth)
    values = QuantityLabeller(column, ("",), None, 1.0, notation=policy.notation(column)).every_row(table).values
    assert values is not None
    return values


@dataclass(frozen=True, eq=False)
class LateOutcomes:
    """States by the hash of an id."""

    column: str
    """The column of ids."""
    source: str
    hashes: Ints
    """In rising order: (n_outcomes,), as is `states`."""
    states: Floats

    @classmethod
    def of(cls, policy: PolicyBase, data: object, reading: Reading, cases: Table) -> Self:
        """Return the outcomes in some data, to be joined to rows like these `cases`. Refuse an id with two states."""
        if not (state := state_column(policy)):
            raise InputError("missing", "{source} names no column for outcomes. Add the key state.").format(
                source=policy.problem.source
            )
        outcomes = Stream.of(data, [state, *filter(None, [policy.problem.id])], reading, state)
        column = _id_column(policy, head := outcomes.head, cases, state)
        for table, name in ((head, state), (head, column), (cases, column)):
            table.series(name)  # it refuses a missing column
        parts = outcomes.blocks.map_reduce(partial(_Parts.of, policy.core, column)).parts
        hashes, states = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(hashes)
        hashes, states = hashes[order], states[order]
        if len(torn := hashes[1:][(hashes[1:] == hashes[:-1]) & (states[1:] != states[:-1])]):
            outcomes.blocks.map_reduce(partial(_refuse_id, column, int(torn[0])))
        return cls(column, head.source, hashes, states)

    def __call__(self, table: Table) -> Floats:
        """Return the state of each of a table's rows, or NaN if its id has none: (n_rows,)."""
        if not len(self.hashes):
            return np.full(len(table), np.nan)
        ids = row_hashes.of_categories(table, self.column)
        places = np.searchsorted(self.hashes, ids).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[places] == ids, self.states[places], np.nan)


@dataclass(frozen=True)
class _Parts:
    """The hashes and states of one or more blocks; combine with `+`."""

    parts: list[tuple[Ints, Floats]]

    @classmethod
    def of(cls, policy: PolicyBase, column: str, block: Block) -> Self:
        hashes, states = row_hashes.of_categories(block.table, column), states_in(policy, block.table)
        is_known = (hashes != 0) & ~np.isnan(states)
        return cls([(hashes[is_known], states[is_known])])

    def __post_init__(self) -> None:
        if sum(len(hashes) for hashes, _ in self.parts) > MOST_OUTCOMES:
            raise InputError(
                "over_limit", "There are over {limit:,} outcomes. Join them to the cases first, as their state column."
            ).format(limit=MOST_OUTCOMES)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.parts + other.parts)


def _id_column(policy: PolicyBase, outcomes: Table, cases: Table, state: str) -> str:
    """Return the problem's id; or else the only column of the outcomes that the cases have and the policy ignores."""
    if named := policy.problem.id or cases.id:
        return named
    read = {*map(key, policy.input_names), key(state)}
    if len(shared := [name for name in outcomes.names if cases.find(name) and key(name) not in read]) != 1:
        raise InputError(
            "missing",
            "{source} cannot be joined to the cases, as the problem has no id. Add that key, or give just two "
            "columns: an id that the cases have too, and {state!r}.",
        ).format(source=outcomes.source, state=state)
    return shared[0]


def _refuse_id(column: str, id_hash: int, block: Block) -> int:
    """Refuse the first row of a block that has this id. Return 0 if there is none."""
    if len(rows := np.flatnonzero(row_hashes.of_categories(block.table, column) == id_hash)):
        raise InputError("conflict", "{cell} has two different outcomes. Keep only the final one.").format(
            cell=cite(block.table, column, rows[0])
        )
    return 0
