"""A what-if gives the figures and the policy that a fit of the changed problem does, and fits nothing."""

import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.storage.archive import save
from leastloss.storage.version import version
from leastloss.training.fit import fit
from leastloss.training.what_if import FoldModels, WhatIf


def losses(cost):
    return {"approve": {"good": 0, "bad": cost}, "decline": {"good": 1, "bad": 0}}


def opened(keys, rows):
    policy = fit(ll.Problem(**keys), rows, ll.Reading(), True, None, models := FoldModels())
    return WhatIf(policy, rows, ll.Reading(), models), models


def assert_as_fitted(what_if, keys, rows):
    outcome, refitted = what_if.under(ll.Problem(**keys)), ll.Problem(**keys).fit(rows)
    ours, theirs = outcome.evaluation, refitted.evaluation
    for name in ("loss", "interval", "method", "rows", "best_simple_rule", "withheld", "action_shares"):
        assert getattr(ours, name) == getattr(theirs, name), name
    assert ours.savings[ours.best_simple_rule] == theirs.savings[theirs.best_simple_rule]
    assert version(outcome.policy) == refitted.version
    return outcome


@pytest.fixture(scope="module")
def loans(make_loans, loan_keys):
    return (rows := make_loans(800)), *opened(loan_keys, rows)


def test_a_dearer_error_moves_rows_one_way_and_fits_nothing(loans, loan_keys):
    rows, what_if, models = loans
    kept = dict(models)
    outcome = assert_as_fitted(what_if, loan_keys | {"loss": losses(12)}, rows)
    (move,), before = outcome.changes.moves, what_if.fitted.evaluation.counts["decline"]
    assert (move.before, move.after) == ("approve", "decline") and models == kept
    assert move.by_state == {
        state: count - before[state] for state, count in outcome.evaluation.counts["decline"].items()
    }
    assert all(rows.set_index("loan").risk[each.name] == each.state for each in outcome.changes.first)
    assert what_if.under(ll.Problem(**loan_keys)).changes.moves == ()


@pytest.mark.slow
def test_in_full_it_is_the_file_that_a_fit_saves(loans, loan_keys, tmp_path):
    problem = ll.Problem(**loan_keys | {"loss": losses(12)})
    save(loans[1].in_full(problem), tmp_path / "ours")
    problem.fit(loans[0]).save(tmp_path / "theirs")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


def test_what_needs_another_model_is_refused(loans, loan_keys):
    rows, what_if, models = loans
    with pytest.raises(ll.InputError, match="needs a refit"):
        what_if.under(ll.Problem(**loan_keys | {"ignore": ["truth", "debt"]}))
    with pytest.raises(ll.InputError, match="no longer those"):
        WhatIf(what_if.fitted, rows[1:], ll.Reading(), models)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"prior": {"bad": 0.05, "good": 0.95}},
        {"loss": losses("amount / 300"), "baseline": "CASE WHEN debt > 0 THEN 'decline' ELSE 'approve' END"},
        {"loss": losses("income / 500")},  # which leaves some rows without an action
        {"loss": losses("5 + 100 * truth * amount")},
        {"review": {"cost": 0.1, "capacity": 0.1}},
        {"require": {"few": {"share": "decline", "at_most": 0.3}}},
        {"rules": {"trips": {"when": "purpose = 'trip'", "action": "decline"}}, "risk_tolerance": 10},
        {"loss": None, "choose": {"limit": {"gain": {"good": "SQRT(limit)", "bad": "-limit"}, "min": 0, "max": 9}}},
    ],
)
def test_each_kind_of_change_is_as_fitted(loans, loan_keys, change):
    assert_as_fitted(loans[1], loan_keys | change, loans[0])


@pytest.mark.slow
def test_costs_that_would_turn_a_monotone_model_need_a_refit(make_loans, loan_keys):
    keys, rows = loan_keys | {"monotone": {"income": "good"}}, make_loans(300)
    what_if, _ = opened(keys, rows)
    with pytest.raises(ll.InputError, match="Fit it again"):
        what_if.under(ll.Problem(**keys | {"loss": losses(0.5)}))
    assert_as_fitted(what_if, keys | {"loss": losses(3)}, rows)


@pytest.mark.slow
def test_with_tests_and_with_drift(make_loans, loan_keys):
    keys, rows = loan_keys | {"tests": {"bureau": {"reveals": ["debt"], "cost": 0.05}}}, make_loans(400)
    assert_as_fitted(opened(keys, rows)[0], keys | {"loss": losses(3)}, rows)
    rng, trend = np.random.default_rng(0), np.linspace(2, -2, 1500)
    rows = pd.DataFrame({"x": rng.normal(size=1500), "z": rng.normal(size=1500)})
    rows["y"] = np.where(rng.logistic(size=1500) < rows.x * (1 + trend) + rows.z / 2, "bad", "good")
    what_if, _ = opened({"state": "y", "loss": losses(2)}, rows)
    assert assert_as_fitted(what_if, {"state": "y", "loss": losses(1.5)}, rows).evaluation.drifts


@pytest.mark.slow
def test_a_dearer_shortage_raises_the_numbers():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": (x := rng.normal(size=600)), "demand": rng.poisson(np.exp(3 + x / 3))})
    first, second = ({"state": "demand", "choose": {"stock": {"too_low": low, "too_high": 1}}} for low in (1, 6))
    (move,) = assert_as_fitted(opened(first, rows)[0], second, rows).changes.moves
    assert move.after > move.before and move.rows > 500
