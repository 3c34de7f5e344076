"""Choosing each state's number of components, and the form of their covariances, by held-out likelihood."""

from functools import partial

import numpy as np

from leastloss.jit import threads
from leastloss.models.cross_validation import CrossValidation, FittedPart, Split
from leastloss.models.mixture.em import CLOSELY, EM, ROUGHLY, Structure, state_rows
from leastloss.models.mixture.gaussian import (
    FLAG_VALUES,
    LEAST_GAIN,
    ROWS_PER_COLUMN,
    WORST_ROW,
    calibrated_loss,
    learn_gaussian,
)
from leastloss.models.mixture.model import Mixture
from leastloss.models.training_set import TrainingSet
from leastloss.utils import Floats

_COUNTS = (1, 2, 3, 4, 5, 6, 8, 11, 16)
_ROWS_PER_COMPONENT = 10
_ENOUGH_HELD_OUT, _MOST_ROWS = 300, 2000
_MOST_NUMBERS_IN_FULL = 100
_PATIENCE = 2
_FOLDS_FOR_JOINT = 2


def learn_mixture(cv: CrossValidation) -> FittedPart:
    """Return a mixture per state, with its held-out evidence.

    The structures that describe each state best are kept, unless others tell the states apart clearly better. The
    others are the best diagonal ones, which can afford more components, and one shrunk normal per state.
    """
    em = EM.of(cv.training, cv.statistics)
    winners = threads.run(partial(_best_structures, em, list(cv)), range(cv.training.state_count))
    single, candidates = learn_gaussian(cv, em), list(dict.fromkeys(zip(*winners, strict=True)))
    if all(structure.components == 1 for structures in candidates for structure in structures):
        return single

    def fit(structures: tuple[Structure, ...], rows: TrainingSet) -> Mixture:
        return em.mixture(em.fit_states(rows, structures, ROUGHLY))

    held_out = [*(cv.evidence(partial(fit, structures)) for structures in candidates), single.held_out()]
    losses = np.array([calibrated_loss(cv, evidence) for evidence in held_out])
    # With few rows, components find repeated values sooner than structure, so the burden of proof is theirs.
    is_ample = cv.training.counts.min() >= ROWS_PER_COLUMN * len(cv.training.cells)
    handicaps = [0, *[2 * LEAST_GAIN] * (len(candidates) - 1), LEAST_GAIN / 4 if is_ample else -2 * LEAST_GAIN]
    best = int((losses + handicaps).argmin())
    if best == len(candidates):
        return single
    states = em.fit_states(cv.training, candidates[best], CLOSELY, cv.population.blocks if cv.population else None)
    return FittedPart(em.mixture(states), lambda: held_out[best])


def learn_joint(cv: CrossValidation) -> Mixture:
    """Return the mixture that best describes how the columns go together. It is not meant to give evidence.

    Columns of few values stay numbers, as levels would lose their correlations.
    """
    em = EM.of(cv.training, cv.statistics, FLAG_VALUES)
    winners = threads.run(partial(_best_structures, em, list(cv)[:_FOLDS_FOR_JOINT]), range(cv.training.state_count))
    return em.mixture(em.fit_states(cv.training, [best for best, _ in winners], ROUGHLY))


def _best_structures(em: EM, folds_of_all: list[Split], state: int) -> tuple[Structure, Structure]:
    """Return a state's best structure, and its best diagonal one. A larger must gain more than its standard error."""
    splits = [(state_rows(seen, state), state_rows(held, state)) for seen, held in folds_of_all]
    splits = [(seen.sample(_MOST_ROWS), held.sample(_MOST_ROWS)) for seen, held in splits if len(seen) and len(held)]
    splits = splits[: np.searchsorted(np.cumsum([len(held) for _, held in splits]), _ENOUGH_HELD_OUT) + 1]
    if not splits:
        return Structure(1, diagonal=True), Structure(1, diagonal=True)
    weights, rows = np.concatenate([held.weights for _, held in splits]), min(seen.weights.sum() for seen, _ in splits)
    folds = [(seen, em.coded(held)) for seen, held in splits]

    def log_densities(structure: Structure) -> Floats:
        logs = [em.fit(seen, structure, ROUGHLY).log_density(held.numbers, held.codes) for seen, held in folds]
        return np.concatenate(logs)

    def beats(new: Floats, old: Floats) -> bool:
        gains = np.clip(new - old, -WORST_ROW, WORST_ROW)
        return bool(gains @ weights > LEAST_GAIN + np.sqrt((gains - np.average(gains, weights=weights)) ** 2 @ weights))

    winners = []
    for is_diagonal in (True, False) if 1 < len(em.scaler.columns) <= _MOST_NUMBERS_IN_FULL else (True,):
        best, failures = Structure(1, is_diagonal), 0
        best_logs = log_densities(best)
        for count in _COUNTS[1:]:
            if failures == _PATIENCE or count * _ROWS_PER_COMPONENT > rows:
                break
            if beats(logs := log_densities(Structure(count, is_diagonal)), best_logs):
                best, best_logs, failures = Structure(count, is_diagonal), logs, 0
            else:
                failures += 1
        winners.append((best, best_logs))
    (diagonal, diagonal_logs), (full, full_logs) = winners[0], winners[-1]
    if full.components < diagonal.components:  # many small spheres can imitate one slanted ellipse
        return diagonal if beats(diagonal_logs, full_logs) else full, diagonal
    return full if beats(full_logs, diagonal_logs) else diagonal, diagonal
