"""Stated likelihoods, against SciPy, brute force and the laws that any Bayes rule obeys."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import leastloss as ll

SEEDS = given(st.integers(0, 10**6))
QUICKLY = settings(deadline=None, max_examples=15, derandomize=True)
EVEN = {"a": 0.5, "b": 0.5}
TABLE = {"a": {"yes": 0.9, "no": 0.1}, "b": {"yes": 0.2, "no": 0.8}}


def normal(mean, sd=1):
    return {"family": "normal", "mean": mean, "sd": sd}


def stated(likelihood, prior=EVEN, **keys):
    return ll.Problem(prior=prior, likelihood=likelihood, **keys).policy()


def random_keys(seed, names=("result", "count", "size")):
    rng = np.random.default_rng(seed)
    states = "abcd"[: rng.integers(2, 5)]
    makers = {
        "result": lambda: dict(zip("xyz", rng.dirichlet([1, 1, 1]), strict=True)),
        "count": lambda: {"family": "poisson", "mean": rng.uniform(0.2, 2)},
        "size": lambda: normal(rng.normal(0, 2), rng.uniform(0.3, 3)),
    }
    return {
        "prior": dict(zip(states, rng.dirichlet(np.ones(len(states))), strict=True)),
        "loss": {f"do{a}": {state: rng.normal() for state in states} for a in range(rng.integers(2, 5))},
        "likelihood": {name: {state: makers[name]() for state in states} for name in names},
    }


def table_of(keys):
    return ll.Loss(keys["loss"]).table(list(keys["prior"]))


@QUICKLY
@given(
    st.integers(0, 10**6),
    st.permutations([("result", "x"), ("count", 2), ("size", 0.4), ("size", -1), ("result", "z")]),
)
def test_the_order_of_independent_observations_does_not_matter(seed, observations):
    policy = stated(**random_keys(seed))
    assert dict(policy.ask(observations).posterior) == pytest.approx(dict(policy.ask(sorted(observations)).posterior))


@pytest.mark.slow
@QUICKLY
@SEEDS
def test_information_is_worth_from_nothing_up_to_perfect_information(seed):
    tests = {name: {"reveals": name.split(), "cost": 0} for name in ("result", "count", "size", "result size")}
    answer = stated(**random_keys(seed), tests=tests, repeats={"count": 0.3}).ask({"count": 1})
    values = {name: test.value for name, test in answer.tests.items()}
    assert min(values.values()) >= 0
    assert max(values["result"], values["size"]) <= values["result size"] + 1e-12 <= answer.perfect_information + 2e-12


@QUICKLY
@given(st.integers(0, 10**6), st.floats(-5, 5))
def test_no_cut_and_no_other_rule_beats_the_bayes_risk(seed, cut):
    overview = stated(**random_keys(seed, ["size"])).show(cut=cut)
    assert min(record.risk for record in overview.rules.values()) >= overview.bayes_risk - 1e-12


@QUICKLY
@given(st.integers(0, 10**6), st.floats(-1e6, 1e6))
def test_adding_a_constant_to_one_states_losses_changes_no_action(seed, constant):
    keys, rng = random_keys(seed), np.random.default_rng(seed)
    shifted = {action: entry | {"a": entry["a"] + constant} for action, entry in keys["loss"].items()}
    rows = {"result": rng.choice(list("xyz"), 200), "count": rng.poisson(1, 200), "size": rng.normal(0, 3, 200)}
    assert stated(**keys | {"loss": shifted}).decide(rows)["action"].equals(stated(**keys).decide(rows)["action"])


@QUICKLY
@SEEDS
def test_regions_and_risk_match_a_fine_grid(seed):
    keys, x = random_keys(seed, ["size"]), np.linspace(-30, 30, 60_001)
    policy = stated(**keys)
    overview, actions = policy.show(), policy.decide({"size": x})["action"].to_numpy()
    joint = [keys["prior"][s] * stats.norm(e["mean"], e["sd"]).pdf(x) for s, e in keys["likelihood"]["size"].items()]
    assert overview.bayes_risk == pytest.approx((table_of(keys) @ joint).min(axis=0).sum() / 1000, abs=1e-6)
    found = np.searchsorted([region.high for region in overview.regions[:-1]], x)
    np.testing.assert_array_equal(np.array([region.action for region in overview.regions])[found], actions)


@pytest.mark.slow
@QUICKLY
@SEEDS
def test_a_tests_value_matches_asking_for_every_result(seed):
    tests = {"both": {"reveals": ["result", "count"], "cost": 0}}
    policy = stated(**random_keys(seed, ["result", "count"]), tests=tests, repeats={"result": 0.4})
    now, later = policy.ask({"result": "y"}), 0
    for result, count in product("xyz", range(20)):
        answer = policy.ask({"result": ["y", result], "count": count})
        later += answer.steps[1].probability * answer.steps[2].probability * answer.expected_loss[answer.action]
    assert now.tests["both"].value == pytest.approx(now.expected_loss[now.action] - later, abs=1e-9)


def test_a_band_far_narrower_than_the_grid_is_found():
    # With equal means, a wins where x² (1 - 1/4) / 2 < log(2 p(a) / p(b)).
    odds = np.exp(0.375 * 1e-8) / 2
    prior = {"a": odds / (1 + odds), "b": 1 / (1 + odds)}
    policy = stated({"x": {"a": normal(0.1234), "b": normal(0.1234, 2)}}, prior)
    _, band, _ = policy.show().regions
    assert (band.low, band.high) == pytest.approx((0.1233, 0.1235), abs=1e-7)


def test_scipy_families_and_their_supports():
    policy = stated({"x": {"a": {"family": "uniform", "scale": 2}, "b": {"family": "expon"}}})
    assert [(r.low, r.high, r.action) for r in policy.show().regions] == [
        (0, pytest.approx(np.log(2)), "b"),
        (pytest.approx(np.log(2)), pytest.approx(2), "a"),
        (pytest.approx(2), None, "b"),
    ]
    counts = stated({"k": {s: {"family": "binomial", "n": 10, "p": p} for s, p in (("a", 0.2), ("b", 0.6))}}).show()
    assert [(r.low, r.high) for r in counts.regions] == [(0, 3), (4, 10)]
    assert counts.rules["least_loss"].miss_rate == pytest.approx(stats.binom(10, 0.6).cdf(3))


@pytest.fixture
def plane():
    a = {"columns": ["x", "y"], "mean": [0, 0], "cov": [[1, 0.5], [0.5, 2]]}
    b = {"columns": ["y", "x"], "mean": [2, 1], "cov": [[1, -0.3], [-0.3, 3]]}
    return stated({"both": {"a": a, "b": b}}, tests={"y": {"reveals": "y", "cost": 0}})


def densities(points):
    a, b = (
        stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 2]]),
        stats.multivariate_normal([1, 2], [[3, -0.3], [-0.3, 1]]),
    )
    return np.array([a.pdf(points), b.pdf(points)])


def test_a_multivariate_normal_is_conditioned_and_marginalised(plane):
    answer, both = plane.ask({"x": 0.7, "y": 1.1}), densities([0.7, 1.1])
    assert answer.posterior["b"] == pytest.approx(both[1] / both.sum())
    assert answer.steps[0].likelihood["b"] == pytest.approx(stats.norm(1, 3**0.5).pdf(0.7))
    assert plane.decide({"x": [0.7]})["p_b"][0] == pytest.approx(answer.steps[0].posterior["b"])
    along = densities([[0.7, y] for y in np.linspace(-15, 15, 30_001)])
    value = (along.sum(axis=1).min() - along.min(axis=0).sum()) / along.sum()
    assert plane.ask({"x": 0.7}).tests["y"].value == pytest.approx(value, abs=1e-6)


@pytest.mark.slow
def test_the_risk_of_unequal_covariances_is_exact(plane):
    grid, overview = np.dstack(np.meshgrid(*[np.linspace(-10, 10, 801)] * 2)), plane.show()
    assert overview.standard_error is None
    assert overview.bayes_risk == pytest.approx(densities(grid).min(axis=0).sum() / 3200, abs=1e-5)


@pytest.mark.slow
def test_a_simulated_risk_is_seeded_and_within_its_standard_error():
    waits = {"a": {"family": "expon"}, "b": {"family": "expon", "scale": 3}}
    policy, cut = stated({"x": waits, "y": waits}), 3 * np.log(3)
    overview = policy.show()
    assert overview.bayes_risk == policy.show().bayes_risk
    assert overview.standard_error < 5e-4
    exact = (stats.gamma(2).sf(cut) + stats.gamma(2, scale=3).cdf(cut)) / 2
    assert overview.bayes_risk == pytest.approx(exact, abs=4 * overview.standard_error)


def test_extreme_evidence_stays_in_log_space():
    policy = stated(
        {"x": {"a": normal(0), "b": normal(1)}, "t": {"a": {"y": 0.1, "n": 0.9}, "b": {"y": 0.1001, "n": 0.8999}}}
    )
    assert policy.ask({"t": ["y"] * 2000}).posterior["b"] == pytest.approx(0.8807, abs=1e-4)
    assert policy.ask({"x": [-2000, 2001]}).posterior["b"] == pytest.approx(0.5)
    assert policy.decide({"x": [1e200, -1e200], "t": ["y", "y"]})["action"].to_list() == ["b", "a"]


def test_poles_and_tails_that_underflow_do_not_outweigh_the_rest():
    poles = stated(
        {"x": {s: {"family": "gamma", "a": 0.5, "scale": k} for s, k in (("a", 1), ("b", 4))}}, {"a": 0.2, "b": 0.8}
    )
    assert poles.ask({"x": 0}).posterior["a"] == pytest.approx(1 / 3)
    tails = stated({"x": {"a": {"family": "laplace"}, "b": normal(0, 10)}})
    assert [region.action for region in tails.show().regions] == list("ababa")
    assert tails.ask({"x": 800}).steps[0].log_likelihood["a"] == pytest.approx(-800 - np.log(2))


def test_counts_with_a_heavy_tail():
    overview = stated({"k": {"a": {"family": "zipf", "a": 2.5}, "b": {"family": "poisson", "mean": 4}}}).show()
    k = np.arange(200)
    assert overview.bayes_risk == pytest.approx(np.minimum(stats.zipf(2.5).pmf(k), stats.poisson(4).pmf(k)).sum() / 2)


def test_losses_that_read_the_observation_have_no_fixed_regions():
    overview = stated({"x": {"a": normal(0), "b": normal(1)}}, loss={"u": {"a": 0, "b": "x * x"}, "v": 1}).show(
        {"x": 10}
    )
    assert (overview.regions, "this value only" in overview.notes[0]) == (None, True)


def test_rows_are_decided_and_evaluated_with_no_fit(tmp_path):
    loss = {"take": {"a": 0, "b": "IF(kind = 'big', 9, 1)"}, "leave": {"a": 1, "b": 0}}
    stated({"t": TABLE, "u": {"a": {"p": 1}, "b": {"p": 1, "q": 0}}}, loss=loss).save(tmp_path / "p")
    policy = ll.Policy.load(tmp_path / "p")
    rows = {
        "t": ["yes", "Yes ", None, "maybe", "no"],
        "u": list("ppppq"),
        "kind": ["small", "big", "big", "big", "big"],
    }
    decided = policy.decide(rows)
    assert decided["action"].to_list() == ["take", "leave", "leave", None, None]
    assert decided["p_a"].to_list()[:3] == pytest.approx([9 / 11, 9 / 11, 0.5])
    assert "not a stated outcome" in decided["note"][3]
    assert "impossible" in decided["note"][4]
    assert policy.ask({"t": "yes", "kind": "big"}).action == "leave"
    labelled = {"t": ["yes", "no", "no"], "u": ["p"] * 3, "kind": ["small"] * 3, "truth": list("aab")}
    assert policy.evaluate(labelled).loss == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"yes": 0.7, "no": 0.7}, "sum to 1.4"),
        (0.9, "chance of each outcome"),
        (normal(0, -1), "b.sd is -1"),
        (normal(0, 0), "no normal has mean = 0, sd = 0"),
        ({"family": "normal", "mean": 0}, "lacks 'sd'"),
        ({"family": "normal", "mean": 0, "std": 1}, "Did you mean 'sd'"),
        ({"family": "gama", "a": 1}, "Did you mean 'gamma'"),
        ({"family": "gamma", "a": -1}, "no gamma has a = -1"),
        ({"family": "poisson", "mean": 1}, "count's probability"),
        ({"columns": ["x", "y"], "mean": [0], "cov": [[1, 0], [0, 1]]}, "b.mean"),
        ({"columns": ["x", "y"], "mean": [0, 0], "cov": [[1, 2], [2, 1]]}, "b.cov is not a covariance"),
        ({"yes": 0.5, "noo": 0.5}, "'noo' is not in the other states' tables. Did you mean 'no'"),
    ],
)
def test_a_faulty_entry_is_named(entry, message):
    sound = TABLE["a"]
    if isinstance(entry, dict) and "yes" not in entry:
        sound = normal(0) if "family" in entry else {"columns": ["x", "y"], "mean": [0, 0], "cov": np.eye(2)}
    with pytest.raises(ll.InputError, match=rf"\[likelihood.t\].*{message}"):
        stated({"t": {"a": sound, "b": entry}})


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: stated({"t": TABLE}).ask({"t": "ys"}), "t is 'ys', not a stated outcome. Did you mean 'yes'"),
        (lambda: stated({"test": TABLE}).ask({"tset": "yes"}), "no observation 'tset'. Did you mean 'test'"),
        (lambda: stated({"t": TABLE}, repeats={"t": 1}).ask({"t": ["yes", "no"]}), "t = 'no' is impossible"),
        (lambda: stated({"x": {"a": normal(0), "b": normal(1)}}).ask({"x": "tall"}), "x is 'tall'"),
        (lambda: stated({"t": TABLE}, prior=None), r"needs a \[prior\]"),
        (lambda: stated({"t": TABLE}, repeats={"u": 0.5}), r"\[repeats\]: 'u'"),
        (lambda: stated({"t": TABLE}, tests={"more": {"reveals": ["u"], "cost": 1}}), r"\[tests.more\] reveals: 'u'"),
        (lambda: stated({"t": TABLE}, loss={"x": "amount", "y": 1}).ask(), "amount=VALUE"),
        (lambda: stated({"t": TABLE}).show(cut=1), "needs one observation that is a number"),
        (lambda: ll.Problem("s").policy(), "Fit it first"),
    ],
)
def test_a_faulty_question_is_named(attempt, message):
    with pytest.raises(ll.InputError, match=message):
        attempt()
