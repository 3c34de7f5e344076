"""Leaks are named and stop the proof; `[realised]` is the place for amounts that are known only afterwards."""

import numpy as np
import pandas as pd
import pytest

import leastloss as ll

WORDS = np.array("called customer about the payment today left message will follow up next week".split())  # noqa: SIM905


def memos(rng, phrases):
    return [" ".join([*rng.choice(WORDS, 7), phrase]) for phrase in phrases]


LEAKS = {
    "blank unless bad": lambda rng, has: np.where(has, rng.gamma(2, 50, len(has)), np.nan),
    "blank if bad": lambda rng, has: np.where(has, np.nan, rng.normal(size=len(has))),
    "zero unless bad": lambda rng, has: has * rng.gamma(2, 50, len(has)),
    "some categories": lambda rng, has: np.where(has, *(rng.choice(list(c), len(has)) for c in ("wxyz", "abcdefgh"))),
    "a high range": lambda rng, has: rng.random(len(has)) + 5 * has,
    "a phrase": lambda rng, has: memos(rng, np.where(has, "charged off", "")),
    "common words together": lambda rng, has: memos(
        rng, np.where(has, "not paid", rng.choice(["not", "paid"], len(has)))
    ),
}


@pytest.mark.parametrize("log_odds", [-1.5, -5.5])
@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_of_most_of_a_state_is_named_however_rare_the_state(lending, leak, log_odds):
    rng = np.random.default_rng(0)
    y = lending.states(rng, (x := rng.normal(size=4000)) + log_odds)
    rows = {"x": x, "after": LEAKS[leak](rng, (y == "bad") & (rng.random(4000) < 0.8)), "y": y}
    report = lending.fit(rows, model="naive").evaluation
    assert report.giveaways == ("after",)
    assert not any(saving.proven for saving in report.savings.values())


def test_a_few_phrases_between_them_are_a_leak(lending):
    rng, rows = np.random.default_rng(0), lending.rows(600)
    phrases = np.where(rows.y == "bad", rng.choice(["대손 처리", "bankrupt", "sold"], 600), "")
    assert "the phrase" in lending.fit(rows.assign(memo=memos(rng, phrases)), model="naive").evaluation.withheld[0]


def test_ignoring_or_confirming_it_restores_the_proof(lending):
    rows = lending.rows(1500).assign(fee=lambda rows: rows.x0.where(rows.y == "bad"))
    report = lending.fit(rows, model="naive").evaluation
    assert "proof withheld" in str(report)
    assert "'fee' = \"number\"" in report.withheld[0]
    for keys in ({"ignore": "fee"}, {"columns": {"fee": "number"}}):
        report = lending.fit(rows, model="naive", **keys).evaluation
        assert (report.giveaways, report.savings["constant"].proven) == ((), True)


def test_a_strong_honest_test_is_no_leak(lending):
    rows = {"word": ["yes", "yes", "no", "no"], "y": ["bad", "good"] * 2, "n": [630, 9, 70, 291]}
    assert lending.fit(rows, weight="n").evaluation.giveaways == ()
    assert lending.fit(lending.rows(5000, columns=1, signal=4), model="naive").evaluation.giveaways == ()


@pytest.mark.parametrize("beside", [False, True])
def test_a_text_that_is_the_whole_case_is_no_leak(lending, beside):
    rng, rows = np.random.default_rng(0), lending.rows(1000, columns=1)
    own = {state: [f"{state}{number}" for number in range(80)] for state in ("bad", "good")}
    rows["body"] = [" ".join([state, *rng.choice(own[state], 8)]) for state in rows.y]
    assert lending.fit(rows if beside else rows[["body", "y"]], model="naive").evaluation.giveaways == ()


@pytest.fixture
def booked(lending):
    rng, rows = np.random.default_rng(0), lending.rows(2000)
    rows["amount"] = rng.integers(1000, 9000, 2000)
    return rows.assign(written_off=(rows.y == "bad") * rows.amount * rng.uniform(0.4, 1, 2000))


