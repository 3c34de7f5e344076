"""Rows in many small blocks, with a small sample, against the same rows held whole."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import leastloss as ll
from leastloss.datasets import sampling
from leastloss.io.read import read_blocks
from leastloss.tables import limits
from leastloss.theory.constraints.allocation import allocate
from leastloss.theory.constraints.options import BatchScale, RowOptions
from leastloss.utils.blocks import LocalBlocks

AMOUNTS = {"approve": {"good": "-0.1 * amount", "bad": "0.6 * amount + 0 * income"}, "decline": 0}


@pytest.fixture(scope="module")
def rows(make_loans):
    return make_loans(6000, seed=2).assign(branch=lambda rows: rows.index % 40)


@pytest.fixture
def streamed(monkeypatch, tmp_path):
    """From now on, blocks and samples are small. Gives the path of these rows."""

    def streamed(rows, suffix="csv"):
        monkeypatch.setattr(limits, "BLOCK_BYTES", 60_000)
        monkeypatch.setattr(sampling, "MOST_ROWS", 1500)
        path = tmp_path / f"rows.{suffix}"
        getattr(rows, f"to_{suffix}")(path, index=False)
        assert len(list(read_blocks(path))) > 2
        return path

    return streamed


def chances(policy, rows):
    return policy.decide(rows)["p_bad"].to_numpy()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_decisions_do_not_depend_on_blocks(rows, make_loans, streamed, tmp_path, suffix):
    keys = {"ignore": ["truth", "loan"], "loss": AMOUNTS, "review": {"cost": 5, "capacity": 0.05}}
    policy = ll.Problem("risk", model="naive", **keys).fit(make_loans(500).assign(debt=lambda rows: rows.debt * 3))
    rows = rows[rows.debt % 1 != 0].astype({"income": "Int64"})  # reasons quote cells as they are written
    expected, summary = policy.decide(pl.from_pandas(rows), keep="loan", reasons=1), policy.summarise(rows)
    found = policy.write_decisions(streamed(rows, suffix), tmp_path / "out.parquet", keep="loan", reasons=1)
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), expected, check_dtypes=False)
    assert found.actions["review"] == 300
    assert found.unlike_training == summary.unlike_training != {}
    assert (found.actions, found.undecided, found.noted) == (summary.actions, summary.undecided, summary.noted)
    assert found.expected_loss == pytest.approx(summary.expected_loss)


@settings(max_examples=50, derandomize=True, deadline=None)
def admitted(blocks, places):
    """Which rows get one of the places, given each block's gains."""
    firsts, uses = np.cumsum([0, *map(len, blocks)]), np.array([[False, True]])
    options = [
        RowOptions(first + np.arange(n), np.ones(n), np.array([gains, np.zeros(n)]), np.ones((1, n)), uses)
        for first, gains, n in zip(firsts, blocks, map(len, blocks), strict=False)
    ]
    allocation = allocate(LocalBlocks.of(*options), np.array([places]), BatchScale.of(LocalBlocks.of(*options)))
    return np.concatenate([allocation.actions(each) for each in options]) == 1


@given(st.lists(st.lists(st.sampled_from([1.0, 2.0]) | st.floats(1e-300, 1e300)), min_size=1), st.floats(0, 1))
@settings(deadline=None)
def test_the_queue_takes_the_greatest_gains_and_the_first_of_equals(blocks, capacity):
    gains = np.concatenate(blocks)
    expected = np.argsort(-gains, kind="stable")[: (places := math.ceil(round(capacity * len(gains), 6)))]
    assert np.flatnonzero(admitted(blocks, places)).tolist() == sorted(expected)


@pytest.mark.parametrize("decimals", [0, 2, 12])
def test_so_does_a_long_queue(decimals):
    gains = np.random.default_rng(0).lognormal(0, 3, 30_000).round(decimals) + 1
    expected = np.argsort(-gains, kind="stable")[:9000]
    assert np.flatnonzero(admitted(np.split(gains, [7, 12_000]), 9000)).tolist() == sorted(expected)


