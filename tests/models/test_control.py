"""The analyst's control of the model: `interactions`, `[codes]`, `unknown_if_blank`, `[monotone]` and `[reasons]`."""

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

import leastloss as ll
from leastloss.tables import Features

slow = pytest.mark.slow
LOSS = {"approve": {"bad": 5, "good": 0}, "decline": {"bad": 0, "good": 1}}
CODES = {"x": [-9, 0.5]}
MONOTONE = {"x": "bad", "u": "bad", "v": "good"}
OTHERS = ["naive", *(pytest.param(name, marks=slow) for name in ("gaussian", "mixture", "best"))]


def fit(rows, **keys):
    return ll.Problem("s", **{"loss": LOSS} | keys).fit(rows, evaluate=False)


def risk(policy, rows):
    return policy.decide(rows)["p_bad"].to_numpy()


def frame(columns, log_odds, rng):
    states = np.where(rng.logistic(size=len(log_odds)) < log_odds, "bad", "good")
    return pl.DataFrame({**columns, "s": states}).fill_nan(None)


def coded(seed, count=4000):
    """Rows, and their true risk. One code lies below the values and is risky; one lies among them and is safe."""
    rng = np.random.default_rng(seed)
    (x, u), which = rng.normal(size=(2, count)), rng.choice(4, count, p=[0.55, 0.15, 0.15, 0.15])
    log_odds = np.choose(which, [x, 2.5, -2.5, 0.5]) + u * np.where(which == 0, 1, 0.8) - 1
    return frame({"x": np.choose(which, [x, -9, 0.5, np.nan]), "u": u}, log_odds, rng), expit(log_odds)


def withheld(seed, count=4000, by_state=(0.6, 0.1)):
    """Rows in which x is blank with these chances, among the bad and the good."""
    rng = np.random.default_rng(seed)
    x, u, noise = rng.normal(size=(3, count))
    rows = frame({"x": x, "u": 0.6 * x + 0.8 * u, "w": noise}, 1.2 * x + 0.5 * u - 1.5, rng)
    is_blank = rng.random(count) < np.where(rows["s"] == "bad", *by_state)
    return rows.with_columns(x=pl.when(pl.Series(~is_blank)).then("x"))


def joined(seed, count=3000, base=-3.0):
    """Rows whose monotone columns act together, and against their direction, and whose blanks are the safest."""
    rng = np.random.default_rng(seed)
    (x, u, v, w), kind = rng.normal(size=(4, count)), rng.choice(["a", "b", "c"], count)
    log_odds = 3 * (x > 0.3) * (v < 0) + 2.5 * np.maximum(u, 0) * (kind == "a") + 1.5 * x * w + np.sin(3 * v) + base
    x[rng.random(count) < 0.15], v[rng.random(count) < 0.15] = np.nan, np.nan
    log_odds += 4 * np.isnan(v) - 4 * np.isnan(x)
    return frame({"x": x, "u": u, "v": v, "w": w, "kind": kind}, log_odds, rng)


def by_sql(policy, cases):
    return duckdb.connect().register("cases", cases).sql(ll.to_sql(policy, "duckdb", "cases")).pl()["p_bad"].to_numpy()


def reloaded(policy, folder):
    policy.save(folder / "p")
    return ll.Policy.load(folder / "p")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"interactions": False, "model": "best"}, 'interactions = false needs the model "scorecard"'),
        ({"interactions": "some"}, "true or false"),
        ({"codes": {"x": []}}, "lists no code"),
        ({"codes": {"x": ["none"]}}, r"\[codes\] x"),
        ({"codes": {"x": range(31)}}, "the limit is 30"),
        ({"codes": {"xx": 1}}, "Did you mean 'x'"),
        ({"codes": {"kind": 1}}, "needs a column of numbers"),
        ({"codes": {"flag": [0, 1]}}, "nothing but its codes"),
        ({"codes": CODES, "scores": {"bad": "u"}}, r"\[codes\] needs a model"),
        ({"unknown_if_blank": "x", "scores": {"bad": "u"}}, "unknown_if_blank needs a model"),
        ({"unknown_if_blank": ["xx"]}, "Did you mean 'x'"),
        ({"reasons": {"xx": "R1"}}, "Did you mean 'x'"),
    ],
)
def test_a_key_that_cannot_be_honoured_is_refused(keys, message):
    with pytest.raises(ll.InputError, match=message):
        fit(joined(0, 60).with_columns(flag=pl.int_range(60) % 2), **keys)


