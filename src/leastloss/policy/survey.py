"""A first look at a table, from which a problem file can be drafted."""

from dataclasses import dataclass

import numpy as np

from leastloss.policy.labelled import labelled
from leastloss.policy.problem import Problem
from leastloss.policy.summary import Summary
from leastloss.tables.learning import LOOKS_LIKE_AN_ID, Wishes, learn_columns
from leastloss.tables.reading import read_table
from leastloss.tables.table import Kind, Reading


@dataclass(frozen=True)
class Survey(Summary):
    source: str
    rows: int
    state: str
    rates: dict[str, float]
    kinds: dict[str, Kind]
    """Of the columns that can be evidence."""
    id: str | None
    left_out: dict[str, str]
    notes: tuple[str, ...]


def survey(source: object, state: str, reading: Reading) -> Survey:
    table = read_table(source, [state], reading, state)
    data = labelled(Problem(state, source="--state"), table)
    state = table.find(state) or state
    names = [name for name in table.names if name not in (state, table.id)]
    _, left_out = learn_columns(data.table, names, Wishes({}), data.truth, data.weights)
    id_column = next((name for name in names if left_out.get(name) == LOOKS_LIKE_AN_ID), None)
    return Survey(
        source=table.source,
        rows=len(data.table),
        state=state,
        rates=dict(zip(data.states, (np.bincount(data.truth) / len(data.truth)).tolist(), strict=True)),
        kinds={name: table.kind(name) for name in names if name not in left_out},
        id=id_column,
        left_out={name: reason for name, reason in left_out.items() if name != id_column},
        notes=(*table.notes, *data.notes),
    )
