"""One constraint over some rows: what counts against its limit, and the price that holds it there."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastloss.utils import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Constraint:
    """An upper limit on the use of something. A floor on an action is a limit on the use of all the others.

    A row uses `amounts` of it if it gets a `penalised` action while it is in one of the `states`.
    """

    penalised: Flags
    """Whether each action uses any, with review last if there is review: (n_actions,)."""
    states: Flags
    """Whether cases in each state count: (n_states,)."""
    amounts: Floats
    """What each row would use, which is 0 for one that does not count: (n_rows or 1,)."""
    price: float = 0.0
    """The Lagrange multiplier: what is added to the loss for each unit that is used. It is never paid."""

    def take(self, rows: Ints | slice) -> Self:
        """Return the constraint over some of the rows."""
        return self if len(self.amounts) == 1 else replace(self, amounts=self.amounts[rows])

    def charges(self) -> Floats:
        """Return what the price adds to each loss: (n_actions, n_states, n_rows or 1)."""
        return np.asarray(np.outer(self.penalised, self.states)[:, :, None] * (self.price * self.amounts))

    def at_stake(self, masses: Floats, weights: Floats) -> Floats:
        """Return what each row would use under a penalised action: (n_rows,).

        `masses`, (n_states, n_rows), parts the rows' `weights` among the states: by the truth, or by the posterior.
        """
        return np.asarray((weights if self.states.all() else self.states @ masses) * self.amounts)
