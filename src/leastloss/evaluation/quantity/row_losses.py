"""What a policy and its rivals lose on held-out rows, where the state or the action is a number.

It all takes the form of `RowLosses`, so that every figure comes by the same code as for classes. A state that is a
number counts as one state: an action's loss in it is the expected one, and its loss at the row's true value is what was
realised. A number that is chosen counts as a few actions, one for each rule that chooses it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from leastloss.evaluation.row_losses import RowLosses
from leastloss.policy.core import RequirementFigures
from leastloss.utils import Floats, Ints

POLICY, CONSTANT, CERTAIN, BASELINE = range(4)
"""The actions that stand for a chosen number: the policy's, the best constant, that for a sure state, the user's."""


@dataclass(frozen=True, eq=False)
class ChosenNumbers:
    """The numbers that the policy chose for the held-out rows, with the best constant and what the totals took."""

    numbers: Floats
    """The policy's number in each row: (n_rows,)."""
    constant: float
    constant_meets_totals: bool
    baseline_meets_totals: bool
    requirements: dict[str, RequirementFigures]


@dataclass(frozen=True, eq=False, kw_only=True)
class NumberRowLosses(RowLosses):
    """The losses of held-out rows, with what a number adds to them."""

    if_certain: Ints
    """The action that would be best if the mean, or the likeliest class, were certain: (n_rows,)."""
    ranks: Floats
    """The chances that were given to a state below the true one, and to one at most that: (2, n_rows)."""
    far: Floats
    """Each action's loss far out in each tail of the belief: (n_actions, 2, n_rows). For classes the 2 is 0."""
    chosen: ChosenNumbers | None = None
    """None if the actions are named."""

    def take(self, rows: Ints, weights: Floats) -> Self:
        some = super().take(rows, weights)
        return replace(some, if_certain=self.if_certain[rows], ranks=self.ranks[:, rows], far=self.far[:, :, rows])

    def likeliest_actions(self) -> Ints:
        return self.if_certain

    def best_constant(self) -> int:
        return CONSTANT if self.chosen else super().best_constant()

    @cached_property
    def extremes(self) -> tuple[Floats, Floats]:
        """The least and the most that a row might lose. A number has no worst case, so the far tails stand for it."""
        if not self.far.size:
            return super().extremes
        return _bounds(self.incurred(self.by_policy), self._far_by(self.choices.actions))

    def bounds_of_saving(self, rival: Floats) -> tuple[Floats, Floats]:
        """Return the same for a saving. Rules that act alike suffer alike in a far state, so the two are paired."""
        if not self.far.size:
            return super().bounds_of_saving(rival)
        # A rival is known by its losses. Of the actions that would have lost as much, it may have taken any.
        may_be = self.paid[:, 0] == rival[0]
        own, may_be = self._far_by(self.choices.actions), may_be | ~may_be.any(axis=0)
        savings = np.where(may_be[:, None], self.far - own, np.nan).reshape(-1, len(self.rows))
        return _bounds(self.incurred(rival - self.by_policy), savings)

    def _far_by(self, actions: Ints) -> Floats:
        return np.asarray(np.take_along_axis(self.far, actions[None, None], 0)[0])


def _bounds(seen: Floats, far: Floats) -> tuple[Floats, Floats]:
    """Return each row's least and greatest value, (1, n_rows) each, among all those `seen` and its own `far` ones."""
    least, most = np.fmin.reduce(far, axis=0, keepdims=True), np.fmax.reduce(far, axis=0, keepdims=True)
    return np.fmin(least, seen.min()), np.fmax(most, seen.max())
