"""Reasons that can be sent to an applicant: labels, each column once, and a reason for every action."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import leastloss as ll

GAIN = {"approve": {"good": "0.1 * loan - 700", "bad": "-0.2 * loan"}, "decline": 0}
CASES = pd.DataFrame({"debt": [2, -2, 2, -2], "late": [2, -2, 2, -2], "loan": [6900, 6900, 50_000, 50_000]})


def loans(count=400, seed=0):
    rng = np.random.default_rng(seed)
    debt, late = rng.normal(size=(2, count))
    state = np.where(rng.random(count) < expit(2 * debt + late - 2), "bad", "good")
    return pd.DataFrame({"debt": debt, "late": late, "loan": rng.integers(10, 600, count) * 100, "state": state})


def fit(**keys):
    keys = {"model": "naive", "calibrate": False, "gain": GAIN, "ignore": "loan"} | keys
    return ll.Problem("state", **keys).fit(loans(), evaluate=False)


def given(policy, rows, count=3):
    """Each row's reasons, without their figures."""
    texts = policy.decide(rows, reasons=count).filter(like="reason_").to_numpy().tolist()
    return [[re.sub(r" \([-+].*\)$", "", each) for each in row if isinstance(each, str)] for row in texts]


def test_where_no_risk_would_change_the_action_the_loss_is_the_reason():
    policy = fit()
    unprofitable = ["unprofitable at any risk: loan = 6,900"]
    assert given(policy, CASES) == [unprofitable, unprofitable, ["debt = 2", "late = 2"], ["debt = -2", "late = -2"]]
    answer = policy.ask(CASES.iloc[0])
    assert (list(answer.reasons.causes), answer.reasons.reasons) == (unprofitable, ())
    assert f"Reason: {unprofitable[0]}." in str(answer)


def test_columns_with_one_label_add_up(tmp_path):
    labels = {"DEBT": "R02 신용", "late": "R02 신용", "loan": "R01 Amount"}
    relabelled = ll.Problem("state", model="naive", calibrate=False, gain=GAIN, ignore="loan", reasons=labels)
    fit().revise(relabelled).save(tmp_path / "p")
    policy = ll.Policy.load(tmp_path / "p")
    assert given(policy, CASES[1:3]) == [["unprofitable at any risk: R01 Amount"], ["R02 신용"]]
    (reason,) = policy.ask(CASES.iloc[2]).reasons.reasons
    assert reason.columns == ("debt", "late")
    assert reason.log_odds == pytest.approx(sum(each.log_odds for each in fit().ask(CASES.iloc[2]).reasons.reasons))


def test_a_label_stands_for_all_the_words_of_a_text():
    rows = loans().assign(memo=lambda rows: np.where(rows.state == "bad", "paid late twice", "paid on time"))
    keys = {"model": "naive", "calibrate": False, "columns": {"memo": "text"}, "ignore": ["debt", "late", "loan"]}
    plain, labelled = (
        ll.Problem("state", reasons=labels, **keys).fit(rows, evaluate=False).ask({"memo": "paid late twice"}).reasons
        for labels in (None, {"memo": "R09 Notes"})
    )
    assert [each.text for each in labelled.reasons] == ["R09 Notes"]
    assert labelled.reasons[0].log_odds == pytest.approx(sum(each.log_odds for each in plain.reasons))


def test_where_no_column_favours_the_action_the_prior_is_the_reason():
    policy, case = fit(), {"debt": -0.5, "late": -0.5, "loan": 7010}
    cause = "the prior alone decides, at these amounts: loan = 7,010"
    assert given(policy, pd.DataFrame([case])) == [[cause]]
    assert policy.ask(case).reasons.causes == (cause,)
    assert given(fit(gain=None), pd.DataFrame({"debt": [np.nan], "late": np.nan})) == [["the prior alone decides"]]


