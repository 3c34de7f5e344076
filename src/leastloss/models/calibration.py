"""Calibration: the smooth increasing map that makes held-out evidence mean what it says, and pools its sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np

from leastloss.theory.uncertainty import independent_variances, mean_of_others
from leastloss.utils import Floats, Ints, log_softmax, take_or_zero

LEAST_LEARNED_LOG_ODDS = -34.0
"""The floor on a learned model's log odds, as no rows prove a state impossible.

At these odds the likeliest state's probability still shows as under 1.
"""

ASINH_SCALE = 2.0
"""The log odds around which the asinh term turns from a line to a logarithm."""
_LEAST_SLOPE = 1e-3
_FEW_STATES = 12


@dataclass(frozen=True, eq=False)
class CalibrationUncertainty:
    """The normal posterior of a calibration's coefficients, by Laplace's approximation.

    The slopes' errors are split into independent ones. Each is given as the change that it makes to every coefficient
    at one standard deviation.
    """

    slopes: Floats
    """The change of each part's slope: (n_errors, n_parts), as is that of the `asinh_slopes`."""
    asinh_slopes: Floats
    shifts: Floats
    """The change of each state's shift: (n_errors, n_states)."""
    shift_variances: Floats
    """The variance that each shift has even if the slopes are right: (n_states,)."""

    def loadings(self, even: Sequence[Floats | None]) -> Floats:
        """Return what each error adds to the calibrated evidence: (n_errors, n_states, n_rows).

        `even` has each part's log posterior under an even prior, (n_states, n_rows), or None if it is not used.
        """
        terms = (
            np.multiply.outer(self.slopes[:, part], each) + np.multiply.outer(self.asinh_slopes[:, part], _asinh(each))
            for part, each in enumerate(even)
            if each is not None
        )
        return sum(terms, self.shifts[:, :, None])

    def over(self, parts: Ints, states: Ints) -> Self:
        """Return the same for these of its parts and states, in this order. An index of -1 stands for a new one."""
        slopes, asinh_slopes = (take_or_zero(each.T, parts).T for each in (self.slopes, self.asinh_slopes))
        shifts, variances = (take_or_zero(each.T, states).T for each in (self.shifts, self.shift_variances))
        return type(self)(slopes, asinh_slopes, shifts, variances)

    def is_valid(self, parts: int, states: int) -> bool:
        """Return whether arrays read from a file suit these numbers of parts and states."""
        errors = len(self.shifts)
        return (
            self.slopes.shape == self.asinh_slopes.shape == (errors, parts)
            and (self.shifts.shape, self.shift_variances.shape) == ((errors, states), (states,))
            and errors <= 2 * parts
            and bool((self.shift_variances >= 0).all())
        )


