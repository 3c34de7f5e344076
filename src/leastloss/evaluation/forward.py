"""Whether a table drifts along its rows' order, and what a test on the latest rows then says of the folds' figure."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from leastloss.datasets.value_codes import dense
from leastloss.evaluation.row_losses import RowLosses
from leastloss.evaluation.totals import figures, mean_loss
from leastloss.models.training_set import TrainingSet
from leastloss.utils import Floats, Ints

_FEWEST_CASES, _MOST_COLUMNS, _MOST_STATES = 100, 32, 5
# The chance of finding drift where there is none. Dated rows seldom stand quite still, so less evidence will do.
_FALSE_ALARMS, _FALSE_ALARMS_IF_DATED = 0.004, 0.2
# In standard errors: how much worse the forward loss must be to lead, without a sign of drift and with one.
_CLEARLY_WORSE, _WORSE_AND_DRIFTING = 2.5, 1.0


class Measurement(NamedTuple):
    """A policy's held-out losses in folds, forward in time, or both."""

    folds: RowLosses | None
    forward: RowLosses | None = None
    drifts: bool = False
    dated_by: str | None = None

    @property
    def leading(self) -> RowLosses:
        """The losses that new cases are likelier to have: the forward ones if they are clearly worse."""
        if self.folds is None or self.forward is None:
            (only,) = filter(None, (self.folds, self.forward))
            return only
        forward = figures(self.forward, {})
        margin = (forward.loss - forward.interval[0]) / 1.96 * (_WORSE_AND_DRIFTING if self.drifts else _CLEARLY_WORSE)
        return self.forward if forward.loss - mean_loss(self.folds) > margin else self.folds


def order_of_rows(training: TrainingSet) -> Floats | None:
    """Return the rows' numbers as times, (n_rows,), unless the table was sorted by its states or by a column."""
    states = training.states[np.sort(np.unique(training.clusters.codes, return_index=True)[1])]
    changes_by_chance = len(states) * (1 - ((np.bincount(states) / len(states)) ** 2).sum())
    if len(states) < _FEWEST_CASES or np.count_nonzero(np.diff(states)) < changes_by_chance / 2:
        return None
    if training.cases.max() > 1:  # a table of counts has lost the order of its cases
        return None
    for cells, categories in zip(training.cells, training.categories, strict=True):
        steps = np.diff(cells[~np.isnan(cells)])
        if steps.any() and len(steps) > len(cells) / 2:
            # A file that was sorted by hand has a few rows out of place.
            is_monotone = max((steps < 0).sum(), (steps > 0).sum()) >= 0.9 * np.count_nonzero(steps)
            if np.count_nonzero(steps) < categories if categories else is_monotone and _spans(cells[~np.isnan(cells)]):
                return None
    return np.arange(len(training), dtype=float)


def _spans(cells: Floats) -> bool:
    """Return whether a column's first and last tenths, of (n_rows,), lie apart, so that it is no cycle."""
    first, last = (
        np.quantile(part, [0.1, 0.9]) for part in (cells[: len(cells) // 10 + 1], cells[-len(cells) // 10 :])
    )
    return bool(first[1] < last[0] or last[1] < first[0])


def has_drift(
    held_out: RowLosses,
    training: TrainingSet,
    times: Floats,
    is_dated: bool,
    ranks: Floats | None = None,
    columns: Iterable[Floats] | None = None,
) -> bool:
    """Return whether the held-out rows change with time beyond chance. `times` is of the training set's rows.

    Each series gets a test for a trend, and a CUSUM test for any other change: without drift, the running sum of its
    deviations is a Brownian bridge, whose greatest size exceeds c with chance 2 exp(-2c²).
    If the state is a number, `ranks` say where each held-out row's lay in its belief, from 0 to 1: (n_rows,).
    `columns` are the held-out rows' `centred_ranks`, if those are at hand.
    """
    sample, moments = held_out.sample, dense(times[held_out.rows])
    (codes, is_one_case), weights = sample.clusters, sample.weights
    strata = sample.states if sample.stratified else np.zeros(len(weights), int)
    lateness = moments - np.average(moments, weights=weights)
    joined, alone = np.flatnonzero(is_one_case[codes]), weights * ~is_one_case[codes]
    sizes = np.maximum(np.bincount(strata, weights), 1e-300)

    def spread(terms: Floats) -> float:
        """Return the standard deviation of Σ weight × term."""
        by_cluster = np.bincount(codes[joined], weights[joined] * terms[joined])
        return float(np.sqrt((by_cluster**2).sum() + np.einsum("i,i,i", alone, terms, terms)))

    def p_value(series: Floats) -> float:
        deviations = series - (np.bincount(strata, weights * series) / sizes)[strata]
        if not (of_trend := spread(tilted := deviations * lateness)) > 1e-9 * spread(series * lateness):
            return 1
        cusum = np.abs(np.cumsum(np.bincount(moments, weights * deviations))).max() / spread(deviations)
        trend = abs(np.einsum("i,i", weights, tilted)) / of_trend
        return 2 * min(2 * math.exp(-2 * cusum**2), math.erfc(trend / math.sqrt(2)))

    outcomes, state = list(_outcomes(held_out)), sample.rates.argmax()
    errors = (sample.states == state) - held_out.simulated.posterior[state]
    if ranks is not None:
        errors = ranks - 0.5
        outcomes += [training.states[held_out.rows].astype(float), errors]
    # These say how each row's error would pull a column's slope in a linear model.
    pulls = (errors * each for each in (centred_ranks(training, held_out.rows) if columns is None else columns))
    families = [list(map(p_value, each)) for each in (outcomes, pulls)]
    least = min(min(each) * len(each) * len(families) for each in families if each)  # Bonferroni
    return least < (_FALSE_ALARMS_IF_DATED if is_dated else _FALSE_ALARMS)


def _outcomes(held_out: RowLosses) -> Iterator[Floats]:
    """Yield each row's loss and, for the commonest states, whether it is in that state and its posterior's error."""
    sample, posterior, loss = held_out.sample, held_out.simulated.posterior, held_out.incurred(held_out.by_policy)
    yield loss / max(np.abs(loss).max(), 1e-300)
    for state in np.argsort(-sample.rates, kind="stable")[: min(len(posterior) - 1, _MOST_STATES)]:
        yield (sample.states == state) * 1.0
        yield (sample.states == state) - posterior[state]


def centred_ranks(training: TrainingSet, rows: Ints) -> Iterator[Floats]:
    """Yield, for each number or flag, the ranks of these rows' cells less their mean: (n_rows,)."""
    numbers = [cells for cells, categories in zip(training.cells, training.categories, strict=True) if categories <= 2]
    for cells in numbers if len(numbers) <= _MOST_COLUMNS else ():
        ranks = dense(cells[rows])
        yield ranks - ranks.mean()
