"""Reading `[choose.NAME]`: an action that is a number."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from leastloss.formulas.formula import Formula, Variable
from leastloss.problem import entries, limits
from leastloss.problem.losses import Amount, LossSpec, plain_amount, read_amount, read_entry
from leastloss.utils import InputError, find, key

_KEYS = ("loss", "gain", "too_low", "too_high", "min", "max", "step")
ESTIMATE = "estimate"
"""The name of the action where the state is a number and the problem has no losses."""


@dataclass(frozen=True)
class NumberChoice:
    """The number to be chosen, its loss, and the values that it may take."""

    name: str
    losses: LossSpec
    """The loss or the gain, as that of one action with this name. Its formulas read the number and the state."""
    low: Amount = -math.inf
    high: Amount = math.inf
    step: float | None = None
    unit_costs: tuple[Amount, Amount] | None = None
    """`too_low` and `too_high`, if they stand for the loss."""
    is_mean: bool = False
    """Whether no loss was given, so that it is the squared error."""

    @property
    def place(self) -> str:
        return self.losses.place

    @property
    def written(self) -> dict[str, dict[str, Any]]:
        """The section as plain data, from which `read_choice` makes the same."""
        keys: dict[str, Any] = {"min": self.low, "max": self.high, "step": self.step}
        keys |= dict(zip(("too_low", "too_high"), self.unit_costs or (), strict=False))
        keys = {name: plain_amount(value) for name, value in keys.items() if value not in (None, math.inf, -math.inf)}
        if not (self.unit_costs or self.is_mean):
            keys["gain" if self.losses.sign < 0 else "loss"] = self.losses.written[self.name]
        return {self.name: keys}


def read_choice(section: object, source: str, state: str | None) -> NumberChoice:
    """Return the one choice in `[choose]`, checked. Its formulas may read a `state` of this name."""
    written = entries.section(section, f"{source}, [choose]")
    if len(written) != 1 or not all(isinstance(entry, Mapping) for entry in written.values()):
        raise InputError(
            "bad_value", "{source}, [choose] must name one number. Write one section such as [choose.stock]."
        ).format(source=source)
    ((name, entry),) = written.items()
    place = f"{source}, [choose.{name}]"
    given = entries.keyed(entry, _KEYS, place)
    if key(name) == key(state or ""):
        raise InputError("duplicate", "{place} has the name of the state. Give the number another name.").format(
            place=place
        )
    low, high = (
        known_amount(given[side], f"{place} {side}", name) if side in given else end
        for side, end in (("min", -math.inf), ("max", math.inf))
    )
    least, most = 1 / limits.LARGEST_AMOUNT, limits.LARGEST_AMOUNT
    step = entries.amount(given["step"], f"{place} step", least, most) if "step" in given else None
    _check_bounds(low, high, step, place)
    stated = [word for word in ("loss", "gain", "too_low", "too_high") if word in given]
    variables: dict[str, Variable] = {name: "action"} | ({state: "state"} if state else {})  # type: ignore[assignment]
    if stated in (["loss"], ["gain"]):
        amounts = read_entry(given[stated[0]], f"{place} {stated[0]}")
        losses = LossSpec({name: amounts}, 1 if stated == ["loss"] else -1, place).with_variables(variables)
        _check_formulas(losses, name)
        return NumberChoice(name, losses, low, high, step)
    if stated not in ([], ["too_low", "too_high"]):
        raise InputError(
            "conflict", "{place} has {keys:list}. Give a loss, or a gain, or both too_low and too_high."
        ).format(place=place, keys=stated)
    if state is None:
        raise InputError(
            "missing", "{place} needs a loss or a gain for each state, as the states are classes. Add one."
        ).format(place=place)
    costs = [_unit_cost(given[side], f"{place} {side}", name, state) for side in stated]
    error = f"({_quoted(state)} - {_quoted(name)})"
    text = f"POWER({error}, 2)"
    if costs:
        under, over = map(plain_amount, costs)
        text = f"({under}) * GREATEST({error}, 0) + ({over}) * GREATEST(-{error}, 0)"
    losses = LossSpec({name: read_amount(text, place)}, 1, place).with_variables(variables)
    return NumberChoice(name, losses, low, high, step, (costs[0], costs[1]) if costs else None, not costs)


def known_amount(value: object, place: str, name: str) -> Amount:
    """Return a number or a formula over the row, and refuse one that reads the number with this name."""
    amount = read_amount(value, place)
    check_reads_none(amount, name)
    return amount


def check_reads_none(amount: Amount, name: str) -> None:
    """Refuse a formula that reads the number with this name, which is not known where it is worked out."""
    if isinstance(amount, Formula) and find(name, amount.columns):
        raise InputError(
            "bad_formula",
            "{place} reads {name!r}, which is not known before deciding. Take it out; or, if a column is meant, "
            "rename one of the two.",
        ).format(place=amount.place, name=name)


def _unit_cost(value: object, place: str, name: str, state: str) -> Amount:
    cost = known_amount(value, place, name)
    check_reads_none(cost, state)
    return cost if isinstance(cost, Formula) else entries.amount(cost, place, 0, limits.LARGEST_AMOUNT)


def _check_bounds(low: Amount, high: Amount, step: float | None, place: str) -> None:
    """Refuse fixed bounds that leave nothing to choose."""
    if isinstance(low, Formula) or isinstance(high, Formula):
        return
    if low > high:
        raise InputError("conflict", "{place}: min is {low:g}, which is above max, {high:g}. Correct one.").format(
            place=place, low=low, high=high
        )
    if step and high - low < step and math.ceil(round(low / step, 9)) > round(high / step, 9):
        raise InputError(
            "conflict", "{place}: no multiple of the step, {step:g}, lies from min to max. Widen them."
        ).format(place=place, step=step)


def _check_formulas(losses: LossSpec, name: str) -> None:
    """Refuse a loss that does not depend on the number, or on the state."""
    if not losses.reads("action"):
        raise InputError(
            "bad_formula", "{place}: the formula does not read {name!r}, so no number is better than another. Use it."
        ).format(place=losses.place, name=name)
    if bool(losses.states) == losses.reads("state"):
        raise InputError(
            "bad_formula",
            "{place}: the formula must depend on the state in one way. If that is a number, read it by name. "
            "If it is a class, give a formula for each, as in gain = {{ good = ..., bad = ... }}.",
        ).format(place=losses.place)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
