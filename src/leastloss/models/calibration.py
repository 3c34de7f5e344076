"""The affine map that makes held-out evidence mean what it says."""

from typing import NamedTuple

import numpy as np

from leastloss.arrays import Floats, Ints

LEAST_LEARNED_LOG_ODDS = -34.0
"""No rows prove a state impossible. At these odds the likeliest state's probability still shows as under 1."""

# Priors on the map, so that few rows leave it near no change.
_LOG_SLOPE_SD = 0.15
_SHIFT_SD = 0.15


class Affine(NamedTuple):
    """evidence ↦ slope × evidence + shift, with a positive slope and a shift per state."""

    slope: float
    shift: Floats


def log_shares(counts: Floats) -> Floats:
    """The log of each state's share. A state that a fold lacks counts as half of the rarest other, or of a row."""
    counts = np.where(counts > 0, counts, min(counts[counts > 0].min(), 1) / 2)
    return np.asarray(np.log(counts / counts.sum()))


def calibration(evidence: Floats, states: Ints, weights: Floats) -> Affine:
    """The most probable map, given that p(state) ∝ exp(slope × evidence + shift) × its share of these rows."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    count, rows = len(evidence), np.arange(len(states))
    counts = np.bincount(states, weights, count).astype(float)
    if np.count_nonzero(counts) < 2:
        return Affine(1.0, np.zeros(count))
    shares = log_shares(counts)[:, None]
    precision = np.append(np.full(count, _SHIFT_SD), _LOG_SLOPE_SD) ** -2.0

    def objective(parameters: Floats) -> tuple[float, Floats]:
        scaled = np.exp(parameters[-1]) * evidence
        log_posterior = log_softmax(scaled + parameters[:-1, None] + shares, axis=0)
        residuals = np.exp(log_posterior) * weights
        residuals[states, rows] -= weights
        loss = -log_posterior[states, rows] @ weights + precision @ parameters**2 / 2
        gradient = np.append(residuals.sum(axis=1), np.vdot(residuals, scaled)) + precision * parameters
        return loss / counts.sum(), gradient / counts.sum()

    found = minimize(objective, np.zeros(count + 1), jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 1e-9}).x
    return Affine(float(np.exp(found[-1])), found[:-1])
