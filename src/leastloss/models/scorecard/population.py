"""Fitting on more rows than memory holds, from a draft that was tuned on a sample of them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from leastloss import threads
from leastloss.arrays import Floats, Ints
from leastloss.models.calibration import log_shares
from leastloss.models.scorecard.draft import Draft, Slopes, curvature, log_loss, scores_at
from leastloss.models.scorecard.shape import Shape
from leastloss.models.scorecard.solver import minimise
from leastloss.models.training import Training
from leastloss.models.trials import Population

_MOST_PASSES = 30


class Binned(NamedTuple):
    """A block of rows, with each position rounded to about a thousandth of the way between two knots."""

    codes: Ints
    states: Ints
    weights: Floats | None

    @classmethod
    def of(cls, shape: Shape, rows: Training) -> Self:
        steps = _steps(shape)
        codes = np.empty(rows.cells.shape, np.uint16 if max(np.diff(shape.starts)) <= 2**16 else np.uint32)
        for some in threads.blocks(len(rows), 16_384):
            codes[:, some] = np.rint(Shape(shape.axes).locate(np.ascontiguousarray(rows.cells[:, some])) * steps)
        states = rows.states.astype(np.min_scalar_type(rows.state_count))
        return cls(codes, states, None if (rows.weights == 1).all() else rows.weights)

    def opened(self, shape: Shape) -> tuple[Floats, Ints, Floats]:
        weights = np.ones(len(self.states)) if self.weights is None else self.weights
        return shape.with_coarse(self.codes / _steps(shape)), self.states.astype(np.int64), weights


def fit_population(draft: Draft, population: Population) -> tuple[Draft, list[Floats]]:
    """The draft with the coefficients that are best on all rows, and the weight of those at each entry."""
    shape, contrasts = draft.shape, draft.contrasts
    shift = (log_shares(population.counts) - log_shares(draft.rows.counts)) @ contrasts
    draft = replace(draft, intercept=draft.intercept + shift)
    with population.blocks.map(partial(Binned.of, shape)).kept() as blocks:
        weights, traces, form = blocks.total(partial(_tallies, shape, draft.entries, draft.intercept, contrasts))

        def slopes(entries: Floats, intercept: Floats, contrasts: Floats) -> Slopes:
            found: Slopes = blocks.total(partial(_slopes, shape, entries, intercept, contrasts))
            return found

        return minimise(draft, slopes, list(traces), form, _MOST_PASSES), list(weights)


def _steps(shape: Shape) -> Floats:
    """How many codes each column has from one entry to the next."""
    return np.array([[max(2**16 // len(axis.coarse), 1)] for axis in shape.axes], float)


def _tallies(
    shape: Shape, entries: Floats, intercept: Floats, contrasts: Floats, block: Binned
) -> tuple[tuple[Floats, ...], tuple[Floats, ...], Floats]:
    positions, _, weights = block.opened(shape)
    traces, form = curvature(scores_at(shape, entries, intercept, positions), contrasts, weights)
    return tuple(shape.tally(positions, weights)), tuple(shape.tally(positions, traces)), form


def _slopes(shape: Shape, entries: Floats, intercept: Floats, contrasts: Floats, block: Binned) -> Slopes:
    return log_loss(shape, *block.opened(shape), entries, intercept, contrasts)
