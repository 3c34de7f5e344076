"""Fitting a `QuantityModel`: the support, the transform, the scores, and then the shape of held-out residuals."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from leastloss.jit import threads
from leastloss.models.cross_validation import FOLDS
from leastloss.models.quantity.blanks import blind_to_blanks
from leastloss.models.quantity.copula import Copula
from leastloss.models.quantity.curves import Design, FittedCurves, fit_curves
from leastloss.models.quantity.derive import learn_predictors
from leastloss.models.quantity.families import HUBER, HUBER_BEND, LOG_SCALE, LOGISTIC, row_losses
from leastloss.models.quantity.folds import WIDTH, FoldWeights, effective_cases, in_standard_order
from leastloss.models.quantity.forest import pool_with_forest
from leastloss.models.quantity.growing import BinnedFolds, boost
from leastloss.models.quantity.model import (
    QuantityModel,
    Score,
    ScoreLimits,
    transformed_forecasts,
    unlearned,
)
from leastloss.models.quantity.residuals import ResidualShapes, predictive_quantiles
from leastloss.models.quantity.structure import elaborated
from leastloss.models.quantity.support import Support
from leastloss.models.quantity.transform import PowerTransform, weighted_quantiles, winsorised
from leastloss.models.quantity.trees import ObliviousTrees
from leastloss.models.registry import ModelSpec
from leastloss.models.training_set import TrainingSet
from leastloss.tables import ENOUGH_BLANKS, LARGEST_NUMBER
from leastloss.utils import Flags, Floats, Ints

_ENOUGH_HELD_OUT = 4000
_ROWS_TO_TRANSFORM, _FEWEST_TO_TRANSFORM = 5000, 8
_POWERS, _LEAST_GAIN = (0.5, 0.25, 0.0), 0.25  # the latter over no transform, in nats per √rows
_KNOT_LEVELS = [0.005, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.995]
_VOUCHED = 0.002  # the share of held-out spreads at each end, beyond which none is trusted
_LEAST_SCALE = 1e-6
_FEWEST_UNSEEN = 50
_FEWEST_TO_WEIGH, _LEAST_VARIATION, _MOST_VARIATION = 200, 0.4, 1.5  # the latter two in the log of a scale
_FEWEST_FOR_SPREAD, _CAPPED_SQUARE = 40, 16.0  # the latter in squares of the scale


@dataclass(frozen=True, eq=False)
class _Sample:
    """Some rows in every form that fitting a score needs."""

    cells: Floats
    categories: list[int]
    design: Design
    binned: BinnedFolds
    folds: FoldWeights
    interacts: bool
    """Whether there may be pairs and trees."""

    def take(self, rows: Ints, folds: FoldWeights | None = None) -> Self:
        """Return only these rows, with their own weights or with other `folds`."""
        if folds is None and len(rows) == self.cells.shape[1]:
            return self
        design, binned = self.design.take(rows), self.binned.take(rows)
        return replace(
            self, cells=self.cells[:, rows], design=design, binned=binned, folds=folds or self.folds.take(rows)
        )


class _FittedScore(NamedTuple):
    score: Score
    """The score, with an intercept that leaves out the curves' means."""
    curves: Floats
    """The entries of the curves: (n_entries,)."""
    folds: FoldWeights
    """The fits that were carried through to the end."""
    held_out: Floats
    """The score at each of `folds.held_out`: (n_held_out,)."""
    in_sample: Floats
    """The score of the same rows in the fit to all of them: (n_held_out,)."""


def fit_quantity(spec: ModelSpec, rows: TrainingSet, clock: int | None = None) -> QuantityModel:
    """Return the model of the rows' `values`. Their `states` are bands of those, by which folds are stratified.

    `clock` is the index of the column that holds the rows' `times`, if any does.
    """
    with threads.serial_blas():
        return _fit(spec, in_standard_order(rows), clock)


