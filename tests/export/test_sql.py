"""The exported SQL is run in real engines, and must decide as `decide` does."""

import math
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from itertools import count, product
from unicodedata import normalize
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss.export.sql.cells import CellReader
from leastloss.export.sql.dialects import DIALECTS
from leastloss.export.sql.formulas import SqlTranslator
from leastloss.export.sql.naive import log_rise
from leastloss.export.sql.query import Query
from leastloss.formulas.formula import parse
from leastloss.formulas.numpy_backend import NumpyEvaluator
from leastloss.io.read import read_table
from leastloss.models.scorecard.crosses import KEY_BASE, UNBOUNDED, CategoryPairs, Conjunctions
from leastloss.models.scorecard.kernels import SIDE
from leastloss.models.scorecard.marginalise import Marginaliser
from leastloss.models.training_set import TrainingSet
from leastloss.policy.core import column_index
from leastloss.tables import Features
from leastloss.tables.schema import Column, faulty_rows

NAN, INF = float("nan"), float("inf")
EXTREMES = [None, NAN, INF, -INF, 1e200, -1e200, 1e300, 1.1e300, 1e-320, -1e-320, 0.0, -0.0, 1e17]
ZONE = "Asia/Seoul"  # of each session, where it must change nothing
POSTGRES = pytest.param("postgres", marks=pytest.mark.slow)
POSTGRES_TYPES = {
    pl.Float64: "float8",
    pl.Float32: "float4",
    pl.Int64: "int8",
    pl.Decimal: "numeric",
    pl.Boolean: "bool",
    pl.String: "text",
    pl.Date: "date",
    pl.Datetime: "timestamp",
}
_views = count()


def in_quotes(name):
    return '"' + name.replace('"', '""') + '"'


def in_duckdb(request, rows, query, table):
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute(f"SET TimeZone = '{ZONE}'")
        database.from_arrow(rows.to_arrow()).create(in_quotes(table))
        return database.execute(query).fetchall(), [each[0] for each in database.description]


def in_sqlite(request, rows, query, table):
    def stored(cell):
        return str(cell) if isinstance(cell, date) else float(cell) if isinstance(cell, Decimal) else cell

    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {in_quotes(table)} ({', '.join(map(in_quotes, rows.columns))})")
        insert = f"INSERT INTO {in_quotes(table)} VALUES ({', '.join('?' * rows.width)})"
        database.executemany(insert, [[*map(stored, row)] for row in rows.rows()])
        cursor = database.execute(query)
        return cursor.fetchall(), [each[0] for each in cursor.description]


def in_postgres(request, rows, query, table):
    types = [POSTGRES_TYPES[t.base_type()] + "tz" * bool(getattr(t, "time_zone", None)) for t in rows.dtypes]
    columns = ", ".join(f"{in_quotes(name)} {sort}" for name, sort in zip(rows.columns, types, strict=True))
    database = request.getfixturevalue("postgres")
    with database.transaction(force_rollback=True), database.cursor() as cursor:
        cursor.execute(f"CREATE TEMP TABLE {in_quotes(table)} ({columns})")
        with cursor.copy(f"COPY {in_quotes(table)} FROM STDIN") as copy:
            for row in rows.rows():
                copy.write_row(row)
        cursor.execute(f"SET LOCAL TimeZone = '{ZONE}'; SET LOCAL DateStyle = German; SET LOCAL jit = off")
        return cursor.execute(query).fetchall(), [each.name for each in cursor.description]


def in_spark(request, rows, query, table):
    """From a file, as rows that are in memory would be worked out without generated code."""
    spark, path = request.getfixturevalue("spark"), request.getfixturevalue("tmp_path") / f"{next(_views)}.parquet"
    rows.write_parquet(path)
    spark.read.parquet(str(path)).createOrReplaceTempView("`" + table.replace("`", "``") + "`")
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", ZONE)
    try:
        result = spark.sql(query)
        return [*map(tuple, result.collect())], result.columns
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)


class Engine:
    def __init__(self, request):
        self.name, self._request = request.param, request

    def run(self, query, rows, table="cases"):
        run = {"duckdb": in_duckdb, "sqlite": in_sqlite, "postgres": in_postgres, "spark": in_spark}[self.name]
        actual, names = run(self._request, rows, query, table)
        return pl.DataFrame(actual, names, orient="row", infer_schema_length=None)

    def decide(self, policy, rows, keep=(), table="cases", reasons=0):
        query = ll.to_sql(policy, self.name, in_quotes(table), ["n", *keep], reasons)
        return self.run(query, rows.with_columns(n=pl.int_range(pl.len())), table).sort("n").drop("n")

    def agrees(self, policy, rows, keep=(), table="cases", reasons=0):
        actual = self.decide(policy, rows, keep, table, reasons)
        expected = policy.decide(rows, keep=keep, reasons=reasons).drop("row", "note", strict=False)
        assert actual.columns == expected.columns
        for name in expected.columns:
            in_sql, in_python = actual[name], expected[name]
            if in_python.dtype.is_float():
                assert in_sql.is_null().equals(in_python.is_null()), name
                np.testing.assert_allclose(in_sql.cast(float), in_python, rtol=1e-6, atol=1e-9, err_msg=name)
            else:
                assert in_sql.to_list() == in_python.to_list(), name
        return actual


