"""Each kernel beside a plain twin."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator
from scipy.optimize import approx_fprime, minimize
from scipy.special import log_softmax

from leastloss.models.scorecard import kernels, solver
from leastloss.models.scorecard.columns import outline
from leastloss.models.scorecard.draft import Draft, contrasts
from leastloss.models.scorecard.scorecard import Scorecard
from leastloss.models.scorecard.shape import Axis, Shape
from leastloss.models.training import Training
from leastloss.tables.rows import Rows
from leastloss.tables.schema import Column

ROWS, STATES = 1300, 3


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    axes = [Axis(np.sort(rng.normal(size=n)), np.r_[np.linspace(0, 5, n), 6, 7]) for n in (1, 2, 7, 33)]
    shape = Shape((*axes, Axis(None, np.array([2.0, 0, 1, 6, 7]))), ((2, 3), (1, 4)))
    cells = np.vstack([rng.normal(size=(4, ROWS)), rng.integers(-1, 3, ROWS)])
    cells[3, :35] = [*axes[3].knots, 1e200, -np.inf]
    cells[rng.random(cells.shape) < 0.05] = np.nan
    return shape, tuple(rng.normal(size=(size, STATES)) for size in np.diff(shape.starts)), cells


def plain_positions(axis, cells):
    if axis.knots is None:
        found = np.where(cells < 0, axis.missing + 1, cells)
    else:
        found = np.interp(cells, axis.knots, np.arange(axis.missing))
    return np.where(np.isnan(cells), axis.missing, found)


def plain_sum(shape, tables, cells):
    def read(table, positions):
        return np.interp(positions, np.arange(len(table)), table)

    positions = list(map(plain_positions, shape.axes, cells))
    total = sum(np.array([read(line, at) for line in table.T]) for table, at in zip(tables, positions, strict=False))
    for pair, table in zip(shape.pairs, tables[len(positions) :], strict=True):
        surface = RegularGridInterpolator([np.arange(8)] * 2, table.reshape(8, 8, -1))
        total += surface(np.column_stack([read(shape.axes[j].coarse, positions[j]) for j in pair])).T
    return total


def test_evidence(case):
    shape, tables, cells = case
    expected = plain_sum(*case)
    np.testing.assert_allclose(Scorecard(shape, tables, None).evidence(Rows(cells)), expected - expected[0], atol=1e-12)


def test_log_loss_and_its_gradient(case):
    shape, tables, cells = case
    rng, q = np.random.default_rng(1), contrasts(STATES)
    tables = [table[:, :2] for table in tables]
    states, weights, intercept = rng.integers(0, STATES, ROWS), rng.random(ROWS), np.array([0.3, -1])

    def plain(tables, intercept):
        scores = plain_sum(shape, tables, cells) + intercept[:, None]
        return -log_softmax(q @ scores, axis=0)[states, np.arange(ROWS)] @ weights

    loss, by_entry, by_intercept = kernels.log_loss(
        shape.flatten(tables, 2), intercept, shape.layout, shape.locate(cells), 0, q, states, weights
    )
    assert loss == pytest.approx(plain(tables, intercept))
    np.testing.assert_allclose(by_intercept, approx_fprime(intercept, lambda b: plain(tables, b)), rtol=1e-4)
    way = [rng.normal(size=table.shape) for table in tables]
    ahead, behind = (plain([t + h * w for t, w in zip(tables, way, strict=True)], intercept) for h in (1e-6, -1e-6))
    assert np.vdot(by_entry, shape.flatten(way, 2)) == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


def test_pair_gains():
    rng = np.random.default_rng(2)
    bins, residuals, curvature = rng.integers(0, 8, (3, 200), np.uint8), rng.normal(size=(2, 200)), rng.random(200)
    cell = bins[0] * 8 + bins[2]
    h = np.bincount(cell, curvature)
    expected = sum((np.bincount(cell, line) ** 2 / (h + 3) - np.log1p(h / 3)).sum() / 2 for line in residuals)
    assert kernels.pair_gains(bins, residuals, curvature, 3.0, 0)[2] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_best_cuts_beat_every_other_partition(seed):
    rng = np.random.default_rng(seed)
    g, h = np.c_[[0, 0], rng.normal(0, 2, (2, 8)).cumsum(axis=1)], np.r_[0, rng.random(8).cumsum()]

    def gain(cuts):
        return sum(((g[:, b] - g[:, a]) ** 2).sum() / 2 / (h[b] - h[a] + 2) - 1 for a, b in pairwise([0, *cuts, 8]))

    best = max((cuts for count in range(8) for cuts in combinations(range(1, 8), count)), key=gain)
    assert tuple(sorted(kernels.best_cuts(g, h, 2.0, 1.0))) == best


def test_the_solver_finds_the_optimum_that_scipy_finds_unaided(monkeypatch):
    monkeypatch.setattr(solver, "_TOLERANCE", 1e-14)
    rng = np.random.default_rng(3)
    cells = np.array([rng.integers(0, 4, 150), rng.integers(0, 70, 150)], float)
    columns = Column("x", "number"), Column("c", "category", tuple(map(str, range(70))))
    rows = Training(
        columns, Rows(cells), (cells[0] + rng.integers(0, 3, 150)).astype(int) // 2, 3, rng.random(150) + 0.5
    )
    axes, terms, _ = zip(*(outline(cells[j], rows.categories[j], rows.weights, 2) for j in (0, 1)), strict=True)
    shape = Shape(axes)
    curves = [(np.eye(term.basis.shape[0]) @ term.basis) * term.spreads for term in terms]
    design = np.column_stack([*(c[at] for c, at in zip(curves, cells.astype(int), strict=True)), np.full(150, 10)])

    def objective(u):
        log_posterior = log_softmax(design @ u.reshape(-1, 3), axis=1)
        residuals = (np.exp(log_posterior) - np.eye(3)[rows.states]) * rows.weights[:, None]
        loss = -log_posterior[np.arange(150), rows.states] @ rows.weights
        return loss + u @ u / 2, (design.T @ residuals).ravel() + u

    best = minimize(objective, np.zeros(design.shape[1] * 3), jac=True, method="BFGS", tol=1e-9).x
    solved = solver.solve(Draft(rows, shape, terms, np.zeros(2), shape.locate(cells)))
    expected = log_softmax(design @ best.reshape(-1, 3), axis=1)
    np.testing.assert_allclose(
        log_softmax(solved.evidence(cells) + np.log(rows.counts)[:, None], axis=0).T, expected, atol=1e-5
    )
