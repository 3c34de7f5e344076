"""The model of a number, against the distributions that its rows were drawn from."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leastloss as ll
from leastloss.io.read import read_table
from leastloss.tables import Features

LEVELS = np.array([0.025, 0.1, 0.5, 0.9, 0.975])


def fitted(X, y, model="scorecard", weights=None):
    return ll.BayesRegressor(model).fit(X, y, weights).model_


def features(model, X):
    return Features.read(read_table(X), model.columns)


def believe(model, X, known=None):
    rows = features(model, X)
    return model.belief(rows if known is None else rows.only(np.array(known)))


def coverage(beliefs, truth):
    """The shares within the middle 80% and 95%, with ties broken at random."""
    below, up_to = beliefs.cdf(truth, inclusive=False), beliefs.cdf(truth)
    ranks = below + np.random.default_rng(0).random(below.shape) * (up_to - below)
    return [np.mean(np.abs(ranks - 0.5) < half) for half in (0.4, 0.475)]


def curves(X):
    return np.sin(2 * X[:, 0]) + 0.7 * X[:, 1] + 0.3 * X[:, 2] ** 2


TRUTHS = {
    "normal": lambda X, rng, size: 3 * curves(X) + 2 * rng.normal(size=size),
    "uneven spread": lambda X, rng, size: 3 * curves(X) + np.exp(0.6 * X[:, 3]) * rng.normal(size=size),
    "lognormal": lambda X, rng, size: rng.lognormal(curves(X) / 2, 0.6, size),
    "counts": lambda X, rng, size: rng.poisson(np.exp(1 + curves(X) / 2), size),
    "heap": lambda X, rng, size: (1.5 * X[:, 3] > rng.logistic(size=size)) * rng.gamma(2, np.exp(curves(X) / 2), size),
    "censored": lambda X, rng, size: (curves(X) + rng.normal(size=size)).clip(0, 2.5),
    "share": lambda X, rng, size: rng.beta(8 / (1 + np.exp(-curves(X))), 8 / (1 + np.exp(curves(X))), size),
    "heavy tails": lambda X, rng, size: 2 * curves(X) + rng.standard_t(3, size),
    "product": lambda X, rng, size: X[:, 0] * X[:, 1] + curves(X) + rng.normal(size=size),
    "step": lambda X, rng, size: 4 * (X[:, 0] > 0.37) + X[:, 1] + rng.normal(size=size),
}


def draw(truth, rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1.7, 1.7, (rows, 6))
    return X, TRUTHS[truth](X, rng, rows)


@pytest.mark.parametrize(
    "truth", [name if name in ("counts", "heap") else pytest.param(name, marks=pytest.mark.slow) for name in TRUTHS]
)
def test_actions_lose_within_2_percent_of_the_oracles_and_bands_hold(truth):
    (X, y), new = draw(truth, 10_000), draw(truth, 600, seed=1)[0]
    beliefs = believe(fitted(X, y), new)
    states = np.sort(TRUTHS[truth](new, np.random.default_rng(2), (2000, len(new))), axis=0)
    for level in (0.1, 0.5, 0.9):
        shortfalls = (states - action for action in (beliefs.quantiles([level]), states[int(level * len(states))]))
        ours, oracle = (np.maximum(level * short, (level - 1) * short).mean() for short in shortfalls)
        assert ours < 1.02 * oracle
    assert np.mean((states - beliefs.mean()) ** 2) < 1.02 * states.var(axis=0).mean()
    # Capacity costs in proportion, and running out of it costs a fixed sum.
    actions, (values, chances) = np.linspace(y.min(), np.quantile(y, 0.999), 100), beliefs.outcomes()
    cost = actions[:, None] / y.std()
    chosen = np.argmin(cost + [4 * (chances * (values > action)).sum(axis=0) for action in actions], axis=0)
    true = cost - cost[0] + [4 * (states > action).mean(axis=0) for action in actions]
    assert true[chosen, np.arange(len(new))].mean() < 1.02 * true.min(axis=0).mean()
    assert coverage(beliefs, states[5::10]) == pytest.approx([0.8, 0.95], abs=0.02)


@pytest.fixture(scope="module")
def shop():
    rng, rows = np.random.default_rng(0), 2000
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"]).assign(kind=rng.choice([*"pqrs"], rows))
    X.loc[::20, "c"] = np.nan
    rates = np.exp(2 + X.a / 2 + (X.kind == "p") * (X.b > 0) * (X.a > 0))
    y = rng.poisson(rates) * (X.b > rng.logistic(-2, size=rows)).to_numpy()
    return X, y, fitted(X, y)


@pytest.mark.parametrize("known", [None, [False, True, True, True], [False] * 4])
def test_a_beliefs_quantiles_cdf_mean_and_outcomes_agree(shop, known):
    X, _, model = shop
    beliefs, levels = believe(model, X[:40], known), (np.arange(20_000) + 0.5) / 20_000
    quantiles, (values, chances) = beliefs.quantiles(levels), beliefs.outcomes(1000)
    assert (np.diff(quantiles, axis=0) >= 0).all()
    assert (quantiles >= 0).all()
    assert not (quantiles % 1).any()
    for value in (-1, 0, 0.5, 1, 7, 7.5, 1e9):
        np.testing.assert_allclose(beliefs.cdf(value), (quantiles <= value).mean(axis=0), atol=1e-4)
        np.testing.assert_allclose(beliefs.cdf(value, inclusive=False), (quantiles < value).mean(axis=0), atol=1e-4)
        np.testing.assert_allclose(beliefs.cdf(value), (chances * (values <= value)).sum(axis=0), atol=1e-3)
    np.testing.assert_allclose(beliefs.mean(), quantiles.mean(axis=0), rtol=0.01)
    np.testing.assert_array_equal(beliefs.take(np.array([5, 2])).quantiles(levels), quantiles[:, [5, 2]])
    assert beliefs.take(slice(0)).quantiles(LEVELS).shape == (5, 0)


def test_a_heap_in_the_middle_has_its_chance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1))
    beliefs = believe(fitted(X, (rng.random(3000) < 0.7) * (X[:, 0] + rng.normal(size=3000))), np.array([[1.0]]))
    assert beliefs.cdf(0, inclusive=False) == pytest.approx(0.7 * stats.norm.cdf(-1), abs=0.03)
    assert beliefs.cdf(0) - beliefs.cdf(0, inclusive=False) == pytest.approx(0.3, abs=0.03)
    np.testing.assert_array_equal(np.sign(beliefs.quantiles([0.05, 0.2, 0.35, 0.5])[:, 0]), [-1, 0, 0, 1])


def test_an_unknown_column_is_averaged_over_given_the_known():
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 4000)
    model = fitted(X, y := X[:, 0] + 2 * X[:, 1] + rng.normal(0, 0.5, 4000))
    exact = stats.norm(1 + 2 * 0.6, np.sqrt(4 * 0.64 + 0.25)).ppf(LEVELS)
    for beliefs in (believe(model, np.ones((1, 2)), [True, False]), believe(model, np.array([[1, np.nan]]))):
        np.testing.assert_allclose(beliefs.quantiles(LEVELS)[:, 0], exact, atol=0.2)
    np.testing.assert_allclose(
        believe(model, X[:1], [False] * 2).quantiles(LEVELS)[:, 0], np.quantile(y, LEVELS), atol=0.05
    )


def test_an_unseen_category_could_be_any():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": ["small", "large"] * 300, "x": rng.normal(size=600)})
    beliefs = believe(fitted(X, np.tile([10, 100], 300) + rng.normal(size=600)), X[:1].assign(shop="new"))
    np.testing.assert_allclose(beliefs.quantiles([0.25, 0.45, 0.55, 0.75])[:, 0], [10, 11.3, 98.7, 100], atol=1)


def test_terms_add_up_and_effects_are_the_true_ones(shop):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 3))
    model = fitted(X, 3 * X[:, 0] + np.abs(X[:, 1]) + rng.normal(0, 0.3, 3000))
    terms = model.terms(features(model, X[:50]))
    np.testing.assert_allclose(
        [terms[0,], terms[1,], terms[2,]], [3 * X[:50, 0], np.abs(X[:50, 1]) - 0.5, np.zeros(50)], atol=0.12
    )
    values, means = model.effects(0)["cell"]
    np.testing.assert_allclose(means, 3 * values + 0.5, atol=0.1)
    X, _, model = shop
    rows = features(model, X[:50])
    np.testing.assert_allclose(model.terms(rows)[()], 0, atol=1e-6)
    terms = model.terms(rows := rows.only(np.array([False, True, True, True])))
    assert not any(0 in columns for columns in terms)
    np.testing.assert_allclose(sum(terms.values()) + model.typical_mean, model.belief(rows).mean())


def test_units_origins_orders_and_threads_change_nothing(shop, monkeypatch):
    X, y, model = shop
    expected, order = believe(model, X).mean(), np.random.default_rng(0).permutation(len(X))
    monkeypatch.setenv("LEASTLOSS_THREADS", "3")
    np.testing.assert_array_equal(believe(fitted(X, y), X).mean(), expected)
    moved = X.assign(a=X.a * 1e-7, b=X.b * 1.8 + 32).rename(columns={"a": "z"}).iloc[:, ::-1]
    np.testing.assert_allclose(believe(fitted(moved.iloc[order], y[order]), moved).mean(), expected, rtol=1e-6)


@pytest.mark.parametrize(("unit", "origin"), [(1e250, 0), (1e-250, 0), (1, 1e10)])
def test_the_states_unit_and_origin_carry_over(unit, origin):
    X, y = draw("normal", 300)
    plain, moved = (believe(fitted(X, each), X).quantiles(LEVELS) for each in (y, y * unit + origin))
    np.testing.assert_allclose((moved - origin) / unit, plain, atol=0.01)


@pytest.mark.parametrize("values", [[3.3], [0, 1], [-7.1, 2.5], [1, 2, 3, 4, 5], [9.99, 19.99, 49.99]])
@pytest.mark.filterwarnings("ignore:The state is 3.3")
def test_a_few_values_are_the_only_ones(values):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = np.take(values, (stats.norm.cdf(X[:, 0] + rng.normal(size=400)) * len(values)).astype(int))
    beliefs = believe(fitted(X, y), X)
    assert set(beliefs.quantiles(LEVELS).ravel()) == set(values)
    assert beliefs.mean().mean() == pytest.approx(y.mean(), abs=0.05 * y.std() + 1e-12)


def test_bounds_hold_and_far_inputs_count_as_the_farthest_seen():
    X, y = draw("share", 1000)
    model = fitted(X, y)
    far, edge = (believe(model, each).quantiles([1e-9, 0.5, 1 - 1e-9]) for each in (X[:9] * 1e200, np.sign(X[:9]) * 2))
    np.testing.assert_array_equal(far, edge)
    assert 0 <= far.min() < far.max() <= 1


def test_a_stray_state_moves_nothing_and_is_noted():
    X, y = draw("normal", 1000)
    with pytest.warns(UserWarning, match="far beyond all others"):
        stray = fitted(X, np.append(1e9, y[1:]))
    assert np.abs(believe(stray, X).mean() - believe(fitted(X, y), X).mean()).mean() < 0.15


@pytest.mark.parametrize("rows", [6, pytest.param(25, marks=pytest.mark.slow)])
def test_few_rows_give_a_wide_belief(rows):
    covered = []
    for seed in range(20):
        X, y = draw("normal", rows + 200, seed)
        covered.append(coverage(believe(fitted(X[:rows], 100 + y[:rows]), X[rows:]), 100 + y[rows:]))
    assert (np.mean(covered, axis=0) > [0.74, 0.89]).all()


@pytest.mark.filterwarnings("ignore:Column 'date' says when")
def test_a_date_gives_what_holds_in_a_forward_test():
    rng, days = np.random.default_rng(0), np.arange(1100)
    X = pd.DataFrame({"date": np.datetime64("2021-01-04") + days, "x": rng.normal(size=1100)})
    noise = 100 + 3 * rng.normal(size=1100)
    mean = 10 * (days % 7 >= 5) + 8 * np.sin(2 * np.pi * days / 365.25) + 20 * (days > 600)
    model = fitted(X[:1000], (mean + noise)[:1000])
    assert model.predictors.parts == ("cell", "level", "weekday", "season")
    assert np.abs(believe(model, X[1000:]).mean() - 100 - mean[1000:]).mean() < 1
    assert fitted(X, noise).predictors.parts == ("cell",)
    wandering = fitted(X[:1000], (noise + np.cumsum(rng.normal(size=1100)))[:1000])
    soon, later = np.ptp(believe(wandering, X.iloc[[1000, 1099]].assign(x=0.0)).quantiles([0.1, 0.9]), axis=0)
    assert later > 1.3 * soon


def test_a_blank_date_has_the_latest_level_only_in_new_rows():
    rng, days = np.random.default_rng(0), np.arange(600)
    X = pd.DataFrame({"date": pd.Series(np.datetime64("2021-01-04") + days).mask(days % 15 == 1), "x": 0.0})
    beliefs = believe(fitted(X, 20 * (days > 300) + rng.normal(size=600)), X[:2])
    np.testing.assert_allclose(beliefs.quantiles([0.1, 0.9]), [[-1.3, 18.7], [1.3, 21.3]], atol=1)


def test_words_have_effects_and_a_strange_text_is_unknown():
    rng = np.random.default_rng(0)
    words, effects = np.array(["".join(rng.choice([*"abcdefghijklmnop"], 6)) for _ in range(60)]), rng.normal(size=60)
    chosen = rng.integers(0, 60, (1500, 8))
    X = pd.DataFrame({"text": [" ".join(words[each]) for each in chosen], "x": rng.normal(size=1500)})
    y = effects[chosen].sum(axis=1) + 3 * X.x.to_numpy() + rng.normal(size=1500)
    model = fitted(X[:1000], y[:1000])
    beliefs = believe(model, X[1000:])
    assert np.mean((beliefs.mean() - y[1000:]) ** 2) < 1.7
    assert coverage(beliefs, y[1000:]) == pytest.approx([0.8, 0.95], abs=0.05)
    assert np.ptp(believe(model, X[:1].assign(text="안녕하세요 반갑습니다")).quantiles([0.1, 0.9])) > 5
    assert model.is_valid(model.columns)


def test_a_forecast_is_corrected_and_followed_beyond_its_range():
    rng = np.random.default_rng(0)
    forecasts = rng.uniform(20, 100, (2000, 1))
    model = fitted(forecasts, 1.2 * forecasts[:, 0] * rng.lognormal(0, 0.2, 2000), "scores")
    new = np.array([[30.0], [90], [400]])
    exact = 1.2 * new.T * stats.lognorm(0.2).ppf(LEVELS)[:, None]
    np.testing.assert_allclose(believe(model, new).quantiles(LEVELS), exact, rtol=0.07)


def leaves(record):
    if dataclasses.is_dataclass(record):
        record = tuple(getattr(record, each.name) for each in dataclasses.fields(record))
    record = tuple(record.items()) if isinstance(record, dict) else record
    return [leaf for each in record for leaf in leaves(each)] if isinstance(record, tuple) else [record]


@pytest.mark.parametrize("name", ["scorecard", pytest.param("best", marks=pytest.mark.slow)])
def test_a_model_is_a_record_of_finite_arrays_and_plain_values(shop, name):
    X, y, model = shop
    model = model if name == model.name else fitted(X, y, name)
    assert model.is_valid(model.columns)
    assert any(score.forest is not None for score in model.scores) == (name == "best")
    assert coverage(believe(model, X), y) == pytest.approx([0.8, 0.95], abs=0.05)
    for leaf in leaves(model):
        is_array = isinstance(leaf, np.ndarray) and leaf.dtype in (np.float64, np.int64) and np.isfinite(leaf).all()
        assert is_array or type(leaf) in (str, int, float, bool, type(None))


def damaged(record):
    """Copies of a record in which one array has lost its last line, or one array of indices points outside."""
    if isinstance(record, np.ndarray) and record.size:
        yield record[:-1]
        yield from [record + 1000] * (record.dtype.kind == "i" and record.ndim == 3)
    elif isinstance(record, tuple):
        for k, item in enumerate(record):
            yield from ((*record[:k], each, *record[k + 1 :]) for each in damaged(item))
    elif dataclasses.is_dataclass(record):
        for name in {each.name for each in dataclasses.fields(record)} - {"edges"}:  # any number of edges will do
            yield from (dataclasses.replace(record, **{name: each}) for each in damaged(getattr(record, name)))


def test_damaged_arrays_are_not_valid(shop):
    model = shop[2]
    assert not model.is_valid(model.columns[:-1])
    assert [each.is_valid(model.columns) for each in damaged(model)].count(True) == 0