def _fit(spec: ModelSpec, rows: TrainingSet, clock: int | None) -> QuantityModel:
    values = rows.values
    assert values is not None
    weights, cases, folds = rows.weights, effective_cases(rows), FoldWeights.cross_validating(rows)
    ranks, support = _normal_scores(values, weights), Support.fit(values, cases, spec.reads_scores)
    # Another system's forecast follows the level itself, which curves in a forward test could not.
    predictors, cells = learn_predictors(replace(rows, times=None) if spec.reads_scores else rows, folds, ranks, clock)
    categories = predictors.categories(rows.columns)
    design, binned = Design.of(cells, categories, weights), BinnedFolds.of(cells, categories, ranks, folds)
    sample = _Sample(cells, categories, design, binned, folds, all(column.interacts for column in rows.columns))
    rest = np.flatnonzero(~np.isin(values, support.heaps))

    transform = _choose_transform(sample.take(rest), values[rest], support, spec.reads_scores)
    least_forecast = -LARGEST_NUMBER if transform.power == 1 else float(values[rest].min())
    forecasts = transformed_forecasts(transform, cells[0, rest], least_forecast) if spec.reads_scores else None
    sample, centre = _fit_centre(spec, sample, rest, transform.forward(values[rest]), forecasts)
    jittered = transform.forward(support.jittered(values[rest]))
    spread, residuals, vouched = _fit_spread(spec, sample.take(rest), centre, jittered, cases[rest])
    heaps = [_fit_heap(spec, sample, values, support.heaps[: k + 1]) for k in range(len(support.heaps))]

    fitted, layout, shares = (centre, spread, *heaps), sample.design.basis.layout, sample.design.shares(weights)
    curves = np.column_stack([each.curves for each in fitted])
    means = np.add.reduceat(shares[:, None] * curves, layout.starts[:-1])
    intercepts = (means.sum(axis=0) + [each.score.intercept for each in fitted]).tolist()
    is_learned = _learned_entries(sample.design, shares * weights.sum())
    hidden = [k for k, j in enumerate(predictors.sources) if rows.columns[j].unknown_if_blank]
    is_learned[layout.starts[1:][hidden] - 2] = 0
    is_linear = transform.power == 1 or spec.reads_scores
    greatest_centre = LARGEST_NUMBER if is_linear else float(min(centre.in_sample.max(initial=0), jittered.max()))
    chances = np.array([*(weights @ (values == heap) for heap in support.heaps), weights[rest].sum()]) / weights.sum()
    model = QuantityModel(
        name=spec.name,
        columns=rows.columns,
        predictors=predictors,
        layout=layout,
        curves=curves - np.repeat(means, np.diff(layout.starts), axis=0),
        is_learned=is_learned,
        binner=binned.binner,
        scores=tuple(replace(each.score, intercept=at) for each, at in zip(fitted, intercepts, strict=True)),
        support=support,
        transform=transform,
        residuals=residuals,
        limits=ScoreLimits(greatest_centre, float(vouched[0]), float(vouched[1]), least_forecast),
        copula=Copula.fit(cells, binned.bins[0], categories, unlearned(layout, is_learned, cells), weights),
        marginal=np.append(chances, predictive_quantiles(jittered, weights[rest], cases[rest].sum())),
    )
    return blind_to_blanks(model, cells, weights) if np.isnan(cells[hidden]).any() else model


def _fit_centre(
    spec: ModelSpec, sample: _Sample, rows: Ints, targets: Floats, forecasts: Floats | None
) -> tuple[_Sample, _FittedScore]:
    """Return the sample with any cuts and pairs in its design, and the centre of some of its rows.

    `targets` is (n_rows_given,), as are any `forecasts`, on which the centre then has a slope.
    """
    own = sample.take(rows)
    slopes = np.zeros(WIDTH) if forecasts is None else _slopes(forecasts, targets, own.folds)
    offsets = 0.0 if forecasts is None else forecasts[:, None] * slopes
    curves = fit_curves(own.design, own.folds, HUBER, targets, offsets)
    residuals, weights = np.zeros((2, sample.cells.shape[1]))
    residuals[rows] = ((targets - curves.scores[:, 0]) / curves.noise).clip(-HUBER_BEND, HUBER_BEND)
    weights[rows], starts = own.folds.weights, own.design.basis.layout.starts[:-1]
    strengths = np.add.reduceat(own.design.shares(weights[rows]) * own.design.entries(curves.coefficients) ** 2, starts)
    design = elaborated(sample.design, sample.cells, residuals, weights, strengths, sample.interacts)
    if design is not sample.design:
        own = (sample := replace(sample, design=design)).take(rows)
        curves = fit_curves(own.design, own.folds, HUBER, targets, offsets)
    centre = _completed(spec, own, HUBER, targets, _reweighted(own, targets, offsets, curves))
    return sample, centre._replace(score=replace(centre.score, slope=float(slopes[0])))


def _reweighted(sample: _Sample, targets: Floats, offsets: Floats | float, curves: FittedCurves) -> FittedCurves:
    """Return the curves refitted with less weight on the rows whose spread is wide, if it plainly varies.

    Where curves cannot follow the truth, those weights would give up the wide rows for the narrow. Held-out rows show
    that, and the curves then stay as they are.
    """
    folds, held = sample.folds, sample.folds.held_out
    if len(targets) < _FEWEST_TO_WEIGH:
        return curves
    sizes = np.abs(targets - curves.scores[np.arange(len(targets)), folds.held.argmax(axis=1)]) / curves.noise
    whole = FoldWeights.of([folds.weights], [np.zeros(len(targets))])
    logs = fit_curves(sample.design, whole, LOG_SCALE, np.maximum(sizes, 1e-3)).scores[:, 0]
    logs -= np.average(logs, weights=folds.weights)
    if np.average(logs**2, weights=folds.weights) < _LEAST_VARIATION**2:
        return curves
    precisions = np.exp(-2 * logs.clip(-_MOST_VARIATION, _MOST_VARIATION))
    weighted = folds.times(precisions / np.average(precisions, weights=folds.weights))
    refitted = fit_curves(sample.design, weighted, HUBER, targets, offsets)._replace(noise=curves.noise)
    before, after = (
        row_losses(HUBER, curves.noise, targets[held[0]], each.scores[held]) for each in (curves, refitted)
    )
    is_worse = (after - before) @ folds.held[held] > np.sqrt((after - before) ** 2 @ folds.held[held])
    return curves if is_worse else refitted


