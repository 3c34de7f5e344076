"""Rows given to `evaluate`: some were trained on, and some have outcomes only because the policy let them through."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.datasets import seen_rows


def test_training_rows_are_left_out_however_they_come_back(lending, tmp_path):
    past, new = lending.rows(300), lending.rows(200, 1)
    lending.fit(past, False).save(tmp_path / "p")
    policy, again = ll.Policy.load(tmp_path / "p"), past[1:].astype({"x0": "float32"}).assign(y="good")
    pd.concat([again, new]).sample(frac=1, random_state=0).iloc[:, ::-1].to_csv(tmp_path / "export.csv", index=False)
    report = policy.evaluate(tmp_path / "export.csv")
    assert (report.loss, report.rows, report.trained_on) == (pytest.approx(policy.evaluate(new).loss), 200, 299)
    assert "299 rows that the policy was fitted on" in " ".join(str(report).split())
    assert not policy.evaluate(past[:100]).savings["constant"].proven


def test_an_id_knows_a_row_whose_cells_have_changed_from_a_new_one_whose_cells_have_not(lending):
    past = lending.rows(300).assign(loan=[f"L2024-{row}" for row in range(300)])
    policy = lending.fit(past, False, id="loan")
    later = pd.concat([past.assign(x0=past.x0 + 0.1), past[:100].assign(loan=[f"L2025-{row}" for row in range(100)])])
    assert (policy.evaluate(later).trained_on, policy.evaluate(later).rows) == (300, 100)
    assert policy.evaluate(pd.concat([past, lending.rows(50, 1)]).drop(columns="loan")).trained_on == 300


def test_an_id_that_starts_again_in_each_file_proves_no_row_old(lending):
    policy = lending.fit(lending.rows(300).assign(n=range(300)), False, id="n")
    assert policy.evaluate(lending.rows(400, 1).assign(n=range(400))).trained_on == 0


@pytest.mark.slow
def test_blank_outcomes_are_seen_late_in_a_stream(lending, small_blocks):
    policy, new = lending.fit(lending.rows(500), False), lending.rows(8000, 1)
    is_known = (policy.decide(new).action == "approve") | (new.index < 1500)
    assert "cases that get 'decline'" in policy.evaluate(small_blocks(new.assign(y=new.y.where(is_known)))).withheld[0]


def test_a_policy_can_be_saved_without_the_hashes(lending, tmp_path):
    replace(lending.fit(lending.rows(100), False), seen_rows=None).save(tmp_path / "p")
    assert ll.Policy.load(tmp_path / "p").evaluate(lending.rows(150)).trained_on == 0


@pytest.mark.slow
def test_they_are_left_out_of_a_stream_too(lending, small_blocks, monkeypatch):
    past, new = lending.rows(3000), lending.rows(2000, 1)
    policy = lending.fit(small_blocks(past), False, model="naive")
    monkeypatch.setattr(seen_rows, "MOST_SEEN_ROWS", 2000)
    forgetful = lending.fit(small_blocks(past), False, model="naive")
    report = policy.evaluate(path := small_blocks(pd.concat([past, new])))
    assert (report.loss, report.trained_on, report.withheld) == (pytest.approx(lending.lost(policy, new)), 3000, ())
    assert "only a sample" in forgetful.evaluate(path).withheld[0]


def test_new_rows_that_equal_old_ones_by_chance_are_kept(lending):
    past, new = (lending.rows(2000, seed).round() for seed in (0, 1))
    policy = lending.fit(past, False, model="naive")
    assert (policy.evaluate(new).rows, policy.evaluate(new).withheld) == (2000, ())
    assert "cannot all be left out" in policy.evaluate(pd.concat([past, new[:200]])).withheld[0]
    both = pd.concat([past, new]).assign(loan=range(4000))
    assert lending.fit(both[:2000], False, model="naive", id="loan").evaluate(both).trained_on == 2000


@pytest.mark.filterwarnings("ignore:A refit is due")
def test_the_rows_that_it_knows_follow_learning_forgetting_and_merging(lending):
    rows = lending.rows(500).assign(loan=range(500))
    first, second = (lending.fit(part, False, model="naive", id="loan") for part in (rows[:200], rows[200:300]))
    changed = first.merge(second).learn(rows[250:400]).forget(rows[:50])
    assert changed.evaluate(rows).trained_on == len(changed.seen_rows.keys[0].hashes) == 350


@pytest.mark.parametrize("prior", [None, {"good": 0.75, "bad": 0.25}, {"good": 0.9, "bad": 0.1}])
@pytest.mark.parametrize("declined", ["absent", "blank", "a few let through"])
def test_outcomes_of_approved_cases_alone_are_reported_as_they_are(lending, prior, declined):
    policy, new = lending.fit(lending.rows(2000), False, prior=prior), lending.rows(5000, 1)
    is_booked = (policy.decide(new).action == "approve") | ((declined == "a few let through") & (new.index % 7 == 0))
    report = policy.evaluate(new[is_booked] if declined == "absent" else new.assign(y=new.y.where(is_booked)))
    assert (report.loss, report.stated_rates) == (pytest.approx(lending.lost(policy, new[is_booked])), None)
    assert "cases that get 'decline'" in report.withheld[0]


def test_a_book_of_approved_cases_does_not_show_that_groups_are_treated_alike(lending):
    policy, new = lending.fit(lending.rows(1000), False), lending.rows(1000, 1)
    new["group"] = np.where(new.x0 > 0, "a", "b")
    assert min(each.action_ratios["approve"].ratio for each in policy.evaluate(new, by="group").segments.values()) < 0.8
    book = policy.evaluate(new.assign(y=new.y.where(policy.decide(new).action == "approve")), by="group")
    assert [each.action_ratios for each in book.segments.values()] == [{}, {}]
    assert "cannot show whether groups are treated alike" in book.withheld[-1]


def test_declined_cases_that_are_all_recorded_as_good_are_named(lending):
    policy, new = lending.fit(lending.rows(1000), False), lending.rows(1000, 1)
    is_declined = policy.decide(new).action == "decline"
    (doubt,) = policy.evaluate(new.assign(y=new.y.mask(is_declined, "good"))).withheld
    assert "Every case that gets 'decline' is recorded as 'good'" in doubt
    assert policy.evaluate(new.assign(y=new.y.where(is_declined, "good"))).withheld == ()


def test_a_negative_number_is_noted_where_training_stopped_at_0(lending):
    rows = lending.rows(500).assign(x0=lambda rows: (1000 * rows.x0).clip(0).mask(rows.index < 20, -9))
    policy, new = lending.fit(rows, False, codes={"x0": [-9]}), rows[:3].assign(x0=[0, -9, -7])
    assert policy.decide(new).note.fillna("").tolist() == ["", "", "x0 is far beyond its range in training"]
    assert [any("far beyond" in note for note in policy.ask({"x0": x}).notes) for x in new.x0] == [False, False, True]


@pytest.mark.parametrize("signal", [0, 0.8])
def test_a_sample_with_other_rates_is_still_reweighted(lending, signal):
    prior = {"good": 0.95, "bad": 0.05}
    policy, new = (
        lending.fit(lending.rows(2000, signal=signal), False, prior=prior),
        lending.rows(5000, 1, signal=signal),
    )
    for rows in (new, new[(new.y == "good") | (new.index % 20 == 0)], new.assign(y=new.y.where(new.index % 3 == 0))):
        assert (policy.evaluate(rows).stated_rates, policy.evaluate(rows).withheld) == (pytest.approx(prior), ())


def test_a_loss_that_is_never_incurred_does_not_widen_the_interval(lending):
    barred = {state: f"IF(x0 > 2, 1e9, {cost})" for state, cost in (("good", 0), ("bad", 5))}
    rows, loss = lending.rows(2000), {"approve": barred, "decline": {"good": 1, "bad": 0}}
    report, plain = lending.fit(rows, loss=loss).evaluation, lending.fit(rows).evaluation
    assert np.ptp(report.interval) < 1.1 * np.ptp(plain.interval)
    assert report.savings["constant"].proven
