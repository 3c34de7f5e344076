"""Rules that force or forbid, and a risk tolerance, in every path to an action."""

import numpy as np
import pandas as pd
import pytest

import leastloss as ll

LOSS = {
    "approve": {"good": "-0.12 * amount", "bad": "0.6 * amount"},
    "limit": {"good": "-0.08 * amount", "bad": "0.25 * amount"},
    "decline": 0,
}
RULES = {
    "large": {"when": "amount > 1500", "forbid": ["approve"]},
    "staff": {"when": "kind = 'staff'", "action": "approve"},
    "arrears": {"when": "late >= 2", "action": "decline"},
}
KEYS = {"state": "risk", "loss": LOSS, "rules": RULES, "ignore": ["kind", "late"]}


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    bad = rng.random(rows) < 0.2
    columns = {"x": rng.normal(1.5 * bad), "amount": rng.uniform(100, 2000, rows), "late": rng.poisson(0.6, rows)}
    return pd.DataFrame(
        columns | {"kind": rng.choice(["staff", "public"], rows, p=[0.1, 0.9]), "risk": np.where(bad, "bad", "good")}
    )


@pytest.fixture(scope="module")
def policy():
    return ll.Problem(**KEYS).fit(loans(1500, 0))


def by_hand(row, p):
    expected = {"approve": row.amount * (0.72 * p - 0.12), "limit": row.amount * (0.33 * p - 0.08), "decline": 0}
    named = ["large"] * (row.amount > 1500)
    if row.kind == "staff" and not named:
        return "approve", "staff"
    if row.late >= 2:
        return "decline", ", ".join([*named, "arrears"])
    return min(list(expected)[len(named) :], key=expected.get), ", ".join(named) or None


def test_rules_are_tried_in_order_and_named(policy, tmp_path):
    policy.save(tmp_path / "p")
    rows, loaded = loans(400, 1), ll.Policy.load(tmp_path / "p")
    decided = loaded.decide(rows).astype({"rule": object}).replace({np.nan: None})
    expected = [by_hand(row, p) for row, p in zip(rows.itertuples(), decided.p_bad, strict=True)]
    assert list(zip(decided.action, decided.rule, strict=True)) == expected
    for at in range(40):
        answer = loaded.ask(rows.iloc[at].drop("risk"))
        assert ((answer.action, answer.rule), answer.margin) == (expected[at], pytest.approx(decided.margin[at]))
        assert ("forbidden" in str(answer)) == (answer.rule is not None)


def test_evaluation_follows_the_rules_and_so_do_its_simple_rivals(policy):
    rows = loans(2000, 2)
    summary, decided = policy.evaluate(rows), policy.decide(rows)
    rates = {"approve": (-0.12, 0.6), "limit": (-0.08, 0.25), "decline": (0, 0)}

    def loss(actions):
        return np.mean([rates[a][s == "bad"] * x for a, s, x in zip(actions, rows.risk, rows.amount, strict=True)])

    is_forced = decided.rule.str.contains("staff|arrears", na=False)
    assert summary.loss == pytest.approx(loss(decided.action))
    assert summary.baselines["constant"] == pytest.approx(
        loss(decided.action.where(is_forced, summary.constant_action))
    )
    assert summary.rule_shares["large"] == pytest.approx((rows.amount > 1500).mean())
    assert "arrears: when late >= 2, always decline." in str(summary)


def test_a_condition_that_needs_a_blank_gives_no_action_unless_an_earlier_rule_decided(policy):
    decided = policy.decide({"x": [0, 0], "amount": [500, 500], "kind": ["public", "staff"], "late": [None, None]})
    assert decided["action"].to_list() == [None, "approve"]
    assert decided["note"][0] == "the rule 'arrears' cannot be applied: late is blank"
    with pytest.raises(ll.InputError, match="Give it too, as late=VALUE"):
        policy.ask({"amount": 500, "kind": "public"})


def test_rules_are_revised_with_no_refit(policy):
    rows = loans(300, 3)
    revised = policy.revise(ll.Problem(**KEYS | {"rules": None}), on=rows)
    assert {change.row for change in revised.last_change.changes} <= set(
        rows.index[policy.decide(rows).rule.notna()] + 1
    )
    assert "rule" not in revised.decide(rows)


def test_a_rule_may_send_to_review_even_past_its_capacity_or_keep_from_it():
    rules = {"check": {"when": "late >= 3", "action": "review"}, "small": {"when": "amount < 1000", "forbid": "review"}}
    policy = ll.Problem(**KEYS | {"rules": rules, "review": {"cost": 1, "capacity": 0.1}}).fit(loans(1500, 0))
    rows = loans(1000, 1)
    is_reviewed = policy.decide(rows).action == "review"
    assert policy.evaluation.action_shares["review"] == pytest.approx(0.1, abs=0.002)
    assert (is_reviewed[rows.late >= 3].all(), is_reviewed[(rows.late < 3) & (rows.amount < 1000)].any()) == (
        True,
        False,
    )
    assert is_reviewed.sum() <= 100
    assert (policy.decide(rows.assign(late=3)).action == "review").all()


