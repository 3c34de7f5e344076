"""What `fit` and `decide` make of a number, from end to end, against distributions that are known."""

import numpy as np
import pytest
from scipy import stats

import leastloss as ll
from leastloss.io.read import read_table
from leastloss.policy.quantity.decide import beliefs_of
from leastloss.tables import Features

STATES = {
    "normal": lambda x: stats.norm(50 + 10 * x, 8),
    "widening": lambda x: stats.norm(50 + 10 * x, 6 * np.exp(0.4 * x)),
    "skewed": lambda x: stats.lognorm(0.6, scale=np.exp(3 + 0.5 * x)),
    "counts": lambda x: stats.poisson(np.exp(3 + 0.5 * x)),
}
LOSSES = {
    "linear": ({"too_low": 3, "too_high": 1}, lambda y, a: np.maximum(3 * (y - a), a - y)),
    "squared": ({}, lambda y, a: (y - a) ** 2),
    "stepped": (
        {"loss": "GREATEST(a - y, 0) + CASE WHEN y > a THEN 60 ELSE 0 END", "min": 0},
        lambda y, a: np.maximum(a - y, 0) + 60 * (y > a),
    ),
}
ROUGH = {
    "-GREATEST(1 - ABS(y - a), 0)": lambda y, a: -np.maximum(1 - abs(y - a), 0),
    "-EXP(-4 * POWER(y - a, 2))": lambda y, a: -np.exp(-4 * (y - a) ** 2),
    "CEIL(ABS(y - a) / 5)": lambda y, a: np.ceil(abs(y - a) / 5),
}


def fitted(state, count, choice):
    x = (rng := np.random.default_rng(0)).normal(size=count)
    return ll.Problem("y", choose={"a": choice}).fit({"x": x, "y": STATES[state](x).rvs(None, rng)}, evaluate=False)


def middles(count):
    return (np.arange(count) + 0.5) / count


@pytest.mark.parametrize(("state", "within"), [("normal", 5e-3), ("counts", 5e-4)])
def test_the_expected_loss_is_the_beliefs_own_where_the_loss_changes_quickly(state, within):
    policy, new = fitted(state, 1000, {}), {"x": np.linspace(-2, 2, 9)}
    states = beliefs_of(policy, Features.read(read_table(new), policy.columns)).quantiles(middles(100_000))
    for formula, paid in ROUGH.items():
        decided = policy.revise(ll.Problem("y", choose={"a": {"loss": formula, "min": 0, "max": 200}})).decide(new)
        expected = paid(states, decided["action"].to_numpy()).mean(axis=0)
        assert decided["expected_loss"].to_numpy() == pytest.approx(expected, rel=within)


@pytest.mark.parametrize("formula", ["CEIL(ABS(y - a) / 5)", "GREATEST(a - y, 0) + 3 * GREATEST(y - a - spare, 0)"])
def test_a_row_is_decided_alike_whatever_rows_are_beside_it(formula):
    x = (rng := np.random.default_rng(0)).normal(size=500)
    rows = {"x": x, "spare": rng.integers(0, 3, 500), "y": rng.poisson(rng.gamma(5, np.exp(2 + x)))}
    policy = ll.Problem("y", choose={"a": {"loss": formula, "min": 0, "step": 1}}).fit(rows, evaluate=False)
    both, alone = policy.decide({"x": [-1, 3], "spare": [0, 2]}), policy.decide({"x": [-1], "spare": [0]})
    assert both["action"][0] == alone["action"][0]
    assert both["expected_loss"][0] == pytest.approx(alone["expected_loss"][0], rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("state", STATES)
def test_the_true_expected_loss_is_within_two_percent_of_the_oracles(state, loss):
    """The oracle knows each row's distribution, and tries its mean and 400 of its quantiles."""
    (choice, paid), x = LOSSES[loss], stats.norm.ppf(middles(100))
    actions, own, best = fitted(state, 5000, choice).decide({"x": x})["action"].to_numpy(), 0, 0
    for each, action in zip(x, actions, strict=True):
        states = STATES[state](each).ppf(middles(4000))
        own += paid(states, action).mean()
        best += paid(states, np.append(states[9::10], states.mean())[:, None]).mean(axis=1).min()
    print(f"{state}, {loss}: {own / best - 1:.2%} above the oracle")
    assert 0.999 * best < own < 1.02 * best