def test_only_the_labels_of_reasons_change_without_a_refit():
    policy = fit(coded(0, 200)[0], model="naive", codes=CODES)
    keys = {"loss": LOSS, "model": "naive", "codes": {"X": [0.5, -9.0]}}
    assert policy.revise(ll.Problem("s", **keys, reasons={"x": "R1"})).problem.reasons == {"x": "R1"}
    with pytest.raises(ll.InputError, match="Did you mean 'x'"):
        policy.revise(ll.Problem("s", **keys, reasons={"xx": "R1"}))
    for change in ({"codes": {"x": -9}}, {"unknown_if_blank": "u"}):
        with pytest.raises(ll.InputError, match="needs a refit"):
            policy.revise(ll.Problem("s", **keys | change))


def test_without_interactions_the_log_odds_add():
    rows = joined(0, 1500)
    policy, other = fit(rows, interactions=False), rows.reverse()
    swapped = rows.with_columns(other["x"], other["kind"]), other.with_columns(rows["x"], rows["kind"])
    before, after = (sum(logit(risk(policy, each)) for each in pair) for pair in ((rows, other), swapped))
    np.testing.assert_allclose(before, after, atol=1e-9)


@slow
def test_without_interactions_a_number_has_no_pairs_or_trees():
    x, u, noise = np.random.default_rng(0).normal(size=(3, 1500))
    rows = pl.DataFrame({"x": x, "u": u, "y": 3 * x * u + x + noise})
    free, plain = (
        ll.Problem("y", columns={"y": "number"}, interactions=each).fit(rows, evaluate=False) for each in (True, False)
    )
    assert free.model.layout.pairs
    assert not plain.model.layout.pairs
    assert not any(len(score.trees) for score in plain.model.scores)


@pytest.mark.parametrize("model", ["scorecard", *OTHERS])
def test_codes_are_categories_whatever_their_values(model, tmp_path):
    (rows, _), (cases, truth) = coded(0), coded(1, 500)
    policy = reloaded(fit(rows, model=model, codes=CODES), tmp_path)
    risks = risk(policy, cases)
    assert np.abs(risks - truth).mean() < 0.035
    assert policy.decide(cases)["note"].null_count() == len(cases)
    assert min(policy.columns[1].quantiles) > -5
    assert policy.ask({"x": -9, "u": 0}).posterior["bad"] == pytest.approx(expit(1.5), abs=0.07)
    moved = pl.col("x").replace({-9.0: 77.0, 0.5: 9999999.0})
    other = fit(rows.with_columns(moved), model=model, codes={"x": [77, 9999999]})
    np.testing.assert_allclose(risk(other, cases.with_columns(moved)), risks, atol=1e-6)
    if policy.problem.model_spec.exports_sql:
        np.testing.assert_allclose(by_sql(policy, cases), risks, atol=1e-8)


def test_a_code_is_outside_the_monotone_curve_and_one_never_seen_is_no_evidence():
    policy = fit(coded(0)[0], codes={"x": [-9, 0.5, 99]}, monotone={"x": "bad"})
    risks = risk(policy, pl.DataFrame({"x": [-9.0, -3, 0.49, 0.5, 0.51, 3, 99], "u": 0.0}))
    assert risks[3] < 0.06 < risks[2] <= risks[4] < risks[5]
    assert risks[0] > 0.7
    assert risks[6] == pytest.approx(policy.ask({"u": 0}).posterior["bad"], abs=0.05)
    assert any("No row has '99'" in note for note in policy.notes)