@pytest.fixture(params=["duckdb", "sqlite", POSTGRES])
def engine(request):
    return Engine(request)


@pytest.fixture(params=["duckdb", "sqlite", POSTGRES, "spark"])
def any_engine(request):
    """Spark takes seconds to plan a query, so it gets only a few, each of which covers much."""
    return Engine(request)


def varied(rows, **cells):
    """The rows, and then copies of them with each of these cells put in."""
    changed = [
        rows[index % len(rows)].with_columns(pl.Series(name, [cell], rows[name].dtype))
        for name, odd_cells in cells.items()
        for index, cell in enumerate(odd_cells)
    ]
    return pl.concat([rows, *changed])


def fit(rows, state="state", **keys):
    return ll.Problem(state, **keys).fit(rows, evaluate=False)


def with_pairs(policy, pairs, rows, crosses=()):
    """The scorecard with random pair and cross tables, which does not depend on what fitting would choose."""
    (card,), rng = policy.model.parts, np.random.default_rng(0)
    sizes = [SIDE**2] * len(pairs) + list(map(len, crosses))
    tables = card.tables[: len(card.layout.axes)] + tuple(rng.normal(size=(n, len(policy.states))) / 3 for n in sizes)
    layout, old = replace(card.layout, pairs=tuple(pairs), crosses=crosses), card.marginaliser
    features = Features.read(read_table(rows), policy.columns)
    training = TrainingSet(policy.columns, features, np.zeros(len(rows), int), len(policy.states), np.ones(len(rows)))
    marginaliser = Marginaliser.fit(layout, list(tables), training, old.log_shares)
    card = replace(card, layout=layout, tables=tables, marginaliser=marginaliser, uncertainty=None, shares=None)
    return replace(policy, model=replace(policy.model, parts=(card,)))


def by_category(labels, name="kind"):
    """A policy under which each label has a posterior of its own."""
    rows = {name: labels * 2, "state": ["a"] * len(labels) + ["b"] * len(labels)}
    rows["weight"] = [*range(10, 10 + 3 * len(labels), 3)] + [9] * len(labels)
    return fit(pl.DataFrame(rows), model="naive", calibrate=False, weight="weight", columns={name: "category"})


@pytest.fixture(scope="module")
def loans(make_loans):
    rows, rng = pl.from_pandas(make_loans(500)), np.random.default_rng(1)
    is_bad = rows["risk"].to_numpy() == "bad"
    return rows.drop("truth", "risk", "loan").with_columns(
        state=np.where(is_bad, np.where(rng.random(500) < 0.4, "fraud", "bad"), "good"),
        calls=rng.poisson(0.02 + 2.0 * is_bad).astype(float),
        echo=pl.col("debt") + rng.normal(size=500) / 5,
        region=pl.Series(rng.choice(["서울", "Évry", "", "Straße"], 500).tolist()),
        opened=pl.col("opened").cast(pl.Datetime("us")),
    )


@pytest.fixture(scope="module")
def cases(loans):
    odd = varied(
        loans.head(100),
        debt=EXTREMES,
        income=EXTREMES,
        amount=[None, 0, -(2**62)],
        calls=[*EXTREMES, -1.0, 2.5, 40.0],
        purpose=[None, "", "  ", " CAR\t", "Trip\u00a0", "ＨＯＭＥ", "boat", "NaN"],
        region=[None, normalize("NFD", "서울"), "éVRY", normalize("NFD", "ÉVRY"), "STRASSE", "evry", "부산"],
        opened=[None, datetime(1950, 1, 1), datetime(2024, 6, 1, 23, 59, 58, 500_000), datetime(2999, 12, 31)],
    )
    blank = loans.clear(3).with_columns(amount=pl.lit(900, pl.Int64), debt=pl.Series([None, 1.5, None]))
    return pl.concat([odd, blank])


LOSS = {
    "approve": {"good": "-0.12 * amount", "bad": "0.3 * amount", "fraud": "amount"},
    "secure": {"good": "20 - 0.1 * amount", "bad": 150, "fraud": "CASE WHEN purpose = 'Car' THEN 400 ELSE 900 END"},
    "decline": 0,
}
KINDS = {"calls": "count", "opened": "date"}
PRIOR = {"good": 0.7, "bad": 0.2, "fraud": 0.1}


