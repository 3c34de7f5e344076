"""What an action loses in a row's true state, where the state or the action is a number."""

from dataclasses import dataclass, replace

import numpy as np

from leastloss.evaluation.realised import realised_kinds
from leastloss.formulas.piecewise import FormulaLoss
from leastloss.policy.core import PolicyBase
from leastloss.policy.quantity.losses import loss_functions
from leastloss.tables import RowNotes, Table
from leastloss.utils import Floats


@dataclass(frozen=True, eq=False)
class Incurred:
    """The loss of one named action, or of the chosen number, in some rows whose states are known."""

    states: Floats
    """Each row's true value, or the index of its class: (n_rows,)."""
    are_classes: bool
    stated: FormulaLoss
    realised: FormulaLoss | None

    def __call__(self, actions: Floats) -> Floats:
        """Return each row's loss by `[realised]`, or else by the stated loss, or else NaN. Both are (n_rows,)."""
        stated = self._by(self.stated, actions)
        if self.realised is None:
            return stated
        return np.where(np.isfinite(realised := self._by(self.realised, actions)), realised, stated)

    def lacks_realised(self) -> Floats:
        """Return 1 for each row in which `[realised]` needs a blank cell, and else 0: (n_rows,)."""
        if self.realised is None:
            return np.zeros(len(self.states))
        ones = np.ones(len(self.states))
        return (np.isnan(self._by(self.realised, ones)) & np.isfinite(self._by(self.stated, ones))).astype(float)

    def _by(self, loss: FormulaLoss, actions: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = loss(self.states, actions)
        if self.are_classes:
            values = values[self.states.astype(int), np.arange(len(actions))]
        return np.broadcast_to(values, actions.shape)


def incurred_losses(policy: PolicyBase, table: Table, states: Floats) -> list[Incurred]:
    """Return the loss of each named action, or the one loss of a number, in rows with these `states`: (n_rows,)."""
    stated = loss_functions(policy, table, RowNotes(len(table)))
    realised: list[FormulaLoss] | list[None] = [None] * len(stated)
    if policy.problem.realised:
        judge = replace(policy.core, formula_kinds=realised_kinds(policy, policy.problem.realised, table))
        realised = loss_functions(judge, table, RowNotes(len(table)), policy.problem.realised)
    return [Incurred(states, bool(policy.states), *each) for each in zip(stated, realised, strict=True)]
