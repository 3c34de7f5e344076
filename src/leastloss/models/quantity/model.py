"""A fitted model of a state that is a number."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np

from leastloss.jit import threads
from leastloss.jit.simd import widened
from leastloss.models.boosting import Trees
from leastloss.models.quantity.beliefs import QuantityBeliefs
from leastloss.models.quantity.copula import DRAWS, Copula
from leastloss.models.quantity.predictors import LEVEL, WEEKDAY, Predictors
from leastloss.models.quantity.residuals import LEVELS, NODES, ResidualShapes, quadrature, rising
from leastloss.models.quantity.support import Support
from leastloss.models.quantity.transform import PowerTransform
from leastloss.models.quantity.trees import Binner, ObliviousTrees
from leastloss.models.scorecard.kernels import PADDING
from leastloss.models.scorecard.layout import Axis, TableLayout
from leastloss.models.scorecard.shapley import SplitCurves
from leastloss.tables import Column, Features, Texts
from leastloss.utils import Flags, Floats, Ints

CENTRE, SPREAD, FIRST_HEAP = range(3)
"""The scores: the transformed state's centre, the log of a factor on its scale, and the log odds of each heap."""
_POINTS_PER_DRAW, _CELLS_AT_ONCE, _MOST_ROWS_AT_ONCE = 32, 1_000_000, 128


@dataclass(frozen=True, eq=False)
class Score:
    """One score, but for its curves: intercept + curves + trees + slope × forecast, pooled with a forest."""

    intercept: float
    trees: ObliviousTrees
    forest: Trees | None = None
    """LightGBM's trees, which give the whole score on their own."""
    forest_share: float = 0.0
    slope: float = 0.0
    """The slope on the transformed first predictor, if that is another system's forecast."""


@dataclass(frozen=True)
class ScoreLimits:
    """How far the scores may go. On a log scale effects multiply, and a row with many extremes would run off."""

    greatest_centre: float
    least_spread: float
    greatest_spread: float
    least_forecast: float


