"""Plans of several tests under stated likelihoods, against brute force and worked examples."""

import json
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import leastloss as ll
from leastloss.report.formatting import as_json

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, **changes):
    return ll.Problem.from_keys(ll.Problem.load(EXAMPLES / f"{name}.toml").to_keys() | changes, name).policy()


def paths(node, before=()):
    """Each way through a tree, as its steps."""
    steps = (*before, node.test or node.action)
    return [path for branch in node.branches for path in paths(branch, steps)] or [steps]


@pytest.mark.parametrize(
    ("name", "loss", "stopping", "ways"),
    [
        ("screen_then_confirm", 20.14, 50, ["screen confirm treat", "screen confirm wait", "screen wait"]),
        ("two_urns", -29.68, -28, ["draw draw guess_second", "draw draw guess_first", "draw guess_first"]),
        ("wildcatter", -22.5, -20, ["sounding walk_away", "sounding drill"]),
        (
            "wildcatter_core",
            -30.9,
            -20,
            ["sounding walk_away", "sounding core drill", "sounding core walk_away", "sounding drill"],
        ),
    ],
)
def test_the_worked_plans(name, loss, stopping, ways):
    answer = example(name).ask()
    assert (answer.plan.loss, answer.expected_loss[answer.action]) == pytest.approx((loss, stopping), abs=1e-9)
    assert [" ".join(path) for path in paths(answer.plan.tree)] == ways
    assert (answer.next_test, answer.plan.is_best) == (ways[0].split()[0], True)
    assert json.loads(as_json(example(name).show()))["plan"]["loss"] == pytest.approx(loss)


def test_a_coin_is_tossed_until_one_face_leads_by_six():
    policy = example("sequential_test")
    assert policy.ask().plan.loss == pytest.approx(20.649433, abs=1e-6)
    advice = [policy.ask({"face": ["tails"] * 2 + ["heads"] * (2 + lead)}).next_test for lead in range(8)]
    assert advice == ["toss"] * 6 + ["stop"] * 2
    assert "as a repeat" in str(policy.ask({"face": "heads"}))
    assert "toss, is a repeat" in policy.decide({"face": ["heads"]})["note"][0]


def test_the_beliefs_between_which_a_test_pays():
    steps = example("test_thresholds").show().plan.first_steps
    assert [(step.action, step.test) for step in steps] == [("withhold", None), (None, "scan"), ("treat", None)]
    assert (steps[1].low, steps[1].high) == pytest.approx((0.016611, 0.306122), abs=1e-6)


def test_a_cautious_host():
    cautious, neutral = example("cautious_host").ask(), example("cautious_host", risk_tolerance=None).ask()
    figures = [
        (each.action, -each.expected_loss[each.action], each.tests["forecast"].value, each.perfect_information)
        for each in (cautious, neutral)
    ]
    assert [each[0] for each in figures] == ["indoors", "porch"]
    assert figures[0][1:] == pytest.approx((45.832227, 8.817583, 20.264180), abs=2e-6)
    assert figures[1][1:] == pytest.approx((48, 11.2, 22))


def random_problem(seed, once):
    rng = np.random.default_rng(seed)
    states, actions, tests = rng.integers(2, 5), rng.integers(2, 4), rng.integers(1, 5 if once else 3)
    chances = [rng.dirichlet(np.ones(rng.integers(2, 4)) * 0.7, states) for _ in range(tests)]
    losses = rng.uniform(30, 100, (actions, states)) * (np.arange(actions)[:, None] != np.arange(states) % actions)
    return rng.dirichlet(np.ones(states) * 4), chances, losses, rng.uniform(*((0, 4) if once else (3, 7)), tests)


def as_policy(prior, chances, losses, costs, once, **keys):
    return ll.Problem(
        prior=dict(enumerate(prior)),
        likelihood={
            f"x{t}": {s: dict(zip("abc", p, strict=False)) for s, p in enumerate(c)} for t, c in enumerate(chances)
        },
        loss={f"do{a}": dict(enumerate(line)) for a, line in enumerate(losses)},
        tests={f"t{t}": {"reveals": f"x{t}", "cost": cost, "once": once} for t, cost in enumerate(costs)},
        **keys,
    ).policy()


