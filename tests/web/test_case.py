import json
import re
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uvicorn

import leastloss as ll
from leastloss.report.formatting import number, percent
from leastloss.server.form.outcome import answered, outcome_of
from leastloss.server.hosting import address_of, listening_socket

EXAMPLES = Path(__file__).parents[2] / "examples"
LANGUAGES = pytest.mark.parametrize("language", ["en", "ko"])
FORMULAS = {"approve": {"good": "0.1 * amount", "bad": "-0.6 * amount"}, "decline": 0}


def by_command(run, path, *values):
    return json.loads(run("ask", path, *values, "--json").out)


def assert_answers_as_ask(policy, case):
    reply, action = answered(policy, {f"1:{name}": text for name, text in case.items()}), policy.ask(case).action
    assert reply.errors == {}
    shown = re.search("id=.action.>(.*?)<", reply.parts["answer"])[1]
    assert shown.endswith(action if isinstance(action, str) else number(action))


def test_the_chances_are_given_while_a_loss_lacks_its_value(loan_policy, loan_keys):
    policy = loan_policy.revise(ll.Problem(**loan_keys | {"loss": None, "gain": FORMULAS}))
    outcome, asked = outcome_of(policy, {"1:debt": "1", "1:amount": " "}), loan_policy.ask({"debt": 1})
    assert outcome.lacking == ["amount"]
    assert (dict(outcome.answer.posterior), outcome.answer.posterior_interval) == (
        dict(asked.posterior),
        asked.posterior_interval,
    )


def test_a_blank_differs_from_an_unknown_and_each_fault_is_beside_its_field(loan_policy):
    blank = outcome_of(loan_policy, {"blank:income": "on"}).answer.posterior["bad"]
    assert blank == loan_policy.ask({"income": None}).posterior["bad"] != loan_policy.ask().posterior["bad"]
    assert list(outcome_of(loan_policy, {"1:debt": "x", "1:income": "y", "1:amount": "3"}).errors) == [
        "1:debt",
        "1:income",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["screening", "small_study", "lottery", "wildcatter", "minimax", "rate", "urn"])
def test_every_kind_of_stated_policy_is_answered_empty_and_filled(name):
    policy = ll.Problem.load(EXAMPLES / f"{name}.toml").policy()
    for case in ({}, {column.name: (*column.categories, "1")[0] for column in policy.columns}):
        assert_answers_as_ask(policy, case)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {
            "review": {"cost": 0.1, "capacity": 0.2},
            "rules": {"trip": {"when": "purpose = 'trip'", "action": "decline"}},
        },
        {"tests": {"check": {"reveals": ["income"], "cost": 0.001}}, "model": "naive"},
        {
            "loss": None,
            "choose": {"limit": {"gain": {"good": "SQRT(limit)", "bad": "-limit"}, "min": 0, "max": "amount"}},
        },
        {"state": "truth", "ignore": ["risk"], "loss": None, "choose": {"reserve": {"too_low": 3, "too_high": 1}}},
        {"state": "truth", "ignore": ["risk"], "loss": {"insure": 0.3, "bear": "truth"}},
    ],
)
def test_every_kind_of_learned_policy_gives_the_action_of_ask(keys, make_loans, loan_keys):
    policy = ll.Problem(**loan_keys | keys).fit(make_loans(300), evaluate=False)
    assert_answers_as_ask(policy, {"debt": "0.4", "purpose": "trip", "amount": "900"})
    assert answered(policy, {}).errors == {}


@pytest.mark.slow
@LANGUAGES
def test_a_case_of_korean_names_and_text_is_answered_on_a_phone(visit, bench, run, language):
    rng = np.random.default_rng(0)
    late, region = rng.poisson(1.5, 300), rng.choice(["서울", "<b>부산"], 300)
    is_bad = rng.logistic(size=300) < late - 2.5
    memo = np.where(is_bad ^ (rng.random(300) < 0.3), "급전 필요 오늘 입금", "전세 자금 계약 갱신")
    table = pd.DataFrame({"연체 횟수": late, "지역": region, "메모": memo, "결과": np.where(is_bad, "부실", "정상")})
    loss = {"승인": {"정상": 0, "부실": 3}, "거절": {"정상": 1, "부실": 0}}
    ll.Problem("결과", loss=loss, columns={"메모": "text"}).fit(table, evaluate=False).save(
        path := bench.folder / "대출.policy"
    )
    page = visit("/case", language, 390)
    page.click("text=대출.policy")
    page.get_by_label("연체 횟수").first.fill("많음")
    page.get_by_label("지역").first.select_option("<b>부산")
    page.locator("[name='1:연체 횟수'][aria-invalid]").wait_for()
    assert page.locator("#action").count() == 0
    page.get_by_label("연체 횟수").first.fill("4")
    page.locator("textarea").fill("급전 필요")
    page.settle()
    page.reload()
    page.settle()
    asked = by_command(run, path, "연체 횟수=4", "지역=<b>부산", "메모=급전 필요")
    assert page.inner_text("#action") == asked["action"] == "거절"
    row = page.locator("#chances tr", has_text="부실").inner_text()
    assert re.findall(r"[\d.]+%", row) == list(
        map(percent, [asked["posterior"]["부실"], *asked["posterior_interval"]["부실"]])
    )
    assert page.locator("#reasons td").first.inner_text() == asked["reasons"]["reasons"][0]["text"]
    assert page.inner_text("#verdict b") == page.say("Action: {action}", action="거절")
    page.check()
    page.context.set_offline(True)
    page.get_by_label("연체 횟수").first.fill("0")
    page.locator("#action").wait_for(state="detached")


@pytest.mark.slow
@LANGUAGES
def test_the_form_of_serve_leads_through_a_plan_of_tests(browser, run, language):
    path = EXAMPLES / "screen_then_confirm.toml"
    with listening_socket("127.0.0.1", 0) as listener:
        server = uvicorn.Server(uvicorn.Config(ll.asgi_app(path), ws="none", log_config=None))
        address = f"http://{address_of(listener)}"
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            page, values = browser.new_page(locale=language), []
            page.set_default_timeout(120_000)
            page.goto(address)
            assert page.get_attribute("html", "lang") == language
            for column in ("first", "second"):
                assert page.inner_text("#next-test") == by_command(run, path, *values)["next_test"]
                page.click("#enter-result")
                page.keyboard.type("p")
                page.locator("body:not([data-busy])").wait_for()
                values.append(f"{column}=pos")
            assert page.inner_text("#action") == by_command(run, path, *values)["action"] == "treat"
            assert "81.0%" in page.inner_text("#chances")  # 0.05 × 81 / (0.05 × 81 + 0.95)
            page.close()
        finally:
            server.should_exit = True
            thread.join()
