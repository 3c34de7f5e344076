"""A problem with its model: it decides, and it is what gets saved."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from leastloss.arrays import Floats
from leastloss.errors import InputError, quoted
from leastloss.models.folds import units
from leastloss.models.model import Model
from leastloss.names import find
from leastloss.policy import entries
from leastloss.policy.asking import Answer, ask
from leastloss.policy.case import Given, read_case
from leastloss.policy.deciding import Decisions, decide_rows
from leastloss.policy.evaluation import Evaluation, evaluation
from leastloss.policy.labelled import labelled
from leastloss.policy.losses import Losses
from leastloss.policy.notes import Notes
from leastloss.policy.outcomes import HeldOut, outcomes
from leastloss.policy.problem import Problem
from leastloss.policy.showing import Overview, show
from leastloss.tables.frames import like
from leastloss.tables.reading import read_table
from leastloss.tables.schema import Column
from leastloss.tables.table import Kind, Reading, Table
from leastloss.theory.belief import Belief, by_state

_SAME_ROWS = (
    "These are the rows that the policy was fitted on, so the figures flatter it. "
    "The held-out ones that fit gave are the honest ones."
)


@dataclass(frozen=True, eq=False)
class Policy:
    """Made by `Problem.fit` or `Policy.load`. Immutable, and safe to share between threads."""

    problem: Problem
    states: tuple[str, ...]
    counts: Floats = field(repr=False)
    """How many training rows had each state."""
    columns: tuple[Column, ...] = field(repr=False)
    """The columns that give evidence."""
    model: Model = field(repr=False)
    formula_kinds: dict[str, Kind] = field(repr=False)
    """The kind of each column that a formula reads, by the key of its name."""
    digest: str = field(default="", repr=False)
    """Of the training rows, to know them again."""
    notes: tuple[str, ...] = field(default=(), repr=False)
    """What fitting had to say of the data."""
    left_out: tuple[str, ...] = field(default=(), repr=False)
    """The columns that fitting found no use for."""
    decimal_comma: bool = field(default=False, repr=False)
    """Training had decimal commas, so a later 4.500 is not taken for 4.5 unasked."""
    evaluation: Evaluation | None = field(default=None, repr=False)
    """The loss on rows held out from fitting."""

    @cached_property
    def losses(self) -> Losses:
        return self.problem.losses_over(self.states)

    @property
    def actions(self) -> tuple[str, ...]:
        return self.losses.actions

    @cached_property
    def prior(self) -> Belief:
        """The stated prior, or else the training rows' own rates."""
        stated, rates = self.problem.prior, (self.counts / self.counts.sum()).tolist()
        rates = rates if stated is None else by_state(stated, self.states, self.problem.place("[prior]"))
        return Belief(dict(zip(self.states, rates, strict=True)))

    def decide(self, data: object, *, keep: Sequence[str] | str = (), reading: Reading | None = None) -> Any:
        """A decision per row, in order: pandas for pandas, and Polars for Polars or a path.

        A row that cannot be decided has no action, and its `note` says why. `keep` names columns to copy.
        """
        table = self.read(data, reading)
        copied = self._copied(table, entries.names(keep, "keep"))
        decided, _, notes = self._decide(table)
        sign = self.losses.sign
        actions = pl.Series("action", self.actions, pl.Enum(self.actions))
        own = [
            actions.gather(pl.Series(decided.actions).replace(-1, None)),
            _numbers("expected_loss" if sign > 0 else "expected_gain", sign * decided.expected_loss + 0.0),
            _numbers("margin", decided.margins),
            *(_numbers(f"p_{state}", p) for state, p in zip(self.states, decided.posterior, strict=True)),
            notes.series(),
        ]
        for series in copied:
            if find(series.name, (each.name for each in own)):
                raise InputError(
                    f"{table.source}: the decisions have a column {quoted(series.name)} too. Rename yours."
                )
        return like(data, pl.DataFrame([*copied, *own]))

    def ask(self, values: Given = (), *, reading: Reading | None = None) -> Answer:
        """Work through one case. A list of values is repeats, and a column that is left out is unknown."""
        return ask(self, read_case(self, values, reading or Reading()))

    def show(self, values: Given = (), *, by: Sequence[str] | str = (), cut: float | str | None = None) -> Overview:
        """The rule, and where they can be worked out its regions and risk.

        `values` are those that loss formulas need, `by` the only columns to observe, and `cut` a rival rule.
        """
        return show(self, read_case(self, values, Reading()), by, cut)

    def column_index(self, name: str) -> int:
        names = [column.name for column in self.columns]
        return names.index(entries.choice(name, names, self.problem.source, "a column that gives evidence"))

    def evaluate(self, data: object, *, reading: Reading | None = None) -> Evaluation:
        """The policy's loss on labelled rows that it was not fitted on."""
        rows = labelled(self.problem, self.read(data, reading), self.states)
        decided, losses, notes = self._decide(rows.table)
        training = rows.training(self.columns)
        if training.digest() == self.digest:
            rows = replace(rows, notes=(_SAME_ROWS, *rows.notes))
        held = HeldOut(np.arange(len(training)), rows.weights, decided.posterior, "given")
        return evaluation(self, rows, training, outcomes(self, rows, units(training), held, losses, notes), notes)

    def read(self, data: object, reading: Reading | None = None) -> Table:
        """The data as a table, its header found by the names that this policy knows."""
        expected = [*(column.name for column in self.columns), *self.problem.roles.values(), *self.formula_kinds]
        table = read_table(data, expected, reading or Reading(), self.problem.state)
        table = table.doubting_points() if self.decimal_comma else table
        return table.with_blanks([name for test in self.problem.tests.values() for name in test.reveals])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy file. Any earlier file stays whole until the new one is complete."""
        from leastloss.policy import file

        file.save(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Policy":
        """Open a policy file, or a problem file that states its likelihoods."""
        from leastloss.policy import file

        return file.load(path)

    def _decide(self, table: Table) -> tuple[Decisions, Floats, Notes]:
        notes = Notes(len(table))
        losses = self.losses.tables(self.states, table, self.formula_kinds, notes)
        return (decide_rows(table, self.columns, self.model, self.prior.probabilities, losses, notes), losses, notes)

    def _copied(self, table: Table, keep: Sequence[str]) -> list[pl.Series]:
        """The id, or else the row's number, and then the columns to keep."""
        name = self.problem.id or table.id
        first = table.series(name) if name else pl.Series("row", np.arange(1, len(table) + 1))
        return list({series.name: series for series in (first, *map(table.series, keep))}.values())


def _numbers(name: str, values: Floats) -> pl.Series:
    return pl.Series(name, values, nan_to_null=True)
