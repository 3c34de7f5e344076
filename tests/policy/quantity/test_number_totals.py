"""Totals over a batch of chosen numbers, against dynamic programming and the conditions for an optimum."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import leastloss as ll
from leastloss.problem import limits

SALES = "10 * LEAST(a, x) - 4 * a"
COUNTS = {
    "prior": {"x": {"values": list(range(13))}},
    "likelihood": {"seen": {"family": "poisson", "mean": "x + 0.5"}},
}


def best_by_dynamic_programming(gains, sizes, room):
    """`gains` is (n_rows, n_actions) for the actions 0, 1, 2, ..., each unit of which takes up its row's size."""
    best = np.zeros(room + 1)
    for line, size in zip(gains, sizes, strict=True):
        best = np.array(
            [max(best[r - a * size] + g for a, g in enumerate(line) if a * size <= r) for r in range(room + 1)]
        )
    return best[-1]


@pytest.mark.parametrize(("rows", "fixed_cost", "largest"), [(6, 0, 1), (90, 0, 1), (12, 0, 4), (8, 15, 1)])
def test_whole_numbers_gain_as_much_as_any_that_fit(rows, fixed_cost, largest):
    rng, x, a = np.random.default_rng(rows), np.arange(13), np.arange(13)[:, None]
    seen, sizes, room = rng.integers(0, 12, rows), rng.integers(1, largest + 1, rows), 2 * rows + 1
    choose = {"a": {"gain": SALES + f" - {fixed_cost} * (a > 0)" * bool(fixed_cost), "min": 0, "step": 1}}
    require = {"shelf": {"total": "a", "of": "a * size", "at_most": room}}
    decided = ll.Problem(**COUNTS, choose=choose, require=require).policy().decide({"seen": seen, "size": sizes})
    chances = stats.poisson.pmf(seen[:, None], x + 0.5)
    gains = chances / chances.sum(axis=1, keepdims=True) @ (10 * np.minimum(a, x) - 4 * a - fixed_cost * (a > 0)).T
    assert decided["action"].to_numpy() @ sizes <= room
    assert decided["expected_gain"].sum() == pytest.approx(best_by_dynamic_programming(gains, sizes, room))


@pytest.mark.parametrize(("side", "bound"), [("at_most", 3000), ("at_least", 9000)])
def test_every_row_has_the_same_marginal_gain(lognormal, side, bound):
    medians, weights = np.linspace(10, 60, 100), np.arange(100) % 3 + 0.5
    require = {"shelf": {"total": "a", side: bound}}
    policy = lognormal(choose={"a": {"gain": SALES, "min": 0, "max": 999}}, require=require, weight="w")
    actions = policy.decide(rows := {"median": medians, "w": weights})["action"].to_numpy()
    sign, figures = 1 if side == "at_most" else -1, policy.summarise(rows).requirements["shelf"]
    assert 0 <= sign * (bound - actions @ weights) < 1e-8
    assert actions == pytest.approx(medians * bound / (medians @ weights), rel=1e-6)
    assert figures.price == pytest.approx(sign * (10 * stats.lognorm.sf(actions[0], 0.4, scale=10) - 4), rel=0.02)
    assert figures.achieved == pytest.approx(bound)


def test_two_totals_are_both_met(lognormal):
    rng = np.random.default_rng(0)
    rows = {"median": rng.uniform(10, 60, 200), "size": rng.integers(1, 5, 200)}
    require = {"count": {"total": "a", "at_most": 4000}, "room": {"total": "a", "of": "a * size", "at_most": 9000}}
    actions = lognormal(choose={"a": {"gain": SALES, "min": 0}}, require=require).decide(rows)["action"].to_numpy()
    assert 4000 - 1e-6 < actions.sum() <= 4000
    assert 9000 - 1e-6 < actions @ rows["size"] <= 9000


def test_rows_that_tie_share_the_last_units_in_any_blocks(lognormal, monkeypatch, tmp_path):
    require = {"shelf": {"total": "a", "where": "shared = 1", "at_most": 2990}}
    policy = lognormal(choose={"a": {"gain": SALES, "min": 0, "step": 1}}, require=require)
    rows = {"median": np.full(201, 30.0), "shared": [1] * 200 + [0]}
    monkeypatch.setattr(limits, "FLOATS_AT_ONCE", 70)
    summary = policy.write_decisions(rows, tmp_path / "out.csv")
    actions = pl.read_csv(tmp_path / "out.csv")["action"].to_list()
    assert (sorted(actions[:200]), actions[200]) == ([14] * 10 + [15] * 190, 33)
    assert summary.actions == {"a": 2990 + 33}
    assert "It comes to 2,990." in " ".join(str(summary).split())


def test_a_total_that_cannot_be_met_is_refused_with_the_nearest(lognormal):
    policy = lognormal(choose={"a": {"gain": SALES, "min": 10}}, require={"shelf": {"total": "a", "at_most": 25}})
    with pytest.raises(ll.InputError, match="at_most = 30 for 'shelf'"):
        policy.decide({"median": [20.0, 30, 40]})
    with pytest.raises(ll.InputError, match="ask sees one case"):
        policy.ask({"median": 20})


def test_a_total_of_a_named_action(lognormal):
    policy = lognormal(
        gain={"big": "8 * LEAST(x, 50) - 150", "none": 0}, require={"van": {"total": "big", "at_most": 2}}
    )
    decided = policy.decide({"median": [30.0, 60, 10, 50]})
    assert decided["action"].to_list() == ["none", "big", "none", "big"]
    assert decided["expected_gain"][0] == 0