@pytest.mark.parametrize("review", [None, {"cost": 15, "accuracy": 0.9}])
def test_a_risk_tolerance_gives_certain_equivalents(policy, review):
    rows = loans(200, 4)
    decided = policy.revise(ll.Problem(**KEYS | {"rules": None, "risk_tolerance": 800, "review": review})).decide(rows)
    chances = np.array([decided.p_good, decided.p_bad])
    disutilities = (
        np.exp(np.array([[-0.12, 0.6], [-0.08, 0.25], [0, 0]])[:, :, None] * rows.amount.to_numpy() / 800) * chances
    )
    sure = list(800 * np.log(disutilities.sum(axis=1)))
    if review:
        after = sum(np.einsum("asn,s->an", disutilities, verdict).min(axis=0) for verdict in ([0.9, 0.1], [0.1, 0.9]))
        sure.append(15 + 800 * np.log(after))
    assert list(decided.action) == list(np.array([*LOSS, "review"])[np.argmin(sure, axis=0)])
    np.testing.assert_allclose(decided.expected_loss, np.min(sure, axis=0), atol=1e-9)
    if not review:
        np.testing.assert_allclose(decided.margin, np.diff(np.sort(sure, axis=0), axis=0)[0], atol=1e-9)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rules": {"r": {"action": "decline"}}}, "lacks 'when'"),
        ({"rules": {"r": {"when": "late > 1"}}}, "lacks action or forbid"),
        ({"rules": {"r": {"when": "late > 1", "action": "declin"}}}, "Did you mean 'decline'"),
        ({"rules": {"r": {"when": "lates > 1", "action": "decline"}}}, "Did you mean 'late'"),
        ({"rules": {"r": {"when": "risk = 'bad'", "action": "decline"}}}, "reads the state"),
        ({"rules": {"r": {"when": "late > 1", "forbid": list(LOSS)}}}, "forbids every action"),
        ({"risk_tolerance": 0}, "risk_tolerance is 0"),
        ({"risk_tolerance": 1, "loss": {"a": {"good": 0, "bad": 1e9}, "b": 1}, "rules": None}, "500 times"),
    ],
)
def test_faults_are_named(keys, message):
    with pytest.raises(ll.InputError, match=message):
        ll.Problem(**KEYS | keys).fit(loans(60, 0))


def test_a_forbidden_action_is_not_taken_after_a_forced_review(policy):
    rules = {
        "no": {"when": "amount > 0", "forbid": ["approve", "limit"]},
        "look": {"when": "late >= 0", "action": "review"},
    }
    reviewing = policy.revise(ll.Problem(**KEYS | {"rules": rules, "review": {"cost": 0.1}}))
    assert set(reviewing.decide(loans(50, 1)).expected_loss.round(9)) == {0.1}
    assert reviewing.evaluate(loans(200, 1)).loss == pytest.approx(0.1)


CLEARANCE = {
    "state": "risk",
    "gain": {"approve": {"good": 1, "bad": -1}, "decline": 0},
    "tests": {"check": {"reveals": "c", "cost": 0.05, "once": True}, "dear": {"reveals": "d", "cost": 5, "once": True}},
    "rules": {"cleared": {"when": "COALESCE(c, 'pos') = 'pos'", "forbid": ["approve"]}},
}


def checked(rows, seed):
    rng = np.random.default_rng(seed)
    bad = rng.random(rows) < 0.2
    results = {name: np.where(rng.random(rows) < np.where(bad, 0.8, 0.2), "pos", "neg") for name in "cd"}
    return pd.DataFrame(results | {"x": rng.normal(0.2 * bad), "risk": np.where(bad, "bad", "good")})


def test_a_test_is_bought_to_lift_a_ban():
    chances = {"good": {"pos": 0.2, "neg": 0.8}, "bad": {"pos": 0.8, "neg": 0.2}}
    stated = ll.Problem(**CLEARANCE, prior={"good": 0.8, "bad": 0.2}, likelihood=dict.fromkeys("cd", chances)).policy()
    answer = stated.ask()
    assert (answer.action, answer.next_test) == ("decline", "check")
    assert (answer.plan.loss, answer.tests["check"].value) == pytest.approx((-0.55, 0.6))
    learned = ll.Problem(**CLEARANCE).fit(checked(1500, 0))
    assert learned.ask({"x": 0}).next_test == "check"
    assert (learned.evaluation.loss, learned.evaluation.baselines["constant"]) == pytest.approx((-0.55, 0), abs=0.05)


def test_the_baselines_pay_for_the_tests_that_they_read_and_order_none_that_is_forbidden():
    keys = CLEARANCE | {"rules": {"never": {"when": "x < 99", "forbid": "dear"}}, "model": "naive"}
    policy, rows = (
        ll.Problem(**keys, baseline="IF(c = 'neg', 'approve', 'decline')").fit(checked(400, 0), evaluate=False),
        checked(400, 1),
    )
    baselines = policy.evaluate(rows).baselines
    assert baselines["baseline"] == pytest.approx(
        0.05 - ((rows.c == "neg") * np.where(rows.risk == "good", 1, -1)).mean()
    )
    assert baselines["order_everything"] < 0
