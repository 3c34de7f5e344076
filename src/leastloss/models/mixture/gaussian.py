"""One normal per state, with covariances shrunk towards the shared one and towards the diagonal.

This is Friedman's regularised discriminant analysis. All the way to the shared covariance is the linear
discriminant, and none of the way the quadratic.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from leastloss.arrays import Floats
from leastloss.models.mixture.em import Form, Space, by_state
from leastloss.models.mixture.mixture import Components, Mixture
from leastloss.models.training import Training
from leastloss.models.trials import Learned, Trials

_TO_SHARED = (0, 0.1, 0.3, 0.6, 0.85, 1)
_TO_DIAGONAL = (0, 0.01, 0.05, 0.15, 0.4, 0.7, 1)
ROWS_PER_COLUMN = 10
"""With fewer in some state, rows are few, and the search starts well shrunk."""
LEAST_GAIN = 2.0
"""In held-out log likelihood, to prefer one form to another."""
WORST_ROW = 8.0
"""The most log loss that one row counts for: calibration will deal with the few that are far out."""


class Shrinkage(NamedTuple):
    to_shared: float
    to_diagonal: float


def learn_gaussian(trials: Trials, space: Space | None = None) -> Learned:
    space = space or Space.of(trials.rows)
    unshrunk = [_one_each(space, seen) for seen, _ in trials]

    @cache
    def held_out(shrinkage: Shrinkage) -> Floats:
        pairs = zip(unshrunk, trials, strict=True)
        return trials.joined(
            [_shrunk(space, each, seen, shrinkage).evidence(held.rows) for each, (seen, held) in pairs]
        )

    def loss(shrinkage: Shrinkage) -> float:
        return trials.log_loss(held_out(shrinkage), WORST_ROW)

    is_ample = trials.rows.counts.min() >= ROWS_PER_COLUMN * len(space.units.columns)
    best = first = Shrinkage(0, 0) if is_ample else Shrinkage(0.6, 0.15)
    for _ in range(2):
        best = min([best, *(best._replace(to_shared=share) for share in _TO_SHARED)], key=loss)
        best = min([best, *(best._replace(to_diagonal=share) for share in _TO_DIAGONAL)], key=loss)
    best = best if loss(best) < loss(first) - LEAST_GAIN else first
    return Learned(_shrunk(space, _one_each(space, trials.rows), trials.rows, best), lambda: held_out(best))


def _one_each(space: Space, rows: Training) -> list[Components]:
    return [space.fit(own, Form(1, diagonal=False)) for own in by_state(rows)]


def _shrunk(space: Space, states: list[Components], rows: Training, shrinkage: Shrinkage) -> Mixture:
    shared = np.average([each.covariances for each in states], axis=0, weights=rows.counts)

    def shrunk(own: Components, count: float) -> Components:
        covariance = own.covariances + shrinkage.to_shared * (shared - own.covariances)
        off_diagonal = covariance * (1 - np.eye(shared.shape[1]))
        # A new row also differs from the estimated mean by that mean's own error.
        return replace(own, covariances=(covariance - shrinkage.to_diagonal * off_diagonal) * (1 + 1 / max(count, 1)))

    return space.mixture(list(map(shrunk, states, rows.counts)))