@pytest.mark.parametrize(
    ("formula", "named"), [("written_off", {"written_off"}), ("amount - repaid", {"amount", "repaid"})]
)
def test_a_loss_that_knows_the_state_is_named(booked, lending, formula, named):
    rows = booked.assign(repaid=booked.amount - booked.written_off)
    loss = {"approve": {"good": "-0.15 * amount", "bad": formula}, "decline": 0}
    report = lending.fit(rows, model="naive", loss=loss, ignore=["written_off", "repaid"]).evaluation
    assert (set(report.giveaways), report.savings["constant"].proven) == (named, False)
    assert "[realised]" in report.withheld[0]


EXPECTED = {"approve": {"good": "-0.15 * amount", "bad": "0.5 * amount"}, "decline": 0}
REAL = {"approve": {"bad": "written_off"}}


@pytest.mark.slow
def test_it_decides_on_expected_amounts_and_is_judged_on_real_ones(booked, lending, tmp_path):
    past, later = booked[:1000], booked[1000:]
    lending.fit(past, loss=EXPECTED, realised=REAL).save(tmp_path / "p")
    policy, plain = ll.Policy.load(tmp_path / "p"), lending.fit(past, loss=EXPECTED, ignore="written_off")
    decided = policy.decide(later.drop(columns="written_off"))
    pd.testing.assert_frame_equal(decided, plain.decide(later))
    if_approved, report = np.where(later.y == "bad", later.written_off, -0.15 * later.amount), policy.evaluate(later)
    assert report.loss == pytest.approx((if_approved * (decided.action == "approve")).mean())
    assert report.baselines["constant"] == pytest.approx(min(if_approved.mean(), 0))
    assert report.promised == pytest.approx(decided.expected_loss.mean())
    assert (policy.evaluation.giveaways, policy.evaluation.savings["constant"].proven) == ((), True)
    assert policy.evaluation.loss > plain.evaluation.loss


def test_realised_gains_follow_a_fallible_review_and_a_stream(booked, lending, small_blocks):
    gain = {"approve": {"good": "0.15 * amount", "bad": "-0.5 * amount"}, "decline": 0}
    keys = {"gain": gain, "realised": {"approve": {"bad": "-written_off"}}, "review": {"cost": 50, "accuracy": 0.9}}
    policy = lending.fit(booked[:300], False, loss=None, model="naive", **keys)
    later, is_bad = booked[300:], booked.y[300:] == "bad"
    action = policy.decide(later).action
    approved = np.select([action == "approve", action == "review"], [1, np.where(is_bad, 0.1, 0.9)])
    losses = approved * np.where(is_bad, later.written_off, -0.15 * later.amount) + 50 * (action == "review")
    assert policy.evaluate(later).loss == pytest.approx(losses.mean())
    assert policy.evaluate(small_blocks(booked)).loss == pytest.approx(losses.mean())


def test_a_blank_real_amount_is_the_expected_one_and_a_faulty_one_is_refused(booked, lending):
    policy, later = lending.fit(booked[:300], False, loss=EXPECTED, realised=REAL), booked[300:]
    report = policy.evaluate(later.assign(written_off=np.nan))
    assert report.loss == pytest.approx(policy.evaluate(later.assign(written_off=0.5 * later.amount)).loss)
    assert "where those are blank" in report.method_notes[0]
    with pytest.raises(ll.InputError, match="'lots'"):
        policy.evaluate(later.assign(written_off=["lots", *later.written_off[1:]]))
    with pytest.raises(ll.InputError, match=r"\[realised\].*no column 'written_off'"):
        policy.evaluate(later.drop(columns="written_off"))


def test_realised_is_checked_against_the_losses(booked, lending):
    with pytest.raises(ll.InputError, match="Did you mean 'approve'"):
        ll.Problem("y", loss=EXPECTED, realised={"aprove": 1})
    with pytest.raises(ll.InputError, match=r"needs a \[loss\]"):
        ll.Problem("y", realised=REAL)
    with pytest.raises(ll.InputError, match="realised needs a refit"):
        lending.fit(booked[:300], False, loss=EXPECTED).revise(ll.Problem("y", loss=EXPECTED, realised=REAL))