def test_a_rule_is_the_reason_only_where_it_decided():
    rules = {"late": {"when": "late > 1", "forbid": "approve"}, "staff": {"when": "loan = 6900", "action": "approve"}}
    assert given(fit(rules=rules), CASES[1:]) == [
        ["decided by the rule staff: loan = 6,900"],
        ["decided by the rule late: late = 2"],
        ["debt = -2", "late = -2"],
    ]
    gain = GAIN | {"offer less": {"good": "0.05 * loan", "bad": "-0.02 * loan"}}
    policy = fit(gain=gain, rules={"late": {"when": "late <> 0", "forbid": "approve"}})
    assert given(policy, CASES[2:]) == [["debt = 2", "late = 2"], ["decided by the rule late: late = -2", "debt = -2"]]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"require": {"few": {"share": "approve", "at_most": 0.3}}}, "decided by the requirement few"),
        ({"require": {"few": {"total": "approve", "of": "loan", "at_most": 1e6}}}, "decided by the requirement few: "),
        ({"review": {"cost": 50, "capacity": 0.05}}, "review would pay, but there is no room for it"),
    ],
)
def test_a_requirement_or_a_full_queue_is_the_reason_just_where_it_changed_the_action(keys, cause):
    policy, free, rows = fit(**keys), fit(review={"cost": 50} if "review" in keys else None), loans(300, seed=1)
    is_changed = policy.decide(rows).action != free.decide(rows).action
    assert 10 < is_changed.sum() < 290
    assert [row[0].startswith(cause) for row in given(policy, rows)] == is_changed.tolist()


def test_with_more_states_a_reason_is_what_it_adds_to_the_lead_over_the_runner_up():
    rng = np.random.default_rng(0)
    states = rng.integers(0, 3, 600)
    rows = pd.DataFrame(rng.normal(size=(3, 3))[states] + rng.normal(size=(600, 3)), columns=[*"xyz"])
    loss = {"pass": {"a": 0, "b": 2, "c": 5}, "stop": {"a": 1, "b": 0, "c": 0}}
    policy = ll.Problem("s", model="naive", calibrate=False, loss=loss).fit(rows.assign(s=np.array([*"abc"])[states]))

    def lead(case):
        """The log of what stopping saves over what it costs."""
        chances = policy.ask(case).posterior
        return np.log((2 * chances["b"] + 5 * chances["c"]) / chances["a"])

    for case in rows[:10].to_dict("records"):
        answer = policy.ask(case)
        for reason in answer.reasons.reasons:
            fall = lead(case) - lead({name: x for name, x in case.items() if name not in reason.columns})
            assert reason.log_odds == pytest.approx(fall if answer.action == "stop" else -fall)


def test_a_result_that_rules_out_one_state_of_several_counts_for_what_it_is():
    chances = {"a": {"pos": 1, "neg": 0}, "b": {"pos": 0.1, "neg": 0.9}, "c": {"pos": 0.7, "neg": 0.3}}
    loss = {"pass": {"a": 0, "b": 0, "c": 6}, "stop": {"a": 1, "b": 1, "c": 0}}
    policy = ll.Problem(prior={"a": 0.4, "b": 0.3, "c": 0.3}, likelihood={"scan": chances}, loss=loss).fit()
    decided = policy.decide(pd.DataFrame({"scan": ["neg"]}), reasons=1)
    assert (decided.action.item(), decided.reason_1.item()) == ("stop", "the prior alone decides")
    policy = policy.revise(ll.Problem(prior={"a": 0.6, "b": 0.2, "c": 0.2}, likelihood={"scan": chances}, loss=loss))
    rise = np.log((0.2 * 0.3) / (0.2 * 0.9) / (0.2 / 0.8))
    assert policy.decide({"scan": ["neg"]}, reasons=1)["reason_1"].item() == f"scan = neg (+{rise:.2f})"


