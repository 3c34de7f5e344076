import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import leastloss as ll


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([ll.BayesRegressor(), ll.BayesRegressor("best")])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check skips itself
    check(estimator)


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.uniform(1, 3, 300), "shop": rng.choice(["north", "south"], 300)})
    return X, rng.poisson(40 / X.price + 10 * (X.shop == "north"))


def test_frames_and_arrays_give_one_answer(sales):
    X, y = sales
    forms = X, pl.DataFrame(X.to_dict("list")), X.to_numpy(object)
    first, *others = (ll.BayesRegressor().fit(each, y).predict_quantiles(each, [0.1, 0.9]) for each in forms)
    assert first.shape == (300, 2)
    np.testing.assert_array_equal(others, [first, first])


def test_a_weight_is_so_many_copies(sales):
    (X, y), weights = sales, np.arange(300) % 3
    copies = np.repeat(np.arange(300), weights)
    weighted, copied = ll.BayesRegressor().fit(X, y, weights), ll.BayesRegressor().fit(X.iloc[copies], y[copies])
    np.testing.assert_allclose(weighted.predict(X), copied.predict(X))


def test_a_table_of_counts_gives_its_own_distribution():
    X = pd.DataFrame({"day": np.repeat(["weekday", "weekend"], 4)})
    model = ll.BayesRegressor().fit(X, [0, 1, 2, 3] * 2, [4000, 3000, 2000, 1000, 1000, 2000, 3000, 4000])
    np.testing.assert_allclose(model.predict(X[3:5]), [1, 2], atol=0.03)
    np.testing.assert_array_equal(model.predict_quantiles(X[3:5], [0.2, 0.5, 0.8]), [[0, 1, 2], [1, 2, 3]])


def test_one_case_that_outweighs_all_others_gives_no_certainty(sales):
    X, y = sales
    low, high = ll.BayesRegressor().fit(X, y, np.append(1e9, np.ones(299))).predict_quantiles(X, [0.1, 0.9]).T
    assert np.mean((low <= y) & (y <= high)) > 0.75


def test_an_id_is_left_out_with_a_warning(sales):
    X, y = sales
    with pytest.warns(UserWarning, match="'id' looks like an id") as caught:
        assert list(ll.BayesRegressor().fit(X.assign(id=range(300)), y).left_out_) == ["id"]
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: ll.BayesRegressor("naive").fit(X, y), "model of classes"),
        (lambda X, y: ll.BayesRegressor("scores").fit(X, y), "only the forecast"),
        (lambda X, y: ll.BayesRegressor().fit(X, X.shop), "y must hold finite numbers"),
        (lambda X, y: ll.BayesRegressor().fit(X[:1], y[:1]), "only 1 sample"),
        (lambda X, y: ll.BayesRegressor().fit(X, y).predict(X.assign(price=np.inf)), "row 1: price is 'inf'"),
        (lambda X, y: ll.BayesRegressor().fit(X, y).predict_quantiles(X, [10, 90]), "above 0 and below 1"),
    ],
)
def test_bad_input_raises(sales, call, message):
    with pytest.raises(ll.InputError, match=message):
        call(*sales)
