"""A problem's losses, which may differ from row to row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from leastloss.formulas.amounts import spelled_amounts
from leastloss.formulas.formula import Formula, Variable, parse, with_variables
from leastloss.problem import entries, limits
from leastloss.tables import Kind, Row, RowNotes, Table, numeric_values
from leastloss.theory.belief import is_named
from leastloss.theory.loss import loss_grid, zero_one_entries
from leastloss.utils import Flags, Floats, InputError, Message, find, key

NO_LOSS = Message("the loss has no value")

Amount = float | Formula
Grid = list[list[Amount]]
"""The amounts of each action in each state: (n_actions, n_states)."""
Written = float | str | dict[str, float | str]
"""One action's losses as plain data, with each formula as its text."""


@dataclass(frozen=True)
class LossSpec:
    """The losses as the user wrote them: for each action, an amount in each state or one for all.

    The amounts are gains if `sign` is -1.
    """

    amounts: dict[str, Amount | dict[str, Amount]]
    sign: int
    place: str
    _grids: dict[tuple[str, ...], Grid] = field(default_factory=dict, init=False, compare=False, repr=False)

    @classmethod
    def parse(cls, written: object, sign: int, place: str, fewest: int = 2) -> Self:
        """Return the losses in a `[loss]` or `[gain]` section, checked. It needs the `fewest` actions."""
        actions = entries.section(written, place)
        if len(actions) < fewest:
            raise InputError(
                "missing",
                "{place} has {count:# action}, and a choice needs two or more. "
                "Give one line per action, such as approve = {{ good = 0, bad = 5 }}.",
            ).format(place=place, count=len(actions))
        limits.ACTIONS.check(len(actions), place)
        texts = sum(isinstance(value, str) for entry in actions.values() for value in _amounts_in(entry))
        limits.FORMULAS.check(texts, place)
        return cls({action: read_entry(entry, f"{place} {action}") for action, entry in actions.items()}, sign, place)

    @staticmethod
    @lru_cache(maxsize=1)
    def zero_one(states: tuple[str, ...], place: str) -> "LossSpec":
        """Return the 0-1 loss: the actions are the states, and each error costs 1."""
        return LossSpec(zero_one_entries(states), 1, place)

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(self.amounts)

    @property
    def written(self) -> dict[str, Written]:
        """The amounts as plain data, from which `parse` makes the same losses."""
        return {
            action: {s: plain_amount(a) for s, a in entry.items()} if isinstance(entry, dict) else plain_amount(entry)
            for action, entry in self.amounts.items()
        }

    @cached_property
    def states(self) -> tuple[str, ...]:
        """The states that any action names, each as it is first spelled."""
        named = [state for entry in self.amounts.values() if isinstance(entry, dict) for state in entry]
        return tuple({key(state): state for state in reversed(named)}.values())[::-1]

    @cached_property
    def formulas(self) -> tuple[Formula, ...]:
        """The distinct formulas among the amounts."""
        amounts = (amount for entry in self.amounts.values() for amount in _amounts_in(entry))
        return tuple(dict.fromkeys(amount for amount in amounts if isinstance(amount, Formula)))

    def with_variables(self, names: Mapping[str, Variable]) -> Self:
        """Return the losses with these names in their formulas taken for the state or the action."""

        def bound(entry: Any) -> Any:
            if isinstance(entry, dict):
                return {name: bound(each) for name, each in entry.items()}
            return with_variables(entry, names) if isinstance(entry, Formula) else entry

        return replace(self, amounts=bound(self.amounts))

    def reads(self, variable: Variable) -> bool:
        """Return whether any formula reads the state, or the action."""
        return any(role == variable for formula in self.formulas for _, role in formula.variables)

    def rows_at_once(self, states: int, differ_by_row: bool) -> int:
        """Return how many rows can be in hand without their posteriors or their losses filling the memory."""
        return max(limits.FLOATS_AT_ONCE // (states * (len(self.amounts) if differ_by_row else 1)), 1)

    def grid(self, states: Sequence[str]) -> Grid:
        """Return the amounts as lists, (n_actions, n_states), and refuse entries that do not match these states."""
        if (order := tuple(states)) not in self._grids:
            if self.formulas:
                limits.ROW_LOSSES.check(
                    len(self.amounts) * len(order), Message("{place}, with formulas,", place=self.place)
                )
            self._grids[order] = loss_grid(self.amounts, order, lambda action: f"{self.place} {action}")
        return self._grids[order]

    def constant_table(self, states: Sequence[str]) -> Floats:
        """Return losses that have no formula, of shape (n_actions, n_states, 1)."""
        return np.asarray(self.sign * np.array(self.grid(states), float)[:, :, None])

    def tables(self, states: Sequence[str], table: Table | Row, kinds: Mapping[str, Kind], notes: RowNotes) -> Floats:
        """Return the table's losses, (n_actions, n_states, n_rows or 1), with NaN where a formula has no value.

        Such rows are rejected in `notes`. The last axis is 1 if there is no formula.
        """
        if not self.formulas:
            return self.constant_table(states)
        values = {each: formula_values(each, table, kinds, notes, NO_LOSS) for each in self.formulas}
        losses = np.empty((len(self.amounts), len(states), len(table)))
        for line, amounts in zip(losses, self.grid(states), strict=True):
            for cell, amount in zip(line, amounts, strict=True):
                cell[:] = self.sign * (values[amount] if isinstance(amount, Formula) else amount)
        return losses


def realised_losses(section: object, losses: LossSpec | None, place: str) -> LossSpec:
    """Return the amounts in `[realised]`, with the stated losses' for any action or state that it leaves out."""
    if losses is None:
        raise InputError("missing", "{place} needs a [loss] or a [gain] to decide by. Add one.").format(place=place)
    merged: dict[str, Any] = losses.written
    for name, entry in entries.section(section, place).items():
        stated = merged[action := entries.choice(name, losses.actions, place, Message("an action"))]
        if is_named(entry):
            given = entries.section(entry, f"{place} {action}")
            by_state = stated if isinstance(stated, dict) else dict.fromkeys(losses.states, stated)
            entry = {state: amount for state, amount in by_state.items() if not find(state, given)} | given
        merged[action] = entry
    return LossSpec.parse(merged, losses.sign, place, fewest=1)  # a chosen number is one action


def _amounts_in(entry: Any) -> Iterable[Any]:
    """Return the amounts in one action's entry: one per state, or the one for all."""
    return entry.values() if isinstance(entry, dict) else [entry]


def read_entry(entry: object, place: str) -> Amount | dict[str, Amount]:
    """Return one action's entry with each amount read."""
    if is_named(entry):
        return {state: read_amount(value, f"{place}.{state}") for state, value in entries.section(entry, place).items()}
    return read_amount(entry, place)


def read_amount(value: object, place: str) -> Amount:
    """Return a number, or a formula if it reads any column. A formula that reads none is worked out now."""
    if not isinstance(value, str):
        return entries.amount(value, place)
    if value.strip().startswith("(") and entries.is_amount(value) and any(spelled_amounts(value)):
        raise InputError(
            "ambiguous",
            "{place}: {value!r} is below 0 in accounts, and above 0 in a formula. Write it with a minus sign, or "
            "without the brackets.",
        ).format(place=place, value=value)
    try:
        formula = parse(value, place)
    except InputError:
        if entries.is_amount(value):
            return entries.amount(value, place)
        raise
    if formula.columns:
        return entries.amount(value, place) if entries.is_amount(value) else formula  # SQL takes ₹500 for a name
    from leastloss.formulas.numpy_backend import NumpyEvaluator

    (constant,) = NumpyEvaluator(formula, Row({}), {}).numbers()
    if not np.isfinite(constant):
        raise InputError("bad_formula", "{place}: {value!r} has no value. Give a finite number.").format(
            place=place, value=value
        )
    return float(constant)


def plain_amount(amount: Amount) -> float | str:
    """Return a number as it is, and a formula as its text."""
    return amount.text if isinstance(amount, Formula) else amount


def formula_values(
    formula: Formula,
    table: Table | Row,
    kinds: Mapping[str, Kind],
    notes: RowNotes | None,
    lacking: str,
    is_needed: Flags | bool = True,
    may_wait: Sequence[str] = (),
    hidden: Mapping[str, Flags] = MappingProxyType({}),
) -> Floats:
    """Return a formula's value in each row, or NaN: (n_rows,). `hidden` is as `NumpyEvaluator` takes it.

    A row in which the value `is_needed` and has none is rejected in `notes`, with words that start with `lacking`.
    It is let be if its only blanks are in the columns that it `may_wait` for.
    """
    from leastloss.formulas.numpy_backend import NumpyEvaluator

    evaluator = NumpyEvaluator(formula, table, kinds, hidden)
    values = evaluator.numbers()
    if notes is not None:
        reject_lacking(formula, table, evaluator.measured, ~np.isfinite(values) & is_needed, notes, lacking, may_wait)
    return values


def reject_lacking(
    formula: Formula,
    table: Table | Row,
    measured: Mapping[str, Kind],
    has_none: Flags,
    notes: RowNotes,
    lacking: str,
    may_wait: Sequence[str] = (),
) -> None:
    """Reject the rows in which a formula `has_none`, (n_rows,), or a `measured` column cannot be read, and say why."""
    for name, kind in measured.items():
        notes.reject_unreadable(table, name, kind)
    rows = np.flatnonzero(has_none & ~notes.rejected)
    waits = np.zeros(len(rows), bool)
    for name in formula.columns if len(rows) else ():
        read_as = measured.get(name)
        blank = np.isnan(numeric_values(table, name, read_as).values) if read_as else table.categories(name).codes < 0
        if name in may_wait:
            waits |= blank[rows]
        elif blank[rows].any():
            notes.reject(rows[blank[rows]], Message("{lacking}: {name} is blank", lacking=lacking, name=name))
    if len(rest := rows[~notes.rejected[rows] & ~waits]):
        notes.reject(rest, Message("{lacking}: {formula!r} gives none", lacking=lacking, formula=formula.text))
