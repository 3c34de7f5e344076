"""Amounts such as 1만원, wherever a problem takes a number."""

import sqlite3
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss.formulas.formula import parse
from leastloss.io.read import read_table
from leastloss.storage.archive import _problem_keys

PRIOR = {"정상": 0.9, "연체": 0.1}
AMOUNTS = {
    "1만원": 10_000,
    "1만 5천원": 15_000,
    "3억": 3e8,
    "1.5만": 15_000,
    "1.1만원": 11_000,
    "5,000원": 5000,
    "-2만원": -20_000,
    "₩5,000": 5000,
    "-₩5,000": -5000,
    "만원": 10_000,
    "만 5천원": 15_000,
    "천만원": 1e7,
    "10만 원": 1e5,
    "1억 2천만원": 1.2e8,
    "3천5백만원": 3.5e7,
    "1,200만원": 1.2e7,
    "1만 2,500원": 12_500,
    "2조": 2e12,
    "１０만원": 1e5,
    "￦５，０００": 5000,
    "１０００": 1000,
    "$1,250.50": 1250.5,
    "2만 건": 20_000,
}


def loans(rows=300, **more):
    rng = np.random.default_rng(0)
    late = rng.random(rows) < 0.3
    columns = {"대출금": rng.integers(1, 50, rows) * 10_000, "점수": rng.normal(size=rows) - 2 * late}
    return pl.DataFrame(columns | more | {"결과": np.where(late, "연체", "정상")})


def problem(amount, **keys):
    return ll.Problem(**keys or {"state": "결과"}, loss={"승인": {"정상": 0, "연체": amount}, "거절": "1만원"})


@pytest.mark.parametrize(("text", "value"), AMOUNTS.items())
def test_an_amount_is_the_same_alone_in_a_formula_and_in_a_table(text, value):
    assert problem(text).to_keys()["loss"]["승인"]["연체"] == value
    assert problem(f"2 * {text} + 1").to_keys()["loss"]["승인"]["연체"] == 2 * value + 1
    assert ll.Problem(prior={"x": {"values": [text, 0]}}).to_keys()["prior"]["x"]["values"][0] == value
    assert read_table({"x": [text]}).numbers("x").values[0] == value


def test_every_key_takes_an_amount():
    def keys(small, large):
        return {
            "state": "결과",
            "gain": {"승인": {"정상": f"0.1 * 대출금 + {small}", "연체": f"-{large}"}, "거절": 0},
            "realised": {"승인": {"연체": f"-LEAST(대출금, {large})"}},
            "review": {"cost": small},
            "risk_tolerance": large,
            "rules": {"고액": {"when": f"대출금 BETWEEN {small} AND {large}", "action": "거절"}},
            "require": {"한도": {"total": "승인", "of": f"대출금 + {small}", "at_most": large, "batch": small}},
        }

    def chosen(small, large):
        bounds = {"min": small, "max": f"소득 + {large}", "step": small, "too_low": large, "too_high": small}
        return {"state": "수요", "choose": {"한도": bounds}, "baseline": None}

    def tested(small, large):
        likelihood = {state: {"family": "normal", "mean": large, "sd": small} for state in PRIOR}
        return {
            "prior": PRIOR,
            "likelihood": {"소득": likelihood},
            "tests": {"조회": {"reveals": "소득", "cost": small}},
        }

    for written in (keys, chosen, tested):
        spelled, plain = ll.Problem(**written("5,000원", "3억")), ll.Problem(**written("5000", "300000000"))
        assert spelled.to_keys() == plain.to_keys()


@pytest.mark.parametrize(
    "text",
    ["x = '1만원'", '"1만원" + "만원"', "a1만 + 만원짜리 + 사원 + 조 + 천만", "t.만원", "LEAST(1,2)", "1e-3 * 원"],
)
def test_names_and_quoted_text_are_left_alone(text):
    assert parse(text, "").text == text


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("1억 2천", "'1억 2천' is in doubt"),
        ("대출금 + 1억 5천원", "'1억 5천원' is in doubt"),
        ("5만 3억", "in doubt"),
        ("오만원", "'오만원' is in doubt"),
        ("$5원", "in doubt"),
        ("(1만원)", "below 0 in accounts"),
        ("LEAST(100,200원)", "'100,200원' may be one amount or two"),
        ("IF(x > 1,2, 100,200원)", "one amount or two"),
        ("1,00원", "cannot be read"),
        ("1~2만원", "cannot be read"),
        ("1만여원", "cannot be read"),
        ("1e-3만", "cannot be read"),
        ("대출금 * 10%", "no percentage"),
        ("5m", "cannot be read"),
        ("0.6 amount", "cannot be read"),
    ],
)
def test_a_doubtful_amount_is_refused_by_name(text, complaint):
    with pytest.raises(ll.InputError, match=rf"\[loss\] 승인.연체.*{complaint}"):
        problem(text)


@pytest.mark.parametrize("text", ["1억 2천", "30 min", "true", "1/0", "많이"])
def test_a_doubtful_fee_is_refused_by_name(text):
    with pytest.raises(ll.InputError, match=rf"\[review\] cost.*'{text}'"):
        ll.Problem("결과", review={"cost": text})


@pytest.mark.parametrize(("name", "text"), [("만원", "만원"), ("만원", "0.1 * 만원"), ("3억", "대출금 - 3억")])
def test_an_amount_that_names_a_column_is_refused(name, text):
    with pytest.raises(ll.InputError, match=f"'{name}' is both an amount and the name of a column"):
        problem(text).fit(loans(**{name: np.arange(300) % 7}))
    table = {state: {"family": "normal", "mean": 0, "sd": 1} for state in PRIOR}
    with pytest.raises(ll.InputError, match="both an amount"):
        problem(text, prior=PRIOR, likelihood={name: table}).policy()


@pytest.mark.slow
def test_amounts_reach_the_saved_policy_and_sql(tmp_path):
    rows = loans(만원=np.arange(300) % 7)
    policy = problem('0.1 * 대출금 + 1만 5천원 + 1천원 * "만원"').fit(rows)
    assert policy.version == problem('0.1 * 대출금 + 15000 + 1000 * "만원"').fit(rows).version
    policy.save(tmp_path / "p.policy")
    decided = ll.Policy.load(tmp_path / "p.policy").decide(rows)
    risk = decided["p_연체"] * (0.1 * rows["대출금"] + 15_000 + 1000 * rows["만원"])
    np.testing.assert_allclose(decided["expected_loss"], np.minimum(risk, 10_000))
    with pytest.raises(ll.InputError, match="both an amount"):
        policy.revise(problem("만원"))
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE cases (대출금, 점수, 만원)")
    database.executemany("INSERT INTO cases VALUES (?, ?, ?)", rows.drop("결과").rows())
    query = ll.to_sql(policy, dialect="sqlite", table="cases")
    losses = [row[0] for row in database.execute(f"SELECT expected_loss FROM ({query.rstrip().rstrip(';')})")]
    database.close()
    np.testing.assert_allclose(losses, decided["expected_loss"])


def test_format_1_keeps_a_column_that_is_named_like_an_amount():
    written = {"loss": {"승인": {"연체": "0.1 * 만원 + ₩500"}, "거절": 1.0}, "state": "만원"}
    keys = _problem_keys(SimpleNamespace(problem=written, formula_kinds={"만원": "number"}))
    assert keys == written | {"loss": {"승인": {"연체": '0.1 * "만원" + ₩500'}, "거절": 1.0}}
