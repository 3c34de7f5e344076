import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leastloss as ll
from leastloss.evaluation.bootstrap import WeightedSample
from leastloss.models.training_set import Clusters


def text(policy):
    return " ".join(str(policy.evaluation).split())


def test_german_credit_with_its_official_costs(german, loan_keys):
    summary = ll.Problem("credit_risk", loss=loan_keys["loss"]).fit(german).evaluation
    assert summary.loss <= 0.58
    assert summary.baselines["constant"] == pytest.approx(0.7)
    assert summary.savings["constant"].proven
    assert summary.interval[0] < summary.promised < summary.interval[1]


def test_every_figure_matches_a_count_by_hand(make_loans, loan_keys):
    loss = {"approve": {"good": "-0.1 * amount", "bad": "amount"}, "decline": 0}
    keys = {"loss": loss, "prior": {"good": 0.96, "bad": 0.04}, "baseline": "IF(debt > 1, 'decline', 'approve')"}
    policy, rows = ll.Problem(**loan_keys | keys).fit(make_loans(500)), make_loans(2000, seed=1)
    summary, decided, bad = policy.evaluate(rows), policy.decide(rows), rows.risk == "bad"
    shares = np.where(bad, 0.04 / bad.sum(), 0.96 / (~bad).sum())
    approving = shares * np.where(bad, 1, -0.1) * rows.amount
    assert summary.loss == pytest.approx(approving[decided.action == "approve"].sum())
    assert summary.promised == pytest.approx(shares @ decided.expected_loss)
    assert summary.baselines == pytest.approx(
        {
            "constant": min(approving.sum(), 0),
            "likeliest": approving[decided.p_bad < 0.5].sum(),
            "baseline": approving[rows.debt <= 1].sum(),
        }
    )
    assert summary.savings["baseline"].mean == pytest.approx(summary.baselines["baseline"] - summary.loss)
    assert summary.counts == pd.crosstab(decided.action, rows.risk).to_dict("index")
    assert (summary.data_rates["bad"], summary.stated_rates["bad"]) == pytest.approx((bad.mean(), 0.04))


@pytest.mark.parametrize("errors", [0, 1, 3, 20, 100])
def test_for_a_rate_the_interval_is_clopper_and_pearsons(errors):
    rows = np.arange(500)
    sample = WeightedSample(rows * 0, np.ones(500), Clusters(rows, np.zeros(500, bool)), np.array([1 / 500]), False)
    sums = sample.power_sums((rows < errors) * 1.0)
    interval = sums.interval(sample.case_shares, sample.stratified, np.zeros((1, 1)), np.ones((1, 1)))
    assert interval == pytest.approx(tuple(stats.binomtest(errors, 500).proportion_ci()), rel=0.02, abs=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "rate", "prior", "gap", "miss", "copies"),
    [
        (300, 0.3, None, 1.5, 5, 1),
        (300, 0.5, 0.05, 1.5, 10, 1),
        (800, 0.03, None, 2.4, 30, 1),
        (60, 0.3, None, 1.5, 5, 8),
    ],
    ids=["own rates", "stated prior", "three costly misses", "groups"],
)
def test_the_interval_covers_the_true_loss(rows, rate, prior, gap, miss, copies):
    rng = np.random.default_rng(0)

    def draw(count):
        ill = rng.random(count) < rate
        columns = {"x": rng.normal(gap * ill), "s": np.where(ill, "ill", "well"), "g": np.arange(count)}
        return {name: np.repeat(values, copies) for name, values in columns.items()}

    loss = {"wait": {"well": 0, "ill": miss}, "act": {"well": 1, "ill": 0}}
    stated = prior and {"ill": prior, "well": 1 - prior}
    policy = ll.Problem("s", loss=loss, prior=stated, group="g").fit(draw(3000), evaluate=False)
    x = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    missed, alarmed = ((policy.decide({"x": x + at})["action"] == a).mean() for at, a in ((gap, "wait"), (0, "act")))
    truth = (prior or rate) * missed * miss + (1 - (prior or rate)) * alarmed
    intervals = np.array([policy.evaluate(draw(rows)).interval for _ in range(300)])
    assert ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean() >= 0.92
    assert np.diff(intervals).mean() < 1.5 * truth


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_labels_prove_no_gain(seed, loan_keys):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(100, 8))).assign(s=rng.choice(["good", "bad"], 100, p=[0.8, 0.2]))
    policy = ll.Problem("s", loss=loan_keys["loss"]).fit(rows)
    assert not policy.evaluation.savings["constant"].proven
    assert "no proven gain" in text(policy)


