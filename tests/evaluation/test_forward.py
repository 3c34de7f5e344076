"""The test forward in time."""

import mailbox

import numpy as np
import pandas as pd
import pytest

import leastloss as ll


def drifting(lending, count, turn, seed=0):
    """Rows in order of time, in which the column that matters turns from x0 to x1 by this angle."""
    rng, angle = np.random.default_rng(seed), turn * np.linspace(0, 1, count)
    rows = pd.DataFrame(rng.normal(size=(count, 2))).add_prefix("x")
    return rows.assign(y=lending.states(rng, 2.5 * (np.cos(angle) * rows.x0 + np.sin(angle) * rows.x1) - 2))


def dated(rows):
    return rows.assign(date=pd.Timestamp("2023-01-01") + pd.to_timedelta(rows.index // 10, "D"))


def words(report):
    return " ".join(str(report).split())


@pytest.mark.slow
@pytest.mark.parametrize("arrange", [lambda rows: rows, lambda rows: dated(rows).sample(frac=1, random_state=0)])
def test_the_forward_figure_leads_where_it_is_clearly_worse(lending, arrange):
    rows = drifting(lending, 3000, 2.5)
    report, latest = lending.fit(arrange(rows)).evaluation, rows[2400:]
    assert (report.method, report.rows, report.loss) == ("latest", 600, report.forward_loss)
    assert report.loss == pytest.approx(lending.lost(lending.fit(rows[:2400], False), latest), rel=0.1)
    assert report.loss > 1.2 * report.folds_loss
    assert report.data_rates["bad"] == pytest.approx((latest.y == "bad").mean())
    assert "rate in these rows" in words(report)
    assert f"{report.folds_loss:.2f}"[:3] in words(report)


@pytest.mark.slow
def test_steady_dated_rows_are_tested_forward_and_keep_the_folds_figure(lending):
    rows = drifting(lending, 1500, 0)
    report, undated = lending.fit(dated(rows)).evaluation, lending.fit(rows).evaluation
    assert (report.method, report.loss, report.interval) == ("folds", undated.loss, undated.interval)
    assert report.forward_loss == pytest.approx(report.loss, rel=0.3)
    assert (report.dated_by, report.drifts, undated.forward_loss) == ("date", False, None)
    assert lending.fit(dated(rows), ignore="date").evaluation.forward_loss == report.forward_loss


def test_drift_for_the_better_widens_the_interval_and_does_not_lead(lending):
    rng, x = np.random.default_rng(0), np.random.default_rng(1).normal(size=3000)
    report = lending.fit({"x": x, "y": lending.states(rng, np.linspace(0.5, 5, 3000) * x - 1.6)}).evaluation
    assert report.method == "folds"
    assert report.interval[0] < report.forward_loss < 0.8 * report.loss


@pytest.mark.parametrize("prior", [None, {"bad": 0.2, "good": 0.8}])
def test_latest_rows_of_one_state_are_not_passed_over(lending, prior):
    rows = dated(lending.rows(1000)).assign(y=lambda rows: rows.y.where(rows.index < 780, "bad"))
    report = lending.fit(rows, model="naive", prior=prior).evaluation
    assert (report.drifts, report.savings["constant"].proven) == (True, False)


def test_a_file_that_is_nearly_sorted_is_not_in_time_order_either(lending):
    rows = lending.rows(1000).sort_values("x0")
    assert lending.fit(pd.concat([rows[5:], rows[:5]]), model="naive").evaluation.forward_loss is None


@pytest.mark.parametrize("by", ["y", "x0", "band"])
def test_a_sorted_file_is_not_taken_for_one_in_time_order(lending, by):
    rows = lending.rows(1500).assign(band=lambda rows: pd.cut(rows.x1, 4, labels=list("cadb")).astype(str))
    assert lending.fit(rows.sort_values(by), model="naive").evaluation.forward_loss is None


def test_customers_who_stand_together_in_the_file_are_no_drift(lending):
    rows = lending.rows(300)
    assert lending.fit(rows.loc[rows.index.repeat(8)], model="naive").evaluation.forward_loss is None


@pytest.mark.slow
def test_compare_tests_every_model_forward(lending):
    comparison = ll.Problem("y").compare(drifting(lending, 600, 3))
    assert comparison.rows == 120
    assert "latest fifth" in " ".join(comparison.notes)


def test_mail_is_held_out_by_the_last_servers_date(tmp_path):
    rng = np.random.default_rng(0)
    for state in ("ham", "spam"):
        box = mailbox.mbox(tmp_path / state)
        for day in range(100):
            word = "offer" if (state == "spam") == (day < 80) else "lunch"
            stamp = (pd.Timestamp("2024-01-01") + pd.Timedelta(days=day)).strftime("%a, %d %b %Y 09:00:00 +0900")
            dates = f"Received: from a by b; {stamp}\nDate: 1 Jan 1999 00:00 +0000\n" * (day != 5)
            box.add(f"From: a@example.com\n{dates}\n{word} {rng.integers(10**6)} for you")
        box.close()
    for keys in ({}, {"time": "date"}):
        policy = ll.Problem("label", model="naive", **keys).fit({state: tmp_path / state for state in ("ham", "spam")})
        assert (policy.evaluation.method, policy.evaluation.rows, policy.evaluation.loss) == ("latest", 40, 1)
        assert "date" not in [column.name for column in policy.columns]
