"""On a real cluster, against the same work done locally."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.datasets import sampling


@pytest.fixture(scope="module")
def rows(make_loans):
    rows = make_loans(6000, seed=2).rename(columns={"amount": "금액.`x`"})
    return rows.assign(
        opened=rows.opened.dt.date, text=np.where(rows.truth > 0.5, "돈 줘 지금 바로", "see you at noon")
    )


@pytest.fixture(scope="module")
def frame(spark, rows):
    return spark.createDataFrame(rows).repartition(3).cache()


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 1500)


@pytest.fixture
def flaky(frame, tmp_path):
    """The frame, whose first task fails part of the way through each time that it is first attempted."""

    def pass_on(batches):
        from pyspark import TaskContext

        yield from batches
        if (task := TaskContext.get()).partitionId() == task.attemptNumber() == 0:
            (tmp_path / "failed").touch()
            raise OSError("lost")

    numbered = frame.toDF(*(f"c{j}" for j in range(len(frame.columns))))
    return numbered.mapInArrow(pass_on, numbered.schema).toDF(*frame.columns)


def chances(policy, rows):
    return policy.decide(rows)["p_bad"].to_numpy()


def test_spark_fits_naive_as_it_is_fitted_locally_though_tasks_fail(rows, flaky, loan_keys, small_sample, tmp_path):
    problem = ll.Problem(**loan_keys | {"columns": {"text": "text"}}, model="naive", calibrate=False)
    actual, expected = (problem.fit(each, evaluate=False) for each in (flaky, rows))
    assert (tmp_path / "failed").exists()
    assert actual.counts.tolist() == expected.counts.tolist()
    np.testing.assert_allclose(chances(actual, rows), chances(expected, rows), atol=1e-9)
    np.testing.assert_allclose(
        chances(actual.forget(rows[:99]), rows), chances(expected.forget(rows[:99]), rows), atol=1e-9
    )


def test_spark_fits_and_evaluates_a_number_as_is_done_locally(spark):
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    local, problem = pd.DataFrame({"x": x, "y": 50 + 9 * x + noise}), ll.Problem("y", columns={"y": "number"})
    actual, expected = (problem.fit(each) for each in (spark.createDataFrame(local[:400]), local[:400]))
    assert actual.evaluation.loss == pytest.approx(expected.evaluation.loss)
    assert actual.evaluate(spark.createDataFrame(local)).loss == pytest.approx(expected.evaluate(local[400:]).loss)


def test_spark_fits_a_scorecard_by_passes(rows, frame, make_loans, loan_keys, monkeypatch):
    problem = ll.Problem(**loan_keys | {"ignore": ["truth", "text"]})
    later = make_loans(40_000, seed=3).rename(columns={"amount": "금액.`x`"})
    expected = problem.fit(rows, evaluate=False).evaluate(later).loss
    monkeypatch.setattr(sampling, "MOST_ROWS", 1500)
    policy = problem.fit(frame)
    assert "all 6,000 rows" in policy.evaluation.sampling
    monkeypatch.undo()
    assert policy.evaluate(later).loss == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("model", ["scorecard", "naive", "gaussian", "mixture", "best", "scores"])
def test_spark_decides_as_a_saved_policy_does_locally(rows, frame, loan_keys, model, tmp_path):
    keys = {"scores": {"bad": "truth"}} if model == "scores" else {"model": model, "columns": {"text": "text"}}
    keys["loss"] = {"approve": {"good": 0, "bad": '"금액.`x`" / 500 + 0 * income'}, "decline": 1}
    ll.Problem(**loan_keys | keys, review={"cost": 0.3}).fit(rows[:300], evaluate=False).save(tmp_path / "p")
    policy, options = ll.Policy.load(tmp_path / "p"), {"keep": ["opened", "금액.`x`"], "reasons": int(model == "naive")}
    options["intervals"] = model == "scores"
    actual = policy.decide(frame, **options).toPandas().sort_values("loan", ignore_index=True)
    expected = policy.decide(rows, **options).astype({"action": "str", "opened": object})
    assert actual.action.nunique() == 3
    pd.testing.assert_frame_equal(actual.drop(columns="opened"), expected.drop(columns="opened"), check_dtype=False)
    assert actual.opened.tolist() == rows.opened.tolist()


def test_spark_evaluates_all_rows_though_tasks_fail(rows, flaky, loan_keys, small_sample):
    policy = ll.Problem(**loan_keys, model="naive").fit(rows[:500], evaluate=False)
    actual, expected = policy.evaluate(flaky), policy.evaluate(rows)
    assert actual.counts == expected.counts
    assert (actual.loss, actual.promised) == pytest.approx((expected.loss, expected.promised), rel=1e-9)
    assert actual.interval == pytest.approx(expected.interval, rel=1e-3)


def test_spark_gives_ties_their_share_of_review_and_reads_gaps(spark, graded):
    policy = ll.Problem(**graded.keys).fit(graded.rows(4000, 0))
    decided = policy.decide(spark.createDataFrame(graded.rows(2000, 1)).repartition(2)).toPandas()
    assert (decided.action == "review").mean() == pytest.approx(0.1, abs=0.015)
    days = pd.to_timedelta(np.random.default_rng(0).integers(0, 300, (2, 500)).ravel(), "D").to_numpy().reshape(2, -1)
    rows = pd.DataFrame({"applied": np.datetime64("2024-01-01") + days[0]}).assign(
        opened=lambda r: r.applied - 9 * days[1]
    )
    policy = ll.Problem("s").fit(rows.assign(s=days[1] > np.median(days[1])), evaluate=False)
    assert policy.decide(spark.createDataFrame(rows)).toPandas().action.tolist() == policy.decide(rows).action.tolist()


def test_spark_meets_a_total_over_all_its_partitions(spark):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=3000), "amount": rng.integers(1, 99, 3000)})
    keys = {
        "gain": {"lend": {"False": "amount", "True": "-amount"}, "decline": 0},
        "rules": {"small": {"when": "amount < 5", "action": "decline"}},
        "require": {"exposure": {"total": "lend", "of": "amount", "at_most": 20_000}},
    }
    policy = ll.Problem("s", **keys).fit(rows.assign(s=rows.x > rng.normal(size=3000)), evaluate=False)
    decided = policy.decide(spark.createDataFrame(rows).repartition(2), keep="amount").toPandas()
    assert 19_900 < decided.amount[decided.action == "lend"].sum() <= 20_000
    assert decided.expected_gain.sum() == pytest.approx(policy.decide(rows).expected_gain.sum(), rel=1e-3)
    assert (decided.rule == "small").sum() == (rows.amount < 5).sum()


def test_spark_numbers_rows_in_order_and_takes_an_empty_frame(spark):
    policy = ll.Problem("s", model="naive").fit({"x": [0, 2, 10, 12], "s": list("AABB")}, evaluate=False)
    frame = spark.range(0, 16, 4, numPartitions=2).toDF("X")
    assert [row.action for row in policy.decide(frame).sort("row").collect()] == list("AABB")
    assert policy.decide(frame.limit(0)).count() == 0


def test_spark_gives_bad_input_our_own_error(frame, loan_keys, loan_policy):
    from pyspark.sql.functions import col, when

    with pytest.raises(ll.InputError, match="has no column 'amount'"):
        loan_policy.decide(frame)
    spoilt = frame.withColumn("debt", when(col("loan") == "05990", float("inf")).otherwise(col("debt")))
    with pytest.raises(ll.InputError, match=r"partition \d, row \d+, column 'debt': 'inf'"):
        ll.Problem(**loan_keys, model="naive").fit(spoilt)


def test_spark_fits_where_persist_is_forbidden(spark, lending, monkeypatch):
    from pyspark.errors import AnalysisException

    monkeypatch.setattr(sampling, "MOST_ROWS", 500)
    rows = lending.rows(2000)
    frame = spark.createDataFrame(rows)
    expected = lending.fit(frame, evaluate=False)
    monkeypatch.setattr(type(frame), "persist", refusal := Mock(side_effect=AnalysisException("not on serverless")))
    monkeypatch.setattr(type(frame), "unpersist", refusal)
    np.testing.assert_allclose(chances(lending.fit(frame, evaluate=False), rows), chances(expected, rows), atol=1e-9)
    assert refusal.call_count == 1


def test_spark_columns_that_cannot_be_read_stop_only_their_use(spark):
    frame = spark.range(20).selectExpr(
        "id x",
        "IF(id < 10, 'A', 'B') s",
        "make_ym_interval(1, 2) term",
        "make_interval(1, 2) span",
        "parse_json('{}') extra",
        "make_dt_interval(3) wait",
    )
    policy = ll.Problem("s", model="naive", ignore=frame.columns[2:]).fit(frame, evaluate=False)
    decided = policy.decide(frame, keep=["s", "wait"]).collect()
    assert [(row.action, row.wait.days) for row in decided] == [(row.s, 3) for row in decided]
    with pytest.raises(ll.InputError, match="column 'term' is of type 'interval year to month'"):
        policy.decide(frame, keep=["term"])


def test_spark_chooses_numbers_within_a_total_though_rows_are_shuffled(spark):
    rows = pd.DataFrame({"shop": np.arange(300), "seen": np.arange(300) % 11})
    policy = ll.Problem(
        prior={"demand": {"family": "gamma", "a": 3, "scale": 2}},
        likelihood={"seen": {"family": "poisson", "mean": "demand"}},
        choose={"stock": {"gain": "10 * LEAST(stock, demand) - 4 * stock", "min": 0, "step": 1}},
        require={"shelf": {"total": "stock", "at_most": 1000}},
        id="shop",
    ).policy()
    actual, expected = policy.decide(spark.createDataFrame(rows).repartition(3)).toPandas(), policy.decide(rows)
    assert actual.action.sum() == 1000
    assert actual.expected_gain.sum() == pytest.approx(expected.expected_gain.sum())
