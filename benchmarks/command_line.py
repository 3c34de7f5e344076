"""How long does `leastloss decide` take from CSV to CSV, as a whole process with its kernels cached?

1,000 rows are set beside importing scikit-learn's naive Bayes. 5,000,000 are set beside Polars reading that file
and writing as many cells as we do. Rows have 20 columns, and the actions must be those of `Policy.decide`.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import polars as pl
from simulated import loan_problem, loans

import leastloss as ll

COPY = """
import sys, polars
kept = ["amount", "purpose", "f0", "f1", "f2", "f3", "debts"]
polars.read_csv(sys.argv[1]).select(kept).write_csv(sys.argv[2])
"""


def race(folder, rows, copies, peers, repeats):
    source, output, saved = folder / "rows.csv", folder / "decisions.csv", folder / "loans.policy"
    with source.open("wb") as file:
        for copy in range(copies):
            rows.write_csv(file, include_header=not copy)
    ours = {f"decide, {len(rows) * copies:,} rows": lambda: harness.leastloss("decide", saved, source, "-o", output)}
    turns = harness.in_turn(ours, peers, repeats)
    expected = ll.Policy.load(saved).decide(rows)["action"].cast(pl.String)
    harness.check(pl.read_csv(output)["action"].equals(pl.concat([expected] * copies)), "the actions differ")
    return turns


def main(options, folder):
    training = loans(max(50_000 * options.scale, 2000))
    ll.Problem.load(loan_problem(folder, "scorecard")).fit(training, evaluate=False).save(folder / "loans.policy")
    peers = {"import sklearn.naive_bayes": lambda: harness.python("-c", "import sklearn.naive_bayes")}
    harness.within(*race(folder, loans(1000, seed=1).drop("risk"), 1, peers, options.repeats), 1)
    peers = {"Polars": lambda: harness.python("-c", COPY, folder / "rows.csv", folder / "copy.csv")}
    rows = loans(1_000_000 * options.scale, seed=2).drop("risk")
    harness.within(*race(folder, rows, 5, peers, min(options.repeats, 3)), 3)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(harness.start(harness.parser(__doc__)), Path(name))