@dataclass(frozen=True, eq=False)
class QuantityModel:
    """A model that gives each row a belief about a number, from a few scores that are sums over its columns."""

    name: str
    columns: tuple[Column, ...]
    predictors: Predictors
    layout: TableLayout
    curves: Floats
    """The layout's tables in each score, each with a mean of 0 over the training rows: (n_entries, n_scores)."""
    is_learned: Ints
    """1 for each entry of the predictors' own tables that training can speak of. A cell at any other is unknown."""
    binner: Binner
    scores: tuple[Score, ...]
    support: Support
    transform: PowerTransform
    residuals: ResidualShapes
    limits: ScoreLimits
    copula: Copula
    marginal: Floats
    """The chance of each heap and of the rest, and then the rest's transformed quantiles: (n_heaps + 1 + NODES,)."""

    def belief(self, features: Features) -> QuantityBeliefs:
        """Return the belief of each row. Unknown columns, and cells of which nothing was learned, are averaged over."""
        cells = self.predictors.cells(features)
        widening = self.predictors.drift.log_widening(features) + np.zeros(len(features))
        beliefs, unknown = self.belief_at(self.scores_of(cells), widening), self.unknown(features, cells)
        if not len(rows := np.flatnonzero(unknown.any(axis=0))):
            return beliefs
        mixed, heaps = np.tile(self.marginal, (len(rows), 1)), len(beliefs.chances)
        partly = np.flatnonzero(~unknown[:, rows].all(axis=0))
        for part in threads.slices(len(partly), self.rows_at_once):
            some = rows[partly[part]]
            scores = self.scores_of(self.filled(cells[:, some], unknown[:, some]))
            mixed[partly[part]] = _mixtures(self.belief_at(scores, np.repeat(widening[some], DRAWS)))
        # Such a row gets a table of its own.
        beliefs.places[rows] = len(beliefs.shapes) + np.arange(len(rows))
        beliefs.centres[rows], beliefs.scales[rows], beliefs.chances[:, rows] = 0, 1, mixed[:, :heaps].T
        return replace(beliefs, shapes=np.vstack([beliefs.shapes, rising(mixed[:, heaps:])]))

    def terms(self, features: Features) -> dict[tuple[int, ...], Floats]:
        """Return each row's mean less `typical_mean`, as a sum of terms in the state's own unit: each (n_rows,).

        The key (j,) is column j's curve, with its share of the pairs' tables and of the trees. The key () is the part
        of no known column: that of the unknown ones, of a forest, and of the time since training.
        """
        cells = self.predictors.cells(features)
        unknown, by_predictor = self.unknown(features, cells), self._terms(cells)
        rows = np.flatnonzero(unknown.any(axis=0))
        for some in (rows[part] for part in threads.slices(len(rows), self.rows_at_once)):
            drawn = self._terms(self.filled(cells[:, some], unknown[:, some]))
            by_predictor[:, some] = drawn.reshape(len(cells), -1, DRAWS).mean(axis=2) * ~unknown[:, some]
        terms: dict[tuple[int, ...], Floats] = {}
        for column, term in zip(self.predictors.sources, by_predictor, strict=False):
            if features.is_known[column]:
                terms[column,] = terms.get((column,), 0) + term
        return terms | {(): self.belief(features).mean() - self.typical_mean - sum(terms.values())}

    @cached_property
    def typical_mean(self) -> float:
        """The mean of a row whose scores are all at their averages. The `terms` are measured from it."""
        return float(self.belief_at(self._typical[:, None]).mean()[0])

    def effects(self, column: int) -> dict[str, tuple[Floats, Floats]]:
        """Return a column's curves, by the part of it that each reads: its values, and the mean state at each.

        The values are knots, or codes of categories, and then NaN if a blank is evidence. The mean is the partial
        dependence, which is taken over the other columns as they were in training.
        """
        nothing, curves = np.zeros((len(self.layout.axes), 1)), {}
        others = self.filled(nothing, nothing == 0)
        for k in np.flatnonzero(np.equal(self.predictors.sources, column)).tolist():
            axis, is_learned = (
                self.layout.axes[k],
                self.is_learned[self.layout.starts[k] : self.layout.starts[k + 1] - 1] > 0,
            )
            values = np.append(np.arange(axis.missing) if axis.knots is None else axis.knots, np.nan)[is_learned]
            means = np.empty(len(values))
            for part in threads.slices(len(values), self.rows_at_once):
                cells = np.tile(others, len(values[part]))
                cells[k] = np.repeat(values[part], DRAWS)
                means[part] = self.belief_at(self.scores_of(cells)).mean().reshape(-1, DRAWS).mean(axis=1)
            curves[self.predictors.parts[k]] = values, means
        return curves

    def reads_weekday(self, column: int) -> bool:
        """Return whether the model reads the day of the week of a column of dates."""
        return (column, WEEKDAY) in zip(self.predictors.sources, self.predictors.parts, strict=True)

    def unseen_is_evidence(self, column: int) -> bool:
        """Return whether a category that training never saw counts as a rare one. Otherwise it is averaged over."""
        sources = self.predictors.sources
        return column in sources and bool(self.is_learned[self.layout.starts[sources.index(column) + 1] - 1])

    def unfamiliar(self, text: int, texts: Texts) -> Flags:
        """Return which texts of the text column with this index are unlike any in training: (n_rows,)."""
        return self.predictors.texts[text].counts.unfamiliar(texts)

    def scores_of(self, cells: Floats) -> Floats:
        """Return the scores, (n_scores, n_rows), of predictors that are all known: (n_predictors, n_rows)."""
        totals = self.layout.scores(self._entries, cells).T[: len(self.scores)].copy()
        bins = self.binner.bins(cells) if any(len(score.trees) for score in self.scores) else None
        for total, score in zip(totals, self.scores, strict=True):
            total += score.intercept + (score.slope * self._forecasts(cells) if score.slope else 0)
            if bins is not None:
                score.trees.add_to(total, bins)
            if score.forest is not None:
                total += score.forest_share * (score.forest.evidence(Features(cells))[0] - total)
        return totals

    def belief_at(self, scores: Floats, widening: Floats | float = 0.0) -> QuantityBeliefs:
        """Return the beliefs that follow from these scores, (n_scores, n_rows), with a log factor on their scales."""
        limits, knots = self.limits, self.residuals.knots
        centres = np.minimum(scores[CENTRE], limits.greatest_centre)
        places = np.interp(centres, knots, np.arange(len(knots)))
        log_scales = np.interp(centres, knots, self.residuals.log_scales) + scores[SPREAD].clip(
            limits.least_spread, limits.greatest_spread
        )
        chances = np.ones((len(scores) - FIRST_HEAP + 1, len(centres)))
        for chance, log_odds in zip(chances, scores[FIRST_HEAP:], strict=False):  # each among what the earlier leave
            chance[:] = chances[-1] / (1 + np.exp(-log_odds.clip(-30, 30)))
            chances[-1] -= chance
        shapes, scales = self.residuals.quantiles, np.exp(log_scales + widening)
        return QuantityBeliefs(self.support, self.transform, shapes, places, centres, scales, chances)

    def unknown(self, features: Features, cells: Floats) -> Flags:
        """Return which of the predictors' `cells` are to be averaged over: (n_predictors, n_rows)."""
        unknown = unlearned(self.layout, self.is_learned, cells)
        for line, j, part in zip(unknown, self.predictors.sources, self.predictors.parts, strict=False):
            line |= not features.is_known[j] and part != LEVEL
        return unknown

    def filled(self, cells: Floats, unknown: Flags) -> Floats:
        """Return `DRAWS` copies of each row of predictors, with those that are `unknown` drawn from the others."""
        return self.copula.filled(cells, self.binner.bins(np.ascontiguousarray(cells)), unknown)

    @property
    def rows_at_once(self) -> int:
        """The number of rows whose draws may be held at once."""
        return min(max(_CELLS_AT_ONCE // (DRAWS * len(self.layout.axes)), 1), _MOST_ROWS_AT_ONCE)

    def is_valid(self, columns: Sequence[Column]) -> bool:
        """Return whether arrays read from a file suit these columns. Kernels do not check bounds."""
        if not (self.predictors.is_valid(columns) and self.support.is_valid()):
            return False
        categories, heaps = self.predictors.categories(columns), len(self.support.heaps)
        as_columns = [Column("", "category" if count else "number", ("",) * count) for count in categories]
        return (
            (len(self.layout.axes), self.layout.crosses) == (len(categories), ())
            and all(0 <= a < b < len(categories) for a, b in self.layout.pairs)
            and all(map(Axis.is_valid, self.layout.axes, categories))
            and self.curves.shape == (self.layout.starts[-1], len(self.scores)) == (len(self.curves), heaps + 2)
            and self.is_learned.shape == (self.layout.starts[len(categories)],)
            and self.marginal.shape == (heaps + 1 + NODES,)
            and bool(np.isfinite(astuple(self.limits)).all())
            and all(score.trees.is_valid(len(categories)) for score in self.scores)
            and all(score.forest is None or score.forest.is_valid(as_columns, 1) for score in self.scores)
            and all(np.isfinite([score.intercept, score.forest_share, score.slope]).all() for score in self.scores)
            and self.binner.is_valid(categories)
            and self.copula.is_valid(categories)
            and self.transform.is_valid()
            and self.residuals.is_valid()
        )

    def _forecasts(self, cells: Floats) -> Floats:
        return transformed_forecasts(self.transform, cells[0], self.limits.least_forecast)

    def _terms(self, cells: Floats) -> Floats:
        """Return each predictor's part of the mean, shaped as `cells`, where all cells are known. Forests are left out.

        The scores move from their averages to the row's own one at a time, in order and in reverse. What each does
        to the mean is shared among the predictors in proportion to their parts of that score.
        """
        positions, bins = self.layout.locate(cells), self.binner.bins(cells)
        weights = np.tile(np.eye(len(self.scores)), (len(self.layout.members), 1))
        parts = self._split_curves.by_column(positions, weights).swapaxes(0, 1)
        for own, score in zip(parts, self.scores, strict=True):
            own += score.trees.terms(bins)
            own[0] += score.slope * self._forecasts(cells) if score.slope else 0
        moves, count = parts.sum(axis=1), len(self.scores)
        moves[np.abs(moves) < 1e-9] = 1e-9  # parts that cancel still have a slope
        before = np.tri(count + 1, count, -1)[:, :, None]
        forward, backward = (
            np.diff([self.belief_at(self._typical[:, None] + moves * moved).mean() for moved in path], axis=0)
            for path in (before, 1 - before)
        )
        return np.asarray(np.einsum("sn,spn->pn", (forward - backward) / 2 / moves, parts))

    @cached_property
    def _split_curves(self) -> SplitCurves:
        """The tables by predictor. Draws with nothing known stand for the training rows."""
        nothing = np.zeros((len(self.layout.axes), 1))
        draws = self.layout.locate(self.filled(nothing, nothing == 0))
        shares = self.layout.scatter(draws, np.full((DRAWS, 1), 1 / DRAWS))[:, 0]
        return SplitCurves.of(self.layout, self.layout.split(self.curves), shares)

    @cached_property
    def _typical(self) -> Floats:
        return np.array([score.intercept + score.trees.mean for score in self.scores])

    @cached_property
    def _entries(self) -> Floats:
        return widened(self.curves, PADDING)


def transformed_forecasts(transform: PowerTransform, forecasts: Floats, least: float) -> Floats:
    """Return forecasts, (n_rows,), on the scale of the centre. A blank is 0, and none counts as less than `least`."""
    return np.nan_to_num(transform.forward(np.maximum(forecasts, least)))


def unlearned(layout: TableLayout, is_learned: Ints, cells: Floats) -> Flags:
    """Return which cells, (n_predictors, n_rows), fall on an entry that `is_learned`, (n_entries,), does not mark."""
    found = np.isnan(cells)
    for line, column, axis, start in zip(found, cells, layout.axes, layout.starts, strict=False):
        own = is_learned[start : start + axis.missing + 2] == 0
        if axis.knots is None and own[:-2].any():  # an unseen category is -1, and so reads the last entry
            line[:] = own[np.where(line, axis.missing, column).astype(np.intp)]
        else:
            line &= own[-2]
            line |= column < 0 if axis.knots is None and own[-1] else False
    return found


def _mixtures(draws: QuantityBeliefs) -> Floats:
    """Return the even mixture of each `DRAWS` beliefs in turn, as `QuantityModel.marginal` holds one: (n_rows, ...).

    Each draw gives some of its quantiles, at levels that no other draw has, and those are pooled.
    """
    count = len(draws) // DRAWS
    # An odd stride deals the levels out without regard to the draws' order.
    dealt = (
        np.arange(_POINTS_PER_DRAW)[:, None] * DRAWS
        + (np.arange(DRAWS) + 13 * np.arange(_POINTS_PER_DRAW)[:, None]) * 79 % DRAWS
    )
    nodes, weights = (each[dealt] for each in quadrature(dealt.size))
    points = draws.transformed(np.tile(nodes, count)).reshape(-1, count, DRAWS)
    chances, quantiles = draws.chances.reshape(-1, count, DRAWS), np.empty((count, NODES))
    weights = weights / weights.sum(axis=0)
    for row in range(count):
        order = np.argsort(own := points[:, row].ravel())
        shares = (weights * (chances[-1, row] + 1e-300)).ravel()[order]
        quantiles[row] = np.interp(LEVELS, (np.cumsum(shares) - shares / 2) / shares.sum(), own[order])
    return np.hstack([chances.mean(axis=2).T, quantiles])
