"""Naive Bayes on numbers, counts and categories.

Each family has a conjugate prior, centred on the column as a whole, and gives its predictive density:
Student's t for a normal, the negative binomial for a Poisson, and smoothed shares for categories. So a
state with few rows, or a column that is constant within a state, gives a wide density and not certainty.
Numbers that neither family could describe are binned, and a bin counts as a category does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from leastloss.jit.threads import kernel
from leastloss.models.base import Part, Terms
from leastloss.models.naive.student_t import StudentT, log_rise
from leastloss.models.preprocessing import CategoryCoder, Standardiser, add_levels, level_variances, log_chances
from leastloss.models.statistics.bins import Binned
from leastloss.models.statistics.sufficient import LARGEST_COUNT, ColumnStatistics, column_statistics
from leastloss.models.training_set import TrainingSet
from leastloss.tables import LARGEST_NUMBER, Column, Features
from leastloss.utils import Floats, Ints

# The priors are worth this many rows: of the column's mean, of a quarter of its variance, and of its rate.
_MEAN_ROWS, _VARIANCE_ROWS, _RATE_ROWS = 0.01, 1.0, 1.0
_PRIOR_VARIANCE = 0.25


@dataclass(frozen=True, eq=False)
class NaiveBayes(Part):
    """The predictive distributions of columns that are taken to be independent within each state."""

    is_naive = True

    scaler: Standardiser
    t_params: Floats
    """Each normal's predictive centre, scale and degrees of freedom: (3, n_states, n_normal_columns).

    They are in standard units.
    """
    count_columns: Ints
    """The indices of the Poisson columns: (n_count_columns,)."""
    gammas: Floats
    """The shape and rate of the gamma posterior of each Poisson mean: (2, n_states, n_count_columns)."""
    coder: CategoryCoder
    level_logs: Floats
    """The log probability of each level within its column: (n_states, n_levels)."""

    @classmethod
    def fit(cls, rows: TrainingSet) -> Self:
        """Return the model of all the rows' columns but their texts."""
        columns = rows.columns[: len(rows.cells)]
        stats = column_statistics(columns, list(rows.cells), rows.states, rows.weights, rows.state_count)
        return cls.of(columns, stats)

    @classmethod
    def of(cls, columns: Sequence[Column], stats: Sequence[ColumnStatistics]) -> Self:
        """Return the model that follows from the statistics of one or more columns, none of them text."""
        states, numbers = len(stats[0].blanks), {j: each.binned for j, each in enumerate(stats) if each.sums}
        bins = {j: each.bins for j, each in numbers.items() if each.bins}
        weights = {j: each.frequencies.sum(axis=0) for j, each in enumerate(stats) if each.frequencies is not None}
        coder, least = CategoryCoder.of(columns, bins, weights), 1 / LARGEST_NUMBER
        normal = {j: each for j, each in numbers.items() if stats[j].kind != "count" and each.spread >= least}
        counted = {j: _count_sums(each) for j, each in numbers.items() if stats[j].kind == "count"}
        centres, spreads = np.array([(each.centre, each.spread) for each in normal.values()]).reshape(-1, 2).T.copy()
        scaler = Standardiser(np.array(list(normal), np.int64), centres, spreads)
        t = _t_parameters(np.array([each.sums for each in normal.values()]).reshape(-1, 3, states).transpose(1, 2, 0))
        gammas = _gamma_posteriors(np.array(list(counted.values())).reshape(-1, 2, states).transpose(1, 2, 0))
        level_logs = log_chances(coder.chances(_level_counts(coder, stats)))
        return cls(scaler, t, np.array(list(counted), np.int64), gammas, coder, level_logs)

    def evidence(self, features: Features) -> Floats:
        numbers = self.coder.numbers(features.cells)
        total = self._student_t.log_density(numbers)
        if len(self.count_columns):
            add_negative_binomials(
                np.minimum(numbers[self.count_columns], LARGEST_COUNT, order="C"), self.gammas, total
            )
        if self.level_logs.size:
            add_levels(self.level_logs, self.coder.codes(features), total)
        return total

    def variances(self, features: Features, counts: Floats) -> Floats:
        """Return the variances by the delta method: each parameter's, times the squared slope of the evidence in it.

        With ν rows, a normal's mean has the variance σ² / ν, and its log σ has 1 / 2ν. After a events, the log of a
        Poisson mean has 1 / a.
        """
        numbers, total = self.coder.numbers(features.cells), np.zeros((len(counts), len(features)))
        for z, (centre, scale, dof) in zip(
            self.scaler(numbers), self.t_params.T.swapaxes(1, 2)[..., None], strict=True
        ):
            squared = ((z - centre) / scale) ** 2
            damping = (dof + 1) / (dof + squared)
            total += np.nan_to_num((damping**2 * squared + (damping * squared - 1) ** 2 / 2) / dof)
        for j, (shape, rate) in zip(self.count_columns, self.gammas.T.swapaxes(1, 2)[..., None], strict=True):
            x = np.minimum(numbers[j], LARGEST_COUNT)
            total += np.nan_to_num((x - shape / rate) ** 2 / (shape + x))
        add_levels(level_variances(np.exp(self.level_logs), counts), self.coder.codes(features), total)
        return total + self.coder.unseen_variances(features)

    def unseen_is_evidence(self, column: int) -> bool:
        return column in self.coder.open_columns

    def terms(self, features: Features) -> Terms:
        """Return the evidence of each known column alone."""
        columns, known = np.arange(len(features.is_known)), np.flatnonzero(features.is_known[: len(features.cells)])
        return {(j,): self.evidence(features.only(columns == j)) for j in known.tolist()}

    def is_valid(self, columns: Sequence[Column], states: int) -> bool:
        return (
            self.scaler.is_valid(len(self.coder.categories))
            and self.coder.is_valid(columns)
            and self.count_columns.tolist() == [j for j, column in enumerate(columns) if column.kind == "count"]
            and self.count_columns.dtype.kind == "i"
            and self.t_params.shape == (3, states, len(self.scaler.columns))
            and self.gammas.shape == (2, states, len(self.count_columns))
            and self.level_logs.shape == (states, self.coder.starts[-1])
            and bool((self.t_params[1:] > 0).all() and (self.gammas > 0).all())
        )

    @cached_property
    def _student_t(self) -> StudentT:
        return StudentT.of(self.scaler, *self.t_params)