def brute_force(prior, chances, losses, costs, once, depth, tolerance=None):
    """The least loss over all plans of up to so many tests, by plain recursion."""

    @cache
    def least(seen):
        joint = prior * np.prod([np.ones(len(prior)), *(chances[t][:, r] for t, r in seen)], axis=0)
        paid = losses + sum(costs[t] for t, _ in seen)
        options = list((paid if tolerance is None else np.exp(paid / tolerance)) @ joint)
        for test in range(len(costs) * (len(seen) < depth)):
            if not (once and test in dict(seen)):
                options.append(sum(least(tuple(sorted([*seen, (test, r)]))) for r in range(chances[test].shape[1])))
        return min(options)

    return least(()) if tolerance is None else tolerance * np.log(least(()))


@pytest.mark.parametrize("seed", range(24))
def test_a_plan_of_tests_that_are_done_once_equals_brute_force(seed):
    problem, tolerance = random_problem(seed, True), [None, None, 40.0][seed % 3]
    plan = as_policy(*problem, True, risk_tolerance=tolerance).ask().plan
    assert (plan.loss, plan.is_best) == (pytest.approx(brute_force(*problem, True, 9, tolerance), abs=1e-8), True)


@pytest.mark.parametrize("seed", range(8))
def test_a_plan_with_repeats_is_as_good_as_any_of_a_few_tests(seed):
    problem = random_problem(seed, False)
    loss, (shallow, deep) = (
        as_policy(*problem, False).ask().plan.loss,
        (brute_force(*problem, False, d) for d in (4, 7)),
    )
    assert deep - (shallow - deep) * 3 - 1e-3 <= loss <= deep + 1e-4


@pytest.mark.parametrize("seed", range(6))
def test_ask_decide_and_evaluate_follow_one_plan_and_lose_what_it_says(seed):
    prior, chances, *_ = problem = random_problem(seed, True)
    policy, names = as_policy(*problem, True, state="truth"), [f"x{t}" for t in range(len(chances))]
    cases = list(product(*([None, *"abc"[: each.shape[1]]] for each in chances)))[:60]
    decided = policy.decide(pd.DataFrame(cases, columns=names))
    assert list(decided.next_test) == [policy.ask(zip(names, case, strict=True)).next_test for case in cases]
    rows = [
        ("abc"[r] for r in results) for results in product(*(range(each.shape[1]) for each in chances)) for _ in prior
    ]
    weights = [
        1e9 * p * np.prod([each[s, r] for each, r in zip(chances, results, strict=True)])
        for results in product(*(range(each.shape[1]) for each in chances))
        for s, p in enumerate(prior)
    ]
    table = pd.DataFrame(rows, columns=names).assign(truth=np.arange(len(rows)) % len(prior), n=np.round(weights))
    summary = as_policy(*problem, True, state="truth", weight="n").evaluate(table)
    assert (summary.loss, summary.withheld) == (pytest.approx(policy.show().plan.loss), ())


def test_a_repeat_is_drawn_in_evaluation_and_proves_nothing():
    rng = np.random.default_rng(1)
    is_heads = rng.random(4000) < 0.5
    rows = {"face": np.where(rng.random(4000) < 0.4 + 0.2 * is_heads, "heads", "tails")}
    summary = example("sequential_test").evaluate(rows | {"coin": np.where(is_heads, "favours_heads", "favours_tails")})
    assert summary.interval[0] < 20.649433 < summary.interval[1]
    assert (summary.test_shares, summary.savings["constant"].proven) == ({"toss": pytest.approx(1)}, False)
    assert "repeats a test in 100.0%" in summary.withheld[0]


NORMALS = {"ill": {"family": "normal", "mean": 2, "sd": 1}, "well": {"family": "normal", "mean": 0, "sd": 1}}
COSTS = {"prior": {"ill": 0.1, "well": 0.9}, "loss": {"wait": {"ill": 20, "well": 0}, "treat": {"ill": 0, "well": 1}}}


def risk_of_one_normal(p):
    cut = 1 + np.log((1 - p) / (20 * p)) / 2
    return 20 * p * stats.norm.cdf(cut - 2) + (1 - p) * stats.norm.sf(cut)


def test_a_number_is_cut_where_the_action_changes():
    tests = {"marker": {"reveals": "x", "cost": 0.1, "once": True}}
    plan = ll.Problem(**COSTS, likelihood={"x": NORMALS}, tests=tests).policy().show().plan
    assert plan.loss == pytest.approx(0.408341 + 0.1, abs=2e-6)
    assert [(each.when[:8], each.action) for each in plan.tree.branches] == [
        ("x ≤ 0.60", "wait"),
        ("x > 0.60", "treat"),
    ]


