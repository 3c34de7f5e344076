"""One normal per state, with covariances shrunk towards the shared one and towards the diagonal.

This is Friedman's regularised discriminant analysis. All the way to the shared covariance is the linear
discriminant, and none of the way the quadratic.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastloss.jit import threads
from leastloss.models.calibration import CalibrationPrior, fit_calibration
from leastloss.models.cross_validation import CrossValidation, FittedPart
from leastloss.models.mixture.em import CLOSELY, EM, EStep, Structure
from leastloss.models.mixture.model import Components
from leastloss.models.training_set import TrainingSet
from leastloss.utils import Floats

_TO_SHARED = (0, 0.1, 0.3, 0.6, 0.85, 1)
_TO_DIAGONAL = (0, 0.01, 0.05, 0.15, 0.4, 0.7, 1)
FLAG_VALUES = 2
ROWS_PER_COLUMN = 10
"""The rows per column that each state needs to count as ample. With fewer, the search starts well shrunk."""
LEAST_GAIN = 2.0
"""The gain in held-out log likelihood that it takes to prefer one structure or shrinkage to another."""
WORST_ROW = 8.0
"""The most log loss that one row counts for: calibration will deal with the few that are far out."""

Unshrunk = tuple[list[Components], Floats]
"""Each state's normal before shrinking, and the weight of its rows: (n_states,)."""


class Shrinkage(NamedTuple):
    """How far each state's covariance is drawn to the one that all states share, and to its own diagonal."""

    to_shared: float
    to_diagonal: float


def learn_gaussian(cv: CrossValidation, em: EM | None = None) -> FittedPart:
    """Return one normal per state, with its held-out evidence.

    Columns of few values are read as levels, which loses their correlations. So all but flags stay numbers if that is
    clearly better on held-out rows.
    """
    em = em or EM.of(cv.training, cv.statistics)
    fitted = _tuned(cv, em)
    if not any(bins.main is None and len(bins.lows) > FLAG_VALUES for bins in em.coder.bins.values()):
        return fitted
    other = _tuned(cv, EM.of(cv.training, cv.statistics, FLAG_VALUES))
    gain = calibrated_loss(cv, fitted.held_out()) - calibrated_loss(cv, other.held_out())
    return other if gain > LEAST_GAIN else fitted


def calibrated_loss(cv: CrossValidation, evidence: Floats) -> float:
    """Return the log loss of held-out evidence, (n_states, n_rows), once it has been calibrated."""
    mapping = fit_calibration([evidence], cv.states, cv.weights, CalibrationPrior([1.0], 0.5, 0.5, [True]))
    return cv.log_loss(mapping([evidence]))


def _tuned(cv: CrossValidation, em: EM) -> FittedPart:
    """Return one normal per state, shrunk as is best on held-out rows."""
    whole, each_fold = _unshrunk(em, cv)
    folds = [(fitted, em.coded(held)) for fitted, (_, held) in zip(each_fold, cv, strict=True)]

    def held_out(shrinkage: Shrinkage) -> Floats:
        pairs = ((_shrunk(*fitted, shrinkage), held) for fitted, held in folds)
        by_fold = [np.array([s.log_density(held.numbers, held.codes) for s in states]) for states, held in pairs]
        return cv.joined(by_fold)

    is_ample = cv.training.counts.min() >= ROWS_PER_COLUMN * len(em.scaler.columns)
    first = Shrinkage(0, 0) if is_ample else Shrinkage(0.6, 0.15)
    best = _search(lambda shrinkage: cv.log_loss(held_out(shrinkage), WORST_ROW), first)
    return FittedPart(em.mixture(_shrunk(*whole, best)), lambda: held_out(best))


def _unshrunk(em: EM, cv: CrossValidation) -> tuple[Unshrunk, list[Unshrunk]]:
    """Return the unshrunk normals of all the rows, and for each fold those of all rows but its own.

    A sample's moments need more shrinking and calibrating than the population's. So a fold is taken out of the
    population's sums, unless that would leave in other rows of its groups or its times.
    """
    rows, structures = cv.training, [Structure(1, diagonal=False)] * cv.training.state_count

    def fitted(subset: TrainingSet) -> Unshrunk:
        return em.fit_states(subset, structures), subset.counts

    def summed(step: EStep) -> Unshrunk:
        return em.m_step(step, structures), np.concatenate([each.counts for each in step.sums])

    if cv.population is None:
        return fitted(rows), [fitted(seen) for seen, _ in cv]
    whole = em.iterate(em.fit_samples(rows, structures), structures, CLOSELY, cv.population.blocks)
    are_apart = rows.times is None and (rows.cluster_hashes is None or not rows.cluster_hashes.any())
    return summed(whole), [summed(em.without(whole, held)) if are_apart else fitted(seen) for seen, held in cv]


def _search(loss: Callable[[Shrinkage], float], first: Shrinkage) -> Shrinkage:
    """Return the shrinkage of least loss, searching along each share in turn, twice; or `first` if that is as good."""
    losses: dict[Shrinkage, float] = {}

    def least(*tried: Shrinkage) -> Shrinkage:
        new = [each for each in dict.fromkeys(tried) if each not in losses]
        losses.update(zip(new, threads.run(loss, new), strict=True))
        return min(tried, key=losses.__getitem__)

    best = first
    for _ in range(2):
        best = least(best, *(best._replace(to_shared=share) for share in _TO_SHARED))
        best = least(best, *(best._replace(to_diagonal=share) for share in _TO_DIAGONAL))
    return best if losses[best] < losses[first] - LEAST_GAIN else first


def _shrunk(states: list[Components], counts: Floats, shrinkage: Shrinkage) -> list[Components]:
    """Return each state's normal with its covariance shrunk. `counts` is each state's weight: (n_states,)."""
    shared = np.average([each.covariances for each in states], axis=0, weights=counts)

    def shrunk(state: Components, count: float) -> Components:
        covariance = state.covariances + shrinkage.to_shared * (shared - state.covariances)
        off_diagonal = covariance * (1 - np.eye(shared.shape[1]))
        # A new row also differs from the estimated mean by that mean's own error.
        return replace(state, covariances=(covariance - shrinkage.to_diagonal * off_diagonal) * (1 + 1 / max(count, 1)))

    return list(map(shrunk, states, counts))
