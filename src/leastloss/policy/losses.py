"""A problem's losses, which may differ from row to row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastloss.arrays import Floats
from leastloss.errors import InputError, quoted
from leastloss.names import find, key
from leastloss.policy import entries
from leastloss.policy.formula import Formula, parse
from leastloss.policy.notes import Notes
from leastloss.tables.reading import read_table
from leastloss.tables.schema import measures
from leastloss.tables.table import Kind, Table
from leastloss.theory.belief import by_state, is_named

MOST_ACTIONS = 1000

Amount = float | Formula
Written = float | str | dict[str, float | str]


@dataclass(frozen=True)
class Losses:
    """For each action, an amount in each state or one for all. The amounts are gains if `sign` is -1."""

    amounts: dict[str, Amount | dict[str, Amount]]
    sign: int
    place: str

    @classmethod
    def parse(cls, written: object, sign: int, place: str) -> Self:
        actions = entries.section(written, place)
        if not 2 <= len(actions) <= MOST_ACTIONS:
            raise InputError(
                f"{place} has {len(actions):,} of the 2 to {MOST_ACTIONS:,} actions that a choice needs. "
                "Give one line per action, such as approve = { good = 0, bad = 5 }."
            )
        return cls({action: _entry(entry, f"{place} {action}") for action, entry in actions.items()}, sign, place)

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(self.amounts)

    @property
    def written(self) -> dict[str, Written]:
        """As plain data, from which `parse` makes the same losses."""
        return {
            action: {s: _plain(a) for s, a in entry.items()} if isinstance(entry, dict) else _plain(entry)
            for action, entry in self.amounts.items()
        }

    @property
    def states(self) -> tuple[str, ...]:
        """Every state that an action names."""
        named = [state for entry in self.amounts.values() if isinstance(entry, dict) for state in entry]
        return tuple({key(state): state for state in reversed(named)}.values())[::-1]

    @property
    def formulas(self) -> Iterator[Formula]:
        for entry in self.amounts.values():
            for amount in entry.values() if isinstance(entry, dict) else [entry]:
                if isinstance(amount, Formula):
                    yield amount

    def with_review(self, cost: float) -> Self:
        """With review as the last action, at its cost alone."""
        if find("review", self.amounts):
            raise InputError(f"{self.place} has an action named review, and [review] adds another. Rename that one.")
        return replace(self, amounts=self.amounts | {"review": self.sign * cost})

    def grid(self, states: Sequence[str]) -> list[list[Amount]]:
        """Actions by states."""
        return [
            by_state(entry, states, f"{self.place} {action}") if isinstance(entry, dict) else [entry] * len(states)
            for action, entry in self.amounts.items()
        ]

    def tables(self, states: Sequence[str], table: Table, kinds: Mapping[str, Kind], notes: Notes) -> Floats:
        """Losses as actions by states by rows; by 1 if no formula needs a row. NaN where there is no value."""
        values = {formula: _values(formula, table, kinds, notes) for formula in dict.fromkeys(self.formulas)}
        losses = np.empty((len(self.amounts), len(states), len(table) if values else 1))
        for line, amounts in zip(losses, self.grid(states), strict=True):
            for cell, amount in zip(line, amounts, strict=True):
                cell[:] = self.sign * (values[amount] if isinstance(amount, Formula) else amount)
        return losses


def _entry(entry: object, place: str) -> Amount | dict[str, Amount]:
    if is_named(entry):
        return {state: _amount(value, f"{place}.{state}") for state, value in entries.section(entry, place).items()}
    return _amount(entry, place)


def _amount(value: object, place: str) -> Amount:
    if not isinstance(value, str):
        return entries.amount(value, place)
    try:
        formula = parse(value, place)
    except InputError:
        if entries.is_amount(value):
            return entries.amount(value, place)
        raise
    if formula.columns:
        return entries.amount(value, place) if entries.is_amount(value) else formula  # SQL takes ₩500 for a name
    from leastloss.policy.calculator import Calculator

    (constant,) = Calculator(formula, read_table({"none": [0]}), {}).numbers()
    if not np.isfinite(constant):
        raise InputError(f"{place}: {quoted(value)} has no value. Give a finite number.")
    return float(constant)


def _plain(amount: Amount) -> float | str:
    return amount.text if isinstance(amount, Formula) else amount


def _values(formula: Formula, table: Table, kinds: Mapping[str, Kind], notes: Notes) -> Floats:
    from leastloss.policy.calculator import Calculator

    calculator = Calculator(formula, table, kinds)
    values = calculator.numbers()
    for name, kind in calculator.measured.items():
        notes.faults(table, name, kind)
    lacking = np.flatnonzero(~np.isfinite(values) & ~notes.stopped)
    for name in formula.columns if len(lacking) else ():
        read_as = calculator.measured.get(name)
        blank = np.isnan(measures(table, name, read_as).values) if read_as else table.categories(name).codes < 0
        notes.stop(lacking[blank[lacking]], f"the loss has no value: {name} is blank")
    notes.stop(lacking[~notes.stopped[lacking]], f"the loss has no value: {quoted(formula.text)} gives none")
    return values