def _t_parameters(sums: Floats) -> Floats:
    """Return the predictive centre, scale and degrees of freedom, under a normal-inverse-χ² prior at 0.

    `sums` holds Σ w, Σ w z and Σ w z². It and the result are (3, n_states, n_columns).
    """
    count, total, squares = sums
    rows, dof = count + _MEAN_ROWS, count + _VARIANCE_ROWS
    scatter = _VARIANCE_ROWS * _PRIOR_VARIANCE + np.maximum(squares - total**2 / rows, 0)
    return np.array([total / rows, np.sqrt(scatter / dof * (1 + 1 / np.maximum(rows, 1))), dof], order="C")


def _gamma_posteriors(sums: Floats) -> Floats:
    """Return each Poisson mean's posterior shape and rate, from Σ w and Σ w x: (2, n_states, n_columns)."""
    count, total = sums
    overall = (total.sum(axis=0) + 0.5) / (count.sum(axis=0) + 0.5)
    # One event at the column's rate, or a row's worth if events are rarer than that.
    prior_rows = _RATE_ROWS / np.maximum(overall, 1)
    return np.array([total + prior_rows * overall, count + prior_rows], order="C")


def _count_sums(column: Binned) -> Floats:
    """Return Σ w and Σ w x of a column of counts: (2, n_states)."""
    return np.array([column.sums[0], np.maximum(column.centre * column.sums[0] + column.spread * column.sums[1], 0)])


def _level_counts(coder: CategoryCoder, stats: Sequence[ColumnStatistics]) -> Floats:
    """Return the weight at each level: (n_states, n_levels)."""
    counts = np.zeros((len(stats[0].blanks), coder.starts[-1]))
    for j in np.flatnonzero(coder.sizes).tolist():
        present = stats[j].binned.counts if (frequencies := stats[j].frequencies) is None else frequencies
        if (coded := stats[j].code_weights) is not None:
            present = np.hstack([present, coded])
        counts[:, coder.starts[j] : coder.starts[j] + present.shape[1]] = present
        if coder.blank_is_evidence[j]:
            counts[:, coder.starts[j + 1] - 1] = stats[j].blanks
    return counts


@kernel
def add_negative_binomials(cells: Floats, gammas: Floats, sums: Floats) -> None:
    """Add to `sums`, (n_states, n_rows), the log probability of the counts in `cells`, (n_columns, n_rows).

    log p(x) = log Γ(a + x) - log Γ(a) - a log(1 + 1 / b) - x log(1 + b), less log x!, which all states share.
    Of many rows a is so large that rounding would swamp that difference of log Γ, so it has a form of its own.
    """
    for s in range(len(sums)):
        for j in range(len(cells)):
            shape, rate = gammas[0, s, j], gammas[1, s, j]
            height, per_event = -shape * np.log1p(1 / rate), np.log1p(rate)
            for i in range(cells.shape[1]):
                if cells[j, i] >= 0:
                    sums[s, i] += height + log_rise(shape, cells[j, i]) - cells[j, i] * per_event
