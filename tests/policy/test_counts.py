"""Likelihoods from a study's counts, against draws from their Dirichlet posteriors."""

import numpy as np
import pytest

import leastloss as ll

SCAN = {"ill": {"counts": {"pos": 12, "neg": 0}}, "well": {"counts": {"pos": 4, "neg": 26}}}
LOSS = {"wait": {"ill": 100, "well": 0}, "treat": {"ill": 0, "well": 1}}
DRAWS = 400_000


def study(scan=SCAN, **keys):
    return ll.Problem(prior={"ill": 0.1, "well": 0.9}, likelihood={"scan": scan}, loss=LOSS, **keys).policy()


@pytest.mark.parametrize(
    ("results", "copy"),
    [("neg", 0), ("pos", 0), ("neg neg neg", 0), ("pos neg", 0), ("neg neg pos neg", 0.4), ("pos neg pos pos", 0.7)],
)
def test_the_posterior_and_its_interval_match_drawn_rates(results, copy):
    first, *repeats = results.split()
    positive = np.random.default_rng(1).beta([[12.5], [4.5]], [[0.5], [26.5]], (2, DRAWS))
    rates = {"pos": positive, "neg": 1 - positive}
    joint = [[0.1], [0.9]] * rates[first] * np.prod([copy * (r == first) + (1 - copy) * rates[r] for r in repeats], 0)
    ill = joint[0] / joint.sum(axis=0)
    answer = study(repeats={"scan": copy}).ask({"scan": results.split()})
    assert answer.posterior["ill"] == pytest.approx(joint[0].sum() / joint.sum(), rel=0.02)
    assert [np.mean(ill < end) for end in answer.posterior_interval["ill"]] == pytest.approx([0.025, 0.975], abs=0.003)
    assert answer.chance_action_is_best == pytest.approx(
        np.mean((ill > 1 / 101) == (answer.action == "treat")), abs=0.01
    )


def test_three_states_with_counts_chances_and_a_number(tmp_path):
    grade = {"a": {"counts": {"x": 9, "y": 1, "z": 0}}, "b": {"counts": {"y": 5}}, "c": {"x": 0.2, "y": 0.3, "z": 0.5}}
    size = {state: {"family": "normal", "mean": mean, "sd": 1} for mean, state in enumerate("abc")}
    ll.Problem(prior={"a": 0.5, "b": 0.3, "c": 0.2}, likelihood={"grade": grade, "size": size}).policy().save(
        tmp_path / "p"
    )
    policy, rng = ll.Policy.load(tmp_path / "p"), np.random.default_rng(2)
    rates = [rng.dirichlet([9.5, 1.5, 0.5], DRAWS)[:, 2], rng.dirichlet([0.5, 5.5, 0.5], DRAWS)[:, 2], [0.5] * DRAWS]
    joint = np.array(rates) * ([0.5, 0.3, 0.2] * np.exp(-((0.3 - np.arange(3)) ** 2) / 2))[:, None]
    intervals = policy.ask({"grade": "z", "size": 0.3}).posterior_interval
    for drawn, ends in zip(joint / joint.sum(axis=0), intervals.values(), strict=True):
        assert [np.mean(drawn < end) for end in ends] == pytest.approx([0.025, 0.975], abs=0.004)
    rows = {"grade": ["z", "x", None, "z", "other"], "size": [0.3, 1.0, 2.0, None, 0.0]}
    *decided, refused = policy.decide(rows, intervals=True).to_dicts()
    assert refused["p_a_low"] is None
    for grade, size, row in zip(*rows.values(), decided, strict=False):
        for state, ends in policy.ask({"grade": grade, "size": size}).posterior_interval.items():
            assert (row[f"p_{state}_low"], row[f"p_{state}_high"]) == pytest.approx(ends, rel=1e-9)


def test_the_order_of_states_and_outcomes_changes_no_interval():
    flipped = {state: {"counts": dict(reversed(entry["counts"].items()))} for state, entry in SCAN.items()}
    other = ll.Problem(prior={"well": 0.9, "ill": 0.1}, likelihood={"scan": flipped}, loss=LOSS).policy()
    first, second = (policy.ask({"scan": ["neg", "pos"]}).posterior_interval for policy in (study(), other))
    assert first["ill"] == pytest.approx(second["ill"], rel=1e-9)


def test_an_outcome_may_be_named_counts():
    chances = study({"ill": {"counts": 0.9, "other": 0.1}, "well": {"counts": "10%", "other": 0.9}})
    assert (answer := chances.ask({"scan": "counts"})).posterior["ill"] == pytest.approx(0.5)
    assert answer.posterior_interval is None
    counted = study({"ill": {"counts": {"counts": 4, "other": 0}}, "well": {"counts": 0.1, "other": 0.9}})
    assert counted.ask({"scan": "counts"}).posterior["ill"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"counts": {"pos": 0.9, "neg": 0.1}}, "whole number"),
        ({"counts": {"pos": -1, "neg": 3}}, "0 or more"),
        ({"counts": {"pos": 0, "neg": 0}}, "no cases"),
        ({"counts": {}}, "no cases"),
        ({"counts": [12, 0]}, "by outcome"),
        ({"counts": 12}, "by outcome"),
        ({"counts": {"pos": 3}, "neg": 1}, "nothing else"),
        ({"counts": {"pos": 3, "ngeg": 1}}, "not in the other states"),
    ],
)
def test_bad_counts_are_refused(entry, words):
    with pytest.raises(ll.InputError, match=words):
        study(SCAN | {"ill": entry})


def test_a_plan_may_not_repeat_an_observation_with_counts():
    with pytest.raises(ll.InputError, match="once = true"):
        study(tests={"t": {"reveals": "scan", "cost": 0.1}})
    plan = study(tests={"t": {"reveals": "scan", "cost": 0.1, "once": True}}).show().plan
    assert plan.loss == pytest.approx(0.1 + 0.1 * 100 * 0.5 / 13 + 0.9 * 4.5 / 31)