def test_a_free_number_is_seen_first_and_a_second_one_is_bought_where_it_pays():
    def least(x):
        p = (joint := np.array([0.1, 0.9]) * stats.norm.pdf(x, [2, 0]))[0] / joint.sum()
        return joint.sum() * min(20 * p, 1 - p, 0.1 + risk_of_one_normal(p))

    tests = {"second": {"reveals": "y", "cost": 0.1, "once": True}}
    plan = ll.Problem(**COSTS, likelihood={"x": NORMALS, "y": NORMALS}, tests=tests).policy().show().plan
    assert plan.loss == pytest.approx(integrate.quad(least, -7, 9, limit=200)[0], rel=1e-3)
    assert [each.test or each.action for each in plan.tree.branches] == ["wait", "second", "treat"]
    assert sum(each.share for each in plan.tree.branches) == pytest.approx(1)


def test_a_result_that_another_foretells_is_not_bought():
    def plan(correlation):
        cov = [[1, correlation], [correlation, 1]]
        joint = {"columns": ["x", "y"], "ill": {"mean": [2, 2], "cov": cov}, "well": {"mean": [0, 0], "cov": cov}}
        tests = {name: {"reveals": name, "cost": 0.03, "once": True} for name in "xy"}
        return ll.Problem(**COSTS, likelihood={"pair": joint}, tests=tests).policy().ask().plan

    assert max(map(len, paths(plan(0.99).tree))) == 2
    assert plan(0.99).loss == pytest.approx(0.408341 + 0.03, rel=0.01)
    assert plan(0).loss < 0.3


def test_a_repeat_that_surely_copies_is_never_advised():
    asked = [example("test_again", repeats={"mammogram": c}).ask({"mammogram": "positive"}) for c in (0, 0.5, 1)]
    assert [each.next_test for each in asked] == ["again", "again", "stop"]
    assert asked[0].plan.loss < asked[1].plan.loss < asked[2].plan.loss == pytest.approx(19.055794)


def test_a_test_that_gave_no_result_is_not_advised_again():
    policy = example("wildcatter_core")
    answer = policy.ask({"no_result": "Sounding"})
    assert (answer.next_test, answer.tests["sounding"].is_available) == ("core", False)
    decided = policy.decide({"seismic": [None] * 3, "no_result": [None, "sounding", "core; sounding"]})
    assert decided["next_test"].to_list() == ["sounding", "core", "stop"]
    for call in (lambda: policy.ask({"no_result": "cor"}), lambda: policy.decide({"no_result": ["cor"]})):
        with pytest.raises(ll.InputError, match="Did you mean 'core'"):
            call()


def test_rules_on_results_are_followed_along_the_plan():
    rules = {
        "order": {"when": "first IS NOT NULL OR second IS NOT NULL", "forbid": "screen"},
        "alarm": {"when": "second = 'pos'", "action": "treat"},
    }
    policy = example("screen_then_confirm", rules=rules, state="truth", weight="n")
    plan = policy.show().plan
    assert plan.loss == pytest.approx(20.14)  # confirming first would now force a treatment, or end the tests
    answer = policy.ask({"second": "pos"})
    assert (answer.action, answer.rule, answer.next_test) == ("treat", "order, alarm", "stop")
    forced = example("screen_then_confirm", rules={"alarm": {"when": "first = 'pos'", "action": "treat"}})
    assert paths(forced.ask().plan.tree)[0] == ("confirm", "screen", "treat")
    rows = pd.DataFrame(product(["ill", "well"], ["pos", "neg"], ["pos", "neg"]), columns=["truth", "first", "second"])
    rows["n"] = [40500, 4500, 4500, 500, 9500, 85500, 85500, 769500]
    assert policy.evaluate(rows).loss == pytest.approx(20.14)  # no rule sees a result that was not bought


def test_a_plan_too_large_to_search_is_said_to_be_the_best_found():
    rng = np.random.default_rng(0)
    chances = [rng.dirichlet([8, 8], 2) for _ in range(25)]
    answer = as_policy(np.array([0.5, 0.5]), chances, 100 * (1 - np.eye(2)), np.full(25, 0.2), True).ask()
    one_step = 50 - max(test.value - test.cost for test in answer.tests.values())
    assert (answer.plan.is_best, answer.plan.loss < one_step, "best plan found" in str(answer)) == (False, True, True)