@pytest.mark.slow
def test_a_customer_is_not_recognised_across_folds():
    rng = np.random.default_rng(0)
    customer = np.repeat(np.arange(60), 8)
    rows = {"who": customer, "town": [f"t{c}" for c in customer], "x": rng.normal(size=480), "s": customer % 2}
    assert ll.Problem("s", ignore="who").fit(rows).evaluation.loss > 0.35
    assert ll.Problem("s", group="who").fit(rows).evaluation.loss > 0.35
    assert ll.Problem("s", group="visit", ignore="who").fit(rows | {"visit": range(480)}).evaluation.loss < 0.05


def test_the_latest_rows_show_a_change_over_time():
    x, day = np.random.default_rng(0).normal(size=500), np.arange(500) / 2
    policy = ll.Problem("s", time="day").fit({"x": x, "day": day, "s": (x > 0) ^ (day >= 200)})
    assert (policy.evaluation.rows, policy.evaluation.method) == (100, "latest")
    assert policy.evaluation.loss > 0.9
    assert "too hopeful" in text(policy)


@pytest.mark.slow
def test_counts_evaluate_as_their_rows_do():
    counts = pd.DataFrame({"word": ["yes", "yes", "no", "no"], "s": list("BABA"), "n": [630, 9, 70, 291]})
    weighted = ll.Problem("s", weight="n").fit(counts).evaluation
    repeated = ll.Problem("s", ignore="n").fit(counts.loc[counts.index.repeat(counts.n)]).evaluation
    assert (weighted.loss, *weighted.interval) == pytest.approx((0.079, *repeated.interval))


@pytest.mark.slow
@pytest.mark.parametrize(
    "leak",
    [
        lambda bad, noise: np.where(bad, "written off", "repaid"),
        lambda bad, noise: np.where(bad, noise, np.nan),
        lambda bad, noise: bad * 10 + noise,
    ],
)
def test_a_column_that_gives_the_state_away_is_named(make_loans, loan_keys, loan_policy, leak):
    rows = make_loans(300)
    policy = ll.Problem(**loan_keys).fit(rows.assign(fee=leak(rows.risk == "bad", rows.debt.to_numpy()[::-1])))
    assert (policy.evaluation.giveaways, loan_policy.evaluation.giveaways) == (("fee",), ())
    assert "Check column 'fee'" in text(policy)


def test_evaluating_the_training_rows_is_pointed_out(loan_policy, make_loans):
    assert "flatter" in " ".join(loan_policy.evaluate(make_loans(1500)[::-1]).withheld)
    assert loan_policy.evaluate(make_loans(1500, seed=1)).notes == ()


def test_an_unknown_state_is_refused(loan_policy, make_loans):
    with pytest.raises(ll.InputError, match="row 1, column 'risk': 'god' is not one of the states"):
        loan_policy.evaluate(make_loans(5).assign(risk="god"))


def test_the_rule_is_read_back(make_loans, loan_keys):
    loss = loan_keys["loss"] | {"refer": 0.5, "audit": 0.9}
    words = text(ll.Problem(**loan_keys | {"loss": loss}).fit(make_loans(100)))
    assert "approve when the chance of bad is below 10.0%, refer when it is from 10.0% to 50.0%" in words
    assert "No belief makes audit the best action" in words


@pytest.mark.slow
def test_an_action_beaten_only_by_a_mix_of_others_is_never_best():
    loss = ll.Loss.zero_one("abc").entries | {"pass": 0.7, "ask": 0.6}
    rows = {"x": np.arange(30) / 3, "s": list("abc") * 10}
    assert ll.Problem("s", loss=loss).fit(rows).evaluation.rule.never_best == ("pass",)
    del loss["ask"]
    assert ll.Problem("s", loss=loss).fit(rows).evaluation.rule.never_best == ("pass",)
