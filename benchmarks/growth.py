"""Do ten times the rows, columns or categories take about ten times as long?

Each model is fitted on a table and decides it, and then the same with one of its sizes ten times as great. The
categories grow with the rows, as each needs a few. Work that grew with the square would take 100 times as long.
"""

import harness
import numpy as np
import polars as pl

import leastloss as ll

AT_MOST = 20
SIZES = {  # rows, number columns and categories, before and after
    "rows": ((10_000, 10, 10), (100_000, 10, 10)),
    "columns": ((2_000, 50, 10), (2_000, 500, 10)),
    "categories": ((10_000, 2, 2_000), (100_000, 2, 20_000)),
}


def table(rows, columns, categories, scale):
    rng, rows = np.random.default_rng(0), max(int(rows * scale), 100)
    states, count = rng.integers(0, 2, rows), max(min(categories, rows // 5), 2)
    numbers = {f"x{j}": rng.normal(2 * states / np.sqrt(columns)) for j in range(columns)}
    codes = rng.integers(0, count // 2, rows) * 2 + (states ^ (rng.random(rows) < 0.3))
    return pl.DataFrame({**numbers, "code": [f"c{code}" for code in codes], "state": states})


def main(options):
    for model in ("naive", "scorecard"):
        problem = ll.Problem("state", model=model, columns={"code": "category"})
        for name, sizes in SIZES.items():
            small, large = (table(*each, options.scale) for each in sizes)
            fits = harness.in_turn(
                {f"{model} fit, 10 × {name}": lambda p=problem, rows=large: p.fit(rows, evaluate=False)},
                {"1 ×": lambda p=problem, rows=small: p.fit(rows, evaluate=False)},
                options.repeats,
            )
            decisions = harness.in_turn(
                {f"{model} decide, 10 × {name}": lambda p=fits[0].answer, rows=large: p.decide(rows)},
                {"1 ×": lambda p=fits[1].answer, rows=small: p.decide(rows)},
                options.repeats,
            )
            for pair in (fits, decisions):
                harness.within(*pair, AT_MOST)
            right = (decisions[0].answer["action"].cast(str) == large["state"].cast(str)).mean()
            harness.check(right > 0.75, f"{model} names the state of only {right:.0%} of its own rows")


if __name__ == "__main__":
    main(harness.start(harness.parser(__doc__)))
