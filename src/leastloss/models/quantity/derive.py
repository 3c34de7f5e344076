"""Learning the predictors: which parts of a date hold in a forward test, and a score for each text.

Both look at the normal score of the state's rank, in which heaps count and outliers do not.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from leastloss.models.cross_validation import make_folds
from leastloss.models.quantity import predictors as parts
from leastloss.models.quantity.curves import Design, fit_curves, solve
from leastloss.models.quantity.families import HUBER, row_losses
from leastloss.models.quantity.folds import WIDTH, FoldWeights
from leastloss.models.quantity.predictors import Drift, Predictors, TextScore
from leastloss.models.text.table import TokenTable, damping
from leastloss.models.training_set import TrainingSet
from leastloss.tables import Features, Texts
from leastloss.utils import Floats

_FEWEST_ROWS_FORWARD = 50
_LEAST_GAIN = 1.0  # in nats
_RIDGES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03)  # the noise's variance over that of a token's weight
_FEWEST_ROWS_PER_TOKEN = 2
_MEDIAN_SQUARE = 0.455  # of a standard normal


def learn_predictors(
    rows: TrainingSet, folds: FoldWeights, targets: Floats, clock: int | None
) -> tuple[Predictors, Floats]:
    """Return the predictors, and their cells in these rows: (n_predictors, n_rows). Texts' scores are held-out ones.

    `targets` is (n_rows,), and `clock` is the column that holds the rows' times, if any does.
    """
    plain = Features(rows.cells)
    predictors = _forward_tested(_offered(rows, clock), replace(rows, features=plain), folds, targets)
    cells = predictors.cells(plain, are_new=False)
    if not rows.features.texts:
        return predictors, cells
    # A text is asked only for what the other columns leave, whose effects would otherwise be noise to it.
    design = Design.of(cells, predictors.categories(rows.columns), rows.weights)
    residuals = targets[:, None] - fit_curves(design, folds, HUBER, targets).scores
    texts, scores = zip(*(_text_score(each, folds, residuals) for each in rows.features.texts), strict=True)
    sources = (*predictors.sources, *range(len(rows.cells), len(rows.columns)))
    with_texts = replace(predictors, sources=sources, parts=predictors.parts + (parts.TEXT,) * len(texts), texts=texts)
    return with_texts, np.vstack([cells[: len(predictors.parts)], *scores])


def _offered(rows: TrainingSet, clock: int | None) -> Predictors:
    """Return a predictor for each column that is not text, but for the clock, which has one for each part.

    A column's codes have one more. They read its curve at the median, and that predictor makes up the difference.
    """
    pairs = [(j, parts.CELL) for j in range(len(rows.cells)) if j != clock]
    codes = {j: (*c.codes, float(np.median(c.quantiles))) for j, c in enumerate(rows.columns) if c.codes and j != clock}
    pairs += [(j, parts.CODE) for j in codes]
    drift = Drift()
    if clock is not None and len(times := rows.cells[clock][~np.isnan(rows.cells[clock])]):
        is_date, span, drift = rows.columns[clock].kind == "date", np.ptp(times), Drift(0.0, clock, float(times.max()))
        offered = {
            parts.LEVEL: True,
            parts.WEEKDAY: is_date and span >= 7,
            parts.SEASON: is_date and span > parts.YEAR,  # within one year it is the level again
            parts.HOUR: is_date and span >= 1 and np.ptp(times % 1) > 0,
        }
        pairs += [(clock, part) for part, is_offered in offered.items() if is_offered]
    return Predictors(tuple(j for j, _ in pairs), tuple(part for _, part in pairs), (), drift, codes)


def _forward_tested(offered: Predictors, rows: TrainingSet, folds: FoldWeights, targets: Floats) -> Predictors:
    """Return the predictors without those parts of the clock that do not help on the latest rows, and with the drift.

    Where the rows are too few to test, all stay, as their priors allow them little effect.
    """
    if rows.times is None or len(rows) < _FEWEST_ROWS_FORWARD or not (latest := make_folds(rows, 0, 0)):
        return offered
    late, early, cells = latest[0], rows.weights_without(latest[0]), offered.cells(rows.features, are_new=False)
    if not np.isfinite(rows.times[early > 0]).any():
        return offered
    tried = [k for k, part in enumerate(offered.parts) if part not in (parts.CELL, parts.CODE)]
    # The first fit has all the parts, and each other lacks one. The knots end with the early rows, as a model's would.
    ahead, categories = cells.copy(), offered.categories(rows.columns)
    if parts.LEVEL in offered.parts:
        ahead[tried[0]] = np.minimum(cells[tried[0]], rows.times[early > 0].max())
    design, forward = Design.of(ahead, categories, early + 1e-6 * rows.weights), [early] * (len(tried) + 1)
    excluded = np.zeros((len(cells), WIDTH), bool)
    excluded[tried, 1 + np.arange(len(tried))] = True
    tests = fit_curves(design, FoldWeights.of(forward, [late] + [0 * late] * len(tried)), HUBER, targets, 0.0, excluded)
    losses = row_losses(HUBER, tests.noise, targets[:, None], tests.scores)
    gains = losses - losses[:, :1]
    helps = late @ gains > np.maximum(np.sqrt(late @ gains**2), _LEAST_GAIN)  # by a standard error
    dropped = [k for fit, k in enumerate(tried, 1) if not helps[fit]]
    excluded = np.isin(np.arange(len(cells)), dropped)[:, None] & np.ones(WIDTH, bool)
    tested = fit_curves(design, FoldWeights.of([early], [late]), HUBER, targets, 0.0, excluded) if dropped else tests
    folded = fit_curves(whole := Design.of(cells, categories, rows.weights), folds, HUBER, targets, 0.0, excluded)
    # The ratio of two variances has a standard error of about √(2 / n). Within that, nothing drifts.
    excess = (tested.noise / folded.noise) ** 2 - 1
    excess = excess if excess > np.sqrt(2 / np.count_nonzero(late)) else 0.0
    horizon = float(np.average(rows.times[late > 0], weights=late[late > 0]) - rows.times[early > 0].max())
    if tried:  # one test is one step of the level's walk, and its curve has many
        level = whole.basis.layout.split(whole.entries(folded.coefficients))[tried[0]][:-2]
        excess = max(
            excess,
            _step_variance(np.asarray(whole.basis.layout.axes[tried[0]].knots), level, horizon) / folded.noise**2,
        )
    drift = replace(offered.drift, excess=float(excess), horizon=horizon)
    kept = [k for k in range(len(offered.parts)) if k not in dropped]
    sources, kept_parts = tuple(offered.sources[k] for k in kept), tuple(offered.parts[k] for k in kept)
    return replace(offered, sources=sources, parts=kept_parts, drift=drift)


def _step_variance(times: Floats, levels: Floats, horizon: float) -> float:
    """Return the variance of a curve's change over the horizon, lone jumps aside. The arrays are (n_knots,)."""
    starts = np.linspace(times[0], max(times[-1] - horizon, times[0]), 100)
    changes = np.interp(starts + horizon, times, levels) - np.interp(starts, times, levels)
    return float(np.median(changes**2)) / _MEDIAN_SQUARE