def test_a_count_may_have_negative_codes_and_naive_bayes_goes_on_learning_them():
    rows = coded(0, 600)[0].with_columns(x=pl.when(pl.col("x") < -5).then(-9).otherwise(pl.col("x").abs().round()))
    rows = rows.with_row_index("id")
    keys = {"model": "naive", "calibrate": False, "id": "id", "columns": {"x": "count"}, "codes": {"x": -9}}
    whole, half = (fit(each, unknown_if_blank="x", **keys) for each in (rows, rows[:300]))
    np.testing.assert_allclose(risk(half.learn(rows[300:]), rows), risk(whole, rows), atol=1e-9)
    np.testing.assert_allclose(risk(whole.forget(rows[300:]), rows), risk(half, rows), atol=1e-9)


@slow
def test_the_keys_hold_where_the_rows_are_too_many_to_hold(monkeypatch):
    monkeypatch.setattr("leastloss.datasets.sampling.sample_size", lambda *_: 3000)
    policy = fit(coded(0, 30_000)[0], codes=CODES, monotone={"x": "bad"}, unknown_if_blank="x")
    assert any("fitted on all 30,000 rows" in note for note in policy.notes)
    risks = risk(policy, pl.DataFrame({"x": [-9.0, 0.5, -1, 1], "u": 0.0}))
    np.testing.assert_allclose(risks, expit(np.array([1.5, -3.5, -2, 0])), atol=0.05)
    assert risk(policy, pl.DataFrame({"x": [np.nan], "u": 0.0}))[0] == pytest.approx(
        policy.ask({"u": 0}).posterior["bad"]
    )


@slow
def test_a_number_is_learned_from_codes_and_never_from_unknown_blanks(tmp_path):
    rng = np.random.default_rng(0)
    (x, u, noise), is_code, is_blank = rng.normal(size=(3, 3000)), *(rng.random((2, 3000)) < 0.25)
    y = np.where(is_code, 4, x) + u + 3 * is_blank + 0.5 * noise
    rows = pl.DataFrame({"x": np.where(is_code, 0.5, x), "u": np.where(is_blank, np.nan, u), "y": y})
    problem = ll.Problem("y", columns={"y": "number"}, codes={"x": 0.5}, unknown_if_blank="u")
    policy = reloaded(problem.fit(rows, evaluate=False), tmp_path)
    cases = pl.DataFrame({"x": [0.49, 0.5, 0.51, 1, 1], "u": [0.0, 0, 0, 0, None]})
    np.testing.assert_allclose(policy.decide(cases)["mean"], np.add([0.5, 4, 0.5, 1, 1], 0.75), atol=0.25)
    decided = policy.decide(rows)
    assert 0.74 < ((decided["q10"] < y) & (decided["q90"] > y)).mean() < 0.9  # what is left has two modes
    assert "x (code)" in str(policy.show())


@pytest.mark.parametrize("model", ["scorecard", *OTHERS])
def test_neither_a_blank_nor_having_a_value_is_evidence_if_the_blank_is_unknown(model, tmp_path):
    policy = reloaded(fit(withheld(0), model=model, unknown_if_blank="x"), tmp_path)
    full = withheld(1, 3000, (0, 0))
    blank, rate = full.with_columns(x=pl.lit(None, pl.Float64)), policy.prior["bad"]
    assert risk(policy, full).mean() == pytest.approx(rate, abs=0.025)
    assert risk(policy, blank).mean() == pytest.approx(rate, abs=0.025)
    asked = policy.ask(full.drop("x", "s").row(0, named=True)).posterior["bad"]
    assert risk(policy, blank[:1])[0] == pytest.approx(asked)
    if policy.problem.model_spec.exports_sql:
        np.testing.assert_allclose(by_sql(policy, withheld(2, 200)), risk(policy, withheld(2, 200)), atol=1e-7)


@slow
@pytest.mark.parametrize(("monotone", "by_state"), [(None, (0.5, 0.5)), (None, (0.6, 0.1)), ({"x": "bad"}, (0.5, 0.5))])
def test_unknown_blanks_leave_the_curve_as_it_would_be_without_them(monotone, by_state):
    policy = fit(withheld(0, 20_000, by_state), unknown_if_blank="x", monotone=monotone)
    cases = pl.DataFrame({"x": [-1.0, 0, 1], "u": [-0.6, 0, 0.6], "w": 0.0})
    np.testing.assert_allclose(risk(policy, cases), expit(1.2 * cases["x"].to_numpy() - 1.5), atol=0.03)
    # Given u, the log odds are normal: 1.12 u - 1.5, with a standard deviation of 0.66.
    truth = expit(1.12 * cases["u"].to_numpy() - 1.5 + 0.66 * np.random.default_rng(0).normal(size=(50_000, 1))).mean(0)
    blank = cases.with_columns(x=pl.lit(None, pl.Float64))
    np.testing.assert_allclose(risk(policy, blank), truth, atol=0.03)