@pytest.fixture(scope="module")
def scorecard(loans):
    policy = fit(loans, loss=LOSS, prior=PRIOR, review={"cost": 120, "accuracy": 0.9}, columns=KINDS)
    pairs = [("debt", "income"), ("purpose", "debt"), ("income", "region"), ("purpose", "region")]
    debt, income, purpose, region = (column_index(policy, name) for name in ("debt", "income", "purpose", "region"))
    bounds = [[0.1, UNBOUNDED], [-UNBOUNDED, loans["income"].median() + 0.01], [0.5, 1.5]]
    crosses = (
        Conjunctions((debt, income, purpose), np.array(bounds)),
        Conjunctions(
            (income, region), np.array([[-UNBOUNDED, UNBOUNDED], [-1.5, len(policy.columns[region].categories) - 0.5]])
        ),
        CategoryPairs((purpose, region), np.array([0, 1, KEY_BASE + 1])),
    )
    return replace(
        with_pairs(policy, [tuple(column_index(policy, name) for name in each) for each in pairs], loans, crosses),
        review_price=10.0,
    )


@pytest.fixture(scope="module")
def naive(loans):
    gain = {"lend": {"good": 1, "bad": -2, "fraud": "-debt * debt"}, "wait": 0}
    policy = fit(loans.drop_nulls("income"), model="naive", gain=gain, columns=KINDS)
    (stage,) = policy.model.stages
    bent = replace(stage, calibration=replace(stage.calibration, asinh_slopes=np.array([0.4])))
    return replace(policy, model=replace(policy.model, stages=(bent,)))


def test_scorecard(any_engine, scorecard, cases):
    assert set(any_engine.agrees(scorecard, cases)["action"]) == {*scorecard.actions, None}


@pytest.mark.slow
def test_the_reasons_of_a_scorecard(any_engine, scorecard, loans, cases):
    (card,), features = scorecard.model.parts, Features.read(read_table(loans), scorecard.columns)
    shares = card.layout.scatter(card.layout.locate(features.cells), np.full((len(loans), 1), 1 / len(loans)))
    model = replace(scorecard.model, parts=(replace(card, shares=shares[: card.layout.starts[-1], 0].copy()),))
    any_engine.agrees(replace(scorecard, model=model), cases, reasons=3)


@pytest.mark.slow
def test_reasons_under_labels_and_where_the_loss_decides(engine, loans, cases):
    gain = {"lend": {"good": "0.2 * amount - 150", "bad": "-amount", "fraud": "-amount"}, "wait": 0}
    labels = {"debt": "R01 It's 빚", "echo": "R01 It's 빚"}
    decided = engine.agrees(fit(loans, model="naive", gain=gain, columns=KINDS, reasons=labels), cases, reasons=12)
    assert {"R01 It's 빚", "unprofitable at any risk"} <= {re.split(r":| \(", x or "")[0] for x in decided["reason_1"]}


@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
def test_the_reasons_of_scores_and_their_numbers(engine, columns):
    values = [0.0, -1e-9, 1.5e-12, 0.001, -0.99999999, 12.34565, 999.999, -1234567.891, 1e13 - 1e-3, 1e13, -2.5e17]
    rows = pl.DataFrame({"a": values, "b": values[::-1], "state": ["x", "y"] * 5 + ["x"]}).select(*columns, "state")
    policy = fit(rows, model="scores", scores=dict(zip("xy", columns, strict=False)), calibrate=False)
    assert engine.agrees(policy, rows.drop("state"), reasons=2)["reason_1"].null_count() == 0


def test_naive(any_engine, naive, cases):
    assert set(any_engine.agrees(naive, cases)["action"]) == {"lend", "wait", None}


@pytest.mark.parametrize("calibrate", [True, False])
def test_naive_where_a_blank_is_evidence_or_a_state_impossible(engine, loans, cases, calibrate):
    prior = {"good": 0.6, "bad": 0.4, "fraud": 0}
    policy = fit(loans, model="naive", calibrate=calibrate, prior=prior, review={"cost": 0.2})
    assert engine.agrees(policy, cases)["p_fraud"].max() == 0


def test_naive_with_bins_and_unseen_categories_that_count(engine):
    rng = np.random.default_rng(0)
    x, places = rng.normal(size=600), np.arange(600)
    rows = pl.DataFrame(
        {
            "coded": np.select([places < 30, places < 40], [-999, 1e9], x),
            "owed": np.maximum(rng.normal(x), 0),
            "rating": rng.binomial(3, 0.3, 600) * 1.0,
            "calls": np.where(places % 50, rng.poisson(3, 600), 999),
            "shop": [f"shop {each}" for each in rng.zipf(1.5, 600)],
            "state": np.where(x > rng.logistic(size=600), "bad", "good"),
        }
    )
    policy = fit(rows, model="naive", columns={"calls": "count", "shop": "category"})
    assert len(policy.model.main_part.coder.bins) == 4 and policy.model.unseen_is_evidence(4)
    engine.agrees(policy, varied(rows, coded=EXTREMES, owed=EXTREMES, rating=[None, 0.5, 9], shop=["new", None]))


