"""The report's figures against brute force, and its page in a browser."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.evaluation import curves

LOSS = {"approve": {"good": 0, "bad": "amount / 500"}, "decline": {"good": 1, "bad": 0.2}, "refer": 0.9}
REVIEW = {"cost": 0.15, "accuracy": 0.9}
PRIOR = {"good": 0.8, "bad": 0.2}
BASELINE = "CASE WHEN x > 0.5 THEN 'decline' WHEN x > 0.3 THEN 'review' ELSE 'approve' END"
STATES = list(PRIOR)
SCRIPT = "<script>console.error('run')</script>"


def stated(**keys):
    likelihood = {"x": {s: {"family": "normal", "mean": 1.5 * i, "sd": 1} for i, s in enumerate(STATES)}}
    return ll.Problem(**{"state": "risk", "prior": PRIOR, "loss": LOSS, "likelihood": likelihood} | keys).fit(None)


def cases(count=300):
    rng = np.random.default_rng(0)
    bad = rng.random(count) < 0.4
    columns = {"x": rng.normal(1.5 * bad), "amount": rng.integers(5, 50, count) * 100}
    return pd.DataFrame(columns | {"risk": np.where(bad, "bad", "good")})


def chances_of_bad(rows):
    odds = PRIOR["bad"] / PRIOR["good"] * np.exp(1.5 * rows.x.to_numpy() - 1.5**2 / 2)
    return odds / (1 + odds)


def shares(rows, bad=PRIOR["bad"]):
    is_bad = (rows.risk == "bad").to_numpy()
    return np.where(is_bad, bad / is_bad.sum(), (1 - bad) / (~is_bad).sum())


def test_reliability_is_at_the_stated_prior():
    rows = cases()
    bands = stated().evaluate(rows).charts.reliability
    chances, weights = chances_of_bad(rows), shares(rows)
    codes = np.digitize(chances, curves._EDGES)
    for band, code in zip(bands, np.unique(codes), strict=True):
        in_bin = codes == code
        assert band.share == pytest.approx(weights[in_bin].sum())
        assert band.promised == pytest.approx(np.average(chances[in_bin], weights=weights[in_bin]))
        assert band.observed == pytest.approx(np.average(rows.risk[in_bin] == "bad", weights=weights[in_bin]))
        assert band.interval[0] - 1e-12 <= band.observed <= band.interval[1] + 1e-12


@pytest.mark.parametrize("review", [None, REVIEW])
def test_the_curves_are_what_a_restated_problem_loses(review):
    rows = cases()
    charts = stated(review=review).evaluate(rows).charts
    for i in (0, 4, 6, 12):
        # Declining, at 0.2, is the best that can be done with a bad loan.
        times, rate = charts.cost_ratio.values[i], charts.prior.values[i]
        loss = {
            "approve": {"good": 0, "bad": f"0.2 + {times} * (amount / 500 - 0.2)"},
            "decline": LOSS["decline"],
            "refer": {"good": 0.9, "bad": 0.2 + times * 0.7},
        }
        for curve, keys in (
            (charts.cost_ratio, {"loss": loss}),
            (charts.prior, {"prior": {"good": 1 - rate, "bad": rate}}),
        ):
            restated = stated(review=review, **keys).evaluate(rows)
            assert curve.loss[i] == pytest.approx(restated.loss)
            assert curve.constants[restated.constant_action][i] == pytest.approx(restated.baselines["constant"])


@pytest.mark.slow
def test_the_review_curve_is_what_each_price_loses():
    rows, policy = cases(), stated(review=REVIEW)
    curve = policy.evaluate(rows).charts.review
    decided = policy.decide(rows)
    gains = np.sort(decided.margin[decided.action == "review"])
    priced = [replace(policy, review_price=price).evaluate(rows) for price in (0, *(gains + 1e-12))]
    assert len(curve.values) > 10
    for share, loss in zip(curve.values, curve.loss, strict=True):
        same = min(priced, key=lambda each: abs(each.action_shares["review"] - share))
        assert (share, loss) == pytest.approx((same.action_shares["review"], same.loss))


def row_table(amount):
    return np.array([[0, amount / 500], [1, 0.2], [0.9, 0.9]])


def changed_table(amount, changed, value):
    table = row_table(amount)
    if changed.kind == "loss":
        cell = list(LOSS).index(changed.name), STATES.index(changed.state) if changed.state else slice(None)
        table[cell] = table[cell] * value if changed.stated is None else value
    return table


def saving_with(rows, actions, changed, value):
    """Row by row, with one input at another value, and every action and every answer to a verdict as it was."""
    true = {"prior": PRIOR["bad"], "review_cost": REVIEW["cost"], "review_accuracy": 0.9, changed.kind: value}

    def loss(action, row, chance):
        table, state = changed_table(row.amount, changed, value), STATES.index(row.risk)
        if action != "review":
            return table[list(LOSS).index(action), state]
        right, wrong = (
            (row_table(row.amount) @ (np.where(np.arange(2) == verdict, 0.9, 0.1) * [1 - chance, chance])).argmin()
            for verdict in (state, 1 - state)
        )
        accuracy = true["review_accuracy"]
        return true["review_cost"] + accuracy * table[right, state] + (1 - accuracy) * table[wrong, state]

    def mean(taken):
        return shares(rows, true["prior"]) @ list(map(loss, taken, rows.itertuples(), chances_of_bad(rows)))

    baseline = np.select([rows.x > 0.5, rows.x > 0.3], ["decline", "review"], "approve")
    return min(map(mean, [baseline, *([action] * len(rows) for action in LOSS)])) - mean(actions)


def test_each_limit_is_the_nearest_value_at_which_the_saving_vanishes():
    rows, policy = cases(150), stated(review=REVIEW, baseline=BASELINE)
    actions, sensitivity = policy.decide(rows).action, policy.evaluate(rows).charts.overturning
    assert sensitivity.tried == len(sensitivity.inputs) == 8
    assert {each.kind for each in sensitivity.inputs if each.limit} == {
        "loss",
        "prior",
        "review_cost",
        "review_accuracy",
    }
    for each in sensitivity.inputs:
        now = 1 if each.stated is None else each.stated
        if each.limit is None:
            safe = [now / 10, now * 10] if now else [-5, 5]
        else:
            assert saving_with(rows, actions, each, each.limit) == pytest.approx(0, abs=1e-9)
            safe = [now, (now + each.limit) / 2]
        assert all(saving_with(rows, actions, each, value) > 0 for value in safe)


def test_a_free_review_has_a_cost_at_which_it_stops_paying():
    evaluation = stated(loss=None, review={"cost": 0}).evaluate(cases())
    (cost,) = [each for each in evaluation.charts.overturning.inputs if each.kind == "review_cost"]
    assert cost.limit * evaluation.action_shares["review"] == pytest.approx(evaluation.savings["constant"].mean)


def test_a_sample_of_many_rows_gives_nearly_the_same_curves(monkeypatch):
    rows = cases(8000)
    whole = stated().evaluate(rows).charts
    monkeypatch.setattr(curves, "_MOST_LOSSES", 12_000)
    sampled = stated().evaluate(rows).charts
    assert (whole.sampled, sampled.sampled) == (None, 2000)
    assert sampled.prior.values == pytest.approx(whole.prior.values)
    assert sampled.cost_ratio.loss == pytest.approx(whole.cost_ratio.loss, rel=0.05)


def test_the_charts_survive_a_save(tmp_path):
    policy = stated(review=REVIEW, baseline=BASELINE)
    policy = replace(policy, evaluation=policy.evaluate(cases()))
    policy.save(tmp_path / "a.policy")
    assert ll.Policy.load(tmp_path / "a.policy").evaluation == policy.evaluation
    assert msgspec.json.encode(policy.evaluation.charts)


def report(policy, folder, evaluation=None):
    ll.write_report(policy, folder / "report.html", evaluation)
    return " ".join((folder / "report.html").read_text("utf-8").split())


def clusters(states, count):
    rng = np.random.default_rng(0)
    codes = np.arange(count) % states
    return pd.DataFrame({"x": rng.normal(codes, 0.6), "kind": [f"s{code}" for code in codes]})


@pytest.mark.parametrize(("states", "drawn", "said"), [(3, 5, "The state varied"), (77, 3, "with 77 states")])
def test_many_states(states, drawn, said, tmp_path):
    problem = ll.Problem(state="kind", model="naive", calibrate=False, review={"cost": 0.2})
    page = report(problem.fit(clusters(states, 770)), tmp_path)
    assert page.count("<svg") == drawn
    assert said in page


def test_gains_are_spoken_of_as_gains(tmp_path):
    policy = stated(loss=None, gain={"approve": {"good": 1, "bad": -4}, "decline": 0})
    page = re.sub("<style>.*</style>|leastloss", "", report(policy, tmp_path, policy.evaluate(cases())))
    assert "The policy gains" in page
    assert not re.search("loss|saving", page, re.I)


def test_a_stated_problem_needs_no_rows(tmp_path):
    page = report(stated(loss={"approve": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}), tmp_path)
    assert "No saving has been measured" in page
    assert "below 16.7%" in page


def test_tests_are_paid_for(tmp_path):
    policy = stated(tests={"scan": {"reveals": ["x"], "cost": 0.1, "once": True}})
    learned = ll.Problem(state="risk", loss=LOSS, model="naive", tests={"scan": {"reveals": ["x"], "cost": 0.1}})
    assert "<svg" in report(policy, tmp_path, policy.evaluate(cases()))
    evaluation = (policy := learned.fit(cases())).evaluation
    (scan,) = [each for each in evaluation.charts.overturning.inputs if each.kind == "test_cost"]
    assert (scan.limit - 0.1) * evaluation.test_shares["scan"] == pytest.approx(evaluation.savings["constant"].mean)
    assert "Cost of the test" in report(policy, tmp_path)


def test_text_has_no_curve(tmp_path):
    rng, words = np.random.default_rng(0), {"spam": "win cash now free prize", "ham": "see you now at lunch"}
    rows = [{"body": " ".join(rng.choice(words[kind].split(), 8)), "kind": kind} for kind in [*words] * 40]
    policy = ll.Problem(state="kind", model="naive", columns={"body": "text"}).fit(pd.DataFrame(rows))
    assert "“body” holds text" in report(policy, tmp_path)


def test_doubts_come_first(tmp_path):
    rows, problem = cases(), ll.Problem(state="risk", model="naive")
    assert "<h1>No proven gain" in report(problem.fit(rows.drop(columns="x")), tmp_path)
    page = report(problem.fit(rows.assign(paid=rows.risk.map({"good": "yes", "bad": "no"}))), tmp_path)
    assert page.index("Check column &#39;paid&#39;") < page.index("<h2>")


def test_a_notebook_gets_styles_that_stay_inside():
    policy = stated()
    for shown in (policy._repr_html_(), policy.evaluate(cases())._repr_html_()):
        (sheet,) = re.findall("<style.*?>(.*?)</style>", shown, re.S)
        rules = re.findall(r"([^{}]+)\{", re.sub(r"/\*.*?\*/", "", sheet))
        assert all(each.strip().startswith((".leastloss", "@media")) for rule in rules for each in rule.split(","))
        assert "The rule" in shown


@pytest.fixture
def files(run):
    cases().to_csv("rows.csv", index=False)
    Path("problem.toml").write_text('state = "risk"\nmodel = "naive"\n')
    return {"rows.csv", "problem.toml"}


def test_fit_and_evaluate_write_reports(run, files):
    fitted = run("fit", "problem.toml", "rows.csv", "-o", "a.policy", "--report", "fit.html", "--json")
    assert json.loads(fitted.out)["charts"]["state"] == "bad"
    assert run("evaluate", "a.policy", "rows.csv", "--report", "later.html").status == 0
    assert "played no part" in Path("fit.html").read_text("utf-8")
    assert "flatter" in Path("later.html").read_text("utf-8")


@pytest.mark.parametrize(
    "arguments",
    [
        "rows.csv -o a.policy --report nowhere/a.html",
        "rows.csv -o a.policy --report a.pdf",
        "rows.csv -o a.html --report a.html",
        "rows.csv --report rows.csv",
        "absent.csv -o a.policy --report a.html",
    ],
)
def test_bad_input_writes_nothing(run, files, arguments):
    assert run("fit", "problem.toml", *arguments.split()).status == 2
    assert {path.name for path in Path().iterdir()} == files


@pytest.mark.slow
def test_the_demo_says_where_its_report_is_or_that_it_has_none(run):
    assert str(Path("kept/report.html")) in run("demo", "-o", "kept").out
    assert "The policy saves" in Path("kept/report.html").read_text("utf-8")
    Path("leastloss-report.html").mkdir()  # unlike a folder's permissions, this stops root too
    status, out, _ = run("demo")
    assert status == 0
    assert "could not be written" in out


def test_the_commands_load_without_the_reports_libraries():
    code = "import sys, leastloss.cli; sys.exit(bool({'jinja2', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.fixture
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("No chromium on PATH to open the report in.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.mark.slow
def test_the_page_in_a_browser(browser, tmp_path):
    rows = cases().rename(columns={"x": "<script>", "amount": "대출 금액"})
    rows["직업"] = np.resize(["회사원", "<script>", 'a id="b"', "$x$"], len(rows))
    rows["risk"] = rows.risk.map({"good": "정상", "bad": "연체"})
    loss = {"승인": {"정상": 0, "연체": 5}, SCRIPT: {"정상": 1, "연체": 0}}
    report(ll.Problem(state="risk", model="naive", loss=loss, review=REVIEW).fit(rows), tmp_path)
    page, address, events = browser.new_page(), (tmp_path / "report.html").as_uri(), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", events.append)
    page.on("request", lambda request: events.append(request.url))
    page.goto(address)
    assert events == [address]
    assert page.locator("script").count() == 0
    assert page.locator("figure svg").count() == 7
    assert {"<script>", "대출 금액", "직업"} <= set(page.locator("figcaption").all_inner_texts())
    assert {"회사원", "<script>", 'a id="b"', "$x$"} <= set(page.locator("svg text").all_text_contents())
    assert SCRIPT in page.inner_text("main")
    ids = page.eval_on_selector_all("[id]", "all => all.map(each => each.id)")
    assert len(ids) == len(set(ids))
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        heights = page.eval_on_selector_all("svg text", "all => all.map(each => each.getBoundingClientRect().height)")
        assert min(heights) >= 11
