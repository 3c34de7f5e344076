"""Plans of several tests under learned models, against enumeration and simulation."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.policy.plans.prospects import merged_results
from leastloss.theory.plans.point_based import TWO_STATE_POINTS, SubsetGraph
from leastloss.theory.utility import Utility

LOSS = {"wait": {"well": 0, "ill": 100}, "treat": {"well": 100, "ill": 0}}


def marks(flags):
    return np.where(flags, "y", "n")


def fitted(columns, ill, fees, loss=LOSS, **keys):
    tests = {name: {"reveals": [name], "cost": fee} for name, fee in fees.items()}
    rows = pd.DataFrame(columns).assign(s=np.where(ill, "ill", "well") if ill.dtype == bool else ill)
    return ll.Problem("s", loss=loss, tests=tests, **keys).fit(rows, evaluate=False)


def least_loss(masses, chances, fees, losses):
    """The loss of the best plan of independent tests, by trying every order. `chances` are (n_results, n_states)."""
    options = [(losses @ masses).min()]
    for name, table in chances.items():
        rest = {other: each for other, each in chances.items() if other != name}
        options.append(fees[name] * masses.sum() + sum(least_loss(masses * line, rest, fees, losses) for line in table))
    return min(options)


@pytest.mark.parametrize("seed", range(5))
def test_the_plan_over_subsets_is_nearly_that_of_brute_force_and_never_flatters(seed):
    rng = np.random.default_rng(seed)
    chances, fees = dict(enumerate(rng.dirichlet([1] * 3, (4, 2)).transpose(0, 2, 1).copy())), rng.uniform(1, 6, 4)
    edges = {(done, test): chances[test] for done in range(16) for test in range(4) if not done >> test & 1}
    losses = np.array([[0, 100.0], [60, 0]])
    alphas, _ = SubsetGraph(4, [TWO_STATE_POINTS] * 16, edges).solve(losses[:, :, None], fees, Utility())[1]
    for belief, alpha in zip(TWO_STATE_POINTS[45:75:3], alphas[45:75:3, :, 0], strict=True):
        best = least_loss(belief, {test: chances[test] for test in (1, 2, 3)}, fees, losses)
        assert best - 1e-9 <= belief @ alpha <= 1.03 * best


def test_cases_of_one_likelihood_ratio_become_one_result():
    kinds, rng = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), np.random.default_rng(0)
    parts = rng.dirichlet([1] * 50, 3)
    found = merged_results((kinds[:, :, None] * parts).reshape(2, -1), 24)
    assert np.array(sorted(found.tolist(), reverse=True)) == pytest.approx(kinds.T)


ACCURACIES, FEES = {"screen": (0.3, 0.95), "confirm": (0.02, 0.9), "other": (0.3, 0.7)}, [1, 13, 9]


@cache
def screening(model="scorecard", **keys):
    kinds = np.array([*product([False, True], repeat=4)])
    chances = np.array([[0.15] * 16, *(np.take(rates, kinds[:, 0] * 1) for rates in ACCURACIES.values())]).T
    ill, *results = np.repeat(
        kinds, np.rint(8000 * np.where(kinds, chances, 1 - chances).prod(axis=1)).astype(int), 0
    ).T
    columns = dict(zip(ACCURACIES, map(marks, results), strict=True))
    return fitted(columns, ill, dict(zip(ACCURACIES, FEES, strict=True)), model=model, **keys)


@pytest.mark.parametrize("model", ["scorecard", "naive"])
def test_a_screen_that_pays_only_with_its_confirmation_loses_what_brute_force_says(model):
    answer = screening(model).ask({})
    chances = {name: np.array([rates, 1 - np.array(rates)]) for name, rates in ACCURACIES.items()}
    best = least_loss(np.array([0.85, 0.15]), chances, dict(zip(chances, FEES, strict=True)), 100 - 100 * np.eye(2))
    assert all(test.value < test.cost for test in answer.tests.values())
    assert (answer.next_test, answer.plan.tree.test, answer.plan.is_best) == ("screen", "screen", True)
    assert answer.plan.loss == pytest.approx(best, rel=0.08)
    assert [each.action or each.test for each in answer.plan.tree.branches] == ["wait", "confirm"]
    assert sum(each.share for each in answer.plan.tree.branches) == pytest.approx(1)


def test_under_a_risk_tolerance_the_loss_is_the_certain_equivalent_of_the_plan():
    policy, outcomes = screening(risk_tolerance=200), []

    def follow(known, masses, spent):
        if (test := (answer := policy.ask(known)).next_test) == "stop":
            outcomes.append(masses @ np.exp((spent + np.array([*LOSS[answer.action].values()])) / 200))
            return
        for result, chances in (("y", np.array(ACCURACIES[test])), ("n", 1 - np.array(ACCURACIES[test]))):
            follow(known | {test: result}, masses * chances, spent + policy.problem.tests[test].cost)

    follow({}, np.array([0.85, 0.15]), 0)
    assert policy.ask({}).plan.loss == pytest.approx(200 * np.log(sum(outcomes)), rel=0.08)


def test_a_test_that_failed_or_is_forbidden_is_no_part_of_the_plan():
    keys = screening().problem.to_keys() | {"rules": {"never": {"when": "1 = 1", "forbid": ["confirm"]}}}
    assert screening().ask({"no_result": "confirm"}).next_test == "stop"
    assert screening().revise(ll.Problem(**keys)).ask({}).next_test == "stop"


@pytest.mark.parametrize("idle", [0, pytest.param(6, marks=pytest.mark.slow)])
def test_two_tests_that_tell_only_together_are_found(idle):
    rng = np.random.default_rng(0)
    ill, a = rng.random((2, 1000)) < 0.5
    columns = {f"idle{j}": rng.normal(size=1000) for j in range(idle)} | {"a": marks(a), "b": marks(a ^ ill)}
    answer = fitted(columns, ill, dict.fromkeys(columns, 5)).ask({})
    assert (answer.next_test in "ab", answer.plan.is_best) == (True, not idle)
    assert answer.plan.loss == pytest.approx(10, abs=2)


def test_each_patient_gets_the_test_that_tells_for_patients_like_them():
    rng = np.random.default_rng(0)
    (ill, old), (a, b) = rng.random((2, 2000)) < 0.5, rng.normal(size=(2, 2000))
    policy = fitted({"old": marks(old), "a": a + 3 * ill * old, "b": b + 3 * ill * ~old}, ill, {"a": 5, "b": 5})
    assert policy.decide({"old": ["y", "n"]})["next_test"].to_list() == ["a", "b"]


def test_with_three_states_and_losses_by_row_the_plan_keeps_its_promise_whatever_the_other_rows():
    def draw(count, seed):
        rng = np.random.default_rng(seed)
        states, (free, a, b) = rng.integers(3, size=count), rng.normal(size=(3, count))
        numbers = {"free": free + states / 2, "a": a + 2.5 * (states == 0), "b": b + 2.5 * (states == 1)}
        return pd.DataFrame(numbers | {"stake": rng.choice([5, 50, 200], count), "s": np.take(list("xyz"), states)})

    loss = {f"do_{action}": {state: 0 if state == action else "stake" for state in "xyz"} for action in "xyz"}
    rows, later = draw(2000, 0), draw(3000, 1)
    policy = fitted(rows, rows.s.to_numpy(), {"a": 6, "b": 6}, loss)
    cases = later[["free", "stake"]].head(60)
    answers, advice = list(map(policy.ask, cases.to_dict("records"))), policy.decide(later[["free", "stake"]]).next_test
    assert [each.next_test for each in answers] == advice[:60].to_list()
    assert set(advice[later.stake == 5]) == {"stop"} != set(advice[later.stake == 200])
    promised = pd.Series([each.plan.loss for each in answers]).groupby(cases.stake).mean().mean()
    assert promised == pytest.approx(policy.evaluate(later).loss, rel=0.15)


def test_a_test_that_often_gives_no_result_is_worth_that_much_less():
    rng = np.random.default_rng(0)
    ill = rng.random(4000) < 0.5
    sure, flaky = rng.normal(size=(2, 4000)) + 2 * ill
    answer = fitted(
        {"flaky": np.where(rng.random(4000) < 0.6, np.nan, flaky), "sure": sure}, ill, {"flaky": 9, "sure": 9}
    )
    values = [test.value for test in answer.ask({}).tests.values()]
    assert values == pytest.approx([0.4 * 34.1, 34.1], rel=0.1)  # 100 (Φ(1) - 1 / 2)


@pytest.mark.parametrize("is_biased", [False, True])
def test_any_subset_of_results_gives_the_true_posterior_whoever_was_tested(is_biased, tmp_path):
    rng = np.random.default_rng(0)
    ill = rng.random(6000) < 0.5
    free, a, b = rng.normal(size=(3, 6000)) + ill
    is_done = rng.random((2, 6000)) < (np.where(ill, 0.9, 0.3) if is_biased else 0.6)
    columns = {"free": free, "a": np.where(is_done[0], a, np.nan), "b": np.where(is_done[1], b, np.nan)}
    fitted(columns, ill, {"a": 1, "b": 1}).save(tmp_path / "p")
    policy, whole = ll.Policy.load(tmp_path / "p"), pd.DataFrame({"free": free, "a": a, "b": b})
    assert policy.model.corrects_verification == is_biased
    for known in (["free"], ["free", "a"], ["free", "b"], ["free", "a", "b"]):
        true = 1 / (1 + np.exp(-(whole[known] - 0.5).sum(axis=1)))
        assert np.abs(policy.decide(whole[known]).p_ill - true).mean() < 0.035