def test_a_row_with_no_evidence_gets_the_prior(engine, loans, cases):
    policy = fit(loans.select("debt", "purpose", "state"), model="naive", prior=PRIOR)
    assert engine.agrees(policy, cases)["p_good"][-1] == pytest.approx(0.7)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("calibrate", [True, False])
def test_scores(engine, loans, raw, calibrate):
    scores = loans.select("state", a=pl.col("debt") * 3 + 1, b=pl.col("echo") * 2)
    scores = scores if raw else scores.with_columns((pl.col("a", "b").tanh() + 1) * 0.27)
    policy = fit(scores, scores={"bad": "a", "fraud": "b"}, calibrate=calibrate)
    engine.agrees(policy, varied(scores.head(50), a=[*EXTREMES, 1.0, 1.5, -0.1], b=EXTREMES))


@pytest.mark.parametrize("states", [2, 17])
def test_votes(engine, states):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.ones(states), 1500)
    votes = pl.DataFrame(rng.multinomial(10, chances)[:, 1:] / 10)
    rows = votes.with_columns(state=rng.multinomial(1, chances).argmax(axis=1))
    engine.agrees(fit(rows, scores=dict(enumerate(votes.columns, 1))), votes.head(60))


def test_german_credit(engine, german):
    rows = pl.from_pandas(german)
    loss = {"approve": {"good": "-0.12 * credit_amount", "bad": "0.6 * credit_amount"}, "decline": 0}
    engine.agrees(fit(rows, "credit_risk", loss=loss), rows.head(300))


def test_log_gamma(engine):
    """Γ(a + x) / Γ(a) = a (a + 1) ... (a + x - 1)"""
    counts, shapes = [0, 1, 2, 5, 6, 7, 50, 10_000], [1e-6, 0.5, 1.0, 6.99, 7.0, 300.25, 9e4, 2e5, 1e9, 1e15]
    query = Query(DIALECTS[engine.name], "cases")
    select = query.select({str(a): log_rise(a, query.cell("x")) for a in shapes})
    actual = engine.run(select, pl.DataFrame({"x": np.array(counts, float)})).to_numpy()
    expected = [[math.fsum(np.log(a + np.arange(x))) for a in shapes] for x in counts]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)


def test_naive_of_very_many_rows(engine, loans, cases):
    rows = loans.select("state", "debt", "calls", weight=pl.lit(1e9))
    policy = fit(rows, model="naive", calibrate=False, weight="weight", columns={"calls": "count"})
    engine.agrees(policy, cases)


def test_a_count_is_a_number_in_a_formula(engine, loans):
    rows = loans.select("state", "calls")
    loss = {"call": "IF(calls, 1, 0) + (LEAST(calls, 2) = 1 + 1)", "never": 9}
    actual = engine.agrees(fit(rows, model="naive", loss=loss, columns={"calls": "count"}), rows)
    np.testing.assert_allclose(actual["expected_loss"], rows["calls"].clip(0, 2))


@pytest.mark.parametrize(
    ("loss", "review", "action"),
    [
        ({"x": {"a": 0.1, "b": 0.2}, "y": 0.15}, None, "x"),
        ({"w": 1, "x": {"a": 0.1, "b": 0.2}, "y": 0.15, "z": {"a": 0.3, "b": 0}}, None, "x"),
        ({"x": {"a": 1e18, "b": 2}, "y": {"a": 1e18, "b": 1}, "z": 1e19}, None, "y"),
        ({"x": {"a": 0, "b": 0.3}, "y": {"a": 0.3, "b": 0}}, {"cost": 0.15}, "x"),
        ({"x": {"a": 0.1, "b": -0.1}, "y": 5}, {"cost": 0, "accuracy": 0.7}, "x"),
    ],
)
def test_ties_go_to_the_first_action(engine, loss, review, action):
    rows = pl.DataFrame({"state": ["a", "b"] * 5, "same": [1] * 10})
    assert set(engine.agrees(fit(rows, loss=loss, review=review), rows)["action"]) == {action}


