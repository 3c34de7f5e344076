"""Which held-out rows get another action under a changed problem."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from leastloss.evaluation.row_losses import RowLosses
from leastloss.policy.core import PolicyCore
from leastloss.tables import Table
from leastloss.utils import Floats, Ints, find

_MOST_LISTED = 50


class Move(NamedTuple):
    """The held-out rows that go from one action to another; or else whose number rises, or falls, with its means."""

    before: str | float
    after: str | float
    rows: float
    by_state: dict[str, float]
    """How many of them are in each state, if the states are classes."""


class MovedRow(NamedTuple):
    """One held-out row whose action changes."""

    name: str
    """Its id, or else its place in the file."""
    before: str | float
    after: str | float
    state: str
    """Its true state, as the table has it."""


@dataclass(frozen=True)
class ActionChanges:
    """How the actions of the rows that were held out under both problems differ."""

    rows: float
    moves: tuple[Move, ...]
    """The largest first."""
    first: tuple[MovedRow, ...]
    """The first few of the rows that move."""

    @property
    def moved(self) -> float:
        """The number of rows whose action changes."""
        return sum(move.rows for move in self.moves)


@dataclass(frozen=True, eq=False)
class TakenActions:
    """Each held-out row's action. One that a tie or a batch has parted gets that of its largest part."""

    policy: PolicyCore
    rows: Ints
    """The rows' indices, in order: (n_rows,), as are the others."""
    actions: Floats
    """The index of each row's action, or else its number."""
    weights: Floats
    states: Ints

    @classmethod
    def of(cls, policy: PolicyCore, held_out: RowLosses) -> Self:
        """Return the actions that a policy takes on these rows."""
        rows, weights, chosen = held_out.rows, held_out.sample.weights, getattr(held_out, "chosen", None)
        totals, largest = np.bincount(rows, weights), np.zeros(rows.max() + 1, np.intp)
        rising = np.argsort(weights, kind="stable")
        largest[rows[rising]] = rising  # of equal indices, the last is assigned
        parts = largest[kept := np.flatnonzero(totals)]
        actions = chosen.numbers if chosen else held_out.choices.actions
        return cls(
            policy, kept, actions[parts].astype(float), totals[kept].astype(float), held_out.sample.states[parts]
        )

    def since(self, earlier: Self, table: Table, id_column: str | None) -> ActionChanges:
        """Return how these actions differ from earlier ones. `table` is that from which the rows were held out."""
        if bool(self.policy.problem.choice) != bool(earlier.policy.problem.choice):
            return ActionChanges(0, (), ())
        places = np.searchsorted(earlier.rows, self.rows).clip(max=len(earlier.rows) - 1)
        is_shared, before = earlier.rows[places] == self.rows, earlier.actions[places]
        if self.policy.problem.choice:
            differs, kinds = ~np.isclose(before, self.actions, 1e-9, 0), self.actions > before
        else:
            actions = self.policy.actions
            same = np.array([actions.index(own) if (own := find(a, actions)) else -1 for a in earlier.policy.actions])
            differs, kinds = same[before.astype(np.intp)] != self.actions, before * len(actions) + self.actions
        moved = np.flatnonzero(is_shared & differs)
        moves = (self._move(earlier, before, moved[kinds[moved] == kind]) for kind in np.unique(kinds[moved]))
        id_column, state = id_column or table.id, self.policy.problem.state or ""
        first = tuple(
            MovedRow(
                table.cell(id_column, row) if id_column else table.place(row),
                earlier._named(before[at]),
                self._named(self.actions[at]),
                table.cell(state, row),
            )
            for at, row in zip(moved, self.rows[moved[:_MOST_LISTED]].tolist(), strict=False)
        )
        return ActionChanges(float(self.weights @ is_shared), tuple(sorted(moves, key=lambda m: -m.rows)), first)

    def _move(self, earlier: Self, before: Floats, places: Ints) -> Move:
        weights, states = self.weights[places], self.policy.states
        old, new = (np.average(each[places], weights=weights) for each in (before, self.actions))
        by_state = dict(zip(states, np.bincount(self.states[places], weights, len(states)).tolist(), strict=False))
        return Move(earlier._named(old), self._named(new), float(weights.sum()), by_state)

    def _named(self, action: float) -> str | float:
        return float(action) if self.policy.problem.choice else self.policy.actions[round(action)]
