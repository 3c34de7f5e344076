"""Policy files whose checksums hold, but whose contents have been changed. Only InputError may come of them.

To hunt for reads out of bounds too, set NUMBA_BOUNDSCHECK=1 and NUMBA_CACHE_DIR to an empty folder.
"""

import json
import random
import zipfile
from contextlib import suppress
from functools import cache, reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.report.formatting import as_json

# Absurd numbers may overflow on their way to a row with no action.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")]

LOSS = {"go": {"A": 0, "B": "5 + visits"}, "stop": {"A": 1, "B": 0}}
PLAIN = {"id": "id", "ignore": ["p", "words"], "columns": {"day": "date"}, "loss": LOSS}
PROBLEMS = {
    "scorecard": PLAIN | {"ignore": "p", "monotone": {"x": "B"}, "baseline": "IF(x > 1, 'stop', 'go')"},
    "naive": PLAIN | {"ignore": "p", "model": "naive", "columns": {"day": "date", "visits": "count", "words": "text"}},
    "gaussian": PLAIN | {"model": "gaussian", "review": {"cost": 0.1, "capacity": 0.1}},
    "mixture": PLAIN | {"model": "mixture", "tests": {"look": {"reveals": "x", "cost": 0.01}}},
    "required": PLAIN
    | {
        "rules": {"far": {"when": "visits > 4", "action": "stop"}},
        "require": {"enough": {"share": "go", "state": "A", "at_least": 0.6}},
        "risk_tolerance": 20,
    },
    "best": PLAIN | {"model": "best"},
    "scores": {"scores": {"B": "p"}, "prior": {"A": 0.9, "B": 0.1}},
    "stated": {
        "prior": {"A": 0.9, "B": 0.1},
        "review": {"cost": 0.1},
        "likelihood": {"kind": {"A": {"a": 0.5, "b": 0.3, "c": 0.2}, "B": {"a": 0.2, "b": 0.3, "c": 0.5}}},
    },
}
NUMBERS = [0, -1, 1, 2, 7, 0.5, -0.5, 1e-320, 10**6, 2**62, 10**30, 1e200, 1e308, -1e308]
TEXTS = [
    "",
    "A",
    "x",
    "category",
    "number",
    "text",
    "date",
    "count",
    "review",
    "0.f8",
    "1.i8",
    "-0x5",
    "0x" + "f" * 999,
]


def rows(count, seed):
    rng = np.random.default_rng(seed)
    is_b = np.arange(count) % 3 == 0
    x = rng.normal(2.0 * is_b)
    return pd.DataFrame(
        {
            "id": [f"{seed}-{i}" for i in range(count)],
            "x": np.where(np.arange(count) % 11 == 5, np.nan, x),
            "kind": np.where(rng.random(count) < 0.3 + 0.4 * is_b, "c", rng.choice(["a", "b"], count)),
            "visits": rng.poisson(2 + is_b),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, count), unit="D"),
            "words": [f"we pay {rng.integers(9)} at once or {'never' if b else 'soon'}" for b in is_b],
            "p": 1 / (1 + np.exp(1 - x)),
            "s": np.where(is_b, "B", "A"),
        }
    )


OLD, NEW = rows(90, 0), rows(12, 1)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def saved(model):
        path = tmp_path_factory.mktemp("saved") / model
        ll.Problem("s", **PROBLEMS[model]).fit(OLD, evaluate=model in ("naive", "gaussian", "stated")).save(path)
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    return saved


def places(value, path=()):
    """Of a long list, only the ends."""
    yield path
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else sorted({*range(len(value))[:5], *range(len(value))[-1:]}):
            if isinstance(value, dict) or isinstance(value[step], dict) or step in (0, len(value) - 1):
                yield from places(value[step], (*path, step))


