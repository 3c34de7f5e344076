"""The expected loss of any action that is a number, for each of some rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from leastloss.jit.threads import slices
from leastloss.theory.quantity.beliefs import ExactMoments
from leastloss.theory.quantity.loss_function import Form, LossFunction
from leastloss.theory.quantity.quadrature import Quadrature
from leastloss.utils import Flags, Floats, Ints

_FLOATS_AT_ONCE = 60_000  # so that a formula's intermediate values stay in the cache
_FAR_LEVEL, _FAR_SHARE = 1e-12, 1e-5


@dataclass(frozen=True, eq=False)
class ExpectedLoss:
    """A loss averaged over the rows' beliefs. Under a risk tolerance R, the certain equivalent, R log E e^(L/R)."""

    quadrature: Quadrature
    loss: LossFunction
    risk_tolerance: float | None = None

    def __len__(self) -> int:
        return len(self.quadrature.beliefs)

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, quadrature=self.quadrature.take(rows), loss=self.loss.take(rows))

    def __call__(self, actions: Floats) -> Floats:
        """Return the expected loss of each action, or NaN where it has no finite value. Both are (n, n_rows)."""
        expected = np.empty(actions.shape)
        for part in slices(len(actions), max(_FLOATS_AT_ONCE // (self._points * max(len(self), 1)), 1)):
            chances, losses = self._terms(actions[part])
            if self.risk_tolerance is None:
                expected[part] = (chances * losses).sum(axis=0)
            else:
                exponents = np.log(chances) + losses / self.risk_tolerance
                top = exponents.max(axis=0)
                expected[part] = self.risk_tolerance * (top + np.log(np.exp(exponents - top).sum(axis=0)))
        return np.where(np.isfinite(expected), expected, np.nan)

    def sizes(self, actions: Floats) -> Floats:
        """Return the size of the terms in one action's expected loss, to judge rounding by. Both are (n_rows,)."""
        chances, losses = self._terms(actions[None])
        return np.asarray((chances * np.abs(losses)).sum(axis=0)[0] + (self.risk_tolerance or 0))

    def checked(self, actions: Floats) -> Floats:
        """Return the expected loss of one action in each row, or NaN if it may be infinite. Both are (n_rows,)."""
        with np.errstate(all="ignore"):
            is_finite, finite = np.isfinite(actions), np.nan_to_num(actions, posinf=0, neginf=0)
            return np.where(is_finite & ~self._rests_on_tails(finite), self(finite[None])[0] + 0.0, np.nan)

    def _rests_on_tails(self, actions: Floats) -> Flags:
        """Return where so much of one action's expected loss lies in the far tails that it may well be infinite.

        Both are (n_rows,). Only a stated density has tails without end, and it knows if its own moments are finite.
        """
        beliefs = self.quadrature.beliefs
        if not isinstance(beliefs, ExactMoments):
            return np.zeros(len(self), bool)
        degree = self._form(actions[None]).degree
        if not (is_open := (degree > 2) | ((degree > 0) & np.isnan(self.quadrature.means))).any():
            return np.asarray(is_open)
        states, chances = self.quadrature.outcomes
        losses = np.broadcast_to(self.loss(states, actions), states.shape)
        if self.risk_tolerance is None:
            terms = np.where(chances > 0, chances * np.abs(losses), 0)
        else:
            exponents = np.where(chances > 0, np.log(chances) + losses / self.risk_tolerance, -np.inf)
            terms = np.exp(exponents - exponents.max(axis=0))
        low, high = beliefs.quantiles([_FAR_LEVEL, 1 - _FAR_LEVEL])
        far = np.where((states < low) | (states > high), terms, 0).sum(axis=0)
        return np.asarray(is_open & (far > _FAR_SHARE * terms.sum(axis=0)))

    def _terms(self, actions: Floats) -> tuple[Floats, Floats]:
        """Return the chances of some states, and the loss in each that can occur: (n_points, n or 1, n_rows)."""
        states, chances = self.quadrature.points(self._form(actions), len(actions))
        return chances, np.where(chances == 0, 0, self.loss(states, actions))

    def _form(self, actions: Floats) -> Form:
        form = self.loss.form_in_state(actions)
        return form._replace(degree=np.inf) if self.risk_tolerance and form.degree else form

    @cached_property
    def _points(self) -> int:
        return self.quadrature.size(self._form(np.zeros((1, len(self)))))
