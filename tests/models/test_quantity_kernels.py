"""The kernels and the solver of the model of a number, each against a plain twin."""

from itertools import product

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from leastloss.models.quantity import curves, growing, residuals
from leastloss.models.quantity.families import HUBER, LOG_SCALE, LOGISTIC, row_losses, weighted_derivatives
from leastloss.models.quantity.folds import FoldWeights
from leastloss.models.quantity.trees import Binner, ObliviousTrees


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("family", [HUBER, LOG_SCALE, LOGISTIC])
def test_gradients_are_those_of_the_losses(family, rng):
    scores, weights = rng.normal(0, 2, (200, 8)), rng.integers(0, 3, (200, 8)).astype(float)
    targets = rng.integers(0, 2, (200, 8)) * 1.0 if family == LOGISTIC else rng.exponential(size=(200, 8))
    gradients, curvatures = np.empty((2, 200, 8))
    weighted_derivatives(family, 0.7, targets, scores, weights, gradients, curvatures)
    below, above = (row_losses(family, 0.7, targets, scores + step) for step in (-1e-6, 1e-6))
    np.testing.assert_allclose(gradients, weights * (below - above) / 2e-6, atol=1e-5)
    np.testing.assert_array_equal(curvatures > 0, weights > 0)


def test_the_first_round_of_curves_is_ridge_regression(rng, monkeypatch):
    monkeypatch.setattr(curves, "_TOLERANCE", 1e-14)
    cells, targets = np.vstack([rng.normal(size=(4, 300)), rng.integers(0, 5, 300)]), rng.uniform(-1, 1, 300)
    weights = [np.ones(300), rng.integers(0, 3, 300) * 1.0]
    design = curves.Design.of(cells, [0, 0, 0, 0, 5], weights[0])
    found = curves.fit_curves(design, FoldWeights.of(weights, [np.zeros(300)] * 2), HUBER, targets, rounds=1)
    X = design.basis.curves(np.arange(len(design.prior_sds))).read(design.basis.layout, design.positions).T
    for fit, each in enumerate(weights):
        exact = np.linalg.solve(X.T * each @ X + np.diag(design.prior_sds**-2), X.T * each @ targets)
        np.testing.assert_allclose(found.scores[:, fit], X @ exact, atol=1e-6)


def test_bins_are_those_of_a_search(rng):
    edges, codes = np.sort(rng.normal(size=254)), rng.integers(-1, 3, 3000)
    cells = np.vstack([np.append(edges, rng.normal(size=2746)), codes])
    cells[:, ::7] = np.nan
    binner = Binner((edges, np.empty(0)), (np.empty(0, int), np.array([3, 1, 2])))
    expected = [1 + np.searchsorted(edges, cells[0]), np.array([3, 1, 2, 0])[codes]]
    np.testing.assert_array_equal(binner.bins(cells), np.where(np.isnan(cells), 0, expected))


def plain_leaves(conditions, bins):
    return sum(((low <= bins[j]) & (bins[j] <= high)) << level for level, (j, low, high) in enumerate(conditions))


def test_trees_add_their_leaves_and_their_terms_add_up(rng):
    bins = rng.integers(0, 256, (4, 2500)).astype(np.uint8)
    conditions = np.dstack([rng.integers(0, 4, (7, 3)), np.sort(rng.integers(0, 256, (7, 3, 2)))])
    trees, scores = ObliviousTrees(conditions, rng.normal(size=(7, 8)), rng.dirichlet(np.ones(8), 7)), np.zeros(2500)
    trees.add_to(scores, bins)
    plain = sum(values[plain_leaves(each, bins)] for each, values in zip(conditions, trees.values, strict=True))
    np.testing.assert_allclose(scores, plain)
    np.testing.assert_allclose(trees.terms(bins).sum(axis=0) + trees.mean, plain)


def test_two_conditions_that_act_only_together_share_the_effect():
    trees = ObliviousTrees(np.array([[[0, 1, 1], [1, 1, 1]]]), np.array([[0.0, 0, 0, 4]]), np.full((1, 4), 0.25))
    np.testing.assert_allclose(trees.terms(np.ones((2, 1), np.uint8)), 1.5)


def test_trees_grow_as_a_search_of_every_condition_would(rng):
    cells = np.vstack([rng.normal(size=(2, 400)), rng.integers(0, 5, 400)])
    targets, weights = np.tanh(cells[0] * cells[1] + (cells[2] == 2)), rng.uniform(0.5, 2, 400)
    cells[0, ::9] = np.nan
    binned = growing.BinnedFolds.of(cells, [0, 0, 5], targets, FoldWeights.of([weights], [0 * weights]))
    bins, scores, plain = binned.bins[0], np.zeros(400), np.zeros(400)
    trees = np.zeros((2, 3, 3), np.int64), np.zeros((2, 8)), np.zeros((2, 8))
    rows = bins, bins.T.copy(), targets, weights, scores
    growing._grow(rows, binned.starts, binned.candidates, (HUBER, 1.0, 0.5, 2.0), 1.0, 0, 2, trees)

    def sums(conditions):
        leaves = plain_leaves(conditions, bins)
        return np.bincount(leaves, weights * (targets - plain), 8), np.bincount(leaves, weights, 8) + 2

    def gain(conditions):
        gradients, curvatures = sums(conditions)
        return (gradients**2 / curvatures).sum()

    for conditions, values, shares in zip(*trees, strict=True):
        for level in range(3):
            best = max(gain([*conditions[:level], each]) for each in binned.candidates)
            assert gain(conditions[: level + 1]) == pytest.approx(best)
        np.testing.assert_allclose(values, 0.5 * np.divide(*sums(conditions)))
        np.testing.assert_allclose(shares, (sums(conditions)[1] - 2) / weights.sum(), atol=1e-12)
        plain += values[plain_leaves(conditions, bins)]
    np.testing.assert_allclose(scores, plain)


def test_tables_of_quantiles_are_read_and_inverted_bilinearly(rng):
    tables, places = np.sort(rng.normal(size=(3, residuals.NODES))), np.append(rng.uniform(0, 2, 48), [0, 2])
    nodes, (found, inverted) = rng.uniform(-5, residuals.NODES + 5, (4, 50)), np.empty((2, 4, 50))
    residuals.read_quantiles(tables, places, np.full(50, 3.0), np.full(50, 2.0), nodes, found)
    plain = RegularGridInterpolator((range(3), range(residuals.NODES)), tables, bounds_error=False, fill_value=None)
    for level, row in product(range(4), range(50)):
        assert found[level, row] == pytest.approx(3 + 2 * plain([places[row], nodes[level, row]])[0])
    residuals.find_nodes(tables, places, (found - 3) / 2, inverted)
    np.testing.assert_allclose(inverted, nodes, atol=1e-6)
