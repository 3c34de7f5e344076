"""What a learned model of a number holds: the mean state along each column, in the column's own unit."""

from dataclasses import dataclass

import numpy as np

from leastloss.models.quantity.model import QuantityModel
from leastloss.models.quantity.predictors import CELL, CODE, LEVEL, TEXT, WEEKDAY
from leastloss.policy.core import PolicyBase
from leastloss.tables import Column
from leastloss.utils import Floats, Message, joined

_WEEKDAYS = (
    Message("Monday"),
    Message("Tuesday"),
    Message("Wednesday"),
    Message("Thursday"),
    Message("Friday"),
    Message("Saturday"),
    Message("Sunday"),
)
_PARTS = {
    "level": Message("level"),
    "weekday": Message("weekday"),
    "season": Message("season"),
    "hour": Message("hour"),
    "code": Message("code"),
}


@dataclass(frozen=True)
class Effect:
    """The partial dependence of the mean state on one column, or on one part of a date."""

    column: str
    part: str
    """What it takes from the column: "cell" or "code"; or a date's "level", "weekday", "season" (its day) or "hour"."""
    kind: str
    """Whether the values are of a "category", a "number" or a "date"."""
    values: tuple[float | str, ...]
    """The categories, or rising numbers or days."""
    means: tuple[float, ...]
    """The mean state at each value, over the other columns as they were in training."""
    blank: float | None
    """The same for a blank, or None if a blank is no evidence."""
    strength: float
    """The standard deviation of the means over the training rows."""

    @property
    def title(self) -> str:
        return self.column if self.part == CELL else joined([self.column, " (", _PARTS[self.part], ")"], "")


def effects(policy: PolicyBase) -> tuple[Effect, ...]:
    """Return the curves of a learned model of a number, strongest first. Text has none, and nor has any other model."""
    if not isinstance(model := policy.model, QuantityModel):
        return ()
    found = [
        _effect(column, part, *curve)
        for j, column in enumerate(policy.columns)
        for part, curve in model.effects(j).items()
        if part != TEXT and np.isfinite(curve[0]).any()
    ]
    return tuple(sorted(found, key=lambda each: -each.strength))


def _effect(column: Column, part: str, values: Floats, means: Floats) -> Effect:
    """Return one curve of `QuantityModel.effects`. `values` and `means` are (n_values,)."""
    blank, is_filled = float(means[-1]) if np.isnan(values[-1]) else None, ~np.isnan(values)
    values, means, is_own = values[is_filled], means[is_filled], part in (CELL, LEVEL)
    names, all_shares = _WEEKDAYS if part == WEEKDAY else column.categories, column.shares
    if part == CODE:
        names = (*map(column.format_value, column.codes), Message("(no code)"))
        all_shares = (*column.code_shares, max(1 - sum(column.code_shares), 0))
    if names:
        codes = values.astype(int)
        shares = np.take(all_shares, codes) if all_shares else None
        strength = np.sqrt(np.average((means - np.average(means, weights=shares)) ** 2, weights=shares))
        labels = tuple(names[code] for code in codes)
        return Effect(column.name, part, "category", labels, tuple(means.tolist()), blank, float(strength))
    usual = column.quantiles if is_own and column.quantiles else np.linspace(values[0], values[-1])
    kind, strength = "date" if is_own and column.kind == "date" else "number", np.interp(usual, values, means).std()
    return Effect(column.name, part, kind, tuple(values.tolist()), tuple(means.tolist()), blank, float(strength))