NUMBERS = [None, 0.0, 1.0, -1.0, 0.1, 2.5, -7.0, 3.0, 800.0, -800.0, 1e19, 1e200, -1e300, 1e-200, 1e-320]
FORMULAS = [
    *("a + b", "a * b", "a / b", "a * 1e7 * 17 + b * 1e7 * -17 - a", "a / 1e10 + 1e-10 * b", "a / 0 + 1 / 0", "- -a"),
    *("whole / 2", "1 / 3 * whole", "whole * whole * whole * 1e15", "MOD(a, b)", "whole % 2", "POWER(a, b)"),
    *("POWER(2, a)", "SQRT(a)", "LN(a)", "EXP(a)", "FLOOR(a)", "CEIL(a)", "ROUND(a)", "ROUND(a * 1.005, 2)"),
    *("ROUND(whole * 50, -2)", "ROUND(2.5, a)", "LEAST(a, b, 2)", "GREATEST(a, ABS(b))", "COALESCE(a / b, b, 7)"),
    *("NULLIF(a, b)", "IF(a, 1, 2)", "CASE WHEN a > 1 THEN 1 WHEN b > 1 THEN 2 ELSE 3 END", "(a > b) + 1"),
    *("CASE a WHEN 1 THEN b WHEN 3 THEN 4 END", "a > 0 AND NOT b > 0 OR a IS NULL", "a BETWEEN -1 AND b"),
    *("a NOT IN (1, b, NULL)", "COALESCE(a > 1, b) AND TRUE", "use = 'CAFÉ '", "use IN (1.0, '차', '')"),
    *("use IS NULL", "CASE use WHEN 'café' THEN 1 WHEN TRUE THEN 2 ELSE 3 END", "use <> other", "whole = '3'"),
    *("COALESCE(NULLIF(use, '차'), NULL, 'x') = 'X'", "IF(flag, 2, 3) + flag", "day - DATE '2024-01-01'"),
    *("day >= '2024-02-01'", "day = '2024-03-01 12:30:15'", "LEAST(day, DATE '2024-02-01') < '2024-02-01'"),
]


@pytest.fixture(scope="module")
def operands():
    a, b = zip(*product(NUMBERS, repeat=2), strict=True)
    others = {
        "whole": [3, -7, 0, None, 2**40],
        "use": ["Café", normalize("NFD", "차"), "1", None, " ", "true", "other"],
        "other": ["CAFÉ", "1.0", "Other", None],
        "flag": [True, False, None],
        "day": [datetime(2024, 1, 31), datetime(2024, 3, 1, 12, 30, 15), None],
    }
    cycled = {name: (cells * len(a))[: len(a)] for name, cells in others.items()}
    return pl.DataFrame({"a": a, "b": b, **cycled, "state": (["x", "y"] * len(a))[: len(a)]})


def costing(formulas, rows):
    """A policy with no evidence, whose actions cost these."""
    loss = {f"f{index}": formula for index, formula in enumerate(formulas)} | {"never": 1e305}
    tame = rows.with_columns(a=1.0, b=2.0)
    return fit(tame, ignore=[name for name in rows.columns if name != "state"], loss=loss)


def test_formulas(any_engine, operands):
    formulas, table = [parse(text, "here") for text in FORMULAS], read_table(operands)
    query, kinds = Query(DIALECTS[any_engine.name], "cases"), {name: table.kind(name) for name in table.names}
    cells = CellReader(query)
    select = query.select({each.text: SqlTranslator(each, kinds, query, cells).number() for each in formulas})
    actual = any_engine.run(select, operands).cast(pl.Float64)
    for formula in formulas:
        in_sql, in_python = actual[formula.text], NumpyEvaluator(formula, table, kinds).numbers()
        assert not in_sql.is_nan().any(), formula.text
        np.testing.assert_allclose(in_sql.to_numpy(), in_python, rtol=1e-12, atol=1e-322, err_msg=formula.text)


@pytest.mark.parametrize(
    "formula",
    [
        "COALESCE(a, 1) * b",
        " + ".join(["a * b"] * 90),
        "CASE " + " ".join(f"WHEN a < {i} THEN {i} * b" for i in range(300)) + " END",
        f"a IN ({', '.join(map(str, range(1500)))})",
        f"LEAST({', '.join(f'a + {i}' for i in range(200))})",
    ],
    ids=lambda formula: formula[:12],
)
def test_a_loss_without_a_value_gives_no_action(engine, operands, formula):
    rows = varied(operands[::4], a=[INF, NAN])
    assert engine.agrees(costing([formula], operands), rows)["action"][-2] is None


STORED = {
    "single": pl.Series([0.1, 1.0, NAN, None, 1e7, INF], dtype=pl.Float32),
    "double": pl.Series([2.5, 1.0, NAN, -0.0, 1e7, 1e22]),
    "integer": pl.Series([7, 1, None, 0, 10_000_000, 2**62]),
    "decimal": pl.Series(
        [Decimal(7), Decimal(1), None, Decimal(0), Decimal(10**7), Decimal(3)], dtype=pl.Decimal(20, 3)
    ),
    "boolean": pl.Series([True, False, None] * 2),
    "text": pl.Series([" 2.5 ", "1.00", "NA", "10d", "1e999", "007"]),
}
MOMENTS = [datetime(2024, 3, 1), datetime(2024, 7, 1, 23, 30, 15, 250_000), None] * 2
STORED_DATES = {
    "date": pl.Series(MOMENTS).dt.date(),
    "naive": pl.Series(MOMENTS),
    "zoned": pl.Series([each and each.replace(tzinfo=ZoneInfo("America/New_York")) for each in MOMENTS]),
    "early": pl.Series(
        [datetime(1900, 1, 1, tzinfo=ZoneInfo("UTC")), datetime(1954, 6, 1, tzinfo=ZoneInfo("UTC"))] * 3
    ),
    "ends": pl.Series([date(9999, 12, 31), date(1, 1, 1)] * 3),
    "iso": pl.Series(
        [" 2024-03-01", "2024-03-01T09:30Z", "2024-03-01 09:30:15.5+09", "2024-03-01 01:00:00-03:30", "", "2024-02-30"]
    ),
}


