"""Beliefs about a number: its expectation, a credible interval, and the best single guess.

A belief here is a `Belief` or mapping whose states are numbers, a plain sample, or a frozen SciPy
distribution.
"""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from leastloss.theory.belief import Belief, is_named, number
from leastloss.theory.distributions import count_range
from leastloss.utils import Floats, InputError, Message, suggestion

_LOSSES = ("squared", "absolute", "all-or-nothing")
_ROUNDING = 1e-12


class _PointMasses(NamedTuple):
    """A discrete distribution: increasing values, and the probability of each. Both are (n_values,)."""

    values: Floats
    chances: Floats
    is_sample: bool

    def ppf(self, level: float) -> float:
        """Return the quantile: the least value with that much probability at or below it.

        If it has exactly that much, every guess up to the next value is as good. A sample then gives the
        midpoint, as the usual median does.
        """
        running = np.cumsum(self.chances)
        ends = np.minimum(np.searchsorted(running, [level - _ROUNDING, level + _ROUNDING]), len(running) - 1)
        return float(self.values[ends].mean() if self.is_sample else self.values[ends[0]])


def expectation(belief: Any, of: Callable[[float], float] | None = None) -> float:
    """Return the mean of an uncertain number, or of a function of it.

    Parameters
    ----------
    belief : Belief, mapping, sample or frozen SciPy distribution
        The distribution of the number. The states of a `Belief` or a mapping must be numbers.
    of : callable, optional
        The function to average. By default, the number itself.

    Examples
    --------
    >>> ll.expectation([1, 2, 6])
    3.0
    >>> ll.expectation({0: 0.5, 10: 0.5}, of=lambda x: x**2)
    50.0
    """
    dist = _as_distribution(belief)
    if isinstance(dist, _PointMasses):
        return float(dist.chances @ (dist.values if of is None else [of(value) for value in dist.values.tolist()]))
    mean = float(dist.mean()) if of is None else _integral(dist, of)
    if not np.isfinite(mean):
        raise InputError(
            "bad_value", "That expectation is not finite. For a guess, use the absolute loss, which gives the median."
        )
    return mean


def _integral(frozen: Any, of: Callable[[float], float]) -> float:
    """Return E of(x) under a continuous SciPy distribution, or NaN if the tails do not fade.

    It is integrated over quantiles, in pieces that shrink towards each end, so that no tail is missed.
    """
    from scipy.integrate import quad_vec

    if hasattr(frozen, "pmf"):
        raise InputError(
            "over_limit", "The counts spread over more than a million values. Use a continuous distribution."
        )
    edges = np.concatenate([np.logspace(-60, -2, 30), [0.1, 0.3, 0.5]])

    def piece(quantile: Any, low: float, high: float) -> float:
        integrand = cast(Any, lambda level: of(float(quantile(level))))
        return float(quad_vec(integrand, low, high, epsrel=1e-8, limit=40)[0])

    pieces = np.array([[piece(side, *ends) for ends in pairwise(edges)] for side in (frozen.ppf, frozen.isf)])
    return float(pieces.sum()) if np.abs(pieces[:, 0]).sum() <= 1e-6 * np.abs(pieces).sum() else np.nan


def credible_interval(belief: Any, chance: float = 0.95) -> tuple[float, float]:
    """Return the ends of the central interval that holds an uncertain number with at least this probability.

    Parameters
    ----------
    belief : Belief, mapping, sample or frozen SciPy distribution
        The distribution of the number. The states of a `Belief` or a mapping must be numbers.
    chance : float
        The probability, from 0 to 1.

    Examples
    --------
    >>> ll.credible_interval({1: 0.02, 2: 0.5, 3: 0.46, 4: 0.02}, chance=0.9)
    (2.0, 3.0)
    """
    dist, tail = _as_distribution(belief), (1 - number(chance, Message("The interval's chance"), 0, 1)) / 2
    return float(dist.ppf(tail)), float(dist.ppf(1 - tail))


