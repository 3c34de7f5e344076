"""The job "From a table", from start to finish in Chromium. Its figures and files are those of the commands."""

import codecs
import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from leastloss.web.table import routes

pytestmark = pytest.mark.slow


@pytest.fixture
def commands(run, bench, monkeypatch):
    """Runs the commands that a page shows, in its folder, and returns the evaluation that `fit` prints."""
    monkeypatch.chdir(bench.folder)  # as `leastloss web` does

    def commands(page):
        fit, decide = (shlex.split(line)[1:] for line in page.text_content("#commands").splitlines())
        evaluation = json.loads(run(*fit[: fit.index("--report")], "--json").out)
        if page.locator("#download-decisions").count():
            assert run(*decide)[0] == 0
        return evaluation

    return commands


def fill(page, texts):
    for name, text in texts.items():
        page.fill(f'[name="{name}"]', text)
    page.settle()


def press(page, selector):
    page.click(selector)
    page.settle()


def downloaded(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return download.value.path().read_bytes()


def begin(page, table, state):
    page.check()
    page.drop(table)
    page.get_by_role("radio", name=state, exact=True).check()
    page.check()
    page.click("#begin")
    page.wait_for_selector("#fit")


def assert_same_figures(page, evaluation):
    saving = evaluation["savings"][
        min(set(evaluation["baselines"]) & {"constant", "baseline"}, key=evaluation["baselines"].get)
    ]
    shown = [float(page.get_attribute(each, "data-value")) for each in ("#loss", "#saving")]
    assert shown == pytest.approx([evaluation["loss"], saving["mean"]], rel=1e-9)


def test_a_cp949_table_in_korean(visit, bench, commands, make_loans, tmp_path):
    names = {"loan": "대출번호", "debt": "부채", "purpose": "용도", "amount": "대출 금액", "risk": "결과"}
    rows = make_loans(700)[[*names]].replace({"bad": "연체", "good": "정상", "car": "자동차", "trip": "<b>여행</b>"})
    rows = rows.assign(loan="L" + rows.loan).rename(columns=names)
    rows[:600].to_csv(tmp_path / "대출 내역.csv", encoding="cp949", index=False)
    rows[600:].drop(columns="결과").to_csv(tmp_path / "신청.csv", encoding="cp949", index=False)
    begin(page := visit("/", "ko", 390), tmp_path / "대출 내역.csv", "결과")
    assert [page.input_value(f'[name="action.{row}"]') for row in (0, 1)] == ["연체", "정상"]
    fill(page, {"action.0": "거절", "action.1": "승인", "cell.1.0": "5"})
    assert "연체일 확률이 16.7%보다 낮으면 승인" in page.inner_text("#rule")
    press(page, "#fit")
    assert_same_figures(page, before := commands(page))

    fill(page, {"cell.1.0": "9"})
    assert_same_figures(page, after := commands(page))
    moved = sum(after["counts"]["거절"].values()) - sum(before["counts"]["거절"].values())
    assert moved > 0 and f"600건 중 {moved:.0f}건의 행동이 바뀝니다" in page.inner_text("#changes")
    fill(page, {"cell.1.0": '0.002 * "대출 금액"', "prior.0": "10%"})
    page.get_by_role("radio", name="수량 정하기").check()
    page.settle()
    page.reload()
    page.get_by_role("radio", name="행동 고르기").check()
    page.settle()
    assert page.input_value('[name="cell.1.0"]') == '0.002 * "대출 금액"' and "승인" in page.inner_text("#rule")
    page.drop(tmp_path / "신청.csv")
    decisions = downloaded(page, "#download-decisions")
    page.settle()
    assert_same_figures(page, commands(page))
    assert decisions == codecs.BOM_UTF8 + (bench.folder / "decisions.csv").read_bytes()
    assert "<b>여행</b>" in page.text_content("#decisions") and "reason_1" in decisions.decode()
    page.click("#problem-file > summary")
    assert downloaded(page, "#download-policy") == (bench.folder / "대출_내역.policy").read_bytes()
    page.check()
    assert not re.search(r"[A-Za-z]{2,} [a-z]{2,} [a-z]{2,}", page.text_content(".bench"))
    shown = page.inner_text("#decisions")
    assert not re.search("[A-Za-z_]{5,}", shown + page.text_content("#method"))
    page.reload()
    page.settle()
    assert page.inner_text("#decisions") == shown
    page.click("#one-case")
    page.wait_for_selector("#chances")
    assert page.locator("#case label[for]").all_inner_texts()[:2] == ["부채", "용도"]
    assert "95%" not in page.inner_text("#chances")  # as the prior is stated, and nothing is known yet


def test_a_state_that_is_a_number_in_english(visit, bench, commands, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"heat": (heat := rng.normal(size=440).round(2)), "demand": rng.poisson(np.exp(3 + heat / 3))})
    rows[:400].to_csv(tmp_path / "sales.csv", index=False)
    rows[400:][["heat"]].to_csv(tmp_path / "days.csv", index=False)
    begin(page := visit("/table"), tmp_path / "sales.csv", "demand")
    fill(page, {"choose.name": "stock", "choose.step": "1"})
    press(page, "#fit")
    fill(page, {"choose.too_low": "4"})
    assert "80.0%" in page.inner_text("#rule") and "held-out cases change action" in page.inner_text("#changes")
    page.set_input_files("#upload", tmp_path / "days.csv")
    decisions = downloaded(page, "#download-decisions")
    page.settle()
    assert_same_figures(page, commands(page))
    assert decisions == (bench.folder / "decisions.csv").read_bytes()
    with page.expect_popup() as report:
        page.click("#report")
    assert page.inner_text("#saving") in report.value.inner_text("header")

    assert "stock in all" in page.inner_text("#decisions")
    fill(page, {"choose.too_low": "4 +"})
    fill(page, {"choose.too_low": "4"})
    assert page.locator("#download-decisions").count() == 1

    page.get_by_role("radio", name="A formula").check()
    assert "LEAST(stock, demand)" in page.inner_text("#formula-hint")
    page.get_by_role("radio", name="Gains").check()
    fill(page, {"choose.0": "5 * LEAST(stock, demand) - 2 * stock", "choose.max": "90"})
    assert "Decide them again" in page.inner_text("#decisions")
    assert page.request.get(f"{bench.url}/table/sales/decisions").status == 404
    assert_same_figures(page, commands(page))
    page.check()