def _fit_heap(spec: ModelSpec, sample: _Sample, values: Floats, heaps: Floats) -> _FittedScore:
    """Return the log odds of the last of these heaps, among the rows whose values, (n_rows,), are at no earlier one."""
    own = sample.take(rows := np.flatnonzero(~np.isin(values, heaps[:-1])))
    targets, weights = (values[rows] == heaps[-1]).astype(float), own.folds.weights
    start = float(np.log(weights @ targets) - np.log(weights @ (1 - targets)))
    fitted = _completed(spec, own, LOGISTIC, targets, fit_curves(own.design, own.folds, LOGISTIC, targets, start))
    return fitted._replace(score=replace(fitted.score, intercept=start))


def _completed(spec: ModelSpec, sample: _Sample, family: int, targets: Floats, curves: FittedCurves) -> _FittedScore:
    """Return the score of some curves, with trees on what they leave of the targets, (n_rows,), and any forest."""
    few, forest, share = sample.folds.first(_ENOUGH_HELD_OUT), None, 0.0
    trees, scores = ObliviousTrees.none(), curves.scores
    if sample.interacts and not spec.reads_scores:
        trees, scores = boost(sample.binned, few, family, targets, curves)
    if spec.needs_lightgbm and family != LOG_SCALE:
        columns = sample.cells, sample.categories
        forest, share, scores = pool_with_forest(*columns, few, family, targets, scores, curves.noise)
    folds, entries = few if len(trees) or forest else sample.folds, sample.design.entries(curves.coefficients)
    return _FittedScore(
        Score(0.0, trees, forest, share), entries, folds, scores[folds.held_out], scores[folds.held_out[0], 0]
    )


def _fit_spread(
    spec: ModelSpec, sample: _Sample, centre: _FittedScore, targets: Floats, cases: Floats
) -> tuple[_FittedScore, ResidualShapes, Floats]:
    """Return the score of the spread, the shapes, and the range of that score, (2,), from held-out residuals.

    `targets` and `cases` are (n_rows,). The scale is first a curve of the centre, and the columns then add to its log.
    The shapes are of residuals over scales that were fitted without them too.
    """
    rows, folds, centres = centre.folds.held_out[0], centre.folds.of_held_out(), centre.held_out
    if not len(rows):  # a lone row, of which the support is a point
        rows, folds, centres = np.arange(len(targets)), sample.folds, np.zeros(len(targets))
    residuals, weights = targets[rows] - centres, folds.weights
    sizes = np.abs(residuals - weighted_quantiles(residuals, weights, [0.5])[0])
    unit = max(float(np.average(winsorised(sizes, weights, 0.05), weights=weights)), _LEAST_SCALE)
    sizes = np.maximum(sizes / unit, 1e-3) if weights.sum() >= _FEWEST_FOR_SPREAD else np.ones(len(rows))
    knots = np.unique(weighted_quantiles(centres, weights, _KNOT_LEVELS).round(9))
    along = Design.of(centres.clip(knots[0], knots[-1])[None].round(9), [0], weights)
    by_centre = fit_curves(along, folds, LOG_SCALE, sizes)
    at_knots = replace(along, positions=along.basis.layout.locate(knots[None])).scores(by_centre.coefficients)
    offsets = np.column_stack([np.interp(centres, knots, each) for each in at_knots.T])
    own = sample.take(rows, folds)
    spread = _completed(spec, own, LOG_SCALE, sizes, fit_curves(own.design, folds, LOG_SCALE, sizes, offsets))
    # Trees may have been tried on only some folds. The shapes are then of those folds' rows.
    held = spread.folds.held_out
    kept, log_scales = (held[0], spread.held_out) if len(held[0]) else (np.arange(len(rows)), 0.0)
    row_cases = (cases / sample.folds.weights)[rows] * weights
    scaled = residuals[kept] / (unit * np.exp(log_scales))
    own_scaled = (targets[rows] - centre.in_sample)[kept] / (unit * np.exp(log_scales)) if len(held[0]) else scaled
    unit *= _narrowing(scaled, own_scaled, weights[kept])
    shapes = ResidualShapes.fit(
        knots, at_knots[:, 0] + np.log(unit), centres[kept], scaled, weights[kept], row_cases[kept]
    )
    spreads = log_scales - offsets[held] if len(held[0]) else np.zeros(len(rows))
    return spread, shapes, weighted_quantiles(spreads, weights[kept], [_VOUCHED, 1 - _VOUCHED])