def _text_score(texts: Texts, folds: FoldWeights, targets: Floats) -> tuple[TextScore, Floats]:
    """Return the ridge regression of `targets`, (n_rows, WIDTH), on a text, and its held-out scores: (n_rows,).

    The penalty is eased for as long as the held-out rows gain.
    """
    counts = TokenTable.counted(texts, np.zeros(len(targets), np.int64), folds.weights)
    starts, tokens = texts.tokens.starts, counts.find(texts)
    used = np.flatnonzero(counts.values >= _FEWEST_ROWS_PER_TOKEN)
    parts_of_matrix = np.repeat(damping(texts), np.diff(starts)), tokens, starts
    matrix: Any = sparse.csr_array(parts_of_matrix, (len(targets), len(counts.keys)))[:, used]
    # A rare token may have a larger effect than a common one.
    rarity = 1 + np.log(folds.weights.sum() / counts.values[used])
    priors = (rarity / np.average(rarity, weights=counts.values[used]) if len(used) else rarity)[:, None]
    noise = max(float((folds.held * targets**2).sum() / max(folds.held.sum(), 1e-300)), 1e-12)
    weights, diagonal = folds.fitted / noise, matrix.power(2).T @ folds.fitted / noise
    best, scores, least = np.zeros((len(used), WIDTH)), np.zeros(targets.shape), np.inf
    for ridge in _RIDGES:
        precisions = ridge / noise / priors
        found = best + solve(
            lambda step, p=precisions: matrix.T @ (weights * (matrix @ step)) + p * step,  # type: ignore[misc]
            lambda slope, p=precisions: slope / (diagonal + p),  # type: ignore[misc]
            matrix.T @ (weights * (targets - scores)) - precisions * best,
        )
        if (loss := float((folds.held * (targets - (fitted := matrix @ found)) ** 2).sum())) >= least:
            break
        best, scores, least = found, fitted, loss
    token_weights = np.zeros(len(counts.keys))
    token_weights[used] = best[:, 0]
    return TextScore(counts, token_weights), scores[np.arange(len(scores)), folds.held.argmax(axis=1)]
