"""What a scorecard learns beyond a table per column, and how it fares on few rows."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import leastloss as ll


def fit(rows, **keys):
    return ll.Problem("s", **keys).fit(rows, evaluate=False)


def chance(policy, rows):
    return np.asarray(policy.decide(rows)["p_B"])


def labelled(rows, log_odds, rng):
    return rows.assign(s=np.where(rng.logistic(size=len(rows)) < log_odds, "B", "A")), expit(log_odds)


def meeting(seed, count=5000):
    """Risk only where a number, a category and a blank meet."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.uniform(0, 100, (count, 4)), columns=list("xyzw"))
    rows = rows.assign(kind=rng.choice(["new", "old", "used"], count), y=rows.y.where(rng.random(count) < 0.6))
    return labelled(rows, np.where((rows.x > 37.3) & (rows.kind == "used") & rows.y.isna(), 2.0, -3.0), rng)


@pytest.fixture(scope="module")
def crossed():
    return fit(meeting(0)[0])


def test_conditions_that_meet_are_found_and_shown(crossed):
    rows, truth = meeting(1)
    assert np.abs(chance(crossed, rows) - truth).mean() < 0.025
    strongest = crossed.show().conjunctions[0]
    assert [each[:7] for each in sorted(strongest.conditions)] == ["kind = ", "x > 37.", "y is bl"]
    assert strongest.evidence["B"] > 0
    assert "kind = used" in str(crossed.show())


def test_the_reasons_of_crosses_are_exact(crossed):
    reasons = crossed.ask({"x": 80, "y": "", "z": 5, "w": 5, "kind": "used"}).reasons
    assert abs(reasons.rest) < 1e-9
    assert {each.columns for each in reasons.reasons[:3]} == {("x",), ("y",), ("kind",)}


def test_crosses_and_intervals_survive_saving(crossed, tmp_path):
    crossed.save(tmp_path / "p")
    loaded, rows = ll.Policy.load(tmp_path / "p"), meeting(1, 200)[0]
    np.testing.assert_array_equal(chance(loaded, rows), chance(crossed, rows))
    assert loaded.show().conjunctions == crossed.show().conjunctions


def test_a_monotone_column_joins_conditions_that_keep_its_direction():
    policy, (rows, truth) = fit(meeting(0)[0], monotone={"x": "B"}), meeting(1)
    risks = [policy.ask({"x": x, "y": "", "z": 5, "w": 5, "kind": "used"}).posterior["B"] for x in range(0, 100, 3)]
    assert (np.diff(risks) >= -1e-12).all()
    assert np.abs(chance(policy, rows) - truth).mean() < 0.025


@pytest.mark.parametrize("prefix", ["K", "currency "], ids=["the same names", "other names"])
def test_categories_that_usually_go_together_are_told_from_those_that_do_not(prefix):
    def orders(seed):
        rng = np.random.default_rng(seed)
        home = rng.integers(0, 30, 5000)
        away = np.where(rng.random(5000) < 0.8, home, rng.integers(0, 30, 5000))
        rows = pd.DataFrame({"home": [f"K{c}" for c in home], "away": [f"{prefix}{c}" for c in away]})
        return labelled(rows, np.where(home != away, 1.0, -3.0), rng)

    rows, truth = orders(1)
    assert np.abs(chance(fit(orders(0)[0]), rows) - truth).mean() < 0.025


def test_a_new_category_is_taken_to_be_like_those_seen_once():
    rng = np.random.default_rng(0)
    is_new = rng.random(6000) < 0.1
    shops = pd.DataFrame({"shop": np.where(is_new, 100 + np.arange(6000), rng.integers(0, 40, 6000))}).map("s{}".format)
    policy = fit(labelled(shops, np.where(is_new, 0.0, -3.0), rng)[0])
    np.testing.assert_allclose(chance(policy, {"shop": ["never seen", "s1"]}), [0.5, 0.047], atol=0.05)


@pytest.mark.parametrize(("found", "cleared", "false_alarms"), [(12, 26, 4), (6, 40, 2), (30, 15, 15)])
def test_a_scan_that_never_missed_counts_about_as_under_jeffreys_prior(found, cleared, false_alarms):
    rows = {"scan": ["pos", "pos", "neg"], "s": list("BAA"), "n": [found, false_alarms, cleared]}
    (ill,) = chance(fit(rows, weight="n", prior={"A": 0.5, "B": 0.5}), {"scan": ["neg"]})
    jeffreys = (cleared + 0.5) / (cleared + false_alarms + 1) / (0.5 / (found + 1))
    assert jeffreys / 3 < (1 - ill) / ill < 1.3 * jeffreys


