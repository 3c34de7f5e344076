"""The time of a what-if as a share of the time of the fit, with 100,000 held-out rows. The target is a twentieth.

A fit holds out only as many rows as its interval needs. So here a rare state makes it hold out all of 100,000 rows,
while a table of 500,000 has about 50,000. Times are of the processor, and a what-if's is the median of five.
"""

import sys
import time
from statistics import median

import numpy as np
import polars as pl

import leastloss as ll
from leastloss.training.fit import fit
from leastloss.training.what_if import FoldModels, WhatIf

TARGET = 1 / 20


def table(rows: int, intercept: float) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    numbers, grades = rng.normal(size=(rows, 16)), rng.integers(0, 6, (rows, 4))
    signal = 0.5 * numbers[:, :8].sum(axis=1) + 0.3 * (grades[:, 0] == 1)
    return pl.DataFrame(
        {f"x{index}": column.round(3) for index, column in enumerate(numbers.T)}
        | {f"c{index}": np.array(list("abcdef"))[column] for index, column in enumerate(grades.T)}
        | {"amount": rng.integers(1, 50, rows) * 100, "demand": rng.poisson(np.exp(3 + signal / 4))}
        | {"risk": np.where(rng.logistic(size=rows) < signal + intercept, "bad", "good")}
    )


def lending(cost: float | str, **keys: object) -> ll.Problem:
    loss = {"approve": {"good": 0, "bad": cost}, "decline": {"good": 1, "bad": 0}}
    return ll.Problem("risk", ignore=["demand"], loss=loss, **keys)


def stocking(cost: float) -> ll.Problem:
    return ll.Problem("demand", ignore=["risk"], choose={"stock": {"too_low": cost, "too_high": 1, "step": 1}})


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def measure(name: str, data: pl.DataFrame, problem: ll.Problem, changes: dict[str, list[ll.Problem]]) -> bool:
    problem.fit(data[:5000])  # compiles
    policy, fitting = timed(fit, problem, data, ll.Reading(), True, None, models := FoldModels())
    what_if, opening = timed(WhatIf, policy, data, ll.Reading(), models)
    print(f"{name}: {policy.evaluation.rows:,.0f} rows held out; fit {fitting:.2f} s; opening once {opening:.2f} s")
    shares = []
    for change, problems in changes.items():
        seconds = median(timed(what_if.under, each)[1] for each in problems)
        shares.append(seconds / fitting)
        print(f"  {change:<10}{seconds:7.3f} s, 1/{fitting / seconds:.0f} of the fit")
    return max(shares) <= TARGET


if __name__ == "__main__":
    steps = range(1, 6)
    of_classes = {
        "a cost": [lending(20 + step) for step in steps],
        "the prior": [lending(20, prior={"bad": step / 50, "good": 1 - step / 50}) for step in steps],
        "a formula": [lending(f"{step / 200} * amount") for step in steps],
    }
    results = [
        measure("100,000 rows, a rare state", table(100_000, -6), lending(20), of_classes),
        measure("500,000 rows", large := table(500_000, -3), lending(20), of_classes),
        measure("500,000 rows, a number", large, stocking(3), {"a cost": [stocking(3 + step) for step in steps]}),
    ]
    sys.exit(not all(results))
