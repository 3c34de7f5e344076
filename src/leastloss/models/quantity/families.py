"""The losses under which scores are fitted, and their derivatives."""

import math

import numpy as np

from leastloss.jit.threads import kernel
from leastloss.utils import Floats

HUBER, LOG_SCALE, LOGISTIC = range(3)
"""The families: a target's centre; the log of the mean of an absolute residual; and the log odds of a 0 or 1."""
HUBER_BEND = 2.5
"""The number of standard deviations beyond which a residual counts in proportion, and no longer by its square."""
_LARGEST_RATIO = 6.0  # of a residual to its scale; an outlier pulls no harder than this
_SCALE_INFORMATION = 1.4  # per row, about a log scale: 1 for Laplace's residuals, and 1.75 for normal ones


@kernel
def derivatives(family: int, noise: float, target: float, score: float) -> tuple[float, float]:
    """Return a row's negative gradient in its score, and a curvature under which Newton's step is safe.

    `noise` is the standard deviation of the residuals, which only `HUBER` uses.
    """
    if family == HUBER:
        curvature = HUBER_BEND / (noise * max(abs(target - score), HUBER_BEND * noise))
        return curvature * (target - score), curvature
    if family == LOG_SCALE:
        ratio = min(target * math.exp(-score), _LARGEST_RATIO)
        return _SCALE_INFORMATION * (ratio - 1), _SCALE_INFORMATION * (ratio + 1) / 2
    chance = 1 / (1 + math.exp(-score))
    return target - chance, max(chance * (1 - chance), abs(target - chance) / 4)


@kernel
def weighted_derivatives(
    family: int, noise: float, targets: Floats, scores: Floats, weights: Floats, gradients: Floats, curvatures: Floats
) -> None:
    """Fill the last two arrays with `derivatives` times the weights. All are (n_rows, n_fits)."""
    for i in range(len(scores)):
        for fit in range(scores.shape[1]):
            weight = weights[i, fit]
            gradient, curvature = derivatives(family, noise, targets[i, fit], scores[i, fit]) if weight else (0.0, 0.0)
            gradients[i, fit], curvatures[i, fit] = weight * gradient, weight * curvature


def row_losses(family: int, noise: float, targets: Floats, scores: Floats) -> Floats:
    """Return the loss of each score, in nats and up to a constant. Its gradient is that of `derivatives`."""
    if family == HUBER:
        sizes = np.abs(targets - scores) / noise
        inside = np.minimum(sizes, HUBER_BEND)
        return np.asarray(inside * (sizes - inside / 2))
    if family == LOG_SCALE:
        ratios = targets * np.exp(-scores)
        beyond = _LARGEST_RATIO * np.log(np.maximum(ratios / _LARGEST_RATIO, 1))
        return np.asarray(_SCALE_INFORMATION * (scores + np.minimum(ratios, _LARGEST_RATIO) + beyond))
    return np.asarray(np.logaddexp(0, scores) - targets * scores)
