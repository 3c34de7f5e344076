"""The figures of a period, and which cases are judged when outcomes come late and only for some."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leastloss as ll
from leastloss.io.stream import Stream
from leastloss.monitoring import totals
from leastloss.monitoring.dependence import effective_cases
from leastloss.monitoring.stability import ColumnWindow, TrainingShares
from leastloss.report.formatting import as_json
from leastloss.tables import Reading
from leastloss.utils.language import speaking


def judged(monitoring):
    return [each.period for each in monitoring.periods if each.judged]


def test_the_figures_are_of_the_logged_actions_and_the_same_cases_are_compared(lender, watched):
    rows = lender.months(lender.loans(500, 1))
    chance = watched.decide(rows)["p_bad"]
    is_approved = rows.debt < 0.5  # an older version's rule
    log = rows.assign(
        decided_action=np.where(is_approved, "approve", "decline"),
        decided_at="2026-03-04T10:00:00Z",
        policy_version=np.where(rows.index < 200, "older", watched.version),
        risk=rows.risk.where(is_approved),
    )
    found = watched.monitor(log)
    (period,) = found.periods
    assert (period.period, period.versions) == ("2026-03", {"older": 200, watched.version: 300})
    assert period.action_shares == pytest.approx({"approve": is_approved.mean(), "decline": 1 - is_approved.mean()})
    assert period.expected_loss == pytest.approx(np.where(is_approved, 3 * chance, 1 - chance).mean())
    real, rate, promised = period.judged, (rows.risk[is_approved] == "bad").mean(), chance[is_approved].mean()
    assert (real.cases, real.loss, real.expected_loss) == pytest.approx((is_approved.sum(), 3 * rate, 3 * promised))
    assert (real.rates["bad"], real.expected_rates["bad"]) == pytest.approx((rate, promised))
    assert real.interval[1] - real.loss == pytest.approx(3 * 1.96 * np.sqrt(rate * (1 - rate) / real.cases), rel=0.2)
    assert "Another version of the policy decided 200 rows" in found.notes[0]
    assert "'decline' have few outcomes or none" in found.notes[-1]


def test_cases_with_no_action_or_with_one_that_the_policy_lacks_are_noted(lender, watched):
    rows = lender.months(lender.loans(500, 1)).assign(decided_action=["approve", "approve", "refer", None] * 125)
    found = watched.monitor(rows, "month")
    assert found.periods[0].action_shares == {"approve": 0.5, "decline": 0, "refer": 0.25}
    assert found.periods[0].judged.cases == 250
    assert ("No action was taken in 125 rows" in found.notes[0], "no loss for 'refer'" in found.notes[1]) == (
        True,
        True,
    )


def test_korean_changes_the_text_and_not_the_json(lender, watched):
    rows = lender.months(lender.loans(500, 1), lender.loans(500, 2).replace("car", "auto"))
    english = as_json(watched.monitor(rows, "month"))
    with speaking("ko"):
        found = watched.monitor(rows, "month")
        assert "'purpose' 열의 입력 데이터를 바로잡고" in str(found)
        assert as_json(found) == english


def test_the_stability_index_and_the_test_of_a_share_match_the_textbook(lender, watched, monkeypatch):
    rows, training = (
        lender.loans(20_000, 1).assign(month=1)[lambda r: r.purpose.ne("car") | (r.noise > 0)][:4000],
        lender.loans(4000, 0),
    )
    signals = []
    monkeypatch.setattr(
        ColumnWindow, "indices", lambda w, real=ColumnWindow.indices: signals.append(w.signal) or real(w)
    )
    (period,) = watched.monitor(rows.assign(debt=rows.debt + 0.4), "month").periods
    edges = [-np.inf, *np.quantile(training.debt, np.arange(1, 10) / 10), np.inf]
    for name, now, before in [
        ("debt", np.histogram(rows.debt + 0.4, edges)[0] / 4000, np.full(10, 0.1)),
        ("purpose", *(each.purpose.value_counts(normalize=True).sort_index() for each in (rows, training))),
    ]:
        assert period.stability[name].psi == pytest.approx(((now - before) * np.log(now / before)).sum(), rel=0.05)
    bins = TrainingShares.of(watched, None, []).bins
    j = [each.column.name for each in bins].index("purpose")
    test = [str(each.words) for each in bins[j].tested].index("'car'")
    counts = [each.purpose.eq("car").value_counts().sort_index() for each in (rows, training)]
    assert signals[0].z[j, test] ** 2 == pytest.approx(stats.chi2_contingency(counts, False, "log-likelihood")[0])


def test_effective_cases_match_the_variance_of_a_share_in_simulation():
    rng, clusters = np.random.default_rng(0), np.arange(1000) // 5
    weights = rng.lognormal(size=1000)
    draws = (rng.normal(size=(1000, 200))[:, clusters] + rng.normal(size=(1000, 1000)) > 0).astype(int)
    found = effective_cases(draws[:100], weights, weights**2, clusters)
    assert np.mean(0.25 / found) == pytest.approx((draws @ weights / weights.sum()).var(), rel=0.12)


def test_bad_outcomes_that_come_sooner_raise_no_alarm(lender, watched):
    rows = lender.months(lender.loans(4000, 2))
    takes = np.where(rows.risk == "bad", np.random.default_rng(0).integers(0, 4, len(rows)), 4)
    has_come = rows.month + takes <= 8
    for risk in (rows.risk.where(has_come), rows.risk.where(has_come & (rows.index % 5 < 2))):
        found = watched.monitor(rows.assign(risk=risk), "month")
        assert (judged(found), lender.alarms(found)) == (["1", "2", "3", "4"], {})
    young = watched.monitor(
        rows.assign(risk=rows.risk.where(has_come | (rows.index % 9 == 0)))[rows.month > 4], "month"
    )
    assert (judged(young), lender.alarms(young), "--wait" in young.notes[0]) == ([], {}, True)


def test_loans_that_count_as_good_until_they_go_bad_do_not_flatter_the_loss(lender, watched):
    rows = lender.months(lender.loans(5000, 3))
    rows.loc[rows.month + np.random.default_rng(0).integers(1, 5, len(rows)) > 10, "risk"] = "good"
    found = watched.monitor(rows, "month")
    assert (judged(found)[-1] in "567", lender.alarms(found), "--wait" in found.notes[0]) == (True, {}, True)
    dated = rows.assign(day=pd.to_datetime({"year": 2025, "month": rows.month, "day": 28}))
    assert judged(watched.monitor(rows, "month", wait=4))[-1] == "6"
    assert judged(watched.monitor(dated, "day", wait=120))[-1] == "2025-06"
    assert watched.monitor(rows, "month", wait=0).alarms[0].kind == "rate"


def test_a_list_of_bad_loans_alone_is_not_judged(lender, watched):
    rows = lender.months(lender.loans(1000, 4))
    found = watched.monitor(
        rows.drop(columns="risk"), "month", outcomes=rows[rows.risk == "bad"][["loan", "risk"]], wait=0
    )
    assert (judged(found), found.alarms, "every outcome is 'bad'" in found.notes[0]) == ([], (), True)


def test_the_training_rows_are_not_judged(lender, watched):
    found = watched.monitor(lender.months(lender.loans(4000, 0)[:500], lender.loans(500, 1)), "month")
    assert (judged(found), "500 rows that the training data had" in found.notes[0]) == (["2"], True)


def test_the_command_joins_outcomes_and_an_alarm_from_them_stands_in_the_latest_period(lender, watched, run):
    rows = lender.months(lender.loans(500, 1), lender.loans(1500, 2, 1.5)).rename(columns={"month": "<b>달"})
    watched.save("p.policy")
    rows.drop(columns="risk").to_json("log.jsonl", orient="records", lines=True)
    rows[:1000][["loan", "risk"]][::-1].to_csv("later.csv", index=False)
    command = ("monitor", "p.policy", "log.jsonl", "--by", "<b>달")
    assert run(*command).status == 0
    status, out, _ = run(*command, "--outcomes", "later.csv", "--json")
    periods = json.loads(out)["periods"]
    assert (status, [each["rows"] for each in periods]) == (4, [500] * 4)
    assert [[alarm["seen_in"] for alarm in each["alarms"]] for each in periods] == [[], ["2"], [], ["2"]]
    assert periods[0]["judged"]["rates"]["bad"] == (rows.risk[:500] == "bad").mean()
    text = run(*command, "--outcomes", "later.csv").out
    assert "1 alarm in the latest period, 4\n  2: Of the cases judged" in text


@pytest.mark.slow
def test_the_report_has_charts_and_keeps_names_as_text(lender, run):
    def named(rows):
        return rows.rename(columns={"debt": "<i>빚</i>"})

    lender.fit(named(lender.loans(1000, 0))).save("p.policy")
    rows = lender.months(lender.loans(1000, 1))
    named(rows.assign(debt=rows.debt.where(rows.index < 800))).to_csv("new.csv", index=False)
    assert run("monitor", "p.policy", "new.csv", "--by", "month", "--report", "watch.html").status == 4
    with open("watch.html", encoding="utf-8") as file:  # noqa: PTH123
        page = file.read()
    assert (page.count("<svg"), "<i>빚" in page, "Mend the feed of &#39;&lt;i&gt;빚" in page) == (9, False, True)
    assert run("monitor", "p.policy", "new.csv", "--by", "month", "--report", "new.csv").status == 2


def test_blocks_add_up_to_the_whole_and_a_sample_by_outcome_is_fair(lender, watched, monkeypatch):
    monkeypatch.setattr(totals, "MOST_SAMPLED", 600)
    rows = lender.months(lender.loans(4000, 1), lender.loans(4000, 2, 1.0), size=4000).sample(frac=1, random_state=0)
    whole = watched.monitor(rows, "month")
    parts = watched.monitor(Stream.of(rows, (), Reading(), None).split(1500), "month")
    assert lender.alarms(whole) == lender.alarms(parts) == {"2": [("rate",)]}
    odds = watched.prior["bad"] / watched.prior["good"] * np.e
    assert whole.alarms[0].prior["bad"] == pytest.approx(odds / (1 + odds), abs=0.04)
    for one, other in zip(whole.periods, parts.periods, strict=True):
        flat = [
            pd.json_normalize(asdict(each) | {"alarms": 0}).drop(columns="judged.interval") for each in (one, other)
        ]
        pd.testing.assert_frame_equal(*flat)


def test_named_periods_go_by_their_numbers(lender, watched):
    rows = lender.loans(90, 1).assign(wave=["2025-Q1", "2024-Q4", None] * 30, turn=["wave 10", "wave 9"] * 45)
    found = watched.monitor(rows, "wave")
    assert ([each.period for each in found.periods], "Left out 30 rows" in found.notes[0]) == (
        ["2024-Q4", "2025-Q1"],
        True,
    )
    assert [each.period for each in watched.monitor(rows, "turn").periods] == ["wave 9", "wave 10"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": None}, "Name one with --by"),
        ({"by": "mnth"}, "Did you mean 'month'"),
        ({"by": "purpose"}, "does not show which period is the latest"),
        ({"by": "loan"}, "more than 400"),
        ({"period": "week"}, "does not hold dates"),
        ({"wait": -1}, "--wait"),
        ({"accept_shift": "det"}, "Did you mean 'debt'"),
        ({"outcomes": {"risk": ["bad"]}}, "the problem has no id"),
        ({"outcomes": {"loan": [10**6], "result": ["bad"]}}, "has no column 'risk'"),
        ({"outcomes": {"loan": [10**6], "risk": ["baad"]}}, "is not one of the states"),
        ({"outcomes": {"loan": [10**6] * 2, "risk": ["bad", "good"]}}, "'1000000' has two different outcomes"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(lender, watched, options, message):
    with pytest.raises(ll.InputError, match=message):
        watched.monitor(lender.months(lender.loans(500, 1)), **{"by": "month"} | options)
