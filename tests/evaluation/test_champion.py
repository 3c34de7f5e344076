"""`against`: two policies on the same rows, against sums that are worked out here from their decisions."""

import json

import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.utils import InputError

OLD_LOSS = {"Decline": {"good": 1, "bad": 0}, "Approve": {"good": 0, "bad": 2}}


@pytest.fixture(scope="module")
def rows(lending):
    return lending.rows(1500)


@pytest.fixture(scope="module")
def old(lending, rows):
    return lending.fit(rows[:300][["x0", "x3", "y"]], False, model="naive", loss=OLD_LOSS)


@pytest.fixture(scope="module")
def new(lending, rows):
    return lending.fit(rows[200:500].drop(columns="x3"), False, model="naive")


def lost(actions, rows, review=0.0):
    actions, bad = actions.str.lower(), rows.y == "bad"
    return pd.Series(np.select([actions == "approve", actions == "decline"], [5 * bad, ~bad], review), rows.index)


def test_both_are_priced_by_the_new_losses_on_rows_that_neither_saw(old, new, rows):
    evaluation, later = new.evaluate(rows, against=old), rows[500:]
    found, was, now = evaluation.against, old.decide(later).action.str.lower(), new.decide(later).action
    saved = lost(was, later) - lost(now, later)
    assert (evaluation.trained_on, found.trained_on, evaluation.rows, found.rows) == (300, 200, 1000, 1000)
    assert (found.loss, found.challenger_loss) == pytest.approx((lost(was, later).mean(), evaluation.loss))
    assert found.saving.mean == pytest.approx(saved.mean())
    assert found.saving.interval == pytest.approx(saved.mean() + 1.96 * saved.sem() * np.array([-1, 1]), abs=0.015)
    assert found.saving.proven
    assert (len(found.swaps), found.swapped) == (2, pytest.approx((was != now).mean()))
    for swap in found.swaps:
        inside = (was == swap.champion) & (now == swap.challenger)
        expected = inside.sum(), (later.y[inside] == "bad").mean(), saved[inside].mean(), (saved * inside).mean()
        assert (swap.rows, swap.rates["bad"], swap.saving, swap.contribution) == pytest.approx(expected)


def test_rows_that_cannot_be_left_out_prove_nothing(old, new, rows):
    found = new.evaluate(rows[:200], against=old).against
    assert "flatters it" in found.withheld[0]
    assert not old.evaluate(rows[:200], against=new).against.saving.proven


def test_outcomes_of_only_the_champions_approvals_prove_nothing(old, new, rows):
    later = rows[500:]
    found = new.evaluate(later.assign(y=later.y.where(old.decide(later).action == "Approve")), against=old)
    assert found.against.withheld
    assert not any(each.proven for each in (found.against.saving, *found.savings.values()))


@pytest.mark.slow
def test_blocks_give_the_same_comparison(lending, old, new, rows, small_blocks):
    rows = pd.concat([rows[:500], rows, lending.rows(3000, 1)])  # nothing is left of the first block
    whole, parts = (new.evaluate(each(rows), against=old).against for each in (pd.DataFrame, small_blocks))
    assert (parts.rows, parts.loss, parts.saving.mean) == pytest.approx((4000, whole.loss, whole.saving.mean))
    assert parts.saving.interval == pytest.approx(whole.saving.interval, abs=1e-3)
    assert [each.saving for each in parts.swaps] == pytest.approx([each.saving for each in whole.swaps])


@pytest.mark.parametrize("own_cost", [None, 0.4])
def test_review_is_on_the_challengers_terms_if_it_has_any(lending, rows, own_cost):
    old = lending.fit(rows[:300], False, model="naive", review={"cost": 0.2})
    new, later = lending.fit(rows[:300], False, model="naive", review=own_cost and {"cost": own_cost}), rows[300:]
    found = new.evaluate(later, against=old).against
    assert found.loss == pytest.approx(lost(old.decide(later).action, later, own_cost or 0.2).mean())
    assert found.action_shares["review"] > found.challenger_shares["review"]


@pytest.mark.slow
def test_a_policy_that_parts_its_ties_agrees_with_itself(graded):
    policy = ll.Problem(**graded.keys, model="naive").fit(graded.rows(600, 0))
    evaluation = policy.evaluate(graded.rows(500, 1), against=policy)
    assert (evaluation.against.swaps, evaluation.against.saving.same_actions) == ((), True)
    assert evaluation.against.loss == pytest.approx(evaluation.loss)


