"""How much longer does it take to decide a million rows under three totals than under none?

The rows have 20 columns. They are decided from CSV to CSV in bounded memory, and as a frame in memory. No total may
be exceeded.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import polars as pl
from simulated import loans

import leastloss as ll

KEYS = {"state": "risk", "gain": {"approve": {"good": "0.25 * amount", "bad": "-0.6 * amount"}, "decline": 0}}


def main(options, folder):
    rows = loans(1_000_000 * options.scale, seed=2).drop("risk")
    rows.write_csv(source := folder / "rows.csv")
    require = {
        "exposure": {"total": "approve", "of": "amount", "at_most": 1300 * len(rows)},
        "count": {"total": "approve", "at_most": 0.45 * len(rows)},
        "indebted": {"total": "approve", "where": "debts >= 8", "at_least": 0.08 * len(rows)},
    }
    free = ll.Problem(**KEYS).fit(loans(max(20_000 * options.scale, 2000)), evaluate=False)
    held = free.revise(ll.Problem(**KEYS, require=require))
    for form, call in {
        "file": lambda policy: policy.write_decisions(source, folder / "decisions.csv"),
        "frame": lambda policy: policy.decide(rows),
    }.items():
        sides = ({f"{form}, {name}": partial(call, each)} for name, each in (("three totals", held), ("none", free)))
        harness.within(*harness.in_turn(*sides, options.repeats), 3)
    approved = rows.filter(held.decide(rows)["action"] == "approve")
    harness.check(approved["amount"].sum() <= require["exposure"]["at_most"], "the exposure is exceeded")
    harness.check(len(approved) <= require["count"]["at_most"], "too many are approved")
    harness.check(len(approved.filter(pl.col("debts") >= 8)) >= require["indebted"]["at_least"], "too few are approved")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(harness.start(harness.parser(__doc__)), Path(name))
