"""Short cuts for one case, where its values are ordinary. Each gives what the long way would, or else None."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from leastloss.formulas.formula import Formula
from leastloss.jit.threads import kernel
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.policy.losses import loss_table
from leastloss.tables import Column, Row, RowNotes, Scale, usual_range
from leastloss.tables.convert import to_text
from leastloss.tables.row import plain_day, plain_number
from leastloss.theory.bayes_rule import choose
from leastloss.theory.loss_table import LossTable
from leastloss.theory.utility import WIDEST_SPAN
from leastloss.utils import Floats, key

NUMBER_TYPES = frozenset({float, int, np.float64, np.int64})
CATEGORY_TYPES = frozenset({str, int, bool})
_MOST_TABLES = 256


class QuickReader(NamedTuple):
    """The reader of one column's plain numbers, dates or known categories, which need no note."""

    low: float
    high: float
    """The range in which a float is its own cell, and is spared the call. It is empty but for numbers."""
    read: Callable[[Any, str | None], float | None]
    """A function from any value, and the decimal mark if the user has named one, to its cell or None."""
    codes: Mapping[str, float] = {}
    """The cell of each category as training spelled it, which is spared the call too."""

    @classmethod
    def of(cls, policy: PolicyBase, column: Column) -> "QuickReader":
        if column.kind in ("category", "text"):
            named = [(code, name) for code, name in enumerate(column.categories) if key(name)]
            codes = {spelling: float(code) for code, name in named for spelling in (name, key(name))}
            return cls(np.inf, -np.inf, partial(_read_category, codes), codes)
        (low, high), (least, most) = usual_range(column), column.limits or (-np.inf, np.inf)
        low, high = max(low, least), min(high, most)
        if column.kind == "date":
            return cls(np.inf, -np.inf, partial(_read_date, low, high))
        if policy.notation(column.name).is_scaled and (scale := Scale.of(column)):
            low, high = max(low, scale.low), min(high, scale.high)
        read = partial(_read_number, low, high, column.kind == "count", not policy.decimal_comma)
        return cls(low, high, read) if column.kind == "number" else cls(np.inf, -np.inf, read)


def _read_category(codes: dict[str, float], value: Any, _: str | None) -> float | None:
    if type(value) not in CATEGORY_TYPES:
        return None
    code = codes.get(text := value if type(value) is str else to_text(value))
    return codes.get(key(text)) if code is None and codes else code


def _read_number(
    low: float, high: float, is_count: bool, favours_point: bool, value: Any, decimal: str | None
) -> float | None:
    if type(value) is str:
        value = plain_number(value, decimal, favours_point)
    is_plain = type(value) in NUMBER_TYPES and low <= value <= high and not (is_count and value % 1)
    return float(value) if is_plain else None


def _read_date(low: float, high: float, value: Any, _: str | None) -> float | None:
    day = plain_day(value) if value == value else None  # NaT passes for a time
    return day if day is not None and low <= day <= high else None


def choice_for(losses: LossTable, chances: Floats) -> tuple[int, list[float], float]:
    """Return one case's action, each action's expected loss, and the margin, for its posterior: (n_states,)."""
    if losses.review is None and losses.is_plain:
        action, margin = _plain_choice(chances, losses.acting)
        return action, losses.acting[:, :, 0].dot(chances).tolist(), margin
    chosen = losses.choose(posterior := chances[:, None].copy())
    return chosen.actions.item(), losses.expected(posterior)[:, 0].tolist(), chosen.margins.item()


@kernel
def _plain_choice(chances: Floats, acting: Floats) -> tuple[int, float]:
    """Return `choose`'s action and margin as numbers, which a kernel hands back sooner than arrays."""
    actions, _, margins = choose(chances.copy().reshape(-1, 1), acting)
    return actions[0], margins[0]


class CaseLosses(NamedTuple):
    """One case's losses, in two parts, so that the cases which share the first can be decided together."""

    shared: LossTable
    """The losses of some case in which the same rules and requirements apply."""
    acting: Floats | None
    """The case's own amounts, (n_actions, n_states, 1), if formulas give them."""

    def table(self) -> LossTable:
        return self.shared if self.acting is None else with_acting(self.shared, self.acting)


def with_acting(losses: LossTable, acting: Floats) -> LossTable:
    """Return the losses with other amounts, (n_actions, n_states, n_rows), under the same rules and prices."""
    return LossTable(acting, losses.review, losses.permissions, losses.constraints, losses.risk_tolerance)


@dataclass
class QuickLosses:
    """The finder of one case's losses, where every formula has a value.

    What the rules and the requirements make of a case depends only on their conditions' values. So it is worked out
    once for each set of those, by the code that serves a table.
    """

    policy: PolicyCore

    def __call__(self, row: Row) -> CaseLosses | None:
        of_losses, of_conditions = self._functions
        amounts, conditions = [each(row) for each in of_losses], tuple([each(row) for each in of_conditions])
        if not math.isfinite(sum(amounts) + sum(conditions)):
            return None
        if (shared := self._tables.get(conditions)) is None:
            shared = loss_table(self.policy, row, notes := RowNotes(1))
            if notes.rejected.any():
                return None
            if len(self._tables) < _MOST_TABLES:
                self._tables[conditions] = shared
        if not amounts:
            return CaseLosses(shared, None)
        constants, places = self._grid
        acting, tolerance = np.array(amounts + constants)[places], shared.risk_tolerance
        if tolerance and np.ptp(acting) > WIDEST_SPAN * tolerance:
            return None
        return CaseLosses(shared, acting if self.policy.losses.sign > 0 else -acting)

    def __getstate__(self) -> dict[str, object]:
        return {"policy": self.policy}

    @cached_property
    def _tables(self) -> dict[tuple[float, ...], LossTable]:
        return {}

    @cached_property
    def _functions(self) -> list[list[Callable[[Row], float]]]:
        from leastloss.formulas.scalar_backend import compiled

        groups = self.policy.losses.formulas, self.policy.problem.conditions
        return [[compiled(formula, self.policy.formula_kinds) for formula in each] for each in groups]

    @cached_property
    def _grid(self) -> tuple[list[float], Any]:
        """The constant amounts, and each amount's place among the formulas and those: (n_actions, n_states, 1)."""
        grid = self.policy.losses.grid(self.policy.states)
        constants = list(dict.fromkeys(each for line in grid for each in line if not isinstance(each, Formula)))
        places = {each: place for place, each in enumerate([*self.policy.losses.formulas, *constants])}
        return constants, np.array([[[places[each]] for each in line] for line in grid])
