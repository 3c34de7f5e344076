"""Each fault raises one alarm with the right remedy, and what is no fault raises none."""

import re
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leastloss as ll


def test_a_blanked_column_is_a_fault_of_the_feed_until_it_is_mended(lender, watched):
    rows = lender.months(lender.loans(2000, 1))
    rows.loc[(rows.month == 2) & (rows.index % 8 == 0), "debt"] = np.nan
    found = watched.monitor(rows, "month")
    assert (lender.alarms(found), found.alarms) == ({"2": [("feed", "debt")]}, ())
    (alarm,) = found.periods[1].alarms
    assert (alarm.remedy, "12% of the cells are blank" in alarm.finding) == ("mend", True)
    assert [name for name, each in found.periods[1].stability.items() if each.beyond_chance] == ["debt"]


@pytest.mark.parametrize(
    ("name", "change"),
    [("debt", lambda x: x * 1000), ("age", lambda x: x * np.nan), ("purpose", lambda x: x.replace("car", "auto"))],
)
def test_a_column_that_is_rescaled_gone_or_renamed_gives_one_alarm_and_no_refusal(lender, watched, name, change):
    faulty = lender.loans(500, 2)
    rows = lender.months(lender.loans(500, 1), faulty.assign(**{name: change(faulty[name])}))
    assert lender.alarms(watched.monitor(rows, "month")) == {"2": [("feed", name)]}
    assert not watched.monitor(rows.drop(columns="risk"), "month", accept_shift=name).alarms


@pytest.mark.parametrize("has_outcomes", [True, False])
def test_a_doubled_rate_that_moves_the_columns_asks_for_the_new_prior(lender, watched, has_outcomes):
    rows = lender.months(lender.loans(1000, 1), lender.at_rate(1000, 2, 0.4), size=1000)
    (alarm,) = watched.monitor(rows if has_outcomes else rows.drop(columns="risk"), "month").alarms
    assert (alarm.kind, alarm.remedy) == ("rate", "revise")
    assert alarm.prior["bad"] == pytest.approx(0.4, abs=0.07)
    assert "leastloss revise POLICY PROBLEM -o POLICY" in alarm.advice


@pytest.mark.parametrize("moves_columns", [True, False])
def test_following_the_advice_on_the_prior_ends_the_alarm(lender, watched, moves_columns):
    def months(seed):
        return lender.months(lender.at_rate(2000, seed, 0.4) if moves_columns else lender.loans(2000, seed, 1.3))

    (alarm,) = watched.monitor(months(3), "month").alarms
    prior = tomllib.loads(re.search(r"prior = {.*}", alarm.advice)[0])["prior"]
    revised = watched.revise(ll.Problem("risk", loss=lender.loss, model="gaussian", prior=prior))
    assert not lender.alarms(revised.monitor(months(4), "month"))
    assert not lender.alarms(revised.monitor(months(4).drop(columns="risk"), "month"))


@pytest.mark.parametrize("has_outcomes", [True, False])
def test_riskier_applicants_are_a_shift_of_that_column_and_no_new_prior(lender, watched, has_outcomes):
    loans = lender.loans(6000, 5)
    rows = lender.months(loans[loans.debt > -0.3][:2000], size=1000)
    (alarm,) = watched.monitor(rows if has_outcomes else rows.drop(columns="risk"), "month").alarms
    assert (alarm.kind, alarm.columns) == ("shift", ("debt",))


def test_a_flipped_symmetric_column_is_named_from_the_outcomes_of_approved_loans(lender, watched):
    rows = lender.months(lender.loans(2000, 6))
    rows["late"] *= np.where(rows.month > 2, -1, 1)
    rows["risk"] = rows.risk.where(watched.decide(rows)["action"] == "approve")
    found = watched.monitor(rows, "month")
    assert lender.alarms(found) == {"3": [("meaning", "late")], "4": [("meaning", "late")]}
    assert (found.alarms[0].remedy, "other way" in found.alarms[0].finding) == ("refit", True)
    assert not watched.monitor(rows.drop(columns="risk"), "month").alarms


def test_a_new_rate_is_measured_from_its_start(lender, watched):
    rows = lender.months(lender.loans(500, 1), lender.loans(2500, 2, 1.0))
    (alarm,) = watched.monitor(rows, "month").alarms
    assert f"{rows.risk[500:].eq('bad').mean():.1%} were 'bad'" in alarm.finding


def test_a_flipped_column_does_not_hide_a_changed_rate(lender, watched):
    rows = lender.months(lender.loans(1000, 6, 1.5), size=1000)
    (alarm,) = watched.monitor(rows.assign(late=-rows.late), "month").alarms
    assert (alarm.kind, f"{rows.risk.eq('bad').mean():.1%} were 'bad'" in alarm.finding) == ("meaning", True)