@pytest.mark.parametrize(
    "keys",
    [
        {"loss": AMOUNTS, "baseline": "IF(debt > 1, 'decline', 'approve')", "prior": {"good": 0.9, "bad": 0.1}},
        {"group": "branch", "review": {"cost": 0.2, "accuracy": 0.9}},
        {"weight": "branch", "tests": {"check": {"reveals": "purpose", "cost": 0.01}}},
    ],
    ids=["formulas", "groups", "tests"],
)
def test_evaluation_is_of_all_rows(rows, loan_keys, streamed, keys):
    policy = ll.Problem(**loan_keys | keys, model="naive").fit(rows[:400], evaluate=False)
    few = rows[["debt", "purpose", "income", "amount", "opened", "risk", "branch"]]
    expected, found = policy.evaluate(few), policy.evaluate(streamed(few))
    for name in ("loss", "promised", "baselines", "rows", "undecided", "action_shares", "test_shares", "data_rates"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-9), name
    assert found.counts == {action: pytest.approx(each, rel=1e-12) for action, each in expected.counts.items()}
    width = expected.interval[1] - expected.interval[0]
    if "weight" not in keys:  # whole, each of those rows is one case that was copied
        assert found.interval == pytest.approx(expected.interval, abs=0.03 * width)
        assert found.savings["constant"].interval == pytest.approx(
            expected.savings["constant"].interval, abs=width / 20
        )
    assert "sample of 1," in " ".join(str(found).split())


def test_naive_is_the_same_and_still_forgets(rows, loan_keys, streamed):
    rows = rows.assign(rare=(rows.index == 5000) * 1, purpose=rows.purpose.mask(rows.index == 5999, "boat"))
    problem = ll.Problem(**loan_keys, model="naive", calibrate=False)
    whole, rest = (chances(problem.fit(each, evaluate=False), rows) for each in (rows, rows[3000:]))
    policy = problem.fit(streamed(rows))
    np.testing.assert_allclose(chances(policy, rows), whole, atol=1e-9)
    np.testing.assert_allclose(chances(policy.forget(streamed(rows[:3000])), rows), rest, atol=1e-9)
    assert policy.evaluation.sampling.startswith("The model is fitted on all 6,000 rows. The held-out figures")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["scorecard", "naive", "gaussian", "mixture"])
def test_models_learn_from_all_rows_at_their_true_rates(rows, make_loans, loan_keys, streamed, model):
    problem, later = ll.Problem(**loan_keys, model=model), make_loans(5000, seed=3).assign(branch=1)
    whole = problem.fit(rows, evaluate=False)
    low, high = whole.evaluate(later).interval
    policy = problem.fit(streamed(rows))
    assert np.abs(chances(policy, later) - chances(whole, later)).mean() < 0.025
    assert max(low, policy.evaluation.interval[0]) < min(high, policy.evaluation.interval[1])
    assert policy.evaluation.data_rates["bad"] == pytest.approx((rows.risk == "bad").mean())
    np.testing.assert_allclose(chances(problem.fit(rows, evaluate=False), later), chances(policy, later), atol=0.01)


def test_words_are_learned_from_all_rows(streamed):
    rng = np.random.default_rng(0)
    words = rng.integers(0, 3000, 9000)
    rows = pd.DataFrame(
        {"text": [f"please look at {chr(0xAC00 + w)} now" for w in words], "s": np.where(words % 3, "a", "b")}
    )
    policy = ll.Problem("s", columns={"text": "text"}).fit(streamed(rows), evaluate=False)
    assert (policy.decide(rows).action == rows.s).mean() > 0.97


def measured(count, seed=0):
    rng = np.random.default_rng(seed)
    is_bad = rng.random(count) < 0.15
    return pd.DataFrame({"x": rng.normal(1.5 * is_bad), "s": np.where(is_bad, "bad", "good")})


@pytest.mark.parametrize(("count", "most"), [(8000, 600), (25_000, 25_000)], ids=["sample", "one fold"])
def test_a_lone_flag_does_not_upset_the_calibration_wherever_it_falls(monkeypatch, count, most):
    monkeypatch.setattr(sampling, "MOST_ROWS", most)
    rows = measured(count)
    for row in rows.index[rows.s == "good"][:8]:
        policy = ll.Problem("s", model="naive").fit(rows.assign(flag=(rows.index == row) * 1), evaluate=False)
        assert chances(policy, rows[:2000].assign(flag=0)).mean() == pytest.approx(0.15, abs=0.03)