def test_each_type_of_column_is_read_as_decide_reads_it(any_engine):
    rows, labels = pl.DataFrame(STORED | STORED_DATES), ("0", "true", "2.5", "7", "10000000", "007", "NA", "0.1")
    columns = [Column(name, kind, labels * (kind == "category")) for name in STORED for kind in ("number", "category")]
    columns += [Column(name, "date") for name in STORED_DATES]
    query = Query(DIALECTS[any_engine.name], "cases")
    cells = CellReader(query)
    select = query.select({f"{column.name} {column.kind}": cells.read(column) for column in columns})
    for column, actual in zip(columns, any_engine.run(select, rows).cast(pl.Float64), strict=True):
        parsed = column.read(read_table(rows))
        expected = np.array(parsed.values)
        expected[faulty_rows(parsed)] = NAN
        if column.kind == "category":
            expected = np.nan_to_num(np.where(expected < 0, len(labels) + 1, expected), nan=len(labels)) + 1
        if (any_engine.name, actual.name) != ("sqlite", "single category"):  # it has no single floats
            np.testing.assert_allclose(actual.to_numpy(), expected, rtol=1e-14, err_msg=actual.name)


@pytest.mark.parametrize("written", [None, "%Y%m%d", "%Y.%m.%d"])
def test_a_gap_between_dates_is_worked_out(engine, loans, written):
    joined = pl.col("opened") - pl.duration(days=(1500 + 300 * pl.col("debt")).cast(pl.Int64))
    rows = loans.select("state", "opened", joined=pl.when(pl.col("income").is_not_null()).then(joined))
    if written:
        rows = rows.with_columns(
            pl.col("opened", "joined").dt.strftime(written).cast(pl.String if "." in written else pl.Int64)
        )
    policy = fit(rows)
    assert [column.name for column in policy.columns] == ["days from joined to opened"]
    assert engine.agrees(policy, rows)["action"].n_unique() > 1


def test_blanks_that_training_never_saw_are_averaged_over(engine, lending):
    rows = lending.rows(1500, columns=4).assign(
        twin=lambda t: t.x0 + t.x3 / 9, kind=lambda t: np.where(t.x1 > 0, "a", "b")
    )
    policy, cases = lending.fit(rows, evaluate=False, monotone={"x2": "bad"}), rows.drop(columns="y")[:200]
    cases = cases.mask(np.random.default_rng(0).random(cases.shape) < 0.4)
    assert engine.agrees(policy, pl.from_pandas(cases))["action"].null_count() == 0


def test_more_unknown_columns_than_the_query_holds_give_no_action(engine, lending, monkeypatch):
    monkeypatch.setattr("leastloss.export.sql.unknowns.MOST_SLOPES", 0)
    policy = lending.fit(lending.rows(300), evaluate=False)
    cases = pl.DataFrame({f"x{j}": [None if j < blanks else 0.5 for blanks in range(5)] for j in range(4)})
    assert engine.decide(policy, cases)["action"].is_null().to_list() == [False, False, True, True, False]
    engine.agrees(policy, cases[[0, 1, 4]])


