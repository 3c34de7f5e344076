"""Each kernel beside a plain twin."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator
from scipy.linalg import block_diag
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax, softmax
from scipy.stats import norm, rankdata

from leastloss.jit.simd import widened
from leastloss.models.scorecard import lbfgs
from leastloss.models.scorecard.averaging import uncertainty_of
from leastloss.models.scorecard.basis import Basis, Term, column_basis
from leastloss.models.scorecard.binning import BinnedRows, histogram
from leastloss.models.scorecard.crosses import KEY_BASE, UNBOUNDED, CategoryPairs, Conjunctions
from leastloss.models.scorecard.hessian import Preconditioner
from leastloss.models.scorecard.layout import Axis, TableLayout
from leastloss.models.scorecard.model import Scorecard
from leastloss.models.scorecard.monotone import sign_of
from leastloss.models.scorecard.objective import FitState, LocatedRows, contrasts, loss_and_gradient
from leastloss.models.scorecard.out_of_core import Quantised
from leastloss.models.scorecard.selection import breakpoints, interactions
from leastloss.models.scorecard.selection.conjunctions import best_range
from leastloss.models.scorecard.selection.screening import log_factors_alone
from leastloss.models.training_set import TrainingSet
from leastloss.tables.features import Features
from leastloss.tables.schema import Column

ROWS, STATES = 1300, 3
CROSSES = (
    Conjunctions((0, 2, 3, 4), np.array([[-UNBOUNDED, 0.3], [-0.5, UNBOUNDED], [-UNBOUNDED, UNBOUNDED], [0.5, 1.5]])),
    CategoryPairs((4, 5), np.array([1, KEY_BASE, KEY_BASE + 2, 2 * KEY_BASE + 1, 2 * KEY_BASE + 2])),
)


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    axes = [Axis(np.sort(rng.normal(size=n)), np.r_[np.linspace(0, 5, n), 6, 7]) for n in (1, 2, 64, 33)]
    layout = TableLayout((*axes, *[Axis(None, np.array([2.0, 0, 1, 6, 7]))] * 2), ((2, 3), (1, 4)), CROSSES)
    cells = np.vstack([rng.normal(size=(4, ROWS)), rng.integers(-1, 3, (2, ROWS))])
    cells[3, :36] = [*axes[3].knots, 1e200, -np.inf, np.inf]
    cells[2, :64] = axes[2].knots
    cells[rng.random(cells.shape) < 0.05] = np.nan
    return layout, tuple(rng.normal(size=(size, STATES)) for size in np.diff(layout.starts)), cells


def plain_positions(axis, cells):
    if axis.knots is None:
        found = np.where(cells < 0, axis.missing + 1, cells)
    else:
        found = np.interp(cells, axis.knots, np.arange(axis.missing))
    return np.where(np.isnan(cells), axis.missing, found)


def plain_entry(cross, cells):
    if isinstance(cross, CategoryPairs):
        return {pair: entry for entry, pair in enumerate(cross.codes)}.get(
            tuple(cells), len(cross.keys) + (cells < 0).all()
        )
    return int("".join(str(int(low < x <= high)) for x, (low, high) in zip(cells, cross.bounds, strict=True)), 2)


def plain_sum(layout, tables, cells):
    def read(table, positions):
        return np.interp(positions, np.arange(len(table)), table)

    positions = list(map(plain_positions, layout.axes, cells))
    total = sum(np.array([read(line, at) for line in table.T]) for table, at in zip(tables, positions, strict=False))
    for pair, table in zip(layout.pairs, tables[len(positions) :], strict=False):
        surface = RegularGridInterpolator([np.arange(8)] * 2, table.reshape(8, 8, -1))
        total += surface(np.column_stack([read(layout.axes[j].coarse, positions[j]) for j in pair])).T
    for cross, table in zip(layout.crosses[::-1], tables[::-1], strict=False):
        total += table[[plain_entry(cross, row) for row in cells[list(cross.columns)].T]].T
    return total


def test_evidence(case):
    layout, tables, cells = case
    expected = plain_sum(*case)
    np.testing.assert_allclose(
        Scorecard(layout, tables, None).evidence(Features(cells)), expected - expected[0], atol=1e-12
    )


def test_each_table_is_read_by_itself(case):
    layout, tables, cells = case
    positions = layout.locate(cells)
    found = sum(layout.read(t, table, positions) for t, table in enumerate(tables))
    np.testing.assert_allclose(found, plain_sum(*case), atol=1e-12)


@pytest.mark.parametrize("count", [2, 3, 19])
def test_log_loss_and_its_derivatives(case, count):
    layout, _, cells = case
    rng, q = np.random.default_rng(1), contrasts(count)
    states, weights = rng.integers(0, count, ROWS), rng.random(ROWS)
    entries, way = rng.normal(size=(2, layout.starts[-1], count - 1))

    def logs(entries):
        return log_softmax(q @ plain_sum(layout, layout.split(entries), cells), axis=0)

    def plain(entries):
        return -logs(entries)[states, np.arange(ROWS)] @ weights

    found = loss_and_gradient(
        layout, LocatedRows(layout.locate(cells), states, weights), widened(entries, 9, count), count
    )
    assert found.loss == pytest.approx(plain(entries))
    slope = (plain(entries + 1e-6 * way) - plain(entries - 1e-6 * way)) / 2e-6
    assert np.vdot(found.by_entry[:-9, : count - 1], way) == pytest.approx(slope, rel=1e-5)
    each = [w * q.T @ (np.diag(p) - np.outer(p, p)) @ q for w, p in zip(weights, np.exp(logs(entries)).T, strict=True)]
    np.testing.assert_allclose(found.hessian(weights), sum(each), atol=1e-9)
    np.testing.assert_allclose(found.traces, list(map(np.trace, each)), atol=1e-9)
    assert found.traces_by_entry[:-9] @ way[:, 0] == pytest.approx(
        plain_sum(layout, layout.split(way), cells)[0] @ found.traces
    )


def test_curves_are_summed_gathered_and_read(case):
    layout, tables, cells = case
    curves = Basis.of(layout, [Term.unfitted(table, np.zeros(3, int), np.ones(3), 1) for table in tables])
    intercept = np.arange(layout.starts[-1]) < layout.starts[1]
    dense = np.column_stack([intercept, block_diag(*tables)])
    rng = np.random.default_rng(4)
    coefficients, by_entry = rng.normal(size=(dense.shape[1], 1)), rng.normal(size=(len(dense), 2))
    np.testing.assert_allclose(curves.entries(coefficients)[:-9, :1], dense @ coefficients)
    np.testing.assert_allclose(curves.gather(widened(by_entry, 9)), dense.T @ by_entry)
    found = curves.curves(np.arange(dense.shape[1])).read(layout, layout.locate(cells))
    np.testing.assert_allclose(found, plain_sum(layout, layout.split(dense), cells), atol=1e-12)


def test_binned_rows_keep_their_positions(case):
    layout, _, cells = case
    rows = TrainingSet((), Features(cells), np.zeros(ROWS, int), 2, np.ones(ROWS))
    binned, exact = Quantised.of(layout, rows), layout.locate(cells)
    at, shares = binned.located(layout, slice(None)).positions
    assert binned.codes.itemsize == 2
    np.testing.assert_allclose((at + shares)[:, :-2], (exact.at + exact.shares)[:, :-2], atol=1e-3)
    np.testing.assert_array_equal(at[:, -2:], exact.at[:, -2:])


def test_pair_gains():
    rng = np.random.default_rng(2)
    bins, residuals, curvature = rng.integers(0, 8, (200, 3), np.uint8), rng.normal(size=(2, 200)), rng.random(200)

    def plain(a, b):
        cell = bins[:, a] * 8 + bins[:, b]
        h = np.bincount(cell, curvature)
        return sum((np.bincount(cell, line) ** 2 / (h + 20) - np.log1p(h / 20)).sum() / 2 for line in residuals)

    found = interactions.pair_gains(bins, np.column_stack([*residuals, curvature]))
    np.testing.assert_allclose(found, [plain(*pair) for pair in combinations(range(3), 2)])


def test_histogram():
    rng = np.random.default_rng(5)
    at, groups, amounts = (
        rng.integers(0, 6, (50, 3), np.int32),
        rng.integers(0, 2, 50, np.uint8),
        rng.normal(size=(50, 4)),
    )
    expected = np.zeros((6, 2, 4))
    np.add.at(expected, (at, groups[:, None]), amounts[:, None])
    np.testing.assert_allclose(histogram(at, 6, widened(amounts), groups, 2), expected)


@pytest.mark.parametrize("seed", range(8))
def test_the_best_range_beats_every_other(seed):
    sums, starts = np.random.default_rng(seed).normal(size=(18, 4, 4)), np.array([0, 6, 12, 18])
    sums[..., 2] = abs(sums[..., 2])

    def gain(j, first, stop):
        inside = sums[starts[j] + first : starts[j] + stop].sum(axis=0)
        sides = np.vstack([inside, sums[starts[j] : starts[j + 1]].sum(axis=0) - inside])
        return ((sides[:, :2] ** 2).sum(axis=1) / (sides[:, 2] + 3)).sum() / (0.98 if stop - first == 4 else 1)

    ranges = [(0, a, b) for a, b in combinations(range(5), 2) if a == 0 or b == 4]
    ranges += [(1, 0, 4), *((1, a, a + 1) for a in range(4))]
    found = best_range(sums, 2, starts, np.array([True, False, True]), np.array([True, True, False]), 3.0)
    assert found == max(ranges, key=lambda each: gain(*each))


def test_the_bayes_factor_of_a_flag_is_that_of_its_z_score():
    rng = np.random.default_rng(0)
    cells, weights = rng.integers(0, 2, (1, 400)) * 1.0, rng.integers(1, 4, 400)
    states = (rng.random(400) < 0.3 + 0.2 * cells[0]).astype(int)

    def logs(cells, states, weights):
        counts = np.bincount(states, weights)
        return log_factors_alone(cells, cells.argsort(), np.zeros(1, int), states, weights, counts, np.array([0.0, 4]))

    found, repeated = logs(cells, states, weights * 1.0), (cells.repeat(weights, axis=1), states.repeat(weights))
    np.testing.assert_allclose(found, logs(*repeated, np.ones(weights.sum())))
    z = np.corrcoef(rankdata(repeated[0][0]), repeated[1])[0, 1] * np.sqrt(weights.sum())
    # Half of the prior is on a line. The other half is on levels, which for a flag are a line under a narrower prior.
    line = norm.logpdf(z, 0, np.sqrt(17)) - norm.logpdf(z)
    assert found[0, 0] == pytest.approx(0)
    assert line - np.log(2) < found[1, 0] < line


@pytest.mark.parametrize("seed", range(5))
def test_best_cuts_beat_every_other_partition(seed):
    rng = np.random.default_rng(seed)
    g, h = np.c_[[0, 0], rng.normal(0, 2, (2, 8)).cumsum(axis=1)], np.r_[0, rng.random(8).cumsum()]

    def gain(places):
        return sum(((g[:, b] - g[:, a]) ** 2).sum() / 2 / (h[b] - h[a] + 2) - 1 for a, b in pairwise([0, *places, 8]))

    best = max((each for count in range(8) for each in combinations(range(1, 8), count)), key=gain)
    assert tuple(sorted(breakpoints.best_cuts(g, h, 2.0, 1.0))) == best


def first_fit(columns, cells, states, weights):
    """With its curves at each row, in units of their priors."""
    rows = TrainingSet(columns, Features(cells), states, states.max() + 1, weights)
    axes, terms, bins = zip(
        *(
            column_basis(x, weights, len(c.categories), states.max(), sign_of(c.favoured_state))
            for x, c in zip(cells, columns, strict=True)
        ),
        strict=True,
    )
    fit = FitState.of(rows, BinnedRows(bins, cells), Basis.of(TableLayout(axes), terms), terms)
    curves = fit.layout.split(fit.basis.matrix.toarray().T * fit.prior_sds)
    return fit, plain_sum(fit.layout, curves, cells).T


@pytest.mark.parametrize(("count", "favours"), [(3, None), (2, 0), (2, 1)])
def test_the_solver_finds_the_optimum_that_scipy_finds_unaided(monkeypatch, count, favours):
    monkeypatch.setattr(lbfgs, "_TOLERANCE", 1e-14)
    rng, q = np.random.default_rng(3), contrasts(count)
    cells = np.array([rng.integers(0, 9, 300), rng.integers(0, 70, 300)], float)
    columns = Column("x", "number", favoured_state=favours), Column("c", "category", tuple(map(str, range(70))))
    states, weights = (cells[0] + rng.integers(0, 3, 300)).astype(int) // 3 % count, 20 * rng.random(300) + 0.5
    fit, design = first_fit(columns, cells, states, weights)

    def objective(u):
        log_posterior = log_softmax(design @ u.reshape(-1, count - 1) @ q.T, axis=1)
        residuals = (np.exp(log_posterior) - np.eye(count)[states]) * weights[:, None]
        return u @ u / 2 - log_posterior[np.arange(300), states] @ weights, (design.T @ residuals @ q).ravel() + u

    bounds = [(None, None)] * (design.shape[1] * (count - 1))
    bounds[1:11] = [{None: (None, None), 0: (0, None), 1: (None, 0)}[favours]] * 10
    best = minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-15).x
    expected = softmax(design @ best.reshape(-1, count - 1) @ q.T, axis=1)
    np.testing.assert_allclose(lbfgs.solve(fit).objective.posterior.T, expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_forces_of_bounds_are_those_of_non_negative_least_squares(seed):
    rng = np.random.default_rng(seed)
    root, target = rng.normal(size=(40, 30)).cumsum(axis=1), rng.normal(size=40)
    found = lbfgs._multipliers(root.T @ root, -root.T @ target, rng.random(30) < 0.5)
    np.testing.assert_allclose(found, nnls(root, target)[0], atol=1e-7)


def test_the_curvature_of_two_states_is_exact_where_every_curve_is_joint():
    rng = np.random.default_rng(6)
    cells = rng.integers(0, 4, (2, 100)) * 1.0
    fit, design = first_fit((Column("x", "number"),) * 2, cells, rng.integers(0, 2, 100), np.full(100, 1e4))
    exact = np.linalg.inv(np.eye(design.shape[1]) + design.T @ (fit.objective.traces[:, None] * design))
    found = Preconditioner.of(fit, 100)
    np.testing.assert_allclose(found.solve(np.eye(len(exact))[:, None])[:, 0], exact, atol=1e-4)
    np.testing.assert_allclose(found.effective_dof()[1:], 1 - exact.diagonal()[1:], atol=1e-4)
    variances = uncertainty_of(fit).variances(fit.layout, fit.located.positions)
    np.testing.assert_allclose(variances.sum(axis=0), 2 * (design @ exact * design).sum(axis=1), rtol=1e-3)