def _narrowing(held_out: Floats, in_sample: Floats, weights: Floats) -> float:
    """Return the ratio of the whole fit's errors on new rows to those of a fold's. The arrays are (n_rows,).

    Half of the gap between held-out and in-sample squared error is the variance of the fit. The whole fit has the
    fold's rows too, and so that much less of it.
    """
    held, own = (float(weights @ np.minimum(each**2, _CAPPED_SQUARE)) for each in (held_out, in_sample))
    if not held or weights.sum() < _FEWEST_FOR_SPREAD:
        return 1.0
    return float(np.sqrt(1 - max(1 - own / held, 0) / 2 / FOLDS))


def _choose_transform(sample: _Sample, values: Floats, support: Support, evens_spread: bool) -> PowerTransform:
    """Return the transform under which curves give the values, (n_rows,), the greatest likelihood.

    Residuals may have any shape, and have a scale for each quarter of the fitted values. So the choice is of the scale
    on which effects add, and is little swayed by skew, or by a spread that grows with the centre. If it `evens_spread`,
    they have one scale, which then also holds beyond the range of the rows.
    """
    weights, step = sample.folds.weights, support.step
    least, median = float(values.min()), float(weighted_quantiles(values, weights, [0.5])[0])
    plain = PowerTransform.standardising(1.0, median, values, weights)
    if len(values) < _FEWEST_TO_TRANSFORM or least == values.max():
        return plain
    below = least - max((median - least) / 10, step) if median > least or step else least - plain.unit / 10
    origins = [0.0] * (least > 0) + [below] * (least <= 0 or below > median / 2)
    rows = np.arange(0, len(values), -(-len(values) // _ROWS_TO_TRANSFORM))
    values, weights = winsorised(support.jittered(values[rows]), weights[rows], 0.002), weights[rows]
    powers = [PowerTransform.standardising(power, origin, values, weights) for origin in origins for power in _POWERS]
    options, targets = [plain, *powers], np.zeros((len(rows), WIDTH))
    targets[:, : len(options)] = np.transpose([each.forward(values) for each in options])
    folds = FoldWeights.of([weights] * len(options), [0 * weights] * len(options))
    levels = [] if evens_spread else [0.25, 0.5, 0.75]
    fitted, likelihoods = fit_curves(sample.design.take(rows), folds, HUBER, targets, rounds=1).scores, []
    for option, own, scores in zip(options, targets.T, fitted.T, strict=False):
        quarters = np.searchsorted(weighted_quantiles(scores.round(9), weights, levels), scores.round(9))
        sizes, totals = np.bincount(quarters, weights * np.abs(own - scores)), np.bincount(quarters, weights)
        scales = (sizes + 10 * sizes.sum() / totals.sum()) / (totals + 10) + _LEAST_SCALE
        entropy = _entropy((own - scores) / scales[quarters], weights)
        likelihoods.append(weights @ (option.log_slope(values) - entropy) - totals @ np.log(scales))
    likelihoods[0] += _LEAST_GAIN * np.sqrt(weights.sum())
    return options[int(np.argmax(likelihoods))]


def _entropy(residuals: Floats, weights: Floats) -> float:
    """Return the entropy of some residuals, (n_rows,), up to a constant: the mean log of the gaps between quantiles."""
    count = int(np.sqrt(len(residuals)) / 2) + 2
    levels = np.linspace(0, 1, count + 1).clip(0.2 / count, 1 - 0.2 / count)
    return float(np.log(np.diff(weighted_quantiles(residuals, weights, levels)) + _LEAST_SCALE).mean())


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
    """Return 1 for each entry of the columns' own tables of which the rows can speak, from the weight at each.

    They can speak of any number, of a category that they have, and of a blank that they have a few times. If they have
    many categories only once, those were unseen in their folds, and so speak for all unseen ones.
    """
    layout = design.basis.layout
    learned: list[Flags] = []
    for axis, own in zip(layout.axes, layout.split(counts), strict=False):
        has_rare = axis.knots is None and np.count_nonzero((own[:-2] > 0) & (own[:-2] < 1.5)) >= _FEWEST_UNSEEN
        is_seen = (own[:-2] > 0) | has_rare | (axis.knots is not None)
        learned.append(np.append(is_seen, [own[-2].round(9) >= ENOUGH_BLANKS, has_rare]))
    return np.concatenate(learned).astype(np.int64)