def test_a_model_that_no_longer_tells_the_cases_apart_needs_a_refit(lender, watched):
    rows = lender.months(lender.loans(1000, 7))
    rows["risk"] = rows.risk.sample(frac=1, random_state=0).to_numpy()
    assert [(alarm.kind, alarm.remedy) for alarm in watched.monitor(rows, "month").alarms] == [("calibration", "refit")]


def test_a_huge_period_raises_no_alarm_for_a_trivial_change(lender, watched):
    rows = lender.loans(60_000, 8, 0.15).assign(month=1)
    rows["noise"] += 0.2
    (period,) = watched.monitor(rows, "month").periods
    assert (period.alarms, period.stability["noise"].beyond_chance) == ((), True)


def test_a_policy_of_oversampled_rows_is_quiet_on_the_real_cases_and_sees_their_rate_double(lender):
    policy = lender.fit(lender.at_rate(3000, 0, 0.6), prior={"bad": 0.1, "good": 0.9})
    rows = lender.months(lender.at_rate(6000, 1, 0.1), lender.at_rate(3000, 2, 0.2), size=3000).drop(columns="risk")
    found = policy.monitor(rows, "month")
    assert lender.alarms(found) == {"3": [("rate",)]}
    assert max(each.psi for each in found.periods[0].stability.values()) < 0.05


@pytest.mark.parametrize("keys", [{"group": "customer"}, {}], ids=["by group", "as copies"])
def test_a_customer_who_comes_forty_times_is_one_case(lender, keys):
    policy = lender.fit(lender.loans(4000, 0).assign(customer=range(4000)), ignore=["customer"][bool(keys) :], **keys)
    once = lender.loans(300, 9).assign(customer=range(300))
    rows = lender.months(once.loc[once.index.repeat(40)], size=1000)
    rows["noise"] += np.random.default_rng(0).normal(0, 0.01 * bool(keys), len(rows))
    assert not lender.alarms(policy.monitor(rows, "month"))


@pytest.mark.slow
def test_few_customers_in_training_make_it_a_rough_reference(lender, tmp_path):
    once = lender.loans(60, 0).assign(customer=range(60))
    lender.fit(once.loc[once.index.repeat(50)], group="customer").save(tmp_path / "few.policy")
    policy = ll.Policy.load(tmp_path / "few.policy")
    assert policy.dependence.of_columns["debt"] == pytest.approx(50, rel=0.05)
    assert not lender.alarms(
        policy.monitor(lender.months(lender.loans(6000, 1), size=3000).drop(columns="risk"), "month")
    )


@pytest.mark.slow
def test_amounts_as_weights_are_not_taken_for_cases(lender):
    def weighted(rows, seed):
        return lender.loans(rows, seed).assign(amount=np.random.default_rng(seed).lognormal(8, 1.2, rows))

    policy = lender.fit(weighted(4000, 0), weight="amount")
    assert not lender.alarms(policy.monitor(lender.months(weighted(6000, 1)), "month"))


@pytest.mark.slow
def test_a_column_that_only_a_formula_reads_is_watched_and_codes_have_their_own_bins(lender):
    def with_amounts(rows, seed, coded=0.3):
        rng = np.random.default_rng(seed)
        loans = lender.loans(rows, seed).assign(amount=rng.lognormal(8, 0.3, rows))
        return loans.assign(noise=loans.noise.where(rng.random(rows) > coded, -999))

    loss = {"approve": {"good": 0, "bad": "amount"}, "decline": {"good": "amount / 3", "bad": 0}}
    policy = lender.fit(with_amounts(2000, 0), loss=loss, ignore=["amount"], codes={"noise": [-999]}, model="scorecard")
    rows = lender.months(with_amounts(1000, 1), with_amounts(500, 2, 0.9))
    rows["amount"] *= np.where(rows.month == 2, 1000, 1)
    found = policy.monitor(rows, "month")
    assert lender.alarms(found) == {"2": [("feed", "amount")], "3": [("shift", "noise")]}
    shown = int(re.search(r"are the code -999, against (\d+)%", found.alarms[0].finding)[1])
    assert shown == pytest.approx(
        100 * with_amounts(2000, 0).noise.eq(-999).mean(), abs=0.501
    )  # a half rounds either way
    assert list(policy.summarise(rows[rows.month == 3]).unlike_training) == ["noise"]
    assert "the code -999" in policy.summarise(rows[rows.month == 3]).unlike_training["noise"]


