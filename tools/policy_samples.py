"""Write sample policy files of the current format into a new folder, each with its decisions, for the tests to keep.

The rows are simulated. Between them, the samples hold every record of the format; any that they lack is listed.
"""

import json
import sys
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

import leastloss as ll
from leastloss.storage import format2

EXAMPLES = Path(__file__).parents[1] / "examples"
LOSS = {"approve": {"good": "-0.1 * amount", "bad": "0.5 * amount"}, "decline": 0}
COSTS = {"approve": {"good": 0, "bad": 4}, "decline": {"good": 1, "bad": 0}}
STOCK = {"stock": {"too_low": 3, "too_high": 1, "min": 0}}
TESTS = {"bureau": {"reveals": ["debt"], "cost": 0.02}}
FLOOR = {"floor": {"share": "approve", "at_least": 0.5}}


def simulated(count: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    (debt, age), (home, shop) = rng.normal(size=(2, count)).round(2), rng.integers(0, 30, (2, count))
    shop, late = np.where(rng.random(count) < 0.5, home, shop), rng.choice([-9, 0, 0, 1, 2], count)
    job, day = rng.choice(["회사원", "clerk", "farmer"], count), np.sort(rng.integers(0, 700, count))
    risk = debt + debt * age + 4 * ((age > 0.3) & (job == "clerk") & (late == 0)) + 2 * (home != shop) + late / 9 - 2.5
    is_bad, applied = rng.logistic(size=count) < risk, pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    words = rng.choice(["연체 안내", "thank you", "급여 입금", "new phone", "call me", "see below"], (count, 4))
    sales = np.exp(3 + debt / 2 + np.abs(debt * age) / 3 + day / 700 + is_bad + rng.normal(0, 0.2, count))
    columns = {
        "id": [f"c{seed}-{row}" for row in range(count)],
        "applied": applied,
        "opened": applied - pd.to_timedelta(rng.integers(0, 900, count), "D"),
        "debt": debt,
        "age": np.where(rng.random(count) < 0.05, np.nan, age),
        "late": late,
        "job": job,
        "home": [f"r{each}" for each in home],
        "shop": [f"r{each}" for each in shop],
        "amount": [f"{each}만원" for each in rng.integers(10, 900, count)],
        "remark": [
            " ".join([*each, "overdue" * bool(bad and rng.random() < 0.3)])
            for each, bad in zip(words, is_bad, strict=True)
        ],
        "forecast": (1 / (1 + np.exp(-risk))).round(3),
        "sales": np.where(rng.random(count) < 0.1, 0, sales.round(1)),
        "weight": rng.uniform(0.5, 3, count).round(2),
        "outcome": np.where(is_bad, "bad", "good"),
    }
    return pd.DataFrame(columns)


def samples() -> dict[str, ll.Policy]:
    rows = simulated(3000, 0)

    def fitted(count: int, names: str, state: str = "outcome", **keys: object) -> ll.Policy:
        return ll.Problem(state, id="id", **keys).fit(rows[["id", *names.split(), state]][:: len(rows) // count])

    limits = {"rules": {"arrears": {"when": "late >= 2", "forbid": ["approve"]}}, "require": FLOOR}
    controls = {"codes": {"late": [-9]}, "monotone": {"late": "bad"}, "reasons": {"debt": "R01 부채"}}
    return {
        "scorecard": fitted(3000, "applied opened debt age late job home shop amount", loss=LOSS, **controls, **limits),
        "text": fitted(300, "debt remark", loss=COSTS, review={"cost": 0.1, "accuracy": 0.9, "capacity": 0.1}),
        "naive": fitted(300, "debt late job remark", loss=COSTS, model="naive"),
        "gaussian": fitted(
            300, "debt age late weight", loss=COSTS, model="gaussian", weight="weight", risk_tolerance=20
        ),
        "mixture": fitted(300, "debt age job", loss=COSTS, model="mixture", tests=TESTS),
        "best": fitted(300, "debt age job", loss=COSTS, model="best"),
        "scores": fitted(600, "forecast", loss=COSTS, scores={"bad": "forecast"}),
        "number": fitted(1000, "applied debt age job remark", "sales", choose=STOCK),
        "number_best": fitted(300, "debt age", "sales", choose=STOCK, model="best"),
        "number_scores": fitted(300, "forecast", "sales", choose=STOCK, scores={"sales": "forecast"}),
        "stated": ll.Policy.load(EXAMPLES / "neyman_pearson.toml"),
        "stated_number": ll.Policy.load(EXAMPLES / "rate.toml"),
    }


def records_in(value: object) -> set[type]:
    if isinstance(value, msgspec.Struct):
        return {type(value)} | records_in(msgspec.structs.astuple(value))
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return set().union(*map(records_in, items))


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    cases = simulated(12, 1).drop(columns="outcome")
    cases.assign(x=cases.debt + 1, sales=cases.index).to_csv(folder / "cases.csv", index=False)
    lacking = {
        each for each in vars(format2).values() if isinstance(each, type) and each.__module__ == format2.__name__
    }
    versions = {}
    for name, policy in samples().items():
        policy.save(path := folder / f"{name}.policy")
        policy.decide(folder / "cases.csv").drop("note").write_csv(folder / f"{name}.csv")
        versions[name] = policy.version
        lacking -= records_in(msgspec.json.decode(zipfile.ZipFile(path).read("policy.json"), type=format2.Index))
    (folder / "versions.json").write_text(json.dumps(versions, indent=2) + "\n")
    print("Records in no sample:", *sorted(each.__name__ for each in lacking))
