"""Faults in the records themselves: overridden actions, stray dates, and outcomes that are mere defaults."""

import numpy as np
import pandas as pd
import pytest


def test_recorded_actions_that_are_not_the_policys_are_counted(lender, watched):
    rows = lender.months(lender.loans(1000, 1)).drop(columns="risk")
    own = watched.decide(rows).action.astype(str)
    assert not any("overrides" in note for note in watched.monitor(rows.assign(decided_action=own), "month").notes)
    log = rows.assign(decided_action=own.where(rows.month == 1, "approve"))
    found, declined = watched.monitor(log, "month"), (own[500:] == "decline").sum()
    assert [each.overridden for each in found.periods] == [0, declined]
    assert f"The most are in 2: {declined / 500:.0%} of its rows" in found.notes[0]
    assert watched.monitor(log.assign(policy_version="older"), "month").periods[1].overridden == 0


def test_a_mistyped_year_neither_hides_an_alarm_nor_ages_the_outcomes(lender, watched):
    rows = lender.months(lender.loans(1500, 1))
    rows = rows.assign(day=[f"2025-0{month}-15" for month in rows.month], debt=rows.debt.where(rows.month < 3))
    for day, is_stray in (("2052-01-15", True), ("2025-04-01", False)):
        found = watched.monitor(pd.concat([rows, rows[:1].assign(day=day)]), "day", wait=50)
        assert [(alarm.kind, alarm.columns) for alarm in found.alarms] == [("feed", ("debt",))]
        assert [each.period for each in found.periods if each.judged] == ["2025-01"]
        assert any("Check the dates in '2052-01'" in note for note in found.notes) == is_stray


@pytest.mark.parametrize("last", [3, 4])
def test_a_month_with_no_rows_is_named(lender, watched, last):
    rows = lender.loans(300, 1).assign(day=["2025-01-31", "2025-02-01", f"2025-0{last}-30"] * 100)
    assert any("no rows after '2025-02'" in note for note in watched.monitor(rows, "day").notes) == (last == 4)


def test_declined_cases_that_are_recorded_as_good_are_not_judged(lender, watched):
    rows = lender.months(lender.loans(1000, 1))
    is_approved = watched.decide(rows).action == "approve"
    found, blank = (watched.monitor(rows.assign(risk=rows.risk.where(is_approved, x)), "month") for x in ("good", None))
    assert ([each.judged for each in found.periods], found.alarms) == ([each.judged for each in blank.periods], ())
    assert "Every case that gets 'decline' is recorded as 'good'" in found.notes[0]


def test_a_rate_that_pools_periods_names_them(lender, watched):
    rows = lender.months(lender.loans(500, 1), lender.loans(1000, 2, 1.0))
    (alarm,) = watched.monitor(rows, "month").alarms
    assert f"{np.mean(rows.risk[500:] == 'bad'):.1%} were 'bad'" in alarm.finding
    assert "That is for 2 to 3 together." in alarm.finding