def test_a_number_with_a_unit_is_read(any_engine):
    rng = np.random.default_rng(0)
    term, pay = rng.choice([12, 36, 60], 300), rng.integers(900, 9000, 300)
    rows = pl.DataFrame(
        {
            "term": [f" {each} months" for each in term],
            "pay": [f"{each:,}만원" for each in pay],
            "used": [f"{each}%" for each in pay // 100],
            "state": np.where(rng.logistic(size=300) < term / 20 - pay / 2000, "bad", "good"),
        }
    )
    cases = varied(
        rows.head(20),
        term=["4 Years", "5 kg", "true"],
        pay=["0.5억", "3천만원", "$5", "1억 2,500만원", "5000만 500원", "1억 2천", "4000"],
        used=["0.5", "10"],
    )
    assert any_engine.agrees(fit(rows, model="naive"), cases)["action"].null_count() == 6


def test_a_point_before_a_suffix_is_not_guessed_after_decimal_commas(engine):
    policy = fit(pl.DataFrame({"x": ["950,50 €", "8.512,30 €"] * 9, "state": ["a", "b"] * 9}), model="naive")
    assert engine.decide(policy, pl.DataFrame({"x": ["950,50 €", "8.500 €"]}))["action"].to_list() == ["a", None]


def test_a_category_that_is_a_number_is_known_by_its_value(engine):
    policy = by_category(["2.5", "007", "1.1", "1.10", "0", "a"])
    cases = pl.DataFrame({"kind": ["2.50", "7", "07.0", "1.100", "1.10", "0.000", "00", ".", "a.0", "70"]})
    assert engine.agrees(policy, cases)["p_a"].n_unique() == 5


def test_a_collation_changes_no_category():
    policy, rows = by_category(["evry", "évry", "x"]), pl.DataFrame({"kind": ["évry", "evry", "èvry", "X"]})
    with duckdb.connect() as database:
        database.execute("CREATE TABLE cases (kind TEXT COLLATE noaccent.nocase)")
        database.executemany("INSERT INTO cases VALUES (?)", rows.rows())
        chances = database.sql(ll.to_sql(policy, "duckdb", "cases")).pl()["p_a"]
    np.testing.assert_allclose(chances, policy.decide(rows)["p_a"])


RULES = {
    "heavy": {"when": "debt > 1", "forbid": ["approve"]},
    "it's Seoul": {"when": "region = '서울'", "action": "approve"},
    "calls": {"when": "calls >= 3", "action": "decline"},
    "no calls": {"when": "calls = 0 AND debt < 0", "forbid": ["limit", "decline"]},
}
REVIEWING = {
    "first": {"when": "debt > 0.5", "forbid": "approve"},
    "look": {"when": "calls = 2", "action": "review"},
    "spare": {"when": "debt < -0.5", "forbid": "review"},
}
SHARES = {
    "frauds": {"share": "decline", "state": "fraud", "at_least": 0.75},
    "limits": {"share": "limit", "where": "debt > 0", "at_least": 0.3},
}


CONSTRAINED = [
    {"rules": RULES},
    {"require": SHARES},
    {"rules": RULES, "require": {"limits": SHARES["limits"]}, "risk_tolerance": 6},
    {"rules": REVIEWING | RULES, "require": {"limits": SHARES["limits"]}, "review": {"cost": 0.2, "accuracy": 0.9}},
]


def constrained(loans, keys):
    """A policy of three actions under these keys, and rows to decide."""
    loss = {"approve": {"good": 0, "bad": 3, "fraud": "4 + ABS(echo)"}, "limit": {"good": 0.3, "bad": 1, "fraud": 2}}
    loss["decline"] = {"good": 1, "bad": 0, "fraud": 0}
    rows = loans.select("state", "calls", "debt", "echo", "region")
    blanks = varied(rows, calls=[None], debt=[None])
    return fit(rows, model="naive", loss=loss, **keys), pl.concat([rows, blanks]).drop("state")


@pytest.mark.parametrize("keys", CONSTRAINED, ids=" ".join)
def test_rules_required_shares_and_a_risk_tolerance(any_engine, loans, keys):
    policy, rows = constrained(loans, keys)
    assert any_engine.agrees(policy, rows)["action"].n_unique() >= 4
    assert not policy.requirements or any(each.price > 0 for each in policy.requirements.values())


@pytest.mark.slow
@pytest.mark.parametrize("keys", CONSTRAINED[1:], ids=" ".join)
def test_rules_and_requirements_as_reasons(engine, loans, keys):
    decided = engine.agrees(*constrained(loans, keys), reasons=3)
    assert decided["reason_1"].str.starts_with("decided by the requirement").any()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["scorecard", "naive"])
def test_the_reasons_of_codes_and_of_blanks_that_are_unknown(engine, lending_with_codes, model):
    rows = lending_with_codes
    keys = {"codes": {"late": [-9]}, "unknown_if_blank": ["income", "debt"]}
    policy = fit(rows, model=model, monotone={"debt": "bad"} if model == "scorecard" else None, **keys)
    reasons = engine.agrees(policy, rows.drop("state")[:300], reasons=3)["reason_1"]
    assert reasons.str.starts_with("late = -9").any()
    assert not reasons.str.starts_with("income is blank").any()


@pytest.fixture(scope="module")
def lending_with_codes():
    rng = np.random.default_rng(0)
    (debt, income), late = rng.normal(size=(2, 1500)), rng.choice([-9.0, *range(25)], 1500, p=[0.25] + [0.03] * 25)
    odds = np.exp(debt - income + (debt > 0) * (late > 12) * 2 + 2 * (late < 0) - 1)
    cells = {name: np.where(rng.random(1500) < 0.1, np.nan, x) for name, x in (("debt", debt), ("income", income))}
    return pl.DataFrame(cells | {"late": late, "state": np.where(rng.random(1500) < odds / (1 + odds), "bad", "good")})


