"""Rows of one customer count as one case, with no `group` in the problem, and real faults among them still show."""

import numpy as np
import pytest

import leastloss as ll

pytestmark = pytest.mark.slow


def customers(lender, count, seed, times=10):
    """Each customer's rows, which differ only in `noise`. The label of the frame's index is the customer."""
    once = lender.loans(count, seed)
    rows = once.loc[once.index.repeat(times)]
    return rows.assign(noise=np.random.default_rng(seed + 50).normal(size=len(rows)))


def blurred(rows):
    """The rows with every number drawn anew about its old value, so that only an id can join them."""
    rng = np.random.default_rng(0)
    return rows.assign(**{name: 0.95 * rows[name] + rng.normal(0, 0.31, len(rows)) for name in ("debt", "age", "late")})


def widths(monitoring):
    return [np.diff(each.judged.interval)[0] for each in monitoring.periods]


@pytest.mark.parametrize("has_outcomes", [True, False])
@pytest.mark.parametrize("name", ["customer", "고객번호", None])
def test_a_customers_rows_raise_no_alarm_though_training_had_one_row_each(lender, watched, name, has_outcomes):
    rows = customers(lender, 600, 1)
    rows = blurred(rows).assign(**{name: rows.index, "branch_id": rows.index // 200}) if name else rows
    assert not lender.alarms(
        watched.monitor(lender.months(rows if has_outcomes else rows.drop(columns="risk")), "month")
    )


def test_the_interval_is_as_wide_as_with_a_stated_group(lender, watched):
    rows = customers(lender, 200, 2)
    rows = lender.months(rows.assign(person=rows.index))
    stated = lender.fit(lender.loans(4000, 0).assign(person=range(4000)), group="person")
    assert widths(watched.monitor(rows, "month")) == pytest.approx(widths(stated.monitor(rows, "month")), rel=0.05)


@pytest.mark.parametrize("has_id", [True, False])
def test_customers_who_return_in_later_months_are_no_new_evidence(lender, watched, has_id):
    rows = customers(lender, 60, 3, 12).assign(month=np.tile(np.arange(12), 60))
    rows = blurred(rows).assign(customer_id=rows.index) if has_id else rows
    assert not lender.alarms(watched.monitor(rows, "month"))


@pytest.mark.parametrize("shares_states", [True, False])
def test_near_copies_in_training_make_it_a_rough_reference(lender, tmp_path, shares_states):
    rows = customers(lender, 200, 4)
    rows = rows if shares_states else rows.assign(risk=np.random.default_rng(0).permutation(rows.risk))
    lender.fit(rows).save(tmp_path / "few.policy")
    policy = ll.Policy.load(tmp_path / "few.policy")
    assert [policy.dependence.of_columns[name] for name in ("debt", "noise")] == pytest.approx([10, 1], rel=0.25)
    later = lender.months(lender.loans(6000, 1), size=3000).drop(columns="risk")
    assert not lender.alarms(policy.monitor(later, "month"))


def test_a_value_that_acted_as_an_id_in_training_joins_rows_that_have_no_outcome(lender):
    def by_noise(count, seed):
        rows = blurred(customers(lender, count, seed))
        return rows.assign(noise=np.random.default_rng(seed + 70).normal(size=count)[rows.index])

    policy = lender.fit(by_noise(400, 5))
    assert not lender.alarms(policy.monitor(lender.months(by_noise(600, 6)).drop(columns="risk"), "month"))


@pytest.mark.parametrize(("value", "share", "kind"), [(np.nan, 0.2, "feed"), (1.5, 0.5, "shift")])
def test_a_broken_feed_is_not_taken_for_one_customer(lender, watched, value, share, kind):
    rows = lender.months(customers(lender, 3000, 7, 4))
    rows.loc[rows.index >= len(rows) - share * 500, "debt"] = value
    found = lender.alarms(watched.monitor(rows, "month"))
    assert (list(found), (kind, "debt") in found["24"]) == (["24"], True)


def test_the_id_of_a_batch_or_of_a_row_hides_no_shift(lender, watched):
    rows = lender.months(lender.loans(2000, 8))
    rows = rows.assign(batch_id=rows.index // 50, row_id=rows.index % 500, noise=rows.noise + 0.6 * (rows.month == 4))
    assert lender.alarms(watched.monitor(rows, "month")) == {"4": [("shift", "noise")]}