def others(value):
    """What might stand in a value's place. Most have its type, as the others are soon refused."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [*NUMBERS, value + 1, -value]
    if isinstance(value, list):
        return [[], value[1:], value[:-1], value[::-1], value + value[-1:], [*value, 1], [*value, "x"], None]
    if isinstance(value, dict):
        items = list(value.items())
        return [{}, dict(items[1:]), dict(items[:-1]), dict(items[::-1]), value | {"x": 1}, None]
    return [*TEXTS, None] if isinstance(value, str) else [0, 1, -1, "x", [], [0, 1], {}]


def changed_array(stored, members, rng):
    """The reference to a new member: one of another type or shape, or with other numbers."""
    kind = stored["member"][-2:]
    array = np.frombuffer(members[stored["member"]], kind).reshape(stored["shape"]).copy()
    numbers = [n for n in NUMBERS if kind == "f8" or (isinstance(n, int) and n < 2**63)]
    if (how := rng.randrange(8)) < 3 and array.size:
        array.flat[rng.randrange(array.size) if how else slice(None)] = rng.choice(numbers)
    else:
        other = array.astype("f8" if kind == "i8" else "i8")
        array = rng.choice([other, -array, array[::-1], array[1:], array[..., 1:], array[:0], array.T, array[None]])
    members[name := f"new.{array.dtype.kind}8"] = array.tobytes()
    return {"member": name, "shape": array.shape}


def mutate(members, rng, section=None):
    """Changes one thing, and says what."""
    index = json.loads(members["policy.json"])
    *path, last = rng.choice([place for place in places(index) if place and section in (None, place[0])])
    owner = reduce(getitem, path, index)
    is_array = isinstance(owner[last], dict) and "member" in owner[last]
    owner[last] = changed_array(owner[last], members, rng) if is_array else rng.choice(others(owner[last]))
    members["policy.json"] = json.dumps(index)
    return (*path, last), owner[last]


def write(members, path):
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return path


def decide(policy, folder):
    policy.write_decisions(NEW, folder / "out.parquet", reasons=2)
    decided = pd.read_parquet(folder / "out.parquet").dropna(subset="action")
    np.testing.assert_allclose(decided.filter(regex="^p_").sum(axis=1, skipna=False), 1)


def printed(summary):
    return str(summary), as_json(summary)


USES = {
    "decide": decide,
    "ask": lambda policy, _: printed(
        policy.ask({c.name: NEW.iloc[0].get(c.name) for c in policy.columns[:1]} | {"visits": 1})
    ),
    "show": lambda policy, _: printed(policy.show()),
    "print": lambda policy, _: policy.evaluation and printed(policy.evaluation),
    "learn": lambda policy, folder: decide(policy.learn(NEW), folder),
    "forget": lambda policy, folder: decide(policy.forget(OLD[:9]), folder),
    "save": lambda policy, folder: policy.save(folder / "again"),
    "evaluate": lambda policy, _: printed(policy.evaluate(NEW)),
    "report": lambda policy, folder: ll.write_report(policy, folder / "report.html"),
}


def use(path, names):
    """Whether the file was accepted."""
    with suppress(ll.InputError):
        policy = ll.Policy.load(path)
        for name in names:
            with suppress(ll.InputError):
                USES[name](policy, path.parent)
        return True
    return False


@pytest.mark.parametrize(
    ("model", "section", "uses", "count"),
    [
        *((model, "model", ["decide", "ask", "show"], 12) for model in PROBLEMS if model != "stated"),
        *((model, None, ["decide", "ask", "show", "evaluate", "save"], 4) for model in PROBLEMS),
        ("naive", "columns", ["decide", "ask", "show", "learn"], 12),
        ("naive", "memory", ["learn", "forget"], 20),
        ("gaussian", "evaluation", ["print", "show"], 20),
        ("stated", "evaluation", ["report"], 3),
    ],
)
def test_only_our_own_error_comes_out(saved, model, section, uses, count, rounds, tmp_path):
    assert use(write(saved(model), tmp_path / "p"), [])
    for seed in range(count * rounds):
        change = mutate(members := dict(saved(model)), random.Random(seed), section)
        try:
            use(write(members, tmp_path / "p"), uses)
        except Exception as error:
            error.add_note(f"seed {seed}: {change}")
            raise


@pytest.mark.parametrize(
    ("model", "place", "value"),
    [
        ("naive", "formula_kinds", {}),
        ("best", "review_price", 1),
        ("naive", "states", ["A", "a"]),
        ("naive", "counts 0", 1e308),
        ("naive", "review_price", -1),
        ("naive", "columns 0 quantiles 0", 1e308),
        ("naive", "columns 1 shares", []),
        ("naive", "columns 1 is_stated", True),
        ("naive", "memory scale", 0),
        ("naive", "memory statistics digests", None),
        ("naive", "memory statistics tallies", []),
        ("naive", "memory statistics tallies 0 sums digits hex 0", "-0x5"),
        ("naive", "memory statistics tallies 0 sums power", 9000),
        ("naive", "memory statistics tallies 0 extremes weights digits hex 0", "-0x5"),
        ("naive", "memory statistics tallies 0 extremes middle", [-1e9, 1e9]),
        ("naive", "memory statistics tallies 0 histogram bits", 0),
        ("naive", "model parts 0 levels open_columns", [99]),
        ("naive", "model parts 0 levels bins", {"0": {"lows": [1, 0], "highs": [1, 0], "main": None}}),
        ("naive", "evaluation baselines", {}),
        ("naive", "evaluation data_rates A", 1e308),
        ("naive", "evaluation charts prior loss", []),
        ("mixture", "columns 3 is_tested", False),
        ("scorecard", "model stages", []),
        ("best", "model parts 0 shape pairs", [[0, 9]]),
    ],
)
def test_what_does_not_hang_together_is_refused_on_opening(saved, model, place, value, tmp_path):
    index = json.loads(saved(model)["policy.json"])
    *path, last = (int(step) if step.isdigit() else step for step in place.split())
    reduce(getitem, path, index)[last] = value
    with pytest.raises(ll.InputError, match="is damaged"):
        ll.Policy.load(write(saved(model) | {"policy.json": json.dumps(index)}, tmp_path / "p"))


def test_a_mean_whose_square_overflows_is_refused(saved, tmp_path):
    name = json.loads(saved("mixture")["policy.json"])["model"]["parts"][0]["states"][0]["means"]["member"]
    huge = np.full(len(saved("mixture")[name]) // 8, 1e200).tobytes()
    assert not use(write(saved("mixture") | {name: huge}, tmp_path / "p"), [])


def test_a_column_without_quantiles_is_not_watched_for_drift(saved, tmp_path):
    index = json.loads(saved("mixture")["policy.json"])
    index["columns"][3]["quantiles"] = []
    policy = ll.Policy.load(write(saved("mixture") | {"policy.json": json.dumps(index)}, tmp_path / "p"))
    assert policy.summarise(NEW.assign(x=1e6)).unlike_training == {}
