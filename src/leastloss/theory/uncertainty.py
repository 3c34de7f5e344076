"""How far evidence may be from the truth, and what that leaves unsure of a posterior and of its action."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from leastloss.theory.bayes_rule import posteriors
from leastloss.theory.belief import log
from leastloss.theory.loss_table import LossTable
from leastloss.utils import Floats

_Z_95 = NormalDist().inv_cdf(0.975)
_WIDEST_SD = 100.0  # in log odds; beyond it nothing is known, and the odds would overflow
_DRAWS = 4000
RATE_DRAWS = 10_000
_BLOCK_CELLS = 1_000_000


class EvidenceUncertainty(NamedTuple):
    """The normal error of some rows' evidence: √variances × noise of each state + Σ over k of loadings[k] × noise k.

    Every noise is an independent standard normal. As with evidence, only differences between states matter.
    """

    variances: Floats
    """The variance of the error that each state has to itself: (n_states, n_rows)."""
    loadings: Floats
    """What each error that the states share adds to them, at one standard deviation: (n_shared, n_states, n_rows)."""

    def plus(self, other: "EvidenceUncertainty") -> "EvidenceUncertainty":
        """Return the uncertainty of the sum of two pieces of evidence from one model, whose errors go together."""
        count = max(len(self.loadings), len(other.loadings))
        first, second = (
            np.pad(each.loadings, [(0, count - len(each.loadings)), (0, 0), (0, 0)]) for each in (self, other)
        )
        return EvidenceUncertainty((np.sqrt(self.variances) + np.sqrt(other.variances)) ** 2, first + second)


def posterior_intervals(posterior: Floats, uncertainty: EvidenceUncertainty) -> tuple[Floats, Floats]:
    """Return the low and the high end of each chance's 95% interval. All three are (n_states, n_rows).

    The interval is normal in the state's log odds. By the delta method their error is the state's own, less the mean
    of the other states' errors, weighted by their chances.
    """
    others, (variances, loadings) = _sum_of_others(posterior), uncertainty
    variances = variances + mean_of_others(posterior * variances, posterior) / np.where(others > 0, others, 1)
    for loading in loadings:
        variances += (loading - mean_of_others(loading, posterior)) ** 2
    odds_ratio = np.exp(_Z_95 * np.fmin(np.sqrt(variances), _WIDEST_SD))
    low, high = (posterior / (posterior + others * ratio) for ratio in (odds_ratio, 1 / odds_ratio))
    return np.minimum(low, posterior), np.maximum(high, posterior)


def chance_action_is_best(posterior: Floats, uncertainty: EvidenceUncertainty, losses: LossTable, action: int) -> float:
    """Return the chance that an action would still be chosen if one row's true chances were known.

    `posterior` is (n_states,). Fixed errors are dealt to the states from the likeliest down, so the result does not
    depend on how they are named or listed.
    """
    first, *others = np.argsort(-posterior, kind="stable").tolist()
    variances = np.fmin(uncertainty.variances[:, 0], _WIDEST_SD**2)
    loadings = np.clip(
        uncertainty.loadings[:, others, 0] - uncertainty.loadings[:, [first], 0], -_WIDEST_SD, _WIDEST_SD
    )
    covariance = loadings.T @ loadings + variances[first] + np.diag(variances[others])
    root = np.linalg.cholesky(covariance + (1e-12 * np.trace(covariance) + 1e-300) * np.eye(len(others)))
    errors = np.zeros((len(posterior), _DRAWS))
    errors[others] = root @ _normal_draws(len(others))
    return share_of_draws(posterior, errors, losses, action)


def log_gamma_draws(shape: float, seed: int) -> Floats:
    """Return the logs of evenly spaced quantiles of a gamma distribution, in an order set by the seed: (RATE_DRAWS,).

    Independent gammas over their sum are a Dirichlet. The log of one, less log `shape`, has the density
    exp(shape × (y - expm1 y)) up to a factor, which is summed here because SciPy is slow to load.
    """
    edges = np.sinh(np.linspace(-4.5, 3, 4001)) / np.sqrt(shape)
    middles = (edges[1:] + edges[:-1]) / 2
    below = np.append(0, np.cumsum(np.exp(shape * (middles - np.expm1(middles))) * np.diff(edges)))
    quantiles = np.interp((np.arange(RATE_DRAWS) + 0.5) / RATE_DRAWS, below / below[-1], edges)
    return np.asarray(np.random.default_rng(seed).permutation(quantiles) + np.log(shape))


def drawn_intervals(posterior: Floats, errors: Floats) -> Floats:
    """Return the ends of each chance's 95% interval, (n_states, 2, n_rows), from draws of the error in the evidence.

    `posterior` is (n_states, n_rows), and its rows share the `errors`, (n_states, n_draws).
    """
    ranks = [errors.shape[1] // 40, -1 - errors.shape[1] // 40]
    if len(posterior) == 2:  # the same two draws are then the ends in every row
        errors, ranks = errors[:, np.argpartition(errors[1] - errors[0], ranks)[ranks]], [0, 1]
    distinct, codes = np.unique(posterior, axis=1, return_inverse=True)
    factors, size = np.exp(np.maximum(errors - errors.max(axis=0), -600)), _BLOCK_CELLS // errors.size + 1
    ends = np.empty((len(posterior), distinct.shape[1], 2))
    for start in range(0, distinct.shape[1], size):
        drawn = distinct[:, start : start + size, None] * factors[:, None]
        ends[:, start : start + size] = np.partition(drawn / drawn.sum(axis=0), ranks)[:, :, ranks]
    low, high = ends[:, codes.ravel()].transpose(2, 0, 1)
    return np.stack([np.minimum(low, posterior), np.maximum(high, posterior)], axis=1)


def share_of_draws(posterior: Floats, errors: Floats, losses: LossTable, action: int) -> float:
    """Return the share of some errors, (n_states, n_draws), that leave the action for a posterior, (n_states,)."""
    return float(np.mean(losses.choose(posteriors(errors, log(posterior), -np.inf)).actions == action))


def independent_variances(covariance: Floats) -> Floats:
    """Return a variance for each state, such that every two add up to about that of the two states' difference.

    `covariance` is (n_states, n_states). They are found by least squares, which is exact for up to three states.
    """
    count, own = len(covariance), np.diag(covariance)
    gaps = (own[:, None] + own - 2 * covariance).sum(axis=1)
    variances: Floats = gaps / 2 if count <= 2 else (gaps - gaps.sum() / (2 * count - 2)) / (count - 2)
    return np.maximum(variances, 0)


def mean_of_others(values: Floats, chances: Floats) -> Floats:
    """Return for each state the mean of the others' values, weighted by their chances. All are (n_states, n_rows)."""
    others = _sum_of_others(chances)
    return _sum_of_others(chances * values) / np.where(others > 0, others, 1)


def _sum_of_others(values: Floats) -> Floats:
    """Return for each state the sum over the others. The total less its own would round to 0 for a chance near 1."""
    sums = np.zeros(values.shape)
    sums[1:] += np.cumsum(values[:-1], axis=0)
    sums[:-1] += np.cumsum(values[:0:-1], axis=0)[::-1]
    return sums


def _normal_draws(dimensions: int) -> Floats:
    """Return a fixed Latin hypercube of standard normals, (dimensions, n_draws). In one dimension it has no noise."""
    quantiles = list(map(NormalDist().inv_cdf, ((np.arange(_DRAWS) + 0.5) / _DRAWS).tolist()))
    return np.random.default_rng(0).permuted(np.tile(quantiles, (dimensions, 1)), axis=1)
