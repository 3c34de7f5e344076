"""A row's own date is no evidence, a birth date and a gap are, and rows too young to have an outcome are left out."""

import numpy as np
import pandas as pd
import pytest

import leastloss as ll


def days(start, offsets):
    return pd.Timestamp(start) + pd.to_timedelta(offsets, "D")


def names(policy):
    return [column.name for column in policy.columns]


@pytest.fixture
def loans(lending):
    """Loans of two years. In the last eight months, the later a loan the less time it has had to go bad."""
    rng, rows = np.random.default_rng(1), lending.rows(5000, columns=1, signal=1.2)
    day = rng.integers(0, 730, 5000)
    return rows.assign(issued=days("2022-01-01", day), y=rows.y.where(rng.random(5000) < (730 - day) / 240, "good"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "written",
    [
        lambda dates: dates,
        lambda dates: dates.dt.strftime("%Y년 %m월 %d일"),
        lambda dates: dates.dt.strftime("%Y%m%d").astype(int),
        lambda dates: dates.dt.strftime("%Y%m").astype(int),
        lambda dates: (dates - pd.Timestamp(0)).dt.total_seconds(),
        lambda dates: (dates - pd.Timestamp("1899-12-30")).dt.days,
    ],
)
def test_young_loans_mislead_neither_the_policy_nor_the_figure(loans, lending, written):
    policy = lending.fit(loans.drop(columns="issued").assign(issue_time=written(loans.issued)))
    truth = lending.lost(policy, lending.rows(30_000, 7, 1, 1.2))
    assert names(policy) == ["x0"]
    assert policy.evaluation.interval[0] < truth < policy.evaluation.interval[1]
    assert "have not had time to come" in policy.notes[0]


@pytest.mark.slow
def test_young_loans_are_left_out_of_a_stream_and_of_later_rows(loans, lending, small_blocks):
    policy = lending.fit(lending.rows(500, 3, 1), False)
    assert 2800 < policy.evaluate(loans).rows < 4000
    assert 2800 < lending.fit(small_blocks(loans.sort_values("issued")), False).counts.sum() < 4000


def test_later_rows_are_dated_as_the_problem_says(loans, lending):
    rows = loans.assign(vintage=(loans.issued - loans.issued.min()).dt.days // 30).drop(columns="issued")
    assert lending.fit(rows.assign(x0=rows.x0 + 0.01), False, time="vintage").evaluate(rows).rows < 4200


def test_open_loans_that_are_blank_do_not_leave_only_the_early_defaults(loans, lending):
    rows = loans.assign(y=loans.y.where((loans.y == "bad") | (loans.issued < "2023-05-01")))
    policy = lending.fit(rows)
    assert policy.prior["bad"] == pytest.approx((loans.y[loans.issued < "2023-05-01"] == "bad").mean(), abs=0.01)
    assert policy.evaluation.savings["constant"].proven


@pytest.mark.parametrize("sooner", [120, 700])
@pytest.mark.parametrize("ignore", [(), "settled"])
def test_no_row_is_left_out_by_a_date_that_its_outcome_decides(lending, sooner, ignore):
    rng, rows = np.random.default_rng(0), lending.rows(3000)
    settled = days("2022-01-01", rng.integers(0, 700, 3000) - (rows.y == "bad") * rng.integers(0, sooner, 3000))
    assert lending.fit(rows.assign(settled=settled), False, model="naive", ignore=ignore).counts.sum() == 3000


def test_amounts_are_not_taken_for_times_or_ids_by_their_names(lending):
    rng, rows = np.random.default_rng(0), lending.rows(1000)
    amounts = {name: rng.integers(10**9, 2 * 10**9, 1000) for name in ("lifetime_value", "time_deposit")}
    assert len(lending.fit(rows.assign(**amounts, account=rng.integers(0, 900, 1000)), False).columns) == 7


def test_a_packed_birth_date_is_a_date_in_any_spelling(lending):
    born = days("1960-01-01", np.random.default_rng(0).integers(0, 9000, 300))
    policy = lending.fit(lending.rows(300).assign(born=born.strftime("%Y%m%d").astype(int)), False, model="naive")
    assert policy.ask({"born": "1980.01.05"}).posterior == policy.ask({"born": 19800105}).posterior


@pytest.mark.parametrize("fall", [0, 0.5, -1])
def test_a_rate_that_changes_without_vanishing_leaves_all_rows_in(lending, fall):
    rng, day = np.random.default_rng(0), np.arange(6000) // 10
    is_bad = rng.random(6000) < 0.2 * (1 - fall * (day > 450))
    rows = {"date": days("2022-01-01", day), "x": rng.normal(is_bad), "y": np.where(is_bad, "bad", "good")}
    assert lending.fit(pd.DataFrame(rows), False, model="naive").counts.sum() == 6000


def test_a_date_that_is_named_under_columns_is_evidence(loans, lending):
    policy = lending.fit(loans, False, model="naive", columns={"issued": "date"})
    assert (names(policy), policy.counts.sum()) == (["issued", "x0"], 5000)


@pytest.mark.parametrize(("name", "span"), [("생년월일", 3000), ("dateOfBirth", 3000), ("d", 18_000)])
def test_a_birth_date_is_evidence(lending, name, span):
    rows = lending.rows(500).assign(**{name: days("1960-01-01", np.random.default_rng(0).integers(0, span, 500))})
    assert name in names(lending.fit(rows, False, model="naive"))


@pytest.fixture
def applications(lending):
    """The newer the account, the greater the risk."""

    def table(count, start):
        rng = np.random.default_rng(count)
        applied, tenure = days(start, rng.integers(0, 700, count)), rng.integers(0, 1500, count)
        opened = applied - pd.to_timedelta(tenure, "D")
        return pd.DataFrame({"opened": opened, "applied": applied, "y": lending.states(rng, 1 - tenure / 250)})

    return table


@pytest.mark.parametrize("keys", [{}, {"time": "applied"}, {"model": "naive"}])
def test_the_gap_between_two_dates_is_evidence_in_any_year(applications, lending, keys, tmp_path):
    lending.fit(applications(2000, "2020-01-01"), False, **keys).save(tmp_path / "p")
    policy, later = ll.Policy.load(tmp_path / "p"), applications(5000, "2030-01-01")
    assert names(policy) == ["days from opened to applied"]
    assert lending.lost(policy, later) < 0.45
    assert policy.evaluate(later).loss == pytest.approx(lending.lost(policy, later))
    case, decided = later.iloc[0], policy.decide(later[:1], reasons=1).iloc[0]
    answer = policy.ask({"opened": str(case.opened.date()), "applied": case.applied.date()})
    assert (answer.posterior["bad"], answer.notes) == (pytest.approx(decided.p_bad), ())
    assert answer.reasons.reasons[0].text == f"days from opened to applied = {(case.applied - case.opened).days}"
    assert "Give that too" in policy.ask({"opened": "2020-01-01"}).notes[0]


@pytest.mark.parametrize("time", [None, "applied"])
def test_naming_the_own_date_has_all_dates_read_as_they_stand_and_still_tests_forward(applications, lending, time):
    policy = lending.fit(applications(500, "2020-01-01"), model="naive", time=time, columns={"applied": "date"})
    assert (names(policy), policy.evaluation.dated_by) == (["applied", "opened"][bool(time) :], "applied")


def test_a_gap_is_read_from_a_stream_and_by_the_estimator(applications, lending, small_blocks):
    past, later = applications(4000, "2020-01-01"), applications(300, "2030-01-01")
    expected = lending.fit(past, False, model="naive", calibrate=False).decide(later).p_bad
    with pytest.warns(UserWarning, match="'applied' says when"):
        model = ll.BayesClassifier("naive", calibrate=False).fit(past[:2000].drop(columns="y"), past.y[:2000])
    model.partial_fit(past[2000:].drop(columns="y"), past.y[2000:])
    np.testing.assert_allclose(model.predict_proba(later.drop(columns="y"))[:, 0], expected)
    streamed = lending.fit(small_blocks(past), False, model="naive", calibrate=False)
    np.testing.assert_allclose(streamed.decide(later).p_bad, expected)


def test_a_gap_with_a_faulty_date_is_refused(applications, lending):
    rows = applications(300, "2020-01-01").astype(str)
    policy = lending.fit(rows, False, model="naive")
    rows.loc[3, "opened"] = "soon"
    decided = policy.decide(rows)
    assert (decided.action.isna().tolist().index(True), "opened = soon" in decided.note[3]) == (3, True)
    with pytest.raises(ll.InputError, match=r"row 4.*opened = soon"):
        lending.fit(rows, False)
    with pytest.raises(ll.InputError, match="no column 'applied'"):
        policy.decide(rows[["opened"]])


def test_a_date_that_the_outcome_decides_does_not_put_rows_in_order(lending):
    rows = lending.rows(2000)
    paid = days("2024-01-01", np.random.default_rng(0).integers(0, 300, 2000) - 200 * (rows.y == "bad"))
    for keys in ({}, {"ignore": "last_payment"}):
        policy = lending.fit(rows.assign(last_payment=paid), model="naive", **keys)
        assert (policy.counts.sum(), policy.evaluation.forward_loss, len(policy.columns)) == (2000, None, 4)
