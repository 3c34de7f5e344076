"""Tests on learned models."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import leastloss as ll

EXAMPLES = Path(__file__).parents[2] / "examples"
LOSS = {"wait": {"well": 0, "ill": 100}, "treat": {"well": 60, "ill": 0}}
TESTS = {name: {"reveals": name.split(), "cost": 2} for name in ("a", "a b", "x", "copy", "x b")}


def patients(rows, seed=0):
    rng = np.random.default_rng(seed)
    ill, kind = rng.random((2, rows)) < 0.4
    x = rng.normal(1.5 * ill + kind)
    marks = {name: np.where(rng.random(rows) < 0.2 + 0.4 * ill + 0.2 * kind, "y", "n") for name in "ab"}
    numbers = {"age": rng.normal(0.5 * ill + 4 * kind), "x": x, "copy": x + rng.normal(0, 0.05, rows)}
    return pd.DataFrame(marks | numbers | {"s": np.where(ill, "ill", "well")})


@pytest.fixture(scope="module")
def policy():
    return ll.Problem("s", loss=LOSS, tests=TESTS, model="mixture", calibrate=False).fit(patients(3000), evaluate=False)


def joint(policy, cases):
    """Prior × density of each state, from the components as they are shown."""
    found = dict.fromkeys(policy.states, 0)
    for each in policy.show().components:
        at = [i for i, name in enumerate(each.means) if name in cases]
        names, sds = np.array(list(each.means))[at], np.array(list(each.sds.values()))[at]
        covariance = np.array(each.correlations)[np.ix_(at, at)] * np.outer(sds, sds)
        density = multivariate_normal([each.means[name] for name in names], covariance).pdf(cases[names])
        for name in set(each.chances) & set(cases):
            density = density * cases[name].map(each.chances[name]).to_numpy()
        found[each.state] += policy.prior[each.state] * each.share * density
    return np.array(list(found.values()))


@pytest.mark.parametrize(("test", "tolerance"), [("a", 1e-9), ("a b", 1e-9), ("x", 0.03), ("x b", 0.03)])
def test_a_value_matches_enumeration(policy, test, tolerance):
    results = [["y", "n"] if name in "ab" else np.linspace(-8, 10, 3001) for name in test.split()]
    masses = joint(policy, pd.DataFrame(product(*results), columns=test.split()).assign(age=0.3))
    expected = ll.Loss(LOSS).table(policy.states) @ masses / masses.sum()
    assert len(policy.show().components) > 2
    value = expected.sum(axis=1).min() - expected.min(axis=0).sum()
    assert policy.ask({"age": 0.3}).tests[test].value == pytest.approx(value, abs=tolerance)


def test_a_result_already_foretold_is_worth_next_to_nothing(policy):
    assert policy.ask({"age": 0.3}).tests["copy"].value > 10
    assert policy.ask({"age": 0.3, "x": 0.8}).tests["copy"].value < 1
    assert policy.ask({"age": 0.3, "x": 0.8}).tests["x"].value == 0


@pytest.mark.parametrize("model", ["mixture", "scorecard", "naive", "gaussian"])
def test_blank_and_absent_results_are_unknown_and_decide_agrees_with_ask(model, tmp_path):
    ll.Problem("s", loss=LOSS, tests=TESTS, model=model).fit(patients(600), evaluate=False).save(tmp_path / "p")
    policy, cases = ll.Policy.load(tmp_path / "p"), [{"age": 0.3}, {"age": 0.3, "x": 0.9}, {"age": 0, "x": 5, "a": "y"}]
    decided, answers = policy.decide(cases), list(map(policy.ask, cases))
    assert decided["next_test"].to_list() == [answer.next_test for answer in answers]
    assert decided["p_ill"].to_list() == pytest.approx([answer.posterior["ill"] for answer in answers])
    assert (answers[0].next_test != "stop", answers[2].next_test, decided["note"].count()) == (True, "stop", 0)


def test_a_misspelt_result_is_not_taken_for_unknown(policy):
    with pytest.raises(ll.InputError, match="no column 'copy', but has 'coppy'"):
        policy.decide({"age": [0], "coppy": [1]})


def test_the_pathway_is_what_asking_case_by_case_gives(policy):
    rows, total = patients(25, seed=1), 0
    for _, row in rows.iterrows():
        known = {"age": row.age}
        while (answer := policy.ask(known)).next_test != "stop":
            known |= {name: row[name] for name in answer.next_test.split()}
            total += 2
        total += LOSS[answer.action][row.s]
    summary = policy.evaluate(rows)
    assert summary.loss == pytest.approx(total / 25)
    everything = np.mean(
        [LOSS[action][state] for action, state in zip(policy.decide(rows).action, rows.s, strict=True)]
    )
    assert summary.baselines["order_everything"] == pytest.approx(everything + 10)


def test_a_policy_of_format_1_still_advises():
    old = ll.Policy.load(Path(__file__).parents[1] / "format_1/mixture.policy")
    cases = pd.read_csv(Path(__file__).parents[1] / "format_1/rows.csv").drop(columns=["debt", "purpose"])
    assert set(old.decide(cases).next_test) == {"check", "stop"}
    assert old.ask({"amount": 1000}).plan.is_best


@pytest.mark.slow
def test_on_heart_disease_the_pathway_beats_ordering_everything_and_keeps_its_promise():
    summary = ll.Problem.load(EXAMPLES / "heart_tests.toml").fit(EXAMPLES / "data/heart.csv").evaluation
    assert summary.savings["order_everything"].proven
    assert summary.baselines["order_nothing"] < 380
    assert summary.interval[0] < summary.promised < summary.interval[1]


def test_a_stated_problem_names_each_rows_next_test():
    decided = ll.Policy.load(EXAMPLES / "test_again.toml").decide({"mammogram": ["positive", "negative", "positive"]})
    assert decided["next_test"].to_list() == ["again", "stop", "again"]
