"""A weight is a number of independent cases only in a table of counts."""

import numpy as np
import pandas as pd
import pytest


def people(lending, count, seed, signal=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"region": rng.choice(list("abcdefgh"), count), "job": rng.choice(list("abcdef"), count)})
    return rows.assign(y=lending.states(rng, signal * ((rows.job < "c").to_numpy() - 0.5) - 1.6))


@pytest.mark.slow
@pytest.mark.parametrize("with_age", [False, True])
@pytest.mark.parametrize(
    "weights", [lambda r: r.integers(500, 3000, 400), lambda r: r.lognormal(6, 1, 400), lambda r: 1000]
)
def test_survey_weights_on_noise_prove_nothing(lending, weights, with_age):
    rng = np.random.default_rng(1)
    rows = people(lending, 400, 0).assign(w=weights(rng), age=rng.integers(20, 70, 400) * with_age)
    policy = lending.fit(rows, weight="w")
    report, truth = policy.evaluation, lending.lost(policy, people(lending, 30_000, 2).assign(age=40))
    assert report.interval[0] < truth < report.interval[1]
    assert (report.savings["constant"].proven, report.rows) == (False, pytest.approx(400))
    assert "cannot be counts" in report.method_notes[0]


@pytest.mark.slow
def test_the_unit_of_survey_weights_changes_nothing(lending):
    rows = people(lending, 400, 0, 2).assign(w=np.random.default_rng(1).uniform(10, 50, 400))
    small, large = (lending.fit(rows.assign(w=rows.w * unit), weight="w").evaluation for unit in (1, 1e6))
    assert small.interval == pytest.approx(large.interval, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("ignore", [(), "region"])
def test_a_table_of_counts_keeps_its_full_strength(lending, ignore):
    rows = people(lending, 20_000, 0, 2)
    totalled = lending.fit(rows.value_counts().reset_index(name="n"), weight="n", ignore=ignore).evaluation
    whole = lending.fit(rows, ignore=ignore).evaluation
    assert (totalled.rows, totalled.method_notes, totalled.savings["constant"].proven) == (
        pytest.approx(20_000),
        (),
        True,
    )
    assert np.ptp(totalled.interval) == pytest.approx(np.ptp(whole.interval), rel=0.1)


def test_totals_of_survey_weights_prove_nothing(lending):
    rows = people(lending, 400, 0).assign(w=np.random.default_rng(1).uniform(500, 3000, 400))
    report = lending.fit(rows.groupby(["job", "y"], as_index=False).w.sum(), weight="w").evaluation
    assert not report.savings["constant"].proven
    assert "not whole numbers" in report.withheld[0]


def test_the_user_may_say_that_weights_are_counts(lending):
    report = lending.fit(people(lending, 400, 0).assign(w=50), weight="w", columns={"w": "count"}).evaluation
    assert (report.rows, report.method_notes) == (pytest.approx(20_000), ())


def test_later_survey_weights_do_not_narrow_the_interval(lending):
    policy, later = lending.fit(people(lending, 400, 0, 2).assign(w=1), False, weight="w"), people(lending, 300, 1, 2)
    assert policy.evaluate(later.assign(w=900)).interval == pytest.approx(policy.evaluate(later).interval)
