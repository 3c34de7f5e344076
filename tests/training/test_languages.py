"""What a policy says can be shown in Korean, and what it writes is the same in any language."""

import json
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.models.ensemble import Need
from leastloss.report.formatting import as_json
from leastloss.utils import localised, speaking

EXAMPLES = Path(__file__).parents[2] / "examples"
LOSS = {"승인": {"정상": "-0.1 * 금액", "연체": "0.6 * 금액"}, "거절": 0}
RULES = {"고액": {"when": "금액 > 4500", "action": "거절"}}
ENGLISH = re.compile(r"[A-Za-z]{2,} [a-z]{2,}\b")


def loans(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    debt, purpose, is_blank = rng.normal(size=rows), rng.choice(["차", "집", "여행"], rows), rng.random(rows) < 0.2
    is_bad = rng.random(rows) < 1 / (1 + np.exp(2 - 1.5 * debt - (purpose == "여행") - 2 * is_blank))
    return pd.DataFrame(
        {
            "부채": debt.round(2),
            "용도": purpose,
            "소득": np.where(is_blank, np.nan, rng.lognormal(8, 0.5, rows).round()),
            "금액": rng.integers(1, 50, rows) * 100.0,
            "지점": "본점",
            "상태": np.where(is_bad, "연체", "정상"),
        }
    )


def texts(value):
    """Yields every text in a result."""
    if isinstance(value, str):
        yield value
    elif is_dataclass(value):
        yield from texts([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, msgspec.Struct):
        yield from texts(msgspec.structs.astuple(value))
    elif isinstance(value, Mapping):
        yield from texts(list(value.items()))
    elif isinstance(value, list | tuple):
        yield from (text for each in value for text in texts(each))


def in_korean(*results):
    """Returns the texts of some results in Korean, and checks that none is left in English."""
    with speaking("ko"):
        said = [localised(text) for text in texts(results)]
    assert not [text for text in said if ENGLISH.search(text) and text not in get_args(Need)]  # those are JSON values
    return said


def reloaded(policy, folder):
    policy.save(folder / "saved.policy")
    return ll.Policy.load(folder / "saved.policy")


@pytest.fixture(scope="module")
def policy():
    return ll.Problem("상태", loss=LOSS, rules=RULES, model="naive").fit(loans())


@pytest.mark.parametrize(
    ("case", "english", "korean"),
    [
        ({"금액": 4800}, "decided by the rule 고액: 금액 = 4,800", "규칙 고액에 따라 결정됨: 금액 = 4,800"),
        ({"금액": 900, "소득": None}, "소득 is blank", "소득이 빈칸"),
    ],
)
def test_a_reason_is_korean_for_a_person_and_english_in_files(policy, case, english, korean):
    case = {"부채": 0.5, "용도": "차", "소득": 3000} | case
    assert korean in in_korean(policy.ask(case))
    with speaking("ko"):
        assert english in json.dumps(policy.ask(case).to_dict(), ensure_ascii=False)
        assert english in str(policy.decide([case], reasons=4).row(0))


def test_notes_are_still_messages_in_a_loaded_policy(tmp_path):
    rows = loans().assign(추심=lambda rows: np.where(rows["상태"] == "연체", "함", "안함"))
    rows.loc[:2, "금액"] = np.nan
    loaded = reloaded(ll.Problem("상태", loss=LOSS, model="naive").fit(rows), tmp_path)
    said = " ".join(in_korean(loaded.notes, loaded.evaluation))
    assert "'추심' 열을 확인하세요" in said
    assert "'지점' 열은 제외합니다" in said
    assert "행동을 정할 수 없는 3행은 수치에서 제외했습니다" in said


def test_the_branches_of_a_stated_plan_are_korean():
    likelihood = {"결과": {"병": {"가": 0.5, "나": 0.4, "다": 0.1}, "건강": {"가": 0.05, "나": 0.05, "다": 0.9}}}
    tests = {"검사": {"reveals": ["결과"], "cost": 0.01, "once": True}}
    answer = ll.Problem(prior={"병": 0.5, "건강": 0.5}, likelihood=likelihood, tests=tests).policy().ask({})
    assert "결과 = 가 or 나" in texts(answer.to_dict())
    assert "결과 = 가 또는 나" in in_korean(answer)


@pytest.mark.slow
def test_a_pathway_is_korean_in_a_loaded_policy(tmp_path):
    tests = {"조회": {"reveals": ["부채", "용도"], "cost": 0.01}}
    loss = {"승인": {"정상": 0, "연체": 3}, "거절": {"정상": 1, "연체": 0}}
    fitted = ll.Problem("상태", loss=loss, tests=tests, rules=RULES).fit(loans(1500))
    said = in_korean(reloaded(fitted, tmp_path).show())
    assert said == in_korean(fitted.show())
    assert any("빈칸" in text for text in in_korean(fitted.show().plan.tree))


@pytest.mark.slow
def test_a_number_is_explained_in_korean(tmp_path):
    rows = pd.read_csv(EXAMPLES / "data" / "bakery.csv")
    loaded = reloaded(ll.Problem.load(EXAMPLES / "bakery.toml").fit(rows), tmp_path)
    answer = loaded.ask(rows.drop(columns="demand").iloc[-1].to_dict())
    assert any(text.endswith("요일") for text in in_korean(answer))
    assert "월요일" in in_korean(loaded.notes, loaded.evaluation, loaded.show())


@pytest.mark.slow
@pytest.mark.parametrize("model", ["scorecard", "naive", "mixture"])
def test_files_and_json_are_the_same_in_both_languages(model, tmp_path):
    rows, later, written = loans(), loans(seed=1), {}
    rows.loc[:2, "금액"] = later.loc[:2, "금액"] = np.nan
    for language in ("en", "ko"):
        (folder := tmp_path / language).mkdir()
        with speaking(language):
            policy = ll.Problem("상태", loss=LOSS, rules=RULES, review={"cost": 20}, model=model).fit(rows)
            policy.save(folder / "saved.policy")
            policy.write_decisions(later, folder / "decisions.csv", reasons=3)
            answer = policy.ask({"금액": 4800, "소득": None, "용도": "배"})
            results = [policy.evaluation, policy.evaluate(later, by="소득", against=policy), policy.show(), answer]
            (folder / "results.json").write_text("".join(map(as_json, results)) + json.dumps(answer.to_dict()), "utf-8")
            if model != "mixture":
                (folder / "policy.sql").write_text(ll.to_sql(policy, "postgres", "loans", reasons=3), "utf-8")
            if model == "scorecard":
                ll.write_card(policy, folder / "card.csv")
        in_korean(results)
        written[language] = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert written["ko"] == written["en"]
    assert b"decided by the rule" in written["ko"]["decisions.csv"]
