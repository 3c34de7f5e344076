"""A scorecard while it is being fitted.

Each table is a sum of basis curves, and each coefficient has a normal prior. The penalty is therefore
stated as how large a line, a step or a pair's effect is expected to be.

K states have K - 1 scores, mapped to log odds by orthonormal contrasts Q. The prior is the same in every
direction, so the order of the states does not matter.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import helmert
from scipy.special import softmax

from leastloss.arrays import Floats, Ints
from leastloss.models.calibration import log_shares
from leastloss.models.scorecard import kernels
from leastloss.models.scorecard.shape import Shape
from leastloss.models.training import Training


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
        weights, posterior = self.rows.weights, softmax(self.contrasts @ self.scores, axis=0)
        traces = weights * (1 - (posterior**2).sum(axis=0) + 1e-12)
        total = np.diag(posterior @ weights) - (posterior * weights) @ posterior.T
        sizes, directions = np.linalg.eigh(self.contrasts.T @ total @ self.contrasts / traces.sum())
        return Curvature(traces, np.maximum(sizes, 1e-9), directions)

    def residuals(self) -> tuple[Floats, Floats]:
        """Each row's gradient, as scores by rows, in units where one curvature serves for every score."""
        traces, sizes, directions = self.curvature
        gradient = self.scores.copy()
        kernels.score_residuals(gradient, self.contrasts, self.rows.states, self.rows.weights)
        # The floor keeps one row of a very rare state from outweighing all the others.
        sizes = sizes + 0.05 * sizes.mean()
        return (directions / np.sqrt(sizes / sizes.mean())).T @ gradient, traces * sizes.mean()

    def _scores_at(self, positions: Floats) -> Floats:
        scores = np.repeat(self.intercept[:, None], positions.shape[1], axis=1)
        entries = self.shape.flatten([term.table for term in self.terms], len(self.intercept))
        kernels.add_tables(entries, self.shape.layout, positions, 0, scores)
        return scores


def contrasts(states: int) -> Floats:
    """States by scores: orthonormal columns that each sum to 0."""
    return np.ascontiguousarray(helmert(states).T)
