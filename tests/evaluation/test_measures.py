"""The measures and the grades, against scikit-learn, SciPy and sums that are worked out here."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import leastloss as ll
from leastloss.evaluation.measures.ranking import ChanceCounts


def by_scikit_learn(rows, decided, weights):
    y, p, flagged = rows.y == "bad", decided.p_bad, decided.action == "decline"
    false, true, _ = metrics.roc_curve(y, p, sample_weight=weights)
    (_, false_positives), (_, true_positives) = metrics.confusion_matrix(
        y, flagged, sample_weight=weights, normalize="all"
    )
    return {
        "auc": metrics.roc_auc_score(y, p, sample_weight=weights),
        "gini": 2 * metrics.auc(false, true) - 1,
        "ks": (true - false).max(),
        "brier": metrics.brier_score_loss(y, p, sample_weight=weights),
        "sensitivity": metrics.recall_score(y, flagged, sample_weight=weights),
        "specificity": metrics.recall_score(~y, ~flagged, sample_weight=weights),
        "ppv": metrics.precision_score(y, flagged, sample_weight=weights),
        "npv": metrics.precision_score(~y, ~flagged, sample_weight=weights),
        "net_benefit": true_positives - false_positives * (1 / 6) / (5 / 6),
    }


@pytest.fixture(scope="module")
def policy(lending):
    return lending.fit(lending.rows(400), model="naive")


@pytest.mark.parametrize("prior", [None, {"bad": 0.1, "good": 0.9}])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_they_agree_with_scikit_learn(lending, prior, is_weighted):
    past, rows = (lending.rows(400, seed).assign(w=1.0) for seed in (0, 1))
    rows = pd.concat([rows, rows[:50].assign(y="good")], ignore_index=True)  # ties between the states
    rows["w"] = weights = np.random.default_rng(0).uniform(0.2, 3, len(rows)) if is_weighted else rows.w.to_numpy()
    policy = lending.fit(past, False, model="naive", weight="w", prior=prior)
    if prior:
        weights = weights * rows.y.map(prior) / rows.groupby("y").w.transform("sum")
    found, decided = policy.evaluate(rows), policy.decide(rows)
    assert found.measures == pytest.approx(by_scikit_learn(rows, decided, weights), abs=1e-12)
    assert all(low < found.measures[name] < high for name, (low, high) in found.measure_intervals.items())
    assert (found.positive_state, found.positive_action, found.grades[0].captured) == ("bad", "decline", 1)
    assert sum(grade.share for grade in found.grades) == pytest.approx(1)
    for grade in found.grades:
        inside = weights * decided.p_bad.between(grade.low, grade.high, "left")
        expected = [np.average(each, weights=inside) for each in (decided.p_bad, rows.y == "bad")]
        captured = np.average(decided.p_bad >= grade.low, weights=weights * (rows.y == "bad"))
        assert [grade.promised, grade.observed, grade.captured] == pytest.approx([*expected, captured])


def test_a_table_of_counts_by_hand():
    scan = {"ill": {"pos": 0.9, "neg": 0.1}, "well": {"pos": 0.2, "neg": 0.8}}
    loss = {"treat": {"ill": 0, "well": 1}, "wait": {"ill": 9, "well": 0}}
    problem = ll.Problem("y", prior={"ill": 0.1, "well": 0.9}, likelihood={"scan": scan}, loss=loss, weight="n")
    found = problem.policy().evaluate(
        {"y": ["ill", "ill", "well", "well"], "scan": ["pos", "neg"] * 2, "n": [45, 5, 20, 60]}
    )
    true, false = 0.1 * 45 / 50, 0.9 * 20 / 80
    assert found.measures["net_benefit"] == pytest.approx(true - false * 0.1 / 0.9)
    assert found.measures["ppv"] == pytest.approx(true / (true + false))
    for name, counts in {"sensitivity": (45, 50), "specificity": (60, 80)}.items():
        assert found.measure_intervals[name] == pytest.approx(tuple(stats.binomtest(*counts).proportion_ci()))


def test_net_benefit_follows_losses_that_differ_by_case(lending):
    rows = lending.rows(600).assign(a=np.random.default_rng(1).uniform(1, 9, 600))
    loss = {"approve": {"good": 0, "bad": "a"}, "decline": {"good": 1, "bad": 0}}
    policy, new = lending.fit(rows[:300], False, model="naive", loss=loss), rows[300:]
    saved = (policy.decide(new).action == "decline") * np.where(new.y == "bad", new.a, -1)
    assert policy.evaluate(new).measures["net_benefit"] == pytest.approx(saved.mean() / new.a[new.y == "bad"].mean())


@pytest.mark.slow
def test_copies_of_a_case_narrow_no_interval(lending):
    rows = lending.rows(300, 1).assign(case=range(300))
    policy = lending.fit(lending.rows(300).assign(case=range(1000, 1300)), False, model="naive", group="case")
    once, often = (policy.evaluate(each).measure_intervals for each in (rows, pd.concat([rows] * 9)))
    assert np.array(list(often.values())) == pytest.approx(np.array(list(once.values())), abs=4e-3)


def test_what_the_rows_cannot_show_is_none(lending, policy):
    rows = lending.rows(200, 1)
    found = policy.evaluate(rows[(rows.y == "good") & (policy.decide(rows).action == "approve")])
    assert [name for name, value in found.measures.items() if value is not None] == ["brier", "specificity", "npv"]
    assert "AUC" not in str(found)


def test_only_two_states_have_measures_and_only_two_actions_have_all(lending):
    rows = lending.rows(200)
    assert list(lending.fit(rows, model="naive", review={"cost": 0.2}).evaluation.measures) == [
        "auc",
        "gini",
        "ks",
        "brier",
    ]
    three = ll.Problem("y", model="naive").fit(rows.assign(y=rows.y.where(rows.x0 < 1, "ugly"))).evaluation
    assert (three.measures, three.grades, three.positive_state) == ({}, (), None)


def test_they_are_held_out_saved_and_shown_after_the_loss(policy, tmp_path):
    found = policy.evaluation
    assert found.measures["sensitivity"] == pytest.approx(
        found.counts["decline"]["bad"] / (found.data_rates["bad"] * 400)
    )
    policy.save(tmp_path / "p")
    assert asdict(ll.Policy.load(tmp_path / "p").evaluation) == asdict(found)
    assert 0 < str(found).index("Held-out loss") < str(found).index(f"AUC {found.measures['auc']:.3f}")


@pytest.mark.slow
def test_blocks_give_the_figures_of_the_whole(lending, policy, small_blocks):
    rows = lending.rows(4000, 1)
    whole, parts = policy.evaluate(rows), policy.evaluate(small_blocks(rows))
    assert parts.sampling
    assert parts.measures == pytest.approx(whole.measures, abs=1e-9)
    assert np.array([*parts.measure_intervals.values()]) == pytest.approx(
        np.array([*whole.measure_intervals.values()]), abs=1e-3
    )
    assert [each.observed for each in parts.grades] == pytest.approx([each.observed for each in whole.grades])


def test_too_many_chances_are_merged_with_little_error():
    rng = np.random.default_rng(0)
    p = np.append(rng.beta(1, 9, 19_998), [0, 1])
    y = rng.random(len(p)) < p
    first, *rest = (ChanceCounts.of(p[k::5], y[k::5], np.ones(4000), 2500) for k in range(5))
    total = sum(rest, first)
    assert len(total.chances) <= 2500
    assert total.auc(1).value == pytest.approx(metrics.roc_auc_score(y, p), abs=1e-4)
