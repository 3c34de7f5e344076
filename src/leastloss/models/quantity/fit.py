"""Fitting a `QuantityModel`: the support, the transform, the scores, and then the shape of held-out residuals."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from leastloss.jit import threads
from leastloss.models.quantity.copula import Copula
from leastloss.models.quantity.curves import Design, fit_curves
from leastloss.models.quantity.derive import learn_predictors
from leastloss.models.quantity.families import HUBER, LOG_SCALE, LOGISTIC
from leastloss.models.quantity.folds import WIDTH, FoldWeights
from leastloss.models.quantity.forest import pool_with_forest
from leastloss.models.quantity.growing import BinnedFolds, Boosted, boost
from leastloss.models.quantity.model import QuantityModel, Score, transformed_forecasts, unlearned
from leastloss.models.quantity.residuals import ResidualShapes
from leastloss.models.quantity.support import Support
from leastloss.models.quantity.transform import PowerTransform, weighted_quantiles, winsorised
from leastloss.models.quantity.trees import ObliviousTrees
from leastloss.models.registry import ModelSpec
from leastloss.models.scorecard.basis import CurveKind
from leastloss.models.scorecard.kernels import PADDING
from leastloss.models.training_set import TrainingSet
from leastloss.tables import ENOUGH_BLANKS, LARGEST_NUMBER
from leastloss.utils import Floats, Ints

_ENOUGH_HELD_OUT = 4000
_ROWS_TO_TRANSFORM, _FEWEST_TO_TRANSFORM = 5000, 8
_POWERS, _LEAST_GAIN = (0.5, 0.25, 0.0), 2.0  # the latter in nats, over no transform
_KNOT_LEVELS = [0.005, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.995]
_VOUCHED = 0.002  # the share of held-out spreads at each end, beyond which none is trusted
_LEAST_SCALE = 1e-6


@dataclass(frozen=True, eq=False)
class _Sample:
    """Some rows in every form that fitting a score needs."""

    cells: Floats
    categories: list[int]
    design: Design
    binned: BinnedFolds
    folds: FoldWeights

    def take(self, rows: Ints, folds: FoldWeights | None = None) -> Self:
        """Return only these rows, with their own weights or with other `folds`."""
        if folds is None and len(rows) == self.cells.shape[1]:
            return self
        design, binned = self.design.take(rows), self.binned.take(rows)
        return type(self)(self.cells[:, rows], self.categories, design, binned, folds or self.folds.take(rows))


class _FittedScore(NamedTuple):
    score: Score
    """The score, whose intercept is still in the curves."""
    curves: Floats
    """The entries of the curves: (n_entries,)."""
    folds: FoldWeights
    """The fits that were carried through to the end."""
    held_out: Floats
    """The score at each of `folds.held_out`: (n_held_out,)."""


def fit_quantity(spec: ModelSpec, rows: TrainingSet, clock: int | None = None) -> QuantityModel:
    """Return the model of the rows' `values`. Their `states` are bands of those, by which folds are stratified.

    `clock` is the index of the column that holds the rows' `times`, if any does.
    """
    assert rows.values is not None
    with threads.serial_blas():
        return _fit(spec, rows, rows.values, clock)


def _fit(spec: ModelSpec, rows: TrainingSet, values: Floats, clock: int | None) -> QuantityModel:
    weights, cases, folds = rows.weights, rows.cases, FoldWeights.cross_validating(rows)
    ranks = _normal_scores(values, weights)
    predictors, cells = learn_predictors(rows, folds, ranks, clock)
    categories = predictors.categories(rows.columns)
    design, binned = Design.of(cells, categories, weights), BinnedFolds.of(cells, categories, ranks, folds)
    sample, support = _Sample(cells, categories, design, binned, folds), Support.fit(values, cases, spec.reads_scores)

    left, heaps, chances = np.arange(len(rows)), [], [1.0]
    for heap in support.heaps:
        share = float(np.average(is_heap := values[left] == heap, weights=weights[left]))
        fitted = _fit_score(
            spec, sample.take(left), LOGISTIC, is_heap.astype(float), start := np.log(share / (1 - share))
        )
        heaps.append(fitted._replace(score=replace(fitted.score, intercept=float(start))))
        left, chances = left[~is_heap], [*chances[:-1], chances[-1] * share, chances[-1] * (1 - share)]
    rest, values, cases = sample.take(left), values[left], cases[left]
    transform = _choose_transform(rest, values, support.step)
    least_forecast = -LARGEST_NUMBER if transform.power == 1 else float(values.min())
    targets, jittered = transform.forward(values), transform.forward(support.jittered(values))
    if spec.reads_scores:
        forecasts = transformed_forecasts(transform, rest.cells[0], least_forecast)
        slopes = _slopes(forecasts, targets, rest.folds)
        centre = _fit_score(spec, rest, HUBER, targets, forecasts[:, None] * slopes)
        centre = centre._replace(score=replace(centre.score, slope=float(slopes[0])))
    else:
        centre = _fit_score(spec, rest, HUBER, targets)
    spread, residuals = _fit_spread(spec, rest, centre, jittered, cases)

    layout, shares = design.basis.layout, design.by_entry(folds.fitted)[:-PADDING, 0] / weights.sum()
    curves = np.column_stack([each.curves for each in (centre, spread, *heaps)])
    means = np.add.reduceat(shares[:, None] * curves, layout.starts[:-1])
    scores = tuple(
        replace(each.score, intercept=each.score.intercept + float(mean))
        for each, mean in zip((centre, spread, *heaps), means.sum(axis=0), strict=True)
    )
    is_learned = _learned_entries(design, shares * weights.sum())
    copula = Copula.fit(cells, binned.bins[0], categories, unlearned(layout, is_learned, cells), weights)
    vouched = (
        weighted_quantiles(spread.held_out, spread.folds.held[spread.folds.held_out], [_VOUCHED, 1 - _VOUCHED])
        if len(spread.held_out)
        else np.zeros(2)
    )
    marginal = ResidualShapes.fit(np.zeros(1), np.zeros(1), 0 * jittered, jittered, weights[left], cases).quantiles[0]
    return QuantityModel(
        name=spec.name,
        columns=rows.columns,
        predictors=predictors,
        layout=layout,
        curves=curves - np.repeat(means, np.diff(layout.starts), axis=0),
        is_learned=is_learned,
        binner=binned.binner,
        scores=scores,
        support=support,
        transform=transform,
        residuals=residuals,
        limits=np.append(vouched, least_forecast),
        copula=copula,
        marginal=np.concatenate([chances, marginal]),
    )


def _fit_score(
    spec: ModelSpec, sample: _Sample, family: int, targets: Floats, offsets: Floats | float = 0.0
) -> _FittedScore:
    """Return a score fitted to the targets, (n_rows,): curves, then trees on what they leave, and then any forest."""
    curves, few = (
        fit_curves(sample.design, sample.folds, family, targets, offsets),
        sample.folds.first(_ENOUGH_HELD_OUT),
    )
    trees, scores = Boosted(ObliviousTrees.none(), curves.scores)
    if not spec.reads_scores:
        trees, scores = boost(sample.binned, few, family, targets, curves)
    forest, share = None, 0.0
    if spec.needs_lightgbm and family != LOG_SCALE:
        forest, share, scores = pool_with_forest(
            sample.cells, sample.categories, few, family, targets, scores, curves.noise
        )
    folds = few if len(trees) or forest else sample.folds
    entries = sample.design.basis.entries(curves.coefficients[:, :-1])[:-PADDING, 0]
    return _FittedScore(Score(0.0, trees, forest, share), entries, folds, scores[folds.held_out])


def _fit_spread(
    spec: ModelSpec, sample: _Sample, centre: _FittedScore, targets: Floats, cases: Floats
) -> tuple[_FittedScore, ResidualShapes]:
    """Return the score of the spread, and the shapes, from the held-out residuals of these targets: (n_rows,).

    The scale is first a curve of the centre, and the columns then add to its log. The shapes are of residuals over
    scales that were fitted without them too.
    """
    rows, folds, centres = centre.folds.held_out[0], centre.folds.of_held_out(), centre.held_out
    if not len(rows):  # a lone row, of which the support is a point
        rows, folds, centres = np.arange(len(targets)), sample.folds, np.zeros(len(targets))
    residuals, weights = targets[rows] - centres, folds.weights
    sizes = np.abs(residuals - weighted_quantiles(residuals, weights, [0.5])[0])
    unit = max(float(np.average(winsorised(sizes, weights, 0.05), weights=weights)), _LEAST_SCALE)
    sizes = np.maximum(sizes / unit, 1e-3)
    knots = np.unique(weighted_quantiles(centres, weights, _KNOT_LEVELS).round(9))
    along = Design.of(centres.clip(knots[0], knots[-1])[None].round(9), [0], weights)
    by_centre = fit_curves(along, folds, LOG_SCALE, sizes)
    at_knots = replace(along, positions=along.basis.layout.locate(knots[None])).scores(by_centre.coefficients)
    offsets = np.column_stack([np.interp(centres, knots, each) for each in at_knots.T])
    spread = _fit_score(spec, sample.take(rows, folds), LOG_SCALE, sizes, offsets)
    # Trees may have been tried on only some folds. The shapes are then of those folds' rows.
    held = spread.folds.held_out
    kept, log_scales = (held[0], spread.held_out) if len(held[0]) else (np.arange(len(rows)), 0.0)
    row_cases = (cases / sample.folds.weights)[rows] * weights
    scaled = residuals[kept] / (unit * np.exp(log_scales))
    shapes = ResidualShapes.fit(
        knots, at_knots[:, 0] + np.log(unit), centres[kept], scaled, weights[kept], row_cases[kept]
    )
    return spread._replace(held_out=spread.held_out - offsets[held]), shapes


def _choose_transform(sample: _Sample, values: Floats, step: float) -> PowerTransform:
    """Return the transform under which curves give the values, (n_rows,), the greatest likelihood.

    Residuals are taken to be Laplace's, with a scale for each quarter of the fitted values. So the choice is of the
    scale on which effects add, and is little swayed by a spread that grows with the centre.
    """
    weights = sample.folds.weights
    least, median = float(values.min()), float(weighted_quantiles(values, weights, [0.5])[0])
    plain = PowerTransform.standardising(1.0, median, values, weights)
    if len(values) < _FEWEST_TO_TRANSFORM or least == values.max():
        return plain
    below = least - max((median - least) / 10, step) if median > least or step else least - plain.unit / 10
    origins = [0.0] * (least > 0) + [below] * (least <= 0 or below > median / 2)
    rows = np.arange(0, len(values), -(-len(values) // _ROWS_TO_TRANSFORM))
    values, weights = winsorised(values[rows], weights[rows], 0.002), weights[rows]
    powers = [PowerTransform.standardising(power, origin, values, weights) for origin in origins for power in _POWERS]
    options, targets = [plain, *powers], np.zeros((len(rows), WIDTH))
    targets[:, : len(options)] = np.transpose([each.forward(values) for each in options])
    folds = FoldWeights.of([weights] * len(options), [0 * weights] * len(options))
    fitted, likelihoods = fit_curves(sample.design.take(rows), folds, HUBER, targets, rounds=1).scores, []
    for option, own, scores in zip(options, targets.T, fitted.T, strict=False):
        quarters = np.searchsorted(weighted_quantiles(scores.round(9), weights, [0.25, 0.5, 0.75]), scores.round(9))
        sizes, totals = np.bincount(quarters, weights * np.abs(own - scores)), np.bincount(quarters, weights)
        scales = (sizes + 10 * sizes.sum() / totals.sum()) / (totals + 10) + _LEAST_SCALE
        likelihoods.append(weights @ option.log_slope(values) - totals @ np.log(scales))
    likelihoods[0] += _LEAST_GAIN
    return options[int(np.argmax(likelihoods))]


def _normal_scores(values: Floats, weights: Floats) -> Floats:
    """Return the normal score of each value's middle rank, with a mean of 0 and a variance of 1: (n_rows,)."""
    codes = np.unique(values, return_inverse=True)[1]
    shares = np.bincount(codes, weights) / weights.sum()
    scores = ndtri((np.cumsum(shares) - shares / 2).clip(1e-9, 1 - 1e-9))
    scores -= shares @ scores
    return np.asarray((scores / (np.sqrt(shares @ scores**2) or 1))[codes])


