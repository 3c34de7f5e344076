"""The log likelihood ratio of two multivariate normals: a quadratic form, with its exact distribution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastloss.theory.distributions import MultivariateNormal
from leastloss.utils import Floats

# The trapezoidal rule in v, along a ray of length exp(v - exp(-v)). Its error falls as exp(-2π × tilt / step).
_STEP, _TILT = 0.1, np.pi / 8
_NODES = np.arange(-3.5, 48, _STEP)
_LENGTHS = np.exp(_NODES - np.exp(-_NODES))
_WEIGHTS = _STEP * _LENGTHS * (1 + np.exp(-_NODES))
_DECAYED = -36.0  # the log of the fall after which the integrand is left out


def log_ratio(
    normals: MultivariateNormal, state: int, other: int, origin: Floats, root: Floats
) -> tuple[Floats, Floats, float]:
    """Return A, b and c such that log p(x | state) - log p(x | other) = zᵀ A z + bᵀ z + c, at x = origin + root z.

    `origin` and b are (n_columns,), and `root` and A are (n_columns, n_columns).
    """
    factors = np.linalg.cholesky(normals.covariances[[state, other]])
    (m, n), (d, e) = (np.linalg.solve(factors, x) for x in (root, (origin - normals.means[[state, other]])[..., None]))
    own, others = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    return (n.T @ n - m.T @ m) / 2, (n.T @ e - m.T @ d)[:, 0], float((e**2 - d**2).sum() / 2 + others - own)


class QuadraticForm(NamedTuple):
    """The distribution of Σ (λ z² + δ z) + c, where each z is an independent standard normal."""

    squares: Floats
    """Each λ: (n_terms,)."""
    slopes: Floats
    """Each δ: (n_terms,)."""
    constant: float

    @property
    def mean(self) -> float:
        return float(self.squares.sum() + self.constant)

    @property
    def sd(self) -> float:
        return float(np.sqrt((2 * self.squares**2 + self.slopes**2).sum()))

    def tails(self, value: float) -> tuple[float, float]:
        """Return the probabilities below and above a value. The one beyond the mean is exact even where it is tiny."""
        if value < self.mean:
            return QuadraticForm(-self.squares, self.slopes, -self.constant)._upper_tails(-value)[::-1]
        return self._upper_tails(value)

    def _upper_tails(self, value: float) -> tuple[float, float]:
        """Return the same from the mean up, by inverting the moment generating function M.

        P(Q > t) = Im ∫ M(s) exp(-s t) / s ds / π, along any path upwards from between 0 and M's first pole. It starts
        at the saddle point, and leans to the side on which the integrand decays rather than oscillates.
        """
        if np.isinf(value) or not self.sd:
            return 1.0, 0.0

        def exponent(s: np.ndarray[tuple[int, ...], np.dtype[np.generic]]) -> Floats:
            rest = 1 - 2 * np.multiply.outer(s, self.squares)
            terms = np.multiply.outer(s, self.slopes) ** 2 / (2 * rest) - np.log(rest) / 2
            return np.asarray(terms.sum(axis=-1) + np.multiply(s, self.constant - value))

        starts, top = np.geomspace(0.05, 1e4, 60) / self.sd, 2 * max(float(self.squares.max()), 0.0)
        starts /= 1 + top * starts
        start = starts[(exponent(starts) - np.log(starts)).argmin()]
        rays = start * (1 - top * start) * np.exp(1j * (np.pi / 2 + np.array([[-_TILT], [_TILT]])))
        with np.errstate(all="ignore"):
            logs = exponent(path := start + rays * _LENGTHS)
            is_left = np.minimum.accumulate(logs.real, axis=1) > logs.real[:, :1] + _DECAYED
            terms = np.where(is_left, np.exp(logs) / path * rays * _WEIGHTS, 0)
            above = terms[np.nan_to_num(np.abs(terms).sum(axis=1), nan=np.inf).argmin()].sum().imag / np.pi
        above = min(max(float(above), 0.0), 1.0)
        return 1 - above, above


@dataclass(frozen=True, eq=False)
class LogRatio:
    """The log likelihood ratio of the second of two states, which says all that the normals do. It is a `Marginal`."""

    is_discrete = False
    support = (-np.inf, np.inf)

    forms: tuple[QuadraticForm, ...]
    """Its distribution in each state."""

    @classmethod
    def of(cls, independent: Sequence[MultivariateNormal]) -> "LogRatio":
        """Return the log ratio of these observations together."""
        forms = []
        for state in range(2):
            parts = []
            for each in independent:
                a, b, c = log_ratio(each, 1, 0, each.means[state], np.linalg.cholesky(each.covariances[state]))
                squares, axes = np.linalg.eigh(a)
                parts.append((squares, axes.T @ b, c))
            all_squares, slopes, constants = zip(*parts, strict=True)
            forms.append(QuadraticForm(np.concatenate(all_squares), np.concatenate(slopes), sum(constants)))
        return cls(tuple(forms))

    def log_prob(self, cells: Floats) -> Floats:
        """Return the evidence of log ratios of shape (1, n_rows): (2, n_rows)."""
        return np.vstack([np.zeros_like(cells), cells])

    def masses(self, edges: Floats) -> Floats:
        """Return the probability of a value between each two neighbouring edges: (2, n_edges - 1)."""
        below, above = np.array([[form.tails(edge) for edge in edges] for form in self.forms]).transpose(2, 0, 1)
        return np.asarray(np.where(below[:, 1:] < 0.5, np.diff(below), -np.diff(above)).clip(0))

    def grid(self) -> Floats:
        """Return increasing values that span both states, and any threshold that odds can have: (n_points,)."""
        spread = np.sinh(np.linspace(-3, 3, 70)) / 2
        bulk = np.ravel([form.mean + form.sd * spread for form in self.forms])
        return np.asarray(np.union1d(bulk, np.append(2 * spread, [-800, 800])))

    def roc_area(self) -> float:
        """Return the chance that it is greater in the second state than in the first. That gap is a form too."""
        first, second = self.forms
        squares, slopes = np.append(second.squares, -first.squares), np.append(second.slopes, first.slopes)
        gap = QuadraticForm(squares, slopes, second.constant - first.constant)
        return gap.tails(0)[1] if gap.sd > 1e-12 else 0.5
