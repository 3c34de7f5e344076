"""Rows made by oversampling are found and left out, and real rows are not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors

import leastloss as ll


def smote(rows, standardised=False):
    """The rows with enough bad ones made up to balance the states, as Chawla and others describe."""
    rng, real = np.random.default_rng(0), rows[rows.y == "bad"].drop(columns="y")
    points, count = real.to_numpy(float), (rows.y == "good").sum() - len(real)
    neighbours = NearestNeighbors().fit(points / points.std(axis=0) ** standardised).kneighbors(return_distance=False)
    starts = rng.integers(0, len(real), count)
    ends = neighbours[starts, rng.integers(0, 5, count)]
    made = pd.DataFrame(points[starts] + rng.random((count, 1)) * (points[ends] - points[starts]), columns=real.columns)
    return pd.concat([rows, made.astype(real.dtypes).assign(y="bad")]).sample(frac=1, random_state=0)


@pytest.mark.slow
def test_smote_on_noise_proves_nothing(lending):
    rows = lending.rows(600, columns=20, signal=0)
    policy = lending.fit(smote(rows))
    assert policy.counts.tolist() == rows.y.value_counts().sort_index().tolist()
    assert not policy.evaluation.savings["constant"].proven
    assert "oversampling" in policy.evaluation.notes[0]


@pytest.mark.parametrize("standardised", [False, True])
@pytest.mark.parametrize("form", ["two columns", "rounded", "whole numbers", "very rare"])
def test_smote_is_found_in_any_units_and_after_rounding(lending, form, standardised):
    rows = lending.rows(1500, columns=2 if form == "two columns" else 8)
    rows = rows.assign(x0=rows.x0 * 1000, x1=np.exp(rows.x1))
    if form == "whole numbers":
        rows = rows.assign(**{name: (rows[name] * 300).astype(int) for name in rows.columns[:-1]})
    rows = rows[(rows.y == "good") | (rows.index % 10 == 0)] if form == "very rare" else rows
    made = smote(rows, standardised).round(3 if form == "rounded" else 16)
    assert lending.fit(made, False, model="naive").counts[0] == pytest.approx((rows.y == "bad").sum(), rel=0.12)


@pytest.mark.parametrize("steps", [25, 100])
def test_blends_that_rounding_may_hide_prove_nothing(lending, steps):
    rows = lending.rows(1500, columns=5)
    rows = rows.assign(**{name: (rows[name] * steps).astype(int) for name in rows.columns[:-1]})
    report = lending.fit(smote(rows), model="naive").evaluation
    assert (report.savings["constant"].proven, "oversampling" in report.withheld[0]) == (False, True)


def test_made_rows_that_come_again_are_no_new_cases(lending):
    rows, new = smote(lending.rows(400, columns=6)), lending.rows(300, 1, 6)
    assert lending.fit(rows, False, model="naive").evaluate(pd.concat([rows, new])).rows == 300


def test_rows_drawn_again_at_random_count_once(german):
    more = german[german.credit_risk == "bad"].sample(400, replace=True, random_state=0)
    policy = ll.Problem("credit_risk", model="naive").fit(pd.concat([german, more]), evaluate=False)
    assert policy.counts.tolist() == [300, 700]


def test_the_estimator_says_so(lending):
    rows = smote(lending.rows(400, columns=6))
    with pytest.warns(UserWarning, match="oversampling"):
        assert ll.BayesClassifier("naive").fit(rows.drop(columns="y"), rows.y).prior_[0] < 0.35


def test_too_many_rows_to_search_prove_nothing(lending, small_blocks):
    report = lending.fit(small_blocks(smote(lending.rows(1400, columns=6))), model="naive").evaluation
    assert not report.savings["constant"].proven
    assert "oversampling" in report.withheld[0]


@pytest.mark.parametrize("seed", range(3))
def test_real_rows_on_a_line_or_a_grid_are_kept(lending, seed):
    rows = lending.rows(3000, seed)
    is_bad = rows.y == "bad"
    tables = [
        rows[["x0", "y"]].assign(fahrenheit=1.8 * rows.x0 + 32, grown=np.exp(rows.x0)),
        rows.round(),
        rows[["x0", "y"]].assign(invoiced=rows.x0.where(~is_bad, rows.x1))[is_bad | (rows.index % 3 == 0)],
        rows[["x0", "y"]].assign(invoiced=rows.x0.where(is_bad & (rows.x2 > 0), rows.x1)),
        rows.assign(**{name: rows[name].where(~is_bad, rows[name].round()) for name in ("x0", "x1", "x2", "x3")}),
        rows[["x0", "x1", "y"]].assign(x1=rows.x1.where(~is_bad, 0)),
    ]
    assert [lending.fit(each, False, model="naive").counts.sum() for each in tables] == list(map(len, tables))
