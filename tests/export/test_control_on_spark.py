"""`[codes]`, `[monotone]` and `unknown_if_blank` on a real cluster, against the same work done locally."""

import numpy as np
import pandas as pd

import leastloss as ll
from leastloss.datasets import sampling


def test_spark_fits_and_decides_with_codes_and_unknown_blanks(spark, monkeypatch):
    rng = np.random.default_rng(0)
    (x, u), which = rng.normal(size=(2, 6000)), rng.choice(3, 6000, p=[0.6, 0.2, 0.2])
    is_bad = rng.logistic(size=6000) < np.choose(which, [x, 2, x + 1]) + u - 1
    rows = pd.DataFrame({"x": np.choose(which, [x, -9, np.nan]), "u": u, "s": np.where(is_bad, "bad", "good")})
    rows = rows.reset_index(names="id")
    problem = ll.Problem("s", id="id", codes={"x": -9}, monotone={"x": "bad"}, unknown_if_blank="x")
    expected = problem.fit(rows, evaluate=False).decide(rows)["p_bad"]
    monkeypatch.setattr(sampling, "MOST_ROWS", 1500)
    policy = problem.fit(remote := spark.createDataFrame(rows).repartition(3), evaluate=False)
    chances = policy.decide(rows)["p_bad"]
    assert np.abs(chances - expected).mean() < 0.02
    np.testing.assert_allclose(policy.decide(remote).toPandas().sort_values("id")["p_bad"], chances)
