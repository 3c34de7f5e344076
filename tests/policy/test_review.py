"""Review, against enumeration of the reviewer's verdicts and of who is reviewed."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leastloss as ll
from leastloss.policy.constraints import priced
from leastloss.theory.loss_table import LossTable
from leastloss.theory.review import Review

EXAMPLES = Path(__file__).parents[2] / "examples"
LOSS = {"approve": {"good": "-0.12 * amount", "bad": "0.6 * amount"}, "decline": 0}


def by_enumeration(belief, table, accuracy):
    verdicts = np.where(np.eye(len(belief)), accuracy, (1 - accuracy) / (len(belief) - 1))
    return sum((table @ (belief * verdict)).min() for verdict in verdicts)


@pytest.mark.parametrize("seed", range(10))
def test_the_gain_of_review_and_the_best_plan_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    states, actions, accuracy = rng.integers(2, 5), rng.integers(2, 4), rng.choice([1, 0.9, 0.5, 0.1])
    posterior, losses = rng.dirichlet(np.ones(states), 30).T.copy(), rng.normal(size=(actions, states, 30))
    table = LossTable(losses, Review(0.05, accuracy))
    now = np.einsum("asn,sn->an", losses, posterior).min(axis=0)
    after = 0.05 + np.array([by_enumeration(posterior[:, i], losses[:, :, i], accuracy) for i in range(30)])
    found = table.choose(posterior)
    np.testing.assert_allclose(found.gains, now - after, atol=1e-12)
    np.testing.assert_array_equal(found.actions == actions, after < now)
    plans = np.einsum("asn,sn->an", table.plans().losses, posterior)
    np.testing.assert_allclose([found.expected_loss, plans.min(axis=0)], [np.minimum(now, after)] * 2, atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_no_other_choice_of_as_many_rows_loses_less(seed):
    rng = np.random.default_rng(seed)
    likelihood = {"x": {s: {"family": "normal", "mean": m, "sd": 1} for s, m in (("good", 0), ("bad", 1.5))}}
    review = {"cost": 5, "accuracy": 0.9, "capacity": 0.25}
    policy = ll.Problem(prior={"good": 0.8, "bad": 0.2}, likelihood=likelihood, loss=LOSS, review=review).policy()
    rows = pd.DataFrame({"x": rng.normal(0.5, 1, 10), "amount": rng.uniform(100, 2000, 10)})
    decided = policy.decide(rows)
    cases = [
        (np.array([1 - p, p]), np.array([[-0.12 * a, 0.6 * a], [0, 0]]))
        for p, a in zip(decided.p_bad, rows.amount, strict=True)
    ]
    now = np.array([(table @ belief).min() for belief, table in cases])
    gains = now - [5 + by_enumeration(belief, table, 0.9) for belief, table in cases]
    reviewed = decided.action == "review"
    assert reviewed.sum() == min(3, (gains > 0).sum())
    best = min(now.sum() - gains[list(some)].sum() for some in combinations(range(10), reviewed.sum()))
    assert decided.expected_loss.sum() == pytest.approx(best)
    np.testing.assert_array_equal(decided.note.notna(), (gains > 0) & ~reviewed)


def test_the_price_lets_in_no_more_than_the_capacity():
    gains, shares = np.array([5.0, -1, 3, 3, 1]), np.array([0.1, 0.5, 0.1, 0.1, 0.2])
    terms = [priced(Review(0, capacity=capacity), gains, shares) for capacity in (0, 0.1, 0.15, 0.2, 0.3, 0.9)]
    assert [each.price for each in terms] == pytest.approx([5, 3, 3, 3, 1, 0], rel=2e-6)
    assert [each.tie_share for each in terms] == pytest.approx([1, 1, 0.25, 0.5, 1, 1])
    assert [(gains > each.price).sum() for each in terms] == [0, 1, 3, 3, 3, 4]


@pytest.fixture(scope="module")
def policy(make_loans, loan_keys):
    keys = {"loss": LOSS, "prior": {"good": 0.9, "bad": 0.1}, "review": {"cost": 10, "accuracy": 0.9, "capacity": 0.1}}
    return ll.Problem(**loan_keys | keys).fit(make_loans(3000))


def test_capacity_holds_at_the_stated_prior_and_evaluation_averages_over_the_reviewer(policy, make_loans):
    rows = make_loans(20_000, seed=1)
    summary = policy.evaluate(rows)
    assert policy.evaluation.action_shares["review"] == pytest.approx(0.1, abs=0.002)
    assert summary.action_shares["review"] == pytest.approx(0.1, abs=0.02)
    assert summary.savings["no_review"].proven
    free = policy.revise(ll.Problem.from_keys(policy.problem.to_keys() | {"review": {"cost": 10, "accuracy": 0.9}}, ""))
    decided, bad = free.decide(rows), rows.risk == "bad"
    approved = np.select([decided.action == "approve", decided.action == "review"], [1, np.where(bad, 0.1, 0.9)])
    losses = approved * np.where(bad, 0.6, -0.12) * rows.amount + 10 * (decided.action == "review")
    assert free.evaluate(rows).loss == pytest.approx(0.1 * losses[bad].mean() + 0.9 * losses[~bad].mean())


def test_the_price_is_saved_and_ask_agrees_with_decide(policy, make_loans, tmp_path):
    policy.save(tmp_path / "p")
    loaded, rows = ll.Policy.load(tmp_path / "p"), make_loans(40, seed=2)
    assert loaded.review_price == policy.review_price > 0
    for at in range(40):
        answer, decided = loaded.ask(rows.iloc[at]), loaded.decide(rows[at : at + 1]).iloc[0]
        assert (answer.action, answer.expected_loss[answer.action]) == (
            decided.action,
            pytest.approx(decided.expected_loss),
        )
        assert ("must gain more" in " ".join(answer.notes)) == pd.notna(decided.note)


def test_the_three_grades_with_a_fallible_reviewer():
    keys = ll.Problem.load(EXAMPLES / "credit_grades.toml").to_keys() | {"review": {"cost": 0, "accuracy": 0.7}}
    answer = ll.Problem.from_keys(keys, "").policy().ask({"late_payment": "yes"})
    assert (answer.action, answer.expected_loss["review"]) == ("review", pytest.approx(0.72))
    assert 0 < answer.chance_of_error < answer.chance_likeliest_is_wrong


def test_review_counts_with_many_states():
    likelihood = {"x": {state: {"family": "normal", "mean": state, "sd": 1} for state in range(6)}}
    policy = ll.Problem(prior=ll.Belief.uniform(range(6)), likelihood=likelihood, review={"cost": 0.1}).policy()
    assert policy.show().bayes_risk <= 0.1
    assert "review" in [region.action for region in policy.show().regions]


def test_the_price_allows_for_the_tests_that_it_makes_worth_while():
    keys = ll.Problem.load(EXAMPLES / "heart_tests.toml").to_keys() | {"review": {"cost": 50, "capacity": 0.1}}
    policy = ll.Problem.from_keys(keys | {"model": "gaussian"}, "").fit(EXAMPLES / "data/heart.csv")
    again = policy.evaluate(EXAMPLES / "data/heart.csv")
    assert 0.05 < policy.evaluation.action_shares["review"] <= 0.1
    assert policy.evaluation.baselines["order_nothing"] > 250  # reviewing everyone would lose 50
    assert again.test_cost == pytest.approx(policy.evaluation.test_cost, rel=0.3)


def test_a_stated_problem_has_a_band_of_review_that_fills_its_capacity():
    keys = ll.Problem.load(EXAMPLES / "reject.toml").to_keys() | {
        "loss": None,
        "review": {"cost": 0.1, "capacity": 0.2},
    }
    overview = ll.Problem.from_keys(keys, "").policy().show()
    _, band, _ = overview.regions
    share = stats.norm.cdf(band.high - 1) - stats.norm.cdf(band.low - 1)
    assert (band.action, share) == ("review", pytest.approx(0.2, abs=0.01))
    assert overview.bayes_risk == pytest.approx(0.1 * share + stats.norm.cdf(band.low - 1))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"review": {"accuracy": 0.9}}, "lacks 'cost'"),
        ({"review": {"cost": 1, "capacity": 10}}, "capacity is 10"),
        ({"review": {"cost": 1, "acuracy": 1}}, "Did you mean 'accuracy'"),
        ({"review": {"cost": 1}, "loss": {"review": 1, "pass": 2}}, "Rename"),
    ],
)
def test_faults_are_named(keys, message, make_loans):
    with pytest.raises(ll.InputError, match=message):
        ll.Problem("risk", **keys).fit(make_loans(50))
