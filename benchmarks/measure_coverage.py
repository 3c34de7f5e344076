"""How often do the 95% intervals of the measures, the segments and the saving over a champion hold the true value?

Two fixed policies are evaluated on fresh simulated rows in each trial. The truth is their evaluation on 240,000 cases.

    python benchmarks/measure_coverage.py [TRIALS] [PART OF A CASE'S NAME]
"""

import sys
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import polars as pl

import leastloss as ll

MANY_CASES = 240_000


class Case(NamedTuple):
    rows: int
    rate: float
    gap: float
    """How many standard deviations lie between the states."""
    group_size: int = 1
    has_weights: bool = False
    prior: float | None = None


CASES = {
    "300 rows": Case(300, 0.3, 1.2),
    "rare state, 15 cases": Case(750, 0.02, 1.5),
    "nearly separate": Case(200, 0.3, 3.5),
    "60 groups of 10": Case(600, 0.3, 1.2, group_size=10),
    "survey weights": Case(500, 0.3, 1.2, has_weights=True),
    "half ill, prior 5%": Case(300, 0.5, 2.0, prior=0.05),
}


def draw(case, rng, count):
    """Rows of one group share their state and half their noise. Heavy rows are harder to tell apart."""
    group = np.arange(count) // case.group_size
    is_bad = (rng.random(group[-1] + 1) < case.rate)[group]
    weights = rng.lognormal(0, 0.7, count) if case.has_weights else np.ones(count)
    noise = (rng.normal(size=group[-1] + 1)[group] + rng.normal(size=count)) / np.sqrt(2)
    x = noise + is_bad * case.gap * np.where(weights > 1.5, 0.7, 1)
    columns = {
        "x": x,
        "rough": x + rng.normal(size=count),
        "side": np.where(x + 2 * rng.normal(size=count) > 1, "a", "b"),
    }
    return pl.DataFrame(columns | {"group": group, "w": weights, "y": np.where(is_bad, "bad", "good")})


def policy(case, column, spread):
    rate = case.prior or case.rate
    likelihood = {
        state: {"family": "normal", "mean": mean, "sd": spread} for state, mean in (("bad", case.gap), ("good", 0))
    }
    loss = {"approve": {"good": 0, "bad": 1 / rate}, "decline": {"good": 1, "bad": 0}}
    keys = {"group": "group"} if case.group_size > 1 else {"weight": "w"} if case.has_weights else {}
    prior = {"bad": rate, "good": 1 - rate}
    if case.prior:
        return ll.Problem("y", prior=prior, likelihood={column: likelihood}, loss=loss).policy()
    rows = draw(case, np.random.default_rng(1), 5000).select(column, "y", *keys.values())
    return ll.Problem("y", model="naive", loss=loss, **keys).fit(rows, evaluate=False)


def estimates(evaluation):
    """Each figure with its interval, by name."""
    found = {
        name: (evaluation.measures[name], ends) for name, ends in evaluation.measure_intervals.items() if name != "gini"
    }
    first, against = evaluation.segments["a"], evaluation.against
    found["segment loss"] = first.loss, first.interval
    if first.measures["auc"] is not None:
        found["segment auc"] = first.measures["auc"], first.measure_intervals["auc"]
    found["ratio"] = first.action_ratios["approve"].ratio, first.action_ratios["approve"].interval
    found["saving"] = against.saving.mean, against.saving.interval
    return found | {f"swap to {swap.challenger}": (swap.saving, swap.interval) for swap in against.swaps}


def coverages(case, trials):
    new, old, rng = policy(case, "x", 1), policy(case, "rough", np.sqrt(2)), np.random.default_rng(0)
    truth, held = estimates(new.evaluate(draw(case, rng, MANY_CASES), by="side", against=old)), defaultdict(list)
    for _ in range(trials):
        for name, (_, (low, high)) in estimates(
            new.evaluate(draw(case, rng, case.rows), by="side", against=old)
        ).items():
            held[name].append(low <= truth[name][0] <= high)
    return {name: np.mean(each) for name, each in held.items()}


if __name__ == "__main__":
    trials, part = int(sys.argv[1]) if sys.argv[1:] else 400, "".join(sys.argv[2:])
    for name, case in CASES.items():
        if part in name:
            print(
                f"{name}:",
                ", ".join(f"{figure} {share:.1%}" for figure, share in coverages(case, trials).items()),
                flush=True,
            )