def test_ties_get_their_share_of_review(engine, graded):
    policy, rows = ll.Problem(**graded.keys).fit(graded.rows(4000, 0)), pl.from_pandas(graded.rows(2000, 1))
    is_reviewed = engine.decide(policy, rows)["action"] == "review"
    assert set(rows["grade"].filter(is_reviewed)) == {"B"}
    assert is_reviewed.sum() == np.ceil((rows["grade"] == "B").sum() * policy.review.tie_share)


def test_text_that_is_no_number_or_date_gives_no_action(engine, scorecard, loans):
    rows = loans.head(1).cast({"debt": pl.String, "opened": pl.String})
    debts = ["abc", "12abc", "1_0", "0x10", "1e", "inf", "1 2", "1e400", "9" * 2000, "1,000"]
    days = ["soon", "2024-13-01", "2023-02-29", "2024-01-00", "0000-00-00", "2024-01-31 25:00", "2024-01-31x", "45000"]
    actual = engine.decide(scorecard, varied(rows, debt=debts, opened=days))
    assert actual["action"][0]
    assert actual[1:].select(pl.all().is_null()).to_numpy().all()
    engine.agrees(scorecard, varied(rows, debt=["", "N/A", "결측", "1e-400", "+.5", "-1.E1"], opened=["?", " "]))


AWKWARD = [
    "it's",
    'say "no"',
    "a\\",
    "\\'; DROP TABLE cases; --",
    "100%s",
    "${env:HOME}",
    "a\nb",
    "`x`",
    "대출 금액",
    "?",
]


def test_names_stay_data(any_engine):
    name = '${x} it\'s "a" `b`; \\ %s\n대출'
    loss = {action: {"a": index, "b": (10 - index) ** 2 / 7} for index, action in enumerate(AWKWARD)}
    policy = by_category(AWKWARD, name)
    policy = policy.revise(ll.Problem.from_keys(policy.problem.to_keys() | {"loss": loss}, "here"))
    kept = ["best_action", "is_sound", "given", "select", "a'b\"c`d\\e\n가"]
    rows = pl.DataFrame({name: [*AWKWARD, "other"]}).with_columns(**{each: pl.lit(each) for each in kept})
    assert any_engine.agrees(policy, rows, kept, table="cells")["p_a"].n_unique() == len(rows)


def test_spellings_of_a_category(engine):
    labels = [
        "École",
        "ΟΔΟΣ",
        "Москва",
        "㈜한빛",
        "서울 강남",
        "İzmir",
        "business",
        "ｶﾞｽ",
        "m²",
        "ㅋㅋ",
        "-3",
        "0-1.0",
        "金",
    ]
    others = [
        "(주)한빛",
        "서울\u3000강남",
        "BUSINEß",
        "ガス",
        "M2",
        "-3,00",
        "－３",
        "0-1",
        "\uf90a",
        "\ufeffécole\u200b",
    ]
    forms = [normalize(form, text) for form in ("NFC", "NFD") for x in labels for text in (x, x.upper(), x.lower())]
    engine.agrees(by_category(labels), pl.DataFrame({"kind": [*forms, *others]}))


def test_every_outer_space_is_trimmed(engine):
    around = [chr(code) for code in range(1, 0x10000) if chr(code).isspace() or code in (8, 14, 0x180E, 0x200B, 0xFEFF)]
    engine.agrees(by_category(["a", "b"]), pl.DataFrame({"kind": [f"{each}a{each}" for each in around]}))


def test_a_category_with_the_character_0(engine):
    cells = ["c", "a", "ab"] + ["a\0b", "A\0B", "a\0c"] * (engine.name != "postgres")
    engine.agrees(by_category(["a\0b", "c"]), pl.DataFrame({"kind": cells}))


def test_thousands_of_categories(engine):
    labels = [f"동{index}" for index in range(3000)]
    engine.agrees(by_category(labels), pl.DataFrame({"kind": [*labels[::100], normalize("NFD", labels[-1]), "동"]}))


def test_long_names_that_start_alike(engine, loans):
    names = {"debt": "가" * 20 + "a", "echo": "가" * 20 + "b"}
    rows = loans.select("state", *names).rename(names)
    engine.agrees(fit(rows, model="naive"), rows.head(20))


def test_a_filter_on_the_action_is_not_copied_through_every_step(engine, scorecard, cases):
    query = f"SELECT COUNT(*) AS n FROM ({ll.to_sql(scorecard, engine.name, 'Cases')}) AS d WHERE action = 'review'"
    assert engine.run(query, cases).item() == (scorecard.decide(cases)["action"] == "review").sum()


def test_a_column_that_the_table_lacks_is_an_error(engine, naive, cases):
    with pytest.raises(Exception, match="purpose"):
        engine.decide(naive, cases.rename({"purpose": "purpos"}))
