"""`monitor` on a real cluster, against the same work done locally."""

import numpy as np
import pytest

import leastloss as ll


def test_spark_monitors_as_one_machine_does(spark, make_loans, loan_keys):
    policy = ll.Problem(**loan_keys).fit(make_loans(3000, seed=1), evaluate=False)
    rows = make_loans(4000, seed=2).assign(loan=lambda each: "L" + each.loan)
    rows = rows.assign(debt=np.where(rows.opened >= "2025-10-01", -rows.debt, rows.debt), opened=rows.opened.dt.date)
    cases, outcomes = rows.drop(columns="risk"), rows[["loan", "risk"]]
    frames = (spark.createDataFrame(each).repartition(3) for each in (cases, outcomes))
    actual, expected = (
        policy.monitor(data, "opened", period="quarter", outcomes=late) for data, late in (frames, (cases, outcomes))
    )
    assert [(each.kind, each.columns) for each in actual.alarms] == [("meaning", ("debt",))]
    for one, other in zip(actual.periods, expected.periods, strict=True):
        assert (one.period, one.rows, one.alarms) == (other.period, other.rows, other.alarms)
        assert (one.expected_loss, one.judged.loss) == pytest.approx((other.expected_loss, other.judged.loss))
        assert one.stability["debt"].psi == pytest.approx(other.stability["debt"].psi)
