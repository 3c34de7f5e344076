"""Carrying the prices of required shares over from the held-out models to the model that is saved."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastloss.evaluation.requirements import RequiredRows, uses
from leastloss.evaluation.row_losses import RowLosses
from leastloss.utils import Floats, Message

_BELIEFS_ALIKE = 0.2  # the mean difference between two models' posteriors, as a share of their distance from the prior
_LEAST_TOLERANCE, _CLEARLY_MISSED = 0.002, 0.01  # as shares of the cases that a requirement is of


def carried_prices(
    priced: RowLosses, own: RequiredRows, beliefs: Callable[[RowLosses], Floats]
) -> tuple[Floats, RowLosses]:
    """Return the saved model's prices, and the held-out losses that describe it.

    `priced` is the held-out rows at their own prices, and `own` is the same rows as the saved model decides them.
    `beliefs` gives what a model believes of some rows, as (n_figures, n_rows).

    The held-out prices usually serve. They do not where beliefs are bunched, as the least difference between two models
    puts a whole bunch on the other side of a threshold; nor after a forward test, as only the saved model has learned
    how things have changed. The saved model is then priced to take each action as often as the held-out ones did. If a
    bunch cannot be parted, it goes beyond the requirement, and the held-out rows are priced to do the same.
    """
    held_out, is_share = priced.whole or priced, np.append(~own.is_total[:-1], False)
    rates, most = uses(priced, by_state=False), own.stakes(by_state=False).sum(axis=1)
    tolerances = np.sqrt(np.abs(rates * (most - rates)) / held_out.sample.weights.sum()) + _LEAST_TOLERANCE * most
    is_priced = held_out.losses.prices > 0

    def differs(losses: RowLosses) -> bool:
        return bool((np.abs(uses(losses, by_state=False) - rates) > tolerances)[is_priced].any())

    def at_rates(rows: RequiredRows, wanted: Floats) -> RowLosses | None:
        return rows.meeting(np.where(is_priced, wanted, np.where(is_share, np.inf, rows.limits)), by_state=False)

    saved = own.in_batches(own.held_out.at_prices(held_out.losses.prices), own.limits)
    if differs(saved) and (held_out.method == "latest" or _are_alike(held_out, own.held_out, beliefs)):
        saved = at_rates(own, rates) or saved
        if differs(saved):
            priced = at_rates(replace(own, held_out=held_out), uses(saved, by_state=False)) or priced
    # A model flatters itself on its own rows. So a share that it clearly misses even there needs a higher price.
    used, most = uses(saved), own.stakes().sum(axis=1)
    if (used > own.limits + _CLEARLY_MISSED * most)[is_share].any():
        limits = np.where(is_share & is_priced, np.minimum(own.limits, used), own.limits)
        saved = own.meeting(limits) or own.priced(Message("by the fitted model"))
    return saved.losses.prices, priced


def _are_alike(held_out: RowLosses, own: RowLosses, beliefs: Callable[[RowLosses], Floats]) -> bool:
    """Return whether the saved model's posteriors are near the held-out ones, and so not known by heart."""
    ours = beliefs(own)[:, np.searchsorted(own.rows, held_out.rows)]
    theirs, sample = beliefs(held_out), held_out.sample
    spread = sample.mean(np.abs(theirs - (theirs @ sample.shares)[:, None]).sum(axis=0))
    return sample.mean(np.abs(ours - theirs).sum(axis=0)) <= _BELIEFS_ALIKE * spread
