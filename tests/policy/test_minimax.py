"""Minimax, against linear programmes, closed forms and the actions that `decide` really takes."""

from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

import leastloss as ll

LOSS = {"wait": {"well": 0, "ill": 3}, "treat": {"well": 1, "ill": 0}}


def normals(**means):
    return {state: {"family": "normal", "mean": mean, "sd": 1} for state, mean in means.items()}


def minimax(likelihood=None, **keys):
    return ll.Problem(prior="minimax", likelihood=likelihood, **keys).policy()


@pytest.mark.parametrize("seed", range(12))
def test_outcomes_against_the_linear_programme_and_decide(seed):
    rng = np.random.default_rng(seed)
    states, actions, outcomes = "abcde"[: 2 + seed % 4], "pqrs"[: 2 + seed % 3], "vwxyz"
    chances, losses = rng.dirichlet(np.ones(5), len(states)), rng.integers(0, 10, (len(actions), len(states)))
    policy = minimax(
        {"x": {state: dict(zip(outcomes, line, strict=True)) for state, line in zip(states, chances, strict=True)}},
        loss={action: dict(zip(states, line, strict=True)) for action, line in zip(actions, losses, strict=True)},
    )
    worst = policy.show().worst_case
    taken = [actions.index(action) for action in policy.decide({"x": list(outcomes)})["action"]]
    assert list(worst.by_state.values()) == pytest.approx((chances * losses[taken].T).sum(axis=1))
    risks = np.array([(chances * losses[list(rule)].T).sum(axis=1) for rule in product(range(len(actions)), repeat=5)])
    by_lot = optimize.linprog(
        np.append(np.zeros(len(risks)), 1),
        np.column_stack([risks.T, -np.ones(len(states))]),
        np.zeros(len(states)),
        [[1] * len(risks) + [0]],
        [1],
    ).fun
    assert worst.lower_bound == pytest.approx(by_lot, abs=1e-5)
    assert worst.lots_do_better == (worst.risk > by_lot + 1e-4)
    tied = risks[risks @ policy.prior.probabilities < by_lot + 1e-5]
    assert worst.risk == pytest.approx(tied.max(axis=1).min(), abs=1e-5)


def test_three_normals_get_equal_risks():
    cut = optimize.brentq(lambda c: 2 * stats.norm.sf(c) - stats.norm.cdf(c - 2), 0, 2)
    overview = minimax({"x": normals(low=-2, middle=0, high=2)}).show()
    assert [region.high for region in overview.regions[:2]] == pytest.approx([-cut, cut], abs=1e-6)
    assert list(overview.worst_case.by_state.values()) == pytest.approx([2 * stats.norm.sf(cut)] * 3, abs=1e-6)


@pytest.mark.slow
def test_simulated_risks_are_levelled():
    spreads = {state: {"family": "normal", "mean": at % 2, "sd": 1 + at} for at, state in enumerate("abc")}
    worst = minimax({"x": normals(a=0, b=1, c=2), "y": spreads}).show().worst_case
    assert worst.risk == pytest.approx(worst.lower_bound, abs=5e-4) and not worst.is_exact


@pytest.mark.parametrize(("miss", "tolerance"), [(3, 2), (1e12, None)])
def test_caution_and_lopsided_losses(miss, tolerance):
    def amount(chance, loss):
        return tolerance * np.log1p(chance * np.expm1(loss / tolerance)) if tolerance else chance * loss

    cut = optimize.brentq(lambda c: amount(stats.norm.sf(c), 1) - amount(stats.norm.cdf(c - 2), miss), -9, 9)
    loss = LOSS | {"wait": {"well": 0, "ill": miss}}
    overview = minimax({"x": normals(well=0, ill=2)}, loss=loss, risk_tolerance=tolerance).show()
    assert (overview.regions[0].high, overview.worst_case.risk) == pytest.approx((cut, amount(stats.norm.sf(cut), 1)))


