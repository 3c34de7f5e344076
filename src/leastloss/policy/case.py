"""The values given for one case, read as a table's cells would be."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from leastloss.arrays import Floats
from leastloss.errors import InputError, listed, quoted, suggestion
from leastloss.names import key
from leastloss.policy.notes import Notes
from leastloss.tables.reading import read_table
from leastloss.tables.rows import Rows
from leastloss.tables.table import Reading, Table
from leastloss.tables.tokens import Texts

if TYPE_CHECKING:
    from leastloss.policy.policy import Policy

Given = Mapping[str, object] | Iterable[tuple[str, object]]
"""Values by name, where a list is repeats; or pairs of a name and a value, in the order observed."""


class Observation(NamedTuple):
    column: int
    cell: float
    text: str


@dataclass(frozen=True)
class Case:
    observations: tuple[Observation, ...]
    row: Table
    """The first value of each name, for the formulas."""
    notes: tuple[str, ...]

    def lacks(self, policy: "Policy") -> list[str]:
        """The columns that a loss formula needs, and that were not given."""
        needed = dict.fromkeys(name for formula in policy.losses.formulas for name in formula.columns)
        return [name for name in needed if not self.row.find(name)]

    def losses(self, policy: "Policy") -> Floats:
        """Actions by states."""
        if lacking := self.lacks(policy):
            raise InputError(f"The losses depend on {listed(lacking)}. Give it too, as {lacking[0]}=VALUE.")
        notes = Notes(1)
        tables = policy.losses.tables(policy.states, self.row, policy.formula_kinds, notes)
        if notes.stopped.any():
            raise InputError(f"The case cannot be decided: {notes.first_stop[1]}. Correct that value.")
        return tables[:, :, 0]


def read_case(policy: "Policy", given: Given, reading: Reading) -> Case:
    places = {key(column.name): index for index, column in enumerate(policy.columns)}
    observations, notes = [], []
    firsts: dict[str, object] = {}
    for name, value in _pairs(given):
        firsts.setdefault(key(name), value)
        if key(name) in places:
            seen, note = _observation(policy, places[key(name)], _one_row(policy, {name: value}, reading))
            observations += [seen] if seen else []
            notes += [f"{note}."] if note else []
        elif key(name) not in policy.formula_kinds:
            _check_is_known(policy, name)
            notes.append(f"{name} gives no evidence in this policy.")
    return Case(tuple(observations), _one_row(policy, firsts or {"nothing": None}, reading), tuple(notes))


def as_rows(policy: "Policy", observations: Sequence[Observation]) -> Rows:
    """One row, of which only these observations are known."""
    known: dict[int, Floats | Texts] = {}
    for index, cell, text in observations:
        column = policy.columns[index]
        known[index] = Texts(pl.Series([text]), column.blank_is_evidence) if column.kind == "text" else np.array([cell])
    return Rows.of(policy.columns, known, 1)


def _pairs(given: Given) -> list[tuple[str, object]]:
    items: Any = given.items() if hasattr(given, "items") else given
    try:
        return [(name, each) for name, value in items for each in (value if np.ndim(value) else [value])]
    except (TypeError, ValueError):
        raise InputError(f"The case is {quoted(given)}. Give values by name, as in {{'age': 31}}.") from None


def _one_row(policy: "Policy", values: Mapping[str, object], reading: Reading) -> Table:
    row = read_table({name: [value] for name, value in values.items()}, reading=reading)
    return row.doubting_points() if policy.decimal_comma else row


def _observation(policy: "Policy", index: int, row: Table) -> tuple[Observation | None, str | None]:
    """A blank is missing to a learned model, and unknown to a stated one."""
    column, notes = policy.columns[index], Notes(1)
    if column.kind == "text":
        return Observation(index, np.nan, row.texts(column.name)[0]), None
    cells = column.read(row).values
    notes.oddities(row, column, cells)
    if notes.stopped.any():
        remedy = suggestion(row.cell(column.name, 0), column.categories) if column.categories else "Correct it."
        raise InputError(f"{policy.problem.source}: {notes.first_stop[1]}. {remedy}")
    seen = Observation(index, float(cells[0]), row.cell(column.name, 0).strip())
    return None if (column.is_stated or column.is_tested) and np.isnan(seen.cell) else seen, notes.series()[0]


def _check_is_known(policy: "Policy", name: str) -> None:
    """A misspelt name would otherwise pass for an unknown column."""
    idle = [*(each for each, _ in policy.problem.named_columns()), *policy.left_out]
    if key(name) not in map(key, idle):
        valid = [*(column.name for column in policy.columns), *policy.formula_kinds]
        remedy = suggestion(name, dict.fromkeys(valid)) if valid else "It has none: ask without any."
        raise InputError(f"{policy.problem.source} has no observation {quoted(name)}. {remedy}")
