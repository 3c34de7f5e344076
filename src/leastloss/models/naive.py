"""Naive Bayes on numbers, counts and categories, from statistics that add.

Each family has a conjugate prior, centred on the column as a whole, and gives its predictive density:
Student's t for a normal, the negative binomial for a Poisson, and smoothed shares for categories. So a
state with few rows, or a column that is constant within a state, gives a wide density and not certainty.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma
from typing import ClassVar, Self

import numpy as np

from leastloss import threads
from leastloss.arrays import Floats, Ints
from leastloss.models.levels import Levels, add_levels, log_chances
from leastloss.models.training import Training
from leastloss.models.units import Units
from leastloss.tables.rows import Rows
from leastloss.tables.schema import Column
from leastloss.threads import kernel

# The priors are worth this many rows: of the column's mean, of a quarter of its variance, and of its rate.
_MEAN_ROWS, _VARIANCE_ROWS, _RATE_ROWS = 0.01, 1.0, 1.0
_PRIOR_VARIANCE = 0.25
_BLOCK_ROWS = 16_384
_LARGEST_COUNT = 1e12


@dataclass(frozen=True, eq=False)
class Naive:
    sort: ClassVar[str] = "naive"

    units: Units
    moments: Floats
    """Σ w, Σ w z and Σ w z² of each normal column in its units: 3 by states by columns."""
    counted: Ints
    """The Poisson columns."""
    totals: Floats
    """Σ w, Σ w x and Σ w x² of those."""
    levels: Levels
    tallies: Floats
    """States by levels."""

    @classmethod
    def fit(cls, training: Training) -> Self:
        kinds, states = [column.kind for column in training.columns], training.state_count
        units = Units.of(training, [j for j, kind in enumerate(kinds) if kind in ("number", "date")])
        counted, levels = (
            np.array([j for j, kind in enumerate(kinds) if kind == "count"], np.int64),
            Levels.of(training.columns),
        )

        def statistics(block: slice) -> tuple[Floats, Floats, Floats]:
            cells, truth, weights = training.cells[:, block], training.states[block], training.weights[block]
            codes = levels.codes(Rows(cells))
            return (
                power_sums(np.ascontiguousarray(units(cells)), truth, weights, states),
                power_sums(np.minimum(cells[counted], _LARGEST_COUNT, order="C"), truth, weights, states),
                np.array([levels.tally(codes[:, own], weights[own]) for own in np.equal.outer(range(states), truth)]),
            )

        parts = threads.run(statistics, threads.blocks(len(training), _BLOCK_ROWS))
        moments, totals, tallies = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        return cls(units, moments, counted, totals, levels, tallies)

    def evidence(self, rows: Rows) -> Floats:
        total = np.zeros((len(self.tallies), len(rows)))
        add_students(np.ascontiguousarray(self.units(rows.cells)), *self.students, total)
        add_negative_binomials(np.minimum(rows.cells[self.counted], _LARGEST_COUNT, order="C"), *self.gammas, total)
        add_levels(self.level_logs, self.levels.codes(rows), total)
        return total

    def fits(self, columns: Sequence[Column], states: int) -> bool:
        width = len(self.levels.categories)
        return (
            self.units.fits(width)
            and Levels.of(columns).categories == self.levels.categories
            and len(self.levels.blank_is_evidence) == width
            and self.counted.tolist() == [j for j, column in enumerate(columns) if column.kind == "count"]
            and self.counted.dtype.kind == "i"
            and self.moments.shape == (3, states, len(self.units.columns))
            and self.totals.shape == (3, states, len(self.counted))
            and self.tallies.shape == (states, self.levels.starts[-1])
        )

    @cached_property
    def students(self) -> tuple[Floats, Floats, Floats]:
        """Each normal's predictive centre, scale and degrees of freedom, under a normal-inverse-χ² prior at 0."""
        count, total, squares = self.moments
        rows, freedom = count + _MEAN_ROWS, count + _VARIANCE_ROWS
        scatter = _VARIANCE_ROWS * _PRIOR_VARIANCE + np.maximum(squares - total**2 / rows, 0)
        return total / rows, np.sqrt(scatter / freedom * (1 + 1 / np.maximum(rows, 1))), freedom

    @cached_property
    def gammas(self) -> tuple[Floats, Floats]:
        """The shape and rate of each Poisson mean's posterior."""
        count, total, _ = self.totals
        overall = (total.sum(axis=0) + 0.5) / (count.sum(axis=0) + 0.5)
        # One event at the column's rate, or a row's worth if events are rarer than that.
        prior_rows = _RATE_ROWS / np.maximum(overall, 1)
        return total + prior_rows * overall, count + prior_rows

    @cached_property
    def level_logs(self) -> Floats:
        overall = self.levels.shares(self.tallies.sum(axis=0))
        return log_chances(np.array([self.levels.smoothed(line, overall) for line in self.tallies]))


@kernel
def power_sums(cells: Floats, states: Ints, weights: Floats, state_count: int) -> Floats:
    sums = np.zeros((3, state_count, len(cells)))
    for j in range(len(cells)):
        for i in range(len(states)):
            cell = cells[j, i]
            if not np.isnan(cell):
                sums[0, states[i], j] += weights[i]
                sums[1, states[i], j] += weights[i] * cell
                sums[2, states[i], j] += weights[i] * cell * cell
    return sums


@kernel
def add_students(cells: Floats, centres: Floats, scales: Floats, freedoms: Floats, sums: Floats) -> None:
    """log t(x) = log Γ((ν + 1) / 2) - log Γ(ν / 2) - log(σ √(ν π)) - (ν + 1) / 2 × log(1 + z² / ν)"""
    for s in range(len(sums)):
        for j in range(len(cells)):
            freedom, centre = freedoms[s, j], centres[s, j]
            width, power = scales[s, j] ** 2 * freedom, (freedom + 1) / 2
            height = lgamma(power) - lgamma(freedom / 2) - np.log(np.pi * width) / 2
            for i in range(cells.shape[1]):
                if not np.isnan(cells[j, i]):
                    sums[s, i] += height - power * np.log1p((cells[j, i] - centre) ** 2 / width)


@kernel
def add_negative_binomials(cells: Floats, shapes: Floats, rates: Floats, sums: Floats) -> None:
    """log p(x) = log Γ(a + x) - log Γ(a) - a log(1 + 1 / b) - x log(1 + b), less log x!, which all states share."""
    for s in range(len(sums)):
        for j in range(len(cells)):
            shape, per_event = shapes[s, j], np.log1p(rates[s, j])
            height = -lgamma(shape) - shape * np.log1p(1 / rates[s, j])
            for i in range(cells.shape[1]):
                if cells[j, i] >= 0:
                    sums[s, i] += height + lgamma(shape + cells[j, i]) - cells[j, i] * per_event
