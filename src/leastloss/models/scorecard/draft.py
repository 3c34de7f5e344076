"""A scorecard while it is being fitted.

Each table is a sum of basis curves, and each coefficient has a normal prior. The penalty is therefore
stated as how large a line, a step or a pair's effect is expected to be.

K states have K - 1 scores, mapped to log odds by orthonormal contrasts Q. The prior is the same in every
direction, so the order of the states does not matter.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import helmert
from scipy.special import softmax

from leastloss import threads
from leastloss.arrays import Floats, Ints
from leastloss.blocks import add
from leastloss.models.calibration import log_shares
from leastloss.models.scorecard import kernels
from leastloss.models.scorecard.shape import Shape
from leastloss.models.training import Training

Slopes = tuple[float, Floats, Floats]
"""A log loss, and its gradient in the entries and in the intercept. All three add."""

_LOOKUPS_PER_BLOCK = 100_000  # fewer are not worth handing to a thread
_MOST_BLOCKS = 16


class Curve(IntEnum):
    """The sorts of basis curve. Those of one sort in one table share a prior."""

    LINE = 0
    STEP = 1
    LEVEL = 2
    CUT = 3
    PAIR = 4


@dataclass(frozen=True, eq=False)
class Term:
    """One table, as `basis @ coefficients`."""

    basis: Any
    """Entries by curves. Sparse only for very many categories, where each curve is one entry."""
    sorts: Ints
    spreads: Floats
    """Each coefficient's prior standard deviation."""
    coefficients: Floats
    """Curves by scores."""
    freedom: Floats
    """How far the rows, and not the prior, settle each curve: from 0 to the number of scores."""

    @classmethod
    def unfitted(cls, basis: Any, sorts: Ints, spreads: Floats, scores: int) -> Self:
        return cls(basis, sorts, spreads, np.zeros((len(sorts), scores)), np.zeros(len(sorts)))

    @property
    def table(self) -> Floats:
        return np.asarray(self.basis @ self.coefficients)


class Curvature(NamedTuple):
    """The log loss's second derivative in a row's scores, taken as `rows[i]` × V diag(`sizes`) Vᵀ."""

    rows: Floats
    sizes: Floats
    directions: Floats


@dataclass(frozen=True, eq=False)
class Draft:
    rows: Training
    shape: Shape
    terms: tuple[Term, ...]
    intercept: Floats
    positions: Floats
    """Of the rows."""

    def reshaped(self, shape: Shape, terms: list[Term]) -> Self:
        return replace(self, shape=shape, terms=tuple(terms), positions=shape.locate(self.rows.cells))

    @cached_property
    def signs(self) -> list[int]:
        """For each table: 1 or -1 if its one score must rise or fall with its column, and else 0."""
        favoured = [column.favours for column in self.rows.columns[: len(self.shape.axes)]]
        return [0 if state is None else 1 - 2 * state for state in favoured] + [0] * len(self.shape.pairs)

    @cached_property
    def contrasts(self) -> Floats:
        return contrasts(self.rows.state_count)

    @cached_property
    def scores(self) -> Floats:
        return self._scores_at(self.positions)

    def evidence(self, cells: Floats) -> Floats:
        """Of other rows, as states by rows."""
        return self.contrasts @ self._scores_at(self.shape.locate(cells)) - log_shares(self.rows.counts)[:, None]

    @cached_property
    def curvature(self) -> Curvature:
        """Each row's is w Qᵀ (diag p - p pᵀ) Q. They are given their own traces and one common form."""
        traces, total = curvature(self.scores, self.contrasts, self.rows.weights)
        sizes, directions = np.linalg.eigh(total / traces.sum())
        return Curvature(traces, np.maximum(sizes, 1e-9), directions)

    def residuals(self) -> tuple[Floats, Floats]:
        """Each row's gradient, as scores by rows, in units where one curvature serves for every score."""
        traces, sizes, directions = self.curvature
        gradient = self.scores.copy()
        kernels.score_residuals(gradient, self.contrasts, self.rows.states, self.rows.weights)
        # The floor keeps one row of a very rare state from outweighing all the others.
        sizes = sizes + 0.05 * sizes.mean()
        return (directions / np.sqrt(sizes / sizes.mean())).T @ gradient, traces * sizes.mean()

    @cached_property
    def entries(self) -> Floats:
        return self.shape.flatten([term.table for term in self.terms], len(self.intercept))

    def _scores_at(self, positions: Floats) -> Floats:
        return scores_at(self.shape, self.entries, self.intercept, positions)


def scores_at(shape: Shape, entries: Floats, intercept: Floats, positions: Floats) -> Floats:
    scores = np.repeat(intercept[:, None], positions.shape[1], axis=1)
    kernels.add_tables(entries, shape.layout, positions, 0, scores)
    return scores


def curvature(scores: Floats, contrasts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The trace of each row's curvature, and the sum of all rows' curvatures."""
    posterior = softmax(contrasts @ scores, axis=0)
    total = np.diag(posterior @ weights) - (posterior * weights) @ posterior.T
    return weights * (1 - (posterior**2).sum(axis=0) + 1e-12), contrasts.T @ total @ contrasts


def log_loss(
    shape: Shape,
    positions: Floats,
    states: Ints,
    weights: Floats,
    entries: Floats,
    intercept: Floats,
    contrasts: Floats,
) -> Slopes:
    rows, layout = len(states), shape.layout
    count = np.clip(rows * len(layout) * len(entries) // _LOOKUPS_PER_BLOCK, 1, _MOST_BLOCKS)

    def of_block(block: slice) -> Slopes:
        return kernels.log_loss(
            entries, intercept, layout, positions, block.start, contrasts, states[block], weights[block]
        )

    found: Slopes = reduce(add, threads.run(of_block, threads.blocks(rows, -(-rows // count) or 1) or [slice(0, 0)]))
    return found


def contrasts(states: int) -> Floats:
    """States by scores: orthonormal columns that each sum to 0."""
    return np.ascontiguousarray(helmert(states).T)
