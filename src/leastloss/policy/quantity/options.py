"""What some numbers would lose, and use of each total, in the rows of a batch."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from leastloss.jit import threads
from leastloss.policy.core import PolicyBase
from leastloss.policy.quantity.decide import beliefs_of, block_rows
from leastloss.policy.quantity.losses import NumberLosses
from leastloss.tables import Features
from leastloss.theory.constraints.pricing import PriceMix
from leastloss.theory.quantity.expected_loss import ExpectedLoss
from leastloss.theory.quantity.quadrature import Quadrature
from leastloss.theory.quantity.search import best_numbers
from leastloss.utils import Floats, InputError, Ints


class NumberRows(NamedTuple):
    """The rows of one block that have an action. Beliefs can be large, so they are worked out anew for each use."""

    rows: Ints
    """The rows' numbers in the batch, in order: (n_rows,)."""
    weights: Floats
    features: Features
    losses: NumberLosses

    def take(self, at: Ints) -> "NumberRows":
        """Return some of the rows."""
        return NumberRows(self.rows[at], self.weights[at], self.features.take(at), self.losses.take(at))

    def options(self, policy: PolicyBase, actions: Floats) -> Floats:
        """Return the feasible actions at or below these, (n, n_rows), with what follows from each in one case.

        The result is (2 + n_totals, n, n_rows): the action, its expected loss, and its use of each total.
        """
        return self._by_part(
            policy, len(actions), lambda at, belief, loss: _options(policy, belief, loss, actions[:, at])
        )

    def best_at(self, policy: PolicyBase, prices: Floats) -> Floats:
        """Return `options` for the best action at each of some sets of prices: (n, n_totals)."""
        return self._by_part(policy, len(prices), partial(_best_at, policy, prices))

    def under(self, policy: PolicyBase, mix: PriceMix) -> tuple[Floats, Floats]:
        """Return `options` for each rule of a lottery, and how far apart the rules put each row: (n_rows,).

        A row takes the mean of their actions under every rule, if that uses and loses no more than the lottery does.
        """
        by_rule = self.best_at(policy, mix.tried)
        spreads, means = np.ptp(by_rule[0], axis=0), (by_rule * mix.shares[:, None]).sum(axis=1, keepdims=True)
        if self.losses.feasible.step or not spreads.any():
            return by_rule, spreads
        blended = self.options(policy, means[0])
        is_convex = (blended[1:] <= means[1:] + 1e-12 * np.abs(by_rule[1:]).max(axis=1, keepdims=True)).all(axis=0)
        return np.where(is_convex & (spreads > 0), blended, by_rule), spreads

    def _by_part(
        self, policy: PolicyBase, count: int, work: Callable[[Ints, Quadrature, NumberLosses], Floats]
    ) -> Floats:
        def of_part(some: slice) -> Floats:
            part = np.arange(some.start, some.stop)
            with np.errstate(all="ignore"):
                return work(part, Quadrature(beliefs_of(policy, self.features.take(part))), self.losses.take(part))

        parts = threads.run(of_part, threads.slices(len(self.rows), block_rows(policy)))
        return np.concatenate([np.empty((2 + len(self.losses.uses), count, 0)), *parts], axis=2)


def _options(policy: PolicyBase, quadrature: Quadrature, losses: NumberLosses, wanted: Floats) -> Floats:
    actions = losses.feasible.below(wanted)
    expected = ExpectedLoss(quadrature, losses.loss, policy.problem.risk_tolerance)(actions)
    return np.stack(np.broadcast_arrays(actions, expected, *(use(actions, actions) for use in losses.uses)))


def _best_at(policy: PolicyBase, prices: Floats, _: Ints, quadrature: Quadrature, losses: NumberLosses) -> Floats:
    priced = (ExpectedLoss(quadrature, losses.priced(each), policy.problem.risk_tolerance) for each in prices)
    options = _options(policy, quadrature, losses, np.array([best_numbers(each, losses.feasible) for each in priced]))
    if not np.isfinite(options).all():
        raise InputError(
            "bad_formula",
            "{place}: with a price on the totals, some row has no best {name}. Give it a min and a max, between which "
            "every formula has a value.",
        ).format(place=policy.losses.place, name=policy.actions[0])
    return options
