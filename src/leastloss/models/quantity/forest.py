"""Pooling a score with LightGBM's trees, for the model "best"."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastloss.models.boosting import Trees, grow_trees
from leastloss.models.cross_validation import Split
from leastloss.models.quantity.families import LOGISTIC, row_losses
from leastloss.models.quantity.folds import FoldWeights
from leastloss.models.training_set import TrainingSet
from leastloss.tables import Column, Features
from leastloss.utils import Floats

_FEWEST_ROWS = 40
_SHARES = np.linspace(0, 1, 21)
_PRIOR_SHARE, _PRIOR_SD = 0.4, 0.2
_FARTHEST_RESIDUAL = 8.0  # in standard deviations; LightGBM's squared loss would chase an outlier


class Pooled(NamedTuple):
    """A forest, its share in a pooled score, and that score in each fit: (n_rows, WIDTH)."""

    forest: Trees | None
    share: float
    scores: Floats


def pool_with_forest(
    cells: Floats,
    categories: Sequence[int],
    folds: FoldWeights,
    family: int,
    targets: Floats,
    scores: Floats,
    noise: float,
) -> Pooled:
    """Return the scores, (n_rows, WIDTH), pooled with a forest by the share that the held-out rows favour.

    `cells` is (n_predictors, n_rows), and `targets` is (n_rows,).
    """
    held, fits = folds.held_out, [fit for fit in range(1, folds.count) if folds.held[:, fit].any()]
    sides = [np.count_nonzero(folds.fitted[:, fit]) for fit in fits]
    if min(sides, default=0) < _FEWEST_ROWS:
        return Pooled(None, 0.0, scores)
    columns = tuple(Column("", "category" if count else "number", ("",) * count) for count in categories)
    rows = TrainingSet(columns, Features(cells), np.zeros(len(targets), np.intp), 1, folds.weights)
    if family == LOGISTIC:
        rows = replace(rows, states=targets.astype(np.intp), state_count=2)
    else:
        reach = _FARTHEST_RESIDUAL * max(noise, 0.5)
        rows = replace(rows, values=targets.clip(scores[:, 0] - reach, scores[:, 0] + reach))
    splits = [Split(rows.weighted(folds.fitted[:, fit]), rows.weighted(folds.held[:, fit])) for fit in fits]
    whole, by_fold = grow_trees(rows, splits)
    forests = scores.copy()
    for fit, trees, split in zip(fits, by_fold, splits, strict=True):
        forests[folds.held[:, fit] > 0, fit] = _as_score(trees).evidence(split.held_out.features)[0]
    own, moves = scores[held], forests[held] - scores[held]
    losses = [row_losses(family, noise, targets[held[0]], own + share * moves) @ folds.held[held] for share in _SHARES]
    share = float(_SHARES[np.argmin(losses + ((_SHARES - _PRIOR_SHARE) / _PRIOR_SD) ** 2 / 2)])
    return Pooled(_as_score(whole) if share else None, share, scores + share * (forests - scores))


def _as_score(trees: Trees) -> Trees:
    """Return the trees with their plain sum as the evidence of a single state."""
    return replace(trees, roots=trees.roots * np.array([1, 0]), log_shares=np.zeros(1))
