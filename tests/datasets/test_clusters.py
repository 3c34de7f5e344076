"""Rows of one case stay together without being declared, and strangers stay apart."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import leastloss as ll
from leastloss.datasets import linkage
from leastloss.datasets.outline import outlined
from leastloss.datasets.problem_columns import column_options
from leastloss.datasets.sampling import read_dataset
from leastloss.training.fit import PolicyTrainer


def clusters(rows, **keys):
    problem = ll.Problem("y", **keys)
    dataset = read_dataset(problem, rows, ll.Reading(), spec := problem.model_spec)
    return PolicyTrainer.of(
        problem, *outlined(dataset, column_options(problem, dataset.sample, [spec])), spec
    ).clustered


def assert_joins(found, cases):
    codes = pd.Series(found.clusters.codes)
    assert (codes.groupby(np.asarray(cases)).nunique() == 1).mean() > 0.97
    assert codes.nunique() > 0.85 * len(set(cases))


@pytest.fixture
def panel(lending):
    """Six rows for each of 150 customers, whose states are noise. The index is the customer."""
    rows = lending.rows(150, columns=10, signal=0).round(1)
    rows = rows.loc[rows.index.repeat(6)].sample(frac=1, random_state=0)
    return rows.assign(balance=np.random.default_rng(1).normal(size=900))


@pytest.mark.parametrize("how", ["stated", "named", "ignored", "absent"])
def test_noise_about_repeated_customers_proves_nothing(panel, lending, how):
    rows = panel if how == "absent" else panel.assign(customer_id=panel.index)
    keys = {"stated": {"id": "customer_id"}, "ignored": {"ignore": "customer_id"}}.get(how, {})
    policy = lending.fit(rows, **keys)
    report, truth = (
        policy.evaluation,
        lending.lost(policy, lending.rows(9000, 5, 10, 0).assign(balance=0, customer_id=0)),
    )
    assert report.interval[0] - 0.05 < truth < report.interval[1] + 0.05
    assert (report.method, report.savings["constant"].proven) == ("groups", False)
    assert "customer_id" not in [column.name for column in policy.columns]
    assert ("same 'customer_id'" if how != "absent" else "agree beyond chance") in " ".join(str(report).split())


@pytest.mark.parametrize("name", ["환자명", "성명", "Customer Name", "last_name"])
def test_peoples_names_group_the_rows_and_stay_out_of_the_policy(lending, name):
    rows = lending.rows(400).assign(**{name: [f"김{row % 250}" for row in range(400)]})
    policy = lending.fit(rows, model="naive")
    assert (name in [column.name for column in policy.columns], policy.evaluation.method) == (False, "groups")


@pytest.mark.parametrize("model", ["scorecard", "naive"])
def test_a_join_that_repeats_each_loan_does_not_mislead_the_tuning(german, lending, model):
    rng = np.random.default_rng(0)
    loans = german.rename(columns={"credit_risk": "y"}).sample(frac=1, random_state=0).assign(balance=0.0)
    repeated = loans[:500].loc[loans.index[:500].repeat(6)].assign(balance=rng.normal(size=3000))
    policy, clean = (lending.fit(rows, False, model=model) for rows in (repeated, loans[:500]))
    assert lending.lost(policy, loans[500:]) < 1.15 * lending.lost(clean, loans[500:])


def test_the_estimator_keeps_them_together_too(panel, lending):
    new = lending.rows(5000, 5, 10, 0).assign(balance=0)

    def loss(rows):
        model = ll.BayesClassifier().fit(rows.drop(columns="y"), rows.y)
        return log_loss(new.y, model.predict_proba(new.drop(columns="y")))

    assert loss(panel) < 1.1 * loss(panel[~panel.index.duplicated()])


@pytest.mark.parametrize("copies", [2, 6, "uneven"])
@pytest.mark.parametrize("changing", [1, 6])
def test_twins_are_found_though_some_columns_change(lending, copies, changing):
    rng, rows = np.random.default_rng(0), lending.rows(600, columns=7).round(1)
    rows = rows.loc[rows.index.repeat(rng.integers(1, 6, 600) if copies == "uneven" else copies)]
    rows = rows.assign(**{f"new{j}": rng.normal(size=len(rows)) for j in range(changing)}).sample(
        frac=1, random_state=0
    )
    assert_joins(clusters(rows).to_tune, rows.index)


def test_twins_are_found_in_a_table_too_large_to_compare_all_pairs(panel, monkeypatch):
    monkeypatch.setattr(linkage, "_CELLS_TO_LINK", 900 * 11 * 10)
    assert_joins(clusters(panel).to_tune, panel.index)


def test_repeated_measurements_are_held_out_together(panel):
    noisy = panel.drop(columns="y") + np.random.default_rng(2).normal(0, 0.1, (900, 11))
    assert_joins(clusters(rows := noisy.assign(y=panel.y.to_numpy())).to_test, panel.index)
    notes = [" ".join(ll.Problem("y", model="naive").fit(each).evaluation.method_notes) for each in (rows, panel)]
    assert ["near copy" in note for note in notes] == [True, False]


@pytest.mark.parametrize("spell", [int, "name {}".format])
def test_an_id_is_known_by_what_it_does_whatever_its_name(lending, spell):
    who = np.random.default_rng(0).integers(0, 100, 600)
    rows = lending.rows(600).assign(k=list(map(spell, who)), y=lending.rows(100, 1).y.to_numpy()[who])
    assert_joins(clusters(rows).to_tune, who)


def test_a_shop_with_many_customers_stays_evidence(lending):
    rows = lending.rows(3000).assign(store_id=[f"S{row % 25}" for row in range(3000)])
    found = clusters(rows)
    assert (found.reason, found.to_test.clusters.codes.max()) == (None, 2999)
    assert "store_id" in [column.name for column in found.to_tune.columns]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [(70, 3), (1000, 2), (1000, 12), (200, 150)])
def test_strangers_stay_apart(lending, shape, seed):
    rows = lending.rows(shape[0], seed, shape[1], signal=3)
    related = rows.assign(total=rows.x0 + rows.x1, skewed=np.exp(rows.x0), band=rows.x1.round())
    assert all(clusters(each).to_test.clusters.codes.max() == shape[0] - 1 for each in (rows, related))


def test_a_clean_table_has_nothing_to_add_to_its_summary(german):
    report = ll.Problem("credit_risk", model="naive").fit(german).evaluation
    assert (report.method, report.method_notes, report.withheld, report.forward_loss) == ("folds", (), (), None)


def test_later_rows_of_one_customer_count_once_in_the_interval(lending):
    policy, later = lending.fit(lending.rows(500), False), lending.rows(150, 1)
    repeated = later.loc[later.index.repeat(8)].assign(
        고객번호=lambda rows: rows.index, x3=np.linspace(-0.1, 0.1, 1200)
    )
    assert np.ptp(policy.evaluate(repeated).interval) > 0.8 * np.ptp(policy.evaluate(later.assign(x3=0)).interval)


def test_a_stated_time_tests_customers_who_were_not_trained_on(panel, lending):
    rows = panel.assign(id=panel.index, month=panel.groupby(level=0).cumcount().to_numpy())
    report = lending.fit(rows, id="id", time="month").evaluation
    assert (report.method, report.rows, report.savings["constant"].proven) == ("latest", 50, False)


def test_the_kernels_agree_with_plain_arrays():
    rng = np.random.default_rng(0)
    ranks = linkage._ranks(np.array([rng.permutation(np.arange(40) % size) for size in (3, 9, 40)]), np.arange(3) > 0)
    costs, weights = rng.random(41), rng.normal(size=(3, 10))
    spans = np.maximum(ranks.up_to, ranks.up_to[:, [7]]) - np.minimum(ranks.below, ranks.below[:, [7]])
    counted = ranks.is_ordered[:, None] | (ranks.below == ranks.below[:, [7]])
    np.testing.assert_allclose(linkage.row_surprises(*ranks, costs, 7), (costs[spans] * counted).sum(axis=0))
    matches, best = linkage.best_matches(*ranks, linkage._nearness(40), weights, 7, 8, 20)
    scores = np.take_along_axis(weights, ranks.levels(np.full(20, 7), np.arange(8, 28)), axis=1).sum(axis=0)
    assert (matches[0], best[0]) == (8 + scores.argmax(), pytest.approx(scores.max()))
