"""Reasons, evidence tables, monotone columns, and the summary of a batch."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import leastloss as ll


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    x, y, idle = rng.normal(size=(3, count))
    word, town = rng.choice(["연체 있음", "fine"], count), rng.choice(["north", "south"], count)
    bad = rng.random(count) < expit(x + 2 * x * y + 2 * (word != "fine") - 1)
    memo = [f"note {i} says {each} today" for i, each in enumerate(word)]
    return pd.DataFrame({"x": x, "y": y, "idle": idle, "town": town, "memo": memo, "s": np.where(bad, "bad", "good")})


@pytest.mark.parametrize("model", ["scorecard", "naive", "gaussian", "best"])
@pytest.mark.parametrize("ignore", [(), "memo"])
def test_reasons_add_up_to_the_log_odds(model, ignore):
    policy = ll.Problem("s", model=model, ignore=ignore, calibrate=model != "naive").fit(rows(700), evaluate=False)
    answer = policy.ask(rows(1, seed=5).iloc[0])
    found, parts = answer.reasons, sum(reason.log_odds for reason in answer.reasons.reasons)
    assert found.state == answer.action
    assert found.prior + parts + found.rest == pytest.approx(
        np.log(answer.posterior[found.state] / answer.posterior[found.rival])
    )
    if model == "naive" or (model == "scorecard" and ignore):
        assert found.rest == pytest.approx(0, abs=1e-9)


def test_the_rest_is_the_same_for_every_row_of_a_scorecard_with_text():
    policy = ll.Problem("s").fit(rows(1500), evaluate=False)
    rests = [abs(policy.ask(row).reasons.rest) for _, row in rows(4, seed=1).iterrows()]
    assert np.ptp(rests) < 1e-9
    cases = pd.DataFrame({"x": [2, 0], "y": [2, 0], "idle": 0, "town": "north", "memo": ["fine", "연체 있음"]})
    decided = policy.decide(cases, reasons=2)
    assert decided.action.tolist() == ["bad", "bad"]
    assert decided.reason_1[0].startswith(("x = 2 (+", "y = 2 (+"))
    assert {reason.split('"')[1] for reason in decided.loc[1, ["reason_1", "reason_2"]]} == {"연체", "있음"}


def test_with_three_states_reasons_are_against_the_runner_up():
    x = np.random.default_rng(0).normal(size=(2, 900))
    states = np.where(x[0] > 0.5, "c", np.where(x[1] > 0, "a", "b"))
    found = ll.Problem("s").fit({"u": x[0], "v": x[1], "s": states}, evaluate=False).ask({"u": -2, "v": 0.3}).reasons
    assert (found.state, found.runner_up, found.reasons[0].columns) == ("a", "b", ("v",))


def test_ask_says_at_what_belief_the_action_would_change(loan_policy):
    (turn,) = loan_policy.ask({"debt": -2}).turns
    assert (turn.state, turn.chance, turn.action) == ("bad", pytest.approx(1 / 6), "decline")


def test_the_evidence_tables_are_the_reasons(loan_policy, make_loans):
    tables, case = {each.column: each for each in loan_policy.show().evidence_tables}, make_loans(1, seed=4).iloc[0]
    found = loan_policy.ask(case).reasons
    (reason,) = (each for each in found.reasons if each.columns == ("debt",))
    curve = np.subtract(tables["debt"].evidence[found.state], tables["debt"].evidence[found.rival])
    assert reason.log_odds == pytest.approx(np.interp(case.debt, tables["debt"].values, curve))
    assert next(iter(tables)) == "debt"
    assert "trip" in str(loan_policy.show())


@pytest.mark.parametrize("state", ["good", "bad"])
def test_a_monotone_column_never_counts_against_its_state(state):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 4000))
    favoured = rng.random(4000) < expit(x + 1.5 * np.sin(3 * x) + x * y + y)
    data = {"x": x, "y": y, "s": np.where(favoured, state, "good" if state == "bad" else "bad")}
    grid = {"x": np.tile(np.linspace(-4, 4, 400), 3), "y": np.repeat([-2.0, 0, 2], 400)}
    free, held = (
        ll.Problem("s", monotone=monotone)
        .fit(data, evaluate=False)
        .decide(grid)[f"p_{state}"]
        .to_numpy()
        .reshape(3, -1)
        for monotone in (None, {"x": state})
    )
    assert np.diff(free).min() < -1e-3
    assert np.diff(held).min() >= -1e-12
    assert np.ptp(held[1]) > 0.5


def test_a_monotone_column_does_not_stand_in_for_an_unknown_one_that_runs_the_other_way():
    rng = np.random.default_rng(0)
    x, noise, u = rng.normal(size=(3, 2000))
    z = x + 0.3 * noise
    data = {"x": x, "z": z, "u": u, "s": np.where(rng.random(2000) < expit(3 * x - 5 * z + u), "b", "a")}
    policy = ll.Problem("s", monotone={"x": "b"}).fit(data, evaluate=False)
    assert policy.ask({"x": 2, "u": 0}).posterior["b"] >= policy.ask({"x": -2, "u": 0}).posterior["b"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"monotone": {"purpose": "good"}}, "column of numbers"),
        ({"monotone": {"debt": "bda"}}, "Did you mean 'bad'"),
        ({"monotone": {"debt": "bad"}, "model": "naive"}, "scorecard"),
    ],
)
def test_a_monotone_column_that_cannot_be_is_refused(keys, message, make_loans):
    with pytest.raises(ll.InputError, match=message):
        ll.Problem("risk", **keys).fit(make_loans(50))


def test_a_batch_is_summed_up_and_its_changed_columns_named(loan_policy, make_loans):
    batch = make_loans(500, seed=1)
    summary, decided = loan_policy.summarise(batch), loan_policy.decide(batch)
    assert summary.actions == decided.action.value_counts().to_dict()
    assert (summary.expected_loss, summary.unlike_training) == (pytest.approx(decided.expected_loss.sum()), {})
    changed = loan_policy.summarise(batch.assign(amount=batch.amount / 1000, purpose="boat", income=None))
    assert (sorted(changed.unlike_training), changed.noted) == (["amount", "income", "purpose"], 500)
    assert "100% are unseen categories" in str(changed)


@pytest.mark.parametrize("model", ["scorecard", "naive", "gaussian", "mixture", "best", "scores"])
def test_ask_and_decide_give_the_same_reasons(model, make_loans):
    rows = make_loans(300)[["truth", "risk"] if model == "scores" else ["debt", "purpose", "truth", "risk"]]
    problem = ll.Problem("risk", model=model, scores={"bad": "truth"} if model == "scores" else None)
    policy, case = problem.fit(rows, evaluate=False), rows.drop(columns="risk").nlargest(1, "truth")
    strongest = policy.ask(case.to_dict("records")[0]).reasons.reasons[0]
    assert policy.decide(case, reasons=1)["reason_1"].item() == f"{strongest.text} ({strongest.log_odds:+.2f})"
