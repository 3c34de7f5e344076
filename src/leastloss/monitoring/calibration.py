"""Whether a window's outcomes bear out the beliefs: in their rates, and in what each column adds to them.

Each test adds one term to the belief, as an offset, and asks if the outcomes favour it. It is of the outcomes given the
rows, so it holds whichever rows were approved. The likelihood ratio is scaled down for weights and clusters (Rao and
Scott), and for the model's own error, which is to the window's as the window's cases are to training's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from leastloss.monitoring.cases import BAND, happened_by_class, happened_by_rank
from leastloss.monitoring.dependence import cluster_effect
from leastloss.monitoring.sample import RowArrays, SampledRows, focus_of
from leastloss.monitoring.signals import Signal
from leastloss.utils import Floats, Ints

_SUREST = 1e-6
_WORTH_A_FIT = 2.0  # the z of a score test, below which one step from 0 is estimate enough
_STEPS, _RIDGE = 25, 0.05


@dataclass(frozen=True, eq=False)
class JudgedRows(RowArrays):
    """Sampled rows whose outcomes are judged."""

    chances: Floats
    """The chance of each event, given that the row was sampled: (n_events, n_rows), as is `happened`."""
    happened: Floats
    focus: Ints
    """The event that `terms` are of."""
    residuals: Floats
    """For a number, the normal score of its rank in the belief; else 0."""

    @classmethod
    def of(cls, rows: SampledRows, expansions: Floats | None) -> Self:
        """Return sampled rows that have outcomes. `expansions` are those of the classes, or None for a number."""
        shared, count = (rows.lots, rows.weights, rows.clusters, rows.terms), len(rows)
        if expansions is None:
            chances, happened = np.tile([[0.5], [1 - BAND]], count), happened_by_rank(rows.beliefs)
            return cls(*shared, chances, happened, np.zeros(count, np.intp), _normal_scores(rows.beliefs))
        joint = rows.beliefs / expansions[:, None]  # sampling by outcome moves the log odds by a constant
        happened = happened_by_class(rows.strata - 1, len(joint))
        return cls(*shared, joint / joint.sum(axis=0), happened, focus_of(rows.beliefs), np.zeros(count))


@dataclass(frozen=True, eq=False)
class OutcomeWindow:
    """The judged rows of a window."""

    rows: JudgedRows
    trained: Floats
    """The effective number of training cases of each class that were like these rows; for a number, of all: (1,)."""
    are_counts: bool

    @cached_property
    def rates(self) -> Signal:
        """The test of each event's rate. The change is in log odds."""
        rows, ones = self.rows, np.ones((1, len(self.rows)))
        tests = [self._logistic(*each, ones, False) for each in zip(rows.chances, rows.happened, strict=True)]
        return Signal(*map(np.concatenate, zip(*tests, strict=True)))

    @cached_property
    def directions(self) -> Floats:
        """What each column adds to each row's belief, and last what all do: (n_columns + 1, n_rows)."""
        rows = self.rows
        whole = rows.terms.sum(axis=0) if self._is_number else _logit(rows.chances[rows.focus, np.arange(len(rows))])
        return np.vstack([rows.terms, whole])

    @cached_property
    def spreads(self) -> Floats:
        """The standard deviation of each of the `directions`."""
        shares = self.rows.weights / self.rows.weights.sum()
        return np.asarray(np.sqrt((self.directions - (self.directions @ shares)[:, None]) ** 2 @ shares))

    @cached_property
    def slopes(self) -> Signal:
        """The test of each direction, with the rates left free. A change of -1 cancels one, and -2 flips it.

        A column's term is partly noise that the model learned, which lowers its slope in new rows by about the variance
        of that slope in training. That much of a fall is no sign of a change, and is taken out of the z.
        """
        z, changes, errors = self._slopes()
        allowed = np.minimum(errors**2 * (1 - 1 / self._model_error), 1) / errors
        allowed[-1] = 0  # the whole belief was calibrated on held-out rows
        return Signal(z + np.clip(-z, 0, allowed), changes, errors)

    def _slopes(self) -> Signal:
        rows = self.rows
        if self._is_number:
            residuals = rows.residuals - np.average(rows.residuals, weights=rows.weights)
            variance = max(np.average(residuals**2, weights=rows.weights), 1)
            centred, information, scales = self._scaled(self.directions, residuals, np.ones(len(rows)), True)
            changes, errors = (
                centred @ (rows.weights * residuals) / information,
                np.sqrt(variance * scales / information),
            )
            return Signal(changes / errors, changes, errors)
        joint = rows.chances * (self.factors(30)[:, None] if len(rows.chances) > 2 else 1)
        at = rows.focus, np.arange(len(rows))
        return self._logistic((joint / joint.sum(axis=0))[at], rows.happened[at], self.directions, True)

    @cached_property
    def alone(self) -> Floats:
        """The z of each direction's association with the outcomes, whatever the others say. It should be above 0."""
        rows = self.rows
        happened = rows.happened[rows.focus, np.arange(len(rows))]
        chances = np.full(len(rows), np.average(happened, weights=rows.weights))
        return self._logistic(chances, happened, self.directions, True).z

    def factors(self, steps: int = 1000) -> Floats:
        """Return by what to multiply each class's prior for the beliefs to match the outcomes: (n_states,)."""
        rows, factors = self.rows, np.ones(len(self.rows.chances))
        half = 0.5 * self._units.mean()
        for _ in range(steps):  # iterative scaling
            expected = factors * (rows.chances @ (rows.weights / (factors @ rows.chances)))
            factors *= (rows.happened @ rows.weights + half) / (expected + half)
        return factors

    @property
    def _is_number(self) -> bool:
        return len(self.trained) == 1

    @cached_property
    def _units(self) -> Floats:
        """The weight of each row's one independent case."""
        return np.ones(len(self.rows)) if self.are_counts else self.rows.weights

    @cached_property
    def _model_error(self) -> float:
        """The factor by which the model's own error raises the variance of a test."""
        weights = self.rows.weights
        cases = weights.sum() ** 2 / (weights @ self._units)
        shares = np.ones(1) if self._is_number else self.rows.chances @ weights / weights.sum()
        ratios = cases * shares / np.maximum(self.trained, 1)
        return float(1 + (ratios.max() if len(ratios) <= 2 else ratios @ shares))

    def _scaled(
        self, directions: Floats, residuals: Floats, variances: Floats, centres: bool
    ) -> tuple[Floats, Floats, Floats]:
        """Return the directions, less their means if it `centres` them; their information; and each test's scale."""
        weights, squares = self.rows.weights, self.rows.weights * self._units
        if centres:
            directions = directions - (directions @ (weights * variances) / (weights @ variances))[:, None]
        information = directions**2 @ (weights * variances) + 1e-12
        spreads = directions**2 @ (squares * variances)
        if not self.are_counts:  # one heavy row with a surprising outcome is still one case
            spreads = np.maximum(spreads, directions**2 @ (squares * residuals**2))
        scales = (spreads + 1e-12) / information
        scales *= cluster_effect(directions * residuals, weights, squares, self.rows.cluster_codes)
        return directions, information, scales * self._model_error

    def _logistic(self, chances: Floats, happened: Floats, directions: Floats, has_intercept: bool) -> Signal:
        """Return the test of each direction, (n, n_rows), as a term in the log odds of an event."""
        offsets, ones, unit = _logit(chances), np.ones((1, len(chances))), self._units.mean()
        weights = self.rows.weights / unit
        if has_intercept:
            offsets = offsets + _fitted(offsets, happened, weights, ones)[0]
        chances = _expit(offsets)
        directions, information, scales = self._scaled(
            directions, happened - chances, chances * (1 - chances), has_intercept
        )
        changes, errors = (
            directions @ (unit * weights * (happened - chances)) / information,
            np.sqrt(scales / information),
        )
        z = changes / errors
        for line in np.flatnonzero(np.abs(z) > _WORTH_A_FIT):
            terms = np.vstack([directions[line], *[ones] * has_intercept])
            (changes[line], *_), gain = _fitted(offsets, happened, weights, terms)
            z[line] = np.sign(changes[line]) * np.sqrt(2 * gain * unit / scales[line])
        return Signal(z, changes, errors)