def test_a_blank_that_says_nothing_hardly_changes_the_other_reasons():
    rows = loans(1500).assign(idle=np.random.default_rng(1).normal(size=1500))
    policy, case = ll.Problem("state", ignore="loan").fit(rows, evaluate=False), {"debt": 1.5, "late": 1.0}
    whole, lacking = (policy.ask(each).reasons.reasons[:2] for each in (case | {"idle": 0}, case))
    assert [each.log_odds for each in lacking] == pytest.approx([each.log_odds for each in whole], abs=0.1)


def test_cells_read_the_same_however_they_were_written(tmp_path):
    rows = loans().assign(year=lambda rows: 2000 + 10 * (rows.state == "bad") + np.arange(400) % 15)
    rows["term"] = [f"{24 + 12 * (state == 'bad') + i % 20} months" for i, state in enumerate(rows.state)]
    policy = ll.Problem("state", model="naive", ignore=["loan", "late"]).fit(rows, evaluate=False)
    (tmp_path / "new.csv").write_text("debt,year,term\n1234.500,2020.0,50 months\n")
    texts = policy.decide(tmp_path / "new.csv", reasons=3).row(0)[-3:]
    assert {each.partition(" (")[0] for each in texts} == {"debt = 1,234.5", "year = 2020", "term = 50 months"}


@pytest.fixture(scope="module")
def sales():
    rng, days = np.random.default_rng(0), pd.date_range("2022-01-01", periods=700)
    heat, rain = rng.normal(size=(2, 700))
    demand = 100 + 40 * (days.day_of_week == 5) + 10 * heat - 10 * rain + 8 * heat * rain + rng.normal(0, 3, 700)
    return pd.DataFrame({"day": days, "heat": heat, "rain": rain, "shelf": 500, "demand": demand})


DAYS = pd.DataFrame({"day": ["2023-12-02", "2023-12-05"], "heat": [1, -2], "rain": [0.5, -0.5], "shelf": 500})


def fit_demand(sales, **keys):
    return ll.Problem("demand", ignore="shelf", **keys).fit(sales, evaluate=False)


@pytest.mark.slow
def test_reasons_move_the_belief_the_way_that_it_went_and_name_the_day(sales):
    policy = fit_demand(sales, choose={"stock": {"too_low": 3, "too_high": 1, "max": "shelf"}})
    high, low = given(policy, DAYS)
    assert high == ["day = 2023-12-02, a Saturday", "heat = 1"]
    assert low == ["heat = -2", "day = 2023-12-05, a Tuesday"]
    assert [each.text for each in policy.ask(DAYS.iloc[1]).reasons] == [*low, "rain = -0.5"]
    assert given(policy, DAYS.assign(shelf=[120, 20])) == [
        ["stock is held at its max: shelf = 120", *high],
        ["stock is held at its max: shelf = 20"],
    ]


@pytest.mark.slow
def test_a_rule_or_a_total_that_sets_the_number_is_its_reason(sales):
    keys = {
        "rules": {"shut": {"when": "heat < -1", "action": 0}},
        "require": {"van": {"total": "stock", "at_most": 90}},
    }
    policy = fit_demand(sales[:300], choose={"stock": {"too_low": 3, "too_high": 1, "min": 0}}, **keys)
    assert given(policy, DAYS, 1) == [
        ["decided by the requirement van"],
        ["decided by the rule shut: heat = -2"],
    ]


@pytest.mark.slow
def test_named_actions_are_explained_against_the_runner_up(sales):
    gain = {"large": "8 * LEAST(demand, 200) - shelf", "small": "8 * LEAST(demand, 60)"}
    policy = fit_demand(sales, gain=gain, reasons={"heat": "Weather", "rain": "Weather"})
    assert given(policy, DAYS) == [
        ["day = 2023-12-02, a Saturday", "Weather"],
        ["Weather", "day = 2023-12-05, a Tuesday"],
    ]
    assert policy.ask(dict(DAYS.iloc[0]) | {"shelf": 5000}).causes == (
        "small is best at any likely demand: shelf = 5,000",
    )
