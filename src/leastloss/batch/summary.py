"""The totals and summary of a batch of decisions."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from leastloss.batch.drift import Shift, describe_shift, find_shifts
from leastloss.batch.mismatch import mismatches
from leastloss.batch.sample import BatchSample, watched
from leastloss.policy.core import PolicyBase, RequirementFigures, batch_weights
from leastloss.policy.minimax import ONLY_A_DEVICE
from leastloss.problem.sections import STOP
from leastloss.tables import Clock, CountAndFirst, Table
from leastloss.theory.loss_table import LossTable
from leastloss.utils import Additive, Floats, Ints, Message, Summary, key

_USUAL_WITHIN = 1.5


@dataclass(frozen=True)
class BatchSummary(Summary):
    """The counts, expected loss and drift of a whole batch of decisions. It prints as a report.

    Attributes
    ----------
    rows : int
        The number of rows in the batch.
    cases : float
        The number of cases that they stand for: their total weight. Without weights, it is `rows`.
    actions : dict[str, float]
        The number of cases that get each action. If the action is a number, its sum over the cases, under its name.
    expected_loss : float
        The total expected loss of the cases that have an action.
    undecided : int
        The number of rows that have no action.
    noted : int
        The number of rows with a note, whether they have an action or not.
    next_tests : dict[str, float] or None
        The number of cases that should have each test next, or stop. None if there are no tests.
    unlike_training : dict[str, str]
        The columns that look unlike the training data, each with a description of how.
    gains : bool
        Whether the problem was written in gains, so that losses are shown negated.
    requirements : dict[str, RequirementFigures]
        Each requirement's `price`, and what it `achieved` in this batch. A share of one state is as the model expects.
    notes : tuple[str, ...]
        What else there is to say, in sentences.
    """

    rows: int
    cases: float
    actions: dict[str, float]
    expected_loss: float
    undecided: int
    noted: int
    next_tests: dict[str, float] | None
    unlike_training: dict[str, str]
    gains: bool
    notes: tuple[str, ...]
    requirements: dict[str, RequirementFigures]


@dataclass(frozen=True)
class ChoiceSummary(BatchSummary):
    """The summary of a batch whose actions are numbers."""


class BlockFacts(NamedTuple):
    """What the totals need to know of a block, beyond its frame of decisions."""

    uses: Floats
    """As in `BatchTotals`."""
    undecided: CountAndFirst
    """Its reason can be translated, as that in the frame cannot."""


@dataclass(frozen=True)
class BatchTotals(Additive):
    """Totals for one or more blocks of decisions; combine with `+`."""

    rows: int
    cases: float
    actions: Floats
    """The weight that gets each action, or the sum of a number that is chosen: (n_actions,)."""
    expected_loss: float
    undecided: CountAndFirst
    noted: int
    next_tests: Floats
    """The weight that should have each test next, and last that should stop: (n_tests + 1,)."""
    sample: BatchSample
    reading_notes: Counter[str]
    """The notes on how the data was read."""
    uses: Floats
    """For each requirement, what is used of it, the most that could be, and its price × rows: (n_requirements, 3)."""

    @classmethod
    def of(cls, policy: PolicyBase, table: Table, decided: pl.DataFrame, facts: BlockFacts) -> Self:
        """Return the totals of one block, from its table and what `decide_block` gives."""
        sign = policy.losses.sign
        weights, losses = batch_weights(policy, table), decided["expected_loss" if sign > 0 else "expected_gain"]
        return cls(
            len(table),
            float(weights.sum()),
            np.array([(decided["action"] * pl.Series(weights)).sum()], float)
            if policy.problem.choice
            else _totals(decided["action"], len(policy.actions), weights),
            sign * float((losses * pl.Series(weights)).sum()),
            replace(facts.undecided, count=decided["action"].null_count()),
            decided["note"].count(),
            _totals(decided["next_test"], len(tests) + 1, weights) if (tests := policy.problem.tests) else np.zeros(1),
            BatchSample.of(policy, table, decided["note"]),
            Counter(table.notes),
            facts.uses,
        )

    def summary(self, policy: PolicyBase) -> BatchSummary:
        """Return the summary of a batch that has these totals."""
        tests, undecided = policy.problem.tests, self.undecided
        shifts = find_shifts(watched(policy), self.sample, float(policy.counts.sum()), policy.weights_are_counts)
        # The model of a number reads the rows' own date, and every new row is later than training's.
        shifts = [s for s in shifts if not (policy.problem.number and _is_later(s, policy.clock))]
        unlike: dict[str, str] = {shift.column.name: describe_shift(shift) for shift in shifts}
        unlike |= {name: Message("it {how}", how=how) for name, how in mismatches(policy, self.sample)}
        first = Message(
            "The first row with no action is {place}: {reason}.", place=undecided.place, reason=undecided.reason
        )
        return (ChoiceSummary if policy.problem.choice else BatchSummary)(
            rows=self.rows,
            cases=_plain(self.cases),
            actions=dict(zip(policy.actions, map(_plain, self.actions), strict=True)),
            expected_loss=self.expected_loss,
            undecided=undecided.count,
            noted=self.noted,
            next_tests=dict(zip((*tests, STOP), map(_plain, self.next_tests), strict=True)) if tests else None,
            unlike_training=unlike,
            gains=policy.losses.sign < 0,
            requirements={
                name: RequirementFigures(each.written, priced / (self.rows or 1), each.achieved(used, most))
                for (name, each), (used, most, priced) in zip(
                    policy.problem.requirements.items(), self.uses.tolist(), strict=True
                )
            },
            notes=(
                *self.reading_notes,
                *[first] * bool(undecided.count),
                *_size_notes(policy, self.rows),
                *[ONLY_A_DEVICE] * policy.problem.is_minimax,
            ),
        )


def _size_notes(policy: PolicyBase, rows: int) -> list[str]:
    """Return a note if the batch is far from the size that the totals are meant for."""
    usual = policy.problem.batch
    if not usual or usual / _USUAL_WITHIN <= rows <= usual * _USUAL_WITHIN:
        return []
    return [
        Message(
            "This batch has {rows:# row}, and a usual one {usual:,}. The totals hold for all its rows together.",
            rows=rows,
            usual=usual,
        )
    ]


def uses_of(losses: LossTable, actions: Ints, masses: Floats, weights: Floats) -> Floats:
    """Return `BatchTotals.uses` for rows with these priced losses and actions. See `Constraint.at_stake`."""
    stakes = [(each, each.at_stake(masses, (actions >= 0) * weights)) for each in losses.constraints]
    return np.array(
        [(stake @ each.penalised[actions], stake.sum(), each.price * len(actions)) for each, stake in stakes]
    ).reshape(-1, 3)


def _codes(choices: pl.Series) -> Ints:
    return choices.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()


def _totals(choices: pl.Series, size: int, weights: Floats) -> Floats:
    """Return the weight of the rows with each of the `size` values of an enumeration, given that of each row."""
    return np.bincount(_codes(choices) + 1, weights, size + 1)[1:].astype(float)


def _plain(count: float) -> float:
    """Return a count as an integer if it is whole, as JSON then writes it."""
    return int(count) if float(count).is_integer() else float(count)


def _is_later(shift: Shift, clock: Clock | None) -> bool:
    """Return whether a shift is only that fewer rows are early by the clock."""
    is_of_clock = clock is not None and key(shift.column.name) == key(clock.name)
    return is_of_clock and not np.isnan(shift.cell) and shift.share < shift.training_share