def test_the_demo_survives_errors_a_cancel_and_a_restart(visit, bench, commands):
    page = visit("/table")
    page.focus("#demo")
    page.keyboard.press("Enter")
    page.click("#fit")
    press(page, "#cancel")
    (cancelled,) = (each for work, each in routes._fits.items() if work.folder.root == bench.folder)
    assert "cancelled" in page.inner_text("#result") and cancelled._process.returncode not in (None, 0)
    assert not [*bench.folder.rglob("fit-*")]

    fill(page, {"cell.0.1": "0.002 * credit_amont"})
    page.reload()
    cell = page.locator('td:has([name="cell.0.1"][aria-invalid])')
    assert "Did you mean 'credit_amount'?" in cell.inner_text()
    assert cell.locator("input").input_value() == "0.002 * credit_amont"
    page.click("#problem-file > summary")
    text = 'model = "naive"  # quick\n' + page.input_value("#text").replace('"0.002 * credit_amont"', "7")
    fill(page, {"text": text + "[broken"})
    assert page.locator("#text[aria-invalid]").count() == 1 and page.locator("#grid").count() == 0
    fill(page, {"text": text})
    assert page.input_value('[name="cell.0.1"]') == "7" and page.locator(".error").count() == 0
    press(page, "#fit")
    page.press('[name="cell.0.1"]', "Enter")
    fill(page, {"cell.0.1": "3"})
    assert (bench.folder / "credit.toml").read_text() == text.replace("bad = 7", "bad = 3")

    shown = page.inner_text("#result")
    bench.stop()
    fill(page, {"action.0": "accept"})
    assert "does not answer" in page.inner_text("#alert")
    bench.start()
    page.evaluate("dispatchEvent(new Event('focus'))")
    page.settle()
    assert "accept = " in (bench.folder / "credit.toml").read_text()
    fill(page, {"action.0": "approve"})
    page.reload()
    page.settle()
    assert page.inner_text("#result") == shown
    assert_same_figures(page, commands(page))
    page.click("#column-list > summary")
    page.get_by_label("Use of duration_months").select_option("ignore")
    page.settle()
    assert page.inner_text("#fit") == "Fit again" and page.locator("#saving").count() == 0
    page.check()


def test_faint_text_fails_the_check_of_a_page(visit):
    (page := visit()).evaluate("document.querySelector('.lead').style.color = '#777'")
    with pytest.raises(AssertionError, match="lead"):
        page.check()
