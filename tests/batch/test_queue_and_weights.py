"""Ties at the price of review fill the queue, and weights count in all that is said of a batch."""

import numpy as np
import pandas as pd
import pytest

import leastloss as ll


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("with_noise", [False, True])
def test_the_policy_that_is_saved_reviews_as_many_as_the_one_that_was_measured(graded, seed, with_noise, tmp_path):
    past, new = (
        graded.rows(n, seed + n).assign(z=np.random.default_rng(n).normal(size=n) * with_noise) for n in (4000, 2000)
    )
    ll.Problem(**graded.keys).fit(past).save(tmp_path / "p")
    policy = ll.Policy.load(tmp_path / "p")
    decided = policy.decide(new)
    assert policy.evaluation.action_shares["review"] == pytest.approx(0.1, abs=0.001)
    assert 170 <= (decided.action == "review").sum() <= 200
    assert policy.evaluate(new).action_shares["review"] == pytest.approx((decided.action == "review").mean())


def test_the_first_of_the_rows_that_tie_get_the_places(graded):
    policy, new = ll.Problem(**graded.keys).fit(graded.rows(4000, 0)), graded.rows(2000, 1)
    decided, tied = policy.decide(new), new.index[new.grade == "B"]
    assert new.index[decided.action == "review"].equals(tied[:200])
    assert new.index[decided.note.str.contains("queue is full", na=False)].equals(tied[200:])
    answer = policy.ask({"grade": "B"})
    assert (answer.action, "tie for the last places" in answer.notes[0]) == ("review", True)
    assert policy.review.tie_share == pytest.approx(1 / 3, abs=0.03)


def test_a_tie_is_evaluated_as_if_its_places_were_drawn_by_lot(graded):
    policy, new = ll.Problem(**graded.keys).fit(graded.rows(4000, 0)), graded.rows(2000, 1)
    free = policy.revise(ll.Problem(**graded.keys | {"review": None}))
    losses = np.where(free.decide(new).action == "approve", 5 * (new.y == "bad"), new.y == "good") * 1.0
    share = 200 / (is_tied := new.grade == "B").sum()
    assert policy.evaluate(new).loss == pytest.approx(
        np.where(is_tied, share * 0.1 + (1 - share) * losses, losses).mean()
    )


def test_stated_likelihoods_and_revising_fill_the_queue_too(graded):
    grades = {"good": {"A": 0.62, "B": 0.31, "C": 0.07}, "bad": {"A": 0.04, "B": 0.25, "C": 0.71}}
    stated = ll.Problem(**graded.keys, prior={"good": 0.8, "bad": 0.2}, likelihood={"grade": grades}).policy()
    unlimited = ll.Problem(**graded.keys | {"review": None}).fit(graded.rows(2000, 0), evaluate=False)
    revised = unlimited.revise(ll.Problem(**graded.keys), on=graded.rows(2000, 0))
    assert [each.summarise(graded.rows(2000, 1)).actions["review"] for each in (stated, revised)] == [200, 200]


@pytest.mark.slow
def test_models_with_different_ties_can_be_compared(graded):
    comparison = ll.Problem(**graded.keys).compare(graded.rows(500, 0))
    least = min(each.loss for each in comparison.models.values())
    assert all(each.excess == pytest.approx(each.loss - least, abs=1e-9) for each in comparison.models.values())


def test_weights_count_in_the_totals_and_the_trim(lending, small_blocks):
    policy = lending.fit(lending.rows(1000).assign(n=1), False, weight="n", review={"cost": 0.1, "capacity": 0.1})
    new = lending.rows(2000, 1).assign(n=lambda rows: np.where(policy.decide(rows).action == "review", 5, 1))
    decided, expanded = policy.decide(new), policy.summarise(new.loc[new.index.repeat(new.n)].drop(columns="n"))
    for summary in (policy.summarise(new), policy.summarise(small_blocks(new))):
        assert (summary.rows, summary.cases) == (2000, new.n.sum())
        assert summary.actions == new.n.groupby(decided.action, observed=False).sum().to_dict()
        assert summary.actions == pytest.approx(expanded.actions, abs=5)
        assert summary.expected_loss == pytest.approx((decided.expected_loss * new.n).sum())
    assert f"as {new.n.sum():,} cases" in str(summary)
    assert policy.summarise(new.assign(n=np.nan)).cases == 2000


def test_a_row_that_is_too_heavy_for_the_queue_does_not_block_it(lending):
    policy = lending.fit(lending.rows(1000).assign(n=1), False, weight="n", review={"cost": 0.1, "capacity": 0.1})
    new = lending.rows(200, 1).assign(n=1)
    before = policy.decide(new).query("action == 'review'")
    new.loc[before.margin.idxmax(), "n"] = 40
    assert len(before) - 1 <= policy.summarise(new).actions["review"] <= 24


def test_weights_count_in_the_drift_check(graded, lending):
    counts = lending.fit(graded.rows(5000, 0).value_counts().reset_index(name="n"), False, weight="n")
    assert not counts.summarise(pd.DataFrame({"grade": list("ABC"), "n": [500, 300, 200]})).unlike_training
    assert "grade" in counts.summarise(pd.DataFrame({"grade": list("ABC"), "n": [100, 100, 800]})).unlike_training
    survey = lending.fit(graded.rows(500, 0).assign(n=900), False, weight="n")
    assert not survey.summarise(pd.DataFrame({"grade": list("ABC"), "n": [100, 100, 800]})).unlike_training
