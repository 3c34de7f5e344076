"""Stated beliefs about a number, against conjugate posteriors."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import leastloss as ll

HEIGHTS = np.random.default_rng(0).normal(900, 5, 1000)
BINOMIAL, POISSON = {"family": "binomial", "n": "n", "p": "x"}, {"family": "poisson", "mean": "x * n"}
CONJUGATES = [
    ({"family": "beta", "a": 0.5, "b": 0.5}, BINOMIAL, {"y": 20, "n": 20}, stats.beta(20.5, 0.5)),
    ({"family": "beta", "a": 0.1, "b": 0.1}, BINOMIAL, {"y": [3, 0], "n": [3, 1]}, stats.beta(3.1, 1.1)),
    ({"family": "beta", "a": 1, "b": 1000}, BINOMIAL, {"y": 9e6, "n": 1e7}, stats.beta(9e6 + 1, 1e6 + 1000)),
    ({"family": "gamma", "a": 0.001, "scale": 1000}, POISSON, {"y": 0, "n": 1}, stats.gamma(0.001, scale=1 / 1.001)),
    ({"family": "gamma", "a": 2}, POISSON, {"y": [50_000, 50_000], "n": 1.5}, stats.gamma(100_002, scale=0.25)),
    (
        {"family": "normal", "mean": 170, "sd": 1},
        {"family": "normal", "mean": "x", "sd": 5},
        {"y": HEIGHTS},
        stats.norm((170 + HEIGHTS.sum() / 25) / 41, 41**-0.5),
    ),
    ({"family": "pareto", "b": 2}, {"family": "uniform", "scale": "x"}, {"y": [3, 60, 20]}, stats.pareto(5, scale=60)),
    (
        {"family": "uniform", "loc": -1e4, "scale": 2e4},
        {"family": "uniform", "loc": "x - 0.5"},
        {"y": [77.01, 77.5, 77.99]},
        stats.uniform(77.49, 0.02),
    ),
    ({"family": "poisson", "mean": 20}, {"family": "binomial", "n": "x", "p": 0.5}, {"y": 300}, stats.poisson(10, 300)),
]


def stated(prior, likelihood=None, **keys):
    return ll.Problem(prior={"x": prior}, likelihood=likelihood and {"y": likelihood}, **keys).policy()


@pytest.mark.parametrize(("prior", "likelihood", "case", "posterior"), CONJUGATES)
def test_the_posterior_is_right_to_six_places(prior, likelihood, case, posterior):
    answer = stated(prior, likelihood).ask(case)
    found = [answer.estimates[name] for name in ("mean", "low", "q10", "median", "high")]
    assert found == pytest.approx([posterior.mean(), *posterior.ppf([0.025, 0.1, 0.5, 0.975])], rel=0, abs=1e-7)
    assert (answer.action, answer.expected_loss) == pytest.approx((posterior.mean(), posterior.var()), rel=1e-7)


def test_two_sharp_peaks_are_both_found():
    policy = stated({"family": "normal", "mean": 1, "sd": 10}, {"family": "normal", "mean": "x * x", "sd": 0.01})
    assert policy.ask({"y": 100}).estimates["mean"] == pytest.approx(10 * np.tanh(0.1), abs=1e-6)


def test_each_step_is_bayes_rule():
    policy = stated(
        {"family": "gamma", "a": 2}, {"family": "poisson", "mean": "x"}, choose={"a": {"too_low": 3, "too_high": 1}}
    )
    first, second = policy.ask({"y": [4, 9]}).steps
    assert (first.maximum, second.maximum) == pytest.approx((4, 6.5))
    assert second.prior == pytest.approx(stats.gamma.pdf(second.values, 6, scale=1 / 2))
    assert second.likelihood == pytest.approx(stats.poisson.pmf(9, second.values))
    assert second.posterior == pytest.approx(stats.gamma.pdf(second.values, 15, scale=1 / 3))
    assert second.probability == pytest.approx(stats.nbinom.pmf(9, 6, 2 / 3))
    assert first.action == pytest.approx(stats.gamma.ppf(0.75, 6, scale=1 / 2))


def test_an_infinite_expectation_gives_no_action_and_a_bounded_loss_does():
    for choice in ({}, {"loss": "ABS(a - x)"}):
        with pytest.raises(ll.InputError, match="no finite value"):
            stated({"family": "cauchy"}, choose={"a": choice}).ask()
    answer = stated({"family": "halfcauchy"}, choose={"a": {"gain": "3 * LEAST(a, x) - a"}}).ask()
    assert (answer.action, answer.estimates["mean"]) == (pytest.approx(np.sqrt(3)), None)


def test_a_table_of_observations_is_decided_and_the_policy_is_saved(tmp_path):
    stated({"family": "beta", "a": 1, "b": 1}, BINOMIAL).save(tmp_path / "p.policy")
    policy = pickle.loads(pickle.dumps(ll.Policy.load(tmp_path / "p.policy")))
    decided = policy.decide({"y": [7, None, 7, 21, 3], "n": [20, 20, 20, 20, None]}, reasons=1)
    assert isinstance(policy, ll.Policy)
    assert decided["action"].to_list() == pytest.approx([8 / 22, 0.5, 8 / 22, None, None])
    assert decided["reason_1"][0] == "y = 7 (-0.136)"
    assert "impossible" in decided["note"][3]
    assert policy.decide({"y": np.zeros(0), "n": np.zeros(0)}).columns == decided.columns[:-1]


@pytest.mark.parametrize(
    ("case", "message"),
    [({"y": [3, 21, 4], "n": 20}, "y = '21' is impossible"), ({"y": [1, 2, 3], "n": [5, 5]}, "once for each 'y'")],
)
def test_a_case_that_cannot_be_is_refused(case, message):
    with pytest.raises(ll.InputError, match=message):
        stated({"family": "beta", "a": 1, "b": 1}, BINOMIAL).ask(case)


@pytest.mark.parametrize(
    "problem",
    [
        '[prior.x]\nfamily = "gamma"\na = 2\n[likelihood.y]\nfamily = "poisson"\nmean = "x"\n'
        '[loss]\nact = "x"\nwait = 3',
        '[prior.x]\nvalues = [1, 2.5]\nchances = ["1/4", 0.75]\n[likelihood.y]\n1 = "1 / x"\n0 = "1 - 1 / x"',
        "[prior]\nup = 0.5\ndown = 0.5\n[likelihood.y]\nup = { 1 = 0.9, 0 = 0.1 }\ndown = { 1 = 0.3, 0 = 0.7 }\n"
        '[choose.bet]\ngain = { up = "LN(1 + bet)", down = "LN(1 - bet)" }',
    ],
)
def test_the_commands_work(run, problem):
    Path("p.toml").write_text(problem)
    Path("rows.csv").write_text("y\n1\n")
    asked = run("ask", "p.toml", "y=1", "--json", "--plot", "case.svg")
    decided, action = run("decide", "p.toml", "rows.csv"), json.loads(asked.out)["action"]
    found = decided.out.splitlines()[1].split(",")[1]
    assert found == action if isinstance(action, str) else float(found) == pytest.approx(action)
    assert "Action: " in run("ask", "p.toml", "y=1").out
    assert "With nothing observed" in run("show", "p.toml").out
    for refused in ("decide p.toml rows.csv --intervals", "export p.toml --sql sqlite --table t", "show p.toml --by y"):
        status, _, err = run(*refused.split())
        assert (status, "is not available where" in err) == (2, True)


def test_named_actions_that_tie_go_to_the_first():
    loss = {"ship": "10000 * rate", "rework": "400 + 2000 * rate"}
    assert ll.Problem(prior={"rate": {"family": "beta", "a": 2, "b": 38}}, loss=loss).policy().ask().action == "ship"
