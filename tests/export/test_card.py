"""The card of points, and the score."""

import math
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from runpy import run_path

import numpy as np
import pandas as pd
import pytest

import leastloss as ll

READER = run_path(Path(__file__).with_name("card_reader.py"))
Card, differences, read_csv = itemgetter("Card", "differences", "read_csv")(READER)
BY_ROW = {"approve": {"good": "-0.002 * amount", "bad": "0.006 * amount"}, "decline": 0}
RULES = {
    "trips": {"when": "purpose = 'trip' AND amount > 4000", "forbid": ["Approve"]},
    "small": {"when": "amount < 400", "action": "approve"},
    "poor": {"when": "income < 1200", "action": "decline"},
}
REVIEW = {"cost": 0.15, "accuracy": 0.9}


def checked(policy, rows, folder, scale=None):
    """The card of a policy, once it has given the same scores and actions for these rows."""
    paths = [folder / name for name in ("card.csv", "cases.csv", "decisions.csv")]
    rows.to_csv(paths[1], index=False)
    ll.write_card(policy, paths[0], scale)
    policy.write_decisions(paths[1], paths[2], score=scale or True)
    count, worst, wrong = differences(*paths)
    assert (count, wrong) == (len(rows), [])
    assert worst < 1e-6
    return Card(paths[0])


@pytest.mark.parametrize(
    "keys",
    [
        {"loss": BY_ROW, "rules": RULES},
        {"loss": BY_ROW, "review": REVIEW, "rules": {"large": {"when": "amount > 4500", "action": "review"}} | RULES},
        {"loss": BY_ROW, "review": REVIEW, "risk_tolerance": 20},
        {"loss": BY_ROW, "require": {"few": {"share": "decline", "where": "purpose = 'car'", "at_most": 0.1}}},
        {"review": REVIEW, "require": {"caught": {"share": "decline", "state": "bad", "at_least": 0.9}}},
        {"review": REVIEW, "prior": {"bad": 0.6, "good": 0.4}},
        {"risk_tolerance": 4},
    ],
    ids=" ".join,
)
def test_the_card_gives_the_action(keys, loan_policy, loan_keys, make_loans, tmp_path):
    rows = make_loans(150, seed=1)
    rows.loc[::9, "debt"], rows.loc[::7, "purpose"] = np.nan, "boat"
    policy = loan_policy.revise(ll.Problem(**loan_keys | keys), on=make_loans(400, seed=2))
    card, decided = checked(policy, rows, tmp_path), policy.decide(rows, score=True)
    assert decided.action.nunique() == len(policy.actions)
    assert all(float(line["value"]) > 0 for line in card.lines["price"])
    assert bool(card.lines["cut-off"]) == ("loss" not in keys)
    if card.lines["cut-off"]:
        assert list(map(card.cut_off, decided.score)) == list(decided.action)


def test_the_scale_is_the_usual_one(loan_policy, make_loans, tmp_path):
    rows, scale = make_loans(20, seed=1), ll.ScoreScale(700, 10, 30)
    usual, own = loan_policy.decide(rows, score=True), loan_policy.decide(rows, score=scale)
    odds = usual.p_good / usual.p_bad
    assert list(usual.score) == pytest.approx(list(487.122876 + 28.853901 * np.log(odds)))
    assert list(own.score) == pytest.approx(list(700 + 30 * np.log2(odds / 10)))
    approve, _ = checked(loan_policy, rows, tmp_path, scale).lines["cut-off"]
    assert (approve["action"], float(approve["low"]), approve["high"]) == ("approve", pytest.approx(670), "")


def assert_bands_describe(card, rows):
    bad, good = (rows.w[rows.risk == state].sum() for state in ("bad", "good"))
    for name in ("income", "purpose", "debt"):
        table, cells, information = card.tables[name], rows[name], 0
        for line in table["band"] + table["category"] + table["blank"]:
            inside = cells.isna() if line["kind"] == "blank" else cells == line["value"]
            if line["kind"] == "band":
                inside = cells.between(float(line["low"] or "-inf"), float(line["high"] or "inf"), "left")
                points = np.interp(
                    cells[inside], *np.array([(x["value"], x["points"]) for x in table["knot"]], float).T
                )
                assert float(line["mean_points"]) == pytest.approx(np.average(points, weights=rows.w[inside]))
            b, g = (rows.w[inside & (rows.risk == state)].sum() for state in ("bad", "good"))
            assert float(line["share"]) == pytest.approx((b + g) / (bad + good))
            if b + g:
                s, r = (g + 0.5 * (not b * g)) / good, (b + 0.5 * (not b * g)) / bad
                assert [float(line["rate"]), float(line["woe"])] == pytest.approx([b / (b + g), math.log(s / r)])
                information += (s - r) * math.log(s / r)
        assert float(table["column"][0]["information_value"]) == pytest.approx(information)
    assert 8 <= len(card.tables["debt"]["band"]) <= 10