def test_averaging_leaves_the_rate_of_a_rare_state():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(1500, 12))).add_prefix("x")
    rows, _ = labelled(rows, rows.iloc[:, :6].sum(axis=1) - 6, rng)
    assert chance(fit(rows, calibrate=False), rows).mean() == pytest.approx((rows.s == "B").mean(), rel=0.03)


def test_few_strong_columns_are_found_among_many(tmp_path):
    def genes(seed, count):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.normal(size=(count, 400))).add_prefix("g")
        return labelled(rows.assign(g7=np.where(rows.g7 > 0, "on", "off")), 2 * rows.g300 + 3 * (rows.g7 > 0) - 2, rng)

    fit(genes(0, 200)[0]).save(tmp_path / "p")
    policy, (rows, truth) = ll.Policy.load(tmp_path / "p"), genes(1, 500)
    assert len(policy.model.main_part.kept) < 200
    assert np.abs(chance(policy, rows) - truth).mean() < 0.08
    assert {each.column for each in policy.show().evidence_tables[:2]} == {"g7", "g300"}
    assert policy.ask({"g300": 2}).reasons.reasons[0].columns == ("g300",)
    assert policy.ask(rows.iloc[0].drop("s").to_dict()).posterior["B"] == pytest.approx(chance(policy, rows)[0])


def countries(rare=0):
    rng = np.random.default_rng(0)
    home = rng.integers(0, 30, 4000)
    away = np.where(rng.random(4000) < 0.8, home, rng.integers(0, 30, 4000))
    home[:rare] = away[:rare] = 100 + np.arange(rare)
    rows = pd.DataFrame({"home": home, "away": away}).map("K{}".format).assign(x=rng.normal(size=4000))
    return labelled(rows, np.where(home != away, 1.0, -3.0) + rows.x, rng)[0]


@pytest.mark.parametrize("rare", [0, 40])
def test_two_unseen_categories_are_not_taken_to_differ(rare):
    policy = fit(countries(rare))
    cases = pl.DataFrame({"home": ["new", "K1", "K1", "K1"], "away": ["new", "K1", "K2", "new"], "x": [0.0] * 4})
    both, same, different, _ = found = chance(policy, cases)
    assert same / 2 < both < 0.3 < different
    np.testing.assert_allclose(duckdb.sql(ll.to_sql(policy, "duckdb", "cases")).pl()["p_B"], found, rtol=1e-6)


def test_an_unseen_category_in_a_conjunction_is_unknown(crossed):
    case = {"x": 80, "y": "", "z": 5, "w": 5}
    unseen = crossed.ask(case | {"kind": "leased"})
    assert unseen.posterior == pytest.approx(crossed.ask(case).posterior)
    assert not any("kind" in each.columns and each.log_odds for each in unseen.reasons.reasons)


@pytest.mark.slow
def test_sql_knows_which_screened_column_takes_unseen_categories():
    rng = np.random.default_rng(0)
    rows, is_new = pd.DataFrame(rng.choice(["u", "v"], (300, 200))).add_prefix("g"), rng.random(300) < 0.3
    rows["shop"] = [f"s{code}" for code in np.where(is_new, 9 + np.arange(300), rng.integers(0, 5, 300))]
    policy = fit(labelled(rows, np.where(is_new, 2.0, -2.0), rng)[0], columns={"shop": "category"})
    cases = pl.DataFrame({name: ["new"] for name in rows})
    in_sql = duckdb.sql(ll.to_sql(policy, "duckdb", "cases")).pl()["p_B"][0]
    assert in_sql == pytest.approx(chance(policy, cases)[0])
    assert in_sql > 0.6


@pytest.mark.parametrize("model", ["scorecard", "naive"])
def test_a_new_category_is_as_unsure_as_one_seen_once(model):
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(3000) < 0.3, 100 + np.arange(3000), rng.integers(0, 60, 3000))
    rows, _ = labelled(pd.DataFrame({"shop": codes}).map("s{}".format), rng.normal(0, 2, 3100)[codes], rng)
    policy = fit(rows, model=model)
    low, high = policy.ask({"shop": "new"}).posterior_interval["B"]
    assert high - low > 0.7
    assert policy.show().evidence_tables[0].unseen


@pytest.mark.parametrize("model", ["gaussian", "mixture"])
def test_a_density_of_flags_alone_can_be_saved(model, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"flag": rng.integers(0, 2, 300)})
    policy = fit(labelled(rows, 2.0 * rows.flag - 1, rng)[0], model=model)
    policy.save(tmp_path / "p")
    np.testing.assert_array_equal(chance(ll.Policy.load(tmp_path / "p"), rows), chance(policy, rows))
