"""The one path from evidence to an action, for any number of rows. Rows run along the last axis."""

import numpy as np

from leastloss.arrays import Floats, Ints
from leastloss.threads import kernel

# Expected losses this close, beside the size of their terms, differ only by rounding.
TIE = 1e-12


def of_rows(losses: Floats, rows: Ints | slice) -> Floats:
    """The losses of some rows, as `choose` takes them. A table that all rows share stays one table."""
    return np.ascontiguousarray(losses if losses.shape[2] == 1 else losses[:, :, rows])


def posteriors(evidence: Floats, log_prior: Floats, least_log_odds: float) -> Floats:
    """p(s | row) ∝ exp(evidence + log prior). NaN where no state is possible.

    A possible state's log odds against the likeliest are kept above `least_log_odds`.
    """
    odds = _log_odds(evidence, log_prior, least_log_odds)
    np.exp(odds, out=odds)  # NumPy's is vectorised, and Numba's is not
    odds /= odds.sum(axis=0)
    return odds


@kernel
def _log_odds(evidence: Floats, log_prior: Floats, least: float) -> Floats:
    states, rows = evidence.shape
    odds, top = np.empty((states, rows)), np.full(rows, -np.inf)
    for s in range(states):
        for i in range(rows):
            top[i] = max(top[i], evidence[s, i] + log_prior[s])
    for s in range(states):
        floor = least if log_prior[s] > -np.inf else -np.inf
        for i in range(rows):
            behind = evidence[s, i] + log_prior[s] - top[i]
            odds[s, i] = floor if behind < floor else behind
    return odds


@kernel
def choose(posterior: Floats, losses: Floats) -> tuple[Ints, Floats, Floats]:
    """Each row's action of least expected loss, that loss, and its margin over the runner-up.

    `losses` is actions by states by rows, or by 1 if all rows share it. Ties go to the first action.
    Where any expected loss has no finite value, the action is -1.
    """
    states, rows = posterior.shape
    actions, least, margins = np.empty(rows, np.int32), np.empty(rows), np.empty(rows)
    for i in range(rows):
        table = i if losses.shape[2] > 1 else 0
        best, margin, sound = 0, np.inf, True
        for a in range(1, len(losses)):
            # Losses are subtracted before they are summed, so a large one that two actions share hides nothing.
            excess = size = 0.0
            for s in range(states):
                term = posterior[s, i] * (losses[a, s, table] - losses[best, s, table])
                excess += term
                size += abs(term)
            sound &= size < np.inf
            better = excess < -TIE * size
            best, margin = (a, -excess) if better else (best, min(margin, max(excess, 0.0)))
        expected = 0.0
        for s in range(states):
            expected += posterior[s, i] * losses[best, s, table]
        sound &= abs(expected) < np.inf
        actions[i], least[i], margins[i] = (best, expected, margin) if sound else (-1, np.nan, np.nan)
    return actions, least, margins
