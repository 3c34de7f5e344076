"""The models of densities, beside scikit-learn, SciPy and the parameters of simulated data."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import CategoricalNB, GaussianNB

import leastloss as ll
from leastloss.models import levels, naive
from leastloss.models.mixture.normal import Normal, Numbers

NAMES = list("xyz")
MEANS = np.array([[0, 0, 10.0], [1, 0.5, 30]])
COVARIANCES = np.array([[[1, 0.6, 4], [0.6, 1, 0], [4, 0, 400]], [[2, -0.5, 0], [-0.5, 1, 3], [0, 3, 200]]])


def fit(model, cells, states, **keys):
    rows = pd.DataFrame(cells, columns=NAMES[: cells.shape[1]]).assign(s=states)
    return ll.Problem("s", model=model, calibrate=False, **keys).fit(rows, evaluate=False)


def chance(policy, cells):
    return policy.decide(pd.DataFrame(cells, columns=NAMES[: cells.shape[1]])).p_1.to_numpy()


def normals(rows=20_000, covariances=COVARIANCES):
    rng = np.random.default_rng(0)
    parts = [rng.multivariate_normal(mean, own, rows // 2) for mean, own in zip(MEANS, covariances, strict=True)]
    return np.vstack(parts), np.repeat([0, 1], rows // 2)


@pytest.mark.parametrize(("model", "peer"), [("naive", GaussianNB), ("gaussian", QuadraticDiscriminantAnalysis)])
def test_with_ample_data_it_agrees_with_scikit_learn(model, peer):
    cells, states = normals()
    expected = peer().fit(cells, states).predict_proba(cells)[:, 1]
    np.testing.assert_allclose(chance(fit(model, cells, states), cells), expected, atol=3e-3)


def test_with_few_rows_and_one_covariance_it_nears_the_linear_discriminant():
    rng = np.random.default_rng(0)
    mix, states = np.eye(25) + 0.1 * rng.normal(size=(25, 25)), np.arange(2120) % 2
    cells = (rng.normal(size=(2120, 25)) + 0.6 * states[:, None]) @ mix
    peers = LinearDiscriminantAnalysis(), QuadraticDiscriminantAnalysis()
    ours, linear, quadratic = (
        each.fit(cells[:120], states[:120]).score(cells[120:], states[120:])
        for each in (ll.BayesClassifier("gaussian"), *peers)
    )
    assert ours > max(linear - 0.02, quadratic + 0.05)


def test_naive_categories_and_counts():
    rng = np.random.default_rng(0)
    states = rng.integers(0, 2, 20_000)
    codes = rng.binomial(2, 0.3 + 0.3 * states[:, None], (20_000, 2))
    policy = fit("naive", codes, states, columns={"x": "category", "y": "category"})
    np.testing.assert_allclose(
        chance(policy, codes), CategoricalNB().fit(codes, states).predict_proba(codes)[:, 1], atol=1e-3
    )
    policy, counts = fit("naive", rng.poisson(3 + 3 * states)[:, None], states, columns={"x": "count"}), np.arange(12)
    joint = stats.poisson.pmf(counts, [[3], [6]])
    np.testing.assert_allclose(chance(policy, counts[:, None]), joint[1] / joint.sum(axis=0), atol=0.01)
    assert policy.decide({"x": [2.5, -1]})["note"].str.contains("not a count").all()


def test_gaussian_recovers_its_parameters_through_missing_cells():
    cells, states = normals()
    cells[cells[:, 0] > 0.5, 1] = np.nan  # the rows that remain would give a biased mean
    for found, mean, own in zip(fit("gaussian", cells, states).show().components, MEANS, COVARIANCES, strict=True):
        sds = np.sqrt(np.diag(own))
        np.testing.assert_allclose(list(found.means.values()) / sds, mean / sds, atol=0.06)
        np.testing.assert_allclose(list(found.sds.values()), sds, rtol=0.04)
        np.testing.assert_allclose(found.correlations, own / np.outer(sds, sds), atol=0.05)


@pytest.fixture(scope="module")
def clusters():
    rng = np.random.default_rng(0)
    centres, which = np.array([[-4.0, 0], [0, 4], [4, 0]]), rng.choice(3, 6000, p=[0.5, 0.3, 0.2])
    first = centres[which] + rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 6000)
    cells, states = np.vstack([first, rng.normal(0, 2.5, (6000, 2))]), np.repeat([0, 1], 6000)
    return cells, states, fit("mixture", cells, states)


def test_mixture_finds_its_components_and_agrees_with_scikit_learn(clusters):
    cells, states, policy = clusters
    found = policy.show().components
    assert [(each.state, round(each.share, 1)) for each in found] == [("0", 0.5), ("0", 0.3), ("0", 0.2), ("1", 1)]
    np.testing.assert_allclose(
        [list(each.means.values()) for each in found], [[-4, 0], [0, 4], [4, 0], [0, 0]], atol=0.1
    )
    assert f"0, {found[0].share:.1%}" in str(policy.show())
    peers = [GaussianMixture(count, random_state=0).fit(cells[states == s]) for s, count in enumerate((3, 1))]
    densities = np.exp([peer.score_samples(cells) for peer in peers])
    assert np.abs(chance(policy, cells) - densities[1] / densities.sum(axis=0)).mean() < 0.005


def test_marginalising_agrees_with_scipy(clusters):
    policy, x, densities = clusters[2], np.linspace(-6, 6, 13), np.zeros((2, 13))
    for each in policy.show().components:
        densities[int(each.state)] += each.share * stats.norm.pdf(x, each.means["x"], each.sds["x"])
    expected = densities[1] / densities.sum(axis=0)
    np.testing.assert_allclose(chance(policy, np.column_stack([x, x * np.nan])), expected)
    assert policy.ask({"x": x[4]}).posterior["1"] == pytest.approx(expected[4])


def test_mixture_learns_what_categories_do_together():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2, (2, 2000))
    rows = {"a": a == 1, "b": b == 1, "s": (a ^ b) ^ (rng.random(2000) < 0.05)}
    assert ll.Problem("s", model="mixture").fit(rows, evaluate=False).evaluate(rows).loss < 0.07


def test_a_normal_with_gaps_matches_conditioning_row_by_row():
    rng = np.random.default_rng(0)
    root, mean, weights = rng.normal(size=(4, 4)), rng.normal(size=4), rng.random(60)
    covariance, cells = root @ root.T + np.eye(4), np.where(rng.random((60, 4)) < 0.4, np.nan, rng.normal(size=(60, 4)))
    logs, first, second = [], np.zeros(4), np.zeros((4, 4))
    for row, weight in zip(cells, weights, strict=True):
        seen = ~np.isnan(row)
        block = covariance[np.ix_(seen, seen)]
        logs.append(stats.multivariate_normal(mean[seen], block).logpdf(row[seen]) if seen.any() else 0)
        gain = covariance[:, seen] @ np.linalg.inv(block)
        expected = gain @ (row - mean)[seen]
        first += weight * expected
        second += weight * (np.outer(expected, expected) + covariance - gain @ covariance[seen])
    normal, numbers = Normal.of(mean, covariance), Numbers.of(cells.T)
    np.testing.assert_allclose(normal.log_density(numbers), logs, atol=1e-12)
    for found, expected in zip(normal.moments(numbers, weights), (first, second), strict=True):
        np.testing.assert_allclose(found, expected)


def test_naive_kernels_match_scipy():
    rng = np.random.default_rng(0)
    cells = np.where(rng.random((3, 50)) < 0.2, np.nan, rng.poisson(4, (3, 50)))
    a, b, c = rng.uniform(0.5, 5, (3, 2, 3))
    students, binomials = np.zeros((2, 2, 50))
    naive.add_students(cells, a, b, c, students)
    naive.add_negative_binomials(cells, a, b, binomials)
    a, b, c = a[..., None], b[..., None], c[..., None]
    np.testing.assert_allclose(students, np.nansum(stats.t.logpdf(cells, c, a, b), axis=1))
    expected = np.nansum(stats.nbinom.logpmf(cells, a, b / (1 + b)), axis=1)
    np.testing.assert_allclose(np.diff(binomials, axis=0), np.diff(expected, axis=0))
    states, weights = rng.integers(0, 2, 50), rng.random(50)
    sums = [(np.eye(2)[states].T * weights) @ np.nan_to_num(cells**power + 0 * cells).T for power in range(3)]
    np.testing.assert_allclose(naive.power_sums(cells, states, weights, 2), sums)


def test_level_kernels_match_numpy():
    rng = np.random.default_rng(0)
    codes, logs, weights = rng.integers(-1, 5, (3, 40), np.int32), rng.normal(size=(2, 5)), rng.random(40)
    marks, sums, total = (codes[:, :, None] == np.arange(5)).sum(axis=0), np.zeros((2, 40)), np.zeros(5)
    levels.add_levels(logs, codes, sums)
    levels.tally_levels(codes, weights, total)
    np.testing.assert_allclose(sums, logs @ marks.T)
    np.testing.assert_allclose(total, weights @ marks)