@dataclass(frozen=True, eq=False)
class Calibration:
    """A map from the evidence of one or more parts to calibrated evidence.

    evidence = Σ over parts of (slope × e + asinh_slope × 2 asinh(e / 2)) + shift

    Each part's e is its log posterior under an even prior. The asinh term tames evidence that is too extreme
    without flattening the moderate. The map of a single part always increases.
    """

    slopes: Floats
    """The coefficient of each part's linear term: (n_parts,)."""
    asinh_slopes: Floats
    """The coefficient of each part's asinh term: (n_parts,)."""
    shift: Floats
    """The constant that is added for each state: (n_states,)."""
    uncertainty: CalibrationUncertainty | None = None
    """How unsure the coefficients are. None if they were not fitted, or were saved in format 1."""

    def __call__(self, evidence: Sequence[Floats | None]) -> Floats:
        """Return calibrated evidence from each part's, all (n_states, n_rows). An unused part's may be None."""
        if self._changes_nothing and evidence[0] is not None:
            return evidence[0]
        if len(evidence) == 1 and evidence[0] is not None and evidence[0].size == len(self.shift) <= _FEW_STATES:
            return self._of_one_row(evidence[0][:, 0].tolist())
        terms = (
            slope * each if not asinh_slope else slope * (even := log_softmax(each)) + asinh_slope * _asinh(even)
            for slope, asinh_slope, each in zip(self.slopes, self.asinh_slopes, evidence, strict=True)
            if each is not None
        )
        return sum(terms, self.shift[:, None])

    def _of_one_row(self, logs: list[float]) -> Floats:
        """Return the same, to the last bit, for one row of a lone part. Python does so few sums sooner than NumPy."""
        slope, asinh_slope, shift = self.slopes.item(), self.asinh_slopes.item(), self.shift.tolist()
        if not asinh_slope:
            return np.array([[first + slope * each] for first, each in zip(shift, logs, strict=True)])
        top = max(logs)
        log_total = float(np.log(reduce(add, np.exp([each - top for each in logs]).tolist())))
        even = [each - top - log_total for each in logs]
        terms = zip(shift, even, np.arcsinh([each / ASINH_SCALE for each in even]).tolist(), strict=True)
        return np.array([first + (slope * x + asinh_slope * (ASINH_SCALE * y)) for first, x, y in terms])[:, None]

    def gain(self, part: int, even: Floats) -> Floats:
        """Return the factor by which an error in a part's evidence for each state is passed on: (n_states, n_rows).

        `even` is the part's log posterior under an even prior. An error raises that for its own state and lowers it
        for the others, so the factor is a mean of the map's derivatives at both. For two states that is exact.
        A slope near 0 that is unsure might well be larger, so the factor is a root mean square over its error.
        """
        chances = np.exp(np.maximum(even, LEAST_LEARNED_LOG_ODDS))
        derivatives = self.slopes[part] + self.asinh_slopes[part] / np.hypot(1, even / ASINH_SCALE)
        errors = self.uncertainty.slopes[:, part] if self.uncertainty else np.zeros(0)
        mean = (1 - chances) * derivatives + chances * mean_of_others(derivatives, chances)
        return np.asarray(np.sqrt(mean**2 + errors @ errors))

    def over(self, parts: Ints) -> Self:
        """Return the same map for these of its parts, in this order. An index of -1 stands for one that is not used."""
        uncertainty = self.uncertainty and self.uncertainty.over(parts, np.arange(len(self.shift)))
        return type(self)(
            take_or_zero(self.slopes, parts), take_or_zero(self.asinh_slopes, parts), self.shift, uncertainty
        )

    def is_valid(self, parts: int, states: int) -> bool:
        """Return whether arrays read from a file suit these numbers of parts and states."""
        return (
            (self.slopes.shape, self.asinh_slopes.shape, self.shift.shape) == ((parts,), (parts,), (states,))
            and bool(self.slopes.any())
            and (self.uncertainty is None or self.uncertainty.is_valid(parts, states))
        )

    @property
    def damping(self) -> float:
        """The factor by which the map shrinks weak evidence."""
        return float((self.slopes + self.asinh_slopes).sum())

    @property
    def is_fitted(self) -> bool:
        """Whether rows have moved the map from the plain weighted sum that it starts as."""
        return bool(self.asinh_slopes.any() or self.shift.any())

    @cached_property
    def _changes_nothing(self) -> bool:
        return self.slopes.tolist() == [1] and not self.is_fitted


class CalibrationPrior(NamedTuple):
    """The normal prior on a calibration's coefficients, which is what few rows leave them at."""

    slopes: Sequence[float]
    """The prior mean of each part's slope. That of every other coefficient is 0."""
    slope_sd: float
    shift_sd: float
    is_nonlinear: Sequence[bool]
    """Whether each part has an asinh term."""
    may_subtract: Sequence[bool] = ()
    """Whether each part's slope may be negative, to take out what an overlapping part counts twice."""

    def unchanged(self, states: int) -> Calibration:
        """Return the calibration at the prior's mean."""
        return Calibration(np.array(self.slopes, float), np.zeros(len(self.slopes)), np.zeros(states))


def log_shares(counts: Floats) -> Floats:
    """Return the log of each state's share of these counts: (n_states,).

    A state that a fold lacks counts as half of the rarest other, or of a row.
    """
    counts = np.where(counts > 0, counts, min(counts[counts > 0].min(), 1) / 2)
    return np.asarray(np.log(counts / counts.sum()))