def test_review_counts_as_decide_applies_it():
    policy = minimax({"x": normals(well=0, ill=2)}, loss=LOSS, review={"cost": 0.1, "accuracy": 0.95})
    quantiles = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    costs = {"well": {"wait": 0, "treat": 1, "review": 0.15}, "ill": {"wait": 3, "treat": 0, "review": 0.25}}
    worst = policy.show().worst_case
    for mean, state in ((0, "well"), (2, "ill")):
        lost = np.mean([costs[state][action] for action in policy.decide({"x": mean + quantiles})["action"]])
        assert (worst.by_state[state], worst.risk) == pytest.approx((lost, lost), abs=2e-4)


def test_a_plan_counts_its_fees():
    scan = {"well": {"pos": 0.1, "neg": 0.9}, "ill": {"pos": 0.8, "neg": 0.2}}
    tests = {"t": {"reveals": "scan", "cost": 0.05, "once": True}}
    policy = minimax({"x": normals(well=0, ill=1), "scan": scan}, loss=LOSS, tests=tests)
    quantiles, worst = stats.norm.ppf((np.arange(5000) + 0.5) / 5000), policy.show().worst_case
    for mean, state in enumerate(scan):

        def lost(result, state=state, x=mean + quantiles):
            decided = policy.decide({"x": x, "scan": [result] * len(x)})
            return np.array([LOSS[action][state] for action in decided["action"]]), decided["next_test"].to_numpy()

        (now, steps), tested = lost(None), 0.05 + sum(p * lost(result)[0] for result, p in scan[state].items())
        real = np.where(steps == "t", tested, now).mean()
        assert (worst.by_state[state], worst.risk) == pytest.approx((real, real), rel=0.005)
    assert not worst.is_exact and not worst.lots_do_better


def test_with_nothing_to_observe_it_names_what_does_better():
    policy = minimax(loss={"a": {"s": 0, "t": 10}, "b": {"s": 8, "t": 0}, "hedge": 6})
    worst, words = policy.show().worst_case, " ".join(str(policy.show()).split())
    assert (policy.ask().action, worst.risk, worst.safer_action) == ("b", 8, ("hedge", 6))
    assert worst.lower_bound == pytest.approx(40 / 9, abs=1e-5)
    assert "Drawing lots would do better" in words and "Always taking hedge" in words
    assert "no belief" in policy.ask().notes[0] and "no belief" in words


def test_it_saves_revises_evaluates_and_reports(tmp_path):
    (policy := minimax({"x": normals(well=0, ill=2)}, loss=LOSS)).save(tmp_path / "p")
    loaded = ll.Policy.load(tmp_path / "p")
    assert dict(loaded.prior) == dict(policy.prior) and loaded.problem.is_minimax
    revised = loaded.revise(ll.Problem(prior="minimax", likelihood={"x": normals(well=0, ill=2)}))
    assert revised.prior["ill"] == pytest.approx(0.5)
    rows = {"x": np.random.default_rng(0).normal([0] * 9000 + [2] * 1000), "y": ["well"] * 9000 + ["ill"] * 1000}
    evaluation = loaded.evaluate(rows)
    assert evaluation.stated_rates is None and evaluation.loss == pytest.approx(0.260948, abs=0.015)
    ll.write_report(loaded, tmp_path / "r.html")
    assert "In the worst state" in (tmp_path / "r.html").read_text("utf-8")
    with pytest.raises(ll.InputError, match="minimax"):
        loaded.revise(prior_from=rows)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"likelihood": None, "state": "y"}, "needs stated likelihoods"),
        ({"likelihood": None, "loss": None}, "two or more states"),
        ({"prior": "maximin"}, "write prior"),
        ({"loss": LOSS | {"treat": "price"}}, r"\[loss\] treat cannot go with"),
        ({"review": {"cost": 0.1, "capacity": 0.1}}, "capacity cannot go with"),
        ({"require": {"few": {"share": "treat", "at_most": 0.1}}}, r"\[require\] cannot go with"),
        ({"rules": {"high": {"when": "x > 3", "action": "treat"}}}, r"\[rules\] cannot go with"),
    ],
)
def test_what_makes_no_sense_is_refused(keys, words):
    with pytest.raises(ll.InputError, match=words):
        ll.Problem(**{"prior": "minimax", "likelihood": {"x": normals(well=0, ill=2)}, "loss": LOSS} | keys)
