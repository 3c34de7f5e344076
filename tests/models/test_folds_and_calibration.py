from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from leastloss.models.calibration import Calibration, CalibrationPrior, fit_calibration
from leastloss.models.cross_validation import make_folds
from leastloss.models.training_set import Clusters, TrainingSet
from leastloss.tables.features import Features
from leastloss.tables.schema import Column


def training(cells, states, weights=None):
    weights = np.ones(len(states)) if weights is None else np.array(weights, float)
    return TrainingSet(
        (Column("x", "number"),) * len(cells), Features(np.array(cells, float)), np.array(states), 2, weights
    )


def every_fold(rows):
    return np.array(make_folds(rows, np.inf, 0))


@pytest.fixture
def wide():
    rng = np.random.default_rng(0)
    rows = training(np.tile(rng.normal(size=(4, 100)), 3), np.tile(np.arange(100) < 20, 3).astype(int))
    return replace(rows, found_clusters=Clusters(np.arange(300) % 100, np.ones(100, bool)))


def test_clusters_stay_together_and_states_are_balanced(wide):
    held = every_fold(wide)
    np.testing.assert_array_equal(held.sum(axis=0), 1)
    np.testing.assert_array_equal(held[:, :100], held[:, 200:])
    np.testing.assert_array_equal(held @ wide.states, 12)


def test_counts_are_shared_among_the_folds():
    held = every_fold(training([[0, 0, 1, 1]], [0, 1, 0, 1], [630, 9, 70, 291]))
    np.testing.assert_allclose(held.sum(axis=0), [630, 9, 70, 291])
    assert (np.ptp(held, axis=0) <= 1 + 1e-9).all()


def test_folds_ignore_units_and_the_order_of_columns_and_states(wide):
    other = replace(wide, features=Features(wide.cells[::-1] * -3 + 1), states=1 - wide.states)
    np.testing.assert_array_equal(every_fold(other), every_fold(wide))


def test_groups_stay_together(wide):
    held = every_fold(replace(wide, found_clusters=Clusters(np.arange(300) // 10, np.ones(30, bool))))
    assert (np.ptp(held.reshape(5, 30, 10), axis=2) == 0).all()


def test_the_latest_fifth_is_held_out_and_a_moment_is_not_split(wide):
    times = np.random.default_rng(1).permutation(300) // 7
    (held,) = every_fold(replace(wide, found_clusters=None, times=times.astype(float)))
    assert times[held > 0].min() > times[held == 0].max()
    assert held.sum() == pytest.approx(60, abs=4)


def test_a_cluster_that_spans_the_cut_in_time_serves_only_one_side(wide):
    rows = replace(wide, times=np.arange(300) // 100.0)
    (held,) = every_fold(rows)
    rest = rows.less(held)
    assert (set(rows.times[held > 0]), set(rest.times)) == ({2}, {0, 1})
    assert set(rows.clusters.codes[held > 0]).isdisjoint(rest.clusters.codes)
    assert held.sum() + len(rest) / 2 == 100


@pytest.mark.parametrize(("rows", "slope", "tolerance"), [(50_000, 1 / 3, 0.01), (3, 1, 0.15)])
def test_calibration_undoes_overconfidence_unless_rows_are_few(rows, slope, tolerance):
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 1.5, rows)
    states = (rng.random(rows) < expit(log_odds)).astype(int)
    found = fit_calibration(
        [np.array([0 * log_odds, 3 * log_odds])], states, np.ones(rows), CalibrationPrior([1], 0.15, 0.15, [False])
    )
    assert found.slopes[0] == pytest.approx(slope, abs=tolerance)


@pytest.mark.parametrize("states", [2, 3, 12])
@pytest.mark.parametrize("asinh_slope", [0.0, 0.4])
def test_one_row_is_calibrated_as_it_is_in_a_batch(states, asinh_slope):
    rng = np.random.default_rng(states)
    calibration = Calibration(
        slopes=np.array([0.7]), asinh_slopes=np.array([asinh_slope]), shift=rng.normal(size=states)
    )
    evidence = rng.normal(0, 20, (states, 50))
    alone = np.hstack([calibration.__call__([evidence[:, [i]]]) for i in range(50)])
    np.testing.assert_allclose(alone, calibration.__call__([evidence]), rtol=1e-14, atol=1e-14)