def _slopes(forecasts: Floats, targets: Floats, folds: FoldWeights) -> Floats:
    """Return each fit's slope of the targets on the forecasts, both (n_rows,): (WIDTH,). It is never below 0."""
    shares = folds.fitted / np.maximum(folds.fitted.sum(axis=0), 1e-300)
    x, y = (winsorised(each, folds.weights, 0.01) for each in (forecasts, targets))
    variances, covariances = (x * x) @ shares - (x @ shares) ** 2, (x * y) @ shares - (x @ shares) * (y @ shares)
    return np.asarray(covariances.clip(0) / np.maximum(variances * (1 + 1 / len(x)), 1e-9))


def _learned_entries(design: Design, counts: Floats) -> Ints:
    """Return 1 for each entry of which the rows can speak, and else 0, from the weight at each: (n_entries,).

    They can speak of any number, of a category that they have, and of a blank that they have a few times. If they have
    many rare categories, they can speak of all others too.
    """
    basis, learned = design.basis, []
    for k, (axis, own) in enumerate(zip(basis.layout.axes, basis.layout.split(counts), strict=True)):
        has_rare = bool((basis.kinds[basis.owners == k] == CurveKind.CUT).any())
        learned += [(own[:-2] > 0) | has_rare | (axis.knots is not None), [own[-2].round(9) >= ENOUGH_BLANKS, has_rare]]
    return np.concatenate(learned).astype(np.int64)