def estimate(belief: Any, loss: str = "squared", *, too_low: float = 1, too_high: float = 1) -> float:
    """Return the guess at an uncertain number that has the least expected loss.

    Parameters
    ----------
    belief : Belief, mapping, sample or frozen SciPy distribution
        The distribution of the number. The states of a `Belief` or a mapping must be numbers.
    loss : {"squared", "absolute", "all-or-nothing"}
        The loss of a wrong guess. These give the mean, the median and the mode.
    too_low, too_high : float
        Factors on the loss of a guess on each side of the truth. The absolute loss then gives the quantile at
        too_low / (too_low + too_high), and the squared loss that expectile.

    Examples
    --------
    >>> demand = [1, 2, 3, 4, 10]
    >>> ll.estimate(demand, "absolute"), ll.estimate(demand, "absolute", too_low=9)
    (3.0, 10.0)
    """
    if loss not in _LOSSES:
        raise InputError("unknown_name", "{loss!r} is not a loss for a guess. {hint}").format(
            loss=loss, hint=suggestion(loss, _LOSSES)
        )
    if min(number(too_low, "too_low"), number(too_high, "too_high")) <= 0:
        raise InputError("bad_value", "too_low and too_high must both be above 0: otherwise no guess is too extreme.")
    level, dist = too_low / (too_low + too_high), _as_distribution(belief)
    if loss == "absolute":
        return float(dist.ppf(level))
    if loss == "squared":
        return expectation(belief) if level == 0.5 else _expectile(dist, expectation(belief), level)
    if level != 0.5:
        raise InputError("conflict", "The all-or-nothing loss has no sides. Leave out too_low and too_high.")
    return _mode(dist)


def _as_distribution(belief: Any) -> Any:
    """Return any belief about a number as `_PointMasses` or as a frozen SciPy distribution."""
    if hasattr(belief, "ppf"):
        return _from_scipy(belief)
    # A pandas Series is a column of values, unless they are plainly probabilities.
    is_series = is_named(belief) and not isinstance(belief, Mapping)
    if is_series and belief.dtype.kind == "f" and belief.min() >= 0 and abs(belief.sum() - 1) < _ROUNDING:
        belief = dict(belief.items())
    is_sample = not isinstance(belief, Mapping)
    chances = None if is_sample else (belief if isinstance(belief, Belief) else Belief(belief)).probabilities
    try:
        values = np.array([float(value) for value in belief])
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not len(values) or not np.isfinite(values).all():
        raise InputError(
            "bad_value",
            "{belief!r} is not a belief about a number. Give finite numbers with their probabilities, a sample of "
            "them, or a SciPy distribution such as norm(0, 1).",
        ).format(belief=belief)
    distinct, codes = np.unique(values, return_inverse=True)
    weights = np.bincount(codes, chances)
    return _PointMasses(distinct[weights > 0], weights[weights > 0] / weights.sum(), is_sample)


def _from_scipy(frozen: Any) -> Any:
    """Return a checked SciPy distribution, or its `_PointMasses` if it is of few enough counts."""
    if not hasattr(frozen, "dist") or np.isnan(frozen.support()).any():
        raise InputError("bad_value", "The distribution has no valid parameters. Give it with them, as in norm(0, 1).")
    if not hasattr(frozen, "pmf"):
        return frozen
    low, high = count_range(frozen, frozen.median())
    chances = frozen.pmf(values := np.arange(low, high + 1))
    return _PointMasses(values, chances / chances.sum(), False) if abs(chances.sum() - 1) < 1e-8 else frozen


def _expectile(dist: Any, mean: float, level: float) -> float:
    """Return the guess g at which level × E (x - g)⁺ = (1 - level) × E (g - x)⁺."""
    from scipy.integrate import quad
    from scipy.optimize import brentq

    def imbalance(guess: float) -> float:
        if isinstance(dist, _PointMasses):
            above = float(dist.chances @ np.maximum(dist.values - guess, 0))
        else:
            mass = dist.sf(guess)  # before SciPy 1.17, an integral over no mass is NaN
            above = quad(lambda tail: dist.isf(tail) - guess, 0, mass, limit=200)[0] if mass else 0.0
        return level * above - (1 - level) * (above + guess - mean)

    # From the mean, the imbalance falls at a rate of at least min(level, 1 - level).
    reach = 2 * imbalance(mean) / min(level, 1 - level)
    return float(brentq(imbalance, mean, mean + reach, xtol=1e-12 * abs(reach))) if reach else mean


def _mode(dist: Any) -> float:
    """Return the value of greatest probability or density; of several, the least."""
    if isinstance(dist, _PointMasses):
        if dist.is_sample and len(dist.values) > 1 and np.ptp(dist.chances) == 0:
            raise InputError(
                "too_little_data",
                "No value is commoner than another in the sample, so it has no mode. Round the values first.",
            )
        return float(dist.values[(dist.chances >= dist.chances.max() * (1 - _ROUNDING)).argmax()])
    is_count = hasattr(dist, "pmf")
    points = np.unique([*dist.ppf(np.linspace(1e-9, 1 - 1e-9, 1001)), *filter(np.isfinite, dist.support())])
    for _ in range(12):
        with np.errstate(all="ignore"):
            best = int(np.nanargmax(dist.logpmf(points) if is_count else dist.logpdf(points)))
        mode = float(points[best])
        points = np.linspace(points[max(best - 1, 0)], points[min(best + 1, len(points) - 1)], 21)
        points = np.unique(np.append(np.round(points) if is_count else points, mode))
    return mode