def fit_calibration(evidence: Sequence[Floats], states: Ints, weights: Floats, prior: CalibrationPrior) -> Calibration:
    """Return the most probable calibration, given that p(state) ∝ exp(calibrated evidence) × its share of the rows.

    Each part's `evidence` is (n_states, n_rows), and the rows' `states` and `weights` are (n_rows,).
    """
    from scipy.optimize import minimize

    count, parts, rows = len(evidence[0]), len(evidence), np.arange(len(states))
    counts = np.bincount(states, weights, count).astype(float)
    even, nonlinear = [log_softmax(each) for each in evidence], np.flatnonzero(prior.is_nonlinear)
    features = np.array([*even, *(_asinh(even[part]) for part in nonlinear)])
    centre = np.concatenate([prior.slopes, np.zeros(len(nonlinear) + count)])
    precision = np.repeat([prior.slope_sd, prior.shift_sd], [len(features), count]) ** -2.0

    def calibration(parameters: Floats, posterior: Floats) -> Calibration:
        errors, variances = _laplace(features, posterior, weights, precision, counts)
        both = np.vstack([parameters, errors])
        asinh_slopes = np.zeros((len(both), parts))
        asinh_slopes[:, nonlinear] = both[:, parts:-count]
        uncertainty = CalibrationUncertainty(errors[:, :parts], asinh_slopes[1:], errors[:, -count:], variances)
        return Calibration(parameters[:parts], asinh_slopes[0], parameters[-count:], uncertainty)

    if np.count_nonzero(counts) < 2:
        return calibration(centre, np.zeros(features.shape[1:]))
    shares = log_shares(counts)[:, None]
    # The search runs in units where each feature is of size 1.
    units = np.append(1 / np.maximum(np.sqrt((features**2).mean(axis=1) @ weights / counts.sum()), 1), np.ones(count))

    def log_posterior(parameters: Floats) -> Floats:
        return log_softmax(np.tensordot(parameters[:-count], features, 1) + parameters[-count:, None] + shares)

    def objective(point: Floats) -> tuple[float, Floats]:
        logs = log_posterior(parameters := point * units)
        residuals = np.exp(logs) * weights
        residuals[states, rows] -= weights
        loss = -logs[states, rows] @ weights + precision @ (parameters - centre) ** 2 / 2
        gradient = np.append(np.tensordot(features, residuals, 2), residuals.sum(axis=1))
        return loss / counts.sum(), (gradient + precision * (parameters - centre)) * units / counts.sum()

    least = [None if free else _LEAST_SLOPE for free in prior.may_subtract or [False] * parts]
    bounds = [(each, None) for each in least] + [(0, None)] * len(nonlinear) + [(None, None)] * count
    options: Any = {"ftol": 0.0, "gtol": 1e-10}
    fitted = minimize(objective, centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x * units
    return calibration(fitted, np.exp(log_posterior(fitted)))


def _laplace(
    features: Floats, posterior: Floats, weights: Floats, precision: Floats, counts: Floats
) -> tuple[Floats, Floats]:
    """Return the slopes' independent errors, (n_features, n_features + n_states), and the shifts' own variances.

    They come from the inverse of the objective's curvature, by blocks. `features` is (n_features, n_states, n_rows).
    """
    slopes, mass = len(features), posterior * weights
    centred = features - (features * posterior).sum(axis=1, keepdims=True)
    weighted = centred * mass
    cross = weighted.sum(axis=2)
    of_shifts = np.linalg.inv(np.diag(mass.sum(axis=1) + precision[slopes:]) - mass @ posterior.T)
    curvature = np.tensordot(weighted, centred, ((1, 2), (1, 2))) - cross @ of_shifts @ cross.T
    values, vectors = np.linalg.eigh(curvature)
    errors = (vectors / np.sqrt(np.maximum(values, 0) + precision[0])).T  # every slope has the same prior
    # The fit is of evidence plus log shares. The shares' error, 1 / count, is the prior's and not the evidence's.
    of_shares = np.diag(np.divide(1, counts, np.zeros(len(counts)), where=counts > 0))
    return np.hstack([errors, -errors @ cross @ of_shifts]), independent_variances(of_shifts - of_shares)


def _asinh(even: Floats) -> Floats:
    """Return the asinh term: the log posterior itself near 0, and growing as its logarithm further out."""
    return ASINH_SCALE * np.arcsinh(even / ASINH_SCALE)
