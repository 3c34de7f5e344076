"""Verification bias: records in which a test was done more often in one state than in another.

Tables and trees then learn that merely having a result is evidence. That is false once a plan decides who is tested.
A joint density leaves blanks out of its likelihood, and so learns no such thing. Cases that are simulated from it
stand for a population in which everyone is tested, and there results cannot move the mean posterior. So the evidence
of each set of results is shifted until they do not.
"""

import numpy as np

from leastloss.models.training_set import TrainingSet
from leastloss.utils import Floats, log_softmax

_STANDARD_ERRORS, _LEAST_SHARE_BLANK = 2.5, 0.02
_MOST_ROUNDS, _CLOSE = 500, 1e-6


def has_verification_bias(training: TrainingSet) -> bool:
    """Return whether some test's column is clearly blank more often in one state than in the others."""
    counts, tested = training.counts, [j for j, column in enumerate(training.columns) if column.is_tested]
    for is_blank in np.isnan(training.cells[tested]):
        blanks = np.bincount(training.states, training.weights * is_blank, training.state_count)
        share = blanks.sum() / counts.sum()
        variances = share * (1 - share) * counts * (1 - counts / counts.sum())
        is_clear = (blanks - share * counts) ** 2 > _STANDARD_ERRORS**2 * variances + 1e-9
        if (is_clear & (np.maximum(share * counts, blanks) > _LEAST_SHARE_BLANK * counts)).any():
            return True
    return False


def centring_shift(untested: Floats, tested: Floats) -> Floats:
    """Return what to add to the `tested` evidence for its mean posterior to equal that of the `untested`: (n_states,).

    Both are (n_states, n_cases), of as many cases in each state.
    """
    return shift_to_rates(tested, np.exp(log_softmax(untested)).mean(axis=1))


def shift_to_rates(log_odds: Floats, rates: Floats, weights: Floats | None = None) -> Floats:
    """Return what to add to some rows' `log_odds`, (n_states, n_rows), for their mean posterior to be these `rates`.

    The shift, (n_states,), is found by iterative scaling.
    """
    shift = np.zeros(len(rates))
    for _ in range(_MOST_ROUNDS):
        means = np.average(np.exp(log_softmax(log_odds + shift[:, None])), axis=1, weights=weights)
        shift += (step := np.log(rates / means))
        if np.abs(step).max() < _CLOSE:
            break
    return shift
