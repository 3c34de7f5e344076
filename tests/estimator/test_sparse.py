"""Sparse matrices and texts as X."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

import leastloss as ll


def wide(rows, columns, seed=0):
    """Twenty words a row, and one of ten more that suits the class nine times in ten."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, rows)
    telling = rng.integers(0, 5, rows) + 5 * (y ^ (rng.random(rows) < 0.1))
    words = np.column_stack([telling, rng.integers(10, columns, (rows, 20))])
    return sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(rows + 1) * 21), (rows, columns)), y


@pytest.mark.slow
@pytest.mark.parametrize("model", ["scorecard", "naive", LogisticRegression()], ids=str)
def test_a_wide_matrix_stays_sparse(model):
    (X, y), (new, truth) = wide(1500, 100_000), wide(1500, 100_000, seed=1)
    ll.BayesClassifier(model).fit(*wide(50, 50)).predict(wide(5, 50)[0])  # imports and kernels take memory too
    tracemalloc.start()
    fitted = ll.BayesClassifier(model).fit(X, y)
    predicted, posterior = fitted.predict(new), fitted.predict_proba(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # dense, it has 1,200 MB
    assert (predicted == truth).mean() > 0.85
    assert posterior.max(axis=1).mean() == pytest.approx((predicted == truth).mean(), abs=0.04)


def test_a_filled_column_gets_a_curve_in_any_unit():
    rng = np.random.default_rng(0)
    year, city = rng.normal(size=4000), rng.integers(0, 30, 4000)
    truth = expit(1 - year**2 + (city % 2))
    X = sparse.hstack([sparse.csr_array(np.eye(30)[city] * 1e-4), sparse.csr_array(2000 + year[:, None])])
    model = ll.BayesClassifier().fit(X, rng.random(4000) < truth)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.06


def test_naive_is_bernoullis_and_adds_up_batch_by_batch():
    X = sparse.csr_array(np.random.default_rng(0).random((300, 40)) < 0.1)
    y = np.repeat([0, 2, 1], 100)
    model = ll.BayesClassifier("naive", calibrate=False)
    model.partial_fit(X[:150], y[:150]).partial_fit(X[150:].toarray(), y[150:])
    expected = softmax(BernoulliNB(alpha=1).fit(X, y).predict_joint_log_proba(X), axis=1)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)


def test_copies_of_a_row_do_not_make_noise_look_telling():
    X, y = wide(200, 5000)[0][:, 10:], np.random.default_rng(5).integers(0, 2, 200)
    model = ll.BayesClassifier(LogisticRegression(C=100)).fit(sparse.vstack([X] * 4), np.tile(y, 4))
    assert np.abs(model.predict_proba(wide(200, 5000, seed=1)[0][:, 10:]) - 0.5).mean() < 0.1


def test_dense_and_sparse_rows_get_the_same_answer():
    X, y = wide(200, 30)
    for model in (ll.BayesClassifier().fit(X, y), ll.BayesClassifier("naive").fit(X.toarray(), y)):
        np.testing.assert_allclose(model.predict_proba(X.tocoo()), model.predict_proba(X.toarray()))
        with pytest.raises(ValueError, match="29 features"):
            model.predict(X[:, 1:])


@pytest.mark.parametrize("model", ["scorecard", "naive"])
def test_a_matrix_of_zeros_or_blanks_gives_the_prior(model):
    X = sparse.csr_array(np.where(np.eye(40, 3), np.nan, 0))
    posterior = ll.BayesClassifier(model, calibrate=False).fit(X, np.arange(40) % 4 == 0).predict_proba(X)
    np.testing.assert_allclose(posterior[:, 1], 0.25)


@pytest.mark.parametrize("model", ["gaussian", GaussianNB()], ids=str)
def test_a_model_that_needs_dense_rows_says_so(model):
    assert not get_tags(ll.BayesClassifier(model)).input_tags.sparse
    with pytest.raises(ll.InputError, match="toarray"):
        ll.BayesClassifier(model).fit(*wide(50, 20))


TEXTS = [f"{word} {thing}" for word in ("Good", "Bad") for thing in ("film", "book", "song", "play")] * 8
LIKED = ["Good" in text for text in TEXTS]


def text_model(*first):
    return make_pipeline(*first, TfidfVectorizer(lowercase=False), LogisticRegression(C=10))


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series, lambda texts: pd.DataFrame({"title": texts})])
def test_a_text_pipeline_gets_texts_even_if_they_look_like_categories(form):
    new = ["Good opera", "Bad opera"]
    model = ll.BayesClassifier(text_model(), calibrate=False).fit(form(TEXTS), LIKED)
    np.testing.assert_allclose(model.predict_proba(form(new)), text_model().fit(TEXTS, LIKED).predict_proba(new))


def test_a_text_pipeline_may_be_searched_start_with_a_function_and_meet_a_blank():
    pipeline = text_model(FunctionTransformer(lambda texts: [text.upper() for text in texts]))
    model = ll.BayesClassifier(GridSearchCV(pipeline, {"logisticregression__C": [1, 10]}, cv=2), calibrate=False)
    posterior = model.fit(TEXTS, LIKED).predict_proba(pd.Series(["good opera", None]))[:, 1]
    assert (posterior[0] > 0.8, posterior[1]) == (True, pytest.approx(0.5))


@pytest.mark.parametrize(("text", "number"), [("title", ["stars"]), (0, [1]), (0, slice(1, 2))])
def test_a_column_transformer_gets_the_columns_that_it_picks(text, number):
    X = pd.DataFrame({"title": TEXTS, "stars": np.arange(64.0) % 5, "year": np.arange(64.0) % 3})
    picker = make_column_transformer((CountVectorizer(), text), ("passthrough", number))
    pipeline, new = make_pipeline(picker, LogisticRegression()), X[:2].assign(title=["Good opera", "Bad opera"])
    posterior = ll.BayesClassifier(pipeline, calibrate=False).fit(X, LIKED).predict_proba(new)
    policy = ll.Problem("liked", model=pipeline, calibrate=False).fit(X.assign(liked=LIKED), evaluate=False)
    expected = pipeline.fit(X, LIKED).predict_proba(new)
    np.testing.assert_allclose(posterior, expected, atol=1e-6)
    np.testing.assert_allclose(policy.decide(new).filter(like="p_"), expected, atol=1e-6)
