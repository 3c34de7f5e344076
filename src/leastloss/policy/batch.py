"""A table of decisions, and what they come to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from leastloss import progress, threads
from leastloss.arrays import Floats, Ints
from leastloss.errors import InputError, quoted
from leastloss.names import find
from leastloss.policy.deciding import Decisions
from leastloss.policy.drift import drifted
from leastloss.policy.notes import Notes
from leastloss.policy.reasons import explain
from leastloss.policy.sections import STOP
from leastloss.policy.summary import Summary
from leastloss.policy.worth import next_tests, values
from leastloss.tables.rows import Rows
from leastloss.tables.table import Table
from leastloss.theory.kernels import of_rows

if TYPE_CHECKING:
    from leastloss.policy.policy import Policy

MOST_REASONS = 100
_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class BatchSummary(Summary):
    rows: int
    actions: dict[str, int]
    expected_loss: float
    """In all, of the rows that have an action."""
    undecided: int
    noted: int
    """Rows with a note, whether they have an action or not."""
    next_tests: dict[str, int] | None
    unlike_training: dict[str, str]
    """Columns that look unlike the training data, and how."""
    gains: bool
    notes: tuple[str, ...]


def decisions(policy: "Policy", table: Table, keep: Sequence[str], reasons: int) -> pl.DataFrame:
    if not isinstance(reasons, int) or not 0 <= reasons <= MOST_REASONS:
        raise InputError(f"reasons is {quoted(reasons)}. Give a whole number from 0 to {MOST_REASONS}.")
    copied, sign = _copied(policy, table, keep), policy.losses.sign
    decided, losses, notes = policy.weigh(table, trim=True)
    own = [
        _named("action", policy.actions, decided.actions),
        _numbers("expected_loss" if sign > 0 else "expected_gain", sign * decided.expected_loss + 0.0),
        _numbers("margin", decided.margins),
        *(_numbers(f"p_{state}", p) for state, p in zip(policy.states, decided.posterior, strict=True)),
        notes.series(),
        *(_advice(policy, table, decided, losses, notes, reasons) if reasons or policy.problem.tests else ()),
    ]
    for series in copied:
        if find(series.name, (each.name for each in own)):
            raise InputError(f"{table.source}: the decisions have a column {quoted(series.name)} too. Rename yours.")
    return pl.DataFrame([*copied, *own])


def summary(policy: "Policy", table: Table, decided: pl.DataFrame) -> BatchSummary:
    sign, undecided = policy.losses.sign, decided["action"].is_null()
    notes = list(table.notes)
    if undecided.any():
        row = int(undecided.arg_true()[0])
        notes.append(f"The first row with no action is {table.place(row)}: {decided['note'][row]}.")
    return BatchSummary(
        rows=len(decided),
        actions=_counts(decided["action"], policy.actions),
        expected_loss=sign * float(decided["expected_loss" if sign > 0 else "expected_gain"].sum()),
        undecided=int(undecided.sum()),
        noted=decided["note"].count(),
        next_tests=_counts(decided["next_test"], [*policy.problem.tests, STOP]) if policy.problem.tests else None,
        unlike_training=drifted(policy.columns, table),
        gains=sign < 0,
        notes=tuple(notes),
    )


def _advice(
    policy: "Policy", table: Table, decided: Decisions, losses: Floats, notes: Notes, reasons: int
) -> list[pl.Series]:
    """The next test and the reasons of each row that has an action."""
    sound, tests = np.flatnonzero(~notes.stopped), policy.problem.tests
    ordered, texts = np.full(len(table), -1), np.full((reasons, len(table)), None, object)
    every = Rows.read(table, policy.columns)
    for block in progress.steps("Explaining", threads.blocks(len(sound), _BLOCK_ROWS)):
        own = sound[block]
        rows, posterior = every.take(own), decided.posterior.take(own, axis=1)
        tables = of_rows(losses, own)
        ordered[own] = next_tests(policy, values(policy, policy.model, rows, posterior, tables)) % (len(tests) + 1)
        explained = (
            explain(policy, table.take(own), rows, posterior, tables, decided.actions[own], reasons) if reasons else ()
        )
        for row, found in zip(own, explained, strict=False):
            for rank, reason in enumerate(found.reasons if found else ()):
                texts[rank, row] = f"{reason.text} ({reason.log_odds:+.2f})"
    return [
        *([_named("next_test", [*tests, STOP], ordered)] if tests else []),
        *(pl.Series(f"reason_{rank}", line.tolist(), pl.String) for rank, line in enumerate(texts, 1)),
    ]


def _copied(policy: "Policy", table: Table, keep: Sequence[str]) -> list[pl.Series]:
    """The id, or else the row's number, and then the columns to keep."""
    name = policy.problem.id or table.id
    first = table.series(name) if name else pl.Series("row", np.arange(1, len(table) + 1))
    return list({series.name: series for series in (first, *map(table.series, keep))}.values())


def _named(name: str, labels: Sequence[str], codes: Ints) -> pl.Series:
    return pl.Series(name, labels, pl.Enum(labels)).gather(pl.Series(codes).replace(-1, None))


def _numbers(name: str, numbers: Floats) -> pl.Series:
    return pl.Series(name, numbers, nan_to_null=True)


def _counts(series: pl.Series, labels: Sequence[str]) -> dict[str, int]:
    found = dict(series.drop_nulls().value_counts().rows())
    return {label: found.get(label, 0) for label in labels}
