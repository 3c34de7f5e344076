import os
from importlib.resources import files
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.cli import main
from leastloss.cli.console import COMPILING
from leastloss.io.read import read_table

os.environ["LEASTLOSS_LANG"] = "en"  # the tests read English, whatever the locale


def pytest_addoption(parser):
    parser.addoption("--spark", action="store_true", help="run the tests that start a Spark cluster, and only those")


def pytest_collection_modifyitems(config, items):
    """Spark's tests run apart. CI runs both lots, so there the other lot is not reported as skipped."""
    others = [item for item in items if ("spark" in item.nodeid) != config.getoption("spark")]
    if config.getoption("spark") or os.environ.get("CI"):
        items[:] = [item for item in items if item not in others]
    for item in others:
        item.add_marker(pytest.mark.skip(reason="needs Java 17; run make test-spark"))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command here, in an empty folder. Whether it has to compile depends on earlier tests."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return Result(exit_.value.code or 0, out, err.replace(f"Note: {COMPILING}\n", ""))

    return run


@pytest.fixture(scope="session")
def german():
    return pd.read_csv(files("leastloss") / "data" / "german_credit.csv")


@pytest.fixture(scope="session")
def make_loans():
    """Simulated loans with a number, a category, a date and blanks, whose true posterior is `truth`."""

    def make_loans(rows, seed=0):
        rng = np.random.default_rng(seed)
        debt, purpose = rng.normal(size=rows), rng.choice(["car", "home", "trip"], rows)
        income = np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(8, 0.5, rows).round())
        truth = 1 / (1 + np.exp(1.5 - 1.5 * debt - (purpose == "trip") - np.isnan(income)))
        return pd.DataFrame(
            {
                "loan": [f"{number:05}" for number in range(rows)],
                "debt": debt.round(4),
                "purpose": purpose,
                "income": income,
                "amount": rng.integers(1, 50, rows) * 100,
                "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), unit="D"),
                "truth": truth.round(6),
                "risk": np.where(rng.random(rows) < truth, "bad", "good"),
            }
        )

    return make_loans


@pytest.fixture(scope="session")
def loan_keys():
    loss = {"approve": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}
    return {"state": "risk", "id": "loan", "ignore": ["truth"], "columns": {"opened": "date"}, "loss": loss}


@pytest.fixture(scope="session")
def loan_policy(make_loans, loan_keys):
    return ll.Problem(**loan_keys).fit(make_loans(1500))


@pytest.fixture(scope="session")
def graded():
    """A problem whose only evidence is a grade. Three cases in ten would gain from review, and one has a place."""

    def rows(count, seed):
        rng = np.random.default_rng(seed)
        grade = rng.choice(3, count, p=[0.5, 0.3, 0.2])
        is_bad = rng.logistic(size=count) < np.array([-4, -1.6, 1])[grade]
        return pd.DataFrame({"grade": np.array(list("ABC"))[grade], "y": np.where(is_bad, "bad", "good")})

    loss = {"approve": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}
    return SimpleNamespace(rows=rows, keys={"state": "y", "loss": loss, "review": {"cost": 0.1, "capacity": 0.1}})


@pytest.fixture(scope="session")
def lending():
    """Ways to simulate states, to fit on them and to find what a policy really loses, under losses of 5 and 1."""
    loss = {"approve": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}

    def states(rng, log_odds):
        return np.where(rng.logistic(size=len(log_odds)) < log_odds, "bad", "good")

    def rows(count, seed=0, columns=4, signal=0.8):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(count, columns))).add_prefix("x")
        return table.assign(y=states(rng, signal * table.iloc[:, :4].sum(axis=1) - 1.6))

    def fit(table, evaluate=True, **keys):
        return ll.Problem("y", **{"loss": loss} | keys).fit(table, evaluate=evaluate)

    def lost(policy, table):
        return np.where(policy.decide(table).action == "approve", 5 * (table.y == "bad"), table.y == "good").mean()

    return SimpleNamespace(states=states, rows=rows, fit=fit, lost=lost)


@pytest.fixture
def small_blocks(monkeypatch, tmp_path):
    """Gives the path of some rows. From then on blocks and samples are small."""

    def saved(rows):
        monkeypatch.setattr("leastloss.tables.limits.BLOCK_BYTES", 40_000)
        monkeypatch.setattr("leastloss.datasets.sampling.MOST_ROWS", 1500)
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return tmp_path / "rows.csv"

    return saved


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Save text or bytes as loans.csv, and read it."""
    monkeypatch.chdir(tmp_path)

    def save_and_read(content, expected=(), **overrides):
        (tmp_path / "loans.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table("loans.csv", expected, ll.Reading(**overrides))

    return save_and_read


@pytest.fixture
def column():
    """A table in memory whose one column, x, holds these cells."""
    return lambda cells, **overrides: read_table({"x": cells}, reading=ll.Reading(**overrides))