@pytest.mark.parametrize("is_streamed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_bands_describe_all_the_training_rows_by_weight(is_streamed, make_loans, small_blocks, tmp_path):
    rows = make_loans(4000 if is_streamed else 600)[["debt", "purpose", "income", "risk"]]
    rows["w"] = np.arange(len(rows)) % 3 + 1
    problem = ll.Problem("risk", weight="w", prior={"bad": 0.05, "good": 0.95})
    policy = problem.fit(small_blocks(rows) if is_streamed else rows, evaluate=False)
    assert any("sample" in note for note in policy.notes) == is_streamed
    policy.save(tmp_path / "a.policy")
    (note,) = ll.write_card(ll.Policy.load(tmp_path / "a.policy"), tmp_path / "card.csv")
    assert "stated prior" in note
    assert_bands_describe(Card(tmp_path / "card.csv"), rows)


def test_a_policy_without_totals_has_points_and_a_note(loan_policy, make_loans, tmp_path):
    card = checked(replace(loan_policy, bands=None), make_loans(20), tmp_path)
    assert "Fit it again" in card.lines["note"][0]["note"]
    assert {line["woe"] + line["information_value"] for line in read_csv(tmp_path / "card.csv")} == {""}


def test_a_monotone_blank_counts_as_a_value_unless_the_row_is_empty(make_loans, tmp_path):
    rows = make_loans(300)[["debt", "purpose", "risk"]]
    policy = ll.Problem("risk", monotone={"debt": "bad"}).fit(rows, evaluate=False)
    cases = pd.DataFrame({"debt": [None, None, None, 1], "purpose": ["trip", None, "boat", None], "other": 1})
    card = checked(policy, cases, tmp_path)
    assert card.tables["debt"]["blank"][0]["value"] and card.lines["empty"]


def test_a_spreadsheet_gets_korean_and_no_formula(tmp_path):
    names = ["=1+1", "@SUM(A1)", "'a", "-2", "+cmd|x", "회사원", 'a,"b"']
    rows = pd.DataFrame({"=직업": names * 30, "y": (["-bad"] * 2 + ["+good"] * 3) * 42})
    card = checked(ll.Problem("y").fit(rows, evaluate=False), rows[:7], tmp_path)
    assert {line["value"] for line in card.tables["=직업"]["category"]} == set(names)
    assert (tmp_path / "card.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    cells = pd.read_csv(tmp_path / "card.csv", dtype=str).stack().dropna()
    pd.to_numeric(cells[cells.str.match(r"[=+\-@]")], errors="raise")


def test_what_has_no_card_is_refused_by_name(make_loans, tmp_path):
    rows, scan = make_loans(120)[["debt", "purpose", "risk"]], {"a": {"x": 0.9, "y": 0.1}, "b": {"x": 0.2, "y": 0.8}}
    policies = {
        "the model 'naive'": ll.Problem("risk", model="naive").fit(rows, evaluate=False),
        "3 states": ll.Problem("purpose", model="naive").fit(rows, evaluate=False),
        "text columns": ll.Problem("risk", model="naive", columns={"purpose": "text"}).fit(rows, evaluate=False),
        "stated likelihoods": ll.Problem(prior={"a": 0.5, "b": 0.5}, likelihood={"scan": scan}).policy(),
        "--card is not available": ll.Problem(prior={"n": {"values": [1, 2]}}).policy(),
    }
    for words, policy in policies.items():
        with pytest.raises(ll.InputError, match=words):
            ll.write_card(policy, tmp_path / "card.csv")
    assert not list(tmp_path.iterdir())
    with pytest.raises(ll.InputError, match="two states"):
        policies["3 states"].decide(rows, score=True)
    assert policies["the model 'naive'"].decide(rows, score=True).score.notna().all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("export a.policy", "Say what to export"),
        ("export a.policy --sql sqlite", "Say what to export"),
        ("export a.policy --card card.xlsx", "End the name in .csv"),
        ("export a.policy --card card.csv --sql sqlite", "--sql is for SQL"),
        ("export a.policy --card card.csv --reasons 2", "--reasons is for SQL"),
        ("export a.policy --card card.csv --pdo 0", "pdo is 0"),
        ("export a.policy --card card.csv --odds nan", "odds"),
        ("export a.policy --sql sqlite --table t --odds 3", "Add --card"),
        ("decide a.policy a.csv --points 500", "Add --score"),
    ],
)
def test_bad_options_write_nothing(arguments, words, run, loan_policy):
    loan_policy.save("a.policy")
    status, _, err = run(*arguments.split())
    assert (status, words in err) == (2, True), err
    assert [path.name for path in Path().iterdir()] == ["a.policy"]


def test_bands_and_scores_on_spark(spark, make_loans, monkeypatch, tmp_path):
    monkeypatch.setattr("leastloss.datasets.sampling.MOST_ROWS", 1500)
    rows = make_loans(3000)[["debt", "purpose", "income", "risk"]].assign(w=np.arange(3000) % 3 + 1)
    policy = ll.Problem("risk", weight="w").fit(spark.createDataFrame(rows), evaluate=False)
    ll.write_card(policy, tmp_path / "card.csv")
    assert_bands_describe(Card(tmp_path / "card.csv"), rows)
    found = policy.decide(spark.createDataFrame(rows[:50]), keep="debt", score=True).toPandas()
    assert sorted(found.score) == pytest.approx(sorted(policy.decide(rows[:50], score=True).score))