def _fitted(offsets: Floats, happened: Floats, weights: Floats, terms: Floats) -> tuple[Floats, float]:
    """Return the coefficients of terms, (n, n_rows), in a logistic regression, and their gain in log likelihood."""

    def likelihood(coefficients: Floats) -> float:
        logits = offsets + coefficients @ terms
        return float(weights @ (happened * logits - np.logaddexp(0, logits)) - _RIDGE * coefficients @ coefficients / 2)

    coefficients = np.zeros(len(terms))
    first = best = likelihood(coefficients)
    for _ in range(_STEPS):
        chances = _expit(offsets + coefficients @ terms)
        gradient = terms @ (weights * (happened - chances)) - _RIDGE * coefficients
        curvature = (terms * (weights * chances * (1 - chances))) @ terms.T + _RIDGE * np.eye(len(terms))
        step = np.linalg.solve(curvature, gradient)
        if step @ gradient < 1e-6:
            break
        while (found := likelihood(coefficients + step)) < best and step @ gradient > 1e-9:
            step /= 2
        coefficients, best = coefficients + step, found
    return coefficients, max(best - first, 0.0)


def _normal_scores(ranks: Floats) -> Floats:
    """Return the mean of a standard normal between each row's two ranks, (2, n_rows). Its own mean is 0."""
    from scipy.special import ndtri

    low, high = ranks.clip(1e-3, 1 - 1e-3)
    densities = np.exp(-(ndtri(np.array([low, high])) ** 2) / 2) / np.sqrt(2 * np.pi)
    return np.where(high - low > 1e-6, (densities[0] - densities[1]) / np.maximum(high - low, 1e-6), ndtri(low))


def _logit(chances: Floats) -> Floats:
    chances = chances.clip(_SUREST, 1 - _SUREST)
    return np.asarray(np.log(chances / (1 - chances)))


def _expit(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits.clip(-30, 30) / 2))
