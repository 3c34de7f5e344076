"""How fast is `Policy.decide` beside default LightGBM's `predict_proba`?

Both are fitted on 100,000 rows, and then take turns at 1,000,000 other rows by 32 columns, on two
threads, through their public calls and after a warm-up. Two columns act together, so that the scorecard
has pair tables to read as well.

    python benchmarks/decide_speed.py
"""

import os
import statistics
import time

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

import leastloss as ll

THREADS, REPEATS = 2, 5
TRAINING_ROWS, ROWS, COLUMNS = 100_000, 1_000_000, 32


def simulate(rows, states, rng):
    cells = rng.normal(size=(rows, COLUMNS))
    slopes = np.random.default_rng(0).normal(0, 0.25, (COLUMNS, states))
    logits = cells @ slopes
    logits[:, 0] += np.sin(2 * cells[:, 0]) + cells[:, 1] * cells[:, 2]
    return cells, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def compare(states):
    rng = np.random.default_rng(states)
    (training, labels), (cells, truth) = simulate(TRAINING_ROWS, states, rng), simulate(ROWS, states, rng)
    names = [f"x{index}" for index in range(COLUMNS)]
    labelled = pd.DataFrame(training, columns=names)
    policy = ll.Problem(state="state").fit(labelled.assign(state=labels), evaluate=False)
    peer = LGBMClassifier(n_jobs=THREADS, verbose=-1).fit(labelled, labels)
    for kind, rows in (("pandas", pd.DataFrame(cells, columns=names)), ("NumPy", cells)):
        our_errors = np.mean(np.asarray(policy.decide(rows)["action"]).astype(int) != truth)
        their_errors = np.mean(peer.predict_proba(rows).argmax(axis=1) != truth)
        if our_errors > their_errors + 0.01:
            raise SystemExit(f"Fast but wrong: {our_errors:.1%} errors against {their_errors:.1%}.")
        turns = [(seconds(policy.decide, rows), seconds(peer.predict_proba, rows)) for _ in range(REPEATS)]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        print(
            f"{states} states, {kind:6}  leastloss {ours:.3f} s, {our_errors:.1%} errors   "
            f"LightGBM {theirs:.2f} s, {their_errors:.1%} errors   {theirs / ours:.0f} times as fast"
        )


if __name__ == "__main__":
    os.environ["LEASTLOSS_THREADS"] = str(THREADS)
    for count in (2, 3):
        compare(count)
