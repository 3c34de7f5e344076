"""Can the reasons on the home equity loans be sent to an applicant, and what do they cost?

It counts the rows whose reasons cite two columns at once, cite one twice, or are blank. Then it gives each row's first
reason the values of other rows, and counts how often that weakens the case for the action, as it should.

    python benchmarks/reasons.py DATA
"""

import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import leastloss as ll

GAIN = {"approve": {"good": "0.12 * loan - 900", "bad": "-0.6 * loan"}, "decline": 0}
DRAWS = 20


def seconds(policy, rows, reasons):
    def once():
        start = time.process_time()
        policy.decide(rows, reasons=reasons)
        return time.process_time() - start

    return min(once() for _ in range(5))


def log_odds(decided):
    return np.log(decided.p_bad / decided.p_good).to_numpy()


def share_that_push(policy, rows, decided):
    """Among the declines whose first reason is a column, the share where other values would lower the risk."""
    cited = decided.reason_1.str.extract(r"^(\w+) .*\)$")[0].where(decided.action == "decline")
    drawn = []
    for seed in range(DRAWS):
        others = rows.sample(frac=1, random_state=seed, ignore_index=True)
        drawn.append(log_odds(policy.decide(rows.assign(**{n: rows[n].mask(cited == n, others[n]) for n in rows}))))
    return (np.nanmean(drawn, axis=0) < log_odds(decided))[cited.notna()].mean()


def main(folder):
    rows = pd.read_csv(Path(folder) / "home_equity.csv")
    policy = ll.Problem("outcome", gain=GAIN).fit(rows, evaluate=False)
    decided, name = policy.decide(rows, reasons=4), re.compile(rf"\b({'|'.join(rows.columns)}) (?:=|is blank)")
    cited = [list(map(name.findall, row)) for row in decided.filter(like="reason_").fillna("").to_numpy()]
    print(f"{len(rows):,} rows, {(decided.action == 'decline').sum():,} declined")
    print("cite a pair:", sum(any(len(each) > 1 for each in row) for row in cited))
    print("repeat a column:", sum(sum(map(len, row)) > len(set().union(*row)) for row in cited))
    print("have no first reason:", decided.reason_1.isna().sum())
    print(f"first reasons of declines that push: {share_that_push(policy, rows, decided):.1%}")
    print(f"decide: {seconds(policy, rows, 0):.3f} s; with 4 reasons: {seconds(policy, rows, 4):.3f} s")


if __name__ == "__main__":
    main(sys.argv[1])
