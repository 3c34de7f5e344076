"""The small tree that `show` gives for a learned model with tests."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.report.formatting import as_json

LOSS = {"wait": {"well": 0, "ill": 300}, "treat": {"well": 100, "ill": 0}}
TESTS = {"scan": {"reveals": ["shadow"], "cost": 12}, "blood": {"reveals": ["level"], "cost": 4}}


def patients(count, seed=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(count) < 0.3
    shadow = np.take(["none", "faint", "clear"], np.digitize(rng.normal(2.5 * ill), [0.8, 1.8]))
    level = np.where(rng.random(count) < 0.1, np.nan, rng.normal(5 + ill))
    age, state = rng.normal(50 + 15 * ill, 10).round(), np.where(ill, "ill", "well")
    return pd.DataFrame({"age": age, "shadow": shadow, "level": level, "s": state})


@pytest.fixture(scope="module")
def policy():
    return ll.Problem("s", loss=LOSS, tests=TESTS).fit(patients(1500))


def meets(rows, when):
    """Read a condition as a person would."""
    name, sign, value, blank = re.fullmatch(r"(\w+) ([≤>=]) (.+?)(, or blank)?", when).groups()
    cells = rows[name]
    holds = (
        cells.isin(value.split(" or "))
        if sign == "="
        else cells <= float(value)
        if sign == "≤"
        else cells > float(value)
    )
    return name, holds | (cells.isna() & bool(blank))


def leaves(node, rows, known=("age",), spent=0):
    """Yield each leaf with the losses of the rows that reach it."""
    if node.action:
        yield node, rows.s.map(LOSS[node.action]) + spent
    if node.test:
        known, spent = (*known, *TESTS[node.test]["reveals"]), spent + TESTS[node.test]["cost"]
    for branch in node.branches:
        name, holds = meets(rows, branch.when)
        assert name in known
        yield from leaves(branch, rows[holds], known, spent)


def test_the_words_of_the_tree_give_its_shares_and_its_held_out_loss(policy):
    plan, later = policy.show().plan, patients(40_000, seed=1)
    found = list(leaves(plan.tree, patients(1500)))
    assert 3 < len(found) <= 12
    assert [leaf.share for leaf, _ in found] == pytest.approx([len(losses) / 1500 for _, losses in found])
    losses = pd.concat([each for _, each in leaves(plan.tree, later)])
    assert sorted(losses.index) == list(later.index)
    assert plan.held_out_loss == pytest.approx(losses.mean(), rel=0.15)
    assert (
        losses.mean() < 1.12 * policy.evaluate(later.head(10_000)).loss < policy.evaluation.baselines["order_nothing"]
    )


def test_both_losses_are_shown_and_the_tree_is_saved(policy, tmp_path):
    policy.save(tmp_path / "p")
    overview = ll.Policy.load(tmp_path / "p").show()
    assert overview.plan == policy.show().plan
    assert json.loads(as_json(overview))["plan"]["policy_held_out_loss"] == pytest.approx(policy.evaluation.loss)
    assert "the full policy's is" in " ".join(str(overview).split())


def test_ordering_nothing_is_a_refit_on_the_free_columns():
    rows = patients(400).assign(age=np.random.default_rng(1).normal(size=400) + (patients(400).s == "ill"))
    refit = ll.Problem("s", loss=LOSS, model="naive").fit(rows[["age", "s"]]).evaluation
    tested = ll.Problem("s", loss=LOSS, tests=TESTS, model="naive").fit(rows).evaluation
    assert tested.baselines["order_nothing"] == pytest.approx(refit.loss)


def test_a_revised_policy_has_a_new_tree_that_claims_no_measurement(policy):
    assert policy.revise().show().plan == policy.show().plan
    dear = {name: test | {"cost": 500} for name, test in TESTS.items()}
    plan = policy.revise(ll.Problem("s", loss=LOSS, tests=dear)).show().plan
    assert (plan.held_out_loss, "simulated" in plan.notes[0]) == (None, True)
    losses = pd.concat([each for _, each in leaves(plan.tree, patients(20_000, seed=1))])
    assert plan.loss == pytest.approx(losses.mean(), rel=0.1)


def test_rules_come_before_the_tree_and_count_in_its_loss():
    rules = {"all": {"when": "age > 0", "action": "treat"}}
    policy = ll.Problem("s", loss=LOSS, tests=TESTS, rules=rules, model="naive").fit(rows := patients(300))
    plan = policy.show().plan
    assert plan.held_out_loss == pytest.approx(100 * (rows.s == "well").mean())
    assert (plan.tree.action, "The rules come first" in plan.notes[-1]) == ("treat", True)
