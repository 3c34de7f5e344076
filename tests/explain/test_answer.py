"""`ask` reads usual values without a table and explains only on demand. Neither may show in its answers."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.policy.quick import QuickReader
from leastloss.report.formatting import as_json

CASE = {"debt": 0.25, "purpose": "car", "income": 3000, "amount": 1200.0, "opened": date(2024, 6, 1)}
FORMULAS = {"approve": {"good": "-0.1 * amount", "bad": "0.6 * amount"}, "decline": 0}
VALUES = [
    *(0, 1, 2.0, 2.5, -0.0, -1, 1e-7, 1200, 2**53 + 1, 10**400, 1e200, np.inf, np.nan, np.float64(3), np.int64(2)),
    *(True, None, "", "1", "1,200", "car", " Car", "boat", np.str_("car")),
    *(date(2024, 6, 1), date(1, 1, 1), datetime(2024, 6, 1, 12), "2024-06-01", "2024-02-30", "2024-W10-1"),
    *("2", "2.5", "2.0", "-1", "1.200", "1e-3", "1e999", "٣", "1_0", "CAR", "2024-06-01T09:30:00+09:00", pd.NaT),
]


@pytest.fixture(scope="module")
def naive(make_loans, loan_keys):
    rows = make_loans(300).assign(visits=np.arange(300) % 4, grade=np.arange(300) % 3)
    kinds = {"opened": "date", "visits": "count", "grade": "category"}
    return ll.Problem(**loan_keys | {"columns": kinds}, model="naive").fit(rows, evaluate=False)


def outcome(policy, case):
    try:
        return policy.ask(case)
    except ll.InputError as error:
        return str(error)


@pytest.mark.parametrize("name", ["debt", "purpose", "opened", "visits", "grade"])
def test_a_value_means_what_it_would_in_a_row(naive, name, monkeypatch):
    quick = [outcome(naive, {name: value}) for value in VALUES]
    monkeypatch.setattr("leastloss.policy.quick.QuickReader.of", lambda *_: QuickReader(1, 0, lambda *_: None))
    by_row = replace(naive)
    assert quick == [outcome(by_row, {name: value}) for value in VALUES]


def test_usual_values_need_no_table(loan_policy, monkeypatch):
    expected = loan_policy.ask({name: str(value) for name, value in CASE.items()}).posterior
    monkeypatch.delattr("leastloss.tables.table.Table.__init__")
    assert loan_policy.ask(CASE).posterior == expected
    assert loan_policy.ask(CASE | {"opened": "2024-06-01", "LOAN": "007"}).posterior == expected


@pytest.mark.parametrize("keys", [{}, {"loss": FORMULAS}, {"review": {"cost": 0.2, "accuracy": 0.9}}])
@pytest.mark.parametrize("model", ["scorecard", "naive"])
def test_ask_and_decide_agree_to_the_last_digit(model, keys, make_loans, loan_keys):
    policy = ll.Problem(**loan_keys | keys, model=model).fit(make_loans(300), evaluate=False)
    cases = make_loans(30, seed=2).astype({"opened": str})
    for case, row in zip(cases.to_dict("records"), policy.decide(cases).itertuples(), strict=True):
        answer = policy.ask(dict(reversed(case.items())))
        assert (answer.action, answer.posterior["bad"], answer.margin) == (row.action, row.p_bad, row.margin)
        assert answer.expected_loss[row.action] == pytest.approx(row.expected_loss)


@pytest.mark.parametrize("order", [["approve", "decline"], ["decline", "approve"]])
def test_a_tie_goes_to_the_first_action_in_both(loan_policy, loan_keys, order):
    belief = loan_policy.ask(CASE).posterior
    loss = {"approve": {"good": 0, "bad": 3 * belief["good"]}, "decline": {"good": 3 * belief["bad"], "bad": 0}}
    tied = loan_policy.revise(ll.Problem(**loan_keys | {"loss": {action: loss[action] for action in order}}))
    assert tied.ask(CASE).action == tied.decide([CASE | {"loan": 1}])["action"][0] == order[0]


def test_rounding_does_not_choose_between_tests():
    outcomes = {"a": {"yes": 0.9, "no": 0.1}, "b": {"yes": 0.2, "no": 0.8}}

    def next_test(*costs):
        tests = {name: {"reveals": ["x"], "cost": c, "once": True} for name, c in zip("AB", costs, strict=True)}
        return ll.Problem(prior={"a": 0.5, "b": 0.5}, likelihood={"x": outcomes}, tests=tests).policy().ask().next_test

    costs = [(0.1 + 1e-15, 0.1), (0.1, 0.0999), (0.35 - 1e-15, 1), (1, 1)]  # either is worth 0.35
    assert [next_test(*each) for each in costs] == ["A", "B", "stop", "stop"]


@pytest.mark.parametrize("wrong", [{"debt": np.inf}, {"debt": [0.0, "much"]}, {"dept": 1.0}, {"opened": "2024-02-30"}])
def test_bad_input_is_refused_by_ask_itself(loan_policy, wrong):
    with pytest.raises(ll.InputError):
        loan_policy.ask(CASE | wrong)


def test_an_answer_is_the_same_whenever_it_is_read(loan_policy):
    whole, case = loan_policy.ask(CASE), dict(CASE)
    text, later = str(whole), loan_policy.ask(case)
    case["debt"] = 3.0
    assert str(later) == text
    assert later.steps[-1].posterior == later.posterior
    assert [step.value for step in later.steps] == ["0.25", "car", "3000", "1200", "2024-06-01"]
    assert list(json.loads(as_json(loan_policy.ask(CASE)))) == [field.name for field in fields(ll.Answer)]


def test_a_copy_is_whole_and_leaves_the_policy_behind(loan_policy):
    pickled = pickle.dumps(loan_policy.ask(CASE))
    assert b"Scorecard" not in pickled
    assert pickle.loads(pickled) == copy.deepcopy(loan_policy.ask(CASE)) == loan_policy.ask(CASE)
    assert pickle.loads(pickle.dumps(loan_policy)).ask(CASE) == loan_policy.ask(CASE) != loan_policy.ask()


def test_threads_share_one_answer(loan_policy):
    answer = loan_policy.ask(CASE)
    with ThreadPoolExecutor(4) as pool:
        assert all(steps is answer.steps for steps in pool.map(lambda _: answer.steps, range(4)))
    assert "reasons" in dir(answer)
    assert not hasattr(answer, "reason")
