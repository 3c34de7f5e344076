"""How fast does the default model decide dense rows, beside default LightGBM and CatBoost?

Each is fitted on 100,000 of the 2,000,000 rows. Log loss on the others must be no worse than the peers', give or
take 2%.
"""

import harness
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from simulated import DENSE_NAMES, DENSE_ROWS, dense, dense_posterior, log_loss

import leastloss as ll


def main(options):
    cells, states = dense(DENSE_ROWS * options.scale)
    frame, seen = pd.DataFrame(cells, columns=DENSE_NAMES), len(cells) // 20
    policy = ll.Problem("state").fit(frame[:seen].assign(state=states[:seen]), evaluate=False)
    lightgbm = LGBMClassifier(n_jobs=harness.THREADS, verbose=-1).fit(cells[:seen], states[:seen])
    catboost = CatBoostClassifier(thread_count=harness.THREADS, verbose=0, allow_writing_files=False)
    catboost.fit(cells[:seen], states[:seen])
    *ours, first, second = harness.in_turn(
        {"Policy.decide, NumPy": lambda: policy.decide(cells), "Policy.decide, pandas": lambda: policy.decide(frame)},
        {
            "LightGBM": lambda: lightgbm.predict_proba(cells),
            "CatBoost": lambda: catboost.predict_proba(cells, thread_count=harness.THREADS),
        },
        options.repeats,
    )
    theirs = [log_loss(peer.answer[seen:], states[seen:]) for peer in (first, second)]
    for each in ours:
        harness.faster(each, first, 30)
        harness.faster(each, second, 8)
        loss = log_loss(dense_posterior(each.answer)[seen:], states[seen:])
        harness.check(loss < 1.02 * min(theirs), f"a log loss of {loss:.4f} against {min(theirs):.4f}")
    print(f"  Log loss: leastloss {loss:.4f}, LightGBM {theirs[0]:.4f}, CatBoost {theirs[1]:.4f}")


if __name__ == "__main__":
    main(harness.start(harness.parser(__doc__)))
