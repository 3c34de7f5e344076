"""The columns of the decisions where the state or the action is a number."""

from functools import partial

import numpy as np
import polars as pl

from leastloss.batch.columns import enum_column, float_column, rule_column
from leastloss.explain.quantity.reasons import find_influences
from leastloss.jit import threads
from leastloss.policy.core import PolicyBase
from leastloss.policy.quantity.decide import ESTIMATES, NumberDecisions, block_rows
from leastloss.tables import Features, RowNotes, Table
from leastloss.utils import progress


def number_columns(
    policy: PolicyBase, table: Table, decided: NumberDecisions, notes: RowNotes, reasons: int
) -> list[pl.Series]:
    """Return the columns from the action on, with so many reasons. Only named actions have a margin."""
    sign, is_named = policy.losses.sign, policy.problem.choice is None
    codes = np.nan_to_num(decided.actions, nan=-1).astype(int) if is_named else None
    return [
        float_column("action", decided.actions) if codes is None else enum_column("action", policy.actions, codes),
        float_column("expected_loss" if sign > 0 else "expected_gain", sign * decided.expected_loss + 0.0),
        *([float_column("margin", decided.margins)] if is_named else ()),
        *map(float_column, [f"p_{state}" for state in policy.states] or ESTIMATES, decided.beliefs),
        *([rule_column(policy, decided.rules)] if policy.problem.rules else ()),
        notes.series(),
        *(_reason_columns(policy, table, notes, reasons) if reasons else ()),
    ]


def _reason_columns(policy: PolicyBase, table: Table, notes: RowNotes, count: int) -> list[pl.Series]:
    """Return the columns of what most moves each row's belief. They are null where it has no action."""
    accepted, texts = np.flatnonzero(~notes.rejected), np.full((count, len(table)), None, object)
    features = Features.read(table, policy.columns)
    for block in progress.steps("Explaining", threads.slices(len(accepted), block_rows(policy))):
        rows = accepted[block]
        by_row = find_influences(policy, partial(_texts, table.take(rows)), features.take(rows), count)
        for row, influences in zip(rows, by_row, strict=True):
            texts[: len(influences), row] = [f"{each.text} ({each.signed})" for each in influences]
    return [pl.Series(f"reason_{rank}", each.tolist(), pl.String) for rank, each in enumerate(texts, 1)]


def _texts(table: Table, name: str) -> list[str]:
    return table.texts(name).to_list()