@pytest.mark.slow
def test_nor_does_it_upset_the_held_out_figures():
    rows = measured(30_000)
    for row in rows.index[rows.s == "good"][:8]:
        policy = ll.Problem("s", model="naive").fit(rows.assign(flag=(rows.index == row) * 1))
        assert policy.evaluation.loss == pytest.approx(0.12, abs=0.015)


@pytest.mark.parametrize("model", ["naive", "scorecard"])
def test_words_counted_from_all_rows_give_the_rare_state_its_rate(streamed, model):
    rng = np.random.default_rng(0)
    is_bad, words = rng.random(15_000) < 0.05, rng.zipf(1.3, (15_000, 8)) % 5000
    words += 7 * (is_bad[:, None] & (rng.random(words.shape) < 0.25))
    texts = [" ".join(chr(0xAC00 + w) + chr(0xAC00 + w * 7 % 5000) for w in line) for line in words]
    rows = pd.DataFrame({"text": texts, "s": np.where(is_bad, "bad", "good")})
    policy = ll.Problem("s", model=model, columns={"text": "text"}).fit(streamed(rows[:12_000]), evaluate=False)
    assert chances(policy, rows[12_000:]).mean() == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("role", ["group", "time", "text"])
def test_copies_outside_the_sample_do_not_vouch_for_those_held_out(streamed, role):
    rows = measured(2000).assign(case=range(2000), name=lambda rows: [chr(0xAC00 + i) for i in rows.case])
    keys = {"columns": {"name": "text"}, "ignore": "case"} if role == "text" else {role: "case"}
    problem = ll.Problem("s", **{"model": "naive", "columns": {"name": "category"}} | keys)
    policy, later = problem.fit(streamed(pd.concat([rows] * 6)), evaluate=False), measured(2000, 1).assign(name="new")
    exact = 1 / (1 + 0.85 / 0.15 * np.exp(1.125 - 1.5 * later.x))
    assert np.abs(chances(policy, later) - exact).mean() < 0.04


def test_the_sample_does_not_miss_the_few_rows_that_weigh_most(streamed):
    rows = measured(8000).assign(n=1)
    rows.loc[rows.index[rows.s == "good"][:3], ["x", "n"]] = 3.0, 1000
    problem = ll.Problem("s", model="naive", weight="n", baseline="IF(x > 2, 'bad', 'good')")
    expected = np.average((rows.x > 2) != (rows.s == "bad"), weights=rows.n)
    assert problem.fit(streamed(rows)).evaluation.baselines["baseline"] == pytest.approx(expected, abs=0.03)


def test_scores_reflect_the_shares_of_all_rows(rows, streamed, monkeypatch):
    monkeypatch.setattr(sampling, "_SAMPLE_ONLY", 1)
    policy = ll.Problem("risk", scores={"bad": "truth"}, calibrate=False).fit(streamed(rows))
    np.testing.assert_allclose(chances(policy, rows), rows.truth, atol=1e-8)
    assert policy.evaluation.sampling.startswith("This model and its figures rest on a sample")


def test_an_id_is_known_from_a_sample_and_an_amount_is_not_taken_for_one(rows, streamed):
    rng = np.random.default_rng(0)
    rows = rows[["debt", "risk"]].assign(a=rng.permutation(6000), b=rng.integers(0, 6000, 6000), c=rows.truth)
    assert ll.Problem("risk", model="naive").fit(streamed(rows), evaluate=False).left_out == ("a",)


def test_a_late_fault_is_named_and_leaves_the_earlier_file(rows, loan_keys, loan_policy, streamed, tmp_path):
    path = streamed(rows.assign(debt=rows.debt.astype(str).mask(rows.index == 5990, "much")))
    with pytest.raises(ll.InputError, match="line 5992, column 'debt': 'much'"):
        ll.Problem(**loan_keys, model="naive").fit(path)
    assert "line 5992: debt is 'much'" in loan_policy.write_decisions(path, tmp_path / "out.csv").notes[-1]
    before = (tmp_path / "out.csv").read_bytes()
    path.write_text(path.read_text() + "1,2\n")
    with pytest.raises(ll.InputError, match="line 6002"):
        loan_policy.write_decisions(path, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == before
