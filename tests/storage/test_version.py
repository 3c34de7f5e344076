from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import leastloss as ll

LOSS = {"approve": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    x, kind = random.normal(size=200), random.choice(["a", "b"], 200)
    return pl.DataFrame({"x": x, "kind": kind, "y": np.where(x + random.normal(size=200) > 0.5, "bad", "good")})


def fitted(rows, **keys):
    return ll.Problem(**{"state": "y", "loss": LOSS, "model": "naive"} | keys).fit(rows, evaluate=False)


def test_whatever_changes_a_decision_changes_the_version(rows):
    policy = fitted(rows)
    changes = [
        {"loss": LOSS | {"decline": 1}},
        {"prior": {"good": 0.9, "bad": 0.1}},
        {"review": {"cost": 0.1}},
        {"review": {"cost": 0.1, "accuracy": 0.9}},
        {"rules": {"high": {"when": "x > 2", "action": "decline"}}},
        {"risk_tolerance": 10},
    ]
    revised = [policy.revise(ll.Problem(**{"state": "y", "loss": LOSS, "model": "naive"} | each)) for each in changes]
    others = [fitted(rows[1:]), fitted(rows.with_columns(x=pl.col("x") + 1e-6)), replace(policy, review_price=1.0)]
    assert len({each.version for each in (policy, *revised, *others)}) == 10


def test_what_only_evaluation_reads_leaves_the_version_alone(rows):
    policy = fitted(rows)
    assert fitted(rows, baseline="decline").version == policy.version
    assert replace(policy, seen_rows=None, notes=("a note",)).version == policy.version


@pytest.mark.parametrize("keys", [{}, {"model": "scorecard"}, {"model": "scorecard", "state": "x", "loss": None}])
def test_the_version_survives_the_file(rows, keys, tmp_path):
    policy = fitted(rows, **keys, columns={"x": "number"})
    policy.save(tmp_path / "a.policy")
    assert ll.Policy.load(tmp_path / "a.policy").version == policy.version


def test_an_outside_classifier_has_a_version(rows):
    strong, weak = (fitted(rows, model=LogisticRegression(C=c)).version for c in (1, 0.01))
    assert strong != weak
