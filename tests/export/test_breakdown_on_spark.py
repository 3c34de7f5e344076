"""Measures, segments and a champion on a real cluster, against the same work done locally."""

import numpy as np
import pytest

from leastloss.datasets import sampling


def test_spark_gives_the_same_breakdown(spark, lending, monkeypatch):
    rows = lending.rows(6000).assign(region=np.random.default_rng(1).choice(["a", "b", "서울"], 6000))
    old = lending.fit(rows[:300].drop(columns=["x1", "region"]), False, model="naive")
    new = lending.fit(rows[200:500], False, model="naive", ignore=["region"])
    expected = new.evaluate(rows, by="region", against=old)
    monkeypatch.setattr(sampling, "MOST_ROWS", 1500)
    actual = new.evaluate(spark.createDataFrame(rows).repartition(3), by="region", against=old)
    assert (actual.rows, bool(actual.sampling)) == (5500, True)
    assert actual.measures == pytest.approx(expected.measures)
    assert actual.against.saving.mean == pytest.approx(expected.against.saving.mean)
    for label, each in expected.segments.items():
        assert actual.segments[label].measures == pytest.approx(each.measures)