@pytest.mark.slow
def test_three_states(lender):
    def graded(rows, seed, log_odds=0.0):
        loans = lender.loans(rows, seed, log_odds)
        is_slow = np.random.default_rng(seed + 99).logistic(size=rows) < loans.noise - 1
        return loans.assign(risk=loans.risk.mask((loans.risk == "good") & is_slow, "slow"))

    policy, flipped = lender.fit(graded(4000, 0), loss=None), graded(1000, 3)
    rows = lender.months(
        graded(2000, 1), graded(1000, 2, 1.3), graded(1000, 4), flipped.assign(noise=-flipped.noise), size=1000
    )
    assert lender.alarms(policy.monitor(rows, "month")) == {"3": [("rate",)], "5": [("meaning", "noise")]}


@pytest.mark.slow
def test_texts_unlike_any_in_training(lender):
    texts = pd.read_csv(Path(__file__).parents[2] / "examples/data/sms.csv.gz").sample(frac=1, random_state=0)
    problem = ll.Problem.load(Path(__file__).parents[2] / "examples/sms.toml")
    policy, rows = problem.fit(texts[:-600], evaluate=False), lender.months(texts[-600:], size=200)
    (column,) = (each.name for each in policy.columns if each.kind == "text")
    rows.loc[rows.month == 3, column] = [f"오늘 저녁에 만나요 친구야{'요' * i}" for i in range(200)]
    assert lender.alarms(policy.monitor(rows, "month")) == {"3": [("feed", column)]}


@pytest.mark.slow
def test_a_number_is_judged_by_its_coverage_its_median_and_its_columns(lender):
    def days(rows, seed, shift=0.0, spread=1.0, sign=1):
        price, sun, error = np.random.default_rng(seed).normal(size=(3, rows))
        demand = np.round(50 - 5 * price + 4 * sign * sun + shift + 4 * spread * error)
        return pd.DataFrame({"price": price, "sun": sun, "demand": demand})

    policy = ll.Problem("demand", choose={"stock": {"too_low": 4, "too_high": 1}}).fit(days(2000, 0), evaluate=False)
    parts = [
        days(500, 1),
        days(500, 2, shift=4),
        days(500, 3),
        days(500, 4, spread=2),
        days(500, 5),
        days(500, 6, sign=-1),
    ]
    found = policy.monitor(rows := lender.months(*parts), "month")
    assert lender.alarms(found) == {"2": [("calibration",)], "4": [("calibration",)], "6": [("meaning", "sun")]}
    assert [
        "above their median" in found.periods[1].alarms[0].finding,
        "80% ranges" in found.periods[3].alarms[0].finding,
    ] == [True] * 2
    first, decided = found.periods[0], policy.decide(parts[0])
    errors = parts[0].demand - decided["action"]
    assert first.judged.loss == pytest.approx(np.maximum(4 * errors, -errors).mean())
    assert (first.mean_action, first.expected_loss) == pytest.approx(
        decided[["action", "expected_loss"]].mean().tolist()
    )
    assert first.judged.coverage == pytest.approx(0.8, abs=0.05)
    logged = policy.monitor(rows[:500].assign(decided_action=200), "month").periods[0]
    assert logged.judged.loss == pytest.approx(200 - parts[0].demand.mean())
    assert logged.expected_loss == pytest.approx(200 - decided["mean"].mean(), rel=1e-3)


def test_a_stated_problem_has_no_columns_to_compare_but_its_prior_is_watched():
    scan = {"ill": {"pos": 0.9, "neg": 0.1}, "well": {"pos": 0.2, "neg": 0.8}}
    policy = ll.Problem(prior={"ill": 0.1, "well": 0.9}, likelihood={"scan": scan}).policy()
    results = ["pos"] * 270 + ["neg"] * 730 + ["pos"] * 410 + ["neg"] * 590
    first, second = policy.monitor({"scan": results, "week": [1] * 1000 + [2] * 1000}, "week").periods
    assert (first.alarms, first.stability) == ((), {})
    assert second.alarms[0].prior["ill"] == pytest.approx((0.41 - 0.2) / 0.7, abs=0.002)


@pytest.mark.slow
def test_the_simulation_in_small():
    simulation, rng = runpy.run_path(Path(__file__).parents[2] / "benchmarks/alarms.py"), np.random.default_rng(0)
    policy, months = simulation["fitted"](rng), simulation["QUIET"]["late outcomes of approved loans"][1]
    assert sum(bool(simulation["alarms_in"](policy, months(policy, rng))) for _ in range(12)) <= 1
    for fault in ("blanked", "doubled_with_columns", "doubled_in_outcomes", "flipped"):
        assert sum(simulation["is_caught"](policy, rng, simulation[fault], "approved") for _ in range(10)) >= 9