def log_odds_of(policy, cells, known):
    return np.subtract(*policy.model.evidence(Features(cells).only(known)))


@pytest.mark.parametrize(
    ("base", "keys"),
    [
        pytest.param(-3.0, {}, marks=slow),
        pytest.param(-3.0, {"unknown_if_blank": ["x", "w"]}, marks=slow),
        pytest.param(2.0, {"codes": {"u": 0}}, marks=slow),
    ],
    ids=["bad is rare", "unknown blanks", "good is rare"],
)
def test_directions_hold_and_withholding_never_beats_the_best_value(base, keys, tmp_path):
    rows = joined(0, 2000, base).with_columns(pl.col("u").round(1))
    policy, rng = reloaded(fit(rows, monotone=MONOTONE, **keys), tmp_path), np.random.default_rng(1)
    names, layout = [column.name for column in policy.columns], policy.model.main_part.layout
    assert any(names[j] in MONOTONE for members in layout.members[len(names) :] for j in members)
    cells = np.vstack([rng.integers(-1, 3, 300), 2 * rng.normal(size=(4, 300))])
    cells[rng.random(cells.shape) < 0.25] = np.nan
    for known in (np.ones(5, bool), *(rng.random((20, 5)) < 0.5)):
        for name, state in MONOTONE.items():
            is_own = np.equal(names, name)
            worsening = np.array([-99, *np.linspace(-3, 3, 20), 99]) * (1 if state == "bad" else -1)
            *risks, blank = (
                log_odds_of(policy, np.where(is_own[:, None], value, cells), known | is_own)
                for value in (*worsening, np.nan)
            )
            assert np.diff(risks, axis=0).min() > -1e-9
            assert (blank - risks[0]).min() > -1e-9
            assert (log_odds_of(policy, cells, known & ~is_own) - risks[0]).min() > -1e-9
    assert policy.ask({}).posterior["bad"] == pytest.approx(policy.prior["bad"])
    cases = rows[:200].drop("s").to_pandas().mask(rng.random((200, 5)) < 0.4)
    np.testing.assert_allclose(by_sql(policy, cases), np.asarray(policy.decide(cases)["p_bad"]), atol=1e-7)


def test_a_blank_may_be_worse_than_any_value_of_a_monotone_column_but_never_better():
    policy = fit(joined(0, 1500), monotone=MONOTONE, interactions=False)
    best, blank = risk(policy, pl.DataFrame({"x": [-9, None], "u": 0.0, "v": 0.0, "w": 0.0, "kind": "b"}))
    assert blank >= best
    worst, blank = risk(policy, pl.DataFrame({"x": 0.0, "u": 0.0, "v": [-9, None], "w": 0.0, "kind": "b"}))
    assert blank > worst + 0.1


@slow
def test_monotone_interactions_recover_what_a_sum_of_columns_loses():
    def sample(seed):
        rng = np.random.default_rng(seed)
        (x, u, v), kind = rng.normal(size=(3, 5000)), rng.choice(["a", "b"], 5000)
        log_odds = 3 * (x > 0.3) * (v < 0) + 2 * np.maximum(u, 0) * (kind == "a") - 3
        return frame({"x": x, "u": u, "v": v, "kind": kind}, log_odds, rng), expit(log_odds)

    (rows, _), (cases, truth) = sample(0), sample(1)
    free, held, plain = (
        np.abs(risk(fit(rows, **keys), cases) - truth).mean()
        for keys in ({}, {"monotone": MONOTONE}, {"monotone": MONOTONE, "interactions": False})
    )
    assert held < min(1.2 * free, plain / 2)