def test_states_in_another_order_under_a_prior_and_weights(lending, rows):
    sign = {"good": {"low": 0.6, "high": 0.4}, "bad": {"low": 0.1, "high": 0.9}}
    old = ll.Problem("y", prior={"good": 0.7, "bad": 0.3}, likelihood={"sign": sign}, loss=OLD_LOSS).policy()
    rows = rows.assign(sign=np.where(rows.x0 > 0, "high", "low"), w=np.random.default_rng(1).uniform(0.5, 2, len(rows)))
    new, later = lending.fit(rows[:300], False, model="naive", weight="w", prior={"bad": 0.2, "good": 0.8}), rows[300:]
    weights = later.w * later.y.map({"bad": 0.2, "good": 0.8}) / later.groupby("y").w.transform("sum")
    expected = np.average(lost(old.decide(later).action, later), weights=weights)
    assert new.evaluate(later, against=old).against.loss == pytest.approx(expected)


def test_rows_that_the_champion_cannot_decide_are_counted(lending, new, rows):
    old = lending.fit(rows[:300], False, model="naive", rules={"r": {"when": "x3 > 2", "action": "decline"}})
    later = rows[500:].assign(x3=rows.x3[500:].where(rows.index[500:] % 100 > 0))
    found, kept = new.evaluate(later, against=old).against, later.dropna()
    assert (found.rows, found.undecided) == (990, 10)
    assert found.challenger_loss == pytest.approx(lost(new.decide(kept).action, kept).mean())


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"tests": {"t": {"reveals": ["x0", "x1"], "cost": 0.05}}},
        {"require": {"cap": {"total": "approve", "at_most": 100}}},
        {"review": {"cost": 0.1, "accuracy": 0.9, "capacity": 0.1}},
    ],
)
def test_the_champion_loses_what_its_own_evaluation_says(lending, new, rows, keys):
    old = lending.fit(rows[:300], model="naive", **keys)
    assert new.evaluate(rows[500:], against=old).against.loss == pytest.approx(old.evaluate(rows[500:]).loss)


@pytest.mark.slow
def test_numbers_are_swapped_up_or_down(rows):
    rows = rows.assign(y=50 + 5 * rows.x0 + 3 * rows.x1 + 2 * rows.x2).drop(columns="x2")
    old = ll.Problem("y", choose={"n": {"too_low": 1, "too_high": 1}}).fit(
        rows[:300].drop(columns="x1"), evaluate=False
    )
    new, later = (
        ll.Problem("y", choose={"n": {"too_low": 3, "too_high": 1}}).fit(rows[:300], evaluate=False),
        rows[300:],
    )
    evaluation, was, now = new.evaluate(later, against=old), old.decide(later).action, new.decide(later).action
    raised = evaluation.against.swaps[0]
    assert evaluation.against.loss == pytest.approx(np.maximum(3 * (later.y - was), was - later.y).mean())
    assert (raised.challenger, raised.rows) == ("higher", (now > was).sum())
    assert raised.mean_state == pytest.approx(later.y[now > was].mean())
    assert "n raised" in str(evaluation)


def test_what_cannot_be_compared_is_refused_by_name(lending, old, new, rows):
    with pytest.raises(InputError, match="lacks 'x3', which the champion reads"):
        new.evaluate(rows.drop(columns="x3"), against=old)
    with pytest.raises(InputError, match="may choose 'refer'"):
        new.evaluate(rows, against=lending.fit(rows[:99], False, model="naive", loss=OLD_LOSS | {"refer": 0.5}))
    with pytest.raises(InputError, match="has the states 'False', 'True'"):
        new.evaluate(
            rows, against=ll.Problem("y", model="naive").fit(rows.assign(y=(rows.x0 > 0).astype(str)), evaluate=False)
        )


@pytest.mark.slow
def test_the_command(old, new, rows, run):
    old.save("old.policy"), new.save("new.policy"), rows.to_csv("rows.csv", index=False)
    command = ("evaluate", "new.policy", "rows.csv", "--against", "old.policy")
    assert json.loads(run(*command, "--json").out)["against"]["saving"]["proven"]
    assert "approve to decline" in run(*command).out
